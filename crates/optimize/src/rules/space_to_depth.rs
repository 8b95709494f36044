//! Pixels moved into channels before a convolution, as in YOLO's Focus layer.

use super::padding::{has_explicit_pads, is_dilated};
use super::prelude::*;
use super::slices::cuts;

pub(super) const RULES: &[Rule] = &[Rule {
    name: "fold-space-to-depth",
    pass: Pass::Fusion,
    summary: "Turns strided slices that are joined for a Conv into one Conv with a larger window.",
    targets: EXPORT_AND_KERNELS,
    stage: Stage::Combine,
    roots: &[Op::Conv],
    apply: fold_space_to_depth,
}];

const MAX_BLOCK: i64 = 4;

/// The image of which `value` is every `block`th row and column, and its place in a block.
fn phase_of(mut value: ValueRef, block: i64) -> Option<(ValueRef, i64)> {
    let mut offsets = [None; 2];
    while offsets.contains(&None) {
        let slice = value.made_by(Op::Slice)?;
        value = slice.input(0)?;
        for [axis, start, end, step] in cuts(slice).filter(|cuts| !cuts.is_empty())? {
            let extent = value.extent(axis as usize).unwrap_or(i32::MAX.into());
            require(step == block && (0..block).contains(&start) && end >= extent)?;
            let offset = offsets.get_mut((axis as usize).checked_sub(2)?)?;
            require(offset.replace(start).is_none())?;
        }
    }
    Some((value, offsets[0]? * block + offsets[1]?))
}

fn fold_space_to_depth(node: NodeRef) -> Outcome {
    let concat = node.input(0)?.made_once_by(Op::Concat).filter(|it| it.axis(0) == Some(1))?;
    let block = (2..=MAX_BLOCK).find(|block| (block * block) as usize == concat.inputs.len())?;
    let parts: Vec<_> = concat.operands().map(|x| phase_of(x, block)).collect::<Option<_>>()?;
    let image = parts[0].0;
    let part_at = |phase| Some(parts.iter().position(|&part| part == (image, phase))? as i64);
    let order: Vec<i64> = (0..block * block).map(part_at).collect::<Option<_>>()?;

    let weight = node.input(1).filter(|weight| weight.rank() == Some(4))?;
    let is_plain =
        node.attrs.int("group").unwrap_or(1) == 1 && !is_dilated(node) && has_explicit_pads(node);
    if !is_plain || !weight.is_own_weight() {
        return decline("it has groups, dilations or auto_pad, or its weight cannot be rearranged");
    }
    let (filters, channels) = (weight.extent(0)?, image.extent(1)?);
    let (height, width) = (weight.extent(2)?, weight.extent(3)?);
    let window = [height.checked_mul(block)?, width.checked_mul(block)?];

    let mut patch = Patch::at(node);
    let inputs = [patch.reshape(weight.id, &[filters, block * block, -1]), patch.ints(&order)];
    let sorted = patch.op_with(Op::Gather, &inputs, Attrs::default().with("axis", 1));
    let apart = patch.reshape(sorted, &[filters, block, block, channels, height, width]);
    let interleaved = patch.transpose(apart, &[0, 3, 4, 1, 5, 2]);
    let weight = patch.reshape(interleaved, &[filters, channels, window[0], window[1]]);
    let scaled = |name, default: &[i64]| -> Vec<i64> {
        node.attrs.ints(name).unwrap_or(default).iter().map(|n| n.saturating_mul(block)).collect()
    };
    let result = patch.vary(node, |conv| {
        set_operand(conv, 0, image.id);
        set_operand(conv, 1, weight);
        conv.attrs.remove("auto_pad");
        conv.attrs.set("kernel_shape", &window[..]);
        conv.attrs.set("strides", scaled("strides", &[1; 2]));
        conv.attrs.set("pads", scaled("pads", &[0; 4]));
    });
    patch.finish(result)
}
