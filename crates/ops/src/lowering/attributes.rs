//! Reading a node's attributes.

use super::{Lowering, normalize_axis};
use crate::error::{OpError, Result, ensure};

impl<'a> Lowering<'a> {
    pub fn int_attr(&self, name: &str, default: i64) -> i64 {
        self.attrs.int(name).unwrap_or(default)
    }

    pub fn text_attr(&self, name: &str, default: &'a str) -> &'a str {
        self.attrs.text(name).unwrap_or(default)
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
}
