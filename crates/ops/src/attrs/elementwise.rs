//! Elementwise operators, activations and random tensors.

use tensorscope_graph::DType;

use super::read::{AttrOrInput, Attribute, choices, views};
use crate::error::{Result, invalid};

// A recurrent or fused operator that names one of these functions has the same defaults.
pub(crate) const LEAKY_RELU_ALPHA: f32 = 0.01;
pub(crate) const THRESHOLDED_RELU_ALPHA: f32 = 1.0;
pub(crate) const ELU_ALPHA: f32 = 1.0;
pub(crate) const HARD_SIGMOID_ALPHA: f32 = 0.2;
pub(crate) const HARD_SIGMOID_BETA: f32 = 0.5;

views! {
    /// A binary operator before opset 7.
    LegacyBroadcast {
        axis: Option<i64> = optional();
        broadcast: bool = or(false);
    }

    BitShift {}

    Mod {
        fmod: bool = or(false);
    }

    IsInf {
        detect_negative: bool = or(true);
        detect_positive: bool = or(true);
    }

    Clip {
        /// If omitted, there is no lower bound.
        min: AttrOrInput<f32> = or_input(1);
        /// If omitted, there is no upper bound.
        max: AttrOrInput<f32> = or_input(2);
    }

    /// Cast, BitCast, and CastLike, which has no `to`.
    Cast {
        to: Result<DType> = required_dtype();
        saturate: bool = or(true);
    }

    /// LeakyRelu and QLinearLeakyRelu.
    LeakyRelu {
        alpha: f32 = or(LEAKY_RELU_ALPHA);
    }

    ThresholdedRelu {
        alpha: f32 = or(THRESHOLDED_RELU_ALPHA);
    }

    /// Elu and Celu.
    Elu {
        alpha: f32 = or(ELU_ALPHA);
    }

    Selu {
        alpha: f32 = or(1.673_263_2);
        gamma: f32 = or(1.050_701);
    }

    HardSigmoid {
        alpha: f32 = or(HARD_SIGMOID_ALPHA);
        beta: f32 = or(HARD_SIGMOID_BETA);
    }

    /// Swish and SwiGLU.
    Swish {
        alpha: f32 = or(1.0);
    }

    /// Gelu and GeGLU.
    Gelu {
        approximate: GeluApproximation = or(GeluApproximation::None);
    }

    QuickGelu {
        alpha: f32 = or(1.702);
    }

    Shrink {
        bias: f32 = or(0.0);
        lambd: f32 = or(0.5);
    }

    /// RandomUniform, RandomNormal, their `Like` forms, and Bernoulli.
    Random {
        /// `None` is the input's type, or `float32` where there is no input.
        dtype: Result<Option<DType>> = dtype();
        seed: Option<f32> = optional();
        shape: Result<&'a [i64]> = required();
        low: f32 = or(0.0);
        high: f32 = or(1.0);
        mean: f32 = or(0.0);
        scale: f32 = or(1.0);
    }

    /// Its seed is read through [`Random`].
    Multinomial {
        dtype: Result<DType> = dtype_or(DType::I32);
        sample_size: Result<i64> = positive_or(1);
    }
}

choices! {
    ShiftDirection { Left = "LEFT", Right = "RIGHT", }
    GeluApproximation { None = "none", Tanh = "tanh", }
}

impl LegacyBroadcast<'_> {
    /// The axis of the first operand that the second starts at. `None` aligns their ends.
    pub fn first_axis(self) -> Option<i64> {
        if self.0.opset < 7 && self.broadcast() { self.axis() } else { None }
    }
}

impl BitShift<'_> {
    pub fn direction(self) -> Result<ShiftDirection> {
        let direction = Attribute::new(self.0, "direction");
        direction.optional().ok_or_else(|| {
            invalid(format!("'direction' must be LEFT or RIGHT, but is '{}'", direction.or("")))
        })
    }
}
