//! Warnings about values: NaN and infinity, float16 overflow, and 64-bit integers on WebGPU.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;
use tensorscope_graph::{DType, Node, Op, ValueId};
use tensorscope_report::units::plural;
use tensorscope_report::{Diagnostic, Severity};

use crate::diagnostics::at;
use crate::indexed::{IndexedGraph, Role};

const FLOAT16_MAX: f64 = 65504.0;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Hazard {
    NonFiniteResult,
    NanOperand,
    InfiniteFactor,
    ZeroDivisor,
    NarrowingCast,
    SquaresSummed,
    ExponentialsSummed,
    WideConstant,
    WideIntegers,
}

impl Hazard {
    /// The code, what happens, and what to do.
    fn words(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Hazard::NonFiniteResult => (
                "numeric",
                "finite constants give NaN or infinity",
                "check the constants that this node reads",
            ),
            Hazard::NanOperand => {
                ("numeric", "a constant operand is NaN", "check how the constant was exported")
            }
            Hazard::InfiniteFactor => (
                "numeric",
                "a constant factor is infinite, which gives NaN wherever the other factor is 0",
                "use Where, or a large finite value",
            ),
            Hazard::ZeroDivisor => (
                "numeric",
                "a constant divisor is 0, which gives infinity or NaN",
                "check the divisor",
            ),
            Hazard::NarrowingCast => (
                "float16-overflow",
                "a constant beyond 65,504 is cast to float16, where it becomes infinite",
                "clamp the constant to float16's range",
            ),
            Hazard::SquaresSummed => (
                "float16-overflow",
                "squares are summed in float16, which overflows once a value passes 255; a later division hides the infinity, so the output can be finite and wrong",
                "compute this normalization in float32, or export it as one LayerNormalization or RMSNormalization",
            ),
            Hazard::ExponentialsSummed => (
                "float16-overflow",
                "exponentials are summed in float16 with no maximum subtracted, which overflows once a value passes 11",
                "use Softmax, or compute this in float32",
            ),
            Hazard::WideConstant => (
                "int64-narrowing",
                "a 64-bit constant does not fit in the 32 bits that WebGPU computes in",
                "keep the values within 32 bits, or run this part on the CPU",
            ),
            Hazard::WideIntegers => (
                "int64-narrowing",
                "WebGPU has no 64-bit integers, so a runtime narrows these tensors to 32 bits or keeps them on the CPU",
                "export indices and masks as int32",
            ),
        }
    }
}

/// One remark for each kind of hazard, at its first node.
pub(crate) fn warnings(given: &IndexedGraph, narrows_int64: bool) -> Vec<Diagnostic> {
    let mut found = BTreeMap::<Hazard, (u32, u64)>::new();
    let mut huge = FxHashSet::default();
    for (index, indexed) in given.nodes.iter().enumerate() {
        let node = indexed.node;
        let is_tensor_work = narrows_int64 && indexed.role >= Role::FromShapes;
        let hazard = narrowing_cast(given, node, &mut huge)
            .or_else(|| non_finite(given, node))
            .or_else(|| float16_sum(given, node))
            .or_else(|| is_tensor_work.then(|| wide_integers(given, node))?);
        if let Some(hazard) = hazard {
            found.entry(hazard).or_insert((index as u32, 0)).1 += 1;
        }
    }
    let remark = |(hazard, (node, count)): (Hazard, (u32, u64))| {
        let (code, what, hint) = hazard.words();
        let severity =
            if hazard == Hazard::WideIntegers { Severity::Note } else { Severity::Warning };
        let mut remark =
            at(given, Some(node), severity, code, format!("at {}, {what}", plural(count, "node")));
        remark.hint = Some(hint.to_owned());
        remark
    };
    found.into_iter().map(remark).collect()
}

fn holds(given: &IndexedGraph, id: Option<ValueId>, test: impl Fn(f64) -> bool) -> bool {
    id.and_then(|id| given.numbers(id)).is_some_and(|numbers| numbers.into_iter().any(test))
}

fn dtype(given: &IndexedGraph, id: Option<ValueId>) -> Option<DType> {
    given.typing.dtype(id?)
}

fn non_finite(given: &IndexedGraph, node: &Node) -> Option<Hazard> {
    dtype(given, node.output(0)).filter(|dtype| dtype.is_float())?;
    let any_input = |test: fn(f64) -> bool| node.inputs.iter().any(|&id| holds(given, id, test));
    let first = |test: fn(f64) -> bool| holds(given, node.input(0), test);
    let is_stored = matches!(node.op, Op::Constant | Op::ConstantOfShape);
    let arises = match node.op {
        // These also cover a large constant, of which only the one value that fills it is known.
        Op::Log => first(|x| x <= 0.0),
        Op::Sqrt => first(|x| x < 0.0),
        Op::Reciprocal => first(|x| x == 0.0),
        _ => {
            !is_stored
                && holds(given, node.output(0), |x| !x.is_finite())
                && !any_input(|x| !x.is_finite())
        }
    };
    match node.op {
        _ if arises => Some(Hazard::NonFiniteResult),
        Op::Div if holds(given, node.input(1), |x| x == 0.0) => Some(Hazard::ZeroDivisor),
        Op::Mul if any_input(f64::is_infinite) => Some(Hazard::InfiniteFactor),
        Op::Add | Op::Sub | Op::Mul | Op::Div | Op::Pow | Op::MatMul | Op::Gemm | Op::Conv
            if any_input(f64::is_nan) =>
        {
            Some(Hazard::NanOperand)
        }
        _ => None,
    }
}

/// `huge` collects the tensors that a constant beyond float16's range flows into, as into a mask.
fn narrowing_cast(
    given: &IndexedGraph,
    node: &Node,
    huge: &mut FxHashSet<ValueId>,
) -> Option<Hazard> {
    use Op::*;
    let carriers = match node.op {
        Add | Sub | Mul | Where | Concat => node.inputs.len(),
        Cast | CastLike | Identity | Expand | Reshape | Unsqueeze | Squeeze | Slice | Transpose
        | Trilu | Tile => 1,
        _ => return None,
    };
    let is_huge = |id: ValueId| {
        let is_float = given.typing.dtype(id).is_some_and(DType::is_float);
        is_float
            && (huge.contains(&id)
                || holds(given, Some(id), |x| x.is_finite() && x.abs() > FLOAT16_MAX))
    };
    let output = node.output(0).filter(|_| node.given_inputs().take(carriers).any(is_huge))?;
    if given.typing.dtype(output) == Some(DType::F16) {
        return Some(Hazard::NarrowingCast);
    }
    // Where the result is known, it speaks for itself.
    huge.extend(given.numbers(output).is_none().then_some(output));
    None
}

fn float16_sum(given: &IndexedGraph, node: &Node) -> Option<Hazard> {
    let output = node.output(0).filter(|&id| given.typing.dtype(id) == Some(DType::F16))?;
    let sums = |reader: &Node| matches!(reader.op, Op::ReduceMean | Op::ReduceSum);
    // A cast after the overflow comes too late.
    let casts_then_sums = |reader: &Node| {
        reader.op == Op::Cast && reader.given_outputs().any(|id| given.readers(id).any(sums))
    };
    let is_summed = || given.readers(output).any(|reader| sums(reader) || casts_then_sums(reader));
    let is_shifted =
        || node.input(0).and_then(|id| given.producer(id)).is_some_and(|from| from.op == Op::Sub);
    match node.op {
        Op::ReduceSumSquare => Some(Hazard::SquaresSummed),
        Op::Pow if holds(given, node.input(1), |power| power >= 2.0) && is_summed() => {
            Some(Hazard::SquaresSummed)
        }
        Op::Mul if node.input(0) == node.input(1) && is_summed() => Some(Hazard::SquaresSummed),
        Op::Exp if !is_shifted() && is_summed() => Some(Hazard::ExponentialsSummed),
        _ => None,
    }
}

fn wide_integers(given: &IndexedGraph, node: &Node) -> Option<Hazard> {
    // The other operands of these are shapes, axes and bounds, which never reach the GPU.
    let data =
        if matches!(node.op, Op::Slice | Op::Reshape | Op::Expand) { 1 } else { node.inputs.len() };
    let is_wide = |&id: &ValueId| matches!(given.typing.dtype(id), Some(DType::I64 | DType::U64));
    let inputs = || node.given_inputs().take(data).filter(is_wide);
    if inputs()
        .any(|id| holds(given, Some(id), |x| x < f64::from(i32::MIN) || x > f64::from(i32::MAX)))
    {
        return Some(Hazard::WideConstant);
    }
    let mut operands = inputs().chain(node.given_outputs().filter(is_wide));
    operands.any(|id| given.value(id).role >= Role::FromShapes).then_some(Hazard::WideIntegers)
}
