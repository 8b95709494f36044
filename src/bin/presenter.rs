//! The worker for work on reports alone: graph layout and comparison.

use std::cell::RefCell;

use tensorscope_view::graph::layout;
use tensorscope_web::protocol::{Answer, PresenterRequest, ReportAssembler, Slot};
use tensorscope_web::worker;

#[derive(Default)]
struct Presenter {
    current: ReportAssembler,
    baseline: ReportAssembler,
}

fn main() {
    let presenter = RefCell::new(Presenter::default());
    worker::serve(async move |request, _| Ok(presenter.borrow_mut().answer(request)));
}

impl Presenter {
    fn answer(&mut self, request: PresenterRequest) -> Answer {
        match request {
            PresenterRequest::Hold(slot, part) => {
                match slot {
                    Slot::Current => self.current.add(part),
                    Slot::Baseline => self.baseline.add(part),
                };
                Answer::Nothing
            }
            PresenterRequest::Compare => {
                let comparison =
                    tensorscope_core::compare(self.baseline.last(), self.current.last());
                Answer::Comparison(comparison)
            }
            PresenterRequest::Layout(request) => {
                Answer::Layout(layout(request.stage.of(self.current.last()), &request))
            }
        }
    }
}
