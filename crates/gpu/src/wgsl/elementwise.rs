//! The skeletons that need no loop: maps and scatters.

use tensorscope_graph::Scalar;
use tensorscope_plan::{ExprId, Piece, Store, Substitution, device_compute_type};
use tensorscope_prim::{BinaryOp, ComputeType, ReduceOp};

use super::buffers::GuardedStore;
use super::cooperative::Launch;
use super::writer::Writer;
use super::{Variant, scalar};

impl Writer<'_> {
    pub(super) fn written(
        &mut self,
        store: Store,
        at: &mut Substitution,
        guard: ExprId,
    ) -> GuardedStore {
        let [position, value] = [store.position, store.value].map(|x| self.exprs.substitute(x, at));
        GuardedStore { position, value, guard }
    }

    pub(super) fn elementwise(&mut self, pieces: &[Piece], variant: &Variant) -> Launch {
        let sizes = pieces.iter().map(|piece| {
            let count = self.exprs.count(&piece.axes);
            let width = if count.is_multiple_of(variant.tile[1]) { variant.tile[1] } else { 1 };
            (count / width, width)
        });
        let sizes: Vec<(u64, u64)> = sizes.collect();
        self.share(sizes.iter().map(|(items, _)| items).sum(), variant, |w, team| {
            let mut start = 0;
            for (piece, (items, width)) in pieces.iter().zip(sizes) {
                let own = w.exprs.sum([(team.item, 1)], -start);
                let zero = w.exprs.int(0);
                let (from, to) =
                    (w.exprs.binary(BinaryOp::Le, zero, own), w.exprs.below(own, items));
                let is_own = w.both(from, to);
                w.when(is_own, |w| {
                    let own = w.value(own);
                    let item = w.index_for(items, own);
                    let points = w.run_of(item, width, items * width);
                    let writes = points.into_iter().map(|point| {
                        let mut at = w.placed(&Substitution::default(), &piece.axes, point.index);
                        w.written(piece.store, &mut at, point.guard)
                    });
                    let writes: Vec<GuardedStore> = writes.collect();
                    w.store(&writes);
                });
                start += items as i64;
            }
        })
    }

    pub(super) fn scatter(
        &mut self,
        piece: &Piece,
        combine: Option<ReduceOp>,
        variant: &Variant,
    ) -> Launch {
        self.share(self.exprs.count(&piece.axes), variant, |w, team| {
            let mut at = w.placed(&Substitution::default(), &piece.axes, team.item);
            let mut write = w.written(piece.store, &mut at, team.is_active);
            let zero = w.exprs.constant(Scalar::Int(0), ComputeType::Int);
            write.guard = w.exprs.binary(BinaryOp::Le, zero, write.position);
            match combine {
                Some(op) => w.when(write.guard, |w| w.combine_into_output(op, write)),
                None => w.store(&[write]),
            }
        })
    }

    /// WGSL has no atomic arithmetic on floats, so every type retries an exchange.
    fn combine_into_output(&mut self, op: ReduceOp, write: GuardedStore) {
        self.buffers.output_is_atomic = true;
        let dtype = self.buffers.output().dtype;
        let (compute_type, position) = (device_compute_type(dtype), self.value(write.position));
        self.value(write.value);
        let seen = self.variable("seen", format_args!("atomicLoad(&output[{position}])"));
        self.block("loop", |w| {
            let old = match compute_type {
                ComputeType::Bool => w.expr_for(compute_type, format_args!("{seen} != 0u")),
                _ => w.expr_for(
                    compute_type,
                    format_args!("bitcast<{}>({seen})", scalar::type_of(compute_type)),
                ),
            };
            let new = w.exprs.binary(op.binary(), old, write.value);
            let new = w.wrapped(new);
            let new = w.as_word(new);
            let new = w.value(new);
            let exchange = format!(
                "atomicCompareExchangeWeak(&output[{position}], {seen}, bitcast<u32>({new}))"
            );
            let outcome = w.snapshot(exchange);
            w.line(format_args!("if {outcome}.exchanged {{ break; }}"));
            w.line(format_args!("{seen} = {outcome}.old_value;"));
        });
    }

    /// An accumulated value as the output's type holds it. Floats keep their precision.
    pub(super) fn wrapped(&mut self, value: ExprId) -> ExprId {
        let dtype = self.buffers.output().dtype;
        if dtype.is_float() { value } else { self.exprs.cast(dtype, value) }
    }
}
