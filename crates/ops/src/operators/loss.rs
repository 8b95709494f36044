//! Classification losses.

use super::prelude::*;
use super::softmax::log_softmax;
use crate::attrs::LossReduction;

pub(super) const DEFINITIONS: Definitions = &[
    (Op::NegativeLogLikelihoodLoss, |b| Ok(likelihood_loss(b, &b.input(0)?)?.into())),
    (Op::SoftmaxCrossEntropyLoss, |b| {
        let scores = b.input(0)?;
        scores.require_rank_at_least(2, "the scores")?;
        let logs = log_softmax(b, &scores, 1);
        Ok([likelihood_loss(b, &logs)?, logs].into())
    }),
];

fn likelihood_loss(b: &mut Lowering, logs: &Val) -> Result<Val> {
    logs.require_rank_at_least(2, "the input")?;
    let targets = b.input(1)?;
    let weights = b.optional(2);
    let attrs = attrs::Loss::of(b.node);
    let ignored = attrs.ignore_index();
    let shape =
        b.unify_shapes(&targets.shape, &without(&logs.shape, &[1]), "the targets and the samples")?;
    let counted = |i: &[Expr], value: Expr| {
        let value =
            weights.iter().fold(value, |value, weights| value * weights.at([targets.at(i)]));
        ignored
            .into_iter()
            .fold(value, |value, ignored| targets.at(i).equals(ignored).select(0, value))
    };
    let loss = |i: &[Expr]| counted(i, -logs.at(inserted(i, 1, targets.at(i))));
    Ok(match attrs.reduction() {
        LossReduction::None => b.map(logs.dtype, &shape, loss),
        LossReduction::Sum => b.reduce(ReduceOp::Sum, logs.dtype, &[], &shape, |_, r| loss(r)),
        LossReduction::Mean => {
            let wide = widened(logs.dtype);
            let total = b.reduce(ReduceOp::Sum, wide, &[], &shape, |_, r| loss(r));
            let weight = b.reduce(ReduceOp::Sum, wide, &[], &shape, |_, r| counted(r, 1.0.into()));
            b.map(logs.dtype, &[], |_| total.item() / weight.item())
        }
    })
}
