//! Writing sizes as formulas.

use std::fmt;

use super::poly::{Atom, Function};
use super::{Dim, Repr};

impl fmt::Display for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let poly = match &self.0 {
            Repr::Fixed(value) => return value.fmt(f),
            Repr::Invalid => return f.write_str("?"),
            Repr::Poly(poly) => poly,
        };
        for (index, term) in poly.terms.iter().enumerate() {
            f.write_str(match (index, term.factor < 0) {
                (0, false) => "",
                (0, true) => "-",
                (_, false) => " + ",
                (_, true) => " - ",
            })?;
            let magnitude = term.factor.unsigned_abs();
            let factor = (magnitude != 1 || term.atoms.is_empty()).then(|| magnitude.to_string());
            let powers = term.atoms.chunk_by(|a, b| a == b).map(|run| match run.len() {
                1 => run[0].to_string(),
                power => format!("{}^{power}", run[0]),
            });
            f.write_str(&factor.into_iter().chain(powers).collect::<Vec<_>>().join("*"))?;
        }
        Ok(())
    }
}

impl fmt::Debug for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Display for Atom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let grouped = |dim: &Dim| match dim.fixed().is_some() || dim.as_atom().is_some() {
            true => dim.to_string(),
            false => format!("({dim})"),
        };
        match self {
            Atom::Symbol(symbol) => f.write_str(&symbol.name),
            Atom::Apply(Function::FloorDiv, a, b) => {
                write!(f, "floor({}/{})", grouped(a), grouped(b))
            }
            Atom::Apply(Function::Min, a, b) => write!(f, "min({a}, {b})"),
            Atom::Apply(Function::Max, a, b) => write!(f, "max({a}, {b})"),
            Atom::Apply(Function::Broadcast, a, b) => write!(f, "broadcast({a}, {b})"),
        }
    }
}
