//! Cutting and joining.

use std::ops::Range;

use tensorscope_graph::{Scalar, Tensor};

use super::prelude::*;
use super::transposes::{compose, inverse};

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

/// What a `Slice` does to each axis that it names: the axis, start, end and step.
pub(super) fn cuts(slice: NodeRef) -> Option<Vec<[i64; 4]>> {
    let (starts, ends) = (slice.list("starts", 1)?, slice.list("ends", 2)?);
    let (axes, steps) = (slice.list("axes", 3)?, slice.list("steps", 4)?);
    let rank = slice.input(0)?.rank()?;
    let cut = |k: usize| {
        let axis = normalize_axis(axes.get(k).copied().unwrap_or(k as i64), rank)?;
        Some([axis as i64, starts[k], *ends.get(k)?, steps.get(k).copied().unwrap_or(1)])
    };
    (0..starts.len()).map(cut).collect()
}

/// The indices that a cut with step 1 keeps of a fixed extent.
fn kept([_, start, end, step]: [i64; 4], extent: i64) -> Option<Range<i64>> {
    let place = |bound: i64| if bound < 0 { (bound + extent).max(0) } else { bound.min(extent) };
    (step == 1).then(|| place(start)..place(end).max(place(start)))
}

/// A run of indices along one axis of `whole`.
pub(super) struct Part<'a> {
    pub whole: ValueRef<'a>,
    pub axis: usize,
    pub range: Range<i64>,
}

impl<'a> Part<'a> {
    /// What `value` is, if a `Slice` or a `Split` writes it.
    pub fn of(value: ValueRef<'a>) -> Option<Part<'a>> {
        let node = value.producer().filter(|node| matches!(node.op, Op::Slice | Op::Split))?;
        let whole = node.input(0)?;
        if node.op == Op::Split {
            let axis = node.axis(0).filter(|_| node.outputs.len() <= MAX_JOINED_OPERANDS)?;
            let mut before =
                (0..node.outputs.len()).map(|k| node.output(k)).take_while(|&x| x != Some(value));
            let past = |start: i64, part: ValueRef| start.checked_add(part.extent(axis)?);
            let start = before.try_fold(0, |start, part| past(start, part?))?;
            return Some(Part { whole, axis, range: start..past(start, value)? });
        }
        let &[cut] = cuts(node)?.as_slice() else { return None };
        let axis = cut[0] as usize;
        Some(Part { whole, axis, range: kept(cut, whole.extent(axis)?)? })
    }
}

/// The tensor that `values` are, in this order, all the parts of, and the axis.
pub(super) fn whole_of<'a>(values: &[ValueRef<'a>]) -> Option<(ValueRef<'a>, usize)> {
    let Part { whole, axis, .. } = Part::of(*values.first()?)?;
    let end = values.iter().try_fold(0, |start, &value| {
        let part = Part::of(value)?;
        (part.whole == whole && part.axis == axis && part.range.start == start)
            .then_some(part.range.end)
    })?;
    (whole.extent(axis)? == end).then_some((whole, axis))
}

fn merge_slices(node: NodeRef) -> Outcome {
    let inner = node.input(0)?.made_once_by(Op::Slice)?;
    let (x, mut merged) = (inner.input(0)?, cuts(inner)?);
    for cut in cuts(node)? {
        let Some(first) = merged.iter_mut().find(|first| first[0] == cut[0]) else {
            merged.push(cut);
            continue;
        };
        let outer = x.extent(cut[0] as usize).and_then(|extent| kept(*first, extent));
        let within = outer.clone().and_then(|outer| kept(cut, outer.end - outer.start));
        let (Some(outer), Some(within)) = (outer, within) else {
            return decline("both cut one axis, which is symbolic or is cut with a step");
        };
        *first = [cut[0], outer.start + within.start, outer.start + within.end, 1];
    }
    let mut patch = Patch::at(node);
    let result = patch.slice(x.id, &merged);
    patch.finish(result)
}

fn merge_concats(node: NodeRef) -> Outcome {
    let axis = node.axis(1).filter(|_| node.inputs.len() <= MAX_JOINED_OPERANDS)?;
    let operands: Vec<_> = node.operands().collect();
    if let Some((whole, _)) = whole_of(&operands).filter(|(_, cut)| *cut == axis) {
        return forward(node, whole);
    }
    let mut flat = Vec::new();
    for operand in operands {
        match operand.made_once_by(Op::Concat).filter(|inner| inner.axis(1) == Some(axis)) {
            Some(inner) => flat.extend(inner.given_inputs()),
            None => flat.push(operand.id),
        }
    }
    require(flat.len() > node.inputs.len() && flat.len() <= MAX_JOINED_OPERANDS)?;
    let mut patch = Patch::at(node);
    let result = patch.concat(&flat, axis);
    patch.finish(result)
}

fn slice_to_gather(node: NodeRef) -> Outcome {
    let sliced = node.input(0)?;
    let Part { whole, axis, range } = Part::of(sliced)?;
    let is_squeezed =
        |part: ValueRef| part.readers().all(|reader| reader.op == Op::Squeeze) && !part.is_output();
    // A Split goes only if all of its parts do.
    require(sliced.is_read_once() && sliced.producer()?.results().all(is_squeezed))?;
    require(normalize_axes(&node.list("axes", 1)?, whole.rank()?)? == [axis])?;
    let mut patch = Patch::at(node);
    let index = patch.constant(Tensor::scalar(DType::I64, Scalar::Int(range.start)));
    let attrs = Attrs::default().with("axis", axis as i64);
    let result = patch.op_with(Op::Gather, &[whole.id, index], attrs);
    patch.finish(result)
}

fn slices_to_split(node: NodeRef) -> Outcome {
    let Part { whole, axis, range } = Part::of(node.output(0)?)?;
    require(range.start == 0 && !range.is_empty() && whole.constant().is_none())?;
    let along = |slice: NodeRef<'_>| {
        Some((slice.output(0)?.id, Part::of(slice.output(0)?).filter(|p| p.axis == axis)?.range))
    };
    let siblings: Vec<_> = whole.readers_of(Op::Slice).into_iter().filter_map(along).collect();
    let mut parts = vec![(node.output(0)?.id, range)];
    while let Some(next) = siblings
        .iter()
        .find(|(_, r)| !r.is_empty() && Some(r.start) == parts.last().map(|(_, last)| last.end))
    {
        parts.push(next.clone());
    }
    require(parts.len() > 1 && parts.last()?.1.end == whole.extent(axis)?)?;
    let sizes: Vec<_> = parts.iter().map(|(_, range)| range.end - range.start).collect();
    let mut patch = Patch::at(node);
    for ((old, _), new) in parts.iter().zip(patch.split(whole.id, axis, &sizes)) {
        patch.replace(node.value(*old), new);
    }
    patch.done()
}

/// The result of each part's only reader, if all of those are an `op`.
fn views_of_parts(split: NodeRef, op: Op) -> Option<Vec<(NodeRef, ValueRef)>> {
    require(split.outputs.len() > 1)?;
    let view = |position| {
        let part = split.output(position)?;
        let view =
            part.sole_reader().filter(|view| view.op == op && view.input(0) == Some(part))?;
        Some((view, view.output(0)?))
    };
    (0..split.outputs.len()).map(view).collect()
}

/// Parts `[.., heads * width]` that each become `[.., heads, width]`.
fn reshape_before_split(split: NodeRef) -> Outcome {
    let (whole, axis) = (split.input(0)?, split.axis(0)?);
    let views = views_of_parts(split, Op::Reshape)?;
    let (from, mut to) = (whole.shape()?, views[0].1.shape()?.to_vec());
    require(
        to.len() == from.len() + 1
            && to[..axis] == from[..axis]
            && to[axis + 2..] == from[axis + 1..],
    )?;
    let heads = |(_, view): &(NodeRef, ValueRef)| {
        let shape = view.shape().filter(|shape| shape.len() == to.len())?;
        require(shape[..axis] == to[..axis] && shape[axis + 1..] == to[axis + 1..])?;
        view.extent(axis)
    };
    let sizes: Vec<_> = views.iter().map(heads).collect::<Option<_>>()?;
    to[axis] = sizes.iter().fold(Dim::ZERO, |sum, &size| sum + size);
    let mut patch = Patch::at(split);
    let reshaped = patch.reshape_to(whole.id, from, &to)?;
    for ((_, old), new) in views.iter().zip(patch.split(reshaped, axis, &sizes)) {
        patch.replace(*old, new);
    }
    patch.done()
}

fn transpose_before_split(split: NodeRef) -> Outcome {
    let (whole, axis) = (split.input(0)?, split.axis(0)?);
    let views = views_of_parts(split, Op::Transpose)?;
    let perms: Vec<_> = views.iter().map(|(view, _)| view.perm()).collect::<Option<_>>()?;
    let sizes: Vec<_> = split.results().map(|part| part.extent(axis)).collect::<Option<_>>()?;
    require(perms.iter().all(|perm| Some(perm.len()) == whole.rank()))?;
    // A part that wants another order is transposed twice, so most must agree with the first.
    let perm = &perms[0];
    require(2 * perms.iter().filter(|other| *other == perm).count() > perms.len())?;
    let (mut patch, undo) = (Patch::at(split), inverse(perm));
    let transposed = patch.transpose(whole.id, perm);
    let parts = patch.split(transposed, undo[axis], &sizes);
    for (((_, old), wanted), part) in views.iter().zip(&perms).zip(parts) {
        let new = patch.transpose(part, &compose(&undo, wanted));
        patch.replace(*old, new);
    }
    patch.done()
}
