//! Matrix products and what stands around them.

use super::prelude::*;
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

/// A linear layer on a tensor of any rank, as some exporters write it:
///
/// ```text
/// [batch.., depth]   reshape
/// [rows, depth]      Gemm
/// [rows, width]      Reshape
/// [batch.., width]
/// ```
static FLATTENED_GEMM: Pattern =
    Pattern::new("Reshape(gemm = once Gemm(rows = once AnyReshape(source), weight))");

fn unflatten_gemm(node: NodeRef) -> Outcome {
    let found = FLATTENED_GEMM.at(node)?;
    let gemm = found.node("gemm")?;
    let source = found.value("source")?;
    let weight = found.value("weight")?;
    let bias = gemm.input(2);
    let settings = attrs::Gemm::of(&gemm);
    require(settings.alpha() == 1.0 && settings.beta() == 1.0 && !settings.trans_a())?;
    require(bias.is_none_or(|bias| bias.rank() == Some(1)))?;
    require(!settings.trans_b() || weight.is_own_weight())?;
    let (width, batch) = node.output(0)?.shape()?.split_last()?;
    require(batch.len() > 1 && gemm.output(0)?.shape()?.last() == Some(width))?;

    let mut patch = Patch::at(node);
    let shape = [batch, found.value("rows")?.shape()?.get(1..)?].concat();
    let x = patch.reshape_to(source.id, source.shape()?, &shape)?;
    let weight = if settings.trans_b() { patch.transpose(weight.id, &[1, 0]) } else { weight.id };
    let product = patch.op(Op::MatMul, &[x, weight]);
    let result = bias.map_or(product, |bias| patch.op(Op::Add, &[product, bias.id]));
    patch.finish(result)
}

/// `x * factor` or `x / divisor`
static SCALED: Pattern = Pattern::new("Mul(x, number factor) | Div(x, number divisor)");

/// `value * factor`
#[derive(Clone, Copy)]
pub(super) struct Scaled<'a> {
    pub value: ValueRef<'a>,
    pub factor: f64,
}

impl<'a> Scaled<'a> {
    /// If `result` is a float times a finite number other than zero.
    pub fn of(result: ValueRef<'a>) -> Option<Scaled<'a>> {
        let node = result.producer().filter(|node| matches!(node.op, Op::Mul | Op::Div))?;
        let found = SCALED.at(node)?;
        let value = found.value("x")?;
        let factor = match found.number("divisor") {
            Some(divisor) => divisor.recip(),
            None => found.number("factor")?,
        };
        require(result.is_float() && factor.is_normal() && value.rank() == result.rank())?;
        Some(Scaled { value, factor })
    }

    /// As [`Scaled::of`] where the multiplication can be removed, and otherwise `result * 1`.
    pub fn if_read_once(result: ValueRef<'a>) -> Scaled<'a> {
        let scaled = if result.is_read_once() { Scaled::of(result) } else { None };
        scaled.unwrap_or(Scaled { value: result, factor: 1.0 })
    }
}

/// `(a * c) . (b * d)`
static SCALED_OPERANDS: Pattern =
    Pattern::new("MatMul(left = once Mul|Div(), right = once Mul|Div())");

fn merge_operand_scales(node: NodeRef) -> Outcome {
    let found = SCALED_OPERANDS.at(node)?;
    let left = Scaled::of(found.value("left")?)?;
    let right = Scaled::of(found.value("right")?)?;
    let factor = left.factor * right.factor;
    // A larger factor on one side could overflow where the two halves did not.
    require(right.factor.abs() <= 1.0 && factor.abs() >= 1e-4)?;
    let mut patch = Patch::at(node);
    let factor = patch.scalar(node.input(0)?.dtype()?, factor);
    let scaled = patch.op(Op::Mul, &[left.value.id, factor]);
    let result = patch.vary(node, |product| {
        set_operand(product, 0, scaled);
        set_operand(product, 1, right.value.id);
    });
    patch.finish(result)
}

/// `x . weight + bias`
static BIASED_PRODUCT: Pattern = Pattern::new("Add(once MatMul(), constant bias)");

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
        let width = weight.extent(1)?;
        let plain = Projection { weight, bias: None, width, result: product.output(0)? };
        plain.with_bias().or(Some(plain))
    }

    /// With the Add that alone reads it, if that adds a bias.
    fn with_bias(&self) -> Option<Projection<'a>> {
        let add = self.result.sole_reader()?;
        let bias = BIASED_PRODUCT.at(add)?.value("bias")?;
        require(bias.rank() == Some(1) && bias.extent(0) == Some(self.width))?;
        Some(Projection { bias: Some(bias), result: add.output(0)?, ..*self })
    }

    /// Runtimes fuse an activation into the product before it, which a Split would prevent.
    fn has_epilogue(&self) -> bool {
        self.result.readers().any(|reader| is_elementwise(reader.op))
    }
}

/// `x . w1 + b1`, `x . w2 + b2` and so on become `split(x . concat(w..) + concat(b..))`.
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

    let dtype = x.dtype()?;
    let mut patch = Patch::at(node);
    let weights: Vec<_> = parts.iter().map(|part| part.weight.id).collect();
    let weight = patch.concat(&weights, 1);
    let mut joined = patch.op(Op::MatMul, &[x.id, weight]);
    if parts.iter().any(|part| part.bias.is_some()) {
        let mut biases = Vec::new();
        for part in &parts {
            biases.push(match part.bias {
                Some(bias) => bias.id,
                None => patch.filled(dtype, 0.0, &[part.width]),
            });
        }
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

/// `a . b + term`
static PRODUCT_PLUS_TERM: Pattern =
    Pattern::new("Add|Sum(product = once MatMul|Gemm(_, _, omitted), term)");

fn matmul_add_to_gemm(node: NodeRef) -> Outcome {
    PRODUCT_PLUS_TERM.find_map(node, |found| {
        let product = found.node("product")?;
        let term = found.value("term")?;
        require(is_of_matrices(product) && product.output(0)?.has_shape_of(node.output(0)?))?;
        let mut patch = Patch::at(node);
        let gemm = patch.vary(product, |gemm| {
            gemm.op = Op::Gemm;
            gemm.attrs.remove("beta");
            set_operand(gemm, 2, term.id);
        });
        patch.finish(gemm)
    })
}

/// `transpose(x) . b` or `a . transpose(x)`
static TRANSPOSED_OPERAND: Pattern = Pattern::new(
    "transposed = once Transpose(x);
     Gemm|MatMul(transposed, _) | Gemm|MatMul(_, transposed)",
);

fn transpose_into_gemm(node: NodeRef) -> Outcome {
    // Gemm needs a bias before opset 11.
    require(node.op == Op::Gemm || node.opset >= 11)?;
    TRANSPOSED_OPERAND.find_map(node, |found| {
        require(found.node("transposed")?.perm()? == [1, 0] && is_of_matrices(node))?;
        let x = found.value("x")?;
        let position = node.position_of(found.value("transposed")?)?;
        let settings = attrs::Gemm::of(&node);
        let mut patch = Patch::at(node);
        let result = patch.vary(node, |gemm| {
            gemm.op = Op::Gemm;
            set_operand(gemm, position, x.id);
            match position {
                0 => gemm.attrs.set("transA", i64::from(!settings.trans_a())),
                _ => gemm.attrs.set("transB", i64::from(!settings.trans_b())),
            }
        });
        patch.finish(result)
    })
}
