//! `tensorscope diff`.

use tensorscope_core::Model;
use tensorscope_report::Report;

use super::analyze::report_of;
use crate::args::Diff;
use crate::failure::Failure;
use crate::{input, render, stdout};

pub fn diff(args: &Diff) -> Result<(), Failure> {
    let ((before, _), (after, _)) = (input::open(&args.before)?, input::open(&args.after)?);
    let comparison =
        tensorscope_core::compare(&report(args, &before, &after)?, &report(args, &after, &before)?);
    if args.json {
        stdout::print_json(&comparison)
    } else if args.markdown {
        stdout::print(|out| {
            out.write_all(tensorscope_view::comparison_markdown(&comparison).as_bytes())
        })
    } else {
        stdout::print_styled(&render::comparison(&comparison))
    }
}

/// A dimension that only `other` has is not held against `model`: its export may have fixed it.
fn report(args: &Diff, model: &Model, other: &Model) -> Result<Report, Failure> {
    let has = |model: &Model, name: &str| {
        tensorscope_ops::input_symbols(&model.graph).iter().any(|symbol| symbol.name == name)
    };
    let mut settings = args.options.over(&model.stored.settings)?;
    settings.dims.retain(|name, _| has(model, name) || !has(other, name));
    report_of(model, &settings, model.stored.measured.as_ref())
}
