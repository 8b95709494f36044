//! Reports as text for a terminal.

use clap::builder::styling::{AnsiColor, Style};
use tensorscope_report::units::{bytes, count, duration, flops, plural, si};
use tensorscope_report::{Comparison, Diagnostic, Report, Severity};
use tensorscope_view::{Stage, Table, conditions, tables, terminal_safe};

pub const ALERT: Style = AnsiColor::Red.on_default().bold();
const CAUTION: Style = AnsiColor::Yellow.on_default().bold();
const HEADING: Style = Style::new().bold();

const ROWS: usize = 10;
const MAX_DIAGNOSTICS: usize = 12;

/// Text in sections. Whatever comes from the user's file is made safe here.
#[derive(Default)]
pub struct Page(pub String);

impl Page {
    pub fn heading(&mut self, title: &str) -> &mut Page {
        let gap = if self.0.is_empty() { "" } else { "\n" };
        self.0 += &format!("{gap}{HEADING}{}{HEADING:#}\n", terminal_safe(title));
        self
    }

    pub fn line(&mut self, text: impl ToString) -> &mut Page {
        text.to_string().lines().for_each(|line| self.0 += &format!("{}\n", terminal_safe(line)));
        self
    }

    pub fn table(&mut self, table: &Table, rows: usize) -> &mut Page {
        if !table.is_empty() {
            self.0 += &format!("\n{}", table.to_text(rows));
        }
        self
    }

    fn remark(&mut self, severity: Severity, text: &str) {
        let style = match severity {
            Severity::Error => ALERT,
            Severity::Warning => CAUTION,
            Severity::Note => Style::new(),
        };
        self.0 += &format!(
            "{style}{}{style:#}: {}\n",
            tables::severity_name(severity).to_lowercase(),
            terminal_safe(text)
        );
    }
}

pub fn report(report: &Report) -> String {
    let mut page = Page::default();
    overview(&mut page, report);
    page.heading("Cost (modelled)").line(cost_line(report));
    page.table(&tables::operator_costs(Stage::Original.of(report)), ROWS);
    page.heading("Optimizer")
        .line(&report.compilation)
        .table(&tables::before_and_after(report), ROWS);
    page.table(&tables::contractions(report), ROWS);
    page.heading("Backends").table(&tables::backends(report), usize::MAX);
    page.heading("Memory (modelled)")
        .table(&tables::strategies(report), ROWS)
        .line("\n")
        .line(&report.pooling);
    if let Some(measurement) = &report.measurement {
        page.heading(&format!("Kernels (measured on {})", measurement.adapter));
        let peak = measurement.calibration.as_ref().map(|device| {
            let arithmetic = si(device.peak_flops_per_second, "FLOP/s");
            format!("Peak {arithmetic}, {}.", si(device.peak_bytes_per_second, "B/s"))
        });
        let time = measurement.graph_time_ns.map(duration);
        let remarks = peak
            .into_iter()
            .chain(conditions::method(measurement))
            .chain(time.map(|time| format!("The whole graph took {time}.")))
            .chain(measurement.cpu_check.as_ref().map(ToString::to_string))
            .chain(conditions::warnings(measurement));
        remarks.for_each(|remark| _ = page.line(remark));
        page.table(&tables::kernel_means(report), 2 * ROWS);
    }
    diagnostics(&mut page, &report.diagnostics);
    page.0
}

fn overview(page: &mut Page, report: &Report) {
    let facts = conditions::model_facts(report);
    page.heading(&format!("{} ({})", report.model.name, facts.join(", ")));
    for dimension in &report.dimensions {
        page.line(format!(
            "  {} = {}{}",
            dimension.name,
            dimension.value,
            if dimension.assumed { " (assumed)" } else { "" }
        ));
    }
    page.heading("Findings");
    for finding in &report.findings {
        page.remark(finding.severity, &format!("{} [{}]", finding.text, finding.size));
    }
}

fn cost_line(report: &Report) -> String {
    let cost = &report.cost;
    let mut text = format!(
        "{}{}, {} multiply-adds, {} parameters, {} live at the peak",
        if cost.partial { "At least " } else { "" },
        flops(cost.total_flops.total_flops as f64),
        count(cost.total_flops.multiply_adds),
        count(cost.parameters),
        bytes(cost.peak_live_bytes as f64),
    );
    text.extend(
        cost.formulas.multiply_adds.iter().map(|formula| format!("\nmultiply-adds = {formula}")),
    );
    if let (Some(time), Some(device)) = (cost.estimated_time_ns, &cost.device) {
        text += &format!("\nEstimated time on {device}: {}", duration(time as f64));
    }
    text
}

pub fn diagnostics(page: &mut Page, diagnostics: &[Diagnostic]) {
    page.heading("Diagnostics");
    for diagnostic in diagnostics.iter().take(MAX_DIAGNOSTICS) {
        let place =
            diagnostic.context.as_ref().map(|name| format!(" (at '{name}')")).unwrap_or_default();
        page.remark(
            diagnostic.severity,
            &format!("[{}] {}{place}", diagnostic.code, diagnostic.message),
        );
        diagnostic.hint.iter().for_each(|hint| _ = page.line(format!("  hint: {hint}")));
    }
    let number = |severity, noun| {
        plural(diagnostics.iter().filter(|d| d.severity == severity).count() as u64, noun)
    };
    let rest = if diagnostics.len() > MAX_DIAGNOSTICS {
        "; see them all with --table diagnostics"
    } else {
        ""
    };
    page.line(format!(
        "{}, {}, {}{rest}",
        number(Severity::Error, "error"),
        number(Severity::Warning, "warning"),
        number(Severity::Note, "note")
    ));
}

pub fn comparison(comparison: &Comparison) -> String {
    let mut page = Page::default();
    page.heading(&format!("{} → {}", comparison.before, comparison.after));
    page.table(&tables::changed_totals(comparison), usize::MAX);
    page.heading("Nodes").line(format!(
        "{} differ, {} are the same.",
        count(comparison.nodes.len() as u64),
        count(comparison.unchanged_nodes)
    ));
    page.table(&tables::changed_nodes(comparison), 4 * ROWS);
    page.0
}
