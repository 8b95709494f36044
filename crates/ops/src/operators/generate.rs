//! Tensors made from nothing but a description.

use tensorscope_graph::{Attr, Tensor};

use super::prelude::*;
use crate::known::Known;

pub(super) const DEFINITIONS: Definitions = &[
    (Op::Constant, constant),
    (Op::ConstantOfShape, constant_of_shape),
    (Op::Range, range),
    (Op::EyeLike, eye_like),
];

fn constant(b: &mut Lowering) -> Result<Outputs> {
    Ok(match attrs::Constant::of(b.node).any_value()? {
        Attr::Tensor(constant) => b.constant(constant.clone()),
        Attr::Int(value) => b.constant(Tensor::scalar(DType::I64, Scalar::Int(*value))),
        Attr::Float(value) => {
            b.constant(Tensor::scalar(DType::F32, Scalar::Float((*value).into())))
        }
        Attr::Ints(values) => b.constant(Tensor::vector(values)),
        Attr::Floats(values) => b.constant(Tensor::vector(values)),
        Attr::Text(_) => b.declare(DType::String, &[]),
        Attr::Texts(values) => b.declare(DType::String, &[values.len().into()]),
        _ => return Err(unsupported("its value is of a kind that is not supported")),
    }
    .into())
}

fn constant_of_shape(b: &mut Lowering) -> Result<Outputs> {
    let shape = b.sizes(&b.input(0)?)?;
    let Some(value) = attrs::ConstantOfShape::of(b.node).value() else {
        return Ok(b.zeros(DType::F32, &shape).into());
    };
    Ok(match value.uniform() {
        Some(scalar) => b.fill(value.dtype(), &shape, scalar),
        None => {
            let value = b.constant(value.clone());
            b.map(value.dtype, &shape, |_| value.item())
        }
    }
    .into())
}

fn range(b: &mut Lowering) -> Result<Outputs> {
    let operands = [b.input(0)?, b.input(1)?, b.input(2)?];
    let mut values = Vec::new();
    for operand in &operands {
        values.push(match operand.dtype.is_integer() {
            true => Known::from(only(b.dims(operand)?)?),
            false => only(b.elements(operand)?.to_vec())?,
        });
    }
    ensure!(values[2].scalar().is_none_or(Scalar::to_bool), "its step is 0");
    let count = range_length(&values[0], &values[1], &values[2]).unwrap_or_else(|| b.fresh_size());
    let term = |k: usize| match values[k].scalar() {
        Some(value) => Expr::constant(value, ComputeType::of(operands[k].dtype)),
        None => operands[k].item(),
    };
    Ok(b.map(operands[0].dtype, &[count], |i| &i[0] * term(2) + term(0)).into())
}

fn range_length(start: &Known, limit: &Known, step: &Known) -> Option<Dim> {
    if let (Some(Scalar::Float(start)), Some(limit), Some(step)) =
        (start.scalar(), limit.scalar(), step.scalar())
    {
        return Some(Dim::from(((limit.to_f64() - start) / step.to_f64()).ceil().max(0.0) as i64));
    }
    let whole = |known: &Known| {
        known.dim().filter(|_| known.scalar().is_none_or(|s| s.to_f64().fract() == 0.0))
    };
    Some((whole(limit)? - whole(start)?).ceil_div(whole(step)?.fixed()?).greatest(0))
}

fn eye_like(b: &mut Lowering) -> Result<Outputs> {
    let x = b.input(0)?;
    let shape = x.dims::<2>("the input")?;
    let attrs = attrs::EyeLike::of(b.node);
    let dtype = attrs.dtype()?.unwrap_or(x.dtype);
    Ok(b.map(dtype, &shape, |i| (&i[1] - &i[0]).equals(attrs.k())).into())
}
