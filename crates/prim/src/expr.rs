//! The scalar expression that is the body of a loop nest.

use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Rem, Shl, Shr, Sub};
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use tensorscope_graph::{DType, Dim, Scalar};

use crate::arithmetic::{BinaryOp, ComputeType, UnaryOp};

/// A tensor at the level of primitives. Exactly one primitive writes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct BufferId(pub u32);

#[derive(Debug)]
pub enum ExprKind {
    /// A float keeps its full precision here, and is rounded to the compute type where it is used.
    Const(Scalar),
    /// A symbolic size. A [`crate::Program`] has none.
    Size(Dim),
    /// The loop variable of one axis.
    Axis(usize),
    /// One index for each axis of the buffer. Out of range, the value is unspecified but the load
    /// is harmless, so a `Select` may guard it.
    Load(BufferId, Vec<Expr>),
    Unary(UnaryOp, Expr),
    /// Both operands have one compute type.
    Binary(BinaryOp, Expr, Expr),
    /// A `Bool` condition, then two values of one compute type.
    Select(Expr, Expr, Expr),
    /// The value that a store to this type and a load would give.
    Cast(DType, Expr),
}

#[derive(Debug)]
struct Inner {
    kind: ExprKind,
    compute_type: ComputeType,
    axes: u64,
    loads: bool,
}

/// A shared, immutable expression. Operators accept numbers, [`Dim`]s and references, promote
/// mixed compute types, and fold integer constants.
#[derive(Clone, Debug)]
pub struct Expr(Arc<Inner>);

impl Expr {
    fn new(kind: ExprKind, compute_type: ComputeType) -> Expr {
        let own_axis =
            if let ExprKind::Axis(axis) = kind { 1u64.unbounded_shl(axis as u32) } else { 0 };
        let axes = kind.operands().fold(own_axis, |axes, operand| axes | operand.axes());
        let loads = matches!(kind, ExprKind::Load(..)) || kind.operands().any(Expr::has_load);
        Expr(Arc::new(Inner { kind, compute_type, axes, loads }))
    }

    pub fn constant(value: Scalar, compute_type: ComputeType) -> Expr {
        let wide = if compute_type.is_float() { DType::F64 } else { compute_type.dtype() };
        Expr::new(ExprKind::Const(value.cast(wide)), compute_type)
    }

    pub fn axis(axis: usize) -> Expr {
        Expr::new(ExprKind::Axis(axis), ComputeType::Int)
    }

    pub fn load(buffer: BufferId, dtype: DType, indices: impl IntoIterator<Item = Expr>) -> Expr {
        let indices =
            indices.into_iter().map(|index| index.to_compute_type(ComputeType::Int)).collect();
        Expr::new(ExprKind::Load(buffer, indices), ComputeType::of(dtype))
    }

    pub fn kind(&self) -> &ExprKind {
        &self.0.kind
    }

    pub fn compute_type(&self) -> ComputeType {
        self.0.compute_type
    }

    /// The axes that it depends on, one bit each.
    pub fn axes(&self) -> u64 {
        self.0.axes
    }

    pub fn has_load(&self) -> bool {
        self.0.loads
    }

    /// Whether it has no operands.
    pub fn is_leaf(&self) -> bool {
        self.kind().operands().next().is_none()
    }

    /// Whether it has clones. If not, a walk can reach it by one path only, and need not note it.
    pub fn is_shared(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }

    /// A key shared by clones, for visiting a shared subexpression once.
    pub fn identity(&self) -> usize {
        Arc::as_ptr(&self.0) as usize
    }

    pub fn as_constant(&self) -> Option<Scalar> {
        if let ExprKind::Const(value) = self.kind() { Some(*value) } else { None }
    }

    pub fn as_int(&self) -> Option<i64> {
        if let Scalar::Int(value) = self.as_constant()? { Some(value) } else { None }
    }

    pub fn cast(&self, dtype: DType) -> Expr {
        let compute_type = ComputeType::of(dtype);
        match self.as_constant() {
            _ if self.compute_type() == compute_type && compute_type.dtype() == dtype => {
                self.clone()
            }
            Some(value) if dtype == DType::F32 => Expr::constant(value, compute_type),
            Some(value) => Expr::constant(value.cast(dtype), compute_type),
            None => Expr::new(ExprKind::Cast(dtype, self.clone()), compute_type),
        }
    }

    pub fn to_compute_type(&self, compute_type: ComputeType) -> Expr {
        self.cast(compute_type.dtype())
    }

    /// Integers become `F32`; floats stay as they are.
    pub fn to_float(&self) -> Expr {
        self.to_compute_type(self.compute_type().max(ComputeType::F32))
    }

    pub fn unary(&self, op: UnaryOp) -> Expr {
        let operand = if op.is_transcendental() { self.to_float() } else { self.clone() };
        let tests = matches!(op, UnaryOp::IsNan | UnaryOp::IsInf);
        let compute_type = if tests { ComputeType::Bool } else { operand.compute_type() };
        match operand.as_constant() {
            Some(value) => Expr::constant(op.apply(value), compute_type),
            None => Expr::new(ExprKind::Unary(op, operand), compute_type),
        }
    }

    pub fn binary(&self, op: BinaryOp, other: impl Into<Expr>) -> Expr {
        use {BinaryOp::*, Scalar::Bool, Scalar::Int};
        let other = other.into();
        let common = self.compute_type().max(other.compute_type());
        let left = self.to_compute_type(common);
        let right = other.to_compute_type(common);
        let compute_type = if op.is_comparison() { ComputeType::Bool } else { common };
        match (op, left.as_constant(), right.as_constant()) {
            (_, Some(a), Some(b)) if !common.is_float() => {
                Expr::constant(op.apply(a, b), compute_type)
            }
            (Add | Sub, _, Some(Int(0))) | (Mul | Div, _, Some(Int(1))) => left,
            (Add, Some(Int(0)), _) | (Mul, Some(Int(1)), _) => right,
            (Mul, Some(Int(0)), _) | (Mul, _, Some(Int(0))) | (Rem, _, Some(Int(1))) => 0.into(),
            (And, _, Some(Bool(true))) | (Or, _, Some(Bool(false))) => left,
            (And, Some(Bool(true)), _) | (Or, Some(Bool(false)), _) => right,
            _ => Expr::new(ExprKind::Binary(op, left, right), compute_type),
        }
    }

    /// `then` where `self` holds, else `otherwise`.
    pub fn select(&self, then: impl Into<Expr>, otherwise: impl Into<Expr>) -> Expr {
        let then = then.into();
        let otherwise = otherwise.into();
        let compute_type = then.compute_type().max(otherwise.compute_type());
        let then = then.to_compute_type(compute_type);
        let otherwise = otherwise.to_compute_type(compute_type);
        match self.as_constant() {
            Some(condition) if condition.to_bool() => then,
            Some(_) => otherwise,
            None => Expr::new(
                ExprKind::Select(self.to_compute_type(ComputeType::Bool), then, otherwise),
                compute_type,
            ),
        }
    }

    pub fn gt(&self, other: impl Into<Expr>) -> Expr {
        other.into().lt(self)
    }

    pub fn ge(&self, other: impl Into<Expr>) -> Expr {
        other.into().le(self)
    }

    pub fn clamp(&self, low: impl Into<Expr>, high: impl Into<Expr>) -> Expr {
        self.max(low).min(high)
    }

    /// `0 <= self < extent`.
    pub fn within(&self, extent: impl Into<Expr>) -> Expr {
        self.ge(0) & self.lt(extent)
    }

    /// Calls `visit` once for each distinct subexpression, operands first.
    pub fn visit(&self, visit: &mut impl FnMut(&Expr)) {
        self.visit_where(&|_| true, visit);
    }

    /// The same, without the subexpressions that `enter` refuses and what only they lead to.
    pub fn visit_where(&self, enter: &impl Fn(&Expr) -> bool, visit: &mut impl FnMut(&Expr)) {
        fn walk(
            expr: &Expr,
            seen: &mut FxHashSet<usize>,
            enter: &impl Fn(&Expr) -> bool,
            visit: &mut impl FnMut(&Expr),
        ) {
            expr.kind().operands().for_each(|operand| {
                if enter(operand) && (!operand.is_shared() || seen.insert(operand.identity())) {
                    walk(operand, seen, enter, visit);
                }
            });
            visit(expr);
        }
        if enter(self) {
            walk(self, &mut FxHashSet::default(), enter, visit);
        }
    }

    /// Calls `visit` for every load, with its buffer and indices.
    pub fn visit_loads(&self, visit: &mut impl FnMut(BufferId, &[Expr])) {
        self.visit_where(&Expr::has_load, &mut |expr| {
            if let ExprKind::Load(buffer, indices) = expr.kind() {
                visit(*buffer, indices);
            }
        });
    }

    /// Rebuilds it from the leaves up. `replace` sees each subexpression once, with its operands
    /// already rebuilt, and gives `None` to keep it.
    pub fn rewrite(&self, replace: &mut impl FnMut(&Expr) -> Option<Expr>) -> Expr {
        fn walk(
            expr: &Expr,
            done: &mut FxHashMap<usize, Expr>,
            replace: &mut impl FnMut(&Expr) -> Option<Expr>,
        ) -> Expr {
            if let Some(result) = done.get(&expr.identity()) {
                return result.clone();
            }
            let mut inner = |operand: &Expr| walk(operand, done, replace);
            let rebuilt = match expr.kind() {
                ExprKind::Const(_) | ExprKind::Size(_) | ExprKind::Axis(_) => expr.clone(),
                ExprKind::Load(buffer, indices) => {
                    Expr::load(*buffer, expr.compute_type().dtype(), indices.iter().map(inner))
                }
                ExprKind::Unary(op, x) => inner(x).unary(*op),
                ExprKind::Binary(op, a, b) => inner(a).binary(*op, inner(b)),
                ExprKind::Select(condition, a, b) => inner(condition).select(inner(a), inner(b)),
                ExprKind::Cast(dtype, x) => inner(x).cast(*dtype),
            };
            let result = replace(&rebuilt).unwrap_or(rebuilt);
            done.insert(expr.identity(), result.clone());
            result
        }
        walk(self, &mut FxHashMap::default(), replace)
    }
}

impl ExprKind {
    pub fn operands(&self) -> impl Iterator<Item = &Expr> {
        let (list, fixed): (&[Expr], _) = match self {
            ExprKind::Const(_) | ExprKind::Size(_) | ExprKind::Axis(_) => (&[], [None; 3]),
            ExprKind::Load(_, indices) => (indices, [None; 3]),
            ExprKind::Unary(_, x) | ExprKind::Cast(_, x) => (&[], [Some(x), None, None]),
            ExprKind::Binary(_, a, b) => (&[], [Some(a), Some(b), None]),
            ExprKind::Select(condition, a, b) => (&[], [Some(condition), Some(a), Some(b)]),
        };
        list.iter().chain(fixed.into_iter().flatten())
    }
}

macro_rules! named_operations {
    (unary { $($unary:ident $unary_op:ident),* } binary { $($binary:ident $binary_op:ident),* }) => {
        impl Expr {
            $(pub fn $unary(&self) -> Expr { self.unary(UnaryOp::$unary_op) })*
            $(pub fn $binary(&self, other: impl Into<Expr>) -> Expr {
                self.binary(BinaryOp::$binary_op, other)
            })*
        }
    };
}
named_operations! {
    unary {
        abs Abs, floor Floor, ceil Ceil, round Round, sqrt Sqrt, exp Exp, log Log, erf Erf,
        sigmoid Sigmoid, tanh Tanh, sin Sin, cos Cos
    }
    binary { min Min, max Max, pow Pow, equals Eq, lt Lt, le Le }
}

macro_rules! operators {
    (unary { $($unary:ident $unary_fn:ident),* } binary { $($binary:ident $binary_fn:ident $op:ident),* }) => {
        $(impl $unary for Expr {
            type Output = Expr;
            fn $unary_fn(self) -> Expr { self.unary(UnaryOp::$unary) }
        }
        impl $unary for &Expr {
            type Output = Expr;
            fn $unary_fn(self) -> Expr { self.unary(UnaryOp::$unary) }
        })*
        $(impl<T: Into<Expr>> $binary<T> for Expr {
            type Output = Expr;
            fn $binary_fn(self, other: T) -> Expr { self.binary(BinaryOp::$op, other) }
        }
        impl<T: Into<Expr>> $binary<T> for &Expr {
            type Output = Expr;
            fn $binary_fn(self, other: T) -> Expr { self.binary(BinaryOp::$op, other) }
        })*
    };
}
operators! {
    unary { Neg neg, Not not }
    binary {
        Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, Rem rem Rem, BitAnd bitand And,
        BitOr bitor Or, BitXor bitxor Xor, Shl shl Shl, Shr shr Shr
    }
}

macro_rules! constants {
    ($($rust:ty => $variant:ident $compute_type:ident),*) => {
        $(impl From<$rust> for Expr {
            fn from(value: $rust) -> Expr {
                Expr::new(ExprKind::Const(Scalar::$variant(value.into())), ComputeType::$compute_type)
            }
        })*
    };
}
constants!(bool => Bool Bool, i32 => Int Int, i64 => Int Int, f32 => Float F32, f64 => Float F32);

impl From<&Dim> for Expr {
    fn from(dim: &Dim) -> Expr {
        dim.fixed()
            .map_or_else(|| Expr::new(ExprKind::Size(dim.clone()), ComputeType::Int), Expr::from)
    }
}

impl From<Dim> for Expr {
    fn from(dim: Dim) -> Expr {
        Expr::from(&dim)
    }
}

impl From<&Expr> for Expr {
    fn from(expr: &Expr) -> Expr {
        expr.clone()
    }
}
