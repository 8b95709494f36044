//! What the workers have in common: answering the page, and reading and writing its files.

pub mod files;
pub mod open;
mod outbox;

use std::panic;
use std::rc::Rc;

use serde::de::DeserializeOwned;
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::spawn_local;
use web_sys::MessageEvent;

pub use outbox::Outbox;

use crate::protocol::{self, Answer, Envelope};

/// Any error of the engine's crates. Only its message reaches the page.
pub type Fault = Box<dyn std::error::Error>;

/// Answers the page's requests for as long as the worker lives.
pub fn serve<R: DeserializeOwned + 'static>(
    answer: impl AsyncFn(R, Outbox) -> Result<Answer, Fault> + 'static,
) {
    panic::set_hook(Box::new(|panic| Outbox::UNPROMPTED.crashed(panic.to_string())));
    let answer = Rc::new(answer);
    let receive = Closure::<dyn Fn(MessageEvent)>::new(move |event: MessageEvent| {
        let answer = answer.clone();
        match protocol::decode::<Envelope<R>>(event.data()) {
            Ok(Envelope { call, body }) => spawn_local(async move {
                let outbox = Outbox::for_call(call);
                outbox.done(answer(body, outbox).await);
            }),
            Err(error) => Outbox::UNPROMPTED.crashed(error.to_string()),
        }
    });
    outbox::scope().set_onmessage(Some(receive.into_js_value().unchecked_ref()));
    Outbox::UNPROMPTED.ready();
}
