//! Converting between real values and quantized ones.

use super::elementwise::require_nearest_value;
use super::indexing::wrap_index;
use super::prelude::*;
use super::reduce::keeping;

pub(super) const DEFINITIONS: Definitions = &[
    (Op::QuantizeLinear, quantize_linear),
    (Op::MsQuantizeLinear, quantize_linear),
    (Op::DequantizeLinear, dequantize_linear),
    (Op::MsDequantizeLinear, dequantize_linear),
    (Op::DynamicQuantizeLinear, |b| {
        let x = b.input(0)?;
        let [y, scale, zero] = quantize_dynamically(b, &x, 0);
        Ok([y, b.reshape(&scale, &[]), b.reshape(&zero, &[])].into())
    }),
    (Op::GatherBlockQuantized, gather_block_quantized),
];

/// The nearest value of `dtype` to `steps + zero`, saturating.
pub(super) fn saturated(steps: Expr, zero: Option<Expr>, dtype: DType) -> Expr {
    let shifted = |x: Expr| zero.into_iter().fold(x, |x, zero| x + zero);
    match dtype.integer_range() {
        Some((least, most)) => shifted(steps.round()).clamp(least as f64, most as f64),
        None => shifted(steps),
    }
}

/// Element `index` of a row of bytes that each hold `8 / bits` elements, low bits first.
pub(super) fn unpacked(byte_at: impl FnOnce(Expr) -> Expr, index: &Expr, bits: i64) -> Expr {
    if bits == 8 {
        return byte_at(index.clone());
    }
    (byte_at(index / (8 / bits)) >> (index % (8 / bits) * bits)) & ((1i64 << bits) - 1)
}

pub(super) fn supported_bits(bits: i64) -> Result<i64> {
    match bits {
        2 | 4 | 8 => Ok(bits),
        _ => Err(unsupported(format!("weights of {bits} bits are not supported"))),
    }
}

/// `x` as `uint8`, with the scale and zero point that fit its range from `first_axis` on.
pub(super) fn quantize_dynamically(b: &mut Lowering, x: &Val, first_axis: usize) -> [Val; 3] {
    let axes: Vec<usize> = (first_axis..x.rank()).collect();
    let (least, most) = (keeping(b, ReduceOp::Min, x, &axes), keeping(b, ReduceOp::Max, x, &axes));
    let scale = b.map(DType::F32, &least.shape, |i| {
        let range = most.at(i).max(0) - least.at(i).min(0);
        range.equals(0).select(1.0, &range / 255.0)
    });
    let zero = b.map(DType::U8, &least.shape, |i| {
        saturated(-least.at(i).min(0) / scale.at(i), None, DType::U8)
    });
    let y = b.map(DType::U8, &x.shape, |i| {
        saturated(x.at(i) / scale.at_broadcast(i), Some(zero.at_broadcast(i)), DType::U8)
    });
    [y, scale, zero]
}

/// How a scale and a zero point spread over a tensor: whole, along an axis, or in blocks.
struct Granularity {
    axis: usize,
    block: i64,
}

impl Granularity {
    fn read(b: &mut Lowering, x: &Val, scale: &Val) -> Result<Granularity> {
        let attrs = attrs::Quantize::of(b.node);
        let block = attrs.block_size();
        if scale.element_count() == 1 {
            return Ok(Granularity { axis: 0, block });
        }
        let axis = normalize_axis(attrs.axis(), x.rank())?;
        let expected = match block {
            1.. => replaced(&x.shape, axis, x.shape[axis].ceil_div(block)),
            _ => vec![x.shape[axis].clone()],
        };
        b.unify_shapes(&scale.shape, &expected, "the scales and what they apply to")?;
        Ok(Granularity { axis, block })
    }

    fn at(&self, parameter: &Val, i: &[Expr]) -> Expr {
        match i.get(self.axis).filter(|_| parameter.element_count() != 1) {
            Some(index) if self.block > 0 => parameter.at_with(i, self.axis, index / self.block),
            Some(index) => parameter.at([index]),
            None => parameter.item(),
        }
    }
}

fn quantize_linear(b: &mut Lowering) -> Result<Outputs> {
    let (x, scale, zero) = (b.input(0)?, b.input(1)?, b.optional(2));
    let attrs = attrs::Quantize::of(b.node);
    let dtype = zero.as_ref().map(|zero| zero.dtype).or(attrs.output_dtype()?);
    let dtype = dtype.unwrap_or(DType::U8);
    require_nearest_value(dtype, attrs.saturate())?;
    let precision = attrs.precision()?;
    let spread = Granularity::read(b, &x, &scale)?;
    let body = |i: &[Expr]| {
        let steps = (x.at(i).to_float() / spread.at(&scale, i)).cast(precision);
        saturated(steps, zero.map(|zero| spread.at(&zero, i)), dtype)
    };
    Ok(b.map(dtype, &x.shape, body).into())
}

fn dequantize_linear(b: &mut Lowering) -> Result<Outputs> {
    let (x, scale, zero) = (b.input(0)?, b.input(1)?, b.optional(2));
    let dtype = attrs::Quantize::of(b.node).output_dtype()?.unwrap_or(scale.dtype);
    let spread = Granularity::read(b, &x, &scale)?;
    let body = |i: &[Expr]| {
        zero.iter().fold(x.at(i), |x, zero| x - spread.at(zero, i)) * spread.at(&scale, i)
    };
    Ok(b.map(dtype, &x.shape, body).into())
}

fn gather_block_quantized(b: &mut Lowering) -> Result<Outputs> {
    let (data, indices, scales, zeros) = (b.input(0)?, b.input(1)?, b.input(2)?, b.optional(3));
    let attrs = attrs::GatherBlockQuantized::of(b.node);
    let axis = normalize_axis(attrs.gather_axis(), data.rank())?;
    let blocked = normalize_axis(attrs.quantize_axis(), data.rank())?;
    // Only `uint8` data packs several elements into one, along its last axis.
    let (is_packed, last) = (data.dtype == DType::U8, data.rank() - 1);
    let bits = if is_packed { supported_bits(attrs.bits())? } else { 8 };
    let table = replaced(&data.shape, last, &data.shape[last] * (8 / bits));
    let block = match attrs.block_size() {
        block @ 1.. => Dim::from(block),
        _ => table[blocked].clone(),
    };
    let code = |of: &Val, at: &[Expr]| unpacked(|byte| of.at_with(at, last, byte), &at[last], bits);
    let body = |i: &[Expr]| {
        let (picking, inner) = i[axis..].split_at(indices.rank());
        let row = wrap_index(indices.at(picking), &table[axis]);
        let at = [&i[..axis], std::slice::from_ref(&row), inner].concat();
        let mut block_at = at.clone();
        block_at[blocked] = &at[blocked] / &block;
        let middle = Expr::from(if is_packed { 1i64 << (bits - 1) } else { 0 });
        let zero = zeros.map_or(middle, |zeros| code(&zeros, &block_at));
        let value = (code(&data, &at) - zero) * scales.at_broadcast(&block_at);
        row.within(&table[axis]).select(value, 0)
    };
    let shape = [&table[..axis], &indices.shape, &table[axis + 1..]].concat();
    Ok(b.map(scales.dtype, &shape, body).into())
}
