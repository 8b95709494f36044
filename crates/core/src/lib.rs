//! Tensorscope's engine: from a file to a report.
//!
//! Internal to Tensorscope. The stable interface is the `tensorscope` crate.

mod analysis;
mod compare;
mod contractions;
mod cost;
mod diagnostics;
mod error;
mod export;
mod findings;
mod memory;
mod model;
mod outline;
mod planning;
mod run;
mod share;
mod sizes;
mod sweep;

pub use analysis::{analyze, cost_summary};
pub use compare::compare;
pub use error::Error;
pub use export::{export_warnings, optimized_for_export, verify};
pub use model::{Measured, Model, Stored};
pub use run::{Runnable, inputs_in_order, optimized_for_inputs, read_arrays, runnable};
pub use share::{link_fragment, link_url, saved_report};
pub use sweep::sweep;

/// The version that reports and links are stamped with.
pub const RELEASE: &str = env!("CARGO_PKG_VERSION");
