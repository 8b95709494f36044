//! Contractions as matrix products. Each operand is evaluated into panels, which is where a
//! convolution's windows are unfolded and a quantized weight is widened.

use std::ops::Range;

use tensorscope_graph::Tensor;

use super::blocks::Word;
use super::error::Result;
use super::memory::{scratch, store, strides};
use super::nest::Nest;
use super::sweep::{Loop, Sweep, points};
use crate::{ComputeType, Expr, ReduceOp};

/// The larger operand is packed in panels of about this many elements.
const PANEL_ELEMENTS: u64 = 1 << 20;
/// Sums of integers below this are exact in double precision.
const EXACT_LIMIT: f64 = (1u64 << 53) as f64;

/// The output's loops, by which operands use them.
struct Roles {
    batch: Vec<Loop>,
    rows: Vec<Loop>,
    columns: Vec<Loop>,
}

impl Nest<'_> {
    pub fn contract(&self, left: &Expr, right: &Expr, output: &mut Tensor) -> Result<()> {
        let uses = |side: &Expr, each: &Loop| side.axes() >> each.axis & 1 == 1;
        // The side that has the output's last axis gives the columns, so that stores are in order.
        let swapped = self.kept.last().is_some_and(|last| uses(left, last));
        let (left, right) = if swapped { (right, left) } else { (left, right) };
        let those = |keep: &dyn Fn(&Loop) -> bool| self.kept.iter().copied().filter(keep).collect();
        let roles = Roles {
            batch: those(&|each| uses(left, each) && uses(right, each)),
            rows: those(&|each| !uses(right, each)),
            columns: those(&|each| !uses(left, each) && uses(right, each)),
        };
        let shares_operands =
            points(&roles.rows) > 1 && points(&roles.columns) > 1 && points(&self.reduced) > 0;
        let done = match left.compute_type() {
            _ if !shares_operands => false,
            ComputeType::Bool => false,
            ComputeType::F32 => self.multiply::<f32>([left, right], &roles, output)?,
            _ => self.multiply::<f64>([left, right], &roles, output)?,
        };
        if done { Ok(()) } else { self.reduce(ReduceOp::Sum, &(left * right), output) }
    }

    /// Gives up, and says so, on integers too large to multiply exactly as floats.
    fn multiply<T: Gemm>(
        &self,
        [left, right]: [&Expr; 2],
        roles: &Roles,
        output: &mut Tensor,
    ) -> Result<bool> {
        let rows = points(&roles.rows);
        let columns = points(&roles.columns);
        let depth = points(&self.reduced);
        let panel = (PANEL_ELEMENTS / depth).clamp(128, 1024);
        let height = if rows <= columns { rows } else { rows.min(panel) };
        let width = if rows <= columns { columns.min(panel) } else { columns };
        let mut a = Panel::<T>::new(self, left, &roles.batch, &roles.rows, height)?;
        let mut b = Panel::<T>::new(self, right, &roles.batch, &roles.columns, width)?;
        let mut tile = scratch::<T>(height, width)?;
        let mut result = scratch::<T>(points(&self.kept), 1)?;
        let places = |loops: &[Loop]| offsets(loops, &strides(output.shape()));
        let row_offsets = places(&roles.rows)?;
        let column_offsets = places(&roles.columns)?;
        for (batch, base) in (0..).zip(places(&roles.batch)?) {
            for (first_row, rows) in chunks(&row_offsets, height) {
                for (first_column, columns) in chunks(&column_offsets, width) {
                    a.pack(batch, first_row..first_row + rows.len() as u64);
                    b.pack(batch, first_column..first_column + columns.len() as u64);
                    let bound = || a.largest() * b.largest() * depth as f64;
                    if !left.compute_type().is_float() && bound() >= EXACT_LIMIT {
                        return Ok(false);
                    }
                    product(&a, &b, &mut tile);
                    for (row, values) in rows.iter().zip(tile.chunks(columns.len())) {
                        let target = &mut result[(base + row) as usize..];
                        columns.iter().zip(values).for_each(|(&at, &x)| target[at as usize] = x);
                    }
                }
            }
        }
        store(output, 0, &result);
        Ok(true)
    }
}

/// Runs of `len` offsets, each with the position of its first.
fn chunks(offsets: &[u64], len: u64) -> impl Iterator<Item = (u64, &[u64])> {
    (0..).step_by(len as usize).zip(offsets.chunks(len as usize))
}

/// Where each point of `loops` lies in the output.
fn offsets(loops: &[Loop], strides: &[u64]) -> Result<Vec<u64>> {
    let mut offsets = scratch::<u64>(points(loops), 1)?;
    for (mut position, offset) in (0u64..).zip(&mut offsets) {
        for each in loops.iter().rev() {
            *offset += position % each.extent * strides[each.axis];
            position /= each.extent;
        }
    }
    Ok(offsets)
}

/// Some lines of one operand, each as long as the contraction is deep.
struct Panel<T> {
    sweep: Sweep,
    /// Whether the elements of one line are next to each other.
    along_depth: bool,
    all_lines: u64,
    depth: u64,
    /// The batch and the lines that are packed.
    batch: u64,
    lines: Range<u64>,
    values: Vec<T>,
}

impl<T: Gemm> Panel<T> {
    fn new(nest: &Nest, side: &Expr, batch: &[Loop], lines: &[Loop], most: u64) -> Result<Self> {
        let along_depth = nest.runs_along(side, &nest.reduced, lines);
        let (outer, inner) =
            if along_depth { (lines, &nest.reduced[..]) } else { (&nest.reduced[..], lines) };
        let sweep = Sweep::new(
            &side.to_compute_type(T::COMPUTE_TYPE),
            &[batch, outer].concat(),
            inner,
            nest.buffers,
        )?;
        let all_lines = points(lines);
        let depth = points(&nest.reduced);
        let values = scratch(most, depth)?;
        Ok(Panel { sweep, along_depth, all_lines, depth, batch: 0, lines: 0..0, values })
    }

    fn pack(&mut self, batch: u64, lines: Range<u64>) {
        if self.batch == batch && self.lines == lines {
            return;
        }
        self.batch = batch;
        self.lines = lines.clone();
        let (outer, inner) = if self.along_depth {
            let first = batch * self.all_lines;
            (first + lines.start..first + lines.end, 0..self.depth)
        } else {
            (batch * self.depth..(batch + 1) * self.depth, lines)
        };
        let first_outer = outer.start;
        let first_inner = inner.start;
        let width = inner.end - inner.start;
        self.sweep.part(outer, inner, |at, start, block: &[T]| {
            let start = ((at - first_outer) * width + start - first_inner) as usize;
            self.values[start..][..block.len()].copy_from_slice(block);
        });
    }

    fn lines(&self) -> usize {
        (self.lines.end - self.lines.start) as usize
    }

    fn packed(&self) -> &[T] {
        &self.values[..self.lines() * self.depth as usize]
    }

    /// The distances between lines, and between the elements of a line.
    fn strides(&self) -> (isize, isize) {
        if self.along_depth { (self.depth as isize, 1) } else { (1, self.lines() as isize) }
    }

    fn largest(&self) -> f64 {
        self.packed().iter().fold(0.0, |largest, x| x.scalar().to_f64().abs().max(largest))
    }
}

#[rustfmt::skip]
type Kernel<T> = unsafe fn(
    usize, usize, usize, T, *const T, isize, isize, *const T, isize, isize, T, *mut T, isize, isize,
);

trait Gemm: Word + From<u8> {
    const COMPUTE_TYPE: ComputeType;
    const KERNEL: Kernel<Self>;
}

impl Gemm for f32 {
    const COMPUTE_TYPE: ComputeType = ComputeType::F32;
    const KERNEL: Kernel<f32> = matrixmultiply::sgemm;
}

impl Gemm for f64 {
    const COMPUTE_TYPE: ComputeType = ComputeType::F64;
    const KERNEL: Kernel<f64> = matrixmultiply::dgemm;
}

/// `tile[m, n]` becomes the dot product of line `m` of `a` and line `n` of `b`.
#[allow(unsafe_code)]
fn product<T: Gemm>(a: &Panel<T>, b: &Panel<T>, tile: &mut [T]) {
    let m = a.lines();
    let k = a.depth as usize;
    let n = b.lines();
    let (a_line, a_step) = a.strides();
    let (b_line, b_step) = b.strides();
    let a = a.packed().as_ptr();
    let b = b.packed()[..n * k].as_ptr();
    let c = tile[..m * n].as_mut_ptr();
    let one = T::from(1);
    let zero = T::from(0);
    // SAFETY: the slices above are checked to hold m by k, n by k and m by n elements, the strides
    // describe exactly those dense matrices, and `tile` is borrowed uniquely.
    unsafe { T::KERNEL(m, k, n, one, a, a_line, a_step, b, b_step, b_line, zero, c, n as isize, 1) }
}
