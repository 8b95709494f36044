//! What a report is about and how far its measurements hold, in the same words everywhere.

use tensorscope_report::{Measurement, Report, units};

/// The model's format, opset, size and producer.
pub fn model_facts(report: &Report) -> Vec<String> {
    let model = &report.model;
    let format = match model.format.as_str() {
        "tensorlogic" => "TensorLogic".to_owned(),
        "einsum" => "Einsum".to_owned(),
        other => other.to_uppercase(),
    };
    let opset = model.opsets.iter().find(|(domain, _)| domain == "ai.onnx");
    let facts = [
        Some(format),
        opset.filter(|_| model.format == "onnx").map(|(_, version)| format!("opset {version}")),
        Some(units::plural(report.cost.num_nodes, "node")),
        Some(model.producer.clone()).filter(|producer| !producer.is_empty()),
        model.weights_absent.then(|| "without weights".to_owned()),
    ];
    facts.into_iter().flatten().collect()
}

/// How the figures were taken.
pub fn method(measurement: &Measurement) -> Vec<String> {
    let timing = measurement.calibration.as_ref().map(|calibration| calibration.timing_method());
    let seeded = "Absent weights were replaced by seeded values.";
    timing.into_iter().chain(measurement.seeded_weights.then(|| seeded.to_owned())).collect()
}

/// Whatever limits their worth.
pub fn warnings(measurement: &Measurement) -> Vec<String> {
    let stopped = measurement.stopped.as_ref().map(|why| format!("The run ended early: {why}."));
    let software = "A software adapter is a CPU that imitates a GPU. Its figures show wasted \
                    work, not a GPU's speed.";
    stopped
        .into_iter()
        .chain(measurement.adapter.is_software.then(|| software.to_owned()))
        .collect()
}
