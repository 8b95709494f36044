//! A graph at definite sizes, as a report shows it: its nodes, tensors and costs.

use tensorscope_graph::Graph;
use tensorscope_ops::Inference;

use crate::cost::{self, Costs};
use crate::outline::{Outline, outline};

#[derive(Clone)]
pub(crate) struct Description {
    pub outline: Outline,
    pub costs: Costs,
}

impl Description {
    /// A rewritten graph takes its name scopes from `original`, which describes the user's graph.
    pub fn new(graph: &Graph, inference: &Inference, original: Option<&Description>) -> Self {
        let original = original.map(|original| &original.outline.graph);
        let outline = outline(graph, &inference.typing, original);
        let scopes: Vec<&str> = outline.graph.nodes.iter().map(|node| &*node.scope).collect();
        let costs = cost::summarize(graph, inference, &scopes);
        Description { outline, costs }
    }
}
