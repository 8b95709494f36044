//! Products whose batch and heads were merged into one axis, as `bmm` and tf2onnx's einsums need.

use super::prelude::*;
use super::reshapes::{before_reshape, reshape_like};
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

/// ```text
/// [batch, heads, rows, columns]    reshape, of each operand
/// [batch * heads, rows, columns]   MatMul, Transpose, Softmax and elementwise nodes
/// [batch * heads, rows, columns]   reshape
/// [batch, heads, rows, columns]
/// ```
fn unmerge_batch_axes(node: NodeRef) -> Outcome {
    let merged = node.input(0).filter(|x| x.rank() == Some(3) && !x.is_empty())?;
    let matrix = &merged.shape()?[1..];
    let shape = node.output(0)?.shape()?;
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
            let shape = [self.batch, matrix].concat();
            return self.patch.reshape_to(source.id, source.shape()?, &shape);
        }
        let node = value.producer()?;
        require(match node.op {
            Op::Transpose => node.perm()? == [0, 2, 1],
            Op::Softmax => node.softmax_axis()? == 2,
            op => op == Op::MatMul || is_elementwise(op),
        })?;
        let operands = node.operands().map(|operand| self.operand(operand, depth + 1));
        let inputs: Vec<_> = operands.collect::<Option<_>>()?;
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
