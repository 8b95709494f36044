//! Ordering nodes so that fewer bytes are alive at once.

use tensorscope_graph::{Body, Dim, LiveBuffer, Liveness, ValueId};
use tensorscope_ops::Typing;

use crate::rule::{EXPORT_AND_KERNELS, Pass, Rule, Stage};

/// Stands for every symbolic size when two orders are compared.
const TYPICAL_SIZE: i64 = 64;

pub(crate) const REORDER_FOR_MEMORY: Rule = Rule {
    name: "reorder-for-memory",
    pass: Pass::MemoryPlanning,
    summary: "Computes each value just before it is needed, if that lowers the peak of live bytes.",
    targets: EXPORT_AND_KERNELS,
    stage: Stage::Whole,
    roots: &[],
    apply: |_| None,
};

struct Dependencies {
    /// For each node, the values that it reads and that nodes write, each with its writer.
    reads: Vec<Vec<(ValueId, usize)>>,
    writer: Vec<Option<usize>>,
    bytes: Vec<u64>,
}

/// Says whether the order changed.
pub(crate) fn reorder(body: &mut Body, typing: &Typing, value_count: usize) -> bool {
    let (mut writer, mut bytes) = (vec![None; value_count], vec![0; value_count]);
    for (place, node) in body.nodes.iter().enumerate() {
        for id in node.given_outputs() {
            let size = typing
                .bytes(id)
                .and_then(|b| b.substitute(&|_| Some(Dim::from(TYPICAL_SIZE))).size());
            (writer[id.index()], bytes[id.index()]) = (Some(place), size.unwrap_or(0));
        }
    }
    let written = |id: ValueId| Some((id, writer[id.index()]?));
    let reads = body.nodes.iter().map(|node| node.reads().filter_map(written).collect()).collect();
    let dependencies = Dependencies { reads, writer, bytes };
    let given: Vec<_> = (0..body.nodes.len()).collect();
    let order = dependencies.on_demand(body);
    if dependencies.peak(body, &order) >= dependencies.peak(body, &given) {
        return false;
    }
    let mut nodes: Vec<_> = std::mem::take(&mut body.nodes).into_iter().map(Some).collect();
    body.nodes = order.into_iter().filter_map(|place| nodes[place].take()).collect();
    true
}

impl Dependencies {
    /// Depth first from the outputs, finishing one operand before starting on the next.
    fn on_demand(&self, body: &Body) -> Vec<usize> {
        let wanted = body.outputs.iter().filter_map(|id| self.writer[id.index()]);
        let roots = wanted.chain(0..body.nodes.len());
        let mut pending: Vec<_> = roots.rev().map(|place| (place, false)).collect();
        let (mut order, mut is_started) = (Vec::new(), vec![false; body.nodes.len()]);
        while let Some((place, is_ready)) = pending.pop() {
            if is_ready {
                order.push(place);
            } else if !std::mem::replace(&mut is_started[place], true) {
                pending.push((place, true));
                pending.extend(self.reads[place].iter().rev().map(|&(_, writer)| (writer, false)));
            }
        }
        order
    }

    fn peak(&self, body: &Body, order: &[usize]) -> u64 {
        let mut liveness = Liveness::default();
        let mut buffers: Vec<Option<LiveBuffer>> = vec![None; self.bytes.len()];
        for (step, &place) in order.iter().enumerate() {
            for buffer in self.reads[place].iter().filter_map(|(id, _)| buffers[id.index()]) {
                liveness.use_at(step, buffer);
            }
            for id in body.nodes[place].given_outputs() {
                buffers[id.index()] = Some(liveness.define(step, self.bytes[id.index()]));
            }
        }
        for buffer in body.outputs.iter().filter_map(|id| buffers[id.index()]) {
            liveness.use_at(order.len(), buffer);
        }
        liveness.peak_bytes()
    }
}
