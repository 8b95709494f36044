//! Matrix products and what stands around them.

use super::algebra::with_constant;
use super::prelude::*;
use super::reshapes::before_reshape;
use crate::kinds::is_elementwise;

pub(super) const RULES: &[Rule] = &[
    Rule {
        name: "unflatten-gemm",
        pass: Pass::Layout,
        summary: "Turns a Gemm between a flattening and its undoing into a batched MatMul.",
        targets: EXPORT_ONLY,
        stage: Stage::Simplify,
        roots: &[Op::Reshape],
        apply: unflatten_gemm,
    },
    Rule {
        name: "merge-operand-scales",
        pass: Pass::Fusion,
        summary: "Scales one operand of a MatMul in place of both.",
        targets: EXPORT_AND_KERNELS,
        stage: Stage::Combine,
        roots: &[Op::MatMul],
        apply: merge_operand_scales,
    },
    Rule {
        name: "merge-sibling-products",
        pass: Pass::Fusion,
        summary: "Merges products of one input with several weights, such as Q, K and V.",
        targets: EXPORT_ONLY,
        stage: Stage::Pack,
        roots: &[Op::MatMul],
        apply: merge_sibling_products,
    },
    Rule {
        name: "matmul-add-to-gemm",
        pass: Pass::Fusion,
        summary: "Turns a product of two matrices and the Add after it into a Gemm.",
        targets: EXPORT_ONLY,
        stage: Stage::Pack,
        roots: &[Op::Add, Op::Sum],
        apply: matmul_add_to_gemm,
    },
    Rule {
        name: "transpose-into-gemm",
        pass: Pass::Layout,
        summary: "Lets a Gemm transpose its operands itself.",
        targets: EXPORT_ONLY,
        stage: Stage::Pack,
        roots: &[Op::Gemm, Op::MatMul],
        apply: transpose_into_gemm,
    },
];

fn unflatten_gemm(node: NodeRef) -> Outcome {
    let gemm = node.input(0)?.made_once_by(Op::Gemm)?;
    let (rows, weight) = (gemm.input(0).filter(|x| x.is_read_once())?, gemm.input(1)?);
    let source = before_reshape(rows)?;
    let is_one = |name| gemm.attrs.float(name).is_none_or(|factor| factor == 1.0);
    require(is_one("alpha") && is_one("beta") && !gemm.attrs.flag("transA", false))?;
    require(gemm.input(2).is_none_or(|bias| bias.rank() == Some(1)))?;
    let is_transposed = gemm.attrs.flag("transB", false);
    require(!is_transposed || weight.is_own_weight())?;
    let (width, batch) = node.output(0)?.shape()?.split_last()?;
    require(batch.len() > 1 && gemm.output(0)?.shape()?.last() == Some(width))?;

    let mut patch = Patch::at(node);
    let shape = [batch, rows.shape()?.get(1..)?].concat();
    let x = patch.reshape_to(source.id, source.shape()?, &shape)?;
    let weight = patch.transpose(weight.id, if is_transposed { &[1, 0] } else { &[0, 1] });
    let product = patch.op(Op::MatMul, &[x, weight]);
    let result = gemm.input(2).map_or(product, |bias| patch.op(Op::Add, &[product, bias.id]));
    patch.finish(result)
}

/// The `x` and `c` of `x * c` or `x / (1 / c)`, for a number `c`.
pub(super) fn scaled(value: ValueRef) -> Option<(ValueRef, f64)> {
    let node = value.producer().filter(|_| value.is_float())?;
    let (x, factor) = match node.op {
        Op::Mul => node.either(|x, factor| Some((x, factor.number()?)))?,
        Op::Div => (node.input(0)?, node.input(1)?.number()?.recip()),
        _ => return None,
    };
    (factor.is_normal() && x.rank() == value.rank()).then_some((x, factor))
}

fn merge_operand_scales(node: NodeRef) -> Outcome {
    let (a, b) = node.pair().filter(|(a, b)| a.is_read_once() && b.is_read_once())?;
    let ((left, first), (right, second)) = (scaled(a)?, scaled(b)?);
    // A larger factor on one side could overflow where the two halves did not.
    require(second.abs() <= 1.0 && (first * second).abs() >= 1e-4)?;
    let mut patch = Patch::at(node);
    let factor = patch.scalar(a.dtype()?, first * second);
    let left = patch.op(Op::Mul, &[left.id, factor]);
    let result = patch.vary(node, |product| product.inputs = [left, right.id].map(Some)[..].into());
    patch.finish(result)
}

/// `x . weight + bias`, with constants.
struct Projection<'a> {
    weight: ValueRef<'a>,
    bias: Option<ValueRef<'a>>,
    width: i64,
    result: ValueRef<'a>,
}

impl<'a> Projection<'a> {
    fn at(product: NodeRef<'a>) -> Option<Projection<'a>> {
        let weight = product.input(1).filter(|w| w.rank() == Some(2) && w.is_own_weight())?;
        let (width, plain) = (weight.extent(1)?, product.output(0)?);
        let biased = plain.sole_reader().filter(|add| add.op == Op::Add).and_then(|add| {
            let (_, bias) = with_constant(add)?;
            require(bias.rank() == Some(1) && bias.extent(0) == Some(width))?;
            Some((Some(bias), add.output(0)?))
        });
        let (bias, result) = biased.unwrap_or((None, plain));
        Some(Projection { weight, bias, width, result })
    }

    /// Runtimes fuse an activation into the product before it, which a Split would prevent.
    fn has_epilogue(&self) -> bool {
        self.result.readers().any(|reader| is_elementwise(reader.op))
    }
}

fn merge_sibling_products(node: NodeRef) -> Outcome {
    let x = node.input(0).filter(|x| x.use_count() > 1 && x.constant().is_none())?;
    let own = Projection::at(node)?;
    let mut parts: Vec<_> =
        x.readers_of(Op::MatMul).into_iter().filter_map(Projection::at).collect();
    require(parts.len() > 1 && parts.iter().any(|part| part.result == own.result))?;
    if own.has_epilogue() {
        return decline("a Split would come between it and the elementwise node after it");
    }
    parts.retain(|part| !part.has_epilogue());

    let (mut patch, dtype) = (Patch::at(node), x.dtype()?);
    let weights: Vec<_> = parts.iter().map(|part| part.weight.id).collect();
    let weight = patch.concat(&weights, 1);
    let mut joined = patch.op(Op::MatMul, &[x.id, weight]);
    if parts.iter().any(|part| part.bias.is_some()) {
        let bias = |part: &Projection| match part.bias {
            Some(bias) => bias.id,
            None => patch.filled(dtype, 0.0, &[part.width]),
        };
        let biases: Vec<_> = parts.iter().map(bias).collect();
        let bias = patch.concat(&biases, 0);
        joined = patch.op(Op::Add, &[joined, bias]);
    }
    let widths: Vec<_> = parts.iter().map(|part| part.width).collect();
    for (part, new) in parts.iter().zip(patch.split(joined, x.rank()?.checked_sub(1)?, &widths)) {
        patch.replace(part.result, new);
    }
    if !patch.shrinks() {
        return decline("one product and a Split would be no fewer nodes");
    }
    patch.done()
}

/// Whether a `Gemm` can do what this `MatMul` or `Gemm` does.
fn is_of_matrices(product: NodeRef) -> bool {
    product.operands().take(2).all(|operand| operand.rank() == Some(2) && operand.is_float())
}

fn matmul_add_to_gemm(node: NodeRef) -> Outcome {
    let result = node.output(0)?;
    let (product, term) = node.either(|value, term| {
        let product = value.made_once_by(Op::MatMul).or(value.made_once_by(Op::Gemm))?;
        let is_open = product.input(2).is_none() && value.has_shape_of(result);
        (is_open && is_of_matrices(product)).then_some((product, term))
    })?;
    let mut patch = Patch::at(node);
    let gemm = patch.vary(product, |gemm| {
        gemm.op = Op::Gemm;
        gemm.attrs.remove("beta");
        set_operand(gemm, 2, term.id);
    });
    patch.finish(gemm)
}

fn transpose_into_gemm(node: NodeRef) -> Outcome {
    // Gemm needs a bias before opset 11.
    require(node.op == Op::Gemm || node.opset >= 11)?;
    let (position, source) = (0..2).find_map(|position| {
        let transpose = node.input(position)?.made_once_by(Op::Transpose)?;
        (transpose.perm()? == [1, 0]).then_some((position, transpose.input(0)?))
    })?;
    require(is_of_matrices(node))?;
    let mut patch = Patch::at(node);
    let result = patch.vary(node, |gemm| {
        let flag = ["transA", "transB"][position];
        gemm.op = Op::Gemm;
        gemm.attrs.set(flag, i64::from(!gemm.attrs.flag(flag, false)));
        set_operand(gemm, position, source.id);
    });
    patch.finish(result)
}
