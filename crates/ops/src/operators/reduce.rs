//! Reductions and running totals along axes.

use super::prelude::*;

pub(super) const DEFINITIONS: Definitions = &[
    (Op::ReduceSum, |b| reduction(b, |b, x, axes| keeping(b, ReduceOp::Sum, x, axes))),
    (Op::ReduceProd, |b| reduction(b, |b, x, axes| keeping(b, ReduceOp::Prod, x, axes))),
    (Op::ReduceMin, |b| reduction(b, |b, x, axes| keeping(b, ReduceOp::Min, x, axes))),
    (Op::ReduceMax, |b| reduction(b, |b, x, axes| keeping(b, ReduceOp::Max, x, axes))),
    (Op::ReduceMean, |b| {
        reduction(b, |b, x, axes| mean_over(b, x.dtype, &x.shape, axes, |i| x.at(i)))
    }),
    (Op::ReduceL1, |b| sum_of(b, |x| x.abs(), None)),
    (Op::ReduceSumSquare, |b| sum_of(b, |x| &x * &x, None)),
    (Op::ReduceL2, |b| sum_of(b, |x| &x * &x, Some(UnaryOp::Sqrt))),
    (Op::ReduceLogSum, |b| sum_of(b, |x| x, Some(UnaryOp::Log))),
    (Op::ReduceLogSumExp, |b| reduction(b, log_sum_exp)),
    (Op::ArgMax, |b| arg_extreme(b, ReduceOp::Max)),
    (Op::ArgMin, |b| arg_extreme(b, ReduceOp::Min)),
    (Op::CumSum, |b| running(b, ReduceOp::Sum)),
    (Op::CumProd, |b| running(b, ReduceOp::Prod)),
];

/// Reduces `axes` of `x` to extent 1.
pub(super) fn keeping(b: &mut Lowering, op: ReduceOp, x: &Val, axes: &[usize]) -> Val {
    b.reduce_axes(op, x.dtype, &x.shape, axes, |i| x.at(i))
}

/// The mean of `body` over `axes` of `shape`, which keep extent 1. That of nothing is 0.
pub(super) fn mean_over(
    b: &mut Lowering,
    dtype: DType,
    shape: &[Dim],
    axes: &[usize],
    body: impl FnOnce(&[Expr]) -> Expr,
) -> Val {
    let sum = b.reduce_axes(ReduceOp::Sum, widened(dtype), shape, axes, body);
    let count = Dim::product(axes.iter().filter_map(|&axis| shape.get(axis)));
    b.apply(dtype, &sum, |sum| sum / count.greatest(1))
}

/// Reads the axes, and applies `keepdims` to what `reduce` gives.
fn reduction(
    b: &mut Lowering,
    reduce: impl FnOnce(&mut Lowering, &Val, &[usize]) -> Val,
) -> Result<Outputs> {
    let x = b.input(0)?;
    let attrs = attrs::Reduce::of(b.node);
    let mut axes = b.ints_of(attrs.axes())?.unwrap_or_default();
    if axes.is_empty() && !attrs.noop_with_empty_axes() {
        axes = (0..x.rank() as i64).collect();
    }
    let mut axes =
        axes.iter().map(|&axis| normalize_axis(axis, x.rank())).collect::<Result<Vec<_>>>()?;
    axes.sort_unstable();
    axes.dedup();
    let kept = reduce(b, &x, &axes);
    Ok(apply_keepdims(b, kept, &axes, attrs.keepdims()).into())
}

/// Drops the reduced `axes` of `kept`, unless `keepdims`.
pub(super) fn apply_keepdims(b: &mut Lowering, kept: Val, axes: &[usize], keepdims: bool) -> Val {
    if keepdims { kept } else { b.reshape(&kept, &without(&kept.shape, axes)) }
}

fn sum_of(b: &mut Lowering, each: fn(Expr) -> Expr, finish: Option<UnaryOp>) -> Result<Outputs> {
    reduction(b, |b, x, axes| {
        let dtype = if finish.is_some() { widened(x.dtype) } else { x.dtype };
        let sum = b.reduce_axes(ReduceOp::Sum, dtype, &x.shape, axes, |i| each(x.at(i)));
        finish.map_or(sum.clone(), |op| b.apply(x.dtype, &sum, |sum| sum.unary(op)))
    })
}

fn log_sum_exp(b: &mut Lowering, x: &Val, axes: &[usize]) -> Val {
    let wide = ComputeType::of(x.dtype).max(ComputeType::F32).dtype();
    let largest = keeping(b, ReduceOp::Max, x, axes);
    let shift = b.apply(wide, &largest, |largest| largest.unary(UnaryOp::IsInf).select(0, largest));
    let sum = b.reduce_axes(ReduceOp::Sum, wide, &x.shape, axes, |i| {
        (x.at(i) - shift.at_broadcast(i)).exp()
    });
    b.map(x.dtype, &sum.shape, |i| sum.at(i).log() + shift.at(i))
}

/// The first or last position of the least or greatest element, with `axis` kept at extent 1.
pub(super) fn position_of(b: &mut Lowering, op: ReduceOp, x: &Val, axis: usize, last: bool) -> Val {
    let extreme = keeping(b, op, x, &[axis]);
    let (pick, miss) =
        if last { (ReduceOp::Max, Dim::ZERO) } else { (ReduceOp::Min, &x.shape[axis] - 1) };
    b.reduce_axes(pick, DType::I64, &x.shape, &[axis], |i| {
        let element = x.at(i);
        let is_extreme = element.equals(extreme.at_broadcast(i));
        let hit = if x.dtype.is_float() {
            is_extreme | element.unary(UnaryOp::IsNan)
        } else {
            is_extreme
        };
        hit.select(&i[axis], miss)
    })
}

fn arg_extreme(b: &mut Lowering, op: ReduceOp) -> Result<Outputs> {
    let x = b.input(0)?;
    let attrs = attrs::ArgExtreme::of(b.node);
    let axis = normalize_axis(attrs.axis(), x.rank())?;
    let position = position_of(b, op, &x, axis, attrs.select_last_index());
    Ok(apply_keepdims(b, position, &[axis], attrs.keepdims()).into())
}

fn running(b: &mut Lowering, op: ReduceOp) -> Result<Outputs> {
    let x = b.input(0)?;
    let axis = normalize_axis(b.int(&b.input(1)?)?, x.rank())?;
    let attrs = attrs::CumSum::of(b.node);
    Ok(b.scan(op, &x, axis, attrs.exclusive(), attrs.reverse()).into())
}
