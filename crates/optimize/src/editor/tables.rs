//! Finding an equal constant, node or list of sizes in constant time.

use std::hash::{Hash, Hasher};

use rustc_hash::{FxHashMap, FxHasher};
use tensorscope_graph::{Attr, Constant, DType, Dim, Node, ValueId};
use tensorscope_ops::Known;

use super::{Editor, Key, ScopeId, Slot};
use crate::kinds::{is_commutative, is_repeatable};

/// A small integer tensor that depends on symbolic sizes.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Sizes {
    scope: ScopeId,
    dtype: DType,
    shape: Vec<Dim>,
    elements: Vec<Dim>,
}

/// Entries may be stale, so each is checked when it is looked up.
#[derive(Default)]
pub(super) struct Tables {
    constants: FxHashMap<u64, ValueId>,
    nodes: FxHashMap<(ScopeId, u64), Key>,
    sizes: FxHashMap<Sizes, ValueId>,
    /// The first graph input that has each symbolic size, with the axis.
    input_axes: FxHashMap<Dim, (ValueId, usize)>,
    /// Nodes that were folded, with their results.
    pub folds: FxHashMap<u64, (Node, Vec<Option<Constant>>)>,
}

impl Editor<'_> {
    pub(super) fn index_sources(&mut self) {
        self.graph.value_ids().for_each(|id| self.index_constant(id));
        for &input in &self.graph.body.inputs {
            for (axis, dim) in self.typing.shape(input).into_iter().flatten().enumerate() {
                self.tables.input_axes.entry(dim.clone()).or_insert((input, axis));
            }
        }
    }

    pub(super) fn index_constant(&mut self, id: ValueId) {
        if let Some(constant) = &self.graph.value(id).constant {
            self.tables.constants.entry(hash_constant(constant)).or_insert(id);
        }
    }

    pub(super) fn index_node(&mut self, key: Key) {
        let slot = self.slot(key);
        if is_repeatable(slot.node.op) && self.twin(key).is_none() {
            self.tables.nodes.insert((slot.scope, hash_node(&slot.node)), key);
        }
        let Some(output) = self.slot(key).node.output(0) else { return };
        let Slot { scope, position, .. } = *self.slot(key);
        if let Some(elements) = self.sizes(output)
            && let Some(dtype) = self.typing.dtype(output)
            && let Some(shape) = self.typing.shape(output)
        {
            let sizes = Sizes { scope, dtype, shape: shape.to_vec(), elements };
            if self.held_sizes(&sizes).is_none_or(|held| self.position_of(held) > position) {
                self.tables.sizes.insert(sizes, output);
            }
        }
    }

    /// The elements of a small integer tensor, as formulas.
    pub fn sizes(&self, id: ValueId) -> Option<Vec<Dim>> {
        if !matches!(self.typing.dtype(id)?, DType::I32 | DType::I64) {
            return None;
        }
        self.typing.known(id)?.iter().map(Known::dim).collect()
    }

    /// The first value that holds this constant.
    pub fn equal_constant(&self, constant: &Constant) -> Option<ValueId> {
        let id = *self.tables.constants.get(&hash_constant(constant))?;
        (self.graph.value(id).constant.as_ref() == Some(constant)).then_some(id)
    }

    /// Another node of the same scope that computes the same.
    pub fn twin(&self, key: Key) -> Option<Key> {
        let slot = self.slot(key);
        let other = *self.tables.nodes.get(&(slot.scope, hash_node(&slot.node)))?;
        let twin = self.slot(other);
        let is_twin = other != key && twin.is_alive && twin.scope == slot.scope;
        (is_twin && is_same_node(&slot.node, &twin.node)).then_some(other)
    }

    fn held_sizes(&self, sizes: &Sizes) -> Option<ValueId> {
        let id = *self.tables.sizes.get(sizes)?;
        let links = self.links(id);
        (links.is_used() && self.is_alive(links.producer?)).then_some(id)
    }

    /// A value that holds these sizes and is computed before `key`.
    pub fn earlier_sizes(
        &self,
        key: Key,
        dtype: DType,
        shape: &[Dim],
        elements: &[Dim],
    ) -> Option<ValueId> {
        let slot = self.slot(key);
        let (shape, elements) = (shape.to_vec(), elements.to_vec());
        let held = self.held_sizes(&Sizes { scope: slot.scope, dtype, shape, elements })?;
        (self.position_of(held) < slot.position).then_some(held)
    }

    pub fn input_axis(&self, dim: &Dim) -> Option<(ValueId, usize)> {
        self.tables.input_axes.get(dim).copied()
    }
}

/// Agrees with the equality of constants, and reads no weight.
fn hash_constant(constant: &Constant) -> u64 {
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
