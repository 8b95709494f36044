//! Whether a graph runs on a backend, and how well.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What one runtime or accelerator would make of the graph.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct BackendSummary {
    /// Its id, such as `ort-webgpu`.
    pub backend: String,
    pub title: String,
    /// `None` where there are no operator rules for the backend.
    pub legality: Option<Legality>,
    /// Nodes that the backend's fusions produce.
    pub fused_ops: u64,
    /// The length of `missed`.
    pub missed_fusions: u64,
    pub missed: Vec<MissedFusion>,
    /// `fused_ops` by pattern. `None` where the backend's fusions are not known, which makes
    /// the two counts above meaningless.
    pub fusions: Option<Vec<FusionCount>>,
    /// Most nodes first.
    pub refusals: Vec<Refusal>,
    /// Conditions that could not be checked.
    pub caveats: Vec<Refusal>,
    /// `None` where `legality` is.
    pub placement: Option<Placement>,
    /// One row for each operator type that the backend would see.
    pub operators: Vec<OperatorSupport>,
    /// Whether it is Tensorscope's own runner, which is judged without a table.
    pub is_own: bool,
    /// Where the table came from, with versions.
    pub sources: Vec<String>,
    /// How the table was checked against the real runtime; `None` if it was not.
    pub validation: Option<String>,
    /// What the table does not cover.
    pub notes: Vec<String>,
}

impl BackendSummary {
    pub fn readiness(&self) -> Readiness {
        match self.legality {
            None => Readiness::Unknown,
            Some(_) if self.refusals.iter().any(|refusal| refusal.fatal) => Readiness::Blocked,
            Some(legality) if !legality.compile_ready => Readiness::FallsBack,
            Some(_) if !self.caveats.is_empty() => Readiness::Unconfirmed,
            Some(_) => Readiness::Ready,
        }
    }

    /// The user's nodes that are refused, in order, each once.
    pub fn refused_nodes(&self) -> Vec<u32> {
        let mut nodes: Vec<u32> = self.refusals.iter().flat_map(|r| &r.nodes).copied().collect();
        nodes.sort_unstable();
        nodes.dedup();
        nodes
    }
}

/// A [`BackendSummary`] in a word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Readiness {
    Ready,
    /// Nothing is refused, but some condition could not be checked.
    Unconfirmed,
    /// Some nodes run on the CPU instead.
    FallsBack,
    /// Some node cannot run at all.
    Blocked,
    /// There are no operator rules.
    Unknown,
}

impl fmt::Display for Readiness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Readiness::Ready => "ready",
            Readiness::Unconfirmed => "ready, with caveats",
            Readiness::FallsBack => "falls back to the CPU",
            Readiness::Blocked => "blocked",
            Readiness::Unknown => "legality not available",
        })
    }
}

/// Counts of distinct operator kinds, each in the first class that fits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Legality {
    /// Whether nothing unsupported is left after rewriting.
    pub compile_ready: bool,
    /// Run through a portable expansion into other operators.
    pub common_ir_kinds: u64,
    pub unsupported_kinds: u64,
    /// Gone after rewriting.
    pub rewritten_kinds: u64,
    pub native_kinds: u64,
}

/// Nodes that share one reason.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Refusal {
    pub op: String,
    pub nodes: Vec<u32>,
    pub reason: String,
    pub fix: Option<String>,
    /// Whether no CPU fallback takes the nodes either, so that the model does not run.
    pub fatal: bool,
}

/// How often one of a backend's patterns applies.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct FusionCount {
    pub pattern: String,
    pub count: u64,
}

/// Nodes that form one of the backend's patterns, yet stay apart.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct MissedFusion {
    pub pattern: String,
    pub nodes: Vec<u32>,
    pub reason: String,
    /// Bytes written and read again for want of the fusion.
    pub bytes: Option<u64>,
}

/// How the graph divides between the accelerator and the CPU.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Placement {
    /// Pieces that the accelerator runs without waiting for the CPU.
    pub partitions: u64,
    /// From 0 to 1, leaving out `host_nodes`.
    pub node_share: f64,
    /// From 0 to 1; `None` if the graph has no known FLOPs.
    pub flop_share: Option<f64>,
    /// The sum of the known bytes in `boundaries`.
    pub boundary_bytes: u64,
    /// One for each partition that exchanges a tensor with nodes on the CPU.
    pub boundaries: Vec<Boundary>,
    /// Shape arithmetic that stays on the host by design.
    pub host_nodes: Vec<u32>,
}

/// The copies around one partition. The graph's own inputs and outputs are not counted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Boundary {
    /// Counted from 0, in the order that the partitions start.
    pub partition: u64,
    /// The partition's first node.
    pub node: Option<u32>,
    /// From the CPU; `None` if a size is unknown.
    pub bytes_in: Option<u64>,
    /// To the CPU; `None` if a size is unknown.
    pub bytes_out: Option<u64>,
}

/// A cell of the operator-by-backend matrix. It counts the nodes that the backend would see.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct OperatorSupport {
    pub op: String,
    pub nodes: u64,
    pub refused: u64,
    pub with_caveats: u64,
}
