//! Running sums and their kin.
//!
//! A work item is one line. Each member of its cooperative group takes one segment, which it first
//! reduces and then scans. With a split of three:
//!
//! ```text
//!                   +----------+----------+----------+
//! line              |  rank 0  |  rank 1  |  rank 2  |
//!                   +----------+----------+----------+
//! reduces to             t0         t1         t2          shared through workgroup memory
//! scans from        identity   t0         t0 + t1
//! ```

use tensorscope_plan::{ExprId, Line, Substitution};
use tensorscope_prim::{ComputeType, ReduceOp};

use super::cooperative::{CooperativeGroup, Launch};
use super::scalar;
use super::store::GuardedStore;
use super::variant::Variant;
use super::writer::Writer;

pub struct Scan<'a> {
    pub line: &'a Line,
    pub op: ReduceOp,
    pub exclusive: bool,
    pub reverse: bool,
}

/// One member's part of a line.
struct Segment<'a> {
    group: &'a CooperativeGroup,
    /// Gives the line's axes their values.
    at: Substitution,
    length: u64,
    compute_type: ComputeType,
    /// The variable for the running total.
    total: String,
}

impl Writer<'_> {
    pub fn scan(&mut self, scan: &Scan, variant: &Variant) -> Launch {
        let line = scan.line;
        let compute_type = self.exprs.compute_type(line.store.value);
        let length = self.exprs.count(&line.along).div_ceil(variant.split);

        self.distribute(self.exprs.count(&line.lines), variant, |w, group| {
            let at = w.axes_at(&line.lines, group.item);
            let identity = scalar::identity(scan.op, compute_type);
            let total = w.variable("total", scalar::literal(identity));
            let segment = Segment { group, at, length, compute_type, total };
            if group.size > 1 {
                w.repeat(length, |w, step| _ = w.add_to_total(scan, &segment, step));
                w.start_from_earlier_segments(scan.op, &segment);
            }
            w.repeat(length, |w, step| {
                let before = scan.exclusive.then(|| w.expr_for(compute_type, &segment.total));
                let element = w.add_to_total(scan, &segment, step);
                let value = before.unwrap_or_else(|| w.expr_for(compute_type, &segment.total));
                let value = w.wrap_to_output(value);
                let guard = w.exprs.and(element.guard, group.is_active);
                w.write_stores(&[GuardedStore { position: element.position, value, guard }]);
            });
        })
    }

    /// Accumulates the segment's element number `step`, and gives that element with its position.
    fn add_to_total(&mut self, scan: &Scan, segment: &Segment, step: ExprId) -> GuardedStore {
        let line_length = self.exprs.count(&scan.line.along);
        let mut index = self.exprs.mul_add(segment.group.rank, segment.length, step);
        let guard = self.exprs.below(index, line_length);
        if scan.reverse {
            index = self.exprs.sum([(index, -1)], line_length as i64 - 1);
        }
        let mut at = self.with_axes_at(&segment.at, &scan.line.along, index);
        let element = self.store_at(scan.line.store, &mut at, guard);
        let identity = scalar::identity(scan.op, segment.compute_type);
        let value = self.exprs.guarded(guard, element.value, identity);
        let value = self.value(value);
        let sum = scalar::accumulate(scan.op, segment.compute_type, &segment.total, &value.text);
        self.line(format_args!("{} = {sum};", segment.total));
        element
    }

    /// Replaces the segment's own total by that of all the segments before it.
    fn start_from_earlier_segments(&mut self, op: ReduceOp, segment: &Segment) {
        let total = &segment.total;
        self.workgroup_array("totals", segment.compute_type, 1, segment.group.workgroup_size);
        self.line(format_args!("totals[local] = {total};"));
        self.barrier();
        let identity = scalar::literal(scalar::identity(op, segment.compute_type));
        self.line(format_args!("{total} = {identity};"));
        let rank = self.value(segment.group.rank);
        let sum = scalar::accumulate(op, segment.compute_type, total, "totals[other]");
        self.block(format_args!("for (var other = local - {rank}; other < local; other++)"), |w| {
            w.line(format_args!("{total} = {sum};"));
        });
    }
}
