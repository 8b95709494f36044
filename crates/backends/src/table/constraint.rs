//! Conditions that a table sets on a node.

use std::fmt;

use serde::Deserialize;

use super::TypeSet;

#[derive(Clone, PartialEq, Deserialize)]
#[serde(untagged, expecting = "an attribute's value must be a number or a text")]
pub(crate) enum Literal {
    // As narrow as an attribute, so that 0.1 in a table equals 0.1 in a model.
    Number(f32),
    Text(String),
}

impl fmt::Display for Literal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Literal::Number(number) => number.fmt(f),
            Literal::Text(text) => text.fmt(f),
        }
    }
}

#[derive(Deserialize)]
pub(crate) struct Constraint {
    #[serde(flatten)]
    pub rule: Rule,
    pub when: Option<Condition>,
}

#[derive(Deserialize)]
pub(crate) struct Condition {
    pub attr: String,
    pub equals: Literal,
}

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum Rule {
    RankIn {
        input: usize,
        values: Vec<usize>,
    },
    StaticShape {
        input: usize,
    },
    ConstantInputs {
        inputs: Vec<usize>,
    },
    InputsAbsent {
        inputs: Vec<usize>,
    },
    OutputsAbsent {
        outputs: Vec<usize>,
    },
    AttrsAbsent {
        attrs: Vec<String>,
    },
    #[serde(alias = "attr_elements_in")]
    AttrIn {
        attr: String,
        values: Vec<Literal>,
    },
    AttrNotIn {
        attr: String,
        values: Vec<Literal>,
    },
    InputDtypeIn {
        input: usize,
        values: TypeSet,
    },
    InputValuesWithin {
        input: usize,
        min: Option<f64>,
        max: Option<f64>,
    },
    Manual {
        text: String,
    },
}
