//! Reading a node's attributes.

use tensorscope_graph::{DType, Dim};

use super::{Lowering, normalize_axes, normalize_axis};
use crate::error::{OpError, Result, ensure, unsupported};

impl<'a> Lowering<'a> {
    pub fn int_attr(&self, name: &str, default: i64) -> i64 {
        self.attrs.int(name).unwrap_or(default)
    }

    pub fn float_attr(&self, name: &str, default: f32) -> f32 {
        self.attrs.float(name).unwrap_or(default)
    }

    pub fn text_attr(&self, name: &str, default: &'a str) -> &'a str {
        self.attrs.text(name).unwrap_or(default)
    }

    pub fn required_int(&self, name: &'static str) -> Result<i64> {
        self.attrs.int(name).ok_or(OpError::MissingAttribute(name))
    }

    /// An integer attribute that counts something, such as heads or groups.
    pub fn positive_attr(&self, name: &'static str, default: Option<i64>) -> Result<i64> {
        let value = self.attrs.int(name).or(default).ok_or(OpError::MissingAttribute(name))?;
        ensure!(value > 0, "'{name}' must be positive, but is {value}");
        Ok(value)
    }

    /// The `axis` attribute, counted from the front.
    pub fn axis_attr(&self, default: i64, rank: usize) -> Result<usize> {
        normalize_axis(self.int_attr("axis", default), rank)
    }

    /// A list that older opsets give as an attribute and newer ones as an input.
    pub fn ints_attr_or_input(&mut self, name: &str, position: usize) -> Result<Option<Vec<i64>>> {
        match (self.optional(position), self.attrs.ints(name)) {
            (Some(list), _) => self.ints(&list).map(Some),
            (None, list) => Ok(list.map(<[i64]>::to_vec)),
        }
    }

    /// The same, for a list whose entries may be symbolic.
    pub fn dims_attr_or_input(&mut self, name: &str, position: usize) -> Result<Option<Vec<Dim>>> {
        match self.optional(position) {
            Some(list) => self.dims(&list).map(Some),
            None => Ok(self.attrs.ints(name).map(|list| list.iter().map(|&n| n.into()).collect())),
        }
    }

    /// The `axes` attribute, counted from the front. If it is absent or empty, every axis.
    pub fn axes_attr(&self, rank: usize) -> Result<Vec<usize>> {
        match self.attrs.ints("axes") {
            Some(axes @ [_, ..]) => normalize_axes(axes, rank),
            _ => Ok((0..rank).collect()),
        }
    }

    /// The element type that an attribute such as `to` or `dtype` names, if it is given.
    pub fn dtype_attr(&self, name: &str) -> Result<Option<DType>> {
        let named = |code| {
            DType::from_onnx_code(code)
                .ok_or_else(|| unsupported(format!("element type {code} is not known")))
        };
        self.attrs.int(name).filter(|&code| code != 0).map(named).transpose()
    }
}
