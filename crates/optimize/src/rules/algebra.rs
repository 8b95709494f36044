//! Identities of arithmetic and logic.
//!
//! None changes what becomes of an infinity or a NaN, so `x * 0` and `x - x` stay.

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

fn remove_neutral_operand(node: NodeRef) -> Outcome {
    let result = node.output(0)?;
    let beside = |x: ValueRef<'_>, other: ValueRef, neutral: f64| {
        let broadcasts = !x.has_shape_of(result) && other.rank() != Some(0);
        (other.is_all(neutral) && !broadcasts).then_some(x.id)
    };
    let kept = match node.op {
        Op::Add | Op::Or | Op::Xor => node.either(|x, other| beside(x, other, 0.0))?,
        Op::Mul | Op::And => node.either(|x, other| beside(x, other, 1.0))?,
        Op::Sub => beside(node.input(0)?, node.input(1)?, 0.0)?,
        Op::Div | Op::Pow => beside(node.input(0)?, node.input(1)?, 1.0)?,
        _ => {
            let (a, b) = (node.input(1)?, node.input(2)?);
            let taken = if a == b || node.input(0)?.fill()?.to_bool() { a } else { b };
            taken.has_shape_of(result).then_some(taken.id)?
        }
    };
    Patch::at(node).finish(kept)
}

/// The bounds of a `Clip`, where they are known.
pub(super) fn clip_bounds(clip: NodeRef) -> Option<(f64, f64)> {
    let bound = |position, name, absent: f64| match clip.input(position) {
        Some(bound) => bound.number(),
        None => Some(clip.attrs.float(name).map_or(absent, f64::from)),
    };
    bound(1, "min", f64::NEG_INFINITY).zip(bound(2, "max", f64::INFINITY))
}

fn remove_repeated_function(node: NodeRef) -> Outcome {
    let x = node.input(0)?;
    match node.op {
        Op::Neg | Op::Not => forward(node, x.made_by(node.op)?.input(0)?),
        Op::Clip => {
            let source = x.made_once_by(Op::Relu)?.input(0)?;
            let (low, high) = clip_bounds(node)?;
            require(high >= 0.0)?;
            let mut patch = Patch::at(node);
            let zero = patch.scalar(x.dtype()?, 0.0);
            let clip = patch.vary(node, |clip| {
                clip.inputs[0] = Some(source.id);
                match (low < 0.0, clip.opset < 11) {
                    (true, true) => clip.attrs.set("min", 0.0),
                    (true, false) => set_operand(clip, 1, zero),
                    (false, _) => {}
                }
            });
            patch.finish(clip)
        }
        _ => x.made_by(node.op).and_then(|_| forward(node, x)),
    }
}

/// The `y` of `1 / y`.
pub(super) fn inverse_of(value: ValueRef) -> Option<ValueRef> {
    let node = value.producer().filter(|_| value.is_float())?;
    match node.op {
        Op::Reciprocal => node.input(0),
        Op::Div if node.input(0)?.number() == Some(1.0) => node.input(1),
        _ => None,
    }
}

fn absorb_inverse(node: NodeRef) -> Outcome {
    fn negated(value: ValueRef) -> Option<ValueId> {
        Some(value.made_once_by(Op::Neg)?.input(0)?.id)
    }
    let (op, inputs) = match node.op {
        Op::Mul => {
            let divided = |x: ValueRef, factor: ValueRef| {
                require(!node.limits().inverse_only_as_div || factor.made_by(Op::Div).is_some())?;
                Some(vec![x.id, inverse_of(factor).filter(|_| factor.is_read_once())?.id])
            };
            (Op::Div, node.either(divided)?)
        }
        Op::Where => {
            let condition = node.input(0)?.made_by(Op::Not)?.input(0)?;
            (Op::Where, vec![condition.id, node.input(2)?.id, node.input(1)?.id])
        }
        Op::Add => (Op::Sub, node.either(|x, y| Some(vec![x.id, negated(y)?]))?),
        _ => (Op::Add, vec![node.input(0)?.id, negated(node.input(1)?)?]),
    };
    let mut patch = Patch::at(node);
    let result = patch.op(op, &inputs);
    patch.finish(result)
}

/// The operands of a binary node of which exactly one is constant, with that one last.
pub(super) fn with_constant(node: NodeRef) -> Option<(ValueRef, ValueRef)> {
    node.either(|x, c| (x.constant().is_none() && c.constant().is_some()).then_some((x, c)))
}

fn combine_constants(node: NodeRef) -> Outcome {
    let (inner, b) = with_constant(node)?;
    let (x, a) = with_constant(inner.made_once_by(node.op)?)?;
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

fn remove_implied_expand(node: NodeRef) -> Outcome {
    let result = node.output(0)?;
    let is_full = |value: ValueRef| value.has_shape_of(result);
    let (position, source) = (0..node.inputs.len()).find_map(|position| {
        let operand = node.input(position)?;
        let source = operand.made_once_by(Op::Expand)?.input(0)?;
        node.operands()
            .any(|other| other != operand && is_full(other))
            .then_some((position, source))
    })?;
    let mut patch = Patch::at(node);
    let result = patch.with_operand(node, position, source.id);
    patch.finish(result)
}
