//! Where whatever runs a graph departs from the ONNX standard.

use tensorscope_graph::Op;

/// Departures from the standard, each of which some rewrite must allow for.
#[derive(Debug)]
pub struct Quirks {
    /// It takes an operator of any opset, whatever the graph's own.
    pub(super) mixes_opsets: bool,
    pub(super) dropped_operators: &'static [DroppedOperator],
    /// It refuses a normalization over no elements.
    pub refuses_empty_normalization: bool,
    /// The values of an Attention that splits its own heads need a fixed and declared width.
    pub attention_needs_value_width: bool,
    /// Attention takes the lowest float32 in a mask for minus infinity.
    pub attention_takes_lowest_float_for_infinity: bool,
    /// Attention does not broadcast a mask over the queries.
    pub attention_needs_mask_for_each_query: bool,
    /// Attention can be told to treat a fully masked row as Softmax does, and not to zero it.
    pub attention_can_keep_masked_rows: bool,
}

/// A standard operator that is not taken beyond some opset.
#[derive(Debug)]
pub(super) struct DroppedOperator {
    pub op: Op,
    pub last_opset: u32,
    pub reason: &'static str,
}

impl Quirks {
    pub(super) const NONE: Quirks = Quirks {
        mixes_opsets: false,
        dropped_operators: &[],
        refuses_empty_normalization: false,
        attention_needs_value_width: false,
        attention_takes_lowest_float_for_infinity: false,
        attention_needs_mask_for_each_query: false,
        attention_can_keep_masked_rows: false,
    };

    /// An export for no runtime in particular must at least work in ONNX Runtime, the commonest.
    pub(super) const EXPORT: Quirks = Quirks {
        // It has no Swish kernel, and the function that it expands in its place has one opset.
        dropped_operators: &[DroppedOperator {
            op: Op::Swish,
            last_opset: 24,
            reason: "ONNX Runtime loads Swish only in a model of opset 24",
        }],
        // Its kernels fail on what the written-out arithmetic passes through.
        refuses_empty_normalization: true,
        // ONNX's inference takes a width that it cannot find for zero, and the load then fails.
        attention_needs_value_width: true,
        // It zeroes a row that is full of the lowest float, where Softmax gives an average.
        attention_takes_lowest_float_for_infinity: true,
        // It refuses a mask whose query axis is 1.
        attention_needs_mask_for_each_query: true,
        ..Quirks::NONE
    };

    /// Tensorscope lowers each node by that node's own opset, and may give it private attributes.
    pub(super) const KERNELS: Quirks =
        Quirks { mixes_opsets: true, attention_can_keep_masked_rows: true, ..Quirks::NONE };
}
