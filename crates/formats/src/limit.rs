//! Bounds on what a file or a link may ask for.

#[cfg(target_arch = "wasm32")]
use tensorscope_graph::limits::MAX_NODES_IN_BROWSER;
use tensorscope_graph::limits::{MAX_NESTING, MAX_NODES, MAX_RANK};
use tensorscope_graph::{DeclaredDim, DeclaredType};

/// Bytes that the structure of one graph may take once decoded. Weights are not counted.
const MAX_STRUCTURE_BYTES: u64 = 1 << 30;
/// Bytes of a file that is read whole: JSON, or a link.
pub(crate) const MAX_TEXT_BYTES: u64 = 1 << 29;

/// A bound that an input exceeds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Limit {
    #[error("the graph is over the limit of {MAX_NODES} nodes, with function calls expanded")]
    Nodes,
    #[cfg(target_arch = "wasm32")]
    #[error(
        "the graph is over the browser's limit of {MAX_NODES_IN_BROWSER} nodes, with function \
         calls expanded; the command line, `tensorscope analyze`, takes up to {MAX_NODES}"
    )]
    NodesInBrowser,
    #[error("subgraphs, functions or types are nested beyond the limit of {MAX_NESTING} levels")]
    Nesting,
    #[error("a tensor is over the rank limit of {MAX_RANK} axes")]
    Rank,
    #[error("the graph's structure is over the limit of {} MiB decoded", MAX_STRUCTURE_BYTES >> 20)]
    Structure,
    #[error("the text is over the limit of {} MiB", MAX_TEXT_BYTES >> 20)]
    Text,
}

impl Limit {
    pub(crate) fn check_nodes(count: usize) -> Result<(), Limit> {
        #[cfg(target_arch = "wasm32")]
        if count > MAX_NODES_IN_BROWSER {
            return Err(Limit::NodesInBrowser);
        }
        if count <= MAX_NODES { Ok(()) } else { Err(Limit::Nodes) }
    }

    pub(crate) fn check_nesting(depth: usize) -> Result<(), Limit> {
        if depth <= MAX_NESTING { Ok(()) } else { Err(Limit::Nesting) }
    }

    pub(crate) fn check_rank(rank: usize) -> Result<(), Limit> {
        if rank <= MAX_RANK { Ok(()) } else { Err(Limit::Rank) }
    }
}

/// Roughly what a value takes in memory, beyond its name and type.
pub(crate) const VALUE_BYTES: u64 = 96;

/// Counts decoded bytes against [`MAX_STRUCTURE_BYTES`].
#[derive(Default)]
pub(crate) struct StructureBudget(u64);

impl StructureBudget {
    #[inline]
    pub(crate) fn spend(&mut self, bytes: u64) -> Result<(), Limit> {
        self.0 = self.0.saturating_add(bytes);
        if self.0 <= MAX_STRUCTURE_BYTES { Ok(()) } else { Err(Limit::Structure) }
    }
}

/// Roughly what a declared type takes in memory.
pub(crate) fn type_bytes(declared: &DeclaredType) -> u64 {
    let dim_bytes = |dim: &_| match dim {
        DeclaredDim::Named(name) => 24 + name.len(),
        _ => 24,
    };
    let container = declared.container.as_ref().map_or(0, |container| container.encoded.len());
    (8 + container + declared.dims.iter().flatten().map(dim_bytes).sum::<usize>()) as u64
}
