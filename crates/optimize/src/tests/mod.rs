//! Every optimized graph here is also run, and compared with the graph that it came from.

mod hazards;
mod notation;
mod random;
mod rules;
mod settings;

use tensorscope_graph::Graph;
use tensorscope_ops::{Bindings, input_symbols};
use tensorscope_report::OptimizationConfig;

use crate::{Optimized, Target, optimize, verify};

/// A different size for each symbol, so that a rewrite cannot confuse two unnoticed.
fn sizes(graph: &Graph) -> Bindings {
    let dims = input_symbols(graph).into_iter().zip([3, 5, 7, 11]).map(|(it, n)| (it.name, n));
    Bindings { dims: dims.collect(), ..Bindings::default() }
}

#[track_caller]
fn checked(graph: &Graph, config: &OptimizationConfig, target: Target) -> Optimized {
    let open = Bindings::default();
    let verification = verify(graph, &open, config, target.clone(), &sizes(graph)).unwrap();
    assert!(verification.matches, "{verification:?}");
    let optimized = optimize(graph, &open, config, target).unwrap();
    let stats = &optimized.stats;
    let change = stats.passes.iter().map(|it| it.nodes_added as i64 - it.nodes_removed as i64);
    assert_eq!(stats.original_ops as i64 + change.sum::<i64>(), stats.optimized_ops as i64);
    optimized
}

#[track_caller]
fn exported(graph: &Graph) -> Optimized {
    checked(graph, &OptimizationConfig::default(), Target::Export)
}

fn operators(graph: &Graph) -> Vec<&str> {
    graph.all_nodes().map(|node| node.op_name()).collect()
}

fn fired(optimized: &Optimized, rule: &str) -> bool {
    optimized.stats.rewrites.iter().any(|rewrite| rewrite.rule == rule)
}
