//! WGSL for a kernel: one of a few skeletons, with the kernel's expressions as its loads and epilogue.

mod attention;
mod buffers;
mod contraction;
mod cooperative;
mod elementwise;
mod rows;
mod scalar;
mod variant;
mod writer;

pub(crate) use buffers::bound_reads;
pub use variant::{Variant, variants};

use rustc_hash::FxHashSet;
use tensorscope_plan::{ExprArena, ExprId, ExprNode, Kernel, Nest, Plan};

use buffers::Buffers;
use cooperative::Launch;
use writer::Writer;

/// What a shader may assume of the device.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Target {
    /// Whether to prefer what suits a CPU: large register tiles, and no barriers.
    pub is_software: bool,
    /// The least size of a subgroup, or 1 where subgroups are not to be used.
    pub subgroup_size: u64,
    pub max_workgroup_size: u64,
    pub max_workgroup_bytes: u64,
    pub max_grid: u64,
    /// The size of each piece of a weight that takes several bindings.
    pub piece_bytes: u64,
}

impl Target {
    /// A grid of `workgroups` or a few more, with a second dimension if one cannot hold them.
    fn grid(&self, workgroups: u64) -> [u64; 2] {
        let y = workgroups.div_ceil(self.max_grid).max(1);
        [workgroups.div_ceil(y), y]
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Shader {
    /// The entry point is `main`. Kernels that differ only in their buffers have the same source.
    pub source: String,
    pub workgroup_size: u32,
    pub grid: [u32; 2],
    pub workgroup_bytes: u32,
    /// The share of the launched work that falls inside the output, from 0 to 1.
    pub fill: f64,
    /// Bindings that are only read. The output follows, and then the counters if there are any.
    pub reads: u32,
}

/// The four `u32` of an instrumented shader's last binding, which must start as zeros. Each
/// workgroup notes how many are alive as it starts, itself included.
pub(crate) const COUNTERS: &str = "struct Counters { live: atomic<u32>, peak: atomic<u32>, sum_low: atomic<u32>, sum_high: atomic<u32> }\n";
pub(crate) const COUNT_IN: &str = "  if local == 0i {
    let live = atomicAdd(&counters.live, 1u) + 1u;
    atomicMax(&counters.peak, live);
    if atomicAdd(&counters.sum_low, live) > ~live { atomicAdd(&counters.sum_high, 1u); }
  }
";
pub(crate) const COUNT_OUT: &str =
    "  workgroupBarrier();\n  if local == 0i { atomicSub(&counters.live, 1u); }\n";

/// `variant` is one of [`variants`]. With `instrumented`, the shader counts live workgroups in one
/// more binding of four `u32`: those alive now, the peak, and the low and high words of the sum
/// of what each saw as it started. `None` if the kernel cannot run or an index exceeds 32 bits.
pub fn shader(
    kernel: &Kernel,
    plan: &Plan,
    variant: &Variant,
    target: &Target,
    instrumented: bool,
) -> Option<Shader> {
    let mut scalars = FxHashSet::default();
    loop {
        let buffers = Buffers::new(kernel, plan, &scalars);
        let mut writer = Writer::new(kernel.exprs.reopened(), target, buffers);
        let launch = skeleton(&mut writer, &kernel.nest, variant)?;
        let more = writer.buffers.better_as_scalars();
        if more.is_empty() {
            return assemble(&writer, &launch, variant, instrumented);
        }
        scalars.extend(more);
    }
}

fn skeleton(w: &mut Writer, nest: &Nest, variant: &Variant) -> Option<Launch> {
    Some(match nest {
        Nest::Elementwise(pieces) => w.elementwise(pieces, variant),
        Nest::Rows(nest) => w.rows(nest, variant),
        Nest::Contraction(nest) if variant.staged => w.staged_contraction(nest, variant),
        Nest::Contraction(nest) => w.direct_contraction(nest, variant),
        Nest::Attention(nest) => w.attention(nest, variant),
        Nest::Scatter { piece, combine } => w.scatter(piece, *combine, variant),
        Nest::Scan { line, op, exclusive, reverse } => {
            w.scan(line, *op, *exclusive, *reverse, variant)
        }
        Nest::Sort { line, descending } => w.sort(line, *descending, variant),
        Nest::Unrunnable => return None,
    })
}

fn assemble(w: &Writer, launch: &Launch, variant: &Variant, instrumented: bool) -> Option<Shader> {
    let (body, [x, y]) = (w.code(), w.target.grid(launch.workgroups));
    if w.overflows || y > w.target.max_grid {
        return None;
    }
    // Browsers require the directive, and naga refuses it.
    let enables = cfg!(target_arch = "wasm32") && body.contains("subgroupShuffle");
    let mut source = if enables { "enable subgroups;\n" } else { "" }.to_owned();
    let (bindings, reads) = w.buffers.declarations(w.target.piece_bytes);
    source += &bindings;
    source.extend(w.shared.values().map(|(declaration, _)| declaration.as_str()));
    let (count_in, count_out) = if instrumented { (COUNT_IN, COUNT_OUT) } else { ("", "") };
    if instrumented {
        let binding = reads + 1;
        source += &format!(
            "{COUNTERS}@group(0) @binding({binding}) var<storage, read_write> counters: Counters;\n"
        );
    }
    source += &format!(
        "{}\n@compute @workgroup_size({})\n\
         fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) invocation: u32) {{\n  \
         let local = i32(invocation);\n{count_in}{body}{count_out}}}\n",
        scalar::library_for(body),
        variant.workgroup,
    );
    Some(Shader {
        source,
        workgroup_size: variant.workgroup as u32,
        grid: [x as u32, y as u32],
        workgroup_bytes: w.shared.values().map(|(_, bytes)| *bytes as u32).sum(),
        fill: launch.fill,
        reads,
    })
}

/// Whether some load under `expression` moves by one element along the innermost of `axes`.
fn is_contiguous(exprs: &ExprArena, expr: ExprId, axes: &[ExprId]) -> bool {
    let steps_by_one = |inner: ExprId| match (exprs.node(inner), axes.last()) {
        (ExprNode::Load(_, position), Some(&axis)) => {
            exprs.linear(position[0]).0.contains(&(axis, 1))
        }
        _ => false,
    };
    exprs.reachable(&[expr]).into_iter().any(steps_by_one)
}
