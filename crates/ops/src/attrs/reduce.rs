//! Operators that reduce, order or normalize along axes.

use super::read::{AttrOrInput, Attribute, choices, views};
use crate::error::Result;
use crate::lowering::normalize_axis;

views! {
    /// ReduceSum, ReduceMean and the other reductions, and QLinearReduceMean.
    Reduce {
        axes: AttrOrInput<&'a [i64]> = or_input(1);
        keepdims: bool = or(true);
        noop_with_empty_axes: bool = or(false);
    }

    /// ArgMax and ArgMin.
    ArgExtreme {
        axis: i64 = or(0);
        keepdims: bool = or(true);
        select_last_index: bool = or(false);
    }

    /// CumSum and CumProd.
    CumSum {
        exclusive: bool = or(false);
        reverse: bool = or(false);
    }

    LogCumSumExp {
        axis: i64 = or(0);
    }

    /// Softmax, LogSoftmax and Hardmax.
    Softmax {
        axis: i64 = or_by_opset(1, 13, -1);
    }

    BiasSoftmax {
        axis: i64 = or(1);
        is_inner_broadcast: bool = or(false);
    }

    TopK {
        axis: i64 = or(-1);
        k: AttrOrInput<i64> = or_input(1);
        largest: bool = or(true);
    }

    Compress {
        /// `None` flattens the input.
        axis: Option<i64> = optional();
    }

    Unique {
        /// `None` flattens the input.
        axis: Option<i64> = optional();
        sorted: bool = or(true);
    }

    /// NegativeLogLikelihoodLoss and SoftmaxCrossEntropyLoss.
    Loss {
        ignore_index: Option<i64> = optional();
        reduction: LossReduction = or(LossReduction::Mean);
    }
}

choices! {
    LossReduction { None = "none", Sum = "sum", Mean = "mean", }
}

impl Softmax<'_> {
    /// Whether all the axes from `axis` on form one row, as they do before opset 13.
    pub fn flattens(self) -> bool {
        self.0.opset < 13
    }

    /// The axis, counted from the front. A vector has no axis 1, so by default it is one row.
    pub fn axis_in(self, rank: usize) -> Result<usize> {
        let is_default = || Attribute::new(self.0, "axis").optional::<i64>().is_none();
        let axis = if rank <= 1 && is_default() { -1 } else { self.axis() };
        normalize_axis(axis, rank)
    }
}
