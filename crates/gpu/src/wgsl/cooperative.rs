//! Sharing out work: each item goes to a team of one or more invocations in one workgroup.

use tensorscope_graph::Scalar;
use tensorscope_plan::ExprId;
use tensorscope_prim::{ComputeType, ReduceOp};

use super::writer::{Value, Writer};
use super::{Variant, scalar};

/// Partial results that one invocation reads after one barrier.
const RADIX: u64 = 16;

/// One invocation's place.
pub struct CooperativeGroup {
    pub item: ExprId,
    /// Its number within the team.
    pub rank: ExprId,
    /// False where it only repeats the last item, to keep the barriers uniform.
    pub is_active: ExprId,
    /// Whether it is the one that stores what the team has combined.
    pub is_leader: ExprId,
    size: u64,
    /// From one member to the next, in the workgroup.
    stride: u64,
    workgroup: u64,
}

/// A position in a loop, and whether it is inside the loop's bounds.
#[derive(Clone, Copy)]
pub struct GuardedIndex {
    pub index: ExprId,
    pub guard: ExprId,
}

/// What a skeleton needs launched.
pub struct Launch {
    pub workgroups: u64,
    /// The share of the launched work that falls inside the output.
    pub fill: f64,
}

impl Launch {
    /// Counts tiles that overhang an extent.
    pub fn tiled(self, extent: u64, tile: u64) -> Launch {
        Launch { fill: self.fill * extent as f64 / extent.next_multiple_of(tile) as f64, ..self }
    }
}

impl Writer<'_> {
    /// Gives each of `items` to a team.
    pub(super) fn share(
        &mut self,
        items: u64,
        variant: &Variant,
        body: impl FnOnce(&mut Self, &CooperativeGroup),
    ) -> Launch {
        let (workgroup, size) = (variant.workgroup, variant.team);
        let teams = workgroup / size;
        let local = self.index_for(workgroup, "local");
        let (slot, rank, stride) = if variant.interleaved {
            let (rank, slot) = self.exprs.div_rem(local, teams as i64);
            (slot, rank, teams)
        } else {
            let (slot, rank) = self.exprs.div_rem(local, size as i64);
            (slot, rank, 1)
        };
        let (number, is_active) = self.numbered(items, teams, slot);
        let item = self.index_for(items, format_args!("min({number}, {}i)", items - 1));
        let is_first = self.exprs.below(rank, 1);
        let is_leader = self.both(is_active, is_first);
        let team = CooperativeGroup { item, rank, is_active, is_leader, size, stride, workgroup };
        if size == 1 {
            let always = self.exprs.constant(Scalar::Bool(true), ComputeType::Bool);
            self.when(is_active, |w| {
                body(w, &CooperativeGroup { is_active: always, is_leader: always, ..team })
            });
        } else {
            body(self, &team);
        }
        Launch { workgroups: items.div_ceil(teams), fill: 1.0 }.tiled(items, teams)
    }

    /// The number of this workgroup's item at `slot`, and whether there is such an item.
    pub(super) fn numbered(&mut self, items: u64, per_group: u64, slot: ExprId) -> (Value, ExprId) {
        let [x, y] = self.target.grid(items.div_ceil(per_group));
        let group =
            self.index_for(x.saturating_mul(y), format_args!("i32(group.x + group.y * {x}u)"));
        let number = self.exprs.sum([(group, per_group as i64), (slot, 1)], 0);
        (self.value(number), self.exprs.below(number, items))
    }

    /// The `width` points from `start * width`, in a loop of `length`.
    pub(super) fn run_of(&mut self, start: ExprId, width: u64, length: u64) -> Vec<GuardedIndex> {
        let points = (0..width).filter_map(|offset| {
            let index = self.exprs.scaled(start, width, offset);
            // Written so that points which stand or fall together have one guard.
            let guard = self.exprs.below(start, length.checked_sub(offset)?.div_ceil(width));
            let is_outside = self.exprs.as_constant(guard) == Some(Scalar::Bool(false));
            (!is_outside).then_some(GuardedIndex { index, guard })
        });
        points.collect()
    }

    /// Has a team cover `0..length`, each member taking `width` neighbours at a time. With
    /// `unrolled` there is no loop, so what one sweep loads stays in registers for the next.
    pub(super) fn sweep(
        &mut self,
        team: &CooperativeGroup,
        length: u64,
        width: u64,
        unrolled: bool,
        mut body: impl FnMut(&mut Self, &[GuardedIndex]),
    ) {
        let mut turn = |w: &mut Self, number: ExprId| {
            let start = w.exprs.sum([(number, team.size as i64), (team.rank, 1)], 0);
            let points = w.run_of(start, width, length);
            body(w, &points);
        };
        let looped = if unrolled { 0 } else { length / (width * team.size) };
        self.repeat(looped, &mut turn);
        for number in looped..length.div_ceil(width * team.size) {
            let number = self.exprs.int(number as i64);
            turn(self, number);
        }
    }

    /// Gives every member of the team `op` over all their values. Vectors can only be summed.
    pub(super) fn combine(
        &mut self,
        team: &CooperativeGroup,
        op: ReduceOp,
        compute_type: ComputeType,
        width: usize,
        value: &str,
    ) -> String {
        let (mut value, mut distance) = (value.to_owned(), team.stride);
        let end = team.stride * team.size;
        while distance < end.min(self.target.subgroup_size) {
            let other = self.snapshot(format_args!("subgroupShuffleXor({value}, {distance}u)"));
            value = self
                .snapshot(scalar::accumulate(op, compute_type, &value, &other.text))
                .to_string();
            distance *= 2;
        }
        let array = format!("partials_{}x{width}", scalar::type_of(compute_type));
        while distance < end {
            let radix = RADIX.min(end / distance);
            self.shared_array(&array, compute_type, width, team.workgroup);
            self.line(format_args!("{array}[local] = {value};"));
            self.line("workgroupBarrier();");
            let first = self.snapshot(format_args!("local & ~{}i", (radix - 1) * distance));
            let parts = (1..radix).map(|k| format!("{array}[{first} + {}i]", k * distance));
            let fold =
                |total: String, part: String| scalar::accumulate(op, compute_type, &total, &part);
            value = self.snapshot(parts.fold(format!("{array}[{first}]"), fold)).to_string();
            self.line("workgroupBarrier();");
            distance *= radix;
        }
        value
    }
}
