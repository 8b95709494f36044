//! How much memory a run takes, and whether it fits.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Activation bytes under each strategy, for the plan of the optimized graph. Sizes are those on
/// the GPU. The graph's inputs and outputs count as activations. A step is a position in
/// [`crate::Report::planned_kernels`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct MemoryReport {
    pub weight_bytes: u64,
    pub no_reuse_bytes: u64,
    /// Under the policy of [`crate::PoolingReport`].
    pub pooled_by_shape_bytes: u64,
    /// What Tensorscope's GPU runner allocates.
    pub pooled_by_size_bytes: u64,
    /// One block, with each tensor at an aligned offset.
    pub arena_bytes: u64,
    /// The peak of live bytes, which no strategy can beat.
    pub lower_bound_bytes: u64,
    /// What that peak would be if the kernels ran in the order of the graph.
    pub graph_order_peak_bytes: u64,
    /// Whether some tensors' sizes are unknown and left out.
    pub partial: bool,
    /// Live bytes at each of the planned kernels.
    pub live_bytes: Vec<u64>,
    pub peak_step: u32,
    pub buffers: Vec<BufferLifetime>,
    pub fit: Fit,
}

impl MemoryReport {
    /// The five strategies, each with its name, from the most wasteful to the bound.
    pub fn strategies(&self) -> [(&'static str, u64); 5] {
        [
            ("No reuse", self.no_reuse_bytes),
            ("Pooled by shape", self.pooled_by_shape_bytes),
            ("Pooled by size", self.pooled_by_size_bytes),
            ("One arena", self.arena_bytes),
            ("Lower bound", self.lower_bound_bytes),
        ]
    }

    /// What is alive at `step`, largest first. Their total bytes add up to `live_bytes` there.
    pub fn alive_at(&self, step: u32) -> Vec<&BufferLifetime> {
        let is_alive = |buffer: &&BufferLifetime| {
            let handed_over = buffer.overwritten_in_place && buffer.last_step == step;
            (buffer.first_step..=buffer.last_step).contains(&step) && !handed_over
        };
        let mut alive: Vec<_> = self.buffers.iter().filter(is_alive).collect();
        alive.sort_by_key(|buffer| std::cmp::Reverse(buffer.total_bytes()));
        alive
    }
}

/// One activation, from the step that writes it to the last that reads it or any view of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct BufferLifetime {
    pub name: String,
    pub nodes: Vec<u32>,
    pub shape: Vec<u64>,
    pub bytes: u64,
    /// How many more like it are alive with it, from the iterations of a long loop that the plan
    /// does not list. Absent if there are none.
    #[serde(skip_serializing_if = "crate::is_zero")]
    pub extra_copies: u64,
    pub first_step: u32,
    pub last_step: u32,
    pub arena_offset: u64,
    /// Which of the pooled buffers holds it.
    pub pool: u32,
    /// Whether its last reader writes its own output over it.
    pub overwritten_in_place: bool,
}

impl BufferLifetime {
    /// How many tensors it stands for, itself included.
    pub fn copies(&self) -> u64 {
        self.extra_copies.saturating_add(1)
    }

    /// Of all its copies.
    pub fn total_bytes(&self) -> u64 {
        self.bytes.saturating_mul(self.copies())
    }
}

/// Whether the model fits a memory budget and WebGPU's limits on one buffer.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Fit {
    /// Weights plus pooled activations.
    pub required_bytes: u64,
    pub budget_bytes: Option<u64>,
    /// `None` without a budget, or where unknown sizes leave it open.
    pub fits_budget: Option<bool>,
    /// Largest first.
    pub violations: Vec<LimitViolation>,
    /// For each dimension, the largest value that fits with the others held.
    pub largest: Vec<LargestDimension>,
}

/// A tensor that is too large for a WebGPU limit.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct LimitViolation {
    pub tensor: String,
    pub nodes: Vec<u32>,
    pub bytes: u64,
    /// WebGPU's name for it, such as `maxBufferSize`.
    pub limit: String,
    pub limit_bytes: u64,
    /// Whether it is the measured adapter's limit rather than the default one.
    pub on_adapter: bool,
    /// Tensorscope's runner splits such a weight into pieces. It refuses such an activation.
    pub is_weight: bool,
}

/// How far one dimension can grow within the budget and the limits.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct LargestDimension {
    pub name: String,
    /// `None` if not even 1 fits.
    pub value: Option<u64>,
    /// What stops it from growing, such as `the memory budget`.
    pub limited_by: String,
    /// Whether a plan was made at `value` and fits. If not, it follows from the sizes' formulas.
    pub confirmed: bool,
}
