//! Writing expressions as WGSL statements. Each is written once, in the outermost block where its
//! variables are known, because software adapters neither hoist nor share anything themselves.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use tensorscope_graph::Scalar;
use tensorscope_plan::{ExprArena, ExprId, ExprNode, Substitution};
use tensorscope_prim::ComputeType;

use super::buffers::Buffers;
use super::{Target, scalar};

/// A name or a literal, and the depth of the block that it belongs to.
#[derive(Clone)]
pub struct Value {
    pub text: Rc<str>,
    pub level: usize,
}

impl std::fmt::Display for Value {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.text)
    }
}

#[derive(Default)]
struct Block {
    code: String,
    names: FxHashMap<String, Rc<str>>,
}

pub struct Writer<'a> {
    pub exprs: ExprArena,
    pub target: &'a Target,
    pub buffers: Buffers<'a>,
    /// Workgroup arrays by name, with their declarations and bytes.
    pub shared: BTreeMap<String, (String, u64)>,
    /// Whether some index does not fit 32 bits.
    pub overflows: bool,
    blocks: Vec<Block>,
    values: FxHashMap<ExprId, Value>,
    names: u32,
}

impl<'a> Writer<'a> {
    pub fn new(exprs: ExprArena, target: &'a Target, buffers: Buffers<'a>) -> Writer<'a> {
        let (shared, values) = Default::default();
        let blocks = vec![Block::default()];
        Writer { exprs, target, buffers, shared, overflows: false, blocks, values, names: 0 }
    }

    pub fn code(&self) -> &str {
        &self.blocks[0].code
    }

    fn level(&self) -> usize {
        self.blocks.len() - 1
    }

    fn fresh(&mut self, stem: &str) -> String {
        self.names += 1;
        format!("{stem}{}", self.names)
    }

    fn line_at(&mut self, level: usize, text: impl std::fmt::Display) {
        let indent = 2 * level + 2;
        let _ = writeln!(self.blocks[level].code, "{:indent$}{text}", "");
    }

    pub fn line(&mut self, text: impl std::fmt::Display) {
        self.line_at(self.level(), text);
    }

    /// Names a pure expression, whose operands belong to `level` at the deepest.
    pub fn pure(&mut self, expression: String, level: usize) -> Value {
        if let Some(text) = self.blocks[level].names.get(&expression) {
            return Value { text: text.clone(), level };
        }
        let text: Rc<str> = self.fresh("v").into();
        self.line_at(level, format_args!("let {text} = {expression};"));
        self.blocks[level].names.insert(expression, text.clone());
        Value { text, level }
    }

    /// Names the value that an expression has here and now.
    pub fn snapshot(&mut self, expression: impl std::fmt::Display) -> Value {
        let text = self.fresh("v");
        self.line(format_args!("let {text} = {expression};"));
        Value { text: text.into(), level: self.level() }
    }

    pub fn variable(&mut self, stem: &str, initial: impl std::fmt::Display) -> String {
        let name = self.fresh(stem);
        self.line(format_args!("var {name} = {initial};"));
        name
    }

    /// An expression for the value that `expression` has here and now.
    pub fn expr_for(
        &mut self,
        compute_type: ComputeType,
        expression: impl std::fmt::Display,
    ) -> ExprId {
        let (expr, value) = (self.exprs.placeholder(compute_type), self.snapshot(expression));
        self.values.insert(expr, value);
        expr
    }

    /// The same for an index that lies in `0..extent`.
    pub fn index_for(&mut self, extent: u64, expression: impl std::fmt::Display) -> ExprId {
        self.overflows |= i32::try_from(extent).is_err();
        let expr = self.exprs.axis(extent);
        if extent > 1 {
            let value = self.snapshot(expression);
            self.values.insert(expr, value);
        }
        expr
    }

    pub fn block(&mut self, header: impl std::fmt::Display, body: impl FnOnce(&mut Self)) {
        self.blocks.push(Block::default());
        body(self);
        let inner = self.blocks.pop().unwrap_or_default();
        self.line(format_args!("{header} {{"));
        let level = self.level();
        self.blocks[level].code.push_str(&inner.code);
        self.line("}");
    }

    pub fn repeat(&mut self, count: u64, body: impl FnOnce(&mut Self, ExprId)) {
        if count == 1 {
            let zero = self.exprs.int(0);
            body(self, zero);
        } else if count > 1 {
            let i = self.fresh("i");
            self.block(format_args!("for (var {i} = 0i; {i} < {count}i; {i}++)"), |w| {
                let index = w.index_for(count, &i);
                body(w, index);
            });
        }
    }

    pub fn when(&mut self, condition: ExprId, body: impl FnOnce(&mut Self)) {
        match self.exprs.as_constant(condition) {
            Some(holds) if holds.to_bool() => body(self),
            Some(_) => {}
            None => {
                let condition = self.value(condition);
                self.block(format_args!("if {condition}"), body);
            }
        }
    }

    pub fn shared_array(
        &mut self,
        name: &str,
        compute_type: ComputeType,
        width: usize,
        length: u64,
    ) {
        let element = scalar::vector_type(compute_type, width);
        let declaration = format!("var<workgroup> {name}: array<{element}, {length}>;\n");
        let bytes = 4 * width.next_power_of_two() as u64 * length;
        self.shared.insert(name.to_owned(), (declaration, bytes));
    }

    /// Has `at` put `axes` at the row-major `position`.
    pub fn place(&mut self, at: &mut Substitution, axes: &[ExprId], position: ExprId) {
        let extents = self.exprs.extents(axes);
        self.exprs.spread(at, axes, &extents, position);
    }

    /// `at`, with `axes` at `position` as well. `at` must not have been used yet.
    pub fn placed(&mut self, at: &Substitution, axes: &[ExprId], position: ExprId) -> Substitution {
        let mut at = at.clone();
        self.place(&mut at, axes, position);
        at
    }

    pub fn both(&mut self, a: ExprId, b: ExprId) -> ExprId {
        self.exprs.binary(tensorscope_prim::BinaryOp::And, a, b)
    }

    /// `expression` where `guard` holds, else `otherwise`.
    pub fn or_else(&mut self, guard: ExprId, expr: ExprId, otherwise: Scalar) -> ExprId {
        let otherwise = self.exprs.constant(otherwise, self.exprs.compute_type(expr));
        self.exprs.select(guard, expr, otherwise)
    }

    /// One to four expressions of one compute type, as a scalar or a vector.
    pub fn vector(&mut self, exprs: &[ExprId]) -> Value {
        let values: Vec<Value> = exprs.iter().map(|&expr| self.value(expr)).collect();
        if let [value] = values.as_slice() {
            return value.clone();
        }
        let parts: Vec<&str> = values.iter().map(|value| &*value.text).collect();
        let whole = parts[0].strip_suffix(".x").filter(|whole| {
            parts.len() == 4
                && parts.iter().zip(0..).all(|(part, k)| *part == component(whole, 4, k))
        });
        match whole {
            Some(whole) => Value { text: whole.into(), level: values[0].level },
            None => {
                self.pure(format!("vec{}({})", parts.len(), parts.join(", ")), deepest(&values))
            }
        }
    }

    pub fn value(&mut self, expr: ExprId) -> Value {
        if let Some(value) = self.values.get(&expr) {
            return value.clone();
        }
        let value = self.write(expr);
        self.values.insert(expr, value.clone());
        value
    }

    fn write(&mut self, expr: ExprId) -> Value {
        let node = self.exprs.node(expr).clone();
        let x: Vec<Value> = match &node {
            ExprNode::Sum(addends, offset) => return self.write_sum(expr, addends, *offset),
            ExprNode::Load(buffer, position) => return self.load(*buffer, position[0]),
            _ => node.operands().into_iter().map(|operand| self.value(operand)).collect(),
        };
        let exprs = &self.exprs;
        let most = |operand| exprs.range(operand).map_or(i64::MAX, |(_, most)| most);
        let expression = match node {
            ExprNode::Div(a, c) => scalar::quotient(&x[0].text, c, most(a)),
            ExprNode::Mod(_, c) if c.count_ones() == 1 => format!("{} & {}i", x[0], c - 1),
            ExprNode::Mod(a, c) => {
                let quotient = self.pure(scalar::quotient(&x[0].text, c, most(a)), x[0].level);
                format!("{} - {quotient} * {c}i", x[0])
            }
            ExprNode::Unary(op, a) => scalar::unary(op, exprs.compute_type(a), &x[0].text),
            ExprNode::Binary(op, a, b) => scalar::binary(
                op,
                exprs.compute_type(a),
                &x[0].text,
                &x[1].text,
                exprs.as_constant(b),
            ),
            ExprNode::Select(..) => format!("select({}, {}, {})", x[2], x[1], x[0]),
            ExprNode::Cast(dtype, a) => scalar::cast(dtype, exprs.compute_type(a), &x[0].text),
            // Only a constant comes here: a skeleton gives every variable a value first.
            _ => {
                let text = exprs.as_constant(expr).map_or("unbound".to_owned(), scalar::literal);
                return Value { text: text.into(), level: 0 };
            }
        };
        self.pure(expression, deepest(&x))
    }

    /// Adds from the outermost block inwards and the offset last, so that neighbours share the rest.
    fn write_sum(&mut self, sum: ExprId, addends: &[(ExprId, i64)], offset: i64) -> Value {
        let is_wide =
            |(low, high): (i64, i64)| i32::try_from(low).and(i32::try_from(high)).is_err();
        self.overflows |= self.exprs.range(sum).is_some_and(is_wide);
        let mut parts: Vec<(Value, i64)> =
            addends.iter().map(|&(x, k)| (self.value(x), k)).collect();
        parts.sort_by_key(|(value, _)| value.level);
        let mut total: Option<Value> = None;
        for (value, k) in parts {
            let scaled = format!("{value} * {}", scalar::literal(Scalar::Int(k)));
            let part = if k == 1 { value } else { self.pure(scaled, value.level) };
            total = Some(match total {
                Some(total) => self.pure(format!("{total} + {part}"), part.level),
                None => part,
            });
        }
        let offset_text = scalar::literal(Scalar::Int(offset));
        match total {
            Some(total) if offset == 0 => total,
            Some(total) => self.pure(format!("{total} + {offset_text}"), total.level),
            None => Value { text: offset_text.into(), level: 0 },
        }
    }
}

fn deepest(values: &[Value]) -> usize {
    values.iter().map(|value| value.level).max().unwrap_or(0)
}

/// Part `k` of a scalar or a vector of `width`.
pub fn component(vector: &str, width: usize, k: usize) -> String {
    if width == 1 { vector.to_owned() } else { format!("{vector}.{}", &"xyzw"[k..=k]) }
}
