//! Cutting and joining.

mod parts;

use tensorscope_graph::{Scalar, Tensor};

use super::prelude::*;
use super::transposes::{compose, inverse};
use parts::Part;
pub(super) use parts::{Cut, cuts, whole_of};

/// GPU runtimes bind each operand of a Concat as a buffer, and have few bindings.
const MAX_JOINED_OPERANDS: usize = 16;

pub(super) const RULES: &[Rule] = &[
    Rule {
        name: "merge-slices",
        pass: Pass::Layout,
        summary: "Merges consecutive slices.",
        targets: EXPORT_AND_KERNELS,
        stage: Stage::Simplify,
        roots: &[Op::Slice],
        apply: merge_slices,
    },
    Rule {
        name: "merge-concats",
        pass: Pass::Layout,
        summary: "Merges nested Concat nodes, and removes one that rejoins what was just cut.",
        targets: EXPORT_AND_KERNELS,
        stage: Stage::Simplify,
        roots: &[Op::Concat],
        apply: merge_concats,
    },
    Rule {
        name: "slice-to-gather",
        pass: Pass::Layout,
        summary: "Turns a cut of one element and the Squeeze of that axis into a Gather.",
        targets: EXPORT_ONLY,
        stage: Stage::Combine,
        roots: &[Op::Squeeze],
        apply: slice_to_gather,
    },
    Rule {
        name: "slices-to-split",
        pass: Pass::Layout,
        summary: "Turns slices that together cover an axis into one Split.",
        targets: EXPORT_ONLY,
        stage: Stage::Pack,
        roots: &[Op::Slice],
        apply: slices_to_split,
    },
    Rule {
        name: "views-before-split",
        pass: Pass::Layout,
        summary: "Reshapes or transposes once before a Split, in place of once for each part.",
        targets: EXPORT_ONLY,
        stage: Stage::Pack,
        roots: &[Op::Split],
        apply: |split| reshape_before_split(split).or_else(|| transpose_before_split(split)),
    },
];

/// `slice(slice(x))`
static TWO_SLICES: Pattern = Pattern::new("Slice(inner = once Slice(x))");

fn merge_slices(node: NodeRef) -> Outcome {
    let found = TWO_SLICES.at(node)?;
    let x = found.value("x")?;
    let mut merged = cuts(found.node("inner")?)?;
    for cut in cuts(node)? {
        let Some(earlier) = merged.iter_mut().find(|earlier| earlier.axis == cut.axis) else {
            merged.push(cut);
            continue;
        };
        let Some(both) = x.extent(cut.axis).and_then(|extent| earlier.then(cut, extent)) else {
            return decline("both cut one axis, which is symbolic or is cut with a step");
        };
        *earlier = both;
    }
    let merged: Vec<_> =
        merged.iter().map(|it| [it.axis as i64, it.start, it.end, it.step]).collect();
    let mut patch = Patch::at(node);
    let result = patch.slice(x.id, &merged);
    patch.finish(result)
}

/// `concat(a, concat(b, c), ..)`, and `concat(split(x))`
fn merge_concats(node: NodeRef) -> Outcome {
    let axis = node.axis().filter(|_| node.inputs.len() <= MAX_JOINED_OPERANDS)?;
    let operands: Vec<_> = node.operands().collect();
    if let Some(whole) = whole_of(&operands, axis) {
        return forward(node, whole);
    }
    let mut flat = Vec::new();
    for operand in operands {
        match operand.made_by(Op::Concat) {
            Some(inner) if operand.is_read_once() && inner.axis() == Some(axis) => {
                flat.extend(inner.given_inputs());
            }
            _ => flat.push(operand.id),
        }
    }
    require(flat.len() > node.inputs.len() && flat.len() <= MAX_JOINED_OPERANDS)?;
    let mut patch = Patch::at(node);
    let result = patch.concat(&flat, axis);
    patch.finish(result)
}

/// `squeeze(x[k:k + 1])`
static SQUEEZED_PART: Pattern = Pattern::new("Squeeze(part = once Slice|Split())");

fn slice_to_gather(node: NodeRef) -> Outcome {
    let found = SQUEEZED_PART.at(node)?;
    let Part { whole, axis, range, .. } = Part::of(found.value("part")?)?;
    // A Split goes only if all of its parts do.
    require(found.node("part")?.results().all(is_only_squeezed))?;
    let squeezed = node.list(attrs::Squeeze::of(&node).axes())?;
    require(normalize_axes(&squeezed, whole.rank()?).ok()? == [axis])?;
    let mut patch = Patch::at(node);
    let index = patch.constant(Tensor::scalar(DType::I64, Scalar::Int(range.start)));
    let attrs = Attrs::default().with("axis", axis as i64);
    let result = patch.op_with(Op::Gather, &[whole.id, index], attrs);
    patch.finish(result)
}

fn is_only_squeezed(part: ValueRef) -> bool {
    !part.is_output() && part.readers().all(|reader| reader.op == Op::Squeeze)
}

/// `x[0:a]`, `x[a:b]` and so on to the end of the axis. The root is the first.
fn slices_to_split(node: NodeRef) -> Outcome {
    let first = Part::of(node.output(0)?)?;
    let Part { whole, axis, .. } = first;
    require(first.range.start == 0 && !first.range.is_empty() && whole.constant().is_none())?;
    let slices = whole.readers_of(Op::Slice);
    let mut siblings: Vec<_> = slices.iter().filter_map(|it| Part::of(it.output(0)?)).collect();
    siblings.retain(|part| part.axis == axis && !part.range.is_empty());

    let mut end = first.range.end;
    let mut parts = vec![&first];
    while let Some(next) = siblings.iter().find(|part| part.range.start == end) {
        end = next.range.end;
        parts.push(next);
    }
    require(parts.len() > 1 && end == whole.extent(axis)?)?;
    let sizes: Vec<_> = parts.iter().map(|part| part.range.end - part.range.start).collect();
    let mut patch = Patch::at(node);
    for (part, new) in parts.iter().zip(patch.split(whole.id, axis, &sizes)) {
        patch.replace(part.value, new);
    }
    patch.done()
}

/// The only reader of each part of a Split, if all of those are an `op`.
fn views_of_parts(split: NodeRef, op: Op) -> Option<Vec<NodeRef>> {
    require(split.outputs.len() > 1)?;
    let mut views = Vec::new();
    for position in 0..split.outputs.len() {
        let part = split.output(position)?;
        views.push(part.sole_reader().filter(|view| view.op == op && view.input(0) == Some(part))?);
    }
    Some(views)
}

/// Parts `[.., heads * width]` that each become `[.., heads, width]`.
fn reshape_before_split(split: NodeRef) -> Outcome {
    let whole = split.input(0)?;
    let axis = split.axis()?;
    let views = views_of_parts(split, Op::Reshape)?;
    let from = whole.shape()?;
    let mut to = views[0].output(0)?.shape()?.to_vec();
    require(to.len() == from.len() + 1)?;
    require(to[..axis] == from[..axis] && to[axis + 2..] == from[axis + 1..])?;
    let mut heads = Vec::new();
    for view in &views {
        let shape = view.output(0)?.shape().filter(|shape| shape.len() == to.len())?;
        require(shape[..axis] == to[..axis] && shape[axis + 1..] == to[axis + 1..])?;
        heads.push(shape[axis].fixed()?);
    }
    to[axis] = heads.iter().fold(Dim::ZERO, |sum, &count| sum + count);

    let mut patch = Patch::at(split);
    let reshaped = patch.reshape_to(whole.id, from, &to)?;
    for (view, new) in views.iter().zip(patch.split(reshaped, axis, &heads)) {
        patch.replace(view.output(0)?, new);
    }
    patch.done()
}

/// Parts that are each transposed.
fn transpose_before_split(split: NodeRef) -> Outcome {
    let whole = split.input(0)?;
    let axis = split.axis()?;
    let views = views_of_parts(split, Op::Transpose)?;
    let perms: Vec<_> = views.iter().map(|view| view.perm()).collect::<Option<_>>()?;
    let sizes: Vec<_> = split.results().map(|part| part.extent(axis)).collect::<Option<_>>()?;
    require(perms.iter().all(|perm| Some(perm.len()) == whole.rank()))?;
    // A part that wants another order is transposed twice, so most must agree with the first.
    let perm = &perms[0];
    require(2 * perms.iter().filter(|other| *other == perm).count() > perms.len())?;

    let undo = inverse(perm);
    let mut patch = Patch::at(split);
    let transposed = patch.transpose(whole.id, perm);
    let parts = patch.split(transposed, undo[axis], &sizes);
    for (k, part) in parts.into_iter().enumerate() {
        let new = patch.transpose(part, &compose(&undo, &perms[k]));
        patch.replace(views[k].output(0)?, new);
    }
    patch.done()
}
