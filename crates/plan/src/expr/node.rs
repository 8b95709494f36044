//! The parts of a kernel's expressions.

use smallvec::{SmallVec, smallvec};
use tensorscope_graph::{DType, Scalar};
use tensorscope_prim::{BinaryOp, BufferId, ComputeType, UnaryOp};

/// An expression in one [`crate::ExprArena`]. Operands sort before the expressions that use them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ExprId(pub(super) u32);

impl ExprId {
    /// Its place in the arena.
    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

pub type Indices = SmallVec<[ExprId; 4]>;

/// Expressions with their coefficients.
pub type Addends = SmallVec<[(ExprId, i64); 2]>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ExprNode {
    /// The bits of a value of the compute type's widest element type.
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
        match *self {
            ExprNode::Const(..) | ExprNode::Variable(_) => Indices::new(),
            ExprNode::Sum(ref addends, _) => addends.iter().map(|&(addend, _)| addend).collect(),
            ExprNode::Load(_, ref indices) => Indices::from_slice(indices),
            ExprNode::Div(x, _) | ExprNode::Mod(x, _) => smallvec![x],
            ExprNode::Unary(_, x) | ExprNode::Cast(_, x) => smallvec![x],
            ExprNode::Binary(_, a, b) => smallvec![a, b],
            ExprNode::Select(condition, a, b) => smallvec![condition, a, b],
        }
    }
}

/// The values that an integer can take, both ends included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interval {
    pub min: i64,
    pub max: i64,
}

impl Interval {
    pub fn new(min: i64, max: i64) -> Interval {
        Interval { min, max }
    }

    pub fn fits_i32(self) -> bool {
        i32::try_from(self.min).is_ok() && i32::try_from(self.max).is_ok()
    }
}

/// The type that the device computes `dtype` in.
pub fn device_compute_type(dtype: DType) -> ComputeType {
    ComputeType::of(dtype).min(ComputeType::F32)
}

/// The nearest value that 32 bits hold.
pub fn saturate(value: Scalar) -> Scalar {
    match value {
        Scalar::Int(x) => Scalar::Int(x.clamp(i32::MIN.into(), i32::MAX.into())),
        Scalar::Uint(x) => Scalar::Uint(x.min(u32::MAX.into())),
        other => other,
    }
}

/// A size as an index. A size that does not fit is refused before anything runs.
pub fn signed(size: u64) -> i64 {
    i64::try_from(size).unwrap_or(i64::MAX)
}
