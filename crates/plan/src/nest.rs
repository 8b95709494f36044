//! The loop nests that kernels are made of. Each has a skeleton in `tensorscope-gpu`.

use smallvec::SmallVec;
use tensorscope_prim::ReduceOp;

use crate::expr::{Axes, ExprArena, ExprId};

/// `output[position] = value`, where `position` is row-major.
#[derive(Clone, Copy, Debug)]
pub struct Store {
    pub position: ExprId,
    pub value: ExprId,
}

#[derive(Clone, Debug)]
pub enum Nest {
    /// One piece, or one for each part of a Concat.
    Elementwise(Vec<Piece>),
    Rows(Rows),
    Contraction(Contraction),
    Attention(Box<Attention>),
    /// Writes into an output that is already filled. A negative position is dropped.
    Scatter {
        piece: Piece,
        combine: Option<ReduceOp>,
    },
    Scan {
        line: Line,
        op: ReduceOp,
        exclusive: bool,
        reverse: bool,
    },
    Sort {
        line: Line,
        descending: bool,
    },
    Unrunnable,
}

/// A store at every point of some axes.
#[derive(Clone, Debug)]
pub struct Piece {
    pub axes: Axes,
    pub store: Store,
}

/// For each row: reductions over its columns, one after another, and then a store.
#[derive(Clone, Debug)]
pub struct Rows {
    pub rows: Axes,
    pub columns: Axes,
    pub stages: Vec<Stage>,
    /// Once for each element if its position uses `columns`, else once for each row.
    pub store: Store,
}

/// `result = op over the columns of body`. The body may use earlier results.
#[derive(Clone, Copy, Debug)]
pub struct Stage {
    pub op: ReduceOp,
    pub body: ExprId,
    pub result: ExprId,
}

/// `result = sum over depth of left * right`, then a store that uses `result`.
#[derive(Clone, Debug)]
pub struct Contraction {
    pub batch: Axes,
    /// Used by `left` alone.
    pub rows: Axes,
    /// Used by `right` alone.
    pub columns: Axes,
    pub depth: Axes,
    pub left: ExprId,
    pub right: ExprId,
    pub result: ExprId,
    pub store: Store,
}

/// A contraction as `batch` products of an `m` by `k` matrix and a `k` by `n` one.
#[derive(Clone, Copy, Debug)]
pub struct ContractionSize {
    pub batch: u64,
    pub m: u64,
    pub n: u64,
    pub k: u64,
}

impl Contraction {
    pub fn size(&self, exprs: &ExprArena) -> ContractionSize {
        ContractionSize {
            batch: exprs.count(&self.batch),
            m: exprs.count(&self.rows),
            n: exprs.count(&self.columns),
            k: exprs.count(&self.depth),
        }
    }
}

/// `result = sum over keys of softmax(score) * value`, then a store that uses `result`.
#[derive(Clone, Debug)]
pub struct Attention {
    pub batch: Axes,
    pub queries: Axes,
    pub keys: Axes,
    /// The axes of one query or key.
    pub depth: Axes,
    /// The axes of one value.
    pub width: Axes,
    pub query: ExprId,
    pub key: ExprId,
    /// Stands for the sum over `depth` of `query * key` in `score`.
    pub product: ExprId,
    pub score: ExprId,
    pub value: ExprId,
    /// Whether a query whose keys are all masked gives zeros instead of NaN.
    pub zero_if_masked: bool,
    pub result: ExprId,
    pub store: Store,
}

/// A tensor seen as lines along one axis. `store.value` is the input's element.
#[derive(Clone, Debug)]
pub struct Line {
    pub lines: Axes,
    pub along: Axes,
    pub store: Store,
}

/// Places in a nest that hold an expression.
type Slots<'a> = SmallVec<[&'a mut ExprId; 8]>;

impl Store {
    fn roots_mut(&mut self) -> [&mut ExprId; 2] {
        [&mut self.value, &mut self.position]
    }
}

impl Nest {
    /// Every expression that is evaluated: those of the inner loops, and then each store's value
    /// and position.
    pub fn roots(&self) -> Vec<ExprId> {
        self.clone().roots_mut().into_iter().map(|root| *root).collect()
    }

    pub(crate) fn roots_mut(&mut self) -> Slots<'_> {
        let mut roots = Slots::new();
        match self {
            Nest::Elementwise(pieces) => {
                roots.extend(pieces.iter_mut().flat_map(|piece| piece.store.roots_mut()));
            }
            Nest::Rows(nest) => {
                roots.extend(nest.stages.iter_mut().map(|stage| &mut stage.body));
                roots.extend(nest.store.roots_mut());
            }
            Nest::Contraction(nest) => {
                roots.extend([&mut nest.left, &mut nest.right]);
                roots.extend(nest.store.roots_mut());
            }
            Nest::Attention(nest) => {
                roots.extend([&mut nest.query, &mut nest.key, &mut nest.score, &mut nest.value]);
                roots.extend(nest.store.roots_mut());
            }
            Nest::Scatter { piece, .. } => roots.extend(piece.store.roots_mut()),
            Nest::Scan { line, .. } | Nest::Sort { line, .. } => {
                roots.extend(line.store.roots_mut());
            }
            Nest::Unrunnable => {}
        }
        roots
    }

    /// Every loop variable and placeholder.
    pub(crate) fn variables_mut(&mut self) -> Slots<'_> {
        match self {
            Nest::Elementwise(pieces) => pieces.iter_mut().flat_map(|it| &mut it.axes).collect(),
            Nest::Rows(Rows { rows, columns, stages, .. }) => {
                let results = stages.iter_mut().map(|stage| &mut stage.result);
                [rows, columns].into_iter().flatten().chain(results).collect()
            }
            Nest::Contraction(Contraction { batch, rows, columns, depth, result, .. }) => {
                [batch, rows, columns, depth].into_iter().flatten().chain([result]).collect()
            }
            Nest::Attention(nest) => {
                let Attention { batch, queries, keys, depth, width, product, result, .. } =
                    &mut **nest;
                let axes = [batch, queries, keys, depth, width].into_iter().flatten();
                axes.chain([product, result]).collect()
            }
            Nest::Scatter { piece, .. } => piece.axes.iter_mut().collect(),
            Nest::Scan { line, .. } | Nest::Sort { line, .. } => {
                line.lines.iter_mut().chain(&mut line.along).collect()
            }
            Nest::Unrunnable => Slots::new(),
        }
    }
}
