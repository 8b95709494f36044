//! Moving between indices and row-major positions.

use smallvec::SmallVec;

use super::arena::ExprArena;
use super::index::Affine;
use super::node::{ExprId, ExprNode, Indices, signed};
use super::substitute::Substitution;

/// Loop variables, outermost first. An extent of 1 has none.
pub type Axes = Indices;

impl ExprArena {
    /// A fresh index for each extent of `shape`: a loop variable, or zero where the extent is 1.
    pub(crate) fn fresh_indices(&mut self, shape: &[u64]) -> Indices {
        shape.iter().map(|&extent| self.axis(extent)).collect()
    }

    /// Those of some fresh indices that are loop variables.
    pub(crate) fn varying(&self, indices: &[ExprId]) -> Axes {
        indices.iter().copied().filter(|&index| self.extent(index) > 1).collect()
    }

    pub fn extent(&self, axis: ExprId) -> u64 {
        self.range(axis).map_or(1, |range| range.max.unsigned_abs().saturating_add(1))
    }

    pub(crate) fn extents(&self, axes: &[ExprId]) -> SmallVec<[u64; 4]> {
        axes.iter().map(|&axis| self.extent(axis)).collect()
    }

    /// The number of points that `axes` run over.
    pub fn count(&self, axes: &[ExprId]) -> u64 {
        axes.iter().fold(1, |count, &axis| count.saturating_mul(self.extent(axis)))
    }

    /// The row-major position of `indices` in `shape`.
    pub(crate) fn ravel(&mut self, indices: &[ExprId], shape: &[u64]) -> ExprId {
        let mut stride = 1u64;
        let parts = indices.iter().zip(shape).rev().map(|(&index, &extent)| {
            let part = (index, signed(stride));
            stride = stride.saturating_mul(extent);
            part
        });
        self.sum(parts, 0)
    }

    /// The row-major position that `axes` stand at.
    pub(crate) fn flatten(&mut self, axes: &[ExprId]) -> ExprId {
        let shape = self.extents(axes);
        self.ravel(axes, &shape)
    }

    /// The indices of a row-major position in `shape`. The outermost is not wrapped round.
    pub fn unravel(&mut self, mut position: ExprId, shape: &[u64]) -> Indices {
        let outermost = shape.iter().position(|&extent| extent > 1);
        let mut indices = Indices::new();
        for (axis, &extent) in shape.iter().enumerate().rev() {
            if Some(axis) == outermost {
                indices.push(position);
            } else {
                let (quotient, remainder) = self.div_rem(position, signed(extent));
                indices.push(remainder);
                position = quotient;
            }
        }
        indices.reverse();
        indices
    }

    /// The same element under another shape. The shapes are cut into groups of axes with equal
    /// products, and each group is converted alone:
    ///
    /// ```text
    /// from   2 | 12    | 5  2
    /// to     2 | 3  4  | 10
    /// ```
    ///
    /// So an axis that the reshape leaves alone keeps its index, which may then be out of range
    /// without disturbing the others.
    pub(crate) fn reshape(&mut self, indices: &[ExprId], from: &[u64], to: &[u64]) -> Indices {
        let mut reshaped = Indices::new();
        let mut group = 0..0;
        let mut from_elements = 1u64;
        let mut to_elements = 1u64;
        for (axis, &extent) in to.iter().enumerate() {
            to_elements = to_elements.saturating_mul(extent);
            while from_elements < to_elements && group.end < from.len() {
                from_elements = from_elements.saturating_mul(from[group.end]);
                group.end += 1;
            }
            if from_elements == to_elements || axis + 1 == to.len() {
                let position = self.ravel(&indices[group.clone()], &from[group.clone()]);
                let converted = self.unravel(position, &to[reshaped.len()..=axis]);
                reshaped.extend_from_slice(&converted);
                group.start = group.end;
            }
        }
        reshaped
    }

    /// If `position` visits each of `0..count` once as `axes` run, gives `axes` in the order that
    /// makes it their row-major position.
    pub(crate) fn row_major_order(&self, position: ExprId, axes: &[ExprId]) -> Option<Axes> {
        let Affine { mut addends, offset } = self.affine(position);
        if offset != 0 || addends.len() != axes.len() {
            return None;
        }
        addends.sort_by_key(|&(_, stride)| stride);
        let mut expected = 1u64;
        for &(axis, stride) in &addends {
            if stride != signed(expected) || !axes.contains(&axis) {
                return None;
            }
            expected = expected.saturating_mul(self.extent(axis));
        }
        Some(addends.iter().rev().map(|&(axis, _)| axis).collect())
    }

    /// Has `substitution` put `axes` at the row-major `position`.
    pub fn set_axes(&mut self, substitution: &mut Substitution, axes: &[ExprId], position: ExprId) {
        let indices = self.unravel(position, &self.extents(axes));
        substitution.set_each(axes, &indices);
    }

    /// The loop variables that `expr` depends on.
    pub(crate) fn axes_of(&self, expr: ExprId) -> Axes {
        let mut axes = Axes::new();
        for &inner in &self.reachable(&[expr]) {
            if matches!(self.node(inner), ExprNode::Variable(_)) && !self.has_data(inner) {
                axes.push(inner);
            }
        }
        axes
    }
}
