//! One program on the device, ready to be run any number of times.

use std::rc::Rc;

use rustc_hash::FxHashMap;
use tensorscope_graph::Tensor;
use tensorscope_plan::{Kernel, Plan};
use tensorscope_prim::BufferId;
use web_time::Instant;

use super::progress::{Observer, Phase, report};
use super::transfer;
use crate::device::{DeviceBuffer, Gpu, Pipeline};
use crate::error::GpuError;
use crate::wgsl::{self, Shader, Variant, bound_reads};

/// Longer submissions make the page unresponsive and risk the system's watchdog.
pub(crate) const MAX_SUBMISSION_NS: f64 = 100e6;
/// FLOPs and bytes in the first submission. Later ones follow the rate that the device shows.
const FIRST_SOFTWARE_BUDGET: f64 = 1e8;
const FIRST_HARDWARE_BUDGET: f64 = 1e10;
const MAX_GROWTH: f64 = 4.0;
const MAX_DISPATCHES: usize = 2048;

/// One kernel, compiled and bound.
#[derive(Clone)]
pub struct Dispatch {
    pub variant: Variant,
    pub shader: Rc<Shader>,
    pipeline: Pipeline,
    bind_group: wgpu::BindGroup,
}

impl Dispatch {
    /// `buffers` are in binding order.
    pub(crate) async fn new(
        gpu: &Gpu,
        name: &str,
        variant: Variant,
        shader: Shader,
        buffers: &[DeviceBuffer],
    ) -> Result<Dispatch, GpuError> {
        let writes = buffers.len() as u32 - shader.reads;
        let pipeline = gpu.pipeline(name, &shader.source, shader.reads, writes).await?;
        let bind_group = gpu.checked(|| gpu.bind(&pipeline, buffers)).await?;
        Ok(Dispatch { variant, shader: Rc::new(shader), pipeline, bind_group })
    }

    pub fn encode(&self, pass: &mut wgpu::ComputePass) {
        pass.set_pipeline(&self.pipeline.pipeline);
        pass.set_bind_group(0, &self.bind_group, &[]);
        pass.dispatch_workgroups(self.shader.grid[0], self.shader.grid[1], 1);
    }
}

pub struct Prepared {
    pub plan: Plan,
    /// One for each of the plan's kernels.
    pub dispatches: Vec<Dispatch>,
    /// What was allocated for inputs and activations.
    pub pooled_bytes: u64,
    /// The pieces of every buffer that is not empty.
    pub(crate) buffers: FxHashMap<BufferId, Vec<DeviceBuffer>>,
    pub(crate) inputs: Vec<(BufferId, Tensor)>,
}

impl Prepared {
    /// Runs it from its inputs, in short submissions.
    pub async fn execute(&self, gpu: &Gpu, observe: Observer<'_>) -> Result<(), GpuError> {
        self.write_inputs(gpu).await?;
        let mut budget =
            if gpu.adapter.is_software { FIRST_SOFTWARE_BUDGET } else { FIRST_HARDWARE_BUDGET };
        let total = self.dispatches.len();
        let mut done = 0;
        while done < total {
            report(observe, Phase::Running, done, total)?;
            let Batch { count, cost } = Batch::within(&self.plan.kernels[done..], budget);
            let started = Instant::now();
            gpu.submit(|encoder| {
                let mut pass = encoder.begin_compute_pass(&Default::default());
                self.dispatches[done..done + count].iter().for_each(|it| it.encode(&mut pass));
            })
            .await?;
            let elapsed_ns = (started.elapsed().as_secs_f64() * 1e9).max(1e3);
            let affordable = cost * MAX_SUBMISSION_NS / elapsed_ns;
            budget = affordable.min(budget * MAX_GROWTH);
            done += count;
        }
        Ok(())
    }

    /// Inputs share buffers with activations, so each run of the dispatches must start with this.
    pub async fn write_inputs(&self, gpu: &Gpu) -> Result<(), GpuError> {
        let write =
            |(id, tensor): &(BufferId, Tensor)| transfer::write(gpu, tensor, 32, &self.buffers[id]);
        Ok(gpu.checked(|| self.inputs.iter().try_for_each(write)).await??)
    }

    /// What a buffer of the plan holds now, unless it is a weight.
    pub async fn read(&self, gpu: &Gpu, id: BufferId) -> Result<Tensor, GpuError> {
        let buffer = &self.plan.buffers[&id];
        let Some([piece]) = self.buffers.get(&id).map(Vec::as_slice) else {
            return Ok(Tensor::zeros(buffer.dtype, &buffer.shape)?);
        };
        let convert = |bytes: &[u8]| transfer::from_words(bytes, buffer.dtype, &buffer.shape);
        Ok(gpu.read(piece, 4 * buffer.element_count(), convert).await??)
    }

    /// A copy of a dispatch that counts live workgroups in `counters`: see [`wgsl::shader`].
    pub async fn instrumented(
        &self,
        gpu: &Gpu,
        index: usize,
        counters: &DeviceBuffer,
    ) -> Result<Dispatch, GpuError> {
        let kernel = &self.plan.kernels[index];
        let variant = self.dispatches[index].variant;
        let shader = wgsl::shader(kernel, &self.plan, &variant, &gpu.target, true);
        let shader =
            shader.ok_or_else(|| GpuError::Refused(format!("{} has no shader", kernel.name)))?;
        let mut buffers = self.bindings(kernel);
        buffers.push(counters.clone());
        Dispatch::new(gpu, &kernel.name, variant, shader, &buffers).await
    }

    pub(crate) fn bindings(&self, kernel: &Kernel) -> Vec<DeviceBuffer> {
        let ids = bound_reads(kernel).chain([kernel.output]);
        ids.flat_map(|id| self.buffers[&id].iter().cloned()).collect()
    }
}

/// The kernels of one submission.
struct Batch {
    count: usize,
    /// FLOPs and bytes.
    cost: f64,
}

impl Batch {
    /// As many of the first kernels as fit `budget`, and one at least.
    fn within(kernels: &[Kernel], budget: f64) -> Batch {
        let mut batch = Batch { count: 0, cost: 0.0 };
        for kernel in kernels.iter().take(MAX_DISPATCHES) {
            let cost = kernel.flops() as f64 + kernel.bytes as f64;
            if batch.count > 0 && batch.cost + cost > budget {
                break;
            }
            batch.count += 1;
            batch.cost += cost;
        }
        batch
    }
}
