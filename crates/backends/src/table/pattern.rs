//! The expressions that tables write fusions in, such as `Mul(x, Sigmoid(x))`.

use std::iter::Peekable;

use serde::Deserialize;

/// Bounds the recursion and the backtracking that a user's table can cause.
const MAX_TERMS: usize = 48;

#[derive(Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Pattern(pub Term);

pub(crate) enum Term {
    /// `_`
    Any,
    /// The same tensor wherever the name appears.
    Variable(String),
    /// A constant of one element with about this value.
    Number(f64),
    /// `scalar`: a constant of one element.
    Scalar,
    /// `vector` and `matrix`: a constant of this rank.
    Weight(usize),
    /// `const`: a constant or an omitted operand. Any other operand makes a missed fusion.
    Constant,
    /// `full`: a computed tensor that its reader does not broadcast.
    Full,
    /// `swapped`: a Transpose of the last two axes.
    Swapped,
    /// `A|B(..)`, or `A?(..)` if the node may be missing. Operands beyond those listed are free.
    Node { ops: Vec<String>, optional: bool, operands: Vec<Term> },
}

impl Term {
    /// Whether each operator that it needs is available.
    pub fn may_match(&self, is_present: &impl Fn(&str) -> bool) -> bool {
        let Term::Node { ops, optional, operands } = self else { return true };
        (*optional || ops.iter().any(|op| is_present(op)))
            && operands.iter().all(|term| term.may_match(is_present))
    }
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Pattern, String> {
        let spaced = ["(", ")", ",", "?"]
            .iter()
            .fold(text.clone(), |text, mark| text.replace(mark, &format!(" {mark} ")));
        let mut parser = Parser { tokens: spaced.split_whitespace().peekable(), terms: 0 };
        match (parser.term(), parser.tokens.next()) {
            (Ok(root @ Term::Node { optional: false, .. }), None) => Ok(Pattern(root)),
            (Ok(_), None) => Err("it must start with an operator".to_owned()),
            (Ok(_), Some(token)) => Err(format!("'{token}' follows its end")),
            (Err(problem), _) => Err(problem),
        }
        .map_err(|problem| format!("in the pattern '{text}', {problem}"))
    }
}

struct Parser<'a> {
    tokens: Peekable<std::str::SplitWhitespace<'a>>,
    terms: usize,
}

impl Parser<'_> {
    fn take(&mut self, mark: &str) -> bool {
        self.tokens.next_if_eq(&mark).is_some()
    }

    fn term(&mut self) -> Result<Term, String> {
        self.terms += 1;
        if self.terms > MAX_TERMS {
            return Err(format!("there are more than {MAX_TERMS} terms"));
        }
        Ok(match self.tokens.next().ok_or("an operand is missing")? {
            "_" => Term::Any,
            "scalar" => Term::Scalar,
            "vector" => Term::Weight(1),
            "matrix" => Term::Weight(2),
            "const" => Term::Constant,
            "full" => Term::Full,
            "swapped" => Term::Swapped,
            word if word.starts_with(char::is_uppercase) => {
                let ops = word.split('|').map(str::to_owned).collect();
                Term::Node { ops, optional: self.take("?"), operands: self.operands()? }
            }
            word if word.starts_with(char::is_lowercase) => Term::Variable(word.to_owned()),
            word => Term::Number(word.parse().map_err(|_| format!("'{word}' is not an operand"))?),
        })
    }

    fn operands(&mut self) -> Result<Vec<Term>, String> {
        if !self.take("(") {
            return Err("an operator lacks its '('".to_owned());
        }
        let mut operands = Vec::new();
        while !self.take(")") {
            if !operands.is_empty() && !self.take(",") {
                return Err("a ',' or ')' is missing".to_owned());
            }
            operands.push(self.term()?);
        }
        Ok(operands)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn malformed_patterns_say_what_is_wrong() {
        let problem = |text: &str| Pattern::try_from(text.to_owned()).err().unwrap_or_default();
        assert!(problem("Relu(Conv()").contains("missing"));
        assert!(problem("x").contains("must start with an operator"));
        assert!(problem("Relu(x) y").contains("follows its end"));
        assert!(problem(&"Relu(".repeat(10_000)).contains("more than 48 terms"));
        assert_eq!(problem("Mul|Div(Cast?(x), -0.5)"), "");
    }
}
