//! What every target does with an input that opens.

#[path = "../../crates/formats/tests/formats/frame.rs"]
pub mod frame;

use std::sync::Arc;

use tensorscope_core::{Model, Pipeline};
use tensorscope_formats::{NoFiles, link};

/// Opens a file of any format and, if it is accepted, makes its whole report and its link.
pub fn open_and_analyze(bytes: &[u8]) {
    let Ok(model) = Model::open("input", Arc::new(bytes.to_vec()), &NoFiles) else { return };
    let stored = &model.stored;
    _ = Pipeline::new(model.clone()).report(&stored.settings, stored.measured.as_ref(), &mut |_, _| {});
    let fragment = link::encode(&model.graph, b"").expect("a graph that opened has a link");
    link::decode(&fragment).expect("its own link opens");
}
