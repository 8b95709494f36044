//! The memory of the plan, and how far each dimension can grow.

use tensorscope_graph::Graph;
use tensorscope_ops::{Bindings, Typing};
use tensorscope_plan::{Capacity, Footprint, SizeSolver};
use tensorscope_report::Settings;

use crate::planning::Planned;
use crate::{Measured, sizes};

/// `symbolic` types the user's `graph` with its dimensions open, where that is possible.
pub(crate) fn footprint(
    graph: &Graph,
    planned: &Planned,
    bindings: &Bindings,
    symbolic: Option<&Typing>,
    settings: &Settings,
    measured: Option<&Measured>,
) -> Footprint {
    let adapter = measured.map(|measured| &measured.measurement.adapter);
    let capacity = Capacity { budget_bytes: settings.memory_budget, adapter };
    let mut footprint = planned.footprint(settings.pooling, capacity);
    // With some sizes unknown, no value can be said to fit.
    let Some(symbolic) = symbolic.filter(|_| !footprint.memory.partial) else { return footprint };

    let bindings = sizes::unpinned(graph, bindings.clone());
    let solver = SizeSolver::new(graph, symbolic, &bindings, capacity);
    for proposal in solver.propose(&footprint.memory) {
        let answer = match solver.bindings_to_check(&proposal) {
            Some(sizes) => {
                let replanned = Planned::new(graph, &sizes, &settings.optimization).ok();
                let check = replanned.map(|it| it.footprint(settings.pooling, capacity).memory);
                solver.conclude(proposal, check.as_ref())
            }
            None => proposal.into_estimate(),
        };
        footprint.memory.fit.largest.push(answer);
    }
    footprint
}
