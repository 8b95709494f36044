//! Pooling by shape: a replay of the allocations under a [`PoolingPolicy`].

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use tensorscope_report::{PoolingPolicy, PoolingReport, record};

use super::blocks::{Block, Event, events, total};

/// What one block asks for.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub shape: &'a [u64],
    /// Without padding.
    pub bytes: u64,
    /// How many of a run's requests it stands for.
    pub count: u64,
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
        *count = count.saturating_add(request.count);
        *bytes = request.bytes.max(*bytes);
    }
    let is_pooled = |shape: &[u64]| policy.recommends(uses[shape].1, uses[shape].0);
    let mut shapes: Vec<(&[u64], u64)> = uses.iter().map(|(&shape, it)| (shape, it.0)).collect();
    shapes.sort_unstable_by_key(|&(shape, count)| (Reverse(count), Reverse(uses[shape].1), shape));
    let recommended = || shapes.iter().filter(|(shape, _)| is_pooled(shape));
    let (hits, peak_bytes) = replay(blocks, requests, is_pooled);
    let accesses = total(requests.iter().map(|request| request.count));
    let share = |count: u64| count as f64 / accesses.max(1) as f64;
    let report = record!(PoolingReport {
        total_shapes_accessed: shapes.len() as u64,
        total_accesses: accesses,
        recommended_shapes: recommended().map(|(shape, _)| signature(shape)).collect(),
        recommended_shapes_count: recommended().count() as u64,
        top_10_shapes: shapes.iter().take(10).map(|&(shape, n)| (signature(shape), n)).collect(),
        policy,
        potential_hit_rate: share(total(recommended().map(|&(_, count)| count))),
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
    let mut hits = 0u64;
    let mut held = 0u128;
    let mut peak = 0;
    for event in events(blocks) {
        let (Event::Allocate(index) | Event::Release(index)) = event;
        let Block { bytes, copies, .. } = blocks[index];
        let Request { shape, count, .. } = requests[index];
        let bytes_of = |buffers: u64| u128::from(bytes) * u128::from(buffers);
        let spare = is_pooled(shape).then(|| free.entry((shape, bytes)).or_default());
        match (event, spare) {
            // Requests that are never alive together take the same buffers in turn.
            (Event::Allocate(_), Some(spare)) => {
                let misses = copies.saturating_sub(*spare);
                *spare -= copies - misses;
                hits = hits.saturating_add(count - misses);
                held += bytes_of(misses);
            }
            (Event::Allocate(_), None) => held += bytes_of(copies),
            (Event::Release(_), Some(spare)) => *spare += copies,
            (Event::Release(_), None) => held -= bytes_of(copies),
        }
        peak = held.max(peak);
    }
    (hits, u64::try_from(peak).unwrap_or(u64::MAX))
}
