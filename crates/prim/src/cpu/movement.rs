//! Concatenation, scatter, scan and sort.

use std::cmp::Ordering;

use tensorscope_graph::{DType, Scalar, Tensor};

use super::error::{EvalError, Result};
use super::memory::{Buffers, scratch, strides};
use super::nest::Nest;
use crate::{Expr, ReduceOp};

const BAD_AXIS: EvalError = EvalError::Malformed("an axis is out of range");

pub(super) fn concat(parts: &[Tensor], axis: usize, output: &mut Tensor) -> Result<()> {
    let rows = output.shape().get(..axis).ok_or(BAD_AXIS)?.iter().product::<u64>() as usize;
    let fits = |part: &Tensor| part.dtype() == output.dtype() && part.len().is_multiple_of(rows);
    if !parts.iter().all(fits) || parts.iter().map(Tensor::len).sum::<usize>() != output.len() {
        return Err(EvalError::Malformed("the parts do not fill their concatenation"));
    }
    let bits = output.dtype().bits() as usize;
    let full_width = output.len() / rows;
    let mut column = 0;
    for part in parts.iter().filter(|part| !part.is_empty()) {
        let width = part.len() / rows;
        if bits.is_multiple_of(8) {
            let size = bits / 8;
            let targets = output.bytes_mut().chunks_mut(full_width * size);
            for (target, row) in targets.zip(part.bytes().chunks(width * size)) {
                target[column * size..][..row.len()].copy_from_slice(row);
            }
        } else {
            for (index, value) in part.scalars().enumerate() {
                output.set(index / width * full_width + column + index % width, value);
            }
        }
        column += width;
    }
    Ok(())
}

/// Writes happen in row-major order, so the last one to a position wins.
pub(super) fn scatter(
    extents: &[u64],
    indices: &[Expr],
    value: &Expr,
    combine: Option<ReduceOp>,
    buffers: &Buffers,
    output: &mut Tensor,
) -> Result<()> {
    let mut position = Expr::from(0);
    let mut in_range = Expr::from(true);
    for (index, &extent) in indices.iter().zip(output.shape()) {
        position = position * extent as i64 + index;
        in_range = in_range & index.within(extent as i64);
    }
    let positions = tabulate(&in_range.select(position, -1), DType::I64, extents, buffers)?;
    let values = tabulate(value, value.compute_type().dtype(), extents, buffers)?;
    for (position, value) in positions.scalars().zip(values.scalars()) {
        if let Ok(position) = usize::try_from(position.to_i64()) {
            let value = combine.map_or(value, |op| op.binary().apply(output.get(position), value));
            output.set(position, value);
        }
    }
    Ok(())
}

/// `body` at every point of `shape`.
fn tabulate(body: &Expr, dtype: DType, shape: &[u64], buffers: &Buffers) -> Result<Tensor> {
    let mut values = Tensor::zeros(dtype, shape)?;
    if !values.is_empty() {
        Nest::new(shape, &[], buffers)?.map(body, &mut values)?;
    }
    Ok(values)
}

/// The lines of a tensor along one axis.
struct Lines {
    count: usize,
    length: usize,
    stride: usize,
}

impl Lines {
    fn new(tensor: &Tensor, axis: usize) -> Result<Lines> {
        let length = *tensor.shape().get(axis).ok_or(BAD_AXIS)? as usize;
        Ok(Lines {
            count: tensor.len() / length,
            length,
            stride: strides(tensor.shape())[axis] as usize,
        })
    }

    fn position(&self, line: usize, index: usize) -> usize {
        (line / self.stride * self.length + index) * self.stride + line % self.stride
    }
}

pub(super) fn scan(
    op: ReduceOp,
    input: &Tensor,
    axis: usize,
    exclusive: bool,
    reverse: bool,
    output: &mut Tensor,
) -> Result<()> {
    let lines = Lines::new(output, axis)?;
    for line in 0..lines.count {
        let mut total = op.identity(output.dtype());
        for step in 0..lines.length {
            let at = lines.position(line, if reverse { lines.length - 1 - step } else { step });
            let next = op.binary().apply(total, input.get(at));
            output.set(at, if exclusive { total } else { next });
            total = next;
        }
    }
    Ok(())
}

pub(super) fn sort(
    input: &Tensor,
    axis: usize,
    descending: bool,
    output: &mut Tensor,
) -> Result<()> {
    let lines = Lines::new(output, axis)?;
    let mut keys = scratch::<u64>(lines.length as u64, 1)?;
    let mut order = scratch::<i64>(lines.length as u64, 1)?;
    for line in 0..lines.count {
        for (index, (key, place)) in keys.iter_mut().zip(&mut order).enumerate() {
            let ascending = sort_key(input.get(lines.position(line, index)));
            (*key, *place) = (if descending { !ascending } else { ascending }, index as i64);
        }
        order.sort_unstable_by_key(|&index| (keys[index as usize], index));
        for (index, &place) in order.iter().enumerate() {
            output.set(lines.position(line, index), Scalar::Int(place));
        }
    }
    Ok(())
}

/// A number that orders as the value does. The zeros are equal, and NaN is greatest.
fn sort_key(value: Scalar) -> u64 {
    const SIGN: u64 = 1 << 63;
    match value {
        Scalar::Uint(value) => value,
        Scalar::Float(value) => match value.partial_cmp(&0.0) {
            None => u64::MAX,
            Some(Ordering::Less) => !value.to_bits(),
            Some(_) => value.to_bits() | SIGN,
        },
        _ => value.to_i64() as u64 ^ SIGN,
    }
}
