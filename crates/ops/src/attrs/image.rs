//! Operators that resample images or select regions of them.

use tensorscope_graph::Op;

use super::read::{AttrOrInput, Attribute, choices, views};
use crate::error::{OpError, Result, invalid};

views! {
    /// Resize and Upsample.
    Resize {
        mode: Result<ResizeMode> = known_or(ResizeMode::Nearest, unknown_resize_mode);
        antialias: bool = or(false);
        /// If empty, every axis.
        axes: &'a [i64] = or_empty();
        cubic_coeff_a: f32 = or(-0.75);
        exclude_outside: bool = or(false);
        extrapolation_value: f32 = or(0.0);
        keep_aspect_ratio_policy: AspectRatioPolicy = or(AspectRatioPolicy::Stretch);
    }

    /// GridSample of either domain, and AffineGrid, which has only `align_corners`.
    GridSample {
        align_corners: bool = or(false);
        mode: SampleMode = or(SampleMode::Linear);
        padding_mode: SamplePadding = or(SamplePadding::Zeros);
    }

    RoiAlign {
        mode: RoiPooling = or(RoiPooling::Average);
        output_height: Result<i64> = positive_or(1);
        output_width: Result<i64> = positive_or(1);
        /// Zero takes as many samples as a bin has pixels.
        sampling_ratio: i64 = or(0);
        spatial_scale: f32 = or(1.0);
        coordinate_transformation_mode: RoiCoordinates =
            or_by_opset(RoiCoordinates::OutputHalfPixel, 16, RoiCoordinates::HalfPixel);
    }

    MaxRoiPool {
        pooled_shape: Option<&'a [i64]> = optional();
        spatial_scale: f32 = or(1.0);
    }

    NonMaxSuppression {
        center_point_box: bool = or(false);
    }

    ImageDecoder {
        pixel_format: PixelFormat = or(PixelFormat::Rgb);
    }
}

choices! {
    ResizeMode { Nearest = "nearest", Linear = "linear" | "bilinear", Cubic = "cubic", }
    /// How a position in a resized tensor maps to one in the input.
    ResizeCoordinates {
        HalfPixel = "half_pixel",
        HalfPixelSymmetric = "half_pixel_symmetric",
        PytorchHalfPixel = "pytorch_half_pixel",
        AlignCorners = "align_corners",
        Asymmetric = "asymmetric",
        TfHalfPixelForNn = "tf_half_pixel_for_nn",
        TfCropAndResize = "tf_crop_and_resize",
    }
    NearestMode {
        RoundPreferFloor = "round_prefer_floor",
        RoundPreferCeil = "round_prefer_ceil",
        Floor = "floor",
        Ceil = "ceil",
    }
    AspectRatioPolicy { Stretch = "stretch", NotLarger = "not_larger", NotSmaller = "not_smaller", }
    SampleMode { Nearest = "nearest", Linear = "linear" | "bilinear", Cubic = "cubic" | "bicubic", }
    SamplePadding { Zeros = "zeros", Border = "border", Reflection = "reflection", }
    RoiPooling { Average = "avg", Max = "max", }
    RoiCoordinates { HalfPixel = "half_pixel", OutputHalfPixel = "output_half_pixel", }
    PixelFormat { Rgb = "RGB", Bgr = "BGR", Grayscale = "Grayscale", }
}

fn unknown_resize_mode(word: &str) -> OpError {
    invalid(format!("'{word}' is not a mode of resizing"))
}

impl<'a> Resize<'a> {
    /// Whether it is an Upsample, or a Resize before opset 11. These have only a mode and scales.
    pub fn is_legacy(self) -> bool {
        self.0.op == Op::Upsample || self.0.opset < 11
    }

    pub fn scales(self) -> AttrOrInput<&'a [f32]> {
        Attribute::new(self.0, "scales").or_input(if self.is_legacy() { 1 } else { 2 })
    }

    pub fn coordinate_transformation_mode(self) -> ResizeCoordinates {
        if self.is_legacy() {
            return ResizeCoordinates::Asymmetric;
        }
        Attribute::new(self.0, "coordinate_transformation_mode").or(ResizeCoordinates::HalfPixel)
    }

    /// `None` in the legacy form, which rounds down to enlarge and up to shrink.
    pub fn nearest_mode(self) -> Option<NearestMode> {
        if self.is_legacy() {
            return None;
        }
        Some(Attribute::new(self.0, "nearest_mode").or(NearestMode::RoundPreferFloor))
    }
}
