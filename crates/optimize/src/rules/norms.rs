//! LayerNorm and RMSNorm, written out in elementary operators.

use super::algebra::inverse_of;
use super::prelude::*;

pub(super) const RULES: &[Rule] = &[
    Rule {
        name: "recognize-layer-norm",
        pass: Pass::Fusion,
        summary: "Turns a layer normalization that is written out into LayerNormalization.",
        targets: EXPORT_AND_KERNELS,
        stage: Stage::Recognize,
        roots: &[Op::Div, Op::Mul, Op::Add],
        apply: |node| match node.op {
            Op::Add => tensorflow_form(node)?.replace(node),
            _ => quotient_form(node).filter(|norm| norm.is_centered)?.replace(node),
        },
    },
    Rule {
        name: "recognize-rms-norm",
        pass: Pass::Fusion,
        summary: "Turns an RMS normalization that is written out into RMSNormalization.",
        targets: EXPORT_AND_KERNELS,
        stage: Stage::Recognize,
        roots: &[Op::Div, Op::Mul],
        apply: |node| quotient_form(node).filter(|norm| !norm.is_centered)?.replace(node),
    },
];

/// The operand and the sorted axes of a mean that keeps its axes.
fn mean_of(value: ValueRef) -> Option<(ValueRef, Vec<usize>)> {
    let node = value.producer()?;
    let x = node.input(0)?;
    let mut axes = match node.op {
        Op::ReduceMean => normalize_axes(&node.list("axes", 1)?, x.rank()?)?,
        Op::GlobalAveragePool => (2..x.rank()?).collect(),
        _ => return None,
    };
    axes.sort_unstable();
    (value.rank() == x.rank() && !axes.is_empty()).then_some((x, axes))
}

/// The `x` of `x ^ exponent`.
fn base_of(value: ValueRef, exponent: f64) -> Option<ValueRef> {
    let (a, b) = value.producer()?.pair()?;
    let is_power = value.made_by(Op::Pow).is_some() && b.number() == Some(exponent);
    (is_power || exponent == 2.0 && a == b && value.made_by(Op::Mul).is_some()).then_some(a)
}

/// `mean(x ^ 2) + epsilon`.
struct Variance<'a> {
    x: ValueRef<'a>,
    axes: Vec<usize>,
    epsilon: f64,
}

impl<'a> Variance<'a> {
    fn of(value: ValueRef<'a>) -> Option<Variance<'a>> {
        let with_epsilon =
            |add: NodeRef<'a>| add.either(|mean, epsilon| Some((mean, epsilon.number()?)));
        let (mean, epsilon) = value.made_by(Op::Add).map_or(Some((value, 0.0)), with_epsilon)?;
        Variance::plain(mean, epsilon).or_else(|| Variance::corrected(mean, epsilon))
    }

    fn plain(mean: ValueRef<'a>, epsilon: f64) -> Option<Variance<'a>> {
        let (squares, axes) = mean_of(mean)?;
        Some(Variance { x: base_of(squares, 2.0)?, axes, epsilon })
    }

    /// `max(mean(x ^ 2) - mean(x) ^ 2, 0)` of a centered `x`, as Keras writes it. The second mean
    /// holds only the rounding error of centering.
    fn corrected(value: ValueRef<'a>, epsilon: f64) -> Option<Variance<'a>> {
        let clamped = |x, low: ValueRef| (low.number() == Some(0.0)).then_some(x);
        let difference =
            value.made_by(Op::Max).filter(|max| max.inputs.len() == 2)?.either(clamped)?;
        let (mean, correction) = difference.made_by(Op::Sub)?.pair()?;
        let variance = Variance::plain(mean, epsilon)?;
        variance.centering()?;
        let is_of_x = mean_of(base_of(correction, 2.0)?)? == (variance.x, variance.axes.clone());
        is_of_x.then_some(variance)
    }

    fn under_root(value: ValueRef<'a>) -> Option<Variance<'a>> {
        Variance::of(value.made_by(Op::Sqrt).map_or(base_of(value, 0.5), |root| root.input(0))?)
    }

    fn under_inverse_root(value: ValueRef<'a>) -> Option<Variance<'a>> {
        match inverse_of(value) {
            Some(root) => Variance::under_root(root),
            None => Variance::of(base_of(value, -0.5)?),
        }
    }

    /// `rsqrt(variance)`, and the scale that it is multiplied by, if any.
    fn in_factor(value: ValueRef<'a>) -> Option<(Variance<'a>, Option<ValueRef<'a>>)> {
        let scaled = |root, scale| Some((Variance::under_inverse_root(root)?, Some(scale)));
        match Variance::under_inverse_root(value) {
            Some(variance) => Some((variance, None)),
            None => value.made_by(Op::Mul)?.either(scaled),
        }
    }

    /// The `y` and the mean, if its `x` is `y - mean(y)`.
    fn centering(&self) -> Option<(ValueRef<'a>, ValueRef<'a>)> {
        let (y, mean) = self.x.made_by(Op::Sub)?.pair()?;
        (mean_of(mean)? == (y, self.axes.clone())).then_some((y, mean))
    }
}

struct Norm<'a> {
    x: ValueRef<'a>,
    variance: Variance<'a>,
    is_centered: bool,
    scale: Option<ValueRef<'a>>,
    bias: Option<ValueRef<'a>>,
    result: ValueRef<'a>,
}

/// `x / sqrt(variance)` or `x * rsqrt(variance)`, as both PyTorch exporters write it. Keras scales
/// the factor in place of the result.
fn quotient_form(node: NodeRef) -> Option<Norm> {
    let (variance, scale) = match node.op {
        Op::Div => {
            (Variance::under_root(node.input(1)?).filter(|v| Some(v.x) == node.input(0))?, None)
        }
        _ => node.either(|x, factor| Variance::in_factor(factor).filter(|(v, _)| v.x == x))?,
    };
    let centered = variance.centering().map(|(x, _)| x);
    let (x, is_centered) = (centered.unwrap_or(variance.x), centered.is_some());
    let mut norm = Norm { x, variance, is_centered, scale, bias: None, result: node.output(0)? };
    match scale {
        Some(scale) => require(norm.spans_axes(scale))?,
        None => {
            norm.absorb_casts();
            norm.scale = norm.absorb_operand(Op::Mul);
        }
    }
    norm.bias = if is_centered { norm.absorb_operand(Op::Add) } else { None };
    Some(norm)
}

/// `x * k + (bias - mean * k)` with `k = rsqrt(variance) * scale`, as tf2onnx writes it.
fn tensorflow_form(node: NodeRef) -> Option<Norm> {
    let result = node.output(0)?;
    node.either(|stretched, offset| {
        let (bias, shifted) = offset.made_by(Op::Sub)?.pair()?;
        stretched.made_by(Op::Mul)?.either(|x, k| {
            let (variance, scale) = Variance::in_factor(k)?;
            let (y, mean) = variance.centering()?;
            shifted.made_by(Op::Mul)?.either(|a, b| require(a == mean && b == k && y == x))?;
            let norm = Norm { x, variance, is_centered: true, scale, bias: Some(bias), result };
            (scale.iter().chain([&bias]).all(|&operand| norm.spans_axes(operand))).then_some(norm)
        })
    })
}

impl<'a> Norm<'a> {
    fn normalized_shape(&self) -> Option<&'a [Dim]> {
        self.x.shape()?.get(self.variance.axes[0]..)
    }

    /// Whether `operand` has one element for each of the normalized ones.
    fn spans_axes(&self, operand: ValueRef) -> bool {
        let (Some(shape), Some(normalized)) = (operand.shape(), self.normalized_shape()) else {
            return false;
        };
        let leading = shape.strip_suffix(normalized).filter(|_| operand.rank() <= self.x.rank());
        leading.is_some_and(|leading| leading.iter().all(|size| *size == 1))
    }

    /// The operators compute in single precision by themselves.
    fn absorb_casts(&mut self) -> Option<()> {
        let narrow = self.x.made_by(Op::Cast)?.input(0)?;
        let narrowed = self.result.sole_reader().filter(|cast| cast.op == Op::Cast)?.output(0)?;
        require(narrow.dtype() == Some(DType::F16) && narrowed.dtype() == narrow.dtype())?;
        require(self.x.is_float())?;
        (self.x, self.result) = (narrow, narrowed);
        Some(())
    }

    /// The other operand of the `op` after the result, which the result then includes.
    fn absorb_operand(&mut self, op: Op) -> Option<ValueRef<'a>> {
        let reader = self.result.sole_reader().filter(|reader| reader.op == op)?;
        let operand = reader.either(|x, other| (x == self.result).then_some(other))?;
        self.result = reader.output(0).filter(|_| self.spans_axes(operand))?;
        Some(operand)
    }

    fn replace(&self, root: NodeRef) -> Outcome {
        let (op, since) = if self.is_centered {
            (Op::LayerNormalization, 17)
        } else {
            (Op::RMSNormalization, 23)
        };
        let (axes, dtype) = (&self.variance.axes, self.x.dtype()?);
        let is_empty = self.normalized_shape()?.contains(&Dim::ZERO);
        require(!is_empty || !root.quirks().refuses_empty_normalization)?;
        if let Some(reason) = root.refusal(op, since) {
            return decline(reason);
        }
        if !axes.iter().copied().eq(axes[0]..self.x.rank()?) {
            return decline("it normalizes over other axes than the last ones");
        }
        if !matches!(dtype, DType::F32 | DType::F16) {
            return decline(format!("{op:?} would not keep the precision of {dtype} everywhere"));
        }
        let (mut patch, shape) = (Patch::at(root), self.normalized_shape()?);
        let mut fitted = |operand: ValueRef| patch.reshape_to(operand.id, operand.shape()?, shape);
        let (scale, bias) = (self.scale.map(&mut fitted), self.bias.map(&mut fitted));
        let scale = scale.unwrap_or_else(|| {
            Some(patch.filled(
                dtype,
                1.0,
                &shape.iter().map(Dim::fixed).collect::<Option<Vec<_>>>()?,
            ))
        });
        let inputs: Vec<_> =
            [Some(self.x.id), scale].into_iter().chain(bias).collect::<Option<_>>()?;
        let attrs = Attrs::default()
            .with("axis", -(axes.len() as i64))
            .with("epsilon", self.variance.epsilon as f32);
        let result = patch.op_since(since, op, &inputs, attrs);
        patch.replace(self.result, result);
        if !patch.shrinks() {
            return decline("its intermediate results have other readers");
        }
        patch.done()
    }
}
