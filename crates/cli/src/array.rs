//! The inputs and outputs of a run.

use tensorscope_graph::{DType, Tensor};

use crate::error::{Cause, Error};

/// A dense, row-major array. Clones share its elements.
#[derive(Clone, Debug, PartialEq)]
pub struct Array(pub(crate) Tensor);

impl Array {
    /// An array of `float32`. Fails unless `elements` fill `shape` exactly.
    pub fn from_f32(shape: &[u64], elements: &[f32]) -> Result<Array, Error> {
        Ok(Array(Tensor::from_slice(shape, elements).map_err(Cause::Array)?))
    }

    /// An array of `int64`. Fails unless `elements` fill `shape` exactly.
    pub fn from_i64(shape: &[u64], elements: &[i64]) -> Result<Array, Error> {
        Ok(Array(Tensor::from_slice(shape, elements).map_err(Cause::Array)?))
    }

    /// An array of any element type, by NumPy's name such as `uint8`, from little-endian bytes.
    pub fn from_bytes(dtype: &str, shape: &[u64], bytes: &[u8]) -> Result<Array, Error> {
        let dtype = DType::from_name(dtype).ok_or_else(|| Cause::ElementType(dtype.to_owned()))?;
        Ok(Array(Tensor::from_bytes(dtype, shape, bytes).map_err(Cause::Array)?))
    }

    /// NumPy's name for the element type.
    pub fn dtype(&self) -> &'static str {
        self.0.dtype().name()
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[u64] {
        self.0.shape()
    }

    /// The elements as little-endian bytes.
    pub fn bytes(&self) -> &[u8] {
        self.0.bytes()
    }

    /// The elements converted to `f64`, which rounds integers beyond 2^53.
    pub fn to_f64s(&self) -> Vec<f64> {
        self.0.to_f64s()
    }
}
