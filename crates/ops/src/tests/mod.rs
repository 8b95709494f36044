//! Operators and runs, tested through whole graphs.

mod attrs;
mod control;
mod hostile;
mod recorded;
mod reports;
mod running;
mod table;
mod unrecorded;

use tensorscope_graph::{Dim, Graph, Tensor, ValueId};

use crate::{Bindings, Inference, infer, run_on_cpu};

fn floats(shape: &[u64], values: &[f32]) -> Tensor {
    Tensor::from_slice(shape, values).unwrap()
}

/// The elements of every output.
fn results(graph: &Graph, inputs: &[Tensor]) -> Vec<Vec<f64>> {
    run_on_cpu(graph, inputs).unwrap().iter().map(Tensor::to_f64s).collect()
}

fn bound(dims: &[(&str, u64)]) -> Bindings {
    let dims = dims.iter().map(|&(name, size)| (name.to_owned(), size)).collect();
    Bindings { dims, ..Bindings::default() }
}

fn inferred(graph: &Graph, dims: &[(&str, u64)]) -> Inference {
    infer(graph, &bound(dims)).unwrap()
}

impl Inference {
    fn shape_text(&self, id: ValueId) -> String {
        format!("{:?}", self.typing.shape(id).unwrap())
    }

    fn multiply_adds(&self) -> Dim {
        self.nodes.iter().fold(Dim::ZERO, |sum, node| sum + &node.work.multiply_adds)
    }
}
