//! `tensorscope optimize`.

use std::path::{Path, PathBuf};

use tensorscope_formats::onnx::{Export, MAX_MODEL_BYTES};
use tensorscope_graph::Graph;
use tensorscope_ops::Weights;
use tensorscope_report::Verification;
use tensorscope_report::units::{bytes, count, plural};
use tensorscope_view::tables;

use crate::args::Optimize;
use crate::failure::Failure;
use crate::pending_file::PendingFile;
use crate::progress::Progress;
use crate::render::{self, Page};
use crate::{input, stdout};

pub fn optimize(args: &Optimize) -> Result<(), Failure> {
    let (model, protected) = input::open(&args.file)?;
    let settings = args.options.over(&model.stored.settings);
    let mut page = Page::default();
    let progress = Progress::start("Optimizing");
    let optimized = tensorscope_core::optimized_for_export(&model, &settings)?;
    let warnings = tensorscope_core::export_warnings(&model, &optimized.graph)?;
    if args.verify {
        progress.show("Verifying", 0.2);
        let verification = tensorscope_core::verify(&model, &settings)?;
        page.heading("Verification").table(&tables::verification(&verification), usize::MAX);
        if !verification.matches {
            drop(progress);
            stdout::print_styled(&page.0)?;
            return Err(Failure::Gates(vec![mismatch(&model.graph, &verification)]));
        }
        page.line("\nThe optimized graph gives the same outputs.");
    }
    progress.show("Writing", 0.5);
    let written = write(&optimized.graph, &args.output, &protected)?;
    drop(progress);

    let stats = &optimized.stats;
    let rewrites = plural(stats.rewrites.len() as u64, "rewrite");
    page.line(format!(
        "{} → {} after {rewrites}.",
        count(stats.original_ops),
        plural(stats.optimized_ops, "node")
    ));
    for path in written {
        let size = path.metadata().ok().filter(|found| found.is_file());
        let size = size.map(|found| format!(" ({})", bytes(found.len() as f64)));
        page.line(format!("Wrote {}{}.", path.display(), size.unwrap_or_default()));
    }
    if !warnings.is_empty() {
        render::diagnostics(&mut page, &warnings);
    }
    stdout::print_styled(&page.0)
}

fn mismatch(graph: &Graph, verification: &Verification) -> String {
    let cause = verification.first_faulty.as_ref().map(|rewrite| {
        let node = rewrite.nodes.first().and_then(|&at| graph.all_nodes().nth(at as usize));
        let place = node.map(|node| format!(" at '{}'", graph.label(node))).unwrap_or_default();
        format!(", first after the rule {0}{place}; try --disable {0}", rewrite.rule)
    });
    format!("nothing was written, because the outputs differ{}", cause.unwrap_or_default())
}

/// Nothing appears unless all of it has been written. Gives the files made.
fn write(graph: &Graph, path: &Path, protected: &[PathBuf]) -> Result<Vec<PathBuf>, Failure> {
    let data_name = format!("{}.data", path.file_name().unwrap_or_default().to_string_lossy());
    let export = Export::new(graph, &data_name, MAX_MODEL_BYTES)?;
    let mut weights = Weights::default();
    let mut model = PendingFile::create(path, protected)?;
    export.write_model(|constant| weights.get(constant), &mut model.writer)?;
    let mut written = vec![path.to_owned()];
    if export.data_bytes() > 0 {
        let data_path = path.with_file_name(data_name);
        let mut data = PendingFile::create(&data_path, protected)?;
        export.write_data(|constant| weights.get(constant), &mut data.writer)?;
        data.finish()?;
        written.push(data_path);
    }
    model.finish()?;
    Ok(written)
}
