//! The last few reports, kept in this browser as links.

use leptos::prelude::*;
use serde::{Deserialize, Serialize};
use tensorscope_report::units;
use tensorscope_web::protocol::{Answer, EngineRequest, Viewpoint};

use super::{App, Task};
use crate::browser::storage;

const KEPT: usize = 8;
/// A larger graph's link would not fit in the browser's storage.
const MAX_NODES: usize = 100_000;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Recent {
    pub name: String,
    pub nodes: u32,
    /// Its headline figures, in words.
    pub summary: String,
    /// Milliseconds since 1970.
    pub time: f64,
    /// The link's fragment.
    pub link: String,
}

pub(super) fn stored() -> Vec<Recent> {
    storage::RECENT.read().unwrap_or_default()
}

impl App {
    pub fn clear_recent(self) {
        storage::RECENT.remove();
        self.recent.set(Vec::new());
    }

    /// Stores the report on screen, unless a newer one is on its way.
    pub(super) fn remember(self) {
        self.start(Task::Remember, async move {
            let is_last = !self.tasks.read_untracked().contains(&Task::Analyze);
            let report = self.report.get_untracked().filter(|it| it.graph.nodes.len() <= MAX_NODES);
            let Some(report) = report.filter(|_| is_last) else { return Ok(()) };
            if let Answer::Link(link) =
                self.ask(EngineRequest::Link(Viewpoint::default())).await?.answer
            {
                let nodes = units::plural(report.cost.num_nodes, "node");
                let measured = if report.measurement.is_some() { ", measured" } else { "" };
                self.store(Recent {
                    name: report.model.name.clone(),
                    nodes: report.graph.nodes.len() as u32,
                    summary: format!("{nodes}{measured}"),
                    time: js_sys::Date::now(),
                    link,
                });
            }
            Ok(())
        });
    }

    fn store(self, newest: Recent) {
        // Read again, because another tab may have added to the list.
        let mut all = stored();
        all.retain(|old| (&old.name, old.nodes) != (&newest.name, newest.nodes));
        all.insert(0, newest);
        all.truncate(KEPT);
        while !all.is_empty() && !storage::RECENT.write(&all) {
            all.pop();
        }
        self.recent.set(stored());
    }
}
