//! Dividing a graph between an accelerator and the CPU.

use rustc_hash::{FxHashMap, FxHashSet};
use tensorscope_graph::ValueId;
use tensorscope_report::{Boundary, Placement, record};

use crate::indexed::IndexedGraph;
use crate::legality::Verdict;

pub(crate) fn place(indexed: &IndexedGraph, verdicts: &[Verdict]) -> Placement {
    let (partition_of, mut boundaries) = partition(indexed, verdicts);
    let partitions = boundaries.len() as u64;
    let boundary_bytes = count_copies(indexed, verdicts, &partition_of, &mut boundaries);
    boundaries.retain(|boundary| (boundary.bytes_in, boundary.bytes_out) != (Some(0), Some(0)));

    let share = |weight: &dyn Fn(usize) -> f64| {
        let (mut accepted, mut all) = (0.0, 0.0);
        for (index, verdict) in verdicts.iter().enumerate() {
            match verdict {
                Verdict::Runs { .. } => {
                    (accepted, all) = (accepted + weight(index), all + weight(index))
                }
                Verdict::Refused(_) => all += weight(index),
                Verdict::Folded | Verdict::Host { .. } => {}
            }
        }
        (all > 0.0).then(|| accepted / all)
    };
    let on_host =
        (0..verdicts.len()).filter(|&index| matches!(verdicts[index], Verdict::Host { .. }));
    record!(Placement {
        partitions,
        node_share: share(&|_| 1.0).unwrap_or(1.0),
        flop_share: share(&|index| indexed.nodes[index].flops.unwrap_or(0) as f64),
        boundary_bytes,
        boundaries,
        host_nodes: indexed.origins(on_host),
    })
}

/// A Shape on the host waits for its operand, but does not bring it there.
fn reads_on_cpu(verdict: &Verdict) -> bool {
    matches!(verdict, Verdict::Refused(_) | Verdict::Host { reads_data: true })
}

/// The fewest partitions that no path leaves and enters again. A node's phase is how often the
/// work must have returned to the CPU before it can run. Each subgraph is divided on its own.
fn partition(indexed: &IndexedGraph, verdicts: &[Verdict]) -> (Vec<Option<usize>>, Vec<Boundary>) {
    let mut phases = vec![0u32; verdicts.len()];
    let mut partition_of = vec![None; verdicts.len()];
    let (mut numbers, mut boundaries) = (FxHashMap::default(), Vec::new());
    for (index, (node, verdict)) in indexed.nodes.iter().zip(verdicts).enumerate() {
        let reads = node.node.given_inputs().chain(node.captures.iter().copied());
        let producers = reads.filter_map(|id| indexed.value(id).producer);
        let local = producers.filter(|&producer| indexed.nodes[producer].scope == node.scope);
        let phase_after = |producer: usize| {
            phases[producer] + u32::from(reads_on_cpu(verdict) && partition_of[producer].is_some())
        };
        phases[index] = local.map(phase_after).max().unwrap_or(0);
        if matches!(verdict, Verdict::Runs { .. }) {
            partition_of[index] =
                Some(*numbers.entry((node.scope, phases[index])).or_insert_with(|| {
                    boundaries.push(record!(Boundary {
                        partition: boundaries.len() as u64,
                        node: node.node.origins.first().map(|origin| origin.0),
                        bytes_in: Some(0),
                        bytes_out: Some(0),
                    }));
                    boundaries.len() - 1
                }));
        }
    }
    (partition_of, boundaries)
}

/// A tensor is copied once, however many nodes read it on the other side.
fn count_copies(
    indexed: &IndexedGraph,
    verdicts: &[Verdict],
    partition_of: &[Option<usize>],
    boundaries: &mut [Boundary],
) -> u64 {
    let mut copied = FxHashSet::<ValueId>::default();
    let mut total = 0u64;
    for (reader, node) in indexed.nodes.iter().enumerate() {
        for id in node.node.given_inputs() {
            let Some(writer) = indexed.value(id).producer else { continue };
            let tally = match (partition_of[writer], partition_of[reader]) {
                (_, Some(to)) if verdicts[writer].is_refused() => &mut boundaries[to].bytes_in,
                (Some(from), _) if reads_on_cpu(&verdicts[reader]) => {
                    &mut boundaries[from].bytes_out
                }
                _ => continue,
            };
            if copied.insert(id) {
                let bytes = indexed.bytes(id);
                *tally = tally.zip(bytes).map(|(so_far, bytes)| so_far.saturating_add(bytes));
                total = total.saturating_add(bytes.unwrap_or(0));
            }
        }
    }
    total
}
