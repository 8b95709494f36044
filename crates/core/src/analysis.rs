//! Running the stages and assembling the report.

use tensorscope_backends::{Loaded, Selection, upgrade_losses};
use tensorscope_graph::Graph;
use tensorscope_ops::{Bindings, Inference, infer};
use tensorscope_optimize::{Target, optimize};
use tensorscope_report::{
    DeviceRates, FORMAT_VERSION, GraphCostSummary, Measurement, OptimizationConfig, Report,
    Settings, record,
};

use crate::contractions::contractions;
use crate::outline::{Outline, outline, scope_of};
use crate::planning::{Planned, launches_as_given};
use crate::{Error, Measured, Model, RELEASE, cost, diagnostics, findings, memory, sizes};

/// `progress` hears each stage as it starts, with the share of the work that is done.
pub fn analyze(
    model: &Model,
    settings: &Settings,
    measured: Option<&Measured>,
    progress: &mut dyn FnMut(&str, f64),
) -> Result<Report, Error> {
    let (graph, config) = (&*model.graph, &settings.optimization);
    let device = device_rates(settings, measured)?;

    progress("Inferring shapes", 0.0);
    let sized = sizes::resolve(graph, settings)?;
    let given = outline(graph, &sized.inference.typing, None);
    let mut cost = summarize(graph, &sized.inference, &given, device.as_ref());
    let symbolic = sized.symbolic(graph);
    cost.formulas = cost::formulas(symbolic.as_ref(), &sized.dimensions, &cost);

    progress("Optimizing", 0.2);
    let optimized = optimize(graph, &sized.bindings, config, Target::Export)?;
    let inference = infer(&optimized.graph, &sized.bindings)?;
    let rewritten = outline(&optimized.graph, &inference.typing, Some(&given.graph));

    progress("Planning kernels and memory", 0.45);
    let planned = Planned::new(graph, &sized.bindings, config)?;
    let mut compilation = optimized.stats;
    compilation.launches_before = launches_as_given(graph, &sized.inference.typing, config)?;
    compilation.launches_after = planned.launches();
    let symbolic = symbolic.as_ref().map(|inference| &inference.typing);
    let footprint =
        memory::footprint(graph, &planned, &sized.bindings, symbolic, settings, measured);

    progress("Checking backends", 0.75);
    let selection = Selection::new(settings)?;
    let bound = sizes::given(graph, settings)?;
    let mut backends = selection.check_own(graph, &planned.compiled());
    let mut unbound_failure = None;
    for rewrites in &selection.load_rewrites() {
        let check = |bound: &Bindings| -> Result<_, Error> {
            let target = Target::Load(rewrites.clone());
            let loaded = &optimize(graph, bound, &OptimizationConfig::default(), target)?.graph;
            let sized = &infer(loaded, &sized.bindings)?;
            let bound = &infer(loaded, bound)?.typing;
            Ok(selection.check_tables(graph, &Loaded { rewrites, graph: loaded, bound, sized }))
        };
        // A branch that the assumed sizes never take need not have valid shapes.
        backends.extend(check(&bound).or_else(|cause| {
            unbound_failure = Some(cause.to_string());
            check(&sized.bindings)
        })?);
    }
    let mut diagnostics =
        selection.conclude(graph, &sized.inference, &mut backends, unbound_failure.as_deref());
    if let Some(before) = graph.opset() {
        diagnostics.extend(upgrade_losses(&optimized.graph, &inference, before));
    }

    let mut report = record!(Report {
        format_version: FORMAT_VERSION,
        release: RELEASE.to_owned(),
        model: model.info(),
        settings: settings.clone(),
        dimensions: sized.dimensions.clone(),
        cost,
        optimized_cost: summarize(&optimized.graph, &inference, &rewritten, device.as_ref()),
        compilation,
        backends,
        diagnostics,
        pooling: footprint.pooling,
        memory: footprint.memory,
        planned_kernels: planned.kernels(),
        contractions: contractions(
            graph,
            &sized.inference.typing,
            config.max_intermediate_elements
        ),
        kernels: measured.map(|measured| measured.kernels.clone()).unwrap_or_default(),
        measurement: measured.map(|measured| measured.measurement.clone()),
        tensors: given.tensors,
        graph: given.graph,
        optimized_tensors: rewritten.tensors,
        optimized_graph: rewritten.graph,
    });

    conclude(&mut report, model, &sized);
    Ok(report)
}

/// Shapes and costs of the graph as given, without the other stages.
pub fn cost_summary(model: &Model, settings: &Settings) -> Result<GraphCostSummary, Error> {
    let graph = &*model.graph;
    let device = device_rates(settings, model.stored.measured.as_ref())?;
    let sized = sizes::resolve(graph, settings)?;
    let scopes: Vec<String> = graph.all_nodes().map(|node| scope_of(graph, node)).collect();
    let scopes: Vec<&str> = scopes.iter().map(String::as_str).collect();
    Ok(cost::summarize(graph, &sized.inference, &scopes, device.as_ref()))
}

fn summarize(
    graph: &Graph,
    inference: &Inference,
    outline: &Outline,
    device: Option<&DeviceRates>,
) -> GraphCostSummary {
    let scopes: Vec<&str> = outline.graph.nodes.iter().map(|node| &*node.scope).collect();
    cost::summarize(graph, inference, &scopes, device)
}

fn conclude(report: &mut Report, model: &Model, sized: &sizes::SizedGraph) {
    let remarks = diagnostics::about_the_graph(model, sized, report);
    report.diagnostics.splice(0..0, remarks);
    report.diagnostics.sort_by_key(|diagnostic| diagnostic.severity);
    for diagnostic in &mut report.diagnostics {
        let node = diagnostic.node.and_then(|node| report.graph.nodes.get(node as usize));
        diagnostic.context = node.map(|node| node.name.clone());
    }
    report.findings = findings::findings(report);
}

/// The chosen preset, or else the measured device.
pub(crate) fn device_rates(
    settings: &Settings,
    measured: Option<&Measured>,
) -> Result<Option<DeviceRates>, Error> {
    let Some(id) = settings.device.as_deref().filter(|&id| id != Measurement::DEVICE_ID) else {
        return Ok(measured.and_then(|measured| measured.measurement.rates()));
    };
    let known = || tensorscope_report::presets().into_iter().map(|preset| preset.id);
    let preset =
        tensorscope_report::preset(id).ok_or_else(|| Error::unknown_name("device", id, known()))?;
    preset.rates().map(Some).ok_or_else(|| Error::NoRates(id.to_owned()))
}
