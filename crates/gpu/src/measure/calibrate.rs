//! The device's roofline, launch cost and resident capacity.
//!
//! Work starts small and grows, so that a slow adapter is never handed a long submission.

use std::time::Duration;

use tensorscope_report::{Calibration, record};

use super::budget::{Budget, Watcher};
use super::figures::rounded;
use super::meter::Meter;
use super::probes::{FLOPS_PER_GROUP, Probe};
use super::sampling::{MAX_SAMPLES, Timing};
use crate::device::Gpu;
use crate::error::GpuError;

/// A launch of this length has amortized its start and its last wave.
const ENOUGH_NS: f64 = 8e6;
const FIRST_COPY_BYTES: u64 = 4 << 20;
/// With its original, over five times the largest cache of any GPU among the presets.
const MAX_COPY_BYTES: u64 = 256 << 20;
const RESIDENCY_SIZES: [u64; 4] = [64, 256, 512, 1024];

pub async fn calibrate(gpu: &Gpu, watch: Watcher<'_>) -> Result<Calibration, GpuError> {
    let mut budget = Budget::new(Duration::MAX, watch);
    budget.begin("Calibrating the device", [0.0, 1.0]);
    Meter::new(gpu, &mut budget).await?.calibrate().await
}

/// The time of a probe at one size.
struct Attempt {
    least_ns: f64,
    /// Whether the probe need not grow any further.
    is_final: bool,
}

impl Meter<'_, '_> {
    pub async fn calibrate(&mut self) -> Result<Calibration, GpuError> {
        let empty = Probe::empty(self.gpu).await?;
        let launch = self.time_probe(&empty, MAX_SAMPLES).await?;
        self.budget.advance(1, 4);
        let flops = self.peak_flops().await?;
        self.budget.advance(2, 4);
        let bytes = self.peak_bandwidth().await?;
        self.budget.advance(3, 4);
        // The machine may still have been busy with loading and compiling the first time.
        let launch_ns = launch.median_ns.min(self.time_probe(&empty, MAX_SAMPLES).await?.median_ns);
        Ok(record!(Calibration {
            peak_flops_per_second: rounded(flops),
            peak_bytes_per_second: rounded(bytes),
            launch_ns: rounded(launch_ns),
            timer_step_ns: self.clock.step_ns,
            uses_timestamps: self.clock.uses_timestamps(),
            resident_invocations: self.resident_invocations().await?,
        }))
    }

    async fn time_probe(&mut self, probe: &Probe, max_samples: usize) -> Result<Timing, GpuError> {
        self.time(&|pass| probe.encode(pass), max_samples).await?.ok_or(GpuError::NoClock)
    }

    /// One sample of `probe`, and more if it is long enough or cannot grow any further.
    async fn attempt(&mut self, probe: &Probe, is_largest: bool) -> Result<Attempt, GpuError> {
        let first = self.time_probe(probe, 1).await?;
        if first.least_ns < ENOUGH_NS && !is_largest {
            return Ok(Attempt { least_ns: first.least_ns, is_final: false });
        }
        // One slow sample may only mean that the machine was busy.
        let timing = self.time_probe(probe, MAX_SAMPLES).await?;
        let is_final = is_largest || timing.least_ns >= ENOUGH_NS / 2.0;
        Ok(Attempt { least_ns: timing.least_ns, is_final })
    }

    async fn peak_flops(&mut self) -> Result<f64, GpuError> {
        let mut probe = Probe::arithmetic(self.gpu).await?;
        let max_grid = self.gpu.target.max_grid.min(u16::MAX.into()) as u32;
        loop {
            let groups = probe.grid[0];
            let attempt = self.attempt(&probe, groups == max_grid).await?;
            if attempt.is_final {
                return Ok(1e9 * (FLOPS_PER_GROUP * u64::from(groups)) as f64 / attempt.least_ns);
            }
            probe.grid[0] = (groups * 4).min(max_grid);
        }
    }

    /// Only the largest copy counts, since a smaller one may stay in a cache.
    async fn peak_bandwidth(&mut self) -> Result<f64, GpuError> {
        let most = MAX_COPY_BYTES.min(self.gpu.fuse_options.max_binding_bytes);
        let mut bytes = FIRST_COPY_BYTES;
        let mut rate = None;
        loop {
            let probe = match (Probe::copy(self.gpu, bytes).await, rate) {
                (Err(GpuError::OutOfMemory), Some(rate)) => return Ok(rate),
                (probe, _) => probe?,
            };
            let attempt = self.attempt(&probe, 2 * bytes > most).await?;
            let reached = 1e9 * (2 * bytes) as f64 / attempt.least_ns;
            if attempt.is_final {
                return Ok(reached);
            }
            bytes *= 2;
            rate = Some(reached);
        }
    }

    /// The most invocations that the device keeps alive at once, which occupancy is a share of.
    async fn resident_invocations(&mut self) -> Result<u64, GpuError> {
        let mut most = 0;
        for size in RESIDENCY_SIZES.map(|size| size.min(self.gpu.target.max_workgroup_size)) {
            most = most.max(size * u64::from(self.resident_groups(size as u32, 0).await?));
        }
        Ok(most)
    }
}
