//! Fourier transforms, windows and mel filters. A transform is a direct sum, not a fast one.

use std::f64::consts::TAU;

use super::prelude::*;

pub(super) const DEFINITIONS: Definitions = &[
    (Op::DFT, dft),
    (Op::STFT, stft),
    (Op::HannWindow, |b| cosine_window(b, [0.5, 0.5, 0.0])),
    (Op::BlackmanWindow, |b| cosine_window(b, [0.42, 0.5, 0.08])),
    (Op::HammingWindow, |b| {
        let attrs = attrs::HammingWindow::of(b.node);
        cosine_window(b, [attrs.alpha(), attrs.beta(), 0.0])
    }),
    (Op::MelWeightMatrix, mel_weights),
];

/// The roots of unity of one transform, as rows of a real and an imaginary part.
struct Roots(Val);

impl Roots {
    fn new(b: &mut Lowering, dtype: DType, length: &Dim, inverse: bool) -> Result<Roots> {
        ensure!(!length.is_below(1), "the length of its transform is {length}");
        let turn = if inverse { TAU } else { -TAU };
        let root = move |k: u64, of: u64| {
            let (sine, cosine) = (turn * k as f64 / of as f64).sin_cos();
            // What should be zero must be, or its sign would decide a phase.
            [cosine, sine].map(|part| if part.abs() < 1e-15 { 0.0 } else { part })
        };
        let all = move |length: u64| (0..length).flat_map(move |k| root(k, length));
        Ok(Roots(b.table(widened(dtype), &[length.clone(), 2.into()], |shape| all(shape[0]))?))
    }

    /// One `part` of the sample of `x` at `at`, turned by root number `power`.
    fn turned(&self, x: &Val, at: &[Expr], power: Expr, part: &Expr) -> Expr {
        let power = power % &self.0.shape[0];
        let term =
            |k: i64, root: Expr| x.at(inserted(at, at.len(), k)) * self.0.at([&power, &root]);
        if x.shape[x.rank() - 1] == 1 {
            return term(0, part.clone());
        }
        term(0, part.clone()) + term(1, Expr::from(1) - part) * (part * 2 - 1)
    }
}

/// The last axis holds a real part, or a real and an imaginary one. No shape depends on which, so
/// inference takes a symbolic extent on trust.
fn require_parts(x: &Val) -> Result<()> {
    let has_parts = x.shape.last().is_some_and(|parts| matches!(parts.fixed(), None | Some(1 | 2)));
    ensure!(has_parts, "the last axis of {:?} must have 1 or 2 parts", x.shape);
    Ok(())
}

fn dft(b: &mut Lowering) -> Result<Outputs> {
    let x = b.input(0)?;
    require_parts(&x)?;
    let attrs = attrs::Dft::of(b.node);
    let axis = match b.optional(2) {
        Some(axis) => b.int(&axis)?,
        None => attrs.axis(),
    };
    let (axis, last) = (normalize_axis(axis, x.rank())?, x.rank() - 1);
    ensure!(axis < last, "it cannot transform the axis of real and imaginary parts");
    let inverse = attrs.inverse();
    let one_sided = attrs.onesided();
    let to_real = inverse && one_sided;
    let length = match b.optional(1) {
        Some(length) => b.size(&length)?,
        None if to_real => (&x.shape[axis] - 1) * 2,
        None => x.shape[axis].clone(),
    };
    let (roots, half) = (Roots::new(b, x.dtype, &length, inverse)?, length.floor_div(2) + 1);
    let terms = x.shape[axis].least(if to_real { &half } else { &length });
    let shape = replaced(&x.shape, axis, if one_sided && !inverse { &half } else { &length });
    let shape = replaced(&shape, last, if to_real { 1 } else { 2 });
    let term = |i: &[Expr], j: &[Expr]| {
        let at = [&i[..axis], j, &i[axis + 1..last]].concat();
        let term = roots.turned(&x, &at, &i[axis] * &j[0], &i[last]);
        // Every frequency but the first and the middle one also stands for its mirror image.
        let copies = (((&j[0] * 2) % &length).gt(0) & to_real).select(2.0, 1.0);
        if inverse { term * copies / &length } else { term }
    };
    Ok(b.reduce(ReduceOp::Sum, x.dtype, &shape, &[terms], term).into())
}

fn stft(b: &mut Lowering) -> Result<Outputs> {
    let (mut signal, step, window) = (b.input(0)?, b.size(&b.input(1)?)?, b.optional(2));
    if signal.rank() == 2 {
        signal = b.reshape(&signal, &inserted(&signal.shape, 2, 1));
    }
    let [batch, samples, _] = signal.dims("the signal")?;
    require_parts(&signal)?;
    ensure!(!step.is_below(1), "its step is {step}");
    let length = match (&window, b.optional(3)) {
        (Some(window), _) => window.element_count(),
        (None, Some(length)) => b.size(&length)?,
        (None, None) => samples.clone(),
    };
    let roots = Roots::new(b, signal.dtype, &length, false)?;
    let one_sided = attrs::Stft::of(b.node).onesided();
    let bins = if one_sided { length.floor_div(2) + 1 } else { length.clone() };
    let shape = [batch, (samples - &length).floor_div(&step) + 1, bins, 2.into()];
    Ok(b.reduce(ReduceOp::Sum, signal.dtype, &shape, &[length], |i, j| {
        let term =
            roots.turned(&signal, &[i[0].clone(), &i[1] * step + &j[0]], &i[2] * &j[0], &i[3]);
        window.into_iter().fold(term, |term, window| term * window.at(j))
    })
    .into())
}

fn cosine_window(b: &mut Lowering, [level, first, second]: [f32; 3]) -> Result<Outputs> {
    let size = b.size(&b.input(0)?)?;
    let attrs = attrs::CosineWindow::of(b.node);
    let period = &size - i64::from(!attrs.periodic());
    Ok(b.map(attrs.output_datatype()?, &[size], |i| {
        let angle = &i[0] * TAU / period;
        (&angle * 2).cos() * second - angle.cos() * first + level
    })
    .into())
}

/// Triangular filters whose corners are evenly spaced in mels and rounded down to a bin.
fn mel_weights(b: &mut Lowering) -> Result<Outputs> {
    let (filters, length) = (b.size(&b.input(0)?)?, b.size(&b.input(1)?)?);
    let mut settings = [0.0; 3];
    for (position, setting) in (2..).zip(&mut settings) {
        *setting =
            b.scalars(&b.input(position)?)?.map(only).transpose()?.map_or(0.0, Scalar::to_f64);
    }
    let ([rate, low, high], bins) = (settings, length.fixed().unwrap_or(0) as f64 + 1.0);
    let corners = b.table(DType::F32, &[&filters + 2], |shape| {
        let ([low, high], count) = ([low, high].map(|hertz| (hertz / 700.0).ln_1p()), shape[0]);
        let hertz = move |k: u64| 700.0 * (low + (high - low) * k as f64 / count as f64).exp_m1();
        (0..count).map(move |k| (bins * hertz(k) / rate).floor())
    })?;
    let dtype = attrs::MelWeightMatrix::of(b.node).output_datatype()?;
    Ok(b.map(dtype, &[length.floor_div(2) + 1, filters], |i| {
        let ([left, peak, right], bin) =
            ([0, 1, 2].map(|k| corners.at([&i[1] + k])), i[0].to_float());
        let slope = bin.lt(&peak).select(
            (&bin - &left) / (&peak - &left).max(1),
            (&right - &bin) / (&right - &peak).max(1),
        );
        bin.equals(peak).select(1, slope.max(0))
    })
    .into())
}
