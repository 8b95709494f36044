//! Arithmetic on blocks of elements. The definitions stay in `arithmetic`: these loops only fix the
//! compute type and the operation, so that the compiler can vectorize them.

use tensorscope_graph::{DType, Scalar};

use crate::{BinaryOp, UnaryOp};

/// The Rust type of one [`crate::ComputeType`].
pub(super) trait Word: bytemuck::Pod + Default {
    fn scalar(self) -> Scalar;
    fn of(scalar: Scalar) -> Self;
}

macro_rules! words {
    ($($rust:ty: $value:ident => $widen:expr, $scalar:ident => $narrow:expr;)*) => {
        $(impl Word for $rust {
            #[inline(always)]
            fn scalar(self) -> Scalar {
                let $value = self;
                $widen
            }

            #[inline(always)]
            fn of($scalar: Scalar) -> $rust {
                $narrow
            }
        })*
    };
}
words! {
    u8: x => Scalar::Bool(x != 0), x => u8::from(x.to_bool());
    i64: x => Scalar::Int(x), x => x.to_i64();
    u64: x => Scalar::Uint(x), x => x.to_bits(DType::U64);
    f32: x => Scalar::Float(x.into()), x => x.to_f64() as f32;
    f64: x => Scalar::Float(x), x => x.to_f64();
}

/// Evaluates `$body` with `$word` as the compute type's Rust type.
macro_rules! with_rust_type {
    ($compute_type:expr, $word:ident => $body:expr) => {
        with_rust_type!($compute_type, $word => $body, Bool u8, Int i64, Uint u64, F32 f32, F64 f64)
    };
    ($compute_type:expr, $word:ident => $body:expr, $($variant:ident $rust:ty),*) => {
        match $compute_type {
            $($crate::ComputeType::$variant => {
                type $word = $rust;
                $body
            })*
        }
    };
}
pub(super) use with_rust_type;

/// Evaluates `$body` with `$op` a constant, for each listed operation.
macro_rules! specialized {
    ($op:ident: $kind:ident [$($variant:ident)*] => $body:expr) => {
        match $op {
            $($kind::$variant => {
                #[allow(non_upper_case_globals)]
                const $op: $kind = $kind::$variant;
                $body
            })*
            _ => $body,
        }
    };
}

#[inline(always)]
pub(super) fn each<T: Copy, O>(out: &mut [O], x: &[T], function: impl Fn(T) -> O) {
    out.iter_mut().zip(x).for_each(|(out, &x)| *out = function(x));
}

#[inline(always)]
fn pairs<T: Word, O: Word>(
    out: &mut [O],
    a: &[T],
    b: &[T],
    function: impl Fn(Scalar, Scalar) -> Scalar,
) {
    for ((out, a), b) in out.iter_mut().zip(a).zip(b) {
        *out = O::of(function(a.scalar(), b.scalar()));
    }
}

pub(super) fn unary<T: Word, O: Word>(op: UnaryOp, out: &mut [O], x: &[T]) {
    specialized!(op: UnaryOp [Neg Abs Not Exp] => each(out, x, |x| O::of(op.apply(x.scalar()))));
}

pub(super) fn binary<T: Word>(op: BinaryOp, out: &mut [T], a: &[T], b: &[T]) {
    specialized!(op: BinaryOp [Add Sub Mul Div Min Max And Shr] => {
        pairs(out, a, b, |a, b| op.apply(a, b))
    });
}

pub(super) fn compare<T: Word>(op: BinaryOp, out: &mut [u8], a: &[T], b: &[T]) {
    specialized!(op: BinaryOp [Lt Le Eq] => pairs(out, a, b, |a, b| op.apply(a, b)));
}

pub(super) fn select<T: Word>(out: &mut [T], condition: &[u8], a: &[T], b: &[T]) {
    for (((out, &condition), &a), &b) in out.iter_mut().zip(condition).zip(a).zip(b) {
        *out = if condition != 0 { a } else { b };
    }
}

/// Rounds or wraps each element to a type that is narrower than its compute type.
pub(super) fn narrow<T: Word>(dtype: DType, values: &mut [T]) {
    values.iter_mut().for_each(|value| *value = T::of(value.scalar().cast(dtype)));
}

/// Combines each total with the value beside it.
pub(super) fn accumulate<T: Word>(op: BinaryOp, totals: &mut [T], values: &[T]) {
    specialized!(op: BinaryOp [Add Max] => {
        for (total, value) in totals.iter_mut().zip(values) {
            *total = T::of(op.apply(total.scalar(), value.scalar()));
        }
    });
}

/// Combines one total with all of the values.
pub(super) fn fold<T: Word>(op: BinaryOp, total: T, values: &[T]) -> T {
    specialized!(op: BinaryOp [Add Max] => {
        values.iter().fold(total, |total, value| T::of(op.apply(total.scalar(), value.scalar())))
    })
}
