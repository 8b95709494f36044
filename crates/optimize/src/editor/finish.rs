//! Turning the editor back into a graph, with its types and costs.

use tensorscope_graph::{DeclaredDim, DeclaredType, Dim, Graph, Node, ONNX_DOMAIN, Op, ValueId};
use tensorscope_ops::{GraphError, Inference, Typing};

use super::costs::{CostRow, Costs};
use super::renumber::{keep_used_values, make_names_unique};
use super::{Editor, Key, ScopeId};

const MAIN_SCOPE: ScopeId = 0;

/// An edited graph with its nodes back in it. They may still be reordered.
pub(crate) struct Assembled<'a> {
    pub graph: Graph,
    pub typing: Typing,
    costs: Costs<'a>,
    /// For each node whose inference still holds, by its first result.
    cost_rows: Vec<Option<CostRow>>,
}

impl Assembled<'_> {
    /// The graph without what it no longer uses, and its inference.
    pub fn finish(self) -> Result<(Graph, Inference), GraphError> {
        let Assembled { mut graph, typing: edited_typing, costs, cost_rows } = self;
        let former_ids = keep_used_values(&mut graph);
        make_names_unique(&mut graph);
        let typing = edited_typing.renumbered(&graph, former_ids.iter().copied());
        drop(edited_typing);
        let cost_of = |node: &Node| {
            let former_result = former_ids[node.output(0)?.index()];
            Some(costs.inferred(cost_rows[former_result.index()]?).clone())
        };
        let inference = typing.into_inference(&graph, graph.body.nodes.iter().map(cost_of))?;
        Ok((graph, inference))
    }
}

impl<'a> Editor<'a> {
    pub fn assemble(mut self) -> Assembled<'a> {
        self.tables = Default::default();
        let mut cost_rows = vec![None; self.graph.values.len()];
        for slot in self.slots.iter().filter(|slot| slot.is_alive && !slot.needs_inference) {
            if let Some(result) = slot.node.output(0) {
                cost_rows[result.index()] = Some(slot.cost_row);
            }
        }
        self.declare_types();
        if self.settings.target.quirks().attention_needs_value_width {
            self.declare_attention_widths();
        }
        self.graph.body.nodes = self.take_nodes(MAIN_SCOPE);
        self.declare_opsets();
        Assembled { graph: self.graph, typing: self.typing, costs: self.costs, cost_rows }
    }

    /// Lists the domains that the assembled graph still uses.
    fn declare_opsets(&mut self) {
        let graph = &mut self.graph;
        let former = std::mem::take(&mut graph.opsets);
        graph.opsets.insert(ONNX_DOMAIN.to_owned(), self.settings.opset);
        for node in graph.body.all_nodes() {
            if !graph.opsets.contains_key(node.domain()) {
                let version = former.get(node.domain()).copied().unwrap_or(node.opset);
                graph.opsets.insert(node.domain().to_owned(), version);
            }
        }
    }

    /// Brings the main graph's declared types up to date. An inner value that had none gets none:
    /// told every shape, ONNX Runtime picks fusions that are slower on its CPU provider.
    fn declare_types(&mut self) {
        for place in 0..self.graph.body.inputs.len() {
            self.declare_type(self.graph.body.inputs[place], true);
        }
        for id in (0..self.graph.values.len() as u32).map(ValueId) {
            let producer = self.links(id).producer.map(|key| self.slot(key));
            if producer.is_some_and(|slot| slot.is_alive && slot.scope == MAIN_SCOPE) {
                self.declare_type(id, false);
            }
        }
    }

    fn declare_type(&mut self, id: ValueId, is_input: bool) {
        let is_boundary = is_input || self.links(id).is_output();
        let declared = &mut self.graph.values[id.index()].declared;
        let is_undeclared = declared.dtype.is_none() && declared.dims.is_none();
        if declared.container.is_some() || is_undeclared && !is_boundary {
            return;
        }
        let (Some(dtype), Some(shape)) = (self.typing.dtype(id), self.typing.shape(id)) else {
            return;
        };
        let stated = declared.dims.take().filter(|dims| is_boundary && dims.len() == shape.len());
        let dim_at = |axis: usize| {
            declared_dim(&shape[axis], stated.as_ref().map(|dims| &dims[axis]), is_input)
        };
        *declared = DeclaredType::tensor(dtype, (0..shape.len()).map(dim_at));
    }

    /// States the width of the values of each Attention that splits its own heads.
    fn declare_attention_widths(&mut self) {
        for slot in self.slots.iter().filter(|slot| slot.is_alive && slot.node.op == Op::Attention)
        {
            if let Some(values) = slot.node.input(2)
                && self.links[values.index()].producer.is_some()
                && let Some([_, _, width]) = self.typing.shape(values)
                && let (Some(dtype), Some(width)) = (self.typing.dtype(values), width.size())
            {
                let declared = &mut self.graph.value_mut(values).declared;
                let stated = declared.dims.take().filter(|dims| dims.len() == 3);
                let mut dims = stated.unwrap_or_else(|| vec![DeclaredDim::Unnamed; 3]);
                dims[2] = DeclaredDim::Fixed(width);
                *declared = DeclaredType::tensor(dtype, dims);
            }
        }
    }

    /// The living nodes of a scope, each after those it reads and otherwise by position.
    fn take_nodes(&mut self, scope: ScopeId) -> Vec<Node> {
        let keys = std::mem::take(&mut self.scopes[scope as usize]);
        let living = keys.into_iter().filter(|&key| self.is_alive(key));
        let mut by_position: Vec<_> = living.map(|key| (self.slot(key).position, key)).collect();
        by_position.sort();
        for &(_, key) in &by_position {
            self.fill_subgraphs(key);
        }
        let mut nodes = Vec::with_capacity(by_position.len());
        let mut stack = Vec::new();
        for (_, key) in by_position {
            stack.push(Visit::Enter(key));
            while let Some(visit) = stack.pop() {
                match visit {
                    Visit::Enter(key) => self.enter(key, &mut stack),
                    Visit::Take(key) => {
                        let empty = Node::new(Op::Unknown, 0, &[], &[]);
                        nodes.push(std::mem::replace(&mut self.slot_mut(key).node, empty));
                    }
                }
            }
        }
        nodes
    }

    fn fill_subgraphs(&mut self, owner: Key) {
        for (body, scope) in std::mem::take(&mut self.slot_mut(owner).inner).iter().enumerate() {
            let nodes = self.take_nodes(*scope);
            if let Some(stub) = self.slot_mut(owner).node.bodies_mut().nth(body) {
                stub.nodes = nodes;
            }
        }
    }

    /// Plans to take a node after the producers of what it reads. A visited node counts as dead.
    fn enter(&mut self, key: Key, stack: &mut Vec<Visit>) {
        if !self.is_alive(key) {
            return;
        }
        self.slot_mut(key).is_alive = false;
        stack.push(Visit::Take(key));
        let slot = self.slot(key);
        for producer in slot.node.reads().filter_map(|id| self.links(id).producer) {
            if self.is_alive(producer) && self.slot(producer).scope == slot.scope {
                stack.push(Visit::Enter(producer));
            }
        }
    }
}

/// A step of a depth-first walk.
enum Visit {
    Enter(Key),
    Take(Key),
}

/// The user's own name for a dimension is kept unless the size is now fixed.
fn declared_dim(dim: &Dim, stated: Option<&DeclaredDim>, is_input: bool) -> DeclaredDim {
    match (dim.size(), stated) {
        (Some(size), _) => DeclaredDim::Fixed(size),
        // A formula of which only some symbols are bound has changed.
        (_, Some(DeclaredDim::Named(text)))
            if !dim.depends_on_data() && Dim::parse(text).symbols().len() > dim.symbols().len() =>
        {
            DeclaredDim::Named(dim.to_string())
        }
        (_, Some(stated)) if is_input || *stated != DeclaredDim::Unnamed => stated.clone(),
        _ if dim.depends_on_data() || !dim.is_valid() => DeclaredDim::Unnamed,
        _ => DeclaredDim::Named(dim.to_string()),
    }
}
