//! What a node's `op` means.

use tensorscope_graph::Op;

use super::file::FileNode;

pub type Subscripts = Vec<char>;

#[derive(Clone, Copy)]
pub enum Unary {
    Plain(Op),
    OneMinus,
    Rsqrt,
    Silu,
}

#[derive(Clone, Copy)]
pub enum Binary {
    Plain(Op),
    Modulo,
    /// Gives 1 or 0, as do the next two.
    Compare(Op),
    Equal,
    Unequal,
    ProbabilisticOr,
    Nand,
    Nor,
    Xor,
}

/// A scan from the last step backwards: u = outer(b, inner(a, next u)).
#[derive(Clone, Copy)]
pub struct Temporal {
    pub axis: usize,
    pub inner: Binary,
    pub outer: Binary,
    pub past_the_end: f64,
}

#[derive(Clone, Copy)]
pub enum Action {
    Contract,
    Unary(Unary),
    Binary(Binary),
    /// Over the labels that the output lacks.
    Reduce(Op),
    Next {
        axis: usize,
    },
    Temporal(Temporal),
    Opaque,
}

pub enum Axes {
    /// Written as an einsum specification.
    Labelled {
        terms: Vec<Subscripts>,
        output: Subscripts,
    },
    /// The result is shaped like the operands.
    Kept,
    Removed(Vec<u32>),
}

pub struct Operation<'a> {
    /// As written in the file.
    pub name: &'a str,
    pub action: Action,
    pub axes: Axes,
}

impl<'a> Operation<'a> {
    pub fn of(node: &'a FileNode) -> Operation<'a> {
        let (op, count) = (&node.op, node.inputs.len());
        if let Some(einsum) = &op.einsum {
            return Operation::of_spec(&einsum.op, count);
        }
        if let Some(reduce) = &op.reduce {
            let action =
                reduction(&reduce.op).filter(|_| count == 1).map_or(Action::Opaque, Action::Reduce);
            return Operation {
                name: &reduce.op,
                action,
                axes: Axes::Removed(reduce.axes.clone()),
            };
        }
        let name = op.elem_unary.as_ref().or(op.elem_binary.as_ref()).map_or("unknown", |p| &p.op);
        let action = elementwise(name, count).or_else(|| temporal(name, count));
        Operation { name, action: action.unwrap_or(Action::Opaque), axes: Axes::Kept }
    }

    /// `ab,bc->ac`, or a function around one, as in `mean(ab->a)`.
    fn of_spec(spec: &'a str, count: usize) -> Operation<'a> {
        let call = spec.trim().strip_suffix(')').and_then(|call| call.split_once('('));
        let (name, equation) = call.unwrap_or(("einsum", spec));
        let (left, right) =
            equation.split_once("->").map_or((equation, None), |(l, r)| (l, Some(r)));
        let labels =
            |text: &str| text.chars().filter(|c| !c.is_whitespace()).collect::<Subscripts>();
        let terms: Vec<Subscripts> = left.split(',').map(labels).collect();
        if terms.len() != count || left.contains(['.', '-', '>']) {
            return Operation { name: spec, action: Action::Opaque, axes: Axes::Kept };
        }
        let mut all = terms.concat();
        all.sort_unstable();
        let once = all.chunk_by(|a, b| a == b).filter(|run| run.len() == 1).map(|run| run[0]);
        let output = right.map_or_else(|| once.collect(), labels);
        let keeps_all = || all.iter().all(|label| output.contains(label));
        let action = match call {
            _ if output.len() > tensorscope_graph::limits::MAX_RANK || !is_distinct(&output) => {
                None
            }
            None => Some(Action::Contract),
            Some(_) => (reduction(name).filter(|_| count == 1).map(Action::Reduce))
                .or_else(|| elementwise(name, count).filter(|_| keeps_all())),
        };
        Operation {
            name,
            action: action.unwrap_or(Action::Opaque),
            axes: Axes::Labelled { terms, output },
        }
    }
}

pub fn is_distinct(term: &[char]) -> bool {
    term.iter().enumerate().all(|(axis, label)| !term[..axis].contains(label))
}

fn reduction(name: &str) -> Option<Op> {
    Some(match name.to_lowercase().as_str() {
        "sum" | "count" => Op::ReduceSum,
        "max" | "any" => Op::ReduceMax,
        "min" | "all" => Op::ReduceMin,
        "mean" => Op::ReduceMean,
        "product" | "prod" => Op::ReduceProd,
        "argmax" => Op::ArgMax,
        "argmin" => Op::ArgMin,
        _ => return None,
    })
}

fn elementwise(name: &str, operands: usize) -> Option<Action> {
    match operands {
        1 => unary(&name.to_lowercase()).map(Action::Unary),
        2 => binary(&name.to_lowercase()).map(Action::Binary),
        _ => None,
    }
}

fn unary(name: &str) -> Option<Unary> {
    use Op::*;
    // These have ONNX's names, in lower case.
    const SAME: [Op; 17] = [
        Relu, Sigmoid, Neg, Abs, Floor, Ceil, Round, Sqrt, Exp, Log, Sin, Cos, Tan, Sign, Tanh,
        Gelu, Erf,
    ];
    Some(match name {
        "one_minus" | "oneminus" => Unary::OneMinus,
        "rsqrt" => Unary::Rsqrt,
        "silu" => Unary::Silu,
        "negate" => Unary::Plain(Neg),
        _ => Unary::Plain(SAME.into_iter().find(|op| op.name().eq_ignore_ascii_case(name))?),
    })
}

fn binary(name: &str) -> Option<Binary> {
    Some(match name {
        "add" => Binary::Plain(Op::Add),
        "subtract" | "sub" => Binary::Plain(Op::Sub),
        "multiply" | "mul" => Binary::Plain(Op::Mul),
        "divide" | "div" => Binary::Plain(Op::Div),
        "min" | "minimum" => Binary::Plain(Op::Min),
        "max" | "maximum" | "or_max" | "ormax" => Binary::Plain(Op::Max),
        "power" => Binary::Plain(Op::Pow),
        "modulo" => Binary::Modulo,
        "eq" | "equal" => Binary::Equal,
        "ne" => Binary::Unequal,
        "lt" | "lessthan" | "less_than" => Binary::Compare(Op::Less),
        "gt" | "greaterthan" | "greater_than" => Binary::Compare(Op::Greater),
        "lte" | "le" | "lessthanorequal" | "less_than_equal" => Binary::Compare(Op::LessOrEqual),
        "gte" | "ge" | "greaterthanorequal" | "greater_than_equal" => {
            Binary::Compare(Op::GreaterOrEqual)
        }
        "or_prob_sum" | "orprobsum" | "or_probabilistic" => Binary::ProbabilisticOr,
        "nand" => Binary::Nand,
        "nor" => Binary::Nor,
        "xor" => Binary::Xor,
        _ => return None,
    })
}

/// `temporal_next:<axis>` or `temporal_<form>:<tag>:<axis>`.
fn temporal(name: &str, operands: usize) -> Option<Action> {
    let (form, axis) = name.strip_prefix("temporal_")?.rsplit_once(':')?;
    let axis = axis.parse::<u8>().ok()?.into();
    if form == "next" {
        return (operands == 1).then_some(Action::Next { axis });
    }
    let (form, tag) = form.split_once(':').filter(|_| operands == 2)?;
    let (or, and) = match tag {
        "max" => (Binary::Plain(Op::Max), Binary::Plain(Op::Min)),
        "prod" => (Binary::ProbabilisticOr, Binary::Plain(Op::Mul)),
        _ => return None,
    };
    let (outer, inner, past_the_end) = match form {
        "until" => (or, and, 0.0),
        "weakuntil" => (or, and, 1.0),
        "release" => (and, or, 1.0),
        "strongrelease" => (and, or, 0.0),
        _ => return None,
    };
    Some(Action::Temporal(Temporal { axis, inner, outer, past_the_end }))
}
