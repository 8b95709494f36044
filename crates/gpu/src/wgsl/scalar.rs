//! WGSL for one scalar operation, with the meaning that `tensorscope-prim` gives it.

use tensorscope_graph::{DType, Scalar};
use tensorscope_prim::{BinaryOp, ComputeType, ReduceOp, UnaryOp};

const LIBRARY: &str = include_str!("library.wgsl");

/// The library's functions that `code` calls, directly or not.
pub fn library_for(code: &str) -> String {
    let mut used = String::new();
    // A function calls only those above it.
    for function in LIBRARY.rsplit("\n\n") {
        let name = function.split("fn ").nth(1).and_then(|rest| rest.split_inclusive('(').next());
        if name.is_some_and(|name| code.contains(name) || used.contains(name)) {
            used = format!("{}\n{used}", function.trim_end());
        }
    }
    used
}

pub fn type_of(compute_type: ComputeType) -> &'static str {
    match compute_type {
        ComputeType::Bool => "bool",
        ComputeType::Int => "i32",
        ComputeType::Uint => "u32",
        ComputeType::F32 | ComputeType::F64 => "f32",
    }
}

pub fn vector_type(compute_type: ComputeType, width: usize) -> String {
    if width == 1 {
        type_of(compute_type).to_owned()
    } else {
        format!("vec{width}<{}>", type_of(compute_type))
    }
}

pub fn literal(value: Scalar) -> String {
    let text = match value {
        Scalar::Bool(x) => x.to_string(),
        Scalar::Int(x) if x as i32 == i32::MIN => format!("i32({})", i32::MIN),
        Scalar::Int(x) => format!("{}i", x as i32),
        Scalar::Uint(x) => format!("{}u", x as u32),
        // Its shortest decimal is larger than it, which Chrome's compiler refuses.
        Scalar::Float(x) if (x as f32).abs() == f32::MAX => format!("{:?}f", f64::from(x as f32)),
        Scalar::Float(x) if (x as f32).is_normal() || x == 0.0 => format!("{:?}f", x as f32),
        Scalar::Float(x) => format!("from_bits({:#x}u)", (x as f32).to_bits()),
    };
    if text.starts_with('-') { format!("({text})") } else { text }
}

pub fn unary(op: UnaryOp, compute_type: ComputeType, x: &str) -> String {
    use UnaryOp::*;
    let function = match (op, compute_type) {
        (Not, ComputeType::Bool) => return format!("!{x}"),
        (Not, ComputeType::F32) => return format!("f32({x} == 0.0)"),
        (Not, _) => return format!("~{x}"),
        (Neg, ComputeType::Uint) => return format!("0u - {x}"),
        (Neg, ComputeType::Int | ComputeType::F32) => return format!("-{x}"),
        (Sign, ComputeType::Uint) => return format!("min({x}, 1u)"),
        (Sign, ComputeType::Int) => "sign",
        (Abs, ComputeType::Int | ComputeType::F32) => "abs",
        (IsNan | IsInf, ComputeType::Bool | ComputeType::Int | ComputeType::Uint) => {
            return "false".to_owned();
        }
        (_, ComputeType::Bool | ComputeType::Int | ComputeType::Uint) => return x.to_owned(),
        (IsNan, _) => "is_nan",
        (IsInf, _) => "is_inf",
        (Floor | Ceil | Round | Sqrt | Exp | Expm1 | Log | Log1p | Erf | Sigmoid, _) => {
            return format!("{}({x})", lowercase(op));
        }
        _ => return format!("{}_f32({x})", lowercase(op)),
    };
    format!("{function}({x})")
}

fn lowercase(op: impl std::fmt::Debug) -> String {
    format!("{op:?}").to_lowercase()
}

/// `constant` is the value of `b`, where it is known.
pub fn binary(
    op: BinaryOp,
    compute_type: ComputeType,
    a: &str,
    b: &str,
    constant: Option<Scalar>,
) -> String {
    use BinaryOp::*;
    let number = constant.map(Scalar::to_f64).filter(|number| !number.is_nan());
    let symbol = match (op, compute_type) {
        (Eq, _) => "==",
        (And | Min | Mul, ComputeType::Bool) => "&",
        (Or | Max | Add, ComputeType::Bool) => "|",
        (Xor, ComputeType::Bool) => "!=",
        (_, ComputeType::Bool) | (And | Or | Xor | Shl | Shr, ComputeType::F32) => {
            let result =
                binary(op, ComputeType::Int, &format!("i32({a})"), &format!("i32({b})"), None);
            return format!("{}({result})", type_of(compute_type));
        }
        (Add, _) => "+",
        (Sub, _) => "-",
        (Mul, _) => "*",
        (Div, ComputeType::F32) => "/",
        (And, _) => "&",
        (Or, _) => "|",
        (Xor, _) => "^",
        (Lt, _) => "<",
        (Le, _) => "<=",
        (Min | Max, ComputeType::Int | ComputeType::Uint) => {
            return format!("{}({a}, {b})", lowercase(op));
        }
        (Min, _) if number.is_some() => return format!("select({a}, {b}, {b} < {a})"),
        (Max, _) if number.is_some() => return format!("select({a}, {b}, {a} < {b})"),
        (Pow, _) if number == Some(2.0) => return format!("{a} * {a}"),
        (Pow, _) if number == Some(3.0) => return format!("{a} * {a} * {a}"),
        (Pow, ComputeType::F32) if number == Some(0.5) => return format!("sqrt({a})"),
        _ => return format!("{}_{}({a}, {b})", lowercase(op), type_of(compute_type)),
    };
    format!("{a} {symbol} {b}")
}

pub fn accumulate(op: ReduceOp, compute_type: ComputeType, a: &str, b: &str) -> String {
    binary(op.binary(), compute_type, a, b, None)
}

pub fn identity(op: ReduceOp, compute_type: ComputeType) -> Scalar {
    tensorscope_plan::saturate(op.identity(compute_type.dtype()))
}

/// The value of `x` after a store to `dtype` and a load.
pub fn cast(dtype: DType, from: ComputeType, x: &str) -> String {
    let to = tensorscope_plan::device_compute_type(dtype);
    let x = if from == to { x.to_owned() } else { format!("{}({x})", type_of(to)) };
    let spare = 32u64.saturating_sub(dtype.bits());
    let (mantissa_bits, least_exponent) = match dtype {
        _ if spare == 0 || to == ComputeType::Bool => return x,
        _ if dtype.is_signed_integer() => return format!("({x} << {spare}u) >> {spare}u"),
        _ if dtype.is_integer() => return format!("{x} & {}i", u32::MAX >> spare),
        DType::F16 => (10, -14),
        DType::BF16 => (7, -126),
        DType::F8E4M3 => (3, -6),
        DType::F8E4M3Uz => (3, -7),
        DType::F8E5M2 => (2, -14),
        DType::F8E5M2Uz => (2, -15),
        DType::F8E8M0 => (0, -127),
        DType::F6E2M3 => (3, 0),
        DType::F6E3M2 => (2, -2),
        _ => (1, 0),
    };
    let beyond = Scalar::Float(f64::INFINITY).cast(dtype);
    let most = match dtype {
        DType::F16 => Scalar::Float(half::f16::MAX.into()),
        DType::BF16 => Scalar::Float(half::bf16::MAX.into()),
        _ => beyond,
    };
    format!(
        "narrowed({x}, {mantissa_bits}i, {least_exponent}i, {}, {})",
        literal(most),
        literal(beyond)
    )
}

/// `x / divisor` for `0 <= x <= most`, without a division where the range allows.
pub fn quotient(x: &str, divisor: i64, most: i64) -> String {
    if divisor.count_ones() == 1 {
        return format!("{x} >> {}u", divisor.ilog2());
    }
    let exact = (1..31).find_map(|shift| {
        let factor = (1i64 << shift) / divisor + 1;
        let error = (factor * divisor - (1 << shift)).checked_mul(most)?;
        let fits = i32::try_from(factor.checked_mul(most)?).is_ok();
        (fits && error < 1 << shift).then(|| format!("({x} * {factor}i) >> {shift}u"))
    });
    exact.unwrap_or_else(|| format!("i32(u32({x}) / {}u)", divisor as u32))
}

/// Part `k` of a scalar or a vector of `width`.
pub fn component(vector: &str, width: usize, k: usize) -> String {
    if width == 1 { vector.to_owned() } else { format!("{vector}.{}", &"xyzw"[k..=k]) }
}
