//! Adding primitives. A closure receives one index expression for each axis.

use std::sync::Arc;

use tensorscope_graph::{Constant, DType, Dim, Scalar, Tensor};
use tensorscope_prim::{ComputeType, Expr, HostFn, Primitive, ReduceOp, Source, Work};

use super::{Lowering, inserted, replaced};
use crate::error::{OpError, Result, ensure, invalid};
use crate::known::Known;
use crate::val::Val;

/// The loop variables for `extents`, numbered from `first`. An extent of 1 needs none.
pub(crate) fn loop_axes(first: usize, extents: &[Dim]) -> Vec<Expr> {
    let axis = |(k, dim): (usize, &Dim)| if *dim == 1 { 0.into() } else { Expr::axis(first + k) };
    extents.iter().enumerate().map(axis).collect()
}

/// The type for intermediates: floats narrower than 32 bits would lose too much between steps.
pub(crate) fn widened(dtype: DType) -> DType {
    if dtype.is_float() { ComputeType::of(dtype).dtype() } else { dtype }
}

impl Lowering<'_> {
    pub(super) fn push(&mut self, primitive: Primitive<Dim>, dtype: DType, shape: &[Dim]) -> Val {
        self.tape.push(self.node, primitive, dtype, shape)
    }

    pub fn constant(&mut self, constant: impl Into<Constant>) -> Val {
        self.tape.constant(constant.into())
    }

    /// An `int64` vector of sizes.
    pub fn size_list(&mut self, dims: &[Dim]) -> Val {
        if let Some(fixed) = dims.iter().map(Dim::fixed).collect::<Option<Vec<_>>>() {
            return self.constant(Tensor::vector(&fixed));
        }
        let val = self.tape.add(DType::I64, [Dim::from(dims.len())].into(), Source::Computed);
        self.tape.slot_mut(val.id).known = Some(dims.iter().cloned().map(Known::from).collect());
        val
    }

    pub fn map(&mut self, dtype: DType, shape: &[Dim], body: impl FnOnce(&[Expr]) -> Expr) -> Val {
        self.push(Primitive::Map { body: body(&loop_axes(0, shape)) }, dtype, shape)
    }

    pub fn fill(&mut self, dtype: DType, shape: &[Dim], value: Scalar) -> Val {
        self.map(dtype, shape, |_| Expr::constant(value, ComputeType::of(dtype)))
    }

    pub fn zeros(&mut self, dtype: DType, shape: &[Dim]) -> Val {
        self.fill(dtype, shape, Scalar::Int(0))
    }

    /// A function of each element of `x`.
    pub fn apply(&mut self, dtype: DType, x: &Val, body: impl FnOnce(Expr) -> Expr) -> Val {
        self.map(dtype, &x.shape, |i| body(x.at(i)))
    }

    /// A function of the elements of several operands, broadcast together.
    pub fn zip<const N: usize>(
        &mut self,
        dtype: DType,
        operands: [&Val; N],
        body: impl FnOnce([Expr; N]) -> Expr,
    ) -> Result<Val> {
        let shape =
            operands.iter().try_fold(Vec::new(), |shape, x| self.broadcast(&shape, &x.shape))?;
        Ok(self.map(dtype, &shape, |i| body(operands.map(|x| x.at_broadcast(i)))))
    }

    pub fn cast(&mut self, x: &Val, dtype: DType) -> Val {
        if x.dtype == dtype { x.clone() } else { self.apply(dtype, x, |x| x) }
    }

    /// Output axis `k` is input axis `permutation[k]`.
    pub fn transpose(&mut self, x: &Val, permutation: &[usize]) -> Result<Val> {
        let source_of = |axis| permutation.iter().position(|&from| from == axis);
        let inverse = (0..x.rank()).map(source_of).collect::<Option<Vec<_>>>();
        let inverse = inverse.filter(|_| permutation.len() == x.rank()).ok_or_else(|| {
            invalid(format!("{permutation:?} does not permute the axes of {:?}", x.shape))
        })?;
        let shape: Vec<Dim> = permutation.iter().map(|&axis| x.shape[axis].clone()).collect();
        Ok(self.map(x.dtype, &shape, |i| x.at(inverse.iter().map(|&axis| &i[axis]))))
    }

    /// `length` elements along `axis`, from `start`.
    pub fn narrow(
        &mut self,
        x: &Val,
        axis: usize,
        start: impl Into<Dim>,
        length: impl Into<Dim>,
    ) -> Val {
        let shape = replaced(&x.shape, axis, length);
        let shifted = |i: &[Expr]| i.get(axis).map_or(0.into(), |index| index + start.into());
        self.map(x.dtype, &shape, |i| x.at_with(i, axis, shifted(i)))
    }

    pub fn reshape(&mut self, x: &Val, shape: &[Dim]) -> Val {
        if *x.shape == *shape {
            return x.clone();
        }
        let (before, after) = (x.element_count(), Dim::product(shape));
        if before != after && before.fixed().is_some() && after.fixed().is_some() {
            let what = format!("to reshape {:?} as {shape:?}, the element counts", x.shape);
            self.fail(super::conflict(&what, &before, &after));
        }
        self.push(Primitive::Reshape { input: x.id }, x.dtype, shape)
    }

    pub fn concat(&mut self, parts: &[Val], axis: usize) -> Result<Val> {
        let first = parts.first().ok_or(OpError::MissingInput(0))?;
        ensure!(axis < first.rank(), "axis {axis} is out of range for rank {}", first.rank());
        let mut shape = first.shape.to_vec();
        for part in &parts[1..] {
            ensure!(part.dtype == first.dtype, "it joins {} with {}", first.dtype, part.dtype);
            ensure!(
                part.rank() == first.rank(),
                "it joins {:?} with {:?}",
                first.shape,
                part.shape
            );
            for (k, (dim, other)) in shape.iter_mut().zip(part.shape.iter()).enumerate() {
                let what = "the sizes off the joined axis";
                *dim = if k == axis { &*dim + other } else { self.unify(dim, other, what)? };
            }
        }
        let filled: Vec<&Val> = parts.iter().filter(|part| part.shape[axis] != 0).collect();
        Ok(match filled.as_slice() {
            [] => self.reshape(first, &shape),
            [only] => self.reshape(only, &shape),
            _ => {
                let inputs = filled.iter().map(|part| part.id).collect();
                self.push(Primitive::Concat { axis, inputs }, first.dtype, &shape)
            }
        })
    }

    /// Joins tensors of one shape along a new axis.
    pub fn stack(&mut self, parts: &[Val], axis: usize) -> Result<Val> {
        let mut widened = Vec::with_capacity(parts.len());
        for part in parts {
            ensure!(
                axis <= part.rank(),
                "axis {axis} is out of range for rank {}",
                part.rank() + 1
            );
            widened.push(self.reshape(part, &inserted(&part.shape, axis, 1)));
        }
        self.concat(&widened, axis)
    }

    /// `out[i] = op over r in extents of body(i, r)`.
    pub fn reduce(
        &mut self,
        op: ReduceOp,
        dtype: DType,
        shape: &[Dim],
        extents: &[Dim],
        body: impl FnOnce(&[Expr], &[Expr]) -> Expr,
    ) -> Val {
        let body = body(&loop_axes(0, shape), &loop_axes(shape.len(), extents));
        let body = body.to_compute_type(ComputeType::of(dtype));
        self.push(Primitive::Reduce { op, extents: extents.to_vec(), body }, dtype, shape)
    }

    /// Reduces `axes` of `shape` to extent 1. `body` gets a full index into `shape`.
    pub fn reduce_axes(
        &mut self,
        op: ReduceOp,
        dtype: DType,
        shape: &[Dim],
        axes: &[usize],
        body: impl FnOnce(&[Expr]) -> Expr,
    ) -> Val {
        let reduced: Vec<usize> = (0..shape.len()).filter(|axis| axes.contains(axis)).collect();
        let extents: Vec<Dim> = reduced.iter().map(|&axis| shape[axis].clone()).collect();
        let mut kept = shape.to_vec();
        reduced.iter().for_each(|&axis| kept[axis] = Dim::ONE);
        self.reduce(op, dtype, &kept, &extents, |i, r| {
            let mut full = i.to_vec();
            reduced.iter().zip(r).for_each(|(&axis, index)| full[axis] = index.clone());
            body(&full)
        })
    }

    /// `out[i] = sum over r in extents of left(i, r) * right(i, r)`. The only source of
    /// multiply-adds, besides [`Lowering::charge`].
    pub fn contract(
        &mut self,
        dtype: DType,
        shape: &[Dim],
        extents: &[Dim],
        sides: impl FnOnce(&[Expr], &[Expr]) -> (Expr, Expr),
    ) -> Val {
        let (left, right) = sides(&loop_axes(0, shape), &loop_axes(shape.len(), extents));
        let (left, right) = (
            left.to_compute_type(ComputeType::of(dtype)),
            right.to_compute_type(ComputeType::of(dtype)),
        );
        self.push(Primitive::Contract { extents: extents.to_vec(), left, right }, dtype, shape)
    }

    /// A copy of `base` with writes. For each point of `extents`, `write` gives where and what.
    pub fn scatter(
        &mut self,
        base: &Val,
        extents: &[Dim],
        combine: Option<ReduceOp>,
        write: impl FnOnce(&[Expr]) -> (Vec<Expr>, Expr),
    ) -> Val {
        let (indices, value) = write(&loop_axes(0, extents));
        if indices.len() != base.rank() {
            self.fail(invalid(format!(
                "{} indices cannot address {:?}",
                indices.len(),
                base.shape
            )));
        }
        let indices = indices.iter().map(|index| index.to_compute_type(ComputeType::Int)).collect();
        let (value, extents) =
            (value.to_compute_type(ComputeType::of(base.dtype)), extents.to_vec());
        let primitive = Primitive::Scatter { base: base.id, extents, indices, value, combine };
        self.push(primitive, base.dtype, &base.shape)
    }

    pub fn scan(
        &mut self,
        op: ReduceOp,
        x: &Val,
        axis: usize,
        exclusive: bool,
        reverse: bool,
    ) -> Val {
        self.push(Primitive::Scan { op, input: x.id, axis, exclusive, reverse }, x.dtype, &x.shape)
    }

    /// The `int64` positions that would sort `x` along `axis`, stably.
    pub fn sort(&mut self, x: &Val, axis: usize, descending: bool) -> Val {
        self.push(Primitive::Sort { input: x.id, axis, descending }, DType::I64, &x.shape)
    }

    /// A result that only the CPU can compute. `run` fills a tensor of zeros.
    pub fn host(
        &mut self,
        dtype: DType,
        shape: &[Dim],
        inputs: &[&Val],
        run: impl Fn(&[Tensor], &mut Tensor) + Send + Sync + 'static,
    ) -> Val {
        let inputs = inputs.iter().map(|input| input.id).collect();
        self.push(Primitive::Host { inputs, run: HostFn(Arc::new(run)) }, dtype, shape)
    }

    /// A result that has a shape but no recipe. It reads all of the node's operands.
    pub fn declare(&mut self, dtype: DType, shape: &[Dim]) -> Val {
        let operands = self.operands.iter().flatten().flat_map(|operand| operand.vals());
        let inputs = operands.map(|val| val.id).collect();
        self.push(Primitive::Opaque { inputs }, dtype, shape)
    }

    /// Adds work that no primitive accounts for.
    pub fn charge(&mut self, work: &Work) {
        self.tape.tally.work += work;
    }

    fn fail(&mut self, error: OpError) {
        self.tape.tally.fault.get_or_insert(error);
    }
}
