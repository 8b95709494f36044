//! The most bytes that are alive at once when nodes run in the order of the file.

use rustc_hash::FxHashMap;
use tensorscope_graph::{Body, Graph, LiveBuffer, Liveness, Op, ValueId};
use tensorscope_ops::Typing;

pub(super) fn peak_live_bytes(graph: &Graph, typing: &Typing) -> u64 {
    peak_of(&graph.body, &graph.body.inputs, typing)
}

/// Of `inputs` and of what the body's nodes write. A subgraph adds its own peak while it runs.
fn peak_of(body: &Body, inputs: &[ValueId], typing: &Typing) -> u64 {
    let bytes_of = |id| typing.bytes(id).and_then(|bytes| bytes.size()).unwrap_or(0);
    let mut liveness = Liveness::default();
    let mut buffers: FxHashMap<ValueId, LiveBuffer> = FxHashMap::default();
    for &id in inputs {
        buffers.insert(id, liveness.define(0, bytes_of(id)));
    }
    for (step, node) in body.nodes.iter().enumerate() {
        for &buffer in node.reads().filter_map(|id| buffers.get(&id)) {
            liveness.use_at(step, buffer);
        }
        if let Some(inner_peak) = node.bodies().map(|inner| peak_of(inner, &[], typing)).max() {
            liveness.define(step, inner_peak);
        }
        for id in node.given_outputs().filter(|_| node.op != Op::Constant) {
            if !node.op.is_view() {
                buffers.insert(id, liveness.define(step, bytes_of(id)));
            } else if let Some(&viewed) = node.input(0).and_then(|input| buffers.get(&input)) {
                buffers.insert(id, viewed);
            }
        }
    }
    for &buffer in body.outputs.iter().filter_map(|id| buffers.get(id)) {
        liveness.use_at(body.nodes.len(), buffer);
    }
    liveness.peak_bytes()
}
