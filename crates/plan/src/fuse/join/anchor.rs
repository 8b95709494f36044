//! Making a reduction or a contraction the loop that a kernel is built round.
//!
//! Steps join last to first, so each reduction of a softmax becomes the first stage in its turn:
//!
//! ```text
//!        x ------+
//!        |       |
//!    ReduceMax   |                 for row:
//!        |       |                   max = max over column of x                   stage 0
//!       Sub <----+        ===>       sum = sum over column of exp(x - max)        stage 1
//!        |                           for column: out = exp(x - max) / sum         store
//!       Exp -----+
//!        |       |
//!    ReduceSum   |
//!        |       |
//!       Div <----+
//! ```

use tensorscope_prim::{ComputeType, Expr, Primitive, Step};

use super::alignment::{Alignment, Runs};
use super::producer::Producer;
use crate::expr::{Axes, ExprId, Indices, Substitution, device_compute_type};
use crate::fuse::group::FusionGroup;
use crate::nest::{Contraction, Nest, Rows, Stage};

/// Gives the group the producer's loop, or one more stage of the loop that it has.
pub fn anchor(group: &mut FusionGroup, producer: &Producer, alignment: Alignment) {
    let step = producer.step;
    let dtype = group.context.buffer(step.output).dtype;
    let result = group.exprs.placeholder(device_compute_type(dtype).max(ComputeType::Int));
    let value = group.as_stored(step, result);
    for load in group.take_loads(step.output) {
        group.define(load.expr, value);
    }
    match (&step.primitive, alignment) {
        (Primitive::Contract { extents, left, right }, Alignment::Axes(order)) => {
            become_contraction(group, step, &order, extents, [left, right], result);
        }
        (Primitive::Reduce { op, extents, body }, alignment) => {
            let rows = become_rows(group, alignment, extents);
            let indices = reduction_indices(group, step, &rows, extents);
            let body = import_numeric(group, body, &indices);
            if let Nest::Rows(nest) = &mut group.nest {
                nest.stages.insert(0, Stage { op: *op, body, result });
            }
        }
        _ => {}
    }
    group.resolve(Substitution::default());
    group.record_all_loads();
    group.size += producer.size;
    group.members.push(producer.index);
    group.anchor = producer.index;
}

fn import_numeric(group: &mut FusionGroup, source: &Expr, indices: &[ExprId]) -> ExprId {
    let value = group.import(source, indices);
    group.exprs.numeric(value)
}

/// Replaces the map's axes, which `order` lists, by the contraction's own. Until the kernel is
/// finished, all of those count as `batch`.
fn become_contraction(
    group: &mut FusionGroup,
    step: &Step,
    order: &[ExprId],
    extents: &[u64],
    [left, right]: [&Expr; 2],
    result: ExprId,
) {
    let shape = &group.context.buffer(step.output).shape;
    let output_indices = group.exprs.fresh_indices(shape);
    let depth_indices = group.exprs.fresh_indices(extents);
    let position = group.exprs.ravel(&output_indices, shape);
    let mut substitution = Substitution::default();
    group.exprs.set_axes(&mut substitution, order, position);
    group.resolve(substitution);

    let Some(store) = group.only_piece().map(|piece| piece.store) else { return };
    let indices: Indices = output_indices.iter().chain(&depth_indices).copied().collect();
    group.nest = Nest::Contraction(Contraction {
        batch: group.exprs.varying(&output_indices),
        rows: Axes::new(),
        columns: Axes::new(),
        depth: group.exprs.varying(&depth_indices),
        left: import_numeric(group, left, &indices),
        right: import_numeric(group, right, &indices),
        result,
        store,
    });
}

/// Divides a map's axes into rows and columns, unless the group has rows already. Gives the row
/// axes in the order of the reduction's output.
fn become_rows(group: &mut FusionGroup, alignment: Alignment, extents: &[u64]) -> Axes {
    let map_axes = group.only_piece().map_or_else(Axes::new, |piece| piece.axes.clone());
    let rows;
    let mut columns: Axes;
    match alignment {
        Alignment::Axes(order) => {
            columns = map_axes.iter().copied().filter(|axis| !order.contains(axis)).collect();
            rows = order;
        }
        Alignment::Runs(length) => {
            let runs = Runs::new(&mut group.exprs, &map_axes, length);
            group.resolve(runs.substitution);
            rows = group.exprs.varying(&[runs.row]);
            columns = group.exprs.varying(&[runs.column]);
        }
    }
    if let Some(store) = group.only_piece().map(|piece| piece.store) {
        // A map that stores once for each row has no columns to offer.
        if columns.is_empty() {
            let indices = group.exprs.fresh_indices(extents);
            columns = group.exprs.varying(&indices);
        }
        group.nest = Nest::Rows(Rows { rows: rows.clone(), columns, stages: Vec::new(), store });
    }
    rows
}

/// The axes of the reduction's body, in terms of the group's row and column.
fn reduction_indices(
    group: &mut FusionGroup,
    step: &Step,
    rows: &[ExprId],
    extents: &[u64],
) -> Indices {
    let row = group.exprs.flatten(rows);
    let mut indices = group.exprs.unravel(row, &group.context.buffer(step.output).shape);
    if let Nest::Rows(nest) = &group.nest {
        let column = group.exprs.flatten(&nest.columns);
        indices.extend(group.exprs.unravel(column, extents));
    }
    indices
}
