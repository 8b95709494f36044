//! Turning a group into a kernel.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tensorscope_graph::Op;
use tensorscope_prim::{BufferId, Work};

use super::context::Context;
use super::group::FusionGroup;
use crate::plan::packed_bytes;
use crate::{Contraction, ExprArena, ExprId, ExprNode, Kernel, Nest, PlanBuffer, Substitution};

/// Operators in one kernel's name.
const MAX_NAMED: usize = 4;

pub(super) fn finish(mut group: FusionGroup) -> Kernel {
    group.resolve_nest(Substitution::default(), true);
    if let Nest::Contraction(nest) = &mut group.nest {
        classify_axes(nest, &group.exprs);
    }
    let (context, steps) = (group.context, &group.context.program.steps);
    let members = || group.members.iter().rev().map(|&member| &steps[member]);
    let mut work = Work::default();
    members()
        .for_each(|step| work += &Work::of(&step.primitive, &context.buffer(step.output).shape));
    let anchor = &steps[group.anchor];
    let mut kernel = Kernel {
        overwrites: None,
        launches: 1,
        name: name(&group.nest, members().chain([anchor]).map(|step| step.op)),
        op: anchor.op,
        origins: members().chain([anchor]).flat_map(|step| step.origins.clone()).collect(),
        reads: group.uses.keys().copied().collect(),
        output: group.output,
        work,
        bytes: 0,
        steps: group.members.len() as u32,
        nest: group.nest,
        exprs: group.exprs,
    };
    complete(&mut kernel, context);
    kernel
}

/// Sheds unused expressions, and works out what the kernel reads and moves.
pub(super) fn complete(kernel: &mut Kernel, context: &Context) {
    kernel.origins.sort_unstable();
    kernel.origins.dedup();
    let (mut kept, mut copies) = (ExprArena::default(), Substitution::default());
    let mut keep = |expr: &mut ExprId| *expr = kept.copy(&kernel.exprs, *expr, &mut copies);
    kernel.nest.variables_mut().into_iter().for_each(&mut keep);
    kernel.nest.roots_mut().into_iter().for_each(&mut keep);
    kept.seal();
    kernel.exprs = kept;

    let mut touched: FxHashMap<BufferId, u64> = FxHashMap::default();
    if kernel.can_run() {
        kernel.reads = loads(kernel, &mut touched);
        touched.insert(kernel.output, elements_written(kernel));
    }
    let traffic = kernel.reads.iter().chain([&kernel.output]).map(|id| {
        let buffer = PlanBuffer::new(context.buffer(*id), context.options);
        let elements = buffer.element_count().min(touched.get(id).copied().unwrap_or(u64::MAX));
        packed_bytes(elements, buffer.element_bits)
    });
    kernel.bytes = traffic.fold(0, u64::saturating_add);
}

/// The buffers in the order of their first loads, so that like layers get like shaders.
fn loads(kernel: &Kernel, touched: &mut FxHashMap<BufferId, u64>) -> SmallVec<[BufferId; 4]> {
    let (exprs, mut reads) = (&kernel.exprs, SmallVec::new());
    for expr in exprs.reachable(&kernel.nest.roots()) {
        let ExprNode::Load(buffer, _) = exprs.node(expr) else { continue };
        let elements = touched.entry(*buffer).or_insert_with(|| {
            reads.push(*buffer);
            0
        });
        *elements = elements.saturating_add(exprs.count(&exprs.axes_of(expr)));
    }
    reads
}

fn elements_written(kernel: &Kernel) -> u64 {
    let pieces = match &kernel.nest {
        Nest::Elementwise(pieces) => pieces.as_slice(),
        Nest::Scatter { piece, .. } => std::slice::from_ref(piece),
        _ => return u64::MAX,
    };
    pieces.iter().map(|piece| kernel.exprs.count(&piece.axes)).fold(0, u64::saturating_add)
}

/// Sorts the output's axes by the sides that use them. The innermost is never among the rows.
fn classify_axes(nest: &mut Contraction, exprs: &ExprArena) {
    let (left, right) = (exprs.axes_of(nest.left), exprs.axes_of(nest.right));
    let axes = std::mem::take(&mut nest.batch);
    for &axis in &axes {
        match (left.contains(&axis), right.contains(&axis)) {
            (true, false) => nest.rows.push(axis),
            (false, true) => nest.columns.push(axis),
            _ => nest.batch.push(axis),
        }
    }
    if axes.last() == nest.rows.last() || nest.columns.is_empty() {
        std::mem::swap(&mut nest.rows, &mut nest.columns);
        std::mem::swap(&mut nest.left, &mut nest.right);
    }
}

pub(super) fn name(nest: &Nest, ops: impl Iterator<Item = Op>) -> String {
    let mut words = vec![match nest {
        Nest::Elementwise(_) => "map",
        Nest::Rows(_) => "rows",
        Nest::Contraction(_) => "contract",
        Nest::Attention(_) => "attention",
        Nest::Scatter { .. } => "scatter",
        Nest::Scan { .. } => "scan",
        Nest::Sort { .. } => "sort",
        Nest::Unrunnable => "opaque",
    }];
    for op in ops {
        if words.len() <= MAX_NAMED && !words.contains(&op.name()) {
            words.push(op.name());
        }
    }
    words.join("_")
}
