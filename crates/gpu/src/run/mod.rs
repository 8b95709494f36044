//! Running a graph on the device.

mod limits;
mod prepared;
pub(crate) mod transfer;

pub(crate) use limits::label;
pub(crate) use prepared::MAX_SUBMISSION_NS;
pub use prepared::{Dispatch, Prepared};

use std::ops::ControlFlow;

use rustc_hash::FxHashMap;
use tensorscope_graph::{Constant, Graph, Tensor};
use tensorscope_ops::{Segment, Stepper, Weights, check_inputs};
use tensorscope_plan::{FuseOptions, Plan, PlanBuffer, Schedule, fuse};
use tensorscope_prim::{BufferId, Program, Source};

use crate::{DeviceBuffer, Gpu, GpuError, Tunings, wgsl};

/// Weights wait in staging memory until a submission, so one is made after this many bytes.
const STAGING_BYTES: u64 = 64 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Uploading,
    Compiling,
    Running,
}

/// Counts weights or kernels, within one program of a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    pub phase: Phase,
    pub done: usize,
    pub total: usize,
}

/// Hears of progress, and may cancel.
pub type Observer<'a> = &'a mut dyn FnMut(Progress) -> ControlFlow<()>;

fn report(observe: Observer, phase: Phase, done: usize, total: usize) -> Result<(), GpuError> {
    observe(Progress { phase, done, total }).continue_value().ok_or(GpuError::Cancelled)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RunOptions {
    pub fusion: bool,
    /// Whether kernels may be reordered to lower the peak of memory.
    pub reorder: bool,
}

impl Default for RunOptions {
    fn default() -> RunOptions {
        RunOptions { fusion: true, reorder: true }
    }
}

/// `inputs` and the result follow the order of the graph's inputs and outputs.
pub async fn run(gpu: &Gpu, graph: &Graph, inputs: &[Tensor]) -> Result<Vec<Tensor>, GpuError> {
    let run = Run::new(gpu, graph, inputs, RunOptions::default())?;
    run.finish(&Tunings::default(), &mut |_| ControlFlow::Continue(())).await
}

/// A run, one program at a time: [`Run::prepare`], [`Prepared::execute`], [`Run::collect`], and
/// again until that gives the outputs. There are several where a shape or branch depends on data.
pub struct Run<'a> {
    gpu: &'a Gpu,
    graph: &'a Graph,
    inputs: &'a [Tensor],
    options: RunOptions,
    stepper: Stepper<'a>,
    weights: Weights,
    /// By the constant's identity, which the clone keeps from being reused.
    uploaded: FxHashMap<usize, (Constant, Vec<DeviceBuffer>)>,
    /// The last program's results: on the device, or reshapes of what the host holds.
    earlier: FxHashMap<BufferId, Vec<DeviceBuffer>>,
    earlier_on_host: FxHashMap<BufferId, Source>,
    /// What to read after the current program, with the shapes, and whether the run ends there.
    wanted: Vec<(BufferId, Vec<u64>)>,
    is_last: bool,
}

impl<'a> Run<'a> {
    pub fn new(
        gpu: &'a Gpu,
        graph: &'a Graph,
        inputs: &'a [Tensor],
        options: RunOptions,
    ) -> Result<Run<'a>, GpuError> {
        check_inputs(graph, inputs)?;
        let shapes: Vec<Vec<u64>> = inputs.iter().map(|input| input.shape().to_vec()).collect();
        let stepper = Stepper::new(graph, &shapes)?;
        let (weights, uploaded, earlier, earlier_on_host, wanted) = Default::default();
        Ok(Run {
            gpu,
            graph,
            inputs,
            options,
            stepper,
            weights,
            uploaded,
            earlier,
            earlier_on_host,
            wanted,
            is_last: false,
        })
    }

    /// Runs all that is left, and gives the graph's outputs.
    pub async fn finish(
        mut self,
        tunings: &Tunings,
        observe: Observer<'_>,
    ) -> Result<Vec<Tensor>, GpuError> {
        loop {
            let prepared = self.prepare(tunings, observe).await?;
            prepared.execute(self.gpu, observe).await?;
            if let Some(outputs) = self.collect(&prepared).await? {
                return Ok(outputs);
            }
        }
    }

    /// Plans the next program, uploads its weights, and compiles the variants that `tunings` chose.
    pub async fn prepare(
        &mut self,
        tunings: &Tunings,
        observe: Observer<'_>,
    ) -> Result<Prepared, GpuError> {
        let (gpu, program) = (self.gpu, self.next_program()?);
        let mut plan =
            fuse(&program, &FuseOptions { fusion: self.options.fusion, ..gpu.fuse_options });
        drop(program);
        limits::check(gpu, self.graph, &plan)?;
        let schedule = Schedule::new(&mut plan, self.options.reorder);
        let mut prepared = self.allocate(plan, &schedule, observe).await?;
        for (done, kernel) in prepared.plan.kernels.iter().enumerate() {
            report(observe, Phase::Compiling, done, prepared.plan.kernels.len())?;
            let chosen = tunings.shader(gpu, kernel, &prepared.plan);
            let too_wide =
                || limits::unsupported(self.graph, kernel, "an index does not fit 32 bits");
            let (variant, shader): (wgsl::Variant, _) = chosen.ok_or_else(too_wide)?;
            let buffers = prepared.bindings(kernel);
            prepared
                .dispatches
                .push(Dispatch::new(gpu, &kernel.name, variant, shader, &buffers).await?);
        }
        Ok(prepared)
    }

    /// Whether the run ends with the program that was last prepared.
    pub fn is_last(&self) -> bool {
        self.is_last
    }

    fn next_program(&mut self) -> Result<Program, GpuError> {
        let (mut program, wanted, is_last) = match self.stepper.advance()? {
            Segment::Pause { program, wanted } => (program, vec![wanted], false),
            Segment::Finish { program, outputs } => (program, outputs, true),
        };
        for (id, source) in self.earlier_on_host.iter() {
            program.buffers.entry(*id).and_modify(|buffer| buffer.source = source.clone());
        }
        self.wanted =
            wanted.into_iter().map(|id| (id, program.buffers[&id].shape.clone())).collect();
        self.is_last = is_last;
        Ok(program)
    }

    async fn allocate(
        &mut self,
        plan: Plan,
        schedule: &Schedule,
        observe: Observer<'_>,
    ) -> Result<Prepared, GpuError> {
        let (gpu, sizes) = (self.gpu, schedule.pool_sizes());
        let mut read: Vec<BufferId> =
            plan.kernels.iter().flat_map(|kernel| kernel.reads.clone()).collect();
        read.sort_unstable();
        read.dedup();
        // An input that only passes through may be larger than any buffer can be.
        let allocate = |&bytes: &u64| gpu.buffer(bytes.min(gpu.fuse_options.max_binding_bytes));
        let pools: Vec<DeviceBuffer> = gpu.checked(|| sizes.iter().map(allocate).collect()).await?;
        let (mut buffers, mut inputs, mut weights) =
            (std::mem::take(&mut self.earlier), Vec::new(), Vec::new());
        for (&id, buffer) in &plan.buffers {
            buffers.extend(schedule.pool_of(id).map(|pool| (id, vec![pools[pool].clone()])));
            match &buffer.source {
                _ if read.binary_search(&id).is_err() => {}
                Source::Input(position) => inputs.push((id, self.inputs[*position].clone())),
                Source::Constant(constant) => weights.push((id, constant, buffer)),
                Source::Computed | Source::Earlier => {}
            }
        }
        let mut staged = 0;
        for (done, &(id, constant, buffer)) in weights.iter().enumerate() {
            report(observe, Phase::Uploading, done, weights.len())?;
            buffers.insert(id, self.upload(constant, buffer).await?);
            staged += buffer.bytes;
            if staged > STAGING_BYTES {
                gpu.submit(|_| staged = 0).await?;
            }
        }
        let pooled_bytes = pools.iter().map(|pool| pool.size()).sum();
        Ok(Prepared { plan, dispatches: Vec::new(), pooled_bytes, buffers, inputs })
    }

    async fn upload(
        &mut self,
        constant: &Constant,
        buffer: &PlanBuffer,
    ) -> Result<Vec<DeviceBuffer>, GpuError> {
        if let Some((_, pieces)) = self.uploaded.get(&constant.identity()) {
            return Ok(pieces.clone());
        }
        let (gpu, tensor) = (self.gpu, self.weights.get(constant)?);
        let size = if buffer.pieces > 1 { gpu.target.piece_bytes } else { buffer.bytes };
        let fill = || {
            let piece = |number: u64| gpu.buffer(size.min(buffer.bytes - number * size));
            let pieces: Vec<DeviceBuffer> = (0..buffer.pieces).map(piece).collect();
            transfer::write(gpu, &tensor, buffer.element_bits, &pieces).map(|()| pieces)
        };
        let pieces = gpu.checked(fill).await??;
        // A loop makes new literals on every turn.
        if constant.literal().is_none() {
            self.uploaded.insert(constant.identity(), (constant.clone(), pieces.clone()));
        }
        Ok(pieces)
    }

    /// Reads back what `prepared` has computed. Gives the graph's outputs if the run ends here.
    pub async fn collect(&mut self, prepared: &Prepared) -> Result<Option<Vec<Tensor>>, GpuError> {
        let (plan, mut values) = (&prepared.plan, Vec::new());
        for (id, shape) in &self.wanted {
            let tensor = match &plan.buffers[&plan.results[id]].source {
                Source::Input(position) => self.inputs[*position].clone(),
                Source::Constant(constant) => self.weights.get(constant)?,
                Source::Computed | Source::Earlier => {
                    prepared.read(self.gpu, plan.results[id]).await?
                }
            };
            values.push(tensor.reinterpret(tensor.dtype(), shape)?);
        }
        if self.is_last {
            return Ok(Some(values));
        }
        values.iter().for_each(|value| self.stepper.provide(value));
        self.earlier_on_host.clear();
        for (&id, storage) in &plan.results {
            match &plan.buffers[storage].source {
                Source::Computed | Source::Earlier => {
                    self.earlier
                        .extend(prepared.buffers.get(storage).map(|pieces| (id, pieces.clone())));
                }
                source => _ = self.earlier_on_host.insert(id, source.clone()),
            }
        }
        Ok(None)
    }
}
