//! Work on the heads and the cache that Attention can do itself.

use crate::rules::prelude::*;
use crate::rules::reshapes::before_reshape;

/// From (batch, sequence, heads, width) to (batch, heads, sequence, width), and back.
const SWAP: [usize; 4] = [0, 2, 1, 3];

/// Queries, keys and values, if they have an axis of heads.
fn operands(attention: NodeRef) -> Option<[ValueRef; 3]> {
    let [q, k, v] =
        [0, 1, 2].map(|position| attention.input(position).filter(|x| x.rank() == Some(4)));
    Some([q?, k?, v?])
}

/// The `[batch, heads, 1, sequence, width]` tensor whose heads `value` repeats.
fn repeated(value: ValueRef) -> Option<ValueRef> {
    let expanded = value.made_once_by(Op::Reshape)?.input(0)?;
    let source = expanded.made_by(Op::Expand)?.input(0)?;
    let ([batch, heads, one, rest @ ..], wide) = (source.shape()?, expanded.shape()?) else {
        return None;
    };
    let [same_batch, _, same_rest @ ..] = value.shape()? else { return None };
    let is_kept = wide.len() == 5 && wide[0] == *batch && wide[1] == *heads && wide[3..] == *rest;
    (is_kept && *one == 1 && batch == same_batch && rest == same_rest).then_some(source)
}

pub(super) fn share_heads(node: NodeRef) -> Outcome {
    let [_, key, value] =
        operands(node).filter(|_| node.inputs.len() <= 4 && node.outputs.len() == 1)?;
    let sources = [repeated(key)?, repeated(value)?];
    require(sources[0].extent(1)? == sources[1].extent(1)?)?;
    let mut patch = Patch::at(node);
    let [key, value] = sources.map(|source| patch.on_axes(Op::Squeeze, source.id, &[2]));
    let result = patch.vary(node, |attention| {
        set_operand(attention, 1, key);
        set_operand(attention, 2, value);
        attention.attrs.remove("kv_num_heads");
        attention.attrs.remove("q_num_heads");
    });
    patch.finish(result)
}

pub(super) fn extend_cache(node: NodeRef) -> Outcome {
    let [_, keys, values] =
        operands(node).filter(|_| node.inputs.len() <= 4 && node.outputs.len() == 1)?;
    // With a cache, causal masks and windows are aligned differently.
    require(node.attrs.iter().all(|(name, _)| name == "scale"))?;
    fn appended(all: ValueRef) -> Option<(ValueRef, ValueRef)> {
        all.made_by(Op::Concat)
            .filter(|concat| all.use_count() == 1 && concat.axis(0) == Some(2))?
            .pair()
    }
    let ((past_keys, new_keys), (past_values, new_values)) = (appended(keys)?, appended(values)?);
    require(new_keys.shape()?.get(2) == new_values.shape()?.get(2))?;
    let mut attention = (*node).clone();
    for (position, operand) in [(1, new_keys), (2, new_values), (4, past_keys), (5, past_values)] {
        set_operand(&mut attention, position, operand.id);
    }
    let mut patch = Patch::at(node);
    for (old, new) in
        [node.output(0)?, keys, values].into_iter().zip(patch.add(attention, 3, Some(node)))
    {
        patch.replace(old, new);
    }
    patch.done()
}

/// `value` as (batch, sequence, heads * width), if that is what it was made from.
fn joined(patch: &mut Patch, value: ValueRef, may_rotate: bool) -> Option<ValueId> {
    let (heads, width) = (value.extent(1)?, value.extent(3)?);
    if let Some(rotary) = value.made_once_by(Op::RotaryEmbedding).filter(|_| may_rotate) {
        let x = joined(patch, rotary.input(0)?, false)?;
        return Some(patch.vary(rotary, |rotary| {
            set_operand(rotary, 0, x);
            rotary.attrs.set("num_heads", heads);
        }));
    }
    let (transpose, shape) = (value.made_once_by(Op::Transpose)?, value.shape()?);
    // An axis of extent 1, such as a bound batch, may come from anywhere.
    let perm = transpose.perm()?;
    require(SWAP.iter().filter(|&&axis| shape[axis] != 1).map(|&axis| perm.get(axis)).is_sorted())?;
    let source = before_reshape(transpose.input(0)?)?;
    let flat = [shape[0].clone(), shape[2].clone(), Dim::from(heads) * width];
    patch.reshape_to(source.id, source.shape()?, &flat)
}

pub(super) fn split_heads(node: NodeRef) -> Outcome {
    let [query, key, value] = operands(node)?;
    let result = node.output(0)?;
    let transpose = result
        .sole_reader()
        .filter(|t| t.op == Op::Transpose && t.perm().is_some_and(|p| p == SWAP))?;
    let (heads, width) = (result.extent(1)?, result.extent(3)?);
    require(heads > 0 && width > 0)?;
    let (mut patch, mut attention) = (Patch::at(node), (*node).clone());
    for (position, operand) in [query, key, value].into_iter().enumerate() {
        set_operand(&mut attention, position, joined(&mut patch, operand, true)?);
    }
    attention.attrs.set("q_num_heads", heads);
    attention.attrs.set("kv_num_heads", key.extent(1)?);
    let results = patch.add(attention, node.outputs.len(), Some(node));
    let split = patch.reshape(results[0], &[0, 0, heads, width]);
    patch.replace(transpose.output(0)?, split);
    for (position, &new) in results.iter().enumerate().skip(1) {
        patch.replace(node.output(position)?, new);
    }
    patch.done()
}
