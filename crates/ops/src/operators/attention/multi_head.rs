//! ONNX Runtime's Attention, QAttention and MultiHeadAttention.

use super::{Attended, Heads, Mask, appended, cut_heads, merge_heads, split_heads};
use crate::operators::matmul::matmul;
use crate::operators::prelude::*;
use crate::operators::quantized_product::{integer_matmul, parameter, to_real};

/// Whether a padding mask, in any of its forms, keeps the key at `i`.
fn keeps(mask: &Val, batch: &Dim, past: &Dim, i: &[Expr]) -> Expr {
    match &*mask.shape {
        // The ends of the sequences, and then their starts.
        [count] if *count == batch * 2 => {
            i[3].lt(mask.at([&i[0]])) & i[3].ge(mask.at([&i[0] + batch]))
        }
        [_] => i[3].lt(mask.at([&i[0]])),
        [_, _] => mask.at_broadcast(&[i[0].clone(), i[3].clone()]).gt(0),
        [_, _, _] => mask.at([&i[0], &i[2], &i[3]]).gt(0),
        _ => mask.at([&i[0], &0.into(), &(&i[2] + past), &i[3]]).gt(0),
    }
}

/// Attends under a padding mask, a bias and the node's `unidirectional`. `past` counts cached keys.
fn attend(
    b: &mut Lowering,
    heads: &Heads,
    past: &Dim,
    mask: Option<Val>,
    bias: Option<Val>,
) -> Result<Attended> {
    let attrs = attrs::MultiHeadAttention::of(b.node);
    if attrs.do_rotary() {
        b.cannot_run("attention with its own rotary embedding")?;
    }
    if let Some(bias) = &bias {
        b.require_broadcast(bias, &heads.score_shape(), "the attention bias")?;
    }
    let is_causal = attrs.unidirectional() && heads.query.shape[2] != 1;
    let penalty = attrs.mask_filter_value();
    heads.attend(b, f32::MIN, |i| {
        let padding = mask
            .iter()
            .map(|mask| keeps(mask, &heads.query.shape[0], past, i).select(0.0, penalty));
        let addends = padding.chain(bias.iter().map(|bias| bias.at_broadcast(i))).collect();
        Mask { addends, visible: if is_causal { i[3].le(&i[2] + past) } else { true.into() } }
    })
}

fn refuse_shared_buffer(is_shared: bool) -> Result<()> {
    if is_shared {
        Err(unsupported("a cache that is updated in place is not supported"))
    } else {
        Ok(())
    }
}

pub(super) fn projecting(b: &mut Lowering) -> Result<Outputs> {
    let (x, weights) = (b.input(0)?, b.input(1)?);
    let product = matmul(b, widened(x.dtype), &x, &weights)?;
    let projected = match b.optional(2) {
        Some(bias) => b.zip(x.dtype, [&product, &bias], |[product, bias]| product + bias)?,
        None => b.cast(&product, x.dtype),
    };
    from_projection(b, &projected, b.optional(3), b.optional(4), b.optional(5))
}

pub(super) fn quantized(b: &mut Lowering) -> Result<Outputs> {
    let sum = integer_matmul(b, [0, 6], [1, 7])?;
    let scales = [parameter(b, 3, 0)?, parameter(b, 4, 0)?];
    let projected = to_real(b, &sum, &scales, b.optional(2))?;
    from_projection(b, &projected, b.optional(5), b.optional(8), None)
}

/// `projected` has the queries, keys and values side by side. `past` has keys, then values.
fn from_projection(
    b: &mut Lowering,
    projected: &Val,
    mask: Option<Val>,
    past: Option<Val>,
    bias: Option<Val>,
) -> Result<Outputs> {
    let attrs = attrs::MultiHeadAttention::of(b.node);
    refuse_shared_buffer(attrs.past_present_share_buffer())?;
    let [_, _, columns] = projected.dims("the input")?;
    let count = attrs.num_heads()?;
    let widths = match attrs.qkv_hidden_sizes() {
        &[query, key, value] => [query, key, value].map(Dim::from),
        _ => [(); 3].map(|()| columns.floor_div(3)),
    };
    b.unify(
        &columns,
        &(&widths[0] + &widths[1] + &widths[2]),
        "the weights' columns and the hidden sizes",
    )?;
    let earlier = past.as_ref().map(|past| past.dims::<5>("the past")).transpose()?;
    let mut part = |k: usize| {
        let first = widths[..k].iter().fold(Dim::ZERO, |sum, width| sum + width);
        let new =
            cut_heads(b, projected, &first, count, &share(&widths[k], &count.into(), "columns")?)?;
        let cached = past.as_ref().filter(|_| k > 0);
        let cached = cached.map(|past| {
            b.map(past.dtype, &past.shape[1..], |i| past.at(inserted(i, 0, k as i64 - 1)))
        });
        appended(b, cached, new)
    };
    let heads = Heads { query: part(0)?, key: part(1)?, value: part(2)? };
    let earlier = earlier.map_or(Dim::ZERO, |shape| shape[3].clone());
    let output = attend(b, &heads, &earlier, mask, bias)?.output;
    let present = b.wants(1).then(|| b.stack(&[heads.key, heads.value], 0)).transpose()?;
    Ok([Some(merge_heads(b, &output)?), present].into())
}

/// The query, key or value (`k` from 0 to 2), from its own input or from a packed one.
fn operand_heads(b: &mut Lowering, k: usize) -> Result<Val> {
    let is_packed = |x: &Val| x.rank() == 5;
    let packed = (0..=k.min(1)).find_map(|at| Some((b.optional(at).filter(is_packed)?, k - at)));
    let Some((packed, slot)) = packed else {
        return split_heads(b, &b.input(k)?, attrs::MultiHeadAttention::of(b.node).num_heads());
    };
    let [batch, length, heads, _, size] = packed.dims("a packed input")?;
    Ok(b.map(packed.dtype, &[batch, heads, length, size], |i| {
        packed.at([&i[0], &i[2], &i[1], &(slot as i64).into(), &i[3]])
    }))
}

pub(super) fn multi_head(b: &mut Lowering) -> Result<Outputs> {
    refuse_shared_buffer(b.optional(8).is_some())?;
    let mut first = Dim::ZERO;
    let mut part = |k: usize| {
        let mut new = operand_heads(b, k)?;
        // Keys and values that come as heads are a cross-attention cache, which has its bias.
        if let Some(bias) = b.optional(3).filter(|_| b.optional(k).is_none_or(|x| x.rank() != 4)) {
            new = b.map(new.dtype, &new.shape, |i| {
                new.at(i) + bias.at([&i[1] * &new.shape[3] + &i[3] + &first])
            });
        }
        first = &first + &new.shape[1] * &new.shape[3];
        appended(b, b.optional(5 + k).filter(|_| k > 0), new)
    };
    let heads = Heads { query: part(0)?, key: part(1)?, value: part(2)? };
    let earlier = b.optional(6).map_or(Dim::ZERO, |past| past.shape[2].clone());
    let Attended { output, scores, .. } =
        attend(b, &heads, &earlier, b.optional(4), b.optional(5))?;
    let scores = b.wants(3).then(|| b.cast(&scores, output.dtype));
    Ok([Some(merge_heads(b, &output)?), Some(heads.key), Some(heads.value), scores].into())
}
