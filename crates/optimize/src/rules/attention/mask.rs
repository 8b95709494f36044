//! The one term that the Attention operator takes in place of an attention's masks.

use super::pattern::{Attention, Mask};
use crate::rules::prelude::*;
use crate::rules::sizes::size_list;

impl<'a> Mask<'a> {
    fn shape(self) -> Option<&'a [Dim]> {
        match self {
            Mask::Added(term) => term.shape(),
            Mask::Filled { condition, .. } => condition.shape(),
        }
    }

    /// The term for this mask and the `earlier` ones together.
    fn after(self, patch: &mut Patch, earlier: Option<ValueId>, dtype: DType) -> ValueId {
        match self {
            Mask::Added(term) => earlier.map_or(term.id, |sum| patch.op(Op::Add, &[sum, term.id])),
            // The filler replaces the earlier masks too, which shows where a whole row is filled.
            Mask::Filled { condition, keeps_if, filler } => {
                let kept = earlier.unwrap_or_else(|| patch.scalar(dtype, 0.0));
                let filler = patch.scalar(dtype, filler);
                let inputs = if keeps_if {
                    [condition.id, kept, filler]
                } else {
                    [condition.id, filler, kept]
                };
                patch.op_since(9, Op::Where, &inputs, Attrs::default())
            }
        }
    }
}

/// One term that does what the masks do, in a shape that Attention takes.
pub(super) fn additive_mask(patch: &mut Patch, attention: &Attention) -> Option<ValueId> {
    let dtype = attention.scores.dtype()?;
    let mut sum = None;
    let mut shape = Vec::new();
    for mask in &attention.masks {
        sum = Some(mask.after(patch, sum, dtype));
        shape = broadcast(&shape, mask.shape()?)?;
    }
    let mut mask = sum?;
    // The next float up behaves as the lowest did under Softmax.
    if dtype == DType::F32 && patch.root.quirks().attention_takes_lowest_float_for_infinity {
        let almost_one = patch.scalar(dtype, 1f32.next_down().into());
        mask = patch.op(Op::Mul, &[mask, almost_one]);
    }
    mask = expand_over_scores(patch, mask, &shape, attention)?;
    if attention.scores.rank()? == 3 && shape.len() == 3 {
        mask = patch.on_axes(Op::Unsqueeze, mask, &[1]);
    }
    Some(mask)
}

/// Repeats a mask of this shape over the queries and the keys, where Attention would not.
fn expand_over_scores(
    patch: &mut Patch,
    mask: ValueId,
    shape: &[Dim],
    attention: &Attention,
) -> Option<ValueId> {
    let [queries, keys] = attention.scores.shape()?.last_chunk()?;
    let needs_queries = match shape {
        [.., rows, _] => rows != queries && patch.root.quirks().attention_needs_mask_for_each_query,
        _ => true,
    };
    // A mask with too few keys is padded, not repeated.
    let needs_keys = shape.last() != Some(keys);
    if !needs_queries && !needs_keys {
        return Some(mask);
    }
    let rows = if needs_queries { queries.clone() } else { Dim::ONE };
    let columns = if needs_keys { keys.clone() } else { Dim::ONE };
    let witnesses = [attention.query.tensor, attention.key.tensor];
    let sizes = size_list(patch, &[rows, columns], &witnesses)?;
    Some(patch.op_since(8, Op::Expand, &[mask, sizes], Attrs::default()))
}

fn broadcast(a: &[Dim], b: &[Dim]) -> Option<Vec<Dim>> {
    if a.len() < b.len() {
        return broadcast(b, a);
    }
    let padded = std::iter::repeat_n(&Dim::ONE, a.len() - b.len()).chain(b);
    a.iter().zip(padded).map(|(a, b)| a.broadcast(b)).collect()
}
