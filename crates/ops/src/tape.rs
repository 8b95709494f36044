//! The record of every tensor that lowering has made, and of the primitives that write them.

use std::collections::VecDeque;
use std::sync::Arc;

use tensorscope_graph::limits::MAX_RANK;
use tensorscope_graph::{Constant, DType, Dim, Node, SymbolKind, Tensor, ValueId};
use tensorscope_prim::{BufferId, Primitive, RolledLoop, Source, Step, Work};

use crate::error::{OpError, Result, ensure, invalid, unsupported};
use crate::known::{self, Known};
use crate::val::Val;

/// A size with a longer formula gets a fresh symbol, so that deep graphs stay linear in cost.
const MAX_SIZE_COMPLEXITY: usize = 60;
/// Bounds what unrolled loops and recurrent cells may produce.
pub(crate) const MAX_STEPS: usize = 8_000_000;

pub(crate) struct Slot {
    pub val: Val,
    pub source: Source,
    pub known: Option<Arc<[Known]>>,
    pub value: Option<ValueId>,
    /// The buffer that holds its elements: itself, unless it is a reshape made by the same node.
    pub storage: BufferId,
}

/// What the node being lowered has done so far.
#[derive(Default)]
pub(crate) struct Tally {
    /// Buffers before this one are older than the node.
    pub first_buffer: usize,
    pub work: Work,
    /// How many elements each primitive can take from an older buffer.
    pub touched: Vec<(BufferId, Dim)>,
    /// Results of primitives that a fuser cannot inline.
    pub materialized: Vec<Val>,
    /// The first fault. Builders record it and carry on, which keeps lowerings short.
    pub fault: Option<OpError>,
}

#[derive(Default)]
pub(crate) struct Tape {
    slots: Vec<Slot>,
    /// `None` while only inferring.
    pub steps: Option<Vec<Step>>,
    /// `None` unless planning, since a run takes every iteration of its loops.
    pub rolled_loops: Option<Vec<RolledLoop>>,
    pub tally: Tally,
    /// Values that the node asked for on its earlier attempts, in order.
    pub answers: VecDeque<Arc<[Known]>>,
    /// Pairs of sizes that the graph needs to be equal, where that is not evident.
    pub equalities: Vec<(Dim, Dim)>,
    fresh_symbols: u32,
}

impl Tape {
    pub fn emitting() -> Tape {
        Tape { steps: Some(Vec::new()), ..Tape::default() }
    }

    /// An empty tape that goes on from this one's symbols.
    pub fn without_tensors(&self) -> Tape {
        let equalities = self.equalities.clone();
        Tape { equalities, fresh_symbols: self.fresh_symbols, ..Tape::default() }
    }

    pub fn planning() -> Tape {
        Tape { rolled_loops: Some(Vec::new()), ..Tape::emitting() }
    }

    pub fn next_buffer(&self) -> BufferId {
        BufferId(self.slots.len() as u32)
    }

    pub fn slot(&self, id: BufferId) -> &Slot {
        &self.slots[id.0 as usize]
    }

    pub fn slot_mut(&mut self, id: BufferId) -> &mut Slot {
        &mut self.slots[id.0 as usize]
    }

    pub fn begin_node(&mut self) {
        self.tally = Tally { first_buffer: self.slots.len(), ..Tally::default() };
    }

    pub fn is_from_this_node(&self, id: BufferId) -> bool {
        id.0 as usize >= self.tally.first_buffer
    }

    pub fn fresh(&mut self, kind: SymbolKind) -> Dim {
        self.fresh_symbols += 1;
        Dim::symbol(kind, &format!("?{}", self.fresh_symbols))
    }

    pub fn fresh_symbol_count(&self) -> u32 {
        self.fresh_symbols
    }

    pub fn add(&mut self, dtype: DType, shape: Arc<[Dim]>, source: Source) -> Val {
        let val = Val { id: self.next_buffer(), dtype, shape };
        self.slots.push(Slot {
            val: val.clone(),
            source,
            known: None,
            value: None,
            storage: val.id,
        });
        val
    }

    pub fn constant(&mut self, constant: Constant) -> Val {
        let known = constant.literal().map(elements_of);
        let shape = constant.shape().iter().map(|&extent| Dim::from(extent)).collect();
        let val = self.add(constant.dtype(), shape, Source::Constant(constant));
        self.slot_mut(val.id).known = known;
        val
    }

    /// The value of a tensor whose every element is a known number.
    pub fn literal(&self, val: &Val) -> Option<Tensor> {
        let known = self.slot(val.id).known.as_ref()?;
        let scalars: Vec<_> = known.iter().map(Known::scalar).collect::<Option<_>>()?;
        Tensor::from_scalars(val.dtype, &val.fixed_shape()?, scalars).ok()
    }

    /// Adds the tensor that `primitive` writes.
    pub fn push(
        &mut self,
        node: &Node,
        primitive: Primitive<Dim>,
        dtype: DType,
        shape: &[Dim],
    ) -> Val {
        let shape: Arc<[Dim]> = shape.iter().map(|dim| self.bounded(dim, &primitive)).collect();
        let val = self.add(dtype, shape, Source::Computed);
        if self.tally.fault.is_none() {
            self.tally.fault = self.record(node, primitive, &val).err();
        }
        val
    }

    fn bounded(&mut self, dim: &Dim, primitive: &Primitive<Dim>) -> Dim {
        // Where the operands' sizes are formulas, an invalid one grew too long to write down.
        let is_symbolic = |&read: &BufferId| self.slot(read).val.fixed_shape().is_none();
        let is_lost = !dim.is_valid() && primitive.reads().iter().any(is_symbolic);
        if is_lost || dim.complexity() > MAX_SIZE_COMPLEXITY {
            self.fresh(SymbolKind::Size)
        } else {
            dim.clone()
        }
    }

    fn record(&mut self, node: &Node, primitive: Primitive<Dim>, output: &Val) -> Result<()> {
        let domain = self.check(&primitive, output)?;
        let reads = primitive.reads();
        self.slot_mut(output.id).known =
            known::evaluate(self, &primitive, &reads, output.dtype, &output.shape);
        if self.steps.is_none() {
            self.count(&primitive, &reads, output, domain);
            return Ok(());
        }
        let dtypes = reads.iter().map(|&read| self.slot(read).val.dtype);
        if let Some(dtype) = dtypes.chain([output.dtype]).find(|dtype| !dtype.is_computable()) {
            return Err(unsupported(format!("{dtype} tensors can be shown but not computed with")));
        }
        if let Some(tensor) = self.literal(output) {
            self.slot_mut(output.id).source = Source::Constant(tensor.into());
            return Ok(());
        }
        let primitive = primitive.convert(Dim::size).ok_or(OpError::Overflow)?;
        let steps = self.steps.get_or_insert_default();
        if steps.len() >= MAX_STEPS {
            return Err(unsupported(format!("it unrolls past the limit of {MAX_STEPS} steps")));
        }
        steps.push(Step {
            primitive,
            output: output.id,
            op: node.op,
            origins: node.origins.clone(),
        });
        Ok(())
    }

    /// Gives the number of points in the primitive's loop nest.
    fn check(&self, primitive: &Primitive<Dim>, output: &Val) -> Result<Dim> {
        let (outer, inner): (&[Dim], &[Dim]) = match primitive {
            Primitive::Reduce { extents, .. } | Primitive::Contract { extents, .. } => {
                (&output.shape, extents)
            }
            Primitive::Scatter { extents, .. } => (&output.shape, extents),
            _ => (&output.shape, &[]),
        };
        ensure!(
            outer.len() + inner.len() <= MAX_RANK,
            "it has more than the limit of {MAX_RANK} axes"
        );
        for dim in outer.iter().chain(inner) {
            ensure!(dim.fixed().is_none_or(|size| size >= 0), "a size comes out negative: {dim}");
        }
        let is_fixed = outer.iter().all(|dim| dim.complexity() == 0);
        if is_fixed && !(output.element_count() * output.dtype.bits()).is_valid() {
            return Err(OpError::Overflow);
        }
        let mut mismatch = None;
        for expr in primitive.expressions() {
            expr.visit_loads(&mut |buffer, indices| {
                let shape = &self.slot(buffer).val.shape;
                if shape.len() != indices.len() {
                    let needed = indices.len();
                    mismatch =
                        Some(invalid(format!("an operand of shape {shape:?} needs rank {needed}")));
                }
            });
        }
        mismatch.map_or_else(|| Ok(Dim::product(outer.iter().chain(inner))), Err)
    }

    fn count(&mut self, primitive: &Primitive<Dim>, reads: &[BufferId], output: &Val, domain: Dim) {
        if let Primitive::Reshape { input } = primitive {
            self.slot_mut(output.id).storage = self.slot(*input).storage;
            return;
        }
        self.tally.work += &Work::of(primitive, &output.shape);
        let reads_all = matches!(primitive, Primitive::Host { .. } | Primitive::Opaque { .. });
        for &read in reads {
            let slot = self.slot(read);
            if !self.is_from_this_node(slot.storage) {
                let elements = if reads_all { slot.val.element_count() } else { domain.clone() };
                self.tally.touched.push((slot.storage, elements));
            }
        }
        if !matches!(primitive, Primitive::Map { .. } | Primitive::Opaque { .. }) {
            self.tally.materialized.push(output.clone());
        }
    }
}

pub(crate) fn elements_of(tensor: &Tensor) -> Arc<[Known]> {
    tensor.scalars().map(Known::Scalar).collect()
}
