//! The skeletons that work along rows: reductions with what follows them, scans and sorts.

use tensorscope_graph::Scalar;
use tensorscope_plan::{ExprId, Line, Rows, Stage, Substitution};
use tensorscope_prim::{BinaryOp, ComputeType, ReduceOp};

use super::buffers::GuardedStore;
use super::cooperative::{CooperativeGroup, GuardedIndex, Launch};
use super::writer::Writer;
use super::{Variant, scalar};

/// An invocation with no more columns than this loads them once, and keeps them in registers.
pub const MAX_HELD_COLUMNS: u64 = 32;

impl Writer<'_> {
    pub(super) fn rows(&mut self, nest: &Rows, variant: &Variant) -> Launch {
        let length = self.exprs.count(&nest.columns);
        let unrolled = length.div_ceil(variant.team) <= MAX_HELD_COLUMNS;
        self.share(self.exprs.count(&nest.rows), variant, |w, team| {
            let mut at = w.placed(&Substitution::default(), &nest.rows, team.item);
            for stage in &nest.stages {
                let compute_type = w.exprs.compute_type(stage.result);
                let total =
                    w.variable("total", scalar::literal(scalar::identity(stage.op, compute_type)));
                w.sweep(team, length, variant.unroll, unrolled, |w, points| {
                    w.accumulate(&total, stage, &at, &nest.columns, points);
                });
                let total = w.combine(team, stage.op, compute_type, 1, &total);
                at.set(stage.result, w.expr_for(compute_type, total));
            }
            if !w.exprs.uses_any(nest.store.position, &nest.columns) {
                let write = w.written(nest.store, &mut at, team.is_leader);
                return w.store(&[write]);
            }
            w.sweep(team, length, variant.unroll, unrolled, |w, points| {
                let writes = points.iter().map(|point| {
                    let mut at = w.placed(&at, &nest.columns, point.index);
                    let guard = w.both(team.is_active, point.guard);
                    w.written(nest.store, &mut at, guard)
                });
                let writes: Vec<GuardedStore> = writes.collect();
                w.store(&writes);
            });
        })
    }

    fn accumulate(
        &mut self,
        total: &str,
        stage: &Stage,
        at: &Substitution,
        columns: &[ExprId],
        points: &[GuardedIndex],
    ) {
        let compute_type = self.exprs.compute_type(stage.result);
        let sum = points.iter().fold(total.to_owned(), |sum, point| {
            let mut at = self.placed(at, columns, point.index);
            let body = self.exprs.substitute(stage.body, &mut at);
            let body = self.or_else(point.guard, body, scalar::identity(stage.op, compute_type));
            scalar::accumulate(stage.op, compute_type, &sum, &self.value(body).text)
        });
        self.line(format_args!("{total} = {sum};"));
    }

    /// Each member of a team scans one stretch, starting from the totals of those before it.
    pub(super) fn scan(
        &mut self,
        line: &Line,
        op: ReduceOp,
        exclusive: bool,
        reverse: bool,
        variant: &Variant,
    ) -> Launch {
        let (length, compute_type) =
            (self.exprs.count(&line.along), self.exprs.compute_type(line.store.value));
        let (stretch, identity) =
            (length.div_ceil(variant.team), scalar::identity(op, compute_type));
        self.share(self.exprs.count(&line.lines), variant, |w, team| {
            let at = w.placed(&Substitution::default(), &line.lines, team.item);
            let total = w.variable("total", scalar::literal(identity));
            let advance = |w: &mut Self, step: ExprId| {
                let index = w.exprs.sum([(team.rank, stretch as i64), (step, 1)], 0);
                let guard = w.exprs.below(index, length);
                let index =
                    if reverse { w.exprs.sum([(index, -1)], length as i64 - 1) } else { index };
                let mut at = w.placed(&at, &line.along, index);
                let write = w.written(line.store, &mut at, guard);
                let value = w.or_else(guard, write.value, identity);
                let value = w.value(value);
                w.line(format_args!(
                    "{total} = {};",
                    scalar::accumulate(op, compute_type, &total, &value.text)
                ));
                write
            };
            if variant.team > 1 {
                w.repeat(stretch, |w, step| _ = advance(w, step));
                w.total_of_earlier_members(team, variant, &total, op, compute_type);
            }
            w.repeat(stretch, |w, step| {
                let before = exclusive.then(|| w.expr_for(compute_type, &total));
                let write = advance(w, step);
                let value = before.unwrap_or_else(|| w.expr_for(compute_type, &total));
                let (value, guard) = (w.wrapped(value), w.both(write.guard, team.is_active));
                w.store(&[GuardedStore { value, guard, ..write }]);
            });
        })
    }

    fn total_of_earlier_members(
        &mut self,
        team: &CooperativeGroup,
        variant: &Variant,
        total: &str,
        op: ReduceOp,
        compute_type: ComputeType,
    ) {
        self.shared_array("totals", compute_type, 1, variant.workgroup);
        self.line(format_args!("totals[local] = {total};"));
        self.line("workgroupBarrier();");
        self.line(format_args!(
            "{total} = {};",
            scalar::literal(scalar::identity(op, compute_type))
        ));
        let own = self.value(team.rank);
        self.block(format_args!("for (var other = local - {own}; other < local; other++)"), |w| {
            w.line(format_args!(
                "{total} = {};",
                scalar::accumulate(op, compute_type, total, "totals[other]")
            ));
        });
    }

    /// Each element's place is the number of elements that come before it. NaN sorts as greatest.
    pub(super) fn sort(&mut self, line: &Line, descending: bool, variant: &Variant) -> Launch {
        let length = self.exprs.count(&line.along);
        self.share(self.exprs.count(&line.lines).saturating_mul(length), variant, |w, team| {
            let (number, own) = w.exprs.div_rem(team.item, length as i64);
            let at = w.placed(&Substitution::default(), &line.lines, number);
            let element = |w: &mut Self, index: ExprId, guard: ExprId| {
                let mut at = w.placed(&at, &line.along, index);
                w.written(line.store, &mut at, guard)
            };
            let mine = element(w, own, team.is_leader).value;
            let place = w.variable("place", "0i");
            w.sweep(team, length, variant.unroll, false, |w, points| {
                for point in points {
                    let other = element(w, point.index, point.guard).value;
                    let (first, second) = if descending { (mine, other) } else { (other, mine) };
                    let (ahead, behind) = (w.precedes(first, second), w.precedes(second, first));
                    let is_earlier = w.exprs.binary(BinaryOp::Lt, point.index, own);
                    let [ahead, behind, is_earlier, guard] =
                        [ahead, behind, is_earlier, point.guard].map(|x| w.value(x));
                    w.line(format_args!(
                        "{place} += i32({guard} & ({ahead} | ({is_earlier} & !{behind})));"
                    ));
                }
            });
            let place = w.combine(team, ReduceOp::Sum, ComputeType::Int, 1, &place);
            let place = w.index_for(length, place);
            let write = element(w, place, team.is_leader);
            w.store(&[GuardedStore { value: own, ..write }]);
        })
    }

    fn precedes(&mut self, a: ExprId, b: ExprId) -> ExprId {
        let is_less = self.exprs.binary(BinaryOp::Lt, a, b);
        let [a_is_nan, b_is_nan] =
            [a, b].map(|x| self.exprs.unary(tensorscope_prim::UnaryOp::IsNan, x));
        let unless_nan = self.exprs.binary(BinaryOp::Or, is_less, b_is_nan);
        let never = self.exprs.constant(Scalar::Bool(false), ComputeType::Bool);
        self.exprs.select(a_is_nan, never, unless_nan)
    }
}
