//! The optimizer's work grows in proportion to the graph, whatever its shape.

use tensorscope_graph::{Attrs, DType, Graph, GraphBuilder, Op};
use tensorscope_ops::Bindings;
use tensorscope_report::OptimizationConfig;

use super::operators;
use crate::editor::LOOKUPS;
use crate::{Target, optimize};

/// Gives the larger of the two graphs, optimized.
#[track_caller]
fn assert_linear(build: fn(usize) -> Graph, size: usize) -> Graph {
    let work = |size| {
        let config = OptimizationConfig::default();
        LOOKUPS.set(0);
        let result = optimize(&build(size), &Bindings::default(), &config, Target::Export);
        (LOOKUPS.get(), result.unwrap().graph)
    };
    let (small, _) = work(size / 10);
    let (large, graph) = work(size);
    assert!(large <= 11 * small, "ten times the nodes took {large} lookups, against {small}");
    graph
}

fn wide_splits(parts: usize) -> Graph {
    let mut g = GraphBuilder::new(17);
    let x = g.input("x", DType::F32, &format!("{parts}, 2, 3"));
    let first_axis = g.ints(&[0]);
    let mut outputs = Vec::new();
    for part in g.node(Op::Split, &[Some(x)], Attrs::default(), parts) {
        outputs.push(g.op(Op::Squeeze, &[part, first_axis]));
    }
    let negated = g.op(Op::Neg, &[x]);
    for part in g.node(Op::Split, &[Some(negated)], Attrs::default(), parts) {
        let mapped = g.op(Op::Exp, &[part]);
        outputs.push(g.op(Op::Transpose, &[mapped]));
    }
    g.finish(&outputs)
}

/// No rule may look at every part for each part.
#[test]
fn a_split_into_very_many_parts_is_optimized() {
    let result = assert_linear(wide_splits, 5000);
    assert_eq!(result.body.outputs.len(), 10_000);
}

fn redundant_chain(blocks: usize) -> Graph {
    let mut g = GraphBuilder::new(17);
    let mut x = g.input("x", DType::F32, "2, 3");
    for _ in 0..blocks {
        let transposed = g.op(Op::Transpose, &[x]);
        let restored = g.op(Op::Transpose, &[transposed]);
        let first = g.op(Op::Tanh, &[restored]);
        let again = g.op(Op::Tanh, &[x]);
        x = g.op(Op::Mul, &[first, again]);
    }
    g.finish(&[x])
}

#[test]
fn a_long_chain_is_not_rescanned_for_each_rewrite() {
    let result = assert_linear(redundant_chain, 1000);
    assert_eq!(operators(&result), ["Tanh", "Mul"].repeat(1000));
}
