//! The patterns that tables write fusions in, such as `Mul(x, Sigmoid(x))`.

use std::str::FromStr;

use serde::Deserialize;

/// Its operators are any names, since a fusion's result need not be a known operator.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Pattern(pub tensorscope_pattern::Pattern<String, Condition>);

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Pattern, String> {
        text.parse().map(Pattern).map_err(|problem| format!("in the pattern '{text}', {problem}"))
    }
}

/// The words that a table's patterns reserve.
#[derive(Clone, Copy)]
pub(crate) enum Condition {
    /// A constant of one element.
    Scalar,
    /// A constant of rank 1.
    Vector,
    /// A constant of rank 2.
    Matrix,
    /// A constant or an omitted operand. Any other matches too, but makes a missed fusion.
    Const,
    /// A computed tensor that its reader does not broadcast.
    Full,
    /// A Transpose of the last two axes, which becomes part of the fusion.
    Swapped,
}

impl FromStr for Condition {
    type Err = ();

    fn from_str(word: &str) -> Result<Condition, ()> {
        match word {
            "scalar" => Ok(Condition::Scalar),
            "vector" => Ok(Condition::Vector),
            "matrix" => Ok(Condition::Matrix),
            "const" => Ok(Condition::Const),
            "full" => Ok(Condition::Full),
            "swapped" => Ok(Condition::Swapped),
            _ => Err(()),
        }
    }
}
