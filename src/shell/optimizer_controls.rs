//! Above the optimizer's panel: checking its result, and taking it away.

use leptos::prelude::*;
use tensorscope_report::Diagnostic;

use super::icons::{self, icon};
use crate::state::App;

#[component]
pub fn OptimizerControls() -> impl IntoView {
    let app = App::get();
    view! {
        <section class="card controls" aria-label="The optimized model">
            <div class="row-of-controls">
                <button class="button primary" on:click=move |_| app.export_model()>
                    {icon(icons::SAVE)} "Download optimized model"
                </button>
                <button class="button" on:click=move |_| app.verify()>{icon(icons::CHECK)} "Verify"</button>
                <p class="muted">
                    "The export is standard ONNX, and only the sizes that you set become fixed. Verifying runs
                    the graph before and after, on the CPU with seeded inputs."
                </p>
            </div>
            <div class="messages" role="status">
                {move || app.export_warnings.get().into_iter().map(warning).collect_view()}
            </div>
        </section>
    }
}

fn warning(diagnostic: Diagnostic) -> impl IntoView {
    view! {
        <p class="banner" data-tone="warning">
            "The model was saved, with a warning. " {diagnostic.message} " " {diagnostic.hint}
        </p>
    }
}
