//! Reading constants, and computing those that a fold left as a recipe.

use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tensorscope_graph::{Constant, Contents, Recipe, Tensor, WeightError};

use super::{RunError, evaluate_node};

/// Recent results are kept up to this size, for the next constant that shares a recipe.
const CACHE_BYTES: usize = 64 << 20;
/// What an entry is taken to cost besides its elements.
const ENTRY_BYTES: usize = 256;

type Results = Vec<Option<Tensor>>;
/// A recipe's address, which is its identity while something holds it.
type Key = usize;

fn key(recipe: &Arc<Recipe>) -> Key {
    Arc::as_ptr(recipe) as Key
}

/// The recipes that `recipe` reads, once for each operand.
pub(super) fn ingredients(recipe: &Recipe) -> impl Iterator<Item = &Arc<Recipe>> {
    recipe.inputs.iter().flatten().filter_map(|input| match input.contents() {
        Contents::Derived { recipe, .. } => Some(recipe),
        _ => None,
    })
}

fn size(results: &Results) -> usize {
    results.iter().flatten().fold(ENTRY_BYTES, |sum, x| sum.saturating_add(x.bytes().len()))
}

/// Gives the values of constants. One instance shares work between related constants.
#[derive(Default)]
pub struct Weights {
    recent: FxHashMap<Key, Results>,
    oldest_first: VecDeque<Arc<Recipe>>,
    recent_bytes: usize,
}

impl Weights {
    pub fn get(&mut self, constant: &Constant) -> Result<Tensor, RunError> {
        let Contents::Derived { recipe, .. } = constant.contents() else {
            return Ok(constant.read()?);
        };
        let mut ready = FxHashMap::default();
        let (order, mut readers) = self.schedule(recipe, &mut ready);
        for recipe in order {
            let operand = |input: &Option<Constant>| input.as_ref().map(|x| pick(x, &ready));
            let inputs: Result<Vec<_>, _> =
                recipe.inputs.iter().map(|input| operand(input).transpose()).collect();
            let results = evaluate_node(&recipe.node, &inputs?)?;
            for used in ingredients(recipe).map(key) {
                if *readers.entry(used).and_modify(|count| *count -= 1).or_default() == 0 {
                    ready.remove(&used);
                }
            }
            self.remember(recipe, &results);
            ready.insert(key(recipe), results);
        }
        pick(constant, &ready)
    }

    /// The recipes to compute, each after its ingredients, and how many operands read each.
    /// Those that are cached go straight into `ready`.
    fn schedule<'a>(
        &self,
        target: &'a Arc<Recipe>,
        ready: &mut FxHashMap<Key, Results>,
    ) -> (Vec<&'a Arc<Recipe>>, FxHashMap<Key, usize>) {
        let (mut order, mut readers) = (Vec::new(), FxHashMap::<Key, usize>::default());
        let mut stack = vec![(target, false)];
        while let Some((recipe, is_expanded)) = stack.pop() {
            if is_expanded {
                order.push(recipe);
            } else if *readers.entry(key(recipe)).and_modify(|n| *n += 1).or_insert(1) > 1 {
                continue;
            } else if let Some(results) = self.recent.get(&key(recipe)) {
                ready.insert(key(recipe), results.clone());
            } else {
                stack.push((recipe, true));
                stack.extend(ingredients(recipe).map(|ingredient| (ingredient, false)));
            }
        }
        (order, readers)
    }

    /// The several outputs of one recipe are kept whatever their size, as the others come next.
    fn remember(&mut self, recipe: &Arc<Recipe>, results: &Results) {
        let bytes = size(results);
        if bytes > CACHE_BYTES && results.len() == 1 {
            return;
        }
        while self.recent_bytes.saturating_add(bytes) > CACHE_BYTES
            && let Some(oldest) = self.oldest_first.pop_front()
        {
            self.recent_bytes -= self.recent.remove(&key(&oldest)).as_ref().map_or(0, size);
        }
        self.recent.insert(key(recipe), results.clone());
        self.oldest_first.push_back(recipe.clone());
        self.recent_bytes += bytes;
    }
}

fn pick(constant: &Constant, ready: &FxHashMap<Key, Results>) -> Result<Tensor, RunError> {
    let Contents::Derived { recipe, output } = constant.contents() else {
        return Ok(constant.read()?);
    };
    let result = ready.get(&key(recipe)).and_then(|results| results.get(*output)?.as_ref());
    Ok(result.ok_or(WeightError::NotComputed)?.reinterpret(constant.dtype(), constant.shape())?)
}
