//! Walking a graph in the order it runs, into branches and around loops, one node at a time.

use tensorscope_graph::{Body, DeclaredDim, Dim, Graph, Node, Op, ValueId};
use tensorscope_prim::{BufferId, Source};

use crate::error::{OpError, Result, invalid, unsupported};
use crate::loops::LoopForm;
use crate::lowering::{Lowering, inserted, normalize_axis};
use crate::scope::Scope;
use crate::val::{Operand, Val};

struct Frame<'g> {
    body: &'g Body,
    next: usize,
    /// The node whose subgraph this is; `None` for the main graph.
    owner: Option<&'g Node>,
    iterations: Option<Iterations>,
}

struct Iterations {
    form: LoopForm,
    done: i64,
    /// Whether the body has run and its outputs are yet to be collected.
    in_progress: bool,
    scanned: Vec<Vec<Val>>,
}

/// A step that fails leaves the position as it was, so that it can be tried again.
pub(super) struct Walker<'g> {
    pub graph: &'g Graph,
    pub scope: Scope,
    frames: Vec<Frame<'g>>,
    iterations_left: i64,
}

impl<'g> Walker<'g> {
    pub fn new(graph: &'g Graph, scope: Scope, max_iterations: i64) -> Walker<'g> {
        let main = Frame { body: &graph.body, next: 0, owner: None, iterations: None };
        Walker { graph, scope, frames: vec![main], iterations_left: max_iterations }
    }

    /// The node that the next step works on; `None` at the end.
    pub fn current(&self) -> Option<&'g Node> {
        let frame = self.frames.last()?;
        frame.body.nodes.get(frame.next).or(frame.owner)
    }

    /// Moves past the current node without lowering it.
    pub fn skip(&mut self) -> Option<&'g Node> {
        let node = self.current();
        if self.frames.last().is_some_and(|frame| frame.next == frame.body.nodes.len()) {
            self.frames.pop();
        }
        self.frames.last_mut()?.next += 1;
        node
    }

    pub fn step(&mut self) -> Result<()> {
        let (Some(frame), Some(node)) = (self.frames.last(), self.current()) else { return Ok(()) };
        if frame.next == frame.body.nodes.len() {
            return self.end_of_body(node);
        }
        if matches!(node.op, Op::If | Op::Loop | Op::Scan | Op::Call) {
            return self.enter(node);
        }
        self.scope.lower(self.graph, node)?;
        self.skip();
        Ok(())
    }

    fn enter(&mut self, node: &'g Node) -> Result<()> {
        let name = match node.op {
            Op::If if self.scope.lower_with(self.graph, node, |b| truth(b, &b.input(0)?))? => {
                "then_branch"
            }
            Op::If => "else_branch",
            _ => "body",
        };
        let body = node.attrs.body(name).ok_or(OpError::MissingAttribute(name))?;
        let mut frame = Frame { body, next: 0, owner: Some(node), iterations: None };
        if node.op == Op::Call {
            self.scope.bind_arguments(self.graph, node, body);
        } else if node.op != Op::If {
            let form = self.scope.lower_with(self.graph, node, |b| LoopForm::read(b, body))?;
            let scanned = vec![Vec::new(); form.stacked.len()];
            frame.iterations = Some(Iterations { form, done: 0, in_progress: false, scanned });
            frame.next = body.nodes.len();
        }
        self.frames.push(frame);
        Ok(())
    }

    fn end_of_body(&mut self, owner: &'g Node) -> Result<()> {
        let (graph, scope) = (self.graph, &mut self.scope);
        let Some(frame) = self.frames.last_mut() else { return Ok(()) };
        let results = match &mut frame.iterations {
            None => scope.operands(graph, &frame.body.outputs),
            Some(iterations) => {
                iterations.collect(scope, graph, frame.body)?;
                if scope.lower_with(graph, owner, |b| iterations.goes_on(b))? {
                    if self.iterations_left == 0 {
                        return Err(unsupported("it loops past the limit on iterations"));
                    }
                    self.iterations_left -= 1;
                    let number = Some(iterations.done);
                    let arguments = scope
                        .lower_with(graph, owner, |b| Ok(iterations.form.arguments(b, number)))?;
                    scope.bind_all(&frame.body.inputs, arguments);
                    iterations.in_progress = true;
                    frame.next = 0;
                    return Ok(());
                }
                scope.lower_with(graph, owner, |b| iterations.results(b, graph, frame.body))?
            }
        };
        scope.bind_outputs(owner, results.into())?;
        self.skip();
        Ok(())
    }

    /// The computed buffers that a later step may still read.
    pub fn live_buffers(&self) -> impl Iterator<Item = BufferId> + '_ {
        let values_of = |frame: &Frame<'g>| {
            let body: &'g Body = frame.body;
            // Another iteration reads the body's captures again.
            let first = if frame.iterations.is_some() { 0 } else { frame.next };
            body.nodes[first..].iter().flat_map(Node::reads).chain(body.outputs.iter().copied())
        };
        let bound = self.frames.iter().flat_map(values_of).filter_map(|id| self.scope.get(id));
        let loops = self.frames.iter().filter_map(|frame| frame.iterations.as_ref());
        let carried = loops.clone().flat_map(|iterations| &iterations.form.carried);
        let held = loops.flat_map(|it| it.scanned.iter().flatten().chain(it.form.held()));
        let vals = bound.chain(carried).flat_map(Operand::vals).chain(held);
        vals.map(|val| val.id).filter(|&id| {
            matches!(self.scope.tape.slot(id).source, Source::Computed | Source::Earlier)
        })
    }
}

impl Iterations {
    fn collect(&mut self, scope: &mut Scope, graph: &Graph, body: &Body) -> Result<()> {
        if !std::mem::take(&mut self.in_progress) {
            return Ok(());
        }
        let (condition, carried, scanned) = self.form.split_outputs(body);
        self.form.carried = scope.operands(graph, carried);
        let mut tensor = |id: ValueId| {
            scope
                .operand(graph, id)
                .tensor()
                .cloned()
                .ok_or_else(|| unsupported("its body gives no tensor"))
        };
        if let (Some(id), Some(_)) = (condition, &self.form.condition) {
            self.form.condition = Some(tensor(id)?);
        }
        for (slices, &id) in self.scanned.iter_mut().zip(scanned) {
            slices.push(tensor(id)?);
        }
        self.done += 1;
        Ok(())
    }

    fn goes_on(&self, b: &mut Lowering) -> Result<bool> {
        if self.form.trips.as_ref().is_some_and(|trips| trips.is_at_most(self.done)) {
            return Ok(false);
        }
        self.form.condition.as_ref().map_or(Ok(true), |condition| truth(b, condition))
    }

    fn results(&self, b: &mut Lowering, graph: &Graph, body: &Body) -> Result<Vec<Operand>> {
        let mut results = self.form.carried.clone();
        let scanned_ids = self.form.split_outputs(body).2;
        for ((slices, walk), &id) in self.scanned.iter().zip(&self.form.stacked).zip(scanned_ids) {
            let mut slices = slices.clone();
            if walk.reverse {
                slices.reverse();
            }
            results.push(Operand::Tensor(match slices.first() {
                Some(first) => b.stack(&slices, normalize_axis(walk.axis, first.rank() + 1)?)?,
                None => no_slices(b, graph, id, walk.axis)?,
            }));
        }
        Ok(self.form.finish(b, results))
    }
}

/// A scanned output of a loop that never ran. Only the file can say what its type is.
fn no_slices(b: &mut Lowering, graph: &Graph, id: ValueId, axis: i64) -> Result<Val> {
    let declared = &graph.value(id).declared;
    let dtype = declared.dtype.ok_or_else(|| unsupported("it never runs, and declares no type"))?;
    let size = |dim: &DeclaredDim| {
        if let DeclaredDim::Fixed(size) = dim { Dim::from(*size) } else { Dim::ZERO }
    };
    let slice: Vec<Dim> = declared.dims.iter().flatten().map(size).collect();
    let shape = inserted(&slice, normalize_axis(axis, slice.len() + 1)?, 0);
    Ok(b.map(dtype, &shape, |_| 0.into()))
}

fn truth(b: &mut Lowering, condition: &Val) -> Result<bool> {
    let first = b.scalars(condition)?.and_then(|scalars| scalars.first().copied());
    first.map(|value| value.to_bool()).ok_or_else(|| invalid("its condition is empty"))
}
