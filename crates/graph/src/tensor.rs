//! Tensors held in memory.

use std::fmt;
use std::sync::Arc;

use crate::limits::MAX_TENSOR_BYTES;
use crate::{DType, Scalar};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TensorError {
    #[error("a {dtype} tensor of shape {shape:?} is too large to hold in memory")]
    TooLarge { dtype: DType, shape: Vec<u64> },
    #[error("a {dtype} tensor of shape {shape:?} takes {expected} bytes, but {found} were given")]
    WrongLength { dtype: DType, shape: Vec<u64>, expected: u64, found: u64 },
    #[error("string tensors can be shown but not computed with")]
    Strings,
}

/// A Rust type that a tensor's bytes can be viewed as.
pub trait Element: bytemuck::Pod {
    const DTYPE: DType;
}

macro_rules! elements {
    ($($rust:ty => $dtype:ident),*) => {
        $(impl Element for $rust { const DTYPE: DType = DType::$dtype; })*
    };
}
elements!(f32 => F32, f64 => F64, half::f16 => F16, half::bf16 => BF16, i8 => I8, i16 => I16,
    i32 => I32, i64 => I64, u8 => U8, u16 => U16, u32 => U32, u64 => U64);

/// Row-major, little-endian elements, packed as ONNX's `raw_data`. Clones share the bytes.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Tensor {
    dtype: DType,
    shape: Vec<u64>,
    byte_len: usize,
    // Words keep the bytes aligned for every element type.
    words: Arc<Vec<u64>>,
}

impl Tensor {
    pub fn zeros(dtype: DType, shape: &[u64]) -> Result<Tensor, TensorError> {
        let byte_len = byte_len(dtype, shape)?;
        let words = bytemuck::allocation::try_zeroed_vec(byte_len.div_ceil(8))
            .map_err(|()| TensorError::TooLarge { dtype, shape: shape.to_vec() })?;
        Ok(Tensor { dtype, shape: shape.to_vec(), byte_len, words: Arc::new(words) })
    }

    pub fn from_bytes(dtype: DType, shape: &[u64], bytes: &[u8]) -> Result<Tensor, TensorError> {
        check_length(dtype, shape, bytes.len())?;
        let mut tensor = Tensor::zeros(dtype, shape)?;
        tensor.bytes_mut().copy_from_slice(bytes);
        Ok(tensor)
    }

    pub fn from_slice<T: Element>(shape: &[u64], elements: &[T]) -> Result<Tensor, TensorError> {
        Tensor::from_bytes(T::DTYPE, shape, bytemuck::cast_slice(elements))
    }

    /// Elements that `scalars` does not reach stay zero.
    pub fn from_scalars(
        dtype: DType,
        shape: &[u64],
        scalars: impl IntoIterator<Item = Scalar>,
    ) -> Result<Tensor, TensorError> {
        let mut tensor = Tensor::zeros(dtype, shape)?;
        let len = tensor.len();
        let bytes = tensor.bytes_mut();
        for (index, scalar) in scalars.into_iter().take(len).enumerate() {
            write_bits(bytes, dtype, index, scalar.to_bits(dtype));
        }
        Ok(tensor)
    }

    /// A rank-1 tensor.
    pub fn vector<T: Element>(elements: &[T]) -> Tensor {
        Tensor::copied(T::DTYPE, vec![elements.len() as u64], bytemuck::cast_slice(elements))
    }

    /// A rank-0 tensor.
    pub fn scalar(dtype: DType, value: Scalar) -> Tensor {
        let bytes = u128::from(value.to_bits(dtype)).to_le_bytes();
        Tensor::copied(dtype, Vec::new(), &bytes[..dtype.bits().div_ceil(8) as usize])
    }

    fn copied(dtype: DType, shape: Vec<u64>, bytes: &[u8]) -> Tensor {
        let words = Arc::new(vec![0; bytes.len().div_ceil(8)]);
        let mut tensor = Tensor { dtype, shape, byte_len: bytes.len(), words };
        tensor.bytes_mut().copy_from_slice(bytes);
        tensor
    }

    /// The same bytes under another type and shape of equal size.
    pub fn reinterpret(&self, dtype: DType, shape: &[u64]) -> Result<Tensor, TensorError> {
        check_length(dtype, shape, self.byte_len)?;
        Ok(Tensor { dtype, shape: shape.to_vec(), ..self.clone() })
    }

    #[inline]
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    #[inline]
    pub fn shape(&self) -> &[u64] {
        &self.shape
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        element_count(&self.shape) as usize
    }

    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.words)[..self.byte_len]
    }

    /// Copies the bytes first if they are shared.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        &mut bytemuck::cast_slice_mut(Arc::make_mut(&mut self.words).as_mut_slice())
            [..self.byte_len]
    }

    /// The elements, if they are of type `T`.
    pub fn as_slice<T: Element>(&self) -> Option<&[T]> {
        (self.dtype == T::DTYPE).then(|| bytemuck::cast_slice(self.bytes()))
    }

    pub fn as_slice_mut<T: Element>(&mut self) -> Option<&mut [T]> {
        (self.dtype == T::DTYPE).then(|| bytemuck::cast_slice_mut(self.bytes_mut()))
    }

    /// The element at a row-major position; zero past the end.
    #[inline]
    pub fn get(&self, index: usize) -> Scalar {
        Scalar::from_bits(self.dtype, read_bits(self.bytes(), self.dtype, index))
    }

    /// Does nothing past the end.
    pub fn set(&mut self, index: usize, value: Scalar) {
        let dtype = self.dtype;
        write_bits(self.bytes_mut(), dtype, index, value.to_bits(dtype));
    }

    pub fn scalars(&self) -> impl ExactSizeIterator<Item = Scalar> + '_ {
        (0..self.len()).map(|index| self.get(index))
    }

    pub fn to_i64s(&self) -> Vec<i64> {
        self.scalars().map(Scalar::to_i64).collect()
    }

    pub fn to_f64s(&self) -> Vec<f64> {
        self.scalars().map(Scalar::to_f64).collect()
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let head: Vec<f64> = self.scalars().take(8).map(Scalar::to_f64).collect();
        write!(f, "{}{:?} {head:?}", self.dtype, self.shape)
    }
}

/// The product of a shape. It saturates, so a shape that is too large fails any limit.
pub fn element_count(shape: &[u64]) -> u64 {
    checked_count(shape).unwrap_or(u64::MAX)
}

pub(crate) fn checked_count(shape: &[u64]) -> Option<u64> {
    if shape.contains(&0) {
        return Some(0);
    }
    shape.iter().try_fold(1u64, |count, &extent| count.checked_mul(extent))
}

fn byte_len(dtype: DType, shape: &[u64]) -> Result<usize, TensorError> {
    if dtype == DType::String {
        return Err(TensorError::Strings);
    }
    checked_count(shape)
        .filter(|&count| usize::try_from(count).is_ok())
        .and_then(|count| dtype.bytes_of(count))
        .filter(|&bytes| bytes <= MAX_TENSOR_BYTES)
        .map(|bytes| bytes as usize)
        .ok_or_else(|| TensorError::TooLarge { dtype, shape: shape.to_vec() })
}

fn check_length(dtype: DType, shape: &[u64], found: usize) -> Result<(), TensorError> {
    let (expected, found) = (byte_len(dtype, shape)? as u64, found as u64);
    if expected == found {
        return Ok(());
    }
    Err(TensorError::WrongLength { dtype, shape: shape.to_vec(), expected, found })
}

/// The bytes that hold an element, its first bit among them, and its mask.
#[inline]
fn locate(dtype: DType, index: usize) -> Option<(std::ops::Range<usize>, u64, u64)> {
    let bits = dtype.bits().clamp(1, 64);
    let first = (index as u64).checked_mul(dtype.bits())?;
    let start = usize::try_from(first / 8).ok()?;
    let end = start.checked_add((first % 8 + bits).div_ceil(8) as usize)?;
    Some((start..end, first % 8, u64::MAX >> (64 - bits)))
}

#[inline]
fn read_word(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte))
}

#[inline]
fn read_bits(bytes: &[u8], dtype: DType, index: usize) -> u64 {
    let Some((range, shift, mask)) = locate(dtype, index) else { return 0 };
    bytes.get(range).map_or(0, |bytes| read_word(bytes) >> shift & mask)
}

#[inline]
fn write_bits(bytes: &mut [u8], dtype: DType, index: usize, bits: u64) {
    let Some((range, shift, mask)) = locate(dtype, index) else { return };
    if let Some(bytes) = bytes.get_mut(range) {
        let word = read_word(bytes) & !(mask << shift) | (bits & mask) << shift;
        bytes.copy_from_slice(&word.to_le_bytes()[..bytes.len()]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn four_bit_elements_fill_the_low_nibble_first() {
        let tensor = Tensor::from_scalars(DType::I4, &[3], [1, -2, 7].map(Scalar::Int)).unwrap();
        assert_eq!(tensor.bytes(), [0xe1, 0x07]);
        assert_eq!(tensor.to_i64s(), [1, -2, 7]);
    }

    #[test]
    fn a_huge_shape_is_refused_before_allocating() {
        let refused = Tensor::zeros(DType::F32, &[1 << 40, 1 << 40]);
        assert!(matches!(refused, Err(TensorError::TooLarge { .. })));
    }
}
