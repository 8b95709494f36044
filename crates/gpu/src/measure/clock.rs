//! Timing one compute pass: with the GPU's timestamps if they work, or else with the host's clock.

use web_time::Instant;
use wgpu::{BufferUsages, ComputePass, Features};

use super::sampling::{MAX_SAMPLES, Timing, step_of};
use crate::device::Gpu;
use crate::error::GpuError;

/// Records some dispatches.
pub type Work<'a> = &'a dyn Fn(&mut ComputePass);

/// The step is sought in passes of 1, 2, 4... empty launches, until this many have shown a time.
const NONZERO_PASSES: usize = 8;
const MAX_DOUBLINGS: u32 = 13;
/// A reading of the host's clock is taken to be off by this share of an empty submission's time.
/// A sample spans a hundred such errors, and so ten empty submissions.
const HOST_NOISE_SHARE: f64 = 0.1;

pub struct Clock {
    pub step_ns: f64,
    source: Source,
}

enum Source {
    Timestamps(Timestamps),
    /// What an empty submission takes is subtracted, which gives the slope between two counts.
    Host {
        empty_ns: f64,
    },
}

impl Clock {
    /// `launch` records one launch that does nothing.
    pub async fn find(gpu: &Gpu, launch: Work<'_>) -> Result<Clock, GpuError> {
        host_span(gpu, launch, 1).await?;
        if gpu.device.features().contains(Features::TIMESTAMP_QUERY) {
            let timestamps = gpu.checked(|| Timestamps::new(gpu)).await?;
            if let Some(step_ns) = timestamps.step_ns(gpu, launch).await? {
                return Ok(Clock { step_ns, source: Source::Timestamps(timestamps) });
            }
        }
        let mut spans = Vec::new();
        for _ in 0..MAX_SAMPLES {
            spans.push(host_span(gpu, launch, 0).await?);
        }
        let empty_ns = Timing::of(spans, 1).map_or(0.0, |timing| timing.median_ns);
        Ok(Clock { step_ns: host_step_ns(), source: Source::Host { empty_ns } })
    }

    pub fn uses_timestamps(&self) -> bool {
        matches!(self.source, Source::Timestamps(_))
    }

    /// How far off one reading can be.
    pub fn uncertainty_ns(&self) -> f64 {
        match self.source {
            Source::Timestamps(_) => self.step_ns,
            Source::Host { empty_ns } => self.step_ns.max(empty_ns * HOST_NOISE_SHARE),
        }
    }

    /// The nanoseconds of one pass that does `work` `repeats` times; `None` if time ran backwards.
    pub async fn span(
        &self,
        gpu: &Gpu,
        work: Work<'_>,
        repeats: u32,
    ) -> Result<Option<f64>, GpuError> {
        Ok(match &self.source {
            Source::Timestamps(timestamps) => {
                let [start, end] = timestamps.around(gpu, work, repeats).await?;
                end.checked_sub(start).map(|ticks| ticks as f64 * timestamps.tick_ns)
            }
            Source::Host { empty_ns } => {
                Some((host_span(gpu, work, repeats).await? - empty_ns).max(0.0))
            }
        })
    }
}

struct Timestamps {
    queries: wgpu::QuerySet,
    resolved: wgpu::Buffer,
    tick_ns: f64,
}

impl Timestamps {
    const BYTES: u64 = 16;

    fn new(gpu: &Gpu) -> Timestamps {
        let ty = wgpu::QueryType::Timestamp;
        Timestamps {
            queries: gpu.device.create_query_set(&wgpu::QuerySetDescriptor {
                label: None,
                ty,
                count: 2,
            }),
            resolved: gpu.device.create_buffer(&wgpu::BufferDescriptor {
                label: None,
                size: Timestamps::BYTES,
                usage: BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC,
                mapped_at_creation: false,
            }),
            tick_ns: gpu.queue.get_timestamp_period().into(),
        }
    }

    async fn around(&self, gpu: &Gpu, work: Work<'_>, repeats: u32) -> Result<[u64; 2], GpuError> {
        let writes = wgpu::ComputePassTimestampWrites {
            query_set: &self.queries,
            beginning_of_pass_write_index: Some(0),
            end_of_pass_write_index: Some(1),
        };
        gpu.submit(|encoder| record(encoder, Some(writes), work, repeats)).await?;
        // Metal can resolve a pass's timestamps before it has written them, unless it has finished.
        gpu.submit(|encoder| encoder.resolve_query_set(&self.queries, 0..2, &self.resolved, 0))
            .await?;
        gpu.read(&self.resolved, Timestamps::BYTES, bytemuck::pod_read_unaligned).await
    }

    /// `None` if they never advance, as on some drivers that offer them.
    async fn step_ns(&self, gpu: &Gpu, launch: Work<'_>) -> Result<Option<f64>, GpuError> {
        let mut passes = Vec::new();
        for doublings in 0..=MAX_DOUBLINGS {
            passes.push(self.around(gpu, launch, 1 << doublings).await?);
            if passes.iter().filter(|[start, end]| end > start).count() == NONZERO_PASSES {
                break;
            }
        }
        Ok(step_of(&passes).map(|ticks| ticks as f64 * self.tick_ns))
    }
}

fn record(
    encoder: &mut wgpu::CommandEncoder,
    timestamp_writes: Option<wgpu::ComputePassTimestampWrites>,
    work: Work,
    repeats: u32,
) {
    let mut pass =
        encoder.begin_compute_pass(&wgpu::ComputePassDescriptor { label: None, timestamp_writes });
    (0..repeats).for_each(|_| work(&mut pass));
}

/// From submission to completion.
pub async fn host_span(gpu: &Gpu, work: Work<'_>, repeats: u32) -> Result<f64, GpuError> {
    let mut submitted = Instant::now();
    let encode = |encoder: &mut wgpu::CommandEncoder| {
        record(encoder, None, work, repeats);
        submitted = Instant::now();
    };
    gpu.submit(encode).await?;
    Ok(submitted.elapsed().as_secs_f64() * 1e9)
}

/// The least advance that the host's clock shows.
fn host_step_ns() -> f64 {
    let advance = |_| {
        let start = Instant::now();
        let mut readings = std::iter::repeat_with(|| start.elapsed()).take(10_000_000);
        readings.find(|elapsed| !elapsed.is_zero())
    };
    (0..4).filter_map(advance).min().map_or(1e6, |step| step.as_secs_f64() * 1e9)
}
