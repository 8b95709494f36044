//! Rotary position embeddings.

use crate::operators::prelude::*;

pub(super) struct Rotation {
    cosines: Val,
    sines: Val,
    /// How many pairs of each head turn. Any further elements stay as they are.
    pairs: Dim,
    interleaved: bool,
}

impl Rotation {
    /// The cosines are input `position`, and the sines follow.
    pub fn read(b: &mut Lowering, position: usize, interleaved: bool) -> Result<Rotation> {
        let (cosines, sines) = (b.input(position)?, b.input(position + 1)?);
        cosines.require_rank_at_least(2, "the table of cosines")?;
        b.unify_shapes(&cosines.shape, &sines.shape, "the tables of cosines and sines")?;
        let pairs = match attrs::RotaryEmbedding::of(b.node).rotary_embedding_dim() {
            Some(size) => Dim::from(size / 2),
            None => cosines.shape[cosines.rank() - 1].clone(),
        };
        Ok(Rotation { cosines, sines, pairs, interleaved })
    }

    /// Turns the last axis of a rank-4 tensor. `row` gives the place of an element's angles.
    pub fn apply(
        &self,
        b: &mut Lowering,
        x: &Val,
        row: impl FnOnce(&[Expr]) -> Vec<Expr>,
    ) -> Result<Val> {
        let ([.., size], turned) = (x.dims::<4>("the heads")?, &self.pairs * 2);
        ensure!(!size.is_below(&turned), "it turns {turned} elements of heads of size {size}");
        Ok(b.map(x.dtype, &x.shape, |i| {
            let (pair, is_first, distance) = match self.interleaved {
                true => (&i[3] / 2, (&i[3] % 2).equals(0), Dim::ONE),
                false => (&i[3] % &self.pairs, i[3].lt(&self.pairs), self.pairs.clone()),
            };
            let angle = [row(i), vec![pair]].concat();
            let partner = x.at_with(i, 3, &i[3] + is_first.select(&distance, -&distance));
            let rotated = x.at(i) * self.cosines.at(&angle)
                + partner * self.sines.at(&angle) * is_first.select(-1.0, 1.0);
            if size == turned { rotated } else { i[3].lt(&turned).select(rotated, x.at(i)) }
        }))
    }

    /// Turns `[batch, head, position, size]` or `[batch, position, column]`. `row` is given the
    /// batch entry and the position.
    fn apply_to_input(
        &self,
        b: &mut Lowering,
        row: impl FnOnce([Expr; 2]) -> Vec<Expr>,
    ) -> Result<Outputs> {
        let x = b.input(0)?;
        if x.rank() == 4 {
            return Ok(self.apply(b, &x, |i| row([i[0].clone(), i[2].clone()]))?.into());
        }
        let [batch, length, width] = x.dims("the input")?;
        let size = match attrs::RotaryEmbedding::of(b.node).num_heads() {
            Some(heads) => share(&width, &heads.into(), "columns")?,
            None => &self.pairs * 2,
        };
        let heads = b.reshape(&x, &[batch, length, share(&width, &size, "columns")?, size]);
        let turned = self.apply(b, &heads, |i| row([i[0].clone(), i[1].clone()]))?;
        Ok(b.reshape(&turned, &x.shape).into())
    }
}

pub(super) fn standard(b: &mut Lowering) -> Result<Outputs> {
    let rotation = Rotation::read(b, 1, attrs::RotaryEmbedding::of(b.node).interleaved())?;
    let positions = b.optional(3);
    rotation.apply_to_input(b, |[batch, position]| match positions {
        Some(positions) => vec![positions.at_broadcast(&[batch, position])],
        None if rotation.cosines.shape[0] == 1 => vec![0.into(), position],
        None => vec![batch, position],
    })
}

pub(super) fn microsoft(b: &mut Lowering) -> Result<Outputs> {
    let positions = b.input(1)?;
    let rotation = Rotation::read(b, 2, attrs::RotaryEmbedding::of(b.node).interleaved())?;
    // A single position is that of the first token.
    rotation.apply_to_input(b, |token| match positions.element_count() == 1 {
        true => vec![positions.item() + &token[1]],
        false => vec![positions.at_broadcast(&token)],
    })
}
