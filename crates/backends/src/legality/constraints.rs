//! Checking the conditions that a table sets on one operator.

use std::collections::BTreeMap;

use tensorscope_graph::{Attr, Node};

use crate::indexed::IndexedGraph;
use crate::table::{Constraint, Literal, Rule, Type};

pub(super) enum Outcome {
    Unchecked(String),
    Broken { reason: String, fix: Option<String> },
}

fn broken(reason: String, fix: Option<String>) -> Option<Outcome> {
    Some(Outcome::Broken { reason, fix })
}

fn unchecked(what: String) -> Option<Outcome> {
    Some(Outcome::Unchecked(what))
}

fn either<T: ToString>(values: &[T]) -> String {
    values.iter().map(T::to_string).collect::<Vec<_>>().join(" or ")
}

/// The attribute's elements, or its default. Empty if it has neither.
fn attribute(node: &Node, defaults: &BTreeMap<String, Literal>, name: &str) -> Vec<Literal> {
    match node.attrs.get(name) {
        Some(Attr::Int(value)) => vec![Literal::Number(*value as f32)],
        Some(Attr::Float(value)) => vec![Literal::Number(*value)],
        Some(Attr::Text(value)) => vec![Literal::Text(value.clone())],
        Some(Attr::Ints(values)) => values.iter().map(|v| Literal::Number(*v as f32)).collect(),
        Some(Attr::Floats(values)) => values.iter().copied().map(Literal::Number).collect(),
        Some(Attr::Texts(values)) => values.iter().cloned().map(Literal::Text).collect(),
        _ => defaults.get(name).cloned().into_iter().collect(),
    }
}

/// `None` if it holds. A constraint on an omitted operand does.
pub(super) fn check(
    constraint: &Constraint,
    indexed: &IndexedGraph,
    node: &Node,
    defaults: &BTreeMap<String, Literal>,
) -> Option<Outcome> {
    let values_of = |name: &str| attribute(node, defaults, name);
    if constraint.when.as_ref().is_some_and(|when| !values_of(&when.attr).contains(&when.equals)) {
        return None;
    }
    match &constraint.rule {
        Rule::RankIn { input, values } => match indexed.typing.shape(node.input(*input)?) {
            Some(shape) if values.contains(&shape.len()) => None,
            Some(shape) => {
                let (rank, allowed) = (shape.len(), either(values));
                broken(format!("input {input} has rank {rank}, and must have {allowed}"), None)
            }
            None => unchecked(format!("input {input} must have rank {}", either(values))),
        },
        Rule::StaticShape { input } => {
            let value = node.input(*input).filter(|&value| !indexed.is_static(value))?;
            broken(format!("input {input} has a dynamic shape"), indexed.fix_for_shape(value))
        }
        Rule::ConstantInputs { inputs } => {
            let mut given = inputs.iter().filter_map(|&k| Some((k, node.input(k)?)));
            let (input, value) = given.find(|&(_, value)| !indexed.is_weight(value))?;
            let fix = indexed.fix_by_folding(value);
            let fix = fix.or_else(|| Some("store it in the model as an initializer".into()));
            broken(format!("input {input} must be a constant"), fix)
        }
        Rule::InputsAbsent { inputs } => {
            let input = inputs.iter().find(|&&input| node.input(input).is_some())?;
            broken(format!("the optional input {input} is not supported"), None)
        }
        Rule::OutputsAbsent { outputs } => {
            let output = outputs.iter().find(|&&output| node.output(output).is_some())?;
            broken(format!("the optional output {output} is not supported"), None)
        }
        Rule::AttrsAbsent { attrs } => {
            let attr = attrs.iter().find(|attr| node.attrs.get(attr).is_some())?;
            broken(format!("the attribute {attr} is not supported"), None)
        }
        Rule::AttrIn { attr, values } => {
            let value = values_of(attr).into_iter().find(|value| !values.contains(value))?;
            let fix = format!("use {attr} = {}", either(values));
            broken(format!("{attr} = {value} is not supported"), Some(fix))
        }
        Rule::AttrNotIn { attr, values } => {
            let value = values_of(attr).into_iter().find(|value| values.contains(value))?;
            broken(format!("{attr} = {value} is not supported"), None)
        }
        Rule::InputDtypeIn { input, values } => match indexed.type_of(node.input(*input)) {
            Type::Unknown => unchecked(format!("input {input} must be {values}")),
            found if values.admits(found) => None,
            _ => broken(
                format!("input {input} must be {values}"),
                Some(format!("cast it to {values}")),
            ),
        },
        Rule::InputValuesWithin { input, min, max } => {
            let (min, max) = (min.unwrap_or(f64::NEG_INFINITY), max.unwrap_or(f64::INFINITY));
            let rule = format!("the values of input {input} must lie in [{min}, {max}]");
            match indexed.numbers(node.input(*input)?) {
                Some(numbers) if numbers.iter().all(|n| (min..=max).contains(n)) => None,
                Some(_) => broken(rule, None),
                None => unchecked(rule),
            }
        }
        Rule::Manual { text } => unchecked(text.clone()),
    }
}
