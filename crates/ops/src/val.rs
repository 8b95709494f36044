//! What a lowering reads and returns.

use std::sync::Arc;

use smallvec::SmallVec;
use tensorscope_graph::{DType, Dim};
use tensorscope_prim::{BufferId, Expr};

use crate::error::{Result, ensure, invalid};

/// A tensor during lowering. Cloning it copies no elements.
#[derive(Clone, Debug)]
pub(crate) struct Val {
    pub id: BufferId,
    pub dtype: DType,
    pub shape: Arc<[Dim]>,
}

impl Val {
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The axes after the batch and the channels.
    pub fn spatial_axes(&self) -> Vec<usize> {
        (2..self.rank()).collect()
    }

    pub fn element_count(&self) -> Dim {
        Dim::product(self.shape.iter())
    }

    /// `None` for strings.
    pub fn bytes(&self) -> Option<Dim> {
        match self.dtype.bits() {
            0 => None,
            bits if bits % 8 == 0 => Some(self.element_count() * (bits / 8)),
            bits => Some((self.element_count() * bits).ceil_div(8)),
        }
    }

    pub fn fixed_shape(&self) -> Option<Vec<u64>> {
        self.shape.iter().map(Dim::size).collect()
    }

    /// The shape, if its rank is `N`. `what` names the operand in the error.
    pub fn dims<const N: usize>(&self, what: &str) -> Result<[Dim; N]> {
        <&[Dim; N]>::try_from(&*self.shape).cloned().map_err(|_| {
            invalid(format!("{what} must have rank {N}, but its shape is {:?}", self.shape))
        })
    }

    pub fn require_rank_at_least(&self, least: usize, what: &str) -> Result<()> {
        let shape = &self.shape;
        ensure!(
            self.rank() >= least,
            "{what} needs rank {least} or more, but its shape is {shape:?}"
        );
        Ok(())
    }

    /// The element at one index for each axis.
    pub fn at(&self, indices: impl IntoIterator<Item = impl Into<Expr>>) -> Expr {
        Expr::load(self.id, self.dtype, indices.into_iter().map(Into::into))
    }

    /// The element at `indices` with one of them replaced.
    pub fn at_with(&self, indices: &[Expr], axis: usize, index: impl Into<Expr>) -> Expr {
        let index = index.into();
        self.at(indices.iter().enumerate().map(|(k, i)| if k == axis { &index } else { i }))
    }

    /// The element under NumPy's broadcasting: aligned at the right, with extents of 1 repeated.
    pub fn at_broadcast(&self, indices: &[Expr]) -> Expr {
        let aligned = &indices[indices.len().saturating_sub(self.rank())..];
        let pick = |(dim, index): (&Dim, &Expr)| if *dim == 1 { 0.into() } else { index.clone() };
        self.at(self.shape.iter().zip(aligned).map(pick))
    }

    /// The element at a row-major position.
    pub fn at_flat(&self, position: impl Into<Expr>) -> Expr {
        self.at(unravel(position.into(), &self.shape))
    }

    /// The only element of a scalar, of whatever rank.
    pub fn item(&self) -> Expr {
        self.at(std::iter::repeat_n(0, self.rank()))
    }
}

/// The row-major position of `indices` in `shape`.
pub(crate) fn ravel(indices: &[Expr], shape: &[Dim]) -> Expr {
    indices.iter().zip(shape).fold(Expr::from(0), |position, (index, dim)| position * dim + index)
}

/// The inverse of [`ravel`].
pub(crate) fn unravel(mut position: Expr, shape: &[Dim]) -> Vec<Expr> {
    let mut indices = Vec::with_capacity(shape.len());
    for (axis, dim) in shape.iter().enumerate().rev() {
        indices.push(if axis == 0 { position.clone() } else { &position % dim });
        position = position / dim;
    }
    indices.reverse();
    indices
}

/// What a value of the graph is bound to.
#[derive(Clone, Debug)]
pub(crate) enum Operand {
    Tensor(Val),
    Sequence(Arc<[Val]>),
    /// At least its element type or its rank is unknown.
    Untyped {
        dtype: Option<DType>,
        shape: Option<Arc<[Dim]>>,
    },
}

impl Operand {
    pub const UNKNOWN: Operand = Operand::Untyped { dtype: None, shape: None };

    pub fn tensor(&self) -> Option<&Val> {
        if let Operand::Tensor(val) = self { Some(val) } else { None }
    }

    /// The tensor, or the tensors of a sequence.
    pub fn vals(&self) -> &[Val] {
        match self {
            Operand::Tensor(val) => std::slice::from_ref(val),
            Operand::Sequence(vals) => vals,
            Operand::Untyped { .. } => &[],
        }
    }

    pub fn dtype(&self) -> Option<DType> {
        match self {
            Operand::Tensor(val) => Some(val.dtype),
            Operand::Sequence(_) => None,
            Operand::Untyped { dtype, .. } => *dtype,
        }
    }

    pub fn shape(&self) -> Option<&Arc<[Dim]>> {
        match self {
            Operand::Tensor(val) => Some(&val.shape),
            Operand::Sequence(_) => None,
            Operand::Untyped { shape, .. } => shape.as_ref(),
        }
    }

    pub fn bytes(&self) -> Option<Dim> {
        let sum = || self.vals().iter().try_fold(Dim::ZERO, |sum, val| Some(sum + val.bytes()?));
        if matches!(self, Operand::Untyped { .. }) { None } else { sum() }
    }
}

/// A node's results by position. An output that the node does not ask for may be `None`.
pub(crate) struct Outputs(pub SmallVec<[Option<Operand>; 1]>);

impl From<Operand> for Outputs {
    fn from(operand: Operand) -> Outputs {
        Outputs([Some(operand)].into())
    }
}

impl From<Vec<Operand>> for Outputs {
    fn from(operands: Vec<Operand>) -> Outputs {
        Outputs(operands.into_iter().map(Some).collect())
    }
}

impl From<Val> for Outputs {
    fn from(val: Val) -> Outputs {
        Operand::Tensor(val).into()
    }
}

impl<V: Into<Option<Val>>, const N: usize> From<[V; N]> for Outputs {
    fn from(vals: [V; N]) -> Outputs {
        vals.into_iter().collect()
    }
}

impl<V: Into<Option<Val>>> FromIterator<V> for Outputs {
    fn from_iter<I: IntoIterator<Item = V>>(vals: I) -> Outputs {
        Outputs(vals.into_iter().map(|val| val.into().map(Operand::Tensor)).collect())
    }
}
