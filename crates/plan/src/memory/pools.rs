//! Pooling by size: whole buffers, each shared by blocks that are never alive together.
//!
//! WebGPU cannot bind one buffer both read-only and writable in a dispatch, even at different
//! offsets, so this is the plan that the GPU runner allocates.

use std::collections::BTreeSet;

use super::blocks::{Block, Event, events, total};
use super::conflicts::{Conflicts, greatest_first};

#[derive(Clone, Debug, Default)]
pub struct Pools {
    /// The bytes of each buffer.
    pub sizes: Vec<u64>,
    /// For each block.
    pub pool_of: Vec<u32>,
}

impl Pools {
    pub fn new(blocks: &[Block], conflicts: Option<&Conflicts>) -> Pools {
        let swept = Pools::as_allocated(blocks);
        let sorted = conflicts.map(|conflicts| Pools::largest_first(blocks, conflicts));
        sorted.filter(|sorted| sorted.bytes() < swept.bytes()).unwrap_or(swept)
    }

    pub fn bytes(&self) -> u64 {
        total(self.sizes.iter().copied())
    }

    /// Each block takes the smallest free buffer that holds it, or else grows the largest.
    fn as_allocated(blocks: &[Block]) -> Pools {
        let mut pools = Pools::default();
        let mut free: BTreeSet<(u64, u32)> = BTreeSet::new();
        for event in events(blocks) {
            match event {
                Event::Release(block) => {
                    let pool = pools.pool_of[block];
                    free.insert((pools.sizes[pool as usize], pool));
                }
                Event::Allocate(block) => {
                    let bytes = blocks[block].bytes;
                    let found = free.range((bytes, 0)..).next().or(free.last()).copied();
                    let found = found.and_then(|entry| free.take(&entry));
                    let pool = pools.hold(found.map(|(_, pool)| pool), bytes);
                    pools.pool_of.push(pool);
                }
            }
        }
        pools
    }

    /// Buffers are then made in order of falling size, so the last free one is the smallest.
    fn largest_first(blocks: &[Block], conflicts: &Conflicts) -> Pools {
        let mut pools = Pools { sizes: Vec::new(), pool_of: vec![u32::MAX; blocks.len()] };
        let mut barred_to = vec![usize::MAX; blocks.len()];
        for block in greatest_first(blocks, |block| block.bytes) {
            for other in conflicts.of(block) {
                if let Some(barred) = barred_to.get_mut(pools.pool_of[other] as usize) {
                    *barred = block;
                }
            }
            let free = barred_to[..pools.sizes.len()].iter().rposition(|&barred| barred != block);
            pools.pool_of[block] = pools.hold(free.map(|pool| pool as u32), blocks[block].bytes);
        }
        pools
    }

    /// Makes `pool`, or a new buffer, large enough.
    fn hold(&mut self, pool: Option<u32>, bytes: u64) -> u32 {
        let pool = pool.unwrap_or(self.sizes.len() as u32);
        match self.sizes.get_mut(pool as usize) {
            Some(size) => *size = bytes.max(*size),
            None => self.sizes.push(bytes),
        }
        pool
    }
}
