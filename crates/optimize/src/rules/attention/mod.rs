//! Scaled dot-product attention, and what the Attention operator can take over around it.

mod heads;
mod pattern;

use tensorscope_graph::Node;

use super::prelude::*;
use super::sizes::size_list;
use super::transposes::permuted;
use pattern::{Mask, Pattern};

const SINCE: u32 = 23;

pub(super) const RULES: &[Rule] = &[
    Rule {
        name: "recognize-attention",
        pass: Pass::Fusion,
        summary: "Turns softmax(Q K * scale + mask) V into Attention.",
        targets: EXPORT_AND_KERNELS,
        stage: Stage::Recognize,
        roots: &[Op::MatMul, Op::Einsum],
        apply: recognize_attention,
    },
    Rule {
        name: "attention-shares-heads",
        pass: Pass::Fusion,
        summary: "Lets Attention share key and value heads in place of repeating them.",
        targets: EXPORT_AND_KERNELS,
        stage: Stage::Recognize,
        roots: &[Op::Attention],
        apply: heads::share_heads,
    },
    Rule {
        name: "attention-extends-cache",
        pass: Pass::Fusion,
        summary: "Lets Attention append to the key and value cache.",
        targets: EXPORT_ONLY,
        stage: Stage::Combine,
        roots: &[Op::Attention],
        apply: heads::extend_cache,
    },
    Rule {
        name: "attention-splits-heads",
        pass: Pass::Fusion,
        summary: "Lets Attention and RotaryEmbedding split and join the heads themselves.",
        targets: EXPORT_ONLY,
        stage: Stage::Combine,
        roots: &[Op::Attention],
        apply: heads::split_heads,
    },
];

fn recognize_attention(node: NodeRef) -> Outcome {
    let pattern = Pattern::ending_at(node)?;
    if let Some(reason) = node.refusal(Op::Attention, SINCE) {
        return decline(reason);
    }
    if let Some(reason) = pattern.obstacle(node.quirks()) {
        return decline(reason);
    }
    let mut patch = Patch::at(node);
    let operands = [&pattern.query, &pattern.key, &pattern.value];
    let inputs = operands.map(|operand| permuted(&mut patch, operand.value, &operand.perm));
    let mut attention = Node::new(Op::Attention, patch.opset().max(SINCE), &inputs, &[]);
    attention.attrs.set("scale", pattern.scale as f32);
    if pattern.scores.rank()? == 3 {
        attention.attrs.set("q_num_heads", 1);
        attention.attrs.set("kv_num_heads", 1);
    }
    if !pattern.masks.is_empty() {
        attention.inputs.push(Some(additive_mask(&mut patch, &pattern)?));
        if node.quirks().attention_can_keep_masked_rows && !pattern.zeroes_blind_rows {
            attention.attrs.set(tensorscope_ops::attrs::KEEPS_MASKED_ROWS, 1);
        }
    }
    let attended = patch.add(attention, 1, None)[0];
    let result = patch.transpose(attended, &pattern.result_perm);
    patch.finish(result)
}

/// One term that does what the masks do, in a shape that Attention takes.
fn additive_mask(patch: &mut Patch, pattern: &Pattern) -> Option<ValueId> {
    let (dtype, scores) = (pattern.scores.dtype()?, pattern.scores.shape()?);
    let (mut sum, mut shape) = (None, Vec::new());
    for mask in &pattern.masks {
        let (masked, source) = match *mask {
            Mask::Added(term) => {
                (sum.map_or(term.id, |sum| patch.op(Op::Add, &[sum, term.id])), term)
            }
            // The filler replaces the earlier masks too, which shows where a whole row is filled.
            Mask::Chosen { condition, keeps_if, filler } => {
                let kept = sum.unwrap_or_else(|| patch.scalar(dtype, 0.0));
                let filler = patch.scalar(dtype, filler);
                let [a, b] = if keeps_if { [kept, filler] } else { [filler, kept] };
                (patch.op_since(9, Op::Where, &[condition.id, a, b], Attrs::default()), condition)
            }
        };
        sum = Some(masked);
        shape = broadcast(&shape, source.shape()?)?;
    }
    let mut mask = sum?;
    let quirks = patch.root.quirks();
    // The next float up behaves as the lowest did under Softmax.
    if dtype == DType::F32 && quirks.attention_takes_lowest_float_for_infinity {
        let almost_one = patch.scalar(dtype, 1f32.next_down().into());
        mask = patch.op(Op::Mul, &[mask, almost_one]);
    }
    // A mask with too few keys is padded, not repeated.
    let grid = &scores[scores.len() - 2..];
    let has = |axis: usize| shape.iter().rev().nth(1 - axis) == Some(&grid[axis]);
    let needs =
        [!has(0) && (quirks.attention_needs_mask_for_each_query || shape.len() < 2), !has(1)];
    if needs.contains(&true) {
        let sizes = [0, 1].map(|axis| if needs[axis] { grid[axis].clone() } else { Dim::ONE });
        let sizes = size_list(patch, &sizes, &[pattern.query.value, pattern.key.value])?;
        mask = patch.op_since(8, Op::Expand, &[mask, sizes], Attrs::default());
    }
    if scores.len() == 3 && shape.len() == 3 {
        mask = patch.on_axes(Op::Unsqueeze, mask, &[1]);
    }
    Some(mask)
}

fn broadcast(a: &[Dim], b: &[Dim]) -> Option<Vec<Dim>> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let padded = std::iter::repeat_n(&Dim::ONE, long.len() - short.len()).chain(short);
    long.iter().zip(padded).map(|(a, b)| a.broadcast(b)).collect()
}
