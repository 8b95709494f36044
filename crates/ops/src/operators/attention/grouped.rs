//! GroupQueryAttention, whose cache may be longer than what each batch entry has filled.

use super::rotary::Rotation;
use super::{Attended, Heads, Mask, cut_heads, merge_heads, split_heads};
use crate::operators::normalize::{scale_and_shift, standardize};
use crate::operators::prelude::*;

pub(super) fn group_query(b: &mut Lowering) -> Result<Outputs> {
    let attrs = attrs::GroupQueryAttention::of(b.node);
    if attrs.sliding_window_cache() || b.optional(12).is_some() {
        return Err(unsupported("a quantized or window-sized cache is not supported"));
    }
    let mut new = new_heads(b)?;
    let (batch, queries) = (new.query.shape[0].clone(), new.query.shape[2].clone());
    let (last_keys, total, valid) = (b.input(5)?, b.size(&b.input(6)?)?, b.optional(16));
    let last_keys = b.reshape(&last_keys, std::slice::from_ref(&batch));
    // A first prompt starts at 0 even where padding makes it longer than its length says.
    let earlier = b.map(DType::I32, &[batch], |i| {
        (last_keys.at(i) + 1 - valid.map_or(Expr::from(&queries), |valid| valid.at(i))).max(0)
    });
    new.query = prepared(b, &new.query, 14, attrs.q_norm_epsilon(), &earlier)?;
    new.key = prepared(b, &new.key, 15, attrs.k_norm_epsilon(), &earlier)?;
    let key = written(b, 3, &new.key, &earlier, &total)?;
    let heads =
        Heads { key, value: written(b, 4, &new.value, &earlier, &total)?, query: new.query };

    let bias = b.optional(10);
    let is_causal = attrs.causal();
    let window = attrs.local_window_size();
    let attended = heads.attend(b, f32::MIN, |i| {
        let behind = earlier.at([&i[0]]) + &i[2] - &i[3];
        let bounds =
            is_causal.then(|| behind.ge(0)).into_iter().chain(window.map(|size| behind.lt(size)));
        let visible = bounds.fold(i[3].le(last_keys.at([&i[0]])), |all, bound| all & bound);
        Mask { addends: bias.iter().map(|bias| bias.at_broadcast(i)).collect(), visible }
    })?;
    let output = with_sink(b, &attended);
    if b.wants(3) {
        b.cannot_run("GroupQueryAttention that gives its scores")?;
    }
    let scores = b.wants(3).then(|| b.cast(&attended.scores, output.dtype));
    Ok([Some(merge_heads(b, &output)?), Some(heads.key), Some(heads.value), scores].into())
}

/// This step's heads, from three inputs or from one that packs them.
fn new_heads(b: &mut Lowering) -> Result<Heads> {
    let x = b.input(0)?;
    let attrs = attrs::GroupQueryAttention::of(b.node);
    if let Some(key) = b.optional(1) {
        return Ok(Heads {
            query: split_heads(b, &x, attrs.num_heads())?,
            key: split_heads(b, &key, attrs.kv_num_heads())?,
            value: split_heads(b, &b.input(2)?, attrs.kv_num_heads())?,
        });
    }
    let heads = attrs.num_heads()?;
    let shared = attrs.kv_num_heads()?;
    let [_, _, width] = x.dims("the packed input")?;
    let size = share(&width, &(Dim::from(shared) * 2 + heads), "columns")?;
    Ok(Heads {
        query: cut_heads(b, &x, &Dim::ZERO, heads, &size)?,
        key: cut_heads(b, &x, &(&size * heads), shared, &size)?,
        value: cut_heads(b, &x, &(&size * heads + &size * shared), shared, &size)?,
    })
}

/// Queries or keys, normalized by the weight at `position` and rotated, where the node says so.
fn prepared(
    b: &mut Lowering,
    x: &Val,
    position: usize,
    epsilon: Option<f32>,
    earlier: &Val,
) -> Result<Val> {
    let attrs = attrs::GroupQueryAttention::of(b.node);
    let mut x = x.clone();
    if let Some(weight) = b.optional(position) {
        let epsilon = epsilon.unwrap_or(attrs.qk_norm_epsilon());
        let standard = standardize(b, &x, &[3], epsilon, false).value;
        x = scale_and_shift(b, x.dtype, &standard, &weight, None)?;
    }
    if !attrs.do_rotary() {
        return Ok(x);
    }
    let positions = b.optional(9);
    Rotation::read(b, 7, attrs.rotary_interleaved())?.apply(b, &x, |i| match &positions {
        Some(positions) => vec![positions.at_broadcast(&[i[0].clone(), i[2].clone()])],
        None => vec![earlier.at([&i[0]]) + &i[2]],
    })
}

/// The cache at input `position`, grown to `total` if it is shorter, with `new` after `earlier`.
fn written(
    b: &mut Lowering,
    position: usize,
    new: &Val,
    earlier: &Val,
    total: &Dim,
) -> Result<Val> {
    let past = b.optional(position);
    let mut length = total.clone();
    if let Some(past) = &past {
        length = total.greatest(&past.dims::<4>("the past")?[2]);
        let (held, added) = (without(&past.shape, &[2]), without(&new.shape, &[2]));
        b.unify_shapes(&held, &added, "the cached heads and the new ones")?;
    }
    Ok(b.map(new.dtype, &replaced(&new.shape, 2, length), |i| {
        let offset = &i[2] - earlier.at([&i[0]]);
        let fresh = offset.within(&new.shape[2]).select(new.at_with(i, 2, &offset), 0);
        past.into_iter().fold(fresh, |fresh, past| offset.lt(0).select(past.at(i), fresh))
    }))
}

/// A sink adds a term to the softmax's denominator, which scales the whole row of the output.
fn with_sink(b: &mut Lowering, Attended { scores, output, .. }: &Attended) -> Val {
    let sinks = b.optional(11);
    if sinks.is_none() && attrs::GroupQueryAttention::of(b.node).smooth_softmax() != 1 {
        return output.clone();
    }
    let odds = b.reduce_axes(ReduceOp::Sum, scores.dtype, &scores.shape, &[3], |i| {
        sinks.into_iter().fold(scores.at(i), |score, sinks| score - sinks.at([&i[1]])).min(60).exp()
    });
    b.map(output.dtype, &output.shape, |i| {
        output.at(i) * (odds.at_broadcast(i) / (odds.at_broadcast(i) + 1))
    })
}
