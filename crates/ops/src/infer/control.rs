//! Inference through `If`, `Loop`, `Scan` and function calls.
//!
//! Each function has two levels of error: the outer is a fault in a subgraph, already located, and
//! the inner is a fault of the node itself.

use tensorscope_graph::{Body, Dim, Graph, Node, SymbolKind, ValueId};

use super::{NodeCost, Typing};
use crate::attrs;
use crate::error::{GraphError, OpError, unsupported};
use crate::loops::LoopForm;
use crate::lowering::{inserted, normalize_axis};
use crate::val::Operand;

type Outcome = Result<Result<NodeCost, OpError>, GraphError>;

/// Deeper loops are not inferred twice, which would take exponential time.
const MAX_REFINED_DEPTH: usize = 3;

impl Typing {
    pub(super) fn infer_call(&mut self, graph: &Graph, node: &Node) -> Outcome {
        let body = match attrs::Subgraph::of(node).body() {
            Ok(body) => body,
            Err(cause) => return Ok(Err(cause)),
        };
        self.scope.bind_arguments(graph, node, body);
        let mut rows = vec![NodeCost::default()];
        self.infer_body(graph, body, &mut rows)?;
        let results = self.scope.operands(graph, &body.outputs);
        Ok(self.conclude(node, results).map(|own| {
            rows[0] = own;
            NodeCost::sum(rows)
        }))
    }

    pub(super) fn infer_if(
        &mut self,
        graph: &Graph,
        node: &Node,
        rows: &mut Vec<NodeCost>,
    ) -> Outcome {
        let attrs = attrs::If::of(node);
        let (Ok(then), Ok(otherwise)) = (attrs.then_branch(), attrs.else_branch()) else {
            return Ok(Err(unsupported("it lacks a branch")));
        };
        let taken = node
            .input(0)
            .and_then(|id| self.truth(id))
            .map(|holds| if holds { then } else { otherwise });
        let first_row = rows.len();
        for body in node.bodies() {
            if taken.is_none_or(|taken| std::ptr::eq(taken, body)) {
                self.infer_body(graph, body, rows)?;
            } else {
                self.infer_unused(graph, body, rows);
            }
        }
        let results = match taken {
            Some(body) => self.scope.operands(graph, &body.outputs),
            None => {
                let runs = self.scope.tape.fresh(SymbolKind::Size);
                rows[first_row..].iter_mut().for_each(|row| row.repeat(&runs));
                let a = self.scope.operands(graph, &then.outputs);
                let b = self.scope.operands(graph, &otherwise.outputs);
                a.iter().zip(&b).map(|(a, b)| self.merge(a, b)).collect()
            }
        };
        Ok(self.conclude(node, results))
    }

    pub(super) fn infer_loop(
        &mut self,
        graph: &Graph,
        node: &Node,
        rows: &mut Vec<NodeCost>,
    ) -> Outcome {
        let body = attrs::Subgraph::of(node).body().ok();
        let Some(body) = body.filter(|_| node.bodies().count() == 1) else {
            return Ok(Err(unsupported("it needs exactly one body")));
        };
        let mut form = match self.scope.lower_with(graph, node, |b| LoopForm::read(b, body)) {
            Ok(form) => form,
            Err(cause) => return Ok(Err(cause)),
        };
        let counted = self.count_trips(graph, node, body, form.clone());
        let first_row = rows.len();
        self.loop_depth += 1;
        let settled = self.settle_carried(graph, node, body, &mut form, rows);
        self.loop_depth -= 1;
        settled?;

        let (condition, _, scanned) = form.split_outputs(body);
        let holds = |id: Option<ValueId>| id.is_none_or(|id| self.truth(id) == Some(true));
        let runs_out = form.condition.is_none() || holds(node.input(1)) && holds(condition);
        let trips = form.trips.clone().filter(|_| runs_out).or(counted);
        let trips = trips.unwrap_or_else(|| self.scope.tape.fresh(SymbolKind::Size));
        rows[first_row..].iter_mut().for_each(|row| row.repeat(&trips));

        let mut results = form.carried.clone();
        for (&id, walk) in scanned.iter().zip(&form.stacked) {
            let slice = self.scope.operand(graph, id);
            let stack = |shape: &std::sync::Arc<[Dim]>| {
                Some(
                    inserted(shape, normalize_axis(walk.axis, shape.len() + 1).ok()?, &trips)
                        .into(),
                )
            };
            results.push(self.operand_of(slice.dtype(), slice.shape().and_then(stack)));
        }
        let results = self.scope.lower_with(graph, node, |b| Ok(form.finish(b, results)));
        Ok(results.and_then(|results| self.conclude(node, results)))
    }

    /// Infers the body, and widens the carried types until they cover every iteration.
    fn settle_carried(
        &mut self,
        graph: &Graph,
        node: &Node,
        body: &Body,
        form: &mut LoopForm,
        rows: &mut Vec<NodeCost>,
    ) -> Result<(), GraphError> {
        let first_row = rows.len();
        let mut attempts = if self.loop_depth > MAX_REFINED_DEPTH { 0 } else { 3 };
        form.carried = form.carried.iter().map(|start| self.merge(start, start)).collect();
        loop {
            if attempts == 0 {
                form.carried =
                    form.carried.iter().map(|start| self.operand_of(start.dtype(), None)).collect();
            }
            let arguments = self.scope.lower_with(graph, node, |b| Ok(form.arguments(b, None)));
            self.scope.bind_all(
                &body.inputs,
                arguments.map_err(|cause| GraphError::at(graph, node, cause))?,
            );
            rows.truncate(first_row);
            self.infer_body(graph, body, rows)?;
            let next = self.scope.operands(graph, form.split_outputs(body).1);
            if attempts == 0
                || form.carried.iter().zip(&next).all(|(before, after)| covers(before, after))
            {
                return Ok(());
            }
            form.carried = form.carried.iter().zip(&next).map(|(a, b)| self.merge(a, b)).collect();
            attempts -= 1;
        }
    }

    pub(super) fn truth(&self, id: ValueId) -> Option<bool> {
        Some(self.known(id)?.first()?.scalar()?.to_bool())
    }

    /// A type that covers both, with no known elements.
    fn merge(&mut self, a: &Operand, b: &Operand) -> Operand {
        let shapes = a.shape().zip(b.shape()).filter(|(a, b)| a.len() == b.len());
        let mut either = |(a, b): (&Dim, &Dim)| {
            if a == b { a.clone() } else { self.scope.tape.fresh(SymbolKind::Size) }
        };
        let shape = shapes.map(|(a, b)| a.iter().zip(b.iter()).map(&mut either).collect());
        self.operand_of(a.dtype().or(b.dtype()), shape)
    }

    fn conclude(&mut self, node: &Node, results: Vec<Operand>) -> Result<NodeCost, OpError> {
        self.scope.bind_outputs(node, results.into())?;
        Ok(NodeCost::of_operands(&self.scope, node))
    }
}

/// Whether the type on entry to an iteration also describes what the iteration leaves.
fn covers(before: &Operand, after: &Operand) -> bool {
    let is_open = |dim: &Dim| dim.as_symbol().is_some_and(|symbol| symbol.kind == SymbolKind::Size);
    match (before.shape(), after.shape()) {
        (Some(a), Some(b)) => {
            a.len() == b.len() && a.iter().zip(b.iter()).all(|(a, b)| a == b || is_open(a))
        }
        (before, _) => before.is_none(),
    }
}
