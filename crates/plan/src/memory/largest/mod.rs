//! The largest batch or sequence length that fits.
//!
//! Planning at every value of a search would be far too slow, so the caller takes three steps:
//!
//! 1. [`SizeSolver::propose`] scales the current plan's buffers by the formulas of their sizes, and
//!    solves for the largest value of each dimension.
//! 2. The caller plans the graph at [`SizeSolver::bindings_to_check`], once for each dimension.
//! 3. [`SizeSolver::conclude`] confirms the proposal from that plan, or corrects it.

mod formulas;
mod scaled;

use tensorscope_graph::Graph;
use tensorscope_ops::{Bindings, Typing};
use tensorscope_report::{LargestDimension, MemoryReport, record};

use super::fit::Capacity;
use formulas::Formulas;
use scaled::{CalibratedPlan, Pooling};

/// A dimension that still fits here is taken to have no bearing on memory, and is left out.
const UNBOUNDED: u64 = 1 << 31;
/// How far to look for a value that the graph accepts, such as a multiple of its total stride.
const MAX_STRIDE: u64 = 256;
/// Each check costs a plan of the whole graph. Checking every dimension would make analysis
/// quadratic, since a graph can have as many dimensions as nodes.
const MAX_CHECKED_DIMENSIONS: usize = 8;

const LIMITED_BY_BUDGET: &str = "the memory budget";
const LIMITED_BY_GRAPH: &str = "the graph's own shapes";

/// Solves for one dimension at a time, with the others held.
pub struct SizeSolver<'a> {
    formulas: Formulas<'a>,
    bindings: &'a Bindings,
    capacity: Capacity<'a>,
}

/// The largest value of one dimension, as the formulas give it.
#[derive(Clone, Debug)]
pub struct Proposal {
    name: String,
    solution: Solution,
    /// The dimension's current value, if the current plan fits.
    known_to_fit: Option<u64>,
    wants_check: bool,
}

#[derive(Clone, Debug)]
struct Solution {
    /// 0 if nothing fits.
    value: u64,
    /// What stops the next value.
    limited_by: String,
}

impl Solution {
    fn into_answer(self, name: String, confirmed: bool) -> LargestDimension {
        let value = Some(self.value).filter(|&value| value > 0);
        record!(LargestDimension { name, value, limited_by: self.limited_by, confirmed })
    }
}

impl Proposal {
    /// The answer without a check.
    pub fn into_estimate(self) -> LargestDimension {
        let has_been_planned = self.wants_check && self.is_current_value();
        self.solution.into_answer(self.name, has_been_planned)
    }

    fn is_current_value(&self) -> bool {
        self.known_to_fit == Some(self.solution.value)
    }

    /// Where the formulas say that nothing fits, a plan at 1 decides.
    fn value_to_check(&self) -> u64 {
        self.solution.value.max(1)
    }
}

impl<'a> SizeSolver<'a> {
    /// `symbolic` types the user's `graph` with its dimensions left open, and `bindings` has their
    /// current values.
    pub fn new(
        graph: &'a Graph,
        symbolic: &'a Typing,
        bindings: &'a Bindings,
        capacity: Capacity<'a>,
    ) -> SizeSolver<'a> {
        SizeSolver { formulas: Formulas::new(graph, symbolic, bindings), bindings, capacity }
    }

    /// One proposal for each dimension that memory grows with. `memory` is the plan at the current
    /// values.
    pub fn propose(&self, memory: &MemoryReport) -> Vec<Proposal> {
        let plan = CalibratedPlan::new(&self.formulas, memory);
        let fits_now = self.capacity.holds(memory);
        let mut proposals = Vec::new();
        for (name, &current) in &self.bindings.dims {
            // A plan costs a large part of an analysis, so only a budget pays for more of them.
            let wants_check =
                self.capacity.budget_bytes.is_some() && proposals.len() < MAX_CHECKED_DIMENSIONS;
            let pooling = if wants_check { Pooling::Redone } else { Pooling::AsPlanned };
            let Some(mut solution) = self.solve(&plan, name, current, pooling) else { continue };
            let known_to_fit = fits_now.then_some(current);
            solution.value = solution.value.max(known_to_fit.unwrap_or(0));
            proposals.push(Proposal { name: name.clone(), solution, known_to_fit, wants_check });
        }
        proposals
    }

    /// The sizes to plan at for [`SizeSolver::conclude`]. With `None`, the answer is
    /// [`Proposal::into_estimate`].
    pub fn bindings_to_check(&self, proposal: &Proposal) -> Option<Bindings> {
        if !proposal.wants_check || proposal.is_current_value() {
            return None;
        }
        let mut bindings = self.bindings.clone();
        bindings.dims.insert(proposal.name.clone(), proposal.value_to_check());
        Some(bindings)
    }

    /// `check` is the plan at [`SizeSolver::bindings_to_check`], or `None` if the graph is not
    /// valid there.
    pub fn conclude(&self, proposal: Proposal, check: Option<&MemoryReport>) -> LargestDimension {
        let checked = proposal.value_to_check();
        let Proposal { name, solution: proposed, known_to_fit, .. } = proposal;
        let Some(check) = check else {
            // The graph has a limit that its formulas do not show.
            let value = known_to_fit.unwrap_or(0);
            let solution = Solution { value, limited_by: LIMITED_BY_GRAPH.to_owned() };
            return solution.into_answer(name, known_to_fit.is_some());
        };
        if check.partial {
            return proposed.into_answer(name, false);
        }

        // Fusion and order change with the sizes, so this plan is the better guide near its own.
        let plan = CalibratedPlan::new(&self.formulas, check);
        let mut solution = self.solve(&plan, &name, checked, Pooling::Redone).unwrap_or(proposed);
        if self.capacity.holds(check) {
            solution.value = checked;
            return solution.into_answer(name, true);
        }
        solution.value = solution.value.min(checked - 1).max(known_to_fit.unwrap_or(0));
        let has_been_planned = known_to_fit == Some(solution.value) || checked == 1;
        solution.into_answer(name, has_been_planned)
    }

    /// `plan` was made with the dimension at `planned_at`. Gives `None` if nothing stops it.
    fn solve(
        &self,
        plan: &CalibratedPlan,
        name: &str,
        planned_at: u64,
        pooling: Pooling,
    ) -> Option<Solution> {
        let scaled = plan.varying(name, planned_at, UNBOUNDED)?;
        let limit = self.capacity.tensor_limit();
        let within_limit = |value| scaled.tensor_above(limit.bytes, value).is_none();
        let mut largest = last_true(0, UNBOUNDED + 1, within_limit);
        let mut limited_by = scaled.tensor_above(limit.bytes, largest + 1).map(|tensor| {
            let whose = if limit.on_adapter { "this adapter's" } else { "the default" };
            format!("{whose} {}, for '{tensor}'", limit.name)
        });
        if let Some(budget) = self.capacity.budget_bytes {
            let within_budget = |value| scaled.required_bytes(value, pooling) <= budget;
            if !within_budget(largest + 1) {
                limited_by = Some(LIMITED_BY_BUDGET.to_owned());
                largest = last_true(0, largest + 1, within_budget);
            }
        }
        let limited_by = limited_by.filter(|_| largest < UNBOUNDED)?;

        let is_valid = |value| self.formulas.accepts(name, value);
        let mut nearby = (largest.saturating_sub(MAX_STRIDE)..=largest).rev();
        if let Some(value) = nearby.find(|&value| value == 0 || is_valid(value)) {
            return Some(Solution { value, limited_by });
        }
        // Such as a table of positions, which is sliced to the sequence length.
        let value = last_true(planned_at.min(largest), largest, is_valid);
        Some(Solution { value, limited_by: LIMITED_BY_GRAPH.to_owned() })
    }
}

/// Binary search: the last value in `low..high` for which `holds`, which is true up to some point
/// and false from there. Gives `low` if there is none.
fn last_true(mut low: u64, mut high: u64, holds: impl Fn(u64) -> bool) -> u64 {
    while high - low > 1 {
        let middle = low + (high - low) / 2;
        if holds(middle) { low = middle } else { high = middle }
    }
    low
}
