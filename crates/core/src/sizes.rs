//! Choosing a value for every symbolic dimension that the user left open.

use std::collections::BTreeMap;
use std::sync::Arc;

use tensorscope_graph::{DeclaredDim, Dim, Graph, Tensor};
use tensorscope_ops::{Bindings, GraphError, Inference, InputSymbol, Typing, infer, input_symbols};
use tensorscope_report::{Dimension, Settings, record};

use crate::Error;

/// Tried for every open size but the batch, when the guesses by name do not fit together.
const FALLBACK_SIZES: [u64; 4] = [256, 64, 1024, 1];

/// A graph at definite sizes.
pub(crate) struct SizedGraph {
    /// What the user bound. A runtime sees every other dimension as dynamic.
    pub bound: Bindings,
    /// The same with the assumed sizes, which FLOPs and bytes are counted at.
    pub bindings: Bindings,
    pub dimensions: Vec<Dimension>,
    /// Under `bindings`.
    pub inference: Arc<Inference>,
    /// Why no assumed sizes work, in which case they are left symbolic.
    pub unresolved: Option<GraphError>,
}

impl SizedGraph {
    /// Bindings that leave every size open; `None` if the graph has no size to leave open.
    pub fn switches_only(&self) -> Option<Bindings> {
        let switches = self.dimensions.iter().filter(|dimension| dimension.is_switch);
        let dims: BTreeMap<_, _> = switches.map(|it| (it.name.clone(), it.value)).collect();
        let has_sizes = dims.len() < self.dimensions.len();
        has_sizes.then(|| Bindings { dims, ..Bindings::default() })
    }

    /// For work that cannot leave a size open.
    pub fn require_definite(&self) -> Result<(), GraphError> {
        self.unresolved.clone().map_or(Ok(()), Err)
    }
}

/// The sizes as the user gave them.
pub(crate) fn requested(settings: &Settings) -> Bindings {
    Bindings { dims: settings.dims.clone(), shapes: settings.shapes.clone() }
}

/// `settings` at the sizes of the user's own input arrays.
///
/// An array sets the dimensions of its input, which the user can go on to change one by one. Only
/// where they cannot express its shape is that shape set whole.
pub(crate) fn with_sizes_of(
    graph: &Graph,
    settings: &Settings,
    arrays: &[(String, Tensor)],
) -> Result<Settings, Error> {
    let mut merged = settings.clone();
    if arrays.is_empty() {
        return Ok(merged);
    }
    for (name, array) in arrays {
        merged.shapes.insert(name.clone(), array.shape().to_vec());
    }
    merged.dims = bound(graph, &requested(&merged))?.dims;

    let by_dimensions = Bindings { dims: merged.dims.clone(), ..Bindings::default() };
    let typing = Typing::new(graph, &by_dimensions)?;
    for &id in &graph.body.inputs {
        let name = &graph.value(id).name;
        let has_array = arrays.iter().any(|(other, _)| other == name);
        if has_array && typing.fixed_shape(id).as_ref() == merged.shapes.get(name) {
            merged.shapes.remove(name);
        }
    }
    Ok(merged)
}

/// What the user gave, and the dimensions that their whole shapes imply.
pub(crate) fn bound(graph: &Graph, requested: &Bindings) -> Result<Bindings, Error> {
    let symbols = input_symbols(graph);
    let is_declared = |name: &str| {
        let mut dims = graph.values.iter().flat_map(|value| value.declared.dims.iter().flatten());
        symbols.iter().any(|symbol| symbol.name == name)
            || dims.any(|dim| matches!(dim, DeclaredDim::Named(text) if text == name))
    };
    if let Some(name) = requested.dims.keys().find(|name| !is_declared(name)) {
        return Err(Error::unknown_name(
            "dimension",
            name,
            symbols.iter().map(|symbol| &*symbol.name),
        ));
    }
    if let Some(name) =
        requested.shapes.keys().find(|&name| graph.inputs().all(|input| input.name != *name))
    {
        return Err(Error::unknown_name("input", name, graph.inputs().map(|input| &*input.name)));
    }
    let mut dims = requested.dims.clone();
    for symbol in symbols.iter().filter(|symbol| !symbol.is_switch) {
        let from_shape = symbol.uses.iter().find_map(|&(id, axis)| {
            let input = graph.value(id);
            let is_formula = matches!(input.declared.dims.as_ref()?.get(axis)?, DeclaredDim::Named(text) if Dim::parse(text).as_symbol().is_none());
            requested.shapes.get(&input.name)?.get(axis).filter(|_| !is_formula)
        });
        dims.extend(from_shape.map(|&size| (symbol.name.clone(), size)));
    }
    Ok(Bindings { dims, shapes: requested.shapes.clone() })
}

/// Drops the whole shapes that would win over a dimension that is being varied. An input that
/// declares no rank has no dimensions, and keeps its shape.
pub(crate) fn unpinned(graph: &Graph, mut bindings: Bindings) -> Bindings {
    for input in graph.inputs() {
        if input.declared.dims.is_some() {
            bindings.shapes.remove(&input.name);
        }
    }
    bindings
}

/// The graph at the user's sizes, with the rest assumed.
pub(crate) fn resolve(graph: &Graph, requested: &Bindings) -> Result<SizedGraph, Error> {
    let bound = bound(graph, requested)?;
    let symbols = input_symbols(graph);
    let guesses = guess_all(graph, &symbols, &bound);
    let sizer = Sizer { graph, symbols: &symbols, bound: &bound };
    let fault = match sizer.attempt(guesses.clone()) {
        Ok(sized) => return Ok(sized),
        Err(fault) => fault,
    };
    let open: Vec<&InputSymbol> =
        symbols.iter().filter(|symbol| !bound.dims.contains_key(&symbol.name)).collect();
    if open.is_empty() {
        return Err(fault.into());
    }
    // A fault that remains with the open sizes symbolic is the graph's or the user's.
    let symbolic = infer(graph, &bound)?;
    let mut candidates = vec![guesses.clone()];
    for size in FALLBACK_SIZES {
        let mut dims = guesses.clone();
        for symbol in open.iter().filter(|symbol| guesses[&symbol.name] > 3) {
            dims.insert(symbol.name.clone(), size);
        }
        candidates.push(dims);
    }
    for dims in candidates {
        if let Ok(sized) = sizer.attempt(satisfy(dims, &open, symbolic.typing.equalities())) {
            return Ok(sized);
        }
    }
    Ok(SizedGraph {
        dimensions: sizer.dimensions(&guesses),
        bindings: bound.clone(),
        bound,
        inference: Arc::new(symbolic),
        unresolved: Some(fault),
    })
}

/// Tries values for the dimensions that `bound` leaves open.
struct Sizer<'a> {
    graph: &'a Graph,
    symbols: &'a [InputSymbol],
    bound: &'a Bindings,
}

impl Sizer<'_> {
    fn attempt(&self, dims: BTreeMap<String, u64>) -> Result<SizedGraph, GraphError> {
        let bindings = Bindings { dims, shapes: self.bound.shapes.clone() };
        let inference = infer(self.graph, &bindings)?;
        Ok(SizedGraph {
            bound: self.bound.clone(),
            dimensions: self.dimensions(&bindings.dims),
            bindings,
            inference: Arc::new(inference),
            unresolved: None,
        })
    }

    fn dimensions(&self, dims: &BTreeMap<String, u64>) -> Vec<Dimension> {
        let mut dimensions = Vec::with_capacity(self.symbols.len());
        for symbol in self.symbols {
            let mut inputs: Vec<String> =
                symbol.uses.iter().map(|&(id, _)| self.graph.value(id).name.clone()).collect();
            inputs.dedup();
            dimensions.push(record!(Dimension {
                name: symbol.name.clone(),
                value: dims.get(&symbol.name).copied().unwrap_or(1),
                assumed: !self.bound.dims.contains_key(&symbol.name),
                is_switch: symbol.is_switch,
                inputs,
            }));
        }
        dimensions
    }
}

fn guess_all(graph: &Graph, symbols: &[InputSymbol], given: &Bindings) -> BTreeMap<String, u64> {
    let named = |word: &str, symbol: &InputSymbol| symbol.name.to_lowercase().contains(word);
    let past = symbols.iter().find(|symbol| named("past", symbol) && !symbol.is_switch);
    let guessed =
        symbols.iter().map(|symbol| (symbol.name.clone(), guess(graph, symbol, past.is_some())));
    let mut dims: BTreeMap<String, u64> = guessed.chain(given.dims.clone()).collect();

    let is_current = |symbol: &&InputSymbol| {
        named("seq", symbol) && ["past", "total", "encoder"].iter().all(|word| !named(word, symbol))
    };
    let total = symbols
        .iter()
        .find(|symbol| named("total", symbol) && !given.dims.contains_key(&symbol.name));
    if let (Some(past), Some(current), Some(total)) = (past, symbols.iter().find(is_current), total)
    {
        dims.insert(total.name.clone(), dims[&past.name].saturating_add(dims[&current.name]));
    }
    dims
}

/// A decoder with a cache is taken to be on one decoding step.
fn guess(graph: &Graph, symbol: &InputSymbol, has_cache: bool) -> u64 {
    if let Some(&size) = graph.suggested_sizes.get(&symbol.name) {
        return size;
    }
    let name = symbol.name.to_lowercase();
    let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
    let (input, axis) = symbol.uses[0];
    let rank = graph.value(input).declared.dims.as_ref().map_or(0, Vec::len);
    match () {
        () if symbol.is_switch || has(&["batch"]) => 1,
        () if has(&["past"]) => 127,
        () if has(&["seq"]) && has_cache && !has(&["encoder", "total"]) => 1,
        () if has(&["seq", "token", "length"]) => 128,
        () if has(&["height", "width"]) => 224,
        () if has(&["channel"]) => 3,
        () if has(&["sample"]) => 16_000,
        () if axis == 0 && rank > 1 => 1,
        () if rank == 4 => 224,
        () => 128,
    }
}

/// Sets open symbols to what the graph needs them to equal.
fn satisfy(
    mut dims: BTreeMap<String, u64>,
    open: &[&InputSymbol],
    equalities: &[(Dim, Dim)],
) -> BTreeMap<String, u64> {
    let mut settled = Vec::new();
    for (side, other) in equalities.iter().flat_map(|(a, b)| [(b, a), (a, b)]) {
        let value = |dim: &Dim| {
            dim.substitute(&|symbol| dims.get(&*symbol.name).map(|&size| size.into())).size()
        };
        let is_free = |name: &&str| {
            open.iter().any(|symbol| symbol.name == **name) && !settled.contains(name)
        };
        let free = side.as_symbol().map(|symbol| &*symbol.name).filter(is_free);
        if let (Some(name), Some(needed)) = (free, value(other))
            && value(side) != Some(needed)
        {
            dims.insert(name.to_owned(), needed);
            settled.push(name);
        }
    }
    dims
}
