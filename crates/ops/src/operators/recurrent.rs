//! RNN, GRU and LSTM. Both directions advance together, and a state is `[direction, batch, hidden]`.

use super::activation::Activation;
use super::prelude::*;
use super::quantize::quantize_dynamically;
use crate::attrs::Direction;

pub(super) const DEFINITIONS: Definitions = &[
    (Op::RNN, |b| Layer::read(b, 1, &["Tanh"])?.run(b, 1, Layer::plain_step)),
    (Op::GRU, |b| Layer::read(b, 3, &["Sigmoid", "Tanh"])?.run(b, 1, Layer::gru_step)),
    (Op::LSTM, lstm),
    (Op::DynamicQuantizeLSTM, lstm),
];

fn lstm(b: &mut Lowering) -> Result<Outputs> {
    Layer::read(b, 4, &["Sigmoid", "Tanh", "Tanh"])?.run(b, 2, Layer::lstm_step)
}

/// The hidden state, and an LSTM's cell.
type State = Vec<Val>;

struct Layer {
    dtype: DType,
    steps: Dim,
    /// The shape of a state.
    shape: [Dim; 3],
    gates: i64,
    /// Whether the last direction runs backwards.
    reverses: bool,
    batch_first: bool,
    /// The input's share of every gate: `[direction, time, batch, gate * hidden]`.
    projected: Val,
    recurrence: Val,
    bias: Option<Val>,
    lengths: Option<Val>,
    /// Each of the cell's functions, for the first and the last direction.
    activations: Vec<[Activation; 2]>,
    clip: Option<f32>,
}

/// Input `position` as `[direction, gate * hidden, width]`.
fn weights(b: &mut Lowering, position: usize) -> Result<Val> {
    let stored = b.input(position)?;
    let [directions, width, rows] = stored.dims("the weights")?;
    if b.node.op != Op::DynamicQuantizeLSTM {
        return Ok(stored);
    }
    let (scale, zero) = (b.input(6 + 2 * position)?, b.input(7 + 2 * position)?);
    Ok(b.map(DType::F32, &[directions, rows, width], |i| {
        let of = |parameter: &Val| parameter.at(i.iter().take(parameter.rank()));
        (stored.at([&i[0], &i[2], &i[1]]) - of(&zero)) * of(&scale)
    }))
}

/// An operand of a product: the quantized LSTM rounds it to 8 bits first.
fn as_factor(b: &mut Lowering, x: &Val, first_axis: usize) -> Val {
    if b.node.op != Op::DynamicQuantizeLSTM {
        return x.clone();
    }
    let [codes, scale, zero] = quantize_dynamically(b, x, first_axis);
    b.map(DType::F32, &x.shape, |i| (codes.at(i) - zero.at_broadcast(i)) * scale.at_broadcast(i))
}

fn activations(b: &Lowering, defaults: &[&str]) -> Result<Vec<[Activation; 2]>> {
    let attrs = attrs::Recurrent::of(b.node);
    let mut parameters =
        [attrs.activation_alpha(), attrs.activation_beta()].map(|list| list.iter().copied());
    let names = match attrs.activations() {
        [] => defaults.to_vec(),
        names => names.iter().map(String::as_str).collect(),
    };
    ensure!(names.len() >= defaults.len(), "it needs {} activations", defaults.len());
    let named = names.iter().map(|name| Activation::named(name, |k| parameters[k].next()));
    let all = named.collect::<Result<Vec<_>>>()?;
    Ok((0..defaults.len())
        .map(|k| [all[k], *all.get(defaults.len() + k).unwrap_or(&all[k])])
        .collect())
}

impl Layer {
    fn read(b: &mut Lowering, gates: i64, default_activations: &[&str]) -> Result<Layer> {
        let (x, input_weights, recurrence) = (b.input(0)?, weights(b, 1)?, weights(b, 2)?);
        let attrs = attrs::Recurrent::of(b.node);
        let batch_first = attrs.batch_first();
        let [first, second, width] = x.dims("the input")?;
        let (steps, batch) = if batch_first { (second, first) } else { (first, second) };
        let direction = attrs.direction();
        let directions = Dim::from(1 + i64::from(direction == Direction::Bidirectional));
        let hidden = attrs.hidden_size().map_or(recurrence.shape[2].clone(), Dim::from);
        let expected = |width: &Dim| [directions.clone(), &hidden * gates, width.clone()];
        b.unify_shapes(
            &input_weights.shape,
            &expected(&width),
            "W and the shape that the input implies",
        )?;
        b.unify_shapes(
            &recurrence.shape,
            &expected(&hidden),
            "R and the shape that the hidden size implies",
        )?;
        let bias =
            b.optional(3).map(|bias| b.reshape(&bias, &[directions.clone(), &hidden * gates * 2]));

        let (factor, shape) = (
            as_factor(b, &x, 0),
            [directions.clone(), steps.clone(), batch.clone(), &hidden * gates],
        );
        let projected = b.contract(widened(x.dtype), &shape, &[width], |i, k| {
            let at = if batch_first { [&i[2], &i[1], &k[0]] } else { [&i[1], &i[2], &k[0]] };
            (factor.at(at), input_weights.at([&i[0], &i[3], &k[0]]))
        });
        Ok(Layer {
            dtype: x.dtype,
            steps,
            shape: [directions, batch, hidden],
            gates,
            reverses: direction != Direction::Forward,
            batch_first,
            projected,
            recurrence,
            bias,
            lengths: b.optional(4),
            activations: activations(b, default_activations)?,
            clip: attrs.clip(),
        })
    }

    fn run(
        &self,
        b: &mut Lowering,
        parts: usize,
        step: fn(&Layer, &mut Lowering, &State, &Expr) -> State,
    ) -> Result<Outputs> {
        let initial = (5..5 + parts).map(|at| self.initial(b, at)).collect::<Result<State>>()?;
        let states =
            b.unroll(&self.steps, &initial, |b, state, turn| step(self, b, state, &turn))?;
        let mut outputs = vec![None];
        if b.wants(0) {
            let all = b.stack_steps(
                &self.steps,
                &initial[0],
                states.iter().map(|state| state[0].clone()),
            )?;
            let y = b.map(self.dtype, &all.shape, |i| {
                // Reversing twice gives the turn at which a time was reached.
                let hidden = all.at_with(i, 0, self.time(&i[1..], &i[0]));
                self.is_active(&i[1..], &i[0]).select(hidden, 0)
            });
            outputs[0] = Some(if self.batch_first { b.transpose(&y, &[2, 0, 1, 3])? } else { y });
        }
        for last in states.last().unwrap_or(&initial) {
            // A sequence of length 0 ends in zeros, whatever its initial state.
            let last = match self.lengths {
                Some(_) => b.map(self.dtype, &self.shape, |i| {
                    self.is_active(i, &0.into()).select(last.at(i), 0)
                }),
                None => b.cast(last, self.dtype),
            };
            outputs.push(Some(self.laid_out(b, last)?));
        }
        Ok(outputs.into_iter().collect())
    }

    /// Turns a state to the node's layout, or back.
    fn laid_out(&self, b: &mut Lowering, state: Val) -> Result<Val> {
        if self.batch_first { b.transpose(&state, &[1, 0, 2]) } else { Ok(state) }
    }

    fn initial(&self, b: &mut Lowering, position: usize) -> Result<Val> {
        let wide = self.projected.dtype;
        let Some(given) = b.optional(position) else {
            return Ok(b.zeros(wide, &self.shape));
        };
        let given = self.laid_out(b, given)?;
        b.unify_shapes(&given.shape, &self.shape, "an initial state and the state's shape")?;
        Ok(b.cast(&given, wide))
    }

    /// The time that the direction and batch entry in `i` reach at a turn.
    fn time(&self, i: &[Expr], turn: &Expr) -> Expr {
        let length =
            self.lengths.as_ref().map_or(Expr::from(&self.steps), |lengths| lengths.at([&i[1]]));
        (i[0].equals(&self.shape[0] - 1) & self.reverses).select(length - 1 - turn, turn)
    }

    fn is_active(&self, i: &[Expr], turn: &Expr) -> Expr {
        self.lengths.as_ref().map_or(true.into(), |lengths| turn.lt(lengths.at([&i[1]])))
    }

    fn activate(&self, function: usize, i: &[Expr], x: Expr) -> Expr {
        let [first, last] = self.activations[function];
        if first == last {
            first.apply(x)
        } else {
            i[0].equals(0).select(first.apply(x.clone()), last.apply(x))
        }
    }

    fn gate(&self, function: usize, i: &[Expr], x: Expr) -> Expr {
        self.activate(function, i, self.clip.into_iter().fold(x, |x, clip| x.clamp(-clip, clip)))
    }

    /// `x` plus the bias of a gate. The recurrence's biases follow the input's.
    fn with_bias(&self, x: Expr, i: &[Expr], gate: i64) -> Expr {
        self.bias.iter().fold(x, |x, bias| x + bias.at([&i[0], &(&i[2] + &self.shape[2] * gate)]))
    }

    fn input_share(&self, i: &[Expr], turn: &Expr, gate: i64) -> Expr {
        let column = &i[2] + &self.shape[2] * gate;
        self.with_bias(self.projected.at([&i[0], &self.time(i, turn), &i[1], &column]), i, gate)
    }

    /// Multiplies `hidden` by the recurrence weights of `count` gates from `first`. The result gives
    /// the hidden state's share of one of them.
    fn recur(
        &self,
        b: &mut Lowering,
        hidden: &Val,
        first: i64,
        count: i64,
    ) -> impl Fn(&[Expr], i64) -> Expr + use<'_> {
        let (size, hidden) = (&self.shape[2], as_factor(b, hidden, 1));
        let shape = replaced(&self.shape, 2, size * count);
        let product = b.contract(hidden.dtype, &shape, &self.shape[2..], |i, k| {
            (
                hidden.at_with(i, 2, &k[0]),
                self.recurrence.at([&i[0], &(&i[2] + size * first), &k[0]]),
            )
        });
        move |i, gate| {
            self.with_bias(
                product.at_with(i, 2, &i[2] + size * (gate - first)),
                i,
                self.gates + gate,
            )
        }
    }

    /// The next value of one part of the state. A sequence that has ended keeps the last.
    fn advance(
        &self,
        b: &mut Lowering,
        old: &Val,
        turn: &Expr,
        new: impl FnOnce(&[Expr]) -> Expr,
    ) -> Val {
        b.map(old.dtype, &self.shape, |i| self.is_active(i, turn).select(new(i), old.at(i)))
    }

    fn plain_step(&self, b: &mut Lowering, state: &State, turn: &Expr) -> State {
        let share = self.recur(b, &state[0], 0, 1);
        vec![self.advance(b, &state[0], turn, |i| {
            self.gate(0, i, self.input_share(i, turn, 0) + share(i, 0))
        })]
    }

    fn gru_step(&self, b: &mut Lowering, state: &State, turn: &Expr) -> State {
        let hidden = &state[0];
        let resets_last = attrs::Recurrent::of(b.node).linear_before_reset();
        let share = self.recur(b, hidden, 0, if resets_last { 3 } else { 2 });
        let gate =
            |i: &[Expr], gate| self.gate(0, i, self.input_share(i, turn, gate) + share(i, gate));
        let after_reset = (!resets_last).then(|| {
            let reset = b.map(hidden.dtype, &self.shape, |i| gate(i, 1) * hidden.at(i));
            self.recur(b, &reset, 2, 1)
        });
        vec![self.advance(b, hidden, turn, |i| {
            let recalled =
                after_reset.map_or_else(|| gate(i, 1) * share(i, 2), |share| share(i, 2));
            let (keep, candidate) =
                (gate(i, 0), self.gate(1, i, self.input_share(i, turn, 2) + recalled));
            (Expr::from(1.0) - &keep) * candidate + keep * hidden.at(i)
        })]
    }

    /// The gates are stored as input, output, forget and candidate.
    fn lstm_step(&self, b: &mut Lowering, state: &State, turn: &Expr) -> State {
        let peepholes = b.optional(7);
        let is_coupled = attrs::Recurrent::of(b.node).input_forget();
        let share = self.recur(b, &state[0], 0, 4);
        let sum = |i: &[Expr], gate| self.input_share(i, turn, gate) + share(i, gate);
        let gate = |i: &[Expr], gate: i64, cell: &Val| {
            let peek =
                |weights: &Val| weights.at([&i[0], &(&i[2] + &self.shape[2] * gate)]) * cell.at(i);
            self.gate(0, i, peepholes.iter().fold(sum(i, gate), |sum, weights| sum + peek(weights)))
        };
        let cell = self.advance(b, &state[1], turn, |i| {
            let admit = gate(i, 0, &state[1]);
            let keep = if is_coupled { Expr::from(1.0) - &admit } else { gate(i, 2, &state[1]) };
            keep * state[1].at(i) + admit * self.gate(1, i, sum(i, 3))
        });
        vec![
            self.advance(b, &state[0], turn, |i| {
                gate(i, 1, &cell) * self.activate(2, i, cell.at(i))
            }),
            cell,
        ]
    }
}
