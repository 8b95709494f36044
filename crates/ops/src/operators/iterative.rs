//! Numerical operators that take several passes.

use tensorscope_prim::Work;

use super::prelude::*;
use super::reduce::position_of;

pub(super) const DEFINITIONS: Definitions =
    &[(Op::Det, determinant), (Op::LogCumSumExp, log_cum_sum_exp)];

/// Gaussian elimination with row pivoting. Each pass leaves a matrix one smaller.
fn determinant(b: &mut Lowering) -> Result<Outputs> {
    let x = b.input(0)?;
    x.require_rank_at_least(2, "the input")?;
    let (row, wide) = (x.rank() - 2, widened(x.dtype));
    let (batch, size) =
        (&x.shape[..row], b.unify(&x.shape[row], &x.shape[row + 1], "the rows and columns")?);
    if b.infers_only() {
        let elementwise = (x.element_count() * size * 2).floor_div(3);
        b.charge(&Work { elementwise, ..Work::default() });
        return Ok(b.declare(x.dtype, batch).into());
    }
    let initial = [x.clone(), b.fill(wide, batch, Scalar::Int(1))];
    let passes = b.unroll(&size, &initial, |b, [matrix, product], _| {
        let entry = |i: &[Expr], r: Expr, c: Expr| matrix.at([&i[..row], &[r, c]].concat());
        let column =
            b.map(wide, &matrix.shape[..=row], |i| entry(i, i[row].clone(), 0.into()).abs());
        let largest = position_of(b, ReduceOp::Max, &column, row, false);
        let chosen = |i: &[Expr]| largest.at(inserted(&i[..row], row, 0));
        let pivot = |i: &[Expr]| entry(i, chosen(i), 0.into());
        let smaller = &matrix.shape[row] - 1;
        let rest = b.map(wide, &[batch, &[smaller.clone(), smaller]].concat(), |i| {
            let (r, c) = (&i[row] + 1, &i[row + 1] + 1);
            let r = r.equals(chosen(i)).select(0, &r);
            let factor = pivot(i).equals(0).select(0, entry(i, r.clone(), 0.into()) / pivot(i));
            entry(i, r, c.clone()) - factor * entry(i, chosen(i), c)
        });
        [
            rest,
            b.map(wide, batch, |i| product.at(i) * chosen(i).equals(0).select(pivot(i), -pivot(i))),
        ]
    })?;
    Ok(b.cast(&passes.last().unwrap_or(&initial)[1], x.dtype).into())
}

/// A scan by doubling: after each pass an element covers twice as many before it.
fn log_cum_sum_exp(b: &mut Lowering) -> Result<Outputs> {
    let x = b.input(0)?;
    let axis = normalize_axis(attrs::LogCumSumExp::of(b.node).axis(), x.rank())?;
    let passes = match x.shape[axis].size() {
        Some(length) => Dim::from(u64::from(length.next_power_of_two().ilog2())),
        None => b.fresh_size(),
    };
    let totals = b.unroll(&passes, &x, |b, totals, pass| {
        b.map(widened(x.dtype), &x.shape, |i| {
            let earlier = &i[axis] - (Expr::from(1) << pass);
            let (own, other) = (totals.at(i), totals.at_with(i, axis, &earlier));
            let larger = own.max(&other);
            let sum = &larger + (own.min(other) - &larger).exp().unary(UnaryOp::Log1p);
            earlier.lt(0).select(own, larger.unary(UnaryOp::IsInf).select(&larger, sum))
        })
    })?;
    Ok(b.cast(totals.last().unwrap_or(&x), x.dtype).into())
}
