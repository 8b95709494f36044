//! Maps, gathers, copies and Concat.
//!
//! A work item is a few neighbouring elements of one piece, and belongs to one invocation. The
//! pieces' items are numbered on end. With a tile of four, and pieces of eight and three elements:
//!
//! ```text
//!           piece 0               piece 1
//!         +---------+---------+  +---+---+---+
//! item    |    0    |    1    |  | 2 | 3 | 4 |
//!         +---------+---------+  +---+---+---+
//!           four each, as a vec4   one each, since four does not divide three
//! ```

use tensorscope_plan::{ExprId, Piece};

use super::cooperative::Launch;
use super::variant::Variant;
use super::writer::Writer;

/// A piece, cut into work items.
struct TiledPiece<'a> {
    piece: &'a Piece,
    items: u64,
    /// The elements in one item.
    width: u64,
}

impl Writer<'_> {
    pub fn elementwise(&mut self, pieces: &[Piece], variant: &Variant) -> Launch {
        let tile = variant.tile.columns;
        let mut tiled_pieces = Vec::new();
        for piece in pieces {
            let elements = self.exprs.count(&piece.axes);
            let width = if elements.is_multiple_of(tile) { tile } else { 1 };
            tiled_pieces.push(TiledPiece { piece, items: elements / width, width });
        }
        let items = tiled_pieces.iter().map(|tiled| tiled.items).sum();

        self.distribute(items, variant, |w, group| {
            let mut first_item = 0;
            for tiled in &tiled_pieces {
                let item = w.exprs.sum([(group.item, 1)], -first_item);
                let after_start = w.exprs.non_negative(item);
                let before_end = w.exprs.below(item, tiled.items);
                let is_in_piece = w.exprs.and(after_start, before_end);
                w.when(is_in_piece, |w| w.store_item(tiled, item));
                first_item += tiled.items as i64;
            }
        })
    }

    fn store_item(&mut self, tiled: &TiledPiece, item: ExprId) {
        // Inside the piece's branch the item has a narrower range.
        let item = self.value(item);
        let item = self.index_for(tiled.items, item);
        let mut stores = Vec::new();
        for element in self.chunk(item, tiled.width, tiled.items * tiled.width) {
            let mut at = self.axes_at(&tiled.piece.axes, element.index);
            stores.push(self.store_at(tiled.piece.store, &mut at, element.guard));
        }
        self.write_stores(&stores);
    }
}
