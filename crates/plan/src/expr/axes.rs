//! Moving between indices and row-major positions.

use tensorscope_prim::BinaryOp;

use super::{ExprArena, ExprId, ExprNode, Indices, Substitution, signed};

/// Loop variables, outermost first. An extent of 1 has none.
pub type Axes = Vec<ExprId>;

impl ExprArena {
    /// A fresh index for each extent, and those of them that really vary.
    pub(crate) fn domain(&mut self, shape: &[u64]) -> (Indices, Axes) {
        let indices: Indices = shape.iter().map(|&extent| self.axis(extent)).collect();
        let axes = indices.iter().copied().filter(|&index| self.extent(index) > 1).collect();
        (indices, axes)
    }

    pub fn extent(&self, axis: ExprId) -> u64 {
        self.range(axis).map_or(1, |(_, most)| most.unsigned_abs().saturating_add(1))
    }

    pub fn extents(&self, axes: &[ExprId]) -> Vec<u64> {
        axes.iter().map(|&axis| self.extent(axis)).collect()
    }

    /// The number of points that `axes` run over.
    pub fn count(&self, axes: &[ExprId]) -> u64 {
        axes.iter().fold(1, |count, &axis| count.saturating_mul(self.extent(axis)))
    }

    /// `index < limit`.
    pub fn below(&mut self, index: ExprId, limit: u64) -> ExprId {
        let limit = self.int(signed(limit));
        self.binary(BinaryOp::Lt, index, limit)
    }

    /// `index * factor + offset`.
    pub fn scaled(&mut self, index: ExprId, factor: u64, offset: u64) -> ExprId {
        self.sum([(index, signed(factor))], signed(offset))
    }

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

    /// The same element under another shape. Axes that the reshape leaves alone keep their index,
    /// which may then stray out of range without disturbing the others.
    pub(crate) fn reshape(&mut self, indices: &[ExprId], from: &[u64], to: &[u64]) -> Indices {
        let mut reshaped = Indices::new();
        let (mut start, mut end, mut taken) = (0, 0, 1u64);
        let mut given = 1u64;
        for (axis, &extent) in to.iter().enumerate() {
            given = given.saturating_mul(extent);
            while taken < given && end < from.len() {
                taken = taken.saturating_mul(from[end]);
                end += 1;
            }
            if taken == given || axis + 1 == to.len() {
                let position = self.ravel(&indices[start..end], &from[start..end]);
                let group = self.unravel(position, &to[reshaped.len()..=axis]);
                reshaped.extend(group);
                start = end;
            }
        }
        reshaped
    }

    /// If `position` visits each of `0..count` once as `axes` run, gives `axes` in the order that
    /// makes it their row-major position.
    pub(crate) fn layout(&self, position: ExprId, axes: &[ExprId]) -> Option<Axes> {
        let (mut addends, offset) = self.linear(position);
        addends.sort_by_key(|&(_, stride)| stride);
        let mut expected = 1u64;
        for &(axis, stride) in &addends {
            if stride != signed(expected) || !axes.contains(&axis) {
                return None;
            }
            expected = expected.saturating_mul(self.extent(axis));
        }
        let order = addends.iter().rev().map(|&(axis, _)| axis);
        (offset == 0 && addends.len() == axes.len()).then(|| order.collect())
    }

    /// Has `substitution` replace `axes`, of the given extents, by the digits of `position`.
    pub fn spread(
        &mut self,
        substitution: &mut Substitution,
        axes: &[ExprId],
        extents: &[u64],
        position: ExprId,
    ) {
        for (&axis, index) in axes.iter().zip(self.unravel(position, extents)) {
            substitution.set(axis, index);
        }
    }

    /// The loop variables that `expression` depends on.
    pub(crate) fn axes_of(&self, expr: ExprId) -> Axes {
        let mut axes = self.reachable(&[expr]);
        axes.retain(|&inner| {
            matches!(self.node(inner), ExprNode::Variable(_)) && !self.has_data(inner)
        });
        axes
    }
}
