//! Operators that make, reshape, move or pick elements.

use tensorscope_graph::{Attr, DType, Node, Op};

use super::read::{AttrOrInput, choices, views};
use super::{ArgExtreme, LayerNormalization, Softmax, TopK};
use crate::error::{OpError, Result, invalid, unsupported};
use crate::lowering::{normalize_axes, normalize_axis};

views! {
    Constant {
        /// `None` if the value is given in another form, which [`Constant::any_value`] has.
        value: Option<&'a tensorscope_graph::Constant> = optional();
    }

    ConstantOfShape {
        /// `None` is a `float32` zero.
        value: Option<&'a tensorscope_graph::Constant> = optional();
    }

    EyeLike {
        /// `None` is the input's type.
        dtype: Result<Option<DType>> = dtype();
        k: i64 = or(0);
    }

    Shape {
        start: i64 = or(0);
        /// `None` is the rank.
        end: Option<i64> = optional();
    }

    Reshape {
        shape: AttrOrInput<&'a [i64]> = or_input(1);
        allowzero: bool = or(false);
    }

    Flatten {
        axis: i64 = or(1);
    }

    /// Squeeze and Unsqueeze.
    Squeeze {
        axes: AttrOrInput<&'a [i64]> = or_input(1);
    }

    Transpose {
        /// `None` reverses the axes.
        perm: Option<&'a [i64]> = optional();
    }

    /// DepthToSpace and SpaceToDepth.
    DepthToSpace {
        blocksize: Result<i64> = positive();
        mode: BlockOrder = or(BlockOrder::DepthColumnRow);
    }

    Trilu {
        upper: bool = or(true);
    }

    Concat {
        /// Required since opset 4. This is the default of opset 1.
        axis: i64 = or(1);
    }

    Split {
        axis: i64 = or(0);
        split: AttrOrInput<&'a [i64]> = or_input(1);
    }

    Slice {
        starts: AttrOrInput<&'a [i64]> = or_input(1);
        ends: AttrOrInput<&'a [i64]> = or_input(2);
        /// If omitted, the leading axes.
        axes: AttrOrInput<&'a [i64]> = or_input(3);
        /// If omitted, ones.
        steps: AttrOrInput<&'a [i64]> = or_input(4);
    }

    Pad {
        mode: Result<PadMode> = known_or(PadMode::Constant, unknown_pad_mode);
        pads: AttrOrInput<&'a [i64]> = or_input(1);
        /// If omitted, zero.
        value: AttrOrInput<f32> = or_input(2);
        /// If omitted, every axis.
        axes: AttrOrInput<&'a [i64]> = or_input(3);
    }

    CenterCropPad {
        /// If empty, every axis.
        axes: &'a [i64] = or_empty();
    }

    /// Gather and GatherElements.
    Gather {
        axis: i64 = or(0);
    }

    GatherND {
        batch_dims: i64 = or(0);
    }

    /// Scatter, ScatterElements and ScatterND, which has no axis.
    Scatter {
        axis: i64 = or(0);
        reduction: Result<ScatterReduction> = known_or(ScatterReduction::None, unknown_reduction);
    }

    TensorScatter {
        axis: i64 = or(-2);
        mode: CacheMode = or(CacheMode::Linear);
    }

    OneHot {
        axis: i64 = or(-1);
    }

    ReverseSequence {
        batch_axis: i64 = or(1);
        time_axis: i64 = or(0);
    }

    ConcatFromSequence {
        axis: Result<i64> = required();
        new_axis: bool = or(false);
    }

    SplitToSequence {
        axis: i64 = or(0);
        keepdims: bool = or(true);
    }

    TfIdfVectorizer {
        ngram_indexes: Result<&'a [i64]> = required();
    }
}

choices! {
    /// How the channel axis is divided, from the slowest index to the fastest.
    BlockOrder { DepthColumnRow = "DCR", ColumnRowDepth = "CRD", }
    PadMode { Constant = "constant", Edge = "edge", Reflect = "reflect", Wrap = "wrap", }
    ScatterReduction { None = "none", Add = "add", Mul = "mul", Min = "min", Max = "max", }
    CacheMode { Linear = "linear", Circular = "circular", }
}

fn unknown_pad_mode(word: &str) -> OpError {
    invalid(format!("'{word}' is no padding mode"))
}

fn unknown_reduction(word: &str) -> OpError {
    unsupported(format!("the reduction '{word}' is not supported"))
}

impl<'a> Constant<'a> {
    /// The node's one attribute: `value`, `value_int`, `value_floats` or the like.
    pub fn any_value(self) -> Result<&'a Attr> {
        let (_, value) = self.0.attrs.iter().next().ok_or(OpError::MissingAttribute("value"))?;
        Ok(value)
    }
}

impl Transpose<'_> {
    /// The input axis that each output axis is. It may be shorter than `rank` in an invalid node.
    pub fn permutation(self, rank: usize) -> Result<Vec<usize>> {
        match self.perm() {
            Some(perm) => normalize_axes(perm, rank),
            None => Ok((0..rank).rev().collect()),
        }
    }
}

/// The `axis` of whichever of the common operators the node is, counted from the front of a first
/// operand of `rank`. `None` if it is out of range, or if the operator is another.
pub fn axis_of(node: &Node, rank: usize) -> Option<usize> {
    let axis = match node.op {
        Op::Softmax | Op::LogSoftmax | Op::Hardmax => return Softmax::of(node).axis_in(rank).ok(),
        Op::Concat => Concat::of(node).axis(),
        Op::Split => Split::of(node).axis(),
        Op::Flatten => Flatten::of(node).axis(),
        Op::Gather | Op::GatherElements => Gather::of(node).axis(),
        Op::Scatter | Op::ScatterElements => Scatter::of(node).axis(),
        Op::ArgMax | Op::ArgMin => ArgExtreme::of(node).axis(),
        Op::TopK => TopK::of(node).axis(),
        Op::LayerNormalization | Op::RMSNormalization | Op::SimplifiedLayerNormalization => {
            LayerNormalization::of(node).axis()
        }
        _ => return None,
    };
    normalize_axis(axis, rank).ok()
}
