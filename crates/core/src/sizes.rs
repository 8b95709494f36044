//! Choosing a value for every symbolic dimension that the user left open.

use std::collections::BTreeMap;

use tensorscope_graph::{DeclaredDim, Dim, Graph};
use tensorscope_ops::{Bindings, GraphError, Inference, InputSymbol, infer, input_symbols};
use tensorscope_report::{Dimension, Settings, record};

use crate::Error;

/// Tried for every open size but the batch, when the guesses by name do not fit together.
const FALLBACK_SIZES: [u64; 4] = [256, 64, 1024, 1];

/// A graph at definite sizes.
pub(crate) struct SizedGraph {
    pub bindings: Bindings,
    pub dimensions: Vec<Dimension>,
    pub inference: Inference,
    /// Why no assumed sizes work, in which case they are left symbolic.
    pub unresolved: Option<GraphError>,
}

impl SizedGraph {
    /// The graph with only its switches set; `None` if it has no sizes to leave open, or needs them.
    pub fn symbolic(&self, graph: &Graph) -> Option<Inference> {
        let switches = self.dimensions.iter().filter(|dimension| dimension.is_switch);
        let dims: BTreeMap<_, _> = switches.map(|it| (it.name.clone(), it.value)).collect();
        let has_sizes = dims.len() < self.dimensions.len();
        has_sizes.then(|| infer(graph, &Bindings { dims, ..Bindings::default() }).ok())?
    }
}

/// What the user gave, and the dimensions that their whole shapes imply.
pub(crate) fn given(graph: &Graph, settings: &Settings) -> Result<Bindings, Error> {
    let symbols = input_symbols(graph);
    let is_declared = |name: &str| {
        let mut dims = graph.values.iter().flat_map(|value| value.declared.dims.iter().flatten());
        symbols.iter().any(|symbol| symbol.name == name)
            || dims.any(|dim| matches!(dim, DeclaredDim::Named(text) if text == name))
    };
    if let Some(name) = settings.dims.keys().find(|name| !is_declared(name)) {
        return Err(Error::unknown_name(
            "dimension",
            name,
            symbols.iter().map(|symbol| &*symbol.name),
        ));
    }
    if let Some(name) =
        settings.shapes.keys().find(|&name| graph.inputs().all(|input| input.name != *name))
    {
        return Err(Error::unknown_name("input", name, graph.inputs().map(|input| &*input.name)));
    }
    let mut dims = settings.dims.clone();
    for symbol in symbols.iter().filter(|symbol| !symbol.is_switch) {
        let from_shape = symbol.uses.iter().find_map(|&(id, axis)| {
            let input = graph.value(id);
            let is_formula = matches!(input.declared.dims.as_ref()?.get(axis)?, DeclaredDim::Named(text) if Dim::parse(text).as_symbol().is_none());
            settings.shapes.get(&input.name)?.get(axis).filter(|_| !is_formula)
        });
        dims.extend(from_shape.map(|&size| (symbol.name.clone(), size)));
    }
    Ok(Bindings { dims, shapes: settings.shapes.clone() })
}

/// Like [`resolve`], for work that cannot leave a size open.
pub(crate) fn definite(graph: &Graph, settings: &Settings) -> Result<SizedGraph, Error> {
    let mut sized = resolve(graph, settings)?;
    sized.unresolved.take().map_or(Ok(sized), |fault| Err(fault.into()))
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
pub(crate) fn resolve(graph: &Graph, settings: &Settings) -> Result<SizedGraph, Error> {
    let given = given(graph, settings)?;
    let symbols = input_symbols(graph);
    let open: Vec<&InputSymbol> =
        symbols.iter().filter(|symbol| !given.dims.contains_key(&symbol.name)).collect();
    let guesses = guess_all(graph, &symbols, &given);
    let finish = |dims: BTreeMap<String, u64>, bindings, inference, unresolved| {
        let describe = |symbol: &InputSymbol| {
            let mut inputs: Vec<String> =
                symbol.uses.iter().map(|&(id, _)| graph.value(id).name.clone()).collect();
            inputs.dedup();
            record!(Dimension {
                name: symbol.name.clone(),
                value: dims.get(&symbol.name).copied().unwrap_or(1),
                assumed: !given.dims.contains_key(&symbol.name),
                is_switch: symbol.is_switch,
                inputs,
            })
        };
        SizedGraph {
            dimensions: symbols.iter().map(describe).collect(),
            bindings,
            inference,
            unresolved,
        }
    };
    let attempt = |dims: BTreeMap<String, u64>| {
        let bindings = Bindings { dims: dims.clone(), shapes: given.shapes.clone() };
        infer(graph, &bindings).map(|inference| finish(dims, bindings, inference, None))
    };
    let fault = match attempt(guesses.clone()) {
        Ok(sized) => return Ok(sized),
        Err(fault) if open.is_empty() => return Err(fault.into()),
        Err(fault) => fault,
    };
    // A fault that remains with the open sizes symbolic is the graph's or the user's.
    let symbolic = infer(graph, &given)?;
    let uniform = FALLBACK_SIZES.map(|size| {
        let changed = open
            .iter()
            .filter(|symbol| guesses[&symbol.name] > 3)
            .map(|symbol| (symbol.name.clone(), size));
        guesses.clone().into_iter().chain(changed).collect()
    });
    let mut candidates = [guesses.clone()].into_iter().chain(uniform);
    let working = candidates
        .find_map(|dims| attempt(satisfy(dims, &open, symbolic.typing.equalities())).ok());
    Ok(working.unwrap_or_else(|| finish(guesses, given.clone(), symbolic, Some(fault))))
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
