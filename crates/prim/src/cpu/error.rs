//! Why a primitive could not be evaluated.

use tensorscope_graph::TensorError;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EvalError {
    #[error(transparent)]
    Tensor(#[from] TensorError),
    #[error("Tensorscope knows its shapes, but cannot compute it")]
    Opaque,
    #[error("its loops have too many iterations to count")]
    TooLong,
    #[error("its lowering is malformed: {0}")]
    Malformed(&'static str),
}

pub(super) type Result<T, E = EvalError> = std::result::Result<T, E>;
