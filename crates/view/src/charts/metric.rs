use tensorscope_report::{CostGroup, NodeCostEstimate};

use crate::Staged;
use crate::table::{Cell, Format};

/// What cost is counted in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Metric {
    Flops,
    Traffic,
    Parameters,
}

impl Metric {
    pub fn title(self) -> &'static str {
        match self {
            Metric::Flops => "FLOPs",
            Metric::Traffic => "Bytes read and written",
            Metric::Parameters => "Parameters",
        }
    }

    pub(crate) fn format(self) -> Format {
        match self {
            Metric::Flops => Format::Flops,
            Metric::Traffic => Format::Bytes,
            Metric::Parameters => Format::Count,
        }
    }

    pub(crate) fn of_node(self, cost: &NodeCostEstimate) -> u64 {
        match self {
            Metric::Flops => cost.flops.total_flops,
            Metric::Traffic => cost.traffic_bytes,
            Metric::Parameters => cost.parameters,
        }
    }

    pub(super) fn of_group(self, group: &CostGroup) -> u64 {
        match self {
            Metric::Flops => group.flops.total_flops,
            Metric::Traffic => group.bytes,
            Metric::Parameters => group.parameters,
        }
    }

    pub(super) fn total(self, graph: Staged) -> f64 {
        graph.cost.node_costs.iter().map(|cost| self.of_node(cost) as f64).sum()
    }

    /// Weights are counted even where a node's cost is unknown.
    pub(super) fn bounded(self, value: u64, partial: bool) -> Cell<'static> {
        Cell::bounded(value, partial && self != Metric::Parameters)
    }
}
