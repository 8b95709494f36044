//! A straight run of primitives over buffers of fixed shape.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tensorscope_graph::{Constant, DType, NodeId, Op, ValueId, element_count};

use crate::{BufferId, Primitive};

#[derive(Clone, Debug)]
pub enum Source {
    /// The graph's input at this position.
    Input(usize),
    /// A weight, or a small value that lowering worked out.
    Constant(Constant),
    /// Written by a step of this program.
    Computed,
    /// One of the previous program's `results`.
    Earlier,
}

#[derive(Clone, Debug)]
pub struct Buffer {
    pub dtype: DType,
    pub shape: Vec<u64>,
    pub source: Source,
    /// The graph's tensor that it holds; `None` for an intermediate inside one node.
    pub value: Option<ValueId>,
}

impl Buffer {
    pub fn element_count(&self) -> u64 {
        element_count(&self.shape)
    }
}

#[derive(Clone, Debug)]
pub struct Step {
    pub primitive: Primitive,
    pub output: BufferId,
    /// The operator that was lowered.
    pub op: Op,
    /// The user's nodes that it serves.
    pub origins: SmallVec<[NodeId; 2]>,
}

/// Every step leads to a result, and comes after the steps that it reads. A run whose shapes or
/// branches depend on data is several programs in turn, with buffer ids unique across them.
#[derive(Clone, Debug, Default)]
pub struct Program {
    /// Every buffer that a step or `results` mentions.
    pub buffers: FxHashMap<BufferId, Buffer>,
    pub steps: Vec<Step>,
    /// What must be held afterwards, whatever its source. All else may be dropped.
    pub results: Vec<BufferId>,
    /// A program with any of these describes a run, but cannot be run itself.
    pub rolled_loops: Vec<RolledLoop>,
}

impl Program {
    /// The user's nodes that have a step which only the CPU can run, each with its operator.
    pub fn host_nodes(&self) -> Vec<(Op, NodeId)> {
        let steps = self.steps.iter().filter(|it| matches!(it.primitive, Primitive::Host { .. }));
        steps.flat_map(|step| step.origins.iter().map(|&origin| (step.op, origin))).collect()
    }
}

/// A long loop or recurrence whose iterations are alike, so that only some have been lowered.
#[derive(Clone, Debug)]
pub struct RolledLoop {
    /// The first buffer of each lowered iteration, and then the first after the last iteration.
    pub boundaries: Vec<BufferId>,
    /// How many more iterations a run takes.
    pub skipped: u64,
    /// The results of the Concats that join one slice from each iteration. Each has its full
    /// shape, but only the lowered iterations' parts.
    pub stacks: Vec<BufferId>,
}

impl RolledLoop {
    pub fn lowered_iterations(&self) -> usize {
        self.boundaries.len().saturating_sub(1)
    }
}
