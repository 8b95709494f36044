//! Telling a caller how far a run has come.

use std::ops::ControlFlow;

use crate::error::GpuError;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Uploading,
    Compiling,
    Running,
}

/// Counts weights or kernels, within one program of a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    pub phase: Phase,
    pub done: usize,
    pub total: usize,
}

/// Hears of progress, and may cancel.
pub type Observer<'a> = &'a mut dyn FnMut(Progress) -> ControlFlow<()>;

/// Fails with [`GpuError::Cancelled`] if the observer asks to stop.
pub fn report(observe: Observer, phase: Phase, done: usize, total: usize) -> Result<(), GpuError> {
    observe(Progress { phase, done, total }).continue_value().ok_or(GpuError::Cancelled)
}
