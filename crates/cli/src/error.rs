//! The library's one error. Its causes are private, so that they can change.

use tensorscope_gpu::GpuError;
use tensorscope_graph::TensorError;

/// Why a model could not be opened, analysed, exported or run. Its message names the cause.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Error(Cause);

#[derive(Debug, thiserror::Error)]
pub(crate) enum Cause {
    #[error(transparent)]
    Engine(#[from] tensorscope_core::Error),
    #[error(transparent)]
    Gpu(#[from] GpuError),
    #[error(transparent)]
    Array(TensorError),
    #[error("there is no element type named '{0}'; use NumPy's name, such as float32")]
    ElementType(String),
    #[error("this model's weights need a second file; export it to a path")]
    NeedsDataFile,
}

impl Error {
    pub(crate) fn engine(error: tensorscope_core::Error) -> Error {
        Error(Cause::Engine(error))
    }
}

impl From<Cause> for Error {
    fn from(cause: Cause) -> Error {
        Error(cause)
    }
}
