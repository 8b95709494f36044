//! Einstein summation, as pairwise contractions in a good order.

use super::prelude::*;
use crate::einsum::{Equation, Label};

pub(super) const DEFINITIONS: Definitions = &[(Op::Einsum, einsum)];

fn einsum(b: &mut Lowering) -> Result<Outputs> {
    let operands = b.inputs()?;
    let text = attrs::Einsum::of(b.node).equation()?;
    let equation = Equation::parse(text, &operands.iter().map(Val::rank).collect::<Vec<_>>())?;
    let sizes = equation.sizes(&operands.iter().map(|x| &*x.shape).collect::<Vec<_>>())?;
    let sizes_of =
        |labels: &[Label]| labels.iter().map(|&label| sizes[label].clone()).collect::<Vec<_>>();
    let dtype = operands[0].dtype;

    let mut terms: Vec<(Val, Vec<Label>)> =
        operands.into_iter().zip(equation.inputs.clone()).collect();
    if let [(x, labels)] = terms.as_slice() {
        let summed = others(labels.iter(), &equation.output);
        let body = |i: &[Expr], r: &[Expr]| {
            element(x, labels, &[&equation.output[..], &summed].concat(), &[i, r].concat())
        };
        return Ok(match summed.as_slice() {
            [] => b.map(dtype, &sizes_of(&equation.output), |i| body(i, &[])),
            _ => b.reduce(
                ReduceOp::Sum,
                dtype,
                &sizes_of(&equation.output),
                &sizes_of(&summed),
                body,
            ),
        }
        .into());
    }
    for step in &equation.order(&sizes, None).steps {
        let ((left, left_labels), (right, right_labels)) = (&terms[step.left], &terms[step.right]);
        let summed = others(left_labels.iter().chain(right_labels), &step.labels);
        let product = b.contract(dtype, &sizes_of(&step.labels), &sizes_of(&summed), |i, r| {
            let (all, indices) = ([&step.labels[..], &summed].concat(), [i, r].concat());
            (
                element(left, left_labels, &all, &indices),
                element(right, right_labels, &all, &indices),
            )
        });
        terms.push((product, step.labels.clone()));
    }
    Ok(terms.pop().map(|(result, _)| result).into_iter().collect())
}

/// The distinct labels that are not in `kept`.
fn others<'a>(labels: impl Iterator<Item = &'a Label>, kept: &[Label]) -> Vec<Label> {
    let mut others = Vec::new();
    for label in labels {
        if !kept.contains(label) && !others.contains(label) {
            others.push(*label);
        }
    }
    others
}

/// The element of `x` where each of `all` has the matching one of `indices`.
fn element(x: &Val, labels: &[Label], all: &[Label], indices: &[Expr]) -> Expr {
    let index_of = |label: &Label| {
        all.iter().zip(indices).find(|(other, _)| *other == label).map(|(_, i)| i.clone())
    };
    x.at_broadcast(&labels.iter().filter_map(index_of).collect::<Vec<_>>())
}
