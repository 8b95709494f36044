//! Choosing each kernel's variant by measurement, and remembering the choice for the adapter.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use serde::{Deserialize, Serialize};
use tensorscope_graph::{DType, Scalar, Tensor};
use tensorscope_plan::{Kernel, Plan};
use tensorscope_prim::{BufferId, Source};
use tensorscope_report::{TuningTrial, record};

use crate::run::transfer::{self, word_type};
use crate::wgsl::{self, Shader, Variant, bound_reads};
use crate::{DeviceBuffer, Dispatch, Gpu, GpuError, Prepared};

/// A candidate must beat the default by this factor, so that noise does not decide.
const WORTHWHILE: f64 = 0.97;
/// Variants add in different orders. This is relative to the largest output.
const TOLERANCE: f64 = 1e-3;

/// Every sweep that has been made. The command line and the page store it between runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tunings {
    /// By the adapter's name, then by a hash of the kernel's default shader.
    adapters: BTreeMap<String, BTreeMap<String, Vec<TuningTrial>>>,
}

/// FNV-1a, which is the same in every release and on every platform.
fn key_of(default: &Shader) -> String {
    let mix = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    format!("{:016x}", default.source.bytes().fold(0xcbf2_9ce4_8422_2325, mix))
}

/// A kernel's variants, with the shader of the first.
fn candidates(gpu: &Gpu, kernel: &Kernel, plan: &Plan) -> Option<(Vec<Variant>, Shader)> {
    let variants = wgsl::variants(kernel, &gpu.target);
    let default = wgsl::shader(kernel, plan, variants.first()?, &gpu.target, false)?;
    Some((variants, default))
}

impl Tunings {
    fn trials(&self, gpu: &Gpu, default: &Shader) -> &[TuningTrial] {
        let sweeps = self.adapters.get(&gpu.adapter.name);
        sweeps.and_then(|sweeps| sweeps.get(&key_of(default))).map_or(&[], Vec::as_slice)
    }

    /// Empty if the kernel has not been tuned on this adapter.
    pub fn sweep(&self, gpu: &Gpu, kernel: &Kernel, plan: &Plan) -> &[TuningTrial] {
        candidates(gpu, kernel, plan).map_or(&[], |(_, default)| self.trials(gpu, &default))
    }

    /// A stored choice only ever picks among this release's own variants.
    pub(crate) fn shader(
        &self,
        gpu: &Gpu,
        kernel: &Kernel,
        plan: &Plan,
    ) -> Option<(Variant, Shader)> {
        let (variants, default) = candidates(gpu, kernel, plan)?;
        let chosen = self.trials(gpu, &default).iter().find(|trial| trial.chosen);
        let chosen = chosen
            .and_then(|trial| variants[1..].iter().find(|it| it.to_string() == trial.variant));
        let tuned =
            chosen.and_then(|it| Some((*it, wgsl::shader(kernel, plan, it, &gpu.target, false)?)));
        Some(tuned.unwrap_or((variants[0], default)))
    }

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
        let (kernel, plan) = (&prepared.plan.kernels[index], &prepared.plan);
        let Some((variants, default)) = candidates(gpu, kernel, plan) else { return Ok(()) };
        if variants.len() > 1 && self.trials(gpu, &default).is_empty() {
            let mut bench = Bench::new(gpu, prepared, kernel).await?;
            let mut trials = Vec::new();
            for variant in variants {
                let (time_ns, rejected) = match bench.check(variant).await? {
                    Ok(dispatch) => match time(&dispatch).await? {
                        ControlFlow::Continue(None) => {
                            (None, Some("the clock did not show it".to_owned()))
                        }
                        ControlFlow::Continue(time_ns) => (time_ns, None),
                        ControlFlow::Break(()) => return Ok(()),
                    },
                    Err(reason) => (None, Some(reason)),
                };
                trials.push(record!(TuningTrial {
                    variant: variant.to_string(),
                    time_ns,
                    rejected
                }));
            }
            choose(&mut trials);
            self.adapters
                .entry(gpu.adapter.name.clone())
                .or_default()
                .insert(key_of(&default), trials);
        }
        if let Some((variant, shader)) = self.shader(gpu, kernel, plan) {
            let buffers = prepared.bindings(kernel);
            prepared.dispatches[index] =
                Dispatch::new(gpu, &kernel.name, variant, shader, &buffers).await?;
        }
        Ok(())
    }
}

fn choose(trials: &mut [TuningTrial]) {
    let score = |(position, trial): (usize, &TuningTrial)| {
        trial.time_ns.map(|time| (position, if position == 0 { time * WORTHWHILE } else { time }))
    };
    let best = trials.iter().enumerate().filter_map(score).min_by(|a, b| a.1.total_cmp(&b.1));
    trials[best.map_or(0, |(position, _)| position)].chosen = true;
}

/// One kernel with its real weights, and with made-up activations in buffers of its own.
struct Bench<'a> {
    gpu: &'a Gpu,
    plan: &'a Plan,
    kernel: &'a Kernel,
    /// In binding order, so the output is the last.
    buffers: Vec<DeviceBuffer>,
    /// What the output holds before each check.
    blank: Tensor,
    expected: Option<Tensor>,
}

impl<'a> Bench<'a> {
    async fn new(
        gpu: &'a Gpu,
        prepared: &'a Prepared,
        kernel: &'a Kernel,
    ) -> Result<Bench<'a>, GpuError> {
        let (plan, mut buffers) = (&prepared.plan, Vec::new());
        for (seed, id) in (1..).zip(bound_reads(kernel).chain([kernel.output])) {
            if matches!(plan.buffers[&id].source, Source::Constant(_)) {
                buffers.extend(prepared.buffers[&id].iter().cloned());
                continue;
            }
            let (piece, values) = (
                [gpu.checked(|| gpu.buffer(plan.buffers[&id].bytes)).await?],
                made_up(plan, id, seed)?,
            );
            gpu.checked(|| transfer::write(gpu, &values, 32, &piece)).await??;
            buffers.extend(piece);
        }
        Ok(Bench {
            gpu,
            plan,
            kernel,
            buffers,
            blank: made_up(plan, kernel.output, 0)?,
            expected: None,
        })
    }

    /// The variant's dispatch, or why it must not be used. The first to run sets the standard.
    async fn check(&mut self, variant: Variant) -> Result<Result<Dispatch, String>, GpuError> {
        let Bench { gpu, kernel, .. } = *self;
        let Some(shader) = wgsl::shader(kernel, self.plan, &variant, &gpu.target, false) else {
            return Ok(Err("an index does not fit 32 bits".to_owned()));
        };
        let dispatch = match Dispatch::new(gpu, &kernel.name, variant, shader, &self.buffers).await
        {
            Err(GpuError::Shader { message, .. }) => {
                return Ok(Err(format!("it did not compile: {message}")));
            }
            other => other?,
        };
        let output = &self.buffers[self.buffers.len() - 1..];
        gpu.checked(|| transfer::write(gpu, &self.blank, 32, output)).await??;
        gpu.submit(|encoder| dispatch.encode(&mut encoder.begin_compute_pass(&Default::default())))
            .await?;
        let convert =
            |bytes: &[u8]| Tensor::from_bytes(self.blank.dtype(), self.blank.shape(), bytes);
        let found = gpu.read(&output[0], self.blank.bytes().len() as u64, convert).await??;
        let agrees = agree(self.expected.get_or_insert_with(|| found.clone()), &found);
        Ok(if agrees {
            Ok(dispatch)
        } else {
            Err("its output differs from the default's".to_owned())
        })
    }
}

/// Floats are sixteenths, so that sums are exact in any order and round to the same integers.
/// Integers are 0 or 1, which suit indices and masks alike.
fn made_up(plan: &Plan, id: BufferId, seed: u64) -> Result<Tensor, GpuError> {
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
    let values = |tensor: &'_ Tensor| tensor.scalars().map(Scalar::to_f64).collect::<Vec<_>>();
    let is_float = expected.dtype() == DType::F32;
    let (expected, found) = (values(expected), values(found));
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
