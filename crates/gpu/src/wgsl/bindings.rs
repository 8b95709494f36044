//! A kernel's storage bindings: their names, their element types and their declarations.

use std::fmt::Write;

use rustc_hash::{FxHashMap, FxHashSet};
use tensorscope_plan::{ExprId, Kernel, Plan, PlanBuffer, device_compute_type};
use tensorscope_prim::{BufferId, ComputeType};

use super::scalar;

/// The buffers that a kernel binds to read, in order. The output follows them.
pub fn bound_reads(kernel: &Kernel) -> impl Iterator<Item = BufferId> + '_ {
    kernel.reads.iter().copied().filter(|&read| Some(read) != kernel.overwrites)
}

pub struct Bindings<'a> {
    pub kernel: &'a Kernel,
    pub plan: &'a Plan,
    /// The buffers that are declared as arrays of scalars rather than of `vec4`.
    scalars: &'a FxHashSet<BufferId>,
    /// The buffers for which `vec4` turned out not to work.
    pub unaligned: FxHashSet<BufferId>,
    /// For each `vec4` that is loaded, by buffer and index, a bit for each component that is used.
    pub used_components: FxHashMap<(BufferId, ExprId), u8>,
    pub output_is_atomic: bool,
}

/// The WGSL that declares a shader's storage bindings.
#[derive(Default)]
pub struct Declarations {
    pub text: String,
    pub count: u32,
}

impl<'a> Bindings<'a> {
    pub fn new(kernel: &'a Kernel, plan: &'a Plan, scalars: &'a FxHashSet<BufferId>) -> Self {
        Bindings {
            kernel,
            plan,
            scalars,
            unaligned: FxHashSet::default(),
            used_components: FxHashMap::default(),
            output_is_atomic: false,
        }
    }

    pub fn output(&self) -> &'a PlanBuffer {
        &self.plan.buffers[&self.kernel.output]
    }

    /// The 32-bit words in one element of the buffer's array: 1, or 4 for a `vec4`.
    pub fn width(&self, id: BufferId) -> usize {
        if self.scalars.contains(&id) { 1 } else { 4 }
    }

    /// The buffers that should not have been `vec4`: unaligned, or loaded with half or more unused.
    pub fn better_as_scalars(&self) -> FxHashSet<BufferId> {
        let mut used_beyond_half: FxHashMap<BufferId, i64> = FxHashMap::default();
        for (&(id, _), used) in &self.used_components {
            *used_beyond_half.entry(id).or_default() += i64::from(used.count_ones()) - 2;
        }
        let wasteful = used_beyond_half.into_iter().filter(|&(_, excess)| excess <= 0);
        wasteful.map(|(id, _)| id).chain(self.unaligned.iter().copied()).collect()
    }

    fn element_type(&self, id: BufferId) -> String {
        let buffer = &self.plan.buffers[&id];
        let compute_type = device_compute_type(buffer.dtype);
        let is_raw_bits = buffer.element_bits < 32 || compute_type == ComputeType::Bool;
        let word = if is_raw_bits { ComputeType::Uint } else { compute_type };
        scalar::vector_type(word, self.width(id))
    }

    /// The inputs are `in0`, `in1` and so on, and the last binding is `output`.
    pub fn declarations(&self, piece_bytes: u64) -> Declarations {
        let mut declarations = Declarations::default();
        for (slot, id) in bound_reads(self.kernel).enumerate() {
            let name = format!("in{slot}");
            let element = self.element_type(id);
            let pieces = self.plan.buffers[&id].pieces;
            if pieces == 1 {
                declarations.declare("read", &name, &element);
            } else {
                let piece_length = piece_bytes / (4 * self.width(id) as u64);
                declarations.declare_in_pieces(&name, &element, pieces, piece_length);
            }
        }
        let element = self.element_type(self.kernel.output);
        let element = if self.output_is_atomic { "atomic<u32>" } else { &element };
        declarations.declare("read_write", "output", element);
        declarations
    }
}

impl Declarations {
    fn declare(&mut self, access: &str, name: &str, element: &str) {
        let place = format!("@group(0) @binding({})", self.count);
        _ = writeln!(self.text, "{place} var<storage, {access}> {name}: array<{element}>;");
        self.count += 1;
    }

    /// A binding for each piece of a large weight, and a function `name` that indexes them as one
    /// array. `piece_length` is a power of two.
    fn declare_in_pieces(&mut self, name: &str, element: &str, pieces: u64, piece_length: u64) {
        for piece in 0..pieces {
            self.declare("read", &format!("{name}_{piece}"), element);
        }
        _ = writeln!(self.text, "fn {name}(i: i32) -> {element} {{");
        for piece in 0..pieces {
            let read = format!("return {name}_{piece}[i & {}i];", piece_length - 1);
            if piece + 1 < pieces {
                _ = writeln!(self.text, "  if i < {}i {{ {read} }}", (piece + 1) * piece_length);
            } else {
                _ = writeln!(self.text, "  {read}\n}}");
            }
        }
    }
}
