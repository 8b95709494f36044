//! Counting the arithmetic of a primitive.

use std::ops::AddAssign;

use rustc_hash::FxHashSet;
use tensorscope_graph::Dim;

use crate::{BinaryOp, Expr, ExprKind, Primitive, ReduceOp, UnaryOp};

/// Operations on tensor elements. Index arithmetic and casts are free.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Work {
    pub multiply_adds: Dim,
    pub elementwise: Dim,
    pub activations: Dim,
    pub comparisons: Dim,
}

impl Work {
    pub fn flops(&self) -> Dim {
        &self.multiply_adds * 2 + &self.elementwise + &self.activations + &self.comparisons
    }

    pub fn times(&self, factor: &Dim) -> Work {
        Work {
            multiply_adds: &self.multiply_adds * factor,
            elementwise: &self.elementwise * factor,
            activations: &self.activations * factor,
            comparisons: &self.comparisons * factor,
        }
    }

    /// The work of one primitive that writes an output of `shape`.
    pub fn of<Size: Clone + Into<Dim>>(primitive: &Primitive<Size>, shape: &[Size]) -> Work {
        let product = |sizes: &[Size]| sizes.iter().fold(Dim::ONE, |p, size| p * size.clone());
        match primitive {
            Primitive::Map { body } => Work::of_expr(body, None).times(&product(shape)),
            Primitive::Reduce { op, extents, body } => {
                Work::of_expr(body, Some(*op)).times(&(product(shape) * product(extents)))
            }
            Primitive::Contract { extents, left, right } => {
                let mut work = Work::default();
                // An operand's own arithmetic, such as dequantizing, is done once per element.
                for side in [left, right] {
                    let sizes = shape.iter().chain(extents).enumerate();
                    let used = sizes.filter(|(axis, _)| side.axes() >> axis & 1 == 1);
                    let elements = used.fold(Dim::ONE, |p, (_, size)| p * size.clone());
                    work += &Work::of_expr(side, None).times(&elements);
                }
                Work { multiply_adds: product(shape) * product(extents), ..work }
            }
            Primitive::Scatter { extents, value, combine, .. } => {
                Work::of_expr(value, *combine).times(&product(extents))
            }
            Primitive::Scan { op, .. } => {
                Work::of_expr(&Expr::from(0), Some(*op)).times(&product(shape))
            }
            Primitive::Sort { axis, .. } => {
                let length = shape.get(*axis).and_then(|size| size.clone().into().size());
                // The logarithm of a symbolic length has no formula, so the count is left unknown.
                let depth = length.map_or(u64::MAX, |n| n.next_power_of_two().ilog2().into());
                Work { comparisons: product(shape) * depth, ..Work::default() }
            }
            _ => Work::default(),
        }
    }

    /// One evaluation of `expr`, and of the operation that accumulates it.
    fn of_expr(expr: &Expr, accumulate: Option<ReduceOp>) -> Work {
        let mut counts = Counts::default();
        counts.add_expr(expr, &mut FxHashSet::default());
        if let Some(op) = accumulate {
            counts.add_binary(op.binary());
        }
        Work {
            multiply_adds: Dim::ZERO,
            elementwise: counts.elementwise.into(),
            activations: counts.activations.into(),
            comparisons: counts.comparisons.into(),
        }
    }
}

impl AddAssign<&Work> for Work {
    fn add_assign(&mut self, other: &Work) {
        self.multiply_adds = &self.multiply_adds + &other.multiply_adds;
        self.elementwise = &self.elementwise + &other.elementwise;
        self.activations = &self.activations + &other.activations;
        self.comparisons = &self.comparisons + &other.comparisons;
    }
}

#[derive(Default)]
struct Counts {
    elementwise: i64,
    activations: i64,
    comparisons: i64,
}

impl Counts {
    fn add_expr(&mut self, expr: &Expr, seen: &mut FxHashSet<usize>) {
        let is_leaf = !expr.has_load() || matches!(expr.kind(), ExprKind::Load(..));
        if is_leaf || expr.is_shared() && !seen.insert(expr.identity()) {
            return;
        }
        match expr.kind() {
            ExprKind::Unary(op, _) if op.is_transcendental() => self.activations += 1,
            ExprKind::Unary(UnaryOp::Neg, _) => self.elementwise += 1,
            ExprKind::Unary(..) => self.comparisons += 1,
            ExprKind::Binary(op, ..) => self.add_binary(*op),
            ExprKind::Select(condition, ..) if condition.has_load() => self.comparisons += 1,
            _ => {}
        }
        expr.kind().operands().for_each(|operand| self.add_expr(operand, seen));
    }

    fn add_binary(&mut self, op: BinaryOp) {
        match op {
            BinaryOp::Min | BinaryOp::Max => self.comparisons += 1,
            _ if op.is_comparison() => self.comparisons += 1,
            _ => self.elementwise += 1,
        }
    }
}
