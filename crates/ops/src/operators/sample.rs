//! Reading an image between its pixels.

use super::indexing::reflected;
use super::prelude::*;
use super::window::Window;
use crate::attrs::{SampleMode, SamplePadding};

pub(super) const DEFINITIONS: Definitions = &[
    (Op::GridSample, grid_sample),
    (Op::MsGridSample, grid_sample),
    (Op::AffineGrid, affine_grid),
    (Op::DeformConv, deform_conv),
];

/// A sample mixes at most this many pixels, which bounds the size of its expression.
const MAX_CORNERS: usize = 64;

/// A pixel along one axis, and its weight.
type Tap = (Expr, Expr);

pub(super) fn linear_taps(position: &Expr) -> Vec<Tap> {
    let (low, fraction) =
        (position.floor().to_compute_type(ComputeType::Int), position - position.floor());
    vec![(low.clone(), Expr::from(1.0) - &fraction), (low + 1, fraction)]
}

fn cubic_taps(position: &Expr) -> Vec<Tap> {
    let (low, fraction) =
        (position.floor().to_compute_type(ComputeType::Int), position - position.floor());
    // The cubic filter with coefficient -0.75, within one pixel and beyond.
    let near = |x: Expr| (&x * 1.25 - 2.25) * &x * &x + 1;
    let far = |x: Expr| (((&x - 5) * &x + 8) * &x - 4) * -0.75;
    let rest = Expr::from(1.0) - &fraction;
    let weights = [far(&fraction + 1), near(fraction), near(rest.clone()), far(rest + 1)];
    (-1..).zip(weights).map(|(step, weight)| (&low + step, weight)).collect()
}

/// One weighted pixel of channel `plane` for each choice of a tap on every axis. Outside is zero.
pub(super) fn corners(x: &Val, plane: &[Expr], axes: &[Vec<Tap>]) -> Vec<Expr> {
    let mut corners = vec![(plane.to_vec(), Expr::from(1.0), Expr::from(true))];
    for (taps, size) in axes.iter().zip(&x.shape[2..]) {
        let extend = |(at, weight, inside): &(Vec<Expr>, Expr, Expr), (index, share): &Tap| {
            (inserted(at, at.len(), index), weight * share, inside & index.within(size))
        };
        corners = corners
            .iter()
            .flat_map(|corner| taps.iter().map(move |tap| extend(corner, tap)))
            .collect();
    }
    corners.into_iter().map(|(at, weight, inside)| inside.select(x.at(at) * weight, 0)).collect()
}

pub(super) fn sum(terms: Vec<Expr>) -> Expr {
    terms.into_iter().reduce(|sum, term| sum + term).unwrap_or(0.into())
}

fn require_few_corners(taps: usize, spatial_rank: usize) -> Result<()> {
    let is_few = taps.checked_pow(spatial_rank as u32).is_some_and(|count| count <= MAX_CORNERS);
    if is_few {
        Ok(())
    } else {
        Err(unsupported(format!("a sample mixes more than {MAX_CORNERS} pixels")))
    }
}

fn grid_sample(b: &mut Lowering) -> Result<Outputs> {
    let (x, grid) = (b.input(0)?, b.input(1)?);
    x.require_rank_at_least(3, "the input")?;
    ensure!(
        grid.rank() == x.rank(),
        "a grid of shape {:?} cannot sample {:?}",
        grid.shape,
        x.shape
    );
    let rank = x.rank() - 2;
    b.unify(&grid.shape[rank + 1], &rank.into(), "the grid's coordinates and the input's axes")?;
    let attrs = attrs::GridSample::of(b.node);
    let (count, taps_of): (usize, fn(&Expr) -> Vec<Tap>) = match attrs.mode() {
        SampleMode::Nearest => {
            (1, |position| vec![(position.round().to_compute_type(ComputeType::Int), 1.0.into())])
        }
        SampleMode::Cubic => (4, cubic_taps),
        SampleMode::Linear => (2, linear_taps),
    };
    require_few_corners(count, rank)?;
    let aligned = attrs.align_corners();
    let padding = attrs.padding_mode();
    let along = |i: &[Expr], axis: usize| {
        // The grid lists the last axis first.
        let unit = grid.at([&i[..1], &i[2..], &[((rank - 1 - axis) as i64).into()]].concat()) + 1;
        let size = &x.shape[2 + axis];
        let position = if aligned { unit / 2 * (size - 1) } else { (unit * size - 1) / 2 };
        let pad = |(index, weight): Tap| match padding {
            SamplePadding::Border => (index.clamp(0, size - 1), weight),
            SamplePadding::Reflection => (reflected(index, size, aligned), weight),
            SamplePadding::Zeros => (index, weight),
        };
        taps_of(&position).into_iter().map(pad).collect()
    };
    let batch = b.unify(&x.shape[0], &grid.shape[0], "the batch sizes")?;
    let shape = [&[batch, x.shape[1].clone()], &grid.shape[1..=rank]].concat();
    Ok(b.map(x.dtype, &shape, |i| {
        sum(corners(&x, &i[..2], &Vec::from_iter((0..rank).map(|axis| along(i, axis)))))
    })
    .into())
}

fn affine_grid(b: &mut Lowering) -> Result<Outputs> {
    let (theta, sizes) = (b.input(0)?, b.sizes(&b.input(1)?)?);
    ensure!(matches!(sizes.len(), 4 | 5), "it needs 4 or 5 sizes, but has {}", sizes.len());
    let rank = sizes.len() - 2;
    let aligned = attrs::GridSample::of(b.node).align_corners();
    let expected = [sizes[0].clone(), rank.into(), (rank + 1).into()];
    b.unify_shapes(&theta.shape, &expected, "the matrices and the sizes")?;
    let body = |i: &[Expr]| {
        let entry = |column: usize| theta.at([&i[0], &i[rank + 1], &(column as i64).into()]);
        (0..rank).fold(entry(rank), |sum, axis| {
            let (doubled, size) = (
                (&i[1 + axis] * 2).to_compute_type(ComputeType::of(theta.dtype)),
                &sizes[2 + axis],
            );
            let unit =
                if aligned { doubled / (size - 1).greatest(1) } else { (doubled + 1) / size };
            sum + entry(rank - 1 - axis) * (unit - 1)
        })
    };
    Ok(b.map(theta.dtype, &[&sizes[..1], &sizes[2..], &[rank.into()]].concat(), body).into())
}

fn deform_conv(b: &mut Lowering) -> Result<Outputs> {
    let (x, weights, offsets, mask) = (b.input(0)?, b.input(1)?, b.input(2)?, b.optional(4));
    x.require_rank_at_least(3, "the input")?;
    weights.require_rank_at_least(3, "the weights")?;
    let (window, rank) = (Window::sliding(b, &x.shape[2..], &weights.shape[2..])?, x.rank() - 2);
    require_few_corners(2, rank)?;
    let groups = attrs::Conv::of(b.node).group()?;
    let offset_groups = attrs::DeformConv::of(b.node).offset_group()?;
    let channels = b.unify(
        &x.shape[1],
        &(&weights.shape[1] * groups),
        "the input's channels and the weights' channels",
    )?;
    let (kernel, spatial, wide) = (window.kernel_shape(), window.output_shape(), widened(x.dtype));

    let columns = b.map(wide, &[&x.shape[..2], &kernel, &spatial].concat(), |i| {
        let (taps, output) = i[2..].split_at(rank);
        let field = &i[1] / channels.floor_div(offset_groups) * Dim::product(&kernel)
            + ravel(taps, &kernel);
        let at = |channel: Expr| [&[i[0].clone(), channel], output].concat();
        let along = |axis: usize| {
            let offset = offsets.at(at(&field * rank as i64 + axis as i64));
            linear_taps(&(offset + window.0[axis].position(&output[axis], &taps[axis])))
        };
        let pixel = sum(corners(&x, &i[..2], &Vec::from_iter((0..rank).map(along))));
        mask.into_iter().fold(pixel, |pixel, mask| pixel * mask.at(at(field.clone())))
    });
    let filters = weights.shape[0].floor_div(groups);
    let shape = [&[x.shape[0].clone(), groups.into(), filters.clone()], &spatial[..]].concat();
    let grouped = b.contract(wide, &shape, &weights.shape[1..], |i, r| {
        let channel = &i[1] * &weights.shape[1] + &r[0];
        (
            columns.at([&[i[0].clone(), channel], &r[1..], &i[3..]].concat()),
            weights.at(inserted(r, 0, &i[1] * &filters + &i[2])),
        )
    });
    let y = b.reshape(
        &grouped,
        &[&[x.shape[0].clone(), weights.shape[0].clone()], &spatial[..]].concat(),
    );
    let Some(bias) = b.optional(3) else { return Ok(b.cast(&y, x.dtype).into()) };
    Ok(b.map(x.dtype, &y.shape, |i| y.at(i) + bias.at([&i[1]])).into())
}
