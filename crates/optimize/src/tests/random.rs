//! Random graphs, made of the steps that rules look for, keep their outputs.

use std::collections::BTreeSet;
use std::fmt::Write;

use fastrand::Rng;
use tensorscope_ops::infer;
use tensorscope_report::{OptimizationConfig, record};

use super::inference::assert_agrees_with_fresh_inference;
use super::notation::graph;
use super::sizes;
use crate::{Target, optimize, verify};

fn joined(numbers: impl IntoIterator<Item = impl ToString>) -> String {
    numbers.into_iter().map(|number| number.to_string()).collect::<Vec<_>>().join(",")
}

/// Statements that compute `y` from `x` and perhaps `z`. They may well not fit together.
fn step(rng: &mut Rng, y: &str, x: &str, z: &str, shape: &[u64]) -> String {
    let rank = shape.len().max(1);
    let (axis, last) = (rng.usize(..rank), shape.last().copied().unwrap_or(1));
    let mut perm: Vec<_> = (0..rank).collect();
    rng.shuffle(&mut perm);
    let shuffled = joined(perm.iter().map(|&axis| shape.get(axis).copied().unwrap_or(1)));
    let binary = rng.choice(["Add", "Sub", "Mul"]).unwrap();
    let (start, end, stride) = (rng.i64(-3..2), rng.i64(-1..9), rng.choice([1, 1, 1, 2]).unwrap());
    let channels = shape.get(1).copied().unwrap_or(1);
    match rng.u32(..23) {
        0 | 1 => format!("{y} = Transpose {x} perm=[{}]", joined(perm)),
        2 => format!("{y} = Reshape {x} [{shuffled}]"),
        3 => format!("{y} = Reshape {x} [0,-1,2]"),
        4 => format!("{y} = Flatten {x} axis={axis}"),
        5 => format!("{y} = {} {x} [{axis}]", rng.choice(["Squeeze", "Unsqueeze"]).unwrap()),
        6 => format!("{y} = Slice {x} [{start}] [{end}] [{axis}] [{stride}]"),
        7 => format!("{y} = Concat {x} {z} axis={axis}"),
        8 => format!("{y}a {y}b = Split {x} axis={axis}; {y} = {binary} {y}b {y}a"),
        9 => format!(
            "{y} = Pad {x} [{}]",
            joined((0..2 * rank).map(|k| (k % rank > 1 && rng.bool()) as u8))
        ),
        10 => {
            format!("{y} = {} {x}", rng.choice(["Relu", "Neg", "Abs", "Tanh", "Identity"]).unwrap())
        }
        11 => format!("{y} = {binary} {x} {}", rng.choice(["0.0", "1.0", "0.5", "-2.0"]).unwrap()),
        12 => format!("{y} = {binary} {x} {z}"),
        13 => format!("{y}w := {last}; {y} = {binary} {x} {y}w"),
        14 => format!("{y}w := {channels},1,1; {y} = {binary} {y}w {x}"),
        15 | 16 => format!("{y}w := {last},4; {y} = MatMul {x} {y}w"),
        17 => format!("{y}w := 4,{channels},2,1; {y} = Conv {x} {y}w"),
        18 => format!("{y} = ReduceMean {x} axes=[{axis}] keepdims={}", rng.u8(..2)),
        19 => format!("{y} = Softmax {x} axis={axis}"),
        20 => format!(
            "{y}s = Shape {z}; {y} = {} {x} {y}s",
            rng.choice(["Reshape", "Expand"]).unwrap()
        ),
        21 => format!("{y} = Clip {x} {start}.5 {end}.5"),
        _ => format!("{y}c = Cast {x} to=float64; {y} = Cast {y}c to=float32"),
    }
}

fn random_graph(rng: &mut Rng) -> String {
    let mut text = format!("v0: {},4,2,6\n", rng.choice(["n", "1", "2"]).unwrap());
    let shape_of = |text: &str, name: usize| {
        let graph = graph(17, &format!("{text}; y = Identity v{name}"));
        let typing = infer(&graph, &sizes(&graph)).ok()?.typing;
        let shape = typing.shape(graph.body.outputs[0])?.iter().map(|dim| dim.size());
        let shape: Vec<u64> = shape.collect::<Option<_>>()?;
        let is_sound = infer(&graph, &Default::default()).is_ok();
        (is_sound && (2..2000).contains(&shape.iter().product::<u64>())).then_some(shape)
    };
    let mut shapes = vec![shape_of(&text, 0).unwrap()];
    while shapes.len() < 14 {
        let new = shapes.len();
        let (x, z) = (if rng.u8(..4) > 0 { new - 1 } else { rng.usize(..new) }, rng.usize(..new));
        let [y, x_name, z_name] = [new, x, z].map(|k| format!("v{k}"));
        let longer = format!("{text}{}\n", step(rng, &y, &x_name, &z_name, &shapes[x]));
        if let Some(shape) = shape_of(&longer, new) {
            text = longer;
            shapes.push(shape);
        }
    }
    // The offset keeps rounding from looking large beside an output that cancels to zero.
    write!(text, "y1 = Add v13 9.0; y2 = Sub 9.0 v{}", rng.usize(..13)).unwrap();
    text
}

#[test]
fn random_graphs_keep_their_outputs() {
    let count = std::env::var("TENSORSCOPE_RANDOM_GRAPHS").map_or(150, |it| it.parse().unwrap());
    let mut rules = BTreeSet::new();
    for seed in 0..count {
        let text = random_graph(&mut Rng::with_seed(seed));
        let (graph, open) = (graph(17, &text), Default::default());
        let config = record!(OptimizationConfig { opset: (seed % 2 == 0).then_some(23) });
        for target in [Target::Export, Target::Kernels] {
            let optimized = optimize(&graph, &open, &config, target.clone()).unwrap();
            let result = verify(&graph, &optimized, &config, target.clone(), &sizes(&graph));
            assert!(result.as_ref().is_ok_and(|it| it.matches), "{target:?} {result:?}\n{text}");
            assert_agrees_with_fresh_inference(&optimized, &text);
            rules.extend(optimized.stats.rewrites.into_iter().map(|rewrite| rewrite.rule));
        }
    }
    assert!(rules.len() >= 20, "the graphs reach only {rules:?}");
}
