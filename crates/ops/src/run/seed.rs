//! Made-up weights for a graph that has none, scaled so that a deep network stays finite.

use std::sync::Arc;

use fastrand::Rng;
use rustc_hash::FxHashMap;
use tensorscope_graph::{
    Attr, Body, Constant, Contents, DType, Graph, LazyTensor, Op, Recipe, Scalar, Tensor,
    TensorError, ValueId, WeightError,
};

use super::usage::{Usage, Use, index_bound};
use super::weights::ingredients;
use crate::attrs;
use crate::bindings::Bindings;
use crate::infer::{Typing, infer};

/// Values spread evenly from `low` up to, but without, `high`.
#[derive(Clone, Copy)]
pub(super) struct Spread {
    pub low: f64,
    pub high: f64,
}

impl Spread {
    pub const NEAR_ONE: Spread = Spread { low: 0.5, high: 1.5 };
    pub const ONES: Spread = Spread { low: 1.0, high: 1.0 };

    /// Centred on zero, with this standard deviation.
    pub fn deviation(deviation: f64) -> Spread {
        Spread { low: -deviation * 3f64.sqrt(), high: deviation * 3f64.sqrt() }
    }

    pub fn below(bound: u64) -> Spread {
        Spread { low: 0.0, high: bound as f64 }
    }

    pub fn draw(self, seed: u64, dtype: DType, shape: &[u64]) -> Result<Tensor, TensorError> {
        let mut rng = Rng::with_seed(seed);
        let mut next = || self.low + (self.high - self.low) * rng.f64();
        if dtype == DType::F32 {
            let mut tensor = Tensor::zeros(dtype, shape)?;
            tensor.as_slice_mut().unwrap_or_default().fill_with(|| next() as f32);
            return Ok(tensor);
        }
        let rounded = |x: f64| Scalar::Float(if dtype.is_float() { x } else { x.floor() });
        Tensor::from_scalars(dtype, shape, std::iter::repeat_with(next).map(rounded))
    }
}

struct Seeded {
    seed: u64,
    spread: Spread,
    dtype: DType,
    shape: Vec<u64>,
}

impl LazyTensor for Seeded {
    fn decode(&self) -> Result<Tensor, WeightError> {
        Ok(self.spread.draw(self.seed, self.dtype, &self.shape)?)
    }
}

/// Gives seeded values to every weight whose values are unknown, and says how many there were.
pub fn seed_absent_weights(graph: &mut Graph) -> usize {
    let weights = SeededWeights::for_graph(graph);
    if !weights.is_empty() {
        weights.fill(graph);
    }
    weights.by_identity.len()
}

/// Seeded values for the absent weights of one graph. They are drawn when they are read.
pub struct SeededWeights {
    by_identity: FxHashMap<usize, Constant>,
    /// An identity holds only while its constant lives.
    absent: Vec<(ValueId, Constant)>,
}

impl SeededWeights {
    /// `graph` is the user's, in which each weight's readers show what values suit it.
    pub fn for_graph(graph: &Graph) -> SeededWeights {
        let absent = absent_weights(graph);
        let mut by_identity = FxHashMap::default();
        if absent.is_empty() {
            return SeededWeights { by_identity, absent };
        }
        let usage = Usage::new(graph);
        let has_indices =
            absent.iter().any(|(_, weight)| matches!(weight.dtype(), DType::I32 | DType::I64));
        let inference = has_indices.then(|| infer(graph, &Bindings::default()).ok()).flatten();
        let typing = inference.as_ref().map(|inference| &inference.typing);

        // Weights that are known to be equal get the same values, so either may stand for both.
        let mut by_class: FxHashMap<_, Contents> = FxHashMap::default();
        for (number, (id, weight)) in absent.iter().enumerate() {
            let class = weight.facts().equality_class.ok_or(weight.identity());
            let key = (class, weight.dtype(), weight.shape());
            let contents = by_class.entry(key).or_insert_with(|| {
                Contents::Encoded(Arc::new(Seeded {
                    seed: number as u64,
                    spread: spread_of(weight, &usage.of(*id), typing),
                    dtype: weight.dtype(),
                    shape: weight.shape().to_vec(),
                }))
            });
            by_identity.insert(weight.identity(), with_contents(weight, contents.clone()));
        }
        SeededWeights { by_identity, absent }
    }

    pub fn is_empty(&self) -> bool {
        self.absent.is_empty()
    }

    /// Puts them into the graph that they were made for, or into one optimized from it.
    pub fn fill(&self, graph: &mut Graph) {
        let mut filler = Filler { seeded: &self.by_identity, recipes: FxHashMap::default() };
        for constant in graph.values.iter_mut().filter_map(|value| value.constant.as_mut()) {
            filler.fill(constant);
        }
        filler.fill_body(&mut graph.body);
    }
}

fn with_contents(constant: &Constant, contents: Contents) -> Constant {
    Constant::new(constant.dtype(), constant.shape().to_vec(), contents, constant.facts())
}

/// Replaces absent weights, also where a fold has made them the ingredients of a recipe.
struct Filler<'a> {
    seeded: &'a FxHashMap<usize, Constant>,
    /// By a recipe's address: that recipe, which keeps the address its own, and its filled copy.
    recipes: FxHashMap<*const Recipe, (Arc<Recipe>, Arc<Recipe>)>,
}

impl Filler<'_> {
    fn fill_body(&mut self, body: &mut Body) {
        for attr in body.nodes.iter_mut().flat_map(|node| node.attrs.values_mut()) {
            match attr {
                Attr::Tensor(constant) => self.fill(constant),
                Attr::Body(inner) => self.fill_body(inner),
                _ => {}
            }
        }
    }

    fn fill(&mut self, constant: &mut Constant) {
        if let Contents::Derived { recipe, .. } = constant.contents() {
            self.copy_recipes(recipe);
        }
        *constant = self.filled(constant);
    }

    /// The constant's recipe, if it has one, must have been copied.
    fn filled(&self, constant: &Constant) -> Constant {
        if let Contents::Derived { recipe, output } = constant.contents()
            && let Some((_, copy)) = self.recipes.get(&Arc::as_ptr(recipe))
        {
            let contents = Contents::Derived { recipe: copy.clone(), output: *output };
            return with_contents(constant, contents);
        }
        self.seeded.get(&constant.identity()).unwrap_or(constant).clone()
    }

    /// Copies `last` and the recipes that it rests on, each after its ingredients.
    fn copy_recipes(&mut self, last: &Arc<Recipe>) {
        let mut stack = vec![(last, false)];
        while let Some((recipe, has_ingredients)) = stack.pop() {
            if has_ingredients {
                let copy = Arc::new(self.filled_recipe(recipe));
                self.recipes.insert(Arc::as_ptr(recipe), (recipe.clone(), copy));
            } else if !self.recipes.contains_key(&Arc::as_ptr(recipe)) {
                stack.push((recipe, true));
                stack.extend(ingredients(recipe).map(|ingredient| (ingredient, false)));
            }
        }
    }

    fn filled_recipe(&self, recipe: &Recipe) -> Recipe {
        let mut copy = Recipe { node: recipe.node.clone(), inputs: recipe.inputs.clone() };
        for input in copy.inputs.iter_mut().flatten() {
            *input = self.filled(input);
        }
        for attr in copy.node.attrs.values_mut() {
            if let Attr::Tensor(constant) = attr {
                *constant = self.filled(constant);
            }
        }
        copy
    }
}

fn is_absent(constant: &Constant) -> bool {
    matches!(constant.contents(), Contents::Absent { .. })
        && constant.facts().uniform.is_none()
        && constant.dtype().is_computable()
}

/// Each absent weight, with the value that carries it.
fn absent_weights(graph: &Graph) -> Vec<(ValueId, Constant)> {
    let initializer = |id| Some((id, graph.value(id).constant.clone()?));
    let mut weights: Vec<_> = graph.value_ids().filter_map(initializer).collect();
    for node in graph.nodes_through_calls() {
        for (_, attr) in node.attrs.iter() {
            if let (Attr::Tensor(constant), Some(id)) = (attr, node.output(0)) {
                weights.push((id, constant.clone()));
            }
        }
    }
    weights.retain(|(_, constant)| is_absent(constant));
    weights
}

fn spread_of(weight: &Constant, uses: &[Use], typing: Option<&Typing>) -> Spread {
    let (dtype, shape) = (weight.dtype(), weight.shape());
    match dtype.integer_range() {
        _ if dtype == DType::Bool => Spread::ONES,
        // Quantized weights cover their range, except that signed bytes suit typical scales.
        Some(_) if dtype == DType::I8 => Spread { low: -32.0, high: 33.0 },
        Some((least, most)) if dtype.bits() <= 8 => {
            Spread { low: least as f64, high: most as f64 + 1.0 }
        }
        Some(_) => {
            Spread::below(uses.iter().filter_map(|&u| index_bound(typing, u)).min().unwrap_or(2))
        }
        None => {
            // A table that is looked up may also be a projection, whose scale matters more.
            let by_role = uses.iter().find_map(|&each| float_role(each, shape));
            by_role.unwrap_or(Spread::deviation(match shape {
                _ if uses.iter().any(|(node, _)| node.op == Op::Gather) => 0.5,
                [_, rest @ ..] if !rest.is_empty() => fan_in(rest).sqrt().recip().min(0.1),
                _ => 0.01,
            }))
        }
    }
}

fn fan_in(extents: &[u64]) -> f64 {
    extents.iter().map(|&extent| extent as f64).product::<f64>().max(1.0)
}

/// The spread that suits a float operand, where its use says.
fn float_role((node, position): Use, shape: &[u64]) -> Option<Spread> {
    use Op::*;
    let (first, rest) = shape.split_at(shape.len().min(1));
    let last = &shape[shape.len().saturating_sub(1)..];
    let summed_over = |extents| Spread::deviation(fan_in(extents).sqrt().recip());
    Some(match (node.op, position) {
        (BatchNormalization, 1 | 4)
        | (InstanceNormalization | GroupNormalization | GroupNorm | LayerNormalization, 1)
        | (RMSNormalization | SimplifiedLayerNormalization | Div, 1)
        | (SkipLayerNormalization | SkipSimplifiedLayerNormalization, 2)
        | (EmbedLayerNormalization, 5)
        | (Sqrt | Log | Reciprocal | Pow, _) => Spread::NEAR_ONE,
        (Mul, _) if shape.iter().filter(|&&extent| extent > 1).count() <= 1 => Spread::NEAR_ONE,
        (QuantizeLinear | DequantizeLinear | MsQuantizeLinear | MsDequantizeLinear, 1)
        | (MatMulNBits | GatherBlockQuantized | DynamicQuantizeMatMul, 2)
        | (MatMulIntegerToFloat, 2 | 3)
        | (QAttention, 3 | 4)
        | (DynamicQuantizeLSTM, 8 | 10)
        | (QLinearConv | QLinearMatMul | QGemm, 1 | 4) => Spread { low: 0.002, high: 0.004 },
        (Conv | FusedConv | DeformConv | CausalConvWithState, 1) => summed_over(rest),
        (Gemm | FusedGemm, 1) if attrs::Gemm::of(node).trans_b() => summed_over(last),
        (Gemm | FusedGemm | MsAttention, 1) => summed_over(first),
        (MatMul | FusedMatMul, 1) => {
            summed_over(&shape[shape.len().saturating_sub(2)..][..first.len()])
        }
        (MatMul | FusedMatMul | Gemm, 0) | (LSTM | GRU | RNN, 1 | 2) => summed_over(last),
        (ConvTranspose, 1) => summed_over(&[first, rest.get(1..).unwrap_or_default()].concat()),
        _ => return None,
    })
}
