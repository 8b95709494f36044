//! Nodes and operands that have no effect.

use super::prelude::*;

pub(super) const RULES: &[Rule] = &[
    Rule {
        name: "remove-identity",
        pass: Pass::ConstantFolding,
        summary: "Removes Identity, Dropout outside training, and variadic nodes of one operand.",
        targets: EXPORT_AND_KERNELS,
        stage: Stage::Simplify,
        roots: &[Op::Identity, Op::Dropout, Op::Concat, Op::Sum, Op::Mean, Op::Max, Op::Min],
        apply: remove_identity,
    },
    Rule {
        name: "remove-idle-movement",
        pass: Pass::ConstantFolding,
        summary: "Removes a reshape, slice, pad, split, tile or pool that leaves its input as it is.",
        targets: EXPORT_AND_KERNELS,
        stage: Stage::Simplify,
        roots: &[
            Op::Reshape,
            Op::Flatten,
            Op::Squeeze,
            Op::Expand,
            Op::Tile,
            Op::Split,
            Op::Slice,
            Op::Pad,
            Op::Transpose,
            Op::Gather,
            Op::MaxPool,
            Op::AveragePool,
        ],
        apply: remove_idle_movement,
    },
    Rule {
        name: "simplify-cast",
        pass: Pass::ConstantFolding,
        summary: "Removes a cast to the same type, and skips one that loses nothing.",
        targets: EXPORT_AND_KERNELS,
        stage: Stage::Simplify,
        roots: &[Op::Cast, Op::CastLike],
        apply: simplify_cast,
    },
    Rule {
        name: "drop-default-operand",
        pass: Pass::ConstantFolding,
        summary: "Leaves out a zero bias, a zero initial state, or an empty operand of Concat.",
        targets: EXPORT_AND_KERNELS,
        stage: Stage::Simplify,
        roots: &[Op::Conv, Op::ConvTranspose, Op::LSTM, Op::GRU, Op::RNN, Op::Concat],
        apply: drop_default_operand,
    },
];

fn remove_identity(node: NodeRef) -> Outcome {
    if node.op == Op::Dropout {
        require(node.has_one_result())?;
        if node.input(2).is_some_and(|training| !training.is_all(0.0)) {
            return decline("it may run in training mode");
        }
    } else {
        require(node.inputs.len() == 1)?;
    }
    forward(node, node.input(0)?)
}

fn remove_idle_movement(node: NodeRef) -> Outcome {
    let x = node.input(0)?;
    require(x.has_shape_of(node.output(0)?) && node.has_one_result())?;
    require(match node.op {
        // A negative step keeps the shape but reverses the order.
        Op::Slice => node.list(attrs::Slice::of(&node).steps())?.iter().all(|&step| step > 0),
        // A pad at one end and a cut at the other keep the shape but shift the elements.
        Op::Pad => node.opset > 1 && is_all(&node.list(attrs::Pad::of(&node).pads())?, 0),
        Op::Transpose => node.perm()?.is_sorted(),
        Op::Gather => {
            let indices = node.input(1).filter(|indices| indices.rank() == Some(1))?.ints()?;
            indices.iter().copied().eq(0..indices.len() as i64)
        }
        Op::MaxPool | Op::AveragePool => {
            let window = attrs::Window::of(&node);
            is_all(window.kernel_shape().ok()?, 1) && is_all(window.pads(), 0)
        }
        _ => true,
    })?;
    forward(node, x)
}

fn is_all(list: &[i64], value: i64) -> bool {
    list.iter().all(|&entry| entry == value)
}

/// Whether every value of `from` is also one of `to`.
fn is_lossless(from: DType, to: DType) -> bool {
    use DType::*;
    match (from.integer_range(), to.integer_range()) {
        (Some(from), Some(to)) => to.0 <= from.0 && from.1 <= to.1,
        _ => matches!(
            (from, to),
            (Bool, F16 | F32 | F64 | I8 | U8 | I16 | I32 | I64)
                | (F16 | BF16 | I8 | U8 | I16 | U16, F32 | F64)
                | (F32 | I32 | U32, F64)
        ),
    }
}

fn simplify_cast(node: NodeRef) -> Outcome {
    let x = node.input(0)?;
    let to = node.output(0)?.dtype()?;
    if x.dtype()? == to {
        return forward(node, x);
    }
    if node.op == Op::Cast {
        return skip_middle_type(node, to);
    }
    let mut patch = Patch::at(node);
    let cast = patch.vary(node, |cast| {
        cast.op = Op::Cast;
        cast.inputs.truncate(1);
        cast.attrs.set("to", to.onnx_code());
    });
    patch.finish(cast)
}

/// `cast(cast(source))`
static TWO_CASTS: Pattern = Pattern::new("Cast(middle = Cast(source))");

fn skip_middle_type(node: NodeRef, last: DType) -> Outcome {
    let found = TWO_CASTS.at(node)?;
    let source = found.value("source")?;
    let first = source.dtype()?;
    let middle = found.value("middle")?.dtype()?;
    require(!node.limits().keeps_cast_chains && last.is_computable())?;
    if !is_lossless(first, middle) {
        require(first == last)?;
        return decline(format!("the cast to {middle} before it rounds or wraps"));
    }
    if first == last {
        return forward(node, source);
    }
    // An integer that is out of range wraps, whereas a float saturates.
    require(first.is_integer() == middle.is_integer() || !last.is_integer())?;
    let mut patch = Patch::at(node);
    let cast = patch.with_operand(node, 0, source.id);
    patch.finish(cast)
}

fn drop_default_operand(node: NodeRef) -> Outcome {
    let mut changed = (*node).clone();
    if node.op == Op::Concat {
        let axis = node.axis()?;
        changed.inputs.retain(|id| id.is_none_or(|id| node.value(id).extent(axis) != Some(0)));
    } else {
        let optional: &[usize] =
            if matches!(node.op, Op::Conv | Op::ConvTranspose) { &[2] } else { &[5, 6] };
        for &position in optional {
            if node.input(position).is_some_and(|operand| operand.is_all(0.0)) {
                changed.inputs[position] = None;
            }
        }
    }
    require(changed.inputs != node.inputs && !changed.inputs.is_empty())?;
    let mut patch = Patch::at(node);
    patch.replace_node(node, changed);
    patch.done()
}
