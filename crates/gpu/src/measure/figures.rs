//! From what was counted and timed to the figures of a report, and the advice that follows.

use tensorscope_report::{Bound, DeviceRates, KernelOccupancyStats, Limiter, LiveGroups, units};

use super::sampling::Timing;

/// Counting then changes the kernel too much for the count to describe it.
const MAX_TRUSTED_SLOWDOWN: f32 = 1.5;
/// A kernel that lasts fewer launch costs than this ends while its workgroups are still starting.
const MIN_TRUSTED_LAUNCHES: f64 = 2.0;
const LOW_OCCUPANCY: f32 = 50.0;
const LOW_EFFICIENCY: f32 = 70.0;
const LOW_BANDWIDTH: f32 = 60.0;
const LOW_FILL: f32 = 75.0;

/// How many workgroups of one size and one amount of workgroup memory the device holds.
#[derive(Clone, Copy, Debug)]
pub struct Residency {
    pub groups: u32,
    pub limiter: Limiter,
}

/// What was found for one distinct kernel. A run that ends early leaves some of it out.
#[derive(Clone, Copy, Debug, Default)]
pub struct Readings {
    pub timing: Option<Timing>,
    pub live_groups: Option<LiveGroups>,
    pub residency: Option<Residency>,
}

/// Four significant digits: more would be noise, and would lengthen links.
pub fn rounded(value: f64) -> f64 {
    format!("{value:.3e}").parse().unwrap_or(value)
}

pub fn percent(part: f64, whole: f64) -> Option<f32> {
    (whole > 0.0).then(|| rounded(100.0 * part / whole) as f32)
}

/// Completes a row that has its grid, FLOPs and bytes. Occupancy is a share of
/// `resident_invocations`, the most that the device keeps alive at once.
pub fn fill(
    row: &mut KernelOccupancyStats,
    readings: Readings,
    rates: &DeviceRates,
    resident_invocations: u64,
) {
    row.predicted_time_ns = Some(rounded(rates.predicted_ns(row.flops, row.bytes)));
    row.bound = Some(rates.bound(row.flops, row.bytes));
    if let Some(timing) = readings.timing {
        row.time_ns = Some(rounded(timing.median_ns));
        row.time_spread_ns = timing.spread_ns.map(rounded);
        row.samples = timing.samples;
        row.repeats = timing.repeats;
        row.efficiency_ratio =
            percent(rates.roofline_ns(row.flops, row.bytes), timing.median_ns).map(capped);
        row.memory_bandwidth_utilization =
            percent(rates.roofline_ns(0, row.bytes), timing.median_ns).map(capped);
    }
    let size = f64::from(row.workgroup_size);
    let occupancy = |groups: f64| percent(groups * size, resident_invocations as f64).map(capped);
    let live_peak = readings.live_groups.map_or(0, |live| live.peak);
    if let Some(Residency { groups, limiter }) = readings.residency {
        // The real kernel has shown that at least its own peak can be resident.
        let resident = f64::from(groups.max(live_peak).max(1));
        let launched = f64::from(row.workgroups_dispatched);
        row.theoretical_occupancy = occupancy(resident);
        row.limiter = limiter.to_string();
        row.waves = Some(rounded(launched / resident) as f32);
        row.wave_efficiency = percent(launched, resident * (launched / resident).ceil());
    }
    if let Some(live) = readings.live_groups {
        let is_brief = row.time_ns.is_none_or(|time| time < MIN_TRUSTED_LAUNCHES * rates.launch_ns);
        row.live_groups = Some(live);
        row.achieved_occupancy = occupancy(live.mean.into());
        row.occupancy_unreliable =
            is_brief || live.slowdown.is_none_or(|it| it > MAX_TRUSTED_SLOWDOWN);
    }
    row.advice = advice(row);
}

/// Bytes are modelled, so a kernel that works from a cache can beat the roofline.
fn capped(percent: f32) -> f32 {
    percent.min(100.0)
}

fn advice(row: &KernelOccupancyStats) -> Option<String> {
    let (bound, efficiency) = row.bound.zip(row.efficiency_ratio)?;
    let near_roof = if bound == Bound::Memory { LOW_BANDWIDTH } else { LOW_EFFICIENCY };
    let launch_dominates = row.time_ns? < 2.0 * row.predicted_time_ns?;
    let text = match bound {
        Bound::Launch if launch_dominates => {
            "Launching it costs more than its work. Fuse it with a neighbour, or use a larger batch."
        }
        Bound::Compute if efficiency >= near_roof => {
            "It is near the compute roof. Only fewer FLOPs will help."
        }
        Bound::Memory if efficiency >= near_roof => {
            "It is near the memory roof. Move fewer bytes: fuse it with a neighbour, or use narrower weights."
        }
        _ => return Some(grid_advice(row).unwrap_or_else(|| roof_advice(bound).to_owned())),
    };
    Some(text.to_owned())
}

/// Why the grid leaves the device idle, if it does.
fn grid_advice(row: &KernelOccupancyStats) -> Option<String> {
    let below = |figure: Option<f32>, floor: f32| figure.filter(|&value| value < floor);
    if below(row.waves, LOW_OCCUPANCY / 100.0).is_some() {
        let groups = units::plural(row.workgroups_dispatched.into(), "workgroup");
        return Some(format!("A grid of {groups} cannot fill the device. Use a larger batch."));
    }
    if let Some(inside) = below(row.tail_efficiency, LOW_FILL) {
        return Some(format!(
            "Only {inside:.0}% of its tiles' work falls inside the tensor. Choose sizes that the tile divides."
        ));
    }
    if let Some(full) = below(row.wave_efficiency, LOW_FILL) {
        return Some(format!(
            "Its waves are {full:.0}% full. A slightly smaller or larger size would fill the last one."
        ));
    }
    let occupancy = below(row.theoretical_occupancy, LOW_OCCUPANCY)?;
    let remedy = if row.limiter == Limiter::WorkgroupMemory.to_string() {
        "Smaller tiles"
    } else {
        "Larger workgroups"
    };
    Some(format!(
        "Its occupancy is capped at {occupancy:.0}% by {}. {remedy} would raise it; tuning shows whether that is faster.",
        row.limiter
    ))
}

fn roof_advice(bound: Bound) -> &'static str {
    match bound {
        Bound::Compute => {
            "It is well below the compute roof. Loads, index arithmetic or costly functions take time that its FLOPs do not show."
        }
        Bound::Memory => {
            "It is well below the memory roof. Look for strided, gathered or repeated reads."
        }
        Bound::Launch => {
            "It has little work, yet takes much longer than a launch. Its loops run in sequence or its reads are scattered."
        }
    }
}

#[cfg(test)]
mod tests {
    use tensorscope_report::record;

    use super::*;

    /// On a device of 1,000 FLOP/ns, 100 B/ns, 2 µs a launch and 25,600 resident invocations.
    fn row(
        flops: u64,
        bytes: u64,
        groups: u32,
        time_ns: f64,
        slowdown: f32,
    ) -> KernelOccupancyStats {
        let rates =
            record!(DeviceRates { flops_per_second: 1e12, bytes_per_second: 1e11, launch_ns: 2e3 });
        let mut row = record!(KernelOccupancyStats {
            flops,
            bytes,
            workgroup_size: 128,
            workgroups_dispatched: groups
        });
        let peak = groups.min(160);
        let readings = Readings {
            timing: Timing::of(vec![time_ns], 1),
            live_groups: Some(record!(LiveGroups {
                mean: peak as f32 * 0.75,
                peak,
                slowdown: Some(slowdown)
            })),
            residency: Some(Residency { groups: 160, limiter: Limiter::WorkgroupMemory }),
        };
        fill(&mut row, readings, &rates, 25_600);
        row
    }

    #[test]
    fn each_figure_follows_its_definition() {
        let row = row(100_000_000, 2_000_000, 400, 200_000.0, 1.1);
        assert_eq!((row.theoretical_occupancy, row.achieved_occupancy), (Some(80.0), Some(60.0)));
        assert_eq!(
            (row.efficiency_ratio, row.memory_bandwidth_utilization),
            (Some(50.0), Some(10.0))
        );
        assert_eq!((row.waves, row.wave_efficiency), (Some(2.5), Some(83.33)));
        assert_eq!((row.predicted_time_ns, row.bound), (Some(102_000.0), Some(Bound::Compute)));
        assert_eq!((&*row.limiter, row.occupancy_unreliable), ("workgroup memory", false));
    }

    #[test]
    fn a_brief_or_much_slowed_kernel_is_flagged() {
        assert!(row(100, 100, 400, 3_000.0, 1.0).occupancy_unreliable);
        assert!(row(100, 100, 400, 90_000.0, 2.0).occupancy_unreliable);
    }

    #[test]
    fn advice_follows_the_place_on_the_roofline() {
        let advice =
            |flops, bytes, groups, time| row(flops, bytes, groups, time, 1.0).advice.unwrap();
        assert!(advice(100, 100, 1, 2_100.0).starts_with("Launching"));
        assert!(advice(100_000_000, 1_000, 1600, 110_000.0).contains("near the compute roof"));
        assert!(advice(100_000_000, 1_000, 1600, 900_000.0).contains("below the compute roof"));
        assert!(advice(1_000, 10_000_000, 1600, 110_000.0).contains("near the memory roof"));
        assert!(advice(1_000, 10_000_000, 1600, 900_000.0).contains("strided"));
        assert!(advice(100_000_000, 1_000, 2, 900_000.0).contains("2 workgroups cannot fill"));
        assert!(advice(100_000_000, 1_000, 161, 900_000.0).contains("50% full"));
    }

    #[test]
    fn what_was_not_measured_stays_unknown() {
        let rates = record!(DeviceRates { flops_per_second: 1e12, bytes_per_second: 1e11 });
        let mut row = record!(KernelOccupancyStats { flops: 1000 });
        fill(&mut row, Readings::default(), &rates, 256);
        assert_eq!((row.time_ns, row.efficiency_ratio, row.achieved_occupancy), (None, None, None));
        assert_eq!(row.advice, None);
    }
}
