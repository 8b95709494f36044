//! Folding a scale and a shift for each channel into the weights of the node before them.

use std::ops::RangeInclusive;

use super::algebra::with_constant;
use super::prelude::*;

/// What a weight of ordinary size can be multiplied or divided by and still be held in float16.
const HALF_PRECISION_FACTORS: RangeInclusive<f64> = 1e-3..=1e3;

pub(super) const RULES: &[Rule] = &[
    Rule {
        name: "fold-batch-norm",
        pass: Pass::Fusion,
        summary: "Folds BatchNormalization into the convolution or matrix product before it.",
        targets: EXPORT_AND_KERNELS,
        stage: Stage::Combine,
        roots: &[Op::BatchNormalization],
        apply: fold_batch_norm,
    },
    Rule {
        name: "fold-scale",
        pass: Pass::Fusion,
        summary: "Folds a constant factor into the weights of the layer before it.",
        targets: EXPORT_AND_KERNELS,
        stage: Stage::Combine,
        roots: &[Op::Mul, Op::Div],
        apply: fold_scale,
    },
    Rule {
        name: "fold-bias",
        pass: Pass::Fusion,
        summary: "Folds a constant term into the bias of the layer before it.",
        targets: EXPORT_AND_KERNELS,
        stage: Stage::Combine,
        roots: &[Op::Add, Op::Sub],
        apply: fold_bias,
    },
];

/// A node whose result is `weight . x + bias`, with one bias for each channel.
struct Layer<'a> {
    node: NodeRef<'a>,
    weight: ValueRef<'a>,
    bias: Option<ValueRef<'a>>,
    /// The `Add` that holds the bias of a `MatMul`.
    adder: Option<NodeRef<'a>>,
    /// The channel axis of the result, and of the weight.
    axis: usize,
    weight_axis: usize,
    channels: i64,
}

impl<'a> Layer<'a> {
    fn writing(value: ValueRef<'a>) -> Option<Layer<'a>> {
        let (mut node, mut adder) = (value.producer()?, None);
        let mut bias = node.input(2);
        if node.op == Op::Add {
            let (product, term) = with_constant(node)?;
            (adder, bias) = (Some(node), Some(term));
            node = product.made_once_by(Op::MatMul).filter(|_| product.has_shape_of(value))?;
        }
        let (weight, rank) = (node.input(1)?, value.rank()?);
        let is_one = |name| node.attrs.float(name).is_none_or(|factor| factor == 1.0);
        let (axis, weight_axis) = match node.op {
            Op::Conv => (1, 0),
            Op::ConvTranspose if node.attrs.int("group").unwrap_or(1) == 1 => (1, 1),
            Op::Gemm if is_one("beta") => (1, usize::from(!node.attrs.flag("transB", false))),
            Op::MatMul if weight.rank()? == 2 => (rank.checked_sub(1)?, 1),
            _ if node.limits().keeps_normalization_weights => return None,
            Op::BatchNormalization if is_inference(node) => (1, 0),
            Op::InstanceNormalization => (1, 0),
            Op::LayerNormalization | Op::RMSNormalization if weight.rank()? == 1 => {
                (rank.checked_sub(1)?, 0)
            }
            _ => return None,
        };
        let channels = value.extent(axis).filter(|&n| weight.extent(weight_axis) == Some(n))?;
        let is_plain = |bias: ValueRef| bias.rank() == Some(1) && bias.extent(0) == Some(channels);
        require(value.is_float() && weight.dtype() == value.dtype())?;
        require(node.has_one_result() && bias.is_none_or(is_plain))?;
        Some(Layer { node, weight, bias, adder, axis, weight_axis, channels })
    }

    /// Why nothing can be folded into it, when its result is `value`.
    fn obstacle(&self, value: ValueRef, changes_weight: bool) -> Option<&'static str> {
        if !value.is_read_once() {
            Some("the result of the layer before it has other readers")
        } else if self.bias.is_some_and(|bias| bias.constant().is_none()) {
            Some("the bias of the layer before it is not constant")
        } else if changes_weight && self.weight.constant().is_none() {
            Some("the weight of the layer before it is not constant")
        } else if changes_weight && !self.weight.is_own_weight() {
            Some("the weight of the layer before it is shared, and would have to be copied")
        } else {
            None
        }
    }

    /// Half-precision weights are combined in single precision and rounded once.
    fn work_type(&self) -> DType {
        if self.weight.dtype() == Some(DType::F64) { DType::F64 } else { DType::F32 }
    }

    /// A constant that broadcasts along the channels of `result`, as a vector in the work type.
    fn per_channel(&self, patch: &mut Patch, c: ValueRef, result: ValueRef) -> Option<ValueId> {
        let skipped = result.rank()?.checked_sub(c.rank()?)?;
        let fits = |(k, dim): (usize, &Dim)| {
            *dim == 1 || k + skipped == self.axis && *dim == self.channels
        };
        require(c.shape()?.iter().enumerate().all(fits))?;
        let vector = patch.reshape(c.id, &[-1]);
        Some(patch.cast(vector, c.dtype()?, self.work_type()))
    }

    /// The layer with its result multiplied by `scale`, and `shift` then added.
    fn rebuild(
        &self,
        patch: &mut Patch,
        scale: Option<ValueId>,
        shift: Option<ValueId>,
    ) -> Option<ValueId> {
        let (dtype, work) = (self.weight.dtype()?, self.work_type());
        let mut weight = self.weight.id;
        let mut bias = self.bias.map(|bias| patch.cast(bias.id, dtype, work));
        if let Some(scale) = scale {
            let mut shape = vec![1; self.weight.rank()?];
            shape[self.weight_axis] = -1;
            let factors = [patch.cast(weight, dtype, work), patch.reshape(scale, &shape)];
            let scaled = patch.op(Op::Mul, &factors);
            weight = patch.cast(scaled, work, dtype);
            bias = bias.map(|bias| patch.op(Op::Mul, &[bias, scale]));
        }
        if let Some(shift) = shift {
            let so_far = bias.unwrap_or_else(|| patch.filled(work, 0.0, &[self.channels]));
            bias = Some(patch.op(Op::Add, &[so_far, shift]));
        }
        let bias = bias.map(|bias| patch.cast(bias, work, dtype));
        let takes_bias = !matches!(self.node.op, Op::MatMul | Op::RMSNormalization);
        let result = patch.vary(self.node, |node| {
            set_operand(node, 1, weight);
            bias.filter(|_| takes_bias).into_iter().for_each(|bias| set_operand(node, 2, bias));
        });
        Some(match (bias.filter(|_| !takes_bias), self.adder) {
            (None, _) => result,
            (Some(bias), None) => patch.op(Op::Add, &[result, bias]),
            (Some(bias), Some(adder)) => {
                patch.vary(adder, |add| add.inputs = [result, bias].map(Some)[..].into())
            }
        })
    }
}

fn is_inference(norm: NodeRef) -> bool {
    norm.given_outputs().count() == 1
        && !norm.attrs.flag("training_mode", false)
        && norm.attrs.flag("spatial", true)
}

fn fold_batch_norm(node: NodeRef) -> Outcome {
    let x = node.input(0)?;
    let layer = Layer::writing(x).filter(|layer| layer.axis == 1)?;
    if !is_inference(node) || node.operands().skip(1).any(|operand| operand.constant().is_none()) {
        return decline("its statistics are not constant");
    }
    if let Some(reason) = layer.obstacle(x, true) {
        return decline(reason);
    }
    let (mut patch, work) = (Patch::at(node), layer.work_type());
    let mut operand = |position| {
        let value = node.input(position)?;
        Some(patch.cast(value.id, value.dtype()?, work))
    };
    let (gamma, beta, mean, variance) = (operand(1)?, operand(2)?, operand(3)?, operand(4)?);
    let epsilon = patch.scalar(work, node.attrs.float("epsilon").unwrap_or(1e-5).into());
    let variance = patch.op(Op::Add, &[variance, epsilon]);
    let deviation = patch.op(Op::Sqrt, &[variance]);
    let scale = patch.op(Op::Div, &[gamma, deviation]);
    let offset = patch.op(Op::Mul, &[mean, scale]);
    let shift = patch.op(Op::Sub, &[beta, offset]);
    let result = layer.rebuild(&mut patch, Some(scale), Some(shift))?;
    patch.finish(result)
}

/// The variable and the constant of `x * c`, `x / c`, `x + c` or `x - c`.
fn variable_and_constant(node: NodeRef) -> Option<(ValueRef, ValueRef)> {
    let (x, c) = with_constant(node)?;
    let is_ordered = matches!(node.op, Op::Add | Op::Mul) || node.input(0) == Some(x);
    let is_allowed =
        !node.limits().folds_arithmetic_only_into_conv || x.made_by(Op::Conv).is_some();
    (is_ordered && is_allowed && x.has_shape_of(node.output(0)?)).then_some((x, c))
}

fn fold_scale(node: NodeRef) -> Outcome {
    let (mut x, factor) = variable_and_constant(node)?;
    require(!factor.shows(|number| !number.is_normal()))?;
    // One factor for all elements passes through reshapes and transposes.
    let mut views = Vec::new();
    while factor.number().is_some()
        && views.len() < MAX_DEPTH
        && let Some(view) = x.made_once_by(Op::Reshape).or(x.made_once_by(Op::Transpose))
    {
        views.push(view);
        x = view.input(0)?;
    }
    let layer = Layer::writing(x)?;
    let mut patch = Patch::at(node);
    let mut scale = match factor.number() {
        Some(number) => patch.scalar(layer.work_type(), number),
        None => layer.per_channel(&mut patch, factor, x)?,
    };
    if let Some(reason) = layer.obstacle(x, true) {
        // Gates such as GELU scale a value that they also read unscaled; nothing is lost there.
        return decline(reason).filter(|_| x.is_read_once() || factor.number().is_none());
    }
    let is_extreme = |number: f64| !HALF_PRECISION_FACTORS.contains(&number.abs());
    if x.dtype() == Some(DType::F16) && factor.shows(is_extreme) {
        return decline("its factor could take the weights out of the range of float16");
    }
    if node.op == Op::Div {
        scale = patch.op(Op::Reciprocal, &[scale]);
    }
    let scaled = layer.rebuild(&mut patch, Some(scale), None)?;
    let result = views.iter().rev().fold(scaled, |x, &view| patch.with_operand(view, 0, x));
    patch.finish(result)
}

fn fold_bias(node: NodeRef) -> Outcome {
    let (x, term) = variable_and_constant(node)?;
    let layer = Layer::writing(x)?;
    require(layer.adder.is_some() || !matches!(layer.node.op, Op::MatMul | Op::RMSNormalization))?;
    let mut patch = Patch::at(node);
    let mut shift = layer.per_channel(&mut patch, term, x)?;
    if let Some(reason) = layer.obstacle(x, false) {
        return decline(reason);
    }
    if node.op == Op::Sub {
        shift = patch.op(Op::Neg, &[shift]);
    }
    let result = layer.rebuild(&mut patch, None, Some(shift))?;
    patch.finish(result)
}
