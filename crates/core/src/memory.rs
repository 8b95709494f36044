//! The memory of the plan, and how far each dimension can grow.

use tensorscope_graph::Graph;
use tensorscope_ops::{Bindings, Typing};
use tensorscope_plan::{Capacity, Footprint, Replan, largest_dimensions};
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
    let replan: Replan = &mut |bindings| {
        let planned = Planned::new(graph, bindings, &settings.optimization).ok()?;
        Some(planned.footprint(settings.pooling, capacity).memory)
    };
    // Each plan costs a large part of an analysis, so only a budget pays for them.
    let replan = settings.memory_budget.is_some().then_some(replan);
    footprint.memory.fit.largest =
        largest_dimensions(graph, symbolic, &bindings, &footprint.memory, capacity, replan);
    footprint
}
