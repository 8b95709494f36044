//! When a step may become part of the kernels that read it, and what it becomes there.

use tensorscope_prim::{BufferId, ComputeType, Expr, ExprKind, Primitive, ReduceOp, Step};

use super::context::Context;
use super::group::{FusionGroup, Use};
use super::start::numeric;
use crate::expr::{Indices, signed};
use crate::{Axes, Contraction, ExprId, MissReason, Nest, Piece, Rows, Stage, Substitution};

/// Operations in one kernel. It bounds compile time, and the depth of every recursion over expressions.
const MAX_SIZE: usize = 300;
/// Index operations in a view that is cheap enough to repeat in every reader.
const MAX_VIEW_SIZE: usize = 40;
/// One workgroup works through a row. A few long rows would leave the device idle.
const MAX_LONELY_ROW: u64 = 16_384;
const ENOUGH_ROWS: u64 = 32;

/// `Err(None)` where there was nothing to gain.
type Outcome = Result<(), Option<MissReason>>;

pub(super) fn join(context: &Context, index: usize, readers: &mut [FusionGroup]) -> Outcome {
    let step = &context.program.steps[index];
    if readers.iter().any(|reader| matches!(reader.nest, Nest::Unrunnable)) {
        return Err(None);
    }
    if let Some(body) = as_map(context, step) {
        may_inline(context, step, &body, readers)?;
        readers.iter_mut().for_each(|reader| inline(reader, index, &body));
        return Ok(());
    }
    let [reader] = readers else { return Err(None) };
    if !matches!(step.primitive, Primitive::Reduce { .. } | Primitive::Contract { .. }) {
        return Err(None);
    }
    let fit = find_fit(reader, step)?;
    has_room(reader, step, 1)?;
    anchor(reader, index, fit);
    Ok(())
}

/// Gives a new group, whose only load is of its own output, the step itself to compute.
pub(super) fn fill(group: &mut FusionGroup, index: usize, load: ExprId) {
    let step = &group.context.program.steps[index];
    let evaluations = group.context.buffer(step.output).element_count();
    group.uses.insert(step.output, vec![Use { load, evaluations }]);
    match as_map(group.context, step) {
        Some(body) => inline(group, index, &body),
        None => {
            let axes = only_piece(group).map(|piece| piece.axes.clone()).unwrap_or_default();
            anchor(group, index, Fit::Axes(axes));
        }
    }
}

/// The step as a function of its output's indices, if it has no loop of its own.
fn as_map(context: &Context, step: &Step) -> Option<Expr> {
    let output = context.buffer(step.output);
    let over_nothing =
        |op: ReduceOp| Expr::constant(op.identity(output.dtype), ComputeType::of(output.dtype));
    match &step.primitive {
        Primitive::Map { body } => Some(body.clone()),
        Primitive::Reduce { op, extents, .. } if extents.contains(&0) => Some(over_nothing(*op)),
        Primitive::Contract { extents, .. } if extents.contains(&0) => {
            Some(over_nothing(ReduceOp::Sum))
        }
        Primitive::Concat { axis, inputs } => {
            let &[first, second] = inputs.as_slice() else { return None };
            let boundary = signed(*context.buffer(first).shape.get(*axis)?);
            let part = |input, start: i64| {
                let index = |k| Expr::axis(k) - if k == *axis { start } else { 0 };
                Expr::load(input, output.dtype, (0..output.shape.len()).map(index))
            };
            Some(Expr::axis(*axis).lt(boundary).select(part(first, 0), part(second, boundary)))
        }
        _ => None,
    }
}

fn size_of(expr: &Expr) -> usize {
    let mut size = 0;
    expr.visit(&mut |inner| size += usize::from(inner.kind().operands().next().is_some()));
    size.max(1)
}

/// Whether it only moves elements: at most one load, at an index that is cheap to work out.
fn is_view(context: &Context, step: &Step, body: &Expr) -> bool {
    let dtype = context.buffer(step.output).dtype;
    let (mut loads, mut computes) = (0, false);
    body.visit(&mut |expr| match expr.kind() {
        ExprKind::Load(from, indices) => {
            loads += 1;
            let narrows = dtype.bits() < 32 && context.buffer(*from).dtype != dtype;
            computes |= narrows || indices.iter().any(Expr::has_load);
        }
        ExprKind::Select(condition, ..) => computes |= condition.has_load(),
        ExprKind::Cast(to, _) => computes |= to.bits() < 32,
        ExprKind::Unary(..) | ExprKind::Binary(..) => {
            computes |= expr.has_load() || expr.compute_type().is_float();
        }
        _ => {}
    });
    loads <= 1 && !computes && size_of(body) <= MAX_VIEW_SIZE
}

fn may_inline(context: &Context, step: &Step, body: &Expr, readers: &mut [FusionGroup]) -> Outcome {
    if !is_view(context, step, body) && !context.unpacks_weights(step.output) {
        let is_concat = matches!(step.primitive, Primitive::Concat { .. });
        let miss = |reason| Err((!is_concat).then_some(reason));
        let [reader] = readers else { return miss(MissReason::SeveralReaders) };
        let evaluations = positions(reader, step.output)
            .iter()
            .map(|&(_, count)| count)
            .fold(0, u64::saturating_add);
        // A row's statistic is computed once for the row when its reduction joins too.
        let is_hoisted = context.is_statistic(step.output)
            && matches!(reader.nest, Nest::Elementwise(_) | Nest::Rows(_));
        if evaluations > context.buffer(step.output).element_count() && !is_hoisted {
            return miss(MissReason::Recomputed);
        }
    }
    let copies = |reader: &FusionGroup| reader.uses.get(&step.output).map_or(0, Vec::len);
    readers.iter().try_for_each(|reader| has_room(reader, step, copies(reader)))
}

/// The distinct positions at which `group` reads `buffer`, and how often it evaluates each.
fn positions(group: &mut FusionGroup, buffer: BufferId) -> Vec<(ExprId, u64)> {
    let uses = group.uses.get(&buffer).cloned().unwrap_or_default();
    let mut found: Vec<_> = uses.iter().map(|u| (group.position(u.load), u.evaluations)).collect();
    found.sort_unstable_by(|a, b| b.cmp(a));
    found.dedup_by_key(|(position, _)| *position);
    found
}

fn step_size(step: &Step) -> usize {
    step.primitive.expressions().into_iter().map(size_of).sum::<usize>().max(1)
}

fn has_room(group: &FusionGroup, step: &Step, copies: usize) -> Outcome {
    let options = group.context.options;
    if group.bindings_with(&step.primitive.reads(), Some(step.output)) > options.read_bindings() {
        return Err(Some(MissReason::Bindings { limit: options.max_storage_bindings }));
    }
    if group.size + step_size(step) * copies > MAX_SIZE {
        return Err(Some(MissReason::ExpressionSize));
    }
    Ok(())
}

fn inline(group: &mut FusionGroup, index: usize, body: &Expr) {
    let step = &group.context.program.steps[index];
    let is_concat = matches!(step.primitive, Primitive::Concat { .. });
    for Use { load, evaluations } in group.uses.remove(&step.output).unwrap_or_default() {
        let indices = group.stored_indices(load);
        let value = group.import(body, &indices);
        let value = if is_concat { value } else { group.stored(step, value) };
        group.define(load, value);
        group.note_uses(value, if is_concat { evaluations / 2 } else { evaluations });
        group.size += step_size(step);
    }
    group.members.push(index);
}

/// How a reader's loop lines up with the elements of a reduction or contraction.
enum Fit {
    /// These of its axes run over the elements, in this order.
    Axes(Axes),
    /// Each element belongs to the next run of this many points.
    Runs(u64),
}

fn only_piece<'d>(group: &'d FusionGroup) -> Option<&'d Piece> {
    let Nest::Elementwise(pieces) = &group.nest else { return None };
    if let [piece] = pieces.as_slice() { Some(piece) } else { None }
}

fn find_fit(group: &mut FusionGroup, step: &Step) -> Result<Fit, Option<MissReason>> {
    let reindexed = Some(MissReason::Reindexed);
    let [(position, _)] = positions(group, step.output)[..] else { return Err(reindexed) };
    let elements = group.context.buffer(step.output).element_count();
    let covers = |group: &FusionGroup, axes: &[ExprId]| {
        group.exprs.layout(position, axes).filter(|order| group.exprs.count(order) == elements)
    };
    let length = match &step.primitive {
        Primitive::Reduce { extents, .. } => {
            Some(extents.iter().fold(1u64, |n, &e| n.saturating_mul(e)))
        }
        _ => None,
    };
    let axes = match (&group.nest, only_piece(group)) {
        (_, Some(piece)) => piece.axes.clone(),
        (Nest::Rows(nest), _) if length == Some(group.exprs.count(&nest.columns)) => {
            return covers(group, &nest.rows).map(Fit::Axes).ok_or(None);
        }
        (Nest::Contraction(nest), _) if covers(group, &nest.batch).is_some() => {
            return Err(Some(MissReason::ReaderIsTaken));
        }
        _ => return Err(None),
    };
    if let Some(order) = covers(group, &axes) {
        return Ok(Fit::Axes(order));
    }
    let length = length.filter(|&n| elements.checked_mul(n) == Some(group.exprs.count(&axes)));
    let length = length.ok_or(reindexed)?;
    if length > MAX_LONELY_ROW && elements < ENOUGH_ROWS {
        return Err(None);
    }
    if let Some(order) = covers(group, &group.exprs.axes_of(position)) {
        return Ok(Fit::Axes(order));
    }
    let (row, _, mut substitution) = split_into_runs(group, &axes, length);
    let is_row = group.exprs.substitute(position, &mut substitution) == row;
    if is_row { Ok(Fit::Runs(length)) } else { Err(reindexed) }
}

/// New row and column variables for `axes`, and the substitution that brings them in.
fn split_into_runs(
    group: &mut FusionGroup,
    axes: &[ExprId],
    length: u64,
) -> (ExprId, ExprId, Substitution) {
    let exprs = &mut group.exprs;
    let (row, column) = (exprs.axis(exprs.count(axes) / length), exprs.axis(length));
    let position = exprs.sum([(row, signed(length)), (column, 1)], 0);
    let mut substitution = Substitution::default();
    exprs.spread(&mut substitution, axes, &exprs.extents(axes), position);
    (row, column, substitution)
}

/// Makes the step the loop at the anchor of `group`, or one more stage of it.
fn anchor(group: &mut FusionGroup, index: usize, fit: Fit) {
    let step = &group.context.program.steps[index];
    let compute_type =
        crate::device_compute_type(group.context.buffer(step.output).dtype).max(ComputeType::Int);
    let result = group.exprs.placeholder(compute_type);
    let value = group.stored(step, result);
    for Use { load, .. } in group.uses.remove(&step.output).unwrap_or_default() {
        group.define(load, value);
    }
    match (&step.primitive, fit) {
        (Primitive::Contract { extents, left, right }, Fit::Axes(order)) => {
            contract(group, step, &order, extents, [left, right], result);
        }
        (Primitive::Reduce { op, extents, body }, fit) => {
            let mut point = into_rows(group, step, fit, extents);
            if let Nest::Rows(nest) = &group.nest {
                let column = group.exprs.flatten(&nest.columns);
                point.extend(group.exprs.unravel(column, extents));
            }
            let body = group.import(body, &point);
            let body = numeric(group, body);
            if let Nest::Rows(nest) = &mut group.nest {
                nest.stages.insert(0, Stage { op: *op, body, result });
            }
        }
        _ => {}
    }
    group.resolve_nest(Substitution::default(), false);
    group.note_all_uses();
    group.size += step_size(step);
    group.members.push(index);
    group.anchor = index;
}

/// Until the kernel is finished, all of the contraction's output axes count as `batch`.
fn contract(
    group: &mut FusionGroup,
    step: &Step,
    order: &[ExprId],
    extents: &[u64],
    sides: [&Expr; 2],
    result: ExprId,
) {
    let (shape, exprs) = (&group.context.buffer(step.output).shape, &mut group.exprs);
    let ((mut point, batch), (inner, depth)) = (exprs.domain(shape), exprs.domain(extents));
    let position = exprs.ravel(&point, shape);
    let mut substitution = Substitution::default();
    exprs.spread(&mut substitution, order, &exprs.extents(order), position);
    group.resolve_nest(substitution, false);
    let Some(store) = only_piece(group).map(|piece| piece.store) else { return };
    point.extend(inner);
    let [left, right] = sides.map(|side| {
        let side = group.import(side, &point);
        numeric(group, side)
    });
    let (rows, columns) = (Axes::new(), Axes::new());
    group.nest =
        Nest::Contraction(Contraction { batch, rows, columns, depth, left, right, result, store });
}

/// Gives the group rows if it has none yet, and the step's output indices in one of them.
fn into_rows(group: &mut FusionGroup, step: &Step, fit: Fit, extents: &[u64]) -> Indices {
    let axes = only_piece(group).map(|piece| piece.axes.clone()).unwrap_or_default();
    let (order, columns): (Axes, Axes) = match fit {
        Fit::Axes(order) => {
            let others = axes.iter().copied().filter(|axis| !order.contains(axis)).collect();
            (order, others)
        }
        Fit::Runs(length) => {
            let (row, column, substitution) = split_into_runs(group, &axes, length);
            group.resolve_nest(substitution, false);
            let varying = |axis| if group.exprs.extent(axis) > 1 { vec![axis] } else { Vec::new() };
            (varying(row), varying(column))
        }
    };
    if let Some(store) = only_piece(group).map(|piece| piece.store) {
        let columns = if columns.is_empty() { group.exprs.domain(extents).1 } else { columns };
        group.nest = Nest::Rows(Rows { rows: order.clone(), columns, stages: Vec::new(), store });
    }
    let row = group.exprs.flatten(&order);
    group.exprs.unravel(row, &group.context.buffer(step.output).shape)
}
