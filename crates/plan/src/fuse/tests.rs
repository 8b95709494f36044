use tensorscope_graph::DType::{F32, I4, I32};
use tensorscope_graph::{Attrs, GraphBuilder, Op, ValueId};
use tensorscope_ops::{Bindings, infer, lower_static};

use crate::{FuseOptions, MissReason, Nest, Plan, fuse};

fn plan_with(options: FuseOptions, build: impl FnOnce(&mut GraphBuilder) -> Vec<ValueId>) -> Plan {
    let mut b = GraphBuilder::new(23);
    let outputs = build(&mut b);
    let graph = b.finish(&outputs);
    let typing = infer(&graph, &Bindings::default()).unwrap().typing;
    fuse(&lower_static(&graph, &typing).unwrap().program, &options)
}

fn plan(build: impl FnOnce(&mut GraphBuilder) -> Vec<ValueId>) -> Plan {
    plan_with(FuseOptions::default(), build)
}

fn names(plan: &Plan) -> Vec<&str> {
    plan.kernels.iter().map(|kernel| &*kernel.name).collect()
}

fn reshape(b: &mut GraphBuilder, x: ValueId, shape: &[i64]) -> ValueId {
    let shape = b.ints(shape);
    b.op(Op::Reshape, &[x, shape])
}

fn transpose(b: &mut GraphBuilder, x: ValueId, order: &[i64]) -> ValueId {
    b.op_with(Op::Transpose, &[x], Attrs::default().with("perm", order))
}

fn linear(b: &mut GraphBuilder, x: ValueId) -> ValueId {
    let (weights, bias) = (b.weight(F32, &[32, 32]), b.weight(F32, &[32]));
    let y = b.op(Op::MatMul, &[x, weights]);
    b.op(Op::Add, &[y, bias])
}

fn transformer_block(b: &mut GraphBuilder) -> Vec<ValueId> {
    let (x, mask) = (b.input("x", F32, "2, 10, 32"), b.input("mask", F32, "2, 1, 1, 10"));
    let [q, k, v] = [[0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]].map(|order| {
        let projected = linear(b, x);
        let heads = reshape(b, projected, &[2, 10, 4, 8]);
        transpose(b, heads, &order)
    });
    let scale = b.scalar(F32, 0.35);
    let q = b.op(Op::Mul, &[q, scale]);
    let scores = b.op(Op::MatMul, &[q, k]);
    let scores = b.op(Op::Add, &[scores, mask]);
    let weights = b.op(Op::Softmax, &[scores]);
    let mixed = b.op(Op::MatMul, &[weights, v]);
    let mixed = transpose(b, mixed, &[0, 2, 1, 3]);
    let mixed = reshape(b, mixed, &[2, 10, 32]);
    let y = linear(b, mixed);
    let (y, gain) = (b.op(Op::Add, &[y, x]), b.weight(F32, &[32]));
    vec![b.op(Op::LayerNormalization, &[y, gain])]
}

#[test]
fn a_transformer_block_never_stores_its_scores() {
    let plan = plan(transformer_block);
    let skeletons: Vec<_> = names(&plan).iter().filter_map(|name| name.split('_').next()).collect();
    assert_eq!(skeletons, ["contract", "contract", "contract", "attention", "contract", "rows"]);
    assert!(plan.buffers.values().all(|buffer| buffer.shape != [2, 4, 10, 10]));
    assert_eq!(plan.missed, []);
}

#[test]
fn fusion_saves_bytes_and_keeps_the_work_and_the_origins() {
    let apart =
        plan_with(FuseOptions { fusion: false, ..FuseOptions::default() }, transformer_block);
    let totals = |plan: &Plan| {
        let mut origins: Vec<_> = plan.kernels.iter().flat_map(|k| k.origins.clone()).collect();
        origins.sort_unstable();
        origins.dedup();
        let flops: u64 = plan.kernels.iter().map(|kernel| kernel.flops()).sum();
        ((flops, origins), plan.kernels.iter().map(|kernel| kernel.bytes).sum::<u64>())
    };
    let (fused, unfused) = (totals(&plan(transformer_block)), totals(&apart));
    assert!(apart.kernels.iter().all(|kernel| kernel.steps == 1));
    assert_eq!(fused.0, unfused.0);
    assert!(fused.1 * 2 < unfused.1);
}

#[test]
fn an_epilogue_with_a_diamond_and_a_residual_joins_its_contraction() {
    let plan = plan(|b| {
        let x = b.input("x", F32, "6, 32");
        let y = linear(b, x);
        let y = reshape(b, y, &[2, 3, 32]);
        let gate = b.op(Op::Sigmoid, &[y]);
        let (y, residual) = (b.op(Op::Mul, &[y, gate]), reshape(b, x, &[2, 3, 32]));
        vec![b.op(Op::Add, &[y, residual])]
    });
    assert_eq!(names(&plan), ["contract_MatMul_Add_Sigmoid_Mul"]);
    assert_eq!(plan.kernels[0].bytes, 4 * (2 * 6 * 32 + 32 * 32 + 32));
}

#[test]
fn a_group_norm_is_one_kernel_through_its_reshapes() {
    let plan = plan(|b| {
        let (x, scale, bias) =
            (b.input("x", F32, "2, 6, 5, 5"), b.weight(F32, &[6]), b.weight(F32, &[6]));
        let groups = Attrs::default().with("num_groups", 3i64);
        vec![b.op_with(Op::GroupNormalization, &[x, scale, bias], groups)]
    });
    assert_eq!(names(&plan), ["rows_GroupNormalization"]);
}

#[test]
fn a_reshape_and_an_empty_tensor_need_no_kernel() {
    let plan = plan(|b| {
        let (x, empty) = (b.input("x", F32, "4, 6"), b.input("empty", F32, "2, 0"));
        vec![reshape(b, x, &[24]), b.op(Op::Relu, &[empty])]
    });
    assert!(plan.kernels.is_empty());
    assert_eq!(plan.buffers.values().map(|buffer| buffer.bytes).sum::<u64>(), 96);
}

#[test]
fn a_packed_weight_is_unpacked_by_its_readers() {
    let plan = plan(|b| {
        let (x, packed, scale) =
            (b.input("x", F32, "8, 32"), b.weight(I4, &[32, 32]), b.scalar(F32, 0.5));
        let weights = b.op(Op::DequantizeLinear, &[packed, scale]);
        let y = b.op(Op::MatMul, &[x, weights]);
        vec![b.op(Op::MatMul, &[y, weights])]
    });
    assert_eq!(names(&plan), ["contract_DequantizeLinear_MatMul"; 2]);
    assert_eq!(plan.buffers.values().find(|buffer| buffer.dtype == I4).unwrap().bytes, 512);
}

#[test]
fn many_inputs_are_split_within_the_binding_limit_and_the_plan_says_why() {
    for op in [Op::Concat, Op::Sum] {
        let plan = plan(|b| {
            let parts: Vec<_> = (0..32).map(|k| b.input(&format!("x{k}"), F32, "2, 3")).collect();
            vec![b.op_with(op, &parts, Attrs::default().with("axis", 1i64))]
        });
        assert!((6..=7).contains(&plan.kernels.len()), "{:?}", names(&plan));
        assert!(plan.kernels.iter().all(|kernel| kernel.reads.len() <= 6));
        assert_eq!(plan.missed[0].reason, MissReason::Bindings { limit: 8 });
    }
}

#[test]
fn arithmetic_that_a_contraction_would_repeat_is_stored_and_reported() {
    let plan = plan(|b| {
        let x = b.input("x", F32, "6, 32");
        let y = b.op(Op::Tanh, &[x]);
        vec![linear(b, y)]
    });
    let [miss] = plan.missed.as_slice() else { panic!("{:?}", plan.missed) };
    assert_eq!(
        (miss.producer, miss.consumer, miss.reason),
        (Op::Tanh, Op::MatMul, MissReason::Recomputed)
    );
    assert_eq!((miss.origins.len(), miss.bytes), (3, 2 * 4 * 6 * 32));
}

#[test]
fn a_long_chain_becomes_kernels_of_bounded_size() {
    let plan = plan(|b| {
        let x = b.input("x", F32, "16");
        vec![(0..5000).fold(x, |x, _| b.op(Op::Sin, &[x]))]
    });
    assert!((2..100).contains(&plan.kernels.len()));
    assert!(plan.kernels.iter().all(|kernel| kernel.steps <= 300));
    assert!(plan.missed.iter().all(|miss| miss.reason == MissReason::ExpressionSize));
}

/// Reports hold these names. The other tests pin those of the other skeletons.
#[test]
fn a_kernel_is_named_after_its_skeleton_and_operators() {
    let plan = plan(|b| {
        let x = b.input("x", F32, "8");
        let axis = b.scalar(I32, 0.0);
        let sums = b.op(Op::CumSum, &[x, axis]);
        let count = b.ints(&[3]);
        let top = b.node(Op::TopK, &[Some(sums), Some(count)], Attrs::default(), 2);
        let updates = b.input("updates", F32, "3");
        let scattered = b.op(Op::ScatterElements, &[x, top[1], updates]);
        let to = Attrs::default().with("to", I32.onnx_code());
        vec![b.op_with(Op::BitCast, &[scattered], to)]
    });
    assert_eq!(
        names(&plan),
        [
            "scan_CumSum",
            "sort_TopK",
            "map_ScatterElements",
            "scatter_TopK_ScatterElements",
            "opaque_BitCast"
        ]
    );
}

#[test]
fn a_long_sum_into_few_outputs_is_split() {
    let plan = plan(|b| {
        let (x, y) = (b.input("x", F32, "2, 65536"), b.input("y", F32, "65536, 2"));
        vec![b.op(Op::MatMul, &[x, y])]
    });
    assert_eq!(names(&plan), ["contract_MatMul", "rows_MatMul"]);
    let Nest::Contraction(parts) = &plan.kernels[0].nest else { panic!() };
    assert_eq!(plan.kernels[0].exprs.count(&parts.batch), 256);
}
