//! Attention with an online softmax, as in FlashAttention: no score outlives its key.
//!
//! A work item is a few queries of one head, and its cooperative group splits the keys. With two
//! queries and a split of two:
//!
//! ```text
//!                       keys                         in each member's registers
//!            +---+---+---+---+---+---+
//!   query 0  | 0 | 1 | 0 | 1 | 0 | 1 |   ---->   largest, total, sums[width]
//!   query 1  | 0 | 1 | 0 | 1 | 0 | 1 |   ---->   largest, total, sums[width]
//!            +---+---+---+---+---+---+
//!              the rank that computes each score
//! ```
//!
//! Whenever a larger score turns up, what has been summed so far is rescaled to it. In the end the
//! members rescale to their common largest score and add up, and the leader stores `sums / total`.

use tensorscope_graph::Scalar;
use tensorscope_plan::{Attention, ExprId, Substitution};
use tensorscope_prim::{ComputeType, ReduceOp};

use super::cooperative::{CooperativeGroup, GuardedIndex, Launch, SplitLoop};
use super::scalar;
use super::tile::Accumulator;
use super::variant::Variant;
use super::writer::{Value, Writer};

/// The state of one query, over the keys that have been seen.
struct OnlineSoftmax {
    /// Whether the query exists.
    guard: ExprId,
    /// Gives the batch and query axes their values.
    at: Substitution,
    /// The variable for the largest score.
    largest: String,
    /// The variable for the sum of `exp(score - largest)`.
    total: String,
    /// The sums of `exp(score - largest) * value`.
    sums: Vec<Accumulator>,
}

/// Up to four neighbouring elements of a query, a key or a value.
struct Fragment {
    value: Value,
    width: usize,
}

impl Writer<'_> {
    pub fn attention(&mut self, nest: &Attention, variant: &Variant) -> Launch {
        let queries = self.exprs.count(&nest.queries);
        let grid = [self.exprs.count(&nest.batch), queries.div_ceil(variant.tile.rows)];
        let keys = SplitLoop { length: self.exprs.count(&nest.keys), width: 1, unrolled: false };

        let launch = self.distribute(grid.iter().product(), variant, |w, group| {
            let place = w.exprs.unravel(group.item, &grid);
            let batch = w.axes_at(&nest.batch, place[0]);
            let mut states = Vec::new();
            for query in w.chunk(place[1], variant.tile.rows, queries) {
                states.push(w.start_query(nest, &batch, query));
            }
            w.split_loop(group, keys, |w, keys| {
                for key in keys {
                    w.when(key.guard, |w| {
                        for state in &states {
                            w.accumulate_key(nest, state, key.index);
                        }
                    });
                }
            });
            for state in &states {
                w.finish_query(nest, group, state);
            }
        });
        launch.tiled(queries, variant.tile.rows)
    }

    fn start_query(
        &mut self,
        nest: &Attention,
        batch: &Substitution,
        query: GuardedIndex,
    ) -> OnlineSoftmax {
        let sums = self.accumulators(ComputeType::F32, self.exprs.count(&nest.width) as usize);
        let at = self.with_axes_at(batch, &nest.queries, query.index);
        // Finite, so that a masked first key does not make infinity minus infinity.
        let largest = self.variable("largest", scalar::literal(Scalar::Float(f32::MIN.into())));
        let total = self.variable("total", "0.0f");
        OnlineSoftmax { guard: query.guard, at, largest, total, sums }
    }

    /// `expr` at every point of `axes`.
    fn fragments(&mut self, expr: ExprId, outer: &Substitution, axes: &[ExprId]) -> Vec<Fragment> {
        let mut elements = Vec::new();
        for position in 0..self.exprs.count(axes) {
            let position = self.exprs.int(position as i64);
            let mut at = self.with_axes_at(outer, axes, position);
            elements.push(self.exprs.substitute(expr, &mut at));
        }
        let chunks = elements.chunks(4);
        chunks.map(|chunk| Fragment { value: self.vector(chunk), width: chunk.len() }).collect()
    }

    fn accumulate_key(&mut self, nest: &Attention, state: &OnlineSoftmax, key_index: ExprId) {
        let mut at = self.with_axes_at(&state.at, &nest.keys, key_index);
        let query = self.fragments(nest.query, &at, &nest.depth);
        let key = self.fragments(nest.key, &at, &nest.depth);
        let values = self.fragments(nest.value, &at, &nest.width);
        at.set(nest.product, self.expr_for(ComputeType::F32, dot_product(&query, &key)));
        let score = self.exprs.substitute(nest.score, &mut at);
        let score = self.value(score);

        let OnlineSoftmax { largest, total, .. } = state;
        let new_largest = self.snapshot(format_args!("max({largest}, {score})"));
        let rescale = self.snapshot(format_args!("exp({largest} - {new_largest})"));
        let weight = self.snapshot(format_args!("exp({score} - {new_largest})"));
        self.line(format_args!("{largest} = {new_largest};"));
        self.line(format_args!("{total} = {total} * {rescale} + {weight};"));
        for (Accumulator { name, .. }, Fragment { value, .. }) in state.sums.iter().zip(values) {
            self.line(format_args!("{name} = {name} * {rescale} + {weight} * {value};"));
        }
    }

    fn finish_query(&mut self, nest: &Attention, group: &CooperativeGroup, state: &OnlineSoftmax) {
        let largest = self.all_reduce(group, ReduceOp::Max, ComputeType::F32, 1, &state.largest);
        let rescale = self.snapshot(format_args!("exp({} - {largest})", state.largest));
        let total = self.rescaled_sum(group, &state.total, 1, &rescale);
        let guard = self.exprs.and(group.is_leader, state.guard);
        let mut stores = Vec::new();
        for own in &state.sums {
            let sum = self.rescaled_sum(group, &own.name, own.width, &rescale);
            for part in 0..own.width {
                let mut result = format!("{} / {total}", scalar::component(&sum, own.width, part));
                if nest.zero_if_masked {
                    result = format!("select(0.0f, {result}, {total} > 0.0f)");
                }
                let position = self.exprs.int(stores.len() as i64);
                let mut at = self.with_axes_at(&state.at, &nest.width, position);
                at.set(nest.result, self.expr_for(ComputeType::F32, result));
                stores.push(self.store_at(nest.store, &mut at, guard));
            }
        }
        self.write_stores(&stores);
    }

    /// The sum over the group of each member's `variable * rescale`.
    fn rescaled_sum(
        &mut self,
        group: &CooperativeGroup,
        variable: &str,
        width: usize,
        rescale: &Value,
    ) -> String {
        let own = self.snapshot(format_args!("{variable} * {rescale}"));
        self.all_reduce(group, ReduceOp::Sum, ComputeType::F32, width, &own.text)
    }
}

fn dot_product(query: &[Fragment], key: &[Fragment]) -> String {
    let mut products = Vec::new();
    for (q, k) in query.iter().zip(key) {
        products.push(match q.width {
            1 => format!("{} * {}", q.value, k.value),
            _ => format!("dot({}, {})", q.value, k.value),
        });
    }
    products.join(" + ")
}
