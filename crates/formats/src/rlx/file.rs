//! The JSON.

use serde::Deserialize;
use serde_json::Value;
use tensorscope_graph::{DType, DeclaredDim};

#[derive(Deserialize)]
pub struct File {
    pub name: Option<String>,
    pub nodes: Vec<FileNode>,
    pub outputs: Vec<usize>,
}

#[derive(Deserialize)]
pub struct FileNode {
    op: Value,
    #[serde(default)]
    pub inputs: Vec<usize>,
    name: Option<String>,
    #[serde(default)]
    origin: Value,
    pub shape: Shape,
}

#[derive(Deserialize)]
pub struct Shape {
    pub dims: Vec<Size>,
    dtype: String,
}

/// One of these is set. It is not an enum, which would refuse an extra key.
#[derive(Clone, Copy, Deserialize, PartialEq)]
pub struct Size {
    #[serde(rename = "Static")]
    pub fixed: Option<u64>,
    #[serde(rename = "Dynamic")]
    pub symbol: Option<u32>,
}

impl FileNode {
    /// The operator's name and its parameters. Any extra key is told from it by its case.
    pub fn operation(&self) -> (&str, &Value) {
        let is_variant = |(key, _): &(&String, _)| key.starts_with(char::is_uppercase);
        match self.op.as_object().and_then(|object| object.iter().find(is_variant)) {
            Some((name, payload)) => (name, payload),
            None => (self.op.as_str().unwrap_or("Unknown"), &Value::Null),
        }
    }

    pub fn name(&self) -> Option<&str> {
        self.name.as_deref().or(self.origin["label"].as_str())
    }
}

impl Shape {
    pub fn dtype(&self) -> Result<DType, String> {
        use DType::*;
        Ok(match self.dtype.as_str() {
            "F32" => F32,
            "F16" => F16,
            "BF16" => BF16,
            "F64" => F64,
            "I8" => I8,
            "I16" => I16,
            "I32" => I32,
            "I64" => I64,
            "U8" => U8,
            "U32" => U32,
            "Bool" => Bool,
            "C64" => C64,
            "C128" => C128,
            other => return Err(format!("its element type, {other}, is not known")),
        })
    }
}

impl Size {
    pub fn declared(&self) -> DeclaredDim {
        let named = self.symbol.map(|symbol| DeclaredDim::Named(format!("dynamic{symbol}")));
        self.fixed.map(DeclaredDim::Fixed).or(named).unwrap_or(DeclaredDim::Unnamed)
    }
}

/// A parameter, or `None` if it is absent, null or of another type.
pub fn field<'a, T: Deserialize<'a>>(payload: &'a Value, key: &str) -> Option<T> {
    T::deserialize(&payload[key]).ok()
}
