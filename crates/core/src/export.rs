//! The optimized model that the user takes away, and checking it.

use tensorscope_backends::upgrade_losses;
use tensorscope_graph::Graph;
use tensorscope_ops::{Bindings, infer};
use tensorscope_optimize::{Optimized, Target, optimize};
use tensorscope_report::{Diagnostic, Settings, Verification};

use crate::{Error, Model, sizes};

/// Dimensions that the user has not bound stay symbolic.
pub fn optimized_for_export(model: &Model, settings: &Settings) -> Result<Optimized, Error> {
    let bindings = sizes::given(&model.graph, settings)?;
    Ok(optimize(&model.graph, &bindings, &settings.optimization, Target::Export)?)
}

/// Checks the graph that [`optimized_for_export`] gives. Open dimensions take their assumed values.
pub fn verify(model: &Model, settings: &Settings) -> Result<Verification, Error> {
    let (graph, config) = (&*model.graph, &settings.optimization);
    let (bound, sized) = (sizes::given(graph, settings)?, sizes::definite(graph, settings)?);
    Ok(tensorscope_optimize::verify(graph, &bound, config, Target::Export, &sized.bindings)?)
}

/// What `exported` loses by a newer opset than the model's.
pub fn export_warnings(model: &Model, exported: &Graph) -> Result<Vec<Diagnostic>, Error> {
    let before = model.graph.opset().filter(|&before| exported.opset() != Some(before));
    let Some(before) = before else { return Ok(Vec::new()) };
    Ok(upgrade_losses(exported, &infer(exported, &Bindings::default())?, before))
}
