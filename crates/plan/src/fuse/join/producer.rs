//! The step that is to be fused, and the limits that it must fit.

use tensorscope_prim::{Expr, Step};

use crate::fuse::context::Context;
use crate::fuse::group::FusionGroup;
use crate::plan::MissReason;

/// Operations in one kernel. It bounds compile time, and the depth of every recursion over the
/// kernel's expressions.
const MAX_SIZE: usize = 300;

/// Why a step stays out of its readers.
#[derive(Clone, Copy)]
pub enum Declined {
    /// No kernel could have done both, so the report does not mention it.
    NothingToGain,
    Missed(MissReason),
}

impl Declined {
    pub fn miss_reason(self) -> Option<MissReason> {
        match self {
            Declined::NothingToGain => None,
            Declined::Missed(reason) => Some(reason),
        }
    }
}

pub struct Producer<'a> {
    /// Its place in the program.
    pub index: usize,
    pub step: &'a Step,
    /// The operations that one copy of it adds to a kernel.
    pub size: usize,
}

impl<'a> Producer<'a> {
    pub fn new(context: &Context<'a>, index: usize) -> Producer<'a> {
        let step = &context.program.steps[index];
        let size: usize = step.primitive.expressions().into_iter().map(operation_count).sum();
        Producer { index, step, size: size.max(1) }
    }

    /// Whether `reader` can take `copies` of it, and bind what it reads.
    pub fn check_room(&self, reader: &FusionGroup, copies: usize) -> Result<(), Declined> {
        let options = reader.context.options;
        let bindings = reader.bindings_with(&self.step.primitive.reads(), Some(self.step.output));
        if bindings > options.read_bindings() {
            let limit = options.max_storage_bindings;
            return Err(Declined::Missed(MissReason::Bindings { limit }));
        }
        if reader.size + self.size * copies > MAX_SIZE {
            return Err(Declined::Missed(MissReason::ExpressionSize));
        }
        Ok(())
    }
}

/// The distinct subexpressions that have operands, and at least one.
pub fn operation_count(body: &Expr) -> usize {
    let mut count = 0;
    body.visit_where(&|expr| !expr.is_leaf(), &mut |_| count += 1);
    count.max(1)
}
