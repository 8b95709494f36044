//! Which backends there are, and which of them the user asked for.

use std::sync::OnceLock;

use tensorscope_report::Settings;

use crate::BackendError;
use crate::table::Table;

macro_rules! built_in {
    ($($id:literal,)*) => { &[$(($id, include_str!(concat!("../tables/", $id, ".json"))),)*] };
}

/// In the order that a report lists them.
const BUILT_IN: &[(&str, &str)] = built_in![
    "ort-webgpu",
    "ort-webgpu-jsep",
    "ort-webnn",
    "ort-cpu",
    "ort-xnnpack",
    "ort-coreml-mlprogram",
    "ort-coreml-neuralnetwork",
    "ort-nnapi",
    "ort-qnn",
    "ort-directml",
    "ort-cuda",
    "tensorrt",
];

pub(crate) const WEBGPU: &str = "webgpu";
pub(crate) const CPU: &str = "cpu";
/// The table of the provider that takes what others refuse.
pub(crate) const ORT_CPU: &str = "ort-cpu";

pub(crate) enum Backend {
    WebGpu,
    Cpu,
    BuiltIn(&'static Table),
    User(Box<Table>),
}

impl Backend {
    pub fn table(&self) -> Option<&Table> {
        match self {
            Backend::WebGpu | Backend::Cpu => None,
            Backend::BuiltIn(table) => Some(table),
            Backend::User(table) => Some(table),
        }
    }
}

/// Parsed on first use.
pub(crate) fn built_in(id: &str) -> Option<&'static Table> {
    static PARSED: [OnceLock<Table>; BUILT_IN.len()] = [const { OnceLock::new() }; BUILT_IN.len()];
    let (parsed, (_, text)) = PARSED.iter().zip(BUILT_IN).find(|(_, entry)| entry.0 == id)?;
    Some(parsed.get_or_init(|| Table::parse(text).expect("a test parses each built-in table")))
}

fn user_table(text: &str) -> Result<Table, BackendError> {
    let table = Table::parse(text).map_err(BackendError::Table)?;
    match table.backend.as_str() {
        id @ (WEBGPU | CPU) => Err(BackendError::Table(format!("the id '{id}' is reserved"))),
        _ => Ok(table),
    }
}

/// In a fixed order. A user's table replaces an earlier one of the same id.
pub(crate) fn select(settings: &Settings) -> Result<Vec<Backend>, BackendError> {
    let tables = settings.backend_tables.iter().map(|text| user_table(text));
    let mut tables = tables.collect::<Result<Vec<_>, _>>()?;
    let ids = [WEBGPU, CPU].into_iter().chain(BUILT_IN.iter().map(|(id, _)| *id));
    let mut known: Vec<String> = ids.map(str::to_owned).collect();
    for table in &tables {
        if !known.contains(&table.backend) {
            known.push(table.backend.clone());
        }
    }
    if let Some(id) = settings.backends.iter().find(|id| !known.contains(id)) {
        let likeness = |other: &&String| (strsim::sorensen_dice(id, other) * 1e6) as u32;
        let closest = known.iter().rev().max_by_key(likeness).cloned().unwrap_or_default();
        return Err(BackendError::Unknown { id: id.clone(), closest, known });
    }
    known.retain(|id| settings.backends.is_empty() || settings.backends.contains(id));
    let backend = |id: &String| match tables.iter().rposition(|table| table.backend == *id) {
        Some(position) => Some(Backend::User(Box::new(tables.remove(position)))),
        None if id == WEBGPU => Some(Backend::WebGpu),
        None if id == CPU => Some(Backend::Cpu),
        None => built_in(id).map(Backend::BuiltIn),
    };
    Ok(known.iter().filter_map(backend).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_built_in_table_parses_and_names_its_sources() {
        for (id, text) in BUILT_IN {
            let table = Table::parse(text).unwrap_or_else(|error| panic!("{id}: {error}"));
            assert_eq!(table.backend, *id);
            assert!(!table.sources.is_empty() && table.ops.is_some(), "{id}");
        }
    }

    #[test]
    fn each_table_is_listed_here_and_in_the_manual() {
        let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
        let manual = std::fs::read_to_string(root.join("../../docs/backends.md")).unwrap();
        for file in root.join("tables").read_dir().unwrap() {
            let name = file.unwrap().file_name().into_string().unwrap();
            match name.strip_suffix(".json") {
                None | Some("fusions" | "schemas") => {}
                Some(id) => {
                    assert!(built_in(id).is_some(), "add \"{id}\" to BUILT_IN");
                    assert!(manual.contains(&format!("`{id}`")), "add {id} to docs/backends.md");
                }
            }
        }
    }
}
