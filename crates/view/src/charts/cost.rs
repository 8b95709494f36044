use std::cmp::Reverse;

use tensorscope_report::{CostGroup, NodeCostEstimate, units};

use super::Metric;
use crate::Staged;
use crate::chart::Chart;
use crate::chart::bars::{Bar, axis_for};
use crate::shape::Ink;

const TOP: usize = 12;
pub(super) const PARTIAL: &str = "Some costs are unknown, so these figures are lower bounds.";

/// The items with the largest sizes above zero, largest first, ties in their given order.
pub(super) fn largest<T>(items: &[T], count: usize, size: impl Fn(&T) -> u64) -> Vec<&T> {
    let sizes = items.iter().map(size).enumerate().filter(|&(_, size)| size > 0);
    let mut ranked: Vec<_> = sizes.map(|(at, size)| (Reverse(size), at)).collect();
    if ranked.len() > count {
        ranked.select_nth_unstable(count);
        ranked.truncate(count);
    }
    ranked.sort_unstable();
    ranked.into_iter().map(|(_, at)| &items[at]).collect()
}

pub(super) fn share_of(value: f64, total: f64) -> String {
    format!("{} of the total", units::percent(value / total))
}

fn cost_bars(title: &str, graph: Staged, metric: Metric, bars: Vec<Bar>, width: f64) -> Chart {
    let chart =
        Chart::new(title, width).bars(&axis_for(metric.title(), metric.format(), &bars), bars);
    chart.note_if(graph.cost.partial && metric != Metric::Parameters, PARTIAL)
}

pub fn node_costs(graph: Staged, metric: Metric, width: f64) -> Chart {
    let total = metric.total(graph);
    let bar = |cost: &NodeCostEstimate| {
        let value = metric.of_node(cost);
        let output = format!("{} → {}", cost.op_name, units::shape(cost.output_shape.as_deref()));
        let cell = metric.bounded(value, cost.partial);
        Bar {
            details: vec![share_of(value as f64, total), output],
            nodes: graph.origins([cost.node_id]),
            ..Bar::of(graph.name(cost.node_id), &cell, metric.format(), Ink::MODELLED)
        }
    };
    let bars = largest(&graph.cost.node_costs, TOP, |cost| metric.of_node(cost));
    cost_bars("Costliest nodes", graph, metric, bars.into_iter().map(bar).collect(), width)
}

pub fn operator_costs(graph: Staged, metric: Metric, width: f64) -> Chart {
    let total = metric.total(graph);
    let bar = |group: &CostGroup| {
        let value = metric.of_group(group);
        let cell = metric.bounded(value, group.partial);
        Bar {
            details: vec![share_of(value as f64, total), units::plural(group.num_nodes, "node")],
            nodes: graph.origins_where(|node| node.op == group.name),
            ..Bar::of(&group.name, &cell, metric.format(), Ink::MODELLED)
        }
    };
    let bars = largest(&graph.cost.by_operator, TOP, |group| metric.of_group(group));
    cost_bars("Costliest operators", graph, metric, bars.into_iter().map(bar).collect(), width)
}
