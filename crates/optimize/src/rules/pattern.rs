//! The patterns that rules declare.
//!
//! [`tensorscope_pattern`] gives the syntax. The words are the names of the standard operators, the
//! families in [`Operator`], and the conditions in [`Condition`].

use std::str::FromStr;
use std::sync::OnceLock;

use tensorscope_graph::{DType, ONNX_DOMAIN, Op};
use tensorscope_pattern::GraphView;

use crate::kinds::{REDUCTIONS, RESHAPES, is_commutative};
use crate::view::{NodeRef, ValueRef};

type Parsed = tensorscope_pattern::Pattern<Operator, Condition>;

pub(crate) type Match<'a> = tensorscope_pattern::Match<'static, EditedGraph<'a>>;

/// A pattern for a `static`. It is parsed when it is first tried.
pub(crate) struct Pattern {
    text: &'static str,
    parsed: OnceLock<Parsed>,
}

impl Pattern {
    pub const fn new(text: &'static str) -> Pattern {
        Pattern { text, parsed: OnceLock::new() }
    }

    /// The first match whose root is `node`.
    pub fn at<'a>(&'static self, node: NodeRef<'a>) -> Option<Match<'a>> {
        self.parsed().find(EditedGraph::default(), node)
    }

    /// The first match whose root writes `value`.
    pub fn writing<'a>(&'static self, value: ValueRef<'a>) -> Option<Match<'a>> {
        self.at(writer(value)?)
    }

    /// Offers each match at `node` to `accept`, until that returns something. Use it where a check
    /// that the pattern cannot state decides between two ways of matching.
    pub fn find_map<'a, T>(
        &'static self,
        node: NodeRef<'a>,
        accept: impl FnMut(&Match<'a>) -> Option<T>,
    ) -> Option<T> {
        self.parsed().find_map(EditedGraph::default(), node, accept)
    }

    fn parsed(&self) -> &Parsed {
        self.parsed.get_or_init(|| self.text.parse().expect("a test parses each pattern"))
    }
}

/// An upper-case word of a pattern.
pub(crate) enum Operator {
    Exactly(Op),
    /// `AnyReshape` and `AnyReduce`.
    Family(&'static [Op]),
}

impl FromStr for Operator {
    type Err = ();

    fn from_str(word: &str) -> Result<Operator, ()> {
        match word {
            "AnyReshape" => Ok(Operator::Family(RESHAPES)),
            "AnyReduce" => Ok(Operator::Family(REDUCTIONS)),
            name => Op::from_name(ONNX_DOMAIN, name).map(Operator::Exactly).ok_or(()),
        }
    }
}

/// A lower-case word that says something of an operand. Any other is a name.
#[derive(Clone, Copy)]
pub(crate) enum Condition {
    /// It has one reader and is no output, so that its node goes when the reader does.
    Once,
    Float,
    Constant,
    /// Not a constant.
    Computed,
    /// It has one element, which is known.
    Number,
    /// Every element is 0, or false.
    Zeros,
    /// Every element is 1, or true.
    Ones,
    Omitted,
}

impl FromStr for Condition {
    type Err = ();

    fn from_str(word: &str) -> Result<Condition, ()> {
        match word {
            "once" => Ok(Condition::Once),
            "float" => Ok(Condition::Float),
            "constant" => Ok(Condition::Constant),
            "computed" => Ok(Condition::Computed),
            "number" => Ok(Condition::Number),
            "zeros" => Ok(Condition::Zeros),
            "ones" => Ok(Condition::Ones),
            "omitted" => Ok(Condition::Omitted),
            _ => Err(()),
        }
    }
}

/// The node whose result `value` is. Any part of a Split counts, but not a further result of
/// another operator, such as the indices of a MaxPool.
fn writer(value: ValueRef) -> Option<NodeRef> {
    let node = value.producer()?;
    (node.op == Op::Split || node.output(0) == Some(value)).then_some(node)
}

/// The graph being rewritten. It holds nothing, because nodes and values carry their editor.
#[derive(Clone, Copy, Default)]
pub(crate) struct EditedGraph<'a>(std::marker::PhantomData<NodeRef<'a>>);

impl<'a> GraphView for EditedGraph<'a> {
    type Node = NodeRef<'a>;
    type Value = ValueRef<'a>;
    type Operator = Operator;
    type Condition = Condition;

    fn has_operator(self, node: NodeRef, operator: &Operator) -> bool {
        match operator {
            Operator::Exactly(op) => node.op == *op,
            Operator::Family(ops) => ops.contains(&node.op),
        }
    }

    fn commutes(self, node: NodeRef) -> bool {
        is_commutative(node.op) || matches!(node.op, Op::Max | Op::Min | Op::Sum | Op::Mean)
    }

    /// A rewrite would silently drop the operands of a variadic node that its pattern leaves out.
    /// So the pattern lists all of them, or none.
    fn accepts_operand_count(self, node: NodeRef<'a>, count: usize) -> bool {
        let needs_all = self.commutes(node) || matches!(node.op, Op::Concat | Op::Einsum);
        !needs_all || count == 0 || count == node.inputs.len()
    }

    fn operand(self, node: NodeRef<'a>, position: usize) -> Option<ValueRef<'a>> {
        node.input(position)
    }

    fn producer(self, value: ValueRef<'a>, _: NodeRef) -> Option<NodeRef<'a>> {
        writer(value)
    }

    fn meets(self, value: Option<ValueRef>, condition: Condition, _: NodeRef) -> bool {
        let Some(value) = value else { return matches!(condition, Condition::Omitted) };
        match condition {
            Condition::Once => value.is_read_once(),
            Condition::Float => value.is_float(),
            Condition::Constant => value.constant().is_some(),
            Condition::Computed => value.constant().is_none(),
            Condition::Number => value.number().is_some(),
            Condition::Zeros => value.is_all(0.0),
            Condition::Ones => value.is_all(1.0),
            Condition::Omitted => false,
        }
    }

    fn number(self, value: ValueRef) -> Option<f64> {
        value.number()
    }

    fn dtype(self, value: ValueRef) -> Option<DType> {
        value.dtype()
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::{Path, PathBuf};

    use super::Parsed;

    fn source_files(folder: &Path) -> Vec<PathBuf> {
        let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
        paths
            .flat_map(|path| if path.is_dir() { source_files(&path) } else { vec![path] })
            .collect()
    }

    /// It reads the source, so that it also covers a pattern which no other test reaches.
    #[test]
    fn every_pattern_parses() {
        let mut count = 0;
        for path in source_files(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src")) {
            let source = fs::read_to_string(&path).unwrap();
            for call in source.split(concat!("Pattern::new", "(")).skip(1) {
                let text = call.split('"').nth(1).unwrap();
                assert_eq!(text.parse::<Parsed>().err(), None, "in {}:\n{text}", path.display());
                count += 1;
            }
        }
        assert!(count > 0);
    }
}
