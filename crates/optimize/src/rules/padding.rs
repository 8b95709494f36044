//! Padding that a window operator can do itself.

use super::prelude::*;

pub(super) const RULES: &[Rule] = &[Rule {
    name: "fold-padding",
    pass: Pass::Fusion,
    summary: "Folds a Pad into the pads of the convolution or pool after it.",
    targets: EXPORT_AND_KERNELS,
    stage: Stage::Combine,
    roots: &[Op::Conv, Op::AveragePool, Op::MaxPool],
    apply: fold_padding,
}];

fn fold_padding(node: NodeRef) -> Outcome {
    let pad = node.input(0)?.made_by(Op::Pad)?;
    let x = pad.input(0)?;
    let (Some(outer), Some(filler)) = (spatial_pads(pad), filler(pad)) else {
        return decline("the Pad before it is not a known, constant padding of the spatial axes");
    };
    let mut pads = node.attrs.ints("pads").map_or(vec![0; outer.len()], <[i64]>::to_vec);
    let had_pads = pads.iter().any(|&pad| pad != 0);
    require(pads.len() == outer.len() && node.given_outputs().count() == 1)?;
    pads.iter_mut().zip(outer).for_each(|(pad, outer)| *pad = pad.saturating_add(outer));

    let is_neutral = match node.op {
        Op::MaxPool => {
            filler == f64::NEG_INFINITY || filler <= 0.0 && x.made_by(Op::Relu).is_some()
        }
        Op::AveragePool => {
            filler == 0.0 && (!had_pads || node.attrs.flag("count_include_pad", false))
        }
        _ => filler == 0.0,
    };
    if !is_neutral {
        return decline("its own padding would not act like the value that the Pad fills in");
    }
    let fits_window = || {
        let window = node.attrs.ints("kernel_shape").unwrap_or_default().iter().cycle();
        !node.attrs.flag("ceil_mode", false)
            && pads.iter().zip(window).all(|(pad, size)| pad < size)
            // A dilated window can step over the whole input, and then has no maximum.
            && !(node.op == Op::MaxPool && is_dilated(node))
    };
    if !has_explicit_pads(node) || node.op != Op::Conv && !fits_window() {
        return decline("its auto_pad, ceil_mode or window does not allow the larger pads");
    }
    let mut patch = Patch::at(node);
    let result = patch.vary(node, |window| {
        set_operand(window, 0, x.id);
        window.attrs.remove("auto_pad");
        window.attrs.set("pads", pads);
        if window.op == Op::AveragePool {
            window.attrs.set("count_include_pad", 1);
        }
    });
    patch.finish(result)
}

pub(super) fn has_explicit_pads(window: NodeRef) -> bool {
    matches!(window.attrs.text("auto_pad"), None | Some("NOTSET" | "VALID" | ""))
}

pub(super) fn is_dilated(window: NodeRef) -> bool {
    window.attrs.ints("dilations").unwrap_or_default().iter().any(|&gap| gap != 1)
}

fn filler(pad: NodeRef) -> Option<f64> {
    require(pad.attrs.text("mode").is_none_or(|mode| mode == "constant"))?;
    match pad.input(2) {
        Some(value) => value.number(),
        None => Some(pad.attrs.float("value").unwrap_or(0.0).into()),
    }
}

/// The pads in a window operator's form, if they only add, and not to batch or channels.
fn spatial_pads(pad: NodeRef) -> Option<Vec<i64>> {
    let (rank, given) = (pad.input(0)?.rank()?, pad.list("pads", 1)?);
    let axes = match pad.input(3) {
        Some(axes) => normalize_axes(&axes.ints()?, rank)?,
        None => (0..rank).collect(),
    };
    require(rank > 2 && given.len() == 2 * axes.len())?;
    let mut pads = vec![0; 2 * (rank - 2)];
    for (k, &amount) in given.iter().enumerate().filter(|(_, amount)| **amount != 0) {
        let spatial = axes[k % axes.len()].checked_sub(2).filter(|_| amount > 0)?;
        pads[k / axes.len() * (rank - 2) + spatial] = amount;
    }
    Some(pads)
}
