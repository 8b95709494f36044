//! Graphs as text, one statement to a line or a semicolon:
//!
//! ```text
//! x: n,4                      an input, float32 unless a type comes first
//! w := 4,4                    a weight without values
//! a b = Split x [1,3] axis=1  a node
//! ```
//!
//! An operand is a name, `_` for none, or a literal: `0.5`, `2`, `true`, `[1,3]`, `[0.5,2.0]`.
//! Values whose names start with `y` are the outputs.

use std::collections::BTreeMap;

use tensorscope_graph::{Attr, Attrs, DType, Graph, GraphBuilder, Op, Scalar, Tensor, ValueId};

pub fn graph(opset: u32, text: &str) -> Graph {
    let (mut g, mut names) = (GraphBuilder::new(opset), BTreeMap::new());
    for statement in text.split(['\n', ';']).map(str::trim).filter(|line| !line.is_empty()) {
        if let Some((name, declared)) = statement.split_once(" := ") {
            let (dtype, shape) = typed(declared);
            names.insert(name, g.weight(dtype, &list(shape).unwrap()));
        } else if let Some((results, call)) = statement.split_once(" = ") {
            let results: Vec<&str> = results.split(' ').collect();
            let values = node(&mut g, &names, call, results.len());
            for (name, value) in results.into_iter().zip(values) {
                names.insert(name, g.rename(value, name));
            }
        } else {
            let (name, declared) = statement.split_once(": ").expect(statement);
            let (dtype, shape) = typed(declared);
            names.insert(name, g.input(name, dtype, shape));
        }
    }
    names.retain(|name, _| name.starts_with('y'));
    g.finish(&names.into_values().collect::<Vec<_>>())
}

fn typed(declared: &str) -> (DType, &str) {
    let (dtype, shape) = declared.split_once(' ').unwrap_or(("float32", declared));
    (DType::from_name(dtype).expect(dtype), shape)
}

fn list<T: std::str::FromStr>(text: &str) -> Option<Vec<T>> {
    text.trim_matches(['[', ']']).split(',').map(|entry| entry.parse().ok()).collect()
}

fn node(
    g: &mut GraphBuilder,
    names: &BTreeMap<&str, ValueId>,
    call: &str,
    results: usize,
) -> Vec<ValueId> {
    let mut words = call.split(' ');
    let op = Op::from_name("ai.onnx", words.next().unwrap()).expect(call);
    let (mut inputs, mut attrs) = (Vec::new(), Attrs::default());
    for word in words {
        match word.split_once('=') {
            Some((name, value)) => attrs.set(name, attribute(value)),
            None if word == "_" => inputs.push(None),
            None => {
                inputs.push(names.get(word).copied().or_else(|| Some(g.constant(literal(word)))))
            }
        }
    }
    g.node(op, &inputs, attrs, results)
}

fn attribute(text: &str) -> Attr {
    match (text.parse::<i64>(), text.parse::<f32>(), list::<i64>(text), DType::from_name(text)) {
        (Ok(int), ..) => int.into(),
        (_, Ok(float), ..) => float.into(),
        (_, _, Some(ints), _) => ints.into(),
        (.., Some(dtype)) => dtype.onnx_code().into(),
        _ => list(text).map_or_else(|| text.into(), Attr::Floats),
    }
}

fn literal(text: &str) -> Tensor {
    match (text.parse(), text.parse(), text.parse::<bool>(), list::<i64>(text)) {
        (Ok(int), ..) => Tensor::scalar(DType::I64, Scalar::Int(int)),
        (_, Ok(float), ..) => Tensor::scalar(DType::F32, Scalar::Float(float)),
        (_, _, Ok(truth), _) => Tensor::scalar(DType::Bool, Scalar::Int(truth.into())),
        (.., Some(ints)) => Tensor::vector(&ints),
        _ => Tensor::vector(&list::<f32>(text).expect(text)),
    }
}
