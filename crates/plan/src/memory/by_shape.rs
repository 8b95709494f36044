//! Pooling by shape: a replay of the allocations under a [`PoolingPolicy`].

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use tensorscope_report::{PoolingPolicy, PoolingReport, record};

use super::blocks::{Block, Event, events};

/// What one block asks for.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub shape: &'a [u64],
    /// Without padding.
    pub bytes: u64,
}

pub struct ShapePooling {
    pub report: PoolingReport,
    /// The most bytes held at once. A pooled buffer is kept for good, and any other is freed.
    pub peak_bytes: u64,
}

/// `requests` has one entry for each block.
pub fn pool_by_shape(
    blocks: &[Block],
    requests: &[Request],
    policy: PoolingPolicy,
) -> ShapePooling {
    // A shape that comes in several element types is judged by the widest.
    let mut uses: FxHashMap<&[u64], (u64, u64)> = FxHashMap::default();
    for request in requests {
        let (count, bytes) = uses.entry(request.shape).or_default();
        (*count, *bytes) = (*count + 1, request.bytes.max(*bytes));
    }
    let is_pooled = |shape: &[u64]| policy.recommends(uses[shape].1, uses[shape].0);
    let mut shapes: Vec<(&[u64], u64)> = uses.iter().map(|(&shape, it)| (shape, it.0)).collect();
    shapes.sort_unstable_by_key(|&(shape, count)| (Reverse(count), Reverse(uses[shape].1), shape));
    let recommended = || shapes.iter().filter(|(shape, _)| is_pooled(shape));
    let (hits, peak_bytes) = replay(blocks, requests, is_pooled);
    let share = |count: u64| count as f64 / requests.len().max(1) as f64;
    let report = record!(PoolingReport {
        total_shapes_accessed: shapes.len() as u64,
        total_accesses: requests.len() as u64,
        recommended_shapes: recommended().map(|(shape, _)| signature(shape)).collect(),
        recommended_shapes_count: recommended().count() as u64,
        top_10_shapes: shapes.iter().take(10).map(|&(shape, n)| (signature(shape), n)).collect(),
        policy,
        potential_hit_rate: share(recommended().map(|(_, count)| count).sum()),
        replayed_hit_rate: share(hits),
    });
    ShapePooling { report, peak_bytes }
}

fn signature(shape: &[u64]) -> String {
    shape.iter().map(u64::to_string).collect::<Vec<_>>().join("x")
}

/// Gives the requests that find a free buffer, and the peak.
fn replay(
    blocks: &[Block],
    requests: &[Request],
    is_pooled: impl Fn(&[u64]) -> bool,
) -> (u64, u64) {
    let mut free: FxHashMap<(&[u64], u64), u64> = FxHashMap::default();
    let (mut hits, mut held, mut peak) = (0, 0u128, 0);
    for event in events(blocks) {
        let (Event::Allocate(block) | Event::Release(block)) = event;
        let (shape, bytes) = (requests[block].shape, blocks[block].bytes);
        let spare = is_pooled(shape).then(|| free.entry((shape, bytes)).or_default());
        match (event, spare) {
            (Event::Allocate(_), Some(spare @ 1..)) => (*spare, hits) = (*spare - 1, hits + 1),
            (Event::Allocate(_), _) => held += u128::from(bytes),
            (Event::Release(_), Some(spare)) => *spare += 1,
            (Event::Release(_), None) => held -= u128::from(bytes),
        }
        peak = held.max(peak);
    }
    (hits, u64::try_from(peak).unwrap_or(u64::MAX))
}
