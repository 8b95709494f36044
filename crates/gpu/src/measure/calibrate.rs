//! The device's roofline, launch cost and resident capacity.
//!
//! Work starts small and grows, so that a slow adapter is never handed a long submission.

use std::time::Duration;

use tensorscope_report::{Calibration, record};

use super::figures::rounded;
use super::meter::Meter;
use super::pace::{Pace, Watcher};
use super::probes::{FLOPS_PER_GROUP, Probe};
use super::sampling::{MAX_SAMPLES, Timing};
use crate::{Gpu, GpuError};

/// A launch of this length has amortized its start and its last wave.
const ENOUGH_NS: f64 = 8e6;
const FIRST_COPY_BYTES: u64 = 4 << 20;
/// With its original, over five times the largest cache of any GPU among the presets.
const MAX_COPY_BYTES: u64 = 256 << 20;
const RESIDENCY_SIZES: [u64; 4] = [64, 256, 512, 1024];

pub async fn calibrate(gpu: &Gpu, watch: Watcher<'_>) -> Result<Calibration, GpuError> {
    let mut pace = Pace::new(Duration::MAX, watch);
    pace.begin("Calibrating the device", [0.0, 1.0]);
    Meter::new(gpu, &mut pace).await?.calibrate().await
}

impl Meter<'_, '_> {
    pub async fn calibrate(&mut self) -> Result<Calibration, GpuError> {
        let empty = Probe::empty(self.gpu).await?;
        let launch = self.time_probe(&empty, MAX_SAMPLES).await?;
        self.pace.advance(1, 4);
        let flops = self.peak_flops().await?;
        self.pace.advance(2, 4);
        let bytes = self.peak_bandwidth().await?;
        self.pace.advance(3, 4);
        // The machine may still have been busy with loading and compiling the first time.
        let launch_ns = launch.median_ns.min(self.time_probe(&empty, MAX_SAMPLES).await?.median_ns);
        Ok(record!(Calibration {
            peak_flops_per_second: rounded(flops),
            peak_bytes_per_second: rounded(bytes),
            launch_ns: rounded(launch_ns),
            timer_step_ns: self.clock.step_ns,
            uses_timestamps: self.clock.uses_timestamps(),
            resident_invocations: self.most_invocations().await?,
        }))
    }

    async fn time_probe(&mut self, probe: &Probe, max_samples: usize) -> Result<Timing, GpuError> {
        self.time(&|pass| probe.encode(pass), max_samples).await?.ok_or(GpuError::NoClock)
    }

    /// The time of `probe`: one sample, or more if it is long enough or `is_last` to be the answer.
    async fn attempt(&mut self, probe: &Probe, is_last: bool) -> Result<(Timing, bool), GpuError> {
        let first = self.time_probe(probe, 1).await?;
        if first.least_ns < ENOUGH_NS && !is_last {
            return Ok((first, false));
        }
        // One slow sample may only mean that the machine was busy.
        let timing = self.time_probe(probe, MAX_SAMPLES).await?;
        Ok((timing, is_last || timing.least_ns >= ENOUGH_NS / 2.0))
    }

    async fn peak_flops(&mut self) -> Result<f64, GpuError> {
        let mut probe = Probe::arithmetic(self.gpu).await?;
        let max_grid = self.gpu.target.max_grid.min(u16::MAX.into()) as u32;
        loop {
            let groups = probe.grid[0];
            if let (timing, true) = self.attempt(&probe, groups == max_grid).await? {
                return Ok(1e9 * (FLOPS_PER_GROUP * u64::from(groups)) as f64 / timing.least_ns);
            }
            probe.grid[0] = (groups * 4).min(max_grid);
        }
    }

    /// Only the largest copy counts, since a smaller one may stay in a cache.
    async fn peak_bandwidth(&mut self) -> Result<f64, GpuError> {
        let most = MAX_COPY_BYTES.min(self.gpu.fuse_options.max_binding_bytes);
        let (mut bytes, mut rate) = (FIRST_COPY_BYTES, None);
        loop {
            let probe = match (Probe::copy(self.gpu, bytes).await, rate) {
                (Err(GpuError::OutOfMemory), Some(rate)) => return Ok(rate),
                (probe, _) => probe?,
            };
            let (timing, is_done) = self.attempt(&probe, 2 * bytes > most).await?;
            let reached = 1e9 * (2 * bytes) as f64 / timing.least_ns;
            if is_done {
                return Ok(reached);
            }
            (bytes, rate) = (2 * bytes, Some(reached));
        }
    }

    /// T.
    async fn most_invocations(&mut self) -> Result<u64, GpuError> {
        let mut most = 0;
        for size in RESIDENCY_SIZES.map(|size| size.min(self.gpu.target.max_workgroup_size)) {
            most = most.max(size * u64::from(self.resident_groups(size as u32, 0).await?));
        }
        Ok(most)
    }
}
