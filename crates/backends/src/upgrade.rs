//! What a newer opset costs: runtimes register kernels by version, and lag behind ONNX.

use std::collections::BTreeMap;

use tensorscope_graph::{Graph, ONNX_DOMAIN};
use tensorscope_ops::Inference;
use tensorscope_report::{Diagnostic, Severity, record};

use crate::indexed::IndexedGraph;
use crate::legality::lost_since;
use crate::schema::Schemas;
use crate::selection::{ORT_CPU, built_in};

const CONSEQUENCES: [(&str, &str); 2] = [
    (ORT_CPU, "ONNX Runtime will not load the export"),
    ("ort-webgpu", "ONNX Runtime's WebGPU provider will not take those nodes"),
];

/// The kernels that `upgraded` would have had at opset `before`, and has no longer.
pub fn upgrade_losses(upgraded: &Graph, inference: &Inference, before: u32) -> Vec<Diagnostic> {
    let Some(after) = upgraded.opset().filter(|&after| after > before) else { return Vec::new() };
    let (indexed, schemas) =
        (IndexedGraph::new(upgraded, &inference.typing, inference), Schemas::default());
    let warning = |(backend, consequence): (&str, &str)| {
        let table = built_in(backend)?;
        let standard =
            indexed.signatures.iter().filter(|signature| signature.domain == ONNX_DOMAIN);
        let lost: BTreeMap<&str, u32> = standard
            .filter_map(|it| Some((it.op, lost_since(table, &schemas, it, before)?)))
            .collect();
        let last_loaded = table.other_opset(after).filter(|last| (before..after).contains(last));
        let last_good = lost.values().map(|first| first - 1).chain(last_loaded).min()?;
        let lack = match last_loaded {
            Some(_) => "takes no model".to_owned(),
            None => format!("has no kernel for {}", Vec::from_iter(lost.into_keys()).join(", ")),
        };
        Some(record!(Diagnostic {
            severity: Severity::Warning,
            code: "upgrade-loses-kernel".to_owned(),
            message: format!("At opset {after}, {backend} {lack}, so {consequence}."),
            backend: Some(backend.to_owned()),
            hint: Some(format!("Export at opset {last_good}.")),
        }))
    };
    CONSEQUENCES.into_iter().filter_map(warning).collect()
}
