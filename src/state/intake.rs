//! Deciding what dropped, picked or pasted files and text are for.

use js_sys::{Array, JSON};
use leptos::prelude::*;
use leptos::task::spawn_local;
use tensorscope_formats::link;
use tensorscope_report::Report;
use tensorscope_web::protocol::{NamedFile, Source};
use wasm_bindgen_futures::JsFuture;
use web_sys::File;

use super::{App, Tab, Task};
use crate::browser::property;

/// Far above any real backend table, and small enough to read on the page's thread.
const MAX_TABLE_BYTES: f64 = 4e6;

impl App {
    /// Files are the weights that the model on screen lacks, inputs or backend tables for it, or a
    /// new model.
    pub fn open_files(self, files: Vec<NamedFile>) {
        let is_input = |it: &NamedFile| it.path.ends_with(".npy") || it.path.ends_with(".npz");
        let report = self.report.get_untracked();
        if files.is_empty() {
            return;
        }
        match report {
            Some(_) if files.iter().all(is_input) => {
                self.inputs.set(files);
                self.tab.set(Tab::Gpu);
            }
            Some(report) if are_missing_weights(&files, &report) => self.add_weights(files),
            Some(_) if files.iter().all(|it| it.path.ends_with(".json")) => self.open_json(files),
            _ => self.open(Source::Files(files)),
        }
    }

    fn open_json(self, files: Vec<NamedFile>) {
        self.interrupt();
        self.start(Task::Fetch, async move {
            let first = small_text(&files[0].file).await;
            if first.is_some_and(|text| is_backend_table(&text)) {
                self.add_backend_tables(files);
                self.tab.set(Tab::Backends);
            } else {
                self.open(Source::Files(files));
            }
            Ok(())
        });
    }

    /// Text that was pasted or dropped: a report link, an address, a JSON graph or an equation.
    pub fn open_text(self, text: &str) {
        let text = text.trim().trim_start_matches('\u{feff}');
        let is_address = text.starts_with("https://") || text.starts_with("http://");
        if text.starts_with('{') {
            if let Ok(file) = File::new_with_str_sequence(&Array::of1(&text.into()), "pasted.json")
            {
                self.open(Source::Files(vec![NamedFile { path: file.name(), file }]));
            }
        } else if link::is_link(text) {
            self.open(Source::Link(text.into()));
        } else if is_address {
            self.open_address(text);
        } else if text.contains("->") {
            self.open(Source::Equation(text.into()));
        } else if !text.is_empty() {
            let message = "That text is not a report link, a model's address, a JSON graph or an \
                           einsum equation with `->`.";
            self.error.set(Some(message.into()));
        }
    }

    pub fn add_backend_tables(self, files: Vec<NamedFile>) {
        spawn_local(async move {
            let mut tables = Vec::new();
            for NamedFile { path, file } in files {
                let Some(text) = small_text(&file).await else {
                    return self.error.set(Some(format!("{path} is not a backend table.")));
                };
                tables.push(text);
            }
            if !tables.is_empty() {
                self.edit_settings(|settings| settings.backend_tables.extend(tables));
            }
        });
    }
}

async fn small_text(file: &File) -> Option<String> {
    let reading = (file.size() <= MAX_TABLE_BYTES).then(|| JsFuture::from(file.text()))?;
    reading.await.ok()?.as_string()
}

fn is_backend_table(text: &str) -> bool {
    JSON::parse(text).is_ok_and(|json| {
        let has = |key| property(&json, key).is_some();
        has("backend") && (has("ops") || has("fusions"))
    })
}

/// A folder that has the model in it as well is a new model, even if the names match.
fn are_missing_weights(files: &[NamedFile], report: &Report) -> bool {
    let is_missing = |file: &NamedFile| {
        report.model.missing_files.iter().any(|path| path.rsplit('/').next() == Some(file.name()))
    };
    files.iter().any(is_missing) && !files.iter().any(|file| file.path.ends_with(".onnx"))
}
