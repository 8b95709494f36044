//! The normal form of integer arithmetic: sums, and quotients and remainders by constants.

use tensorscope_graph::Scalar;
use tensorscope_prim::{BinaryOp, ComputeType};

use super::{Addends, ExprArena, ExprId, ExprNode, Range};

impl ExprArena {
    /// `expression` as addends and an offset.
    pub fn linear(&self, expr: ExprId) -> (Addends, i64) {
        match self.node(expr) {
            ExprNode::Sum(addends, offset) => (addends.clone(), *offset),
            ExprNode::Const(_, bits) => (Addends::new(), *bits as i64),
            _ => ([(expr, 1)].into_iter().collect(), 0),
        }
    }

    pub fn sum(
        &mut self,
        parts: impl IntoIterator<Item = (ExprId, i64)>,
        mut offset: i64,
    ) -> ExprId {
        let mut addends = Addends::new();
        for (part, factor) in parts {
            let (inner, constant) = self.linear(part);
            offset = offset.wrapping_add(constant.wrapping_mul(factor));
            for (expr, coefficient) in inner {
                let scaled = coefficient.wrapping_mul(factor);
                match addends.binary_search_by_key(&expr, |&(expr, _)| expr) {
                    Ok(at) => addends[at].1 = addends[at].1.wrapping_add(scaled),
                    Err(at) => addends.insert(at, (expr, scaled)),
                }
            }
        }
        addends.retain(|(_, coefficient)| *coefficient != 0);
        if self.rejoin(&mut addends) {
            return self.sum(addends, offset);
        }
        match (addends.as_slice(), offset) {
            ([], _) => self.int(offset),
            ([(expr, 1)], 0) => *expr,
            _ => {
                let range = self.range_of_sum(&addends, offset);
                self.intern(ExprNode::Sum(addends, offset), ComputeType::Int, range)
            }
        }
    }

    /// Undoes one split of a number into its digits: `x / c * c + x % c` is `x`.
    fn rejoin(&mut self, addends: &mut Addends) -> bool {
        for low in 0..addends.len() {
            let (expr, scale) = addends[low];
            let ExprNode::Mod(x, c) = *self.node(expr) else { continue };
            for high in 0..addends.len() {
                if high == low || scale.checked_mul(c) != Some(addends[high].1) {
                    continue;
                }
                let (digit, quotient) = (addends[high].0, self.div(x, c));
                let joined = match self.node(digit).clone() {
                    _ if digit == quotient => x,
                    ExprNode::Mod(_, e) if self.rem(quotient, e) == digit => {
                        let Some(modulus) = c.checked_mul(e) else { continue };
                        self.rem(x, modulus)
                    }
                    _ => continue,
                };
                addends[low].0 = joined;
                addends.remove(high);
                return true;
            }
        }
        false
    }

    fn range_of_sum(&self, addends: &[(ExprId, i64)], offset: i64) -> Option<Range> {
        addends.iter().try_fold((offset, offset), |(low, high), &(expr, coefficient)| {
            let (least, most) = self.range(expr)?;
            let (a, b) = (least.checked_mul(coefficient)?, most.checked_mul(coefficient)?);
            Some((low.checked_add(a.min(b))?, high.checked_add(a.max(b))?))
        })
    }

    /// Rounds down. Where the range of `x` is unknown, only right for `x >= 0`.
    pub(crate) fn div(&mut self, x: ExprId, divisor: i64) -> ExprId {
        self.div_rem(x, divisor).0
    }

    pub fn rem(&mut self, x: ExprId, divisor: i64) -> ExprId {
        self.div_rem(x, divisor).1
    }

    pub fn div_rem(&mut self, x: ExprId, c: i64) -> (ExprId, ExprId) {
        if c <= 1 {
            return (x, self.int(0));
        }
        let (addends, offset) = self.linear(x);
        let (whole, rest): (Addends, Addends) = addends.into_iter().partition(|(_, k)| k % c == 0);
        // The offset gives or takes whole multiples, so that the rest starts in `0..c`.
        let bounds = self.range(x).and(self.range_of_sum(&rest, offset));
        let carried = bounds.map(|(least, _)| least.div_euclid(c));
        let shifted = carried.and_then(|carried| offset.checked_sub(carried.checked_mul(c)?));
        let (Some(carried), Some(shifted)) = (carried, shifted) else {
            return self.unsimplified_div_rem(x, c);
        };
        let rest = self.sum(rest, shifted);
        let (quotient, remainder) = self.div_rem_of_rest(rest, c);
        let whole = whole.into_iter().map(|(expr, k)| (expr, k / c));
        (self.sum(whole.chain([(quotient, 1)]), carried), remainder)
    }

    /// `x` is not negative, and none of its addends is a multiple of `c`.
    fn div_rem_of_rest(&mut self, x: ExprId, c: i64) -> (ExprId, ExprId) {
        let Some((_, most)) = self.range(x) else { return self.unsimplified_div_rem(x, c) };
        if most < c {
            return (self.int(0), x);
        }
        if let Some((factor, high, low)) = self.split_at_factor(x, c) {
            let (quotient, remainder) = self.div_rem(high, c / factor);
            return (quotient, self.sum([(remainder, factor), (low, 1)], 0));
        }
        let quotient = match *self.node(x) {
            ExprNode::Mod(inner, modulus) if modulus % c == 0 => {
                let (quotient, remainder) = self.div_rem(inner, c);
                return (self.rem(quotient, modulus / c), remainder);
            }
            ExprNode::Div(inner, first) if first.checked_mul(c).is_some() => {
                self.div(inner, first * c)
            }
            _ => self.intern(ExprNode::Div(x, c), ComputeType::Int, Some((0, most / c))),
        };
        (quotient, self.intern(ExprNode::Mod(x, c), ComputeType::Int, Some((0, c - 1))))
    }

    /// Writes `x` as `factor * high + low`, where `factor` divides `c` and `low` stays below it.
    fn split_at_factor(&mut self, x: ExprId, c: i64) -> Option<(i64, ExprId, ExprId)> {
        let (mut addends, offset) = self.linear(x);
        addends.sort_by_key(|(_, k)| std::cmp::Reverse(k.unsigned_abs()));
        let mut factor = c;
        for count in 1..=addends.len() {
            factor = num_integer::gcd(factor, addends[count - 1].1);
            let (high, low) = addends.split_at(count);
            let (least, most) = self.range_of_sum(low, offset.rem_euclid(factor))?;
            if factor > 1 && least >= 0 && most < factor {
                let high = high.iter().map(|&(expr, k)| (expr, k / factor));
                let high = self.sum(high, offset.div_euclid(factor));
                let low = self.sum(low.iter().copied(), offset.rem_euclid(factor));
                return Some((factor, high, low));
            }
        }
        None
    }

    fn unsimplified_div_rem(&mut self, x: ExprId, c: i64) -> (ExprId, ExprId) {
        let divisor = self.int(c);
        let quotient =
            self.intern(ExprNode::Binary(BinaryOp::Div, x, divisor), ComputeType::Int, None);
        let remainder = ExprNode::Binary(BinaryOp::Rem, x, divisor);
        (quotient, self.intern(remainder, ComputeType::Int, Some((1 - c, c - 1))))
    }

    pub(super) fn integer_binary(&mut self, op: BinaryOp, a: ExprId, b: ExprId) -> ExprId {
        use BinaryOp::*;
        let ranges = self.range(a).zip(self.range(b));
        let is_natural = self.range(a).is_some_and(|(least, _)| least >= 0);
        let range = match (op, self.as_int(a), self.as_int(b)) {
            (Add, ..) => return self.sum([(a, 1), (b, 1)], 0),
            (Sub, ..) => return self.sum([(a, 1), (b, -1)], 0),
            (Mul, Some(k), _) => return self.sum([(b, k)], 0),
            (Mul, _, Some(k)) => return self.sum([(a, k)], 0),
            (Div, _, Some(c @ 1..)) if is_natural => return self.div(a, c),
            (Rem, _, Some(c @ 1..)) if is_natural => return self.rem(a, c),
            (Div, _, Some(c @ 1..)) => self.range(a).map(|(least, most)| (least / c, most / c)),
            (Rem, _, Some(c @ 1..)) => Some((1 - c, c - 1)),
            (Eq | Lt | Le, ..) => return self.compare(op, a, b),
            (Min | Max, ..) => match ranges {
                Some((x, y)) if x.1 <= y.0 => return if op == Min { a } else { b },
                Some((x, y)) if y.1 <= x.0 => return if op == Min { b } else { a },
                _ => ranges.map(|(x, y)| (op.apply_int(x.0, y.0), op.apply_int(x.1, y.1))),
            },
            _ => None,
        };
        self.intern(ExprNode::Binary(op, a, b), ComputeType::Int, range)
    }

    fn compare(&mut self, op: BinaryOp, a: ExprId, b: ExprId) -> ExprId {
        let known = self.range(a).zip(self.range(b)).and_then(|(x, y)| match op {
            BinaryOp::Eq => (x.1 < y.0 || y.1 < x.0).then_some(false),
            _ if op.apply_int(x.1, y.0) == 1 => Some(true),
            _ => (op.apply_int(x.0, y.1) == 0).then_some(false),
        });
        match known {
            Some(holds) => self.constant(Scalar::Bool(holds), ComputeType::Bool),
            None => self.intern(ExprNode::Binary(op, a, b), ComputeType::Bool, None),
        }
    }
}
