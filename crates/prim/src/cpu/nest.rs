//! Maps and reductions.

use tensorscope_graph::Tensor;
use tensorscope_graph::limits::MAX_RANK;

use super::blocks::{self, Word, with_rust_type};
use super::error::{EvalError, Result};
use super::memory::{Buffers, scratch, store, strides};
use super::sweep::{Loop, Sweep, points};
use crate::{ComputeType, Expr, ReduceOp};

/// Inner loops are added until a block has this many elements.
const WORTHWHILE_BLOCK: u64 = 256;
/// Below this many elements, a short block costs more than strided reads.
const SHORTEST_BLOCK: u64 = 16;

/// The loops of one primitive, without those of extent 1. No kept loop is empty.
pub(super) struct Nest<'a> {
    pub kept: Vec<Loop>,
    pub reduced: Vec<Loop>,
    pub buffers: &'a Buffers,
}

impl<'a> Nest<'a> {
    pub fn new(shape: &[u64], extents: &[u64], buffers: &'a Buffers) -> Result<Nest<'a>> {
        if shape.len() + extents.len() > MAX_RANK {
            return Err(EvalError::Malformed("it has too many axes"));
        }
        let mut all = shape.iter().chain(extents);
        all.try_fold(1u64, |count, &extent| count.checked_mul(extent.max(1)))
            .ok_or(EvalError::TooLong)?;
        let loops = |first: usize, extents: &[u64]| {
            let numbered = (first..).zip(extents).map(|(axis, &extent)| Loop { axis, extent });
            numbered.filter(|each| each.extent != 1).collect()
        };
        Ok(Nest { kept: loops(0, shape), reduced: loops(shape.len(), extents), buffers })
    }

    pub fn map(&self, body: &Expr, output: &mut Tensor) -> Result<()> {
        let (outer, inner) = self.split_kept();
        let mut sweep = Sweep::new(body, outer, inner, self.buffers)?;
        let width = points(inner);
        with_rust_type!(body.compute_type(), T => sweep.all(|row, start, values: &[T]| {
            store(output, (row * width + start) as usize, values);
        }));
        Ok(())
    }

    /// Floats are combined in double precision, so that long sums stay accurate.
    pub fn reduce(&self, op: ReduceOp, body: &Expr, output: &mut Tensor) -> Result<()> {
        match body.compute_type() {
            ComputeType::Bool => self.reduce_in::<u8>(op, body, output),
            ComputeType::Int => self.reduce_in::<i64>(op, body, output),
            ComputeType::Uint => self.reduce_in::<u64>(op, body, output),
            ComputeType::F32 | ComputeType::F64 => {
                self.reduce_in::<f64>(op, &body.to_compute_type(ComputeType::F64), output)
            }
        }
    }

    fn reduce_in<T: Word>(&self, op: ReduceOp, body: &Expr, output: &mut Tensor) -> Result<()> {
        let mut totals = scratch::<T>(points(&self.kept), 1)?;
        totals.fill(T::of(op.identity(output.dtype())));
        let op = op.binary();
        let depth = points(&self.reduced);
        if depth > 0 && self.runs_along(body, &self.reduced, &self.kept) {
            Sweep::new(body, &self.kept, &self.reduced, self.buffers)?.all(|at, _, values| {
                totals[at as usize] = blocks::fold(op, totals[at as usize], values);
            });
        } else if depth > 0 {
            let (outer, inner) = self.split_kept();
            let outer = [outer, &self.reduced].concat();
            let width = points(inner);
            Sweep::new(body, &outer, inner, self.buffers)?.all(|at, start, values| {
                blocks::accumulate(
                    op,
                    &mut totals[(at / depth * width + start) as usize..],
                    values,
                );
            });
        }
        store(output, 0, &totals);
        Ok(())
    }

    fn split_kept(&self) -> (&[Loop], &[Loop]) {
        let is_enough = |&first: &usize| points(&self.kept[first..]) >= WORTHWHILE_BLOCK;
        self.kept.split_at((0..self.kept.len()).rev().find(is_enough).unwrap_or(0))
    }

    /// Whether blocks of `expr` are better taken along `these` loops than along `those`.
    pub fn runs_along(&self, expr: &Expr, these: &[Loop], those: &[Loop]) -> bool {
        let cost = |loops: &[Loop]| {
            let last = loops.last().map(|last| (self.stride(expr, last.axis), !last.extent));
            (SHORTEST_BLOCK.saturating_sub(points(loops)), last)
        };
        cost(these) < cost(those)
    }

    /// The longest jump in memory that one step along `axis` causes, roughly.
    fn stride(&self, expr: &Expr, axis: usize) -> u64 {
        let mut longest = 0;
        expr.visit_loads(&mut |buffer, indices| {
            let shape = self.buffers.get(&buffer).map_or(&[][..], Tensor::shape);
            let moved =
                indices.iter().zip(strides(shape)).filter(|(i, _)| i.axes() >> axis & 1 == 1);
            longest = longest.max(moved.map(|(_, stride)| stride).min().unwrap_or(0));
        });
        longest
    }
}
