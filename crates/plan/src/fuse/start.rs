//! The kernels that store one step's result.

use tensorscope_graph::{DType, Scalar};
use tensorscope_prim::{BinaryOp, BufferId, ComputeType, Expr, Primitive, ReduceOp, Step};

use super::context::Context;
use super::group::FusionGroup;
use super::join;
use crate::expr::{Indices, signed};
use crate::{ExprId, Line, Nest, Piece, Store};

/// The parts of a Concat that one kernel may branch between.
const MAX_PIECES: usize = 32;

/// In the order they run.
pub(super) fn start<'a>(context: &'a Context<'a>, index: usize) -> Vec<FusionGroup<'a>> {
    let step = &context.program.steps[index];
    let mut group = FusionGroup::new(context, index);
    let mut groups = Vec::new();
    match &step.primitive {
        Primitive::Concat { axis, inputs } => return concat(context, index, *axis, inputs),
        Primitive::Scatter { base, extents, indices, value, combine } => {
            let mut copy = FusionGroup::new(context, index);
            copy.nest = Nest::Elementwise(vec![whole(&mut copy, *base)]);
            copy.note_all_uses();
            copy.members.clear();
            if extents.contains(&0) {
                return vec![copy];
            }
            groups.push(copy);
            group.nest = scatter(&mut group, step, extents, indices, value, *combine);
        }
        &Primitive::Scan { op, input, axis, exclusive, reverse } => {
            group.nest = Nest::Scan { line: line(&mut group, input, axis), op, exclusive, reverse };
        }
        &Primitive::Sort { input, axis, descending } => {
            group.nest = Nest::Sort { line: line(&mut group, input, axis), descending };
        }
        Primitive::Host { inputs, .. } | Primitive::Opaque { inputs } => {
            for &input in inputs {
                group.uses_of(context.storage(input));
            }
        }
        // A map, reduction or contraction starts as a copy of itself, which it then joins.
        _ => {
            let piece = whole(&mut group, step.output);
            let load = piece.store.value;
            group.nest = Nest::Elementwise(vec![piece]);
            group.members.clear();
            join::fill(&mut group, index, load);
            return vec![group];
        }
    }
    group.note_all_uses();
    groups.push(group);
    groups
}

/// A copy of `input`.
fn whole(group: &mut FusionGroup, input: BufferId) -> Piece {
    let shape = &group.context.buffer(input).shape;
    let (indices, axes) = group.exprs.domain(shape);
    let position = group.exprs.ravel(&indices, shape);
    Piece { axes, store: Store { position, value: group.load(input, indices) } }
}

fn concat<'a>(
    context: &'a Context<'a>,
    index: usize,
    axis: usize,
    inputs: &[BufferId],
) -> Vec<FusionGroup<'a>> {
    let shape = &context.buffer(context.program.steps[index].output).shape;
    let (mut groups, mut group) = (Vec::new(), FusionGroup::new(context, index));
    let (mut pieces, mut offset) = (Vec::new(), 0u64);
    for &input in inputs.iter().filter(|&&input| !context.is_empty(input)) {
        let is_full = group.bindings_with(&[input], None) > context.options.read_bindings();
        if !pieces.is_empty() && (is_full || pieces.len() == MAX_PIECES) {
            group.nest = Nest::Elementwise(std::mem::take(&mut pieces));
            groups.push(std::mem::replace(&mut group, FusionGroup::new(context, index)));
        }
        let part = &context.buffer(input).shape;
        let (mut indices, axes) = group.exprs.domain(part);
        let value = group.load(input, indices.clone());
        indices[axis] = group.exprs.scaled(indices[axis], 1, offset);
        offset = offset.saturating_add(part[axis]);
        group.note_uses(value, group.exprs.count(&axes));
        let position = group.exprs.ravel(&indices, shape);
        pieces.push(Piece { axes, store: Store { position, value } });
    }
    group.nest = Nest::Elementwise(pieces);
    groups.push(group);
    groups
}

fn scatter(
    group: &mut FusionGroup,
    step: &Step,
    extents: &[u64],
    indices: &[Expr],
    value: &Expr,
    combine: Option<ReduceOp>,
) -> Nest {
    let shape = &group.context.buffer(step.output).shape;
    let (point, axes) = group.exprs.domain(extents);
    let target: Indices = indices.iter().map(|index| group.import(index, &point)).collect();
    let value = group.import(value, &point);
    let value = group.stored(step, value);
    let exprs = &mut group.exprs;
    let mut inside = exprs.constant(Scalar::Bool(true), ComputeType::Bool);
    for (&index, &extent) in target.iter().zip(shape) {
        let (zero, end) = (exprs.int(0), exprs.int(signed(extent)));
        for (op, a, b) in [(BinaryOp::Le, zero, index), (BinaryOp::Lt, index, end)] {
            let holds = exprs.binary(op, a, b);
            inside = exprs.binary(BinaryOp::And, inside, holds);
        }
    }
    let (position, dropped) = (exprs.ravel(&target, shape), exprs.int(-1));
    let position = exprs.select(inside, position, dropped);
    Nest::Scatter { piece: Piece { axes, store: Store { position, value } }, combine }
}

fn line(group: &mut FusionGroup, input: BufferId, axis: usize) -> Line {
    let shape = &group.context.buffer(input).shape;
    let (indices, axes) = group.exprs.domain(shape);
    let (along, lines) = axes.iter().partition(|&expr| Some(expr) == indices.get(axis));
    let position = group.exprs.ravel(&indices, shape);
    let value = group.load(input, indices);
    Line { lines, along, store: Store { position, value: numeric(group, value) } }
}

/// Skeletons accumulate and compare numbers, not truth values.
pub(super) fn numeric(group: &mut FusionGroup, value: ExprId) -> ExprId {
    if group.exprs.compute_type(value) == ComputeType::Bool {
        group.exprs.cast(DType::I64, value)
    } else {
        value
    }
}
