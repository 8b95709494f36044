//! Moving blocks between tensors and registers.

use bytemuck::{cast_slice, cast_slice_mut};
use rustc_hash::FxHashMap;
use tensorscope_graph::{DType, Scalar, Tensor, TensorError};

use super::blocks::{Word, each};
use super::error::{EvalError, Result};
use crate::BufferId;

/// The tensors that are held in memory.
pub type Buffers = FxHashMap<BufferId, Tensor>;

pub(super) fn held(buffers: &Buffers, id: BufferId) -> Result<&Tensor> {
    buffers.get(&id).ok_or(EvalError::Malformed("it reads a buffer that nothing wrote"))
}

/// The row-major positions of a block: `base` plus each offset.
#[derive(Clone, Copy)]
pub(super) struct Positions<'a> {
    pub base: i64,
    pub offsets: &'a [i64],
    /// Whether each offset is one more than the last.
    pub consecutive: bool,
}

impl Positions<'_> {
    #[inline(always)]
    fn index(&self, offset: i64) -> usize {
        usize::try_from(self.base.wrapping_add(offset) as u64).unwrap_or(usize::MAX)
    }

    #[inline(always)]
    fn read<S: Copy, T: Default>(&self, data: &[S], out: &mut [T], widen: impl Fn(S) -> T) {
        let first = self.offsets.first().filter(|_| self.consecutive);
        match first.and_then(|&first| data.get(self.index(first)..)?.get(..out.len())) {
            Some(run) => each(out, run, widen),
            None => each(out, self.offsets, |offset| {
                data.get(self.index(offset)).map_or(T::default(), |&stored| widen(stored))
            }),
        }
    }
}

/// Positions out of range give zero.
pub(super) fn load<T: Word>(tensor: &Tensor, at: Positions, out: &mut [T]) {
    let dtype = tensor.dtype();
    let bytes = tensor.bytes();
    let widen = |bits: u64| T::of(Scalar::from_bits(dtype, bits));
    match (dtype, dtype.bits()) {
        (DType::F32 | DType::F64 | DType::I64 | DType::U64, _) => {
            at.read(cast_slice::<u8, T>(bytes), out, |x| x);
        }
        (DType::U8, _) => at.read(bytes, out, |x| T::of(Scalar::Int(x.into()))),
        (DType::I8, _) => at.read(bytes, out, |x| T::of(Scalar::Int((x as i8).into()))),
        (_, 8) => at.read(bytes, out, |x| widen(x.into())),
        (_, 16) => at.read(cast_slice::<u8, u16>(bytes), out, |x| widen(x.into())),
        (_, 32) => at.read(cast_slice::<u8, u32>(bytes), out, |x| widen(x.into())),
        _ => each(out, at.offsets, |offset| T::of(tensor.get(at.index(offset)))),
    }
}

/// Writes `values` from row-major position `start`, converted to the tensor's element type.
pub(super) fn store<T: Word>(tensor: &mut Tensor, start: usize, values: &[T]) {
    fn rest<S: bytemuck::Pod>(tensor: &mut Tensor, start: usize) -> &mut [S] {
        cast_slice_mut(tensor.bytes_mut()).get_mut(start..).unwrap_or_default()
    }
    let dtype = tensor.dtype();
    let bits = |value: T| value.scalar().to_bits(dtype);
    match (dtype, dtype.bits()) {
        (DType::F32, _) => each(rest(tensor, start), values, |value| f32::of(value.scalar())),
        (_, 8) => each(rest(tensor, start), values, |value| bits(value) as u8),
        (_, 16) => each(rest(tensor, start), values, |value| bits(value) as u16),
        (_, 32) => each(rest(tensor, start), values, |value| bits(value) as u32),
        (_, 64) => each(rest(tensor, start), values, bits),
        _ => (start..).zip(values).for_each(|(index, value)| tensor.set(index, value.scalar())),
    }
}

/// Working memory of `rows` by `columns` zeros, or an error where there is no room for it.
pub(super) fn scratch<T: Word>(rows: u64, columns: u64) -> Result<Vec<T>> {
    let len = rows.checked_mul(columns).and_then(|len| usize::try_from(len).ok());
    let zeros = len.and_then(|len| bytemuck::allocation::try_zeroed_vec(len).ok());
    Ok(zeros.ok_or(TensorError::TooLarge { dtype: DType::F64, shape: vec![rows, columns] })?)
}

/// The distance in elements between neighbours along each axis.
pub(super) fn strides(shape: &[u64]) -> Vec<u64> {
    let mut strides = vec![1u64; shape.len()];
    for axis in (1..shape.len()).rev() {
        strides[axis - 1] = strides[axis].saturating_mul(shape[axis]);
    }
    strides
}
