//! Numbering axes, and editing lists that have one entry for each.

use tensorscope_graph::Dim;

use crate::error::{Result, ensure};

/// Counts a possibly negative axis from the front.
pub fn normalize_axis(axis: i64, rank: usize) -> Result<usize> {
    let counted = if axis < 0 { axis + rank as i64 } else { axis };
    ensure!((0..rank as i64).contains(&counted), "axis {axis} is out of range for rank {rank}");
    Ok(counted as usize)
}

/// Normalizes each axis and refuses repeats.
pub fn normalize_axes(axes: &[i64], rank: usize) -> Result<Vec<usize>> {
    let mut normalized = Vec::with_capacity(axes.len().min(rank));
    for &axis in axes {
        let axis = normalize_axis(axis, rank)?;
        ensure!(!normalized.contains(&axis), "axis {axis} is given twice");
        normalized.push(axis);
    }
    Ok(normalized)
}

/// The same, where an empty list stands for every axis.
pub(crate) fn axes_or_all(axes: &[i64], rank: usize) -> Result<Vec<usize>> {
    if axes.is_empty() { Ok((0..rank).collect()) } else { normalize_axes(axes, rank) }
}

pub(crate) fn fixed_dims(sizes: &[i64]) -> Vec<Dim> {
    sizes.iter().map(|&size| size.into()).collect()
}

/// `shape` with the extent of one axis changed.
pub(crate) fn replaced(shape: &[Dim], axis: usize, extent: impl Into<Dim>) -> Vec<Dim> {
    let mut shape = shape.to_vec();
    if let Some(dim) = shape.get_mut(axis) {
        *dim = extent.into();
    }
    shape
}

/// `items` with one more, before `position`.
pub(crate) fn inserted<T: Clone>(items: &[T], position: usize, item: impl Into<T>) -> Vec<T> {
    let mut items = items.to_vec();
    items.insert(position.min(items.len()), item.into());
    items
}

/// `items` without those at `positions`.
pub(crate) fn without<T: Clone>(items: &[T], positions: &[usize]) -> Vec<T> {
    let kept = items.iter().enumerate().filter(|(position, _)| !positions.contains(position));
    kept.map(|(_, item)| item.clone()).collect()
}

/// The size of one of `parts` equal shares of `whole`, which counts `what`.
pub(crate) fn share(whole: &Dim, parts: &Dim, what: &str) -> Result<Dim> {
    let divides = whole
        .fixed()
        .zip(parts.fixed())
        .is_none_or(|(whole, parts)| parts > 0 && whole % parts == 0);
    ensure!(divides && *parts != 0, "{whole} {what} do not divide into {parts} equal parts");
    Ok(whole.floor_div(parts))
}
