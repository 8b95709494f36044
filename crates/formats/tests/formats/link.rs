use tensorscope_formats::link::{self, LinkError};
use tensorscope_formats::{Limit, examples};
use tensorscope_graph::{DType, Graph, GraphBuilder, Op};

use crate::frame::*;
use crate::proto::*;
use crate::support::*;

fn fault(link: &str) -> LinkError {
    link::decode(link).map(drop).unwrap_err()
}

fn sample() -> String {
    link::encode(&open(varied_model()), b"{}").unwrap()
}

#[test]
fn a_link_opens_from_a_url_and_after_mail_has_wrapped_it() {
    let link = sample();
    let wrapped = format!("{}\r\n {}", &link[..40], &link[40..]);
    for text in [format!("https://ts.example.org/app/?a=1#{link}"), format!("#{link})."), wrapped] {
        assert_eq!(link::decode(&text).unwrap().1, b"{}");
    }
    for text in ["https://example.org/#section", "ts.example.org/app", ""] {
        assert_eq!(fault(text), LinkError::NotALink);
    }
}

#[test]
fn a_link_cut_anywhere_is_called_cut_off() {
    let link = sample();
    for len in "ts.".len()..link.len() {
        assert!(
            matches!(fault(&link[..len]), LinkError::CutOff { found, .. } if found == len as u64)
        );
    }
    assert_eq!(
        fault(&link[..50]),
        LinkError::CutOff { found: 50, expected: Some(link.len() as u64) }
    );
}

#[test]
fn a_changed_character_is_called_damage() {
    let link = sample();
    for at in "ts.".len()..link.len() - 1 {
        for other in [if &link[at..=at] == "A" { "B" } else { "A" }, "%"] {
            assert_eq!(
                fault(&format!("{}{other}{}", &link[..at], &link[at + 1..])),
                LinkError::Damaged,
                "at {at}"
            );
        }
    }
}

#[test]
fn newer_and_over_expanding_links_are_told_apart() {
    assert_eq!(fault(&framed(&[2, 0, 9, 9])), LinkError::Newer { version: 2 });
    assert_eq!(fault(&framed(&[1, 1, 9, 9])), LinkError::Newer { version: 1 });
    let claiming = |len| framed(&[&[1, 0], &packed(&[0; 5000], len)[..]].concat());
    assert_eq!(fault(&claiming((256 << 20) + 1)), LinkError::OverExpanding);
    assert_eq!(fault(&claiming(100)), LinkError::OverExpanding);

    // An empty header and a body without inputs, which claims five million nodes.
    let structure = [&[0, 0, 0, 1, 0, 0, 0, 1, 0], &varint(5_000_000)[..]].concat();
    assert_eq!(
        fault(&link_of(&[vec![0xff], structure, vec![], vec![], vec![]])),
        Limit::Nodes.into()
    );
}

#[test]
fn any_name_comes_back_exactly() {
    let mut rng = fastrand::Rng::with_seed(1);
    let pieces = [
        "0",
        "007",
        "12",
        "999999999",
        "98765432109876543210",
        "node_",
        "é",
        "名",
        "/",
        "\n",
        "<b>",
        "\u{ff}",
        "x",
    ];
    let mut name =
        || (0..rng.usize(..5)).map(|_| pieces[rng.usize(..pieces.len())]).collect::<String>();
    let mut b = GraphBuilder::new(17);
    let mut last = b.input("x", DType::F32, "");
    for step in 0..3000 {
        last = b.op(Op::Relu, &[last]);
        let node_name = name();
        b.rename(last, &format!("{}{}", node_name.get(step % 8..).unwrap_or_default(), name()));
        b.graph.body.nodes[step].name = node_name;
    }
    assert_links(&b.finish(&[last]));
}

#[test]
fn a_link_does_not_depend_on_the_weights() {
    let link = |seed: u8| {
        let values: Vec<f32> = (seed..seed + 100).map(f32::from).collect();
        let listed = |field| message().with(field, float_bytes(&values)).int(20, 6);
        let nodes = [
            node("c = Constant()").attr("value_floats", listed(7)),
            node("y = ai.onnx.ml.LinearRegressor(c, w)").attr("coefficients", listed(7)),
        ];
        let file = model(graph(&[], nodes, &["y"]).with(5, float_tensor("w", &values)));
        link::encode(&open(file), b"").unwrap()
    };
    assert_eq!(link(1), link(2));
}

#[test]
fn repeated_layers_and_measurements_cost_little() {
    let stack = |layers: usize| {
        let layer = |k: usize| {
            let name = format!("/layers.{k}/fc/MatMul");
            [
                node(&format!("{name}_output_0 = MatMul(val_{}, layers.{k}.weight)", 7 * k))
                    .with(3, &name),
                node(&format!("val_{} = Relu({name}_output_0)", 7 * k + 7)),
            ]
        };
        let tensors = (0..layers)
            .map(|k| external(&format!("layers.{k}.weight"), 64, "data", 256 * k as u64));
        let body =
            graph(&["val_0"], (0..layers).flat_map(layer), &[&format!("val_{}", 7 * layers)]);
        open(model(body.each(5, tensors)))
    };
    assert!(assert_links(&stack(500)).len() < assert_links(&stack(2)).len() + 250);

    let rows: String = (0..4000)
        .map(|k| format!(r#"{{"kernel":"matmul_{k}","time_ns":{}}},"#, k * 37 % 1000))
        .collect();
    let link = link::encode(&Graph::default(), rows.as_bytes()).unwrap();
    assert!(link.len() < rows.len() / 4);
    assert_eq!(link::decode(&link).unwrap().1, rows.as_bytes());
}

#[test]
fn the_examples_fit_in_short_links() {
    for example in examples::ALL {
        assert!(assert_links(&(example.build)()).len() < 1500, "{}", example.id);
    }
}

/// Written by the first release. It must open unchanged in every later one.
#[test]
fn a_link_of_version_one_opens_whole() {
    let (graph, extras) = link::decode(include_str!("../fixtures/link-v1.txt")).unwrap();
    assert_eq!(extras, b"{}");
    assert_eq!(link::encode(&graph, &extras).unwrap(), sample());
}
