//! Finding nodes by name.

use tensorscope_report::NodeInfo;

use crate::{Staged, text};

/// The nodes whose name, operator or tensors' names hold every word of a query. Those with exactly
/// that name or operator are preferred.
pub fn search(graph: Staged, query: &str) -> Vec<u32> {
    let query = query.trim().to_lowercase();
    let holds = |name: &str| query.split_whitespace().all(|word| text::matches(name, word));
    let found = |test: &dyn Fn(&NodeInfo) -> bool| -> Vec<u32> {
        (0..).zip(&graph.graph.nodes).filter(|(_, node)| test(node)).map(|(id, _)| id).collect()
    };
    let is = |name: &str| name.len() == query.len() && holds(name);
    let tensors = |node: &NodeInfo| {
        let tensors = node.inputs.iter().chain(&node.outputs).flatten();
        tensors.filter_map(|&tensor| graph.tensor(tensor)).any(|tensor| holds(&tensor.name))
    };
    let tests: [&dyn Fn(&NodeInfo) -> bool; 3] = [
        &|node| is(&node.name) || is(&node.op),
        &|node| holds(&node.name) || holds(&node.op),
        &tensors,
    ];
    tests
        .into_iter()
        .filter(|_| !query.is_empty())
        .map(found)
        .find(|nodes| !nodes.is_empty())
        .unwrap_or_default()
}
