//! Reading a pattern's text.
//!
//! ```text
//! pattern    = { definition ";" } choice
//! expression = definition | choice
//! definition = name "=" choice
//! choice     = primary { "|" primary }
//! primary    = "_" | name | number | condition [ primary ] | "(" expression ")" | node
//! node       = Operator { "|" Operator } [ "?" ] "(" [ expression { "," expression } ] ")"
//! ```

use std::str::FromStr;

use crate::{Capture, Expr, Literal, NodeExpr, Pattern};

/// Bounds the recursion, of the parser and of the matcher, that a user's table can cause.
const MAX_TERMS: usize = 96;

const PUNCTUATION: [char; 7] = ['(', ')', ',', '?', '|', '=', ';'];

/// What is wrong with a pattern's text.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ParseError {
    #[error("it must start with an operator")]
    RootIsNoOperator,
    #[error("{0} is missing")]
    Missing(&'static str),
    #[error("'{0}' follows its end")]
    Trailing(String),
    #[error("'{0}' is not an operand")]
    BadOperand(String),
    #[error("'{0}' is not an operator")]
    BadOperator(String),
    #[error("'{0}' is defined after it is used, or twice")]
    LateDefinition(String),
    #[error("there are more than {MAX_TERMS} terms")]
    TooLong,
}

/// A word that starts in upper case is parsed as an `O`. One in lower case is a `C` if it parses as
/// one, and otherwise a name.
impl<O: FromStr, C: FromStr> FromStr for Pattern<O, C> {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let parser = Parser { tokens: Tokens(text), terms: 0, captures: Vec::new() };
        parser.pattern()
    }
}

/// The text that is left, as words and punctuation marks.
#[derive(Clone)]
struct Tokens<'a>(&'a str);

impl<'a> Tokens<'a> {
    fn next(&mut self) -> Option<&'a str> {
        let text = self.0.trim_start();
        let word_end = text.find(|c: char| c.is_whitespace() || PUNCTUATION.contains(&c));
        let length = word_end.unwrap_or(text.len()).max(1);
        let (token, rest) = text.split_at_checked(length)?;
        self.0 = rest;
        Some(token)
    }

    fn peek(&self) -> Option<&'a str> {
        self.clone().next()
    }

    /// Skips `mark` if it comes next.
    fn skip(&mut self, mark: &str) -> bool {
        let is_next = self.peek() == Some(mark);
        if is_next {
            self.next();
        }
        is_next
    }

    fn expect(&mut self, mark: &str, description: &'static str) -> Result<(), ParseError> {
        if self.skip(mark) { Ok(()) } else { Err(ParseError::Missing(description)) }
    }

    fn starts_primary(&self) -> bool {
        self.peek().is_some_and(|token| token == "(" || !token.starts_with(PUNCTUATION))
    }
}

struct Parser<'a, O, C> {
    tokens: Tokens<'a>,
    terms: usize,
    captures: Vec<Capture<O, C>>,
}

impl<'a, O: FromStr, C: FromStr> Parser<'a, O, C> {
    fn pattern(mut self) -> Result<Pattern<O, C>, ParseError> {
        while let Some(name) = self.defined_name() {
            self.definition(name)?;
            self.tokens.expect(";", "the ';' after a definition")?;
        }
        let root = self.choice()?;
        if let Some(token) = self.tokens.next() {
            return Err(ParseError::Trailing(token.to_owned()));
        }
        if !root.alternatives().iter().all(|it| matches!(it, Expr::Node(node) if !node.is_optional))
        {
            return Err(ParseError::RootIsNoOperator);
        }
        Ok(Pattern { root, captures: self.captures })
    }

    fn expression(&mut self) -> Result<Expr<O, C>, ParseError> {
        match self.defined_name() {
            Some(name) => self.definition(name),
            None => self.choice(),
        }
    }

    /// Takes `name =` if that comes next.
    fn defined_name(&mut self) -> Option<&'a str> {
        let mut ahead = self.tokens.clone();
        let name = ahead.next()?;
        if !ahead.skip("=") || !name.starts_with(char::is_lowercase) || C::from_str(name).is_ok() {
            return None;
        }
        self.tokens = ahead;
        Some(name)
    }

    fn definition(&mut self, name: &str) -> Result<Expr<O, C>, ParseError> {
        let definition = self.choice()?;
        if self.index_of(name).is_some() {
            return Err(ParseError::LateDefinition(name.to_owned()));
        }
        Ok(self.new_capture(name, definition))
    }

    fn choice(&mut self) -> Result<Expr<O, C>, ParseError> {
        let first = self.primary()?;
        if self.tokens.peek() != Some("|") {
            return Ok(first);
        }
        let mut alternatives = vec![first];
        while self.tokens.skip("|") {
            alternatives.push(self.primary()?);
        }
        Ok(Expr::Choice(alternatives))
    }

    fn primary(&mut self) -> Result<Expr<O, C>, ParseError> {
        self.terms += 1;
        if self.terms > MAX_TERMS {
            return Err(ParseError::TooLong);
        }
        match self.tokens.next().ok_or(ParseError::Missing("an operand"))? {
            "_" => Ok(Expr::Any),
            "(" => {
                let group = self.expression()?;
                self.tokens.expect(")", "a ')'")?;
                Ok(group)
            }
            word if word.starts_with(char::is_uppercase) => self.node(word),
            word if word.starts_with(char::is_lowercase) => self.condition_or_name(word),
            word => match Literal::parse(word) {
                Some(literal) => Ok(Expr::Literal(literal)),
                None => Err(ParseError::BadOperand(word.to_owned())),
            },
        }
    }

    fn condition_or_name(&mut self, word: &str) -> Result<Expr<O, C>, ParseError> {
        if let Ok(condition) = C::from_str(word) {
            let inner = if self.tokens.starts_primary() { self.primary()? } else { Expr::Any };
            return Ok(Expr::Condition(condition, Box::new(inner)));
        }
        Ok(match self.index_of(word) {
            Some(index) => Expr::Capture(index),
            None => self.new_capture(word, Expr::Any),
        })
    }

    fn node(&mut self, first_operator: &str) -> Result<Expr<O, C>, ParseError> {
        let mut operators = vec![operator(first_operator)?];
        while self.tokens.skip("|") {
            let word = self.tokens.next().ok_or(ParseError::Missing("an operator"))?;
            operators.push(operator(word)?);
        }
        let is_optional = self.tokens.skip("?");
        self.tokens.expect("(", "an operator's '('")?;
        let mut operands = Vec::new();
        while !self.tokens.skip(")") {
            if !operands.is_empty() {
                self.tokens.expect(",", "a ',' or ')'")?;
            }
            operands.push(self.expression()?);
        }
        Ok(Expr::Node(NodeExpr { operators, is_optional, operands }))
    }

    fn index_of(&self, name: &str) -> Option<usize> {
        self.captures.iter().position(|capture| capture.name == name)
    }

    fn new_capture(&mut self, name: &str, definition: Expr<O, C>) -> Expr<O, C> {
        self.captures.push(Capture { name: name.to_owned(), definition });
        Expr::Capture(self.captures.len() - 1)
    }
}

fn operator<O: FromStr>(word: &str) -> Result<O, ParseError> {
    O::from_str(word).map_err(|_| ParseError::BadOperator(word.to_owned()))
}
