//! Calls to a worker, which starts on first use and again after a cancel or a crash.

use std::cell::RefCell;
use std::collections::HashMap;
use std::marker::PhantomData;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use futures_channel::oneshot;
use tensorscope_report::Report;
use tensorscope_web::protocol::{
    self, Answer, Envelope, Progress, ReportAssembler, Request, Response,
};
use wasm_bindgen::prelude::*;
use web_sys::{ErrorEvent, Event, MessageEvent, Worker, WorkerOptions, WorkerType};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Failure {
    #[error("Cancelled.")]
    Cancelled,
    /// The worker could not do what was asked, for this reason.
    #[error("{0}")]
    Refused(String),
    #[error("The worker crashed, and a new one takes over. The cause: {0}")]
    Crashed(String),
    #[error(
        "The part of Tensorscope that does this could not be loaded. If the connection was lost, \
         try again once it is back. Otherwise the site may have been updated: reload the page."
    )]
    NotLoaded,
}

pub struct Reply {
    pub answer: Answer,
    pub report: Option<Arc<Report>>,
}

struct Call {
    reply: oneshot::Sender<Result<Reply, Failure>>,
    report: Option<Arc<Report>>,
}

struct Instance {
    worker: Worker,
    /// Requests held back until the worker listens; `None` once it does.
    unsent: Option<Vec<JsValue>>,
    /// A worker sends each report as its differences from the one that it sent before.
    reports: ReportAssembler,
    _on_message: Closure<dyn Fn(MessageEvent)>,
    _on_error: Closure<dyn Fn(Event)>,
}

impl Drop for Instance {
    fn drop(&mut self) {
        self.worker.set_onmessage(None);
        self.worker.set_onerror(None);
        self.worker.terminate();
    }
}

#[derive(Default)]
struct Line {
    instance: Option<Instance>,
    calls: HashMap<u32, Call>,
    last_call: u32,
    generation: u32,
}

/// The part of a [`WorkerClient`] that does not depend on its type of request.
struct Shared {
    name: &'static str,
    line: RefCell<Line>,
    on_progress: Box<dyn Fn(Progress)>,
}

/// The worker that answers requests of type `R`.
pub struct WorkerClient<R> {
    shared: Rc<Shared>,
    requests: PhantomData<R>,
}

impl<R: Request> WorkerClient<R> {
    pub fn new(on_progress: impl Fn(Progress) + 'static) -> Self {
        let on_progress = Box::new(on_progress);
        let shared = Shared { name: R::WORKER, line: RefCell::default(), on_progress };
        WorkerClient { shared: Rc::new(shared), requests: PhantomData }
    }

    /// Changes whenever the worker is replaced, and so has forgotten what it held.
    pub fn generation(&self) -> u32 {
        self.shared.line.borrow().generation
    }

    /// Whether the worker has been loaded, and has not been ended since.
    pub fn is_ready(&self) -> bool {
        self.shared.is_ready()
    }

    /// Whether a call is waiting for its answer.
    pub fn is_busy(&self) -> bool {
        !self.shared.line.borrow().calls.is_empty()
    }

    /// Starts the worker ahead of the first call.
    pub fn start(&self) -> Result<(), Failure> {
        self.shared.start()
    }

    pub async fn call(&self, request: R) -> Result<Reply, Failure> {
        self.start()?;
        let (reply, replied) = oneshot::channel();
        self.send(request, reply)?;
        replied.await.unwrap_or(Err(Failure::Cancelled))
    }

    /// Sends a request whose answer does not matter.
    pub fn tell(&self, request: R) {
        let _ = self.send(request, oneshot::channel().0);
    }

    /// Ends the worker, the only way to interrupt it. Calls in progress fail as cancelled.
    pub fn stop(&self) {
        self.shared.stop(Failure::Cancelled);
    }

    fn send(&self, body: R, reply: oneshot::Sender<Result<Reply, Failure>>) -> Result<(), Failure> {
        let mut line = self.shared.line.borrow_mut();
        line.last_call += 1;
        let number = line.last_call;
        let message = protocol::encode(&Envelope { call: number, body })
            .map_err(|error| Failure::Refused(error.to_string()))?;
        match line.instance.as_mut().ok_or(Failure::NotLoaded)? {
            Instance { unsent: Some(unsent), .. } => unsent.push(message),
            Instance { worker, .. } => {
                worker.post_message(&message).map_err(|_| Failure::NotLoaded)?
            }
        }
        line.calls.insert(number, Call { reply, report: None });
        Ok(())
    }
}

impl Shared {
    fn is_ready(&self) -> bool {
        self.line.borrow().instance.as_ref().is_some_and(|instance| instance.unsent.is_none())
    }

    fn stop(&self, why: Failure) {
        let mut line = self.line.borrow_mut();
        line.instance = None;
        line.generation += 1;
        for (_, call) in line.calls.drain() {
            let _ = call.reply.send(Err(why.clone()));
        }
    }

    fn start(self: &Rc<Self>) -> Result<(), Failure> {
        let mut line = self.line.borrow_mut();
        if line.instance.is_some() {
            return Ok(());
        }
        let options = WorkerOptions::new();
        options.set_type(WorkerType::Module);
        // The script loads the module of this name.
        options.set_name(self.name);
        let worker = super::asset_address("start-worker.js")
            .and_then(|address| Worker::new_with_options(&address, &options).ok())
            .ok_or(Failure::NotLoaded)?;
        let on_message = listener(Rc::downgrade(self), Shared::receive);
        let on_error = listener(Rc::downgrade(self), Shared::fail);
        worker.set_onmessage(Some(on_message.as_ref().unchecked_ref()));
        worker.set_onerror(Some(on_error.as_ref().unchecked_ref()));
        line.instance = Some(Instance {
            worker,
            unsent: Some(Vec::new()),
            reports: ReportAssembler::default(),
            _on_message: on_message,
            _on_error: on_error,
        });
        Ok(())
    }

    fn receive(&self, event: MessageEvent) {
        let Envelope { call, body } = match protocol::decode(event.data()) {
            Ok(envelope) => envelope,
            Err(error) => return self.stop(Failure::Crashed(error.to_string())),
        };
        match body {
            Response::Ready => self.flush(),
            Response::Progress(progress) => (self.on_progress)(progress),
            Response::Part(part) => {
                let mut line = self.line.borrow_mut();
                if let Some(instance) = &mut line.instance
                    && let Some(report) = instance.reports.add(part)
                    && let Some(call) = line.calls.get_mut(&call)
                {
                    call.report = Some(report);
                }
            }
            Response::Done(result) => {
                let finished = self.line.borrow_mut().calls.remove(&call);
                if let Some(Call { reply, report }) = finished {
                    let result = result.map(|answer| Reply { answer, report });
                    let _ = reply.send(result.map_err(Failure::Refused));
                }
            }
            Response::Crashed(cause) => self.stop(Failure::Crashed(cause)),
        }
    }

    fn flush(&self) {
        if let Some(instance) = &mut self.line.borrow_mut().instance {
            for message in instance.unsent.take().unwrap_or_default() {
                let _ = instance.worker.post_message(&message);
            }
        }
    }

    fn fail(&self, event: Event) {
        match event.dyn_ref::<ErrorEvent>() {
            Some(error) if self.is_ready() => self.stop(Failure::Crashed(error.message())),
            _ => {
                // A lost connection is no fault of the page's, to be logged as uncaught.
                event.prevent_default();
                self.stop(Failure::NotLoaded);
            }
        }
    }
}

fn listener<E: wasm_bindgen::convert::FromWasmAbi + 'static>(
    shared: Weak<Shared>,
    handle: fn(&Shared, E),
) -> Closure<dyn Fn(E)> {
    Closure::new(move |event| {
        if let Some(shared) = shared.upgrade() {
            handle(&shared, event);
        }
    })
}
