//! Storing to the output. Four aligned neighbours become one `vec4`.

use tensorscope_graph::DType;
use tensorscope_plan::{ExprId, Store, Substitution};
use tensorscope_prim::ComputeType;

use super::values::VectorSlot;
use super::writer::Writer;

/// `if guard { output[position] = value }`.
#[derive(Clone, Copy)]
pub struct GuardedStore {
    pub position: ExprId,
    pub value: ExprId,
    pub guard: ExprId,
}

impl Writer<'_> {
    /// A nest's store at one point of its loops. Nothing is written yet.
    pub fn store_at(&mut self, store: Store, at: &mut Substitution, guard: ExprId) -> GuardedStore {
        let position = self.exprs.substitute(store.position, at);
        let value = self.exprs.substitute(store.value, at);
        GuardedStore { position, value, guard }
    }

    /// Neighbours should follow one another in `stores`.
    pub fn write_stores(&mut self, stores: &[GuardedStore]) {
        let output = self.bindings.kernel.output;
        let mut stores = stores.to_vec();
        stores.retain(|store| !self.exprs.is_false(store.guard));
        let width = self.bindings.width(output);
        for group in stores.chunks(width) {
            let index = if width == 1 { Some(group[0].position) } else { self.vector_index(group) };
            let Some(index) = index else {
                self.bindings.unaligned.insert(output);
                return;
            };
            let words: Vec<ExprId> = group.iter().map(|store| self.as_word(store.value)).collect();
            let value = self.vector(&words);
            let index = self.value(index);
            self.when(group[0].guard, |w| w.line(format_args!("output[{index}] = {value};")));
        }
    }

    /// The `vec4` of the output that `group` fills, if it fills exactly one. An aligned `vec4` lies
    /// wholly inside or outside a tile's bounds, so one guard serves it.
    fn vector_index(&mut self, group: &[GuardedStore]) -> Option<ExprId> {
        let output = self.bindings.kernel.output;
        let index = self.vector_slot(output, group[0].position)?.index;
        for (component, store) in group.iter().enumerate() {
            if store.guard != group[0].guard
                || self.vector_slot(output, store.position)? != (VectorSlot { index, component })
            {
                return None;
            }
        }
        (group.len() == 4).then_some(index)
    }

    /// Storage cannot hold a `bool`, so it is stored as 0 or 1.
    pub fn as_word(&mut self, value: ExprId) -> ExprId {
        if self.exprs.compute_type(value) == ComputeType::Bool {
            self.exprs.cast(DType::U32, value)
        } else {
            value
        }
    }

    /// An accumulated integer as the output's type holds it. Floats keep their precision.
    pub fn wrap_to_output(&mut self, value: ExprId) -> ExprId {
        let dtype = self.bindings.output().dtype;
        if dtype.is_float() { value } else { self.exprs.cast(dtype, value) }
    }
}
