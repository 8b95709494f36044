//! What the fuser knows about a program before it decides anything.

use rustc_hash::{FxHashMap, FxHashSet};
use tensorscope_graph::Scalar;
use tensorscope_prim::{Buffer, BufferId, Primitive, Program, Source};

use crate::plan::{DeviceLayout, FuseOptions};

pub(super) struct Context<'a> {
    pub program: &'a Program,
    pub options: &'a FuseOptions,
    /// For each reshape, the buffer that holds its elements.
    aliases: FxHashMap<BufferId, BufferId>,
    results: FxHashSet<BufferId>,
    /// Maps of weights alone, and whether one of those weights is packed.
    of_weights: FxHashMap<BufferId, bool>,
    /// Reductions, and maps of them that are no larger.
    statistics: FxHashSet<BufferId>,
}

impl<'a> Context<'a> {
    pub fn new(program: &'a Program, options: &'a FuseOptions) -> Context<'a> {
        let mut context = Context {
            program,
            options,
            aliases: FxHashMap::default(),
            results: FxHashSet::default(),
            of_weights: FxHashMap::default(),
            statistics: FxHashSet::default(),
        };
        for step in &program.steps {
            match step.primitive {
                Primitive::Reshape { input } => {
                    context.aliases.insert(step.output, context.storage(input));
                }
                Primitive::Reduce { .. } => {
                    context.statistics.insert(step.output);
                }
                Primitive::Map { .. } => context.note_map(step.output, &step.primitive.reads()),
                _ => {}
            }
        }
        context.results = program.results.iter().map(|&id| context.storage(id)).collect();
        context
    }

    fn note_map(&mut self, output: BufferId, reads: &[BufferId]) {
        let element_count = self.buffer(output).element_count();
        let mut reads_only_weights = true;
        let mut reads_packed_weight = false;
        for &read in reads {
            let read = self.storage(read);
            let buffer = self.buffer(read);
            if matches!(buffer.source, Source::Constant(_)) {
                reads_packed_weight |= buffer.dtype.bits() < 32;
            } else if let Some(&is_packed) = self.of_weights.get(&read) {
                reads_packed_weight |= is_packed;
            } else {
                reads_only_weights = false;
            }
            if self.statistics.contains(&read) && buffer.element_count() == element_count {
                self.statistics.insert(output);
            }
        }
        if reads_only_weights {
            self.of_weights.insert(output, reads_packed_weight);
        }
    }

    pub fn buffer(&self, id: BufferId) -> &'a Buffer {
        &self.program.buffers[&id]
    }

    /// The buffer that holds the elements of `id`, which may be a reshape.
    pub fn storage(&self, id: BufferId) -> BufferId {
        self.aliases.get(&id).copied().unwrap_or(id)
    }

    pub fn is_result(&self, id: BufferId) -> bool {
        self.results.contains(&id)
    }

    pub fn is_empty(&self, id: BufferId) -> bool {
        self.buffer(id).shape.contains(&0)
    }

    /// Storing such a value would undo the packing of the weights that it comes from.
    pub fn unpacks_weights(&self, id: BufferId) -> bool {
        self.of_weights.get(&id) == Some(&true)
    }

    pub fn is_statistic(&self, id: BufferId) -> bool {
        self.statistics.contains(&id)
    }

    pub fn bindings(&self, id: BufferId) -> u64 {
        bindings(self.buffer(self.storage(id)), self.options)
    }
}

/// The value of every load from a buffer that needs no binding.
pub(super) fn immediate(buffer: &Buffer) -> Option<Scalar> {
    match &buffer.source {
        _ if buffer.shape.contains(&0) => Some(Scalar::Int(0)),
        Source::Constant(constant) => constant.literal().and_then(|_| constant.uniform()),
        _ => None,
    }
}

/// How many storage bindings it takes to read `buffer`.
pub(super) fn bindings(buffer: &Buffer, options: &FuseOptions) -> u64 {
    match buffer.source {
        _ if immediate(buffer).is_some() => 0,
        Source::Constant(_) => DeviceLayout::of(buffer, options).pieces,
        _ => 1,
    }
}
