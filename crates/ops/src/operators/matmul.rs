//! Matrix products.

use super::prelude::*;

pub(super) const DEFINITIONS: Definitions = &[
    (Op::MatMul, |b| {
        let (left, right) = (b.input(0)?, b.input(1)?);
        ensure!(left.dtype == right.dtype, "its operands are {} and {}", left.dtype, right.dtype);
        Ok(matmul(b, left.dtype, &left, &right)?.into())
    }),
    (Op::Gemm, |b| Ok(gemm(b)?.into())),
];

/// NumPy's `matmul`, accumulated in `dtype`.
pub(super) fn matmul(b: &mut Lowering, dtype: DType, left: &Val, right: &Val) -> Result<Val> {
    left.require_rank_at_least(1, "the left operand")?;
    right.require_rank_at_least(1, "the right operand")?;
    let (left_batch, left_matrix) = left.shape.split_at(left.rank().saturating_sub(2));
    let (right_batch, right_matrix) = right.shape.split_at(right.rank().saturating_sub(2));
    // A vector has no rows, or no columns.
    let (rows, left_inner) = left_matrix.split_at(left_matrix.len() - 1);
    let (right_inner, columns) = right_matrix.split_at(1);
    let inner = b.unify(&left_inner[0], &right_inner[0], "the inner sizes of the product")?;
    let batch = b.broadcast(left_batch, right_batch)?;
    Ok(b.contract(dtype, &[&batch, rows, columns].concat(), &[inner], |i, k| {
        let (outer, matrix) = i.split_at(batch.len());
        let (row, column) = matrix.split_at(rows.len());
        (
            left.at_broadcast(&[outer, row, k].concat()),
            right.at_broadcast(&[outer, k, column].concat()),
        )
    }))
}

/// The product of two matrices, each transposed first if the node's `transA` or `transB` says so.
pub(super) fn gemm_product(b: &mut Lowering, dtype: DType, left: &Val, right: &Val) -> Result<Val> {
    let attrs = attrs::Gemm::of(b.node);
    let flips = [attrs.trans_a(), attrs.trans_b()];
    fn flipped<T>(flip: bool, [first, second]: [T; 2]) -> [T; 2] {
        if flip { [second, first] } else { [first, second] }
    }
    let [rows, left_inner] = flipped(flips[0], left.dims("A")?);
    let [right_inner, columns] = flipped(flips[1], right.dims("B")?);
    let inner = b.unify(&left_inner, &right_inner, "the inner sizes of the product")?;
    Ok(b.contract(dtype, &[rows, columns], &[inner], |i, k| {
        (left.at(flipped(flips[0], [&i[0], &k[0]])), right.at(flipped(flips[1], [&k[0], &i[1]])))
    }))
}

pub(super) fn gemm(b: &mut Lowering) -> Result<Val> {
    let (left, right) = (b.input(0)?, b.input(1)?);
    let attrs = attrs::Gemm::of(b.node);
    let alpha = attrs.alpha();
    let beta = attrs.beta();
    let addend = b.optional(2).filter(|_| beta != 0.0);
    if addend.is_none() && alpha == 1.0 {
        return gemm_product(b, left.dtype, &left, &right);
    }
    let product = gemm_product(b, widened(left.dtype), &left, &right)?;
    if let Some(addend) = &addend {
        b.require_broadcast(addend, &product.shape, "C")?;
    }
    let scaled = |x: Expr, factor: f32| if factor == 1.0 { x } else { x * factor };
    Ok(b.map(left.dtype, &product.shape, |i| {
        let addend = addend.map(|addend| scaled(addend.at_broadcast(i), beta));
        addend.into_iter().fold(scaled(product.at(i), alpha), |sum, addend| sum + addend)
    }))
}
