//! What an edit did: which of the user's nodes it touched, and what it saved.

use rustc_hash::FxHashSet;
use tensorscope_graph::NodeId;

use super::costs::Cost;
use super::{Edit, Editor, Key};

/// A node lists at most this many origins, so that merging a long chain stays linear.
const MAX_ORIGINS: usize = 64;

pub(crate) struct Change {
    pub origins: Vec<NodeId>,
    pub removed: u64,
    pub added: u64,
    pub saved: Cost,
}

impl Change {
    /// One that removes, adds and saves nothing.
    pub fn free() -> Change {
        Change { origins: Vec::new(), removed: 0, added: 0, saved: Cost::ZERO }
    }
}

/// A node that an edit has put into the graph.
pub(super) struct Added {
    pub key: Key,
    /// The node that it is a variant of, whose origins it has already.
    pub original: Option<Key>,
}

impl Editor<'_> {
    /// Gives the origins of the removed nodes to the nodes that do their work.
    pub(super) fn inherit_origins(&mut self, edit: &Edit, added: &[Added], removed: &[Key]) {
        let successors = successors(edit, added);
        if successors.is_empty() {
            return;
        }
        let originals: FxHashSet<Key> = added.iter().filter_map(|node| node.original).collect();
        // Shape arithmetic that merely fell out of use is no part of the new nodes.
        let is_absorbed = |key: &Key| {
            !originals.contains(key) && (*key == edit.root || !self.is_shape_arithmetic(*key))
        };
        let absorbed = self.origins_of(removed.iter().copied().filter(is_absorbed));
        for key in successors {
            if absorbed.is_empty() && self.slot(key).node.origins.is_empty() {
                self.extend_origins(key, &self.origins_of([edit.root]));
            } else {
                self.extend_origins(key, &absorbed);
            }
        }
    }

    pub(super) fn sum_up(&self, root: Key, added: &[Added], removed: &[Key]) -> Change {
        let before = self.cost_of(removed.iter().copied());
        let after = self.cost_of(added.iter().map(|node| node.key));
        Change {
            origins: self.origins_of(removed.iter().copied().chain([root])),
            removed: removed.len() as u64,
            added: added.len() as u64,
            saved: before.combine(after, i64::checked_sub),
        }
    }

    fn is_shape_arithmetic(&self, key: Key) -> bool {
        self.slot(key).node.output(0).is_some_and(|id| self.typing.known(id).is_some())
    }

    fn cost_of(&self, keys: impl Iterator<Item = Key>) -> Cost {
        let costs = keys.map(|key| self.costs.total(self.slot(key).cost_row));
        costs.fold(Cost::ZERO, |sum, cost| sum.combine(cost, i64::checked_add))
    }

    /// In order, each once.
    fn origins_of(&self, keys: impl IntoIterator<Item = Key>) -> Vec<NodeId> {
        let mut origins = Vec::new();
        for key in keys {
            origins.extend_from_slice(&self.slot(key).node.origins);
        }
        origins.sort_unstable();
        origins.dedup();
        origins
    }

    fn extend_origins(&mut self, key: Key, gained: &[NodeId]) {
        let origins = &mut self.slot_mut(key).node.origins;
        for origin in gained.iter().take(MAX_ORIGINS.saturating_sub(origins.len())) {
            if !origins.contains(origin) {
                origins.push(*origin);
            }
        }
    }
}

/// The wholly new nodes. Failing those, the last variant, or the node that the root merged into.
fn successors(edit: &Edit, added: &[Added]) -> Vec<Key> {
    let wholly_new = added.iter().filter(|node| node.original.is_none());
    let mut keys: Vec<Key> = wholly_new.map(|node| node.key).collect();
    if keys.is_empty() {
        keys.extend(added.last().map(|node| node.key).or(edit.merged_into));
    }
    keys
}
