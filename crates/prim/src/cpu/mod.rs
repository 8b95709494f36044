//! Evaluating primitives on the CPU.
//!
//! An expression is compiled once into a register program that works on blocks of elements. Every
//! loop nest, and the packing of a contraction's operands, is a sweep of such a program.

mod blocks;
mod compile;
mod contract;
mod error;
mod memory;
mod movement;
mod nest;
mod sweep;

use rustc_hash::{FxHashMap, FxHashSet};
use tensorscope_graph::{DType, Tensor};

use crate::{Buffer, BufferId, Primitive, Program, Source, Step};
pub use error::EvalError;
use error::Result;
pub use memory::Buffers;
use memory::held;
use nest::Nest;

/// Computes the tensor that `primitive` writes. `buffers` holds all that it reads.
pub fn evaluate(
    primitive: &Primitive,
    dtype: DType,
    shape: &[u64],
    buffers: &Buffers,
) -> Result<Tensor> {
    if let Primitive::Reshape { input } = primitive {
        return Ok(held(buffers, *input)?.reinterpret(dtype, shape)?);
    }
    let mut output = Tensor::zeros(dtype, shape)?;
    if output.is_empty() {
        return Ok(output);
    }
    let all = |ids: &[BufferId]| -> Result<Vec<Tensor>> {
        ids.iter().map(|&id| held(buffers, id).cloned()).collect()
    };
    let nest = |extents: &[u64]| Nest::new(shape, extents, buffers);
    match primitive {
        Primitive::Map { body } => nest(&[])?.map(body, &mut output)?,
        Primitive::Reduce { op, extents, body } => nest(extents)?.reduce(*op, body, &mut output)?,
        Primitive::Contract { extents, left, right } => {
            nest(extents)?.contract(left, right, &mut output)?;
        }
        Primitive::Concat { axis, inputs } => movement::concat(&all(inputs)?, *axis, &mut output)?,
        Primitive::Scatter { base, extents, indices, value, combine } => {
            output = held(buffers, *base)?.clone();
            movement::scatter(extents, indices, value, *combine, buffers, &mut output)?;
        }
        Primitive::Scan { op, input, axis, exclusive, reverse } => {
            movement::scan(*op, held(buffers, *input)?, *axis, *exclusive, *reverse, &mut output)?;
        }
        Primitive::Sort { input, axis, descending } => {
            movement::sort(held(buffers, *input)?, *axis, *descending, &mut output)?;
        }
        Primitive::Host { inputs, run } => run.0(&all(inputs)?, &mut output),
        Primitive::Opaque { .. } | Primitive::Reshape { .. } => return Err(EvalError::Opaque),
    }
    Ok(output)
}

/// What [`run`] needs from its caller.
pub trait Driver {
    type Error;

    /// The value of an input or a constant. It is asked for once, just before its first use.
    fn fetch(&mut self, buffer: &Buffer) -> Result<Tensor, Self::Error>;

    /// Sees the result of step number `index`. An error ends the run.
    fn computed(&mut self, index: usize, value: &Tensor) -> Result<(), Self::Error>;

    fn failure(&self, step: Option<&Step>, cause: EvalError) -> Self::Error;
}

/// Runs a program, freeing each buffer after its last use. `buffers` holds the previous program's
/// results on entry, and this one's on return.
pub fn run<D: Driver>(
    program: &Program,
    buffers: &mut Buffers,
    driver: &mut D,
) -> Result<(), D::Error> {
    let reads: Vec<_> = program.steps.iter().map(|step| step.primitive.reads()).collect();
    let mut last_use = FxHashMap::default();
    for (index, read) in reads.iter().enumerate() {
        last_use.extend(read.iter().map(|&id| (id, index)));
    }
    let results: FxHashSet<BufferId> = program.results.iter().copied().collect();
    buffers.retain(|id, _| program.buffers.contains_key(id));

    for (index, (step, read)) in program.steps.iter().zip(&reads).enumerate() {
        read.iter().try_for_each(|&id| obtain(program, id, buffers, driver))?;
        let value = described(program, step.output)
            .and_then(|output| evaluate(&step.primitive, output.dtype, &output.shape, buffers))
            .map_err(|cause| driver.failure(Some(step), cause))?;
        for id in read.iter().filter(|&id| last_use[id] == index && !results.contains(id)) {
            buffers.remove(id);
        }
        driver.computed(index, &value)?;
        buffers.insert(step.output, value);
    }
    program.results.iter().try_for_each(|&id| obtain(program, id, buffers, driver))
}

fn described(program: &Program, id: BufferId) -> Result<&Buffer> {
    program.buffers.get(&id).ok_or(EvalError::Malformed("a buffer is not described"))
}

fn obtain<D: Driver>(
    program: &Program,
    id: BufferId,
    buffers: &mut Buffers,
    driver: &mut D,
) -> Result<(), D::Error> {
    let buffer = described(program, id).map_err(|cause| driver.failure(None, cause))?;
    if !buffers.contains_key(&id) && matches!(buffer.source, Source::Input(_) | Source::Constant(_))
    {
        buffers.insert(id, driver.fetch(buffer)?);
    }
    held(buffers, id).map(drop).map_err(|cause| driver.failure(None, cause))
}

#[cfg(test)]
mod tests;
