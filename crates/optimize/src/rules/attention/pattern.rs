//! Finding the parts of an attention that is written out.

use crate::rules::prelude::*;
use crate::rules::products::scaled;
use crate::rules::softmax_axis;
use crate::rules::transposes::{compose, inverse};

/// Scores replaced by this or less might as well have had it added: single precision absorbs them.
const ABSORBING_FILLER: f64 = -1e9;

/// A tensor, and the permutation that gives it the axes (batch, heads, sequence, width).
pub(super) struct Operand<'a> {
    pub value: ValueRef<'a>,
    pub perm: Vec<usize>,
}

pub(super) enum Mask<'a> {
    Added(ValueRef<'a>),
    Chosen { condition: ValueRef<'a>, keeps_if: bool, filler: f64 },
}

pub(super) struct Pattern<'a> {
    pub query: Operand<'a>,
    pub key: Operand<'a>,
    pub value: Operand<'a>,
    pub scale: f64,
    /// In the order in which they are applied.
    pub masks: Vec<Mask<'a>>,
    /// The product of queries and keys.
    pub scores: ValueRef<'a>,
    pub result_perm: Vec<usize>,
    /// Whether a row that is masked throughout becomes zeros, not NaN.
    pub zeroes_blind_rows: bool,
    /// Whether something else reads the scores or the probabilities.
    is_observed: bool,
    is_enlarged_by_mask: bool,
}

/// The labels of the two operands and the result of a batched product of rank 3 or 4.
fn labels(product: NodeRef) -> Option<[Vec<char>; 3]> {
    let (a, b) = product.pair()?;
    let rank = a.rank().filter(|&rank| matches!(rank, 3 | 4) && b.rank() == Some(rank))?;
    let equation = match product.op {
        Op::MatMul => ["hik,hkj->hij", "bhik,bhkj->bhij"][rank - 3],
        Op::Einsum => product.attrs.text("equation")?,
        _ => return None,
    };
    let (operands, result) = equation.split_once("->")?;
    let (left, right) = operands.split_once(',')?;
    let terms = [left, right, result].map(|term| term.trim().chars().collect::<Vec<_>>());
    terms.iter().all(|term| term.len() == rank && !term.contains(&'.')).then_some(terms)
}

/// The permutation from the axes `from` to the axes `batch` and then `last`.
fn arrangement(from: &[char], batch: &[char], last: [char; 2]) -> Option<Vec<usize>> {
    let place = |label: &char| from.iter().position(|other| other == label);
    let perm: Vec<_> = batch.iter().chain(&last).map(place).collect::<Option<_>>()?;
    (0..from.len()).all(|axis| perm.contains(&axis)).then_some(perm)
}

fn only_in(term: &[char], other: &[char]) -> Option<char> {
    term.iter().copied().find(|label| !other.contains(label))
}

fn before_cast(value: ValueRef) -> ValueRef {
    let source = value.made_once_by(Op::Cast).and_then(|cast| cast.input(0));
    source.filter(|source| source.is_float()).unwrap_or(value)
}

/// The result of a Softmax over the last axis, perhaps cast or guarded against NaN.
struct Probabilities<'a> {
    softmax: NodeRef<'a>,
    /// Whether something else reads them.
    is_observed: bool,
    zeroes_blind_rows: bool,
}

impl<'a> Probabilities<'a> {
    fn of(probabilities: ValueRef<'a>) -> Option<Probabilities<'a>> {
        let mut is_observed = !probabilities.is_read_once();
        let (mut value, mut readers) = (before_cast(probabilities), 1);
        // PyTorch zeroes the rows that are masked throughout, and so does Attention.
        let guard = value.made_by(Op::Where);
        if let Some(guard) = guard {
            is_observed |= !value.is_read_once();
            (value, readers) = (guard.input(2)?, 2);
            require(guard.input(0)?.made_once_by(Op::IsNaN)?.input(0)? == value)?;
            require(guard.input(1)?.is_all(0.0))?;
        }
        is_observed |= value.is_output() || value.use_count() != readers;
        let softmax = before_cast(value).made_by(Op::Softmax)?;
        require(softmax_axis(softmax)? + 1 == value.rank()?)?;
        Some(Probabilities { softmax, is_observed, zeroes_blind_rows: guard.is_some() })
    }
}

/// Walks from the operand of the Softmax up to the product, past masks and then factors.
fn scores_behind<'a>(
    value: ValueRef<'a>,
    depth: usize,
) -> Option<(Vec<ValueRef<'a>>, Vec<Mask<'a>>, f64)> {
    let node = value.producer().filter(|_| depth < MAX_DEPTH / 2)?;
    let behind = |scores| scores_behind(scores, depth + 1);
    let masked = |scores, mask| {
        let (path, mut masks, scale) = behind(scores)?;
        masks.push(mask);
        Some((path, masks, scale))
    };
    let (mut path, masks, scale) = match node.op {
        Op::MatMul | Op::Einsum => (Vec::new(), Vec::new(), 1.0),
        Op::Add => node.either(|scores, term| masked(scores, Mask::Added(term)))?,
        Op::Where => {
            let (condition, a, b) = (node.input(0)?, node.input(1)?, node.input(2)?);
            let keeps_if = b.number().is_some();
            let (scores, filler) = if keeps_if { (a, b.number()?) } else { (b, a.number()?) };
            masked(scores, Mask::Chosen { condition, keeps_if, filler })?
        }
        _ => {
            let (scores, factor) = scaled(value)?;
            let (path, masks, scale) = behind(scores).filter(|(_, masks, _)| masks.is_empty())?;
            (path, masks, scale * factor)
        }
    };
    path.push(value);
    Some((path, masks, scale))
}

impl<'a> Operand<'a> {
    /// Moves a factor, before or after a transpose, into `scale`.
    fn unscaled(mut self, scale: &mut f64) -> Operand<'a> {
        if let Some(transpose) = self.value.made_once_by(Op::Transpose)
            && let (Some(source), Some(first)) = (transpose.input(0), transpose.perm())
            && source.is_read_once()
            && scaled(source).is_some()
        {
            self = Operand { value: source, perm: compose(&first, &self.perm) };
        }
        if let Some((source, factor)) = scaled(self.value).filter(|_| self.value.is_read_once()) {
            self.value = source;
            *scale *= factor;
        }
        self
    }

    fn extent(&self, axis: usize) -> Option<&'a Dim> {
        self.value.shape()?.get(self.perm[axis])
    }
}

impl<'a> Pattern<'a> {
    pub fn ending_at(product: NodeRef<'a>) -> Option<Pattern<'a>> {
        let on_side = |side| Some((side, Probabilities::of(product.input(side)?)?));
        let (weights_side, Probabilities { softmax, is_observed, zeroes_blind_rows }) =
            on_side(0).or_else(|| on_side(1).filter(|_| product.op == Op::Einsum))?;
        let terms = labels(product)?;
        let (weights, values) = (&terms[weights_side], &terms[1 - weights_side]);
        let (batch, &[queries, keys]) = weights.split_last_chunk()?;
        let width = only_in(values, weights)?;
        let value = Operand {
            value: product.input(1 - weights_side)?,
            perm: arrangement(values, batch, [keys, width])?,
        };
        let to_result = arrangement(&terms[2], batch, [queries, width])?;

        let (path, masks, mut scale) = scores_behind(before_cast(softmax.input(0)?), 0)?;
        let scores = *path.first()?;
        let first = scores.producer()?;
        let terms = labels(first).filter(|terms| scores.rank() == Some(terms[2].len()))?;
        let (batch, &[queries, keys]) = terms[2].split_last_chunk()?;
        let width = only_in(&terms[0], &terms[2])?;
        let side = usize::from(!terms[0].contains(&queries));
        let mut operand = |side: usize, sequence| {
            let perm = arrangement(&terms[side], batch, [sequence, width])?;
            Some(Operand { value: first.input(side)?, perm }.unscaled(&mut scale))
        };
        let (query, key) = (operand(side, queries)?, operand(1 - side, keys)?);
        let last = path.last()?;
        // Broadcasting symbolic sizes gives formulas, so only a sure difference counts.
        let grows = |(a, b): (&Dim, &Dim)| *a == 1 && *b != 1;
        Some(Pattern {
            is_enlarged_by_mask: last.rank() != scores.rank()
                || scores.shape()?.iter().zip(last.shape()?).any(grows),
            is_observed: is_observed || path.iter().any(|value| !value.is_read_once()),
            result_perm: inverse(&to_result),
            zeroes_blind_rows,
            query,
            key,
            value,
            scale,
            masks,
            scores,
        })
    }

    /// Why Attention cannot stand for it.
    pub fn obstacle(&self, quirks: &Quirks) -> Option<&'static str> {
        let rank = self.query.perm.len();
        let is_shared = |axis| axis == 1 && self.key.extent(axis) == Some(&Dim::ONE);
        let agree = |axis| {
            self.key.extent(axis) == self.value.extent(axis)
                && (self.key.extent(axis) == self.query.extent(axis) || is_shared(axis))
        };
        let dtype = self.query.value.dtype();
        let is_weak =
            |mask: &Mask| matches!(mask, Mask::Chosen { filler, .. } if *filler > ABSORBING_FILLER);
        if self.is_observed {
            Some("its scores or probabilities have other readers")
        } else if self.key.perm.len() != rank
            || !(0..rank - 2).all(agree)
            || self.is_enlarged_by_mask
        {
            Some("its operands broadcast in a way that Attention does not")
        } else if !matches!(dtype, Some(DType::F32 | DType::F16))
            || dtype != self.value.value.dtype()
        {
            Some("its operands are not all float32 or all float16")
        } else if !(self.scale > 0.0 && (self.scale as f32).is_normal()) {
            Some("its scale is not a positive number")
        } else if self.masks.iter().any(is_weak) {
            Some("it replaces masked scores by a number too close to zero to be added instead")
        } else if [&self.query, &self.key, &self.value].iter().any(|it| it.value.is_empty()) {
            Some("one of its operands is empty")
        } else if quirks.attention_needs_value_width
            && rank == 3
            && self.value.extent(2)?.fixed().is_none()
        {
            Some("its values have a symbolic width, which ONNX's inference would take for zero")
        } else {
            None
        }
    }
}
