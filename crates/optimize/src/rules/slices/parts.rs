//! Which indices of a tensor a Slice or a Split keeps.

use std::ops::Range;

use super::MAX_JOINED_OPERANDS;
use crate::rules::prelude::*;

/// What a `Slice` does to one axis. The bounds are as the node gives them.
#[derive(Clone, Copy)]
pub(crate) struct Cut {
    pub axis: usize,
    pub start: i64,
    pub end: i64,
    pub step: i64,
}

impl Cut {
    /// The indices that it keeps of a fixed extent, if its step is 1.
    fn kept(self, extent: i64) -> Option<Range<i64>> {
        let start = clamped_index(self.start, extent);
        let end = clamped_index(self.end, extent).max(start);
        (self.step == 1).then_some(start..end)
    }

    /// The one cut that does this one and then `next`, on an axis of this extent.
    pub fn then(self, next: Cut, extent: i64) -> Option<Cut> {
        let outer = self.kept(extent)?;
        let inner = next.kept(outer.end - outer.start)?;
        Some(Cut { start: outer.start + inner.start, end: outer.start + inner.end, ..self })
    }
}

fn clamped_index(bound: i64, extent: i64) -> i64 {
    if bound < 0 { (bound + extent).max(0) } else { bound.min(extent) }
}

/// A cut for each axis that a `Slice` names, if they are known.
pub(crate) fn cuts(slice: NodeRef) -> Option<Vec<Cut>> {
    let settings = attrs::Slice::of(&slice);
    let starts = slice.list(settings.starts())?;
    let ends = slice.list(settings.ends())?;
    let axes = slice.list(settings.axes())?;
    let steps = slice.list(settings.steps())?;
    let rank = slice.input(0)?.rank()?;
    let mut cuts = Vec::with_capacity(starts.len());
    for (k, start) in starts.into_iter().enumerate() {
        let axis = normalize_axis(axes.get(k).copied().unwrap_or(k as i64), rank).ok()?;
        cuts.push(Cut {
            axis,
            start,
            end: *ends.get(k)?,
            step: steps.get(k).copied().unwrap_or(1),
        });
    }
    Some(cuts)
}

/// A run of indices along one axis of `whole`.
#[derive(Clone)]
pub(super) struct Part<'a> {
    pub value: ValueRef<'a>,
    pub whole: ValueRef<'a>,
    pub axis: usize,
    pub range: Range<i64>,
}

impl<'a> Part<'a> {
    /// What `value` is, if a `Slice` or a `Split` writes it.
    pub fn of(value: ValueRef<'a>) -> Option<Part<'a>> {
        let node = value.producer()?;
        match node.op {
            Op::Slice => Part::of_slice(node, value),
            Op::Split if node.outputs.len() <= MAX_JOINED_OPERANDS => Part::of_split(node, value),
            _ => None,
        }
    }

    fn of_slice(slice: NodeRef<'a>, value: ValueRef<'a>) -> Option<Part<'a>> {
        let whole = slice.input(0)?;
        let [cut] = cuts(slice)?[..] else { return None };
        Some(Part { value, whole, axis: cut.axis, range: cut.kept(whole.extent(cut.axis)?)? })
    }

    fn of_split(split: NodeRef<'a>, value: ValueRef<'a>) -> Option<Part<'a>> {
        let axis = split.axis()?;
        let mut start: i64 = 0;
        for position in 0..split.outputs.len() {
            let part = split.output(position)?;
            let end = start.checked_add(part.extent(axis)?)?;
            if part == value {
                return Some(Part { value, whole: split.input(0)?, axis, range: start..end });
            }
            start = end;
        }
        None
    }
}

/// The tensor of which `values` are, in this order, all the parts along `axis`.
pub(crate) fn whole_of<'a>(values: &[ValueRef<'a>], axis: usize) -> Option<ValueRef<'a>> {
    let whole = values.first()?.producer()?.input(0)?;
    let mut end = 0;
    for &value in values {
        let part = Part::of(value)?;
        require(part.whole == whole && part.axis == axis && part.range.start == end)?;
        end = part.range.end;
    }
    (whole.extent(axis)? == end).then_some(whole)
}
