//! Making up for the iterations that a rolled loop leaves out.
//!
//! Fusion settles into a pattern of kernels that repeats every few iterations. One period of it is
//! given the launches of all the missing ones. With a period of 2, and 100 iterations left out:
//!
//! ```text
//! iteration   0  1 |  2   3 | 4  5  6  7
//! launches    1  1 | 51  51 | 1  1  1  1
//! ```
//!
//! The kernels that stack the iterations' slices have a period of their own.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};
use tensorscope_prim::{BufferId, Program, RolledLoop};

use crate::nest::Nest;
use crate::plan::{Kernel, Plan, Repetition};

/// The first and last eighth of the iterations may fuse with what is around the loop, and are not
/// searched for the pattern.
const EDGE_SHARE: usize = 8;

/// The positions of the kernels that write each buffer.
type Writers = FxHashMap<BufferId, Vec<usize>>;

/// `program` is the one that was lowered, before legalization.
pub(super) fn repeat_rolled_loops(plan: &mut Plan, program: &Program) {
    if program.rolled_loops.is_empty() {
        return;
    }
    let mut writers = Writers::default();
    for (position, kernel) in plan.kernels.iter().enumerate() {
        writers.entry(kernel.output).or_default().push(position);
    }
    for rolled in &program.rolled_loops {
        let repetition = repeat_body(plan, program, rolled, &writers);
        plan.repetitions.push(repetition);
        for kernels in rolled.stacks.iter().filter_map(|stack| writers.get(stack)) {
            repeat_stack(&mut plan.kernels, kernels, rolled);
        }
    }
}

fn repeat_body(
    plan: &mut Plan,
    program: &Program,
    rolled: &RolledLoop,
    writers: &Writers,
) -> Repetition {
    // The stored buffers of each iteration, its own constants among them.
    let mut buffers: Vec<Vec<BufferId>> = Vec::new();
    let mut kernel_counts = Vec::new();
    for bounds in rolled.boundaries.windows(2) {
        let mut stored: Vec<_> = plan.buffers.range(bounds[0]..bounds[1]).map(|it| *it.0).collect();
        add_intermediates(&mut stored, program, &plan.kernels, writers);
        kernel_counts.push(stored.iter().filter_map(|id| writers.get(id)).map(Vec::len).sum());
        buffers.push(stored);
    }

    let period = Period::find(&kernel_counts, rolled.skipped);
    let mut repeated = Vec::new();
    for iteration in period.iterations.clone() {
        let times = period.times(iteration);
        for &buffer in &buffers[iteration] {
            repeated.push((buffer, times));
            for &writer in writers.get(&buffer).into_iter().flatten() {
                let kernel = &mut plan.kernels[writer];
                kernel.launches = kernel.launches.saturating_mul(times);
            }
        }
    }
    let last_iterations = &buffers[steady_part(buffers.len()).end..];
    Repetition { buffers: repeated, last_written: last_iterations.concat() }
}

/// Adds what legalization split off the steps that write `buffers`. The program as it was lowered
/// does not have those, so they lie in no iteration's range.
fn add_intermediates(
    buffers: &mut Vec<BufferId>,
    program: &Program,
    kernels: &[Kernel],
    writers: &Writers,
) {
    let mut seen = FxHashSet::default();
    let mut next = 0;
    while let Some(buffer) = buffers.get(next) {
        let kernels = writers.get(buffer).into_iter().flatten().map(|&writer| &kernels[writer]);
        for &read in kernels.flat_map(|kernel| &kernel.reads) {
            if !program.buffers.contains_key(&read) && seen.insert(read) {
                buffers.push(read);
            }
        }
        next += 1;
    }
}

/// `stack` has the positions of the kernels that each copy a few iterations' slices.
fn repeat_stack(kernels: &mut [Kernel], stack: &[usize], rolled: &RolledLoop) {
    let mut kernel_counts = vec![0; rolled.lowered_iterations()];
    let mut first_slices = Vec::with_capacity(stack.len());
    let mut slice = 0;
    for &position in stack {
        let Some(count) = kernel_counts.get_mut(slice) else { return };
        *count += 1;
        first_slices.push(slice);
        slice += match &kernels[position].nest {
            Nest::Elementwise(pieces) => pieces.len(),
            // A lone slice, stored by the kernel that computes it.
            _ => 1,
        };
    }
    let period = Period::find(&kernel_counts, rolled.skipped);
    for (&position, first_slice) in stack.iter().zip(first_slices) {
        let kernel = &mut kernels[position];
        kernel.launches = kernel.launches.saturating_mul(period.times(first_slice));
    }
}

fn steady_part(iterations: usize) -> Range<usize> {
    let edge = iterations / EDGE_SHARE;
    edge..iterations - edge
}

/// The lowered iterations that stand for the skipped ones.
struct Period {
    iterations: Range<usize>,
    skipped: u64,
}

impl Period {
    /// The shortest run of iterations after which the number of kernels in each repeats. If there
    /// is none, half of the steady part serves as a sample.
    fn find(kernel_counts: &[usize], skipped: u64) -> Period {
        let steady = steady_part(kernel_counts.len());
        let counts = &kernel_counts[steady.clone()];
        let longest = counts.len() / 2;
        let repeats_after = |&length: &usize| counts[length..] == counts[..counts.len() - length];
        let length = (1..longest).find(repeats_after).unwrap_or(longest);
        // The kernels of the very first period hold whatever iterations were left over.
        let start = steady.start.max(length);
        Period { iterations: start..start + length, skipped }
    }

    /// How many of a run's iterations this one stands for. The skipped ones come just before the
    /// period, so a part of a period is its end.
    fn times(&self, iteration: usize) -> u64 {
        if !self.iterations.contains(&iteration) {
            return 1;
        }
        let length = self.iterations.len() as u64;
        let from_end = (self.iterations.end - iteration) as u64;
        1 + self.skipped / length + u64::from(from_end <= self.skipped % length)
    }
}
