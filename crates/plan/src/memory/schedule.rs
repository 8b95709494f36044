//! The memory plan of a [`Plan`].

use tensorscope_graph::Graph;
use tensorscope_ops::StaticProgram;
use tensorscope_prim::{BufferId, Source};
use tensorscope_report::PoolingPolicy;

use super::fit::Capacity;
use super::in_place::overwritable;
use super::labels::Labels;
use super::planner::MemoryPlan;
use super::report::Footprint;
use super::trace::{Access, Allocation, RepeatedTensors, TensorIndex, Trace};
use crate::plan::{Kernel, Plan, PlanBuffer, Repetition};

/// Where a plan's activations and inputs lie. The runner allocates from it and the report
/// describes it. Weights, empty tensors and an earlier program's results are not pooled.
pub struct Schedule {
    /// Sorted. A position here is one in the trace.
    pooled: Vec<BufferId>,
    trace: Trace,
    memory: MemoryPlan,
}

impl Schedule {
    /// Tells each kernel which operand it overwrites, if any. With `reorder`, also puts the kernels
    /// in an order that lowers the peak.
    pub fn new(plan: &mut Plan, reorder: bool) -> Schedule {
        let is_pooled = |it: &PlanBuffer| {
            it.bytes > 0 && matches!(it.source, Source::Input(_) | Source::Computed)
        };
        let (pooled, tensors) = (plan.buffers.iter())
            .filter(|(_, buffer)| is_pooled(buffer))
            .map(|(&id, buffer)| (id, Allocation { bytes: buffer.bytes, held: false }))
            .unzip::<_, _, Vec<_>, Vec<_>>();
        let index = |id: &BufferId| position(&pooled, *id);
        let access = |kernel: &Kernel| Access {
            reads: kernel.reads.iter().filter_map(index).collect(),
            writes: index(&kernel.output).into_iter().collect(),
            may_overwrite: overwritable(kernel, plan).iter().filter_map(index).collect(),
        };
        let in_trace = |repetition: &Repetition| RepeatedTensors {
            tensors: (repetition.buffers.iter())
                .filter_map(|(id, times)| Some((index(id)?, *times)))
                .collect(),
            last_written: repetition.last_written.iter().filter_map(index).collect(),
        };
        let mut trace = Trace {
            tensors,
            steps: plan.kernels.iter().map(access).collect(),
            loops: plan.repetitions.iter().map(in_trace).collect(),
        };
        for result in plan.results.values().filter_map(index) {
            trace.tensors[result as usize].held = true;
        }
        let memory = MemoryPlan::new(&trace, reorder);
        let schedule = Schedule { pooled, trace, memory };
        schedule.arrange(&mut plan.kernels);
        schedule
    }

    fn arrange(&self, kernels: &mut Vec<Kernel>) {
        let mut given: Vec<Option<Kernel>> = kernels.drain(..).map(Some).collect();
        kernels.extend(self.memory.order.iter().filter_map(|&step| given[step as usize].take()));
        for kernel in kernels {
            let pool = self.pool_of(kernel.output);
            let shares = |&read: &BufferId| pool.is_some() && self.pool_of(read) == pool;
            kernel.overwrites = kernel.reads.iter().copied().find(shares);
        }
    }

    /// The bytes of each buffer to allocate.
    pub fn pool_sizes(&self) -> &[u64] {
        &self.memory.pools.sizes
    }

    /// A position in [`Schedule::pool_sizes`], or `None` for a buffer that is not pooled.
    pub fn pool_of(&self, id: BufferId) -> Option<usize> {
        position(&self.pooled, id).map(|tensor| self.memory.pool_of(tensor))
    }

    /// `plan` is the one that was scheduled, and it came from `graph` by way of `lowered`.
    pub fn labelled(self, plan: &Plan, graph: &Graph, lowered: &StaticProgram) -> LabelledSchedule {
        let labels = Labels::new(plan, &self.pooled, graph, lowered);
        LabelledSchedule { trace: self.trace, memory: self.memory, labels }
    }
}

/// All that a memory report needs. It is far smaller than the program and the kernels.
pub struct LabelledSchedule {
    trace: Trace,
    memory: MemoryPlan,
    labels: Labels,
}

impl LabelledSchedule {
    pub fn footprint(&self, policy: PoolingPolicy, capacity: Capacity) -> Footprint {
        self.memory.footprint(&self.trace, &self.labels, policy, capacity)
    }
}

fn position(pooled: &[BufferId], id: BufferId) -> Option<TensorIndex> {
    pooled.binary_search(&id).ok().map(|position| position as TensorIndex)
}
