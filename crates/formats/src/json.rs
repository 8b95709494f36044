//! Telling the JSON formats apart by their keys.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use crate::{Document, ReadError, einsum, rlx, tensorlogic};

/// A LIR module wraps a MIR module, which wraps the graph.
const MAX_WRAPPERS: usize = 3;
const TENSORLOGIC_MAJOR_VERSION: &str = "1";

type Object<'a> = BTreeMap<String, &'a RawValue>;

pub(crate) fn read(file: &str) -> Result<Document, ReadError> {
    let mut text = file;
    for _ in 0..=MAX_WRAPPERS {
        let object = object(text)?;
        let has = |key| object.contains_key(key);
        let string = |key| serde_json::from_str::<String>(object.get(key)?.get()).ok();
        let graph = match () {
            () if has("format_version") && (has("source") || has("cost")) => {
                let link = string("source").filter(|link| !link.is_empty());
                return link.map(Document::Link).ok_or(NOT_SAVED);
            }
            () if has("nodes") && has("tensors") => {
                tensorlogic::translate(parse(file, text, "TensorLogic")?)
            }
            () if has("nodes") && has("outputs") => rlx::translate(parse(file, text, "RLX")?),
            () if has("equation") => einsum::translate(parse(file, text, "einsum")?),
            () if has_table_keys(&object) => return Err(BACKEND_TABLE),
            () => {
                let inner = ["graph", "mir", "inner"].into_iter().find_map(|key| object.get(key));
                text = inner.ok_or(if has("expr") { EXPRESSION } else { OTHER })?.get();
                string("version").filter(|_| has("graph")).map_or(Ok(()), check_version)?;
                continue;
            }
        };
        return graph.map(Document::Graph);
    }
    Err(OTHER)
}

/// Whether a text is meant as a backend table, which may yet be a faulty one.
pub fn is_backend_table(text: &str) -> bool {
    object(text).is_ok_and(|object| has_table_keys(&object))
}

fn has_table_keys(object: &Object) -> bool {
    object.contains_key("backend") && ["ops", "fusions"].iter().any(|key| object.contains_key(*key))
}

const NOT_SAVED: ReadError = ReadError::OtherKind {
    kind: "a report without the graph that it describes",
    advice: "Open the model, or a report saved with its source",
};
const EXPRESSION: ReadError = ReadError::OtherKind {
    kind: "a TensorLogic expression",
    advice: "Compile it with `tensorlogic-cli -F json` and open the result",
};
const BACKEND_TABLE: ReadError = ReadError::OtherKind {
    kind: "a backend table",
    advice: "Open a model first and then drop the table, or pass it with --backend-table",
};
const OTHER: ReadError = ReadError::OtherKind {
    kind: "JSON of another kind",
    advice: "A TensorLogic graph has \"tensors\" and \"nodes\", an RLX graph \"nodes\" and \
             \"outputs\", and an einsum \"equation\" and \"shapes\"",
};

fn object(text: &str) -> Result<Object<'_>, ReadError> {
    serde_json::from_str(text).map_err(|error| match () {
        () if error.is_data() => OTHER,
        () if text.trim().is_empty() => ReadError::Empty,
        () if error.is_eof() => ReadError::Json(format!("the file is truncated ({error})")),
        () => ReadError::Json(error.to_string()),
    })
}

/// `graph` is a slice of `file`.
fn parse<T: DeserializeOwned>(file: &str, graph: &str, format: &str) -> Result<T, ReadError> {
    serde_json::from_str(graph).map_err(|error| {
        // With its wrapper blanked out, the same error comes with the file's line and column.
        let wrapper = &file[..graph.as_ptr().addr() - file.as_ptr().addr()];
        let in_place = wrapper.replace(|c| c != '\n', " ") + graph;
        let error = serde_json::from_str::<T>(&in_place).err().unwrap_or(error);
        ReadError::Invalid(format!("this is not a valid {format} file: {error}"))
    })
}

fn check_version(version: String) -> Result<(), ReadError> {
    if version.split('.').next() == Some(TENSORLOGIC_MAJOR_VERSION) {
        return Ok(());
    }
    Err(ReadError::Invalid(format!(
        "the graph is in version {version} of TensorLogic's format, and only \
         {TENSORLOGIC_MAJOR_VERSION}.x can be read"
    )))
}
