//! The worker: everything slow happens here, off the page's thread.

mod engine;
mod export;
mod files;
mod gpu;
mod open;
mod outbox;
mod presenter;

use std::cell::{Cell, RefCell};
use std::panic;
use std::rc::Rc;

use tensorscope_web::protocol::{self, Answer, Envelope, Request};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::spawn_local;
use web_sys::MessageEvent;

use engine::Engine;
use outbox::Outbox;
use presenter::Presenter;

/// Any error of the engine's crates. Only its message reaches the page.
type Fault = Box<dyn std::error::Error>;

#[derive(Default)]
struct Worker {
    /// Taken while a request uses it. The page sends the engine one request at a time.
    engine: Cell<Option<Engine>>,
    presenter: RefCell<Presenter>,
    stop_measuring: Cell<bool>,
}

fn main() {
    panic::set_hook(Box::new(|panic| Outbox::UNPROMPTED.crashed(panic.to_string())));
    let worker = Rc::new(Worker::default());
    let receive = Closure::<dyn Fn(MessageEvent)>::new(move |event: MessageEvent| {
        let worker = worker.clone();
        match protocol::decode::<Envelope<Request>>(event.data()) {
            Ok(Envelope { call, body }) => spawn_local(async move {
                let outbox = Outbox::for_call(call);
                outbox.done(worker.answer(body, outbox).await);
            }),
            Err(error) => Outbox::UNPROMPTED.crashed(error.to_string()),
        }
    });
    outbox::scope().set_onmessage(Some(receive.into_js_value().unchecked_ref()));
    Outbox::UNPROMPTED.ready();
}

impl Worker {
    async fn answer(&self, request: Request, outbox: Outbox) -> Result<Answer, Fault> {
        let request = match self.presenter.borrow_mut().answer(request) {
            Ok(answer) => return Ok(answer),
            Err(request) => *request,
        };
        match request {
            Request::Open(subject) => {
                let mut engine = Engine::open(subject, outbox)?;
                engine.analyze(engine.settings.clone(), outbox)?;
                let answer = engine.introduction();
                self.engine.set(Some(engine));
                Ok(answer)
            }
            Request::Restore(subject) => {
                self.engine.set(Some(Engine::open(subject, outbox)?));
                Ok(Answer::Nothing)
            }
            Request::ReadTables(given) => files::tables(&given),
            Request::StopMeasuring => {
                self.stop_measuring.set(true);
                Ok(Answer::Nothing)
            }
            request => {
                let mut engine = self.engine.take().ok_or("no model is open")?;
                self.stop_measuring.set(false);
                let answer = engine.answer(request, outbox, &self.stop_measuring).await;
                self.engine.set(Some(engine));
                answer
            }
        }
    }
}
