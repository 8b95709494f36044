//! Which operands a kernel can write its output over.

use smallvec::SmallVec;
use tensorscope_prim::BufferId;

use crate::expr::{ExprId, ExprNode, device_compute_type};
use crate::nest::{Nest, Store};
use crate::plan::{Kernel, Plan};

/// Those of the output's compute type that are read only at the position being written. The
/// shader then reads them through the output's binding, since WebGPU cannot bind a buffer both ways.
pub fn overwritable(kernel: &Kernel, plan: &Plan) -> SmallVec<[BufferId; 4]> {
    let Some((store, shared)) = one_for_one(&kernel.nest) else { return SmallVec::new() };
    let layout = |id: &BufferId| {
        plan.buffers.get(id).map(|it| (device_compute_type(it.dtype), it.element_count()))
    };
    let mut candidates = kernel.reads.clone();
    candidates.retain(|id| layout(id) == layout(&kernel.output));
    if candidates.is_empty() {
        return candidates;
    }
    for (roots, allowed) in [(kernel.nest.roots(), Some(store.position)), (shared, None)] {
        for expr in kernel.exprs.reachable(&roots) {
            if let ExprNode::Load(buffer, indices) = kernel.exprs.node(expr)
                && indices.first().copied() != allowed
            {
                candidates.retain(|id| id != buffer);
            }
        }
    }
    candidates
}

/// A store that writes each position once, with the expressions that several invocations evaluate.
fn one_for_one(nest: &Nest) -> Option<(Store, Vec<ExprId>)> {
    match nest {
        Nest::Elementwise(pieces) if pieces.len() == 1 => Some((pieces[0].store, Vec::new())),
        // A row's reductions are complete before any of it is written.
        Nest::Rows(rows) => Some((rows.store, Vec::new())),
        Nest::Contraction(product) => Some((product.store, vec![product.left, product.right])),
        _ => None,
    }
}
