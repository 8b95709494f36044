use serde_json::{Value, json};
use tensorscope_graph::{Graph, Op, Tensor};

use crate::support::*;

/// Each line is `output = Kind op [axes] : inputs`. The last output is the graph's.
pub fn file(lines: &[&str]) -> Value {
    let mut tensors: Vec<String> = Vec::new();
    let mut index = |name: &str| {
        let known = tensors.iter().position(|known| known == name);
        known.unwrap_or_else(|| {
            tensors.push(name.to_owned());
            tensors.len() - 1
        })
    };
    let node = |line: &&str| {
        let (left, inputs) = line.split_once(" : ").unwrap();
        let words: Vec<&str> = left.split(' ').collect();
        let axes: Vec<u32> = words[4..].iter().map(|axis| axis.parse().unwrap()).collect();
        let op = match words[2] {
            "Einsum" => json!({"Einsum": {"spec": words[3]}}),
            "Reduce" => json!({"Reduce": {"op": words[3], "axes": axes}}),
            kind => json!({format!("Elem{kind}"): {"op": words[3]}}),
        };
        let inputs: Vec<usize> = inputs.split(' ').map(&mut index).collect();
        json!({"op": op, "inputs": inputs, "outputs": [index(words[0])]})
    };
    let nodes: Vec<Value> = lines.iter().map(node).collect();
    json!({"tensors": tensors, "inputs": [], "outputs": nodes.last().unwrap()["outputs"], "nodes": nodes})
}

fn graph(lines: &[&str]) -> Graph {
    let graph = open(file(lines).to_string());
    assert_eq!(graph.body.nodes.len(), lines.len());
    graph
}

fn codes(graph: &Graph) -> Vec<&str> {
    graph.notes.iter().map(|note| note.code.trim_start_matches("tensorlogic-")).collect()
}

fn square() -> Tensor {
    floats(&[2, 2], &[1.0, 2.0, 3.0, 4.0])
}

fn pair() -> Tensor {
    floats(&[2], &[10.0, 20.0])
}

#[test]
fn uses_of_a_predicate_are_one_input_with_agreeing_extents() {
    let graph = graph(&["t = Einsum ac,cb->acb : parent[ac] parent[cb]", "y = Einsum acb->ab : t"]);
    assert_eq!((shape(&graph, "parent"), graph.suggested_sizes["a"]), ("[a, a]".to_owned(), 100));
    assert_computes(&graph, &[square()], &[7.0, 10.0, 15.0, 22.0]);
}

#[test]
fn binary_operations_follow_the_executor() {
    let inputs = [floats(&[3], &[0.25, 0.5, 0.75]), floats(&[3], &[0.5; 3])];
    let cases: [(&str, [f64; 3]); 17] = [
        ("Sub", [-0.25, 0.0, 0.25]),
        ("multiply", [0.125, 0.25, 0.375]),
        ("div", [0.5, 1.0, 1.5]),
        ("minimum", [0.25, 0.5, 0.5]),
        ("ormax", [0.5, 0.5, 0.75]),
        ("power", [0.5, 0.5f64.sqrt(), 0.75f64.sqrt()]),
        ("modulo", [0.25, 0.0, 0.25]),
        ("eq", [0.0, 1.0, 0.0]),
        ("ne", [1.0, 0.0, 1.0]),
        ("less_than", [1.0, 0.0, 0.0]),
        ("lte", [1.0, 1.0, 0.0]),
        ("GreaterThan", [0.0, 0.0, 1.0]),
        ("ge", [0.0, 1.0, 1.0]),
        ("or_prob_sum", [0.625, 0.75, 0.875]),
        ("nand", [0.875, 0.75, 0.625]),
        ("nor", [0.5, 0.5, 0.25]),
        ("xor", [0.5, 0.5, 0.5]),
    ];
    for (name, expected) in cases {
        assert_computes(&graph(&[&format!("y = Binary {name} : p[a] q[a]")]), &inputs, &expected);
    }
}

#[test]
fn unary_operations_and_reductions_follow_the_executor() {
    let cases: [(&str, &[f64]); 11] = [
        ("Unary oneminus", &[0.0, -1.0, -2.0, -3.0]),
        ("Unary negate", &[-1.0, -2.0, -3.0, -4.0]),
        ("Unary rsqrt", &[1.0, 0.5f64.sqrt(), 3f64.sqrt().recip(), 0.5]),
        ("Unary temporal_next:1", &[2.0, 0.0, 4.0, 0.0]),
        ("Reduce prod 0", &[3.0, 8.0]),
        ("Reduce mean 0 1", &[2.5]),
        ("Reduce argmax 1", &[1.0, 1.0]),
        ("Einsum mean(ab->b)", &[2.0, 3.0]),
        ("Einsum all(ab->a)", &[1.0, 3.0]),
        ("Einsum negate(ab->ba)", &[-1.0, -3.0, -2.0, -4.0]),
        ("Einsum ab->ab", &[1.0, 2.0, 3.0, 4.0]),
    ];
    for (operation, expected) in cases {
        assert_computes(&graph(&[&format!("y = {operation} : p[ab]")]), &[square()], expected);
    }
}

#[test]
fn temporal_forms_scan_from_the_last_step() {
    let inputs = [floats(&[1, 3], &[0.5, 1.0, 0.8]), floats(&[1, 3], &[0.2, 0.0, 0.4])];
    let cases = [
        ("until:max", [0.4, 0.4, 0.4]),
        ("until:prod", [0.36, 0.4, 0.4]),
        ("weakuntil:max", [0.5, 0.8, 0.8]),
        ("release:max", [0.2, 0.0, 0.4]),
        ("strongrelease:prod", [0.1, 0.0, 0.32]),
    ];
    for (form, expected) in cases {
        assert_computes(
            &graph(&[&format!("y = Binary temporal_{form}:1 : p[at] q[at]")]),
            &inputs,
            &expected,
        );
    }
}

#[test]
fn what_the_executor_rejects_runs_as_it_was_meant() {
    let inputs = [square(), pair()];
    let broadcast =
        graph(&["t = Unary abs : p[ab]", "u = Einsum a->ab : q[a]", "y = Binary add : t u"]);
    assert_computes(&broadcast, &inputs, &[11.0, 12.0, 23.0, 24.0]);
    let by_variable = graph(&["y = Binary add : p[ab] q[a]"]);
    assert_computes(&by_variable, &inputs, &[11.0, 12.0, 23.0, 24.0]);
    assert_eq!(codes(&by_variable), ["aligned-by-variable"]);
    assert_computes(&graph(&["y = Einsum aa,a->a : p[aa] q[a]"]), &inputs, &[10.0, 80.0]);
    assert_computes(
        &graph(&["y = Einsum subtract(a,->a) : q[a] const_2.5"]),
        &[pair()],
        &[7.5, 17.5],
    );

    let by_code = graph(&["y = Reduce max 97 : p[ba]"]);
    assert_computes(&by_code, &[square()], &[2.0, 4.0]);
    assert_eq!(codes(&by_code), ["axis-is-letter"]);
    let unsourced = graph(&["y = Einsum ->a : const_1"]);
    assert_computes(&unsourced, &[], &[1.0; 100]);
    assert_eq!(codes(&unsourced), ["assumed-extent"]);
}

#[test]
fn what_was_probably_not_meant_runs_as_written_with_a_warning() {
    let cases: [(&str, &str, &[f64]); 4] = [
        (
            "centered_4 = Einsum ab,a->ab : p[ab] p[a]",
            "product-for-broadcast",
            &[10.0, 20.0, 60.0, 80.0],
        ),
        (
            "accum_2_7 = Einsum ab,b->ab : p[ab] q[b]",
            "product-for-broadcast",
            &[10.0, 40.0, 30.0, 80.0],
        ),
        ("y = Reduce sum : p[ab]", "empty-reduction", &[1.0, 2.0, 3.0, 4.0]),
        ("y = Binary add : p[ab] p[ba]", "misaligned-axes", &[2.0, 4.0, 6.0, 8.0]),
    ];
    for (line, code, expected) in cases {
        let graph = graph(&[line]);
        assert!(codes(&graph) == [code] && graph.notes[0].is_warning, "{line}");
        assert_computes(&graph, &[square(), pair()][..graph.body.inputs.len()], expected);
    }
}

#[test]
fn ranks_are_inferred_in_a_graph_built_by_hand() {
    let graph = graph(&[
        "r = Unary relu : x",
        "h = Einsum ij,jk->ik : r w",
        "s = Binary add : b1 h",
        "t = Binary mul : s gate",
        "u = Einsum ij,jk->ik : t v",
        "m = Reduce sum 2 : cube",
        "y = Binary add : m u",
    ]);
    let shapes = ["x", "b1", "gate", "v", "cube"].map(|name| shape(&graph, name));
    assert_eq!(shapes, ["[i, j]", "[k]", "[i, k]", "[k, k_2]", "[i, k_2, n]"]);
}

#[test]
fn metadata_and_unusual_graphs_are_understood() {
    let mut zeroed = file(&["y = Binary add : p[a] nothing"]);
    zeroed["nodes"][0]["metadata"] = json!({"name": "shift", "attributes": []});
    zeroed["tensor_metadata"] = json!({"0": {"attributes": [["cardinality", "7"]]}, "1": {"attributes": [["zero", "true"]]}});
    let zeroed = open(zeroed.to_string());
    assert_eq!((zeroed.body.nodes[0].name.as_str(), zeroed.suggested_sizes["a"]), ("shift", 7));
    assert_computes(&zeroed, &[pair()], &[10.0, 20.0]);

    assert_computes(
        &open(r#"{"tensors": ["p[a]"], "nodes": [], "outputs": [0]}"#),
        &[pair()],
        &[10.0, 20.0],
    );
    let unknown = graph(&["y = Unary mystery : p[ab]"]);
    assert_eq!((unknown.body.nodes[0].op, shape(&unknown, "y").as_str()), (Op::Unknown, "[a, b]"));
}

#[test]
fn faults_are_named() {
    assert_refused(r#"{"tensors": [], "nodes": [], "outputs": [3]}"#, "tensor 3");
    assert_refused(
        file(&["y = Einsum abc->a : p[ab]"]).to_string(),
        "3 labels to 'p[ab]', of rank 2",
    );
    assert_refused(file(&["y = Reduce sum 2 : p[ab]"]).to_string(), "axis 2 of a tensor of rank 2");
    assert_refused(
        file(&["y = Unary abs : t", "t = Unary abs : x"]).to_string(),
        "'t' is read before",
    );
}

#[test]
fn a_second_output_is_not_taken_for_an_input() {
    let mut file = file(&["t = Unary relu : x", "y = Binary add : t other"]);
    let [t, other] = [0, 1].map(|operand| file["nodes"][1]["inputs"][operand].clone());
    file["nodes"][0]["outputs"] = json!([t, other]);
    assert_refused(file.to_string(), "a second output of node 0");
}
