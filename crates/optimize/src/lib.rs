//! Tensorscope's optimizer: named rewrites of a graph.
//!
//! A [`Rule`] looks at one node and returns a patch or its reason for declining. The driver offers
//! it nodes from a worklist, and the editor checks each patch's types before applying it. No rule
//! reads a weight: arithmetic on weights becomes a recipe that is computed on export.
//!
//! Internal to Tensorscope. The stable interface is the `tensorscope` crate.

mod driver;
mod editor;
mod inline;
mod kinds;
mod patch;
mod rule;
mod rules;
mod schedule;
#[cfg(test)]
mod tests;
mod upgrade;
mod verify;
mod view;

use tensorscope_graph::Graph;
use tensorscope_ops::{Bindings, GraphError};
use tensorscope_report::{CompilationStats, OptimizationConfig};

pub use rule::{Pass, Rule};
pub use rules::rules;
pub use tensorscope_backends::Target;
pub use verify::{VerifyError, verify};

/// The newest version of the default domain that a graph can be upgraded to.
const NEWEST_OPSET: u32 = 29;

#[derive(Clone, Debug)]
pub struct Optimized {
    pub graph: Graph,
    pub stats: CompilationStats,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum OptimizeError {
    #[error(transparent)]
    Graph(#[from] GraphError),
    #[error("there is no pass or rule named '{name}'; the names are {}", valid.join(", "))]
    UnknownRule { name: String, valid: Vec<&'static str> },
    #[error("opset {wanted} is out of reach: this graph can have {current} to {NEWEST_OPSET}")]
    Opset { wanted: u32, current: u32 },
    #[error("node '{label}' ({op}) cannot be upgraded to opset {opset}: {reason}")]
    Upgrade { label: String, op: String, opset: u32, reason: String },
}

/// Bound dimensions become fixed in the result; the others stay symbolic.
pub fn optimize(
    graph: &Graph,
    bindings: &Bindings,
    config: &OptimizationConfig,
    target: Target,
) -> Result<Optimized, OptimizeError> {
    driver::Job::new(graph, bindings, config, target)?.run(usize::MAX)
}
