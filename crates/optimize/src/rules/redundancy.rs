//! Work that nothing needs, or that is done twice.

use rustc_hash::FxHashSet;

use super::prelude::*;

pub(crate) const MERGE_EQUAL_WEIGHTS: Rule = Rule {
    name: "merge-equal-weights",
    pass: Pass::CommonSubexpressions,
    summary: "Keeps one copy of constants that are equal.",
    targets: EXPORT_AND_KERNELS,
    stage: Stage::Simplify,
    roots: &[],
    apply: merge_equal_weights,
};

pub(super) const RULES: &[Rule] = &[
    Rule {
        name: "remove-dead-node",
        pass: Pass::DeadCode,
        summary: "Removes a node that no output depends on.",
        targets: EXPORT_AND_KERNELS,
        stage: Stage::Simplify,
        roots: &[],
        apply: remove_dead_node,
    },
    MERGE_EQUAL_WEIGHTS,
    Rule {
        name: "merge-equal-nodes",
        pass: Pass::CommonSubexpressions,
        summary: "Keeps one of the nodes that have the same operator, operands and attributes.",
        targets: EXPORT_AND_KERNELS,
        stage: Stage::Simplify,
        roots: &[],
        apply: merge_equal_nodes,
    },
];

fn remove_dead_node(node: NodeRef) -> Outcome {
    require(!node.results().any(ValueRef::is_used))?;
    require(!node.editor.graph.body.outputs.is_empty())?;
    Patch::at(node).done()
}

fn merge_equal_weights(node: NodeRef) -> Outcome {
    let mut patch = Patch::at(node);
    let mut seen = FxHashSet::default();
    for operand in node.operands() {
        let first = node.editor.earlier_constant(operand.id);
        if let Some(first) = first.filter(|_| seen.insert(operand.id)) {
            patch.replace(operand, first);
        }
    }
    require(!seen.is_empty())?;
    patch.done()
}

fn merge_equal_nodes(node: NodeRef) -> Outcome {
    let twin = node.editor.node(node.editor.twin(node.key)?);
    require(node.op != Op::DequantizeLinear || !node.limits().keeps_equal_dequantizers)?;
    let mut patch = Patch::at(node);
    node.results().zip(twin.results()).for_each(|(old, new)| patch.replace(old, new.id));
    patch.edit.merged_into = Some(twin.key);
    patch.done()
}
