//! Which variants are worth trying for a kernel on a device.

use tensorscope_plan::{
    Attention, Contraction, ContractionSize, ExprArena, ExprId, Kernel, Line, Nest, Rows,
};

use super::access::is_contiguous;
use super::target::Target;
use super::variant::{MAX_COLUMNS_IN_REGISTERS, TileSize, Variant};

/// A GPU is taken to be busy with this many invocations.
const BUSY_GPU: u64 = 32_768;
/// lavapipe ends an invocation's loops after 65,535 iterations in all, so none may come near that.
const MAX_ITERATIONS: u64 = 32_768;
/// The workgroup size that WebGPU's default limits allow.
const MAX_SPLIT: u64 = 256;

/// Never empty. The first is used unless the tuner finds a faster one.
pub fn variants(kernel: &Kernel, target: &Target) -> Vec<Variant> {
    let exprs = &kernel.exprs;
    let proposed = match &kernel.nest {
        Nest::Elementwise(_) => for_elementwise(target),
        Nest::Rows(nest) => for_rows(nest, exprs).in_order_for(target),
        Nest::Contraction(nest) => for_contraction(nest, exprs).in_order_for(target),
        Nest::Attention(nest) => for_attention(nest, exprs).in_order_for(target),
        Nest::Scan { line, .. } => vec![for_scan(line, exprs, target)],
        Nest::Sort { line, .. } => vec![for_sort(line, exprs)],
        Nest::Scatter { .. } | Nest::Unrunnable => vec![Variant::PLAIN],
    };
    let mut distinct = Vec::new();
    for variant in proposed.into_iter().filter_map(|variant| variant.fitted_to(target)) {
        if !distinct.contains(&variant) {
            distinct.push(variant);
        }
    }
    distinct
}

/// The variants that suit each kind of device, the most promising first.
struct Candidates {
    software: Vec<Variant>,
    hardware: Vec<Variant>,
}

impl Candidates {
    /// Those for this kind of device, and then the best for the other kind, for the tuner to try.
    fn in_order_for(self, target: &Target) -> Vec<Variant> {
        let suited = if target.is_software { &self.software } else { &self.hardware };
        let others = if target.is_software { &self.hardware } else { &self.software };
        suited.iter().chain(others.first()).copied().collect()
    }
}

/// The smallest split that keeps a loop of `iterations` within [`MAX_ITERATIONS`].
fn least_split(iterations: u64) -> u64 {
    iterations.div_ceil(MAX_ITERATIONS).clamp(1, MAX_SPLIT).next_power_of_two()
}

/// The split, of at most `most`, that makes `items` keep a GPU busy.
fn split_to_fill(items: u64, most: u64) -> u64 {
    1 << (BUSY_GPU / items.max(1)).min(most).clamp(1, MAX_SPLIT).ilog2()
}

fn for_elementwise(target: &Target) -> Vec<Variant> {
    let preferred = if target.is_software { 64 } else { 256 };
    let other = if target.is_software { 256 } else { 64 };
    let vectorized = Variant { tile: TileSize::new(1, 4), ..Variant::PLAIN };
    vec![
        Variant { workgroup: preferred, ..vectorized },
        Variant { workgroup: other, ..vectorized },
        Variant { workgroup: preferred, ..Variant::PLAIN },
    ]
}

fn for_scan(line: &Line, exprs: &ExprArena, target: &Target) -> Variant {
    let length = exprs.count(&line.along);
    let lines = exprs.count(&line.lines);
    let split = if target.is_software { 1 } else { split_to_fill(lines, length / 32) };
    // A split scan passes over its line twice.
    Variant::PLAIN.with_split(split.max(least_split(2 * length)), false)
}

fn for_sort(line: &Line, exprs: &ExprArena) -> Variant {
    let split = least_split(exprs.count(&line.along) / 4);
    Variant { unroll: 4, ..Variant::PLAIN }.with_split(split, false)
}

fn for_rows(nest: &Rows, exprs: &ExprArena) -> Candidates {
    let length = exprs.count(&nest.columns);
    let passes = nest.stages.len() as u64 + 1;
    let least = least_split((length / 4).saturating_mul(passes));
    let along_row = nest.stages.iter().any(|stage| is_contiguous(exprs, stage.body, &nest.columns));
    let with_split = |split: u64| {
        Variant { unroll: 4, ..Variant::PLAIN }.with_split(split.max(least), !along_row)
    };
    let split = if length <= MAX_COLUMNS_IN_REGISTERS {
        1
    } else if along_row {
        (length / 8).min(MAX_SPLIT).next_power_of_two()
    } else {
        split_to_fill(exprs.count(&nest.rows), (length / 8).min(16))
    };
    let small_workgroup = Variant { workgroup: least.max(16), ..with_split(1) };
    Candidates {
        software: vec![small_workgroup, with_split(1), with_split(4)],
        hardware: [split, (split / 4).max(1), (split * 2).min(MAX_SPLIT)].map(with_split).into(),
    }
}

fn for_attention(nest: &Attention, exprs: &ExprArena) -> Candidates {
    let queries = exprs.count(&nest.queries);
    let keys = exprs.count(&nest.keys);
    let variant = |held_queries: u64, split: u64, workgroup: u64| {
        let tile = TileSize::new(held_queries.min(queries), 1);
        let split = split.max(least_split(keys));
        Variant { workgroup, tile, ..Variant::PLAIN }.with_split(split, false)
    };
    let registers_per_query = exprs.count(&nest.depth) + exprs.count(&nest.width);
    let held = (512 / registers_per_query).clamp(1, 4);
    let items = exprs.count(&nest.batch).saturating_mul(queries);
    let split = split_to_fill(items, (keys / 8).min(32));
    Candidates {
        software: vec![variant(held, 1, 16), variant(held.div_ceil(2), 1, 16), variant(1, 1, 16)],
        hardware: vec![
            variant(1, split, 64),
            variant(1, 1, 64),
            variant(1, 4, 128),
            variant(2, split, 64),
        ],
    }
}

fn for_contraction(nest: &Contraction, exprs: &ExprArena) -> Candidates {
    let along_depth = is_contiguous(exprs, nest.right, &nest.depth)
        && !is_contiguous(exprs, nest.right, &nest.columns);
    let tiler = ContractionTiler { nest, exprs, size: nest.size(exprs), along_depth };
    Candidates { software: tiler.for_software(), hardware: tiler.for_hardware() }
}

struct ContractionTiler<'a> {
    nest: &'a Contraction,
    exprs: &'a ExprArena,
    size: ContractionSize,
    /// Whether the right operand is contiguous along the depth, and not along the columns.
    along_depth: bool,
}

impl ContractionTiler<'_> {
    fn outputs(&self) -> u64 {
        self.size.batch.saturating_mul(self.size.m).saturating_mul(self.size.n)
    }

    fn for_software(&self) -> Vec<Variant> {
        if self.size.m == 1 {
            return vec![self.direct(1, 16, 16), self.direct(1, 8, 16), self.direct(1, 4, 64)];
        }
        vec![
            self.direct(8, 8, 16),
            self.direct(16, 8, 16),
            self.direct(8, 16, 16),
            self.direct(4, 8, 16),
            self.direct(4, 4, 64),
        ]
    }

    fn for_hardware(&self) -> Vec<Variant> {
        let size = self.size;
        let columns = if self.along_depth && size.m == 1 { 1 } else { 4 };
        let narrow = self.direct(4, columns, 64);
        let mut variants = vec![
            self.split_depth(narrow, 32),
            self.split_depth(narrow, 8),
            self.direct(4, 4, 64),
            self.direct(4, 8, 128),
        ];
        if size.m.min(size.n) >= 32 && (16..MAX_ITERATIONS).contains(&size.k) {
            // With few outputs, splitting the depth stays the default.
            let place = if self.outputs() < BUSY_GPU { 1 } else { 0 };
            variants.splice(place..place, self.staged());
        }
        variants
    }

    /// A register tile of at most `rows` by `columns`, fed from storage.
    fn direct(&self, rows: u64, columns: u64, workgroup: u64) -> Variant {
        let rows = tile_along(self.exprs, &self.nest.rows, rows);
        let columns = tile_along(self.exprs, &self.nest.columns, columns);
        // A single row leaves registers for a whole 5 x 5 window.
        let max_unroll = if self.size.m == 1 { 25 } else { 4 };
        let unroll = unroll_along(self.exprs, &self.nest.depth, max_unroll);
        let tile = TileSize::new(rows, columns);
        let split = least_split(self.size.k / unroll);
        Variant { workgroup, tile, unroll, ..Variant::PLAIN }.with_split(split, !self.along_depth)
    }

    /// Splits the depth up to `most` ways, as far as that helps to keep a GPU busy.
    fn split_depth(&self, variant: Variant, most: u64) -> Variant {
        let tiles = self.outputs() / variant.tile.area();
        let split = split_to_fill(tiles, (self.size.k / (4 * variant.unroll)).min(most));
        variant.with_split(split.max(variant.split), !self.along_depth)
    }

    /// The largest tile that still gives a GPU enough to do goes first.
    fn staged(&self) -> [Variant; 5] {
        let mut variants = [
            staged(8, 8, 256),
            staged(4, 4, 256),
            staged(4, 4, 64),
            staged(8, 4, 256),
            staged(8, 8, 64),
        ];
        let best = variants[..2].iter().position(|variant| self.keeps_gpu_busy(variant));
        variants.swap(0, best.unwrap_or(2));
        variants
    }

    fn keeps_gpu_busy(&self, staged: &Variant) -> bool {
        let fills_a_block = self.size.m.min(self.size.n) >= staged.block().rows;
        fills_a_block && self.outputs() / staged.tile.area() >= BUSY_GPU / 2
    }
}

fn staged(rows: u64, columns: u64, workgroup: u64) -> Variant {
    let tile = TileSize::new(rows, columns);
    Variant { workgroup, tile, unroll: 16, staged: true, ..Variant::PLAIN }
}

/// The largest tile of at most `most` that divides the innermost axis, unless only a poor one does.
/// Such a tile never straddles two lines of an image, so its loads are neighbours.
fn tile_along(exprs: &ExprArena, axes: &[ExprId], most: u64) -> u64 {
    let innermost = axes.last().map_or(1, |&axis| exprs.extent(axis));
    let divisor = (most / 2 + 1..=most).rev().find(|&tile| innermost.is_multiple_of(tile));
    divisor.unwrap_or(most).min(exprs.count(axes))
}

/// The same along the depth, where one line of a convolution's window is a natural step.
fn unroll_along(exprs: &ExprArena, depth: &[ExprId], most: u64) -> u64 {
    match depth {
        _ if exprs.count(depth) <= most => exprs.count(depth),
        [_, .., line] if exprs.extent(*line) <= 11 => exprs.extent(*line),
        _ => 4,
    }
}
