//! Products and convolutions of quantized operands. Integers are accumulated exactly.

use super::conv::convolve;
use super::matmul::{gemm_product, matmul};
use super::prelude::*;
use super::quantize::{quantize_dynamically, saturated, supported_bits, unpacked};

pub(super) const DEFINITIONS: Definitions = &[
    (Op::MatMulInteger, |b| Ok(integer_matmul(b, [0, 2], [1, 3])?.into())),
    (Op::ConvInteger, |b| Ok(integer_conv(b, [0, 2], [1, 3])?.into())),
    (Op::QLinearMatMul, qlinear_matmul),
    (Op::QLinearConv, qlinear_conv),
    (Op::QGemm, qgemm),
    (Op::MatMulIntegerToFloat, |b| {
        let sum = integer_matmul(b, [0, 4], [1, 5])?;
        let scales = [parameter(b, 2, 1)?, parameter(b, 3, 0)?];
        Ok(to_real(b, &sum, &scales, b.optional(6))?.into())
    }),
    (Op::DynamicQuantizeMatMul, dynamic_quantize_matmul),
    (Op::MatMulNBits, matmul_n_bits),
];

/// The positions of an operand and of its zero point.
type Quantized = [usize; 2];

/// A scale or zero point, shaped to broadcast. A vector lies before `trailing` more axes.
pub(super) fn parameter(b: &mut Lowering, position: usize, trailing: usize) -> Result<Val> {
    let values = b.input(position)?;
    Ok(match &*values.shape {
        _ if values.element_count() == 1 => b.reshape(&values, &[]),
        [length] => b.reshape(&values, &inserted(&vec![Dim::ONE; trailing], 0, length)),
        _ => values,
    })
}

/// An operand less its zero point.
fn centered(b: &mut Lowering, [operand, zero]: Quantized, trailing: usize) -> Result<Val> {
    let x = b.input(operand)?;
    if b.optional(zero).is_none() {
        return Ok(x);
    }
    let zero = parameter(b, zero, trailing)?;
    b.require_broadcast(&zero, &x.shape, "a zero point")?;
    b.zip(if x.dtype.is_float() { DType::F32 } else { DType::I32 }, [&x, &zero], |[x, zero]| {
        x - zero
    })
}

pub(super) fn integer_matmul(b: &mut Lowering, left: Quantized, right: Quantized) -> Result<Val> {
    let (left, right) = (centered(b, left, 1)?, centered(b, right, 0)?);
    matmul(b, if left.dtype.is_float() { DType::F32 } else { DType::I32 }, &left, &right)
}

fn integer_conv(b: &mut Lowering, x: Quantized, weights: Quantized) -> Result<Val> {
    let x = centered(b, x, 0)?;
    let weights = centered(b, weights, x.rank().saturating_sub(1))?;
    convolve(b, DType::I32, &x, &weights)
}

/// An accumulator times its operands' scales, plus a real bias.
pub(super) fn to_real(
    b: &mut Lowering,
    sum: &Val,
    [left, right]: &[Val; 2],
    bias: Option<Val>,
) -> Result<Val> {
    for factor in [left, right].into_iter().chain(&bias) {
        b.require_broadcast(factor, &sum.shape, "a scale or bias")?;
    }
    Ok(b.map(right.dtype, &sum.shape, |i| {
        let scaled = sum.at(i) * (left.at_broadcast(i) * right.at_broadcast(i));
        bias.into_iter().fold(scaled, |scaled, bias| scaled + bias.at_broadcast(i))
    }))
}

/// An accumulator plus an integer bias, under the output's scale and zero point.
struct Rescale {
    scales: [Val; 2],
    bias: Option<Val>,
    alpha: f32,
    /// The position of the output's scale, which its zero point follows. Without it the result is real.
    output: usize,
}

impl Rescale {
    fn apply(self, b: &mut Lowering, sum: &Val) -> Result<Outputs> {
        let Rescale { scales: [left, right], bias, alpha, output } = self;
        for factor in [&left, &right].into_iter().chain(&bias) {
            b.require_broadcast(factor, &sum.shape, "a scale or bias")?;
        }
        let (scale, zero) = (b.optional(output), b.optional(output + 1));
        let dtype = zero.as_ref().map_or(DType::F32, |zero| zero.dtype);
        let body = |i: &[Expr]| {
            let total = bias.into_iter().fold(sum.at(i), |sum, bias| sum + bias.at_broadcast(i));
            let factor = left.at_broadcast(i) * right.at_broadcast(i);
            let factor = if alpha == 1.0 { factor } else { factor * alpha };
            let factor = scale.into_iter().fold(factor, |factor, scale| factor / scale.item());
            saturated(total * factor, zero.map(|zero| zero.item()), dtype)
        };
        Ok(b.map(dtype, &sum.shape, body).into())
    }
}

fn qlinear_matmul(b: &mut Lowering) -> Result<Outputs> {
    let sum = integer_matmul(b, [0, 2], [3, 5])?;
    let scales = [parameter(b, 1, 1)?, parameter(b, 4, 0)?];
    Rescale { scales, bias: None, alpha: 1.0, output: 6 }.apply(b, &sum)
}

fn qlinear_conv(b: &mut Lowering) -> Result<Outputs> {
    let sum = integer_conv(b, [0, 2], [3, 5])?;
    let spatial = sum.rank() - 2;
    let scales = [parameter(b, 1, 0)?, parameter(b, 4, spatial)?];
    let bias = b.optional(8).map(|_| parameter(b, 8, spatial)).transpose()?;
    Rescale { scales, bias, alpha: 1.0, output: 6 }.apply(b, &sum)
}

fn qgemm(b: &mut Lowering) -> Result<Outputs> {
    let attrs = attrs::Gemm::of(b.node);
    let left = centered(b, [0, 2], 0)?;
    let right = centered(b, [3, 5], attrs.trans_b().into())?;
    let sum = gemm_product(b, DType::I32, &left, &right)?;
    let scales = [parameter(b, 1, 0)?, parameter(b, 4, 0)?];
    Rescale { scales, bias: b.optional(6), alpha: attrs.alpha(), output: 7 }.apply(b, &sum)
}

fn dynamic_quantize_matmul(b: &mut Lowering) -> Result<Outputs> {
    let [codes, scale, zero] = quantize_dynamically(b, &b.input(0)?, 0);
    let left = b.zip(DType::I32, [&codes, &zero], |[code, zero]| code - zero)?;
    let right = centered(b, [1, 3], 0)?;
    let sum = matmul(b, DType::I32, &left, &right)?;
    let scales = [b.reshape(&scale, &[]), parameter(b, 2, 0)?];
    Ok(to_real(b, &sum, &scales, b.optional(4))?.into())
}

/// The weights are widened as the contraction reads them, and are never held as floats.
fn matmul_n_bits(b: &mut Lowering) -> Result<Outputs> {
    let (x, packed, bias) = (b.input(0)?, b.input(1)?, b.optional(5));
    x.require_rank_at_least(1, "the input")?;
    let attrs = attrs::MatMulNBits::of(b.node);
    let columns = Dim::from(attrs.n()?);
    let last = x.rank() - 1;
    let depth = b.unify(&x.shape[last], &attrs.k()?.into(), "the input's width and 'K'")?;
    let shape = replaced(&x.shape, last, &columns);
    let dtype = if bias.is_some() { widened(x.dtype) } else { x.dtype };
    if attrs.weight_prepacked() {
        b.cannot_run("a weight that is packed for CUDA")?;
    }
    let product = if packed.element_count() == 0 {
        b.zeros(dtype, &shape)
    } else {
        let weights = BlockWeights::read(b, &packed, &columns, &depth)?;
        b.contract(dtype, &shape, &[depth], |i, k| {
            (x.at_with(i, last, &k[0]), weights.at(&i[last], &k[0]))
        })
    };
    let Some(bias) = bias else { return Ok(product.into()) };
    b.require_broadcast(&bias, &shape, "the bias")?;
    Ok(b.zip(x.dtype, [&product, &bias], |[product, bias]| product + bias)?.into())
}

/// A matrix quantized in blocks along its rows. Each part has one row for each output column.
struct BlockWeights {
    codes: Val,
    scales: Val,
    zeros: Option<Val>,
    /// The block of each position, where it does not follow from the block size.
    groups: Option<Val>,
    bits: i64,
    block: i64,
}

impl BlockWeights {
    fn read(b: &mut Lowering, packed: &Val, rows: &Dim, depth: &Dim) -> Result<BlockWeights> {
        let attrs = attrs::MatMulNBits::of(b.node);
        let bits = supported_bits(attrs.bits())?;
        let block = attrs.block_size()?;
        let (blocks, scales) = (depth.ceil_div(block), b.input(2)?);
        let bytes = |count: Dim| [rows.clone(), (count * bits).ceil_div(8)];
        let unpacked = [rows.clone(), blocks.clone()];
        let zeros = b.optional(3).map(|zeros| match zeros.dtype {
            DType::U8 => b.reshape(&zeros, &bytes(blocks.clone())),
            _ => b.reshape(&zeros, &unpacked),
        });
        let (codes, scales) =
            (b.reshape(packed, &bytes(blocks * block)), b.reshape(&scales, &unpacked));
        Ok(BlockWeights { codes, scales, zeros, groups: b.optional(4), bits, block })
    }

    fn at(&self, row: &Expr, k: &Expr) -> Expr {
        let code = |of: &Val, index| unpacked(|byte| of.at([row, &byte]), index, self.bits);
        let block = self.groups.as_ref().map_or_else(|| k / self.block, |groups| groups.at([k]));
        let zero = match &self.zeros {
            Some(zeros) if zeros.dtype == DType::U8 => code(zeros, &block),
            Some(zeros) => zeros.at([row, &block]),
            None => Expr::from(1i64 << (self.bits - 1)),
        };
        (code(&self.codes, k).to_float() - zero) * self.scales.at([row, &block])
    }
}
