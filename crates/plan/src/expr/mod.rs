//! The expressions inside one kernel.
//!
//! They are hash-consed: equal expressions in an [`ExprArena`] have one [`ExprId`]. Integer
//! arithmetic is kept in a normal form that knows its range. That is what lets an index pass
//! through reshapes and come out simple, and what lets an unrolled loop share its loads. Data is
//! 32 bits wide, as on the device.
//!
//! Each module uses only those before it: `node`, `arena`, `index`, `build`, `substitute`, `axes`.

mod arena;
mod axes;
mod build;
mod index;
mod node;
mod substitute;
#[cfg(test)]
mod tests;

pub use arena::ExprArena;
pub use axes::Axes;
pub use node::{ExprId, ExprNode, device_compute_type, saturate};
pub(crate) use node::{Indices, signed};
pub use substitute::Substitution;
