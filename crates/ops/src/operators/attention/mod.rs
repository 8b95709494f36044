//! Scaled dot-product attention. Every variant ends in [`Heads::attend`], which emits the one chain
//! that the fuser knows: a contraction, a map, a softmax and a contraction.

mod grouped;
mod linear;
mod multi_head;
mod rotary;
mod standard;

use super::prelude::*;
use super::softmax::softmax;

pub(super) const DEFINITIONS: Definitions = &[
    (Op::Attention, standard::attention),
    (Op::MsAttention, multi_head::projecting),
    (Op::QAttention, multi_head::quantized),
    (Op::MultiHeadAttention, multi_head::multi_head),
    (Op::GroupQueryAttention, grouped::group_query),
    (Op::RotaryEmbedding, rotary::standard),
    (Op::MsRotaryEmbedding, rotary::microsoft),
    (Op::LinearAttention, linear::linear_attention),
    (Op::CausalConvWithState, linear::causal_conv),
];

/// Each is `[batch, head, position, size]`. Several query heads may share a key and a value.
struct Heads {
    query: Val,
    key: Val,
    value: Val,
}

/// What becomes of the score at one `[batch, head, query, key]`.
struct Mask {
    addends: Vec<Expr>,
    visible: Expr,
}

/// The result, and the stages on the way to it.
struct Attended {
    products: Val,
    scores: Val,
    weights: Val,
    output: Val,
}

impl Heads {
    fn score_shape(&self) -> Vec<Dim> {
        replaced(&self.query.shape, 3, &self.key.shape[2])
    }

    /// A product of a query and a key under the node's `scale`.
    fn scaled(&self, b: &Lowering, product: Expr) -> Expr {
        match (attrs::AttentionScores::of(b.node).scale(), self.query.shape[3].fixed()) {
            (Some(scale), _) => product * scale,
            (None, Some(size)) => product * (size as f64).sqrt().recip(),
            (None, None) => product / Expr::from(&self.query.shape[3]).sqrt(),
        }
    }

    /// Hidden scores become `hidden`. The softmax and both products count at their full size.
    fn attend(
        &self,
        b: &mut Lowering,
        hidden: f32,
        mask: impl Fn(&[Expr]) -> Mask,
    ) -> Result<Attended> {
        let Heads { query, key, value } = self;
        let [batch, heads, _, size] = query.dims("the query")?;
        let [_, shared, keys, _] = key.dims("the key")?;
        let [.., value_size] = value.dims::<4>("the value")?;
        let expected = [batch, shared.clone(), keys.clone(), size.clone()];
        b.unify_shapes(&key.shape, &expected, "the key's shape and the query's")?;
        b.unify_shapes(&value.shape[..3], &expected[..3], "the value's shape and the key's")?;
        let group = share(&heads, &shared, "query heads")?;

        let wide = widened(query.dtype);
        let products = b.contract(wide, &self.score_shape(), &[size], |i, k| {
            (query.at_with(i, 3, &k[0]), key.at([&i[0], &(&i[1] / &group), &i[3], &k[0]]))
        });
        let at: Vec<Expr> = loop_axes(0, &products.shape);
        let Mask { addends, visible } = mask(&at);
        let score = capped(b, self.scaled(b, products.at(&at)));
        let score =
            visible.select(addends.into_iter().fold(score, |sum, addend| sum + addend), hidden);
        let scores = b.map(wide, &products.shape, |_| score);
        let weights = softmax(b, wide, &scores, 3);
        let output =
            b.contract(query.dtype, &replaced(&query.shape, 3, value_size), &[keys], |i, t| {
                (weights.at_with(i, 3, &t[0]), value.at([&i[0], &(&i[1] / &group), &t[0], &i[3]]))
            });
        Ok(Attended { products, scores, weights, output })
    }
}

/// A score under the node's `softcap`.
fn capped(b: &Lowering, score: Expr) -> Expr {
    let cap = attrs::AttentionScores::of(b.node).softcap();
    if cap > 0.0 { (score / cap).tanh() * cap } else { score }
}

/// `heads` runs of `size` columns of `[batch, position, column]`, from column `first`.
fn cut_heads(b: &mut Lowering, x: &Val, first: &Dim, heads: i64, size: &Dim) -> Result<Val> {
    let [batch, length, _] = x.dims("a sequence")?;
    let shape = [batch, heads.into(), length, size.clone()];
    Ok(b.map(x.dtype, &shape, |i| x.at([&i[0], &i[2], &(&i[1] * size + &i[3] + first)])))
}

/// All the columns of `[batch, position, column]` as heads. Rank 4 is taken to be heads already,
/// and then `heads` may be an error.
fn split_heads(b: &mut Lowering, x: &Val, heads: Result<i64>) -> Result<Val> {
    if x.rank() == 4 {
        return Ok(x.clone());
    }
    let [_, _, width] = x.dims("a sequence")?;
    let heads = heads?;
    cut_heads(b, x, &Dim::ZERO, heads, &share(&width, &heads.into(), "columns")?)
}

fn merge_heads(b: &mut Lowering, x: &Val) -> Result<Val> {
    let [batch, heads, length, size] = x.dims("the heads")?;
    let by_position = b.transpose(x, &[0, 2, 1, 3])?;
    Ok(b.reshape(&by_position, &[batch, length, heads * size]))
}

/// `new` after the positions of `past`.
fn appended(b: &mut Lowering, past: Option<Val>, new: Val) -> Result<Val> {
    past.map_or(Ok(new.clone()), |past| b.concat(&[past, new], 2))
}
