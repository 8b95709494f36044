//! Totals in terms of the symbolic dimensions.

use rustc_hash::FxHashMap;
use tensorscope_graph::Dim;
use tensorscope_ops::{Inference, NodeCost};
use tensorscope_report::{CostFormulas, Dimension, GraphCostSummary, record};

/// A formula is given only if, at the report's sizes, it yields the report's own total.
pub(crate) fn formulas(
    symbolic: Option<&Inference>,
    dimensions: &[Dimension],
    cost: &GraphCostSummary,
) -> CostFormulas {
    let Some(symbolic) = symbolic.filter(|_| !cost.partial) else { return CostFormulas::default() };
    let formula = |figure: fn(&NodeCost) -> Dim, expected: u64| {
        let total = sum(symbolic.nodes.iter().map(figure));
        let value = total.substitute(&|symbol| {
            dimensions
                .iter()
                .find(|dimension| *dimension.name == *symbol.name)
                .map(|dimension| dimension.value.into())
        });
        (value.size() == Some(expected)).then(|| total.to_string())
    };
    record!(CostFormulas {
        multiply_adds: formula(
            |node| node.work.multiply_adds.clone(),
            cost.total_flops.multiply_adds
        ),
        total_flops: formula(|node| node.work.flops(), cost.total_flops.total_flops),
        output_bytes: formula(|node| node.output_bytes.clone(), cost.total_memory.output_bytes),
    })
}

/// Layers repeat, and counting equal formulas is much quicker than adding each to a long sum.
fn sum(formulas: impl Iterator<Item = Dim>) -> Dim {
    let mut counts: FxHashMap<Dim, u64> = FxHashMap::default();
    for formula in formulas {
        *counts.entry(formula).or_default() += 1;
    }
    counts.into_iter().fold(Dim::ZERO, |total, (formula, count)| total + formula * count)
}
