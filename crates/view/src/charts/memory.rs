use tensorscope_report::{Report, units};

use super::cost::largest;
use super::{MAX_MARKS, PLOT_HEIGHT};
use crate::chart::axis::Axis;
use crate::chart::bars::{Bar, axis_for};
use crate::chart::plot::Plot;
use crate::chart::{Chart, Mark, Swatch};
use crate::shape::{Ink, Rect, Shape};
use crate::table::{Cell, Format};
use crate::tables;

const PARTIAL: &str = "Tensors of unknown size are left out, so these figures are lower bounds.";
const NO_PLAN: &str = "There is no plan of kernels for this graph.";

fn over_steps(chart: Chart, report: &Report, y: Axis) -> Plot {
    let steps = report.memory.live_bytes.len() as f64;
    chart.plot(Axis::exact("Step (kernel launch)", Format::Count, steps), y, PLOT_HEIGHT)
}

/// Where there are more steps than pixels, a column shows the highest of several.
pub fn live_memory(report: &Report, width: f64) -> Chart {
    let (memory, chart) = (&report.memory, Chart::new("Memory over time", width));
    let Some(&peak) = memory.live_bytes.iter().max() else { return chart.note(NO_PLAN) };
    let peak_label = format!("Peak: {}", units::bytes(peak as f64));
    let legend = [
        (Swatch::Area(Ink::MODELLED, 0.75), "Live activations"),
        (Swatch::Area(Ink::Orange, 1.0), &*peak_label),
    ];
    let y = Axis::linear("Live bytes", Format::Bytes, [peak as f64]);
    let mut plot = over_steps(chart.legend(&legend), report, y);
    let stride = memory.live_bytes.len().div_ceil((plot.area.width as usize / 2).min(MAX_MARKS));
    for (first, steps) in (0..).step_by(stride).zip(memory.live_bytes.chunks(stride)) {
        let range = first..first + steps.len();
        let Some((step, &bytes)) = range.clone().zip(steps).rev().max_by_key(|(_, bytes)| **bytes)
        else {
            continue;
        };
        let rect = plot.rect((first as f64, 0.0), (range.end as f64, bytes as f64));
        let shape = match range.contains(&(memory.peak_step as usize)) {
            true => Shape::rect(rect, 0.0).fill(Ink::Orange),
            false => Shape::rect(rect, 0.0).tint(Ink::MODELLED, 0.75),
        };
        let mut tip = vec![format!("Step {step}"), format!("{} live", units::bytes(bytes as f64))];
        tip.extend(report.planned_kernels.get(step).map(|kernel| kernel.name.clone()));
        let kernels = report.planned_kernels.get(range).unwrap_or_default();
        let nodes = kernels.iter().flat_map(|kernel| &kernel.nodes).copied().collect();
        let area = Rect { y: plot.area.y, height: plot.area.height, ..rect };
        plot.chart.marks.push(Mark { area, shapes: vec![shape], tip, nodes });
    }
    plot.chart.note_if(memory.partial, PARTIAL)
}

/// Each tensor as a rectangle: when it is alive, and where it lies in the arena.
pub fn lifetimes(report: &Report, width: f64) -> Chart {
    let (memory, chart) = (&report.memory, Chart::new("Lifetime map", width));
    if memory.buffers.is_empty() {
        return chart.note(NO_PLAN);
    }
    let legend = [
        (Swatch::Area(Ink::MODELLED, 0.6), "A tensor"),
        (Swatch::Area(Ink::Orange, 1.0), "Alive at the peak"),
    ];
    let y = Axis::linear("Offset in the arena", Format::Bytes, [memory.arena_bytes as f64]);
    let mut plot = over_steps(chart.legend(&legend), report, y);
    let steps = |first: u32, last: u32| u64::from(last.saturating_sub(first)) + 1;
    let shown = largest(&memory.buffers, MAX_MARKS, |buffer| {
        buffer.total_bytes().saturating_mul(steps(buffer.first_step, buffer.last_step))
    });
    for buffer in shown {
        let (offset, last) = (buffer.arena_offset as f64, buffer.last_step);
        let area = plot.rect(
            (buffer.first_step.into(), offset),
            (
                f64::from(last) + 1.0,
                (offset + buffer.total_bytes() as f64).min(memory.arena_bytes as f64),
            ),
        );
        let (ink, opacity) = match (buffer.first_step..=last).contains(&memory.peak_step) {
            true => (Ink::Orange, 1.0),
            false => (Ink::MODELLED, 0.6),
        };
        let mut shape = Shape::rect(area, 1.0).tint(ink, opacity);
        if area.width.min(area.height) > 3.0 {
            shape = shape.stroke(Ink::Surface, 0.75);
        }
        let mut size =
            format!("{}, {}", tables::buffer_shape(buffer), units::bytes(buffer.bytes as f64));
        if buffer.extra_copies > 0 {
            size += &format!(", {} copies", buffer.copies());
        }
        let tip = vec![buffer.name.clone(), size, format!("Steps {} to {last}", buffer.first_step)];
        plot.chart.marks.push(Mark { area, shapes: vec![shape], tip, nodes: buffer.nodes.clone() });
    }
    let left_out = format!(
        "The {MAX_MARKS} largest areas of {} are drawn.",
        units::plural(memory.buffers.len() as u64, "tensor")
    );
    plot.chart.note_if(memory.buffers.len() > MAX_MARKS, &left_out).note_if(memory.partial, PARTIAL)
}

pub fn strategies(report: &Report, width: f64) -> Chart {
    let memory = &report.memory;
    let [strategies @ .., bound] = memory.strategies();
    let bar = |(name, bytes), ink| {
        Bar::of(name, &Cell::bounded(bytes, memory.partial), Format::Bytes, ink)
    };
    let bars: Vec<Bar> = strategies
        .map(|strategy| bar(strategy, Ink::MODELLED))
        .into_iter()
        .chain([bar(bound, Ink::Grey)])
        .collect();
    let axis = axis_for("Bytes for activations", Format::Bytes, &bars);
    Chart::new("Strategies side by side", width).bars(&axis, bars).note_if(memory.partial, PARTIAL)
}

pub fn top_shapes(report: &Report, width: f64) -> Chart {
    let pooling = &report.pooling;
    let bar = |(signature, count): &(String, u64)| {
        let (ink, verdict) = match pooling.is_recommended(signature) {
            true => (Ink::MODELLED, "Pooled"),
            false => (Ink::Grey, "Not pooled"),
        };
        Bar {
            details: vec![verdict.to_owned()],
            nodes: tables::nodes_of_signature(report, signature),
            ..Bar::of(&tables::signature_name(signature), &(*count).into(), Format::Count, ink)
        }
    };
    let bars: Vec<Bar> = pooling.top_10_shapes.iter().map(bar).collect();
    let legend = [
        (Swatch::Area(Ink::MODELLED, 1.0), "Pooled under the policy"),
        (Swatch::Area(Ink::Grey, 1.0), "Not pooled"),
    ];
    Chart::new("Top shapes", width)
        .legend(&legend)
        .bars(&axis_for("Requests", Format::Count, &bars), bars)
}
