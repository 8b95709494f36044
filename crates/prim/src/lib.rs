//! Tensorscope's primitives and their evaluation on the CPU.
//!
//! Every operator lowers onto a few loop nests whose bodies are scalar [`Expr`]essions. Cost, CPU
//! evaluation and WGSL are written once for each primitive.
//!
//! Internal to Tensorscope. The stable interface is the `tensorscope` crate.

mod arithmetic;
pub mod cpu;
mod expr;
mod primitive;
mod program;
mod work;

pub use arithmetic::{BinaryOp, ComputeType, ReduceOp, UnaryOp};
pub use expr::{BufferId, Expr, ExprKind};
pub use primitive::{HostFn, Primitive};
pub use program::{Buffer, Program, RolledLoop, Source, Step};
pub use work::Work;
