//! Arithmetic, logic and casts, element by element.

use super::prelude::*;
use crate::attrs::{AttrOrInput, ShiftDirection};

pub(super) const DEFINITIONS: Definitions = &[
    (Op::Abs, |b| function(b, UnaryOp::Abs)),
    (Op::Acos, |b| function(b, UnaryOp::Acos)),
    (Op::Acosh, |b| function(b, UnaryOp::Acosh)),
    (Op::Asin, |b| function(b, UnaryOp::Asin)),
    (Op::Asinh, |b| function(b, UnaryOp::Asinh)),
    (Op::Atan, |b| function(b, UnaryOp::Atan)),
    (Op::Atanh, |b| function(b, UnaryOp::Atanh)),
    (Op::BitwiseNot, |b| function(b, UnaryOp::Not)),
    (Op::Ceil, |b| function(b, UnaryOp::Ceil)),
    (Op::Cos, |b| function(b, UnaryOp::Cos)),
    (Op::Cosh, |b| function(b, UnaryOp::Cosh)),
    (Op::Erf, |b| function(b, UnaryOp::Erf)),
    (Op::Exp, |b| function(b, UnaryOp::Exp)),
    (Op::Expm1, |b| function(b, UnaryOp::Expm1)),
    (Op::Floor, |b| function(b, UnaryOp::Floor)),
    (Op::Log, |b| function(b, UnaryOp::Log)),
    (Op::Log1p, |b| function(b, UnaryOp::Log1p)),
    (Op::Neg, |b| function(b, UnaryOp::Neg)),
    (Op::Not, |b| function(b, UnaryOp::Not)),
    (Op::Round, |b| function(b, UnaryOp::Round)),
    (Op::Sigmoid, |b| function(b, UnaryOp::Sigmoid)),
    (Op::Sign, |b| function(b, UnaryOp::Sign)),
    (Op::Sin, |b| function(b, UnaryOp::Sin)),
    (Op::Sinh, |b| function(b, UnaryOp::Sinh)),
    (Op::Sqrt, |b| function(b, UnaryOp::Sqrt)),
    (Op::Tan, |b| function(b, UnaryOp::Tan)),
    (Op::Tanh, |b| function(b, UnaryOp::Tanh)),
    (Op::Reciprocal, |b| unary(b, |x| Expr::from(1.0) / x)),
    (Op::IsNaN, |b| test(b, |x| x.unary(UnaryOp::IsNan))),
    (Op::IsInf, is_inf),
    (Op::Add, |b| arithmetic(b, BinaryOp::Add)),
    (Op::Sub, |b| arithmetic(b, BinaryOp::Sub)),
    (Op::Mul, |b| arithmetic(b, BinaryOp::Mul)),
    (Op::Div, |b| arithmetic(b, BinaryOp::Div)),
    (Op::And, |b| arithmetic(b, BinaryOp::And)),
    (Op::Or, |b| arithmetic(b, BinaryOp::Or)),
    (Op::Xor, |b| arithmetic(b, BinaryOp::Xor)),
    (Op::BitwiseAnd, |b| arithmetic(b, BinaryOp::And)),
    (Op::BitwiseOr, |b| arithmetic(b, BinaryOp::Or)),
    (Op::BitwiseXor, |b| arithmetic(b, BinaryOp::Xor)),
    (Op::BitShift, bit_shift),
    (Op::Mod, modulo),
    (Op::Pow, power),
    (Op::Equal, |b| compare(b, |x, y| x.equals(y))),
    (Op::Less, |b| compare(b, |x, y| x.lt(y))),
    (Op::LessOrEqual, |b| compare(b, |x, y| x.le(y))),
    (Op::Greater, |b| compare(b, |x, y| x.gt(y))),
    (Op::GreaterOrEqual, |b| compare(b, |x, y| x.ge(y))),
    (Op::Sum, |b| Ok(variadic(b, BinaryOp::Add)?.into())),
    (Op::Min, |b| Ok(variadic(b, BinaryOp::Min)?.into())),
    (Op::Max, |b| Ok(variadic(b, BinaryOp::Max)?.into())),
    (Op::Mean, mean),
    (Op::Where, select),
    (Op::Clip, clip),
    (Op::Cast, |b| cast(b, attrs::Cast::of(b.node).to()?)),
    (Op::CastLike, |b| cast(b, b.input(1)?.dtype)),
];

/// An operator that maps its one input through `body`, keeping the element type.
pub(super) fn unary(b: &mut Lowering, body: impl FnOnce(Expr) -> Expr) -> Result<Outputs> {
    let x = b.input(0)?;
    Ok(b.apply(x.dtype, &x, body).into())
}

fn function(b: &mut Lowering, op: UnaryOp) -> Result<Outputs> {
    unary(b, |x| x.unary(op))
}

fn test(b: &mut Lowering, body: impl FnOnce(Expr) -> Expr) -> Result<Outputs> {
    let x = b.input(0)?;
    Ok(b.apply(DType::Bool, &x, body).into())
}

fn is_inf(b: &mut Lowering) -> Result<Outputs> {
    let attrs = attrs::IsInf::of(b.node);
    test(b, |x| {
        x.unary(UnaryOp::IsInf) & x.lt(0).select(attrs.detect_negative(), attrs.detect_positive())
    })
}

/// The two operands of a binary operator. Before opset 7, `axis` aligned the second.
fn pair(b: &mut Lowering) -> Result<(Val, Val)> {
    let (x, mut y) = (b.input(0)?, b.input(1)?);
    if let Some(axis) = attrs::LegacyBroadcast::of(b.node).first_axis() {
        let trailing = x.rank().saturating_sub(normalize_axis(axis, x.rank())? + y.rank());
        y = b.reshape(&y, &[&y.shape[..], &vec![Dim::ONE; trailing]].concat());
    }
    Ok((x, y))
}

fn arithmetic(b: &mut Lowering, op: BinaryOp) -> Result<Outputs> {
    let (x, y) = pair(b)?;
    ensure!(x.dtype == y.dtype, "its operands are {} and {}", x.dtype, y.dtype);
    Ok(b.zip(x.dtype, [&x, &y], |[x, y]| x.binary(op, y))?.into())
}

fn compare(b: &mut Lowering, body: fn(Expr, Expr) -> Expr) -> Result<Outputs> {
    let (x, y) = pair(b)?;
    Ok(b.zip(DType::Bool, [&x, &y], |[x, y]| body(x, y))?.into())
}

fn bit_shift(b: &mut Lowering) -> Result<Outputs> {
    match attrs::BitShift::of(b.node).direction()? {
        ShiftDirection::Left => arithmetic(b, BinaryOp::Shl),
        ShiftDirection::Right => arithmetic(b, BinaryOp::Shr),
    }
}

fn modulo(b: &mut Lowering) -> Result<Outputs> {
    let (x, y) = pair(b)?;
    if attrs::Mod::of(b.node).fmod() || x.dtype.is_unsigned_integer() {
        return arithmetic(b, BinaryOp::Rem);
    }
    let with_divisors_sign = |[x, y]: [Expr; 2]| {
        let rest = x % &y;
        y.lt(0).select(rest.gt(0), rest.lt(0)).select(&rest + &y, &rest)
    };
    Ok(b.zip(x.dtype, [&x, &y], with_divisors_sign)?.into())
}

fn power(b: &mut Lowering) -> Result<Outputs> {
    let (x, y) = pair(b)?;
    // Small whole powers are the common case, and WGSL's `pow` is undefined for a negative base.
    let exponent = b.known_scalar(&y).map(Scalar::to_f64);
    let raise = |[x, y]: [Expr; 2]| match exponent {
        Some(1.0) => x,
        Some(2.0) => &x * &x,
        Some(3.0) => &x * &x * &x,
        Some(0.5) => x.sqrt(),
        _ => x.pow(y),
    };
    Ok(b.zip(x.dtype, [&x, &y], raise)?.into())
}

fn variadic(b: &mut Lowering, op: BinaryOp) -> Result<Val> {
    let mut result = b.input(0)?;
    for next in &b.inputs()?[1..] {
        result = b.zip(result.dtype, [&result, next], |[x, y]| x.binary(op, y))?;
    }
    Ok(result)
}

fn mean(b: &mut Lowering) -> Result<Outputs> {
    let (sum, count) = (variadic(b, BinaryOp::Add)?, b.node.inputs.len() as f64);
    Ok(b.apply(sum.dtype, &sum, |sum| sum / count).into())
}

fn select(b: &mut Lowering) -> Result<Outputs> {
    let (condition, x, y) = (b.input(0)?, b.input(1)?, b.input(2)?);
    Ok(b.zip(x.dtype, [&condition, &x, &y], |[condition, x, y]| condition.select(x, y))?.into())
}

fn clip(b: &mut Lowering) -> Result<Outputs> {
    let attrs = attrs::Clip::of(b.node);
    let bound = |bound: AttrOrInput<f32>| match b.optional(bound.position) {
        Some(operand) => Some(operand.item()),
        None => bound.attribute.map(Expr::from),
    };
    let low = bound(attrs.min());
    let high = bound(attrs.max());
    unary(b, |x| {
        let raised = low.map_or(x.clone(), |low| x.max(low));
        high.map_or(raised.clone(), |high| raised.min(high))
    })
}

fn cast(b: &mut Lowering, to: DType) -> Result<Outputs> {
    let x = b.input(0)?;
    if x.dtype != to {
        require_nearest_value(to, attrs::Cast::of(b.node).saturate())?;
    }
    Ok(b.cast(&x, to).into())
}

/// A store to an 8-bit float gives the nearest finite value. The node may ask for something else.
pub(super) fn require_nearest_value(to: DType, saturate: bool) -> Result<()> {
    let saturates = saturate || !to.is_float() || to.bits() != 8;
    match (saturates, to) {
        (false, _) => Err(unsupported(format!("{to} without saturation is not supported"))),
        (_, DType::F8E8M0) => Err(unsupported(format!("rounding to {to} is not supported"))),
        _ => Ok(()),
    }
}
