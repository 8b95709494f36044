//! Putting weights on the device, each once for all the programs of a run.

use rustc_hash::FxHashMap;
use tensorscope_graph::{Constant, Tensor};
use tensorscope_ops::Weights;
use tensorscope_plan::PlanBuffer;

use super::transfer;
use crate::device::{DeviceBuffer, Gpu};
use crate::error::GpuError;

#[derive(Default)]
pub struct DeviceWeights {
    on_host: Weights,
    /// By the constant's identity.
    uploaded: FxHashMap<usize, Uploaded>,
}

struct Uploaded {
    pieces: Vec<DeviceBuffer>,
    /// Held so that no other constant can take its identity.
    _constant: Constant,
}

impl DeviceWeights {
    pub fn on_host(&mut self, constant: &Constant) -> Result<Tensor, GpuError> {
        Ok(self.on_host.get(constant)?)
    }

    /// One device buffer for each of the pieces of `buffer`.
    pub async fn upload(
        &mut self,
        gpu: &Gpu,
        constant: &Constant,
        buffer: &PlanBuffer,
    ) -> Result<Vec<DeviceBuffer>, GpuError> {
        if let Some(uploaded) = self.uploaded.get(&constant.identity()) {
            return Ok(uploaded.pieces.clone());
        }
        let tensor = self.on_host(constant)?;
        let pieces = gpu
            .checked(|| {
                let pieces = allocate_pieces(gpu, buffer);
                transfer::write(gpu, &tensor, buffer.element_bits, &pieces).map(|()| pieces)
            })
            .await??;
        // A loop makes new literals in every iteration, which would pile up here.
        if constant.literal().is_none() {
            let uploaded = Uploaded { pieces: pieces.clone(), _constant: constant.clone() };
            self.uploaded.insert(constant.identity(), uploaded);
        }
        Ok(pieces)
    }
}

fn allocate_pieces(gpu: &Gpu, buffer: &PlanBuffer) -> Vec<DeviceBuffer> {
    let size = if buffer.pieces > 1 { gpu.target.piece_bytes } else { buffer.bytes };
    (0..buffer.pieces).map(|piece| gpu.buffer(size.min(buffer.bytes - piece * size))).collect()
}
