//! Products of a value and a gate, which is how GELU, SiLU and HardSwish are written:
//!
//! ```text
//! x * gate(function(argument(x)))
//! ```
//!
//! Exporters order and group the arithmetic in too many ways to list. So the argument and the gate
//! are multiplied out as polynomials, and the rules compare coefficients.

use crate::rules::prelude::*;
use crate::rules::products::Scaled;

/// Coefficients, from the constant term up.
pub(super) type Cubic = [f64; 4];

/// The polynomial `x`.
pub(super) const IDENTITY: Cubic = [0.0, 1.0, 0.0, 0.0];

/// Deeper expressions are not activations.
const MAX_EXPRESSION_DEPTH: usize = 6;

/// One step of arithmetic between `x` and a number.
static WITH_NUMBER: Pattern = Pattern::new("Add|Sub|Mul|Div(x, number) | Sub|Div(number, x)");

pub(super) struct Gated<'a> {
    pub x: ValueRef<'a>,
    pub function: NodeRef<'a>,
    /// The function's argument in terms of `x`.
    pub argument: Cubic,
    /// The gate in terms of the function's result, with the product's numbers multiplied in.
    pub gate: Cubic,
}

impl<'a> Gated<'a> {
    /// The gated product that ends at `root`, if its function is one of `functions`.
    pub fn at(root: NodeRef<'a>, functions: &[Op]) -> Option<Gated<'a>> {
        let result = without_factors(root.output(0).filter(|result| result.is_float())?);
        let product = result.value.made_by(Op::Mul)?;
        let left = Scaled::if_read_once(product.input(0)?);
        let right = Scaled::if_read_once(product.input(1)?);
        let factor = result.factor * left.factor * right.factor;
        Gated::of(left.value, right.value, factor, functions)
            .or_else(|| Gated::of(right.value, left.value, factor, functions))
    }

    fn of(x: ValueRef<'a>, gate: ValueRef<'a>, factor: f64, functions: &[Op]) -> Option<Gated<'a>> {
        let function = function_in(gate).filter(|node| functions.contains(&node.op))?;
        let argument = polynomial(function.input(0)?, x, 0)?;
        let gate = times(polynomial(gate, function.output(0)?, 0)?, factor);
        Some(Gated { x, function, argument, gate })
    }
}

/// `value` as a multiple of what it was before any multiplications by numbers.
fn without_factors(value: ValueRef) -> Scaled {
    let mut total = Scaled { value, factor: 1.0 };
    for _ in 0..MAX_EXPRESSION_DEPTH {
        let Some(step) = Scaled::of(total.value) else { break };
        total = Scaled { value: step.value, factor: total.factor * step.factor };
    }
    total
}

/// The nearest node before `value` that is not arithmetic with a number.
fn function_in(mut value: ValueRef) -> Option<NodeRef> {
    for _ in 0..MAX_EXPRESSION_DEPTH {
        let node = value.producer()?;
        if !matches!(node.op, Op::Add | Op::Sub | Op::Mul | Op::Div) {
            return Some(node);
        }
        value = WITH_NUMBER.at(node)?.value("x")?;
    }
    None
}

/// `value` as a polynomial in `x`.
fn polynomial(value: ValueRef, x: ValueRef, depth: usize) -> Option<Cubic> {
    if value == x {
        return Some(IDENTITY);
    }
    if let Some(number) = value.number() {
        return Some([number, 0.0, 0.0, 0.0]);
    }
    let node = value.producer().filter(|_| depth < MAX_EXPRESSION_DEPTH)?;
    let operand = |position| polynomial(node.input(position)?, x, depth + 1);
    match node.op {
        Op::Add => Some(sum(operand(0)?, operand(1)?)),
        Op::Sub => Some(sum(operand(0)?, times(operand(1)?, -1.0))),
        Op::Neg => Some(times(operand(0)?, -1.0)),
        Op::Mul => product(operand(0)?, operand(1)?),
        Op::Div => product(operand(0)?, [node.input(1)?.number()?.recip(), 0.0, 0.0, 0.0]),
        Op::Pow => {
            let exponent = node.input(1)?.number().filter(|n| [2.0, 3.0].contains(n))?;
            let base = operand(0)?;
            let square = product(base, base)?;
            if exponent == 2.0 { Some(square) } else { product(square, base) }
        }
        _ => None,
    }
}

pub(super) fn times(polynomial: Cubic, factor: f64) -> Cubic {
    polynomial.map(|coefficient| coefficient * factor)
}

fn sum(a: Cubic, b: Cubic) -> Cubic {
    std::array::from_fn(|power| a[power] + b[power])
}

/// `None` if its degree is above three.
fn product(a: Cubic, b: Cubic) -> Option<Cubic> {
    let mut product = [0.0; 4];
    for (i, left) in a.iter().enumerate() {
        for (j, right) in b.iter().enumerate() {
            if left * right != 0.0 {
                *product.get_mut(i + j)? += left * right;
            }
        }
    }
    Some(product)
}
