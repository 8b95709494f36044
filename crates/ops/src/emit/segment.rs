//! Cutting a program from the tape.

use tensorscope_prim::{Buffer, BufferId, Program, Source};

use crate::tape::Tape;

/// Takes the steps recorded so far, keeping those that `results` need.
pub(super) fn take(tape: &mut Tape, mut results: Vec<BufferId>) -> Program {
    results.sort_unstable();
    results.dedup();
    let mut program = Program::default();
    let mention = |program: &mut Program, tape: &Tape, id: BufferId| {
        program.buffers.entry(id).or_insert_with(|| {
            let slot = tape.slot(id);
            let shape = slot.val.fixed_shape().unwrap_or_default();
            Buffer { dtype: slot.val.dtype, shape, source: slot.source.clone(), value: slot.value }
        });
    };
    results.iter().for_each(|&id| mention(&mut program, tape, id));
    for step in tape.steps.replace(Vec::new()).unwrap_or_default().into_iter().rev() {
        if program.buffers.contains_key(&step.output) {
            step.primitive.reads().into_iter().for_each(|id| mention(&mut program, tape, id));
            tape.slot_mut(step.output).source = Source::Earlier;
            program.steps.push(step);
        }
    }
    program.steps.reverse();
    program.results = results;
    program.rolled_loops = tape.rolled_loops.take().unwrap_or_default();
    program
}
