//! The few figures that head each view.

use tensorscope_report::{
    BackendSummary, KernelOccupancyStats, Question, Readiness, Report, Severity, units,
};

use crate::table::{Cell, Format};
use crate::{Staged, tables};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tile {
    pub label: String,
    pub figure: String,
    pub note: String,
    pub measured: bool,
    /// Set where the figure is bad news.
    pub alarm: Option<Severity>,
}

impl Tile {
    pub fn new<'a>(label: &str, figure: impl Into<Cell<'a>>, format: Format) -> Tile {
        Tile { label: label.to_owned(), figure: figure.into().show(format), ..Tile::default() }
    }

    pub fn note(self, note: impl Into<String>) -> Tile {
        Tile { note: note.into(), ..self }
    }

    fn text(label: &str, text: impl Into<String>) -> Tile {
        Tile::new(label, text.into(), Format::Label)
    }

    fn measured(self) -> Tile {
        Tile { measured: true, ..self }
    }

    fn alarm(self, raised: bool, severity: Severity) -> Tile {
        Tile { alarm: raised.then_some(severity), ..self }
    }
}

/// The answer to one of the four questions: a headline, then what supports it.
pub fn answer(report: &Report, question: Question) -> Vec<Tile> {
    match question {
        Question::WillItRun => will_it_run(report),
        Question::WhatIsSlow => what_is_slow(report),
        Question::WillItFit => fit(report),
        Question::WhatToChange => what_to_change(report),
    }
}

fn will_it_run(report: &Report) -> Vec<Tile> {
    let count =
        |wanted: Readiness| report.backends.iter().filter(|it| it.readiness() == wanted).count();
    let judged = report.backends.len() - count(Readiness::Unknown);
    let (unconfirmed, fall_back, blocked) =
        (count(Readiness::Unconfirmed), count(Readiness::FallsBack), count(Readiness::Blocked));
    let headline = (judged > 0).then(|| format!("{} of {judged}", judged - fall_back - blocked));
    vec![
        Tile::new("backends refuse no node", headline, Format::Label),
        Tile::new("Of those, with caveats", unconfirmed, Format::Count),
        Tile::new("Fall back to the CPU", fall_back, Format::Count)
            .alarm(fall_back > 0, Severity::Warning),
        Tile::new("Blocked", blocked, Format::Count).alarm(blocked > 0, Severity::Error),
    ]
}

fn what_is_slow(report: &Report) -> Vec<Tile> {
    let cost = &report.cost;
    let total = cost.total_flops.total_flops;
    let mut tiles =
        vec![Tile::new("for one run", Cell::bounded(total, cost.partial), Format::Flops)];
    tiles.extend(cost.by_operator.first().filter(|_| total > 0).map(|group| {
        let label = format!(
            "{}'s share{}",
            group.name,
            if cost.partial { " of what is known" } else { "" }
        );
        Tile::new(&label, group.flops.total_flops as f64 / total as f64, Format::Share)
    }));
    tiles.push(Tile::new(
        "Traffic",
        Cell::bounded(cost.traffic_bytes, cost.partial),
        Format::Bytes,
    ));
    let time = report.measurement.as_ref().and_then(|measurement| measurement.graph_time_ns);
    tiles.push(match time {
        Some(time) => Tile::new("Measured time", time, Format::Nanoseconds).measured(),
        None => estimated_time(crate::Stage::Original.of(report)),
    });
    tiles
}

fn what_to_change(report: &Report) -> Vec<Tile> {
    let tile = |total: &tables::Total| {
        let figure = match tables::change(&total.before, &total.after) {
            _ if total.format == Format::Count && total.after.number().is_some() => {
                format!("{} → {}", total.before.show(total.format), total.after.show(total.format))
            }
            change => change.show(Format::Change),
        };
        Tile::text(total.name, figure)
    };
    let shown = |total: &&tables::Total| matches!(total.format, Format::Count | Format::Bytes);
    let mut tiles: Vec<Tile> = tables::totals(report).iter().filter(shown).map(tile).collect();
    tiles[0].label = "nodes once optimized".to_owned();
    tiles
}

fn estimated_time(graph: Staged) -> Tile {
    let cost = graph.cost;
    match cost.estimated_time_ns {
        Some(time) => {
            Tile::new("Estimated time", Cell::bounded(time, cost.partial), Format::Nanoseconds)
                .note(cost.device.clone().unwrap_or_default())
        }
        None => Tile::text("Estimated time", "no device").note("choose one above"),
    }
}

pub fn cost(graph: Staged) -> Vec<Tile> {
    let (cost, schedule) = (graph.cost, &graph.cost.schedule);
    let bounded =
        |label, value, format| Tile::new(label, Cell::bounded(value, cost.partial), format);
    let intensity = Cell::from(cost.arithmetic_intensity).show(Format::Ratio);
    vec![
        bounded("FLOPs", cost.total_flops.total_flops, Format::Flops).note(format!(
            "{} multiply-adds",
            units::si(cost.total_flops.multiply_adds as f64, "")
        )),
        bounded("Traffic", cost.traffic_bytes, Format::Bytes)
            .note(format!("{intensity} FLOP per byte")),
        Tile::new("Parameters", cost.parameters, Format::Ratio)
            .note(units::bytes(cost.parameter_bytes as f64)),
        bounded("Peak live memory", cost.peak_live_bytes, Format::Bytes).note(format!(
            "largest node {} with its weights",
            units::bytes(cost.peak_memory_bytes as f64)
        )),
        Tile::new("Bottlenecks", cost.bottleneck_nodes.len(), Format::Count)
            .note(format!("of {}", units::plural(cost.num_nodes, "node"))),
        bounded("Critical path", schedule.critical_path_flops, Format::Flops)
            .note(format!("parallelism {:.2}", schedule.parallelism_score)),
        estimated_time(graph),
    ]
}

pub fn compilation(report: &Report) -> Vec<Tile> {
    let stats = &report.compilation;
    vec![
        Tile::new("Nodes as given", stats.original_ops, Format::Count),
        Tile::new("Nodes optimized", stats.optimized_ops, Format::Count),
        Tile::new("Eliminated", stats.eliminated_ops, Format::Count),
        Tile::new("Fused", stats.fused_ops, Format::Count),
        Tile::new("Rewrites", stats.rewrites.len(), Format::Count)
            .note(format!("{} declined", units::count(stats.declined.len() as u64))),
        Tile::new("Time to optimize", stats.compilation_time_ms * 1e6, Format::Nanoseconds)
            .measured(),
    ]
}

pub fn backend(backend: &BackendSummary) -> Vec<Tile> {
    let mut tiles = Vec::new();
    if let Some(placement) = &backend.placement {
        tiles.extend([
            Tile::new("FLOPs placed", placement.flop_share, Format::Share),
            Tile::new("Nodes placed", placement.node_share, Format::Share),
            Tile::new("Partitions", placement.partitions, Format::Count),
            Tile::new("Copied across", placement.boundary_bytes, Format::Bytes),
        ]);
    }
    let known = |count: u64| backend.fusions.as_ref().map(|_| count);
    tiles.push(Tile::new("Fusions", known(backend.fused_ops), Format::Count));
    tiles.push(Tile::new("Missed fusions", known(backend.missed_fusions), Format::Count));
    tiles
}

pub fn fit(report: &Report) -> Vec<Tile> {
    let (memory, fit) = (&report.memory, &report.memory.fit);
    let bytes = |label: &str, bytes, partial| {
        Tile::new(label, Cell::bounded(bytes, partial), Format::Bytes)
    };
    let verdict =
        match (fit.budget_bytes.map(|budget| units::bytes(budget as f64)), fit.fits_budget) {
            (Some(budget), Some(true)) => format!("needed, within {budget}"),
            (Some(budget), Some(false)) => format!("needed, over {budget}"),
            _ => "needed for one run".to_owned(),
        };
    let mut oversized: Vec<_> = fit.violations.iter().map(|violation| &violation.tensor).collect();
    oversized.sort_unstable();
    oversized.dedup();
    vec![
        bytes(&verdict, fit.required_bytes, memory.partial)
            .alarm(fit.fits_budget == Some(false), Severity::Error),
        bytes("Weights", memory.weight_bytes, memory.partial && memory.weight_bytes == 0),
        bytes("Activations", memory.pooled_by_size_bytes, memory.partial),
        Tile::new("Tensors over a limit", oversized.len(), Format::Count)
            .alarm(!oversized.is_empty(), Severity::Warning),
    ]
}

pub fn pooling(report: &Report) -> Vec<Tile> {
    let pooling = &report.pooling;
    let rate = |rate: f64| (pooling.total_accesses > 0).then_some(rate);
    vec![
        Tile::new("Requests", pooling.total_accesses, Format::Count),
        Tile::new("Shapes", pooling.total_shapes_accessed, Format::Count),
        Tile::new("Shapes pooled", pooling.recommended_shapes_count, Format::Count),
        Tile::new("Potential hit rate", rate(pooling.potential_hit_rate), Format::Share)
            .note("an upper bound"),
        Tile::new("Replayed hit rate", rate(pooling.replayed_hit_rate), Format::Share)
            .note("with real lifetimes"),
    ]
}

fn spread(spread_ns: Option<f64>) -> String {
    spread_ns.map_or(String::new(), |spread| format!("spread {}", units::duration(spread)))
}

pub fn measurement(report: &Report) -> Vec<Tile> {
    let Some(measurement) = &report.measurement else { return Vec::new() };
    let times: Vec<f64> = report.kernels.iter().filter_map(|kernel| kernel.time_ns).collect();
    let timed = format!("{} of {} launches timed", times.len(), report.kernels.len());
    let mut tiles = vec![
        Tile::new("Whole graph", measurement.graph_time_ns, Format::Nanoseconds)
            .note(spread(measurement.graph_time_spread_ns)),
        Tile::new("Sum of kernels", times.into_iter().reduce(|a, b| a + b), Format::Nanoseconds)
            .note(timed),
    ];
    if let Some(device) = &measurement.calibration {
        tiles.extend([
            Tile::text("Peak arithmetic", units::si(device.peak_flops_per_second, "FLOP/s")),
            Tile::text("Peak bandwidth", units::si(device.peak_bytes_per_second, "B/s")),
            Tile::new("Launch cost", device.launch_ns, Format::Nanoseconds),
            Tile::new("Resident invocations", device.resident_invocations, Format::Count),
        ]);
    }
    tiles.into_iter().map(Tile::measured).collect()
}

pub fn kernel(kernel: &KernelOccupancyStats) -> Vec<Tile> {
    let share = |label, percentage| Tile::new(label, tables::share(percentage), Format::Share);
    let live = kernel
        .live_groups
        .as_ref()
        .map(|live| format!("{:.1} live workgroups, {} at most", live.mean, live.peak));
    let live = if kernel.occupancy_unreliable {
        "too short to trust".to_owned()
    } else {
        live.unwrap_or_default()
    };
    let launch =
        format!("{} of workgroup memory", units::bytes(kernel.workgroup_memory_bytes.into()));
    vec![
        Tile::new("Median time", kernel.time_ns, Format::Nanoseconds)
            .note(spread(kernel.time_spread_ns))
            .measured(),
        share("Efficiency", kernel.efficiency_ratio)
            .note(kernel.bound.map_or(String::new(), |bound| format!("bound by {}", bound.name())))
            .measured(),
        share("Bandwidth use", kernel.memory_bandwidth_utilization).measured(),
        share("Achieved occupancy", kernel.achieved_occupancy).note(live).measured(),
        share("Theoretical occupancy", kernel.theoretical_occupancy).note(&*kernel.limiter),
        Tile::text(
            "Workgroups",
            format!(
                "{} × {}",
                units::count(kernel.workgroups_dispatched.into()),
                kernel.workgroup_size
            ),
        )
        .note(launch),
        share("Wave efficiency", kernel.wave_efficiency)
            .note(kernel.waves.map_or(String::new(), |waves| format!("{waves:.1} waves"))),
        share("Tail efficiency", kernel.tail_efficiency),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture;

    fn figures(tiles: Vec<Tile>) -> Vec<String> {
        tiles.into_iter().map(|tile| tile.figure).collect()
    }

    #[test]
    fn a_backend_that_refuses_nodes_is_not_counted_as_ready() {
        assert_eq!(
            figures(answer(&fixture::report(), Question::WillItRun)),
            ["0 of 1", "0", "1", "0"]
        );
    }

    #[test]
    fn what_was_not_found_out_is_not_zero() {
        let report = fixture::report();
        assert_eq!(figures(measurement(&report))[..2], ["unknown", "1.00 µs"]);
        assert_eq!(figures(backend(&report.backends[0]))[4..], ["unknown", "unknown"]);
    }
}
