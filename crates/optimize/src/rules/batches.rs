//! Products whose batch and heads were merged into one axis, as `bmm` and tf2onnx's einsums need.

use super::prelude::*;
use super::reshapes::{before_reshape, reshape_like};
use super::softmax_axis;
use crate::kinds::{RESHAPES, is_elementwise};

pub(super) const RULES: &[Rule] = &[Rule {
    name: "unmerge-batch-axes",
    pass: Pass::Layout,
    summary: "Multiplies over two batch axes, where they were merged for a product and split again.",
    targets: EXPORT_AND_KERNELS,
    stage: Stage::Simplify,
    roots: RESHAPES,
    apply: unmerge_batch_axes,
}];

fn unmerge_batch_axes(node: NodeRef) -> Outcome {
    let (merged, shape) = (node.input(0).filter(|x| !x.is_empty())?, node.output(0)?.shape()?);
    let [_, matrix @ ..] = merged.shape().filter(|shape| shape.len() == 3)? else { return None };
    let without_ones: Vec<Dim> = shape.iter().filter(|size| **size != 1).cloned().collect();
    let split =
        [shape, &without_ones].into_iter().find(|it| it.len() == 4 && it[2..] == *matrix)?;
    let mut unmerger =
        Unmerger { patch: Patch::at(node), batch: &split[..2], merged, has_product: false };
    let result = unmerger.value(merged, 0).filter(|_| unmerger.has_product)?;
    let result = reshape_like(&mut unmerger.patch, node, result, split)?;
    unmerger.patch.finish(result)
}

struct Unmerger<'a, 's> {
    patch: Patch<'a>,
    /// The two axes that the first axis of `merged` stands for.
    batch: &'s [Dim],
    merged: ValueRef<'a>,
    has_product: bool,
}

impl<'a> Unmerger<'a, '_> {
    /// `value` with its first axis split. Every path must begin at a reshape, so that no node is
    /// added.
    fn value(&mut self, value: ValueRef<'a>, depth: usize) -> Option<ValueId> {
        let [first, matrix @ ..] = value.shape().filter(|shape| shape.len() == 3)? else {
            return None;
        };
        require(value.is_read_once() && depth < MAX_DEPTH && *first == self.merged.shape()?[0])?;
        if let Some(source) = before_reshape(value) {
            return self.patch.reshape_to(
                source.id,
                source.shape()?,
                &[self.batch, matrix].concat(),
            );
        }
        let node = value.producer()?;
        let operands = node.operands().map(|operand| self.operand(operand, depth + 1));
        match node.op {
            Op::Transpose if node.perm()? == [0, 2, 1] => {}
            Op::Softmax if softmax_axis(node)? == 2 => {}
            op if op == Op::MatMul || is_elementwise(op) => {}
            _ => return None,
        }
        let inputs = operands.collect::<Option<Vec<_>>>()?;
        require(inputs.len() == node.inputs.len())?;
        self.has_product |= node.op == Op::MatMul;
        Some(self.patch.vary(node, |varied| {
            varied.inputs = inputs.into_iter().map(Some).collect();
            match node.op {
                Op::Transpose => varied.attrs.set("perm", vec![0i64, 1, 3, 2]),
                Op::Softmax => varied.attrs.set("axis", 3),
                _ => {}
            }
        }))
    }

    /// One that is the same for the whole batch broadcasts as it is.
    fn operand(&mut self, operand: ValueRef<'a>, depth: usize) -> Option<ValueId> {
        match operand.shape()? {
            [] | [_, _] => Some(operand.id),
            [first, _, _] if *first == 1 && self.merged.shape()?[0] != 1 => Some(operand.id),
            _ => self.value(operand, depth),
        }
    }
}
