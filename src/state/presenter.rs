//! Work that needs only reports, which runs in the presenter worker.

use std::cell::RefCell;
use std::mem;
use std::sync::{Arc, Weak};

use futures_util::lock::Mutex;
use leptos::prelude::*;
use leptos::task::spawn_local;
use tensorscope_report::Report;
use tensorscope_web::protocol::{Answer, PresenterRequest, ReportPart, Slot};

use super::App;
use crate::browser::worker::{Failure, WorkerClient};

/// The generation of the worker that was given a slot's report, and the report.
type Held = (u32, Weak<Report>);

pub(super) struct Presenter {
    worker: WorkerClient<PresenterRequest>,
    held: RefCell<[Held; 2]>,
    /// The slots are shared, so requests take turns.
    turn: Mutex<()>,
}

impl Presenter {
    pub(super) fn new() -> Presenter {
        let worker = WorkerClient::new(|_| ());
        Presenter { worker, held: RefCell::default(), turn: Mutex::default() }
    }

    async fn hold(&self, slot: Slot, report: &Arc<Report>) -> Result<(), Failure> {
        let generation = self.worker.generation();
        // Taken, so that nothing is assumed of the slot if sending fails.
        let (holder, held) = mem::take(&mut self.held.borrow_mut()[slot as usize]);
        let previous = held.upgrade().filter(|_| holder == generation).unwrap_or_default();
        if !Arc::ptr_eq(&previous, report) {
            let mut parts = Vec::new();
            ReportPart::split(&mut Report::clone(report), &previous, &mut |part| parts.push(part));
            for part in parts {
                self.worker.call(PresenterRequest::Hold(slot, part)).await?;
            }
        }
        self.held.borrow_mut()[slot as usize] = (generation, Arc::downgrade(report));
        Ok(())
    }
}

impl App {
    /// Asks the presenter about the current report. Gives `None` if the report changed meanwhile,
    /// or if the request failed, which the page then says.
    pub async fn present(self, request: PresenterRequest) -> Option<Answer> {
        let presenter = self.presenter.get_value();
        let report = self.report.get_untracked()?;
        let _turn = presenter.turn.lock().await;
        match self.present_in_turn(&presenter, &report, request).await {
            Ok(answer) => self.is_current(&report).then_some(answer),
            Err(Failure::Cancelled) => None,
            Err(failure) => {
                self.error.set(Some(failure.to_string()));
                None
            }
        }
    }

    async fn present_in_turn(
        self,
        presenter: &Presenter,
        report: &Arc<Report>,
        request: PresenterRequest,
    ) -> Result<Answer, Failure> {
        if !self.is_current(report) {
            return Err(Failure::Cancelled);
        }
        presenter.hold(Slot::Current, report).await?;
        if let (PresenterRequest::Compare, Some(baseline)) =
            (&request, self.baseline.get_untracked())
        {
            presenter.hold(Slot::Baseline, &baseline).await?;
        }
        Ok(presenter.worker.call(request).await?.answer)
    }

    /// Ends any work on the previous model, so that the new one does not wait for it.
    pub(super) fn abandon_presenting(self) {
        let presenter = self.presenter.get_value();
        if presenter.turn.try_lock().is_none() {
            presenter.worker.stop();
        }
    }

    fn is_current(self, report: &Arc<Report>) -> bool {
        self.report.read_untracked().as_ref().is_some_and(|current| Arc::ptr_eq(current, report))
    }

    pub(super) fn follow_baseline(self) {
        Effect::new(move || {
            self.report.track();
            if self.baseline.read().is_none() {
                return self.comparison.set(None);
            }
            spawn_local(async move {
                if let Some(Answer::Comparison(comparison)) =
                    self.present(PresenterRequest::Compare).await
                    && self.baseline.read_untracked().is_some()
                {
                    self.comparison.set(Some(Arc::new(comparison)));
                }
            });
        });
    }
}
