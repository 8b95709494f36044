//! Runs on a real adapter. Without one these tests fail.

mod arithmetic;
mod cases;
mod limits;
mod measuring;
mod released;
mod running;
mod skeletons;

use tensorscope_gpu::{Gpu, GpuOptions};

fn gpu_with(options: GpuOptions) -> Gpu {
    pollster::block_on(Gpu::request(&options)).expect("these tests need a WebGPU adapter")
}

/// With WebGPU's default limits.
fn gpu() -> Gpu {
    gpu_with(GpuOptions { default_limits: true, ..GpuOptions::default() })
}
