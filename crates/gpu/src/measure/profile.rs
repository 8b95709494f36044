//! Profiling a graph: tuning, then each distinct kernel's time, the whole graph's, and occupancy.
//!
//! The later a figure comes in that list, the sooner a short budget gives it up.

use std::ops::{ControlFlow, Range};
use std::time::Duration;

use rustc_hash::FxHashMap;
use tensorscope_graph::{Graph, Tensor};
use tensorscope_report::{Calibration, units};

use super::budget::{Budget, Watcher};
use super::clock::Work;
use super::figures::rounded;
use super::meter::Meter;
use super::results::{Profile, Results};
use super::sampling::MAX_SAMPLES;

use crate::device::Gpu;
use crate::error::GpuError;
use crate::run::{Dispatch, MAX_SUBMISSION_NS, Prepared, Run, RunOptions};
use crate::tunings::Tunings;

/// What each stage may spend, as a part of the time that is left as it starts.
const CALIBRATION_PART: f64 = 0.25;
const TUNING_PART: f64 = 0.3;
const KERNEL_PART: f64 = 0.4;
const GRAPH_PART: f64 = 0.3;
const OCCUPANCY_PART: f64 = 0.95;
/// A program that is not the last spends only this much of those parts.
const EARLY_PROGRAM_PART: f64 = 0.25;
/// A kernel with less of the predicted time than this is not worth tuning.
const MIN_TUNED_SHARE: f64 = 0.01;
const TUNING_SAMPLES: usize = 3;

#[derive(Clone, Debug)]
pub struct ProfileOptions {
    /// For everything, compiling and calibrating included. One launch cannot be interrupted.
    pub budget: Duration,
    /// Whether to try other variants of the costliest kernels. Remembered choices apply regardless.
    pub tune: bool,
    /// An earlier one of this device, which saves making it again.
    pub calibration: Option<Calibration>,
    pub run: RunOptions,
}

impl Default for ProfileOptions {
    fn default() -> ProfileOptions {
        let budget = Duration::from_secs(60);
        ProfileOptions { budget, tune: true, calibration: None, run: RunOptions::default() }
    }
}

/// Fails only if it has nothing to show and was not told to stop. Otherwise it gives what it has,
/// with the reason in `Measurement::stopped`.
pub async fn profile(
    gpu: &Gpu,
    graph: &Graph,
    inputs: &[Tensor],
    options: &ProfileOptions,
    tunings: &mut Tunings,
    watch: Watcher<'_>,
) -> Result<Profile, GpuError> {
    let mut budget = Budget::new(options.budget, watch);
    let mut run = Run::new(gpu, graph, inputs, options.run)?;
    let mut results = Results::default();
    results.measurement.adapter = gpu.adapter.clone();
    let outcome = profile_run(gpu, &mut run, options, tunings, &mut budget, &mut results).await;
    results.measurement.stopped = match outcome {
        Ok(()) | Err(GpuError::Cancelled) if budget.ran_out => {
            let allowed = units::duration(options.budget.as_secs_f64() * 1e9);
            Some(format!("the time budget of {allowed} ran out; raise it to measure the rest"))
        }
        Ok(()) => None,
        Err(error) if results.readings.is_empty() && error != GpuError::Cancelled => {
            return Err(error);
        }
        Err(error) => Some(error.to_string()),
    };
    Ok(results.finish())
}

async fn profile_run(
    gpu: &Gpu,
    run: &mut Run<'_>,
    options: &ProfileOptions,
    tunings: &mut Tunings,
    budget: &mut Budget<'_>,
    results: &mut Results,
) -> Result<(), GpuError> {
    // Preparing comes first, so that a graph which cannot run is refused at once.
    budget.begin("Planning", [0.0, 0.15]);
    let mut program = run.prepare(tunings, &mut budget.observer()).await?;
    budget.begin("Calibrating the device", [0.15, 0.25]);
    budget.allot(budget.deadline(CALIBRATION_PART), 1);
    let mut meter = Meter::new(gpu, budget).await?;
    results.measurement.calibration = Some(match &options.calibration {
        Some(calibration) => calibration.clone(),
        None => meter.calibrate().await?,
    });
    loop {
        let part = if run.is_last() { 1.0 } else { EARLY_PROGRAM_PART };
        let mut profiler = Profiler { meter: &mut meter, results, part, distinct: Vec::new() };
        let tuned = if options.tune { profiler.tune(&mut program, tunings).await } else { Ok(()) };
        profiler.add_launches(&program, tunings);
        tuned?;
        profiler.time_kernels(&program).await?;
        profiler.time_program(&program).await?;
        profiler.results.reached_the_end = run.is_last();
        profiler.count_occupancy(&program).await?;
        if run.is_last() {
            return Ok(());
        }
        // Repeats have spoilt the results of kernels that work in place.
        program.execute(gpu, &mut meter.budget.observer()).await?;
        run.collect(&program).await?;
        drop(program);
        program = run.prepare(tunings, &mut meter.budget.observer()).await?;
    }
}

/// The launches of a program that share a shader.
#[derive(Default)]
struct SameShader {
    launches: Vec<usize>,
    predicted_ns: f64,
}

/// Measures one program of a run.
struct Profiler<'p, 'a, 'w> {
    meter: &'p mut Meter<'a, 'w>,
    results: &'p mut Results,
    /// The share of each stage's time that this program may spend.
    part: f64,
    /// For each launch, its position in `results.readings`.
    distinct: Vec<usize>,
}

impl Profiler<'_, '_, '_> {
    /// Starts a stage that covers `shares` of the progress and may take `part` of the time that is
    /// left. Gives its deadline.
    fn begin(&mut self, stage: &'static str, shares: [f64; 2], part: f64) -> f64 {
        self.meter.budget.begin(stage, shares.map(|share| share * self.part));
        self.meter.budget.deadline(part * self.part)
    }

    async fn tune(
        &mut self,
        program: &mut Prepared,
        tunings: &mut Tunings,
    ) -> Result<(), GpuError> {
        let deadline = self.begin("Tuning kernels", [0.25, 0.5], TUNING_PART);
        let groups = self.worth_tuning(program);
        let meter = &mut *self.meter;
        let gpu = meter.gpu;
        for (done, launches) in groups.iter().enumerate() {
            if meter.budget.has_passed(deadline) {
                break;
            }
            meter.budget.advance(done, groups.len());
            meter.budget.allot(deadline, 1);
            for &index in launches {
                let time = async |candidate: &Dispatch| {
                    if meter.budget.has_passed(deadline) {
                        return Ok(ControlFlow::Break(()));
                    }
                    let timing = meter
                        .time_warm(&[&|pass| candidate.encode(pass)], None, TUNING_SAMPLES)
                        .await?;
                    Ok(ControlFlow::Continue(timing.map(|timing| rounded(timing.least_ns))))
                };
                tunings.tune(gpu, program, index, time).await?;
                // The other launches only take up the choice, so there must be one.
                if tunings.sweep(gpu, &program.plan.kernels[index], &program.plan).is_empty() {
                    break;
                }
            }
        }
        Ok(())
    }

    /// The launches of each distinct kernel, with the most predicted time first.
    fn worth_tuning(&self, program: &Prepared) -> Vec<Vec<usize>> {
        let Some(rates) = self.results.measurement.rates() else { return Vec::new() };
        let mut groups: FxHashMap<&str, SameShader> = FxHashMap::default();
        for (index, kernel) in program.plan.kernels.iter().enumerate() {
            let group = groups.entry(&program.dispatches[index].shader.source).or_default();
            group.predicted_ns += rates.predicted_ns(kernel.flops(), kernel.bytes);
            group.launches.push(index);
        }
        let mut groups: Vec<_> = groups.into_values().collect();
        groups.sort_by(|a, b| {
            b.predicted_ns.total_cmp(&a.predicted_ns).then_with(|| a.launches.cmp(&b.launches))
        });
        let least = MIN_TUNED_SHARE * groups.iter().map(|group| group.predicted_ns).sum::<f64>();
        groups
            .into_iter()
            .filter(|group| group.predicted_ns >= least)
            .map(|group| group.launches)
            .collect()
    }

    /// Adds the program's launches to the results.
    fn add_launches(&mut self, program: &Prepared, tunings: &Tunings) {
        let known = self.results.readings.len();
        self.distinct = self.results.add_program(program);
        for index in self.first_launches(|distinct| distinct >= known) {
            let sweep = tunings.sweep(self.meter.gpu, &program.plan.kernels[index], &program.plan);
            self.results.measurement.details[self.distinct[index]].tuning = sweep.to_vec();
        }
    }

    /// The first launch of each distinct kernel that is `wanted`.
    fn first_launches(&self, wanted: impl Fn(usize) -> bool) -> Vec<usize> {
        let mut seen = rustc_hash::FxHashSet::default();
        let is_first =
            |&index: &usize| wanted(self.distinct[index]) && seen.insert(self.distinct[index]);
        (0..self.distinct.len()).filter(is_first).collect()
    }

    /// Each kernel is timed at its place in the run, on the operands that it has there.
    async fn time_kernels(&mut self, program: &Prepared) -> Result<(), GpuError> {
        let deadline = self.begin("Timing kernels", [0.5, 0.7], KERNEL_PART);
        let firsts =
            self.first_launches(|distinct| self.results.readings[distinct].timing.is_none());
        for (done, &index) in firsts.iter().enumerate() {
            self.run_up_to(program, &firsts, done, deadline).await?;
            let timing = self
                .meter
                .time(&|pass| program.dispatches[index].encode(pass), MAX_SAMPLES)
                .await?;
            self.results.readings[self.distinct[index]].timing = timing;
        }
        Ok(())
    }

    async fn time_program(&mut self, program: &Prepared) -> Result<(), GpuError> {
        let deadline = self.begin("Timing the whole graph", [0.7, 0.8], GRAPH_PART);
        self.meter.budget.allot(deadline, 1);
        let submissions = self.submissions(0..self.distinct.len());
        let parts: Vec<_> =
            submissions.into_iter().map(|range| recorder(&program.dispatches[range])).collect();
        let parts: Vec<Work> = parts.iter().map(|part| part as Work).collect();
        if !parts.is_empty() {
            let timing = self.meter.time_warm(&parts, Some(program), MAX_SAMPLES).await?;
            self.results.program_times.push(timing);
        }
        Ok(())
    }

    async fn count_occupancy(&mut self, program: &Prepared) -> Result<(), GpuError> {
        let deadline = self.begin("Counting live workgroups", [0.8, 1.0], OCCUPANCY_PART);
        let calibration = self.results.measurement.calibration.as_ref();
        let resident_invocations = calibration.map_or(0, |it| it.resident_invocations);
        let firsts =
            self.first_launches(|distinct| self.results.readings[distinct].live_groups.is_none());
        for (done, &index) in firsts.iter().enumerate() {
            if self.meter.budget.has_passed(deadline) {
                self.meter.budget.ran_out = true;
                break;
            }
            self.run_up_to(program, &firsts, done, deadline).await?;
            let readings = &mut self.results.readings[self.distinct[index]];
            let shader = &program.dispatches[index].shader;
            let residency = self.meter.residency(
                shader.workgroup_size,
                shader.workgroup_bytes,
                resident_invocations,
            );
            readings.residency = Some(residency.await?);
            let time_ns = readings.timing.map(|timing| timing.median_ns);
            readings.live_groups = Some(self.meter.live_groups(program, index, time_ns).await?);
        }
        Ok(())
    }

    /// Runs the launches between `stops[done]` and the stop before, and allots that stop its time.
    async fn run_up_to(
        &mut self,
        program: &Prepared,
        stops: &[usize],
        done: usize,
        deadline: f64,
    ) -> Result<(), GpuError> {
        self.meter.budget.advance(done, stops.len());
        if done == 0 {
            program.write_inputs(self.meter.gpu).await?;
        }
        let start = stops[..done].last().map_or(0, |previous| previous + 1);
        for range in self.submissions(start..stops[done]) {
            self.meter.launch(&recorder(&program.dispatches[range])).await?;
        }
        self.meter.budget.allot(deadline, stops.len() - done);
        Ok(())
    }

    /// Cuts `launches` into short submissions, by the times that have been measured.
    fn submissions(&self, launches: Range<usize>) -> Vec<Range<usize>> {
        let mut ranges: Vec<Range<usize>> = Vec::new();
        let mut length = 0.0;
        for index in launches {
            let time =
                self.results.readings[self.distinct[index]].timing.map_or(0.0, |it| it.median_ns);
            length += time;
            match ranges.last_mut() {
                Some(range) if length <= MAX_SUBMISSION_NS => range.end += 1,
                _ => {
                    ranges.push(index..index + 1);
                    length = time;
                }
            }
        }
        ranges
    }
}

fn recorder(dispatches: &[Dispatch]) -> impl Fn(&mut wgpu::ComputePass) {
    |pass| dispatches.iter().for_each(|dispatch| dispatch.encode(pass))
}
