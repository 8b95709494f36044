//! Merging a contraction, a softmax and a second contraction, so that no score is ever stored.
//!
//! ```text
//!   query     key
//!      \      /
//!     Contraction     `scores`: over the depth, with any scale or mask as its epilogue
//!          |
//!        Rows         `softmax`: over the keys, with any scale or mask in its loads
//!          |    value
//!          |    /
//!     Contraction     `weighted_sum`: over the keys, with any epilogue
//! ```
//!
//! It works on finished kernels, so it does not matter which operators they came from.

mod compose;
mod softmax;

use rustc_hash::FxHashMap;
use tensorscope_prim::BufferId;

use super::context::Context;
use super::finish::{complete, name};
use crate::nest::Nest;
use crate::plan::Kernel;
use compose::Chain;

/// Each merged kernel takes the place of the last of its three.
pub(super) fn merge(kernels: &mut Vec<Kernel>, context: &Context) {
    let intermediates = Intermediates::new(kernels, context);
    let mut is_absorbed = vec![false; kernels.len()];
    for last in 0..kernels.len() {
        if let Some(found) = find(kernels, last, &intermediates, context) {
            is_absorbed[found.scores] = true;
            is_absorbed[found.softmax] = true;
            kernels[last] = found.kernel;
        }
    }
    let mut is_absorbed = is_absorbed.into_iter();
    kernels.retain(|_| is_absorbed.next() == Some(false));
}

/// The outputs of contractions and reductions that the program does not keep.
struct Intermediates(FxHashMap<BufferId, Usage>);

struct Usage {
    writer: usize,
    writers: u32,
    readers: u32,
}

impl Intermediates {
    fn new(kernels: &[Kernel], context: &Context) -> Intermediates {
        let mut usages = FxHashMap::default();
        for (writer, kernel) in kernels.iter().enumerate() {
            let can_merge = matches!(kernel.nest, Nest::Contraction(_) | Nest::Rows(_));
            if can_merge && !context.is_result(kernel.output) {
                usages.insert(kernel.output, Usage { writer, writers: 0, readers: 0 });
            }
        }
        for kernel in kernels {
            usages.entry(kernel.output).and_modify(|usage| usage.writers += 1);
            for &read in &kernel.reads {
                usages.entry(read).and_modify(|usage| usage.readers += 1);
            }
        }
        Intermediates(usages)
    }

    /// The kernels whose whole outputs go to `reader` and nowhere else.
    fn private_producers(&self, reader: &Kernel) -> impl Iterator<Item = usize> {
        let usages = reader.reads.iter().filter_map(|read| self.0.get(read));
        usages.filter(|usage| usage.writers == 1 && usage.readers == 1).map(|usage| usage.writer)
    }
}

/// A merged kernel, and the places of the two that it absorbs.
struct Match {
    scores: usize,
    softmax: usize,
    kernel: Kernel,
}

fn find(
    kernels: &[Kernel],
    last: usize,
    intermediates: &Intermediates,
    context: &Context,
) -> Option<Match> {
    let weighted_sum = &kernels[last];
    for softmax in intermediates.private_producers(weighted_sum) {
        for scores in intermediates.private_producers(&kernels[softmax]) {
            let chain =
                Chain { scores: &kernels[scores], softmax: &kernels[softmax], weighted_sum };
            if let Some(kernel) = merged_kernel(&chain, context) {
                return Some(Match { scores, softmax, kernel });
            }
        }
    }
    None
}

fn merged_kernel(chain: &Chain, context: &Context) -> Option<Kernel> {
    let composed = compose::compose(chain)?;
    let nest = Nest::Attention(Box::new(composed.nest));
    let ops = [chain.scores.op, chain.softmax.op, chain.weighted_sum.op];
    let name = name(&nest, ops.into_iter());
    let mut kernel = Kernel { name, nest, exprs: composed.exprs, ..chain.weighted_sum.clone() };
    for absorbed in [chain.scores, chain.softmax] {
        kernel.origins.extend(&absorbed.origins);
        kernel.work += &absorbed.work;
        kernel.steps += absorbed.steps;
    }
    complete(&mut kernel, context);

    let bindings: u64 = kernel.reads.iter().map(|&read| context.bindings(read)).sum();
    // A second load of the scores or the probabilities would still need them stored.
    let reads_absorbed =
        kernel.reads.contains(&chain.scores.output) || kernel.reads.contains(&chain.softmax.output);
    (bindings <= context.options.read_bindings() && !reads_absorbed).then_some(kernel)
}
