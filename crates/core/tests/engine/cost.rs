use tensorscope_graph::{Attrs, DType, GraphBuilder, Op};
use tensorscope_report::{FlopEstimate, MemoryCostEstimate, Settings};

use crate::{analyze, at, mlp};

#[test]
fn a_small_network_is_counted_exactly() {
    let cost = analyze(&mlp(4), &at(&[("batch", 2)])).unwrap().cost;
    assert_eq!(cost.total_flops, FlopEstimate::new(2 * 8 * 16 + 2 * 16 * 4, 0, 0, 32));
    assert_eq!(cost.node_costs[0].memory, MemoryCostEstimate::new(64 + 512, 128, 0));
    assert_eq!((cost.parameters, cost.parameter_bytes), (192, 768));
    assert_eq!((cost.peak_memory_bytes, cost.peak_live_bytes), (704, 256));
    assert_eq!(cost.formulas.multiply_adds.as_deref(), Some("192*batch"));
    assert_eq!((cost.partial, cost.estimated_time_ns), (false, None));
    let scopes: Vec<_> =
        cost.by_scope.iter().map(|scope| (&*scope.name, scope.flops.multiply_adds)).collect();
    assert_eq!(scopes, [("net", 384), ("net/in", 256), ("net/out", 128)]);
    assert_eq!((&*cost.by_operator[0].name, cost.by_operator[0].num_nodes), ("MatMul", 2));
}

#[test]
fn the_schedule_starts_the_dearer_branch_and_finds_the_critical_path() {
    let mut g = GraphBuilder::new(17);
    let x = g.input("x", DType::F32, "10, 10");
    let cheap = g.op(Op::Relu, &[x]);
    let cheap = g.op(Op::Abs, &[cheap]);
    let dear = g.op(Op::MatMul, &[x, x]);
    let y = g.op(Op::Add, &[cheap, dear]);
    let cost = analyze(&g.finish(&[y]), &Settings::default()).unwrap().cost;
    assert_eq!(cost.schedule.order, [2, 0, 1, 3]);
    assert_eq!(
        (cost.schedule.critical_path, cost.schedule.critical_path_flops),
        (vec![2, 3], 2100)
    );
    assert!((cost.schedule.parallelism_score - 200.0 / 2300.0).abs() < 1e-12);
    assert_eq!(cost.bottleneck_nodes, [2]);
}

#[test]
fn a_lookup_moves_only_its_rows_and_a_view_nothing() {
    let mut g = GraphBuilder::new(17);
    let (ids, table) = (g.input("ids", DType::I64, "4"), g.weight(DType::F16, &[50_000, 32]));
    let rows = g.op(Op::Gather, &[table, ids]);
    let flat = g.op_with(Op::Flatten, &[rows], Attrs::default().with("axis", 0));
    let cost = analyze(&g.finish(&[flat]), &Settings::default()).unwrap().cost;
    assert_eq!(cost.node_costs[0].memory.input_bytes, 3_200_000 + 32);
    assert_eq!([0, 1].map(|node| cost.node_costs[node].traffic_bytes), [32 + 256 + 256, 0]);
}

#[test]
fn time_is_a_roofline_plus_launches() {
    let mut g = GraphBuilder::new(17);
    let x = g.input("x", DType::F32, "4096, 4096");
    let y = g.op(Op::MatMul, &[x, x]);
    let mut settings = Settings::default();
    settings.device = Some("rtx-4090".to_owned());
    let time = analyze(&g.finish(&[y]), &settings).unwrap().cost.estimated_time_ns.unwrap();
    assert_eq!(
        time,
        (2.0 * 4096f64.powi(3) / 82.6e3 + tensorscope_report::ASSUMED_LAUNCH_NS) as u64
    );
}

#[test]
fn a_size_that_depends_on_data_makes_totals_partial() {
    let mut g = GraphBuilder::new(17);
    let x = g.input("x", DType::F32, "6");
    let positions = g.op(Op::NonZero, &[x]);
    let y = g.op(Op::Neg, &[positions]);
    let report = analyze(&g.finish(&[y]), &Settings::default()).unwrap();
    assert!(report.cost.partial && report.cost.node_costs[1].partial);
    assert_eq!(report.compilation.launches_after, None);
    assert!(report.diagnostics.iter().any(|diagnostic| diagnostic.code == "data-dependent"));
}

#[test]
fn no_saving_is_claimed_between_lower_bounds() {
    let mut g = GraphBuilder::new(17);
    let x = g.input("x", DType::F32, "6");
    let negated = g.op(Op::Neg, &[x]);
    let same = g.op(Op::Neg, &[negated]);
    let y = g.op(Op::NonZero, &[same]);
    let findings = analyze(&g.finish(&[y]), &Settings::default()).unwrap().findings;
    let export = findings.iter().find(|it| it.text.starts_with("Export")).unwrap();
    assert!(export.text.ends_with("66.7% of the nodes."), "{}", export.text);
}

#[test]
fn weights_count_though_their_readers_depend_on_data() {
    let mut g = GraphBuilder::new(17);
    let (x, keep) = (g.input("x", DType::F32, "6, 64"), g.input("keep", DType::Bool, "6"));
    let w = g.weight(DType::F32, &[64, 64]);
    let rows = g.op_with(Op::Compress, &[x, keep], Attrs::default().with("axis", 0i64));
    let hidden = g.op(Op::MatMul, &[rows, w]);
    let y = g.op(Op::MatMul, &[hidden, w]);
    let memory = analyze(&g.finish(&[y]), &Settings::default()).unwrap().memory;
    assert_eq!((memory.partial, memory.weight_bytes), (true, 64 * 64 * 4));
}

#[test]
fn a_sweep_follows_the_dimension() {
    let points =
        crate::pipeline_of(&mlp(4)).sweep(&Settings::default(), None, "batch", &[1, 10]).unwrap();
    assert_eq!(points.iter().map(|point| point.total_flops).collect::<Vec<_>>(), [400, 4000]);
}

#[test]
fn masked_attention_is_one_launch_before_and_after_it_is_recognised() {
    let mut g = GraphBuilder::new(17);
    let [q, k, v, mask] = [("q", "1,2,8,4"), ("k", "1,2,4,8"), ("v", "1,2,8,4"), ("m", "1,1,1,8")]
        .map(|(name, shape)| g.input(name, DType::F32, shape));
    let scores = g.op(Op::MatMul, &[q, k]);
    let masked = g.op(Op::Add, &[scores, mask]);
    let weights = g.op(Op::Softmax, &[masked]);
    let y = g.op(Op::MatMul, &[weights, v]);
    let stats = analyze(&g.finish(&[y]), &Settings::default()).unwrap().compilation;
    assert_eq!((stats.launches_before, stats.launches_after), (Some(1), Some(1)));
}
