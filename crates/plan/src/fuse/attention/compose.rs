//! Composing three nests into one of attention.
//!
//! Each kernel has its own arena and its own loop variables. The last kernel's are kept. Where it
//! loads a position that the softmax stores, that fixes the softmax's variables, and where the
//! softmax loads a score, that fixes the first kernel's in turn:
//!
//! ```text
//! weighted_sum   loads p[b, q, k]  ->  softmax's row is (b, q), and its column is k
//! softmax        loads s[b, q, k]  ->  scores' output axes are (b, q, k); its depth stays a loop
//! ```

use tensorscope_prim::{BufferId, ComputeType};

use super::softmax::as_softmax;
use crate::expr::{Axes, ExprArena, ExprId, ExprNode, Substitution};
use crate::nest::{Attention, Contraction, Nest, Rows, Store};
use crate::plan::Kernel;

/// An invocation keeps a whole query and a whole value in registers.
const MAX_HEAD_SIZE: u64 = 256;

/// Three kernels, each the only reader of the one before.
pub struct Chain<'k> {
    pub scores: &'k Kernel,
    pub softmax: &'k Kernel,
    pub weighted_sum: &'k Kernel,
}

pub struct Composed {
    pub nest: Attention,
    pub exprs: ExprArena,
}

pub fn compose(chain: &Chain) -> Option<Composed> {
    let Nest::Contraction(first) = &chain.scores.nest else { return None };
    let Nest::Rows(rows) = &chain.softmax.nest else { return None };
    let Nest::Contraction(last) = &chain.weighted_sum.nest else { return None };
    let softmax = as_softmax(rows, &chain.softmax.exprs)?;
    let roles = Roles::find(last, &chain.weighted_sum.exprs, chain.softmax.output)?;
    let keys = &last.depth;
    let mut exprs = chain.weighted_sum.exprs.unsealed();

    let softmax_axes = [&rows.rows[..], &rows.columns].concat();
    let mut from_softmax =
        Importer::new(&mut exprs, chain.softmax, rows.store, &softmax_axes, roles.probability_at)?;
    if !normalizes_over(&mut exprs, &from_softmax, rows, keys) {
        return None;
    }

    let score_load = find_load(&chain.softmax.exprs, softmax.score, chain.scores.output)?;
    let score_at = from_softmax.import(&mut exprs, score_load.position);
    let score_axes = [&first.batch[..], &first.rows, &first.columns].concat();
    let mut from_scores =
        Importer::new(&mut exprs, chain.scores, first.store, &score_axes, score_at)?;
    let depth: Axes = first.depth.iter().map(|&k| from_scores.import(&mut exprs, k)).collect();
    let left = from_scores.import(&mut exprs, first.left);
    let right = from_scores.import(&mut exprs, first.right);
    let product = from_scores.import(&mut exprs, first.result);
    let stored_score = from_scores.import(&mut exprs, first.store.value);
    from_softmax.substitution.set(score_load.load, stored_score);
    let score = from_softmax.import(&mut exprs, softmax.score);

    let is_float = exprs.compute_type(product) == ComputeType::F32
        && exprs.compute_type(last.result) == ComputeType::F32;
    if !is_float || exprs.count(&depth).max(exprs.count(roles.width)) > MAX_HEAD_SIZE {
        return None;
    }
    let left_is_key = exprs.uses_any(left, keys);
    let nest = Attention {
        batch: last.batch.clone(),
        queries: roles.queries.clone(),
        keys: keys.clone(),
        depth,
        width: roles.width.clone(),
        query: if left_is_key { right } else { left },
        key: if left_is_key { left } else { right },
        product,
        score,
        value: roles.value,
        zero_if_masked: softmax.zero_if_masked,
        result: last.result,
        store: last.store,
    };
    Some(Composed { nest, exprs })
}

/// The last contraction's parts. Either of its sides may be the probabilities.
struct Roles<'k> {
    /// The position of the probability that it loads.
    probability_at: ExprId,
    value: ExprId,
    queries: &'k Axes,
    width: &'k Axes,
}

impl<'k> Roles<'k> {
    fn find(nest: &'k Contraction, exprs: &ExprArena, probabilities: BufferId) -> Option<Self> {
        let Contraction { left, right, rows, columns, .. } = nest;
        if let Some(probability_at) = position_loaded(exprs, *left, probabilities) {
            return Some(Roles { probability_at, value: *right, queries: rows, width: columns });
        }
        let probability_at = position_loaded(exprs, *right, probabilities)?;
        Some(Roles { probability_at, value: *left, queries: columns, width: rows })
    }
}

/// Brings one kernel's expressions into another arena, for one element of that kernel's output.
struct Importer<'k> {
    from: &'k ExprArena,
    substitution: Substitution,
}

impl<'k> Importer<'k> {
    /// For the values of `axes` at which `store` writes `position`. `None` if it does not write
    /// every position exactly once.
    fn new(
        into: &mut ExprArena,
        kernel: &'k Kernel,
        store: Store,
        axes: &[ExprId],
        position: ExprId,
    ) -> Option<Importer<'k>> {
        let from = &kernel.exprs;
        let order = from.row_major_order(store.position, axes)?;
        let indices = into.unravel(position, &from.extents(&order));
        let mut substitution = Substitution::default();
        substitution.set_each(&order, &indices);
        Some(Importer { from, substitution })
    }

    fn import(&mut self, into: &mut ExprArena, expr: ExprId) -> ExprId {
        into.copy(self.from, expr, &mut self.substitution)
    }

    /// The row-major position that some of those `axes` stand at.
    fn position_of(&self, into: &mut ExprArena, axes: &[ExprId]) -> ExprId {
        let indices: Axes = axes.iter().filter_map(|&axis| self.substitution.get(axis)).collect();
        into.ravel(&indices, &self.from.extents(axes))
    }
}

/// Whether `keys` run over exactly one row of the softmax.
fn normalizes_over(
    exprs: &mut ExprArena,
    softmax: &Importer,
    nest: &Rows,
    keys: &[ExprId],
) -> bool {
    let row = softmax.position_of(exprs, &nest.rows);
    let column = softmax.position_of(exprs, &nest.columns);
    exprs.row_major_order(column, keys).is_some()
        && exprs.count(keys) == softmax.from.count(&nest.columns)
        && !exprs.uses_any(row, keys)
}

struct FoundLoad {
    load: ExprId,
    position: ExprId,
}

/// The first load from `buffer` under `root`.
fn find_load(exprs: &ExprArena, root: ExprId, buffer: BufferId) -> Option<FoundLoad> {
    exprs.loads(&[root]).into_iter().find_map(|load| {
        let position = position_loaded(exprs, load, buffer)?;
        Some(FoundLoad { load, position })
    })
}

/// `None` unless `expr` is a load from `buffer`.
fn position_loaded(exprs: &ExprArena, expr: ExprId, buffer: BufferId) -> Option<ExprId> {
    match exprs.node(expr) {
        ExprNode::Load(from, indices) if *from == buffer => indices.first().copied(),
        _ => None,
    }
}
