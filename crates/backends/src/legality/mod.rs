//! Judging each node against a table.

mod constraints;
mod kernel;
mod shapes;

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use tensorscope_graph::{DType, ONNX_DOMAIN, Op};

use crate::built_in;
use crate::indexed::{IndexedGraph, IndexedNode, Role, Signature};
use crate::schema::{self, FunctionStep, Schema, Schemas};
use crate::table::{Entry, Matching, Table, Type};
use constraints::Outcome;
use kernel::{Found, Lookup, bound_to};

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

    pub fn is_refused(&self) -> bool {
        matches!(self, Verdict::Refused(_))
    }
}

/// One verdict for each node.
pub(crate) fn judge(table: &Table, indexed: &IndexedGraph, schemas: &Schemas) -> Vec<Verdict> {
    let judge = Judge::new(table, schemas, indexed.graph.opset());
    let classes: Vec<Class> =
        indexed.signatures.iter().map(|signature| judge.class(signature, 0)).collect();
    indexed.nodes.iter().map(|node| judge.node(indexed, node, &classes[node.signature])).collect()
}

/// The first opset after `before` at which the table stops running what it ran then, if it still
/// does not at the signature's own.
pub(crate) fn lost_since(
    table: &Table,
    schemas: &Schemas,
    signature: &Signature,
    before: u32,
) -> Option<u32> {
    let judge = Judge::new(table, schemas, None);
    let runs =
        |opset| !judge.class(&Signature { opset, ..signature.clone() }, 0).verdict.is_refused();
    if !runs(before) || runs(signature.opset) {
        return None;
    }
    (before..=signature.opset).find(|&opset| !runs(opset))
}

/// What nodes with one signature share.
struct Class<'a> {
    verdict: Verdict,
    /// Of the kernel that runs them.
    entry: Option<&'a Entry>,
    history: Rc<[Schema]>,
    /// The same on the fallback, once a refusal needs it.
    on_fallback: OnceCell<Box<Class<'a>>>,
}

struct Judge<'a> {
    table: &'a Table,
    schemas: &'a Schemas,
    fallback: Option<Box<Judge<'a>>>,
    /// To the model's opset, which holds for every node.
    to_model: Option<Objection>,
}

impl<'a> Judge<'a> {
    fn new(table: &'a Table, schemas: &'a Schemas, model_opset: Option<u32>) -> Judge<'a> {
        let fallback = table.fallback.as_deref().and_then(built_in::table);
        let fallback = fallback.map(|cpu| Box::new(Judge::new(cpu, schemas, model_opset)));
        let own = model_opset.and_then(|opset| {
            let fix = format!("export at opset {}", table.other_opset(opset)?);
            Some(Objection::new(format!("the backend takes no model at opset {opset}"), Some(fix)))
        });
        // A model that the runtime does not load reaches none of its providers.
        let to_model = own.or_else(|| fallback.as_ref()?.to_model.clone());
        Judge { table, schemas, fallback, to_model }
    }

    fn refuse(&self, objection: Objection) -> Verdict {
        let fatal = objection.fatal || self.fallback.is_none();
        Verdict::Refused(Rc::new(Objection { fatal, ..objection }))
    }

    /// `depth` counts the functions that were expanded to reach this signature.
    fn class(&self, signature: &Signature, depth: usize) -> Class<'a> {
        let history = self.schemas.history(signature.domain, signature.op);
        let (verdict, entry) = match (Lookup { table: self.table, history: &history })
            .find(signature)
        {
            Ok(Found { entry, caveat }) => (Verdict::runs(caveat), Some(entry)),
            Err(objection) => (self.without_kernel(objection, signature, &history, depth), None),
        };
        let verdict = match (verdict, &self.to_model) {
            (Verdict::Runs { .. }, Some(objection)) if depth == 0 => self.refuse(objection.clone()),
            (verdict, _) => verdict,
        };
        Class { verdict, entry, history, on_fallback: OnceCell::new() }
    }

    /// A runtime expands a function only if no provider has a kernel for it, the CPU's included.
    fn without_kernel(
        &self,
        objection: Objection,
        signature: &Signature,
        history: &[Schema],
        depth: usize,
    ) -> Verdict {
        let on_cpu = self.fallback.as_ref().map(|cpu| Lookup { table: cpu.table, history });
        if on_cpu.is_some_and(|lookup| lookup.find(signature).is_ok()) {
            return self.refuse(objection);
        }
        let expands = self.table.expands_functions && depth < MAX_EXPANSION_DEPTH;
        let schema = schema::at(history, signature.opset).filter(|_| expands);
        if let Some(schema) = schema.filter(|schema| schema.expands_at(signature.opset)) {
            return self.expand(schema, signature, depth);
        }
        let by_expansion = || {
            let opset = schema?.last_expansion_before(signature.opset)?;
            let then = self.expand(schema?, &Signature { opset, ..signature.clone() }, depth);
            (!then.is_refused()).then(|| format!("export at opset {opset}, where it is expanded"))
        };
        let fix = objection.fix.or_else(by_expansion);
        self.refuse(Objection { fatal: true, fix, ..objection })
    }

    fn expand(&self, schema: &Schema, caller: &Signature, depth: usize) -> Verdict {
        let resolve = |name: &String| match (DType::from_name(name), bound_to(schema, caller, name))
        {
            (Some(dtype), _) => Type::Tensor(dtype),
            (None, Type::Absent) => Type::Unknown,
            (None, operand) => operand,
        };
        let mut unchecked = BTreeSet::new();
        for FunctionStep(op, inputs, outputs) in &schema.function {
            let (inputs, outputs) =
                (inputs.iter().map(resolve).collect(), outputs.iter().map(resolve).collect());
            let step = Signature { domain: ONNX_DOMAIN, op, opset: caller.opset, inputs, outputs };
            let Class { verdict, entry, .. } = self.class(&step, depth + 1);
            let has_constraints = entry.is_some_and(|entry| !entry.constraints.is_empty());
            match verdict {
                Verdict::Refused(inner) => {
                    let reason = format!("it expands to {op}, and {}", inner.reason);
                    return self.refuse(Objection { reason, ..(*inner).clone() });
                }
                Verdict::Runs { caveats, .. } if has_constraints || !caveats.is_empty() => {
                    unchecked.insert(op.as_str());
                }
                _ => {}
            }
        }
        let caveat = (!unchecked.is_empty()).then(|| {
            let ops = Vec::from_iter(unchecked).join(", ");
            format!("it expands to {ops}, whose conditions were not checked")
        });
        Verdict::Runs { expanded: true, caveats: caveat.into_iter().collect() }
    }

    fn node(&self, indexed: &IndexedGraph, node: &IndexedNode, class: &Class<'a>) -> Verdict {
        if node.role == Role::Constant {
            return Verdict::Folded;
        }
        let verdict = self.with_conditions(indexed, node, class);
        let is_shape_arithmetic = node.role == Role::ShapeArithmetic && self.fallback.is_some();
        let Verdict::Refused(objection) = &verdict else {
            // Providers that run node by node leave shape arithmetic to the CPU on purpose.
            return match is_shape_arithmetic && self.table.matching == Matching::KernelRegistry {
                true => Verdict::Host { reads_data: !matches!(node.node.op, Op::Shape | Op::Size) },
                false => verdict,
            };
        };
        let fatal = objection.fatal || self.fallback_refuses(indexed, node, class);
        if is_shape_arithmetic && !fatal {
            return Verdict::Host { reads_data: true };
        }
        let mut outputs = node.node.given_outputs().filter(|_| node.role == Role::FromShapes);
        match outputs.find_map(|id| indexed.fix_by_folding(id)) {
            None if fatal == objection.fatal => verdict,
            fix => {
                let Objection { reason, fix: own_fix, .. } = (**objection).clone();
                self.refuse(Objection { reason, fix: fix.or(own_fix), fatal })
            }
        }
    }

    fn fallback_refuses(
        &self,
        indexed: &IndexedGraph,
        node: &IndexedNode,
        class: &Class<'a>,
    ) -> bool {
        self.fallback.as_ref().is_none_or(|cpu| {
            let on_cpu = || Box::new(cpu.class(&indexed.signatures[node.signature], 0));
            cpu.with_conditions(indexed, node, class.on_fallback.get_or_init(on_cpu)).is_refused()
        })
    }

    /// Adds what depends on more than the signature: shapes, attributes and constant operands.
    fn with_conditions(
        &self,
        indexed: &IndexedGraph,
        node: &IndexedNode,
        class: &Class,
    ) -> Verdict {
        let Verdict::Runs { expanded, caveats } = &class.verdict else {
            return class.verdict.clone();
        };
        let none = Default::default();
        let defaults =
            schema::at(&class.history, node.node.opset).map_or(&none, |schema| &schema.defaults);
        let of_table = shapes::check(&self.table.global_rules, indexed, node.node);
        let of_operator = (class.entry.iter().flat_map(|entry| &entry.constraints))
            .filter_map(|constraint| constraints::check(constraint, indexed, node.node, defaults));
        let mut more = Vec::new();
        for outcome in of_table.into_iter().chain(of_operator) {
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
