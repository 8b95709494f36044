//! Making expressions. Each constructor folds constants, and gives an operand where that is all
//! there is to it.

use tensorscope_graph::{DType, Scalar};
use tensorscope_prim::{BinaryOp, BufferId, ComputeType, UnaryOp};

use super::arena::ExprArena;
use super::node::{ExprId, ExprNode, Indices, Interval, device_compute_type, saturate, signed};

impl ExprArena {
    pub fn load(&mut self, buffer: BufferId, compute_type: ComputeType, at: Indices) -> ExprId {
        self.intern(ExprNode::Load(buffer, at), compute_type, None)
    }

    pub fn unary(&mut self, op: UnaryOp, x: ExprId) -> ExprId {
        let is_test = matches!(op, UnaryOp::IsNan | UnaryOp::IsInf);
        let result_type = if is_test { ComputeType::Bool } else { self.compute_type(x) };
        match self.as_constant(x) {
            Some(value) => self.constant(op.apply(value), result_type),
            None if op == UnaryOp::Neg && result_type == ComputeType::Int => self.sum([(x, -1)], 0),
            None => self.intern(ExprNode::Unary(op, x), result_type, None),
        }
    }

    pub fn binary(&mut self, op: BinaryOp, a: ExprId, b: ExprId) -> ExprId {
        use BinaryOp::{And, Or};
        use Scalar::Bool;
        let result_type = if op.is_comparison() { ComputeType::Bool } else { self.compute_type(a) };
        match (op, self.as_constant(a), self.as_constant(b)) {
            (_, Some(a), Some(b)) => self.constant(op.apply(a, b), result_type),
            (And, _, Some(Bool(true))) | (Or, _, Some(Bool(false))) => a,
            (And, Some(Bool(false)), _) | (Or, Some(Bool(true)), _) => a,
            (And | Or, Some(Bool(_)), _) | (And | Or, _, Some(Bool(_))) => b,
            _ if self.compute_type(a) == ComputeType::Int => self.integer_binary(op, a, b),
            _ => self.intern(ExprNode::Binary(op, a, b), result_type, None),
        }
    }

    pub fn select(&mut self, condition: ExprId, then: ExprId, otherwise: ExprId) -> ExprId {
        if let Some(holds) = self.as_constant(condition) {
            return if holds.to_bool() { then } else { otherwise };
        }
        if then == otherwise {
            return then;
        }
        let ranges = self.range(then).zip(self.range(otherwise));
        let range = ranges.map(|(a, b)| Interval::new(a.min.min(b.min), a.max.max(b.max)));
        self.intern(ExprNode::Select(condition, then, otherwise), self.compute_type(then), range)
    }

    /// The value after a store to `dtype` and a load.
    pub fn cast(&mut self, dtype: DType, x: ExprId) -> ExprId {
        let compute_type = device_compute_type(dtype);
        let dtype = if dtype.bits() >= 32 { compute_type.dtype() } else { dtype };
        let is_repeated = matches!(self.node(x), ExprNode::Cast(earlier, _) if *earlier == dtype);
        let is_identity = self.compute_type(x) == compute_type && dtype == compute_type.dtype();
        if is_repeated || is_identity {
            return x;
        }
        match self.as_constant(x) {
            Some(value) => self.constant(saturate(value.cast(dtype)), compute_type),
            None => self.intern(ExprNode::Cast(dtype, x), compute_type, None),
        }
    }

    /// Skeletons accumulate and compare numbers, so a truth value becomes 0 or 1.
    pub(crate) fn numeric(&mut self, x: ExprId) -> ExprId {
        if self.compute_type(x) == ComputeType::Bool { self.cast(DType::I64, x) } else { x }
    }

    pub fn and(&mut self, a: ExprId, b: ExprId) -> ExprId {
        self.binary(BinaryOp::And, a, b)
    }

    /// `x` where `guard` holds, else `otherwise`.
    pub fn guarded(&mut self, guard: ExprId, x: ExprId, otherwise: Scalar) -> ExprId {
        let otherwise = self.constant(otherwise, self.compute_type(x));
        self.select(guard, x, otherwise)
    }

    /// `0 <= index`.
    pub fn non_negative(&mut self, index: ExprId) -> ExprId {
        let zero = self.int(0);
        self.binary(BinaryOp::Le, zero, index)
    }

    /// `index < limit`.
    pub fn below(&mut self, index: ExprId, limit: u64) -> ExprId {
        let limit = self.int(signed(limit));
        self.binary(BinaryOp::Lt, index, limit)
    }

    /// `index * factor + offset`.
    pub fn scaled(&mut self, index: ExprId, factor: u64, offset: u64) -> ExprId {
        self.sum([(index, signed(factor))], signed(offset))
    }

    /// `outer * factor + inner`.
    pub fn mul_add(&mut self, outer: ExprId, factor: u64, inner: ExprId) -> ExprId {
        self.sum([(outer, signed(factor)), (inner, 1)], 0)
    }

    /// The operation of `node` on other operands.
    pub(crate) fn with_operands(
        &mut self,
        node: &ExprNode,
        compute_type: ComputeType,
        operands: Indices,
    ) -> ExprId {
        match *node {
            ExprNode::Const(_, bits) => self.constant_from_bits(bits, compute_type),
            ExprNode::Variable(number) => ExprId(number),
            ExprNode::Sum(ref addends, offset) => {
                let factors = addends.iter().map(|&(_, factor)| factor);
                self.sum(operands.iter().copied().zip(factors), offset)
            }
            ExprNode::Div(_, divisor) => self.div(operands[0], divisor),
            ExprNode::Mod(_, divisor) => self.rem(operands[0], divisor),
            ExprNode::Load(buffer, _) => self.load(buffer, compute_type, operands),
            ExprNode::Unary(op, _) => self.unary(op, operands[0]),
            ExprNode::Binary(op, ..) => self.binary(op, operands[0], operands[1]),
            ExprNode::Select(..) => self.select(operands[0], operands[1], operands[2]),
            ExprNode::Cast(dtype, _) => self.cast(dtype, operands[0]),
        }
    }
}
