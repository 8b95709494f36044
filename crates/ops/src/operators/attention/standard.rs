//! ONNX's own `Attention`.

use super::{Heads, Mask, appended, capped, merge_heads, split_heads};
use crate::operators::prelude::*;

/// Which keys each query sees.
struct Masking {
    given: Option<Val>,
    /// How many keys of each batch entry are not padding.
    lengths: Option<Val>,
    past: Option<Dim>,
    queries: Dim,
    keys: Dim,
    /// How far before and after its own position a query sees.
    reach: [Option<i64>; 2],
}

impl Masking {
    fn at(&self, i: &[Expr]) -> Mask {
        let (mut addends, mut visible) = (Vec::new(), Expr::from(true));
        if let Some(given) = &self.given {
            // A mask that is too short hides the keys that it does not reach.
            if let Some(width) =
                given.shape.last().filter(|&width| *width != self.keys && *width != 1)
            {
                visible = i[3].lt(width);
            }
            match given.dtype {
                DType::Bool => visible = visible & given.at_broadcast(i),
                _ => addends.push(given.at_broadcast(i)),
            }
        }
        let length = self.lengths.as_ref().map(|lengths| lengths.at([&i[0]]));
        let earlier = self
            .past
            .as_ref()
            .map(Expr::from)
            .or(length.as_ref().map(|length| length - &self.queries));
        let ahead = &i[3] - &i[2] - earlier.unwrap_or(0.into());
        let [before, after] = self.reach;
        let bounds =
            [length.map(|n| i[3].lt(n)), before.map(|n| ahead.ge(-n)), after.map(|n| ahead.le(n))];
        Mask {
            addends,
            visible: bounds.into_iter().flatten().fold(visible, |all, bound| all & bound),
        }
    }

    /// Zeroes the rows of `x` whose query sees no key at all.
    fn zero_masked_rows(&self, b: &mut Lowering, x: &Val) -> Val {
        let sees_all = self.given.is_none() && self.lengths.is_none() && self.reach[0].is_none();
        if sees_all || attrs::Attention::of(b.node).keeps_masked_rows() {
            return x.clone();
        }
        let sees = |i: &[Expr]| {
            let Mask { addends, visible } = self.at(i);
            addends.iter().fold(visible, |all, addend| all & addend.ge(f32::MIN))
        };
        let shape = replaced(&x.shape, 3, &self.keys);
        let used = sees(&loop_axes(0, &shape)).axes() | 1 << 3;
        let extent =
            |(axis, dim): (usize, &Dim)| if used >> axis & 1 == 1 { dim.clone() } else { Dim::ONE };
        let shape: Vec<Dim> = shape.iter().enumerate().map(extent).collect();
        let sees_a_key = b.reduce_axes(ReduceOp::Max, DType::Bool, &shape, &[3], sees);
        b.map(x.dtype, &x.shape, |i| sees_a_key.at_broadcast(i).select(x.at(i), 0))
    }
}

pub(super) fn attention(b: &mut Lowering) -> Result<Outputs> {
    let x = b.input(0)?;
    let attrs = attrs::Attention::of(b.node);
    let query = split_heads(b, &x, attrs.q_num_heads())?;
    let mut cached = |new, past| {
        let new = split_heads(b, &b.input(new)?, attrs.kv_num_heads())?;
        appended(b, b.optional(past), new)
    };
    let heads = Heads { key: cached(1, 4)?, value: cached(2, 5)?, query };
    let reach_after = if attrs.is_causal() { Some(0) } else { attrs.right_window_size() };
    let masking = Masking {
        given: b.optional(3),
        lengths: b.optional(6),
        past: b.optional(4).map(|past| past.shape[2].clone()),
        queries: heads.query.shape[2].clone(),
        keys: heads.key.shape[2].clone(),
        reach: [attrs.left_window_size(), reach_after],
    };
    if let Some(given) = &masking.given {
        let width = given.shape.last().unwrap_or(&Dim::ONE);
        b.require_broadcast(given, &replaced(&heads.score_shape(), 3, width), "the mask")?;
    }

    let stage = b.wants(3).then(|| attrs.qk_matmul_output_mode());
    let hidden = if stage == Some(2) { f32::NEG_INFINITY } else { f32::MIN };
    let attended = heads.attend(b, hidden, |i| masking.at(i))?;
    let shown = stage.map(|stage| {
        let shown = match stage {
            2 => attended.scores.clone(),
            3 => masking.zero_masked_rows(b, &attended.weights),
            _ => {
                let shape = heads.score_shape();
                let scaled = heads.scaled(b, attended.products.at(loop_axes(0, &shape)));
                let body = if stage == 1 { capped(b, scaled) } else { scaled };
                b.map(x.dtype, &shape, |_| body)
            }
        };
        b.cast(&shown, x.dtype)
    });
    let y = masking.zero_masked_rows(b, &attended.output);
    let y = if x.rank() == 3 { merge_heads(b, &y)? } else { y };
    Ok([Some(y), Some(heads.key), Some(heads.value), shown].into())
}
