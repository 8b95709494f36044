//! Matching a pattern at a node, in a graph that earlier fusions have changed.

use smallvec::SmallVec;
use tensorscope_graph::{Dim, Op, ValueId};

use crate::indexed::{IndexedGraph, Role};
use crate::table::Term;

/// Steps of backtracking for one attempt.
const FUEL: u32 = 4096;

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

#[derive(Default)]
pub(super) struct Match<'t> {
    /// The root first. One that heads a group stands for the group.
    pub nodes: SmallVec<[usize; 8]>,
    variables: SmallVec<[(&'t str, ValueId); 2]>,
    /// Operands that must be constant for the fusion to happen.
    pub constants: SmallVec<[ValueId; 2]>,
    /// Operands whose shapes the runtime must know.
    pub unbroadcast: SmallVec<[ValueId; 2]>,
    steps: u32,
}

impl Match<'_> {
    pub fn variable(&self, name: &str) -> Option<ValueId> {
        self.variables.iter().find(|(bound, _)| *bound == name).map(|(_, value)| *value)
    }
}

/// A term, the operand that it must match, and the node that reads the operand.
type Goal<'t> = (&'t Term, Option<ValueId>, usize);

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

    fn operand(&self, index: usize, position: usize) -> Option<ValueId> {
        match self.group(index) {
            Some(group) => group.input.filter(|_| position == 0),
            None => self.indexed.nodes[index].node.input(position),
        }
    }

    pub fn find<'t>(&self, pattern: &'t Term, root: usize) -> Option<Match<'t>> {
        let mut found = Match::default();
        self.enter(pattern, root, &mut Vec::new(), &mut found).then_some(found)
    }

    /// Matches `term` at a node, then the remaining goals. On failure nothing is left changed.
    fn enter<'t>(
        &self,
        term: &'t Term,
        index: usize,
        goals: &mut Vec<Goal<'t>>,
        found: &mut Match<'t>,
    ) -> bool {
        let Term::Node { ops, operands, .. } = term else { return false };
        let Some(op) = self.op(index).filter(|op| ops.iter().any(|name| name == op)) else {
            return false;
        };
        let orders = if matches!(op, "Add" | "Mul") { 2 } else { 1 };
        let pending = goals.len();
        found.nodes.push(index);
        for swap in 0..orders {
            let goal = |(position, term)| (term, self.operand(index, position ^ swap), index);
            goals.extend(operands.iter().enumerate().rev().map(goal));
            if self.solve(goals, found) {
                return true;
            }
            goals.truncate(pending);
        }
        found.nodes.pop();
        false
    }

    fn solve<'t>(&self, goals: &mut Vec<Goal<'t>>, found: &mut Match<'t>) -> bool {
        let Some(goal @ (term, operand, reader)) = goals.pop() else { return true };
        found.steps += 1;
        let marks = (
            found.nodes.len(),
            found.variables.len(),
            found.constants.len(),
            found.unbroadcast.len(),
        );
        let solved = found.steps < FUEL
            && match (term, operand) {
                (Term::Any | Term::Constant, None) => self.solve(goals, found),
                (_, None) => false,
                (Term::Node { optional, operands, .. }, Some(value)) => {
                    let producer = self.local_producer(value, reader);
                    producer.is_some_and(|producer| self.enter(term, producer, goals, found))
                        || *optional
                            && self.solve_with(
                                (operands.first().unwrap_or(&Term::Any), operand, reader),
                                goals,
                                found,
                            )
                }
                (_, Some(value)) => {
                    self.leaf(term, value, reader, found) && self.solve(goals, found)
                }
            };
        if !solved {
            found.nodes.truncate(marks.0);
            found.variables.truncate(marks.1);
            found.constants.truncate(marks.2);
            found.unbroadcast.truncate(marks.3);
            goals.push(goal);
        }
        solved
    }

    fn solve_with<'t>(
        &self,
        goal: Goal<'t>,
        goals: &mut Vec<Goal<'t>>,
        found: &mut Match<'t>,
    ) -> bool {
        goals.push(goal);
        let solved = self.solve(goals, found);
        if !solved {
            goals.pop();
        }
        solved
    }

    fn local_producer(&self, value: ValueId, reader: usize) -> Option<usize> {
        let nodes = &self.indexed.nodes;
        self.indexed
            .value(value)
            .producer
            .filter(|&producer| nodes[producer].scope == nodes[reader].scope)
    }

    fn leaf<'t>(
        &self,
        term: &'t Term,
        value: ValueId,
        reader: usize,
        found: &mut Match<'t>,
    ) -> bool {
        let (indexed, shape) = (self.indexed, self.indexed.typing.shape(value));
        let is_constant = indexed.value(value).role == Role::Constant;
        let is_scalar =
            || is_constant && shape.is_some_and(|shape| Dim::product(shape) == Dim::ONE);
        match term {
            Term::Variable(name) => {
                let bound = found.variable(name).unwrap_or(value);
                found.variables.push((name, bound));
                bound == value
            }
            // Loose enough for a constant that was rounded to float16.
            Term::Number(wanted) => {
                let is_near = |number: &f64| (number - wanted).abs() <= wanted.abs() * 1e-3;
                is_scalar()
                    && indexed.numbers(value).is_some_and(|numbers| numbers.iter().all(is_near))
            }
            Term::Scalar => is_scalar(),
            Term::Weight(rank) => is_constant && shape.is_some_and(|shape| shape.len() == *rank),
            Term::Constant => {
                found.constants.push(value);
                true
            }
            Term::Full => {
                let result =
                    indexed.nodes[reader].node.output(0).and_then(|id| indexed.typing.shape(id));
                found.unbroadcast.push(value);
                !is_constant && shape.is_some() && shape == result
            }
            Term::Swapped => {
                let transpose =
                    self.local_producer(value, reader).filter(|&index| self.swaps_last_axes(index));
                found.nodes.extend(transpose);
                transpose.is_some()
            }
            Term::Any | Term::Node { .. } => true,
        }
    }

    fn swaps_last_axes(&self, index: usize) -> bool {
        let node = self.indexed.nodes[index].node;
        let rank =
            node.input(0).and_then(|id| self.indexed.typing.shape(id)).map_or(0, <[Dim]>::len)
                as i64;
        let swapped = (0..rank - 2).chain([rank - 1, rank - 2]);
        self.op(index) == Some(Op::Transpose.name())
            && node.attrs.ints("perm").map_or(rank == 2, |perm| perm.iter().copied().eq(swapped))
    }
}
