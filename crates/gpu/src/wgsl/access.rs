//! How an expression's loads move through memory.

use tensorscope_plan::{ExprArena, ExprId, ExprNode};

/// Whether some load under `root` moves by one element along the innermost of `axes`.
pub fn is_contiguous(exprs: &ExprArena, root: ExprId, axes: &[ExprId]) -> bool {
    let Some(&innermost) = axes.last() else { return false };
    exprs.reachable(&[root]).into_iter().any(|expr| match exprs.node(expr) {
        ExprNode::Load(_, position) => exprs.affine(position[0]).addends.contains(&(innermost, 1)),
        _ => false,
    })
}
