//! Dropping unused values, and making names unique across all bodies, as inlining requires.

use rustc_hash::{FxHashMap, FxHashSet};
use tensorscope_graph::{Attr, Body, Graph, Value, ValueId};

/// Keeps the values that the graph mentions, and gives the former id of each.
pub(super) fn keep_used_values(graph: &mut Graph) -> Vec<ValueId> {
    let old = std::mem::take(&mut graph.values);
    let mut renumbering = Renumbering { new_ids: vec![None; old.len()], old, used: Vec::new() };
    // The interface comes first, so that its names are never the ones to give way.
    for &id in graph.body.inputs.iter().chain(&graph.body.outputs) {
        renumbering.value(id, "value");
    }
    renumbering.body(&mut graph.body);

    let Renumbering { mut old, used, .. } = renumbering;
    graph.values = used.iter().map(|id| std::mem::take(&mut old[id.index()])).collect();
    used
}

pub(super) fn make_names_unique(graph: &mut Graph) {
    make_unique(graph.values.iter_mut().map(|value| &mut value.name).collect());
    let mut node_names = Vec::new();
    gather_node_names(&mut graph.body, &mut node_names);
    make_unique(node_names);
}

struct Renumbering {
    old: Vec<Value>,
    /// By former id.
    new_ids: Vec<Option<ValueId>>,
    /// Former ids, by new id.
    used: Vec<ValueId>,
}

impl Renumbering {
    /// Gives the new id. A value without a name gets `fallback`.
    fn value(&mut self, id: ValueId, fallback: &str) -> ValueId {
        *self.new_ids[id.index()].get_or_insert_with(|| {
            let name = &mut self.old[id.index()].name;
            if name.is_empty() {
                name.push_str(fallback);
            }
            self.used.push(id);
            ValueId(self.used.len() as u32 - 1)
        })
    }

    fn values<'a>(&mut self, ids: impl IntoIterator<Item = &'a mut ValueId>, fallback: &str) {
        for id in ids {
            *id = self.value(*id, fallback);
        }
    }

    fn body(&mut self, body: &mut Body) {
        self.values(&mut body.inputs, "value");
        for node in &mut body.nodes {
            self.values(node.inputs.iter_mut().flatten(), "constant");
            node.bodies_mut().for_each(|inner| self.body(inner));
            self.values(node.outputs.iter_mut().flatten(), node.op.name());
        }
        self.values(&mut body.outputs, "constant");
    }
}

/// A node may stay without a name.
fn gather_node_names<'a>(body: &'a mut Body, names: &mut Vec<&'a mut String>) {
    for node in &mut body.nodes {
        if !node.name.is_empty() {
            names.push(&mut node.name);
        }
        for attr in node.attrs.values_mut() {
            if let Attr::Body(inner) = attr {
                gather_node_names(inner, names);
            }
        }
    }
}

/// The first of each name keeps it, and the others get a number.
fn make_unique(names: Vec<&mut String>) {
    let mut taken: FxHashSet<&str> = FxHashSet::default();
    taken.reserve(names.len());
    let mut last_suffixes: FxHashMap<String, u32> = FxHashMap::default();
    for name in names {
        if taken.contains(name.as_str()) {
            let suffix = last_suffixes.entry(name.clone()).or_default();
            let stem = name.len();
            while taken.contains(name.as_str()) {
                *suffix += 1;
                name.truncate(stem);
                name.push('_');
                name.push_str(&suffix.to_string());
            }
        }
        taken.insert(name.as_str());
    }
}
