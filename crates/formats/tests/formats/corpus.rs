//! The examples, and real files. The tests of those are ignored unless asked for:
//! `TENSORSCOPE_CORPUS=FOLDER cargo test -p tensorscope-formats -- --ignored`.

use std::path::{Path, PathBuf};

use tensorscope_formats::examples;
use tensorscope_graph::{DeclaredDim, Dim, Graph};
use tensorscope_ops::{
    Bindings, infer, input_symbols, run_on_cpu, seed_absent_weights, seeded_inputs,
};

use crate::recognition::JSON_SAMPLES;
use crate::support::*;

/// The files of one kind in a folder of the corpus. There must be some.
fn corpus_files(folder: &str, extension: &str) -> Vec<PathBuf> {
    let corpus = std::env::var_os("TENSORSCOPE_CORPUS").expect("TENSORSCOPE_CORPUS is not set");
    let folder = Path::new(&corpus).join(folder);
    let entries = folder.read_dir().unwrap_or_else(|error| panic!("{folder:?}: {error}"));
    let mut paths: Vec<PathBuf> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|found| found == extension));
    assert!(!paths.is_empty(), "{folder:?} has no .{extension} file");
    paths
}

/// Every node is understood, inference agrees with every declared type, and it runs.
fn check(mut graph: Graph, name: &str) {
    assert_links(&graph);
    let typing = infer(&graph, &Bindings::default()).unwrap().typing;
    for id in graph.value_ids() {
        let value = graph.value(id);
        let dim = |dim: &DeclaredDim| match dim {
            DeclaredDim::Fixed(size) => Dim::from(*size),
            DeclaredDim::Named(name) => Dim::parse(name),
            DeclaredDim::Unnamed => panic!("{name} has an unnamed extent"),
        };
        if let Some(dims) = &value.declared.dims {
            let declared: Vec<Dim> = dims.iter().map(dim).collect();
            assert_eq!(
                (typing.dtype(id), typing.shape(id)),
                (value.declared.dtype, Some(&declared[..])),
                "{} in {name}",
                value.name
            );
        }
    }
    infer(&graph, &suggested(&graph)).unwrap();
    let small =
        input_symbols(&graph).into_iter().zip(2..).map(|(symbol, size)| (symbol.name, size));
    let bindings = Bindings { dims: small.collect(), ..Bindings::default() };
    seed_absent_weights(&mut graph);
    let outputs = run_on_cpu(&graph, &seeded_inputs(&graph, &bindings).unwrap());
    assert!(
        outputs
            .unwrap_or_else(|error| panic!("{name}: {error}"))
            .iter()
            .all(|output| !output.is_empty())
    );
}

#[test]
fn the_examples_run() {
    examples::ALL.iter().for_each(|example| check((example.build)(), example.id));
    JSON_SAMPLES.iter().for_each(|text| check(open(text), text));
}

#[test]
#[ignore = "needs TENSORSCOPE_CORPUS"]
fn tensorlogic_and_rlx_samples_run() {
    for path in [corpus_files("tensorlogic", "json"), corpus_files("rlx", "json")].concat() {
        let name = path.file_name().unwrap().to_str().unwrap();
        if !name.starts_with("origin-") {
            check(open(std::fs::read(&path).unwrap()), name);
        }
    }
}

#[test]
#[ignore = "needs TENSORSCOPE_CORPUS"]
fn real_models_link_within_their_budgets() {
    // What is left of a link's length beside the page's address and the settings.
    let budgets = [("resnet18_ts", 1700), ("minilm", 7700), ("smollm2", 31_700)];
    for path in corpus_files("onnx", "onnx") {
        let len = assert_links(&open(std::fs::read(&path).unwrap())).len();
        for (_, budget) in budgets.iter().filter(|(name, _)| path.to_string_lossy().contains(name))
        {
            assert!(len <= *budget, "{path:?} takes {len} characters");
        }
    }
}
