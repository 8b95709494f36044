//! One arena: an offset for each block, such that blocks which are alive together lie apart.

use std::collections::{BTreeMap, BTreeSet};

use super::blocks::{Block, Event, events};
use super::conflicts::{Conflicts, greatest_first};
use super::lifetimes::Lifetimes;
use super::pools::Pools;

/// Placing again with the overhanging blocks first usually closes the gap within a few rounds.
const REPAIR_ROUNDS: usize = 8;

#[derive(Clone, Debug, Default)]
pub struct Arena {
    pub bytes: u64,
    /// For each block.
    pub offsets: Vec<u64>,
}

impl Arena {
    /// The smallest of several placements. It is never larger than `pools`.
    pub fn new(lifetimes: &Lifetimes, conflicts: Option<&Conflicts>, pools: &Pools) -> Arena {
        let (blocks, bound) = (&lifetimes.blocks[..], lifetimes.peak_bytes());
        let mut best = Arena::of_pools(blocks, pools);
        best.keep_smaller(Arena::as_allocated(blocks));
        let Some(conflicts) = conflicts else { return best };
        let mut order = greatest_first(blocks, |block| block.bytes);
        for _ in 0..REPAIR_ROUNDS {
            if best.bytes == bound {
                break;
            }
            let arena = Arena::in_order(blocks, conflicts, &order);
            order.sort_by_key(|&it| arena.offsets[it].saturating_add(blocks[it].bytes) <= bound);
            best.keep_smaller(arena);
        }
        best
    }

    fn with_offsets(blocks: &[Block], offsets: Vec<u64>) -> Arena {
        let ends = blocks.iter().zip(&offsets).map(|(block, at)| at.saturating_add(block.bytes));
        Arena { bytes: ends.max().unwrap_or(0), offsets }
    }

    fn keep_smaller(&mut self, other: Arena) {
        if other.bytes < self.bytes {
            *self = other;
        }
    }

    fn of_pools(blocks: &[Block], pools: &Pools) -> Arena {
        let mut end = 0u64;
        let advance = |&size: &u64| {
            let start = end;
            end = end.saturating_add(size);
            start
        };
        let starts: Vec<u64> = pools.sizes.iter().map(advance).collect();
        Arena::with_offsets(blocks, pools.pool_of.iter().map(|&it| starts[it as usize]).collect())
    }

    /// What a best-fit allocator would do as the graph runs.
    fn as_allocated(blocks: &[Block]) -> Arena {
        let (mut heap, mut offsets) = (Heap::default(), Vec::new());
        for event in events(blocks) {
            match event {
                Event::Allocate(block) => offsets.push(heap.take(blocks[block].bytes)),
                Event::Release(block) => heap.give(offsets[block], blocks[block].bytes),
            }
        }
        Arena::with_offsets(blocks, offsets)
    }

    /// Each block takes the lowest gap among the blocks placed before it.
    fn in_order(blocks: &[Block], conflicts: &Conflicts, order: &[usize]) -> Arena {
        let mut offsets: Vec<Option<u64>> = vec![None; blocks.len()];
        let mut taken: Vec<(u64, u64)> = Vec::new();
        for &block in order {
            taken.extend(
                conflicts.of(block).filter_map(|it| Some((offsets[it]?, blocks[it].bytes))),
            );
            taken.sort_unstable();
            let mut offset = 0u64;
            for (start, bytes) in taken.drain(..) {
                if start >= offset.saturating_add(blocks[block].bytes) {
                    break;
                }
                offset = offset.max(start.saturating_add(bytes));
            }
            offsets[block] = Some(offset);
        }
        Arena::with_offsets(blocks, offsets.into_iter().flatten().collect())
    }
}

/// The gaps below `top`, merged with their neighbours.
#[derive(Default)]
struct Heap {
    top: u64,
    size_at: BTreeMap<u64, u64>,
    by_size: BTreeSet<(u64, u64)>,
}

impl Heap {
    fn take(&mut self, bytes: u64) -> u64 {
        let Some(&(size, offset)) = self.by_size.range((bytes, 0)..).next() else {
            let offset = self.top;
            self.top = offset.saturating_add(bytes);
            return offset;
        };
        self.remove(offset, size);
        self.insert(offset.saturating_add(bytes), size - bytes);
        offset
    }

    fn give(&mut self, mut offset: u64, bytes: u64) {
        let mut end = offset.saturating_add(bytes);
        if let Some(&size) = self.size_at.get(&end) {
            self.remove(end, size);
            end = end.saturating_add(size);
        }
        if let Some((&below, &size)) = self.size_at.range(..offset).next_back()
            && below.saturating_add(size) == offset
        {
            self.remove(below, size);
            offset = below;
        }
        if end == self.top { self.top = offset } else { self.insert(offset, end - offset) }
    }

    fn insert(&mut self, offset: u64, size: u64) {
        if size > 0 {
            self.size_at.insert(offset, size);
            self.by_size.insert((size, offset));
        }
    }

    fn remove(&mut self, offset: u64, size: u64) {
        self.size_at.remove(&offset);
        self.by_size.remove(&(size, offset));
    }
}
