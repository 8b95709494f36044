//! Judging each node against a table.

mod constraints;
mod kernel;
mod shapes;

use std::rc::Rc;

use tensorscope_graph::{DType, ONNX_DOMAIN, Op};

use crate::schema::{self, FunctionStep, Schema, Schemas};
use crate::seen::{Role, Seen, SeenNode, Signature};
use crate::selection::built_in;
use crate::table::{Entry, Matching, Table, Type};
use constraints::Outcome;
use kernel::{Lookup, bound_to};

/// How deep standard functions are followed into one another.
const MAX_EXPANSION_DEPTH: usize = 4;

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Objection {
    pub reason: String,
    pub fix: Option<String>,
    /// Whether nothing else runs the node either.
    pub fatal: bool,
}

impl Objection {
    pub fn new(reason: impl Into<String>, fix: Option<String>) -> Objection {
        Objection { reason: reason.into(), fix, fatal: false }
    }
}

#[derive(Clone)]
pub(crate) enum Verdict {
    /// Computed when the model loads.
    Folded,
    /// Shape arithmetic on the host. It needs its input copied there unless `reads_data` is false.
    Host {
        reads_data: bool,
    },
    Runs {
        expanded: bool,
        caveats: Rc<[String]>,
    },
    Refused(Rc<Objection>),
}

impl Verdict {
    pub fn runs(caveats: impl IntoIterator<Item = String>) -> Verdict {
        Verdict::Runs { expanded: false, caveats: caveats.into_iter().collect() }
    }
}

/// One verdict for each of `seen`'s nodes.
pub(crate) fn judge(table: &Table, seen: &Seen, schemas: &Schemas) -> Vec<Verdict> {
    let fallback = table.fallback.then_some("ort-cpu");
    let judge =
        Judge { lookup: Lookup { table, schemas }, fallback, model: model_objection(table, seen) };
    let classes: Vec<Class> =
        seen.signatures.iter().map(|signature| judge.class(signature)).collect();
    seen.nodes.iter().map(|node| judge.node(seen, node, &classes[node.signature])).collect()
}

/// The first opset after `before` at which the table stops running what it ran then, if it still
/// does not at the signature's own.
pub(crate) fn lost_since(
    table: &Table,
    schemas: &Schemas,
    signature: &Signature,
    before: u32,
) -> Option<u32> {
    let judge = Judge {
        lookup: Lookup { table, schemas },
        fallback: table.fallback.then_some("ort-cpu"),
        model: None,
    };
    let runs = |&opset: &u32| {
        let verdict = judge.signature(&Signature { opset, ..signature.clone() }, 0);
        !matches!(verdict, Verdict::Refused(_))
    };
    let is_lost = runs(&before) && !runs(&signature.opset);
    (before..=signature.opset).find(|opset| is_lost && !runs(opset))
}

fn model_objection(table: &Table, seen: &Seen) -> Option<Objection> {
    let (range, opset) = (table.global_rules.model_opset?, seen.graph.opset()?);
    let nearest = opset.max(range.0).min(range.1.unwrap_or(u32::MAX));
    let reason = format!("the backend takes no model at opset {opset}");
    (nearest != opset).then(|| Objection::new(reason, Some(format!("export at opset {nearest}"))))
}

/// What nodes with one signature share.
struct Class<'a> {
    verdict: Verdict,
    entry: Option<&'a Entry>,
    history: Rc<[Schema]>,
}

struct Judge<'a> {
    lookup: Lookup<'a>,
    fallback: Option<&'static str>,
    model: Option<Objection>,
}

impl<'a> Judge<'a> {
    fn class(&self, signature: &Signature) -> Class<'a> {
        let verdict = match (self.signature(signature, 0), &self.model) {
            (Verdict::Runs { .. }, Some(objection)) => self.refuse(objection.clone()),
            (verdict, _) => verdict,
        };
        let entry = self.lookup.table.entry(signature.domain, signature.op);
        Class {
            verdict,
            entry,
            history: self.lookup.schemas.history(signature.domain, signature.op),
        }
    }

    fn refuse(&self, objection: Objection) -> Verdict {
        Verdict::Refused(Rc::new(Objection {
            fatal: objection.fatal || self.fallback.is_none(),
            ..objection
        }))
    }

    /// A runtime expands a function only if no provider has a kernel for it, the CPU's included.
    fn signature(&self, signature: &Signature, depth: usize) -> Verdict {
        let objection = match self.lookup.find(signature) {
            Ok(caveat) => return Verdict::runs(caveat),
            Err(objection) => objection,
        };
        let schemas = self.lookup.schemas;
        let cpu = self.fallback.and_then(built_in).map(|table| Lookup { table, schemas });
        if cpu.is_some_and(|cpu| cpu.find(signature).is_ok()) {
            return self.refuse(objection);
        }
        let history = schemas.history(signature.domain, signature.op);
        let expands = self.lookup.table.expands_functions && depth < MAX_EXPANSION_DEPTH;
        match schema::at(&history, signature.opset) {
            Some(schema) if expands && !schema.function.is_empty() => {
                self.expand(schema, signature, depth)
            }
            _ => self.refuse(Objection { fatal: true, ..objection }),
        }
    }

    fn expand(&self, schema: &Schema, caller: &Signature, depth: usize) -> Verdict {
        let resolve = |name: &String| match (DType::from_name(name), bound_to(schema, caller, name))
        {
            (Some(dtype), _) => Type::Tensor(dtype),
            (None, Type::Absent) => Type::Unknown,
            (None, operand) => operand,
        };
        let mut caveats = Vec::new();
        for FunctionStep(op, inputs, outputs) in &schema.function {
            let (inputs, outputs) =
                (inputs.iter().map(resolve).collect(), outputs.iter().map(resolve).collect());
            let step = Signature { domain: ONNX_DOMAIN, op, opset: caller.opset, inputs, outputs };
            match self.signature(&step, depth + 1) {
                Verdict::Refused(inner) => {
                    let reason = format!("it expands to {op}, and {}", inner.reason);
                    return self.refuse(Objection { reason, ..(*inner).clone() });
                }
                Verdict::Runs { caveats: inner, .. } => {
                    let entry = self.lookup.table.entry(ONNX_DOMAIN, op);
                    if !inner.is_empty() || entry.is_some_and(|entry| !entry.constraints.is_empty())
                    {
                        caveats.push(op.as_str());
                    }
                }
                _ => {}
            }
        }
        caveats.sort_unstable();
        caveats.dedup();
        let caveat = (!caveats.is_empty()).then(|| {
            format!("it expands to {}, whose conditions were not checked", caveats.join(", "))
        });
        Verdict::Runs { expanded: true, caveats: caveat.into_iter().collect() }
    }

    fn node(&self, seen: &Seen, node: &SeenNode, class: &Class) -> Verdict {
        if node.role == Role::Constant {
            return Verdict::Folded;
        }
        let verdict = self.with_conditions(seen, node, class);
        let table = self.lookup.table;
        match (&verdict, node.role) {
            (Verdict::Refused(_), Role::ShapeArithmetic) if table.fallback => {
                Verdict::Host { reads_data: true }
            }
            // Providers that run node by node leave shape arithmetic to the CPU on purpose.
            (_, Role::ShapeArithmetic)
                if table.fallback && table.matching == Matching::KernelRegistry =>
            {
                Verdict::Host { reads_data: !matches!(node.node.op, Op::Shape | Op::Size) }
            }
            (Verdict::Refused(objection), Role::FromShapes) => {
                let fix = node.node.given_outputs().find_map(|id| seen.fix_by_folding(id));
                self.refuse(Objection {
                    fix: fix.or(objection.fix.clone()),
                    ..(**objection).clone()
                })
            }
            _ => verdict,
        }
    }

    /// Adds what depends on more than the signature: shapes, attributes and constant operands.
    fn with_conditions(&self, seen: &Seen, node: &SeenNode, class: &Class) -> Verdict {
        let Verdict::Runs { expanded, caveats } = &class.verdict else {
            return class.verdict.clone();
        };
        let none = Default::default();
        let defaults =
            schema::at(&class.history, node.node.opset).map_or(&none, |schema| &schema.defaults);
        let constraints =
            class.entry.filter(|_| !expanded).into_iter().flat_map(|entry| &entry.constraints);
        let outcomes = constraints
            .filter_map(|constraint| constraints::check(constraint, seen, node.node, defaults));
        let mut more = Vec::new();
        for outcome in shapes::check(&self.lookup.table.global_rules, seen, node.node)
            .into_iter()
            .chain(outcomes)
        {
            match outcome {
                Outcome::Unchecked(text) => more.push(text),
                Outcome::Broken { reason, fix } => return self.refuse(Objection::new(reason, fix)),
            }
        }
        match more.is_empty() {
            true => class.verdict.clone(),
            false => Verdict::Runs {
                expanded: *expanded,
                caveats: caveats.iter().cloned().chain(more).collect(),
            },
        }
    }
}
