//! The loop nests that kernels are made of. Each has a skeleton in `tensorscope-gpu`.

use tensorscope_prim::ReduceOp;

use crate::expr::{Axes, ExprId};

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
    Attention(Attention),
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
    /// Whether a query that may see no key gives zeros instead of NaN.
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

impl Nest {
    /// Every expression that is evaluated.
    pub fn roots(&self) -> Vec<ExprId> {
        self.clone().roots_mut().into_iter().map(|root| *root).collect()
    }

    pub(crate) fn roots_mut(&mut self) -> Vec<&mut ExprId> {
        fn with<'a>(mut roots: Vec<&'a mut ExprId>, store: &'a mut Store) -> Vec<&'a mut ExprId> {
            roots.extend([&mut store.value, &mut store.position]);
            roots
        }
        match self {
            Nest::Elementwise(pieces) => {
                pieces.iter_mut().fold(Vec::new(), |roots, piece| with(roots, &mut piece.store))
            }
            Nest::Rows(Rows { stages, store, .. }) => {
                with(stages.iter_mut().map(|stage| &mut stage.body).collect(), store)
            }
            Nest::Contraction(Contraction { left, right, store, .. }) => {
                with(vec![left, right], store)
            }
            Nest::Attention(Attention { query, key, score, value, store, .. }) => {
                with(vec![query, key, score, value], store)
            }
            Nest::Scatter { piece, .. } => with(Vec::new(), &mut piece.store),
            Nest::Scan { line, .. } | Nest::Sort { line, .. } => with(Vec::new(), &mut line.store),
            Nest::Unrunnable => Vec::new(),
        }
    }

    /// Every loop variable and placeholder.
    pub(crate) fn variables_mut(&mut self) -> Vec<&mut ExprId> {
        match self {
            Nest::Elementwise(pieces) => pieces.iter_mut().flat_map(|p| &mut p.axes).collect(),
            Nest::Rows(Rows { rows, columns, stages, .. }) => {
                let results = stages.iter_mut().map(|stage| &mut stage.result);
                [rows, columns].into_iter().flatten().chain(results).collect()
            }
            Nest::Contraction(Contraction { batch, rows, columns, depth, result, .. }) => {
                [batch, rows, columns, depth].into_iter().flatten().chain([result]).collect()
            }
            Nest::Attention(Attention {
                batch,
                queries,
                keys,
                depth,
                width,
                product,
                result,
                ..
            }) => {
                let axes = [batch, queries, keys, depth, width].into_iter().flatten();
                axes.chain([product, result]).collect()
            }
            Nest::Scatter { piece, .. } => piece.axes.iter_mut().collect(),
            Nest::Scan { line, .. } | Nest::Sort { line, .. } => {
                line.lines.iter_mut().chain(&mut line.along).collect()
            }
            Nest::Unrunnable => Vec::new(),
        }
    }
}
