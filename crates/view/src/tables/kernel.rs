use tensorscope_report::{KernelMonitor, Report, TuningTrial};

use crate::table::Format::*;
use crate::table::{Builder, Cell};
use crate::{Stage, Table};

pub fn planned_kernels(report: &Report) -> Table<'_> {
    let (graph, kernels) = (Stage::Original.of(report), &report.planned_kernels);
    Builder::indexed("Planned kernels", kernels.len(), |step| (step, &kernels[step]))
        .column("Step", Count, |(step, _)| step)
        .column("Kernel", Name, |(_, kernel)| &kernel.name)
        .column("Nodes", Name, move |(_, kernel)| graph.names(&kernel.nodes))
        .column("Launches", Count, |(_, kernel)| kernel.launches())
        .when(kernels.iter().any(|kernel| kernel.extra_launches > 0))
        .column("FLOPs", Flops, |(_, kernel)| kernel.flops)
        .column("Traffic", Bytes, |(_, kernel)| kernel.bytes)
        .with_nodes(|(_, kernel)| kernel.nodes.clone())
}

/// A percentage as a share from 0 to 1.
pub fn share(percentage: Option<f32>) -> Option<f64> {
    percentage.map(|percentage| f64::from(percentage) / 100.0)
}

pub fn kernels(report: &Report) -> Table<'_> {
    let graph = Stage::Original.of(report);
    Builder::over("Kernels", &report.kernels)
        .column("Kernel", Name, |kernel| &kernel.kernel_name)
        .column("Time", Nanoseconds, |kernel| kernel.time_ns)
        .measured()
        .ranked()
        .column("Spread", Nanoseconds, |kernel| kernel.time_spread_ns)
        .measured()
        .column("Predicted", Nanoseconds, |kernel| kernel.predicted_time_ns)
        .column("Efficiency", Share, |kernel| share(kernel.efficiency_ratio))
        .measured()
        .column("Bandwidth use", Share, |kernel| share(kernel.memory_bandwidth_utilization))
        .measured()
        .column("Achieved occupancy", Share, |kernel| share(kernel.achieved_occupancy))
        .measured()
        .column("Occupancy is", Label, |kernel| {
            Cell::optional(kernel.occupancy_unreliable.then_some("unreliable"))
        })
        .when(report.kernels.iter().any(|kernel| kernel.occupancy_unreliable))
        .column("Theoretical occupancy", Share, |kernel| share(kernel.theoretical_occupancy))
        .column("Bound by", Label, |kernel| kernel.bound.map(|bound| bound.name()))
        .column("Limiter", Label, |kernel| {
            Some(&kernel.limiter).filter(|limiter| !limiter.is_empty())
        })
        .column("FLOP/byte", Ratio, |kernel| f64::from(kernel.arithmetic_intensity))
        .column("Workgroup size", Count, |kernel| kernel.workgroup_size)
        .column("Workgroups", Count, |kernel| kernel.workgroups_dispatched)
        .column("Nodes", Name, move |kernel| graph.names(&kernel.nodes))
        .with_nodes(|kernel| kernel.nodes.clone())
}

pub fn kernel_means(report: &Report) -> Table<'_> {
    let monitor = KernelMonitor::new(&report.kernels);
    Builder::collect("Means by kernel", monitor.summaries())
        .column("Kernel", Name, |kernel| kernel.kernel_name)
        .column("Launches", Count, |kernel| kernel.launches)
        .column("Total time", Nanoseconds, |kernel| kernel.total_time_ns)
        .measured()
        .ranked()
        .column("Achieved occupancy", Share, |kernel| share(kernel.achieved_occupancy))
        .measured()
        .column("Efficiency", Share, |kernel| share(kernel.efficiency_ratio))
        .measured()
        .column("Bandwidth use", Share, |kernel| share(kernel.memory_bandwidth_utilization))
        .measured()
        .column("FLOP/byte", Ratio, |kernel| kernel.arithmetic_intensity.map(f64::from))
        .with_nodes(move |kernel| {
            let launches = monitor.launches(&kernel.kernel_name);
            launches.iter().flat_map(|launch| &launch.nodes).copied().collect()
        })
}

pub fn tuning(trials: &[TuningTrial]) -> Table<'_> {
    Builder::over("Tuning sweep", trials)
        .column("Variant", Label, |trial| &trial.variant)
        .column("Time", Nanoseconds, |trial| Cell::optional(trial.time_ns))
        .measured()
        .column("Outcome", Prose, |trial| {
            Cell::optional(trial.rejected.as_deref().or(trial.chosen.then_some("chosen")))
        })
        .finish()
}
