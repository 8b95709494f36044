//! Scatters. A work item is one update, and belongs to one invocation.
//!
//! ```text
//! updates    a   b   c   d
//! position   2   0   2  -1        -1 is out of range, and is dropped
//! output   | b |   |a,c|   |      with a reduction, a and c are combined atomically
//! ```

use tensorscope_plan::{Piece, device_compute_type};
use tensorscope_prim::{ComputeType, ReduceOp};

use super::cooperative::Launch;
use super::scalar;
use super::store::GuardedStore;
use super::variant::Variant;
use super::writer::Writer;

impl Writer<'_> {
    pub fn scatter(
        &mut self,
        piece: &Piece,
        combine: Option<ReduceOp>,
        variant: &Variant,
    ) -> Launch {
        self.distribute(self.exprs.count(&piece.axes), variant, |w, group| {
            let mut at = w.axes_at(&piece.axes, group.item);
            let mut store = w.store_at(piece.store, &mut at, group.is_active);
            store.guard = w.exprs.non_negative(store.position);
            match combine {
                Some(op) => w.when(store.guard, |w| w.combine_atomically(op, store)),
                None => w.write_stores(&[store]),
            }
        })
    }

    /// WGSL has no atomic arithmetic on floats, so every type uses a compare-and-swap loop.
    fn combine_atomically(&mut self, op: ReduceOp, store: GuardedStore) {
        self.bindings.output_is_atomic = true;
        let compute_type = device_compute_type(self.bindings.output().dtype);
        let position = self.value(store.position);
        self.value(store.value);
        let seen = self.variable("seen", format_args!("atomicLoad(&output[{position}])"));
        self.block("loop", |w| {
            let old = match compute_type {
                ComputeType::Bool => format!("{seen} != 0u"),
                _ => format!("bitcast<{}>({seen})", scalar::type_of(compute_type)),
            };
            let old = w.expr_for(compute_type, old);
            let new = w.exprs.binary(op.binary(), old, store.value);
            let new = w.wrap_to_output(new);
            let new = w.as_word(new);
            let new = w.value(new);
            let outcome = w.snapshot(format_args!(
                "atomicCompareExchangeWeak(&output[{position}], {seen}, bitcast<u32>({new}))"
            ));
            w.line(format_args!("if {outcome}.exchanged {{ break; }}"));
            w.line(format_args!("{seen} = {outcome}.old_value;"));
        });
    }
}
