//! A contraction whose operands come straight from storage.
//!
//! A work item is one register tile. Its cooperative group splits the depth (split-K), which keeps
//! a device busy when there are few outputs. With a split of two:
//!
//! ```text
//!                                    right
//!                               +---+-------+---+
//!                               |   |rank 0 |   |
//!                             k |   |rank 1 |   |  `unroll` steps each
//!                               |   |rank 0 |   |
//!               k               |   |rank 1 |   |
//!       +---------------+       +---+-------+---+
//!       |               |       |               |
//!       +---+---+---+---+       |   +-------+   |
//! left  | 0 | 1 | 0 | 1 |     m |   | tile  |   |  output
//!       +---+---+---+---+       |   +-------+   |
//!       |               |       |               |
//!       +---------------+       +---------------+
//!                                       n
//! ```
//!
//! The members' tiles are then summed, and the leader stores the result.

use tensorscope_plan::{Contraction, ExprId};
use tensorscope_prim::ReduceOp;

use super::epilogue::TilePosition;
use super::operands::{Product, Side};
use crate::wgsl::cooperative::{GuardedIndex, Launch, SplitLoop};
use crate::wgsl::tile::OuterProduct;
use crate::wgsl::variant::Variant;
use crate::wgsl::writer::Writer;

impl Writer<'_> {
    pub fn direct_contraction(&mut self, nest: &Contraction, variant: &Variant) -> Launch {
        let size = nest.size(&self.exprs);
        let tile_size = variant.tile;
        let grid =
            [size.batch, size.m.div_ceil(tile_size.rows), size.n.div_ceil(tile_size.columns)];
        let compute_type = self.exprs.compute_type(nest.result);
        let depth = SplitLoop { length: size.k, width: variant.unroll, unrolled: false };

        let launch = self.distribute(grid.iter().product(), variant, |w, group| {
            let place = w.exprs.unravel(group.item, &grid);
            let product = Product { nest, batch: w.axes_at(&nest.batch, place[0]) };
            let rows = w.chunk(place[1], tile_size.rows, size.m);
            let columns = w.chunk(place[2], tile_size.columns, size.n);
            let mut tile = w.register_tile(compute_type, rows.len(), columns.len());

            w.split_loop(group, depth, |w, steps| {
                let mut outer_products = Vec::new();
                for &k in steps {
                    let left = w.load_from_storage(&product, Side::Left, &rows, k);
                    let right = w.load_from_storage(&product, Side::Right, &columns, k);
                    outer_products.push(OuterProduct { left, right });
                }
                w.add_outer_products(&tile, &outer_products);
            });

            for sum in tile.rows.iter_mut().flatten() {
                sum.name = w.all_reduce(group, ReduceOp::Sum, compute_type, sum.width, &sum.name);
            }
            let position = TilePosition { first_row: rows[0].index, columns };
            w.when(group.is_leader, |w| w.epilogue(&product, &tile, &position));
        });
        launch.tiled(size.m, tile_size.rows).tiled(size.n, tile_size.columns)
    }

    /// One side of the outer product at `k`: scalars on the left, and vectors on the right.
    fn load_from_storage(
        &mut self,
        product: &Product,
        side: Side,
        free: &[GuardedIndex],
        k: GuardedIndex,
    ) -> Vec<String> {
        let elements: Vec<ExprId> =
            free.iter().map(|free| self.operand_at(product, side, free.index, k)).collect();
        let width = match side {
            Side::Left => 1,
            Side::Right => 4,
        };
        elements.chunks(width).map(|chunk| self.vector(chunk).to_string()).collect()
    }
}
