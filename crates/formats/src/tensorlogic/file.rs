//! The JSON, and the conventions in its tensors' names.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;
use serde::Deserialize;

use crate::ReadError;

#[derive(Deserialize)]
pub struct File {
    pub tensors: Vec<String>,
    pub nodes: Vec<FileNode>,
    #[serde(default)]
    pub inputs: Vec<usize>,
    pub outputs: Vec<usize>,
    #[serde(default)]
    tensor_metadata: Option<BTreeMap<String, serde_json::Value>>,
}

#[derive(Deserialize)]
pub struct FileNode {
    pub op: FileOp,
    pub inputs: Vec<usize>,
    pub outputs: Vec<usize>,
    #[serde(default)]
    metadata: serde_json::Value,
}

/// One of these is set. It is not an enum, which would refuse an extra key.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct FileOp {
    pub einsum: Option<Parameters>,
    pub elem_unary: Option<Parameters>,
    pub elem_binary: Option<Parameters>,
    pub reduce: Option<Parameters>,
}

#[derive(Deserialize)]
pub struct Parameters {
    #[serde(alias = "spec")]
    pub op: String,
    #[serde(default)]
    pub axes: Vec<u32>,
}

impl FileNode {
    pub fn name(&self) -> &str {
        self.metadata["name"].as_str().unwrap_or_default()
    }
}

impl File {
    /// After this, every index is in range and every node has an output.
    pub fn check_indices(&self) -> Result<(), ReadError> {
        if let Some(position) = self.nodes.iter().position(|node| node.outputs.is_empty()) {
            return Err(ReadError::Invalid(format!("node {position} has no output")));
        }
        let read = self.nodes.iter().flat_map(|node| &node.inputs).chain(&self.outputs);
        let read: FxHashSet<_> = read.collect();
        let has_more =
            |node: &FileNode| node.outputs[1..].iter().any(|output| read.contains(output));
        if let Some(position) = self.nodes.iter().position(has_more) {
            return Err(ReadError::Invalid(format!(
                "a second output of node {position} is used, but each operation gives one"
            )));
        }
        let of_nodes = self.nodes.iter().flat_map(|node| node.inputs.iter().chain(&node.outputs));
        let count = self.tensors.len();
        match of_nodes.chain(&self.inputs).chain(&self.outputs).find(|&&index| index >= count) {
            Some(index) => Err(ReadError::Invalid(format!(
                "the graph refers to tensor {index}, but has only {count} tensors"
            ))),
            None => Ok(()),
        }
    }

    pub fn attribute(&self, tensor: usize, key: &str) -> Option<&str> {
        let attributes =
            self.tensor_metadata.as_ref()?.get(&tensor.to_string())?["attributes"].as_array()?;
        attributes.iter().find(|pair| pair[0] == key)?[1].as_str()
    }
}

/// The name and the variables of a predicate such as `parent[ab]`.
pub fn predicate(tensor: &str) -> Option<(&str, Vec<char>)> {
    let (name, letters) = tensor.strip_suffix(']')?.split_once('[')?;
    let is_letters = !letters.contains(|c: char| c.is_ascii_digit() || c == ',');
    is_letters.then(|| (name, letters.chars().collect()))
}

/// The value of a tensor such as `const_0.5`.
pub fn scalar(tensor: &str) -> Option<f64> {
    tensor.strip_prefix("const_")?.parse().ok()
}

/// Whether a name is one that is customary for a vector of per-channel parameters.
pub fn is_vector_name(tensor: &str) -> bool {
    let tensor = tensor.to_lowercase();
    let is_vector = |word: &str| matches!(word, "bias" | "beta" | "gamma");
    let mut words = tensor.split(|c: char| !c.is_alphabetic());
    tensor.len() > 1 && words.clone().next() == Some("b") || words.any(is_vector)
}
