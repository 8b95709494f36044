//! Writing a kernel's expressions as WGSL, loads included.
//!
//! Skeletons ask for single elements. Four loads that prove to be aligned neighbours become one
//! `vec4`, and those of a packed weight share their word.

use tensorscope_graph::{DType, Scalar};
use tensorscope_plan::{ExprId, ExprNode};
use tensorscope_prim::{BufferId, ComputeType};

use super::bindings::bound_reads;
use super::scalar::{self, component};
use super::writer::{Value, Writer};

/// Where a word lies in an array of `vec4`.
#[derive(Clone, Copy, PartialEq)]
pub struct VectorSlot {
    pub index: ExprId,
    pub component: usize,
}

impl Writer<'_> {
    /// Writes `expr` unless it has been written already.
    pub fn value(&mut self, expr: ExprId) -> Value {
        if let Some(value) = self.values.get(&expr) {
            return value.clone();
        }
        let value = self.write(expr);
        self.values.insert(expr, value.clone());
        value
    }

    /// One to four expressions of one compute type, as a scalar or a vector.
    pub fn vector(&mut self, exprs: &[ExprId]) -> Value {
        let values: Vec<Value> = exprs.iter().map(|&expr| self.value(expr)).collect();
        if let [value] = values.as_slice() {
            return value.clone();
        }
        let parts: Vec<&str> = values.iter().map(|value| &*value.text).collect();
        if let Some(whole) = whole_vec4(&parts) {
            return Value { text: whole.into(), level: values[0].level };
        }
        self.pure(format!("vec{}({})", parts.len(), parts.join(", ")), deepest_level(&values))
    }

    /// An `if`, unless the condition is constant.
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

    fn write(&mut self, expr: ExprId) -> Value {
        let node = self.exprs.node(expr).clone();
        let operands: Vec<Value> = match &node {
            ExprNode::Sum(addends, offset) => return self.write_sum(expr, addends, *offset),
            ExprNode::Load(buffer, position) => return self.load(*buffer, position[0]),
            _ => node.operands().into_iter().map(|operand| self.value(operand)).collect(),
        };
        let expression = match (node, operands.as_slice()) {
            (ExprNode::Div(dividend, divisor), [x]) => self.quotient(dividend, x, divisor),
            (ExprNode::Mod(_, divisor), [x]) if divisor.count_ones() == 1 => {
                format!("{x} & {}i", divisor - 1)
            }
            (ExprNode::Mod(dividend, divisor), [x]) => {
                let quotient = self.pure(self.quotient(dividend, x, divisor), x.level);
                format!("{x} - {quotient} * {divisor}i")
            }
            (ExprNode::Unary(op, operand), [x]) => {
                scalar::unary(op, self.exprs.compute_type(operand), &x.text)
            }
            (ExprNode::Binary(op, left, right), [a, b]) => {
                let compute_type = self.exprs.compute_type(left);
                scalar::binary(op, compute_type, &a.text, &b.text, self.exprs.as_constant(right))
            }
            (ExprNode::Select(..), [condition, then, otherwise]) => {
                format!("select({otherwise}, {then}, {condition})")
            }
            (ExprNode::Cast(dtype, operand), [x]) => {
                scalar::cast(dtype, self.exprs.compute_type(operand), &x.text)
            }
            // Only a constant comes here: a skeleton gives every variable a value first.
            _ => {
                let constant = self.exprs.as_constant(expr);
                let text = constant.map_or("unbound".to_owned(), scalar::literal);
                return Value { text: text.into(), level: 0 };
            }
        };
        self.pure(expression, deepest_level(&operands))
    }

    fn quotient(&self, dividend: ExprId, written: &Value, divisor: i64) -> String {
        let most = self.exprs.range(dividend).map_or(i64::MAX, |range| range.max);
        scalar::quotient(&written.text, divisor, most)
    }

    /// Adds from the outermost block inwards and the offset last, so that neighbouring elements
    /// share the rest.
    fn write_sum(&mut self, sum: ExprId, addends: &[(ExprId, i64)], offset: i64) -> Value {
        self.overflows |= self.exprs.range(sum).is_some_and(|range| !range.fits_i32());
        let mut parts: Vec<(Value, i64)> =
            addends.iter().map(|&(addend, factor)| (self.value(addend), factor)).collect();
        parts.sort_by_key(|(value, _)| value.level);
        let mut total: Option<Value> = None;
        for (mut part, factor) in parts {
            if factor != 1 {
                let factor = scalar::literal(Scalar::Int(factor));
                part = self.pure(format!("{part} * {factor}"), part.level);
            }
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

    /// Loads the word that holds an element, and unpacks the element from it.
    fn load(&mut self, id: BufferId, position: ExprId) -> Value {
        let buffer = &self.bindings.plan.buffers[&id];
        let bits = buffer.element_bits as i64;
        let (word_index, part) = self.exprs.div_rem(position, 32 / bits);
        let word = self.load_word(id, word_index);
        if bits == 32 && buffer.dtype != DType::Bool {
            return word;
        }
        let part = self.value(part);
        let shifted = format!("({word} >> u32({part} * {bits}i))");
        let expression = match buffer.dtype {
            DType::F16 => {
                let pair = self.pure(format!("unpack2x16float({word})"), word.level);
                format!("select({pair}.x, {pair}.y, {part} == 1i)")
            }
            DType::BF16 => format!("bitcast<f32>({shifted} << 16u)"),
            DType::Bool if bits == 32 => format!("{word} != 0u"),
            DType::Bool => format!("({shifted} & 0xffu) != 0u"),
            dtype => scalar::cast(dtype, ComputeType::Uint, &shifted),
        };
        self.pure(expression, word.level.max(part.level))
    }

    fn load_word(&mut self, id: BufferId, mut index: ExprId) -> Value {
        let kernel = self.bindings.kernel;
        // The operand that the kernel overwrites has no binding of its own.
        let slot = bound_reads(kernel).position(|read| read == id);
        let id = if slot.is_some() { id } else { kernel.output };
        let name = slot.map_or("output".to_owned(), |slot| format!("in{slot}"));
        let buffer = &self.bindings.plan.buffers[&id];

        // A guarded load may have any index, but a constant one must be in range to compile.
        let words = (buffer.bytes / 4) as i64;
        if self.exprs.as_int(index).is_some_and(|index| !(0..words).contains(&index)) {
            index = self.exprs.int(0);
        }
        let in_vector = self.vector_slot(id, index);
        let at = self.value(in_vector.map_or(index, |slot| slot.index));
        let read =
            if buffer.pieces > 1 { format!("{name}({at})") } else { format!("{name}[{at}]") };
        let loaded = self.pure(read, at.level);
        let Some(slot) = in_vector else { return loaded };
        *self.bindings.used_components.entry((id, slot.index)).or_default() |= 1 << slot.component;
        Value { text: component(&loaded.text, 4, slot.component).into(), ..loaded }
    }

    /// `None` if the buffer is an array of scalars, or must become one because the component would
    /// not be a constant.
    pub fn vector_slot(&mut self, id: BufferId, word_index: ExprId) -> Option<VectorSlot> {
        if self.bindings.width(id) == 1 {
            return None;
        }
        let word = self.exprs.affine(word_index);
        if word.addends.iter().any(|(_, stride)| stride % 4 != 0) {
            self.bindings.unaligned.insert(id);
            return None;
        }
        let addends = word.addends.iter().map(|&(addend, stride)| (addend, stride / 4));
        let index = self.exprs.sum(addends, word.offset.div_euclid(4));
        Some(VectorSlot { index, component: word.offset.rem_euclid(4) as usize })
    }
}

fn deepest_level(values: &[Value]) -> usize {
    values.iter().map(|value| value.level).max().unwrap_or(0)
}

/// `v`, if the parts are `v.x`, `v.y`, `v.z` and `v.w`.
fn whole_vec4<'a>(parts: &[&'a str]) -> Option<&'a str> {
    let whole = parts[0].strip_suffix(".x")?;
    let is_whole = parts.len() == 4 && (0..4).all(|k| parts[k] == component(whole, 4, k));
    is_whole.then_some(whole)
}
