//! Random tensors. Each element is a hash of its position and the node's seed, so a run is
//! repeatable and the same on every device. The values differ from other runtimes'.

use std::f64::consts::TAU;

use super::prelude::*;
use super::softmax::softmax;

pub(super) const DEFINITIONS: Definitions = &[
    (Op::RandomUniform, |b| shaped(b, uniform)),
    (Op::RandomNormal, |b| shaped(b, normal)),
    (Op::RandomUniformLike, |b| like_input(b, uniform)),
    (Op::RandomNormalLike, |b| like_input(b, normal)),
    (Op::Bernoulli, |b| {
        let chances = b.input(0)?;
        let dtype = attrs::Random::of(b.node).dtype()?.unwrap_or(chances.dtype);
        let noise = Noise::new(b, &chances.shape)?;
        Ok(b.map(dtype, &chances.shape, |i| noise.at(i, 0).lt(chances.at(i))).into())
    }),
    (Op::Multinomial, multinomial),
];

struct Noise {
    seed: Val,
    shape: Vec<Dim>,
}

fn mixed(x: Expr) -> Expr {
    let round = |x: Expr, shift: i32, factor: i64| ((&x ^ (&x >> shift)) * factor).cast(DType::U32);
    let x = round(round(x.cast(DType::U32), 16, 0x7feb_352d), 15, 0x046c_a68b);
    &x ^ (&x >> 16)
}

impl Noise {
    /// Inference does not see the seed, and so never takes a draw for a known value.
    fn new(b: &mut Lowering, shape: &[Dim]) -> Result<Noise> {
        let own = b.node.origins.first().map_or(0, |id| id.0);
        let seed = attrs::Random::of(b.node).seed().map_or(own, f32::to_bits);
        let seed =
            b.table(DType::U32, &[], |_| [seed.wrapping_add(1).wrapping_mul(0x9e37_79b9).into()])?;
        Ok(Noise { seed, shape: shape.to_vec() })
    }

    /// A draw strictly between 0 and 1. Each `stream` is independent.
    fn at(&self, i: &[Expr], stream: i64) -> Expr {
        let bits = mixed(mixed(ravel(i, &self.shape)) + self.seed.item() + stream * 0x3c6e_f372);
        ((bits >> 9).to_float() + 0.5) / f64::from(1 << 23)
    }
}

type Distribution = fn(&mut Lowering, DType, &[Dim]) -> Result<Outputs>;

fn shaped(b: &mut Lowering, draw: Distribution) -> Result<Outputs> {
    let attrs = attrs::Random::of(b.node);
    let shape = fixed_dims(attrs.shape()?);
    draw(b, attrs.dtype()?.unwrap_or(DType::F32), &shape)
}

fn like_input(b: &mut Lowering, draw: Distribution) -> Result<Outputs> {
    let x = b.input(0)?;
    draw(b, attrs::Random::of(b.node).dtype()?.unwrap_or(x.dtype), &x.shape)
}

fn uniform(b: &mut Lowering, dtype: DType, shape: &[Dim]) -> Result<Outputs> {
    let attrs = attrs::Random::of(b.node);
    let low = attrs.low();
    let high = attrs.high();
    let noise = Noise::new(b, shape)?;
    Ok(b.map(dtype, shape, |i| noise.at(i, 0) * (high - low) + low).into())
}

/// The Box-Muller transform.
fn normal(b: &mut Lowering, dtype: DType, shape: &[Dim]) -> Result<Outputs> {
    let attrs = attrs::Random::of(b.node);
    let noise = Noise::new(b, shape)?;
    let draw =
        |i: &[Expr]| (noise.at(i, 0).log() * -2.0).sqrt() * ((noise.at(i, 1) - 0.5) * TAU).cos();
    Ok(b.map(dtype, shape, |i| draw(i) * attrs.scale() + attrs.mean()).into())
}

fn multinomial(b: &mut Lowering) -> Result<Outputs> {
    let logits = b.input(0)?;
    let [batch, classes] = logits.dims("the input")?;
    let attrs = attrs::Multinomial::of(b.node);
    let shape = [batch, attrs.sample_size()?.into()];
    let dtype = attrs.dtype()?;
    let noise = Noise::new(b, &shape)?;
    let chances = softmax(b, DType::F32, &logits, 1);
    let so_far = b.scan(ReduceOp::Sum, &chances, 1, false, false);
    let passed = |i: &[Expr], r: &[Expr]| so_far.at([&i[0], &r[0]]).lt(noise.at(i, 0));
    Ok(b.reduce(ReduceOp::Sum, dtype, &shape, &[(classes - 1).greatest(0)], passed).into())
}
