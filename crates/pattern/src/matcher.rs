//! Matching a pattern at a node, depth first and with backtracking.
//!
//! Operands are matched from left to right, and alternatives in the order in which they are
//! written. The recursion is as deep as the pattern is long, whatever the graph. What is still to
//! be matched is a list on the call stack, so only a very long match allocates.

use smallvec::SmallVec;
use tensorscope_graph::DType;

use crate::{Capture, Expr, NodeExpr, Pattern};

/// The search for each alternative of the root gives up after looking at this many operands.
const MAX_VISITS: u32 = 4096;

/// A graph, as the matcher sees it.
pub trait GraphView: Copy {
    type Node: Copy;
    type Value: Copy + PartialEq;
    /// What an upper-case word in a pattern stands for.
    type Operator;
    /// What a reserved lower-case word stands for.
    type Condition: Copy;

    fn has_operator(self, node: Self::Node, operator: &Self::Operator) -> bool;

    /// Whether its first two operands may be swapped.
    fn commutes(self, node: Self::Node) -> bool;

    /// Whether a pattern that lists `count` operands says enough about the node.
    fn accepts_operand_count(self, _node: Self::Node, _count: usize) -> bool {
        true
    }

    fn operand(self, node: Self::Node, position: usize) -> Option<Self::Value>;

    /// The node that writes `value`, if a match may go on to it from `reader`.
    fn producer(self, value: Self::Value, reader: Self::Node) -> Option<Self::Node>;

    /// Whether an operand of `reader`, which may be omitted, meets a condition.
    fn meets(
        self,
        value: Option<Self::Value>,
        condition: Self::Condition,
        reader: Self::Node,
    ) -> bool;

    /// The value of a constant of one element.
    fn number(self, value: Self::Value) -> Option<f64>;

    fn dtype(self, value: Self::Value) -> Option<DType>;
}

/// One thing that a match went through.
pub enum Step<G: GraphView> {
    Node(G::Node),
    Capture { index: usize, value: G::Value, reader: G::Node },
    Condition { condition: G::Condition, value: G::Value, reader: G::Node },
}

/// Where a pattern was found.
pub struct Match<'p, G: GraphView> {
    graph: G,
    captures: &'p [Capture<G::Operator, G::Condition>],
    steps: SmallVec<[Step<G>; 24]>,
}

impl<G: GraphView> Match<'_, G> {
    /// What a name of the pattern captured. `None` if it is in an alternative that was not taken.
    pub fn value(&self, name: &str) -> Option<G::Value> {
        Some(self.named(name)?.value)
    }

    /// The node that writes what a name captured.
    pub fn node(&self, name: &str) -> Option<G::Node> {
        let operand = self.named(name)?;
        self.graph.producer(operand.value, operand.reader)
    }

    /// The number in the constant that a name captured.
    pub fn number(&self, name: &str) -> Option<f64> {
        self.graph.number(self.value(name)?)
    }

    /// In the order of the pattern's text, with the root first. A node may appear twice.
    pub fn steps(&self) -> &[Step<G>] {
        &self.steps
    }

    fn named(&self, name: &str) -> Option<Operand<G>> {
        let index = self.captures.iter().position(|capture| capture.name == name);
        debug_assert!(index.is_some(), "the pattern has no name '{name}'");
        self.captured(index?)
    }

    fn captured(&self, wanted: usize) -> Option<Operand<G>> {
        for step in self.steps() {
            if let Step::Capture { index, value, reader } = *step
                && index == wanted
            {
                return Some(Operand { value, reader });
            }
        }
        None
    }
}

struct Operand<G: GraphView> {
    value: G::Value,
    reader: G::Node,
}

impl<O, C: Copy> Pattern<O, C> {
    /// The first match whose root is `root`.
    pub fn find<G>(&self, graph: G, root: G::Node) -> Option<Match<'_, G>>
    where
        G: GraphView<Operator = O, Condition = C>,
    {
        self.search(graph, root, &mut |_| true)
    }

    /// Offers each match to `accept`, until that returns something.
    pub fn find_map<'p, G, T>(
        &'p self,
        graph: G,
        root: G::Node,
        mut accept: impl FnMut(&Match<'p, G>) -> Option<T>,
    ) -> Option<T>
    where
        G: GraphView<Operator = O, Condition = C>,
    {
        let mut result = None;
        self.search(graph, root, &mut |found| {
            result = accept(found);
            result.is_some()
        });
        result
    }

    /// `accept` is dynamic so that the matcher is compiled once for each kind of graph.
    fn search<'p, G>(
        &'p self,
        graph: G,
        root: G::Node,
        accept: &mut dyn FnMut(&Match<'p, G>) -> bool,
    ) -> Option<Match<'p, G>>
    where
        G: GraphView<Operator = O, Condition = C>,
    {
        for alternative in self.root.alternatives() {
            if let Expr::Node(expr) = alternative
                && fits(graph, expr, root)
            {
                let mut found = Match { graph, captures: &self.captures, steps: SmallVec::new() };
                if (Search { graph, found: &mut found, accept, visits: 0 }).node(expr, root, None) {
                    return Some(found);
                }
            }
        }
        None
    }
}

/// Whether the node can match, whatever its operands are. Most attempts end here.
fn fits<G: GraphView>(graph: G, expr: &NodeExpr<G::Operator, G::Condition>, node: G::Node) -> bool {
    for operator in &expr.operators {
        if graph.has_operator(node, operator) {
            return graph.accepts_operand_count(node, expr.operands.len());
        }
    }
    false
}

type ExprOf<G> = Expr<<G as GraphView>::Operator, <G as GraphView>::Condition>;

/// The operands of a node that are still to be matched, and then those of the nodes after it.
#[derive(Clone, Copy)]
struct Pending<'a, G: GraphView> {
    node: G::Node,
    operands: &'a [ExprOf<G>],
    next: usize,
    is_swapped: bool,
    outer: Option<&'a Pending<'a, G>>,
}

/// Each method matches its own part and then all that is pending. If that fails, it leaves the
/// match as it found it.
struct Search<'s, 'p, G: GraphView> {
    graph: G,
    found: &'s mut Match<'p, G>,
    accept: &'s mut dyn FnMut(&Match<'p, G>) -> bool,
    visits: u32,
}

impl<G: GraphView> Search<'_, '_, G> {
    /// `node` [`fits`] `expr`.
    fn node(
        &mut self,
        expr: &NodeExpr<G::Operator, G::Condition>,
        node: G::Node,
        outer: Option<&Pending<G>>,
    ) -> bool {
        let graph = self.graph;
        self.found.steps.push(Step::Node(node));
        let in_order =
            Pending { node, operands: &expr.operands, next: 0, is_swapped: false, outer };
        let matches = self.resume(&in_order)
            || graph.commutes(node) && self.resume(&Pending { is_swapped: true, ..in_order });
        self.keep_last_step_if(matches)
    }

    fn resume(&mut self, pending: &Pending<G>) -> bool {
        let Some(expr) = pending.operands.get(pending.next) else {
            return match pending.outer {
                Some(outer) => self.resume(outer),
                None => (self.accept)(self.found),
            };
        };
        let position = match pending.next {
            0 | 1 if pending.is_swapped => 1 - pending.next,
            position => position,
        };
        let value = self.graph.operand(pending.node, position);
        self.operand(expr, value, &Pending { next: pending.next + 1, ..*pending })
    }

    /// `value` is an operand of `rest.node`.
    fn operand(&mut self, expr: &ExprOf<G>, value: Option<G::Value>, rest: &Pending<G>) -> bool {
        if self.visits == MAX_VISITS {
            return false;
        }
        self.visits += 1;
        let graph = self.graph;
        match (expr, value) {
            (Expr::Any, _) => self.resume(rest),
            (Expr::Choice(alternatives), _) => {
                alternatives.iter().any(|alternative| self.operand(alternative, value, rest))
            }
            (Expr::Condition(condition, inner), _) => {
                self.condition(*condition, inner, value, rest)
            }
            (_, None) => false,
            (Expr::Capture(index), Some(value)) => self.capture(*index, value, rest),
            (Expr::Literal(literal), Some(value)) => {
                graph.number(value).is_some_and(|found| literal.matches(found, graph.dtype(value)))
                    && self.resume(rest)
            }
            (Expr::Node(expr), Some(value)) => {
                if let Some(producer) = graph.producer(value, rest.node)
                    && fits(graph, expr, producer)
                    && self.node(expr, producer, Some(rest))
                {
                    return true;
                }
                expr.is_optional
                    && self.operand(expr.operands.first().unwrap_or(&Expr::Any), Some(value), rest)
            }
        }
    }

    fn condition(
        &mut self,
        condition: G::Condition,
        inner: &ExprOf<G>,
        value: Option<G::Value>,
        rest: &Pending<G>,
    ) -> bool {
        if !self.graph.meets(value, condition, rest.node) {
            return false;
        }
        let Some(given) = value else { return self.operand(inner, None, rest) };
        self.found.steps.push(Step::Condition { condition, value: given, reader: rest.node });
        let matches = self.operand(inner, value, rest);
        self.keep_last_step_if(matches)
    }

    fn capture(&mut self, index: usize, value: G::Value, rest: &Pending<G>) -> bool {
        if let Some(earlier) = self.found.captured(index) {
            return earlier.value == value && self.resume(rest);
        }
        self.found.steps.push(Step::Capture { index, value, reader: rest.node });
        let captures = self.found.captures;
        let matches = self.operand(&captures[index].definition, Some(value), rest);
        self.keep_last_step_if(matches)
    }

    fn keep_last_step_if(&mut self, matches: bool) -> bool {
        if !matches {
            self.found.steps.pop();
        }
        matches
    }
}
