//! Getting a model and its inputs ready to run.

use tensorscope_formats::npy;
use tensorscope_graph::{Graph, Tensor};
use tensorscope_ops::{Bindings, check_inputs, seed_absent_weights, seeded_inputs};
use tensorscope_optimize::{Pass, Target, optimize};
use tensorscope_report::{KernelOccupancyStats, Measurement, Settings};

use crate::{Error, Measured, Model, sizes};

/// What a GPU run or a profile takes.
pub struct Runnable {
    /// Optimized for the kernel fuser, at the sizes of `inputs`.
    pub graph: Graph,
    pub inputs: Vec<Tensor>,
    /// The value of each symbolic dimension.
    pub dims: Vec<(String, u64)>,
    /// Whether absent weights were given seeded values.
    pub seeded_weights: bool,
    /// Whether the settings let kernels be fused.
    pub fusion: bool,
    /// Whether they let kernels be reordered to lower the peak of memory.
    pub reorder: bool,
}

impl Runnable {
    /// The results of profiling it, with the conditions that they were taken under.
    pub fn measured(
        &self,
        mut measurement: Measurement,
        kernels: Vec<KernelOccupancyStats>,
    ) -> Measured {
        (measurement.dims, measurement.seeded_weights) = (self.dims.clone(), self.seeded_weights);
        Measured { measurement, kernels }
    }
}

/// The arrays of an `.npz` file by name. That of a `.npy` file is for the graph's only input, or
/// else for the one that the file is named after.
pub fn read_arrays(
    file: &str,
    bytes: &[u8],
    graph: &Graph,
) -> Result<Vec<(String, Tensor)>, Error> {
    let unreadable = |cause| Error::Arrays { file: file.to_owned(), cause };
    if bytes.starts_with(b"PK") {
        return npy::read_npz(bytes).map_err(unreadable);
    }
    let array = npy::read_npy(bytes).map_err(unreadable)?;
    let names: Vec<&str> = graph.body.inputs.iter().map(|&id| &*graph.value(id).name).collect();
    let name = match names[..] {
        [only] => only,
        _ => file.trim_end_matches(".npy"),
    };
    if !names.contains(&name) {
        return Err(Error::UnnamedArray { file: file.to_owned(), inputs: names.len() });
    }
    Ok(vec![(name.to_owned(), array)])
}

/// `given` holds the user's own inputs, by name. The other inputs get seeded values.
pub fn runnable(
    model: &Model,
    settings: &Settings,
    given: &[(String, Tensor)],
) -> Result<Runnable, Error> {
    let mut graph = (*model.graph).clone();
    let mut settings = settings.clone();
    for (name, tensor) in given {
        settings.shapes.insert(name.clone(), tensor.shape().to_vec());
    }
    let mut sized = sizes::definite(&graph, &settings)?;
    let seeded_weights = seed_absent_weights(&mut graph) > 0;
    let mut inputs = seeded_inputs(&graph, &sized.bindings)?;
    for (input, &id) in inputs.iter_mut().zip(&graph.body.inputs) {
        if let Some((name, tensor)) = given.iter().find(|(name, _)| *name == graph.value(id).name) {
            // The user's own value of a switch decides the branch.
            sized.bindings.dims.remove(name);
            *input = tensor.clone();
        }
    }
    check_inputs(&graph, &inputs)?;
    let graph = optimize(&graph, &sized.bindings, &settings.optimization, Target::Kernels)?.graph;
    let dims =
        sized.dimensions.into_iter().map(|dimension| (dimension.name, dimension.value)).collect();
    let [fusion, reorder] =
        [Pass::Fusion, Pass::MemoryPlanning].map(|pass| pass.is_enabled(&settings.optimization));
    Ok(Runnable { graph, inputs, dims, seeded_weights, fusion, reorder })
}

/// `given` in the order of the graph's inputs, all of which it must hold.
pub fn inputs_in_order(graph: &Graph, given: &[(String, Tensor)]) -> Result<Vec<Tensor>, Error> {
    let names = || graph.body.inputs.iter().map(|&id| &*graph.value(id).name);
    let find = |name: &str| {
        let found = given.iter().find(|(other, _)| other == name).map(|(_, tensor)| tensor.clone());
        found.ok_or_else(|| {
            Error::unknown_name("array", name, given.iter().map(|(name, _)| &**name))
        })
    };
    let inputs = names().map(find).collect::<Result<Vec<_>, _>>()?;
    check_inputs(graph, &inputs)?;
    Ok(inputs)
}

/// The graph for the GPU runner, for exactly these inputs and with the model's own weights.
pub fn optimized_for_inputs(graph: &Graph, inputs: &[Tensor]) -> Result<Graph, Error> {
    let names = graph.inputs().map(|input| input.name.clone());
    let shapes = names.zip(inputs.iter().map(|input| input.shape().to_vec())).collect();
    let bindings = Bindings { shapes, ..Bindings::default() };
    Ok(optimize(graph, &bindings, &Settings::default().optimization, Target::Kernels)?.graph)
}
