//! A kernel's bindings, and its loads and stores.
//!
//! Skeletons ask for single elements. Four that prove to be aligned neighbours become one `vec4`,
//! and those of a packed weight share their word.

use std::fmt::Write;

use rustc_hash::{FxHashMap, FxHashSet};
use tensorscope_graph::DType;
use tensorscope_plan::{ExprId, Kernel, Plan, PlanBuffer, device_compute_type};
use tensorscope_prim::{BufferId, ComputeType};

use super::scalar;
use super::writer::{Value, Writer, component};

pub struct Buffers<'a> {
    kernel: &'a Kernel,
    plan: &'a Plan,
    /// Those that are declared as arrays of scalars rather than of `vec4`.
    scalars: &'a FxHashSet<BufferId>,
    /// Those for which `vec4` turned out not to work.
    unaligned: FxHashSet<BufferId>,
    /// For each `vec4` that is loaded, the components that are used.
    quads: FxHashMap<(BufferId, ExprId), u8>,
    pub output_is_atomic: bool,
}

/// One element to store, if `guard` holds.
#[derive(Clone, Copy)]
pub struct GuardedStore {
    pub position: ExprId,
    pub value: ExprId,
    pub guard: ExprId,
}

/// The buffers that a kernel binds to read, in order. The output follows them.
pub fn bound_reads(kernel: &Kernel) -> impl Iterator<Item = BufferId> + '_ {
    kernel.reads.iter().copied().filter(|&read| Some(read) != kernel.overwrites)
}

impl<'a> Buffers<'a> {
    pub fn new(kernel: &'a Kernel, plan: &'a Plan, scalars: &'a FxHashSet<BufferId>) -> Self {
        let (unaligned, quads) = Default::default();
        Buffers { kernel, plan, scalars, unaligned, quads, output_is_atomic: false }
    }

    pub fn output(&self) -> &'a PlanBuffer {
        &self.plan.buffers[&self.kernel.output]
    }

    /// Those that should not have been `vec4`: unaligned, or loaded with half or more unused.
    pub fn better_as_scalars(&self) -> FxHashSet<BufferId> {
        let mut balance: FxHashMap<BufferId, i64> = FxHashMap::default();
        for (&(id, _), used) in &self.quads {
            *balance.entry(id).or_default() += i64::from(used.count_ones()) - 2;
        }
        let wasteful = balance.into_iter().filter(|&(_, gain)| gain <= 0).map(|(id, _)| id);
        wasteful.chain(self.unaligned.iter().copied()).collect()
    }

    fn element_type(&self, id: BufferId) -> String {
        let buffer = &self.plan.buffers[&id];
        let compute_type = device_compute_type(buffer.dtype);
        let word = if buffer.element_bits < 32 || compute_type == ComputeType::Bool {
            ComputeType::Uint
        } else {
            compute_type
        };
        scalar::vector_type(word, if self.scalars.contains(&id) { 1 } else { 4 })
    }

    /// Also gives how many bindings are only read.
    pub fn declarations(&self, piece_bytes: u64) -> (String, u32) {
        let (mut text, mut count) = (String::new(), 0);
        let mut declare = |text: &mut String, access: &str, name: &str, element: &str| {
            let place = format!("@group(0) @binding({count})");
            let _ = writeln!(text, "{place} var<storage, {access}> {name}: array<{element}>;");
            count += 1;
        };
        for (slot, id) in bound_reads(self.kernel).enumerate() {
            let (name, element) = (format!("in{slot}"), self.element_type(id));
            let pieces = self.plan.buffers[&id].pieces;
            if pieces == 1 {
                declare(&mut text, "read", &name, &element);
                continue;
            }
            let length = piece_bytes / if self.scalars.contains(&id) { 4 } else { 16 };
            let mut function = format!("fn {name}(i: i32) -> {element} {{\n");
            for piece in 0..pieces {
                declare(&mut text, "read", &format!("{name}_{piece}"), &element);
                let read = format!("return {name}_{piece}[i & {}i];", length - 1);
                let _ = match piece + 1 {
                    next if next < pieces => {
                        writeln!(function, "  if i < {}i {{ {read} }}", next * length)
                    }
                    _ => writeln!(function, "  {read}\n}}"),
                };
            }
            text += &function;
        }
        let element = self.element_type(self.kernel.output);
        declare(
            &mut text,
            "read_write",
            "output",
            if self.output_is_atomic { "atomic<u32>" } else { &element },
        );
        (text, count - 1)
    }
}

impl Writer<'_> {
    pub(super) fn load(&mut self, id: BufferId, position: ExprId) -> Value {
        let buffer = &self.buffers.plan.buffers[&id];
        let (dtype, bits) = (buffer.dtype, buffer.element_bits as i64);
        let (index, part) = self.exprs.div_rem(position, 32 / bits);
        let word = self.load_word(id, index);
        if bits == 32 && dtype != DType::Bool {
            return word;
        }
        let part = self.value(part);
        let level = word.level.max(part.level);
        let shifted = format!("({word} >> u32({part} * {bits}i))");
        let expression = match dtype {
            DType::F16 => {
                let pair = self.pure(format!("unpack2x16float({word})"), word.level);
                format!("select({pair}.x, {pair}.y, {part} == 1i)")
            }
            DType::BF16 => format!("bitcast<f32>({shifted} << 16u)"),
            DType::Bool if bits == 32 => format!("{word} != 0u"),
            DType::Bool => format!("({shifted} & 0xffu) != 0u"),
            _ => scalar::cast(dtype, ComputeType::Uint, &shifted),
        };
        self.pure(expression, level)
    }

    fn load_word(&mut self, id: BufferId, index: ExprId) -> Value {
        let (kernel, plan) = (self.buffers.kernel, self.buffers.plan);
        let slot = bound_reads(kernel).position(|read| read == id);
        let id = if slot.is_some() { id } else { kernel.output };
        let name = slot.map_or("output".to_owned(), |slot| format!("in{slot}"));
        // A guarded load may have any index, but a constant one must be in range to compile.
        let words = (plan.buffers[&id].bytes / 4) as i64;
        let strays = self.exprs.as_int(index).is_some_and(|index| !(0..words).contains(&index));
        let index = if strays { self.exprs.int(0) } else { index };
        let (index, part) = match self.aligned(id, index) {
            Some((quad, part)) => (quad, Some(part)),
            None => (index, None),
        };
        let at = self.value(index);
        let is_split = plan.buffers[&id].pieces > 1;
        let word = self.pure(
            if is_split { format!("{name}({at})") } else { format!("{name}[{at}]") },
            at.level,
        );
        let Some(part) = part else { return word };
        *self.buffers.quads.entry((id, index)).or_default() |= 1 << part;
        Value { text: component(&word.text, 4, part).into(), ..word }
    }

    /// The `vec4` that holds a word and its place there, if the buffer is read that way.
    fn aligned(&mut self, id: BufferId, index: ExprId) -> Option<(ExprId, usize)> {
        if self.buffers.scalars.contains(&id) {
            return None;
        }
        let (addends, offset) = self.exprs.linear(index);
        if addends.iter().any(|(_, stride)| stride % 4 != 0) {
            self.buffers.unaligned.insert(id);
            return None;
        }
        let quad =
            self.exprs.sum(addends.into_iter().map(|(x, k)| (x, k / 4)), offset.div_euclid(4));
        Some((quad, offset.rem_euclid(4) as usize))
    }

    /// Neighbours should follow one another in `writes`.
    pub(super) fn store(&mut self, writes: &[GuardedStore]) {
        let id = self.buffers.kernel.output;
        let width = if self.buffers.scalars.contains(&id) { 1 } else { 4 };
        let happens =
            |write: &&GuardedStore| self.exprs.as_constant(write.guard).is_none_or(|g| g.to_bool());
        let writes: Vec<GuardedStore> = writes.iter().filter(happens).copied().collect();
        for group in writes.chunks(width) {
            let Some(index) = self.index_of(group, id, width) else {
                self.buffers.unaligned.insert(id);
                return;
            };
            let words: Vec<ExprId> = group.iter().map(|write| self.as_word(write.value)).collect();
            let (value, index) = (self.vector(&words), self.value(index));
            self.when(group[0].guard, |w| w.line(format_args!("output[{index}] = {value};")));
        }
    }

    /// An aligned `vec4` lies wholly inside or outside a tile's bounds, so one guard serves it.
    fn index_of(&mut self, group: &[GuardedStore], id: BufferId, width: usize) -> Option<ExprId> {
        if width == 1 {
            return Some(group[0].position);
        }
        let (quad, _) = self.aligned(id, group[0].position)?;
        let mut parts = group.iter().enumerate();
        let is_whole = parts.all(|(part, write)| {
            write.guard == group[0].guard && self.aligned(id, write.position) == Some((quad, part))
        });
        (is_whole && group.len() == width).then_some(quad)
    }

    pub(super) fn as_word(&mut self, value: ExprId) -> ExprId {
        if self.exprs.compute_type(value) == ComputeType::Bool {
            self.exprs.cast(DType::U32, value)
        } else {
            value
        }
    }
}
