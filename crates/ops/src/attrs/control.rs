//! Operators that hold subgraphs.

use tensorscope_graph::Body;

use super::read::{Attribute, views};
use crate::error::Result;

views! {
    If {
        then_branch: Result<&'a Body> = required();
        else_branch: Result<&'a Body> = required();
    }

    /// Loop, Scan and a call of a local function.
    Subgraph {
        body: Result<&'a Body> = required();
    }

    Scan {
        num_scan_inputs: Result<i64> = positive();
    }
}

impl<'a> If<'a> {
    /// The branch that runs under `condition`.
    pub fn branch(self, condition: bool) -> Result<&'a Body> {
        if condition { self.then_branch() } else { self.else_branch() }
    }
}

impl Scan<'_> {
    /// The axis along which scanned input `k` is cut.
    pub fn input_axis(self, k: usize) -> i64 {
        self.entry("scan_input_axes", k)
    }

    /// Whether scanned input `k` is read from its end.
    pub fn input_is_reversed(self, k: usize) -> bool {
        let name = if self.0.opset < 9 { "directions" } else { "scan_input_directions" };
        self.entry(name, k) != 0
    }

    /// The axis along which scanned output `k` is stacked.
    pub fn output_axis(self, k: usize) -> i64 {
        self.entry("scan_output_axes", k)
    }

    /// Whether scanned output `k` is written from its end.
    pub fn output_is_reversed(self, k: usize) -> bool {
        self.entry("scan_output_directions", k) != 0
    }

    fn entry(self, name: &'static str, k: usize) -> i64 {
        let list: &[i64] = Attribute::new(self.0, name).or_empty();
        list.get(k).copied().unwrap_or(0)
    }
}
