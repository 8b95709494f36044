use tensorscope_formats::einsum::from_equation;

use crate::support::*;

#[test]
fn a_file_is_one_node_with_its_equation_as_written() {
    let graph = open(r#"{"shapes": [[1, 2], [2, 2]], "equation": "α☃,☃ψ->αψ"}"#);
    assert_eq!(graph.body.nodes.len(), 1);
    assert_eq!(graph.body.nodes[0].attrs.text("equation"), Some("α☃,☃ψ->αψ"));
    let inputs = [floats(&[1, 2], &[1.0, 2.0]), floats(&[2, 2], &[3.0, 4.0, 5.0, 6.0])];
    assert_computes(&graph, &inputs, &[13.0, 16.0]);
    assert_refused(r#"{"equation": "ab,bc", "shapes": [[2, 3]]}"#, "2 operands, but 1 shapes");
    assert_refused(r#"{"equation": "a", "shapes": [[-2]]}"#, "not negative");
}

#[test]
fn an_export_has_only_the_labels_that_onnx_allows() {
    for (equation, expected) in
        [("ψα,α1", "cb,ba"), ("...b,bα->...α", "...a,ab->...b"), ("zB,Bc", "zB,Bc")]
    {
        let exported = open(written(&from_equation(equation).unwrap()));
        assert_eq!(exported.body.nodes[0].attrs.text("equation"), Some(expected));
    }
}

#[test]
fn a_typed_equation_has_editable_extents() {
    let result = |equation| shape(&from_equation(equation).unwrap(), "result");
    assert_eq!(result(" \"kj, ji\" "), "[i, k]");
    assert_eq!(result("...qd,...kd -> ...qk"), "[batch, q, k]");
    assert_eq!(result("1+,+β→1β"), "[label_1, β]");
    let sizes = from_equation("...ab,b").unwrap().suggested_sizes;
    assert_eq!(format!("{sizes:?}"), r#"{"a": 100, "b": 100, "batch": 1}"#);
    for equation in ["", "->a", "a..b", "a->b->c"] {
        assert!(from_equation(equation).is_err(), "{equation}");
    }
}
