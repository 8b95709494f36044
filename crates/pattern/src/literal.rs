//! When a constant in a graph counts as a given number.

use tensorscope_graph::DType;

/// However few digits a pattern writes, a constant may not differ from them by more than this.
const MAX_ABBREVIATION_ERROR: f64 = 1e-3;

/// Whether `found` is `wanted`, as closely as models write a constant of this type.
pub fn is_close(found: f64, wanted: f64, dtype: Option<DType>) -> bool {
    let tolerance = match dtype {
        Some(DType::BF16) => 1e-2,
        Some(DType::F16) => 2e-3,
        _ => 5e-5,
    };
    (found - wanted).abs() <= tolerance * wanted.abs()
}

/// A number in a pattern.
pub(crate) struct Literal {
    value: f64,
    /// One unit of the last digit that is written, so that `1.414` stands for the root of 2.
    abbreviation_error: f64,
}

impl Literal {
    pub fn parse(word: &str) -> Option<Literal> {
        let value: f64 = word.parse().ok()?;
        let mantissa = word.split(['e', 'E']).next()?;
        let digits: f64 = mantissa.replace('.', "").parse().ok()?;
        let relative_error = digits.abs().recip().min(MAX_ABBREVIATION_ERROR);
        Some(Literal { value, abbreviation_error: relative_error * value.abs() })
    }

    pub fn matches(&self, found: f64, dtype: Option<DType>) -> bool {
        // Whole numbers and halves need no rounding, and an exponent that is nearly 2 is no square.
        if (2.0 * self.value).fract() == 0.0 {
            return found == self.value;
        }
        is_close(found, self.value, dtype) || (found - self.value).abs() <= self.abbreviation_error
    }
}
