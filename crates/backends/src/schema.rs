//! What ONNX's operator schemas say, as far as matching a kernel needs it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use serde::Deserialize;

use crate::table::{Literal, Versions};

/// One operator per line, as `tables/refresh.py` writes it.
const SCHEMAS: &str = include_str!("../tables/schemas.json");

/// An operator from the opset at which it last changed.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Schema {
    pub since: u32,
    /// Each operand's type variable, or its name if its type is fixed.
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    pub defaults: BTreeMap<String, Literal>,
    /// The operators of its function body that touch data. Empty if it is not a function.
    pub function: Vec<FunctionStep>,
    /// The opsets that it has a body for; `None` if the body is built for each call.
    function_opsets: Option<Vec<Versions>>,
}

impl Schema {
    pub fn expands_at(&self, opset: u32) -> bool {
        let covers = |ranges: &Vec<Versions>| ranges.iter().any(|it| it.overlaps(opset, opset));
        !self.function.is_empty() && self.function_opsets.as_ref().is_none_or(covers)
    }

    /// The last opset before this one at which it has a body.
    pub fn last_expansion_before(&self, opset: u32) -> Option<u32> {
        let ends = self.function_opsets.iter().flatten().filter_map(|range| range.last());
        ends.filter(|end| (self.since..opset).contains(end)).max()
    }
}

/// An operator with its input and output types: each an element type, one of the caller's type
/// variables, or empty if unknown.
#[derive(Deserialize)]
pub(crate) struct FunctionStep(pub String, pub Vec<String>, pub Vec<String>);

/// Parses only the operators that are asked for.
#[derive(Default)]
pub(crate) struct Schemas {
    parsed: RefCell<FxHashMap<String, Rc<[Schema]>>>,
}

impl Schemas {
    /// Oldest first. Empty for an operator that has no known schema.
    pub fn history(&self, domain: &str, op: &str) -> Rc<[Schema]> {
        let row_start = format!("\n[\"{domain}::{op}\",");
        let mut parsed = self.parsed.borrow_mut();
        parsed
            .entry(row_start)
            .or_insert_with_key(|start| parse_row(start).unwrap_or_default())
            .clone()
    }
}

fn parse_row(start: &str) -> Option<Rc<[Schema]>> {
    let (_, rest) = SCHEMAS.split_once(start)?;
    serde_json::Deserializer::from_str(rest).into_iter().next()?.ok()
}

/// The schema in force at an opset.
pub(crate) fn at(history: &[Schema], opset: u32) -> Option<&Schema> {
    history.iter().rfind(|schema| schema.since <= opset)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_operator_keeps_its_schema_until_it_changes() {
        let history = Schemas::default().history("ai.onnx", "MaxPool");
        let since = |opset| at(&history, opset).map(|schema| schema.since);
        assert_eq!([since(0), since(21), since(22)], [None, Some(12), Some(22)]);
    }

    #[test]
    fn every_row_parses() {
        let rows = SCHEMAS.lines().filter(|line| line.starts_with("[\""));
        let starts: Vec<_> = rows.map(|row| &row[..=row.find(',').unwrap()]).collect();
        assert!(starts.len() > 200);
        starts.iter().for_each(|start| assert!(parse_row(start).is_some(), "{start}"));
    }
}
