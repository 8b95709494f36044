//! Offering nodes to rules until none applies, and keeping the account.

use std::borrow::Cow;
use std::collections::BTreeMap;

use tensorscope_graph::{Graph, NodeId, ONNX_DOMAIN, Op};
use tensorscope_ops::Bindings;
use tensorscope_report::{
    CompilationStats, DeclinedRewrite, OptimizationConfig, PassStats, Rewrite, record,
};
use web_time::Instant;

use crate::editor::{Change, Editor, Key, Settings};
use crate::inline::{INLINE_FUNCTION, inline_functions};
use crate::rule::{Pass, Rule, Stage, Verdict};
use crate::rules::{self, rules};
use crate::schedule::{REORDER_FOR_MEMORY, reorder};
use crate::upgrade::UPGRADE_OPSET;
use crate::{NEWEST_OPSET, OptimizeError, Optimized, Target};

/// Before this version, operators broadcast by other rules than the patterns assume.
const OLDEST_MATCHED_OPSET: u32 = 7;
/// Real graphs need about one rewrite for each node. The bound ends any cycle among rules.
const REWRITES_PER_NODE: usize = 32;

/// One optimization, which can be repeated with fewer rewrites to find a faulty one.
pub(crate) struct Job<'a> {
    pub graph: &'a Graph,
    pub bindings: &'a Bindings,
    config: &'a OptimizationConfig,
    target: Target,
    opset: u32,
    pub rules: Vec<Rule>,
}

impl<'a> Job<'a> {
    pub fn new(
        graph: &'a Graph,
        bindings: &'a Bindings,
        config: &'a OptimizationConfig,
        target: Target,
    ) -> Result<Job<'a>, OptimizeError> {
        check_names(&config.disabled, switchable_passes().chain(switchable_rules()))?;
        if let Target::Load(rewrites) = &target {
            check_names(rewrites.rules(), switchable_rules())?;
        }
        let inner = || graph.all_nodes().filter(|n| n.domain() == ONNX_DOMAIN).map(|n| n.opset);
        let current = graph.opset().or_else(|| inner().max());
        let opset = match (config.opset.filter(|_| target == Target::Export), current) {
            (Some(wanted), Some(current))
                if wanted != current && !(current..=NEWEST_OPSET).contains(&wanted) =>
            {
                return Err(OptimizeError::Opset { wanted, current });
            }
            (wanted, current) => wanted.or(current).unwrap_or(OLDEST_MATCHED_OPSET),
        };
        let applies = |rule: &&Rule| {
            rule.is_enabled(config, &target)
                && (opset >= OLDEST_MATCHED_OPSET || rule.roots.is_empty())
        };
        let rules = rules().filter(applies).copied().collect();
        Ok(Job { graph, bindings, config, target, opset, rules })
    }

    fn runs(&self, rule: &Rule) -> bool {
        self.rules.iter().any(|enabled| enabled.name == rule.name)
    }

    /// Stops after `limit` rewrites, though the preparation always runs in full.
    pub fn run(&self, limit: usize) -> Result<Optimized, OptimizeError> {
        let start = Instant::now();
        let mut account = Account::default();
        let mut graph = self.graph.clone();
        for call in inline_functions(&mut graph) {
            let change = Change {
                origins: call.origins,
                removed: 1,
                added: call.nodes_added,
                ..Change::free()
            };
            account.record(&INLINE_FUNCTION, change);
        }
        let settings = Settings {
            target: self.target.clone(),
            opset: self.opset,
            shares_constants: self.runs(&rules::MERGE_EQUAL_WEIGHTS),
            config: self.config.clone(),
        };
        let mut editor = Editor::new(graph, self.bindings, settings)?;
        if self.runs(&UPGRADE_OPSET) {
            self.upgrade(&mut editor, &mut account)?;
        }
        let bound = editor.node_count().saturating_mul(REWRITES_PER_NODE);
        let limit = limit.min(bound.saturating_add(1000));
        for stage in [Stage::Simplify, Stage::Recognize, Stage::Combine, Stage::Pack] {
            if self.rules.iter().any(|rule| rule.stage == stage) {
                self.sweep(&mut editor, stage, limit, &mut account);
            }
        }
        let declined = account.declined(&editor);
        editor.assemble();
        if self.runs(&REORDER_FOR_MEMORY)
            && account.rewrites.len() < limit
            && reorder(&mut editor.graph.body, &editor.typing, editor.graph.values.len())
        {
            account.record(&REORDER_FOR_MEMORY, Change::free());
        }
        let graph = editor.finish();
        let mut stats = account.stats(self.graph, &graph, declined);
        stats.compilation_time_ms = start.elapsed().as_secs_f64() * 1e3;
        Ok(Optimized { graph, stats })
    }

    fn upgrade(&self, editor: &mut Editor, account: &mut Account) -> Result<(), OptimizeError> {
        for key in editor.keys() {
            let node = editor.node(key);
            if !editor.is_alive(key) || node.domain() != ONNX_DOMAIN || node.opset >= self.opset {
                continue;
            }
            let reason = match (UPGRADE_OPSET.apply)(node) {
                None => {
                    editor.set_opset(key);
                    continue;
                }
                Some(Verdict::Decline(reason)) => reason.into_owned(),
                Some(Verdict::Apply(edit)) => match editor.apply(*edit) {
                    Some(change) => {
                        account.record(&UPGRADE_OPSET, change);
                        continue;
                    }
                    None => "its newer form does not take these operands".to_owned(),
                },
            };
            let node = editor.node(key);
            let (label, op) = (editor.graph.label(&node).to_owned(), node.op_name().to_owned());
            return Err(OptimizeError::Upgrade { label, op, opset: self.opset, reason });
        }
        Ok(())
    }

    fn sweep(&self, editor: &mut Editor, stage: Stage, limit: usize, account: &mut Account) {
        let mut by_op: Vec<Option<Vec<&Rule>>> = vec![None; Op::Unknown as usize + 1];
        editor.queue_all();
        while account.rewrites.len() < limit
            && let Some(key) = editor.next_queued()
        {
            let op = editor.node(key).op;
            let matches = |rule: &&Rule| rule.stage <= stage && rule.applies_at(op, &self.target);
            let candidates = by_op[op as usize]
                .get_or_insert_with(|| self.rules.iter().filter(matches).collect());
            account.reasons.remove(&key);
            for rule in candidates {
                match (rule.apply)(editor.node(key)) {
                    None => {}
                    Some(Verdict::Decline(reason)) => {
                        account.reasons.entry(key).or_default().push((rule.name, reason));
                    }
                    Some(Verdict::Apply(edit)) => {
                        if let Some(change) = editor.apply(*edit) {
                            account.record(rule, change);
                            break;
                        }
                    }
                }
            }
        }
    }
}

fn switchable_passes() -> impl Iterator<Item = &'static str> {
    Pass::ALL.into_iter().filter(|&pass| pass != Pass::Prepare).map(Pass::name)
}

fn switchable_rules() -> impl Iterator<Item = &'static str> {
    rules().filter(|rule| rule.pass != Pass::Prepare).map(|rule| rule.name)
}

fn check_names(
    names: &[String],
    valid: impl Iterator<Item = &'static str>,
) -> Result<(), OptimizeError> {
    let valid: Vec<_> = valid.collect();
    match names.iter().find(|name| !valid.contains(&name.as_str())) {
        Some(name) => Err(OptimizeError::UnknownRule { name: name.clone(), valid }),
        None => Ok(()),
    }
}

#[derive(Default)]
struct Account {
    rewrites: Vec<Rewrite>,
    /// Why rules declined each node when it was last offered.
    reasons: BTreeMap<Key, Vec<(&'static str, Cow<'static, str>)>>,
}

fn numbers(origins: &[NodeId]) -> Vec<u32> {
    origins.iter().map(|origin| origin.0).collect()
}

impl Account {
    fn record(&mut self, rule: &Rule, change: Change) {
        self.rewrites.push(record!(Rewrite {
            rule: rule.name.to_owned(),
            pass: rule.pass.name().to_owned(),
            nodes: numbers(&change.origins),
            nodes_removed: change.removed,
            nodes_added: change.added,
            flops_saved: change.saved.flops,
            bytes_saved: change.saved.bytes,
        }));
    }

    fn declined(&self, editor: &Editor) -> Vec<DeclinedRewrite> {
        let standing = self.reasons.iter().filter(|(key, _)| editor.is_alive(**key));
        let each = standing.flat_map(|(&key, reasons)| {
            reasons.iter().map(move |(rule, reason)| {
                record!(DeclinedRewrite {
                    rule: (*rule).to_owned(),
                    nodes: numbers(&editor.node(key).origins),
                    reason: reason.to_string(),
                })
            })
        });
        each.collect()
    }

    fn stats(
        self,
        before: &Graph,
        after: &Graph,
        declined: Vec<DeclinedRewrite>,
    ) -> CompilationStats {
        let (mut passes, mut eliminated_ops, mut fused_ops) = (Vec::new(), 0, 0);
        for pass in Pass::ALL {
            let mut stats = record!(PassStats { name: pass.name().to_owned() });
            for rewrite in self.rewrites.iter().filter(|rewrite| rewrite.pass == pass.name()) {
                stats.rewrites += 1;
                stats.nodes_removed += rewrite.nodes_removed;
                stats.nodes_added += rewrite.nodes_added;
            }
            match pass {
                Pass::Prepare if stats.rewrites == 0 => continue,
                Pass::Prepare => {}
                Pass::Fusion => fused_ops += stats.nodes_removed,
                _ => eliminated_ops += stats.nodes_removed.saturating_sub(stats.nodes_added),
            }
            passes.push(stats);
        }
        record!(CompilationStats {
            original_ops: before.all_nodes().count() as u64,
            optimized_ops: after.all_nodes().count() as u64,
            eliminated_ops,
            fused_ops,
            passes,
            rewrites: self.rewrites,
            declined,
        })
    }
}
