//! Finding an equal constant or list of sizes in constant time.

use rustc_hash::FxHashMap;
use tensorscope_graph::{Constant, DType, Dim, Node, ValueId};
use tensorscope_ops::Known;

use super::equal_nodes::{NodeTable, hash_constant};
use super::{Editor, Key, ScopeId, Slot};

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
    /// By value, which spares the rules a lookup in `constants` for each operand in each sweep.
    earlier_constants: Vec<Option<ValueId>>,
    pub nodes: NodeTable,
    sizes: FxHashMap<Sizes, ValueId>,
    /// The first graph input that has each symbolic size, with the axis.
    input_axes: FxHashMap<Dim, (ValueId, usize)>,
    /// Nodes that were folded, with their results.
    pub folds: FxHashMap<u64, (Node, Vec<Option<Constant>>)>,
}

impl Editor<'_> {
    pub(super) fn index_sources(&mut self) {
        let constants = self.graph.values.iter().filter(|value| value.constant.is_some());
        self.tables.constants.reserve(constants.count());
        self.graph.value_ids().for_each(|id| self.index_constant(id));
        for &input in &self.graph.body.inputs {
            for (axis, dim) in self.typing.shape(input).into_iter().flatten().enumerate() {
                self.tables.input_axes.entry(dim.clone()).or_insert((input, axis));
            }
        }
    }

    pub(super) fn index_constant(&mut self, id: ValueId) {
        let Some(constant) = &self.graph.value(id).constant else { return };
        let first = *self.tables.constants.entry(hash_constant(constant)).or_insert(id);
        if first != id && self.graph.value(first).constant.as_ref() == Some(constant) {
            self.tables.earlier_constants.resize(self.graph.values.len(), None);
            self.tables.earlier_constants[id.index()] = Some(first);
        }
    }

    /// Lets later nodes find the sizes that this one computes, if it is the earliest to.
    pub(super) fn index_sizes(&mut self, key: Key) {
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
    pub(super) fn equal_constant(&self, constant: &Constant) -> Option<ValueId> {
        let id = *self.tables.constants.get(&hash_constant(constant))?;
        (self.graph.value(id).constant.as_ref() == Some(constant)).then_some(id)
    }

    /// An earlier value that holds the same constant as this one.
    pub fn earlier_constant(&self, id: ValueId) -> Option<ValueId> {
        *self.tables.earlier_constants.get(id.index())?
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
