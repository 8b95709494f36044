//! Reading the files that a command's arguments name.

use std::path::{Path, PathBuf};

use tensorscope_core::Model;
use tensorscope_formats::link;
use tensorscope_graph::{Graph, Tensor};

use crate::failure::Failure;

/// The model that an argument names or, as a link, holds; and the files that it was read from.
pub fn open(argument: &Path) -> Result<(Model, Vec<PathBuf>), Failure> {
    match argument.to_str().filter(|text| !argument.exists() && link::is_link(text)) {
        Some(text) => Ok((Model::from_link(text)?, Vec::new())),
        None => Ok(Model::load(argument)?),
    }
}

pub fn read_text(path: &Path) -> Result<String, Failure> {
    let bytes = std::fs::read(path).map_err(Failure::at(path))?;
    Ok(tensorscope_formats::decode_text(&bytes))
}

pub fn read_arrays(path: &Path, graph: &Graph) -> Result<Vec<(String, Tensor)>, Failure> {
    let bytes = std::fs::read(path).map_err(Failure::at(path))?;
    let file = path.file_name().unwrap_or_default().to_string_lossy();
    Ok(tensorscope_core::read_arrays(&file, &bytes, graph)?)
}
