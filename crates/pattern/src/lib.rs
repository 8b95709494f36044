//! Subgraph patterns, and the matcher that the optimizer's rules and the backends' fusions share.
//!
//! A pattern is text that reads like its subgraph. Definitions come first and the root comes last:
//!
//! ```text
//! square = Pow(x, 2) | Mul(x, x);
//! Div(x, Sqrt(Add(ReduceMean(square), scalar epsilon)))
//! ```
//!
//! | In a pattern | Matches |
//! |---|---|
//! | `Relu(a)` | A node and its first operands. A commutative node's are tried in both orders |
//! | `Relu\|Tanh(a)` | Either operator |
//! | `Cast?(a)` | `a`, with or without the Cast |
//! | `a \| b` | `a`, or else `b`. Parentheses group |
//! | `_` | Anything, even an omitted operand |
//! | `x` | A value, which is captured. It is the same value wherever the name appears |
//! | `x = a` | As `x`, which must also match `a`. A name is defined before it is used |
//! | `0.5` | A constant of one element that holds this number |
//! | `scalar`, `scalar a` | A value that meets a condition, and matches `a` |
//!
//! Whoever owns the graph supplies the operators and the conditions, and implements [`GraphView`].
//!
//! Internal to Tensorscope. The stable interface is the `tensorscope` crate.

mod literal;
mod matcher;
mod parser;

pub use literal::is_close;
pub use matcher::{GraphView, Match, Step};
pub use parser::ParseError;

use literal::Literal;

/// A parsed pattern, over operators `O` and conditions `C`. [`str::parse`] makes one.
pub struct Pattern<O, C> {
    /// A node that is not optional, or a choice among such.
    root: Expr<O, C>,
    captures: Vec<Capture<O, C>>,
}

struct Capture<O, C> {
    name: String,
    /// [`Expr::Any`] for a name that has none.
    definition: Expr<O, C>,
}

enum Expr<O, C> {
    Any,
    /// An index into [`Pattern::captures`].
    Capture(usize),
    Literal(Literal),
    Condition(C, Box<Expr<O, C>>),
    Choice(Vec<Expr<O, C>>),
    Node(NodeExpr<O, C>),
}

struct NodeExpr<O, C> {
    operators: Vec<O>,
    is_optional: bool,
    operands: Vec<Expr<O, C>>,
}

impl<O, C> Pattern<O, C> {
    /// The operators at which a match can start.
    pub fn root_operators(&self) -> impl Iterator<Item = &O> {
        self.roots().flat_map(|root| &root.operators)
    }

    pub fn has_name(&self, name: &str) -> bool {
        self.captures.iter().any(|capture| capture.name == name)
    }

    /// False only if a graph that has just these operators cannot hold a match.
    pub fn may_match(&self, is_present: &dyn Fn(&O) -> bool) -> bool {
        self.root.may_match(is_present)
    }

    fn roots(&self) -> impl Iterator<Item = &NodeExpr<O, C>> {
        self.root.alternatives().iter().filter_map(|alternative| match alternative {
            Expr::Node(node) => Some(node),
            _ => None,
        })
    }
}

impl<O, C> Expr<O, C> {
    fn alternatives(&self) -> &[Expr<O, C>] {
        match self {
            Expr::Choice(alternatives) => alternatives,
            only => std::slice::from_ref(only),
        }
    }

    fn may_match(&self, is_present: &dyn Fn(&O) -> bool) -> bool {
        match self {
            Expr::Any | Expr::Capture(_) | Expr::Literal(_) => true,
            Expr::Condition(_, inner) => inner.may_match(is_present),
            Expr::Choice(alternatives) => alternatives.iter().any(|it| it.may_match(is_present)),
            Expr::Node(node) => {
                (node.is_optional || node.operators.iter().any(is_present))
                    && node.operands.iter().all(|operand| operand.may_match(is_present))
            }
        }
    }
}
