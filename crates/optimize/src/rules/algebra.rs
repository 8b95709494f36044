//! Identities of arithmetic and logic.
//!
//! None changes what becomes of an infinity or a NaN, so `x * 0` and `x - x` stay.

use std::ops::RangeInclusive;

use super::prelude::*;

pub(super) const RULES: &[Rule] = &[
    Rule {
        name: "remove-neutral-operand",
        pass: Pass::ConstantFolding,
        summary: "Removes x + 0, x * 1, x / 1, x ^ 1, their logical kin, and a Where that cannot vary.",
        targets: EXPORT_AND_KERNELS,
        stage: Stage::Simplify,
        roots: &[Op::Add, Op::Sub, Op::Mul, Op::Div, Op::Pow, Op::And, Op::Or, Op::Xor, Op::Where],
        apply: remove_neutral_operand,
    },
    Rule {
        name: "remove-repeated-function",
        pass: Pass::ConstantFolding,
        summary: "Removes a second Neg, Not, Relu, Abs or rounding, and a Relu that a Clip covers.",
        targets: EXPORT_AND_KERNELS,
        stage: Stage::Simplify,
        roots: &[Op::Neg, Op::Not, Op::Relu, Op::Abs, Op::Floor, Op::Ceil, Op::Round, Op::Clip],
        apply: remove_repeated_function,
    },
    Rule {
        name: "absorb-inverse",
        pass: Pass::ConstantFolding,
        summary: "Turns x * (1 / y) into x / y and x + (-y) into x - y, and swaps a Where after Not.",
        targets: EXPORT_AND_KERNELS,
        stage: Stage::Combine,
        roots: &[Op::Mul, Op::Add, Op::Sub, Op::Where],
        apply: absorb_inverse,
    },
    Rule {
        name: "combine-constants",
        pass: Pass::ConstantFolding,
        summary: "Turns (x + a) + b into x + (a + b) for constants, and likewise for products.",
        targets: EXPORT_AND_KERNELS,
        stage: Stage::Combine,
        roots: &[Op::Add, Op::Mul],
        apply: combine_constants,
    },
    Rule {
        name: "remove-implied-expand",
        pass: Pass::ConstantFolding,
        summary: "Removes an Expand whose reader would broadcast the same way.",
        targets: EXPORT_AND_KERNELS,
        stage: Stage::Combine,
        roots: &[Op::Add, Op::Sub, Op::Mul, Op::Div, Op::And, Op::Or, Op::Equal, Op::Where],
        apply: remove_implied_expand,
    },
];

/// `x + 0`, `x * 1` and their kin.
static NEUTRAL_OPERAND: Pattern =
    Pattern::new("Add|Sub|Or|Xor(x, zeros neutral) | Mul|Div|Pow|And(x, ones neutral)");

fn remove_neutral_operand(node: NodeRef) -> Outcome {
    let result = node.output(0)?;
    let kept = if node.op == Op::Where {
        fixed_choice(node).filter(|chosen| chosen.has_shape_of(result))?
    } else {
        NEUTRAL_OPERAND.find_map(node, |found| {
            let x = found.value("x")?;
            let keeps_shape = x.has_shape_of(result) || found.value("neutral")?.rank() == Some(0);
            keeps_shape.then_some(x)
        })?
    };
    forward(node, kept)
}

/// The operand that a `Where` takes everywhere.
fn fixed_choice(node: NodeRef) -> Option<ValueRef> {
    let if_true = node.input(1)?;
    let if_false = node.input(2)?;
    let takes_first = if_true == if_false || node.input(0)?.fill()?.to_bool();
    Some(if takes_first { if_true } else { if_false })
}

/// The bounds of a `Clip`, where they are known.
pub(super) fn clip_bounds(clip: NodeRef) -> Option<RangeInclusive<f64>> {
    let bounds = attrs::Clip::of(&clip);
    let low = clip.number_or(bounds.min(), f64::NEG_INFINITY)?;
    let high = clip.number_or(bounds.max(), f64::INFINITY)?;
    Some(low..=high)
}

/// `f(f(x))`, which is `x`.
static INVOLUTION: Pattern = Pattern::new("Neg(Neg(x)) | Not(Not(x))");
/// `f(g(x))`, which is `g(x)` where both are the same function.
static IDEMPOTENT: Pattern =
    Pattern::new("Relu|Abs|Floor|Ceil|Round(inner = Relu|Abs|Floor|Ceil|Round())");
/// `clip(relu(x), low, high)`, which is `clip(x, max(low, 0), high)`.
static CLIPPED_RELU: Pattern = Pattern::new("Clip(once Relu(x))");

fn remove_repeated_function(node: NodeRef) -> Outcome {
    match node.op {
        Op::Neg | Op::Not => forward(node, INVOLUTION.at(node)?.value("x")?),
        Op::Clip => absorb_relu(node),
        _ => {
            let inner = IDEMPOTENT.at(node)?.node("inner")?;
            require(inner.op == node.op)?;
            forward(node, inner.output(0)?)
        }
    }
}

fn absorb_relu(clip: NodeRef) -> Outcome {
    let x = CLIPPED_RELU.at(clip)?.value("x")?;
    let bounds = clip_bounds(clip)?;
    require(*bounds.end() >= 0.0)?;
    let mut patch = Patch::at(clip);
    let zero = patch.scalar(clip.input(0)?.dtype()?, 0.0);
    let result = patch.vary(clip, |clip| {
        set_operand(clip, 0, x.id);
        if *bounds.start() < 0.0 {
            if clip.opset < 11 {
                clip.attrs.set("min", 0.0);
            } else {
                set_operand(clip, 1, zero);
            }
        }
    });
    patch.finish(result)
}

/// `x * (1 / y)`
static TIMES_INVERSE: Pattern =
    Pattern::new("Mul(x, inverse = once float (Reciprocal(y) | Div(1, y)))");
/// `x + (-y)` and `x - (-y)`
static NEGATED_TERM: Pattern = Pattern::new("Add|Sub(x, once Neg(y))");
/// `where(not(condition), a, b)`
static NEGATED_CONDITION: Pattern = Pattern::new("Where(Not(condition), a, b)");

fn absorb_inverse(node: NodeRef) -> Outcome {
    let mut patch = Patch::at(node);
    let result = match node.op {
        Op::Mul => TIMES_INVERSE.find_map(node, |found| {
            require(!node.limits().inverse_only_as_div || found.node("inverse")?.op == Op::Div)?;
            Some(patch.op(Op::Div, &[found.value("x")?.id, found.value("y")?.id]))
        })?,
        Op::Where => {
            let found = NEGATED_CONDITION.at(node)?;
            let condition = found.value("condition")?;
            patch.op(Op::Where, &[condition.id, found.value("b")?.id, found.value("a")?.id])
        }
        _ => {
            let found = NEGATED_TERM.at(node)?;
            let opposite = if node.op == Op::Add { Op::Sub } else { Op::Add };
            patch.op(opposite, &[found.value("x")?.id, found.value("y")?.id])
        }
    };
    patch.finish(result)
}

/// `(x + a) + b` and `(x * a) * b`
static TWO_CONSTANTS: Pattern = Pattern::new(
    "Add(once Add(computed x, constant a), constant b)
   | Mul(once Mul(computed x, constant a), constant b)",
);

fn combine_constants(node: NodeRef) -> Outcome {
    let found = TWO_CONSTANTS.at(node)?;
    let x = found.value("x")?;
    let a = found.value("a")?;
    let b = found.value("b")?;
    let dtype = x.dtype()?;
    require(matches!(dtype, DType::F32 | DType::F64 | DType::I32 | DType::I64))?;
    require(a.number().is_some() || b.number().is_some() || a.has_shape_of(b))?;
    require(a.is_own_weight() && b.is_own_weight())?;
    // Adding and removing a huge number is a way to round, and huge factors may overflow together.
    let is_extreme = |n: f64| n.abs() > 1e6 || node.op == Op::Mul && n.abs() < 1e-12;
    if dtype.is_float() && (a.shows(is_extreme) || b.shows(is_extreme)) {
        return decline("a constant is so large or small that the order of the steps matters");
    }
    let mut patch = Patch::at(node);
    let combined = patch.op(node.op, &[a.id, b.id]);
    let result = patch.op(node.op, &[x.id, combined]);
    patch.finish(result)
}

/// A broadcasting node with `expand(x)` as any of its operands.
static EXPANDED_OPERAND: Pattern = Pattern::new(
    "expanded = once Expand(x);
     Add|Sub|Mul|Div|And|Or|Equal|Where(expanded, _)
       | Sub|Div|Where(_, expanded)
       | Where(_, _, expanded)",
);

fn remove_implied_expand(node: NodeRef) -> Outcome {
    let result = node.output(0)?;
    EXPANDED_OPERAND.find_map(node, |found| {
        let expanded = found.value("expanded")?;
        require(node.operands().any(|other| other != expanded && other.has_shape_of(result)))?;
        let mut patch = Patch::at(node);
        let direct = patch.with_operand(node, node.position_of(expanded)?, found.value("x")?.id);
        patch.finish(direct)
    })
}
