//! Merging a contraction, a softmax and a second contraction, so that no score is ever stored.

use rustc_hash::FxHashMap;
use tensorscope_graph::Scalar;
use tensorscope_prim::{BinaryOp, BufferId, ComputeType, ReduceOp, UnaryOp};

use super::context::Context;
use super::finish::{complete, name};
use crate::{
    Attention, Axes, Contraction, ExprArena, ExprId, ExprNode, Kernel, Nest, Rows, Store,
    Substitution,
};

/// An invocation keeps a whole query and a whole value in registers.
const MAX_HEAD_SIZE: u64 = 256;

pub(super) fn merge(kernels: &mut Vec<Kernel>, context: &Context) {
    let mut readers: FxHashMap<BufferId, usize> = FxHashMap::default();
    let mut writers: FxHashMap<BufferId, Option<usize>> = FxHashMap::default();
    for (number, kernel) in kernels.iter().enumerate() {
        kernel.reads.iter().for_each(|&read| *readers.entry(read).or_default() += 1);
        writers.entry(kernel.output).and_modify(|sole| *sole = None).or_insert(Some(number));
    }
    // The kernel that alone writes a buffer which one kernel reads and nothing else needs.
    let feeder = |buffer: &BufferId| {
        let is_private = readers.get(buffer) == Some(&1) && !context.is_result(*buffer);
        *writers.get(buffer).filter(|_| is_private)?
    };
    let mut is_merged = vec![false; kernels.len()];
    for last in 0..kernels.len() {
        let found = kernels[last].reads.iter().filter_map(feeder).find_map(|middle| {
            kernels[middle].reads.iter().filter_map(feeder).find_map(|first| {
                let merged = merged([first, middle, last].map(|k| &kernels[k]), context)?;
                Some((first, middle, merged))
            })
        });
        if let Some((first, middle, merged)) = found {
            (is_merged[first], is_merged[middle], kernels[last]) = (true, true, merged);
        }
    }
    let mut is_merged = is_merged.into_iter();
    kernels.retain(|_| is_merged.next() == Some(false));
}

fn merged(parts: [&Kernel; 3], context: &Context) -> Option<Kernel> {
    let [scores, softmax, mix] = parts;
    let (exprs, nest) = nest_of(scores, softmax, mix)?;
    let mut kernel = Kernel { exprs, nest: Nest::Attention(nest), ..mix.clone() };
    kernel.name = name(&kernel.nest, parts.iter().map(|part| part.op));
    for part in [scores, softmax] {
        kernel.origins.extend(&part.origins);
        kernel.work += &part.work;
        kernel.steps += part.steps;
    }
    complete(&mut kernel, context);
    let bindings: u64 = kernel.reads.iter().map(|&read| context.bindings(read)).sum();
    let needs_parts =
        kernel.reads.iter().any(|read| [scores.output, softmax.output].contains(read));
    (bindings <= context.options.read_bindings() && !needs_parts).then_some(kernel)
}

fn nest_of(scores: &Kernel, softmax: &Kernel, mix: &Kernel) -> Option<(ExprArena, Attention)> {
    let (Nest::Contraction(first), Nest::Rows(rows), Nest::Contraction(last)) =
        (&scores.nest, &softmax.nest, &mix.nest)
    else {
        return None;
    };
    let (score, zero_if_masked) = as_softmax(rows, &softmax.exprs)?;
    let sides = [
        (last.left, last.right, &last.rows, &last.columns),
        (last.right, last.left, &last.columns, &last.rows),
    ];
    let (at, value, queries, width) =
        sides.into_iter().find_map(|(side, other, own, others)| {
            Some((load_of(&mix.exprs, side, softmax.output)?, other, own.clone(), others.clone()))
        })?;
    let mut exprs = mix.exprs.reopened();
    let keys = last.depth.clone();

    // The softmax must run over exactly the second contraction's depth.
    let all: Axes = rows.rows.iter().chain(&rows.columns).copied().collect();
    let mut from_softmax = located(&mut exprs, &softmax.exprs, rows.store, &all, at)?;
    let mut here = |axes: &Axes| {
        let indices: Axes = axes.iter().filter_map(|&axis| from_softmax.get(axis)).collect();
        exprs.ravel(&indices, &softmax.exprs.extents(axes))
    };
    let (row, column) = (here(&rows.rows), here(&rows.columns));
    exprs.layout(column, &keys)?;
    if exprs.uses_any(row, &keys) || exprs.count(&keys) != softmax.exprs.count(&rows.columns) {
        return None;
    }

    let mut loads = softmax.exprs.reachable(&[score]).into_iter();
    let (load, at) = loads.find_map(|x| Some((x, load_of(&softmax.exprs, x, scores.output)?)))?;
    let at = exprs.copy(&softmax.exprs, at, &mut from_softmax);
    let mut from_scores = located(&mut exprs, &scores.exprs, first.store, &output_axes(first), at)?;
    let mut bring = |expr| exprs.copy(&scores.exprs, expr, &mut from_scores);
    let depth: Axes = first.depth.iter().map(|&axis| bring(axis)).collect();
    let [left, right, product, stored] =
        [first.left, first.right, first.result, first.store.value].map(bring);
    from_softmax.set(load, stored);
    let score = exprs.copy(&softmax.exprs, score, &mut from_softmax);
    let (query, key) = if exprs.uses_any(left, &keys) { (right, left) } else { (left, right) };

    let is_float =
        [product, last.result].iter().all(|&expr| exprs.compute_type(expr) == ComputeType::F32);
    let fits = exprs.count(&depth).max(exprs.count(&width)) <= MAX_HEAD_SIZE;
    let (batch, result, store) = (last.batch.clone(), last.result, last.store);
    let nest = Attention {
        batch,
        queries,
        keys,
        depth,
        width,
        query,
        key,
        product,
        score,
        value,
        zero_if_masked,
        result,
        store,
    };
    (is_float && fits).then_some((exprs, nest))
}

fn output_axes(nest: &Contraction) -> Axes {
    [&nest.batch, &nest.rows, &nest.columns].into_iter().flatten().copied().collect()
}

/// The position that `expression` loads from `buffer`, if it is such a load.
fn load_of(exprs: &ExprArena, expr: ExprId, buffer: BufferId) -> Option<ExprId> {
    let ExprNode::Load(from, indices) = exprs.node(expr) else { return None };
    indices.first().copied().filter(|_| *from == buffer)
}

/// The values of another kernel's `axes` at which it stores to the position `at`.
fn located(
    exprs: &mut ExprArena,
    other: &ExprArena,
    store: Store,
    axes: &[ExprId],
    at: ExprId,
) -> Option<Substitution> {
    let order = other.layout(store.position, axes)?;
    let mut substitution = Substitution::default();
    exprs.spread(&mut substitution, &order, &other.extents(&order), at);
    Some(substitution)
}

/// The score of a nest that is `exp(score - max) / sum`, and whether it turns NaN into zero.
fn as_softmax(nest: &Rows, exprs: &ExprArena) -> Option<(ExprId, bool)> {
    let [max, sum] = nest.stages[..] else { return None };
    let ExprNode::Unary(UnaryOp::Exp, shifted) = *exprs.node(sum.body) else { return None };
    let (probability, zero_if_masked) = match *exprs.node(nest.store.value) {
        ExprNode::Select(test, zero, kept)
            if *exprs.node(test) == ExprNode::Unary(UnaryOp::IsNan, kept)
                && exprs.as_constant(zero) == Some(Scalar::Float(0.0)) =>
        {
            (kept, true)
        }
        _ => (nest.store.value, false),
    };
    let matches = (max.op, sum.op) == (ReduceOp::Max, ReduceOp::Sum)
        && *exprs.node(shifted) == ExprNode::Binary(BinaryOp::Sub, max.body, max.result)
        && *exprs.node(probability) == ExprNode::Binary(BinaryOp::Div, sum.body, sum.result);
    matches.then_some((max.body, zero_if_masked))
}
