//! Bounds on what a file may ask for. Each is far above real use.

/// Nodes in one graph, counting those in subgraphs and function bodies.
pub const MAX_NODES: usize = 4_000_000;
/// Subgraphs and function calls inside one another.
pub const MAX_NESTING: usize = 32;
/// [`MAX_NODES`] in a browser, where a graph and its analysis must fit in wasm32's 4 GiB.
pub const MAX_NODES_IN_BROWSER: usize = 250_000;
/// Axes of one tensor, or of one loop nest.
pub const MAX_RANK: usize = 64;
/// Bytes of one tensor held in memory. wasm32 cannot allocate more than this at once.
pub const MAX_TENSOR_BYTES: u64 = if usize::BITS > 32 { 1 << 34 } else { (1 << 31) - 8 };
