//! A chart in a card: it follows the card's width, and its marks answer to pointer and keyboard.

use std::sync::Arc;

use leptos::ev::{KeyboardEvent, MouseEvent};
use leptos::html::Div;
use leptos::prelude::*;
use tensorscope_report::Report;
use tensorscope_view::chart::{Chart, Mark};

use super::{Palette, basis_badge, file_name, observe_size, selection, toggle_selection};
use crate::browser::download;
use crate::state::App;

pub fn report_chart(make: impl Fn(&Report, f64) -> Chart + Send + Sync + 'static) -> AnyView {
    chart_of(App::get().report, make)
}

/// A chart of whatever `source` holds.
pub fn chart_of<T: Send + Sync + 'static>(
    source: RwSignal<Option<Arc<T>>>,
    make: impl Fn(&T, f64) -> Chart + Send + Sync + 'static,
) -> AnyView {
    chart(Arc::new(move |width| source.get().map(|it| make(&it, width)).unwrap_or_default()))
}

/// `make` takes the width, and may read signals.
pub fn chart(make: Arc<dyn Fn(f64) -> Chart + Send + Sync>) -> AnyView {
    let app = App::get();
    let frame = NodeRef::<Div>::new();
    let size = observe_size(frame);
    let width = Memo::new(move |_| size.get().0);
    let chart =
        Memo::new(move |_| if width.get() > 0.0 { make(width.get()) } else { Chart::default() });
    let selection = selection(app);
    let pointed = RwSignal::new(None::<usize>);
    let title = move || chart.read().title.clone();

    let mark_under = move |event: &MouseEvent| {
        let (bounds, chart) =
            (frame.get_untracked()?.get_bounding_client_rect(), chart.read_untracked());
        let scale = chart.width / bounds.width();
        chart.mark_at((
            (f64::from(event.client_x()) - bounds.x()) * scale,
            (f64::from(event.client_y()) - bounds.y()) * scale,
        ))
    };
    let point = move |mark: Option<usize>| {
        if pointed.get_untracked() != mark {
            pointed.set(mark);
        }
    };
    let pick = move || {
        let nodes = pointed
            .get_untracked()
            .and_then(|at| Some(chart.read_untracked().marks.get(at)?.nodes.clone()));
        nodes
            .into_iter()
            .filter(|nodes| !nodes.is_empty())
            .for_each(|nodes| toggle_selection(app, nodes));
    };
    let key = move |event: KeyboardEvent| {
        let (count, at) = (chart.read_untracked().marks.len().max(1), pointed.get_untracked());
        match event.key().as_str() {
            _ if event.alt_key() || event.meta_key() => return,
            "ArrowRight" | "ArrowDown" => point(Some(at.map_or(0, |at| (at + 1) % count))),
            "ArrowLeft" | "ArrowUp" => point(Some((at.unwrap_or(0) + count - 1) % count)),
            "Enter" | " " => pick(),
            "Escape" => point(None),
            _ => return,
        }
        event.prevent_default();
    };
    let save = move |_| {
        let (palette, chart) = (Palette::current(), chart.read_untracked());
        download::save_text(
            &file_name(&chart.title, "svg"),
            &chart.svg_file(&|ink| palette.colour(ink).to_owned()),
        );
    };
    let tooltip = move || {
        let chart = chart.read();
        Some(tooltip(&chart, chart.marks.get(pointed.get()?)?))
    };
    view! {
        <figure class="card chart">
            <figcaption class="card-head">
                <h3>{title}</h3>
                {move || basis_badge(chart.read().measured)}
                <button class="button quiet small" aria-label=move || format!("Download {} as SVG", title()) on:click=save>"SVG"</button>
            </figcaption>
            <div
                class="chart-area"
                node_ref=frame
                role="application"
                tabindex="0"
                aria-label=move || format!("{}. Arrow keys step through the marks, and Enter selects.", title())
                on:mousemove=move |event| point(mark_under(&event))
                on:mouseleave=move |_| point(None)
                on:blur=move |_| point(None)
                on:click=move |event| {
                    point(mark_under(&event));
                    pick();
                }
                on:keydown=key
            >
                <div inner_html=move || chart.read().inline_svg(&selection.read()) />
                <div aria-live="polite">{tooltip}</div>
            </div>
        </figure>
    }
    .into_any()
}

/// An outline around a mark, and its tip on the side that has room.
fn tooltip(chart: &Chart, mark: &Mark) -> AnyView {
    let across = |x: f64| format!("{:.2}%", 100.0 * x / chart.width);
    let down = |y: f64| format!("{:.2}%", 100.0 * y / chart.height);
    let (area, (x, y)) = (mark.area, mark.area.centre());
    let anchor = if area.height > 60.0 { y } else { area.y };
    view! {
        <div class="chart-outline" style:left=across(area.x) style:top=down(area.y) style:width=across(area.width) style:height=down(area.height) />
        <div class="tooltip" style:left=across(x) style:top=down(anchor) style:translate=format!("-{} calc(-100% - 6px)", across(x))>
            {mark.tip.iter().map(|line| view! { <p>{line.clone()}</p> }).collect_view()}
        </div>
    }
    .into_any()
}
