use tensorscope_graph::DType::F32;
use tensorscope_graph::{Attrs, Op};
use tensorscope_report::{Readiness, Settings};

use crate::{chain, conv, summary, try_check};

#[test]
fn a_refused_node_splits_the_graph_and_costs_two_copies() {
    let graph = chain(17, F32, "1, 4, 8, 8", |b, x| {
        let first = conv(b, x);
        let refused = b.op(Op::Round, &[first]);
        conv(b, refused)
    });
    let placement = summary(&graph, "ort-webgpu").placement.unwrap();
    assert_eq!((placement.partitions, placement.boundary_bytes), (2, 2048));
    let copies: Vec<_> =
        placement.boundaries.iter().map(|b| (b.node, b.bytes_in, b.bytes_out)).collect();
    assert_eq!(copies, [(Some(0), Some(0), Some(1024)), (Some(2), Some(1024), Some(0))]);
    assert_eq!(placement.node_share, 2.0 / 3.0);
    assert_eq!(placement.flop_share, Some(4096.0 / (4096.0 + 256.0)));
}

#[test]
fn refusals_side_by_side_split_the_graph_once() {
    let graph = chain(17, F32, "16", |b, x| {
        let shared = b.op(Op::Relu, &[x]);
        let branches = [Op::Round, Op::Sign].map(|op| b.op(op, &[shared]));
        b.op(Op::Add, &branches)
    });
    let placement = summary(&graph, "ort-webgpu").placement.unwrap();
    assert_eq!((placement.partitions, placement.boundary_bytes), (2, 3 * 64));
}

#[test]
fn shape_arithmetic_on_the_host_is_no_alarm() {
    let graph = chain(17, F32, "rows, columns, 4", |b, x| {
        let active = b.op(Op::Relu, &[x]);
        let shape = b.op(Op::Shape, &[active]);
        let (first, rest) = (b.ints(&[1, 0]), b.ints(&[4]));
        let swapped = b.op(Op::Gather, &[shape, first]);
        let target = b.op_with(Op::Concat, &[swapped, rest], Attrs::default().with("axis", 0));
        b.op(Op::Reshape, &[active, target])
    });
    let summary = summary(&graph, "ort-webgpu");
    assert_eq!(summary.readiness(), Readiness::Ready);
    let placement = summary.placement.unwrap();
    assert_eq!((placement.partitions, placement.boundary_bytes, placement.node_share), (1, 0, 1.0));
    assert_eq!(placement.host_nodes, [1, 2, 3]);
}

#[test]
fn a_whole_tensor_made_from_a_shape_is_refused_until_it_folds() {
    let graph = chain(17, F32, "batch, 4", |b, x| {
        let shape = b.op(Op::Shape, &[x]);
        let zeros = b.op(Op::ConstantOfShape, &[shape]);
        b.op(Op::Max, &[x, zeros])
    });
    let refusals = summary(&graph, "ort-webgpu").refusals;
    assert_eq!(
        (refusals[0].op.as_str(), refusals[0].fix.as_deref()),
        ("ConstantOfShape", Some("bind the dimension batch"))
    );
}

#[test]
fn a_shape_taken_from_a_refused_node_splits_the_graph() {
    let graph = chain(17, F32, "rows, 1", |b, x| {
        let active = b.op(Op::Relu, &[x]);
        let places = b.op(Op::NonZero, &[active]);
        let shape = b.op(Op::Shape, &[places]);
        b.op(Op::Expand, &[active, shape])
    });
    assert_eq!(summary(&graph, "ort-webgpu").placement.unwrap().partitions, 2);
}

#[test]
fn a_share_of_partly_unknown_flops_says_so() {
    let graph = chain(17, F32, "16", |b, x| {
        let active = b.op(Op::Relu, &[x]);
        let distinct = b.op(Op::Unique, &[active]);
        b.op(Op::Round, &[distinct])
    });
    let (_, remarks) = try_check(&graph, &Settings::default()).unwrap();
    let remark = remarks.iter().find(|remark| remark.backend.as_deref() == Some("ort-webgpu"));
    assert!(remark.unwrap().message.contains("of the known FLOPs"), "{remark:?}");
}
