//! Softmax and its relatives.

use super::prelude::*;
use super::reduce::{keeping, position_of};

pub(super) const DEFINITIONS: Definitions = &[
    (Op::Softmax, |b| along_axis(b, |b, x, axis| softmax(b, x.dtype, x, axis))),
    (Op::LogSoftmax, |b| along_axis(b, log_softmax)),
    (Op::Hardmax, |b| along_axis(b, hardmax)),
];

type RowFunction = fn(&mut Lowering, &Val, usize) -> Val;

fn along_axis(b: &mut Lowering, body: RowFunction) -> Result<Outputs> {
    let x = b.input(0)?;
    let attrs = attrs::Softmax::of(b.node);
    let axis = attrs.axis_in(x.rank())?;
    let y = if attrs.flattens() { flattened(b, &x, axis, body) } else { body(b, &x, axis) };
    Ok(y.into())
}

/// Applies `body` with everything from `axis` onwards as one row.
fn flattened(b: &mut Lowering, x: &Val, axis: usize, body: RowFunction) -> Val {
    let rows = b.reshape(x, &inserted(&x.shape[..axis], axis, Dim::product(&x.shape[axis..])));
    let result = body(b, &rows, axis);
    b.reshape(&result, &x.shape)
}

/// A softmax over all the axes from `axis` on.
pub(super) fn softmax_from(b: &mut Lowering, x: &Val, axis: usize) -> Val {
    flattened(b, x, axis, |b, rows, axis| softmax(b, rows.dtype, rows, axis))
}

pub(super) fn softmax(b: &mut Lowering, dtype: DType, x: &Val, axis: usize) -> Val {
    let largest = keeping(b, ReduceOp::Max, x, &[axis]);
    let powers = b.map(widened(x.dtype), &x.shape, |i| (x.at(i) - largest.at_broadcast(i)).exp());
    let sum = keeping(b, ReduceOp::Sum, &powers, &[axis]);
    b.map(dtype, &x.shape, |i| powers.at(i) / sum.at_broadcast(i))
}

pub(super) fn log_softmax(b: &mut Lowering, x: &Val, axis: usize) -> Val {
    let largest = keeping(b, ReduceOp::Max, x, &[axis]);
    let shifted = b.map(widened(x.dtype), &x.shape, |i| x.at(i) - largest.at_broadcast(i));
    let sum =
        b.reduce_axes(ReduceOp::Sum, shifted.dtype, &x.shape, &[axis], |i| shifted.at(i).exp());
    let log_sum = b.apply(sum.dtype, &sum, |sum| sum.log());
    b.map(x.dtype, &x.shape, |i| shifted.at(i) - log_sum.at_broadcast(i))
}

fn hardmax(b: &mut Lowering, x: &Val, axis: usize) -> Val {
    let first = position_of(b, ReduceOp::Max, x, axis, false);
    b.map(x.dtype, &x.shape, |i| first.at_broadcast(i).equals(&i[axis]))
}
