//! Choosing a kernel's variant by measurement.

use std::ops::ControlFlow;

use tensorscope_graph::{DType, Tensor};
use tensorscope_plan::{Kernel, Plan};
use tensorscope_prim::{BufferId, Source};
use tensorscope_report::{TuningTrial, record};

use crate::device::{DeviceBuffer, Gpu};
use crate::error::GpuError;
use crate::run::transfer::{self, word_type};
use crate::run::{Dispatch, Prepared};
use crate::tunings::{Candidates, Choice, Tunings};
use crate::wgsl::{self, Variant, bound_reads};

/// A candidate must beat the default by this factor, so that noise does not decide.
const WORTHWHILE: f64 = 0.97;
/// Variants add in different orders. This is relative to the largest output.
const TOLERANCE: f64 = 1e-3;

impl Tunings {
    /// Gives kernel `index` its fastest variant whose output agrees with the default's, trying them
    /// unless a sweep is remembered. `time` gives one launch's nanoseconds if it can tell them, or
    /// breaks to give the sweep up. The program's own activations are left as they are.
    pub async fn tune(
        &mut self,
        gpu: &Gpu,
        prepared: &mut Prepared,
        index: usize,
        mut time: impl AsyncFnMut(&Dispatch) -> Result<ControlFlow<(), Option<f64>>, GpuError>,
    ) -> Result<(), GpuError> {
        let plan = &prepared.plan;
        let kernel = &plan.kernels[index];
        let Some(candidates) = Candidates::of(gpu, kernel, plan) else { return Ok(()) };
        if candidates.variants.len() > 1 && self.trials(gpu, &candidates).is_empty() {
            let mut harness = Harness::new(gpu, prepared, kernel).await?;
            let mut trials = Vec::new();
            for &variant in &candidates.variants {
                let mut trial = record!(TuningTrial { variant: variant.to_string() });
                match harness.check(variant).await? {
                    Verdict::Rejected(reason) => trial.rejected = Some(reason),
                    Verdict::Correct(dispatch) => match time(&dispatch).await? {
                        ControlFlow::Continue(Some(time_ns)) => trial.time_ns = Some(time_ns),
                        ControlFlow::Continue(None) => {
                            trial.rejected = Some("the clock did not show it".to_owned());
                        }
                        ControlFlow::Break(()) => return Ok(()),
                    },
                }
                trials.push(trial);
            }
            choose(&mut trials);
            self.remember(gpu, &candidates, trials);
        }
        if let Some(Choice { variant, shader }) = self.choice(gpu, kernel, plan) {
            let buffers = prepared.bindings(kernel);
            prepared.dispatches[index] =
                Dispatch::new(gpu, &kernel.name, variant, shader, &buffers).await?;
        }
        Ok(())
    }
}

/// Marks the fastest trial. The first is the default.
fn choose(trials: &mut [TuningTrial]) {
    let mut best = 0;
    let mut time_to_beat = trials[0].time_ns.map_or(f64::INFINITY, |time| time * WORTHWHILE);
    for (position, trial) in trials.iter().enumerate().skip(1) {
        if let Some(time) = trial.time_ns.filter(|&time| time < time_to_beat) {
            best = position;
            time_to_beat = time;
        }
    }
    trials[best].chosen = true;
}

/// One kernel with its real weights, and with random activations in buffers of its own.
struct Harness<'a> {
    gpu: &'a Gpu,
    plan: &'a Plan,
    kernel: &'a Kernel,
    /// In binding order, so the output is the last.
    buffers: Vec<DeviceBuffer>,
    /// What the output holds before each check.
    initial_output: Tensor,
    /// The output of the first variant that ran.
    expected: Option<Tensor>,
}

enum Verdict {
    Correct(Dispatch),
    /// Why the variant must not be used.
    Rejected(String),
}

impl<'a> Harness<'a> {
    async fn new(
        gpu: &'a Gpu,
        prepared: &'a Prepared,
        kernel: &'a Kernel,
    ) -> Result<Harness<'a>, GpuError> {
        let plan = &prepared.plan;
        let mut buffers = Vec::new();
        for (seed, id) in (1..).zip(bound_reads(kernel).chain([kernel.output])) {
            if matches!(plan.buffers[&id].source, Source::Constant(_)) {
                buffers.extend(prepared.buffers[&id].iter().cloned());
                continue;
            }
            let pieces = [gpu.checked(|| gpu.buffer(plan.buffers[&id].bytes)).await?];
            let values = random_words(plan, id, seed)?;
            gpu.checked(|| transfer::write(gpu, &values, 32, &pieces)).await??;
            buffers.extend(pieces);
        }
        let initial_output = random_words(plan, kernel.output, 0)?;
        Ok(Harness { gpu, plan, kernel, buffers, initial_output, expected: None })
    }

    async fn check(&mut self, variant: Variant) -> Result<Verdict, GpuError> {
        let Harness { gpu, plan, kernel, .. } = *self;
        let Some(shader) = wgsl::shader(kernel, plan, &variant, &gpu.target, false) else {
            return Ok(Verdict::Rejected("an index does not fit 32 bits".to_owned()));
        };
        let compiled = Dispatch::new(gpu, &kernel.name, variant, shader, &self.buffers).await;
        if let Err(GpuError::Shader { message, .. }) = compiled {
            return Ok(Verdict::Rejected(format!("it did not compile: {message}")));
        }
        let dispatch = compiled?;
        let found = self.output_of(&dispatch).await?;
        let expected = self.expected.get_or_insert_with(|| found.clone());
        if !agree(expected, &found) {
            return Ok(Verdict::Rejected("its output differs from the default's".to_owned()));
        }
        Ok(Verdict::Correct(dispatch))
    }

    async fn output_of(&self, dispatch: &Dispatch) -> Result<Tensor, GpuError> {
        let gpu = self.gpu;
        let initial = &self.initial_output;
        let output = &self.buffers[self.buffers.len() - 1..];
        gpu.checked(|| transfer::write(gpu, initial, 32, output)).await??;
        gpu.submit(|encoder| dispatch.encode(&mut encoder.begin_compute_pass(&Default::default())))
            .await?;
        let convert = |bytes: &[u8]| Tensor::from_bytes(initial.dtype(), initial.shape(), bytes);
        Ok(gpu.read(&output[0], initial.bytes().len() as u64, convert).await??)
    }
}

/// Floats are sixteenths, so that sums are exact in any order and round to the same integers.
/// Integers are 0 or 1, which suit indices and masks alike.
fn random_words(plan: &Plan, id: BufferId, seed: u64) -> Result<Tensor, GpuError> {
    let buffer = &plan.buffers[&id];
    let mut tensor = Tensor::zeros(word_type(buffer.dtype), &buffer.shape)?;
    let mut random = fastrand::Rng::with_seed(seed);
    for word in tensor.bytes_mut().as_chunks_mut().0 {
        *word = match buffer.dtype.is_float() {
            true => (f32::from(random.i8(-15..=16)) / 16.0).to_le_bytes(),
            false => random.u32(..2).to_le_bytes(),
        };
    }
    Ok(tensor)
}

/// Integers may be one apart, since a sum that lies near a half can round either way.
fn agree(expected: &Tensor, found: &Tensor) -> bool {
    if expected == found {
        return true;
    }
    let is_float = expected.dtype() == DType::F32;
    let expected = expected.to_f64s();
    let found = found.to_f64s();
    let largest = expected.iter().filter(|x| x.is_finite()).fold(0.0, |most, x| x.abs().max(most));
    let slack = if is_float { TOLERANCE * largest } else { f64::from(largest > 1.0) };
    expected
        .iter()
        .zip(found)
        .all(|(&a, b)| a == b || (a - b).abs() <= slack || a.is_nan() && b.is_nan())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrong_element_is_noticed_and_a_rounding_error_is_not() {
        let expected = Tensor::vector(&[100.0f32, 1.0, f32::NAN]);
        assert!(agree(&expected, &Tensor::vector(&[100.001f32, 1.0, f32::NAN])));
        assert!(!agree(&expected, &Tensor::vector(&[100.0f32, 2.0, f32::NAN])));
        assert!(!agree(&expected, &Tensor::vector(&[100.0f32, f32::NAN, f32::NAN])));
        assert!(!agree(&Tensor::vector(&[0u32, 1]), &Tensor::vector(&[1u32, 1])));
    }

    #[test]
    fn the_default_stays_unless_clearly_beaten() {
        let chosen = |times: [Option<f64>; 3]| {
            let mut trials = times.map(|time_ns| record!(TuningTrial { time_ns }));
            choose(&mut trials);
            trials.map(|trial| trial.chosen)
        };
        assert_eq!(chosen([Some(100.0), Some(99.0), None]), [true, false, false]);
        assert_eq!(chosen([Some(100.0), None, Some(60.0)]), [false, false, true]);
    }
}
