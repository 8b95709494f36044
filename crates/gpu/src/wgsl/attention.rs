//! Attention with a running softmax. An invocation holds a few queries and meets each key once,
//! rescaling its sums whenever a larger score turns up, so no score outlives its key.

use tensorscope_graph::Scalar;
use tensorscope_plan::{Attention, ExprId, Substitution};
use tensorscope_prim::{ComputeType, ReduceOp};

use super::buffers::GuardedStore;
use super::cooperative::{CooperativeGroup, GuardedIndex, Launch};
use super::writer::{Value, Writer, component};
use super::{Variant, scalar};

/// The variables of one query.
struct Running {
    query: GuardedIndex,
    at: Substitution,
    largest: String,
    total: String,
    sums: Vec<String>,
    widths: Vec<usize>,
}

impl Writer<'_> {
    pub(super) fn attention(&mut self, nest: &Attention, variant: &Variant) -> Launch {
        let [batch, queries, keys] =
            [&nest.batch, &nest.queries, &nest.keys].map(|x| self.exprs.count(x));
        let tall = variant.tile[0];
        let grid = [batch, queries.div_ceil(tall)];
        let launch = self.share(grid.iter().product(), variant, |w, team| {
            let place = w.exprs.unravel(team.item, &grid);
            let at = w.placed(&Substitution::default(), &nest.batch, place[0]);
            let points = w.run_of(place[1], tall, queries);
            let rows: Vec<Running> =
                points.into_iter().map(|query| w.start_query(nest, &at, query)).collect();
            w.sweep(team, keys, 1, false, |w, points| {
                for key in points {
                    w.when(key.guard, |w| {
                        rows.iter().for_each(|row| w.meet_key(nest, row, key.index))
                    });
                }
            });
            rows.iter().for_each(|row| w.finish_query(nest, team, row));
        });
        launch.tiled(queries, tall)
    }

    fn start_query(&mut self, nest: &Attention, at: &Substitution, query: GuardedIndex) -> Running {
        let mut tile = self.tile(ComputeType::F32, 1, self.exprs.count(&nest.width) as usize);
        Running {
            query,
            at: self.placed(at, &nest.queries, query.index),
            // Finite, so that a masked first key does not make infinity minus infinity.
            largest: self.variable("largest", scalar::literal(Scalar::Float(f32::MIN.into()))),
            total: self.variable("total", "0.0f"),
            sums: tile.cells.remove(0),
            widths: tile.widths,
        }
    }

    /// `expression` at every point of `axes`, in fours.
    fn along(&mut self, expr: ExprId, at: &Substitution, axes: &[ExprId]) -> Vec<(Value, usize)> {
        let elements = (0..self.exprs.count(axes)).map(|position| {
            let position = self.exprs.int(position as i64);
            let mut at = self.placed(at, axes, position);
            self.exprs.substitute(expr, &mut at)
        });
        let elements: Vec<ExprId> = elements.collect();
        elements.chunks(4).map(|chunk| (self.vector(chunk), chunk.len())).collect()
    }

    fn meet_key(&mut self, nest: &Attention, row: &Running, key: ExprId) {
        let Running { largest, total, .. } = row;
        let mut at = self.placed(&row.at, &nest.keys, key);
        let [query, key] = [nest.query, nest.key].map(|side| self.along(side, &at, &nest.depth));
        let values = self.along(nest.value, &at, &nest.width);
        let products = query.iter().zip(&key).map(|((q, width), (k, _))| match width {
            1 => format!("{q} * {k}"),
            _ => format!("dot({q}, {k})"),
        });
        let product = products.collect::<Vec<_>>().join(" + ");
        at.set(nest.product, self.expr_for(ComputeType::F32, product));
        let score = self.exprs.substitute(nest.score, &mut at);
        let score = self.value(score);
        let new = self.snapshot(format_args!("max({largest}, {score})"));
        let fade = self.snapshot(format_args!("exp({largest} - {new})"));
        let weight = self.snapshot(format_args!("exp({score} - {new})"));
        self.line(format_args!("{largest} = {new};"));
        self.line(format_args!("{total} = {total} * {fade} + {weight};"));
        for (sum, (value, _)) in row.sums.iter().zip(values) {
            self.line(format_args!("{sum} = {sum} * {fade} + {weight} * {value};"));
        }
    }

    fn finish_query(&mut self, nest: &Attention, team: &CooperativeGroup, row: &Running) {
        let largest = self.combine(team, ReduceOp::Max, ComputeType::F32, 1, &row.largest);
        let fade = self.snapshot(format_args!("exp({} - {largest})", row.largest));
        let faded = |w: &mut Self, sum: &str, width| {
            let own = w.snapshot(format_args!("{sum} * {fade}"));
            w.combine(team, ReduceOp::Sum, ComputeType::F32, width, &own.text)
        };
        let total = faded(self, &row.total, 1);
        let guard = self.both(team.is_leader, row.query.guard);
        let mut writes: Vec<GuardedStore> = Vec::new();
        for (sum, &width) in row.sums.iter().zip(&row.widths) {
            let sum = faded(self, sum, width);
            for part in 0..width {
                let mut result = format!("{} / {total}", component(&sum, width, part));
                if nest.zero_if_masked {
                    result = format!("select(0.0f, {result}, {total} > 0.0f)");
                }
                let position = self.exprs.int(writes.len() as i64);
                let mut at = self.placed(&row.at, &nest.width, position);
                at.set(nest.result, self.expr_for(ComputeType::F32, result));
                writes.push(self.written(nest.store, &mut at, guard));
            }
        }
        self.store(&writes);
    }
}
