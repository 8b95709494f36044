//! Fusing a step into the kernels that read it.
//!
//! A step without a loop of its own is inlined: each load of its output is replaced by its body
//! (`inline`). A reduction or a contraction cannot be, so it becomes the anchor of its one reader,
//! and what the reader did becomes the epilogue (`anchor`). For that, the reader's loops must line
//! up with its elements (`alignment`).
//!
//! ```text
//!   Transpose     inlined into the loads
//!       |
//!    MatMul       the anchor                   for m, n:
//!       |                             ===>       sum = sum over k of x[k, m] * w[k, n]
//!      Add        inlined into Relu              out[m, n] = max(sum + bias[n], 0)
//!       |
//!     Relu        starts the group
//! ```

mod alignment;
mod anchor;
mod inline;
mod producer;

use tensorscope_prim::Primitive;

use super::context::Context;
use super::group::FusionGroup;
use crate::expr::{Axes, ExprId};
use crate::nest::Nest;
use alignment::Alignment;
pub(super) use producer::Declined;
use producer::Producer;

/// Fuses step `index` into all of `readers`, or into none of them.
pub(super) fn join(
    context: &Context,
    index: usize,
    readers: &mut [FusionGroup],
) -> Result<(), Declined> {
    if readers.iter().any(|reader| matches!(reader.nest, Nest::Unrunnable)) {
        return Err(Declined::NothingToGain);
    }
    let producer = Producer::new(context, index);
    if let Some(body) = inline::as_map(context, producer.step) {
        inline::check(context, &producer, &body, readers)?;
        for reader in readers {
            inline::inline(reader, &producer, &body);
        }
        return Ok(());
    }
    match (&producer.step.primitive, readers) {
        (Primitive::Reduce { .. } | Primitive::Contract { .. }, [reader]) => {
            let alignment = alignment::find(reader, producer.step)?;
            producer.check_room(reader, 1)?;
            anchor::anchor(reader, &producer, alignment);
            Ok(())
        }
        _ => Err(Declined::NothingToGain),
    }
}

/// Fuses step `index` into a new group that only copies the step's output, by `load`. Nothing is
/// checked, since the step has to be computed somewhere.
pub(super) fn join_own_copy(group: &mut FusionGroup, index: usize, load: ExprId) {
    let producer = Producer::new(group.context, index);
    group.record_own_load(load);
    match inline::as_map(group.context, producer.step) {
        Some(body) => inline::inline(group, &producer, &body),
        None => {
            let axes = group.only_piece().map_or_else(Axes::new, |piece| piece.axes.clone());
            anchor::anchor(group, &producer, Alignment::Axes(axes));
        }
    }
}
