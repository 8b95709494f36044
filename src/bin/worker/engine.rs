//! The open model, and the requests about it.

use std::cell::Cell;

use tensorscope_core::{self as core, Measured, Pipeline};
use tensorscope_report::{Report, Settings};
use tensorscope_web::protocol::{Answer, Request, Subject};

use crate::outbox::Outbox;
use crate::{Fault, export, gpu, open};

pub struct Engine {
    pub pipeline: Pipeline,
    /// Those of the report that the page has.
    pub settings: Settings,
    pub measured: Option<Measured>,
    notice: Option<String>,
}

impl Engine {
    pub fn open(subject: Subject, outbox: Outbox) -> Result<Engine, Fault> {
        outbox.progress("Reading the graph", None);
        let (model, notice) = open::model(&subject.source)?;
        let settings = subject.settings.unwrap_or_else(|| model.stored.settings.clone());
        let measured = subject.measured.or_else(|| model.stored.measured.clone());
        Ok(Engine { pipeline: Pipeline::new(model), settings, measured, notice })
    }

    /// The answer to opening it.
    pub fn introduction(&self) -> Answer {
        let other_release = self.pipeline.model().stored.other_release().map(|made_by| {
            format!(
                "This report was made by Tensorscope {made_by}, and this is {}. Its static reports \
                 have been computed again and may differ. Its measurements are as they were taken.",
                core::RELEASE
            )
        });
        Answer::Opened {
            viewpoint: serde_json::from_value(self.pipeline.model().stored.view.clone()).ok(),
            notices: other_release.into_iter().chain(self.notice.clone()).collect(),
        }
    }

    /// Sends the page a report. If there can be none, the settings stay as they were.
    pub fn analyze(&mut self, settings: Settings, outbox: Outbox) -> Result<(), Fault> {
        outbox.report(self.report_under(&settings, outbox)?);
        self.settings = settings;
        Ok(())
    }

    pub fn report_under(&self, settings: &Settings, outbox: Outbox) -> Result<Report, Fault> {
        let mut progress = |stage: &str, share| outbox.progress(stage, Some(share));
        Ok(self.pipeline.report(settings, self.measured.as_ref(), &mut progress)?)
    }

    pub async fn answer(
        &mut self,
        request: Request,
        outbox: Outbox,
        stop_measuring: &Cell<bool>,
    ) -> Result<Answer, Fault> {
        let Engine { pipeline, settings, measured, .. } = &*self;
        Ok(match request {
            Request::Analyze(settings) => {
                self.analyze(settings, outbox)?;
                Answer::Nothing
            }
            Request::Sweep { dimension, values } => {
                Answer::Sweep(pipeline.sweep(settings, measured.as_ref(), &dimension, &values)?)
            }
            Request::Verify => {
                outbox.progress("Running the graph before and after", None);
                Answer::Verification(pipeline.verify(settings)?)
            }
            Request::Link(viewpoint) => {
                let view = serde_json::to_value(viewpoint)?;
                Answer::Link(core::link_fragment(
                    pipeline.model(),
                    settings,
                    measured.as_ref(),
                    view,
                )?)
            }
            Request::Export(what) => Answer::Files(export::files(self, what, outbox)?),
            Request::Measure(run) => gpu::measure(self, run, outbox, stop_measuring).await?,
            Request::CheckAgainstCpu(run) => gpu::check(self, run, outbox).await?,
            _ => return Err("that request is not the engine's".into()),
        })
    }
}
