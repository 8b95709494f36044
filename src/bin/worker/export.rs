//! Files to save.

use std::io::Write;

use tensorscope_core as core;
use tensorscope_web::blob::BlobWriter;
use tensorscope_web::protocol::{Export, NamedFile};

use crate::Fault;
use crate::engine::Engine;
use crate::outbox::Outbox;

pub fn files(engine: &Engine, what: Export, outbox: Outbox) -> Result<Vec<NamedFile>, Fault> {
    let stem = file_stem(&engine.pipeline.model().name);
    let report = || engine.report_under(&engine.settings, outbox);
    let text = |ending: &str, text: String| {
        written(format!("{stem}.{ending}"), |file| Ok(file.write_all(text.as_bytes())?))
    };
    let file = match what {
        Export::Json => {
            let saved = core::saved_report(engine.pipeline.model(), report()?)?;
            written(format!("{stem}.report.json"), |file| Ok(serde_json::to_writer(file, &saved)?))
        }
        Export::Markdown => text("md", tensorscope_view::markdown(&report()?)),
        Export::Trace => {
            let trace = tensorscope_view::perfetto_trace(&report()?);
            text("trace.json", trace.ok_or("there is no trace until the graph has run on the GPU")?)
        }
        Export::OptimizedModel => return optimized_model(engine, &stem, outbox),
    };
    Ok(vec![file?])
}

fn optimized_model(engine: &Engine, stem: &str, outbox: Outbox) -> Result<Vec<NamedFile>, Fault> {
    outbox.progress("Optimizing", None);
    let export = engine.pipeline.export(&engine.settings)?;
    outbox.progress("Writing the weights", None);
    let create = |_: &str| Ok::<_, Fault>(BlobWriter::default());
    let mut files = Vec::new();
    for written in export.write(&format!("{stem}.optimized.onnx"), create)? {
        files.push(NamedFile { file: written.writer.finish(&written.name)?, path: written.name });
    }
    Ok(files)
}

fn written(
    path: String,
    write: impl FnOnce(&mut BlobWriter) -> Result<(), Fault>,
) -> Result<NamedFile, Fault> {
    let mut writer = BlobWriter::default();
    write(&mut writer)?;
    Ok(NamedFile { file: writer.finish(&path)?, path })
}

/// Only what no browser changes on saving, because a model finds its data file by name.
fn file_stem(model_name: &str) -> String {
    let name = model_name.trim_end_matches(".onnx").trim_end_matches(".json");
    let keep = |c: char| if c.is_alphanumeric() || "-_.".contains(c) { c } else { '_' };
    let stem: String = name.trim_start_matches('.').chars().take(80).map(keep).collect();
    if stem.is_empty() { "model".into() } else { stem }
}
