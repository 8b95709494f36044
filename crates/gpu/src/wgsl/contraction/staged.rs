//! A contraction whose operands pass through workgroup memory.
//!
//! A work item is one block of the output, and belongs to a whole workgroup. For each panel of the
//! depth, the invocations copy their block's part of both operands to workgroup memory, wait, and
//! add its outer products to their register tiles. So an element that is loaded once from storage
//! serves a whole row or column of invocations.
//!
//! With 2 x 2 invocations `(y, x)` and tiles of 4 x 8, where each cell is four columns wide:
//!
//! ```text
//!                          +-------------------------------+
//!                `unroll`  |         right's panel         |
//!                          +-------------------------------+
//!            `unroll`
//!          +----------+    +-------+-------+-------+-------+
//!   4 rows |  left's  |    | (0,0) | (0,1) | (0,0) | (0,1) |
//!          |  panel   |    +-------+-------+-------+-------+   the block
//!   4 rows |          |    | (1,0) | (1,1) | (1,0) | (1,1) |
//!          +----------+    +-------+-------+-------+-------+
//! ```
//!
//! Neighbouring invocations take neighbouring columns, so that their reads of the panel fall in
//! different banks. A panel is an array of `vec4`, one step of the depth after another, and each
//! `vec4` holds four neighbouring rows or columns.

use tensorscope_plan::{Contraction, ExprId};

use super::epilogue::TilePosition;
use super::operands::{Product, Side};
use crate::wgsl::access::is_contiguous;
use crate::wgsl::cooperative::{GuardedIndex, Launch};
use crate::wgsl::scalar::component;
use crate::wgsl::tile::OuterProduct;
use crate::wgsl::variant::Variant;
use crate::wgsl::writer::Writer;

/// The part of one operand that a workgroup holds at a time.
struct Panel {
    side: Side,
    /// Its name in workgroup memory.
    array: &'static str,
    /// Which block of rows or columns.
    block: ExprId,
    /// The `vec4` in one step of the depth: a quarter of the block's rows or columns.
    vectors: u64,
    /// Which stretch of the depth.
    number: ExprId,
    /// The steps of the depth in one stretch.
    depth: u64,
}

/// An invocation's place in its workgroup.
#[derive(Clone, Copy)]
struct Invocation {
    y: ExprId,
    x: ExprId,
}

/// Four steps of the depth by four rows or columns: four `vec4` loads, whichever way the operand
/// lies in storage. Its coordinates in the panel count in fours.
struct Square {
    free: ExprId,
    depth: ExprId,
}

impl Writer<'_> {
    pub fn staged_contraction(&mut self, nest: &Contraction, variant: &Variant) -> Launch {
        let size = nest.size(&self.exprs);
        let block_size = variant.block();
        let grid =
            [size.batch, size.m.div_ceil(block_size.rows), size.n.div_ceil(block_size.columns)];
        let workgroups = grid.iter().product();

        let only_slot = self.exprs.int(0);
        let block = self.work_item(workgroups, 1, only_slot);
        let place = self.exprs.unravel(block.index, &grid);
        let product = Product { nest, batch: self.axes_at(&nest.batch, place[0]) };
        let row_block = place[1];
        let column_block = place[2];
        let local = self.index_for(variant.workgroup, "local");
        let (y, x) = self.exprs.div_rem(local, variant.invocations().columns as i64);
        let invocation = Invocation { y, x };
        let tile = self.register_tile(
            self.exprs.compute_type(nest.result),
            variant.tile.rows as usize,
            variant.tile.columns as usize,
        );

        self.repeat(size.k.div_ceil(variant.unroll), |w, number| {
            let left = Panel {
                side: Side::Left,
                array: "left",
                block: row_block,
                vectors: block_size.rows / 4,
                number,
                depth: variant.unroll,
            };
            let right = Panel {
                side: Side::Right,
                array: "right",
                block: column_block,
                vectors: block_size.columns / 4,
                ..left
            };
            // A panel may have fewer squares than there are invocations, so the copy of the right
            // one starts in the other half of the workgroup.
            let shifted = w.exprs.scaled(local, 1, variant.workgroup / 2);
            let rotated = w.exprs.rem(shifted, variant.workgroup as i64);
            w.copy_panel(&product, &left, local, variant.workgroup);
            w.copy_panel(&product, &right, rotated, variant.workgroup);
            w.barrier();
            w.repeat(variant.unroll, |w, k| {
                let outer_product = OuterProduct {
                    left: w.read_rows(&left, k, invocation, variant),
                    right: w.read_columns(&right, k, invocation, variant),
                };
                w.add_outer_products(&tile, &[outer_product]);
            });
            w.barrier();
        });

        let mut columns = Vec::new();
        for j in 0..variant.tile.columns / 4 {
            let parts = [(column_block, block_size.columns as i64 / 4), (x, 1)];
            let vector = self.exprs.sum(parts, (j * variant.invocations().columns) as i64);
            columns.extend(self.chunk(vector, 4, size.n));
        }
        let parts = [(row_block, block_size.rows as i64), (y, variant.tile.rows as i64)];
        let position = TilePosition { first_row: self.exprs.sum(parts, 0), columns };
        self.when(block.guard, |w| w.epilogue(&product, &tile, &position));

        let launch = Launch { workgroups, fill: 1.0 };
        launch.tiled(size.m, block_size.rows).tiled(size.n, block_size.columns)
    }

    /// Each of `copiers` invocations takes every so many squares. This one is number `copier`.
    fn copy_panel(&mut self, product: &Product, panel: &Panel, copier: ExprId, copiers: u64) {
        let operand = panel.side.operand(product.nest);
        let compute_type = self.exprs.compute_type(operand);
        self.workgroup_array(panel.array, compute_type, 4, panel.vectors * panel.depth);
        let along_depth = is_contiguous(&self.exprs, operand, &product.nest.depth);
        let squares = panel.vectors * (panel.depth / 4);
        for round in 0..squares.div_ceil(copiers) {
            let number = self.exprs.scaled(copier, 1, round * copiers);
            let has_square = self.exprs.below(number, squares);
            self.when(has_square, |w| {
                // Inside the branch the number has a narrower range.
                let number = w.value(number);
                let number = w.index_for(squares, number);
                let square = w.square(panel, number, along_depth);
                w.copy_square(product, panel, &square);
            });
        }
    }

    /// Squares are numbered in the direction in which the operand is contiguous, so that the loads
    /// of neighbouring invocations coalesce.
    fn square(&mut self, panel: &Panel, number: ExprId, along_depth: bool) -> Square {
        if along_depth {
            let (free, depth) = self.exprs.div_rem(number, panel.depth as i64 / 4);
            Square { free, depth }
        } else {
            let (depth, free) = self.exprs.div_rem(number, panel.vectors as i64);
            Square { free, depth }
        }
    }

    fn copy_square(&mut self, product: &Product, panel: &Panel, square: &Square) {
        let whole_depth = self.exprs.count(&product.nest.depth);
        // The square's place in the whole operand, still counted in fours.
        let free = self.exprs.mul_add(panel.block, panel.vectors, square.free);
        let depth = self.exprs.mul_add(panel.number, panel.depth / 4, square.depth);
        for step in 0..4 {
            let guard = self.exprs.below(depth, whole_depth.saturating_sub(step).div_ceil(4));
            let k = GuardedIndex { index: self.exprs.scaled(depth, 4, step), guard };
            let elements = [0, 1, 2, 3].map(|offset| {
                let free = self.exprs.scaled(free, 4, offset);
                self.operand_at(product, panel.side, free, k)
            });
            let parts = [(square.depth, 4 * panel.vectors as i64), (square.free, 1)];
            let index = self.exprs.sum(parts, (step * panel.vectors) as i64);
            let vector = self.vector(&elements);
            let index = self.value(index);
            self.line(format_args!("{}[{index}] = {vector};", panel.array));
        }
    }

    /// A scalar for each of the invocation's rows, at step `k` of the left panel.
    fn read_rows(
        &mut self,
        panel: &Panel,
        k: ExprId,
        invocation: Invocation,
        variant: &Variant,
    ) -> Vec<String> {
        let own_vectors = variant.tile.rows as i64 / 4;
        let mut rows = Vec::new();
        for i in 0..own_vectors {
            let index = self.exprs.sum([(k, panel.vectors as i64), (invocation.y, own_vectors)], i);
            let vector = self.read_panel(panel, index);
            rows.extend((0..4).map(|part| component(&vector, 4, part)));
        }
        rows
    }

    /// A vector for every four of the invocation's columns, at step `k` of the right panel.
    fn read_columns(
        &mut self,
        panel: &Panel,
        k: ExprId,
        invocation: Invocation,
        variant: &Variant,
    ) -> Vec<String> {
        let mut vectors = Vec::new();
        for j in 0..variant.tile.columns / 4 {
            let offset = (j * variant.invocations().columns) as i64;
            let index = self.exprs.sum([(k, panel.vectors as i64), (invocation.x, 1)], offset);
            vectors.push(self.read_panel(panel, index));
        }
        vectors
    }

    fn read_panel(&mut self, panel: &Panel, index: ExprId) -> String {
        let index = self.value(index);
        self.snapshot(format_args!("{}[{index}]", panel.array)).to_string()
    }
}
