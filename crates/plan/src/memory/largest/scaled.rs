//! A plan's buffers at other values of one dimension.
//!
//! Each buffer keeps its lifetime. Its size changes in proportion to its formula, so the formula
//! need only have the right growth: the real plan gives the factor.

use std::cell::OnceCell;
use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use tensorscope_graph::{Dim, element_count};
use tensorscope_report::{BufferLifetime, MemoryReport};

use super::formulas::Formulas;
use crate::memory::blocks::{Block, Span, total};
use crate::memory::conflicts::Conflicts;
use crate::memory::pools::Pools;
use crate::plan::PlanBuffer;

/// Which buffers share a pool once they are scaled.
#[derive(Clone, Copy)]
pub enum Pooling {
    /// Those that do in the plan. It is quick, and usually needs more bytes than a new plan would.
    AsPlanned,
    /// Those that the planner puts together at the new sizes.
    Redone,
}

/// A plan, with the formula of each of its buffers.
pub struct CalibratedPlan<'a> {
    formulas: &'a Formulas<'a>,
    memory: &'a MemoryReport,
    /// Each distinct formula once.
    distinct: Vec<Dim>,
    /// Positions in `distinct`, under each dimension that they mention.
    by_dimension: FxHashMap<String, Vec<usize>>,
    /// In the report's order.
    buffers: Vec<Buffer<'a>>,
    /// By pool. Of the buffers that share a pool and a formula, only the largest.
    largest_in_pools: Vec<Buffer<'a>>,
    allocations: OnceCell<Allocations>,
}

#[derive(Clone, Copy)]
struct Buffer<'a> {
    planned: &'a BufferLifetime,
    /// Without padding.
    bytes: u64,
    /// A position in [`CalibratedPlan::distinct`].
    formula: Option<usize>,
}

/// What pooling needs and sizes do not change.
struct Allocations {
    blocks: Vec<Block>,
    conflicts: Option<Conflicts>,
}

impl<'a> CalibratedPlan<'a> {
    pub fn new(formulas: &'a Formulas, memory: &'a MemoryReport) -> CalibratedPlan<'a> {
        let mut distinct: Vec<Dim> = Vec::new();
        let mut positions: FxHashMap<Dim, usize> = FxHashMap::default();
        let mut buffers = Vec::with_capacity(memory.buffers.len());
        for planned in &memory.buffers {
            let formula = formulas.of(planned).map(|formula| {
                *positions.entry(formula).or_insert_with_key(|formula| {
                    distinct.push(formula.clone());
                    distinct.len() - 1
                })
            });
            let bytes = element_count(&planned.shape).saturating_mul(PlanBuffer::WORD_BYTES);
            buffers.push(Buffer { planned, bytes, formula });
        }

        let mut by_dimension: FxHashMap<String, Vec<usize>> = FxHashMap::default();
        for (position, formula) in distinct.iter().enumerate() {
            for symbol in formula.symbols() {
                by_dimension.entry(symbol.name.to_string()).or_default().push(position);
            }
        }

        let mut largest_in_pools = buffers.clone();
        largest_in_pools.sort_by_key(|it| (it.planned.pool, it.formula, Reverse(it.bytes)));
        largest_in_pools.dedup_by_key(|it| (it.planned.pool, it.formula));
        CalibratedPlan {
            formulas,
            memory,
            distinct,
            by_dimension,
            buffers,
            largest_in_pools,
            allocations: OnceCell::new(),
        }
    }

    /// The plan was made with the dimension `name` at `planned_at`. Gives `None` if no buffer has
    /// another size at `far_value`.
    pub fn varying<'p>(
        &'p self,
        name: &'p str,
        planned_at: u64,
        far_value: u64,
    ) -> Option<ScaledPlan<'p>> {
        let evaluate =
            |formula: usize, value| self.formulas.evaluate(&self.distinct[formula], name, value);
        let mut baselines = FxHashMap::default();
        for &formula in self.by_dimension.get(name)? {
            if let Some(baseline @ 1..) = evaluate(formula, planned_at) {
                baselines.insert(formula, baseline);
            }
        }
        let grows = baselines.iter().any(|(&it, &size)| evaluate(it, far_value) != Some(size));
        if !grows {
            return None;
        }

        let mut scaled = ScaledPlan {
            plan: self,
            name,
            baselines,
            varying_pools: Vec::new(),
            fixed: Vec::new(),
        };
        for pool in self.largest_in_pools.chunk_by(|a, b| a.planned.pool == b.planned.pool) {
            if pool.iter().any(|buffer| scaled.varies(buffer)) {
                scaled.varying_pools.push(pool);
            } else {
                scaled.fixed.extend(pool.iter().max_by_key(|buffer| buffer.bytes));
            }
        }
        Some(scaled)
    }

    /// A buffer that overwrites another in place continues that one's block.
    fn allocations(&self) -> &Allocations {
        self.allocations.get_or_init(|| {
            let mut blocks: Vec<Block> = Vec::new();
            let mut overwritten_block_in_pool: FxHashMap<u32, usize> = FxHashMap::default();
            for (tensor, buffer) in (0..).zip(&self.memory.buffers) {
                let span = Span { first: buffer.first_step, last: buffer.last_step };
                let copies = buffer.copies();
                let block = overwritten_block_in_pool.remove(&buffer.pool).unwrap_or(blocks.len());
                match blocks.get_mut(block) {
                    Some(block) => block.span.last = block.span.last.max(span.last),
                    None => blocks.push(Block { bytes: buffer.bytes, span, tensor, copies }),
                }
                if buffer.overwritten_in_place {
                    overwritten_block_in_pool.insert(buffer.pool, block);
                }
            }
            Allocations { conflicts: Conflicts::new(&blocks), blocks }
        })
    }
}

/// A plan as a function of one dimension.
pub struct ScaledPlan<'a> {
    plan: &'a CalibratedPlan<'a>,
    name: &'a str,
    /// The value in the plan of each formula that mentions the dimension.
    baselines: FxHashMap<usize, u64>,
    /// The pools that hold a buffer with such a formula.
    varying_pools: Vec<&'a [Buffer<'a>]>,
    /// The largest buffer of each other pool.
    fixed: Vec<&'a Buffer<'a>>,
}

impl ScaledPlan<'_> {
    /// The name of a tensor that is larger than `limit` bytes at `value`.
    pub fn tensor_above(&self, limit: u64, value: u64) -> Option<&str> {
        let bytes_of = self.sizes_at(value);
        let varying = self.varying_pools.iter().copied().flatten();
        let mut buffers = varying.chain(self.fixed.iter().copied());
        buffers.find(|buffer| bytes_of(buffer) > limit).map(|buffer| &*buffer.planned.name)
    }

    /// Weights plus pooled activations at `value`.
    pub fn required_bytes(&self, value: u64, pooling: Pooling) -> u64 {
        let bytes_of = self.sizes_at(value);
        let pooled = match pooling {
            Pooling::AsPlanned => {
                let room =
                    |buffer: &Buffer| bytes_of(buffer).saturating_mul(buffer.planned.copies());
                let varying = self.varying_pools.iter().filter_map(|it| it.iter().map(room).max());
                total(varying.chain(self.fixed.iter().map(|buffer| buffer.planned.total_bytes())))
            }
            Pooling::Redone => {
                let allocations = self.plan.allocations();
                let mut blocks = allocations.blocks.clone();
                for block in &mut blocks {
                    block.bytes = bytes_of(&self.plan.buffers[block.tensor as usize]);
                }
                Pools::new(&blocks, allocations.conflicts.as_ref()).bytes()
            }
        };
        pooled.saturating_add(self.plan.memory.weight_bytes)
    }

    fn varies(&self, buffer: &Buffer) -> bool {
        buffer.formula.is_some_and(|formula| self.baselines.contains_key(&formula))
    }

    /// Gives each buffer's bytes at `value`, with padding. A size that overflows is `u64::MAX`.
    fn sizes_at(&self, value: u64) -> impl Fn(&Buffer) -> u64 {
        let mut ratios: FxHashMap<usize, (Option<u64>, u64)> = FxHashMap::default();
        for (&formula, &baseline) in &self.baselines {
            let size = self.plan.formulas.evaluate(&self.plan.distinct[formula], self.name, value);
            ratios.insert(formula, (size, baseline));
        }
        move |buffer| match buffer.formula.and_then(|formula| ratios.get(&formula)) {
            None => buffer.planned.bytes,
            Some((None, _)) => u64::MAX,
            Some(&(Some(size), baseline)) => {
                let bytes = u128::from(buffer.bytes) * u128::from(size) / u128::from(baseline);
                PlanBuffer::padded(u64::try_from(bytes).unwrap_or(u64::MAX))
            }
        }
    }
}
