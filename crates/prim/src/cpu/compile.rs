//! Compiling an expression into a register program.
//!
//! Some axes are *inner*: a register that depends on one holds a block of elements, and any other
//! holds one element. Each instruction records its axes, so that it runs only when one has moved.

use rustc_hash::FxHashMap;
use tensorscope_graph::{DType, Scalar, Tensor};

use super::error::{EvalError, Result};
use super::memory::{Buffers, held, strides};
use crate::{BinaryOp, ComputeType, Expr, ExprKind, UnaryOp};

/// The position of the instruction that writes it.
pub(super) type Register = usize;

/// Sums nested more deeply than this are not taken apart, since shared terms would multiply.
const MAX_AFFINE_DEPTH: u32 = 10;

pub(super) enum Operation {
    Const(Scalar),
    Axis(usize),
    /// A block of copies of one element.
    Splat(Register),
    /// Whether a block of offsets counts up by one.
    Consecutive(Register),
    Load {
        tensor: Tensor,
        base: Register,
        offsets: Register,
        consecutive: Register,
    },
    Unary(UnaryOp, Register),
    Binary(BinaryOp, Register, Register),
    Select(Register, Register, Register),
    Cast(DType, Register),
}

pub(super) struct Instruction {
    pub operation: Operation,
    pub compute_type: ComputeType,
    pub axes: u64,
    pub is_block: bool,
}

/// The last instruction gives the expression's value, as a block.
pub(super) fn compile(expr: &Expr, inner: u64, buffers: &Buffers) -> Result<Vec<Instruction>> {
    let mut compiler = Compiler { inner, buffers, code: Vec::new(), done: FxHashMap::default() };
    compiler.operand(expr, true)?;
    Ok(compiler.code)
}

struct Compiler<'a> {
    inner: u64,
    buffers: &'a Buffers,
    code: Vec<Instruction>,
    /// Holding the expression keeps its identity from being reused.
    done: FxHashMap<(usize, bool), (Expr, Register)>,
}

impl Compiler<'_> {
    fn push(
        &mut self,
        operation: Operation,
        compute_type: ComputeType,
        axes: u64,
        is_block: bool,
    ) -> Register {
        self.code.push(Instruction { operation, compute_type, axes, is_block });
        self.code.len() - 1
    }

    fn operand(&mut self, expr: &Expr, as_block: bool) -> Result<Register> {
        if let Some(&(_, register)) = self.done.get(&(expr.identity(), as_block)) {
            return Ok(register);
        }
        let operation = if as_block && expr.axes() & self.inner == 0 {
            Operation::Splat(self.operand(expr, false)?)
        } else {
            self.operation(expr, as_block)?
        };
        let register = self.push(operation, expr.compute_type(), expr.axes(), as_block);
        self.done.insert((expr.identity(), as_block), (expr.clone(), register));
        Ok(register)
    }

    fn operation(&mut self, expr: &Expr, is_block: bool) -> Result<Operation> {
        let mut operand = |x: &Expr| self.operand(x, is_block);
        Ok(match expr.kind() {
            ExprKind::Const(value) => Operation::Const(*value),
            ExprKind::Size(_) => return Err(EvalError::Malformed("a size is symbolic")),
            ExprKind::Axis(axis) => Operation::Axis(*axis),
            ExprKind::Unary(op, x) => Operation::Unary(*op, operand(x)?),
            ExprKind::Binary(op, a, b) => Operation::Binary(*op, operand(a)?, operand(b)?),
            ExprKind::Select(test, a, b) => {
                Operation::Select(operand(test)?, operand(a)?, operand(b)?)
            }
            ExprKind::Cast(dtype, x) => Operation::Cast(*dtype, operand(x)?),
            ExprKind::Load(buffer, indices) => {
                let tensor = held(self.buffers, *buffer)?;
                if ComputeType::of(tensor.dtype()) != expr.compute_type() {
                    return Err(EvalError::Malformed("a load has the wrong element type"));
                }
                self.load(tensor, indices, is_block)?
            }
        })
    }

    /// Splits the position into a part that is the same for the whole block and a part that is not.
    /// For affine indices the second depends on inner axes alone, and is computed once per block.
    fn load(&mut self, tensor: &Tensor, indices: &[Expr], is_block: bool) -> Result<Operation> {
        let mut parts = [Expr::from(0), Expr::from(0)];
        for (index, stride) in indices.iter().zip(strides(tensor.shape())) {
            self.add_terms(index, stride as i64, MAX_AFFINE_DEPTH, &mut parts);
        }
        let [base, offsets] = parts;
        let base = self.operand(&base, false)?;
        let axes = offsets.axes();
        let offsets = self.operand(&offsets, is_block)?;
        let consecutive =
            self.push(Operation::Consecutive(offsets), ComputeType::Bool, axes, false);
        Ok(Operation::Load { tensor: tensor.clone(), base, offsets, consecutive })
    }

    fn add_terms(&self, index: &Expr, factor: i64, depth: u32, parts: &mut [Expr; 2]) {
        let varies = index.axes() & self.inner != 0;
        if let (ExprKind::Binary(op, a, b), true) = (index.kind(), varies && depth > 0) {
            let mut add = |term, by: i64| {
                self.add_terms(term, factor.wrapping_mul(by), depth - 1, parts);
            };
            match (op, a.as_int(), b.as_int()) {
                (BinaryOp::Add | BinaryOp::Sub, ..) => {
                    add(a, 1);
                    return add(b, if *op == BinaryOp::Add { 1 } else { -1 });
                }
                (BinaryOp::Mul, Some(by), _) => return add(b, by),
                (BinaryOp::Mul, _, Some(by)) => return add(a, by),
                _ => {}
            }
        }
        let part = &mut parts[usize::from(varies)];
        *part = &*part + index * factor;
    }
}
