//! Running a register program over a loop nest, a block at a time.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use tensorscope_graph::limits::MAX_RANK;

use super::blocks::{self, Word, with_rust_type};
use super::compile::{Instruction, Operation, Register, compile};
use super::error::Result;
use super::memory::{Buffers, Positions, load};
use crate::Expr;

/// Elements in a block: enough to hide the cost of interpreting, and few enough to stay in cache.
const BLOCK: u64 = 512;

/// One loop of a nest.
#[derive(Clone, Copy)]
pub(super) struct Loop {
    pub axis: usize,
    pub extent: u64,
}

/// The number of points in a nest.
pub(super) fn points(loops: &[Loop]) -> u64 {
    loops.iter().map(|each| each.extent).product()
}

fn mask(loops: &[Loop]) -> u64 {
    loops.iter().fold(0, |mask, each| mask | 1 << each.axis)
}

/// An expression compiled for two nests of loops. Blocks run along the inner nest, flattened.
pub(super) struct Sweep {
    code: Vec<Instruction>,
    registers: Vec<Vec<u64>>,
    outer: Vec<Loop>,
    inner: Vec<Loop>,
    /// The value of each outer axis.
    indices: [i64; MAX_RANK],
    /// The inner positions that the registers hold.
    block: Range<u64>,
}

impl Sweep {
    /// No loop may be empty.
    pub fn new(expr: &Expr, outer: &[Loop], inner: &[Loop], buffers: &Buffers) -> Result<Sweep> {
        let code = compile(expr, mask(inner), buffers)?;
        let block = points(inner).min(BLOCK) as usize;
        let registers =
            code.iter().map(|each| vec![0; if each.is_block { block } else { 1 }]).collect();
        let outer = outer.to_vec();
        let inner = inner.to_vec();
        Ok(Sweep { code, registers, outer, inner, indices: [0; MAX_RANK], block: 0..0 })
    }

    /// Calls `visit` with the outer position, the first inner position and the values of each block.
    pub fn all<T: Word>(&mut self, visit: impl FnMut(u64, u64, &[T])) {
        self.part(0..points(&self.outer), 0..points(&self.inner), visit);
    }

    pub fn part<T: Word>(
        &mut self,
        outer: Range<u64>,
        inner: Range<u64>,
        mut visit: impl FnMut(u64, u64, &[T]),
    ) {
        for start in inner.clone().step_by(BLOCK as usize) {
            let block = start..inner.end.min(start.saturating_add(BLOCK));
            for position in outer.clone() {
                self.move_to(position, block.clone());
                let result = &self.registers[self.code.len() - 1];
                visit(position, start, &cast_slice(result)[..(block.end - start) as usize]);
            }
        }
    }

    fn move_to(&mut self, mut position: u64, block: Range<u64>) {
        let is_new_block = self.block != block;
        self.block = block;
        let mut moved = 0;
        for each in self.outer.iter().rev() {
            let index = (position % each.extent) as i64;
            moved |= u64::from(self.indices[each.axis] != index) << each.axis;
            self.indices[each.axis] = index;
            position /= each.extent;
        }
        for register in 0..self.code.len() {
            if is_new_block || self.code[register].axes & moved != 0 {
                self.execute(register);
            }
        }
    }

    fn execute(&mut self, register: Register) {
        let code = &self.code;
        let block_len = (self.block.end - self.block.start) as usize;
        let len = |register: Register| if code[register].is_block { block_len } else { 1 };
        let (earlier, rest) = self.registers.split_at_mut(register);
        macro_rules! read {
            ($register:expr, $word:ty) => {
                &cast_slice::<u64, $word>(&earlier[$register])[..len($register)]
            };
        }
        macro_rules! out {
            ($word:ty) => {
                &mut cast_slice_mut::<u64, $word>(&mut rest[0])[..len(register)]
            };
        }
        let compute_type = code[register].compute_type;
        match code[register].operation {
            Operation::Const(value) => {
                with_rust_type!(compute_type, T => out!(T).fill(T::of(value)))
            }
            Operation::Axis(axis) => match self.inner.iter().position(|each| each.axis == axis) {
                Some(at) => count_along(&self.inner[at..], self.block.start, out!(i64)),
                None => out!(i64).fill(self.indices.get(axis).copied().unwrap_or(0)),
            },
            Operation::Splat(x) => with_rust_type!(compute_type, T => out!(T).fill(read!(x, T)[0])),
            Operation::Consecutive(x) => {
                let mut steps = read!(x, i64).windows(2);
                out!(u8).fill(steps.all(|pair| pair[0].wrapping_add(1) == pair[1]).into());
            }
            Operation::Load { ref tensor, base, offsets, consecutive } => {
                let base = read!(base, i64)[0];
                let offsets = read!(offsets, i64);
                let at = Positions { base, offsets, consecutive: read!(consecutive, u8)[0] != 0 };
                with_rust_type!(compute_type, T => load(tensor, at, out!(T)));
            }
            Operation::Unary(op, x) if code[x].compute_type == compute_type => {
                with_rust_type!(compute_type, T => blocks::unary(op, out!(T), read!(x, T)));
            }
            Operation::Unary(op, x) => {
                with_rust_type!(code[x].compute_type, T => blocks::unary(op, out!(u8), read!(x, T)));
            }
            Operation::Binary(op, a, b) if op.is_comparison() => {
                with_rust_type!(code[a].compute_type, T => blocks::compare(op, out!(u8), read!(a, T), read!(b, T)));
            }
            Operation::Binary(op, a, b) => {
                with_rust_type!(compute_type, T => blocks::binary(op, out!(T), read!(a, T), read!(b, T)));
            }
            Operation::Select(test, a, b) => with_rust_type!(compute_type, T => {
                blocks::select(out!(T), read!(test, u8), read!(a, T), read!(b, T));
            }),
            Operation::Cast(dtype, x) => with_rust_type!(compute_type, To => {
                with_rust_type!(code[x].compute_type, From => {
                    blocks::each(out!(To), read!(x, From), |x| To::of(x.scalar()));
                });
                if dtype != compute_type.dtype() {
                    blocks::narrow(dtype, out!(To));
                }
            }),
        }
    }
}

/// The index of the first of `loops` at each position from `start`.
fn count_along(loops: &[Loop], start: u64, out: &mut [i64]) {
    let extent = loops[0].extent;
    let period = points(&loops[1..]);
    let mut index = start / period % extent;
    let mut phase = start % period;
    for out in out {
        *out = index as i64;
        phase += 1;
        if phase == period {
            index = if index + 1 == extent { 0 } else { index + 1 };
            phase = 0;
        }
    }
}
