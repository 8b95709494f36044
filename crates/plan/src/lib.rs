//! Tensorscope's kernel fuser and memory planner.

mod fuse;
mod memory;
mod nest;
mod plan;
mod term;

pub use fuse::fuse;
pub use memory::{Capacity, Footprint, Proposal, Schedule, SizeSolver};
pub use nest::{Attention, Axes, Contraction, Line, Nest, Piece, Rows, Stage, Store};
pub use plan::{FuseOptions, Kernel, MissReason, MissedFusion, Plan, PlanBuffer};
pub use term::{Node, Substitution, Term, Terms, device_lane, saturate};
