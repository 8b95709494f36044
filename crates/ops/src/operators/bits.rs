//! Operators on the bits of elements.

use super::prelude::*;

pub(super) const DEFINITIONS: Definitions =
    &[(Op::BitCast, bit_cast), (Op::Pack, pack), (Op::Unpack, unpack)];

fn bit_cast(b: &mut Lowering) -> Result<Outputs> {
    let x = b.input(0)?;
    let to = attrs::Cast::of(b.node).to()?;
    ensure!(x.dtype.bits() == to.bits(), "{} and {to} differ in width", x.dtype);
    // Between integers of one width, a cast already keeps the bits.
    if !x.dtype.is_float() && to.is_integer() {
        return Ok(b.cast(&x, to).into());
    }
    Ok(b.host(to, &x.shape, &[&x], |inputs, output| {
        output.bytes_mut().copy_from_slice(inputs[0].bytes())
    })
    .into())
}

/// Codes are the digits of groups, and each group takes `width` bits of a stream of words.
struct Packing {
    axis: usize,
    radix: i64,
    digits: i64,
    width: i64,
    word: i64,
}

impl Packing {
    fn read(b: &Lowering, rank: usize, words: DType) -> Result<Packing> {
        ensure!(matches!(words, DType::U8 | DType::U32), "its words cannot be {words}");
        let attrs = attrs::Pack::of(b.node);
        let (radix, digits) = match attrs.bits() {
            Some(bits @ 1..=8) => (1 << bits, 1),
            Some(bits) => {
                return Err(invalid(format!("'bits' must be from 1 to 8, but is {bits}")));
            }
            None => (attrs.radix()?, attrs.group_size()?),
        };
        let groups = u32::try_from(digits).ok().and_then(|digits| radix.checked_pow(digits));
        let groups = groups
            .filter(|_| radix >= 2)
            .ok_or_else(|| invalid(format!("{digits} digits of radix {radix} cannot be packed")))?;
        let width = i64::from((groups - 1).ilog2()) + 1;
        Ok(Packing {
            axis: normalize_axis(attrs.axis(), rank)?,
            radix,
            digits,
            width,
            word: words.bits() as i64,
        })
    }

    fn words_for(&self, codes: &Dim) -> Dim {
        (codes.ceil_div(self.digits) * self.width).ceil_div(self.word)
    }

    /// Cuts the stream of `x`'s elements, `from` bits each, into `count` elements of `to` bits.
    fn recut(
        &self,
        b: &mut Lowering,
        x: &Val,
        dtype: DType,
        [from, to]: [i64; 2],
        count: Dim,
    ) -> Val {
        b.reduce(
            ReduceOp::Sum,
            dtype,
            &replaced(&x.shape, self.axis, count),
            &[to.into()],
            |i, r| {
                let bit = &i[self.axis] * to + &r[0];
                let value = (x.at_with(i, self.axis, &bit / from) >> (&bit % from)) & 1;
                (&bit / from).lt(&x.shape[self.axis]).select(value << &r[0], 0)
            },
        )
    }
}

fn pack(b: &mut Lowering) -> Result<Outputs> {
    let x = b.input(0)?;
    let dtype = attrs::Pack::of(b.node).output_type()?;
    let packing = Packing::read(b, x.rank(), dtype)?;
    let (axis, count) = (packing.axis, &x.shape[packing.axis]);
    let shape = replaced(&x.shape, axis, count.ceil_div(packing.digits));
    let groups = b.reduce(ReduceOp::Sum, DType::I64, &shape, &[packing.digits.into()], |i, r| {
        let at = &i[axis] * packing.digits + &r[0];
        at.lt(count).select(x.at_with(i, axis, &at) * Expr::from(packing.radix).pow(&r[0]), 0)
    });
    Ok(packing
        .recut(b, &groups, dtype, [packing.width, packing.word], packing.words_for(count))
        .into())
}

fn unpack(b: &mut Lowering) -> Result<Outputs> {
    let (x, count) = (b.input(0)?, b.size(&b.input(1)?)?);
    let packing = Packing::read(b, x.rank(), x.dtype)?;
    let Packing { axis, radix, digits, .. } = packing;
    b.unify(
        &x.shape[axis],
        &packing.words_for(&count),
        "the words and those that the count needs",
    )?;
    let groups =
        packing.recut(b, &x, DType::I64, [packing.word, packing.width], count.ceil_div(digits));
    Ok(b.map(DType::U8, &replaced(&x.shape, axis, count), |i| {
        groups.at_with(i, axis, &i[axis] / digits) / Expr::from(radix).pow(&i[axis] % digits)
            % radix
    })
    .into())
}
