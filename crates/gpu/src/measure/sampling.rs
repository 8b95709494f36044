//! Timing short work with a coarse clock: repeat it until the span clears the clock's step.

use crate::run::MAX_SUBMISSION_NS;

/// A span of this many steps is off by 1% at most.
const STEPS_PER_SPAN: f64 = 100.0;
/// Even a fine clock needs a span that outweighs the start and end of a pass.
const MIN_SPAN_NS: f64 = 500_000.0;
const MAX_REPEATS: u32 = 1 << 14;
const MAX_GROWTH: f64 = 16.0;
pub const MAX_SAMPLES: usize = 7;

/// Some work and a clock to time it with.
pub trait Stopwatch {
    type Error;

    fn step_ns(&self) -> f64;

    /// Does the work `repeats` times on end. Gives the span in nanoseconds, or `None` if the clock
    /// ran backwards.
    async fn span(&mut self, repeats: u32) -> Result<Option<f64>, Self::Error>;

    /// Whether there is time for a further sample that takes `span_ns`.
    fn has_time_for(&self, span_ns: f64) -> bool;
}

/// The time of one repeat.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Timing {
    pub median_ns: f64,
    /// The interquartile range; `None` with one sample.
    pub spread_ns: Option<f64>,
    /// The best sample, which other work on the machine disturbed least.
    pub least_ns: f64,
    pub samples: u32,
    pub repeats: u32,
}

impl Timing {
    /// `None` without samples.
    pub fn of(mut samples: Vec<f64>, repeats: u32) -> Option<Timing> {
        samples.sort_by(f64::total_cmp);
        let last = samples.len().checked_sub(1)?;
        let quantile = |share: f64| {
            let at = share * last as f64;
            let below = samples[at.floor() as usize];
            let above = samples[at.ceil() as usize];
            below + (above - below) * at.fract()
        };
        Some(Timing {
            median_ns: quantile(0.5),
            spread_ns: (last > 0).then(|| quantile(0.75) - quantile(0.25)),
            least_ns: samples[0],
            samples: samples.len() as u32,
            repeats,
        })
    }
}

/// The span that a sample must reach.
pub fn needed_span_ns(step_ns: f64) -> f64 {
    (STEPS_PER_SPAN * step_ns).clamp(MIN_SPAN_NS, MAX_SUBMISSION_NS)
}

/// Takes one sample, and more up to `max_samples` while there is time. Gives `None` if the clock
/// does not show the work at all.
pub async fn time<W: Stopwatch>(
    watch: &mut W,
    max_samples: usize,
) -> Result<Option<Timing>, W::Error> {
    let Some((repeats, first)) = find_repeats(watch).await? else { return Ok(None) };
    let mut spans = vec![first];
    for _ in 1..max_samples {
        if !watch.has_time_for(first) {
            break;
        }
        spans.extend(watch.span(repeats).await?.filter(|&span| span > 0.0));
    }
    Ok(Timing::of(spans.into_iter().map(|span| span / f64::from(repeats)).collect(), repeats))
}

/// Grows the count gradually, so that no submission is much longer than it has to be.
async fn find_repeats<W: Stopwatch>(watch: &mut W) -> Result<Option<(u32, f64)>, W::Error> {
    let needed = needed_span_ns(watch.step_ns());
    let mut repeats = 1;
    let mut bad_readings = 0;
    while bad_readings < MAX_SAMPLES {
        let Some(span) = watch.span(repeats).await? else {
            bad_readings += 1;
            continue;
        };
        if span >= needed || repeats == MAX_REPEATS {
            return Ok((span > 0.0).then_some((repeats, span)));
        }
        // A reading may be a step short, and aiming a little high saves another round.
        let growth = (1.25 * needed / (span + watch.step_ns())).clamp(1.25, MAX_GROWTH);
        repeats = ((f64::from(repeats) * growth).ceil() as u32).min(MAX_REPEATS);
    }
    Ok(None)
}

/// The step of a clock, in its own ticks, from its readings at the start and end of some passes.
/// Gives `None` if it never moved during one.
pub fn step_of(passes: &[[u64; 2]]) -> Option<u64> {
    let lengths = || passes.iter().filter_map(|[start, end]| end.checked_sub(*start));
    let shortest = lengths().filter(|&length| length > 0).min()?;
    let readings = passes.as_flattened().windows(2).map(|pair| pair[0].abs_diff(pair[1]));
    // A clock that adds jitter to its steps has no common divisor, but it still reads zero at times.
    Some(if lengths().any(|length| length == 0) {
        shortest
    } else {
        readings.fold(0, num_integer::gcd)
    })
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use super::*;

    /// Chrome clears the low 16 bits of every timestamp.
    const CHROME_STEP: u64 = 65_536;

    struct Simulated {
        work_ns: u64,
        step_ns: u64,
        now_ns: u64,
        deadline_ns: u64,
        longest_ns: u64,
        passes: u64,
        /// Every pass whose number this divides is disturbed.
        disturb: (u64, Disturbance),
    }

    #[derive(Clone, Copy)]
    enum Disturbance {
        Preempted,
        Backwards,
    }

    impl Simulated {
        fn new(work_ns: u64) -> Simulated {
            let disturb = (u64::MAX, Disturbance::Preempted);
            Simulated {
                work_ns,
                step_ns: CHROME_STEP,
                now_ns: 0,
                deadline_ns: u64::MAX,
                longest_ns: 0,
                passes: 0,
                disturb,
            }
        }

        fn pass(&mut self, repeats: u32) -> [u64; 2] {
            self.passes += 1;
            let start = self.now_ns + 271_829 * self.passes;
            let mut length = self.work_ns * u64::from(repeats);
            self.longest_ns = self.longest_ns.max(length);
            let disturbance = self.passes.is_multiple_of(self.disturb.0).then_some(self.disturb.1);
            if let Some(Disturbance::Preempted) = disturbance {
                length *= 5;
            }
            self.now_ns = start + length;
            let readings = [start, self.now_ns].map(|time| time / self.step_ns * self.step_ns);
            if let Some(Disturbance::Backwards) = disturbance {
                [readings[0] + 1, 0]
            } else {
                readings
            }
        }

        fn time(&mut self) -> Option<Timing> {
            pollster::block_on(time(self, MAX_SAMPLES)).unwrap()
        }
    }

    impl Stopwatch for Simulated {
        type Error = Infallible;

        fn step_ns(&self) -> f64 {
            self.step_ns as f64
        }

        async fn span(&mut self, repeats: u32) -> Result<Option<f64>, Infallible> {
            let [start, end] = self.pass(repeats);
            Ok(end.checked_sub(start).map(|span| span as f64))
        }

        fn has_time_for(&self, span_ns: f64) -> bool {
            self.now_ns + span_ns as u64 <= self.deadline_ns
        }
    }

    fn error(timing: Timing, truth: u64) -> f64 {
        (timing.median_ns / truth as f64 - 1.0).abs()
    }

    #[test]
    fn timing_is_right_under_a_65536_ns_clock() {
        for work_ns in [700, 3_000, 20_000, 65_535, 65_537, 100_000, 1_234_567, 40_000_000] {
            let mut watch = Simulated::new(work_ns);
            let timing = watch.time().unwrap();
            assert!(error(timing, work_ns) < 0.01, "{work_ns}: {timing:?}");
            assert!(timing.spread_ns.unwrap() < 0.011 * work_ns as f64);
            assert!(watch.longest_ns <= work_ns.max(3 * 100 * CHROME_STEP));
        }
    }

    #[test]
    fn four_times_the_work_takes_four_times_as_long() {
        let [small, large] = [2_000, 8_000].map(|work| Simulated::new(work).time().unwrap());
        assert!((large.median_ns / small.median_ns - 4.0).abs() < 0.08);
    }

    #[test]
    fn disturbed_samples_do_not_move_the_median() {
        for disturbance in [Disturbance::Preempted, Disturbance::Backwards] {
            let timing = Simulated { disturb: (3, disturbance), ..Simulated::new(900_000) }.time();
            assert!(error(timing.unwrap(), 900_000) < 0.01, "{timing:?}");
        }
    }

    #[test]
    fn a_clock_that_shows_nothing_gives_no_time() {
        assert_eq!(Simulated::new(0).time(), None);
        assert_eq!(
            Simulated { disturb: (1, Disturbance::Backwards), ..Simulated::new(9) }.time(),
            None
        );
    }

    #[test]
    fn without_time_to_spare_there_is_one_sample_and_no_spread() {
        let timing = Simulated { deadline_ns: 0, ..Simulated::new(5_000) }.time().unwrap();
        assert_eq!((timing.samples, timing.spread_ns), (1, None));
        assert!(error(timing, 5_000) < 0.01);
    }

    #[test]
    fn the_step_is_found_by_experiment() {
        for (step_ns, work_ns) in
            [(CHROME_STEP, 900), (CHROME_STEP, 700_001), (32, 1_001), (1, 1_001)]
        {
            let mut watch = Simulated { step_ns, ..Simulated::new(work_ns) };
            let passes: Vec<_> = (0..10).map(|doublings| watch.pass(1 << doublings)).collect();
            assert_eq!(step_of(&passes), Some(step_ns));
        }
        assert_eq!(step_of(&[[0, 0], [0, 0]]), None);
    }
}
