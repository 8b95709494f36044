//! Recognising a softmax in a nest of rows.
//!
//! ```text
//! max   = max over the row of score              stage 0
//! sum   = sum over the row of exp(score - max)   stage 1
//! p     = exp(score - max) / sum
//! store   p,  or  if is_nan(p) { 0 } else { p }
//! ```
//!
//! Equal expressions have one id, so `score` is compared without looking inside it.

use tensorscope_graph::Scalar;
use tensorscope_prim::{BinaryOp, ReduceOp, UnaryOp};

use crate::expr::{ExprArena, ExprId, ExprNode};
use crate::nest::Rows;

pub struct Softmax {
    pub score: ExprId,
    /// Whether a fully masked row gives zeros instead of NaN.
    pub zero_if_masked: bool,
}

pub fn as_softmax(nest: &Rows, exprs: &ExprArena) -> Option<Softmax> {
    let [max, sum] = nest.stages[..] else { return None };
    if max.op != ReduceOp::Max || sum.op != ReduceOp::Sum {
        return None;
    }
    let ExprNode::Unary(UnaryOp::Exp, shifted) = *exprs.node(sum.body) else { return None };
    if *exprs.node(shifted) != ExprNode::Binary(BinaryOp::Sub, max.body, max.result) {
        return None;
    }
    let guarded = without_nan_guard(exprs, nest.store.value);
    let probability = guarded.unwrap_or(nest.store.value);
    if *exprs.node(probability) != ExprNode::Binary(BinaryOp::Div, sum.body, sum.result) {
        return None;
    }
    Some(Softmax { score: max.body, zero_if_masked: guarded.is_some() })
}

/// The `p` of `if is_nan(p) { 0 } else { p }`.
fn without_nan_guard(exprs: &ExprArena, expr: ExprId) -> Option<ExprId> {
    let ExprNode::Select(condition, if_nan, p) = *exprs.node(expr) else { return None };
    let tests_p = *exprs.node(condition) == ExprNode::Unary(UnaryOp::IsNan, p);
    (tests_p && exprs.as_constant(if_nan) == Some(Scalar::Float(0.0))).then_some(p)
}
