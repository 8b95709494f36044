//! Every message between the page and a worker.
//!
//! The page runs two copies of the worker. The *engine* holds the model. The *presenter* holds
//! only reports, and lays them out and compares them, so that neither job delays an analysis.

mod parts;
mod subject;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_wasm_bindgen::{Error, Serializer};
use tensorscope_report::{Comparison, CpuCheck, Settings, SweepPoint, Verification};
use tensorscope_view::graph::{Layout, LayoutRequest};
use wasm_bindgen::JsValue;

pub use parts::ReportPart;
pub use subject::{NamedFile, Source, Subject};

/// A request or a response, with the number of the call that it belongs to.
#[derive(Serialize, Deserialize)]
pub struct Envelope<T> {
    pub call: u32,
    pub body: T,
}

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Engine: answers with a report. If it fails, the engine keeps the model that it had.
    Open(Subject),
    /// Engine: gives a new worker the model that is on screen.
    Restore(Subject),
    /// Engine: small JSON files, which may be backend tables.
    ReadTables(Vec<NamedFile>),
    /// Engine: answers with a report.
    Analyze(Settings),
    /// Engine.
    Sweep { dimension: String, values: Vec<u64> },
    /// Engine.
    Verify,
    /// Engine: answers with a report, and with the tuning to pass next time.
    Measure(GpuRun),
    /// Engine: makes the `Measure` in progress answer with what it has.
    StopMeasuring,
    /// Engine.
    CheckAgainstCpu(GpuRun),
    /// Engine.
    Link(Viewpoint),
    /// Engine.
    Export(Export),
    /// Presenter: the next piece of a report to hold.
    Hold(Slot, ReportPart),
    /// Presenter: the baseline against the current report.
    Compare,
    /// Presenter.
    Layout(LayoutRequest),
    /// Presenter: the optimizer's rules.
    Rules,
}

#[derive(Serialize, Deserialize)]
pub struct GpuRun {
    pub budget_seconds: u32,
    /// Array files. Inputs that they lack are seeded.
    pub inputs: Vec<NamedFile>,
    /// What earlier runs learned, for each adapter.
    pub tuning: Option<String>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Export {
    Json,
    Markdown,
    Trace,
    OptimizedModel,
}

/// What the sender of a link was looking at. Its JSON keys are part of the link format.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Viewpoint {
    pub tab: String,
    pub selection: Vec<u32>,
}

/// Which of the presenter's two reports is meant.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Slot {
    Current,
    Baseline,
}

#[derive(Serialize, Deserialize)]
pub enum Response {
    /// The worker's first message.
    Ready,
    Progress(Progress),
    /// The next piece of the report that comes with the answer.
    Part(ReportPart),
    /// The last message of a call: its answer, or the cause of its failure.
    Done(Result<Answer, String>),
    /// The worker panicked and must be replaced.
    Crashed(String),
}

#[derive(Serialize, Deserialize)]
pub enum Answer {
    Nothing,
    Opened {
        viewpoint: Option<Viewpoint>,
        notices: Vec<String>,
    },
    Tables {
        texts: Vec<String>,
        /// Whether each has the keys of a backend table.
        are_recognized: bool,
    },
    Tuning(String),
    CpuCheck(CpuCheck),
    /// The fragment of a report link.
    Link(String),
    Files(Vec<NamedFile>),
    Sweep(Vec<SweepPoint>),
    Verification(Verification),
    Comparison(Comparison),
    Layout(Layout),
    Rules(Vec<RuleInfo>),
}

/// A rewrite rule that can be switched off by its name.
#[derive(Clone, Serialize, Deserialize)]
pub struct RuleInfo {
    pub name: String,
    pub summary: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    pub stage: String,
    /// From 0 to 1, where it is known.
    pub share: Option<f64>,
}

/// 64-bit integers become `BigInt`s, because FLOP counts pass 2^53.
pub fn encode(message: &impl Serialize) -> Result<JsValue, Error> {
    message.serialize(&Serializer::new().serialize_large_number_types_as_bigints(true))
}

pub fn decode<T: DeserializeOwned>(message: JsValue) -> Result<T, Error> {
    serde_wasm_bindgen::from_value(message)
}
