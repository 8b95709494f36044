//! Reading the formulas that exporters put in dimension names.

use super::{Dim, SymbolKind};

/// Longer names are taken as they are, which also bounds the parser's recursion.
const MAX_FORMULA_BYTES: usize = 200;

impl Dim {
    /// Reads a declared dimension such as `past + 1` or `floor(height/2)`. Text that is no
    /// formula is one input symbol.
    pub fn parse(text: &str) -> Dim {
        let mut parser = Parser { rest: text };
        let formula = if text.len() <= MAX_FORMULA_BYTES { parser.whole() } else { None };
        formula
            .filter(|dim| parser.rest.trim().is_empty() && dim.is_valid() && !dim.is_below(0))
            .unwrap_or_else(|| Dim::symbol(SymbolKind::Input, text))
    }
}

/// SymPy divides exactly and rounds afterwards, as in `floor(height/2 - 1/2)`.
struct Fraction {
    top: Dim,
    bottom: Dim,
}

impl From<Dim> for Fraction {
    fn from(top: Dim) -> Fraction {
        Fraction { top, bottom: Dim::ONE }
    }
}

impl Fraction {
    fn plus(self, other: Fraction, sign: i64) -> Fraction {
        let top = self.top * &other.bottom + other.top * &self.bottom * sign;
        Fraction { top, bottom: self.bottom * other.bottom }
    }

    fn times(self, other: Fraction) -> Fraction {
        Fraction { top: self.top * other.top, bottom: self.bottom * other.bottom }
    }

    fn over(self, Fraction { top, bottom }: Fraction) -> Fraction {
        self.times(Fraction { top: bottom, bottom: top })
    }

    fn floor(self) -> Dim {
        self.top.floor_div(self.bottom)
    }
}

struct Parser<'a> {
    rest: &'a str,
}

impl Parser<'_> {
    fn eat(&mut self, token: &str) -> bool {
        self.rest.trim_start().strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn whole(&mut self) -> Option<Dim> {
        self.sum().map(Fraction::floor)
    }

    fn sum(&mut self) -> Option<Fraction> {
        let mut sum = self.product()?;
        loop {
            sum = match () {
                () if self.eat("+") => sum.plus(self.product()?, 1),
                () if self.eat("-") => sum.plus(self.product()?, -1),
                () => return Some(sum),
            };
        }
    }

    fn product(&mut self) -> Option<Fraction> {
        let mut product = self.operand()?;
        loop {
            product = match () {
                () if self.eat("*") => product.times(self.operand()?),
                () if self.eat("//") => product.over(self.operand()?).floor().into(),
                () if self.eat("/") => product.over(self.operand()?),
                () => return Some(product),
            };
        }
    }

    fn operand(&mut self) -> Option<Fraction> {
        if self.eat("(") {
            return self.sum().filter(|_| self.eat(")"));
        }
        let text = self.rest.trim_start();
        let in_word = |c: char| c.is_alphanumeric() || matches!(c, '_' | '.' | ':');
        // A hyphen between letters is part of a name, as in `batch-size`.
        let joins = |at: usize| {
            text[..at].ends_with(char::is_alphabetic)
                && text[at..].strip_prefix('-').is_some_and(|s| s.starts_with(char::is_alphabetic))
        };
        let end = text.char_indices().find(|&(at, c)| !in_word(c) && !joins(at));
        let word;
        (word, self.rest) = text.split_at(end.map_or(text.len(), |(at, _)| at));
        if word.is_empty() {
            return None;
        }
        if !self.eat("(") {
            let symbol = |_| Dim::symbol(SymbolKind::Input, word);
            return Some(word.parse::<i64>().map_or_else(symbol, Dim::from).into());
        }
        let first = self.whole()?;
        let value = match word.to_ascii_lowercase().as_str() {
            "floor" => first,
            "min" if self.eat(",") => first.least(self.whole()?),
            "max" if self.eat(",") => first.greatest(self.whole()?),
            _ => return None,
        };
        self.eat(")").then_some(value.into())
    }
}
