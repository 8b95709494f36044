//! The memory of the plan, and how far each dimension can grow.

use tensorscope_graph::Graph;
use tensorscope_ops::{Bindings, Typing, infer};
use tensorscope_plan::{Capacity, Footprint, SizeSolver};
use tensorscope_report::{OptimizationConfig, PoolingPolicy};

use crate::planning::Planned;
use crate::sizes;

/// What a plan is made and judged under.
#[derive(Clone, Copy)]
pub(crate) struct Conditions<'a> {
    pub config: &'a OptimizationConfig,
    pub pooling: PoolingPolicy,
    pub capacity: Capacity<'a>,
}

/// `symbolic` types the user's `graph` with its dimensions open, where that is possible.
pub(crate) fn footprint(
    graph: &Graph,
    planned: &Planned,
    bindings: &Bindings,
    symbolic: Option<&Typing>,
    conditions: Conditions,
) -> Footprint {
    let Conditions { config, pooling, capacity } = conditions;
    let mut footprint = planned.footprint(pooling, capacity);
    // With some sizes unknown, no value can be said to fit.
    let Some(symbolic) = symbolic.filter(|_| !footprint.memory.partial) else { return footprint };

    let bindings = sizes::unpinned(graph, bindings.clone());
    let solver = SizeSolver::new(graph, symbolic, &bindings, capacity);
    for proposal in solver.propose(&footprint.memory) {
        let answer = match solver.bindings_to_check(&proposal) {
            Some(sizes) => {
                let replanned =
                    infer(graph, &sizes).ok().and_then(|it| Planned::new(graph, &it, config).ok());
                let check = replanned.map(|it| it.footprint(pooling, capacity).memory);
                solver.conclude(proposal, check.as_ref())
            }
            None => proposal.into_estimate(),
        };
        footprint.memory.fit.largest.push(answer);
    }
    footprint
}
