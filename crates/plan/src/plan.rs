//! The kernels of one program, and the buffers that they really store.

use std::collections::BTreeMap;

use smallvec::SmallVec;
use tensorscope_graph::{DType, NodeId, Op, ValueId, element_count};
use tensorscope_prim::{BufferId, Source, Work};

use crate::expr::ExprArena;
use crate::nest::Nest;

/// WebGPU's default `maxStorageBufferBindingSize`.
pub(crate) const DEFAULT_MAX_BINDING_BYTES: u64 = 128 << 20;

/// What the fuser may assume of the device. The default is WebGPU's default limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FuseOptions {
    /// `maxStorageBuffersPerShaderStage`. Every kernel leaves one free for the profiler.
    pub max_storage_bindings: u32,
    /// The smaller of `maxStorageBufferBindingSize` and `maxBufferSize`.
    pub max_binding_bytes: u64,
    /// Without it, every primitive is a kernel of its own.
    pub fusion: bool,
}

impl Default for FuseOptions {
    fn default() -> FuseOptions {
        FuseOptions {
            max_storage_bindings: 8,
            max_binding_bytes: DEFAULT_MAX_BINDING_BYTES,
            fusion: true,
        }
    }
}

impl FuseOptions {
    /// The bindings left to read from, after the output and the profiler's counter.
    pub(crate) fn read_bindings(&self) -> u64 {
        u64::from(self.max_storage_bindings.max(5)) - 2
    }

    /// The size of each piece of a weight that is larger than one binding.
    pub fn piece_bytes(&self) -> u64 {
        1 << self.max_binding_bytes.max(PlanBuffer::ALIGNMENT).ilog2()
    }
}

#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// Every buffer that a kernel or a result mentions. Reshapes and fused values have none.
    pub buffers: BTreeMap<BufferId, PlanBuffer>,
    /// In the order they run.
    pub kernels: Vec<Kernel>,
    /// The program's results, each with the buffer that holds its elements.
    pub results: BTreeMap<BufferId, BufferId>,
    pub missed: Vec<MissedFusion>,
    /// One for each rolled loop. A plan with any describes a run, but cannot be run itself.
    pub repetitions: Vec<Repetition>,
}

impl Plan {
    /// The kernel launches of one run.
    pub fn launches(&self) -> u64 {
        self.kernels.iter().map(|kernel| kernel.launches).fold(0, u64::saturating_add)
    }
}

/// The buffers that stand for those of the iterations which a rolled loop leaves out.
#[derive(Clone, Debug)]
pub struct Repetition {
    /// Each with how many it stands for, itself included.
    pub buffers: Vec<(BufferId, u64)>,
    /// What the loop's last iterations write. A repeated buffer that is still alive then has been
    /// alive all along, and so are the others that it stands for.
    pub last_written: Vec<BufferId>,
}

#[derive(Clone, Debug)]
pub struct PlanBuffer {
    pub dtype: DType,
    pub shape: Vec<u64>,
    pub source: Source,
    /// The graph's tensor that it holds; `None` for an intermediate inside one node.
    pub value: Option<ValueId>,
    /// Bits of one element on the device. Weights stay packed; everything else takes 32.
    pub element_bits: u64,
    /// On the device: zero for an empty tensor, else a multiple of [`PlanBuffer::ALIGNMENT`].
    pub bytes: u64,
    /// The bindings that it takes: more than one for a weight that is larger than a binding.
    pub pieces: u64,
}

impl PlanBuffer {
    /// One `vec4`.
    pub const ALIGNMENT: u64 = 16;
    /// One element of an activation, whatever its type.
    pub(crate) const WORD_BYTES: u64 = 4;

    pub(crate) fn padded(bytes: u64) -> u64 {
        bytes.checked_next_multiple_of(PlanBuffer::ALIGNMENT).unwrap_or(u64::MAX)
    }

    pub(crate) fn new(buffer: &tensorscope_prim::Buffer, options: &FuseOptions) -> PlanBuffer {
        let DeviceLayout { element_bits, bytes, pieces } = DeviceLayout::of(buffer, options);
        PlanBuffer {
            dtype: buffer.dtype,
            shape: buffer.shape.clone(),
            source: buffer.source.clone(),
            value: buffer.value,
            element_bits,
            bytes,
            pieces,
        }
    }

    pub fn element_count(&self) -> u64 {
        element_count(&self.shape)
    }
}

/// The sizes of a [`PlanBuffer`], which need no copy of its shape.
pub(crate) struct DeviceLayout {
    pub element_bits: u64,
    pub bytes: u64,
    pub pieces: u64,
}

impl DeviceLayout {
    pub fn of(buffer: &tensorscope_prim::Buffer, options: &FuseOptions) -> DeviceLayout {
        let dtype = buffer.dtype;
        let is_weight = matches!(buffer.source, Source::Constant(_));
        let unpacks = !dtype.is_float() || matches!(dtype, DType::F16 | DType::BF16);
        let element_bits = if is_weight && unpacks { dtype.bits().min(32) } else { 32 };
        let bytes = PlanBuffer::padded(packed_bytes(buffer.element_count(), element_bits));
        let is_split = is_weight && bytes > options.max_binding_bytes;
        let pieces = if is_split { bytes.div_ceil(options.piece_bytes()) } else { 1 };
        DeviceLayout { element_bits, bytes, pieces }
    }
}

/// Without padding.
pub(crate) fn packed_bytes(elements: u64, element_bits: u64) -> u64 {
    let bits = u128::from(elements) * u128::from(element_bits);
    bits.div_ceil(8).try_into().unwrap_or(u64::MAX)
}

/// One launch. It always has something to write: an empty tensor has no kernel.
#[derive(Clone, Debug)]
pub struct Kernel {
    /// Its skeleton and its operators, such as `contract_Gemm_Relu`, with no text of the user's.
    pub name: String,
    /// The operator of its anchor: the step that decides its skeleton.
    pub op: Op,
    /// Sorted.
    pub origins: Vec<NodeId>,
    /// In binding order, each once. Never holds `output`.
    pub reads: SmallVec<[BufferId; 4]>,
    /// Consecutive kernels may write one buffer: the parts of a long Concat, or a copy and then
    /// a scatter. The buffer lives from the first of them.
    pub output: BufferId,
    /// One of `reads` that lies in the same device buffer as `output`, and so must be read through
    /// the output's binding. Only a [`crate::Schedule`] sets it.
    pub overwrites: Option<BufferId>,
    /// More than one if it also stands for kernels that a rolled loop leaves out.
    pub launches: u64,
    /// Of one launch.
    pub work: Work,
    /// Modelled traffic: each element that it touches, once.
    pub bytes: u64,
    /// How many of the program's primitives it stands for.
    pub steps: u32,
    pub nest: Nest,
    pub exprs: ExprArena,
}

impl Kernel {
    /// Saturates at `u64::MAX`.
    pub fn flops(&self) -> u64 {
        self.work.flops().size().unwrap_or(u64::MAX)
    }

    /// False for an operator that is unknown or runs only on the CPU.
    pub fn can_run(&self) -> bool {
        !matches!(self.nest, Nest::Unrunnable)
    }
}

/// A value that is stored between two kernels which could otherwise have been one.
#[derive(Clone, Debug, PartialEq)]
pub struct MissedFusion {
    /// The writer's and the readers'. Sorted.
    pub origins: Vec<NodeId>,
    pub producer: Op,
    pub consumer: Op,
    pub reason: MissReason,
    /// Written and read again.
    pub bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum MissReason {
    #[error("one kernel would need more storage buffers than the device's limit of {limit}")]
    Bindings { limit: u32 },
    #[error("one kernel's expression would grow too large")]
    ExpressionSize,
    #[error("several kernels read the value, and each would compute it again")]
    SeveralReaders,
    #[error("the reader uses each element several times, and would compute it every time")]
    Recomputed,
    #[error("the reader already has a contraction or a reduction of its own")]
    ReaderIsTaken,
    #[error("the reader does not take the elements one for one")]
    Reindexed,
}
