//! Rebuilding expressions with some parts replaced, which simplifies them afresh.

use rustc_hash::FxHashMap;
use tensorscope_prim::ComputeType;

use super::{ExprArena, ExprId, ExprNode, Indices};

/// What to replace, and what has been rebuilt so far.
#[derive(Clone, Debug, Default)]
pub struct Substitution {
    done: FxHashMap<ExprId, ExprId>,
}

impl Substitution {
    pub fn set(&mut self, old: ExprId, new: ExprId) {
        self.done.insert(old, new);
    }

    pub(crate) fn get(&self, old: ExprId) -> Option<ExprId> {
        self.done.get(&old).copied()
    }
}

impl ExprArena {
    /// Variables that `substitution` does not name stay as they are.
    pub fn substitute(&mut self, expr: ExprId, substitution: &mut Substitution) -> ExprId {
        if let Some(done) = substitution.get(expr) {
            return done;
        }
        let node = self.node(expr).clone();
        let before = node.operands();
        let after: Indices = before.iter().map(|&x| self.substitute(x, substitution)).collect();
        let rebuilt = if before == after {
            expr
        } else {
            self.with_operands(&node, self.compute_type(expr), after)
        };
        substitution.set(expr, rebuilt);
        rebuilt
    }

    /// Brings an expression over from `other`. A variable that `substitution` does not name gets a twin.
    pub(crate) fn copy(
        &mut self,
        other: &ExprArena,
        expr: ExprId,
        substitution: &mut Substitution,
    ) -> ExprId {
        if let Some(done) = substitution.get(expr) {
            return done;
        }
        let copied = match other.node(expr) {
            ExprNode::Variable(_) if other.has_data(expr) => {
                self.placeholder(other.compute_type(expr))
            }
            ExprNode::Variable(_) => self.axis(other.extent(expr)),
            node => {
                let operands = node.operands().into_iter();
                let operands = operands.map(|x| self.copy(other, x, substitution)).collect();
                self.with_operands(node, other.compute_type(expr), operands)
            }
        };
        substitution.set(expr, copied);
        copied
    }

    pub(crate) fn with_operands(
        &mut self,
        node: &ExprNode,
        compute_type: ComputeType,
        operands: Indices,
    ) -> ExprId {
        match *node {
            ExprNode::Const(_, bits) => {
                self.intern(node.clone(), compute_type, Some((bits as i64, bits as i64)))
            }
            ExprNode::Variable(number) => ExprId(number),
            ExprNode::Sum(ref addends, offset) => {
                self.sum(operands.into_iter().zip(addends.iter().map(|&(_, k)| k)), offset)
            }
            ExprNode::Div(_, c) => self.div(operands[0], c),
            ExprNode::Mod(_, c) => self.rem(operands[0], c),
            ExprNode::Load(buffer, _) => self.load(buffer, compute_type, operands),
            ExprNode::Unary(op, _) => self.unary(op, operands[0]),
            ExprNode::Binary(op, ..) => self.binary(op, operands[0], operands[1]),
            ExprNode::Select(..) => self.select(operands[0], operands[1], operands[2]),
            ExprNode::Cast(dtype, _) => self.cast(dtype, operands[0]),
        }
    }
}
