//! The sizes that a skeleton can be given, and which are worth trying for a kernel on a device.

use std::fmt;

use tensorscope_plan::{Attention, Contraction, ExprArena, ExprId, Kernel, Nest, Rows};

use super::rows::MAX_HELD_COLUMNS;
use super::{Target, is_contiguous};

/// A GPU is taken to be busy with this many invocations.
const BUSY_GPU: u64 = 32_768;
/// lavapipe ends an invocation's loops after 65,535 turns in all, so none may come near that.
const MAX_TURNS: u64 = 32_768;

/// Sizes are powers of two, except `tile` and `unroll`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Variant {
    pub(super) workgroup: u64,
    /// The rows and columns of the output that one team computes.
    pub(super) tile: [u64; 2],
    /// The steps of the inner loop that are taken at once.
    pub(super) unroll: u64,
    /// The invocations that split one inner loop.
    pub(super) team: u64,
    /// Whether neighbouring invocations belong to different teams.
    pub(super) interleaved: bool,
    /// Whether operands pass through workgroup memory.
    pub(super) staged: bool,
}

impl Variant {
    const PLAIN: Variant = Variant {
        workgroup: 64,
        tile: [1, 1],
        unroll: 1,
        team: 1,
        interleaved: false,
        staged: false,
    };

    /// A staged workgroup's invocations, down and across.
    pub(super) fn invocations(&self) -> [u64; 2] {
        let down = 1 << (self.workgroup.ilog2() / 2);
        [down, self.workgroup / down]
    }

    fn with_team(self, team: u64, interleaved: bool) -> Variant {
        let interleaved = interleaved && team > 1;
        let workgroup = if interleaved { (team * 16).min(256) } else { team };
        Variant { team, interleaved, workgroup: self.workgroup.max(workgroup), ..self }
    }

    fn within(self, target: &Target) -> Option<Variant> {
        let workgroup = self.workgroup.min(1 << target.max_workgroup_size.max(1).ilog2());
        let variant = Variant { workgroup, team: self.team.min(workgroup), ..self };
        let ([down, across], [tall, wide]) = (variant.invocations(), self.tile);
        let bytes = if self.staged { 4 * self.unroll * (down * tall + across * wide) } else { 0 };
        (bytes <= target.max_workgroup_bytes).then_some(variant)
    }
}

impl fmt::Display for Variant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Variant { workgroup, tile: [tall, wide], unroll, team, .. } = self;
        write!(f, "workgroup {workgroup}, tile {tall}x{wide}x{unroll}")?;
        match (self.staged, team, self.interleaved) {
            (true, ..) => f.write_str(", through workgroup memory"),
            (_, 1, _) => Ok(()),
            (_, _, false) => write!(f, ", split {team} ways"),
            (_, _, true) => write!(f, ", split {team} ways, interleaved"),
        }
    }
}

/// Never empty. The first is used unless the tuner finds a faster one.
pub fn variants(kernel: &Kernel, target: &Target) -> Vec<Variant> {
    let (exprs, plain) = (&kernel.exprs, Variant::PLAIN);
    let proposed = match &kernel.nest {
        Nest::Elementwise(_) => {
            let sizes = if target.is_software {
                [(64, 4), (256, 4), (64, 1)]
            } else {
                [(256, 4), (64, 4), (256, 1)]
            };
            sizes.map(|(workgroup, wide)| Variant { workgroup, tile: [1, wide], ..plain }).into()
        }
        Nest::Rows(nest) => for_rows(nest, exprs, target),
        Nest::Contraction(nest) => for_contraction(nest, exprs, target),
        Nest::Attention(nest) => for_attention(nest, exprs, target),
        Nest::Scan { line, .. } => {
            let length = exprs.count(&line.along);
            let team = if target.is_software {
                1
            } else {
                team_to_fill(exprs.count(&line.lines), length / 32)
            };
            vec![plain.with_team(team.max(least_team(2 * length)), false)]
        }
        Nest::Sort { line, .. } => {
            vec![
                Variant { unroll: 4, ..plain }
                    .with_team(least_team(exprs.count(&line.along) / 4), false),
            ]
        }
        Nest::Scatter { .. } | Nest::Unrunnable => vec![plain],
    };
    let mut distinct = Vec::new();
    for variant in proposed.into_iter().filter_map(|variant| variant.within(target)) {
        if !distinct.contains(&variant) {
            distinct.push(variant);
        }
    }
    distinct
}

/// The smallest team that gets through `turns` turns of a loop.
fn least_team(turns: u64) -> u64 {
    turns.div_ceil(MAX_TURNS).clamp(1, 256).next_power_of_two()
}

/// The team, of at most `most`, that makes `items` keep a GPU busy.
fn team_to_fill(items: u64, most: u64) -> u64 {
    1 << (BUSY_GPU / items.max(1)).min(most).clamp(1, 256).ilog2()
}

/// Puts the variants that suit this kind of device first, and keeps the others for the tuner.
fn by_device(target: &Target, software: Vec<Variant>, hardware: Vec<Variant>) -> Vec<Variant> {
    let (first, second) =
        if target.is_software { (software, hardware) } else { (hardware, software) };
    first.into_iter().chain(second.into_iter().take(1)).collect()
}

fn for_rows(nest: &Rows, exprs: &ExprArena, target: &Target) -> Vec<Variant> {
    let (rows, length) = (exprs.count(&nest.rows), exprs.count(&nest.columns));
    let least = least_team((length / 4).saturating_mul(nest.stages.len() as u64 + 1));
    let along = nest.stages.iter().any(|stage| is_contiguous(exprs, stage.body, &nest.columns));
    let with =
        |team: u64| Variant { unroll: 4, ..Variant::PLAIN }.with_team(team.max(least), !along);
    let team = match length {
        ..=MAX_HELD_COLUMNS => 1,
        _ if along => (length / 8).min(256).next_power_of_two(),
        _ => team_to_fill(rows, (length / 8).min(16)),
    };
    let software = vec![Variant { workgroup: 16.max(least), ..with(1) }, with(1), with(4)];
    by_device(
        target,
        software,
        vec![with(team), with((team / 4).max(1)), with((team * 2).min(256))],
    )
}

/// The largest tile of at most `most` that divides the innermost axis, unless only a poor one does.
/// Such a tile never straddles two lines of an image, so its loads are neighbours.
fn tile_along(exprs: &ExprArena, axes: &[ExprId], most: u64) -> u64 {
    let (innermost, count) = (axes.last().map_or(1, |&axis| exprs.extent(axis)), exprs.count(axes));
    let divisor = (most / 2 + 1..=most).rev().find(|&tile| innermost.is_multiple_of(tile));
    divisor.unwrap_or(most).min(count)
}

/// The same along the depth, where one line of a convolution's window is a natural step.
fn unroll_along(exprs: &ExprArena, depth: &[ExprId], most: u64) -> u64 {
    match depth {
        _ if exprs.count(depth) <= most => exprs.count(depth),
        [_, .., line] if exprs.extent(*line) <= 11 => exprs.extent(*line),
        _ => 4,
    }
}

fn for_contraction(nest: &Contraction, exprs: &ExprArena, target: &Target) -> Vec<Variant> {
    let [batch, m, n, depth] =
        [&nest.batch, &nest.rows, &nest.columns, &nest.depth].map(|x| exprs.count(x));
    let outputs = batch.saturating_mul(m).saturating_mul(n);
    let along_depth = is_contiguous(exprs, nest.right, &nest.depth)
        && !is_contiguous(exprs, nest.right, &nest.columns);
    let direct = |tall, wide, workgroup| {
        let tile = [tile_along(exprs, &nest.rows, tall), tile_along(exprs, &nest.columns, wide)];
        let unroll = unroll_along(exprs, &nest.depth, if m == 1 { 25 } else { 4 });
        Variant { workgroup, tile, unroll, ..Variant::PLAIN }
            .with_team(least_team(depth / unroll), !along_depth)
    };
    let split = |variant: Variant, most: u64| {
        let items = outputs / (variant.tile[0] * variant.tile[1]);
        let team = team_to_fill(items, (depth / (4 * variant.unroll)).min(most));
        variant.with_team(team.max(variant.team), !along_depth)
    };
    let staged =
        |tile, workgroup| Variant { workgroup, tile, unroll: 16, staged: true, ..Variant::PLAIN };
    let software = match m {
        1 => vec![direct(1, 16, 16), direct(1, 8, 16), direct(1, 4, 64)],
        _ => vec![
            direct(8, 8, 16),
            direct(16, 8, 16),
            direct(8, 16, 16),
            direct(4, 8, 16),
            direct(4, 4, 64),
        ],
    };
    let narrow = if along_depth && m == 1 { 1 } else { 4 };
    let mut hardware = vec![
        split(direct(4, narrow, 64), 32),
        split(direct(4, narrow, 64), 8),
        direct(4, 4, 64),
        direct(4, 8, 128),
    ];
    if m.min(n) >= 32 && (16..MAX_TURNS).contains(&depth) {
        let mut tiled = vec![
            staged([8, 8], 256),
            staged([4, 4], 256),
            staged([4, 4], 64),
            staged([8, 4], 256),
            staged([8, 8], 64),
        ];
        // The largest tile that still gives a GPU enough to do goes first.
        let is_busy = |v: &Variant| {
            outputs / (v.tile[0] * v.tile[1]) >= BUSY_GPU / 2 && m.min(n) >= v.tile[0] * 16
        };
        let best = tiled[..2].iter().position(is_busy).unwrap_or(2);
        tiled.swap(0, best);
        let at = usize::from(outputs < BUSY_GPU);
        hardware.splice(at..at, tiled);
    }
    by_device(target, software, hardware)
}

fn for_attention(nest: &Attention, exprs: &ExprArena, target: &Target) -> Vec<Variant> {
    let [batch, queries, keys] = [&nest.batch, &nest.queries, &nest.keys].map(|x| exprs.count(x));
    let with = |tall: u64, team: u64, workgroup| {
        let variant = Variant { workgroup, tile: [tall.min(queries), 1], ..Variant::PLAIN };
        variant.with_team(team.max(least_team(keys)), false)
    };
    let held = (512 / (exprs.count(&nest.depth) + exprs.count(&nest.width))).clamp(1, 4);
    let team = team_to_fill(batch.saturating_mul(queries), (keys / 8).min(32));
    let software = vec![with(held, 1, 16), with(held.div_ceil(2), 1, 16), with(1, 1, 16)];
    by_device(
        target,
        software,
        vec![with(1, team, 64), with(1, 1, 64), with(1, 4, 128), with(2, team, 64)],
    )
}
