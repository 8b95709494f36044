//! A kernel that earlier steps may still join.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use tensorscope_graph::{DType, Op};
use tensorscope_prim::{BufferId, Expr, ExprKind, Source, Step};

use super::context::{Context, immediate};
use crate::expr::Indices;
use crate::{ExprArena, ExprId, ExprNode, Nest, Substitution, device_compute_type, saturate};

/// One distinct load, and how often the kernel evaluates it.
#[derive(Clone, Copy)]
pub(super) struct Use {
    pub load: ExprId,
    pub evaluations: u64,
}

pub(super) struct FusionGroup<'a> {
    pub context: &'a Context<'a>,
    pub exprs: ExprArena,
    pub nest: Nest,
    pub output: BufferId,
    /// Its steps, last first.
    pub members: Vec<usize>,
    /// The step that gives it its skeleton.
    pub anchor: usize,
    /// The operations that it has taken in.
    pub size: usize,
    /// By the buffer that stores the elements. A load still names the reshape it reads through.
    pub uses: BTreeMap<BufferId, Vec<Use>>,
    /// What loads of the steps that joined stand for. Applying these late keeps a join cheap.
    definitions: FxHashMap<ExprId, ExprId>,
    /// Buffers that it has read whose steps are still to be visited.
    open: Vec<BufferId>,
    new_reads: Vec<BufferId>,
}

impl<'a> FusionGroup<'a> {
    pub fn new(context: &'a Context<'a>, step: usize) -> FusionGroup<'a> {
        FusionGroup {
            context,
            exprs: ExprArena::default(),
            nest: Nest::Unrunnable,
            output: context.program.steps[step].output,
            members: vec![step],
            anchor: step,
            size: 0,
            uses: BTreeMap::new(),
            definitions: FxHashMap::default(),
            open: Vec::new(),
            new_reads: Vec::new(),
        }
    }

    /// `source` with its axes at `indices`.
    pub fn import(&mut self, source: &Expr, indices: &[ExprId]) -> ExprId {
        self.import_shared(source, indices, &mut FxHashMap::default())
    }

    fn import_shared(
        &mut self,
        source: &Expr,
        axes: &[ExprId],
        done: &mut FxHashMap<usize, ExprId>,
    ) -> ExprId {
        if let Some(&expr) = done.get(&source.identity()) {
            return expr;
        }
        let x: Indices =
            source.kind().operands().map(|inner| self.import_shared(inner, axes, done)).collect();
        let expr = match source.kind() {
            ExprKind::Const(value) => self.exprs.constant(saturate(*value), source.compute_type()),
            ExprKind::Size(dim) => self.exprs.int(dim.fixed().unwrap_or(0)),
            ExprKind::Axis(axis) => axes.get(*axis).copied().unwrap_or_else(|| self.exprs.int(0)),
            ExprKind::Load(buffer, _) => self.load(*buffer, x),
            ExprKind::Unary(op, _) => self.exprs.unary(*op, x[0]),
            ExprKind::Binary(op, ..) => self.exprs.binary(*op, x[0], x[1]),
            ExprKind::Select(..) => self.exprs.select(x[0], x[1], x[2]),
            ExprKind::Cast(dtype, _) => self.exprs.cast(*dtype, x[0]),
        };
        done.insert(source.identity(), expr);
        expr
    }

    pub fn load(&mut self, id: BufferId, indices: Indices) -> ExprId {
        let buffer = self.context.buffer(self.context.storage(id));
        let compute_type = device_compute_type(buffer.dtype);
        match immediate(buffer) {
            Some(value) => self.exprs.constant(saturate(value), compute_type),
            None => self.exprs.load(id, compute_type, indices),
        }
    }

    /// `value` as `step` stores it. Half precision is rounded only where the graph asks for a
    /// cast: between other operators it stays in float32, so sums of squares cannot overflow.
    pub fn stored(&mut self, step: &Step, value: ExprId) -> ExprId {
        let dtype = self.context.buffer(step.output).dtype;
        let is_half = matches!(dtype, DType::F16 | DType::BF16);
        match self.exprs.node(value) {
            ExprNode::Load(from, _) if self.context.buffer(*from).dtype == dtype => value,
            _ if is_half && !matches!(step.op, Op::Cast | Op::CastLike) => {
                self.exprs.cast(DType::F32, value)
            }
            _ => self.exprs.cast(dtype, value),
        }
    }

    /// Records the loads under `root`.
    pub fn note_uses(&mut self, root: ExprId, evaluations: u64) {
        for load in self.exprs.reachable(&[root]) {
            let ExprNode::Load(id, _) = *self.exprs.node(load) else { continue };
            if self.definitions.contains_key(&load) {
                continue;
            }
            let storage = self.context.storage(id);
            let uses = self.uses_of(storage);
            match uses.iter_mut().find(|known| known.load == load) {
                Some(known) => known.evaluations = known.evaluations.max(evaluations),
                None => uses.push(Use { load, evaluations }),
            }
        }
    }

    pub fn uses_of(&mut self, storage: BufferId) -> &mut Vec<Use> {
        let is_computed = matches!(self.context.buffer(storage).source, Source::Computed);
        if is_computed && !self.uses.contains_key(&storage) && !self.context.is_empty(storage) {
            self.open.push(storage);
            self.new_reads.push(storage);
        }
        self.uses.entry(storage).or_default()
    }

    /// Records the loads of the whole nest afresh.
    pub fn note_all_uses(&mut self) {
        self.uses.values_mut().for_each(Vec::clear);
        let count = |loops: &[&Vec<ExprId>]| {
            loops.iter().fold(1u64, |count, axes| count.saturating_mul(self.exprs.count(axes)))
        };
        let roots = self.nest.roots();
        let (inner, outer) = match &self.nest {
            Nest::Elementwise(pieces) => {
                let counts = pieces.iter().flat_map(|piece| [count(&[&piece.axes]); 2]);
                let counted: Vec<_> = roots.into_iter().zip(counts).collect();
                return counted.into_iter().for_each(|(root, count)| self.note_uses(root, count));
            }
            Nest::Rows(nest) => (
                count(&[&nest.rows, &nest.columns]),
                self.exprs.count(&self.exprs.axes_of(nest.store.position)),
            ),
            Nest::Contraction(nest) => (count(&[&nest.batch, &nest.depth]), count(&[&nest.batch])),
            Nest::Scatter { piece, .. } => (0, count(&[&piece.axes])),
            Nest::Scan { line, .. } => (0, count(&[&line.lines, &line.along])),
            _ => (u64::MAX, u64::MAX),
        };
        // The last two roots are the store's.
        for (position, &root) in roots.iter().enumerate() {
            self.note_uses(root, if position + 2 < roots.len() { inner } else { outer });
        }
    }

    pub fn define(&mut self, load: ExprId, value: ExprId) {
        self.definitions.insert(load, value);
    }

    /// The row-major position that a load reads.
    pub fn position(&mut self, load: ExprId) -> ExprId {
        let ExprNode::Load(id, indices) = self.exprs.node(load).clone() else { return load };
        self.exprs.ravel(&indices, &self.context.buffer(id).shape)
    }

    /// The indices of a load under the shape of the buffer that stores its elements.
    pub fn stored_indices(&mut self, load: ExprId) -> Indices {
        let ExprNode::Load(id, indices) = self.exprs.node(load).clone() else {
            return Indices::new();
        };
        let (from, to) = (self.context.buffer(id), self.context.buffer(self.context.storage(id)));
        self.exprs.reshape(&indices, &from.shape, &to.shape)
    }

    /// Applies the definitions and `substitution` to the whole nest.
    pub fn resolve_nest(&mut self, mut substitution: Substitution, flatten: bool) {
        let mut nest = std::mem::replace(&mut self.nest, Nest::Unrunnable);
        for root in nest.roots_mut() {
            *root = self.resolve(*root, &mut substitution, flatten);
        }
        self.nest = nest;
        self.definitions.clear();
    }

    fn resolve(&mut self, expr: ExprId, substitution: &mut Substitution, flatten: bool) -> ExprId {
        if let Some(done) = substitution.get(expr) {
            return done;
        }
        let resolved = if let Some(&value) = self.definitions.get(&expr) {
            self.resolve(value, substitution, flatten)
        } else {
            let (node, compute_type) =
                (self.exprs.node(expr).clone(), self.exprs.compute_type(expr));
            let operands = node.operands().into_iter();
            let x: Indices = operands.map(|x| self.resolve(x, substitution, flatten)).collect();
            match node {
                ExprNode::Load(id, _) if flatten => {
                    let position = self.exprs.ravel(&x, &self.context.buffer(id).shape);
                    self.exprs.load(
                        self.context.storage(id),
                        compute_type,
                        [position].into_iter().collect(),
                    )
                }
                _ => self.exprs.with_operands(&node, compute_type, x),
            }
        };
        substitution.set(expr, resolved);
        resolved
    }

    /// The bindings that it would read from if it also read `more`, and no longer `less`.
    pub fn bindings_with(&self, more: &[BufferId], less: Option<BufferId>) -> u64 {
        let more = more.iter().map(|&id| self.context.storage(id));
        let mut reads: Vec<BufferId> = self.uses.keys().copied().chain(more).collect();
        reads.sort_unstable();
        reads.dedup();
        reads.iter().filter(|&&id| Some(id) != less).map(|&id| self.context.bindings(id)).sum()
    }

    /// Notes that the step which writes `buffer` has been visited.
    pub fn mark_visited(&mut self, buffer: BufferId) {
        self.open.retain(|&open| open != buffer);
    }

    pub fn is_complete(&self) -> bool {
        self.open.is_empty()
    }

    pub fn take_new_reads(&mut self) -> Vec<BufferId> {
        std::mem::take(&mut self.new_reads)
    }
}
