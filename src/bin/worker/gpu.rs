//! Runs on the GPU. Each takes a new device, so that one that was lost does not spoil the next.

use std::cell::Cell;
use std::ops::ControlFlow;
use std::time::Duration;

use tensorscope_core::Runnable;
use tensorscope_gpu::{Gpu, GpuOptions, ProfileOptions, RunOptions, Tunings};
use tensorscope_web::protocol::{Answer, GpuRun};

use crate::engine::Engine;
use crate::outbox::Outbox;
use crate::{Fault, files};

/// Sends a report with the measurements, unless it was stopped before there were any.
pub async fn measure(
    engine: &mut Engine,
    request: GpuRun,
    outbox: Outbox,
    stop: &Cell<bool>,
) -> Result<Answer, Fault> {
    let (gpu, run, mut tunings) = prepare(engine, &request, outbox).await?;
    let options = ProfileOptions {
        budget: Duration::from_secs(request.budget_seconds.into()),
        run: RunOptions { fusion: run.fusion, reorder: run.reorder },
        ..ProfileOptions::default()
    };
    let watch = &mut watcher(outbox, stop);
    let profile =
        tensorscope_gpu::profile(&gpu, &run.graph, &run.inputs, &options, &mut tunings, watch);
    let profile = profile.await?;
    if !(stop.get() && profile.kernels.is_empty()) {
        engine.measured = Some(run.measured(profile.measurement, profile.kernels));
        engine.analyze(run.settings, outbox)?;
    }
    Ok(Answer::Tuning(serde_json::to_string(&tunings)?))
}

pub async fn check(engine: &Engine, request: GpuRun, outbox: Outbox) -> Result<Answer, Fault> {
    let (gpu, run, tunings) = prepare(engine, &request, outbox).await?;
    let never = Cell::new(false);
    let watch = &mut watcher(outbox, &never);
    let check = tensorscope_gpu::check_against_cpu(
        &gpu,
        &run.graph,
        &run.inputs,
        run.fusion,
        &tunings,
        watch,
    );
    Ok(Answer::CpuCheck(check.await?))
}

async fn prepare(
    engine: &Engine,
    request: &GpuRun,
    outbox: Outbox,
) -> Result<(Gpu, Runnable, Tunings), Fault> {
    outbox.progress("Preparing weights and inputs", None);
    let gpu = Gpu::request(&GpuOptions::default()).await?;
    let arrays = files::arrays(&request.inputs, &engine.pipeline.model().graph)?;
    let run = engine.pipeline.runnable(&engine.settings, &arrays)?;
    let tunings = request.tuning.as_deref().and_then(|text| serde_json::from_str(text).ok());
    Ok((gpu, run, tunings.unwrap_or_default()))
}

/// Passes on only what would move the page's progress bar.
fn watcher(outbox: Outbox, stop: &Cell<bool>) -> impl FnMut(&str, f64) -> ControlFlow<()> {
    let mut sent = (String::new(), 0.0);
    move |stage, share| {
        if stage != sent.0 || (share - sent.1).abs() >= 0.002 {
            outbox.progress(stage, Some(share));
            sent = (stage.to_owned(), share);
        }
        if stop.get() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}
