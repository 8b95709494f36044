//! Matrix products and convolutions. An invocation accumulates a tile of the output in registers.
//!
//! A convolution needs no skeleton of its own: its window is part of the index of one operand.

use tensorscope_graph::Scalar;
use tensorscope_plan::{Contraction, ExprId, Substitution};
use tensorscope_prim::{ComputeType, ReduceOp};

use super::buffers::GuardedStore;
use super::cooperative::{GuardedIndex, Launch};
use super::writer::{Writer, component};
use super::{Variant, is_contiguous, scalar};

/// Above this many operations for a whole tile, the epilogue loops over the tile's rows.
const MAX_UNROLLED_EPILOGUE: usize = 400;

/// For each row of a tile, one accumulator for every four columns.
pub struct Tile {
    pub cells: Vec<Vec<String>>,
    pub widths: Vec<usize>,
}

/// One step along the depth: a value for each row, and a vector for every four columns.
type Operands = (Vec<String>, Vec<String>);

impl Writer<'_> {
    pub(super) fn tile(&mut self, compute_type: ComputeType, rows: usize, columns: usize) -> Tile {
        let widths: Vec<usize> = (0..columns).step_by(4).map(|k| (columns - k).min(4)).collect();
        let mut row = || {
            let zeros = widths
                .iter()
                .map(|&width| format!("{}()", scalar::vector_type(compute_type, width)));
            zeros.map(|zero| self.variable("sum", zero)).collect()
        };
        Tile { cells: (0..rows).map(|_| row()).collect(), widths }
    }

    fn multiply_add(&mut self, tile: &Tile, steps: &[Operands]) {
        for (row, cells) in tile.cells.iter().enumerate() {
            for (k, cell) in cells.iter().enumerate() {
                let products =
                    steps.iter().map(|(left, right)| format!(" + {} * {}", left[row], right[k]));
                self.line(format_args!("{cell} = {cell}{};", products.collect::<String>()));
            }
        }
    }

    /// One side's element at a row or column `own` and a point of the depth; zero past its end.
    fn operand(
        &mut self,
        nest: &Contraction,
        at: &Substitution,
        is_left: bool,
        own: ExprId,
        k: GuardedIndex,
    ) -> ExprId {
        let (side, axes) =
            if is_left { (nest.left, &nest.rows) } else { (nest.right, &nest.columns) };
        let mut at = self.placed(at, axes, own);
        self.place(&mut at, &nest.depth, k.index);
        let element = self.exprs.substitute(side, &mut at);
        self.or_else(k.guard, element, Scalar::Int(0))
    }

    /// Operands come straight from storage. A team splits the depth.
    pub(super) fn direct_contraction(&mut self, nest: &Contraction, variant: &Variant) -> Launch {
        let [batch, m, n, depth] =
            [&nest.batch, &nest.rows, &nest.columns, &nest.depth].map(|x| self.exprs.count(x));
        let [tall, wide] = variant.tile;
        let grid = [batch, m.div_ceil(tall), n.div_ceil(wide)];
        let compute_type = self.exprs.compute_type(nest.result);
        let launch = self.share(grid.iter().product(), variant, |w, team| {
            let place = w.exprs.unravel(team.item, &grid);
            let at = w.placed(&Substitution::default(), &nest.batch, place[0]);
            let (rows, columns) = (w.run_of(place[1], tall, m), w.run_of(place[2], wide, n));
            let mut tile = w.tile(compute_type, rows.len(), columns.len());
            w.sweep(team, depth, variant.unroll, false, |w, points| {
                let steps = points.iter().map(|&k| {
                    let [left, right] =
                        [(true, &rows, 1), (false, &columns, 4)].map(|(is_left, own, width)| {
                            let elements: Vec<ExprId> = own
                                .iter()
                                .map(|own| w.operand(nest, &at, is_left, own.index, k))
                                .collect();
                            elements
                                .chunks(width)
                                .map(|chunk| w.vector(chunk).to_string())
                                .collect()
                        });
                    (left, right)
                });
                let steps: Vec<Operands> = steps.collect();
                w.multiply_add(&tile, &steps);
            });
            for cells in &mut tile.cells {
                for (cell, &width) in cells.iter_mut().zip(&tile.widths) {
                    *cell = w.combine(team, ReduceOp::Sum, compute_type, width, cell);
                }
            }
            let first_row = rows[0].index;
            w.when(team.is_leader, |w| w.epilogue(nest, &at, &tile, first_row, &columns));
        });
        launch.tiled(m, tall).tiled(n, wide)
    }

    /// The workgroup copies a slab of each operand to workgroup memory, and all work from there.
    pub(super) fn staged_contraction(&mut self, nest: &Contraction, variant: &Variant) -> Launch {
        let [batch, m, n, depth] =
            [&nest.batch, &nest.rows, &nest.columns, &nest.depth].map(|x| self.exprs.count(x));
        let ([tall, wide], [down, across], slab) =
            (variant.tile, variant.invocations(), variant.unroll);
        let (height, width) = (tall * down, wide * across);
        let grid = [batch, m.div_ceil(height), n.div_ceil(width)];
        let (groups, compute_type) = (grid.iter().product(), self.exprs.compute_type(nest.result));
        let zero = self.exprs.int(0);
        let (number, is_active) = self.numbered(groups, 1, zero);
        let item = self.index_for(groups, format_args!("min({number}, {}i)", groups - 1));
        let place = self.exprs.unravel(item, &grid);
        let at = self.placed(&Substitution::default(), &nest.batch, place[0]);
        let local = self.index_for(variant.workgroup, "local");
        let (y, x) = self.exprs.div_rem(local, across as i64);
        let tile = self.tile(compute_type, tall as usize, wide as usize);
        self.repeat(depth.div_ceil(slab), |w, turn| {
            let first = Slab { is_left: true, block: place[1], size: height, turn, worker: local };
            let worker = w.exprs.scaled(local, 1, variant.workgroup / 2);
            let worker = w.exprs.rem(worker, variant.workgroup as i64);
            let second = Slab { is_left: false, block: place[2], size: width, turn, worker };
            [first, second].into_iter().for_each(|side| w.stage(nest, &at, side, variant));
            w.line("workgroupBarrier();");
            w.repeat(slab, |w, k| {
                let mut read = |array: &str, size: u64, own: (ExprId, u64), offset: u64| {
                    let index =
                        w.exprs.sum([(k, size as i64 / 4), (own.0, own.1 as i64)], offset as i64);
                    let index = w.value(index);
                    w.snapshot(format_args!("{array}[{index}]")).to_string()
                };
                let left: Vec<String> =
                    (0..tall / 4).map(|i| read("left", height, (y, tall / 4), i)).collect();
                let right =
                    (0..wide / 4).map(|j| read("right", width, (x, 1), j * across)).collect();
                let left = left.iter().flat_map(|four| (0..4).map(|i| component(four, 4, i)));
                w.multiply_add(&tile, &[(left.collect(), right)]);
            });
            w.line("workgroupBarrier();");
        });
        // Neighbouring invocations take neighbouring columns, so their reads do not conflict.
        let columns = (0..wide / 4).flat_map(|j| {
            let start = self.exprs.sum([(place[2], width as i64 / 4), (x, 1)], (j * across) as i64);
            self.run_of(start, 4, n)
        });
        let columns: Vec<GuardedIndex> = columns.collect();
        let first_row = self.exprs.sum([(place[1], height as i64), (y, tall as i64)], 0);
        self.when(is_active, |w| w.epilogue(nest, &at, &tile, first_row, &columns));
        Launch { workgroups: groups, fill: 1.0 }.tiled(m, height).tiled(n, width)
    }

    /// Copies in blocks of four by four, which are four `vec4` loads whichever way the operand lies.
    fn stage(&mut self, nest: &Contraction, at: &Substitution, slab: Slab, variant: &Variant) {
        let (array, side) = if slab.is_left { ("left", nest.left) } else { ("right", nest.right) };
        let (quads, layers) = (slab.size / 4, variant.unroll / 4);
        self.shared_array(array, self.exprs.compute_type(side), 4, quads * variant.unroll);
        let (along_depth, depth) =
            (is_contiguous(&self.exprs, side, &nest.depth), self.exprs.count(&nest.depth));
        for round in 0..(quads * layers).div_ceil(variant.workgroup) {
            let number = self.exprs.scaled(slab.worker, 1, round * variant.workgroup);
            let has_block = self.exprs.below(number, quads * layers);
            self.when(has_block, |w| {
                let number = w.value(number);
                let number = w.index_for(quads * layers, number);
                let (slow, fast) =
                    w.exprs.div_rem(number, if along_depth { layers } else { quads } as i64);
                let (quad, layer) = if along_depth { (slow, fast) } else { (fast, slow) };
                let own = w.exprs.sum([(slab.block, quads as i64), (quad, 1)], 0);
                let start = w.exprs.sum([(slab.turn, layers as i64), (layer, 1)], 0);
                for step in 0..4 {
                    let guard = w.exprs.below(start, depth.saturating_sub(step).div_ceil(4));
                    let k = GuardedIndex { index: w.exprs.scaled(start, 4, step), guard };
                    let four = [0, 1, 2, 3].map(|i| {
                        let own = w.exprs.scaled(own, 4, i);
                        w.operand(nest, at, slab.is_left, own, k)
                    });
                    let index =
                        w.exprs.sum([(layer, 4 * quads as i64), (quad, 1)], (step * quads) as i64);
                    let (four, index) = (w.vector(&four), w.value(index));
                    w.line(format_args!("{array}[{index}] = {four};"));
                }
            });
        }
    }

    fn epilogue(
        &mut self,
        nest: &Contraction,
        at: &Substitution,
        tile: &Tile,
        first_row: ExprId,
        columns: &[GuardedIndex],
    ) {
        let store_row = |w: &mut Self, offset: ExprId, cells: &[String]| {
            let row = w.exprs.sum([(first_row, 1), (offset, 1)], 0);
            let (at, is_inside) =
                (w.placed(at, &nest.rows, row), w.exprs.below(row, w.exprs.count(&nest.rows)));
            let writes = columns.iter().enumerate().map(|(j, column)| {
                let mut at = w.placed(&at, &nest.columns, column.index);
                let sum = component(&cells[j / 4], tile.widths[j / 4], j % 4);
                at.set(nest.result, w.expr_for(w.exprs.compute_type(nest.result), sum));
                let guard = w.both(is_inside, column.guard);
                w.written(nest.store, &mut at, guard)
            });
            let writes: Vec<GuardedStore> = writes.collect();
            w.store(&writes);
        };
        let size = self.exprs.reachable(&[nest.store.value]).len() * columns.len();
        if size * tile.cells.len() <= MAX_UNROLLED_EPILOGUE {
            for (offset, cells) in (0..).zip(&tile.cells) {
                let offset = self.exprs.int(offset);
                store_row(self, offset, cells);
            }
            return;
        }
        let arrays = (0..tile.widths.len()).map(|k| {
            let cells: Vec<&str> = tile.cells.iter().map(|cells| cells[k].as_str()).collect();
            self.variable("sums", format_args!("array({})", cells.join(", ")))
        });
        let arrays: Vec<String> = arrays.collect();
        self.repeat(tile.cells.len() as u64, |w, offset| {
            let index = w.value(offset);
            let cells =
                arrays.iter().map(|array| w.snapshot(format_args!("{array}[{index}]")).to_string());
            let cells: Vec<String> = cells.collect();
            store_row(w, offset, &cells);
        });
    }
}

/// The part of one operand that a workgroup holds during one turn of its loop over the depth.
#[derive(Clone, Copy)]
struct Slab {
    is_left: bool,
    /// Which stretch of `size` rows or columns.
    block: ExprId,
    size: u64,
    turn: ExprId,
    /// The invocation's number among those that copy.
    worker: ExprId,
}
