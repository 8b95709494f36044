//! What symbolic inference says of each dimension: the sizes that grow with it, and the values
//! that the graph accepts.

use rustc_hash::{FxHashMap, FxHashSet};
use tensorscope_graph::{Dim, Graph, Node, ValueId};
use tensorscope_ops::{Bindings, Typing};
use tensorscope_report::BufferLifetime;

pub struct Formulas<'a> {
    typing: &'a Typing,
    bindings: &'a Bindings,
    nodes: Vec<&'a Node>,
    tensors_by_name: FxHashMap<&'a str, ValueId>,
    /// The pairs of sizes that must be equal or broadcast, under each dimension that they mention.
    equalities: FxHashMap<String, Vec<&'a (Dim, Dim)>>,
}

impl<'a> Formulas<'a> {
    pub fn new(graph: &'a Graph, typing: &'a Typing, bindings: &'a Bindings) -> Formulas<'a> {
        let mut equalities: FxHashMap<String, Vec<_>> = FxHashMap::default();
        let mut seen = FxHashSet::default();
        for pair in typing.equalities().iter().filter(|&pair| seen.insert(pair)) {
            for symbol in pair.0.symbols().into_iter().chain(pair.1.symbols()) {
                equalities.entry(symbol.name.to_string()).or_default().push(pair);
            }
        }
        let typed = graph.value_ids().filter(|&id| typing.shape(id).is_some());
        Formulas {
            typing,
            bindings,
            nodes: graph.all_nodes().collect(),
            tensors_by_name: typed.map(|id| (&*graph.value(id).name, id)).collect(),
            equalities,
        }
    }

    /// The formula that a buffer's size is proportional to. A buffer that is not one of the user's
    /// tensors is taken to grow as the result of its last node does.
    pub fn of(&self, buffer: &BufferLifetime) -> Option<Dim> {
        let own = self.tensors_by_name.get(&*buffer.name).and_then(|&id| self.typing.bytes(id));
        own.or_else(|| {
            let last_node = self.nodes.get(*buffer.nodes.iter().max()? as usize)?;
            self.typing.bytes(last_node.given_outputs().next()?)
        })
    }

    /// With the dimension `name` at `value`, and the others as they are bound.
    pub fn evaluate(&self, formula: &Dim, name: &str, value: u64) -> Option<u64> {
        let result = formula.substitute(&|symbol| {
            if *symbol.name == *name {
                return Some(Dim::from(value));
            }
            self.bindings.dims.get(&*symbol.name).copied().map(Dim::from)
        });
        result.size()
    }

    /// Whether the graph's shapes fit together with the dimension `name` at `value`.
    pub fn accepts(&self, name: &str, value: u64) -> bool {
        self.equalities.get(name).into_iter().flatten().all(|(left, right)| {
            match (self.evaluate(left, name, value), self.evaluate(right, name, value)) {
                (Some(left), Some(right)) => left == right || left == 1 || right == 1,
                _ => true,
            }
        })
    }
}
