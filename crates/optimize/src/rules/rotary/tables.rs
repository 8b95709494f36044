//! Showing that the two halves of a table of cosines or sines are equal, without reading it.
//!
//! The table is followed back to a `concat(angles, angles)`, through nodes that treat both halves
//! of a row alike.

use tensorscope_graph::{Constant, Contents, Node};

use crate::kinds::{RESHAPES, is_elementwise};
use crate::rules::prelude::*;

/// Whether the second half of the last axis is known to repeat the first.
pub(super) fn repeats_halves(table: ValueRef) -> bool {
    Traced::of(table).find_doubling().is_some()
}

/// A tensor that can be followed back. A constant that was folded keeps its node in its recipe.
#[derive(Clone, Copy, PartialEq)]
enum Traced<'a> {
    Value(ValueRef<'a>),
    Constant(&'a Constant),
}

impl<'a> Traced<'a> {
    fn of(value: ValueRef<'a>) -> Traced<'a> {
        value.constant().map_or(Traced::Value(value), Traced::Constant)
    }

    fn shape(self) -> Option<Vec<Dim>> {
        match self {
            Traced::Value(value) => Some(value.shape()?.to_vec()),
            Traced::Constant(constant) => {
                Some(constant.shape().iter().map(|&n| n.into()).collect())
            }
        }
    }

    /// Whether it may vary along its last axis.
    fn has_columns(self) -> bool {
        self.shape().is_none_or(|shape| shape.last().is_some_and(|width| *width != 1))
    }

    /// The node that computes it, and that node's operands.
    fn source(self) -> Option<(&'a Node, Vec<Traced<'a>>)> {
        match self {
            Traced::Value(value) => {
                let node = value.producer()?;
                Some((&node.slot().node, node.operands().map(Traced::of).collect()))
            }
            Traced::Constant(constant) => {
                let Contents::Derived { recipe, .. } = constant.contents() else { return None };
                Some((&recipe.node, recipe.inputs.iter().flatten().map(Traced::Constant).collect()))
            }
        }
    }

    fn find_doubling(mut self) -> Option<()> {
        for _ in 0..MAX_DEPTH {
            let (node, operands) = self.source()?;
            let operand = column_operand(node, &operands)?;
            let operand_shape = operand.shape()?;
            let rank = operand_shape.len();
            if node.op == Op::Concat {
                return require(is_along_last_axis(node, rank) && operands == [operand, operand]);
            }
            require(keeps_columns(node, rank) && operand_shape.last() == self.shape()?.last())?;
            self = operand;
        }
        None
    }
}

/// The one operand that the columns of the node's result come from.
fn column_operand<'a>(node: &Node, operands: &[Traced<'a>]) -> Option<Traced<'a>> {
    if !is_elementwise(node.op) {
        return operands.first().copied();
    }
    let mut varying = operands.iter().copied().filter(|operand| operand.has_columns());
    varying.next().filter(|_| varying.next().is_none())
}

fn is_along_last_axis(node: &Node, rank: usize) -> bool {
    attrs::axis_of(node, rank) == rank.checked_sub(1)
}

/// Whether each column stays in its place, given that the width is the same.
fn keeps_columns(node: &Node, rank: usize) -> bool {
    match node.op {
        Op::Gather => !is_along_last_axis(node, rank),
        Op::Transpose => {
            let perm = attrs::Transpose::of(node).permutation(rank);
            perm.is_ok_and(|perm| perm.last().is_some_and(|axis| axis + 1 == rank))
        }
        Op::Slice | Op::Expand => true,
        op => is_elementwise(op) || RESHAPES.contains(&op),
    }
}
