//! Working out small tensors during lowering, symbolically where a size is a symbol.
//!
//! This is what carries sizes through Shape, Gather, Concat and Reshape chains. It is written once
//! for each primitive, so no operator needs a rule of its own.

use std::sync::Arc;

use tensorscope_graph::{DType, Dim, Scalar, is_literal_sized};
use tensorscope_prim::{BinaryOp, BufferId, ComputeType, Expr, ExprKind, Primitive, UnaryOp};

use crate::tape::Tape;

/// Expression nodes visited for one tensor before giving up.
const FUEL: u32 = 50_000;

/// What is known about one element.
#[derive(Clone, Debug, PartialEq)]
pub enum Known {
    Scalar(Scalar),
    /// An integer that is a formula. Never a fixed one: that is a `Scalar`.
    Size(Dim),
    Unknown,
}

impl From<Dim> for Known {
    fn from(dim: Dim) -> Known {
        match dim.fixed() {
            Some(value) => Known::Scalar(Scalar::Int(value)),
            None if dim.is_valid() => Known::Size(dim),
            None => Known::Unknown,
        }
    }
}

impl Known {
    pub fn scalar(&self) -> Option<Scalar> {
        if let Known::Scalar(value) = self { Some(*value) } else { None }
    }

    /// As an integer, truncating a float.
    pub fn dim(&self) -> Option<Dim> {
        match self {
            Known::Scalar(value) => Some(value.to_i64().into()),
            Known::Size(dim) => Some(dim.clone()),
            Known::Unknown => None,
        }
    }

    fn cast(self, dtype: DType) -> Known {
        match self {
            Known::Scalar(value) => Known::Scalar(value.cast(dtype)),
            Known::Size(_) if dtype.bits() >= 32 => self,
            _ => Known::Unknown,
        }
    }

    fn unary(self, op: UnaryOp, compute_type: ComputeType) -> Known {
        match (op, self) {
            (_, Known::Scalar(value)) => Known::Scalar(op.apply(value).cast(compute_type.dtype())),
            (UnaryOp::Neg, Known::Size(dim)) => Known::Size(-&dim),
            (UnaryOp::Abs, Known::Size(dim)) if Dim::ZERO.is_at_most(&dim) => Known::Size(dim),
            (UnaryOp::Floor | UnaryOp::Ceil | UnaryOp::Round, size) => size,
            _ => Known::Unknown,
        }
    }

    /// `compute_type` is that of the operands.
    fn binary(&self, op: BinaryOp, other: &Known, compute_type: ComputeType) -> Known {
        if let (Known::Scalar(a), Known::Scalar(b)) = (self, other) {
            let result = op.apply(*a, *b);
            return Known::Scalar(if op.is_comparison() {
                result
            } else {
                result.cast(compute_type.dtype())
            });
        }
        let (Some(a), Some(b), ComputeType::Int) = (self.dim(), other.dim(), compute_type) else {
            return Known::Unknown;
        };
        let decide = |holds: bool, fails: bool| match holds || fails {
            true => Known::Scalar(Scalar::Bool(holds)),
            false => Known::Unknown,
        };
        // Division truncates, which is flooring only while nothing is negative.
        let floors = || Dim::ZERO.is_at_most(&a) && Dim::ZERO.is_at_most(&b);
        match op {
            BinaryOp::Add => (a + b).into(),
            BinaryOp::Sub => (a - b).into(),
            BinaryOp::Mul => (a * b).into(),
            BinaryOp::Div if floors() => a.floor_div(b).into(),
            BinaryOp::Div => a.exact_div(&b).map_or(Known::Unknown, Known::from),
            BinaryOp::Rem if floors() => (&a - a.floor_div(&b) * b).into(),
            BinaryOp::Min => a.least(b).into(),
            BinaryOp::Max => a.greatest(b).into(),
            BinaryOp::Eq => decide(a == b, a.differs_from(&b)),
            BinaryOp::Lt => decide(a.is_below(&b), b.is_at_most(&a)),
            BinaryOp::Le => decide(a.is_at_most(&b), b.is_below(&a)),
            _ => Known::Unknown,
        }
    }
}

/// The elements that `primitive` writes, if its output is small and any of them is known.
pub(crate) fn evaluate(
    tape: &Tape,
    primitive: &Primitive<Dim>,
    reads: &[BufferId],
    dtype: DType,
    shape: &[Dim],
) -> Option<Arc<[Known]>> {
    let count = Dim::product(shape).size().filter(|&count| is_literal_sized(dtype, count))?;
    let is_known = |&buffer: &BufferId| tape.slot(buffer).known.is_some();
    let ready = match primitive {
        Primitive::Concat { .. } => reads.iter().any(is_known),
        _ => reads.iter().all(is_known),
    };
    if !ready {
        return None;
    }
    let mut evaluator = Evaluator { tape, fuel: FUEL };
    let elements = match count {
        0 => Vec::new(),
        _ => evaluator.primitive(primitive, dtype, &fixed(shape)?)?,
    };
    let any_known = count == 0 || elements.iter().any(|element| *element != Known::Unknown);
    any_known.then(|| elements.into_iter().map(|element| element.cast(dtype)).collect())
}

fn fixed(shape: &[Dim]) -> Option<Vec<i64>> {
    let small = Dim::product(shape).size()? <= u64::from(FUEL);
    small.then(|| shape.iter().map(Dim::fixed).collect())?
}

/// Every index of `shape`, in row-major order.
fn points(shape: &[i64]) -> impl Iterator<Item = Vec<i64>> + '_ {
    let count = shape.iter().fold(1i64, |count, &extent| count.saturating_mul(extent));
    (0..count).map(move |mut position| {
        let mut point = vec![0; shape.len()];
        for (index, extent) in point.iter_mut().zip(shape).rev() {
            (*index, position) = (position % extent, position / extent);
        }
        point
    })
}

struct Evaluator<'a> {
    tape: &'a Tape,
    fuel: u32,
}

impl Evaluator<'_> {
    fn primitive(
        &mut self,
        of: &Primitive<Dim>,
        dtype: DType,
        shape: &[i64],
    ) -> Option<Vec<Known>> {
        match of {
            Primitive::Map { body } => points(shape).map(|at| self.expr(body, &at)).collect(),
            Primitive::Reshape { input } => Some(self.tape.slot(*input).known.as_ref()?.to_vec()),
            Primitive::Concat { axis, inputs } => self.concat(*axis, inputs, shape),
            Primitive::Reduce { op, extents, body } => {
                let extents = fixed(extents)?;
                let reduce = |outer: Vec<i64>| {
                    points(&extents).try_fold(Known::Scalar(op.identity(dtype)), |so_far, inner| {
                        let next = self.expr(body, &[outer.as_slice(), &inner].concat())?;
                        Some(so_far.binary(op.binary(), &next, body.compute_type()))
                    })
                };
                points(shape).map(reduce).collect()
            }
            Primitive::Scatter { base, extents, indices, value, combine: None } => {
                let mut elements = self.tape.slot(*base).known.as_ref()?.to_vec();
                for at in points(&fixed(extents)?) {
                    let position = self.position(*base, indices, &at)?;
                    *elements.get_mut(position)? = self.expr(value, &at)?;
                }
                Some(elements)
            }
            _ => None,
        }
    }

    fn concat(&self, axis: usize, inputs: &[BufferId], shape: &[i64]) -> Option<Vec<Known>> {
        let mut elements = Vec::new();
        for row in 0..shape.get(..axis)?.iter().product::<i64>() as usize {
            for slot in inputs.iter().map(|&input| self.tape.slot(input)) {
                let width = Dim::product(slot.val.shape.get(axis..)?).size()? as usize;
                match &slot.known {
                    Some(known) => {
                        elements.extend_from_slice(known.get(row * width..)?.get(..width)?)
                    }
                    None => elements.extend(std::iter::repeat_n(Known::Unknown, width)),
                }
            }
        }
        Some(elements)
    }

    /// `None` if an index is unknown or out of range.
    fn position(&mut self, buffer: BufferId, indices: &[Expr], at: &[i64]) -> Option<usize> {
        let mut position = 0;
        for (index, extent) in indices.iter().zip(self.tape.slot(buffer).val.shape.iter()) {
            let (index, extent) = (self.expr(index, at)?.scalar()?.to_i64(), extent.fixed()?);
            position = (0..extent).contains(&index).then(|| position * extent + index)?;
        }
        usize::try_from(position).ok()
    }

    /// `None` once the fuel is spent.
    fn expr(&mut self, expr: &Expr, at: &[i64]) -> Option<Known> {
        self.fuel = self.fuel.checked_sub(1)?;
        Some(match expr.kind() {
            ExprKind::Const(value) => Known::Scalar(value.cast(expr.compute_type().dtype())),
            ExprKind::Size(dim) => dim.clone().into(),
            ExprKind::Axis(axis) => Known::Scalar(Scalar::Int(*at.get(*axis)?)),
            ExprKind::Load(buffer, indices) => {
                let known = self.tape.slot(*buffer).known.as_ref()?;
                let position = self.position(*buffer, indices, at);
                position.and_then(|position| known.get(position).cloned()).unwrap_or(Known::Unknown)
            }
            ExprKind::Unary(op, x) => self.expr(x, at)?.unary(*op, expr.compute_type()),
            ExprKind::Binary(op, a, b) => {
                self.expr(a, at)?.binary(*op, &self.expr(b, at)?, a.compute_type())
            }
            ExprKind::Cast(dtype, x) => self.expr(x, at)?.cast(*dtype),
            ExprKind::Select(condition, a, b) => match self.expr(condition, at)?.scalar() {
                Some(condition) => self.expr(if condition.to_bool() { a } else { b }, at)?,
                None => {
                    let (a, b) = (self.expr(a, at)?, self.expr(b, at)?);
                    if a == b { a } else { Known::Unknown }
                }
            },
        })
    }
}
