//! Pixels moved into channels before a convolution, as in YOLO's Focus layer.

use super::prelude::*;
use super::slices::{Cut, cuts};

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

/// ```text
/// conv(concat(x[0::2, 0::2], x[1::2, 0::2], x[0::2, 1::2], x[1::2, 1::2]), weight)
/// ```
///
/// The slices may come in any order, and a block may be larger.
static CONV_OF_PHASES: Pattern = Pattern::new("Conv(phases = once Concat(), weight)");

/// Every `block`th row and column of an image.
#[derive(Clone, Copy, PartialEq)]
struct Phase<'a> {
    image: ValueRef<'a>,
    /// Its place in a block, counted row by row.
    place: i64,
}

impl<'a> Phase<'a> {
    /// One Slice may cut both axes, or two may cut one each.
    fn of(mut value: ValueRef<'a>, block: i64) -> Option<Phase<'a>> {
        let mut offsets = [None; 2];
        while offsets.contains(&None) {
            let slice = value.made_by(Op::Slice)?;
            value = slice.input(0)?;
            for Cut { axis, start, end, step } in cuts(slice).filter(|cuts| !cuts.is_empty())? {
                let extent = value.extent(axis).unwrap_or(i32::MAX.into());
                require(step == block && (0..block).contains(&start) && end >= extent)?;
                let offset = offsets.get_mut(axis.checked_sub(2)?)?;
                require(offset.replace(start).is_none())?;
            }
        }
        Some(Phase { image: value, place: offsets[0]? * block + offsets[1]? })
    }
}

fn fold_space_to_depth(node: NodeRef) -> Outcome {
    let found = CONV_OF_PHASES.at(node)?;
    let concat = found.node("phases").filter(|concat| concat.axis() == Some(1))?;
    let weight = found.value("weight").filter(|weight| weight.rank() == Some(4))?;
    let block = (2..=MAX_BLOCK).find(|block| (block * block) as usize == concat.inputs.len())?;
    let phases: Vec<_> = concat.operands().map(|x| Phase::of(x, block)).collect::<Option<_>>()?;
    let image = phases.first()?.image;
    let mut order = Vec::new();
    for place in 0..block * block {
        order.push(phases.iter().position(|&phase| phase == Phase { image, place })? as i64);
    }

    let window = attrs::Window::of(&node);
    let has_groups = attrs::Conv::of(&node).group().ok() != Some(1);
    if has_groups || window.is_dilated() || window.auto_pad().is_same() || !weight.is_own_weight() {
        return decline("it has groups, dilations or auto_pad, or its weight cannot be rearranged");
    }
    let lists = window.lists(2).ok()?;
    let filters = weight.extent(0)?;
    let channels = image.extent(1)?;
    let height = weight.extent(2)?;
    let width = weight.extent(3)?;
    let kernel = [height.checked_mul(block)?, width.checked_mul(block)?];

    let mut patch = Patch::at(node);
    let inputs = [patch.reshape(weight.id, &[filters, block * block, -1]), patch.ints(&order)];
    let sorted = patch.op_with(Op::Gather, &inputs, Attrs::default().with("axis", 1));
    let apart = patch.reshape(sorted, &[filters, block, block, channels, height, width]);
    let interleaved = patch.transpose(apart, &[0, 3, 4, 1, 5, 2]);
    let weight = patch.reshape(interleaved, &[filters, channels, kernel[0], kernel[1]]);
    let result = patch.vary(node, |conv| {
        set_operand(conv, 0, image.id);
        set_operand(conv, 1, weight);
        conv.attrs.remove("auto_pad");
        conv.attrs.set("kernel_shape", &kernel[..]);
        conv.attrs.set("strides", in_pixels(&lists.strides, block));
        conv.attrs.set("pads", in_pixels(&lists.pads, block));
    });
    patch.finish(result)
}

fn in_pixels(blocks: &[i64], block: i64) -> Vec<i64> {
    blocks.iter().map(|count| count.saturating_mul(block)).collect()
}
