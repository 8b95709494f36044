//! The fusion groups that store one step's result.

use smallvec::{SmallVec, smallvec};
use tensorscope_prim::{BufferId, Expr, Primitive, Step};

use super::context::Context;
use super::group::FusionGroup;
use super::join;
use crate::expr::{ExprArena, ExprId, Indices};
use crate::nest::{Line, Nest, Piece, Store};

/// The parts of a Concat that one kernel may branch between.
const MAX_PIECES: usize = 32;

/// In the order they run.
type Groups<'a> = SmallVec<[FusionGroup<'a>; 1]>;

pub(super) fn start<'a>(context: &'a Context<'a>, index: usize) -> Groups<'a> {
    let step = &context.program.steps[index];
    let mut group = FusionGroup::new(context, index);
    let mut groups = Groups::new();
    match &step.primitive {
        Primitive::Concat { axis, inputs } => return concat(group, *axis, inputs),
        // One kernel copies the base, and the next writes the updates over it.
        Primitive::Scatter { base, extents, indices, value, combine } => {
            let mut copy = FusionGroup::new(context, index);
            become_copy(&mut copy, *base);
            copy.record_all_loads();
            groups.push(copy);
            if extents.contains(&0) {
                return groups;
            }
            let piece = updates(&mut group, step, extents, indices, value);
            group.nest = Nest::Scatter { piece, combine: *combine };
        }
        &Primitive::Scan { op, input, axis, exclusive, reverse } => {
            group.nest = Nest::Scan { line: line(&mut group, input, axis), op, exclusive, reverse };
        }
        &Primitive::Sort { input, axis, descending } => {
            group.nest = Nest::Sort { line: line(&mut group, input, axis), descending };
        }
        Primitive::Host { inputs, .. } | Primitive::Opaque { inputs } => {
            for &input in inputs {
                group.record_read(context.storage(input));
            }
        }
        // A map, reduction or contraction starts as a copy of itself, which it then joins.
        _ => {
            let load = become_copy(&mut group, step.output);
            join::join_own_copy(&mut group, index, load);
            return smallvec![group];
        }
    }
    group.record_all_loads();
    groups.push(group);
    groups
}

/// Makes the group a copy of `input`, which does no step's work. Gives the load.
fn become_copy(group: &mut FusionGroup, input: BufferId) -> ExprId {
    let shape = &group.context.buffer(input).shape;
    let indices = group.exprs.fresh_indices(shape);
    let axes = group.exprs.varying(&indices);
    let position = group.exprs.ravel(&indices, shape);
    let value = group.load(input, indices);
    group.nest = Nest::Elementwise(vec![Piece { axes, store: Store { position, value } }]);
    group.members.clear();
    value
}

/// A piece for each input, in as many groups as the bindings require. `group` is the first.
fn concat<'a>(mut group: FusionGroup<'a>, axis: usize, inputs: &[BufferId]) -> Groups<'a> {
    let context = group.context;
    let output_shape = &context.buffer(group.output).shape;
    let mut groups = Groups::new();
    let mut pieces = Vec::new();
    let mut offset = 0u64;
    for &input in inputs.iter().filter(|&&input| !context.is_empty(input)) {
        let is_full = group.bindings_with(&[input], None) > context.options.read_bindings();
        if !pieces.is_empty() && (is_full || pieces.len() == MAX_PIECES) {
            let next = FusionGroup::new(context, group.anchor);
            group.nest = Nest::Elementwise(std::mem::take(&mut pieces));
            groups.push(std::mem::replace(&mut group, next));
        }
        let input_shape = &context.buffer(input).shape;
        let mut indices = group.exprs.fresh_indices(input_shape);
        let axes = group.exprs.varying(&indices);
        let value = group.load(input, indices.clone());
        group.record_loads(value, group.exprs.count(&axes));
        indices[axis] = group.exprs.scaled(indices[axis], 1, offset);
        let position = group.exprs.ravel(&indices, output_shape);
        pieces.push(Piece { axes, store: Store { position, value } });
        offset = offset.saturating_add(input_shape[axis]);
    }
    group.nest = Nest::Elementwise(pieces);
    groups.push(group);
    groups
}

/// A scatter's updates. One whose indices are out of range gets the position -1.
fn updates(
    group: &mut FusionGroup,
    step: &Step,
    extents: &[u64],
    indices: &[Expr],
    value: &Expr,
) -> Piece {
    let shape = &group.context.buffer(step.output).shape;
    let update = group.exprs.fresh_indices(extents);
    let target: Indices = indices.iter().map(|index| group.import(index, &update)).collect();
    let value = group.import(value, &update);
    let value = group.as_stored(step, value);

    let exprs = &mut group.exprs;
    let is_inside = in_bounds(exprs, &target, shape);
    let position = exprs.ravel(&target, shape);
    let dropped = exprs.int(-1);
    let position = exprs.select(is_inside, position, dropped);
    Piece { axes: exprs.varying(&update), store: Store { position, value } }
}

fn in_bounds(exprs: &mut ExprArena, indices: &[ExprId], shape: &[u64]) -> ExprId {
    let mut is_inside = exprs.bool(true);
    for (&index, &extent) in indices.iter().zip(shape) {
        let after_start = exprs.non_negative(index);
        is_inside = exprs.and(is_inside, after_start);
        let before_end = exprs.below(index, extent);
        is_inside = exprs.and(is_inside, before_end);
    }
    is_inside
}

fn line(group: &mut FusionGroup, input: BufferId, axis: usize) -> Line {
    let shape = &group.context.buffer(input).shape;
    let indices = group.exprs.fresh_indices(shape);
    let axes = group.exprs.varying(&indices);
    let (along, lines) = axes.into_iter().partition(|own| Some(own) == indices.get(axis));
    let position = group.exprs.ravel(&indices, shape);
    let value = group.load(input, indices);
    let value = group.exprs.numeric(value);
    Line { lines, along, store: Store { position, value } }
}
