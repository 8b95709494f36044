//! Checks that make a CI job fail.

use clap::Args;
use tensorscope_report::units::{bytes, flops, plural};
use tensorscope_report::{Report, Settings};

use crate::failure::Failure;
use crate::options::parse_quantity;

#[derive(Args)]
#[command(next_help_heading = "Gates (exit status 1 when one fails)")]
pub struct Gates {
    /// Fail if this backend refuses any node
    #[arg(long, value_name = "ID")]
    require_backend: Vec<String>,
    /// Fail if weights and activations need more than this, such as 512MiB
    #[arg(long, value_name = "BYTES", value_parser = parse_quantity)]
    max_memory: Option<u64>,
    /// Fail if the graph as given takes more FLOPs than this, such as 5G
    #[arg(long, value_name = "FLOPS", value_parser = parse_quantity)]
    max_flops: Option<u64>,
}

impl Gates {
    /// Makes the analysis cover what the gates ask about.
    pub fn extend(&self, settings: &mut Settings) {
        settings.memory_budget = self.max_memory.or(settings.memory_budget);
        for id in &self.require_backend {
            if !settings.backends.is_empty() && !settings.backends.contains(id) {
                settings.backends.push(id.clone());
            }
        }
    }

    /// Why the report does not pass, if it does not.
    pub fn failures(&self, report: &Report) -> Result<Vec<String>, Failure> {
        let mut reasons = Vec::new();
        for id in &self.require_backend {
            reasons.extend(refusals(report, id)?);
        }
        let (memory, cost) = (&report.memory, &report.cost);
        reasons.extend(self.max_memory.and_then(|limit| {
            excess("--max-memory", memory.fit.required_bytes, memory.partial, limit, bytes)
        }));
        reasons.extend(self.max_flops.and_then(|limit| {
            excess("--max-flops", cost.total_flops.total_flops, cost.partial, limit, flops)
        }));
        Ok(reasons)
    }
}

fn refusals(report: &Report, id: &str) -> Result<Vec<String>, Failure> {
    let known = report.backends.iter().map(|backend| &*backend.backend);
    let backend = report.backends.iter().find(|backend| backend.backend == id);
    let backend =
        backend.ok_or_else(|| tensorscope_core::Error::unknown_name("backend", id, known))?;
    Ok(match backend.legality {
        None => {
            vec![format!("{id} has no operator rules, so nothing shows that the graph runs there")]
        }
        Some(legality) if legality.compile_ready => Vec::new(),
        Some(_) => {
            let each = backend.refusals.iter().map(|refusal| {
                let nodes = plural(refusal.nodes.len() as u64, &format!("{} node", refusal.op));
                let fix =
                    refusal.fix.as_ref().map(|fix| format!(" (fix: {fix})")).unwrap_or_default();
                format!("{id} refuses {nodes}: {}{fix}", refusal.reason)
            });
            let reasons: Vec<String> = each.collect();
            if reasons.is_empty() { vec![format!("{id} cannot run the graph")] } else { reasons }
        }
    })
}

/// A figure that is only a lower bound cannot pass.
fn excess(
    flag: &str,
    needed: u64,
    partial: bool,
    limit: u64,
    show: fn(f64) -> String,
) -> Option<String> {
    let (shown, allowed) = (show(needed as f64), show(limit as f64));
    if needed > limit {
        Some(format!(
            "{flag} is {allowed}, but the graph needs {}{shown}",
            if partial { "at least " } else { "" }
        ))
    } else {
        partial.then(|| {
            format!("{flag} is {allowed}, but the graph needs {shown} and an unknown amount more")
        })
    }
}
