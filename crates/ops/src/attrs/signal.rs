//! Fourier transforms, and their windows and filters.

use tensorscope_graph::DType;

use super::read::views;
use crate::error::Result;

views! {
    Dft {
        /// Since opset 20, input 2 takes its place.
        axis: i64 = or_by_opset(1, 20, -2);
        inverse: bool = or(false);
        onesided: bool = or(false);
    }

    Stft {
        onesided: bool = or(true);
    }

    /// HannWindow, HammingWindow and BlackmanWindow.
    CosineWindow {
        output_datatype: Result<DType> = dtype_or(DType::F32);
        periodic: bool = or(true);
    }

    /// What HammingWindow has besides the attributes of [`CosineWindow`].
    HammingWindow {
        alpha: f32 = or_by_opset(25.0 / 46.0, 29, 0.54);
        beta: f32 = or_by_opset(21.0 / 46.0, 29, 0.46);
    }

    MelWeightMatrix {
        output_datatype: Result<DType> = dtype_or(DType::F32);
    }
}
