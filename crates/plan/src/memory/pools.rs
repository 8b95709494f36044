//! Pooling by size: whole buffers, each shared by blocks that are never alive together.
//!
//! WebGPU cannot bind one buffer both read-only and writable in a dispatch, even at different
//! offsets, so this is the plan that the GPU runner allocates.

use std::collections::BTreeSet;

use smallvec::SmallVec;

use super::blocks::{Block, Event, events, total};
use super::conflicts::{Conflicts, greatest_first};

#[derive(Clone, Debug, Default)]
pub struct Pools {
    /// The bytes of each buffer.
    pub sizes: Vec<u64>,
    /// How many buffers each of `sizes` stands for: one, unless blocks have copies.
    pub counts: Vec<u64>,
    /// For each block, the buffer of its first copy.
    pub pool_of: Vec<u32>,
}

impl Pools {
    pub fn new(blocks: &[Block], conflicts: Option<&Conflicts>) -> Pools {
        let swept = Pools::as_allocated(blocks);
        let sorted = conflicts.map(|conflicts| Pools::largest_first(blocks, conflicts));
        sorted.filter(|sorted| sorted.bytes() < swept.bytes()).unwrap_or(swept)
    }

    pub fn bytes(&self) -> u64 {
        total(self.sizes.iter().zip(&self.counts).map(|(size, &count)| size.saturating_mul(count)))
    }

    /// Each block takes the smallest free buffer that holds it, or else grows the largest.
    fn as_allocated(blocks: &[Block]) -> Pools {
        let mut pools = Pools::default();
        let mut free: BTreeSet<(u64, u32)> = BTreeSet::new();
        let mut taken_by: Vec<SmallVec<[u32; 2]>> = Vec::with_capacity(blocks.len());
        for event in events(blocks) {
            match event {
                Event::Release(block) => {
                    for pool in std::mem::take(&mut taken_by[block]) {
                        free.insert((pools.sizes[pool as usize], pool));
                    }
                }
                Event::Allocate(block) => {
                    let taken = pools.take(&mut free, &blocks[block]);
                    pools.pool_of.push(taken[0]);
                    taken_by.push(taken);
                }
            }
        }
        pools
    }

    /// Finds a buffer for each copy of `block`. `free` lists the free pools by size.
    fn take(&mut self, free: &mut BTreeSet<(u64, u32)>, block: &Block) -> SmallVec<[u32; 2]> {
        let mut taken = SmallVec::new();
        let mut needed = block.copies;
        while needed > 0 {
            let best = free.range((block.bytes, 0)..).next().or(free.last()).copied();
            let Some((size, pool)) = best else {
                taken.push(self.add(block.bytes, needed));
                break;
            };
            free.remove(&(size, pool));
            let available = self.counts[pool as usize];
            if available > needed {
                self.counts[pool as usize] = needed;
                free.insert((size, self.add(size, available - needed)));
            }
            self.sizes[pool as usize] = size.max(block.bytes);
            needed -= available.min(needed);
            taken.push(pool);
        }
        taken
    }

    /// Buffers are then made in order of falling size, so the last free one is the smallest.
    fn largest_first(blocks: &[Block], conflicts: &Conflicts) -> Pools {
        let mut pools = Pools { pool_of: vec![u32::MAX; blocks.len()], ..Pools::default() };
        let mut barred_to = vec![usize::MAX; blocks.len()];
        for block in greatest_first(blocks, |block| block.bytes) {
            for other in conflicts.of(block) {
                if let Some(barred) = barred_to.get_mut(pools.pool_of[other] as usize) {
                    *barred = block;
                }
            }
            let free = barred_to[..pools.sizes.len()].iter().rposition(|&barred| barred != block);
            pools.pool_of[block] = match free {
                Some(pool) => pool as u32,
                None => pools.add(blocks[block].bytes, 1),
            };
        }
        pools
    }

    fn add(&mut self, bytes: u64, count: u64) -> u32 {
        self.sizes.push(bytes);
        self.counts.push(count);
        self.sizes.len() as u32 - 1
    }
}
