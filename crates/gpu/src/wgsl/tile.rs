//! A tile of sums in registers.

use tensorscope_prim::ComputeType;

use super::scalar::{self, component};
use super::writer::Writer;

/// A variable that holds the sums of up to four neighbouring columns.
#[derive(Clone)]
pub struct Accumulator {
    pub name: String,
    pub width: usize,
}

impl Accumulator {
    pub fn component(&self, k: usize) -> String {
        component(&self.name, self.width, k)
    }
}

/// With two rows and six columns:
///
/// ```text
///              right[0]      right[1]
///            +-------------+--------+
///   left[0]  | vec4        | vec2   |
///   left[1]  | vec4        | vec2   |
///            +-------------+--------+
/// ```
pub struct RegisterTile {
    pub rows: Vec<Vec<Accumulator>>,
}

/// What one step along the depth adds to a tile.
pub struct OuterProduct {
    /// A scalar for each row.
    pub left: Vec<String>,
    /// A vector for each accumulator of a row.
    pub right: Vec<String>,
}

impl Writer<'_> {
    /// Declares the zeroed sums of one row.
    pub fn accumulators(&mut self, compute_type: ComputeType, columns: usize) -> Vec<Accumulator> {
        let mut row = Vec::new();
        for first in (0..columns).step_by(4) {
            let width = (columns - first).min(4);
            let zero = format!("{}()", scalar::vector_type(compute_type, width));
            row.push(Accumulator { name: self.variable("sum", zero), width });
        }
        row
    }

    pub fn register_tile(
        &mut self,
        compute_type: ComputeType,
        rows: usize,
        columns: usize,
    ) -> RegisterTile {
        RegisterTile { rows: (0..rows).map(|_| self.accumulators(compute_type, columns)).collect() }
    }

    /// One statement for each accumulator, however many `products` there are.
    pub fn add_outer_products(&mut self, tile: &RegisterTile, products: &[OuterProduct]) {
        for (i, row) in tile.rows.iter().enumerate() {
            for (j, Accumulator { name, .. }) in row.iter().enumerate() {
                let mut sum = name.clone();
                for product in products {
                    sum += &format!(" + {} * {}", product.left[i], product.right[j]);
                }
                self.line(format_args!("{name} = {sum};"));
            }
        }
    }
}
