//! Rebuilding expressions with some parts replaced, which simplifies them afresh.

use rustc_hash::FxHashMap;

use super::arena::ExprArena;
use super::node::{ExprId, ExprNode};

/// What to replace, and what has been rebuilt so far.
#[derive(Clone, Debug, Default)]
pub struct Substitution {
    done: FxHashMap<ExprId, ExprId>,
}

impl Substitution {
    /// Makes room for rebuilding this many more expressions.
    pub(crate) fn reserve(&mut self, count: usize) {
        self.done.reserve(count);
    }

    pub fn set(&mut self, old: ExprId, new: ExprId) {
        self.done.insert(old, new);
    }

    pub(crate) fn set_each(&mut self, old: &[ExprId], new: &[ExprId]) {
        self.done.extend(old.iter().copied().zip(new.iter().copied()));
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
        let mut operands = self.node(expr).operands();
        let mut has_changed = false;
        for operand in &mut operands {
            let new = self.substitute(*operand, substitution);
            has_changed |= new != *operand;
            *operand = new;
        }
        let rebuilt = if has_changed {
            let node = self.node(expr).clone();
            self.with_operands(&node, self.compute_type(expr), operands)
        } else {
            expr
        };
        substitution.set(expr, rebuilt);
        rebuilt
    }

    /// Brings an expression over from `other`. A variable that `substitution` does not name becomes
    /// a fresh one with the same range.
    pub(crate) fn copy(
        &mut self,
        other: &ExprArena,
        expr: ExprId,
        substitution: &mut Substitution,
    ) -> ExprId {
        if let Some(done) = substitution.get(expr) {
            return done;
        }
        let copied = match (other.node(expr), other.range(expr)) {
            (ExprNode::Variable(_), Some(range)) => self.axis(range.max.unsigned_abs() + 1),
            (ExprNode::Variable(_), None) => self.placeholder(other.compute_type(expr)),
            (node, _) => {
                let mut operands = node.operands();
                for operand in &mut operands {
                    *operand = self.copy(other, *operand, substitution);
                }
                self.with_operands(node, other.compute_type(expr), operands)
            }
        };
        substitution.set(expr, copied);
        copied
    }
}
