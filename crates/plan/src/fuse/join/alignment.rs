//! Lining up a reader's loops with the elements of a reduction or a contraction.
//!
//! For a reduction of `x[2, 6]` along its rows to `r[2]`, these readers line up:
//!
//! ```text
//! y[i]    = sqrt(r[i])          Axes([i])   once for each element
//! y[i, j] = x[i, j] / r[i]      Axes([i])   and j becomes the row's columns
//! y[p]    = x[p] / r[p / 6]     Runs(6)     p is split into a row and a column
//! ```

use tensorscope_graph::element_count;
use tensorscope_prim::{Primitive, Step};

use super::producer::Declined;
use crate::expr::{Axes, ExprArena, ExprId, Substitution};
use crate::fuse::group::FusionGroup;
use crate::nest::Nest;
use crate::plan::MissReason;

/// One workgroup works through a row, so fewer than `ENOUGH_ROWS` rows that are longer than this
/// would leave the device idle.
const LONG_ROW: u64 = 16_384;
const ENOUGH_ROWS: u64 = 32;

const REINDEXED: Declined = Declined::Missed(MissReason::Reindexed);

pub enum Alignment {
    /// These of the reader's axes run over the elements, in this order.
    Axes(Axes),
    /// Each element belongs to the next run of this many of the reader's points.
    Runs(u64),
}

/// How a reader takes the elements of a reduction or a contraction.
struct Access {
    /// The row-major position that it loads.
    position: ExprId,
    elements: u64,
    /// The length of the row behind each element; `None` for a contraction.
    row_length: Option<u64>,
}

impl Access {
    /// `axes` in row-major order, if they visit each element exactly once.
    fn covered_by(&self, exprs: &ExprArena, axes: &[ExprId]) -> Option<Axes> {
        let order = exprs.row_major_order(self.position, axes)?;
        (exprs.count(&order) == self.elements).then_some(order)
    }
}

pub fn find(reader: &mut FusionGroup, step: &Step) -> Result<Alignment, Declined> {
    let [read] = reader.positions_read(step.output)[..] else { return Err(REINDEXED) };
    let access = Access {
        position: read.expr,
        elements: reader.context.buffer(step.output).element_count(),
        row_length: match &step.primitive {
            Primitive::Reduce { extents, .. } => Some(element_count(extents)),
            _ => None,
        },
    };
    if let Some(piece) = reader.only_piece() {
        let axes = piece.axes.clone();
        return with_map(&mut reader.exprs, &axes, &access);
    }
    let exprs = &reader.exprs;
    match &reader.nest {
        // One more stage over the same rows.
        Nest::Rows(nest) if access.row_length == Some(exprs.count(&nest.columns)) => {
            access.covered_by(exprs, &nest.rows).map(Alignment::Axes).ok_or(Declined::NothingToGain)
        }
        Nest::Contraction(nest) if access.covered_by(exprs, &nest.batch).is_some() => {
            Err(Declined::Missed(MissReason::ReaderIsTaken))
        }
        _ => Err(Declined::NothingToGain),
    }
}

/// For a reader that is a plain map over `axes`.
fn with_map(
    exprs: &mut ExprArena,
    axes: &[ExprId],
    access: &Access,
) -> Result<Alignment, Declined> {
    if let Some(order) = access.covered_by(exprs, axes) {
        return Ok(Alignment::Axes(order));
    }
    // Otherwise it must broadcast each result of a reduction over as many points as its row has.
    let Some(length) = access.row_length else { return Err(REINDEXED) };
    if access.elements.checked_mul(length) != Some(exprs.count(axes)) {
        return Err(REINDEXED);
    }
    if length > LONG_ROW && access.elements < ENOUGH_ROWS {
        return Err(Declined::NothingToGain);
    }
    if let Some(order) = access.covered_by(exprs, &exprs.axes_of(access.position)) {
        return Ok(Alignment::Axes(order));
    }
    let mut runs = Runs::new(exprs, axes, length);
    if exprs.substitute(access.position, &mut runs.substitution) == runs.row {
        Ok(Alignment::Runs(length))
    } else {
        Err(REINDEXED)
    }
}

/// Two fresh loop variables that run over the same points as some axes, in the same order.
pub struct Runs {
    pub row: ExprId,
    pub column: ExprId,
    /// Replaces the axes by them.
    pub substitution: Substitution,
}

impl Runs {
    pub fn new(exprs: &mut ExprArena, axes: &[ExprId], length: u64) -> Runs {
        let row = exprs.axis(exprs.count(axes) / length);
        let column = exprs.axis(length);
        let position = exprs.mul_add(row, length, column);
        let mut substitution = Substitution::default();
        exprs.set_axes(&mut substitution, axes, position);
        Runs { row, column, substitution }
    }
}
