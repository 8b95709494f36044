//! The normal form of integer arithmetic: sums, and quotients and remainders by constants.
//!
//! Ranges decide what simplifies. With `i` in `0..6` and `j` in `0..4`:
//!
//! ```text
//! (4*i + j) / 4  =  i            (4*i + j) / 8  =  i / 2
//! (4*i + j) % 4  =  j            (4*i + j) % 8  =  4 * (i % 2) + j
//! ```

use smallvec::smallvec;
use tensorscope_prim::{BinaryOp, ComputeType};

use super::arena::ExprArena;
use super::node::{Addends, ExprId, ExprNode, Interval};

/// An integer as a sum of multiples and a constant.
pub struct Affine {
    pub addends: Addends,
    pub offset: i64,
}

/// `factor * high + low`, where `low` stays in `0..factor`.
struct Factored {
    factor: i64,
    high: ExprId,
    low: ExprId,
}

impl ExprArena {
    pub fn affine(&self, expr: ExprId) -> Affine {
        match *self.node(expr) {
            ExprNode::Sum(ref addends, offset) => {
                Affine { addends: Addends::from_slice(addends), offset }
            }
            ExprNode::Const(_, bits) => Affine { addends: Addends::new(), offset: bits as i64 },
            _ => Affine { addends: smallvec![(expr, 1)], offset: 0 },
        }
    }

    /// `offset`, plus each of `parts` times its factor.
    pub fn sum(&mut self, parts: impl IntoIterator<Item = (ExprId, i64)>, offset: i64) -> ExprId {
        let mut total = Affine { addends: Addends::new(), offset };
        for (part, factor) in parts {
            total.add_multiple(&self.affine(part), factor);
        }
        self.normalize(total)
    }

    fn normalize(&mut self, Affine { mut addends, offset }: Affine) -> ExprId {
        addends.retain(|(_, factor)| *factor != 0);
        if self.merge_quotient_and_remainder(&mut addends) {
            return self.sum(addends, offset);
        }
        match *addends {
            [] => self.int(offset),
            [(only, 1)] if offset == 0 => only,
            _ => {
                let range = self.range_of_sum(&addends, offset);
                self.intern(ExprNode::Sum(addends, offset), ComputeType::Int, range)
            }
        }
    }

    /// Replaces one pair of addends by what they add up to, and says whether there was one:
    ///
    /// ```text
    /// c * (x / c)       + x % c  =  x
    /// c * (x / c % e)   + x % c  =  x % (c * e)
    /// ```
    fn merge_quotient_and_remainder(&mut self, addends: &mut Addends) -> bool {
        for low in 0..addends.len() {
            let (remainder, scale) = addends[low];
            let ExprNode::Mod(x, c) = *self.node(remainder) else { continue };
            for high in 0..addends.len() {
                let (candidate, factor) = addends[high];
                if high == low || scale.checked_mul(c) != Some(factor) {
                    continue;
                }
                let quotient = self.div(x, c);
                addends[low].0 = match self.node(candidate).clone() {
                    _ if candidate == quotient => x,
                    ExprNode::Mod(_, e) if self.rem(quotient, e) == candidate => {
                        let Some(modulus) = c.checked_mul(e) else { continue };
                        self.rem(x, modulus)
                    }
                    _ => continue,
                };
                addends.remove(high);
                return true;
            }
        }
        false
    }

    /// `None` if an addend's range is unknown, or the sum could overflow.
    fn range_of_sum(&self, addends: &[(ExprId, i64)], offset: i64) -> Option<Interval> {
        let mut total = Interval::new(offset, offset);
        for &(addend, factor) in addends {
            let range = self.range(addend)?;
            let at_min = range.min.checked_mul(factor)?;
            let at_max = range.max.checked_mul(factor)?;
            total.min = total.min.checked_add(at_min.min(at_max))?;
            total.max = total.max.checked_add(at_min.max(at_max))?;
        }
        Some(total)
    }

    /// Rounds down. Where the range of `x` is unknown, only right for `x >= 0`.
    pub(crate) fn div(&mut self, x: ExprId, divisor: i64) -> ExprId {
        self.div_rem(x, divisor).0
    }

    pub fn rem(&mut self, x: ExprId, divisor: i64) -> ExprId {
        self.div_rem(x, divisor).1
    }

    /// The quotient and the remainder.
    pub fn div_rem(&mut self, x: ExprId, divisor: i64) -> (ExprId, ExprId) {
        if divisor <= 1 {
            return (x, self.int(0));
        }
        let Affine { addends, offset } = self.affine(x);
        let (multiples, rest): (Addends, Addends) =
            addends.into_iter().partition(|(_, factor)| factor % divisor == 0);
        // The offset gives or takes whole multiples, so that the rest starts in `0..divisor`.
        let bounds = self.range(x).and(self.range_of_sum(&rest, offset));
        let carry = bounds.map(|bounds| bounds.min.div_euclid(divisor));
        let offset = carry.and_then(|carry| offset.checked_sub(carry.checked_mul(divisor)?));
        let (Some(carry), Some(offset)) = (carry, offset) else {
            return self.unsimplified_div_rem(x, divisor);
        };
        let rest = self.sum(rest, offset);
        let (quotient, remainder) = self.div_rem_of_rest(rest, divisor);
        let divided = multiples.iter().map(|&(addend, factor)| (addend, factor / divisor));
        (self.sum(divided.chain([(quotient, 1)]), carry), remainder)
    }

    /// `x` is not negative, and none of its addends is a multiple of `divisor`.
    fn div_rem_of_rest(&mut self, x: ExprId, divisor: i64) -> (ExprId, ExprId) {
        let Some(range) = self.range(x) else { return self.unsimplified_div_rem(x, divisor) };
        if range.max < divisor {
            return (self.int(0), x);
        }
        if let Some(Factored { factor, high, low }) = self.factor_out(x, divisor) {
            let (quotient, remainder) = self.div_rem(high, divisor / factor);
            return (quotient, self.sum([(remainder, factor), (low, 1)], 0));
        }
        let quotient = match *self.node(x) {
            ExprNode::Mod(inner, modulus) if modulus % divisor == 0 => {
                let (quotient, remainder) = self.div_rem(inner, divisor);
                return (self.rem(quotient, modulus / divisor), remainder);
            }
            ExprNode::Div(inner, first) if first.checked_mul(divisor).is_some() => {
                self.div(inner, first * divisor)
            }
            _ => {
                let range = Interval::new(0, range.max / divisor);
                self.intern(ExprNode::Div(x, divisor), ComputeType::Int, Some(range))
            }
        };
        let range = Interval::new(0, divisor - 1);
        (quotient, self.intern(ExprNode::Mod(x, divisor), ComputeType::Int, Some(range)))
    }

    /// Factors `x` by a divisor of `multiple` that its largest coefficients share.
    fn factor_out(&mut self, x: ExprId, multiple: i64) -> Option<Factored> {
        let Affine { mut addends, offset } = self.affine(x);
        addends.sort_by_key(|(_, coefficient)| std::cmp::Reverse(coefficient.unsigned_abs()));
        let mut factor = multiple;
        for count in 1..=addends.len() {
            factor = num_integer::gcd(factor, addends[count - 1].1);
            let (high, low) = addends.split_at(count);
            let low_range = self.range_of_sum(low, offset.rem_euclid(factor))?;
            if factor > 1 && low_range.min >= 0 && low_range.max < factor {
                let high = high.iter().map(|&(addend, coefficient)| (addend, coefficient / factor));
                let high = self.sum(high, offset.div_euclid(factor));
                let low = self.sum(low.iter().copied(), offset.rem_euclid(factor));
                return Some(Factored { factor, high, low });
            }
        }
        None
    }

    fn unsimplified_div_rem(&mut self, x: ExprId, divisor: i64) -> (ExprId, ExprId) {
        let constant = self.int(divisor);
        let quotient = ExprNode::Binary(BinaryOp::Div, x, constant);
        let quotient = self.intern(quotient, ComputeType::Int, None);
        let remainder = ExprNode::Binary(BinaryOp::Rem, x, constant);
        let range = Interval::new(1 - divisor, divisor - 1);
        (quotient, self.intern(remainder, ComputeType::Int, Some(range)))
    }

    pub(super) fn integer_binary(&mut self, op: BinaryOp, a: ExprId, b: ExprId) -> ExprId {
        use BinaryOp::*;
        let is_natural = self.range(a).is_some_and(|range| range.min >= 0);
        let range = match (op, self.as_int(a), self.as_int(b)) {
            (Add, ..) => return self.sum([(a, 1), (b, 1)], 0),
            (Sub, ..) => return self.sum([(a, 1), (b, -1)], 0),
            (Mul, Some(k), _) => return self.sum([(b, k)], 0),
            (Mul, _, Some(k)) => return self.sum([(a, k)], 0),
            (Div, _, Some(c @ 1..)) if is_natural => return self.div(a, c),
            (Rem, _, Some(c @ 1..)) if is_natural => return self.rem(a, c),
            (Div, _, Some(c @ 1..)) => self.range(a).map(|x| Interval::new(x.min / c, x.max / c)),
            (Rem, _, Some(c @ 1..)) => Some(Interval::new(1 - c, c - 1)),
            (Eq | Lt | Le, ..) => return self.compare(op, a, b),
            (Min | Max, ..) => match self.range(a).zip(self.range(b)) {
                Some((x, y)) if x.max <= y.min => return if op == Min { a } else { b },
                Some((x, y)) if y.max <= x.min => return if op == Min { b } else { a },
                Some((x, y)) => {
                    Some(Interval::new(op.apply_int(x.min, y.min), op.apply_int(x.max, y.max)))
                }
                None => None,
            },
            _ => None,
        };
        self.intern(ExprNode::Binary(op, a, b), ComputeType::Int, range)
    }

    /// A constant where the ranges decide it.
    fn compare(&mut self, op: BinaryOp, a: ExprId, b: ExprId) -> ExprId {
        let known = self.range(a).zip(self.range(b)).and_then(|(x, y)| match op {
            BinaryOp::Eq => (x.max < y.min || y.max < x.min).then_some(false),
            _ if op.apply_int(x.max, y.min) == 1 => Some(true),
            _ => (op.apply_int(x.min, y.max) == 0).then_some(false),
        });
        match known {
            Some(holds) => self.bool(holds),
            None => self.intern(ExprNode::Binary(op, a, b), ComputeType::Bool, None),
        }
    }
}

impl Affine {
    /// Keeps the addends sorted, each once.
    fn add_multiple(&mut self, other: &Affine, factor: i64) {
        self.offset = self.offset.wrapping_add(other.offset.wrapping_mul(factor));
        for &(addend, coefficient) in &other.addends {
            let scaled = coefficient.wrapping_mul(factor);
            match self.addends.binary_search_by_key(&addend, |&(known, _)| known) {
                Ok(at) => self.addends[at].1 = self.addends[at].1.wrapping_add(scaled),
                Err(at) => self.addends.insert(at, (addend, scaled)),
            }
        }
    }
}
