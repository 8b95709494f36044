//! The graph that a fusion's pattern is matched in, as earlier fusions have left it.

use smallvec::SmallVec;
use tensorscope_graph::{DType, Dim, Op, ValueId};
use tensorscope_ops::attrs;
use tensorscope_pattern::{GraphView, Step};

use crate::indexed::{IndexedGraph, Role};
use crate::table::{Condition, Pattern};

/// Nodes that have been fused, and look like one to later patterns.
pub(super) struct Group<'a> {
    pub pattern: &'a str,
    pub result: &'a str,
    /// What the pattern called `x`, which becomes its first operand.
    pub input: Option<ValueId>,
    /// The root comes first.
    pub members: Vec<usize>,
}

pub(super) struct Fused<'a> {
    pub indexed: &'a IndexedGraph<'a>,
    pub groups: Vec<Group<'a>>,
    pub group_of: Vec<Option<u32>>,
}

/// Nodes that match a pattern. Something may still keep them from being fused.
#[derive(Default)]
pub(super) struct Candidate {
    /// The root first. One that heads a group stands for the group.
    pub nodes: SmallVec<[usize; 8]>,
    /// What the pattern calls `x`.
    pub input: Option<ValueId>,
    /// Operands that must be constant for the fusion to happen.
    pub constants: SmallVec<[ValueId; 2]>,
    /// Operands whose shapes the runtime must know.
    pub unbroadcast: SmallVec<[ValueId; 2]>,
}

impl<'a> Fused<'a> {
    pub fn group(&self, index: usize) -> Option<&Group<'a>> {
        self.groups.get(self.group_of[index]? as usize)
    }

    /// `None` for a node that was folded, or fused into another.
    pub fn op(&self, index: usize) -> Option<&'a str> {
        let node = &self.indexed.nodes[index];
        match self.group(index) {
            Some(group) => (group.members.first() == Some(&index)).then_some(group.result),
            None => (node.role >= Role::FromShapes).then(|| node.node.op_name()),
        }
    }

    pub fn find(&self, pattern: &Pattern, root: usize) -> Option<Candidate> {
        let found = pattern.0.find(self, root)?;
        let input = if pattern.0.has_name("x") { found.value("x") } else { None };
        let mut candidate = Candidate { input, ..Candidate::default() };
        for step in found.steps() {
            match *step {
                Step::Node(index) => candidate.nodes.push(index),
                Step::Condition { condition, value, reader } => match condition {
                    Condition::Const => candidate.constants.push(value),
                    Condition::Full => candidate.unbroadcast.push(value),
                    Condition::Swapped => candidate.nodes.extend(self.producer(value, reader)),
                    Condition::Scalar | Condition::Vector | Condition::Matrix => {}
                },
                Step::Capture { .. } => {}
            }
        }
        Some(candidate)
    }

    fn is_constant(&self, value: ValueId) -> bool {
        self.indexed.value(value).role == Role::Constant
    }

    fn shape(&self, value: ValueId) -> Option<&[Dim]> {
        self.indexed.typing.shape(value)
    }

    fn rank(&self, value: ValueId) -> Option<usize> {
        Some(self.shape(value)?.len())
    }

    fn is_scalar(&self, value: ValueId) -> bool {
        self.is_constant(value) && self.shape(value).is_some_and(|it| Dim::product(it) == Dim::ONE)
    }

    fn is_full(&self, value: ValueId, reader: usize) -> bool {
        let result = self.indexed.nodes[reader].node.output(0).and_then(|id| self.shape(id));
        !self.is_constant(value) && result.is_some() && self.shape(value) == result
    }

    fn swaps_last_axes(&self, index: usize) -> bool {
        let node = self.indexed.nodes[index].node;
        let rank = node.input(0).and_then(|id| self.rank(id)).unwrap_or(0) as i64;
        let swapped = (0..rank - 2).chain([rank - 1, rank - 2]);
        self.op(index) == Some(Op::Transpose.name())
            && attrs::Transpose::of(node)
                .perm()
                .map_or(rank == 2, |perm| perm.iter().copied().eq(swapped))
    }
}

impl GraphView for &Fused<'_> {
    type Node = usize;
    type Value = ValueId;
    type Operator = String;
    type Condition = Condition;

    fn has_operator(self, index: usize, name: &String) -> bool {
        self.op(index) == Some(name)
    }

    fn commutes(self, index: usize) -> bool {
        matches!(self.op(index), Some("Add" | "Mul"))
    }

    fn operand(self, index: usize, position: usize) -> Option<ValueId> {
        match self.group(index) {
            Some(group) => group.input.filter(|_| position == 0),
            None => self.indexed.nodes[index].node.input(position),
        }
    }

    fn producer(self, value: ValueId, reader: usize) -> Option<usize> {
        let nodes = &self.indexed.nodes;
        let producer = self.indexed.value(value).producer?;
        (nodes[producer].scope == nodes[reader].scope).then_some(producer)
    }

    fn meets(self, value: Option<ValueId>, condition: Condition, reader: usize) -> bool {
        let Some(value) = value else { return matches!(condition, Condition::Const) };
        match condition {
            Condition::Scalar => self.is_scalar(value),
            Condition::Vector => self.is_constant(value) && self.rank(value) == Some(1),
            Condition::Matrix => self.is_constant(value) && self.rank(value) == Some(2),
            Condition::Const => true,
            Condition::Full => self.is_full(value, reader),
            Condition::Swapped => {
                self.producer(value, reader).is_some_and(|index| self.swaps_last_axes(index))
            }
        }
    }

    fn number(self, value: ValueId) -> Option<f64> {
        if !self.is_scalar(value) {
            return None;
        }
        self.indexed.numbers(value)?.first().copied()
    }

    fn dtype(self, value: ValueId) -> Option<DType> {
        self.indexed.typing.dtype(value)
    }
}
