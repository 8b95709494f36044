//! Finding a node that computes the same as another, in constant time.

use std::hash::{Hash, Hasher};

use rustc_hash::{FxHashMap, FxHasher};
use tensorscope_graph::{Attr, Constant, Node, ValueId};

use super::{Editor, Key};
use crate::kinds::{is_commutative, is_repeatable};

/// A map from a node's hash to the first node that had it. Entries may be stale, so each is
/// checked when it is looked up.
///
/// One hash table for a large graph would miss the processor's cache at every node. Equal nodes
/// have the same operands, though, so an entry is kept beside one of them, its anchor. Only the
/// further readers of an anchor go to a table.
#[derive(Default)]
pub(super) struct NodeTable {
    /// By value.
    beside: Vec<Option<Entry>>,
    overflow: FxHashMap<u64, Key>,
}

#[derive(Clone, Copy)]
struct Entry {
    hash: u64,
    key: Key,
    /// Whether other nodes of this anchor are in the overflow.
    has_more: bool,
}

impl NodeTable {
    fn get(&self, anchor: Option<ValueId>, hash: u64) -> Option<Key> {
        if let Some(anchor) = anchor {
            let entry = (*self.beside.get(anchor.index())?)?;
            if entry.hash == hash {
                return Some(entry.key);
            }
            if !entry.has_more {
                return None;
            }
        }
        self.overflow.get(&hash).copied()
    }

    fn insert(&mut self, anchor: Option<ValueId>, hash: u64, key: Key) {
        if let Some(anchor) = anchor {
            if self.beside.len() <= anchor.index() {
                self.beside.resize(anchor.index() + 1, None);
            }
            let first = Entry { hash, key, has_more: false };
            let entry = self.beside[anchor.index()].get_or_insert(first);
            if entry.hash == hash {
                entry.key = key;
                return;
            }
            entry.has_more = true;
        }
        self.overflow.insert(hash, key);
    }
}

impl Editor<'_> {
    /// Lets later nodes find this one, unless it has a twin itself.
    pub(super) fn index_node(&mut self, key: Key) {
        if !is_repeatable(self.slot(key).node.op) {
            return;
        }
        let (anchor, hash) = self.address(key);
        let found = self.tables.nodes.get(anchor, hash);
        if !found.is_some_and(|other| other == key || self.are_twins(key, other)) {
            self.tables.nodes.insert(anchor, hash, key);
        }
    }

    /// Another node of the same scope that computes the same.
    pub fn twin(&self, key: Key) -> Option<Key> {
        let (anchor, hash) = self.address(key);
        let found = self.tables.nodes.get(anchor, hash);
        found.filter(|&other| other != key && self.are_twins(key, other))
    }

    fn are_twins(&self, key: Key, other: Key) -> bool {
        let (slot, other) = (self.slot(key), self.slot(other));
        other.is_alive && other.scope == slot.scope && is_same_node(&slot.node, &other.node)
    }

    /// A node's anchor and hash. The anchor is the operand likely to have the fewest readers: a
    /// computed value, or else a constant, or else an input.
    fn address(&self, key: Key) -> (Option<ValueId>, u64) {
        let slot = self.slot(key);
        let preference = |&id: &ValueId| {
            let is_computed = self.links(id).producer.is_some();
            (is_computed, is_computed || self.graph.value(id).constant.is_some(), id)
        };
        let mut hasher = FxHasher::default();
        (slot.scope, hash_node(&slot.node)).hash(&mut hasher);
        (slot.node.given_inputs().max_by_key(preference), hasher.finish())
    }
}

/// The operands of a commutative node in a fixed order.
fn ordered_pair(node: &Node) -> Option<[Option<ValueId>; 2]> {
    let &[a, b] = node.inputs.as_slice() else { return None };
    (is_commutative(node.op) && node.attrs.iter().next().is_none()).then(|| [a.min(b), a.max(b)])
}

pub(super) fn hash_node(node: &Node) -> u64 {
    let mut hasher = FxHasher::default();
    node.op.hash(&mut hasher);
    ordered_pair(node).as_ref().map_or(&node.inputs[..], |pair| pair).hash(&mut hasher);
    for (_, attr) in node.attrs.iter() {
        match attr {
            Attr::Int(value) => value.hash(&mut hasher),
            Attr::Float(value) => value.to_bits().hash(&mut hasher),
            Attr::Text(text) => text.hash(&mut hasher),
            Attr::Ints(values) => values.hash(&mut hasher),
            Attr::Floats(values) => values.iter().for_each(|v| v.to_bits().hash(&mut hasher)),
            Attr::Tensor(constant) => hash_constant(constant).hash(&mut hasher),
            Attr::Texts(_) | Attr::Body(_) | Attr::Encoded(_) => {}
        }
    }
    hasher.finish()
}

pub(super) fn is_same_node(a: &Node, b: &Node) -> bool {
    (a.op, a.opset) == (b.op, b.opset)
        && (a.inputs == b.inputs || ordered_pair(a).is_some() && ordered_pair(a) == ordered_pair(b))
        && a.outputs.iter().map(Option::is_some).eq(b.outputs.iter().map(Option::is_some))
        && a.attrs == b.attrs
}

/// Agrees with the equality of constants, and reads no weight.
pub(super) fn hash_constant(constant: &Constant) -> u64 {
    let mut hasher = FxHasher::default();
    (constant.dtype(), constant.shape()).hash(&mut hasher);
    match (constant.literal(), constant.uniform(), constant.facts().equality_class) {
        (Some(tensor), ..) => tensor.bytes().hash(&mut hasher),
        (_, Some(fill), _) => (0, fill.to_bits(constant.dtype())).hash(&mut hasher),
        (.., Some(class)) => (1, class).hash(&mut hasher),
        _ => (2, constant.identity()).hash(&mut hasher),
    }
    hasher.finish()
}
