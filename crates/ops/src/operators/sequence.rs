//! Sequences and optional values. A sequence is a list of tensors that exists only while lowering,
//! and an optional value that is present is the value itself.

use tensorscope_graph::Tensor;

use super::prelude::*;
use crate::val::Operand;

pub(super) const DEFINITIONS: Definitions = &[
    (Op::SequenceEmpty, |_| Ok(sequence(Vec::new()))),
    (Op::SequenceConstruct, |b| Ok(sequence(b.inputs()?))),
    (Op::SequenceLength, |b| {
        let length = Scalar::Int(elements(b)?.len() as i64);
        Ok(b.constant(Tensor::scalar(DType::I64, length)).into())
    }),
    (Op::SequenceAt, |b| {
        let all = elements(b)?;
        Ok(all[position(b, 1, all.len(), 0)?].clone().into())
    }),
    (Op::SequenceErase, |b| {
        let all = elements(b)?;
        Ok(sequence(without(&all, &[position(b, 1, all.len(), 0)?])))
    }),
    (Op::SequenceInsert, |b| {
        let all = elements(b)?;
        Ok(sequence(inserted(&all, position(b, 2, all.len(), 1)?, b.input(1)?)))
    }),
    (Op::ConcatFromSequence, concat),
    (Op::SplitToSequence, split),
    (Op::Optional, present),
    (Op::OptionalGetElement, present),
    (Op::OptionalHasElement, |b| {
        Ok(b.constant(Tensor::scalar(DType::Bool, Scalar::Bool(b.operand(0).is_some()))).into())
    }),
];

/// Tensors in one sequence.
const MAX_LENGTH: u64 = 1 << 16;

fn sequence(elements: Vec<Val>) -> Outputs {
    Operand::Sequence(elements.into()).into()
}

fn elements(b: &Lowering) -> Result<Vec<Val>> {
    match b.operand(0) {
        Some(Operand::Sequence(elements)) => Ok(elements.to_vec()),
        _ => Err(invalid("its first input must be a sequence")),
    }
}

fn present(b: &mut Lowering) -> Result<Outputs> {
    Ok(b.operand(0)
        .cloned()
        .ok_or_else(|| unsupported("an empty optional value is not supported"))?
        .into())
}

/// The place that input `operand` names, or else the last. `past_end` more places are allowed.
fn position(b: &mut Lowering, operand: usize, length: usize, past_end: i64) -> Result<usize> {
    let places = length as i64 + past_end;
    let given = b.optional(operand).map(|given| b.int(&given)).transpose()?.unwrap_or(places - 1);
    let counted = if given < 0 { given + length as i64 } else { given };
    ensure!((0..places).contains(&counted), "a sequence of {length} has no position {given}");
    Ok(counted as usize)
}

fn concat(b: &mut Lowering) -> Result<Outputs> {
    let parts = elements(b)?;
    let attrs = attrs::ConcatFromSequence::of(b.node);
    let stacks = attrs.new_axis();
    let rank = parts.first().ok_or_else(|| invalid("its sequence is empty"))?.rank();
    let axis = normalize_axis(attrs.axis()?, rank + usize::from(stacks))?;
    Ok(if stacks { b.stack(&parts, axis)? } else { b.concat(&parts, axis)? }.into())
}

fn split(b: &mut Lowering) -> Result<Outputs> {
    let (x, given) = (b.input(0)?, b.optional(1));
    let attrs = attrs::SplitToSequence::of(b.node);
    let axis = normalize_axis(attrs.axis(), x.rank())?;
    let even = |chunk: Dim| {
        ensure!(!chunk.is_below(1), "its parts have length {chunk}");
        let count = x.shape[axis].ceil_div(&chunk).size().filter(|&count| count <= MAX_LENGTH);
        let count =
            count.ok_or_else(|| unsupported("the number of its parts is unknown or too large"))?;
        Ok((0..count).map(|k| chunk.least(&x.shape[axis] - &chunk * k)).collect())
    };
    let lengths: Vec<Dim> = match &given {
        Some(lengths) if lengths.rank() > 0 => b.sizes(lengths)?,
        Some(chunk) => even(b.size(chunk)?)?,
        None => even(Dim::ONE)?,
    };
    let (mut start, mut parts) = (Dim::ZERO, Vec::new());
    for length in lengths {
        let part = b.narrow(&x, axis, &start, &length);
        let keeps_axis = given.is_some() || attrs.keepdims();
        parts.push(if keeps_axis { part } else { b.reshape(&part, &without(&x.shape, &[axis])) });
        start = start + length;
    }
    b.unify(&start, &x.shape[axis], "the parts' total and the axis")?;
    Ok(sequence(parts))
}
