//! Timing and counting work on the device, within the budget.

use rustc_hash::FxHashMap;
use tensorscope_report::{Limiter, LiveGroups, record};

use super::budget::Budget;
use super::clock::{Clock, Work, host_span};
use super::figures::{Residency, rounded};
use super::probes::Probe;
use super::sampling::{self, Stopwatch, Timing};
use crate::device::{DeviceBuffer, Gpu};
use crate::error::GpuError;
use crate::run::{Dispatch, Prepared};

const COUNTER_BYTES: u64 = 16;
/// A grid that is this many times the peak of its live workgroups has filled the device.
const OVERSUBSCRIPTION: u32 = 4;
const FIRST_RESIDENCY_GRID: u32 = 256;
/// Two counts that are closer than this are taken to have the same cause.
const SAME_RESIDENCY: f64 = 0.9;

/// The live workgroups of one instrumented launch.
struct Counts {
    peak: u32,
    /// Of what each workgroup saw as it started.
    sum: u64,
}

pub struct Meter<'a, 'w> {
    pub gpu: &'a Gpu,
    pub clock: Clock,
    pub budget: &'a mut Budget<'w>,
    counters: DeviceBuffer,
    /// The workgroups that can be resident, by workgroup size and workgroup memory.
    resident: FxHashMap<(u32, u32), u32>,
}

impl<'a, 'w> Meter<'a, 'w> {
    pub async fn new(gpu: &'a Gpu, budget: &'a mut Budget<'w>) -> Result<Meter<'a, 'w>, GpuError> {
        budget.check()?;
        let empty = Probe::empty(gpu).await?;
        let clock = Clock::find(gpu, &|pass| empty.encode(pass)).await?;
        let counters = gpu.checked(|| gpu.buffer(COUNTER_BYTES)).await?;
        Ok(Meter { gpu, clock, budget, counters, resident: FxHashMap::default() })
    }

    /// Does `work` once, untimed.
    pub async fn launch(&mut self, work: Work<'_>) -> Result<(), GpuError> {
        self.budget.check()?;
        host_span(self.gpu, work, 1).await.map(drop)
    }

    /// A first launch goes untimed, since a driver may finish compiling during it.
    pub async fn time(
        &mut self,
        work: Work<'_>,
        max_samples: usize,
    ) -> Result<Option<Timing>, GpuError> {
        self.launch(work).await?;
        self.time_warm(&[work], None, max_samples).await
    }

    /// Each of `parts` is a submission. Each sample starts from the inputs of `program`, if given.
    pub async fn time_warm(
        &mut self,
        parts: &[Work<'_>],
        program: Option<&Prepared>,
        max_samples: usize,
    ) -> Result<Option<Timing>, GpuError> {
        sampling::time(&mut Timed { meter: self, parts, program }, max_samples).await
    }

    /// Counts the live workgroups of one of the program's kernels, which takes `time_ns` uncounted.
    pub async fn live_groups(
        &mut self,
        program: &Prepared,
        index: usize,
        time_ns: Option<f64>,
    ) -> Result<LiveGroups, GpuError> {
        let copy: Dispatch = program.instrumented(self.gpu, index, &self.counters).await?;
        let work: Work = &|pass| copy.encode(pass);
        let timing = self.time(work, 3).await?;
        let Counts { peak, sum } = self.count(work).await?;
        let [x, y] = copy.shader.grid.map(f64::from);
        let slowdown =
            timing.zip(time_ns).map(|(counted, time)| rounded(counted.median_ns / time) as f32);
        Ok(record!(LiveGroups { mean: rounded(sum as f64 / (x * y)) as f32, peak, slowdown }))
    }

    async fn count(&mut self, work: Work<'_>) -> Result<Counts, GpuError> {
        self.gpu.submit(|encoder| encoder.clear_buffer(&self.counters, 0, None)).await?;
        self.launch(work).await?;
        let words = self.gpu.read(&self.counters, COUNTER_BYTES, bytemuck::pod_read_unaligned);
        let [_, peak, low, high]: [u32; 4] = words.await?;
        Ok(Counts { peak, sum: u64::from(high) << 32 | u64::from(low) })
    }

    /// The most workgroups of this kind that the device keeps alive at once.
    pub async fn resident_groups(&mut self, size: u32, memory_bytes: u32) -> Result<u32, GpuError> {
        if let Some(&groups) = self.resident.get(&(size, memory_bytes)) {
            return Ok(groups);
        }
        let mut probe = Probe::residency(self.gpu, size, memory_bytes, &self.counters).await?;
        let max_grid = self.gpu.target.max_grid.min(u16::MAX.into()) as u32;
        let mut most = 1;
        probe.grid[0] = FIRST_RESIDENCY_GRID;
        loop {
            most = most.max(self.count(&|pass| probe.encode(pass)).await?.peak);
            if most.saturating_mul(OVERSUBSCRIPTION) <= probe.grid[0] || probe.grid[0] >= max_grid {
                self.resident.insert((size, memory_bytes), most);
                return Ok(most);
            }
            probe.grid[0] = (probe.grid[0] * OVERSUBSCRIPTION).min(max_grid);
        }
    }

    /// The limiter is found by taking the workgroup memory away. `resident_invocations` is the most
    /// that the device keeps alive at any workgroup size.
    pub async fn residency(
        &mut self,
        size: u32,
        memory_bytes: u32,
        resident_invocations: u64,
    ) -> Result<Residency, GpuError> {
        let groups = self.resident_groups(size, memory_bytes).await?;
        let without_memory = f64::from(self.resident_groups(size, 0).await?);
        let limiter = if f64::from(groups) < SAME_RESIDENCY * without_memory {
            Limiter::WorkgroupMemory
        } else if without_memory * f64::from(size) < SAME_RESIDENCY * resident_invocations as f64 {
            Limiter::WorkgroupSlots
        } else {
            Limiter::InvocationSlots
        };
        Ok(Residency { groups, limiter })
    }
}

struct Timed<'t, 'a, 'w> {
    meter: &'t mut Meter<'a, 'w>,
    parts: &'t [Work<'t>],
    program: Option<&'t Prepared>,
}

impl Stopwatch for Timed<'_, '_, '_> {
    type Error = GpuError;

    fn step_ns(&self) -> f64 {
        self.meter.clock.uncertainty_ns()
    }

    async fn span(&mut self, repeats: u32) -> Result<Option<f64>, GpuError> {
        let Meter { gpu, clock, budget, .. } = self.meter;
        if let Some(program) = self.program {
            program.write_inputs(gpu).await?;
        }
        let mut total = Some(0.0);
        for work in self.parts {
            budget.check()?;
            total = total.zip(clock.span(gpu, work, repeats).await?).map(|(sum, span)| sum + span);
        }
        Ok(total)
    }

    fn has_time_for(&self, span_ns: f64) -> bool {
        self.meter.budget.has_time_for(span_ns)
    }
}
