//! Where a kernel's expressions are stored, each once.

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};
use tensorscope_graph::Scalar;
use tensorscope_prim::ComputeType;

use super::node::{ExprId, ExprNode, Interval, signed};

#[derive(Clone, Debug)]
struct Entry {
    node: ExprNode,
    /// Meaningful only if `has_range`. An `Option` would make every entry a word larger.
    range: Interval,
    has_range: bool,
    compute_type: ComputeType,
    has_data: bool,
}

#[derive(Clone, Debug, Default)]
pub struct ExprArena {
    entries: Vec<Entry>,
    interned: FxHashMap<ExprNode, ExprId>,
}

impl ExprArena {
    pub(crate) fn with_capacity(capacity: usize) -> ExprArena {
        ExprArena {
            entries: Vec::with_capacity(capacity),
            interned: FxHashMap::with_capacity_and_hasher(capacity, Default::default()),
        }
    }

    /// The expressions that it holds, in use or not.
    pub(crate) fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn node(&self, expr: ExprId) -> &ExprNode {
        &self.entries[expr.index()].node
    }

    pub fn compute_type(&self, expr: ExprId) -> ComputeType {
        self.entries[expr.index()].compute_type
    }

    /// `None` where it is not an integer, or could be any.
    pub fn range(&self, expr: ExprId) -> Option<Interval> {
        let entry = &self.entries[expr.index()];
        entry.has_range.then_some(entry.range)
    }

    /// Whether it depends on a tensor's elements, and not on loop variables alone.
    pub(crate) fn has_data(&self, expr: ExprId) -> bool {
        self.entries[expr.index()].has_data
    }

    pub fn as_constant(&self, expr: ExprId) -> Option<Scalar> {
        let ExprNode::Const(compute_type, bits) = *self.node(expr) else { return None };
        Some(Scalar::from_bits(compute_type.dtype(), bits))
    }

    pub fn as_int(&self, expr: ExprId) -> Option<i64> {
        if let Scalar::Int(value) = self.as_constant(expr)? { Some(value) } else { None }
    }

    /// Whether a condition is known never to hold.
    pub fn is_false(&self, condition: ExprId) -> bool {
        self.as_constant(condition).is_some_and(|holds| !holds.to_bool())
    }

    /// Drops the table of equal expressions, which a plan of many kernels has no room for.
    pub(crate) fn seal(&mut self) {
        self.interned = FxHashMap::default();
        // Shrinking in place would leave a gap in the heap after every kernel.
        self.entries = self.entries.drain(..).collect();
    }

    /// A copy of a finished kernel's expressions that more can be added to.
    pub fn unsealed(&self) -> ExprArena {
        let nodes = self.entries.iter().map(|entry| entry.node.clone());
        let interned = nodes.zip((0..).map(ExprId)).collect();
        ExprArena { entries: self.entries.clone(), interned }
    }

    fn next_id(&self) -> ExprId {
        ExprId(self.entries.len() as u32)
    }

    fn push(
        &mut self,
        node: ExprNode,
        compute_type: ComputeType,
        range: Option<Interval>,
        has_data: bool,
    ) -> ExprId {
        let expr = self.next_id();
        let has_range = range.is_some();
        let range = range.unwrap_or(Interval::new(0, 0));
        self.entries.push(Entry { node, range, has_range, compute_type, has_data });
        expr
    }

    /// The expression for `node`, which is added unless it is there already.
    pub(super) fn intern(
        &mut self,
        node: ExprNode,
        compute_type: ComputeType,
        range: Option<Interval>,
    ) -> ExprId {
        let fresh = self.next_id();
        let expr = *self.interned.entry(node.clone()).or_insert(fresh);
        if expr != fresh {
            return expr;
        }
        let has_data = matches!(node, ExprNode::Load(..))
            || node.operands().iter().any(|&operand| self.has_data(operand));
        // Data wraps at 32 bits. Indices keep 64, so that a plan can describe any size.
        let is_integer = compute_type == ComputeType::Int;
        let range = range.filter(|range| is_integer && (!has_data || range.fits_i32()));
        self.push(node, compute_type, range, has_data)
    }

    pub fn constant(&mut self, value: Scalar, compute_type: ComputeType) -> ExprId {
        let compute_type = compute_type.min(ComputeType::F32);
        self.constant_from_bits(value.to_bits(compute_type.dtype()), compute_type)
    }

    pub(super) fn constant_from_bits(&mut self, bits: u64, compute_type: ComputeType) -> ExprId {
        let range = Interval::new(bits as i64, bits as i64);
        self.intern(ExprNode::Const(compute_type, bits), compute_type, Some(range))
    }

    pub fn int(&mut self, value: i64) -> ExprId {
        self.constant_from_bits(value as u64, ComputeType::Int)
    }

    pub fn bool(&mut self, value: bool) -> ExprId {
        self.constant(Scalar::Bool(value), ComputeType::Bool)
    }

    /// A fresh loop variable, or zero if it can take no other value.
    pub fn axis(&mut self, extent: u64) -> ExprId {
        if extent <= 1 {
            return self.int(0);
        }
        let range = Interval::new(0, signed(extent) - 1);
        self.push(ExprNode::Variable(self.next_id().0), ComputeType::Int, Some(range), false)
    }

    /// A fresh name for a value that the skeleton computes.
    pub fn placeholder(&mut self, compute_type: ComputeType) -> ExprId {
        self.push(ExprNode::Variable(self.next_id().0), compute_type, None, true)
    }

    /// The expressions under `roots`, each once, in depth-first pre-order.
    pub fn reachable(&self, roots: &[ExprId]) -> SmallVec<[ExprId; 32]> {
        self.reachable_where(roots, |_| true)
    }

    /// The loads under `roots`, in the same order.
    pub(crate) fn loads(&self, roots: &[ExprId]) -> SmallVec<[ExprId; 32]> {
        let mut loads = self.reachable_where(roots, |expr| self.has_data(expr));
        loads.retain(|expr| matches!(self.node(*expr), ExprNode::Load(..)));
        loads
    }

    fn reachable_where(
        &self,
        roots: &[ExprId],
        enter: impl Fn(ExprId) -> bool,
    ) -> SmallVec<[ExprId; 32]> {
        // A bit for each expression. Nothing under a root has a greater id than the root.
        let words = roots.iter().max().map_or(0, |last| last.index() / 64 + 1);
        let mut seen: SmallVec<[u64; 8]> = smallvec![0; words];
        let mut stack: SmallVec<[ExprId; 32]> = roots.iter().rev().copied().collect();
        let mut order = SmallVec::new();
        while let Some(expr) = stack.pop() {
            let word = &mut seen[expr.index() / 64];
            let bit = 1 << (expr.index() % 64);
            if *word & bit == 0 && enter(expr) {
                *word |= bit;
                order.push(expr);
                stack.extend(self.node(expr).operands().iter().rev().copied());
            }
        }
        order
    }

    pub fn uses_any(&self, expr: ExprId, variables: &[ExprId]) -> bool {
        self.reachable(&[expr]).iter().any(|inner| variables.contains(inner))
    }
}
