//! Memory planning: an order for the kernels, lifetimes over it, and the bytes that each strategy
//! of reuse needs.

mod arena;
mod by_shape;
mod conflicts;
mod fit;
mod in_place;
mod labels;
mod largest;
mod lifetimes;
mod order;
mod pools;
mod report;
mod schedule;
#[cfg(test)]
mod tests;
mod trace;

pub use fit::Capacity;
pub use largest::{Replan, largest_dimensions};
pub use report::Footprint;
pub use schedule::Schedule;

use conflicts::Conflicts;
use lifetimes::Lifetimes;
use pools::Pools;
use trace::{TensorIndex, Trace};

/// The order of a trace's steps, and the pooled buffer that holds each of its tensors.
struct MemoryPlan {
    /// The trace's steps, as they are to run.
    order: Vec<u32>,
    lifetimes: Lifetimes,
    conflicts: Option<Conflicts>,
    pools: Pools,
}

impl MemoryPlan {
    /// Without `reorder`, the steps keep their order.
    fn new(trace: &Trace, reorder: bool) -> MemoryPlan {
        let order = if reorder { order::lowest_peak(trace) } else { order::as_given(trace) };
        let lifetimes = Lifetimes::new(trace, &order);
        let conflicts = Conflicts::new(&lifetimes);
        let pools = Pools::new(&lifetimes, conflicts.as_ref());
        MemoryPlan { order, lifetimes, conflicts, pools }
    }

    /// A step's read and write share a pool only where the step may overwrite that read.
    fn pool_of(&self, tensor: TensorIndex) -> usize {
        self.pools.pool_of[self.lifetimes.block_of[tensor as usize] as usize] as usize
    }
}

fn total(sizes: impl Iterator<Item = u64>) -> u64 {
    sizes.fold(0, u64::saturating_add)
}
