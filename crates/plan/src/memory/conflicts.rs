//! Which blocks are alive together.

use std::cmp::Reverse;

use super::blocks::Block;

/// The pairs can grow with the square of the blocks. Past this many, planners use a single sweep.
const MAX_PAIRS: usize = 1 << 21;

pub struct Conflicts {
    /// Where each block's list begins in `others`, and then where the last one ends.
    starts: Vec<u32>,
    others: Vec<u32>,
}

impl Conflicts {
    /// `None` if there are too many pairs to list.
    pub fn new(blocks: &[Block]) -> Option<Conflicts> {
        // The copies that pile up in a rolled loop are all alive together.
        if blocks.iter().any(|block| block.copies > 1) {
            return None;
        }
        // Blocks are sorted by first step, so those that begin during one follow it directly.
        let pairs = || {
            blocks.iter().enumerate().flat_map(|(a, block)| {
                let later =
                    (a + 1..blocks.len()).take_while(|&b| blocks[b].span.first <= block.span.last);
                later.map(move |b| (a, b))
            })
        };
        let mut starts = vec![0u32; blocks.len() + 1];
        for (count, (a, b)) in pairs().enumerate() {
            if count == MAX_PAIRS {
                return None;
            }
            starts[a] += 1;
            starts[b] += 1;
        }
        let mut total = 0;
        for start in &mut starts {
            total += *start;
            *start = total;
        }
        let mut others = vec![0; total as usize];
        for (block, other) in pairs().flat_map(|(a, b)| [(a, b), (b, a)]) {
            starts[block] -= 1;
            others[starts[block] as usize] = other as u32;
        }
        Some(Conflicts { starts, others })
    }

    pub fn of(&self, block: usize) -> impl Iterator<Item = usize> + '_ {
        let range = self.starts[block] as usize..self.starts[block + 1] as usize;
        self.others[range].iter().map(|&other| other as usize)
    }
}

/// Positions of `blocks`, with the greatest key first and ties in order of allocation.
pub fn greatest_first<K: Ord>(blocks: &[Block], key: impl Fn(&Block) -> K) -> Vec<usize> {
    let mut order: Vec<usize> = (0..blocks.len()).collect();
    order.sort_by_key(|&block| Reverse(key(&blocks[block])));
    order
}
