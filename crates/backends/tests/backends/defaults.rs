//! The defaults of the attribute views against those of the operator schemas, which `refresh.py`
//! takes from ONNX and ONNX Runtime. A table names attributes as text and so reads the schemas'
//! defaults, while everything else reads the views.

use std::ops::RangeInclusive;

use serde_json::{Value as Json, json};
use tensorscope_graph::{Node, ONNX_DOMAIN, Op};
use tensorscope_ops::attrs;

const SCHEMAS: &str = include_str!("../../tables/schemas.json");
const ONNX_OPSETS: RangeInclusive<u32> = 7..=29;

/// Pairs each attribute's name with what the view's method gives, as a schema would write it.
macro_rules! read {
    ($view:expr, $($name:literal = $($method:ident).+),+) => {
        vec![$(($name, json!($view$(.$method())+))),+]
    };
}

/// What the views say of a node, or nothing for an operator that is not compared.
fn viewed(node: &Node) -> Vec<(&'static str, Json)> {
    use Op::*;
    match node.op {
        Conv | ConvInteger | ConvTranspose | DeformConv | FusedConv | QLinearConv => {
            read!(attrs::Conv::of(node), "group" = group.unwrap)
        }
        Gemm | FusedGemm => read!(
            attrs::Gemm::of(node),
            "alpha" = alpha,
            "beta" = beta,
            "transA" = trans_a,
            "transB" = trans_b
        ),
        MaxPool => read!(attrs::Window::of(node), "ceil_mode" = ceil_mode),
        AveragePool => read!(attrs::AveragePool::of(node), "count_include_pad" = count_include_pad),
        BatchNormalization => read!(
            attrs::BatchNormalization::of(node),
            "epsilon" = epsilon,
            "momentum" = momentum,
            "spatial" = spatial,
            "training_mode" = training_mode
        ),
        LayerNormalization | RMSNormalization | SimplifiedLayerNormalization => {
            read!(attrs::LayerNormalization::of(node), "axis" = axis, "epsilon" = epsilon)
        }
        SkipLayerNormalization | SkipSimplifiedLayerNormalization | EmbedLayerNormalization => {
            read!(attrs::SkipLayerNormalization::of(node), "epsilon" = epsilon)
        }
        InstanceNormalization => read!(attrs::InstanceNormalization::of(node), "epsilon" = epsilon),
        GroupNormalization => read!(attrs::GroupNormalization::of(node), "epsilon" = epsilon),
        LRN => read!(
            attrs::LocalResponseNormalization::of(node),
            "alpha" = alpha,
            "beta" = beta,
            "bias" = bias
        ),
        Softmax | LogSoftmax | Hardmax => read!(attrs::Softmax::of(node), "axis" = axis),
        ReduceSum | ReduceMean | ReduceMax | ReduceMin | ReduceProd | ReduceL2 => {
            read!(
                attrs::Reduce::of(node),
                "keepdims" = keepdims,
                "noop_with_empty_axes" = noop_with_empty_axes
            )
        }
        ArgMax | ArgMin => read!(
            attrs::ArgExtreme::of(node),
            "axis" = axis,
            "keepdims" = keepdims,
            "select_last_index" = select_last_index
        ),
        TopK => read!(attrs::TopK::of(node), "axis" = axis, "largest" = largest),
        LeakyRelu | QLinearLeakyRelu => read!(attrs::LeakyRelu::of(node), "alpha" = alpha),
        Elu | Celu => read!(attrs::Elu::of(node), "alpha" = alpha),
        Selu => read!(attrs::Selu::of(node), "alpha" = alpha, "gamma" = gamma),
        HardSigmoid => read!(attrs::HardSigmoid::of(node), "alpha" = alpha, "beta" = beta),
        Gelu => read!(attrs::Gelu::of(node), "approximate" = approximate.name),
        Cast => read!(attrs::Cast::of(node), "saturate" = saturate),
        Reshape => read!(attrs::Reshape::of(node), "allowzero" = allowzero),
        Flatten => read!(attrs::Flatten::of(node), "axis" = axis),
        Split => read!(attrs::Split::of(node), "axis" = axis),
        Gather | GatherElements => read!(attrs::Gather::of(node), "axis" = axis),
        ScatterElements => {
            read!(attrs::Scatter::of(node), "axis" = axis, "reduction" = reduction.unwrap.name)
        }
        OneHot => read!(attrs::OneHot::of(node), "axis" = axis),
        Pad => read!(attrs::Pad::of(node), "mode" = mode.unwrap.name),
        DepthToSpace => read!(attrs::DepthToSpace::of(node), "mode" = mode.name),
        Trilu => read!(attrs::Trilu::of(node), "upper" = upper),
        // Opset 10 has only a mode.
        Resize if node.opset > 10 => read!(
            attrs::Resize::of(node),
            "mode" = mode.unwrap.name,
            "nearest_mode" = nearest_mode.unwrap.name,
            "coordinate_transformation_mode" = coordinate_transformation_mode.name,
            "cubic_coeff_a" = cubic_coeff_a,
            "exclude_outside" = exclude_outside,
            "antialias" = antialias,
            "keep_aspect_ratio_policy" = keep_aspect_ratio_policy.name
        ),
        RoiAlign => read!(
            attrs::RoiAlign::of(node),
            "mode" = mode.name,
            "spatial_scale" = spatial_scale,
            "sampling_ratio" = sampling_ratio,
            "coordinate_transformation_mode" = coordinate_transformation_mode.name
        ),
        QuantizeLinear | DequantizeLinear => {
            read!(attrs::Quantize::of(node), "axis" = axis, "block_size" = block_size)
        }
        MatMulNBits => read!(attrs::MatMulNBits::of(node), "bits" = bits),
        RNN | GRU | LSTM => {
            read!(attrs::Recurrent::of(node), "direction" = direction.name, "layout" = batch_first)
        }
        Attention => read!(
            attrs::Attention::of(node),
            "is_causal" = is_causal,
            "qk_matmul_output_mode" = qk_matmul_output_mode
        ),
        DFT => {
            read!(attrs::Dft::of(node), "axis" = axis, "inverse" = inverse, "onesided" = onesided)
        }
        STFT => read!(attrs::Stft::of(node), "onesided" = onesided),
        _ => Vec::new(),
    }
}

/// Every version of an operator's schema, oldest first.
fn history(op: Op) -> Vec<Json> {
    let start = format!("[\"{}::{}\",", op.domain(), op.name());
    let row = SCHEMAS.lines().find_map(|line| line.strip_prefix(&start));
    let Some(row) = row else { return Vec::new() };
    serde_json::Deserializer::from_str(row).into_iter().next().unwrap().unwrap()
}

/// A schema writes a flag as an integer, and a float with more digits than `f32` has.
fn agree(view: &Json, schema: &Json) -> bool {
    match view {
        Json::Bool(flag) => *schema == i64::from(*flag),
        Json::Number(_) => view.as_f64().map(|x| x as f32) == schema.as_f64().map(|x| x as f32),
        _ => view == schema,
    }
}

#[test]
fn the_views_have_the_defaults_of_the_schemas_at_every_opset() {
    let mut faults = Vec::new();
    for &op in Op::NAMED {
        let history = history(op);
        let opsets = if op.domain() == ONNX_DOMAIN { ONNX_OPSETS } else { 1..=1 };
        for opset in opsets {
            let is_in_force = |schema: &&Json| schema["since"].as_u64().unwrap() <= opset.into();
            let schema = history.iter().rfind(is_in_force);
            for (name, value) in viewed(&Node::new(op, opset, &[], &[])) {
                // An attribute may be missing from this version, but not from all of them.
                if history.iter().all(|schema| schema["defaults"].get(name).is_none()) {
                    faults.push(format!("no schema of {op:?} has a default for {name}"));
                }
                let expected = schema.and_then(|schema| schema["defaults"].get(name));
                if let Some(expected) = expected.filter(|expected| !agree(&value, expected)) {
                    faults.push(format!("{op:?} {opset}: {name} is {value}, not {expected}"));
                }
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
