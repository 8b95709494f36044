//! Transposes that merge, cancel or move nothing.

mod region;

use super::prelude::*;
use region::Region;

pub(super) const RULES: &[Rule] = &[
    Rule {
        name: "merge-transposes",
        pass: Pass::Layout,
        summary: "Merges consecutive transposes, or removes both if they cancel.",
        targets: EXPORT_AND_KERNELS,
        stage: Stage::Simplify,
        roots: &[Op::Transpose],
        apply: merge_transposes,
    },
    Rule {
        name: "push-transposes",
        pass: Pass::Layout,
        summary: "Runs the nodes between transposes in the other layout, if fewer transposes remain.",
        targets: EXPORT_AND_KERNELS,
        stage: Stage::Combine,
        roots: &[Op::Transpose],
        apply: push_transposes,
    },
    Rule {
        name: "transpose-to-reshape",
        pass: Pass::Layout,
        summary: "Turns a Transpose that moves only extents of 1 into a Reshape.",
        targets: EXPORT_AND_KERNELS,
        stage: Stage::Pack,
        roots: &[Op::Transpose],
        apply: transpose_to_reshape,
    },
];

pub(super) fn inverse(perm: &[usize]) -> Vec<usize> {
    let mut inverse = vec![0; perm.len()];
    perm.iter().enumerate().for_each(|(to, &from)| inverse[from] = to);
    inverse
}

/// The permutation that does `first` and then `second`.
pub(super) fn compose(first: &[usize], second: &[usize]) -> Vec<usize> {
    second.iter().map(|&axis| first[axis]).collect()
}

/// `value` transposed by `perm`, in one step from the source if it is a transpose itself.
pub(super) fn permuted(patch: &mut Patch, value: ValueRef, perm: &[usize]) -> ValueId {
    let earlier = value.made_by(Op::Transpose).and_then(|node| node.input(0).zip(node.perm()));
    match earlier.filter(|_| !perm.is_sorted()) {
        Some((source, first)) => patch.transpose(source.id, &compose(&first, perm)),
        None => patch.transpose(value.id, perm),
    }
}

/// `transpose(transpose(x))`
static TWO_TRANSPOSES: Pattern = Pattern::new("Transpose(inner = Transpose())");

fn merge_transposes(node: NodeRef) -> Outcome {
    let inner = TWO_TRANSPOSES.at(node)?.node("inner")?;
    require(inner.perm().is_some())?;
    let mut patch = Patch::at(node);
    let result = permuted(&mut patch, inner.output(0)?, &node.perm()?);
    patch.finish(result)
}

/// Tries the region that ends at the Transpose, and then the one that starts at it.
fn push_transposes(node: NodeRef) -> Outcome {
    let perm = node.perm()?;
    if let Some(producer) = node.input(0)?.producer()
        && let Some(before) = Region::around(producer, perm.clone())
        && before.transposes_saved() > 0
    {
        return before.rebuild(Patch::at(node));
    }
    let after = node.output(0)?.readers().find_map(|it| Region::around(it, inverse(&perm)))?;
    require(after.transposes_saved() > 0)?;
    after.rebuild(Patch::at(node))
}

fn transpose_to_reshape(node: NodeRef) -> Outcome {
    let x = node.input(0)?;
    let shape = x.shape()?;
    require(node.perm()?.into_iter().filter(|&axis| shape[axis] != 1).is_sorted())?;
    let mut patch = Patch::at(node);
    let result = patch.reshape_to(x.id, shape, node.output(0)?.shape()?)?;
    patch.finish(result)
}
