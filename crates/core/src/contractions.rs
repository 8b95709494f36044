//! The orders chosen for the graph's many-operand einsums.

use tensorscope_graph::{Dim, Graph, Node, Op};
use tensorscope_ops::einsum::Equation;
use tensorscope_ops::{Typing, attrs};
use tensorscope_report::{Contraction, record};

pub(crate) fn contractions(
    graph: &Graph,
    typing: &Typing,
    max_elements: Option<u64>,
) -> Vec<Contraction> {
    let many = graph.all_nodes().filter(|node| node.op == Op::Einsum && node.inputs.len() >= 3);
    many.filter_map(|node| describe(node, typing, max_elements)).collect()
}

fn describe(node: &Node, typing: &Typing, max_elements: Option<u64>) -> Option<Contraction> {
    let text = attrs::Einsum::of(node).equation().ok()?;
    let shapes: Vec<&[Dim]> =
        node.given_inputs().map(|id| typing.shape(id)).collect::<Option<_>>()?;
    let equation =
        Equation::parse(text, &shapes.iter().map(|shape| shape.len()).collect::<Vec<_>>()).ok()?;
    let sizes = equation.sizes(&shapes).ok()?;
    let order = equation.order(&sizes, max_elements);
    let is_fixed = sizes.iter().all(|size| size.fixed().is_some());
    let figure = |value: f64| (is_fixed && value < u64::MAX as f64).then_some(value as u64);
    Some(record!(Contraction {
        nodes: node.origins.iter().map(|id| id.0).collect(),
        equation: text.to_owned(),
        path: order.path(),
        multiply_adds: figure(order.multiply_adds),
        left_to_right_multiply_adds: figure(order.left_to_right_multiply_adds),
        largest_intermediate_elements: figure(order.largest_intermediate),
        optimal: order.optimal && is_fixed,
    }))
}
