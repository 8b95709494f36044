//! Placing elements into a tensor of another size or order.

use super::indexing::wrap_index;
use super::prelude::*;
use super::window::{Window, kernel_shape};
use crate::attrs::CacheMode;

pub(super) const DEFINITIONS: Definitions = &[
    (Op::OneHot, one_hot),
    (Op::Col2Im, columns_to_image),
    (Op::MaxUnpool, max_unpool),
    (Op::CenterCropPad, center_crop_pad),
    (Op::ReverseSequence, reverse_sequence),
    (Op::TensorScatter, tensor_scatter),
];

fn one_hot(b: &mut Lowering) -> Result<Outputs> {
    let (indices, depth, values) = (b.input(0)?, b.size(&b.input(1)?)?, b.input(2)?);
    let axis = normalize_axis(attrs::OneHot::of(b.node).axis(), indices.rank() + 1)?;
    Ok(b.map(values.dtype, &inserted(&indices.shape, axis, &depth), |i| {
        let index =
            wrap_index(indices.at(without(i, &[axis])).to_compute_type(ComputeType::Int), &depth);
        values.at([index.equals(&i[axis])])
    })
    .into())
}

fn columns_to_image(b: &mut Lowering) -> Result<Outputs> {
    let (columns, image, block) = (b.input(0)?, b.sizes(&b.input(1)?)?, b.sizes(&b.input(2)?)?);
    let [batch, rows, _] = columns.dims("the input")?;
    let blocks = Window::sliding(b, &image, &block)?;
    let planes = [batch, rows.floor_div(Dim::product(&block))];
    let columns = b.reshape(&columns, &[&planes[..], &block, &blocks.output_shape()].concat());
    // Each pixel sums the taps that land on it, which needs no atomic writes.
    let landing = |i: &[Expr], taps: &[Expr]| {
        let (mut at, mut lands) = ([&i[..2], taps].concat(), Expr::from(true));
        for ((slide, pixel), tap) in blocks.0.iter().zip(&i[2..]).zip(taps) {
            let distance = pixel - slide.position(&0.into(), tap);
            lands = lands
                & distance.within(&slide.output * slide.stride)
                & (&distance % slide.stride).equals(0);
            at.push(distance / slide.stride);
        }
        lands.select(columns.at(at), 0)
    };
    Ok(b.reduce(ReduceOp::Sum, columns.dtype, &[&planes[..], &image].concat(), &block, landing)
        .into())
}

/// The indices are row-major positions in the output, as MaxPool gives them for its input.
fn max_unpool(b: &mut Lowering) -> Result<Outputs> {
    let (x, indices) = (b.input(0)?, b.input(1)?);
    x.require_rank_at_least(3, "the input")?;
    b.unify_shapes(&x.shape, &indices.shape, "the shapes of the input and the indices")?;
    let shape = match b.optional(2) {
        Some(shape) => b.sizes(&shape)?,
        None => {
            let slides = Window::from_attrs(b, &x.shape[2..], &kernel_shape(b)?)?.0.into_iter();
            let spatial =
                slides.map(|s| (&s.input - 1) * s.stride + s.span() - s.pad_before - s.pad_after);
            x.shape[..2].iter().cloned().chain(spatial).collect()
        }
    };
    let zeros = b.zeros(x.dtype, &[Dim::product(&shape)]);
    let flat = b.scatter(&zeros, &x.shape, None, |j| (vec![indices.at(j)], x.at(j)));
    Ok(b.reshape(&flat, &shape).into())
}

fn center_crop_pad(b: &mut Lowering) -> Result<Outputs> {
    let (x, sizes) = (b.input(0)?, b.sizes(&b.input(1)?)?);
    let axes = axes_or_all(attrs::CenterCropPad::of(b.node).axes(), x.rank())?;
    ensure!(sizes.len() == axes.len(), "it has {} sizes for {} axes", sizes.len(), axes.len());
    let shape = axes
        .iter()
        .zip(sizes)
        .fold(x.shape.to_vec(), |shape, (&axis, size)| replaced(&shape, axis, size));
    Ok(b.map(x.dtype, &shape, |i| {
        let (mut at, mut inside) = (i.to_vec(), Expr::from(true));
        for &axis in &axes {
            at[axis] = &i[axis] + Expr::from(&x.shape[axis] - &shape[axis]) / 2;
            inside = inside & at[axis].within(&x.shape[axis]);
        }
        inside.select(x.at(at), Expr::constant(Scalar::Int(0), ComputeType::of(x.dtype)))
    })
    .into())
}

fn reverse_sequence(b: &mut Lowering) -> Result<Outputs> {
    let (x, lengths) = (b.input(0)?, b.input(1)?);
    let attrs = attrs::ReverseSequence::of(b.node);
    let axes = normalize_axes(&[attrs.time_axis(), attrs.batch_axis()], x.rank())?;
    Ok(b.map(x.dtype, &x.shape, |i| {
        let (time, length) = (&i[axes[0]], lengths.at([&i[axes[1]]]));
        x.at_with(i, axes[0], time.lt(&length).select(&length - 1 - time, time))
    })
    .into())
}

fn tensor_scatter(b: &mut Lowering) -> Result<Outputs> {
    let (cache, update, starts) = (b.input(0)?, b.input(1)?, b.optional(2));
    let attrs = attrs::TensorScatter::of(b.node);
    let axis = normalize_axis(attrs.axis(), cache.rank())?;
    let (held, added) = (without(&cache.shape, &[axis]), without(&update.shape, &[axis]));
    b.unify_shapes(&held, &added, "the cache and the update, off the sequence axis")?;
    ensure!(
        update.rank() == cache.rank(),
        "an update of shape {:?} does not suit {:?}",
        update.shape,
        cache.shape
    );
    let length = &cache.shape[axis];
    let wraps = attrs.mode() == CacheMode::Circular;
    Ok(b.map(cache.dtype, &cache.shape, |i| {
        let offset = starts.into_iter().fold(i[axis].clone(), |at, starts| at - starts.at([&i[0]]));
        let offset = if wraps { wrap_index(offset % length, length) } else { offset };
        offset.within(&update.shape[axis]).select(update.at_with(i, axis, &offset), cache.at(i))
    })
    .into())
}
