//! Why a command did not end with status 0.

use std::io;
use std::path::{Path, PathBuf};

use tensorscope_formats::npy::NpyError;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// Status 1. Every other failure is status 2.
    #[error("{}", .0.join("; "))]
    Gates(Vec<String>),
    #[error(transparent)]
    Engine(#[from] tensorscope_core::Error),
    #[error(transparent)]
    Run(#[from] tensorscope_ops::RunError),
    #[error(transparent)]
    Gpu(#[from] tensorscope_gpu::GpuError),
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error("{}: {cause}", path.display())]
    Arrays { path: PathBuf, cause: NpyError },
    #[error(transparent)]
    Export(#[from] tensorscope_formats::onnx::WriteError),
    #[error("standard output: {0}")]
    Output(io::Error),
    #[error("{} is an input of this command; choose another name", .0.display())]
    WouldReplaceInput(PathBuf),
    #[error("{} is not a tuning file", .0.display())]
    NotTunings(PathBuf),
}

impl Failure {
    /// Fails with status 1 if there is any reason to.
    pub fn unless_none(reasons: Vec<String>) -> Result<(), Failure> {
        if reasons.is_empty() { Ok(()) } else { Err(Failure::Gates(reasons)) }
    }

    pub fn at(path: &Path) -> impl Fn(io::Error) -> Failure {
        move |cause| Failure::File { path: path.to_owned(), cause }
    }
}
