//! Tensorscope's backend check: legality, partitions and fusions.
//!
//! Real runtimes are data, in `tables/`; `docs/backends.md` gives the format. Tensorscope's own
//! two backends are judged by its lowering.
//!
//! Internal to Tensorscope. The stable interface is the `tensorscope` crate.

mod diagnostics;
mod fusion;
mod indexed;
mod legality;
mod numeric;
mod own;
mod placement;
mod schema;
mod selection;
mod summary;
mod table;
mod upgrade;

use tensorscope_graph::Graph;
use tensorscope_ops::{Bindings, GraphError, Inference, infer};
use tensorscope_optimize::{OptimizeError, Target, optimize};
use tensorscope_report::{BackendSummary, Diagnostic, OptimizationConfig, Settings};

pub use own::Compiled;
pub use upgrade::upgrade_losses;

use indexed::IndexedGraph;
use selection::{Backend, select};

#[derive(Debug, thiserror::Error)]
pub enum BackendError {
    #[error("there is no backend '{id}'; did you mean '{closest}'? The backends are {}", known.join(", "))]
    Unknown { id: String, closest: String, known: Vec<String> },
    #[error("the backend table is not valid: {0}")]
    Table(String),
    #[error(transparent)]
    Graph(#[from] GraphError),
    #[error(transparent)]
    Optimize(#[from] OptimizeError),
}

/// A model, in each form that some backend starts from.
pub struct Subject<'a> {
    /// The user's graph.
    pub graph: &'a Graph,
    /// Of `graph`, under `sized`.
    pub inference: &'a Inference,
    /// What the user bound. A runtime sees every other dimension as dynamic.
    pub bound: &'a Bindings,
    /// The same with the assumed sizes, which FLOPs and bytes are counted at.
    pub sized: &'a Bindings,
    pub compiled: Compiled<'a>,
}

/// Checks the backends that `settings` names, or all of them.
pub fn check(
    subject: &Subject,
    settings: &Settings,
) -> Result<(Vec<BackendSummary>, Vec<Diagnostic>), BackendError> {
    let backends = select(settings)?;
    let given = IndexedGraph::new(subject.graph, &subject.inference.typing, subject.inference);
    let mut summaries = Vec::with_capacity(backends.len());
    let own: Vec<_> = backends.iter().filter(|backend| backend.table().is_none()).collect();
    let tables: Vec<_> = backends.iter().filter_map(Backend::table).collect();
    if !own.is_empty() {
        let Compiled { graph, inference, .. } = subject.compiled;
        let indexed = IndexedGraph::new(graph, &inference.typing, inference);
        let on_gpu = own.iter().map(|backend| matches!(backend, Backend::WebGpu));
        summaries
            .extend(on_gpu.map(|gpu| own::summarize(&given, &indexed, &subject.compiled, gpu)));
    }
    let mut doubt = None;
    if !tables.is_empty() {
        // A branch that the assumed sizes never take need not have valid shapes.
        let loaded = Loaded::new(subject, subject.bound).or_else(|cause| {
            doubt = Some(diagnostics::assumed_static(&given, &cause));
            Loaded::new(subject, subject.sized)
        })?;
        let (indexed, schemas) = (loaded.indexed(), schema::Schemas::default());
        summaries.extend(
            tables.iter().map(|table| summary::of_table(table, &given, &indexed, &schemas)),
        );
    }
    let mut remarks = diagnostics::of(&given, &summaries, !settings.backends.is_empty());
    remarks.extend(doubt);
    let narrows = summaries.iter().any(|summary| summary.backend.contains("webgpu"));
    remarks.extend(numeric::warnings(&given, narrows));
    Ok((summaries, remarks))
}

/// The graph as a runtime has it before it places nodes.
struct Loaded {
    graph: Graph,
    sized: Inference,
    /// With only the bound sizes; `None` if those are all of them.
    bound: Option<Inference>,
}

impl Loaded {
    fn new(subject: &Subject, bound: &Bindings) -> Result<Loaded, BackendError> {
        let config = OptimizationConfig::default();
        let graph = optimize(subject.graph, bound, &config, Target::RuntimeBasic)?.graph;
        let sized = infer(&graph, subject.sized)?;
        let bound = (bound != subject.sized).then(|| infer(&graph, bound)).transpose()?;
        Ok(Loaded { graph, sized, bound })
    }

    fn indexed(&self) -> IndexedGraph<'_> {
        IndexedGraph::new(
            &self.graph,
            &self.bound.as_ref().unwrap_or(&self.sized).typing,
            &self.sized,
        )
    }
}
