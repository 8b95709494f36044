//! The loop nests that every operator lowers onto.

use std::fmt;
use std::sync::Arc;

use smallvec::SmallVec;
use tensorscope_graph::Tensor;

use crate::{BufferId, Expr, ReduceOp};

/// A sequential algorithm with no parallel form. It fills its output, which starts as zeros.
#[derive(Clone)]
pub struct HostFn(pub Arc<FillOutput>);

type FillOutput = dyn Fn(&[Tensor], &mut Tensor) + Send + Sync;

impl fmt::Debug for HostFn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("HostFn")
    }
}

/// How one output buffer is computed. `Size` is `Dim` during inference and `u64` in a program.
///
/// In an expression, the output's axes come first and `extents` follow, unless said otherwise.
/// Results are converted to the output's element type when they are stored.
#[derive(Clone, Debug)]
pub enum Primitive<Size = u64> {
    /// `out[i] = body(i)`. Also transposes, slices, gathers and pads, through its indices.
    Map {
        body: Expr,
    },
    /// The same elements under the output's shape. Nothing is computed or copied.
    Reshape {
        input: BufferId,
    },
    Concat {
        axis: usize,
        inputs: Vec<BufferId>,
    },
    /// `out[i] = op over r of body(i, r)`. The body has the output's compute type.
    Reduce {
        op: ReduceOp,
        extents: Vec<Size>,
        body: Expr,
    },
    /// `out[i] = sum over r of left(i, r) * right(i, r)`, in the output's compute type. An output
    /// axis is a row, a column or a batch axis according to which sides use it.
    Contract {
        extents: Vec<Size>,
        left: Expr,
        right: Expr,
    },
    /// A copy of `base`, then `out[indices(j)] = value(j)` for every `j` in `extents`, combined
    /// with what is there if `combine` is set. The only axes are those of `extents`. Writes out
    /// of range are dropped.
    Scatter {
        base: BufferId,
        extents: Vec<Size>,
        indices: Vec<Expr>,
        value: Expr,
        combine: Option<ReduceOp>,
    },
    /// A running `op` along one axis.
    Scan {
        op: ReduceOp,
        input: BufferId,
        axis: usize,
        exclusive: bool,
        reverse: bool,
    },
    /// The positions that would sort `input` along one axis, stably.
    Sort {
        input: BufferId,
        axis: usize,
        descending: bool,
    },
    /// Runs on the CPU only.
    Host {
        inputs: Vec<BufferId>,
        run: HostFn,
    },
    /// Has a shape but cannot run.
    Opaque {
        inputs: Vec<BufferId>,
    },
}

impl<Size> Primitive<Size> {
    pub fn expressions(&self) -> SmallVec<[&Expr; 2]> {
        match self {
            Primitive::Map { body } | Primitive::Reduce { body, .. } => {
                [body].into_iter().collect()
            }
            Primitive::Contract { left, right, .. } => [left, right].into(),
            Primitive::Scatter { indices, value, .. } => indices.iter().chain([value]).collect(),
            _ => SmallVec::new(),
        }
    }

    /// The buffers that it reads, sorted, each once.
    pub fn reads(&self) -> SmallVec<[BufferId; 4]> {
        let mut reads: SmallVec<[BufferId; 4]> = match self {
            Primitive::Reshape { input }
            | Primitive::Scatter { base: input, .. }
            | Primitive::Scan { input, .. }
            | Primitive::Sort { input, .. } => [*input].into_iter().collect(),
            Primitive::Concat { inputs, .. }
            | Primitive::Host { inputs, .. }
            | Primitive::Opaque { inputs } => inputs.as_slice().into(),
            _ => SmallVec::new(),
        };
        for expr in self.expressions() {
            expr.visit_loads(&mut |buffer, _| reads.push(buffer));
        }
        reads.sort_unstable();
        reads.dedup();
        reads
    }

    /// The same primitive with its extents converted; `None` if one cannot be.
    pub fn convert<To>(self, size: impl Fn(&Size) -> Option<To>) -> Option<Primitive<To>> {
        use Primitive::*;
        let all = |extents: Vec<Size>| extents.iter().map(&size).collect::<Option<Vec<To>>>();
        Some(match self {
            Map { body } => Map { body },
            Reshape { input } => Reshape { input },
            Concat { axis, inputs } => Concat { axis, inputs },
            Reduce { op, extents, body } => Reduce { op, extents: all(extents)?, body },
            Contract { extents, left, right } => Contract { extents: all(extents)?, left, right },
            Scatter { base, extents, indices, value, combine } => {
                Scatter { base, extents: all(extents)?, indices, value, combine }
            }
            Scan { op, input, axis, exclusive, reverse } => {
                Scan { op, input, axis, exclusive, reverse }
            }
            Sort { input, axis, descending } => Sort { input, axis, descending },
            Host { inputs, run } => Host { inputs, run },
            Opaque { inputs } => Opaque { inputs },
        })
    }
}
