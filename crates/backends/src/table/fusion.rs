//! The fusions that a table names or spells out.

use std::sync::LazyLock;

use serde::Deserialize;
use serde::de::{Deserializer, Error};
use serde_json::Value;

use super::{Pattern, TypeSet};

/// ONNX Runtime's fusions, which any table can name.
static NAMED: LazyLock<Vec<Fusion>> = LazyLock::new(|| {
    serde_json::from_str(include_str!("../../tables/fusions.json"))
        .expect("a test parses each built-in table")
});

#[derive(Deserialize)]
pub(crate) struct Fusion {
    pub name: String,
    /// Alternatives, tried in turn.
    pub patterns: Vec<Pattern>,
    /// The operator that later patterns see in its place.
    pub result: Option<String>,
    /// Of the result.
    pub types: Option<TypeSet>,
    pub rank: Option<usize>,
    pub min_opset: Option<u32>,
    /// False where the runtime is more lenient than the patterns, which would raise false alarms.
    pub reports_misses: Option<bool>,
}

/// An element of a table's `fusions`.
pub(crate) enum FusionRef {
    Named(&'static Fusion),
    Inline(Fusion),
}

impl FusionRef {
    pub fn get(&self) -> &Fusion {
        match self {
            FusionRef::Named(fusion) => fusion,
            FusionRef::Inline(fusion) => fusion,
        }
    }
}

impl<'de> Deserialize<'de> for FusionRef {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<FusionRef, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(name) => named(&name).map(FusionRef::Named).map_err(D::Error::custom),
            inline => Fusion::deserialize(inline).map(FusionRef::Inline).map_err(D::Error::custom),
        }
    }
}

fn named(name: &str) -> Result<&'static Fusion, String> {
    NAMED.iter().find(|fusion| fusion.name == name).ok_or_else(|| {
        let known: Vec<&str> = NAMED.iter().map(|fusion| fusion.name.as_str()).collect();
        format!("there is no fusion '{name}' among {}", known.join(", "))
    })
}
