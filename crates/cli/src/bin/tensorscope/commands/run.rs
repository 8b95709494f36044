//! `tensorscope run`.

use tensorscope_core::PendingFile;
use tensorscope_formats::npy;
use tensorscope_graph::{Graph, Tensor};

use crate::args::{Device, Run};
use crate::failure::Failure;
use crate::input;
use crate::progress::Progress;

pub fn run(args: &Run) -> Result<(), Failure> {
    let pipeline = input::open(&args.file)?;
    let inputs = input::read_arrays(&args.inputs, &pipeline.model().graph)?;
    let mut protected = pipeline.model().files.clone();
    protected.push(args.inputs.clone());
    let mut file = PendingFile::create(&args.outputs, &protected)?;
    let _progress = Progress::start("Running");
    let outputs = match args.device {
        Device::Cpu => pipeline.run_on_cpu(&inputs)?,
        Device::Gpu => pipeline.run_on_kernels(&inputs, run_on_gpu)?,
    };
    let written = npy::write_npz(&outputs, &mut file);
    written.map_err(|cause| Failure::Arrays { path: args.outputs.clone(), cause })?;
    Ok(file.finish()?)
}

fn run_on_gpu(graph: &Graph, inputs: &[Tensor]) -> Result<Vec<Tensor>, Failure> {
    let gpu = super::profile::request_gpu()?;
    Ok(pollster::block_on(tensorscope_gpu::run(&gpu, graph, inputs))?)
}
