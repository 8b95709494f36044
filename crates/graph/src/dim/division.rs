//! Dividing symbolic sizes.

use num_integer::gcd;

use super::Dim;
use super::poly::{Atom, Function, Monomial, from_terms};

/// Long division gives up after this many quotient terms.
const MAX_QUOTIENT_TERMS: usize = 64;

impl Dim {
    /// Division that rounds down. It assumes that a symbolic divisor is not zero.
    pub fn floor_div(&self, divisor: impl Into<Dim>) -> Dim {
        let divisor = divisor.into();
        let quotient = match (self.fixed(), divisor.fixed()) {
            (_, Some(0 | i64::MIN)) => None,
            (_, Some(1)) => Some(self.clone()),
            (_, Some(by)) if by < 0 => Some((-self).floor_div(-by)),
            (Some(value), Some(by)) => Some(Dim::from(value.div_euclid(by))),
            (None, Some(by)) => self.floor_div_fixed(by),
            (_, None) => self.exact_div(&divisor).or_else(|| {
                Some(Dim::from_atom(Atom::Apply(Function::FloorDiv, self.clone(), divisor)))
            }),
        };
        quotient.unwrap_or(Dim::INVALID)
    }

    pub fn ceil_div(&self, divisor: impl Into<Dim>) -> Dim {
        let divisor = divisor.into();
        match divisor.fixed() {
            Some(by) if by > 0 && self.fixed().is_none() => (self + (by - 1)).floor_div(by),
            _ => -&(-self).floor_div(divisor),
        }
    }

    /// The quotient, if it is a polynomial with no remainder.
    pub fn exact_div(&self, divisor: &Dim) -> Option<Dim> {
        let leading = divisor.terms()?.into_iter().next()?;
        let (mut quotient, mut rest) = (Dim::ZERO, self.clone());
        for _ in 0..MAX_QUOTIENT_TERMS {
            let Some(term) = rest.terms()?.into_iter().next() else { return Some(quotient) };
            let step = from_terms(vec![divide_term(term, &leading)?])?;
            rest = rest - &step * divisor;
            quotient = quotient + step;
        }
        None
    }

    fn floor_div_fixed(&self, by: i64) -> Option<Dim> {
        let (mut whole, mut rest) = (Vec::new(), Vec::new());
        for term in self.terms()? {
            if term.factor % by == 0 || term.atoms.is_empty() {
                rest.push(Monomial { factor: term.factor.rem_euclid(by), ..term.clone() });
                whole.push(Monomial { factor: term.factor.div_euclid(by), ..term });
            } else {
                rest.push(term);
            }
        }
        let (whole, rest) = (from_terms(whole)?, from_terms(rest)?);
        if rest.fixed().is_some() {
            return Some(whole);
        }
        let mut terms = rest.terms()?;
        let symbolic = terms.iter().filter(|term| !term.atoms.is_empty());
        let common = symbolic.fold(by, |common, term| gcd(common, term.factor));
        terms.iter_mut().for_each(|term| term.factor = term.factor.div_euclid(common));
        let offset = terms.iter().find(|term| term.atoms.is_empty()).map_or(0, |term| term.factor);
        let (rest, by) = (from_terms(terms)?, by / common);
        // Strided layers nest divisions: (x / a + k) / b is (x + a k) / (a b).
        if let Some(Atom::Apply(Function::FloorDiv, inner, first)) = (&rest - offset).as_atom()
            && first.fixed().is_some()
        {
            return Some(whole + (inner + first * offset).floor_div(first * by));
        }
        Some(whole + Dim::from_atom(Atom::Apply(Function::FloorDiv, rest, Dim::from(by))))
    }
}

fn divide_term(mut term: Monomial, divisor: &Monomial) -> Option<Monomial> {
    if term.factor.checked_rem(divisor.factor)? != 0 {
        return None;
    }
    term.factor /= divisor.factor;
    for atom in &divisor.atoms {
        term.atoms.remove(term.atoms.iter().position(|candidate| candidate == atom)?);
    }
    Some(term)
}
