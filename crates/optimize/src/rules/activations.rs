//! Activation functions, written out in elementary operators.
//!
//! Exporters order and group the arithmetic in many ways, so it is compared as polynomials.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use super::algebra::clip_bounds;
use super::prelude::*;
use super::products::scaled;
use super::softmax_axis;

pub(super) const RULES: &[Rule] = &[
    Rule {
        name: "recognize-gelu",
        pass: Pass::Fusion,
        summary: "Turns GELU, written with Erf or with Tanh, into Gelu.",
        targets: EXPORT_AND_KERNELS,
        stage: Stage::Recognize,
        roots: &[Op::Mul, Op::Div],
        apply: recognize_gelu,
    },
    Rule {
        name: "recognize-silu",
        pass: Pass::Fusion,
        summary: "Turns x * sigmoid(a * x) into Swish.",
        targets: EXPORT_AND_KERNELS,
        stage: Stage::Recognize,
        roots: &[Op::Mul],
        apply: recognize_silu,
    },
    Rule {
        name: "recognize-hard-swish",
        pass: Pass::Fusion,
        summary: "Turns a scaled Clip into HardSigmoid, and x * HardSigmoid(x) into HardSwish.",
        targets: EXPORT_AND_KERNELS,
        stage: Stage::Recognize,
        roots: &[Op::Mul, Op::Div],
        apply: |node| recognize_hard_swish(node).or_else(|| recognize_hard_sigmoid(node)),
    },
    Rule {
        name: "recognize-log-softmax",
        pass: Pass::Fusion,
        summary: "Turns Softmax and Log into LogSoftmax.",
        targets: EXPORT_AND_KERNELS,
        stage: Stage::Recognize,
        roots: &[Op::Log],
        apply: recognize_log_softmax,
    },
];

/// Coefficients, from the constant term up.
type Cubic = [f64; 4];

/// Deeper expressions are not activations.
const MAX_TERM_DEPTH: usize = 6;

fn multiply(a: Cubic, b: Cubic) -> Option<Cubic> {
    let mut product = [0.0; 4];
    for (i, j) in (0..4).flat_map(|i| (0..4).map(move |j| (i, j))) {
        if a[i] * b[j] != 0.0 {
            *product.get_mut(i + j)? += a[i] * b[j];
        }
    }
    Some(product)
}

/// `value` as a polynomial in `x`.
fn polynomial(value: ValueRef, x: ValueRef, depth: usize) -> Option<Cubic> {
    if value == x {
        return Some([0.0, 1.0, 0.0, 0.0]);
    }
    if let Some(number) = value.number() {
        return Some([number, 0.0, 0.0, 0.0]);
    }
    let node = value.producer().filter(|_| depth < MAX_TERM_DEPTH)?;
    let term = |position| polynomial(node.input(position)?, x, depth + 1);
    let sum =
        |sign: f64| term(0).zip(term(1)).map(|(a, b)| [0, 1, 2, 3].map(|k| a[k] + sign * b[k]));
    match node.op {
        Op::Add => sum(1.0),
        Op::Sub => sum(-1.0),
        Op::Neg => Some(term(0)?.map(|c| -c)),
        Op::Mul => multiply(term(0)?, term(1)?),
        Op::Div => multiply(term(0)?, [node.input(1)?.number()?.recip(), 0.0, 0.0, 0.0]),
        Op::Pow => {
            let exponent = node.input(1)?.number().filter(|n| [2.0, 3.0].contains(n))?;
            let base = term(0)?;
            (1..exponent as usize).try_fold(base, |power, _| multiply(power, base))
        }
        _ => None,
    }
}

/// Whether the coefficients agree as closely as literals of `like`'s type are written.
fn is_close(found: Cubic, wanted: Cubic, like: ValueRef) -> bool {
    let tolerance = match like.dtype() {
        Some(DType::BF16) => 1e-2,
        Some(DType::F16) => 2e-3,
        _ => 5e-5,
    };
    found
        .iter()
        .zip(wanted)
        .all(|(found, wanted)| (found - wanted).abs() <= tolerance * wanted.abs())
}

/// A product of `x`, a gate that is linear in one function of `x`, and numbers.
struct Gated<'a> {
    x: ValueRef<'a>,
    function: NodeRef<'a>,
    /// The function's argument in terms of `x`.
    argument: Cubic,
    /// The gate, with the numbers multiplied in, in terms of the function's result.
    gate: Cubic,
}

/// The two factors of a product that are not numbers, and the product of those that are.
fn factors(product: NodeRef) -> Option<([ValueRef; 2], f64)> {
    let (mut value, mut number) = (product.output(0)?, 1.0);
    for _ in 0..MAX_TERM_DEPTH {
        let Some((inner, factor)) = scaled(value) else { break };
        (value, number) = (inner, number * factor);
    }
    let (a, b) = value.made_by(Op::Mul)?.pair()?;
    let pair = [a, b].map(|factor| {
        let inner = scaled(factor).filter(|_| factor.is_read_once());
        number *= inner.map_or(1.0, |(_, factor)| factor);
        inner.map_or(factor, |(inner, _)| inner)
    });
    Some((pair, number))
}

/// The nearest node above `value`, past arithmetic with numbers.
fn function_under(mut value: ValueRef) -> Option<NodeRef> {
    for _ in 0..MAX_TERM_DEPTH {
        let node = value.producer()?;
        if !matches!(node.op, Op::Add | Op::Sub | Op::Mul | Op::Div) {
            return Some(node);
        }
        value = node.either(|x, other| other.number().map(|_| x))?;
    }
    None
}

fn gated<'a>(product: NodeRef<'a>, functions: &[Op]) -> Option<Gated<'a>> {
    let ([a, b], number) = factors(product).filter(|([a, _], _)| a.is_float())?;
    [(a, b), (b, a)].into_iter().find_map(|(x, gate)| {
        let function = function_under(gate).filter(|node| functions.contains(&node.op))?;
        let argument = polynomial(function.input(0)?, x, 0)?;
        let gate = polynomial(gate, function.output(0)?, 0)?.map(|c| c * number);
        Some(Gated { x, function, argument, gate })
    })
}

fn replace(root: NodeRef, op: Op, since: u32, x: ValueRef, attrs: Attrs) -> Outcome {
    if let Some(reason) = root.refusal(op, since) {
        return decline(reason);
    }
    let mut patch = Patch::at(root);
    let result = patch.op_since(since, op, &[x.id], attrs);
    patch.finish_if_smaller(result)
}

fn recognize_gelu(node: NodeRef) -> Outcome {
    let Gated { x, function, argument, gate } = gated(node, &[Op::Erf, Op::Tanh])?;
    let slope = FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
    let (wanted, attrs) = match function.op {
        Op::Erf => ([0.0, FRAC_1_SQRT_2, 0.0, 0.0], Attrs::default()),
        _ => ([0.0, slope, 0.0, slope * 0.044_715], Attrs::default().with("approximate", "tanh")),
    };
    require(function.op == Op::Erf || !node.limits().gelu_only_with_erf)?;
    // Both functions are odd, and the spelling with erfc negates argument and result.
    let sign = argument[1].signum();
    require(is_close(argument.map(|c| c * sign), wanted, x))?;
    require(is_close(gate, [0.5, 0.5 * sign, 0.0, 0.0], x) && x.dtype() != Some(DType::F64))?;
    replace(node, Op::Gelu, 20, x, attrs)
}

fn recognize_silu(node: NodeRef) -> Outcome {
    let Gated { x, argument, gate, .. } = gated(node, &[Op::Sigmoid])?;
    let ([0.0, alpha, 0.0, 0.0], [0.0, 1.0, 0.0, 0.0]) = (argument, gate) else { return None };
    replace(node, Op::Swish, 24, x, Attrs::default().with("alpha", alpha as f32))
}

/// The first opset in which a HardSigmoid or HardSwish, which appeared in `since`, takes `x`.
fn hard_since(since: u32, x: ValueRef) -> u32 {
    if x.dtype() == Some(DType::BF16) { 22 } else { since }
}

fn recognize_hard_swish(node: NodeRef) -> Outcome {
    let Gated { x, function, argument, gate } = gated(node, &[Op::HardSigmoid, Op::Clip])?;
    let is_hard_sigmoid = if function.op == Op::Clip {
        let unit = gate[1];
        let (low, high) = clip_bounds(function)?;
        is_close([gate[0], low, high * unit, gate[2]], [0.0, 0.0, 1.0, 0.0], x)
            && is_close(argument.map(|c| c * unit), [0.5, 1.0 / 6.0, 0.0, 0.0], x)
    } else {
        let attr = |name, default| f64::from(function.attrs.float(name).unwrap_or(default));
        let line = [attr("beta", 0.5), attr("alpha", 0.2), 0.0, 0.0];
        [argument, gate] == [[0.0, 1.0, 0.0, 0.0]; 2]
            && is_close(line, [0.5, 1.0 / 6.0, 0.0, 0.0], x)
    };
    require(is_hard_sigmoid && x.dtype() != Some(DType::F64))?;
    if function.op == Op::Clip
        && !node.allows(Op::HardSwish, 14)
        && node.allows(Op::HardSigmoid, hard_since(6, x))
    {
        let mut patch = Patch::at(node);
        let gate =
            patch.op_with(Op::HardSigmoid, &[x.id], Attrs::default().with("alpha", 1.0 / 6.0));
        let result = patch.op(Op::Mul, &[x.id, gate]);
        return patch.finish_if_smaller(result);
    }
    replace(node, Op::HardSwish, hard_since(14, x), x, Attrs::default())
}

/// `clip(x + offset, 0, high) / high`.
fn recognize_hard_sigmoid(node: NodeRef) -> Outcome {
    let (clipped, unit) = scaled(node.output(0)?)?;
    let clip = clipped.made_once_by(Op::Clip)?;
    let (x, offset) =
        clip.input(0)?.made_once_by(Op::Add)?.either(|x, c| Some((x, c.number()?)))?;
    let (low, high) = clip_bounds(clip)?;
    require(unit > 0.0 && is_close([low, high * unit, 0.0, 0.0], [0.0, 1.0, 0.0, 0.0], x))?;
    require(x.dtype() != Some(DType::F64))?;
    let attrs = Attrs::default().with("alpha", unit as f32).with("beta", (offset * unit) as f32);
    replace(node, Op::HardSigmoid, hard_since(6, x), x, attrs)
}

fn recognize_log_softmax(node: NodeRef) -> Outcome {
    let softmax = node.input(0)?.made_once_by(Op::Softmax)?;
    softmax_axis(softmax)?;
    let mut patch = Patch::at(node);
    let result = patch.vary(softmax, |softmax| softmax.op = Op::LogSoftmax);
    patch.finish(result)
}
