//! Rules on shapes that a table sets for every operator.

use tensorscope_graph::{Dim, Node};

use super::constraints::Outcome;
use crate::indexed::{IndexedGraph, Role};
use crate::table::{GlobalRules, Strictness};

/// The first rule that an input breaks, or else one that cannot be settled.
pub(super) fn check(rules: &GlobalRules, indexed: &IndexedGraph, node: &Node) -> Option<Outcome> {
    let has_rules = rules.shapes_known || rules.max_rank.is_some() || rules.static_shapes.is_some();
    if !has_rules && rules.empty_tensors.is_none() {
        return None;
    }
    let mut caveat = None;
    for id in node.given_inputs() {
        let broken = |reason: &str, fix| Some(Outcome::Broken { reason: reason.to_owned(), fix });
        let Some(shape) = indexed.typing.shape(id) else {
            if rules.shapes_known {
                return broken("the shape of an input is not known", None);
            }
            caveat = Some("the shape of an input is not known".to_owned());
            continue;
        };
        if let Some(limit) = rules.max_rank.filter(|&limit| shape.len() > limit) {
            return broken(
                &format!("an input has rank {}, and the limit is {limit}", shape.len()),
                None,
            );
        }
        match &rules.static_shapes {
            _ if indexed.is_static(id) => {}
            Some(Strictness::Always(true)) => {
                return broken("the backend needs static shapes", indexed.fix_for_shape(id));
            }
            Some(Strictness::Depends(when)) => {
                caveat = Some(format!("a shape is dynamic; static shapes are needed {when}"));
            }
            _ => {}
        }
        // An empty constant is how a model leaves out an operand such as Resize's `roi`.
        let is_empty = shape.contains(&Dim::ZERO) && indexed.value(id).role != Role::Constant;
        if let Some(treatment) = rules.empty_tensors.as_ref().filter(|_| is_empty) {
            caveat = Some(format!("an empty input is {treatment}"));
        }
    }
    caveat.map(Outcome::Unchecked)
}
