//! Applying the fused maps to a finished register tile, and storing it.

use tensorscope_plan::ExprId;

use super::operands::Product;
use crate::wgsl::cooperative::GuardedIndex;
use crate::wgsl::tile::{Accumulator, RegisterTile};
use crate::wgsl::writer::Writer;

/// Above this many operations for a whole tile, the epilogue loops over the tile's rows.
const MAX_UNROLLED_EPILOGUE: usize = 400;

/// Where a register tile lies in the output. Its rows are neighbours, but its columns need not be.
pub struct TilePosition {
    pub first_row: ExprId,
    pub columns: Vec<GuardedIndex>,
}

impl Writer<'_> {
    pub(super) fn epilogue(
        &mut self,
        product: &Product,
        tile: &RegisterTile,
        position: &TilePosition,
    ) {
        let per_element = self.exprs.reachable(&[product.nest.store.value]).len();
        if per_element * position.columns.len() * tile.rows.len() > MAX_UNROLLED_EPILOGUE {
            return self.looped_epilogue(product, tile, position);
        }
        for (offset, sums) in tile.rows.iter().enumerate() {
            let offset = self.exprs.int(offset as i64);
            self.store_row(product, position, offset, sums);
        }
    }

    /// A loop cannot index variables, so each column of accumulators is first put in an array.
    fn looped_epilogue(&mut self, product: &Product, tile: &RegisterTile, position: &TilePosition) {
        let mut arrays = Vec::new();
        for (j, first) in tile.rows[0].iter().enumerate() {
            let column: Vec<&str> = tile.rows.iter().map(|row| row[j].name.as_str()).collect();
            let name = self.variable("sums", format_args!("array({})", column.join(", ")));
            arrays.push(Accumulator { name, width: first.width });
        }
        self.repeat(tile.rows.len() as u64, |w, offset| {
            let index = w.value(offset);
            let mut sums = Vec::new();
            for array in &arrays {
                let name = w.snapshot(format_args!("{}[{index}]", array.name)).to_string();
                sums.push(Accumulator { name, width: array.width });
            }
            w.store_row(product, position, offset, &sums);
        });
    }

    /// Stores the row of the tile that lies `offset` below its first.
    fn store_row(
        &mut self,
        product: &Product,
        position: &TilePosition,
        offset: ExprId,
        sums: &[Accumulator],
    ) {
        let nest = product.nest;
        let row = self.exprs.mul_add(position.first_row, 1, offset);
        let at_row = self.with_axes_at(&product.batch, &nest.rows, row);
        let row_is_inside = self.exprs.below(row, self.exprs.count(&nest.rows));
        let compute_type = self.exprs.compute_type(nest.result);
        let mut stores = Vec::new();
        for (j, column) in position.columns.iter().enumerate() {
            let mut at = self.with_axes_at(&at_row, &nest.columns, column.index);
            let sum = self.expr_for(compute_type, sums[j / 4].component(j % 4));
            at.set(nest.result, sum);
            let guard = self.exprs.and(row_is_inside, column.guard);
            stores.push(self.store_at(nest.store, &mut at, guard));
        }
        self.write_stores(&stores);
    }
}
