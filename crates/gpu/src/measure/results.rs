//! What a profile has found so far. It can be turned into a report at any moment.

use rustc_hash::FxHashMap;
use tensorscope_plan::Kernel;
use tensorscope_report::{KernelDetail, KernelOccupancyStats, Measurement, record};

use super::figures::{self, Readings, percent, rounded};
use super::sampling::Timing;
use crate::run::Prepared;
use crate::wgsl::Shader;

/// The results of one run.
#[derive(Clone, Debug)]
pub struct Profile {
    /// Without `dims` and `seeded_weights`, which only the caller knows.
    pub measurement: Measurement,
    /// One for each launch, in order.
    pub kernels: Vec<KernelOccupancyStats>,
}

#[derive(Default)]
pub struct Results {
    pub measurement: Measurement,
    /// For each distinct kernel, as `measurement.details` is.
    pub readings: Vec<Readings>,
    /// For each program of the run.
    pub program_times: Vec<Option<Timing>>,
    /// Whether `program_times` is complete.
    pub reached_the_end: bool,
    /// Each launch, with the position of its distinct kernel.
    launches: Vec<(usize, KernelOccupancyStats)>,
    by_shader: FxHashMap<(String, [u32; 2]), usize>,
    uses_of_name: FxHashMap<String, u32>,
}

impl Results {
    /// Adds a row for each launch, and gives the positions of their distinct kernels.
    pub fn add_program(&mut self, program: &Prepared) -> Vec<usize> {
        let launches = program.plan.kernels.iter().zip(&program.dispatches);
        launches.map(|(kernel, dispatch)| self.add_launch(kernel, &dispatch.shader)).collect()
    }

    fn add_launch(&mut self, kernel: &Kernel, shader: &Shader) -> usize {
        let details = &mut self.measurement.details;
        let distinct =
            *self.by_shader.entry((shader.source.clone(), shader.grid)).or_insert(details.len());
        if distinct == details.len() {
            let uses = self.uses_of_name.entry(kernel.name.clone()).or_default();
            *uses += 1;
            let kernel_name =
                if *uses > 1 { format!("{}.{uses}", kernel.name) } else { kernel.name.clone() };
            details.push(record!(KernelDetail { kernel_name, wgsl: shader.source.clone() }));
            self.readings.push(Readings::default());
        }
        let flops = kernel.flops();
        let row = record!(KernelOccupancyStats {
            kernel_name: details[distinct].kernel_name.clone(),
            workgroup_size: shader.workgroup_size,
            workgroups_dispatched: shader.grid[0].saturating_mul(shader.grid[1]),
            workgroup_memory_bytes: shader.workgroup_bytes,
            arithmetic_intensity: rounded(flops as f64 / kernel.bytes.max(1) as f64) as f32,
            tail_efficiency: percent(shader.fill, 1.0),
            nodes: kernel.origins.iter().map(|node| node.0).collect(),
            flops,
            bytes: kernel.bytes,
        });
        self.launches.push((distinct, row));
        distinct
    }

    pub fn finish(self) -> Profile {
        let mut measurement = self.measurement;
        let sum = |figure: fn(Timing) -> Option<f64>| {
            let total: Option<f64> = self.program_times.iter().map(|&timing| figure(timing?)).sum();
            total.filter(|_| self.reached_the_end && !self.program_times.is_empty()).map(rounded)
        };
        measurement.graph_time_ns = sum(|timing| Some(timing.median_ns));
        measurement.graph_time_spread_ns = sum(|timing| timing.spread_ns);
        let device = measurement.rates().zip(measurement.calibration.as_ref());
        let complete = |(distinct, mut row): (usize, KernelOccupancyStats)| {
            if let Some((rates, calibration)) = &device {
                figures::fill(
                    &mut row,
                    self.readings[distinct],
                    rates,
                    calibration.resident_invocations,
                );
            }
            row
        };
        let kernels = self.launches.into_iter().map(complete).collect();
        Profile { measurement, kernels }
    }
}
