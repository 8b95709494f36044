//! A plan's tensors in the user's terms.

use rustc_hash::{FxHashMap, FxHashSet};
use tensorscope_graph::{Graph, ValueId};
use tensorscope_ops::StaticProgram;
use tensorscope_prim::{Buffer, BufferId, Source};

use super::blocks::total;
use crate::plan::{FuseOptions, Kernel, Plan, PlanBuffer, packed_bytes};

/// How a report speaks of an activation or a weight.
#[derive(Clone, Debug, Default)]
pub struct TensorLabel {
    pub name: String,
    pub nodes: Vec<u32>,
    pub shape: Vec<u64>,
    /// On the GPU, without padding.
    pub bytes: u64,
    pub is_weight: bool,
}

impl TensorLabel {
    fn new(buffer: &PlanBuffer, owner: Option<&Kernel>, graph: &Graph) -> TensorLabel {
        let unnamed =
            || format!("(inside {})", owner.map_or("the graph", |kernel| kernel.op.name()));
        TensorLabel {
            name: buffer.value.map_or_else(unnamed, |id| graph.value(id).name.clone()),
            nodes: owner.iter().flat_map(|kernel| &kernel.origins).map(|node| node.0).collect(),
            shape: buffer.shape.clone(),
            bytes: packed_bytes(buffer.element_count(), buffer.element_bits),
            is_weight: is_weight(buffer),
        }
    }
}

/// What a trace leaves out.
#[derive(Default)]
pub struct Labels {
    /// For each of the trace's tensors.
    pub activations: Vec<TensorLabel>,
    pub weights: Vec<TensorLabel>,
    /// With padding.
    pub weight_bytes: u64,
    pub partial: bool,
}

impl Labels {
    /// `pooled` has the buffer of each of the trace's tensors.
    pub fn new(plan: &Plan, pooled: &[BufferId], graph: &Graph, lowered: &StaticProgram) -> Labels {
        // An activation is credited to its first writer, and anything else to its first reader.
        let mut owners = FxHashMap::default();
        for kernel in &plan.kernels {
            for &id in kernel.reads.iter().chain([&kernel.output]) {
                owners.entry(id).or_insert(kernel);
            }
        }
        let owned = |id: &BufferId| (&plan.buffers[id], owners.get(id).copied());
        let label = |(buffer, owner)| TensorLabel::new(buffer, owner, graph);
        let unplanned = unplanned_weights(plan, graph, &lowered.unplanned_reads);
        let planned = plan.buffers.keys().map(owned).filter(|(buffer, _)| is_weight(buffer));
        let weights = planned.chain(unplanned.iter().map(|buffer| (buffer, None)));
        Labels {
            activations: pooled.iter().map(owned).map(label).collect(),
            weight_bytes: total(weights.clone().map(|(buffer, _)| buffer.bytes))
                .saturating_add(skipped_weight_bytes(plan)),
            weights: weights.map(label).collect(),
            partial: lowered.partial,
        }
    }
}

/// The constants that the iterations left out of rolled loops would each have made.
fn skipped_weight_bytes(plan: &Plan) -> u64 {
    let mut multiplicities: FxHashMap<BufferId, u64> = FxHashMap::default();
    for &(id, times) in plan.repetitions.iter().flat_map(|repetition| &repetition.buffers) {
        if is_weight(&plan.buffers[&id]) {
            let multiplicity = multiplicities.entry(id).or_insert(1);
            *multiplicity = multiplicity.saturating_mul(times);
        }
    }
    total(multiplicities.iter().map(|(id, times)| plan.buffers[id].bytes.saturating_mul(times - 1)))
}

fn is_weight(buffer: &PlanBuffer) -> bool {
    matches!(buffer.source, Source::Constant(_))
}

/// The weights among `reads` that the plan does not hold. Literals may never leave the host.
fn unplanned_weights(plan: &Plan, graph: &Graph, reads: &[ValueId]) -> Vec<PlanBuffer> {
    if reads.is_empty() {
        return Vec::new();
    }
    let planned = plan.buffers.values().filter_map(|buffer| match &buffer.source {
        Source::Constant(constant) => Some(constant.identity()),
        _ => None,
    });
    let mut seen: FxHashSet<usize> = planned.collect();
    let describe = |&id: &ValueId| {
        let weight = graph.value(id).constant.as_ref();
        let weight = weight.filter(|it| it.literal().is_none() && seen.insert(it.identity()))?;
        let buffer = Buffer {
            dtype: weight.dtype(),
            shape: weight.shape().to_vec(),
            source: Source::Constant(weight.clone()),
            value: Some(id),
        };
        Some(PlanBuffer::new(&buffer, &FuseOptions::default()))
    };
    reads.iter().filter_map(describe).collect()
}
