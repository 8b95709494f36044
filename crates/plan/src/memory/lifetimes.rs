//! When each tensor is alive, and which tensors hand their bytes on in place.

use tensorscope_graph::Liveness;

use super::blocks::{Block, Span};
use super::trace::{RepeatedTensors, TensorIndex, Trace};

pub struct Lifetimes {
    /// For each tensor.
    pub spans: Vec<Span>,
    /// For each tensor.
    pub block_of: Vec<u32>,
    /// For each tensor, whether its last reader writes over it.
    pub is_overwritten: Vec<bool>,
    /// In order of first step.
    pub blocks: Vec<Block>,
    /// At least one, since a graph without kernels still holds its inputs.
    pub steps: usize,
}

impl Lifetimes {
    /// `order` lists the trace's steps as they run.
    pub fn new(trace: &Trace, order: &[u32]) -> Lifetimes {
        let steps = order.len().max(1);
        let (spans, is_written) = spans(trace, order, steps as u32 - 1);
        let (block_of, is_overwritten) = (vec![u32::MAX; spans.len()], vec![false; spans.len()]);
        let mut lifetimes =
            Lifetimes { spans, block_of, is_overwritten, blocks: Vec::new(), steps };
        for tensor in (0..is_written.len()).filter(|&tensor| !is_written[tensor]) {
            lifetimes.allocate(trace, tensor as u32, None);
        }
        for (step, &index) in (0..).zip(order) {
            let access = &trace.steps[index as usize];
            for (position, &output) in access.writes.iter().enumerate() {
                let bytes = trace.tensors[output as usize].bytes;
                let can_give = |&input: &TensorIndex| {
                    let given = &trace.tensors[input as usize];
                    let dies_here = lifetimes.spans[input as usize].last == step && !given.held;
                    position == 0 && dies_here && given.bytes == bytes
                };
                let donor = access.may_overwrite.iter().copied().find(can_give);
                if lifetimes.block_of[output as usize] == u32::MAX {
                    lifetimes.allocate(trace, output, donor);
                }
            }
        }
        for repeated in &trace.loops {
            lifetimes.count_copies(repeated);
        }
        lifetimes
    }

    /// A repeated block that lasts into its loop's last iterations is one of many that pile up,
    /// such as the states that are stacked after a recurrence. Any other is freed in between.
    fn count_copies(&mut self, repeated: &RepeatedTensors) {
        let written_at = |&tensor: &TensorIndex| self.spans[tensor as usize].first;
        let mut last_steps: Vec<u32> = repeated.last_written.iter().map(written_at).collect();
        last_steps.sort_unstable();
        for &(tensor, times) in &repeated.tensors {
            let block = &mut self.blocks[self.block_of[tensor as usize] as usize];
            let next = last_steps.partition_point(|&step| step <= block.span.first);
            let piles_up = last_steps.get(next).is_some_and(|&step| step <= block.span.last);
            if piles_up && block.tensor == tensor {
                block.copies = block.copies.saturating_mul(times);
            }
        }
    }

    fn allocate(&mut self, trace: &Trace, tensor: TensorIndex, donor: Option<TensorIndex>) {
        let (span, bytes) = (self.spans[tensor as usize], trace.tensors[tensor as usize].bytes);
        self.block_of[tensor as usize] = if let Some(donor) = donor {
            let block = self.block_of[donor as usize];
            self.blocks[block as usize].span.last = span.last;
            self.is_overwritten[donor as usize] = true;
            block
        } else {
            self.blocks.push(Block { bytes, span, tensor, copies: 1 });
            self.blocks.len() as u32 - 1
        };
    }

    /// For each step.
    pub fn live_bytes(&self) -> Vec<u64> {
        let mut liveness = Liveness::default();
        for block in &self.blocks {
            let buffer = liveness.define(block.span.first as usize, block.total_bytes());
            liveness.use_at(block.span.last as usize, buffer);
        }
        let mut live_bytes = liveness.live_bytes();
        live_bytes.resize(self.steps, 0);
        live_bytes
    }

    pub fn peak_bytes(&self) -> u64 {
        self.live_bytes().into_iter().max().unwrap_or(0)
    }
}

/// Also tells whether a step writes each tensor.
fn spans(trace: &Trace, order: &[u32], end: u32) -> (Vec<Span>, Vec<bool>) {
    let mut spans = vec![Span { first: 0, last: 0 }; trace.tensors.len()];
    let mut is_written = vec![false; spans.len()];
    for (step, &index) in (0..).zip(order) {
        let access = &trace.steps[index as usize];
        for &tensor in &access.writes {
            if !std::mem::replace(&mut is_written[tensor as usize], true) {
                spans[tensor as usize].first = step;
            }
        }
        access.touched().for_each(|tensor| spans[tensor].last = step);
    }
    for (span, _) in spans.iter_mut().zip(&trace.tensors).filter(|(_, tensor)| tensor.held) {
        span.last = end;
    }
    (spans, is_written)
}
