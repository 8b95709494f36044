//! What the planner needs to know of a run: the tensors' sizes, and who reads and writes them.

use smallvec::SmallVec;

/// A position in [`Trace::tensors`].
pub type TensorIndex = u32;

/// Views are already resolved: an access to a view names the tensor that it looks into.
#[derive(Clone, Debug, Default)]
pub struct Trace {
    pub tensors: Vec<Allocation>,
    /// In an order that can run.
    pub steps: Vec<Access>,
    pub loops: Vec<RepeatedTensors>,
}

impl Trace {
    /// For each tensor, how many of a run's tensors it stands for.
    pub fn multiplicities(&self) -> Vec<u64> {
        let mut multiplicities = vec![1u64; self.tensors.len()];
        for &(tensor, times) in self.loops.iter().flat_map(|repeated| &repeated.tensors) {
            let multiplicity = &mut multiplicities[tensor as usize];
            *multiplicity = multiplicity.saturating_mul(times);
        }
        multiplicities
    }
}

/// A [`crate::plan::Repetition`], in the trace's terms.
#[derive(Clone, Debug)]
pub struct RepeatedTensors {
    pub tensors: Vec<(TensorIndex, u64)>,
    pub last_written: Vec<TensorIndex>,
}

/// A tensor that no step writes is there from the start.
#[derive(Clone, Debug, Default)]
pub struct Allocation {
    pub bytes: u64,
    /// Whether it must outlast the last step.
    pub held: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Access {
    pub reads: SmallVec<[TensorIndex; 4]>,
    pub writes: SmallVec<[TensorIndex; 2]>,
    /// Reads that the first write may overwrite, because no element is read after it is written.
    pub may_overwrite: SmallVec<[TensorIndex; 2]>,
}

impl Access {
    pub(super) fn touched(&self) -> impl Iterator<Item = usize> + '_ {
        self.reads.iter().chain(&self.writes).map(|&tensor| tensor as usize)
    }
}
