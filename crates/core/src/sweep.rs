//! How the totals change with one dimension.

use tensorscope_report::{Settings, SweepPoint, record};

use crate::analysis::device_rates;
use crate::{Error, Measured, Model, cost, sizes};

/// Of the graph as given. A value at which the graph's sizes do not fit together has no point.
pub fn sweep(
    model: &Model,
    settings: &Settings,
    measured: Option<&Measured>,
    dimension: &str,
    values: &[u64],
) -> Result<Vec<SweepPoint>, Error> {
    let device = device_rates(settings, measured)?;
    let mut settings = settings.clone();
    let varied = sizes::unpinned(&model.graph, sizes::given(&model.graph, &settings)?);
    (settings.dims, settings.shapes) = (varied.dims, varied.shapes);
    let mut points = Vec::with_capacity(values.len());
    for &value in values {
        settings.dims.insert(dimension.to_owned(), value);
        let sized = match sizes::definite(&model.graph, &settings) {
            Err(Error::Graph(_)) => continue,
            sized => sized?,
        };
        let cost = cost::summarize(&model.graph, &sized.inference, &[], device.as_ref());
        points.push(record!(SweepPoint {
            value,
            total_flops: cost.total_flops.total_flops,
            peak_live_bytes: cost.peak_live_bytes,
            estimated_time_ns: cost.estimated_time_ns,
            partial: cost.partial,
        }));
    }
    Ok(points)
}
