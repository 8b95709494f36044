//! Turning a draft into a kernel.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tensorscope_graph::Op;
use tensorscope_prim::{BufferId, Work};

use super::context::Context;
use super::draft::Draft;
use crate::plan::packed_bytes;
use crate::{Contraction, Kernel, Nest, Node, PlanBuffer, Substitution, Term, Terms};

/// Operators in one kernel's name.
const MAX_NAMED: usize = 4;

pub(super) fn finish(mut draft: Draft) -> Kernel {
    draft.resolve_nest(Substitution::default(), true);
    if let Nest::Contraction(nest) = &mut draft.nest {
        classify_axes(nest, &draft.terms);
    }
    let (context, steps) = (draft.context, &draft.context.program.steps);
    let members = || draft.members.iter().rev().map(|&member| &steps[member]);
    let mut work = Work::default();
    members()
        .for_each(|step| work += &Work::of(&step.primitive, &context.buffer(step.output).shape));
    let heart = &steps[draft.heart];
    let mut kernel = Kernel {
        overwrites: None,
        name: name(&draft.nest, members().chain([heart]).map(|step| step.op)),
        op: heart.op,
        origins: members().chain([heart]).flat_map(|step| step.origins.clone()).collect(),
        reads: draft.uses.keys().copied().collect(),
        output: draft.output,
        work,
        bytes: 0,
        steps: draft.members.len() as u32,
        nest: draft.nest,
        terms: draft.terms,
    };
    complete(&mut kernel, context);
    kernel
}

/// Sheds unused terms, and works out what the kernel reads and moves.
pub(super) fn complete(kernel: &mut Kernel, context: &Context) {
    kernel.origins.sort_unstable();
    kernel.origins.dedup();
    let (mut kept, mut copies) = (Terms::default(), Substitution::default());
    let mut keep = |term: &mut Term| *term = kept.copy(&kernel.terms, *term, &mut copies);
    kernel.nest.variables_mut().into_iter().for_each(&mut keep);
    kernel.nest.roots_mut().into_iter().for_each(&mut keep);
    kept.seal();
    kernel.terms = kept;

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
    let (terms, mut reads) = (&kernel.terms, SmallVec::new());
    for term in terms.reachable(&kernel.nest.roots()) {
        let Node::Load(buffer, _) = terms.node(term) else { continue };
        let elements = touched.entry(*buffer).or_insert_with(|| {
            reads.push(*buffer);
            0
        });
        *elements = elements.saturating_add(terms.count(&terms.axes_of(term)));
    }
    reads
}

fn elements_written(kernel: &Kernel) -> u64 {
    let pieces = match &kernel.nest {
        Nest::Elementwise(pieces) => pieces.as_slice(),
        Nest::Scatter { piece, .. } => std::slice::from_ref(piece),
        _ => return u64::MAX,
    };
    pieces.iter().map(|piece| kernel.terms.count(&piece.axes)).fold(0, u64::saturating_add)
}

/// Sorts the output's axes by the sides that use them. The innermost is never among the rows.
fn classify_axes(nest: &mut Contraction, terms: &Terms) {
    let (left, right) = (terms.axes_of(nest.left), terms.axes_of(nest.right));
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
