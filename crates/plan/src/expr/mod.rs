//! The expressions inside one kernel.
//!
//! Equal expressions are one [`ExprId`], and integer arithmetic is kept in a normal form that knows
//! its range. That is what lets an index pass through reshapes and come out simple, and what lets
//! an unrolled loop share its loads. Compute types are 32 bits wide, as on the device.

mod axes;
mod index;
mod substitute;
#[cfg(test)]
mod tests;

pub use axes::Axes;
pub use substitute::Substitution;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};
use tensorscope_graph::{DType, Scalar};
use tensorscope_prim::{BinaryOp, BufferId, ComputeType, UnaryOp};

/// An expression in one [`ExprArena`]. Operands sort before the expressions that use them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ExprId(u32);

pub type Indices = SmallVec<[ExprId; 4]>;

/// Expressions with their coefficients.
pub type Addends = SmallVec<[(ExprId, i64); 2]>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ExprNode {
    /// The bits of a value of the compute type's widest type.
    Const(ComputeType, u64),
    /// A loop variable, or a value that the skeleton supplies.
    Variable(u32),
    /// Sorted addends, none a constant or a sum, and an offset.
    Sum(Addends, i64),
    /// Of an operand that is never negative.
    Div(ExprId, i64),
    Mod(ExprId, i64),
    /// In a finished kernel there is one index, the row-major position.
    Load(BufferId, Indices),
    Unary(UnaryOp, ExprId),
    Binary(BinaryOp, ExprId, ExprId),
    Select(ExprId, ExprId, ExprId),
    Cast(DType, ExprId),
}

impl ExprNode {
    pub fn operands(&self) -> Indices {
        match self {
            ExprNode::Const(..) | ExprNode::Variable(_) => SmallVec::new(),
            ExprNode::Sum(addends, _) => addends.iter().map(|&(expr, _)| expr).collect(),
            ExprNode::Load(_, indices) => indices.clone(),
            ExprNode::Div(x, _)
            | ExprNode::Mod(x, _)
            | ExprNode::Unary(_, x)
            | ExprNode::Cast(_, x) => {
                smallvec![*x]
            }
            ExprNode::Binary(_, a, b) => smallvec![*a, *b],
            ExprNode::Select(condition, a, b) => smallvec![*condition, *a, *b],
        }
    }
}

/// The least and the greatest value of an integer.
type Range = (i64, i64);

#[derive(Clone, Debug)]
struct Entry {
    node: ExprNode,
    compute_type: ComputeType,
    range: Option<Range>,
    has_data: bool,
}

#[derive(Clone, Debug, Default)]
pub struct ExprArena {
    entries: Vec<Entry>,
    interned: FxHashMap<ExprNode, ExprId>,
}

/// The compute type that the device computes `dtype` in.
pub fn device_compute_type(dtype: DType) -> ComputeType {
    ComputeType::of(dtype).min(ComputeType::F32)
}

/// The nearest value that a 32-bit compute type holds.
pub fn saturate(value: Scalar) -> Scalar {
    match value {
        Scalar::Int(x) => Scalar::Int(x.clamp(i32::MIN.into(), i32::MAX.into())),
        Scalar::Uint(x) => Scalar::Uint(x.min(u32::MAX.into())),
        other => other,
    }
}

impl ExprArena {
    pub fn node(&self, expr: ExprId) -> &ExprNode {
        &self.entry(expr).node
    }

    pub fn compute_type(&self, expr: ExprId) -> ComputeType {
        self.entry(expr).compute_type
    }

    /// `None` where it is not an integer, or could be any.
    pub fn range(&self, expr: ExprId) -> Option<Range> {
        self.entry(expr).range
    }

    /// Whether it depends on a tensor's elements, and not on loop variables alone.
    pub(crate) fn has_data(&self, expr: ExprId) -> bool {
        self.entry(expr).has_data
    }

    pub fn as_constant(&self, expr: ExprId) -> Option<Scalar> {
        let ExprNode::Const(compute_type, bits) = *self.node(expr) else { return None };
        Some(Scalar::from_bits(compute_type.dtype(), bits))
    }

    pub fn as_int(&self, expr: ExprId) -> Option<i64> {
        if let Scalar::Int(value) = self.as_constant(expr)? { Some(value) } else { None }
    }

    /// Drops the index of equal expressions, which a plan of many kernels has no room for.
    pub(crate) fn seal(&mut self) {
        self.interned = FxHashMap::default();
        self.entries.shrink_to_fit();
    }

    /// A copy of a kernel's expressions that more can be added to.
    pub fn reopened(&self) -> ExprArena {
        let numbered = self.entries.iter().zip(0..);
        let interned =
            numbered.map(|(entry, number)| (entry.node.clone(), ExprId(number))).collect();
        ExprArena { entries: self.entries.clone(), interned }
    }

    fn entry(&self, expr: ExprId) -> &Entry {
        &self.entries[expr.0 as usize]
    }

    fn push(&mut self, entry: Entry) -> ExprId {
        self.entries.push(entry);
        ExprId(self.entries.len() as u32 - 1)
    }

    fn intern(
        &mut self,
        node: ExprNode,
        compute_type: ComputeType,
        range: Option<Range>,
    ) -> ExprId {
        if let Some(&expr) = self.interned.get(&node) {
            return expr;
        }
        let has_data = matches!(node, ExprNode::Load(..))
            || node.operands().into_iter().any(|operand| self.has_data(operand));
        // Data wraps at 32 bits. Indices keep 64, so that a plan can describe any size.
        let fits = |&(low, high): &Range| i32::try_from(low).and(i32::try_from(high)).is_ok();
        let range =
            range.filter(|range| compute_type == ComputeType::Int && (!has_data || fits(range)));
        let expr = self.push(Entry { node: node.clone(), compute_type, range, has_data });
        self.interned.insert(node, expr);
        expr
    }

    pub fn constant(&mut self, value: Scalar, compute_type: ComputeType) -> ExprId {
        let compute_type = compute_type.min(ComputeType::F32);
        let bits = value.to_bits(compute_type.dtype());
        self.intern(
            ExprNode::Const(compute_type, bits),
            compute_type,
            Some((bits as i64, bits as i64)),
        )
    }

    pub fn int(&mut self, value: i64) -> ExprId {
        self.constant(Scalar::Int(value), ComputeType::Int)
    }

    /// A fresh loop variable, or zero if it can take no other value.
    pub fn axis(&mut self, extent: u64) -> ExprId {
        if extent <= 1 {
            return self.int(0);
        }
        let node = ExprNode::Variable(self.entries.len() as u32);
        let range = Some((0, signed(extent) - 1));
        self.push(Entry { node, compute_type: ComputeType::Int, range, has_data: false })
    }

    /// A fresh name for a value that the skeleton computes.
    pub fn placeholder(&mut self, compute_type: ComputeType) -> ExprId {
        let node = ExprNode::Variable(self.entries.len() as u32);
        self.push(Entry { node, compute_type, range: None, has_data: true })
    }

    pub fn load(
        &mut self,
        buffer: BufferId,
        compute_type: ComputeType,
        indices: Indices,
    ) -> ExprId {
        self.intern(ExprNode::Load(buffer, indices), compute_type, None)
    }

    pub fn unary(&mut self, op: UnaryOp, x: ExprId) -> ExprId {
        let tests = matches!(op, UnaryOp::IsNan | UnaryOp::IsInf);
        let compute_type = if tests { ComputeType::Bool } else { self.compute_type(x) };
        match self.as_constant(x) {
            Some(value) => self.constant(op.apply(value), compute_type),
            None if op == UnaryOp::Neg && compute_type == ComputeType::Int => {
                self.sum([(x, -1)], 0)
            }
            None => self.intern(ExprNode::Unary(op, x), compute_type, None),
        }
    }

    pub fn binary(&mut self, op: BinaryOp, a: ExprId, b: ExprId) -> ExprId {
        use {BinaryOp::*, Scalar::Bool};
        let compute_type =
            if op.is_comparison() { ComputeType::Bool } else { self.compute_type(a) };
        match (op, self.as_constant(a), self.as_constant(b)) {
            (_, Some(a), Some(b)) => self.constant(op.apply(a, b), compute_type),
            (And, _, Some(Bool(keeps))) => [b, a][usize::from(keeps)],
            (And, Some(Bool(keeps)), _) => [a, b][usize::from(keeps)],
            (Or, _, Some(Bool(decides))) => [a, b][usize::from(decides)],
            (Or, Some(Bool(decides)), _) => [b, a][usize::from(decides)],
            _ if self.compute_type(a) == ComputeType::Int => self.integer_binary(op, a, b),
            _ => self.intern(ExprNode::Binary(op, a, b), compute_type, None),
        }
    }

    pub fn select(&mut self, condition: ExprId, then: ExprId, otherwise: ExprId) -> ExprId {
        match self.as_constant(condition) {
            Some(holds) if !holds.to_bool() => otherwise,
            None if then != otherwise => {
                let ranges = self.range(then).zip(self.range(otherwise));
                let range = ranges.map(|(a, b)| (a.0.min(b.0), a.1.max(b.1)));
                self.intern(
                    ExprNode::Select(condition, then, otherwise),
                    self.compute_type(then),
                    range,
                )
            }
            _ => then,
        }
    }

    /// The value after a store to `dtype` and a load.
    pub fn cast(&mut self, dtype: DType, x: ExprId) -> ExprId {
        let compute_type = device_compute_type(dtype);
        let dtype = if dtype.bits() >= 32 { compute_type.dtype() } else { dtype };
        let is_cast = matches!(self.node(x), ExprNode::Cast(earlier, _) if *earlier == dtype);
        match self.as_constant(x) {
            _ if is_cast
                || self.compute_type(x) == compute_type && dtype == compute_type.dtype() =>
            {
                x
            }
            Some(value) => self.constant(saturate(value.cast(dtype)), compute_type),
            None => self.intern(ExprNode::Cast(dtype, x), compute_type, None),
        }
    }

    /// The expressions under `roots`, each once, in the order that a reader meets them.
    pub fn reachable(&self, roots: &[ExprId]) -> Vec<ExprId> {
        let (mut seen, mut order) = (FxHashSet::default(), Vec::new());
        let mut stack: Vec<ExprId> = roots.iter().rev().copied().collect();
        while let Some(expr) = stack.pop() {
            if seen.insert(expr) {
                order.push(expr);
                stack.extend(self.node(expr).operands().into_iter().rev());
            }
        }
        order
    }

    pub fn uses_any(&self, expr: ExprId, variables: &[ExprId]) -> bool {
        self.reachable(&[expr]).iter().any(|inner| variables.contains(inner))
    }
}

/// A size as an index. A size that does not fit is refused before anything runs.
pub(crate) fn signed(size: u64) -> i64 {
    i64::try_from(size).unwrap_or(i64::MAX)
}
