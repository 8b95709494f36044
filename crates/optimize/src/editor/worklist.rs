//! The nodes that wait to be offered to the rules.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::{Editor, Key};

/// A node with its position, by which the earliest comes first.
type Entry = Reverse<(u32, Key)>;

/// A sweep's nodes are sorted once. Only the few that edits bring back go through a heap.
#[derive(Default)]
pub(super) struct Worklist {
    /// The earliest is last.
    sweep: Vec<Entry>,
    requeued: BinaryHeap<Entry>,
}

impl Worklist {
    fn pop(&mut self) -> Option<Key> {
        let is_from_sweep = self.sweep.last() > self.requeued.peek();
        let Reverse((_, key)) = if is_from_sweep { self.sweep.pop() } else { self.requeued.pop() }?;
        Some(key)
    }
}

impl Editor<'_> {
    pub fn queue_all(&mut self) {
        for key in self.keys().rev() {
            if let Some(entry) = self.mark_queued(key) {
                self.worklist.sweep.push(entry);
            }
        }
        // The nodes are nearly in order already, which the stable sort makes use of.
        self.worklist.sweep.sort();
    }

    pub(super) fn enqueue(&mut self, key: Key) {
        if let Some(entry) = self.mark_queued(key) {
            self.worklist.requeued.push(entry);
        }
    }

    /// `None` for a node that is removed, or waits already.
    fn mark_queued(&mut self, key: Key) -> Option<Entry> {
        let slot = self.slot_mut(key);
        if !slot.is_alive || slot.is_queued {
            return None;
        }
        slot.is_queued = true;
        Some(Reverse((slot.position, key)))
    }

    /// The earliest waiting node, so that a node is offered after its operands have settled.
    pub fn next_queued(&mut self) -> Option<Key> {
        loop {
            let key = self.worklist.pop()?;
            self.slot_mut(key).is_queued = false;
            if self.is_alive(key) {
                self.index_node(key);
                self.index_sizes(key);
                return Some(key);
            }
        }
    }
}
