//! How views treat attributes that are absent, mistyped or invalid. Their defaults are compared
//! with the operator schemas in the tests of `tensorscope-backends`, which holds the schemas.

use tensorscope_graph::{Attr, Node, Op};

use crate::OpError;
use crate::attrs::{self, PadMode, SampleMode};

fn node(op: Op, opset: u32, name: &str, value: impl Into<Attr>) -> Node {
    let mut node = Node::new(op, opset, &[], &[]);
    node.attrs.set(name, value);
    node
}

fn message<T: std::fmt::Debug>(result: Result<T, OpError>) -> String {
    result.unwrap_err().to_string()
}

#[test]
fn an_attribute_of_the_wrong_type_counts_as_absent() {
    assert_eq!(attrs::Gemm::of(&node(Op::Gemm, 13, "alpha", 2.0)).alpha(), 2.0);
    assert_eq!(attrs::Gemm::of(&node(Op::Gemm, 13, "alpha", 2)).alpha(), 1.0);
    let cast = node(Op::Cast, 13, "to", "float");
    assert_eq!(attrs::Cast::of(&cast).to(), Err(OpError::MissingAttribute("to")));
}

#[test]
fn an_invalid_value_is_named() {
    let conv = node(Op::Conv, 11, "group", 0);
    assert_eq!(message(attrs::Conv::of(&conv).group()), "'group' must be positive, but is 0");
    let conv = node(Op::Conv, 11, "strides", vec![2i64]);
    assert_eq!(
        message(attrs::Window::of(&conv).lists(2)),
        "'strides' must be 2 values of 1 or more, but is [2]"
    );
    let cast = node(Op::Cast, 13, "to", 999);
    assert_eq!(message(attrs::Cast::of(&cast).to()), "element type 999 is not known");
}

#[test]
fn a_word_is_read_in_any_spelling_or_refused() {
    let sample = node(Op::GridSample, 16, "mode", "bicubic");
    assert_eq!(attrs::GridSample::of(&sample).mode(), SampleMode::Cubic);
    assert_eq!(attrs::Pad::of(&node(Op::Pad, 19, "mode", "wrap")).mode(), Ok(PadMode::Wrap));
    let pad = node(Op::Pad, 19, "mode", "mirror");
    assert_eq!(message(attrs::Pad::of(&pad).mode()), "'mirror' is no padding mode");
    let scatter = node(Op::ScatterND, 18, "reduction", "mean");
    assert!(matches!(attrs::Scatter::of(&scatter).reduction(), Err(OpError::Unsupported(_))));
}

#[test]
fn an_early_softmax_of_a_vector_defaults_to_its_only_axis() {
    let plain = Node::new(Op::Softmax, 11, &[], &[]);
    assert_eq!(attrs::Softmax::of(&plain).axis_in(1), Ok(0));
    assert_eq!(attrs::Softmax::of(&plain).axis_in(3), Ok(1));
    let explicit = node(Op::Softmax, 11, "axis", 1);
    assert!(attrs::Softmax::of(&explicit).axis_in(1).is_err());
}
