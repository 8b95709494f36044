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

/// What the nodes of a body read from one another. A node is known by its place in the body.
struct Dependencies {
    /// The values that nodes read and other nodes write, reader after reader.
    reads: Vec<ValueId>,
    /// Where each node's part of `reads` starts, and where the last one ends.
    starts: Vec<usize>,
    /// By value.
    writer: Vec<Option<u32>>,
    /// By value.
    bytes: Vec<u64>,
}

/// Says whether the order changed.
pub(crate) fn reorder(body: &mut Body, typing: &Typing, value_count: usize) -> bool {
    let dependencies = Dependencies::of(body, typing, value_count);
    let order = dependencies.on_demand(body);
    let given: Vec<_> = (0..body.nodes.len()).collect();
    if order == given || dependencies.peak(body, &order) >= dependencies.peak(body, &given) {
        return false;
    }
    let mut nodes: Vec<_> = std::mem::take(&mut body.nodes).into_iter().map(Some).collect();
    body.nodes.reserve_exact(nodes.len());
    body.nodes.extend(order.into_iter().filter_map(|place| nodes[place].take()));
    true
}

fn typical_bytes(typing: &Typing, id: ValueId) -> Option<u64> {
    typing.bytes(id)?.substitute(&|_| Some(Dim::from(TYPICAL_SIZE))).size()
}

impl Dependencies {
    fn of(body: &Body, typing: &Typing, value_count: usize) -> Dependencies {
        let mut writer = vec![None; value_count];
        let mut bytes = vec![0; value_count];
        let mut reads = Vec::new();
        let mut starts = vec![0];
        for (place, node) in body.nodes.iter().enumerate() {
            reads.extend(node.reads().filter(|id| writer[id.index()].is_some()));
            starts.push(reads.len());
            for id in node.given_outputs() {
                writer[id.index()] = Some(place as u32);
                bytes[id.index()] = typical_bytes(typing, id).unwrap_or(0);
            }
        }
        Dependencies { reads, starts, writer, bytes }
    }

    fn reads_of(&self, place: usize) -> &[ValueId] {
        &self.reads[self.starts[place]..self.starts[place + 1]]
    }

    fn writers<'a>(&'a self, values: &'a [ValueId]) -> impl DoubleEndedIterator<Item = usize> {
        values.iter().filter_map(|id| Some(self.writer[id.index()]? as usize))
    }

    /// Depth first from the outputs, finishing one operand before starting on the next.
    fn on_demand(&self, body: &Body) -> Vec<usize> {
        let mut order = Vec::with_capacity(body.nodes.len());
        let mut is_started = vec![false; body.nodes.len()];
        let mut stack = Vec::new();
        for root in self.writers(&body.outputs).chain(0..body.nodes.len()) {
            stack.push((root, false));
            while let Some((place, has_operands)) = stack.pop() {
                if has_operands {
                    order.push(place);
                } else if !is_started[place] {
                    is_started[place] = true;
                    stack.push((place, true));
                    let writers = self.writers(self.reads_of(place));
                    stack.extend(writers.rev().map(|writer| (writer, false)));
                }
            }
        }
        order
    }

    fn peak(&self, body: &Body, order: &[usize]) -> u64 {
        let mut liveness = Liveness::default();
        let mut buffers: Vec<Option<LiveBuffer>> = vec![None; self.bytes.len()];
        for (step, &place) in order.iter().enumerate() {
            for buffer in self.reads_of(place).iter().filter_map(|id| buffers[id.index()]) {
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
