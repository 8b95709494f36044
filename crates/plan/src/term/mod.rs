//! The expressions inside one kernel.
//!
//! Equal expressions are one [`Term`], and integer arithmetic is kept in a normal form that knows
//! its range. That is what lets an index pass through reshapes and come out simple, and what lets
//! an unrolled loop share its loads. Lanes are 32 bits wide, as on the device.

mod axes;
mod index;
mod substitute;
#[cfg(test)]
mod tests;

pub use substitute::Substitution;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};
use tensorscope_graph::{DType, Scalar};
use tensorscope_prim::{BinaryOp, BufferId, Lane, UnaryOp};

/// An expression in one [`Terms`]. Operands sort before the terms that use them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Term(u32);

pub type Indices = SmallVec<[Term; 4]>;

/// Terms with their coefficients.
pub type Addends = SmallVec<[(Term, i64); 2]>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    /// The bits of a value of the lane's widest type.
    Const(Lane, u64),
    /// A loop variable, or a value that the skeleton supplies.
    Variable(u32),
    /// Sorted addends, none a constant or a sum, and an offset.
    Sum(Addends, i64),
    /// Of an operand that is never negative.
    Div(Term, i64),
    Mod(Term, i64),
    /// In a finished kernel there is one index, the row-major position.
    Load(BufferId, Indices),
    Unary(UnaryOp, Term),
    Binary(BinaryOp, Term, Term),
    Select(Term, Term, Term),
    Cast(DType, Term),
}

impl Node {
    pub fn operands(&self) -> Indices {
        match self {
            Node::Const(..) | Node::Variable(_) => SmallVec::new(),
            Node::Sum(addends, _) => addends.iter().map(|&(term, _)| term).collect(),
            Node::Load(_, indices) => indices.clone(),
            Node::Div(x, _) | Node::Mod(x, _) | Node::Unary(_, x) | Node::Cast(_, x) => {
                smallvec![*x]
            }
            Node::Binary(_, a, b) => smallvec![*a, *b],
            Node::Select(condition, a, b) => smallvec![*condition, *a, *b],
        }
    }
}

/// The least and the greatest value of an integer.
type Range = (i64, i64);

#[derive(Clone, Debug)]
struct Entry {
    node: Node,
    lane: Lane,
    range: Option<Range>,
    has_data: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Terms {
    entries: Vec<Entry>,
    interned: FxHashMap<Node, Term>,
}

/// The lane that the device computes `dtype` in.
pub fn device_lane(dtype: DType) -> Lane {
    Lane::of(dtype).min(Lane::F32)
}

/// The nearest value that a 32-bit lane holds.
pub fn saturate(value: Scalar) -> Scalar {
    match value {
        Scalar::Int(x) => Scalar::Int(x.clamp(i32::MIN.into(), i32::MAX.into())),
        Scalar::Uint(x) => Scalar::Uint(x.min(u32::MAX.into())),
        other => other,
    }
}

impl Terms {
    pub fn node(&self, term: Term) -> &Node {
        &self.entry(term).node
    }

    pub fn lane(&self, term: Term) -> Lane {
        self.entry(term).lane
    }

    /// `None` where it is not an integer, or could be any.
    pub fn range(&self, term: Term) -> Option<Range> {
        self.entry(term).range
    }

    /// Whether it depends on a tensor's elements, and not on loop variables alone.
    pub(crate) fn has_data(&self, term: Term) -> bool {
        self.entry(term).has_data
    }

    pub fn as_constant(&self, term: Term) -> Option<Scalar> {
        let Node::Const(lane, bits) = *self.node(term) else { return None };
        Some(Scalar::from_bits(lane.dtype(), bits))
    }

    pub fn as_int(&self, term: Term) -> Option<i64> {
        if let Scalar::Int(value) = self.as_constant(term)? { Some(value) } else { None }
    }

    /// Drops the index of equal terms, which a plan of many kernels has no room for.
    pub(crate) fn seal(&mut self) {
        self.interned = FxHashMap::default();
        self.entries.shrink_to_fit();
    }

    /// A copy of a kernel's terms that more can be added to.
    pub fn reopened(&self) -> Terms {
        let numbered = self.entries.iter().zip(0..);
        let interned = numbered.map(|(entry, number)| (entry.node.clone(), Term(number))).collect();
        Terms { entries: self.entries.clone(), interned }
    }

    fn entry(&self, term: Term) -> &Entry {
        &self.entries[term.0 as usize]
    }

    fn push(&mut self, entry: Entry) -> Term {
        self.entries.push(entry);
        Term(self.entries.len() as u32 - 1)
    }

    fn intern(&mut self, node: Node, lane: Lane, range: Option<Range>) -> Term {
        if let Some(&term) = self.interned.get(&node) {
            return term;
        }
        let has_data = matches!(node, Node::Load(..))
            || node.operands().into_iter().any(|operand| self.has_data(operand));
        // Data wraps at 32 bits. Indices keep 64, so that a plan can describe any size.
        let fits = |&(low, high): &Range| i32::try_from(low).and(i32::try_from(high)).is_ok();
        let range = range.filter(|range| lane == Lane::Int && (!has_data || fits(range)));
        let term = self.push(Entry { node: node.clone(), lane, range, has_data });
        self.interned.insert(node, term);
        term
    }

    pub fn constant(&mut self, value: Scalar, lane: Lane) -> Term {
        let lane = lane.min(Lane::F32);
        let bits = value.to_bits(lane.dtype());
        self.intern(Node::Const(lane, bits), lane, Some((bits as i64, bits as i64)))
    }

    pub fn int(&mut self, value: i64) -> Term {
        self.constant(Scalar::Int(value), Lane::Int)
    }

    /// A fresh loop variable, or zero if it can take no other value.
    pub fn axis(&mut self, extent: u64) -> Term {
        if extent <= 1 {
            return self.int(0);
        }
        let node = Node::Variable(self.entries.len() as u32);
        let range = Some((0, signed(extent) - 1));
        self.push(Entry { node, lane: Lane::Int, range, has_data: false })
    }

    /// A fresh name for a value that the skeleton computes.
    pub fn placeholder(&mut self, lane: Lane) -> Term {
        let node = Node::Variable(self.entries.len() as u32);
        self.push(Entry { node, lane, range: None, has_data: true })
    }

    pub fn load(&mut self, buffer: BufferId, lane: Lane, indices: Indices) -> Term {
        self.intern(Node::Load(buffer, indices), lane, None)
    }

    pub fn unary(&mut self, op: UnaryOp, x: Term) -> Term {
        let tests = matches!(op, UnaryOp::IsNan | UnaryOp::IsInf);
        let lane = if tests { Lane::Bool } else { self.lane(x) };
        match self.as_constant(x) {
            Some(value) => self.constant(op.apply(value), lane),
            None if op == UnaryOp::Neg && lane == Lane::Int => self.sum([(x, -1)], 0),
            None => self.intern(Node::Unary(op, x), lane, None),
        }
    }

    pub fn binary(&mut self, op: BinaryOp, a: Term, b: Term) -> Term {
        use {BinaryOp::*, Scalar::Bool};
        let lane = if op.is_comparison() { Lane::Bool } else { self.lane(a) };
        match (op, self.as_constant(a), self.as_constant(b)) {
            (_, Some(a), Some(b)) => self.constant(op.apply(a, b), lane),
            (And, _, Some(Bool(keeps))) => [b, a][usize::from(keeps)],
            (And, Some(Bool(keeps)), _) => [a, b][usize::from(keeps)],
            (Or, _, Some(Bool(decides))) => [a, b][usize::from(decides)],
            (Or, Some(Bool(decides)), _) => [b, a][usize::from(decides)],
            _ if self.lane(a) == Lane::Int => self.integer_binary(op, a, b),
            _ => self.intern(Node::Binary(op, a, b), lane, None),
        }
    }

    pub fn select(&mut self, condition: Term, then: Term, otherwise: Term) -> Term {
        match self.as_constant(condition) {
            Some(holds) if !holds.to_bool() => otherwise,
            None if then != otherwise => {
                let ranges = self.range(then).zip(self.range(otherwise));
                let range = ranges.map(|(a, b)| (a.0.min(b.0), a.1.max(b.1)));
                self.intern(Node::Select(condition, then, otherwise), self.lane(then), range)
            }
            _ => then,
        }
    }

    /// The value after a store to `dtype` and a load.
    pub fn cast(&mut self, dtype: DType, x: Term) -> Term {
        let lane = device_lane(dtype);
        let dtype = if dtype.bits() >= 32 { lane.dtype() } else { dtype };
        let is_cast = matches!(self.node(x), Node::Cast(earlier, _) if *earlier == dtype);
        match self.as_constant(x) {
            _ if is_cast || self.lane(x) == lane && dtype == lane.dtype() => x,
            Some(value) => self.constant(saturate(value.cast(dtype)), lane),
            None => self.intern(Node::Cast(dtype, x), lane, None),
        }
    }

    /// The terms under `roots`, each once, in the order that a reader meets them.
    pub fn reachable(&self, roots: &[Term]) -> Vec<Term> {
        let (mut seen, mut order) = (FxHashSet::default(), Vec::new());
        let mut stack: Vec<Term> = roots.iter().rev().copied().collect();
        while let Some(term) = stack.pop() {
            if seen.insert(term) {
                order.push(term);
                stack.extend(self.node(term).operands().into_iter().rev());
            }
        }
        order
    }

    pub fn uses_any(&self, term: Term, variables: &[Term]) -> bool {
        self.reachable(&[term]).iter().any(|inner| variables.contains(inner))
    }
}

/// A size as an index. A size that does not fit is refused before anything runs.
pub(crate) fn signed(size: u64) -> i64 {
    i64::try_from(size).unwrap_or(i64::MAX)
}
