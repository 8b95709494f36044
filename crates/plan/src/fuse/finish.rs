//! Turning a fusion group into a kernel.

use smallvec::SmallVec;
use tensorscope_graph::Op;
use tensorscope_prim::{BufferId, Work};

use super::context::Context;
use super::group::FusionGroup;
use crate::expr::{ExprArena, ExprNode, Substitution};
use crate::nest::{Contraction, Nest};
use crate::plan::{DeviceLayout, Kernel, packed_bytes};

/// Operators in one kernel's name.
const MAX_NAMED: usize = 4;

pub(super) fn finish(mut group: FusionGroup) -> Kernel {
    group.resolve_and_flatten();
    if let Nest::Contraction(nest) = &mut group.nest {
        classify_axes(nest, &group.exprs);
    }
    let context = group.context;
    let anchor = &context.program.steps[group.anchor];
    let members = group.members.iter().rev().map(|&member| &context.program.steps[member]);
    let mut work = Work::default();
    for step in members.clone() {
        work += &Work::of(&step.primitive, &context.buffer(step.output).shape);
    }
    // The copy before a scatter has no member, and is named after its anchor.
    let steps = members.chain([anchor]);
    let mut kernel = Kernel {
        overwrites: None,
        launches: 1,
        name: name(&group.nest, steps.clone().map(|step| step.op)),
        op: anchor.op,
        origins: steps.flat_map(|step| step.origins.iter().copied()).collect(),
        reads: group.reads().collect(),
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
    kernel.exprs = compact(&mut kernel.nest, &kernel.exprs);

    let mut traffic = buffers_read(kernel);
    kernel.reads = traffic.iter().map(|read| read.buffer).collect();
    traffic.push(Traffic { buffer: kernel.output, elements: elements_written(kernel) });
    kernel.bytes = traffic.iter().map(|it| it.bytes(context)).fold(0, u64::saturating_add);
}

/// Moves the nest to an arena that holds only what it uses.
fn compact(nest: &mut Nest, exprs: &ExprArena) -> ExprArena {
    let mut kept = ExprArena::with_capacity(exprs.len());
    let mut copies = Substitution::default();
    copies.reserve(exprs.len());
    for variable in nest.variables_mut() {
        *variable = kept.copy(exprs, *variable, &mut copies);
    }
    for root in nest.roots_mut() {
        *root = kept.copy(exprs, *root, &mut copies);
    }
    kept.seal();
    kept
}

/// How much of a buffer a kernel touches.
struct Traffic {
    buffer: BufferId,
    /// An upper bound, which may exceed the buffer's size.
    elements: u64,
}

impl Traffic {
    fn bytes(&self, context: &Context) -> u64 {
        let buffer = context.buffer(self.buffer);
        let element_bits = DeviceLayout::of(buffer, context.options).element_bits;
        packed_bytes(self.elements.min(buffer.element_count()), element_bits)
    }
}

/// In the order of their first loads, so that like layers get like shaders. A kernel that cannot
/// run has no loads, and is taken to read all of its operands.
fn buffers_read(kernel: &Kernel) -> SmallVec<[Traffic; 8]> {
    if !kernel.can_run() {
        return kernel.reads.iter().map(|&buffer| Traffic { buffer, elements: u64::MAX }).collect();
    }
    let exprs = &kernel.exprs;
    let mut reads: SmallVec<[Traffic; 8]> = SmallVec::new();
    for &load in &exprs.loads(&kernel.nest.roots()) {
        let ExprNode::Load(buffer, _) = *exprs.node(load) else { continue };
        let elements = exprs.count(&exprs.axes_of(load));
        match reads.iter_mut().find(|read| read.buffer == buffer) {
            Some(read) => read.elements = read.elements.saturating_add(elements),
            None => reads.push(Traffic { buffer, elements }),
        }
    }
    reads
}

/// `u64::MAX` for a nest that always writes its whole output.
fn elements_written(kernel: &Kernel) -> u64 {
    let pieces = match &kernel.nest {
        Nest::Elementwise(pieces) => pieces.as_slice(),
        Nest::Scatter { piece, .. } => std::slice::from_ref(piece),
        _ => return u64::MAX,
    };
    pieces.iter().map(|piece| kernel.exprs.count(&piece.axes)).fold(0, u64::saturating_add)
}

/// Sorts the output's axes by the sides that use them. The innermost is never among the rows, so
/// that neighbouring columns are stored side by side.
fn classify_axes(nest: &mut Contraction, exprs: &ExprArena) {
    let left = exprs.axes_of(nest.left);
    let right = exprs.axes_of(nest.right);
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

/// Such as `contract_MatMul_Add`. Reports hold these names, so the words must not change.
pub(super) fn name(nest: &Nest, ops: impl Iterator<Item = Op>) -> String {
    let mut words: SmallVec<[&str; 8]> = SmallVec::new();
    words.push(match nest {
        Nest::Elementwise(_) => "map",
        Nest::Rows(_) => "rows",
        Nest::Contraction(_) => "contract",
        Nest::Attention(_) => "attention",
        Nest::Scatter { .. } => "scatter",
        Nest::Scan { .. } => "scan",
        Nest::Sort { .. } => "sort",
        Nest::Unrunnable => "opaque",
    });
    for op in ops {
        if words.len() <= MAX_NAMED && !words.contains(&op.name()) {
            words.push(op.name());
        }
    }
    words.join("_")
}
