//! The QLinear operators that dequantize, compute on reals, and quantize again.

use super::activation::leaky_relu;
use super::pool::average_pool;
use super::prelude::*;
use super::quantize::saturated;
use super::reduce::{apply_keepdims, mean_over};
use super::softmax::{softmax, softmax_from};

pub(super) const DEFINITIONS: Definitions = &[
    (Op::QLinearAdd, |b| binary(b, BinaryOp::Add)),
    (Op::QLinearMul, |b| binary(b, BinaryOp::Mul)),
    (Op::QLinearSigmoid, |b| unary(b, |b, x| Ok(b.apply(DType::F32, x, |x| x.sigmoid())))),
    (Op::QLinearLeakyRelu, |b| {
        let alpha = attrs::LeakyRelu::of(b.node).alpha();
        unary(b, |b, x| Ok(b.apply(DType::F32, x, |x| leaky_relu(x, alpha))))
    }),
    (Op::QLinearAveragePool, |b| {
        unary(b, |b, x| {
            channels_first(b, x, attrs::QLinearPool::of(b.node).channels_last(), average_pool)
        })
    }),
    (Op::QLinearGlobalAveragePool, |b| {
        let pool = |b: &mut Lowering, x: &Val| {
            Ok(mean_over(b, x.dtype, &x.shape, &x.spatial_axes(), |i| x.at(i)))
        };
        unary(b, |b, x| channels_first(b, x, attrs::QLinearPool::of(b.node).channels_last(), pool))
    }),
    (Op::QLinearReduceMean, |b| unary(b, reduce_mean)),
    (Op::QLinearSoftmax, |b| {
        unary(b, |b, x| {
            let attrs = attrs::QLinearSoftmax::of(b.node);
            let axis = normalize_axis(attrs.axis(), x.rank())?;
            Ok(if attrs.opset() < 13 {
                softmax_from(b, x, axis)
            } else {
                softmax(b, x.dtype, x, axis)
            })
        })
    }),
    (Op::QLinearConcat, concat),
    (Op::QLinearWhere, |b| {
        let (condition, x, y) = (b.input(0)?, real(b, 1)?, real(b, 4)?);
        let chosen =
            b.zip(DType::F32, [&condition, &x, &y], |[condition, x, y]| condition.select(x, y))?;
        quantized(b, &chosen, 7, 1)
    }),
];

/// Applies `body`, which takes channels on axis 1, to a tensor that may have them last.
pub(super) fn channels_first(
    b: &mut Lowering,
    x: &Val,
    channels_last: bool,
    body: impl FnOnce(&mut Lowering, &Val) -> Result<Val>,
) -> Result<Val> {
    x.require_rank_at_least(2, "the input")?;
    if !channels_last {
        return body(b, x);
    }
    let last = x.rank() - 1;
    let moved = b.transpose(x, &inserted(&Vec::from_iter(0..last), 1, last))?;
    let result = body(b, &moved)?;
    b.transpose(&result, &[0].into_iter().chain(2..=last).chain([1]).collect::<Vec<_>>())
}

/// The real values of the operand at `position`, which its scale and zero point follow.
fn real(b: &mut Lowering, position: usize) -> Result<Val> {
    let (x, scale, zero) = (b.input(position)?, b.input(position + 1)?, b.optional(position + 2));
    Ok(b.apply(DType::F32, &x, |x| {
        zero.into_iter().fold(x, |x, zero| x - zero.item()) * scale.item()
    }))
}

/// `y` under the scale and zero point at `position`, in the element type of operand `like`.
fn quantized(b: &mut Lowering, y: &Val, position: usize, like: usize) -> Result<Outputs> {
    let (scale, zero, dtype) = (b.input(position)?, b.optional(position + 1), b.input(like)?.dtype);
    Ok(b.apply(dtype, y, |y| saturated(y / scale.item(), zero.map(|zero| zero.item()), dtype))
        .into())
}

fn unary(
    b: &mut Lowering,
    body: impl FnOnce(&mut Lowering, &Val) -> Result<Val>,
) -> Result<Outputs> {
    let x = real(b, 0)?;
    let y = body(b, &x)?;
    quantized(b, &y, 3, 0)
}

fn binary(b: &mut Lowering, op: BinaryOp) -> Result<Outputs> {
    let (x, y) = (real(b, 0)?, real(b, 3)?);
    let result = b.zip(DType::F32, [&x, &y], |[x, y]| x.binary(op, y))?;
    quantized(b, &result, 6, 0)
}

fn reduce_mean(b: &mut Lowering, x: &Val) -> Result<Val> {
    let attrs = attrs::Reduce::of(b.node);
    let axes = axes_or_all(attrs.axes().attribute.unwrap_or_default(), x.rank())?;
    let mean = mean_over(b, x.dtype, &x.shape, &axes, |i| x.at(i));
    Ok(apply_keepdims(b, mean, &axes, attrs.keepdims()))
}

fn concat(b: &mut Lowering) -> Result<Outputs> {
    let axis = normalize_axis(attrs::QLinearConcat::of(b.node).axis()?, b.input(2)?.rank())?;
    let positions = (2..b.node.inputs.len()).step_by(3);
    let parts = positions.map(|position| real(b, position)).collect::<Result<Vec<_>>>()?;
    let joined = b.concat(&parts, axis)?;
    quantized(b, &joined, 0, 2)
}
