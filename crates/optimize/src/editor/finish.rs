//! Turning the editor back into a graph.

use rustc_hash::{FxHashMap, FxHashSet};
use tensorscope_graph::{
    Body, DeclaredDim, DeclaredType, Dim, Graph, Node, ONNX_DOMAIN, Op, Value, ValueId,
};

use super::{Editor, Key, ScopeId};

impl Editor {
    /// Puts the nodes back into the graph. No edit may follow.
    pub fn assemble(&mut self) {
        self.declare_types();
        if self.settings.target.quirks().attention_needs_value_width {
            self.declare_attention_widths();
        }
        self.graph.body.nodes = self.take_nodes(0);
    }

    /// The assembled graph, without what it no longer uses.
    pub fn finish(self) -> Graph {
        let mut graph = self.graph;
        keep_used_values(&mut graph);
        let mut opsets = std::mem::take(&mut graph.opsets);
        graph.opsets.insert(ONNX_DOMAIN.to_owned(), self.settings.opset);
        let others: Vec<_> =
            graph.body.all_nodes().filter(|node| node.domain() != ONNX_DOMAIN).collect();
        for node in others {
            let version = opsets.remove(node.domain()).unwrap_or(node.opset);
            graph.opsets.entry(node.domain().to_owned()).or_insert(version);
        }
        graph
    }

    /// Brings the main graph's declared types up to date. An inner value that had none gets none:
    /// told every shape, ONNX Runtime picks fusions that are slower on its CPU provider.
    fn declare_types(&mut self) {
        let written = self.scopes[0].iter().map(|&key| self.slot(key)).filter(|slot| slot.is_alive);
        let written = written.flat_map(|slot| slot.node.given_outputs());
        let inputs = self.graph.body.inputs.iter().map(|&id| (id, true));
        let values: Vec<_> = inputs.chain(written.map(|id| (id, false))).collect();
        for (id, is_input) in values {
            let is_boundary = is_input || self.links(id).pins > 0;
            let declared = &mut self.graph.values[id.index()].declared;
            if !is_boundary && declared.dtype.is_none() && declared.dims.is_none() {
                continue;
            }
            let (Some(dtype), Some(shape), None) =
                (self.typing.dtype(id), self.typing.shape(id), &declared.container)
            else {
                continue;
            };
            let stated =
                declared.dims.as_ref().filter(|dims| is_boundary && dims.len() == shape.len());
            let dims = shape
                .iter()
                .enumerate()
                .map(|(axis, dim)| declared_dim(dim, stated.map(|dims| &dims[axis]), is_input));
            *declared = DeclaredType::tensor(dtype, dims.collect::<Vec<_>>());
        }
    }

    /// States the width of the values of each Attention that splits its own heads.
    fn declare_attention_widths(&mut self) {
        let width_at = |key| {
            let node = self.node(key);
            let values =
                node.input(2).filter(|_| node.op == Op::Attention && self.is_alive(key))?;
            self.links(values.id).producer?;
            let [_, _, width] = values.shape()? else { return None };
            Some((values.id, values.dtype()?, width.size()?))
        };
        for (id, dtype, width) in self.keys().filter_map(width_at).collect::<Vec<_>>() {
            let declared = &mut self.graph.value_mut(id).declared;
            let stated = declared.dims.take().filter(|dims| dims.len() == 3);
            let mut dims = stated.unwrap_or_else(|| vec![DeclaredDim::Unnamed; 3]);
            dims[2] = DeclaredDim::Fixed(width);
            *declared = DeclaredType::tensor(dtype, dims);
        }
    }

    /// The living nodes of a scope, each after those it reads and otherwise by position.
    fn take_nodes(&mut self, scope: ScopeId) -> Vec<Node> {
        let mut keys = std::mem::take(&mut self.scopes[scope]);
        keys.retain(|&key| self.is_alive(key));
        keys.sort_by_key(|&key| (self.slot(key).position, key));
        for &key in &keys {
            for (body, inner) in self.slot(key).inner.clone().into_iter().enumerate() {
                let nodes = self.take_nodes(inner);
                if let Some(stub) = self.slot_mut(key).node.bodies_mut().nth(body) {
                    stub.nodes = nodes;
                }
            }
        }
        let mut nodes = Vec::with_capacity(keys.len());
        let mut pending: Vec<(Key, bool)> = keys.iter().rev().map(|&key| (key, false)).collect();
        while let Some((key, is_ready)) = pending.pop() {
            if is_ready {
                let empty = Node::new(Op::Unknown, 0, &[], &[]);
                nodes.push(std::mem::replace(&mut self.slot_mut(key).node, empty));
            } else if std::mem::replace(&mut self.slot_mut(key).is_alive, false) {
                pending.push((key, true));
                let producers =
                    self.slot(key).node.reads().filter_map(|id| self.links(id).producer);
                let waiting =
                    producers.filter(|&p| self.is_alive(p) && self.slot(p).scope == scope);
                pending.extend(waiting.map(|producer| (producer, false)));
            }
        }
        nodes
    }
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

/// Hands out names that no one else has.
#[derive(Default)]
struct Names {
    taken: FxHashSet<String>,
    suffixes: FxHashMap<String, u32>,
}

impl Names {
    fn claim(&mut self, name: &mut String) {
        if self.taken.insert(name.clone()) {
            return;
        }
        let suffix = self.suffixes.entry(name.clone()).or_default();
        loop {
            *suffix += 1;
            let candidate = format!("{name}_{suffix}");
            if self.taken.insert(candidate.clone()) {
                *name = candidate;
                return;
            }
        }
    }
}

struct Renumbering {
    old: Vec<Value>,
    new: Vec<Value>,
    ids: Vec<Option<ValueId>>,
    value_names: Names,
    node_names: Names,
}

/// Drops unused values, and makes names unique across all bodies, as inlining requires.
fn keep_used_values(graph: &mut Graph) {
    let old = std::mem::take(&mut graph.values);
    let mut renumbering = Renumbering {
        ids: vec![None; old.len()],
        old,
        new: Vec::new(),
        value_names: Names::default(),
        node_names: Names::default(),
    };
    // The interface comes first, so that its names are never the ones to give way.
    for &id in graph.body.inputs.iter().chain(&graph.body.outputs) {
        renumbering.value(id, "value");
    }
    renumbering.body(&mut graph.body);
    graph.values = renumbering.new;
}

impl Renumbering {
    fn value(&mut self, id: ValueId, fallback: &str) -> ValueId {
        *self.ids[id.index()].get_or_insert_with(|| {
            let mut value = std::mem::take(&mut self.old[id.index()]);
            if value.name.is_empty() {
                fallback.clone_into(&mut value.name);
            }
            self.value_names.claim(&mut value.name);
            self.new.push(value);
            ValueId(self.new.len() as u32 - 1)
        })
    }

    fn body(&mut self, body: &mut Body) {
        body.inputs.iter_mut().for_each(|id| *id = self.value(*id, "value"));
        for node in &mut body.nodes {
            if !node.name.is_empty() {
                self.node_names.claim(&mut node.name);
            }
            node.inputs.iter_mut().flatten().for_each(|id| *id = self.value(*id, "constant"));
            node.bodies_mut().for_each(|inner| self.body(inner));
            let op = node.op.name();
            node.outputs.iter_mut().flatten().for_each(|id| *id = self.value(*id, op));
        }
        body.outputs.iter_mut().for_each(|id| *id = self.value(*id, "constant"));
    }
}
