//! Everything that the report says about one node.

use tensorscope_report::{NodeInfo, Report, units};

use crate::table::{Cell, Format};
use crate::{Selection, Stage, Staged, text};

const MAX_DETAILS: usize = 24;

#[derive(Clone, Debug, PartialEq)]
pub struct Detail {
    pub label: String,
    pub value: String,
    pub measured: bool,
    /// A node of the same stage that the label leads to.
    pub node: Option<u32>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Section {
    pub title: &'static str,
    pub details: Vec<Detail>,
}

fn detail(label: impl Into<String>, value: impl Into<String>) -> Detail {
    Detail { label: label.into(), value: value.into(), measured: false, node: None }
}

fn section(title: &'static str, details: impl IntoIterator<Item = Detail>) -> Section {
    let mut all = details.into_iter();
    let mut details: Vec<Detail> = all.by_ref().take(MAX_DETAILS).collect();
    match all.count() {
        0 => {}
        more => details.push(detail("…", format!("and {} more", units::count(more as u64)))),
    }
    Section { title, details }
}

/// The sections that have something to say about a node of a stage.
pub fn inspect(report: &Report, stage: Stage, id: u32) -> Vec<Section> {
    let graph = stage.of(report);
    let Some(node) = graph.node(id) else { return Vec::new() };
    let origins = Selection::new(&graph.origins([id]));
    let attributes =
        node.attributes.iter().map(|(name, value)| detail(name, text::head(value, 400)));
    let mut sections = vec![
        section("Cost (modelled)", cost(graph, id)),
        section(
            "Inputs",
            node.inputs.iter().flatten().map(|&it| tensor(graph, it, graph.writer(it))),
        ),
        section("Outputs", node.outputs.iter().flatten().map(|&it| tensor(graph, it, None))),
        section("Read by", readers(graph, node)),
        section("Attributes", attributes),
        section("Rewrites", rewrites(report, &origins)),
        section("Kernels", kernels(report, &origins)),
        section("Refused by", refusals(report, &origins)),
    ];
    if stage == Stage::Optimized {
        let given =
            node.origins.iter().filter_map(|&origin| Stage::Original.of(report).node(origin));
        sections.push(section("Stands for", given.map(|node| detail(&node.op, &node.name))));
    }
    sections.retain(|section| !section.details.is_empty());
    sections
}

fn cost(graph: Staged, id: u32) -> Vec<Detail> {
    let Some(cost) = graph.cost_of(id) else { return Vec::new() };
    let figures = [
        ("FLOPs", Some(cost.flops.total_flops), Format::Flops),
        ("Multiply-adds", Some(cost.flops.multiply_adds).filter(|&count| count > 0), Format::Count),
        ("Traffic", Some(cost.traffic_bytes), Format::Bytes),
        ("Parameters", Some(cost.parameters).filter(|&count| count > 0), Format::Count),
        ("Estimated time", cost.estimated_time_ns, Format::Nanoseconds),
    ];
    let shown = |(name, value, format): (&str, Option<u64>, _)| {
        Some(detail(name, Cell::bounded(value?, cost.partial).show(format)))
    };
    figures.into_iter().filter_map(shown).collect()
}

fn tensor(graph: Staged, id: u32, node: Option<u32>) -> Detail {
    let Some(tensor) = graph.tensor(id) else { return detail("", "unknown") };
    let mut value =
        format!("{} {}", tensor.dtype.as_deref().unwrap_or("unknown type"), graph.shape(id));
    match (&tensor.value, tensor.bytes) {
        (Some(elements), _) => value += &format!(" = {}", text::head(elements, 80)),
        (None, Some(bytes)) => value += &format!(", {}", units::bytes(bytes as f64)),
        (None, None) => {}
    }
    Detail { node, ..detail(&tensor.name, value) }
}

fn readers<'a>(graph: Staged<'a>, node: &NodeInfo) -> impl Iterator<Item = Detail> + use<'a> {
    let outputs = Selection::new(&node.outputs.iter().flatten().copied().collect::<Vec<_>>());
    let reads = move |(_, reader): &(u32, &NodeInfo)| {
        reader.inputs.iter().any(|input| outputs.touches(input.as_slice()))
    };
    (0..)
        .zip(&graph.graph.nodes)
        .filter(reads)
        .map(|(id, reader)| Detail { node: Some(id), ..detail(&reader.name, &reader.op) })
}

fn rewrites(report: &Report, origins: &Selection) -> Vec<Detail> {
    let stats = &report.compilation;
    let applied = stats.rewrites.iter().filter(|it| origins.touches(&it.nodes)).map(|rewrite| {
        detail(
            &rewrite.rule,
            format!(
                "{} became {}",
                units::plural(rewrite.nodes_removed, "node"),
                rewrite.nodes_added
            ),
        )
    });
    let declined = stats.declined.iter().filter(|it| origins.touches(&it.nodes));
    applied.chain(declined.map(|it| detail(&it.rule, format!("declined: {}", it.reason)))).collect()
}

fn kernels(report: &Report, origins: &Selection) -> Vec<Detail> {
    let timed =
        report.kernels.iter().filter(|kernel| origins.touches(&kernel.nodes)).map(|kernel| {
            Detail {
                measured: true,
                ..detail(&kernel.kernel_name, Cell::from(kernel.time_ns).show(Format::Nanoseconds))
            }
        });
    let planned =
        report.planned_kernels.iter().enumerate().filter(|(_, it)| origins.touches(&it.nodes));
    let planned = planned.map(|(step, kernel)| {
        detail(
            &kernel.name,
            format!("step {step}, for {}", units::plural(kernel.nodes.len() as u64, "node")),
        )
    });
    if report.kernels.is_empty() { planned.collect() } else { timed.collect() }
}

fn refusals<'a>(report: &'a Report, origins: &'a Selection) -> impl Iterator<Item = Detail> {
    report.backends.iter().flat_map(|backend| {
        let refusals = backend.refusals.iter().filter(|refusal| origins.touches(&refusal.nodes));
        refusals.map(|refusal| detail(&backend.backend, &refusal.reason))
    })
}
