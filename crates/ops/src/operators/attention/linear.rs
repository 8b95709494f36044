//! The stateful layers of linear-time sequence models.

use super::appended;
use crate::operators::activation::swish;
use crate::operators::prelude::*;

/// The operands of LinearAttention, each as `[batch, time, head, size]`.
struct Recurrence {
    query: Val,
    key: Val,
    value: Val,
    decay: Option<Val>,
    rate: Option<Val>,
    /// How many heads of the state share a key, and how many of the output share a state or a query.
    states_per_key: Dim,
    outputs_per_state: Dim,
    outputs_per_query: Dim,
}

fn by_head(b: &mut Lowering, position: usize, heads: &Dim) -> Result<Val> {
    let x = b.input(position)?;
    let [batch, length, width] = x.dims("a sequence")?;
    let heads = if width == 1 { &Dim::ONE } else { heads };
    Ok(b.reshape(&x, &[batch, length, heads.clone(), share(&width, heads, "columns")?]))
}

impl Recurrence {
    /// Advances a state of `[batch, head, key size, value size]`, and reads it with the queries.
    fn step(&self, b: &mut Lowering, state: &Val, time: &Expr) -> [Val; 2] {
        let at = |x: &Val, i: &[Expr], head: Expr, column: &Expr| {
            x.at_broadcast(&[i[0].clone(), time.clone(), head, column.clone()])
        };
        let key =
            |i: &[Expr], column: &Expr| at(&self.key, i, &i[1] / &self.states_per_key, column);
        let (shape, depth) = (&state.shape, &state.shape[2..3]);
        let decayed = self.decay.as_ref().map_or(state.clone(), |decay| {
            b.map(DType::F32, shape, |i| state.at(i) * at(decay, i, i[1].clone(), &i[2]).exp())
        });
        let row_shape = replaced(shape, 2, 1);
        let recalled = self.rate.as_ref().map(|rate| {
            (
                rate,
                b.contract(DType::F32, &row_shape, depth, |i, k| {
                    (key(i, &k[0]), decayed.at_with(i, 2, &k[0]))
                }),
            )
        });
        let update = b.map(DType::F32, &row_shape, |i| {
            let value = at(&self.value, i, i[1].clone(), &i[3]);
            recalled.into_iter().fold(value, |value, (rate, old)| {
                (value - old.at(i)) * at(rate, i, i[1].clone(), &0.into())
            })
        });
        let next =
            b.map(DType::F32, shape, |i| decayed.at(i) + key(i, &i[2]) * update.at_with(i, 2, 0));
        let output_shape =
            [shape[0].clone(), &shape[1] * &self.outputs_per_state, shape[3].clone()];
        let output = b.contract(DType::F32, &output_shape, depth, |i, k| {
            let state = next.at([&i[0], &(&i[1] / &self.outputs_per_state), &k[0], &i[2]]);
            (at(&self.query, i, &i[1] / &self.outputs_per_query, &k[0]), state)
        });
        [next, output]
    }
}

pub(super) fn linear_attention(b: &mut Lowering) -> Result<Outputs> {
    let attrs = attrs::LinearAttention::of(b.node);
    let queries = Dim::from(attrs.q_num_heads()?);
    let keys = Dim::from(attrs.kv_num_heads()?);
    let states = attrs.v_num_heads().map_or(keys.clone(), Dim::from);
    let outputs = queries.greatest(&states);
    let layer = Recurrence {
        query: by_head(b, 0, &queries)?,
        key: by_head(b, 1, &keys)?,
        value: by_head(b, 2, &states)?,
        decay: attrs.is_gated().then(|| by_head(b, 4, &states)).transpose()?,
        rate: attrs.has_delta_rule().then(|| by_head(b, 5, &states)).transpose()?,
        states_per_key: share(&states, &keys, "value heads")?,
        outputs_per_state: share(&outputs, &states, "query heads")?,
        outputs_per_query: share(&outputs, &queries, "value heads")?,
    };
    let ([batch, steps, _, key_size], value_size) =
        (layer.query.dims("the query")?, layer.value.shape[3].clone());
    let key_size = b.unify(&key_size, &layer.key.shape[3], "the sizes of a query and a key")?;
    let shape = [batch.clone(), states, key_size.clone(), value_size.clone()];
    let past = b.optional(3).unwrap_or_else(|| b.zeros(layer.query.dtype, &shape));
    b.unify_shapes(&past.shape, &shape, "the past state and the state's shape")?;

    let nothing = b.zeros(DType::F32, &[batch.clone(), outputs.clone(), value_size.clone()]);
    let initial = [b.cast(&past, DType::F32), nothing];
    let all = b.unroll(&steps, &initial, |b, [state, _], time| layer.step(b, state, &time))?;
    let read = b.stack_steps(&steps, &initial[1], all.iter().map(|[_, output]| output.clone()))?;
    let scale =
        attrs.scale().map_or_else(|| Expr::from(1.0) / Expr::from(key_size).sqrt(), Expr::from);
    let y = b.map(layer.query.dtype, &[batch, steps.clone(), outputs * &value_size], |i| {
        read.at([&i[1], &i[0], &(&i[2] / &value_size), &(&i[2] % &value_size)]) * scale
    });
    let mut results = vec![y, b.cast(&all.last().unwrap_or(&initial)[0], past.dtype)];
    if b.wants(2) {
        let history =
            b.stack_steps(&steps, &initial[0], all.iter().map(|[state, _]| state.clone()))?;
        let history = b.transpose(&history, &[1, 0, 2, 3, 4])?;
        results.push(b.cast(&history, past.dtype));
    }
    Ok(results.into_iter().collect())
}

pub(super) fn causal_conv(b: &mut Lowering) -> Result<Outputs> {
    let (x, weights, bias) = (b.input(0)?, b.input(1)?, b.optional(2));
    let ([batch, channels, length], [filters, _, taps]) =
        (x.dims("the input")?, weights.dims("the weights")?);
    let channels =
        b.unify(&channels, &filters, "the input's channels and the weights' channels")?;
    let attrs = attrs::CausalConvWithState::of(b.node);
    let dilation = attrs.dilation()?;
    let state_shape = [batch, channels, (&taps - 1) * dilation];
    let past = b.optional(3).unwrap_or_else(|| b.zeros(x.dtype, &state_shape));
    b.unify_shapes(&past.shape, &state_shape, "the past state and the kernel's reach")?;
    let joined = appended(b, Some(past), x.clone())?;
    let sum = b.contract(widened(x.dtype), &x.shape, &[taps], |i, k| {
        (joined.at_with(i, 2, &i[2] + &k[0] * dilation), weights.at([&i[1], &0.into(), &k[0]]))
    });
    let activates = attrs.activation() != "none";
    let y = b.map(x.dtype, &x.shape, |i| {
        let y = bias.into_iter().fold(sum.at(i), |sum, bias| sum + bias.at([&i[1]]));
        if activates { swish(y, 1.0) } else { y }
    });
    Ok([y, b.narrow(&joined, 2, length, &state_shape[2])].into())
}
