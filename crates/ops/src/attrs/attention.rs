//! Attention, rotary embeddings and recurrent layers.

use super::read::{Attribute, choices, views};
use crate::error::Result;

/// The name of [`Attention::keeps_masked_rows`].
pub const KEEPS_MASKED_ROWS: &str = "tensorscope_keeps_masked_rows";

views! {
    /// How every kind of attention turns the product of a query and a key into a score.
    AttentionScores {
        /// `None` is one over the square root of the head size.
        scale: Option<f32> = if_not_zero();
        /// Zero means no cap.
        softcap: f32 = or(0.0);
    }

    /// ONNX's own Attention.
    Attention {
        is_causal: bool = or(false);
        /// Required only where the operands have rank 3.
        q_num_heads: Result<i64> = positive();
        /// Required only where the operands have rank 3.
        kv_num_heads: Result<i64> = positive();
        left_window_size: Option<i64> = if_at_least(0);
        right_window_size: Option<i64> = if_at_least(0);
        qk_matmul_output_mode: i64 = or(0);
    }

    /// ONNX Runtime's Attention, QAttention and MultiHeadAttention.
    MultiHeadAttention {
        do_rotary: bool = or(false);
        mask_filter_value: f32 = or(-10_000.0);
        num_heads: Result<i64> = positive();
        past_present_share_buffer: bool = or(false);
        /// If empty, three equal parts.
        qkv_hidden_sizes: &'a [i64] = or_empty();
        unidirectional: bool = or(false);
    }

    GroupQueryAttention {
        causal: bool = or(true);
        do_rotary: bool = or(false);
        num_heads: Result<i64> = positive();
        kv_num_heads: Result<i64> = positive();
        local_window_size: Option<i64> = if_at_least(0);
        /// `None` is `qk_norm_epsilon`.
        q_norm_epsilon: Option<f32> = optional();
        /// `None` is `qk_norm_epsilon`.
        k_norm_epsilon: Option<f32> = optional();
        qk_norm_epsilon: f32 = or(1e-6);
        rotary_interleaved: bool = or(false);
        sliding_window_cache: bool = or(false);
        /// Only 1 turns it on.
        smooth_softmax: i64 = or(0);
    }

    /// RotaryEmbedding of either domain.
    RotaryEmbedding {
        interleaved: bool = or(false);
        num_heads: Option<i64> = if_at_least(1);
        /// `None` is twice the width of the table of cosines.
        rotary_embedding_dim: Option<i64> = if_at_least(1);
    }

    LinearAttention {
        q_num_heads: Result<i64> = positive();
        kv_num_heads: Result<i64> = positive();
        /// `None` is `kv_num_heads`.
        v_num_heads: Option<i64> = if_at_least(1);
        /// `None` is one over the square root of the key size.
        scale: Option<f32> = if_not_zero();
        update_rule: &'a str = or("gated_delta");
    }

    CausalConvWithState {
        /// Anything but `none` is Swish.
        activation: &'a str = or("none");
        dilation: Result<i64> = positive_or(1);
    }

    /// RNN, GRU, LSTM and DynamicQuantizeLSTM.
    Recurrent {
        /// If empty, the cell's own functions.
        activations: &'a [String] = or_empty();
        activation_alpha: &'a [f32] = or_empty();
        activation_beta: &'a [f32] = or_empty();
        clip: Option<f32> = optional();
        /// `None` leaves it to the shape of the recurrence weights.
        hidden_size: Option<i64> = optional();
        batch_first "layout": bool = or(false);
        /// GRU only.
        linear_before_reset: bool = or(false);
        /// LSTM only.
        input_forget: bool = or(false);
    }
}

choices! {
    Direction { Forward = "forward", Reverse = "reverse", Bidirectional = "bidirectional", }
}

impl Attention<'_> {
    /// Our own flag, which is never exported. A query whose keys are all masked then gives NaN, as
    /// a plain softmax does, which saves the launch that finds such queries.
    pub fn keeps_masked_rows(self) -> bool {
        Attribute::new(self.0, KEEPS_MASKED_ROWS).or(false)
    }
}

impl LinearAttention<'_> {
    /// Whether the state decays at each step.
    pub fn is_gated(self) -> bool {
        self.update_rule().contains("gated")
    }

    /// Whether each step writes only what the state does not already recall.
    pub fn has_delta_rule(self) -> bool {
        self.update_rule().contains("delta")
    }
}

impl Recurrent<'_> {
    /// An unknown word is read as `reverse`.
    pub fn direction(self) -> Direction {
        let direction = Attribute::new(self.0, "direction");
        let is_given = direction.optional::<&str>().is_some();
        direction.or(if is_given { Direction::Reverse } else { Direction::Forward })
    }
}
