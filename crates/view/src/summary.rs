//! Summaries in Markdown, sized for a pull request.

use tensorscope_report::{Comparison, Report, units};

use crate::table::{Cell, Format};
use crate::{Stage, Table, conditions, tables, text};

const ROWS: usize = 10;

/// The findings and totals, with the larger tables folded away.
pub fn markdown(report: &Report) -> String {
    let mut page = format!("## Tensorscope: {}\n\n", text::markdown(&report.model.name));
    page += &format!("{}\n\n", text::markdown(&context(report)));
    for finding in report.findings.iter().take(ROWS) {
        let severity = tables::severity_name(finding.severity);
        let size =
            if finding.size.is_empty() { String::new() } else { format!("{}, ", finding.size) };
        let line = format!("{} ({size}{})", finding.text, tables::basis_name(finding.measured));
        page += &format!("- **{severity}:** {}\n", text::markdown(&line));
    }
    page += &format!("\n{}", tables::before_and_after(report).to_markdown(ROWS));
    let nodes = tables::node_costs(Stage::Original.of(report));
    page += &folded(nodes.only(&["Node", "Operator", "Output", "FLOPs", "Share", "Traffic"]), ROWS);
    let placement = ["Backend", "Verdict", "FLOPs placed", "Partitions", "Fused", "Missed"];
    page += &folded(tables::backends(report).only(&placement), usize::MAX);
    page += &folded(tables::refusals(report, None), ROWS);
    page += &folded(tables::strategies(report), ROWS);
    page += &folded(tables::violations(report), ROWS);
    page + &folded(tables::kernel_means(report), ROWS)
}

pub fn comparison_markdown(comparison: &Comparison) -> String {
    let title = text::markdown(&format!("{} → {}", comparison.before, comparison.after));
    let totals = tables::changed_totals(comparison).to_markdown(usize::MAX);
    let nodes = folded(tables::changed_nodes(comparison), 5 * ROWS);
    format!("## Tensorscope: {title}\n\n{totals}{nodes}")
}

/// What the figures were computed under.
fn context(report: &Report) -> String {
    let cost = &report.cost;
    let multiply_adds = Cell::bounded(cost.total_flops.multiply_adds, cost.partial);
    let mut sentences = vec![format!(
        "{} ({}) and {} multiply-adds",
        units::plural(cost.parameters, "parameter"),
        units::bytes(cost.parameter_bytes as f64),
        multiply_adds.show(Format::Count),
    )];
    let dimensions = report.dimensions.iter().map(|dimension| {
        let assumed = if dimension.assumed { " (assumed)" } else { "" };
        format!("{} = {}{assumed}", dimension.name, dimension.value)
    });
    if !report.dimensions.is_empty() {
        sentences.push(format!("Computed at {}", dimensions.collect::<Vec<_>>().join(", ")));
    }
    sentences.extend(cost.device.iter().map(|device| format!("Times are estimated for {device}")));
    let measurement = report.measurement.as_ref();
    sentences.extend(measurement.map(|it| format!("Kernels were measured on {}", it.adapter.name)));
    let warnings = measurement.into_iter().flat_map(conditions::warnings);
    let first = sentences.join(". ") + ". Figures are modelled unless they say measured.";
    warnings.fold(first, |text, warning| format!("{text} {warning}"))
}

fn folded(table: Table, limit: usize) -> String {
    if table.is_empty() {
        return String::new();
    }
    let (title, rows) = (table.title, table.to_markdown(limit));
    format!("\n<details><summary>{title}</summary>\n\n{rows}\n</details>\n")
}

#[cfg(test)]
mod tests {
    use crate::fixture;

    #[test]
    fn a_summary_says_what_was_assumed_and_measured() {
        let page = super::markdown(&fixture::report());
        assert!(page.contains("batch = 1 (assumed)"), "{page}");
        assert!(
            page.contains("measured on Simulator") && page.contains("A software adapter"),
            "{page}"
        );
        assert!(page.contains("| Nodes | 3 | 2 | −33.3% |"), "{page}");
        assert!(!page.contains("<img src=x>"), "{page}");
    }
}
