//! The memory plan of a trace.

use super::conflicts::Conflicts;
use super::lifetimes::Lifetimes;
use super::order;
use super::pools::Pools;
use super::trace::{TensorIndex, Trace};

/// The order of a trace's steps, and the pooled buffer that holds each of its tensors.
pub struct MemoryPlan {
    /// The trace's steps, as they are to run.
    pub order: Vec<u32>,
    pub lifetimes: Lifetimes,
    pub conflicts: Option<Conflicts>,
    pub pools: Pools,
}

impl MemoryPlan {
    /// Without `reorder`, the steps keep their order.
    pub fn new(trace: &Trace, reorder: bool) -> MemoryPlan {
        let order = if reorder { order::lowest_peak(trace) } else { order::as_given(trace) };
        let lifetimes = Lifetimes::new(trace, &order);
        let conflicts = Conflicts::new(&lifetimes.blocks);
        let pools = Pools::new(&lifetimes.blocks, conflicts.as_ref());
        MemoryPlan { order, lifetimes, conflicts, pools }
    }

    /// A step's read and write share a pool only where the step may overwrite that read.
    pub fn pool_of(&self, tensor: TensorIndex) -> usize {
        self.pools.pool_of[self.lifetimes.block_of[tensor as usize] as usize] as usize
    }
}
