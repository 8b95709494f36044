//! Finding what a value is used for, so that made-up values for it can be valid.

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use tensorscope_graph::{Dim, Graph, Node, Op, ValueId};

use crate::attrs;
use crate::infer::Typing;
use crate::lowering::normalize_axis;

/// How many values the search for a use passes through.
const MAX_SEARCH: usize = 48;

/// A node, and the position of the operand.
pub(super) type Use<'g> = (&'g Node, usize);

pub(super) struct Usage<'g> {
    readers: FxHashMap<ValueId, SmallVec<[Use<'g>; 2]>>,
}

impl<'g> Usage<'g> {
    pub fn new(graph: &'g Graph) -> Usage<'g> {
        let mut readers = FxHashMap::<_, SmallVec<_>>::default();
        for node in graph.nodes_through_calls() {
            for (position, id) in node.inputs.iter().enumerate() {
                id.iter().for_each(|&id| readers.entry(id).or_default().push((node, position)));
            }
        }
        Usage { readers }
    }

    /// The uses of a value, nearest first, looking through nodes that only pass its elements on.
    pub fn of(&self, value: ValueId) -> Vec<Use<'g>> {
        let (mut uses, mut seen) = (Vec::new(), FxHashSet::default());
        let mut pending = VecDeque::from([value]);
        while let Some(id) = pending.pop_front().filter(|_| seen.len() < MAX_SEARCH) {
            for &(node, position) in self.readers.get(&id).into_iter().flatten() {
                let onward = passed_on(node, position);
                pending.extend(onward.filter(|&next| seen.insert(next)));
                if onward.is_none() || node.op == Op::Gather {
                    uses.push((node, position));
                }
            }
        }
        uses
    }
}

fn passed_on(node: &Node, position: usize) -> Option<ValueId> {
    use Op::*;
    match (node.op, position) {
        (Call, _) => attrs::Subgraph::of(node).body().ok()?.inputs.get(position).copied(),
        (Cast | CastLike | Identity | Reshape | Flatten | Squeeze | Unsqueeze, 0)
        | (Transpose | Expand | Tile | Slice | Split | Gather, 0)
        | (Where, 1 | 2)
        | (Concat, _) => node.output(0),
        _ => None,
    }
}

/// The extent of one axis of one of a node's operands.
pub(super) fn extent(typing: &Typing, node: &Node, operand: usize, axis: i64) -> Option<u64> {
    let shape = typing.shape(node.input(operand)?)?;
    shape[normalize_axis(axis, shape.len()).ok()?].size()
}

/// If the operand is an index, how many valid values it has; 1 where that is not known.
pub(super) fn index_bound(typing: Option<&Typing>, (node, position): Use) -> Option<u64> {
    use Op::*;

    let of = |operand, axis| extent(typing?, node, operand, axis);
    let smallest = || typing?.shape(node.input(0)?)?.iter().filter_map(Dim::size).min();
    let bound = match (node.op, position) {
        (Gather | GatherElements, 1) => of(0, attrs::Gather::of(node).axis()),
        (Scatter | ScatterElements, 1) => of(0, attrs::Scatter::of(node).axis()),
        (GatherBlockQuantized, 1) => of(0, attrs::GatherBlockQuantized::of(node).gather_axis()),
        (GatherND | ScatterND, 1) => smallest(),
        (EmbedLayerNormalization, 0) => of(2, 0),
        (EmbedLayerNormalization, 1) => of(4, 0),
        (EmbedLayerNormalization, 8) => of(3, 0),
        (RotaryEmbedding, 3) => of(1, 0),
        (MsRotaryEmbedding, 1) => of(2, 0),
        (GroupQueryAttention, 9) => of(7, 0),
        (NegativeLogLikelihoodLoss | SoftmaxCrossEntropyLoss, 1) => of(0, 1),
        (RoiAlign, 2) => of(0, 0),
        (MatMulNBits, 4) => of(1, 1),
        _ => return None,
    };
    Some(bound.unwrap_or(1).max(1))
}
