//! `tensorscope run`.

use tensorscope_formats::npy;

use crate::args::{Device, Run};
use crate::failure::Failure;
use crate::input;
use crate::pending_file::PendingFile;
use crate::progress::Progress;

pub fn run(args: &Run) -> Result<(), Failure> {
    let (model, mut protected) = input::open(&args.file)?;
    protected.push(args.inputs.clone());
    let graph = &*model.graph;
    let inputs =
        tensorscope_core::inputs_in_order(graph, &input::read_arrays(&args.inputs, graph)?)?;
    let mut file = PendingFile::create(&args.outputs, &protected)?;
    let _progress = Progress::start("Running");
    let outputs = match args.device {
        Device::Cpu => tensorscope_ops::run_on_cpu(graph, &inputs)?,
        Device::Gpu => {
            let optimized = tensorscope_core::optimized_for_inputs(graph, &inputs)?;
            let gpu = super::profile::request_gpu()?;
            pollster::block_on(tensorscope_gpu::run(&gpu, &optimized, &inputs))?
        }
    };
    let names = graph.body.outputs.iter().map(|&id| graph.value(id).name.clone());
    let written = npy::write_npz(&names.zip(outputs).collect::<Vec<_>>(), &mut file.writer);
    written.map_err(|cause| Failure::Arrays { path: args.outputs.clone(), cause })?;
    file.finish()
}
