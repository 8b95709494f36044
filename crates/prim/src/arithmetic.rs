//! Scalar operations, and the one definition of what each computes.

use tensorscope_graph::{DType, Scalar};

/// The type that arithmetic happens in. Narrower element types widen on load, and wrap or round
/// on store. Mixed operands are promoted to the later variant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum ComputeType {
    Bool,
    /// Every signed type, and the unsigned ones below 32 bits.
    Int,
    Uint,
    F32,
    F64,
}

impl ComputeType {
    pub fn of(dtype: DType) -> ComputeType {
        match dtype {
            DType::Bool => ComputeType::Bool,
            DType::U32 | DType::U64 => ComputeType::Uint,
            DType::F64 => ComputeType::F64,
            _ if dtype.is_integer() => ComputeType::Int,
            _ => ComputeType::F32,
        }
    }

    /// The element type that holds every value of the compute type.
    pub fn dtype(self) -> DType {
        match self {
            ComputeType::Bool => DType::Bool,
            ComputeType::Int => DType::I64,
            ComputeType::Uint => DType::U64,
            ComputeType::F32 => DType::F32,
            ComputeType::F64 => DType::F64,
        }
    }

    pub fn is_float(self) -> bool {
        self >= ComputeType::F32
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum UnaryOp {
    Neg,
    Abs,
    Sign,
    /// Logical on `Bool`, bitwise on integers.
    Not,
    Floor,
    Ceil,
    /// Ties go to even.
    Round,
    IsNan,
    IsInf,
    Sqrt,
    Exp,
    Expm1,
    Log,
    Log1p,
    Erf,
    Sigmoid,
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Sinh,
    Cosh,
    Tanh,
    Asinh,
    Acosh,
    Atanh,
}

impl UnaryOp {
    /// Whether it needs a float operand and counts as an activation.
    pub fn is_transcendental(self) -> bool {
        use UnaryOp::*;
        !matches!(self, Neg | Abs | Sign | Not | Floor | Ceil | Round | IsNan | IsInf)
    }

    /// A float result still has to be rounded to its compute type.
    #[inline(always)]
    pub fn apply(self, operand: Scalar) -> Scalar {
        use {Scalar::*, UnaryOp::*};
        match (self, operand) {
            (IsNan, _) => Bool(operand.to_f64().is_nan()),
            (IsInf, _) => Bool(operand.to_f64().is_infinite()),
            (_, Float(x)) => Float(self.apply_float(x)),
            (Not, Bool(x)) => Bool(!x),
            (Not, Int(x)) => Int(!x),
            (Not, Uint(x)) => Uint(!x),
            (Neg, Int(x)) => Int(x.wrapping_neg()),
            (Neg, Uint(x)) => Uint(x.wrapping_neg()),
            (Abs, Int(x)) => Int(x.wrapping_abs()),
            (Sign, Int(x)) => Int(x.signum()),
            (Sign, Uint(x)) => Uint(x.min(1)),
            _ => operand,
        }
    }

    #[inline(always)]
    pub fn apply_float(self, x: f64) -> f64 {
        use UnaryOp::*;
        match self {
            Neg => -x,
            Abs => x.abs(),
            Sign if x == 0.0 => x,
            Sign => x.signum(),
            Not => f64::from(x == 0.0),
            Floor => x.floor(),
            Ceil => x.ceil(),
            Round => x.round_ties_even(),
            IsNan => f64::from(x.is_nan()),
            IsInf => f64::from(x.is_infinite()),
            Sqrt => x.sqrt(),
            Exp => x.exp(),
            Expm1 => x.exp_m1(),
            Log => x.ln(),
            Log1p => x.ln_1p(),
            Erf => libm::erf(x),
            Sigmoid => 1.0 / (1.0 + (-x).exp()),
            Sin => x.sin(),
            Cos => x.cos(),
            Tan => x.tan(),
            Asin => x.asin(),
            Acos => x.acos(),
            Atan => x.atan(),
            Sinh => x.sinh(),
            Cosh => x.cosh(),
            Tanh => x.tanh(),
            Asinh => x.asinh(),
            Acosh => x.acosh(),
            Atanh => x.atanh(),
        }
    }
}

/// Integers wrap, and dividing one by zero gives zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BinaryOp {
    Add,
    Sub,
    Mul,
    /// Truncates on integers.
    Div,
    /// Has the sign of the dividend.
    Rem,
    Pow,
    /// `Min` and `Max` pass NaN on.
    Min,
    Max,
    /// Logical on `Bool`, bitwise on integers.
    And,
    Or,
    Xor,
    Shl,
    Shr,
    Eq,
    Lt,
    Le,
}

macro_rules! integer_arithmetic {
    ($name:ident, $int:ty) => {
        #[inline(always)]
        pub fn $name(self, a: $int, b: $int) -> $int {
            use BinaryOp::*;
            let shift = u32::try_from(b).unwrap_or(u32::MAX);
            match self {
                Add => a.wrapping_add(b),
                Sub => a.wrapping_sub(b),
                Mul => a.wrapping_mul(b),
                Div | Rem if b == 0 => 0,
                Div => a.wrapping_div(b),
                Rem => a.wrapping_rem(b),
                Pow if shift == u32::MAX => (a as f64).powf(b as f64) as $int,
                Pow => a.wrapping_pow(shift),
                Min => a.min(b),
                Max => a.max(b),
                And => a & b,
                Or => a | b,
                Xor => a ^ b,
                Shl => a.unbounded_shl(shift),
                Shr => a.unbounded_shr(shift),
                Eq => (a == b).into(),
                Lt => (a < b).into(),
                Le => (a <= b).into(),
            }
        }
    };
}

impl BinaryOp {
    /// Whether the result is `Bool` whatever the operands.
    pub fn is_comparison(self) -> bool {
        matches!(self, BinaryOp::Eq | BinaryOp::Lt | BinaryOp::Le)
    }

    /// The operands share a compute type. A float result still has to be rounded to it.
    #[inline(always)]
    pub fn apply(self, left: Scalar, right: Scalar) -> Scalar {
        let result = match (left, right) {
            (Scalar::Int(a), Scalar::Int(b)) => Scalar::Int(self.apply_int(a, b)),
            (Scalar::Uint(a), Scalar::Uint(b)) => Scalar::Uint(self.apply_uint(a, b)),
            (Scalar::Bool(a), Scalar::Bool(b)) => {
                Scalar::Bool(self.apply_int(a.into(), b.into()) != 0)
            }
            _ => Scalar::Float(self.apply_float(left.to_f64(), right.to_f64())),
        };
        if self.is_comparison() { Scalar::Bool(result.to_bool()) } else { result }
    }

    integer_arithmetic!(apply_int, i64);
    integer_arithmetic!(apply_uint, u64);

    #[inline(always)]
    pub fn apply_float(self, a: f64, b: f64) -> f64 {
        use BinaryOp::*;
        match self {
            Add => a + b,
            Sub => a - b,
            Mul => a * b,
            Div => a / b,
            Rem => a % b,
            Pow => a.powf(b),
            Min | Max if a.is_nan() || b.is_nan() => f64::NAN,
            Min => a.min(b),
            Max => a.max(b),
            Eq => f64::from(a == b),
            Lt => f64::from(a < b),
            Le => f64::from(a <= b),
            And | Or | Xor | Shl | Shr => self.apply_int(a as i64, b as i64) as f64,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ReduceOp {
    Sum,
    Prod,
    Min,
    Max,
}

impl ReduceOp {
    pub fn binary(self) -> BinaryOp {
        match self {
            ReduceOp::Sum => BinaryOp::Add,
            ReduceOp::Prod => BinaryOp::Mul,
            ReduceOp::Min => BinaryOp::Min,
            ReduceOp::Max => BinaryOp::Max,
        }
    }

    /// The result over no elements, for an output of type `dtype`.
    pub fn identity(self, dtype: DType) -> Scalar {
        let wide = match (self, dtype.integer_range()) {
            (ReduceOp::Sum, _) => Scalar::Int(0),
            (ReduceOp::Prod, _) => Scalar::Int(1),
            (ReduceOp::Min, Some((_, most))) => Scalar::Uint(most as u64),
            (ReduceOp::Max, Some((least, _))) => Scalar::Int(least as i64),
            (ReduceOp::Max, None) if dtype == DType::Bool => Scalar::Bool(false),
            (ReduceOp::Min, None) => Scalar::Float(f64::INFINITY),
            (ReduceOp::Max, None) => Scalar::Float(f64::NEG_INFINITY),
        };
        wide.cast(ComputeType::of(dtype).dtype())
    }
}
