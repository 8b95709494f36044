use tensorscope_graph::{Attrs, DType, Graph, GraphBuilder, Op, ValueId};
use tensorscope_ops::{Bindings, run_on_cpu, seeded_inputs};
use tensorscope_report::Settings;

use crate::{analyze, pipeline_of};

fn einsum(g: &mut GraphBuilder, equation: &str, operands: &[ValueId]) -> ValueId {
    g.op_with(Op::Einsum, operands, Attrs::default().with("equation", equation))
}

/// The equations of the optimized graph, which must compute the same as the original.
fn optimized_equations(graph: &Graph) -> Vec<String> {
    let export = pipeline_of(graph).export(&Settings::default()).unwrap();
    let optimized = export.graph();
    let inputs = seeded_inputs(graph, &Bindings::default()).unwrap();
    let [before, after] = [graph, optimized].map(|graph| run_on_cpu(graph, &inputs).unwrap());
    for (a, b) in before.iter().zip(&after) {
        assert_eq!(a.shape(), b.shape());
        assert!(a.to_f64s().iter().zip(b.to_f64s()).all(|(a, b)| (a - b).abs() < 1e-9));
    }
    optimized
        .all_nodes()
        .filter_map(|node| node.attrs.text("equation"))
        .map(str::to_owned)
        .collect()
}

#[test]
fn a_two_step_join_becomes_one_product() {
    let mut g = GraphBuilder::new(17);
    let (p, q) = (g.input("p", DType::F64, "3, 4"), g.input("q", DType::F64, "4, 5"));
    let joined = einsum(&mut g, "ac,cb->acb", &[p, q]);
    let y = einsum(&mut g, "acb->ab", &[joined]);
    assert_eq!(optimized_equations(&g.finish(&[y])), ["ab,bc->ac"]);
}

#[test]
fn a_join_that_is_also_an_output_stays() {
    let mut g = GraphBuilder::new(17);
    let (p, q) = (g.input("p", DType::F64, "3, 4"), g.input("q", DType::F64, "4, 5"));
    let joined = einsum(&mut g, "ac,cb->acb", &[p, q]);
    let y = einsum(&mut g, "acb->ab", &[joined]);
    assert_eq!(optimized_equations(&g.finish(&[y, joined])), ["ac,cb->acb", "acb->ab"]);
}

#[test]
fn a_chain_is_reassociated_through_a_sum() {
    let mut g = GraphBuilder::new(11);
    let [a, b] = ["a", "b"].map(|name| g.input(name, DType::F64, "20, 20"));
    let v = g.input("v", DType::F64, "20");
    let square = einsum(&mut g, "ij,jk->ik", &[a, b]);
    let scaled = einsum(&mut g, "ik,k->ik", &[square, v]);
    let y = g.op_with(
        Op::ReduceSum,
        &[scaled],
        Attrs::default().with("axes", vec![1i64]).with("keepdims", 0),
    );
    let graph = g.finish(&[y]);
    assert_eq!(optimized_equations(&graph), ["ab,b->a", "ab,b->a"]);
    let report = analyze(&graph, &Settings::default()).unwrap();
    assert_eq!(
        [&report.cost, &report.optimized_cost].map(|cost| cost.total_flops.multiply_adds),
        [8400, 800]
    );
}

#[test]
fn greek_labels_are_ordered_and_exported_as_letters() {
    let mut g = GraphBuilder::new(17);
    let operands = [("x", "10, 30"), ("y", "30, 5"), ("z", "5, 60")]
        .map(|(name, shape)| g.input(name, DType::F64, shape));
    let y = einsum(&mut g, "αβ,βγ,γδ", &operands);
    let graph = g.finish(&[y]);
    assert!(
        optimized_equations(&graph)
            .iter()
            .all(|equation| equation.is_ascii() && equation.matches(',').count() == 1)
    );
    let report = analyze(&graph, &Settings::default()).unwrap();
    assert_eq!(report.contractions[0].path, [(0, 1), (0, 1)]);
    assert_eq!(
        (report.cost.total_flops.multiply_adds, report.optimized_cost.total_flops.multiply_adds),
        (4500, 4500)
    );
}
