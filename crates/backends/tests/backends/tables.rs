use std::path::Path;

use tensorscope_graph::DType::{F16, F32};
use tensorscope_graph::{Graph, Op};
use tensorscope_report::{Readiness, Settings};

use crate::{chain, conv, only, summary_under, try_check, with_table};

fn conv_relu_round() -> Graph {
    chain(17, F32, "1, 4, 8, 8", |b, x| {
        let y = conv(b, x);
        let active = b.op(Op::Relu, &[y]);
        b.op(Op::Round, &[active])
    })
}

#[test]
fn the_manuals_table_works() {
    let manual = std::fs::read_to_string(
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/backends.md"),
    )
    .unwrap();
    let example = manual.split("```json").nth(1).unwrap().split("```").next().unwrap();
    let summary = summary_under(&conv_relu_round(), &with_table(example));
    assert_eq!(
        (summary.readiness(), summary.refused_nodes(), summary.fused_ops),
        (Readiness::FallsBack, vec![2], 1)
    );
    assert_eq!(summary.validation, None);
}

#[test]
fn a_table_of_fusions_alone_has_no_legality() {
    let table =
        r#"{"backend": "mine", "fusions": [{"name": "tail", "patterns": ["Round(Relu())"]}]}"#;
    let (summaries, remarks) = try_check(&conv_relu_round(), &with_table(table)).unwrap();
    assert_eq!((summaries[0].legality, summaries[0].fused_ops), (None, 1));
    assert_eq!(remarks[0].code, "legality-unavailable");
}

#[test]
fn a_users_table_replaces_a_built_in_one() {
    let settings = with_table(r#"{"backend": "ort-webgpu", "ops": [{"op": "Round"}]}"#);
    assert_eq!(summary_under(&conv_relu_round(), &settings).refused_nodes(), [0, 1]);
}

#[test]
fn an_operator_may_have_an_entry_for_each_version_or_type() {
    let settings = with_table(
        r#"{"backend": "mine", "ops": [
            {"op": "Relu", "opsets": [[6, 13]], "types": ["float32"]},
            {"op": "Relu", "opsets": [[14, null]], "types": ["float16"]},
            {"op": "Relu", "opsets": [[14, null]], "types": ["float32"],
             "constraints": [{"kind": "rank_in", "input": 0, "values": [1]}]}]}"#,
    );
    let reason = |opset, dtype, shape| {
        let graph = chain(opset, dtype, shape, |b, x| b.op(Op::Relu, &[x]));
        summary_under(&graph, &settings).refusals.pop().map(|refusal| refusal.reason)
    };
    assert_eq!(
        [reason(13, F32, "4, 4"), reason(17, F32, "4"), reason(17, F16, "4, 4")],
        [None, None, None]
    );
    assert_eq!(reason(17, F32, "4, 4").unwrap(), "input 0 has rank 2, and must have 1");
    assert_eq!(reason(13, F16, "4").unwrap(), "the backend does not run it on float16");
}

#[test]
fn a_faulty_table_says_what_is_wrong() {
    for (rest, expected) in [
        (r#""title": "x""#, "neither 'ops' nor 'fusions'"),
        (r#""ops": [{"op": "Add", "types": ["flaot32"]}]"#, "'flaot32' is not an element type"),
        (r#""ops": [{"op": "Add", "constraints": [{"kind": "odd"}]}]"#, "unknown variant `odd`"),
        (r#""matching": "kernel_registry", "ops": [{"op": "Add"}]"#, "Add: 'kernels'"),
        (r#""ops": [], "global_rules": {"static_shapes": 1}"#, "must be true, false or a text"),
        (r#""fusions": ["Gelu"]"#, "no fusion 'Gelu'"),
        (r#""fusions": [{"name": "f", "patterns": ["Relu("]}]"#, "an operand is missing"),
        (r#""ops": [], "load_rewrites": "ort""#, "no load rewrites 'ort' among onnxruntime-basic"),
        (r#""ops": [], "load_rewrites": {"rules": ["fold"]}"#, "no pass or rule named 'fold'"),
        (r#""ops": [], "load_rewrites": {"rules": [], "only_at": {"a": []}}"#, "'only_at' has 'a'"),
        (r#""ops": [], "load_rewrites": {"only_at": {"a": ["Ad"]}}"#, "no operator 'Ad'"),
        (r#""ops": [], "load_rewrites": {"limits": {"odd": true}}"#, "unknown field `odd`"),
    ] {
        let settings = with_table(&format!(r#"{{"backend": "mine", {rest}}}"#));
        let error = try_check(&conv_relu_round(), &settings).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn a_misspelt_id_gets_a_suggestion() {
    let error = try_check(&conv_relu_round(), &only("ort-webgup")).unwrap_err().to_string();
    assert!(error.contains("did you mean 'ort-webgpu'"), "{error}");
}

#[test]
#[ignore = "needs TENSORSCOPE_CORPUS"]
fn the_corpus_tables_load_as_they_are_and_agree_with_the_built_in_ones() {
    let corpus = std::env::var_os("TENSORSCOPE_CORPUS").expect("TENSORSCOPE_CORPUS is not set");
    let graph = conv_relu_round();
    let mut compared = 0;
    for built_in in try_check(&graph, &Settings::default()).unwrap().0 {
        let path = Path::new(&corpus).join(format!("backends/{}.json", built_in.backend));
        if let Ok(text) = std::fs::read_to_string(&path) {
            let legality = summary_under(&graph, &with_table(&text)).legality;
            assert_eq!(legality, built_in.legality, "{path:?}");
            compared += 1;
        }
    }
    assert!(compared > 0);
}
