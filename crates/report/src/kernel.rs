//! Kernels as planned, and as measured on a GPU.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One launch of the plan. Modelled.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct PlannedKernel {
    pub name: String,
    pub nodes: Vec<u32>,
    pub flops: u64,
    pub bytes: u64,
    /// How many more launches like it a run makes, in the iterations of a long loop that the plan
    /// does not list. Absent if there are none.
    #[serde(skip_serializing_if = "crate::is_zero")]
    pub extra_launches: u64,
}

impl PlannedKernel {
    /// How many launches it stands for, itself included.
    pub fn launches(&self) -> u64 {
        self.extra_launches.saturating_add(1)
    }
}

/// One kernel launch, measured. Percentages run from 0 to 100. T is the most invocations that a
/// calibration kernel keeps alive at once on the device.
///
/// Rows come in the order of the launches. Launches of one distinct kernel share a `kernel_name`
/// and its figures, and differ in `nodes`. A figure that was not measured is `None`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct KernelOccupancyStats {
    pub kernel_name: String,
    pub workgroup_size: u32,
    pub workgroups_dispatched: u32,
    /// Invocations that can be resident at this workgroup size and workgroup memory, over T.
    pub theoretical_occupancy: Option<f32>,
    /// Mean live invocations, counted by an instrumented copy on the real grid, over T.
    pub achieved_occupancy: Option<f32>,
    /// The time that the measured roofline allows, over the measured time.
    pub efficiency_ratio: Option<f32>,
    /// Modelled bytes over measured time, over measured peak bandwidth.
    pub memory_bandwidth_utilization: Option<f32>,
    /// FLOPs per modelled byte.
    pub arithmetic_intensity: f32,
    pub workgroup_memory_bytes: u32,
    /// What caps `theoretical_occupancy`; empty if that is unknown.
    pub limiter: String,
    /// Whether the kernel is too short for `achieved_occupancy` to be trusted.
    pub occupancy_unreliable: bool,
    /// The counts behind `achieved_occupancy`.
    pub live_groups: Option<LiveGroups>,
    /// Workgroups over the workgroups that can be resident. An estimate, as the next is.
    pub waves: Option<f32>,
    /// How full the waves are, on average.
    pub wave_efficiency: Option<f32>,
    /// The share of the launched invocations' work that falls inside the tensor. Modelled.
    pub tail_efficiency: Option<f32>,
    pub nodes: Vec<u32>,
    /// Modelled.
    pub flops: u64,
    /// Modelled: each operand read once and each result written once.
    pub bytes: u64,
    /// The median; `None` if the run ended before this kernel was timed.
    pub time_ns: Option<f64>,
    /// The range of the middle half of the samples; `None` with only one sample.
    pub time_spread_ns: Option<f64>,
    pub samples: u32,
    /// The launches in each sample.
    pub repeats: u32,
    /// The calibrated roofline plus launch cost.
    pub predicted_time_ns: Option<f64>,
    /// The largest term of `predicted_time_ns`.
    pub bound: Option<Bound>,
    pub advice: Option<String>,
}

impl KernelOccupancyStats {
    /// Modelled FLOPs over measured time: the kernel's height on the roofline.
    pub fn flops_per_second(&self) -> Option<f64> {
        self.time_ns.filter(|&time| time > 0.0).map(|time| self.flops as f64 * 1e9 / time)
    }
}

/// What an instrumented copy of a kernel counted: the workgroups alive as each one started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct LiveGroups {
    pub mean: f32,
    pub peak: u32,
    /// The instrumented copy's time over the real kernel's.
    pub slowdown: Option<f32>,
}

/// What limits a kernel on the roofline.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Bound {
    Compute,
    Memory,
    /// Starting it takes longer than its work.
    Launch,
}

impl Bound {
    pub fn name(self) -> &'static str {
        match self {
            Bound::Compute => "compute",
            Bound::Memory => "memory",
            Bound::Launch => "launch",
        }
    }
}

/// What is too long to repeat in each launch's row.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct KernelDetail {
    pub kernel_name: String,
    /// Empty in a link.
    pub wgsl: String,
    /// Empty if the kernel was not tuned.
    pub tuning: Vec<TuningTrial>,
}

/// One candidate of a tuning sweep.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct TuningTrial {
    /// Its tile and workgroup sizes, in words.
    pub variant: String,
    /// `None` if it was rejected.
    pub time_ns: Option<f64>,
    /// Why it was rejected, such as a wrong output.
    pub rejected: Option<String>,
    pub chosen: bool,
}
