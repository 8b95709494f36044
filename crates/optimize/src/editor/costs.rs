//! What each node costs, kept apart from the nodes because matching never reads it.

use std::borrow::Cow;

use tensorscope_ops::NodeCost;

/// `None` where a figure is not a known number.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cost {
    pub flops: Option<i64>,
    pub bytes: Option<i64>,
}

impl Cost {
    pub(super) const ZERO: Cost = Cost { flops: Some(0), bytes: Some(0) };

    fn of(cost: &NodeCost) -> Cost {
        let flops = if cost.incomplete { None } else { cost.work.flops().fixed() };
        Cost { flops, bytes: cost.traffic_bytes.fixed() }
    }

    pub(super) fn combine(self, other: Cost, op: fn(i64, i64) -> Option<i64>) -> Cost {
        let each = |a: Option<i64>, b: Option<i64>| op(a?, b?);
        Cost { flops: each(self.flops, other.flops), bytes: each(self.bytes, other.bytes) }
    }
}

/// A node's place in [`Costs`]: its row of the starting inference, or beyond those for a new node.
#[derive(Clone, Copy)]
pub(super) struct CostRow(pub u32);

pub(super) struct Costs<'a> {
    /// Each covers all the runs of its node.
    given: Cow<'a, [NodeCost]>,
    added: Vec<Added>,
}

struct Added {
    of_one_run: NodeCost,
    runs: Option<i64>,
}

impl<'a> Costs<'a> {
    pub fn new(given: Cow<'a, [NodeCost]>) -> Costs<'a> {
        Costs { given, added: Vec::new() }
    }

    /// Adds a node that runs as often as the one at `beside`.
    pub fn add(&mut self, of_one_run: NodeCost, beside: CostRow) -> CostRow {
        let runs = match self.added(beside) {
            Some(added) => added.runs,
            None => self.inferred(beside).runs.fixed(),
        };
        self.added.push(Added { of_one_run, runs });
        CostRow((self.given.len() + self.added.len() - 1) as u32)
    }

    fn added(&self, row: CostRow) -> Option<&Added> {
        self.added.get((row.0 as usize).checked_sub(self.given.len())?)
    }

    /// What inference gave for the node.
    pub fn inferred(&self, row: CostRow) -> &NodeCost {
        match self.added(row) {
            Some(added) => &added.of_one_run,
            None => &self.given[row.0 as usize],
        }
    }

    /// Over all the node's runs.
    pub fn total(&self, row: CostRow) -> Cost {
        let cost = Cost::of(self.inferred(row));
        match self.added(row) {
            Some(&Added { runs, .. }) => {
                cost.combine(Cost { flops: runs, bytes: runs }, i64::checked_mul)
            }
            None => cost,
        }
    }
}
