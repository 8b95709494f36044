//! Putting a report together from the stages.

use std::sync::Arc;

use tensorscope_backends::Selection;
use tensorscope_optimize::Pass;
use tensorscope_report::{FORMAT_VERSION, Report, Settings, record};

use super::Pipeline;
use super::inputs::{LaunchInputs, MemoryInputs, OwnInputs, RewriteInputs, TableInputs};
use crate::contractions::contractions;
use crate::sizes::{self, SizedGraph};
use crate::{Error, Measured, RELEASE, cost, diagnostics, findings};

impl Pipeline {
    /// `progress` hears each step as it starts, with the share of the work that is done.
    ///
    /// Each step lets go of its graphs before the next makes its own, so that a model too large to
    /// retain has only one rewritten copy in memory at a time.
    pub fn report(
        &self,
        settings: &Settings,
        measured: Option<&Measured>,
        progress: &mut dyn FnMut(&str, f64),
    ) -> Result<Report, Error> {
        let device = cost::device_rates(settings, measured)?;
        let selection = Selection::new(settings)?;
        let sizes = sizes::requested(settings);
        let mut report = record!(Report {
            format_version: FORMAT_VERSION,
            release: RELEASE.to_owned(),
            model: self.model.info(),
            settings: settings.clone(),
            kernels: measured.map(|measured| measured.kernels.clone()).unwrap_or_default(),
            measurement: measured.map(|measured| measured.measurement.clone()),
        });

        progress("Inferring shapes", 0.0);
        let sized = self.sized(&sizes)?;
        // Held to the end, because several stages read them.
        let _symbolic = self.symbolic(&sized);
        let _bound = self.bound_inference(&sizes);
        let max_elements = settings.optimization.max_intermediate_elements;
        report.dimensions.clone_from(&sized.dimensions);
        report.contractions = contractions(self.graph(), &sized.inference.typing, max_elements);

        progress("Planning kernels and memory", 0.1);
        let fusion = Pass::Fusion.is_enabled(&settings.optimization);
        let launches_before =
            self.launches_as_given(&LaunchInputs { sizes: sizes.clone(), fusion })?;
        let launches_after = self.add_plan(&mut report, &selection, measured)?;

        progress("Checking backends", 0.45);
        self.add_tables(&mut report, &selection, &sized)?;

        progress("Optimizing", 0.75);
        let given = self.described(&sizes)?;
        let export = self.described_export(&RewriteInputs::for_export(settings))?;
        let export = Arc::unwrap_or_clone(export);
        report.compilation = export.stats;
        report.compilation.launches_before = launches_before;
        report.compilation.launches_after = launches_after;
        report.diagnostics.extend(export.warnings);
        report.optimized_cost = export.description.costs.on_device(device.as_ref());
        report.optimized_tensors = export.description.outline.tensors;
        report.optimized_graph = export.description.outline.graph;

        let given = Arc::unwrap_or_clone(given);
        report.cost = given.costs.on_device(device.as_ref());
        report.tensors = given.outline.tensors;
        report.graph = given.outline.graph;

        self.conclude(&mut report, &sized);
        Ok(report)
    }

    /// Adds all that follows from our own kernels, and gives the number of launches.
    fn add_plan(
        &self,
        report: &mut Report,
        selection: &Selection,
        measured: Option<&Measured>,
    ) -> Result<Option<u64>, Error> {
        let plan = RewriteInputs::for_kernels(&report.settings);
        // Held until both stages that read it are done.
        let _planned = self.planned(&plan)?;
        let footprint = self.footprint(&MemoryInputs::new(&report.settings, measured))?;
        let footprint = Arc::unwrap_or_clone(footprint);
        report.pooling = footprint.pooling;
        report.memory = footprint.memory;

        let inputs = OwnInputs { plan, backends: report.settings.backends.clone() };
        let own = Arc::unwrap_or_clone(self.own_check(&inputs, selection)?);
        report.backends = own.summaries;
        report.planned_kernels = own.kernels;
        Ok(own.launches)
    }

    fn add_tables(
        &self,
        report: &mut Report,
        selection: &Selection,
        sized: &SizedGraph,
    ) -> Result<(), Error> {
        let check = self.table_check(&TableInputs::new(&report.settings), selection)?;
        let check = Arc::unwrap_or_clone(check);
        report.backends.extend(check.summaries);
        report.diagnostics = selection.conclude(
            self.graph(),
            &sized.inference,
            &mut report.backends,
            check.unbound_failure.as_deref(),
        );
        Ok(())
    }

    fn conclude(&self, report: &mut Report, sized: &SizedGraph) {
        let remarks = diagnostics::about_the_graph(&self.model, sized, report);
        report.diagnostics.splice(0..0, remarks);
        report.diagnostics.sort_by_key(|diagnostic| diagnostic.severity);
        for diagnostic in &mut report.diagnostics {
            let node = diagnostic.node.and_then(|node| report.graph.nodes.get(node as usize));
            diagnostic.context = node.map(|node| node.name.clone());
        }
        report.findings = findings::findings(report);
    }
}
