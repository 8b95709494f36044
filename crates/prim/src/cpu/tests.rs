//! The block evaluator against the scalar definitions, one element at a time.

use fastrand::Rng;
use tensorscope_graph::{Op, Scalar};

use super::*;
use crate::{BinaryOp, ComputeType, Expr, ExprKind, ReduceOp, UnaryOp};

const DTYPES: [DType; 12] = {
    use DType::*;
    [F32, F32, F64, F16, I64, I32, I8, U8, U32, U64, I4, Bool]
};

fn pick<T: Copy>(rng: &mut Rng, items: &[T]) -> T {
    items[rng.usize(..items.len())]
}

fn points(shape: &[u64]) -> Vec<Vec<i64>> {
    shape.iter().fold(vec![vec![]], |so_far, &extent| {
        let extend = |point: Vec<i64>| (0..extent as i64).map(move |i| [&point[..], &[i]].concat());
        so_far.into_iter().flat_map(extend).collect()
    })
}

fn value_at(expr: &Expr, at: &[i64], buffers: &Buffers) -> Scalar {
    let of = |expr| value_at(expr, at, buffers);
    let value = match expr.kind() {
        ExprKind::Const(value) => *value,
        ExprKind::Size(_) => unreachable!(),
        ExprKind::Axis(axis) => Scalar::Int(at[*axis]),
        ExprKind::Load(buffer, indices) => {
            let along = indices.iter().zip(buffers[buffer].shape());
            let position = along.fold(0, |sum, (i, &extent)| sum * extent as i64 + of(i).to_i64());
            buffers[buffer].get(position as usize)
        }
        ExprKind::Unary(op, x) => op.apply(of(x)),
        ExprKind::Binary(op, a, b) => op.apply(of(a), of(b)),
        ExprKind::Select(test, a, b) => of(if of(test).to_bool() { a } else { b }),
        ExprKind::Cast(dtype, x) => of(x).cast(*dtype),
    };
    value.cast(expr.compute_type().dtype())
}

/// Random expressions over one loop nest, and the tensors that they load.
struct Case {
    rng: Rng,
    extents: Vec<u64>,
    buffers: Buffers,
}

impl Case {
    fn new(seed: u64, rank: usize) -> Case {
        let mut rng = Rng::with_seed(seed);
        let mut extents: Vec<u64> = (0..rank).map(|_| rng.u64(1..5)).collect();
        if rank > 0 {
            extents[rng.usize(..rank)] =
                pick(&mut rng, &[2, 19, 40, if rank < 4 { 1100 } else { 70 }]);
        }
        Case { rng, extents, buffers: Buffers::default() }
    }

    /// An index in range, and the extent that it needs.
    fn index(&mut self, axes: &[usize]) -> (Expr, u64) {
        let (a, b) = (pick(&mut self.rng, axes), pick(&mut self.rng, axes));
        let (i, j, m, n) = (Expr::axis(a), Expr::axis(b), self.extents[a], self.extents[b]);
        match self.rng.u8(..6) {
            0 if m + n < 30 => (i * 2 + j, 2 * m + n),
            1 => (Expr::from(m as i64 - 1) - i, m),
            2 => ((i + j) % 3, 3),
            _ => (i, m),
        }
    }

    fn load(&mut self, dtype: DType, axes: &[usize]) -> Expr {
        let rank = if axes.is_empty() { 0 } else { self.rng.usize(..4) };
        let (mut indices, mut shape): (Vec<_>, Vec<_>) =
            (0..rank).map(|_| self.index(axes)).unzip();
        if shape.iter().product::<u64>() > 50_000 {
            (indices, shape) = (indices[..1].to_vec(), shape[..1].to_vec());
        }
        let values =
            std::iter::repeat_with(|| Scalar::Float(f64::from(self.rng.i8(-20..20)) / 4.0));
        let id = BufferId(self.buffers.len() as u32);
        self.buffers.insert(id, Tensor::from_scalars(dtype, &shape, values).unwrap());
        Expr::load(id, dtype, indices)
    }

    fn expr(&mut self, depth: u32, axes: &[usize]) -> Expr {
        use {BinaryOp::*, UnaryOp::*};
        let dtype = pick(&mut self.rng, &DTYPES);
        let unary = pick(&mut self.rng, &[Neg, Abs, Sign, Not, Round, IsNan, Sqrt, Exp, Erf, Tanh]);
        let binary = [Add, Sub, Mul, Div, Rem, Pow, Min, Max, And, Xor, Shl, Shr, Eq, Lt, Le];
        let binary = pick(&mut self.rng, &binary);
        let choice = if depth == 0 { 0 } else { self.rng.u8(..8) };
        let mut inner = || self.expr(depth - 1, axes);
        match choice {
            0 => self.load(dtype, axes),
            1 => inner().unary(unary),
            2 => inner().cast(dtype),
            3 => inner().select(inner(), inner()),
            4 => inner().binary(binary, 3),
            _ => inner().binary(binary, inner()),
        }
    }

    /// Checks a primitive that keeps the first `kept` axes and combines `body` over the rest.
    fn check(
        &self,
        primitive: Primitive,
        dtype: DType,
        kept: usize,
        op: Option<ReduceOp>,
        body: &Expr,
    ) {
        let (shape, inner) = (&self.extents[..kept], points(&self.extents[kept..]));
        let got = evaluate(&primitive, dtype, shape, &self.buffers).unwrap();
        for (got, outer) in got.scalars().zip(points(shape)) {
            let terms =
                inner.iter().map(|r| value_at(body, &[&outer[..], r].concat(), &self.buffers));
            let want = terms.reduce(|a, b| op.unwrap().binary().apply(a, b)).unwrap().cast(dtype);
            assert!(
                got == want || got.to_f64().is_nan() && want.to_f64().is_nan(),
                "{got:?} != {want:?} in {primitive:?}"
            );
        }
    }
}

#[test]
fn maps_agree_with_the_scalar_definitions() {
    for seed in 0..400 {
        let rank = seed as usize % 5;
        let mut case = Case::new(seed, rank);
        let body = case.expr(3, &Vec::from_iter(0..rank));
        let dtype = pick(&mut case.rng, &DTYPES);
        case.check(Primitive::Map { body: body.clone() }, dtype, rank, None, &body);
    }
}

#[test]
fn reductions_agree_with_the_scalar_definitions() {
    for seed in 0..300 {
        let rank = 1 + seed as usize % 4;
        let mut case = Case::new(seed, rank);
        let (kept, dtype) = (case.rng.usize(..=rank), pick(&mut case.rng, &DTYPES));
        let op =
            pick(&mut case.rng, &[ReduceOp::Sum, ReduceOp::Prod, ReduceOp::Min, ReduceOp::Max]);
        let body = case.expr(2, &Vec::from_iter(0..rank)).cast(dtype);
        let reduce =
            Primitive::Reduce { op, extents: case.extents[kept..].to_vec(), body: body.clone() };
        case.check(reduce, dtype, kept, Some(op), &body);
    }
}

#[test]
fn contractions_agree_with_the_scalar_definitions() {
    for seed in 0..600 {
        let rank = 3 + seed as usize % 3;
        let mut case = Case::new(seed, rank);
        // Quarters multiply and add without rounding. Negative values wrap to huge unsigned ones.
        let dtype = pick(&mut case.rng, &[DType::F32, DType::F64, DType::I32, DType::U64]);
        let kept = case.rng.usize(2..rank);
        let [left, right] = [0, 1].map(|side| {
            let mut axes = Vec::from_iter((0..rank).filter(|&k| k >= kept || k % 2 == side));
            axes.push(case.rng.usize(..rank));
            case.load(dtype, &axes) + case.load(dtype, &axes)
        });
        let (body, extents) = (&left * &right, case.extents[kept..].to_vec());
        case.check(
            Primitive::Contract { extents, left, right },
            dtype,
            kept,
            Some(ReduceOp::Sum),
            &body,
        );
    }
}

fn one(tensor: Tensor) -> Buffers {
    [(BufferId(0), tensor)].into_iter().collect()
}

#[test]
fn a_long_float_sum_is_accurate() {
    let body = (Expr::axis(0) % 2).to_compute_type(ComputeType::F32) * 0.1;
    let sum = Primitive::Reduce { op: ReduceOp::Sum, extents: vec![2_000_000], body };
    let got = evaluate(&sum, DType::F32, &[], &Buffers::default()).unwrap();
    assert_eq!(got.to_f64s(), [100_000.0]);
}

#[test]
fn sorting_is_stable_and_puts_nan_last() {
    let buffers = one(Tensor::vector(&[0.0, f32::NAN, -2.0, -0.0, 5.0]));
    let order = |descending| {
        let sort = Primitive::Sort { input: BufferId(0), axis: 0, descending };
        evaluate(&sort, DType::I64, &[5], &buffers).unwrap().to_i64s()
    };
    assert_eq!(order(false), [2, 0, 3, 4, 1]);
    assert_eq!(order(true), [1, 4, 0, 3, 2]);
}

#[test]
fn scan_scatter_and_concat_place_their_elements() {
    let (id, values) = (BufferId(0), [1, 2, 3, 0].map(Scalar::Int));
    for dtype in [DType::I32, DType::I4] {
        let buffers = one(Tensor::from_scalars(dtype, &[2, 2], values).unwrap());
        let run =
            |primitive, shape| evaluate(&primitive, dtype, shape, &buffers).unwrap().to_i64s();
        let op = ReduceOp::Sum;
        let scan = Primitive::Scan { op, input: id, axis: 0, exclusive: true, reverse: true };
        assert_eq!(run(scan, &[2, 2]), [3, 0, 0, 0]);
        let (indices, value) = (vec![0.into(), Expr::axis(0) / 2], 1.into());
        let scatter =
            Primitive::Scatter { base: id, extents: vec![6], indices, value, combine: Some(op) };
        assert_eq!(run(scatter, &[2, 2]), [3, 4, 3, 0]);
        assert_eq!(
            run(Primitive::Concat { axis: 1, inputs: vec![id, id] }, &[2, 4]),
            [1, 2, 1, 2, 3, 0, 3, 0]
        );
    }
}

/// Gives 1 for every input, and stops after a number of steps.
struct StopAfter(usize);

impl Driver for StopAfter {
    type Error = Option<EvalError>;

    fn fetch(&mut self, _: &Buffer) -> Result<Tensor, Self::Error> {
        Ok(Tensor::scalar(DType::I64, Scalar::Int(1)))
    }

    fn computed(&mut self, index: usize, _: &Tensor) -> Result<(), Self::Error> {
        if index < self.0 { Ok(()) } else { Err(None) }
    }

    fn failure(&self, _: Option<&Step>, cause: EvalError) -> Self::Error {
        Some(cause)
    }
}

#[test]
fn a_program_keeps_only_its_results_and_can_be_stopped() {
    let mut program = Program { results: vec![BufferId(3)], ..Program::default() };
    for id in 0..4 {
        let source = if id == 0 { Source::Input(0) } else { Source::Computed };
        let buffer = Buffer { dtype: DType::I64, shape: vec![], source, value: None };
        program.buffers.insert(BufferId(id), buffer);
    }
    for id in 0..3 {
        let primitive = Primitive::Map { body: Expr::load(BufferId(id), DType::I64, []) * 2 };
        let step = Step {
            primitive,
            output: BufferId(id + 1),
            op: Op::Mul,
            origins: [].into_iter().collect(),
        };
        program.steps.push(step);
    }
    let mut buffers = Buffers::default();
    run(&program, &mut buffers, &mut StopAfter(3)).unwrap();
    assert_eq!(Vec::from_iter(buffers.values().map(Tensor::to_i64s)), [[8]]);
    assert_eq!(run(&program, &mut Buffers::default(), &mut StopAfter(1)), Err(None));
}
