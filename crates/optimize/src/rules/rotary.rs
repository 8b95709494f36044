//! Rotary position embedding, written out in elementary operators.

use tensorscope_graph::{Constant, Contents, Node};

use super::prelude::*;
use super::sizes::size_list;
use super::slices::whole_of;
use crate::kinds::{RESHAPES, is_elementwise};

const SINCE: u32 = 23;

pub(super) const RULES: &[Rule] = &[Rule {
    name: "recognize-rotary",
    pass: Pass::Fusion,
    summary: "Turns the rotation of the two halves of each head into RotaryEmbedding.",
    targets: EXPORT_AND_KERNELS,
    stage: Stage::Recognize,
    roots: &[Op::Add, Op::Concat],
    apply: recognize_rotary,
}];

struct Rotation<'a> {
    x: ValueRef<'a>,
    cos: ValueRef<'a>,
    sin: ValueRef<'a>,
}

fn halved<'a>(low: ValueRef<'a>, high: ValueRef<'a>) -> Option<ValueRef<'a>> {
    let (x, axis) = whole_of(&[low, high])?;
    (x.rank() == Some(4) && axis == 3 && low.has_shape_of(high)).then_some(x)
}

/// The other factor of a product of `x`.
fn factor_of<'a>(product: ValueRef<'a>, x: ValueRef) -> Option<ValueRef<'a>> {
    product.made_once_by(Op::Mul)?.either(|a, b| (a == x).then_some(b))
}

/// `x * cos + concat(-high, low) * sin`, with tables as wide as a head.
fn whole_form(add: NodeRef) -> Option<Rotation> {
    add.either(|straight, turned| {
        turned.made_once_by(Op::Mul)?.either(|swapped, sin| {
            let concat = swapped.made_once_by(Op::Concat).filter(|c| c.axis(0) == Some(3))?;
            let (negated, low) = concat.pair()?;
            let x = halved(low, negated.made_once_by(Op::Neg)?.input(0)?)?;
            Some(Rotation { x, cos: factor_of(straight, x)?, sin })
        })
    })
}

/// `concat(low * cos - high * sin, high * cos + low * sin)`, with tables half as wide.
fn half_form(concat: NodeRef) -> Option<Rotation> {
    let (first, second) = concat.pair().filter(|_| concat.axis(0) == Some(3))?;
    let (straight, turned) = first.made_once_by(Op::Sub)?.pair()?;
    straight.made_once_by(Op::Mul)?.either(|low, cos| {
        turned.made_once_by(Op::Mul)?.either(|high, sin| {
            let x = halved(low, high)?;
            let completes = |a, b| require(factor_of(a, high)? == cos && factor_of(b, low)? == sin);
            second.made_once_by(Op::Add)?.either(completes)?;
            Some(Rotation { x, cos, sin })
        })
    })
}

/// A tensor whose making can be followed, whether or not it has been folded.
#[derive(Clone, Copy, PartialEq)]
enum Made<'a> {
    Value(ValueRef<'a>),
    Constant(&'a Constant),
}

impl<'a> Made<'a> {
    fn of(value: ValueRef<'a>) -> Made<'a> {
        value.constant().map_or(Made::Value(value), Made::Constant)
    }

    fn shape(self) -> Option<Vec<Dim>> {
        match self {
            Made::Value(value) => Some(value.shape()?.to_vec()),
            Made::Constant(constant) => Some(constant.shape().iter().map(|&n| n.into()).collect()),
        }
    }

    fn step(self) -> Option<(&'a Node, Vec<Made<'a>>)> {
        match self {
            Made::Value(value) => {
                let node = value.producer()?;
                Some((&node.slot().node, node.operands().map(Made::of).collect()))
            }
            Made::Constant(constant) => {
                let Contents::Derived { recipe, .. } = constant.contents() else { return None };
                Some((&recipe.node, recipe.inputs.iter().flatten().map(Made::Constant).collect()))
            }
        }
    }

    /// Whether the second half of the last axis is known to repeat the first.
    fn repeats_halves(mut self) -> Option<()> {
        for _ in 0..MAX_DEPTH {
            let (node, operands) = self.step()?;
            let width = self.shape()?.pop();
            let is_wide =
                |operand: &&Made| operand.shape().is_none_or(|s| s.last().is_some_and(|n| *n != 1));
            self = match is_elementwise(node.op) {
                true => {
                    let mut wide = operands.iter().filter(is_wide);
                    *wide.next().filter(|_| wide.next().is_none())?
                }
                false => *operands.first()?,
            };
            let shape = self.shape()?;
            let is_last =
                |axis: i64| normalize_axis(axis, shape.len()) == shape.len().checked_sub(1);
            let along_last = is_last(node.attrs.int("axis").unwrap_or(0));
            let keeps_rows = match node.op {
                Op::Concat => return require(along_last && operands == [self, self]),
                Op::Gather => !along_last,
                Op::Transpose => node.attrs.ints("perm")?.last().copied().is_some_and(is_last),
                op => {
                    is_elementwise(op)
                        || RESHAPES.contains(&op)
                        || matches!(op, Op::Slice | Op::Expand)
                }
            };
            require(keeps_rows && shape.last() == width.as_ref())?;
        }
        None
    }
}

fn recognize_rotary(node: NodeRef) -> Outcome {
    let is_whole = node.op == Op::Add;
    let Rotation { x, cos, sin } = if is_whole { whole_form(node)? } else { half_form(node)? };
    if let Some(reason) = node.refusal(Op::RotaryEmbedding, SINCE) {
        return decline(reason);
    }
    require(matches!(x.dtype()?, DType::F32 | DType::F16) && cos.has_shape_of(sin))?;
    if is_whole && [cos, sin].iter().any(|&table| Made::of(table).repeats_halves().is_none()) {
        return decline("the graph does not show that the two halves of its tables are equal");
    }
    let (shape, half) = (x.shape()?, x.extent(3)? / 2);
    let mut table = vec![Dim::ONE; 4usize.checked_sub(cos.rank()?)?];
    table.extend_from_slice(cos.shape()?);
    let heads_axis =
        [1, 2].into_iter().find(|&axis| table[axis] == 1 && table[3 - axis] == shape[3 - axis]);
    let fits =
        table[3] == if is_whole { 2 * half } else { half } && (shape[0] != 1 || table[0] == 1);
    let Some(heads_axis) = heads_axis.filter(|_| fits) else {
        return decline("its tables do not have one row for each position, shared by all heads");
    };
    table.remove(heads_axis);

    let mut patch = Patch::at(node);
    let mut cache = |source: ValueRef| {
        let mut cache = patch.reshape_to(source.id, source.shape()?, &table)?;
        if is_whole {
            cache = patch.slice(cache, &[[2, 0, half, 1]]);
        }
        if table[0] != shape[0] {
            let sizes = size_list(&mut patch, &[shape[0].clone(), Dim::ONE, Dim::ONE], &[x])?;
            cache = patch.op_since(8, Op::Expand, &[cache, sizes], Attrs::default());
        }
        Some(cache)
    };
    let (cos, sin) = (cache(cos)?, cache(sin)?);
    let result = if heads_axis == 1 {
        patch.op_since(SINCE, Op::RotaryEmbedding, &[x.id, cos, sin], Attrs::default())
    } else {
        let heads = x.extent(2).filter(|&heads| heads > 0 && half > 0)?;
        let joined = patch.reshape(x.id, &[0, 0, heads.checked_mul(2 * half)?]);
        let attrs = Attrs::default().with("num_heads", heads);
        let rotated = patch.op_since(SINCE, Op::RotaryEmbedding, &[joined, cos, sin], attrs);
        patch.reshape(rotated, &[0, 0, heads, 2 * half])
    };
    patch.finish(result)
}
