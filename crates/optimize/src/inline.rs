//! Replacing calls of local functions by their bodies.

use rustc_hash::{FxHashMap, FxHashSet};
use tensorscope_graph::{Attr, Body, Graph, Node, NodeId, Op, ValueId};

use crate::rule::{EXPORT_AND_KERNELS, Pass, Rule, Stage};

pub(crate) const INLINE_FUNCTION: Rule = Rule {
    name: "inline-function",
    pass: Pass::Prepare,
    summary: "Replaces a call of a local function by its body.",
    targets: EXPORT_AND_KERNELS,
    stage: Stage::Whole,
    roots: &[],
    apply: |_| None,
};

/// A call that was replaced.
pub(crate) struct Inlined {
    pub origins: Vec<NodeId>,
    pub nodes_added: u64,
}

type Renaming = FxHashMap<ValueId, Option<ValueId>>;

pub(crate) fn inline_functions(graph: &mut Graph) -> Vec<Inlined> {
    let mut calls = Vec::new();
    let opset = graph.opset().unwrap_or(1);
    inline_in(&mut graph.body, opset, &mut calls);
    calls
}

fn inline_in(body: &mut Body, opset: u32, calls: &mut Vec<Inlined>) {
    if !body.all_nodes().any(|node| node.op == Op::Call) {
        return;
    }
    for mut node in std::mem::take(&mut body.nodes) {
        let function = if node.op == Op::Call { node.attrs.remove("body") } else { None };
        if let Some(Attr::Body(mut function)) = function {
            // Calls inside a function are not nodes of the user's graph, so they go uncounted.
            inline_in(&mut function, opset, &mut Vec::new());
            connect(&node, &mut function, opset);
            let nodes_added = function.all_nodes().count() as u64;
            calls.push(Inlined { origins: node.origins.to_vec(), nodes_added });
            body.nodes.append(&mut function.nodes);
        } else {
            node.bodies_mut().for_each(|inner| inline_in(inner, opset, calls));
            body.nodes.push(node);
        }
    }
}

/// Makes the function's nodes read the call's operands and write its results.
fn connect(call: &Node, function: &mut Body, opset: u32) {
    let mut renaming: Renaming =
        function.inputs.iter().enumerate().map(|(k, &formal)| (formal, call.input(k))).collect();
    let mut written: FxHashSet<_> = function.nodes.iter().flat_map(Node::given_outputs).collect();
    for (&formal, &actual) in function.outputs.iter().zip(&call.outputs) {
        let Some(actual) = actual else { continue };
        if written.remove(&formal) {
            renaming.insert(formal, Some(actual));
        } else {
            let copy = Node::new(Op::Identity, opset, &[formal], &[actual]);
            function.nodes.push(Node { origins: call.origins.clone(), ..copy });
        }
    }
    rename(function, &renaming);
}

fn rename(body: &mut Body, renaming: &Renaming) {
    let renamed = |id: ValueId| renaming.get(&id).copied().unwrap_or(Some(id));
    body.outputs.iter_mut().for_each(|id| *id = renamed(*id).unwrap_or(*id));
    for node in &mut body.nodes {
        node.inputs.iter_mut().chain(&mut node.outputs).for_each(|id| *id = id.and_then(renamed));
        node.bodies_mut().for_each(|inner| rename(inner, renaming));
    }
}
