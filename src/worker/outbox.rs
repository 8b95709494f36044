//! Messages to the page.

use tensorscope_report::Report;
use wasm_bindgen::JsCast;
use web_sys::DedicatedWorkerGlobalScope;

use super::Fault;
use crate::protocol::{self, Answer, Envelope, Progress, ReportPart, Response};

pub(super) fn scope() -> DedicatedWorkerGlobalScope {
    js_sys::global().unchecked_into()
}

/// Where the responses to one call go.
#[derive(Clone, Copy)]
pub struct Outbox {
    call: u32,
}

impl Outbox {
    /// For messages that answer no call. The page numbers its calls from 1.
    pub(super) const UNPROMPTED: Outbox = Outbox { call: 0 };

    pub(super) fn for_call(call: u32) -> Outbox {
        Outbox { call }
    }

    pub(super) fn ready(self) {
        self.send(Response::Ready);
    }

    pub fn progress(self, stage: &str, share: Option<f64>) {
        self.send(Response::Progress(Progress { stage: stage.to_owned(), share }));
    }

    /// `previous` is the last report that this worker sent, or an empty one.
    pub fn report(self, report: &mut Report, previous: &Report) {
        ReportPart::split(report, previous, &mut |part| self.send(Response::Part(part)));
    }

    pub(super) fn done(self, result: Result<Answer, Fault>) {
        self.send(Response::Done(result.map_err(|fault| as_sentence(&fault.to_string()))));
    }

    pub(super) fn crashed(self, cause: String) {
        self.send(Response::Crashed(cause));
    }

    fn send(self, body: Response) {
        let message = protocol::encode(&Envelope { call: self.call, body }).map_err(Into::into);
        if let Err(error) = message.and_then(|message| scope().post_message(&message)) {
            // The page would wait for ever, so let it see an `error` event.
            wasm_bindgen::throw_val(error);
        }
    }
}

/// The engine's errors are clauses, for a command line to put after `error:`.
fn as_sentence(clause: &str) -> String {
    let starts_with_word =
        clause.split(' ').next().is_some_and(|it| it.chars().all(char::is_alphabetic));
    let mut sentence = clause.to_owned();
    if let Some(first) = sentence.get_mut(..1).filter(|_| starts_with_word) {
        first.make_ascii_uppercase();
    }
    if !sentence.ends_with(['.', '?']) {
        sentence.push('.');
    }
    sentence
}
