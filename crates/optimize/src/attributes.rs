//! Reading a node's attributes, including those that later opsets take as operands.

use tensorscope_ops::attrs::{self, AttrOrInput};
use tensorscope_ops::normalize_axes;

use crate::view::{NodeRef, ValueRef};

impl NodeRef<'_> {
    /// Where `operand` first appears among its inputs.
    pub fn position_of(self, operand: ValueRef) -> Option<usize> {
        self.inputs.iter().position(|&input| input == Some(operand.id))
    }

    /// Empty if it is omitted, and `None` if it is not known.
    pub fn list(self, setting: AttrOrInput<&[i64]>) -> Option<Vec<i64>> {
        match self.input(setting.position) {
            Some(list) => list.ints(),
            None => Some(setting.attribute.unwrap_or_default().to_vec()),
        }
    }

    /// `if_omitted` if it is omitted, and `None` if it is not known.
    pub fn number_or(self, setting: AttrOrInput<f32>, if_omitted: f64) -> Option<f64> {
        match self.input(setting.position) {
            Some(number) => number.number(),
            None => Some(setting.attribute.map_or(if_omitted, f64::from)),
        }
    }

    /// The `axis` attribute, counted from the front of the first operand.
    pub fn axis(self) -> Option<usize> {
        attrs::axis_of(&self, self.input(0)?.rank()?)
    }

    /// The axis that a `Softmax` works on, if that is only one.
    pub fn softmax_axis(self) -> Option<usize> {
        let axis = self.axis()?;
        let is_last = Some(axis + 1) == self.input(0)?.rank();
        (is_last || !attrs::Softmax::of(&self).flattens()).then_some(axis)
    }

    /// The axes that a reduction names, counted from the front. Empty if it names none.
    pub fn reduced_axes(self) -> Option<Vec<usize>> {
        let axes = self.list(attrs::Reduce::of(&self).axes())?;
        normalize_axes(&axes, self.input(0)?.rank()?).ok()
    }

    /// The permutation of a `Transpose`, if it is valid.
    pub fn perm(self) -> Option<Vec<usize>> {
        let rank = self.input(0)?.rank()?;
        let perm = attrs::Transpose::of(&self).permutation(rank).ok()?;
        let keeps_rank = self.output(0)?.rank().is_none_or(|result| result == rank);
        (perm.len() == rank && keeps_rank).then_some(perm)
    }
}
