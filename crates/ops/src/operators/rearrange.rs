//! Moving and repeating elements in a fixed pattern.

use super::prelude::*;
use crate::attrs::BlockOrder;

pub(super) const DEFINITIONS: Definitions = &[
    (Op::Transpose, transpose),
    (Op::Expand, expand),
    (Op::Tile, tile),
    (Op::DepthToSpace, depth_to_space),
    (Op::SpaceToDepth, space_to_depth),
    (Op::Trilu, triangle),
    (Op::MsTrilu, triangle),
];

fn transpose(b: &mut Lowering) -> Result<Outputs> {
    let x = b.input(0)?;
    let permutation = attrs::Transpose::of(b.node).permutation(x.rank())?;
    Ok(b.transpose(&x, &permutation)?.into())
}

fn expand(b: &mut Lowering) -> Result<Outputs> {
    let x = b.input(0)?;
    let requested = b.sizes(&b.input(1)?)?;
    let shape = b.broadcast(&x.shape, &requested)?;
    Ok(b.map(x.dtype, &shape, |i| x.at_broadcast(i)).into())
}

fn tile(b: &mut Lowering) -> Result<Outputs> {
    let x = b.input(0)?;
    let repeats = b.sizes(&b.input(1)?)?;
    ensure!(repeats.len() == x.rank(), "it has {} repeats for rank {}", repeats.len(), x.rank());
    let shape: Vec<Dim> = x.shape.iter().zip(&repeats).map(|(size, times)| size * times).collect();
    let source = |i: &[Expr], axis: usize| {
        if repeats[axis] == 1 { i[axis].clone() } else { &i[axis] % &x.shape[axis] }
    };
    Ok(b.map(x.dtype, &shape, |i| x.at((0..x.rank()).map(|axis| source(i, axis)))).into())
}

fn depth_to_space(b: &mut Lowering) -> Result<Outputs> {
    let x = b.input(0)?;
    let [n, channels, height, width] = x.dims("the input")?;
    let attrs = attrs::DepthToSpace::of(b.node);
    let block = Dim::from(attrs.blocksize()?);
    let depth = channels.floor_div(&block * &block);
    let (split, order) = match attrs.mode() {
        BlockOrder::ColumnRowDepth => {
            ([&n, &depth, &block, &block, &height, &width], [0, 1, 4, 2, 5, 3])
        }
        BlockOrder::DepthColumnRow => {
            ([&n, &block, &block, &depth, &height, &width], [0, 3, 4, 1, 5, 2])
        }
    };
    let split = b.reshape(&x, &split.map(Dim::from));
    let moved = b.transpose(&split, &order)?;
    Ok(b.reshape(&moved, &[n, depth, height * &block, width * &block]).into())
}

fn space_to_depth(b: &mut Lowering) -> Result<Outputs> {
    let x = b.input(0)?;
    let [n, channels, height, width] = x.dims("the input")?;
    let attrs = attrs::DepthToSpace::of(b.node);
    let block = Dim::from(attrs.blocksize()?);
    let (height, width) = (height.floor_div(&block), width.floor_div(&block));
    let split = b.reshape(&x, &[&n, &channels, &height, &block, &width, &block].map(Dim::from));
    let order = match attrs.mode() {
        BlockOrder::ColumnRowDepth => [0, 1, 3, 5, 2, 4],
        BlockOrder::DepthColumnRow => [0, 3, 5, 1, 2, 4],
    };
    let moved = b.transpose(&split, &order)?;
    Ok(b.reshape(&moved, &[n, channels * &block * &block, height, width]).into())
}

fn triangle(b: &mut Lowering) -> Result<Outputs> {
    let x = b.input(0)?;
    x.require_rank_at_least(2, "the input")?;
    let diagonal = b.optional(1).map_or(0.into(), |k| k.item());
    let upper = attrs::Trilu::of(b.node).upper();
    let body = |i: &[Expr]| {
        let offset = &i[i.len() - 1] - &i[i.len() - 2];
        (if upper { offset.ge(diagonal) } else { offset.le(diagonal) }).select(x.at(i), false)
    };
    Ok(b.map(x.dtype, &x.shape, body).into())
}
