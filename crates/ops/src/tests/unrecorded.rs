//! Operators that a single node's recorded result cannot check.

use tensorscope_graph::DType::{F8E4M3, F32, I32, String as Text, U8};
use tensorscope_graph::{Attrs, GraphBuilder, Op, Tensor};

use super::{floats, inferred, results};
use crate::run_on_cpu;

fn single(op: Op, attrs: Attrs, operands: &[Tensor]) -> Vec<f64> {
    let mut g = GraphBuilder::new(22);
    let operands = Vec::from_iter(operands.iter().map(|operand| g.constant(operand.clone())));
    let y = g.op_with(op, &operands, attrs);
    results(&g.finish(&[y]), &[]).remove(0)
}

fn assert_near(got: &[f64], wanted: &[f64], tolerance: f64) {
    let is_near =
        got.len() == wanted.len() && got.iter().zip(wanted).all(|(a, b)| (a - b).abs() < tolerance);
    assert!(is_near, "{got:?} is not {wanted:?}");
}

#[test]
fn random_draws_follow_their_distributions_and_their_seeds() {
    let moments = |draws: Vec<f64>| {
        let mean = draws.iter().sum::<f64>() / draws.len() as f64;
        [mean, (draws.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / draws.len() as f64).sqrt()]
    };
    let shaped = || Attrs::default().with("shape", vec![200, 200]);
    let normal = |seed: f32| {
        single(
            Op::RandomNormal,
            shaped().with("mean", 3.0).with("scale", 2.0).with("seed", seed),
            &[],
        )
    };
    assert_near(&moments(normal(1.0)), &[3.0, 2.0], 0.04);
    assert!(normal(1.0) == normal(1.0) && normal(1.0) != normal(2.0));
    let uniform = single(Op::RandomUniform, shaped().with("low", -1.0), &[]);
    assert_near(&moments(uniform), &[0.0, 3f64.sqrt().recip()], 0.02);
    let coins = single(Op::Bernoulli, Attrs::default(), &[Tensor::vector(&[0.2f32; 20_000])]);
    assert_near(&moments(coins), &[0.2, 0.4], 0.02);
    let logits = floats(&[1, 3], &[0.0, -99.0, 3f32.ln()]);
    let classes = single(Op::Multinomial, Attrs::default().with("sample_size", 20_000), &[logits]);
    assert_near(&moments(classes), &[1.5, 0.75f64.sqrt()], 0.03);
}

#[test]
fn operators_without_a_cpu_kernel_in_onnx_runtime_give_known_values() {
    let (x, none) = (floats(&[1, 2, 2], &[1.0, 3.0, 5.0, 9.0]), Attrs::default);
    let pair = |a, b| floats(&[2], &[a, b]);
    assert_eq!(
        single(Op::BiasAdd, none(), &[x.clone(), pair(1.0, 2.0), x.clone()]),
        [3.0, 8.0, 11.0, 20.0]
    );
    assert_near(
        &single(Op::BiasSplitGelu, none(), &[x.clone(), pair(1.0, -2.0)]),
        &[1.682_689, 42.0],
        1e-5,
    );
    let softmax = single(Op::BiasSoftmax, none().with("axis", 2), &[x.clone(), pair(2.0, 0.0)]);
    assert_near(&softmax, &[0.5, 0.5, 0.119_203, 0.880_797], 1e-5);
    let normalized =
        single(Op::GroupNorm, none().with("groups", 2), &[x, pair(1.0, 2.0), pair(0.0, 10.0)]);
    assert_near(&normalized, &[-1.0, 8.0, 1.0, 12.0], 1e-4);
    let (scale, zero) = (floats(&[], &[0.5]), Tensor::vector(&[2u8]));
    let operands = [Tensor::vector(&[4u8, 8]), scale, zero.clone(), floats(&[], &[0.25]), zero];
    assert_eq!(single(Op::QLinearReduceMean, none().with("axes", vec![0]), &operands), [10.0]);
}

#[test]
fn a_pooling_window_may_overhang_by_less_than_its_stride() {
    let window = Attrs::default().with("kernel_shape", vec![4]).with("strides", vec![2]);
    assert_eq!(single(Op::AveragePool, window, &[floats(&[1, 1, 3], &[1.0, 2.0, 6.0])]), [3.0]);
}

#[test]
fn a_cast_that_does_not_saturate_is_refused_and_not_approximated() {
    let opaque = |saturate: i64| {
        let mut g = GraphBuilder::new(21);
        let (x, to) = (g.scalar(F32, 1000.0), F8E4M3.onnx_code());
        let y =
            g.op_with(Op::Cast, &[x], Attrs::default().with("to", to).with("saturate", saturate));
        inferred(&g.finish(&[y]), &[]).nodes.remove(0).opaque
    };
    assert_eq!(opaque(0).unwrap(), "float8_e4m3fn without saturation is not supported");
    assert_eq!(opaque(1), None);
}

#[test]
fn a_size_too_long_to_write_down_is_unknown_and_no_overflow() {
    let mut g = GraphBuilder::new(17);
    let (x, flat) = (g.input("x", F32, "a+b+c+d, e+f+g+h, i+j+k+l, m+n+o+p"), g.ints(&[-1]));
    let y = g.op(Op::Reshape, &[x, flat]);
    assert_eq!(inferred(&g.finish(&[y]), &[]).shape_text(y), "[?1]");
}

#[test]
fn a_sequence_is_split_edited_and_joined() {
    let mut g = GraphBuilder::new(17);
    let (x, two, first) = (g.input("x", F32, "5"), g.scalar(I32, 2.0), g.scalar(I32, 0.0));
    let parts = g.op(Op::SplitToSequence, &[x, two]);
    let (head, rest) =
        (g.op(Op::SequenceAt, &[parts, first]), g.op(Op::SequenceErase, &[parts, first]));
    let rotated = g.op(Op::SequenceInsert, &[rest, head]);
    let joined = g.op_with(Op::ConcatFromSequence, &[rotated], Attrs::default().with("axis", 0));
    let length = g.op(Op::SequenceLength, &[rest]);
    let x = floats(&[5], &[1.0, 2.0, 3.0, 4.0, 5.0]);
    assert_eq!(
        results(&g.finish(&[joined, length]), &[x]),
        [vec![3.0, 4.0, 5.0, 1.0, 2.0], vec![2.0]]
    );
}

#[test]
fn an_operator_that_cannot_run_still_has_shapes() {
    let mut g = GraphBuilder::new(20);
    let (words, bytes) = (g.input("words", Text, "n, 1"), g.input("bytes", U8, "36"));
    let joined = g.op(Op::StringConcat, &[words, words]);
    let y = g.op_with(Op::DequantizePacked, &[bytes], Attrs::default().with("shape", vec![2, 32]));
    let mut graph = g.finish(&[y]);
    let inference = inferred(&graph, &[]);
    assert_eq!([joined, y].map(|id| inference.shape_text(id)), ["[n, 1]", "[2, 32]"]);
    graph.body.inputs.remove(0);
    graph.body.nodes.remove(0);
    let refusal = run_on_cpu(&graph, &[Tensor::vector(&[0u8; 36])]).unwrap_err();
    assert!(refusal.to_string().ends_with("DequantizePacked cannot run"), "{refusal}");
}

#[test]
fn attention_counts_both_products_in_full_and_grows_its_cache() {
    let mut g = GraphBuilder::new(23);
    let (query, new) = (g.input("q", F32, "1, 8, n, 64"), g.input("kv", F32, "1, 2, n, 64"));
    let past = g.input("past", F32, "1, 2, past, 64");
    let operands = [Some(query), Some(new), Some(new), None, Some(past), Some(past)];
    let outputs = g.node(Op::Attention, &operands, Attrs::default().with("is_causal", 1), 2);
    let graph = g.finish(&outputs);
    assert_eq!(inferred(&graph, &[]).shape_text(outputs[1]), "[1, 2, n + past, 64]");
    assert_eq!(inferred(&graph, &[("n", 3), ("past", 7)]).multiply_adds(), 2 * 8 * 3 * 10 * 64);
}
