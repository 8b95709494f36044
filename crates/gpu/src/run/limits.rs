//! Refusing, by name and before anything is allocated, what a device cannot run.

use tensorscope_graph::Graph;
use tensorscope_plan::{Kernel, Plan, PlanBuffer};

use crate::device::Gpu;
use crate::error::GpuError;

pub(super) fn check(gpu: &Gpu, graph: &Graph, plan: &Plan) -> Result<(), GpuError> {
    let bindings = u64::from(gpu.fuse_options.max_storage_bindings);
    for kernel in &plan.kernels {
        if !kernel.can_run() {
            return Err(unsupported(
                graph,
                kernel,
                "it has no GPU kernel, and only the CPU runs it",
            ));
        }
        let buffers = || kernel.reads.iter().chain([&kernel.output]).map(|id| &plan.buffers[id]);
        let is_short = buffers().map(|buffer| buffer.pieces).sum::<u64>() > bindings;
        let does_not_fit = |buffer: &&PlanBuffer| {
            buffer.bytes > gpu.fuse_options.max_binding_bytes && (buffer.pieces == 1 || is_short)
        };
        if let Some(buffer) = buffers().find(does_not_fit) {
            return Err(too_large(gpu, graph, kernel, buffer));
        }
    }
    Ok(())
}

fn too_large(gpu: &Gpu, graph: &Graph, kernel: &Kernel, buffer: &PlanBuffer) -> GpuError {
    let (limit, limit_bytes) = match gpu.adapter.max_buffer_bytes {
        most if most < gpu.adapter.max_binding_bytes => ("maxBufferSize", most),
        _ => ("maxStorageBufferBindingSize", gpu.adapter.max_binding_bytes),
    };
    let inside = || format!("inside {}", label(graph, kernel));
    let tensor = buffer.value.map_or_else(inside, |id| graph.value(id).name.clone());
    GpuError::TooLarge { tensor, bytes: buffer.bytes, limit, limit_bytes }
}

pub(super) fn unsupported(graph: &Graph, kernel: &Kernel, reason: &str) -> GpuError {
    GpuError::Unsupported {
        node: label(graph, kernel),
        op: kernel.op.name(),
        reason: reason.to_owned(),
    }
}

/// The name of the kernel's anchor: the node that decides its skeleton.
pub(crate) fn label(graph: &Graph, kernel: &Kernel) -> String {
    let is_anchor = |node: &&tensorscope_graph::Node| {
        node.op == kernel.op && node.origins.iter().all(|origin| kernel.origins.contains(origin))
    };
    graph.all_nodes().find(is_anchor).map_or(kernel.op.name(), |node| graph.label(node)).to_owned()
}
