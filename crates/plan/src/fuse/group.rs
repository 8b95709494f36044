//! A kernel that earlier steps may still join.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};
use tensorscope_graph::{DType, Op};
use tensorscope_prim::{BufferId, Expr, ExprKind, Source, Step};

use super::context::{Context, immediate};
use crate::expr::{
    ExprArena, ExprId, ExprNode, Indices, Substitution, device_compute_type, saturate,
};
use crate::nest::{Nest, Piece, Store};

/// Room for a small kernel's expressions. Any number of groups may be open at once.
const INITIAL_EXPRS: usize = 14;

/// An expression, and how often a launch of the kernel evaluates it.
#[derive(Clone, Copy)]
pub(super) struct Counted {
    pub expr: ExprId,
    pub evaluations: u64,
}

type Loads = SmallVec<[Counted; 1]>;

/// What [`FusionGroup::rebuild`] makes of a load.
#[derive(Clone, Copy, PartialEq)]
enum LoadForm {
    /// An index for each axis of the buffer that it names, which may be a reshape.
    Indexed,
    /// A row-major position in the buffer that stores the elements.
    Flat,
}

pub(super) struct FusionGroup<'a> {
    pub context: &'a Context<'a>,
    pub exprs: ExprArena,
    pub nest: Nest,
    pub output: BufferId,
    /// Its steps, last first.
    pub members: SmallVec<[usize; 4]>,
    /// The step that decides its skeleton.
    pub anchor: usize,
    /// The operations that it has taken in.
    pub size: usize,
    /// Its distinct loads, by the buffer that stores their elements.
    loads: BTreeMap<BufferId, Loads>,
    /// What loads of the steps that joined stand for. Applying these late keeps a join cheap.
    definitions: FxHashMap<ExprId, ExprId>,
    /// How many of the buffers that it reads have steps that are still to be visited.
    unvisited_reads: usize,
    /// Those of them that the fuser has not been told of.
    new_reads: SmallVec<[BufferId; 4]>,
}

impl<'a> FusionGroup<'a> {
    pub fn new(context: &'a Context<'a>, step: usize) -> FusionGroup<'a> {
        FusionGroup {
            context,
            exprs: ExprArena::with_capacity(INITIAL_EXPRS),
            nest: Nest::Unrunnable,
            output: context.program.steps[step].output,
            members: smallvec![step],
            anchor: step,
            size: 0,
            loads: BTreeMap::new(),
            definitions: FxHashMap::default(),
            unvisited_reads: 0,
            new_reads: SmallVec::new(),
        }
    }

    /// Its one piece, if it is a plain map.
    pub fn only_piece(&self) -> Option<&Piece> {
        let Nest::Elementwise(pieces) = &self.nest else { return None };
        if let [piece] = pieces.as_slice() { Some(piece) } else { None }
    }

    /// A primitive's expression, with its axes at `indices`.
    pub fn import(&mut self, source: &Expr, indices: &[ExprId]) -> ExprId {
        self.import_once(source, indices, &mut FxHashMap::default())
    }

    fn import_once(
        &mut self,
        source: &Expr,
        indices: &[ExprId],
        done: &mut FxHashMap<usize, ExprId>,
    ) -> ExprId {
        let may_recur = source.is_shared() && !source.is_leaf();
        if may_recur && let Some(&expr) = done.get(&source.identity()) {
            return expr;
        }
        let mut x = Indices::new();
        source.kind().operands().for_each(|inner| x.push(self.import_once(inner, indices, done)));
        let expr = match source.kind() {
            ExprKind::Const(value) => self.exprs.constant(saturate(*value), source.compute_type()),
            ExprKind::Size(dim) => self.exprs.int(dim.fixed().unwrap_or(0)),
            ExprKind::Axis(k) => indices.get(*k).copied().unwrap_or_else(|| self.exprs.int(0)),
            ExprKind::Load(buffer, _) => self.load(*buffer, x),
            ExprKind::Unary(op, _) => self.exprs.unary(*op, x[0]),
            ExprKind::Binary(op, ..) => self.exprs.binary(*op, x[0], x[1]),
            ExprKind::Select(..) => self.exprs.select(x[0], x[1], x[2]),
            ExprKind::Cast(dtype, _) => self.exprs.cast(*dtype, x[0]),
        };
        if may_recur {
            done.insert(source.identity(), expr);
        }
        expr
    }

    /// An element of a buffer, which is a constant if all its elements are the same.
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
    pub fn as_stored(&mut self, step: &Step, value: ExprId) -> ExprId {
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

    /// Records that it reads `storage`, and gives its loads from there.
    pub fn record_read(&mut self, storage: BufferId) -> &mut Loads {
        self.loads.entry(storage).or_insert_with(|| {
            let buffer = self.context.buffer(storage);
            if matches!(buffer.source, Source::Computed) && !buffer.shape.contains(&0) {
                self.unvisited_reads += 1;
                self.new_reads.push(storage);
            }
            Loads::new()
        })
    }

    /// Records the load by which a new group copies its own output.
    pub fn record_own_load(&mut self, load: ExprId) {
        let evaluations = self.context.buffer(self.output).element_count();
        self.loads.insert(self.output, smallvec![Counted { expr: load, evaluations }]);
    }

    /// Records the loads under `root`, except those that a joined step has replaced.
    pub fn record_loads(&mut self, root: ExprId, evaluations: u64) {
        for &load in &self.exprs.loads(&[root]) {
            let ExprNode::Load(id, _) = *self.exprs.node(load) else { continue };
            if self.definitions.contains_key(&load) {
                continue;
            }
            let loads = self.record_read(self.context.storage(id));
            match loads.iter_mut().find(|known| known.expr == load) {
                Some(known) => known.evaluations = known.evaluations.max(evaluations),
                None => loads.push(Counted { expr: load, evaluations }),
            }
        }
    }

    /// Records the loads of the whole nest afresh.
    pub fn record_all_loads(&mut self) {
        self.loads.values_mut().for_each(Loads::clear);
        for root in counted_roots(&self.nest, &self.exprs) {
            self.record_loads(root.expr, root.evaluations);
        }
    }

    /// The buffers that it reads, sorted.
    pub fn reads(&self) -> impl Iterator<Item = BufferId> {
        self.loads.keys().copied()
    }

    pub fn load_count(&self, storage: BufferId) -> usize {
        self.loads.get(&storage).map_or(0, Loads::len)
    }

    /// Its loads from `storage`, each of which the caller must then [`define`](Self::define).
    pub fn take_loads(&mut self, storage: BufferId) -> Loads {
        self.loads.remove(&storage).unwrap_or_default()
    }

    pub fn define(&mut self, load: ExprId, value: ExprId) {
        self.definitions.insert(load, value);
    }

    /// The distinct row-major positions at which it reads `storage`. Loads through different
    /// reshapes may prove to be one, which then counts as often as the most frequent of them.
    pub fn positions_read(&mut self, storage: BufferId) -> Loads {
        let mut positions = self.loads.get(&storage).cloned().unwrap_or_default();
        for read in &mut positions {
            if let ExprNode::Load(id, indices) = self.exprs.node(read.expr).clone() {
                read.expr = self.exprs.ravel(&indices, &self.context.buffer(id).shape);
            }
        }
        positions.sort_unstable_by_key(|read| (read.expr, Reverse(read.evaluations)));
        positions.dedup_by_key(|read| read.expr);
        positions
    }

    /// The indices of a load under the shape of the buffer that stores its elements.
    pub fn stored_indices(&mut self, load: ExprId) -> Indices {
        let ExprNode::Load(id, indices) = self.exprs.node(load).clone() else {
            return Indices::new();
        };
        let named = self.context.buffer(id);
        let stored = self.context.buffer(self.context.storage(id));
        self.exprs.reshape(&indices, &named.shape, &stored.shape)
    }

    /// Applies the definitions and `substitution` to the whole nest.
    pub fn resolve(&mut self, substitution: Substitution) {
        self.rebuild_nest(substitution, LoadForm::Indexed);
    }

    /// Applies the definitions, and gives every load the form that a finished kernel has.
    pub fn resolve_and_flatten(&mut self) {
        self.rebuild_nest(Substitution::default(), LoadForm::Flat);
    }

    fn rebuild_nest(&mut self, mut substitution: Substitution, form: LoadForm) {
        substitution.reserve(self.exprs.len());
        let mut nest = std::mem::replace(&mut self.nest, Nest::Unrunnable);
        for root in nest.roots_mut() {
            *root = self.rebuild(*root, &mut substitution, form);
        }
        self.nest = nest;
        self.definitions.clear();
    }

    fn rebuild(&mut self, expr: ExprId, substitution: &mut Substitution, form: LoadForm) -> ExprId {
        if let Some(done) = substitution.get(expr) {
            return done;
        }
        if matches!(self.exprs.node(expr), ExprNode::Const(..) | ExprNode::Variable(_)) {
            return expr;
        }
        let rebuilt = match self.definitions.get(&expr) {
            Some(&value) => self.rebuild(value, substitution, form),
            None => self.rebuild_operation(expr, substitution, form),
        };
        substitution.set(expr, rebuilt);
        rebuilt
    }

    fn rebuild_operation(
        &mut self,
        expr: ExprId,
        substitution: &mut Substitution,
        form: LoadForm,
    ) -> ExprId {
        let node = self.exprs.node(expr).clone();
        let compute_type = self.exprs.compute_type(expr);
        let mut operands = node.operands();
        for operand in &mut operands {
            *operand = self.rebuild(*operand, substitution, form);
        }
        match node {
            ExprNode::Load(id, _) if form == LoadForm::Flat => {
                let position = self.exprs.ravel(&operands, &self.context.buffer(id).shape);
                self.exprs.load(self.context.storage(id), compute_type, smallvec![position])
            }
            _ => self.exprs.with_operands(&node, compute_type, operands),
        }
    }

    /// The bindings that it would read from if it also read `more`, and did not read `less`.
    pub fn bindings_with(&self, more: &[BufferId], less: Option<BufferId>) -> u64 {
        let more = more.iter().map(|&id| self.context.storage(id));
        let mut reads: SmallVec<[BufferId; 16]> = self.reads().chain(more).collect();
        reads.sort_unstable();
        reads.dedup();
        reads.iter().filter(|&&id| Some(id) != less).map(|&id| self.context.bindings(id)).sum()
    }

    /// The buffers that it has come to read since the last call, and whose steps may join it.
    pub fn take_new_reads(&mut self) -> SmallVec<[BufferId; 4]> {
        std::mem::take(&mut self.new_reads)
    }

    /// Notes that the step behind one of those buffers has been visited.
    pub fn mark_read_visited(&mut self) {
        self.unvisited_reads -= 1;
    }

    /// Whether no step is left that could join it.
    pub fn is_complete(&self) -> bool {
        self.unvisited_reads == 0
    }
}

/// The nest's roots, in the order of [`Nest::roots`].
fn counted_roots(nest: &Nest, exprs: &ExprArena) -> SmallVec<[Counted; 4]> {
    fn of_store(store: Store, evaluations: u64) -> [Counted; 2] {
        [store.value, store.position].map(|expr| Counted { expr, evaluations })
    }
    let mut roots = SmallVec::new();
    match nest {
        Nest::Elementwise(pieces) => {
            for piece in pieces {
                roots.extend(of_store(piece.store, exprs.count(&piece.axes)));
            }
        }
        Nest::Rows(nest) => {
            let evaluations = exprs.count(&nest.rows).saturating_mul(exprs.count(&nest.columns));
            roots.extend(nest.stages.iter().map(|stage| Counted { expr: stage.body, evaluations }));
            roots.extend(of_store(nest.store, exprs.count(&exprs.axes_of(nest.store.position))));
        }
        Nest::Contraction(nest) => {
            let outputs = exprs.count(&nest.batch);
            let evaluations = outputs.saturating_mul(exprs.count(&nest.depth));
            roots.extend([nest.left, nest.right].map(|expr| Counted { expr, evaluations }));
            roots.extend(of_store(nest.store, outputs));
        }
        Nest::Scatter { piece, .. } => {
            roots.extend(of_store(piece.store, exprs.count(&piece.axes)))
        }
        Nest::Scan { line, .. } => {
            let evaluations = exprs.count(&line.lines).saturating_mul(exprs.count(&line.along));
            roots.extend(of_store(line.store, evaluations));
        }
        // Every element is compared with every other of its line.
        Nest::Sort { line, .. } => roots.extend(of_store(line.store, u64::MAX)),
        // Attention is made from finished kernels.
        Nest::Attention(_) | Nest::Unrunnable => {}
    }
    roots
}
