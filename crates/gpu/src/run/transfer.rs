//! Tensors on their way to and from the device, where unpacked elements take 32 bits.

use std::borrow::Cow;

use tensorscope_graph::{DType, Scalar, Tensor, TensorError};
use tensorscope_plan::{device_compute_type, saturate};
use tensorscope_prim::ComputeType;

use crate::device::{DeviceBuffer, Gpu};

/// The type of an unpacked element on the device.
pub(crate) fn word_type(dtype: DType) -> DType {
    match device_compute_type(dtype) {
        ComputeType::Bool | ComputeType::Uint => DType::U32,
        ComputeType::Int => DType::I32,
        ComputeType::F32 | ComputeType::F64 => DType::F32,
    }
}

fn device_bytes(tensor: &Tensor, element_bits: u64) -> Result<Cow<'_, Tensor>, TensorError> {
    if tensor.dtype().bits() == element_bits {
        return Ok(Cow::Borrowed(tensor));
    }
    let words = tensor.scalars().map(saturate);
    Tensor::from_scalars(word_type(tensor.dtype()), tensor.shape(), words).map(Cow::Owned)
}

/// Fills `pieces` in turn. Call it within [`Gpu::checked`].
pub(crate) fn write(
    gpu: &Gpu,
    tensor: &Tensor,
    element_bits: u64,
    pieces: &[DeviceBuffer],
) -> Result<(), TensorError> {
    let tensor = device_bytes(tensor, element_bits)?;
    let mut rest = tensor.bytes();
    for piece in pieces {
        let (own, later) = rest.split_at((rest.len() as u64).min(piece.size()) as usize);
        let (words, tail) = own.split_at(own.len() / 4 * 4);
        gpu.queue.write_buffer(piece, 0, words);
        if !tail.is_empty() {
            let mut last = [0; 4];
            last[..tail.len()].copy_from_slice(tail);
            gpu.queue.write_buffer(piece, words.len() as u64, &last);
        }
        rest = later;
    }
    Ok(())
}

pub(crate) fn from_words(bytes: &[u8], dtype: DType, shape: &[u64]) -> Result<Tensor, TensorError> {
    let word = word_type(dtype);
    if word == dtype {
        return Tensor::from_bytes(dtype, shape, bytes);
    }
    let words = bytes.as_chunks().0.iter().map(|&bytes| u32::from_le_bytes(bytes));
    Tensor::from_scalars(dtype, shape, words.map(|bits| Scalar::from_bits(word, bits.into())))
}
