//! How many bytes are alive at each step of a schedule, whether of nodes or of kernels.

/// The live ranges of a schedule's buffers. A buffer is alive from the step that writes it to the
/// last step that uses it, with both included.
#[derive(Debug, Default)]
pub struct Liveness {
    ranges: Vec<LiveRange>,
}

/// Names a buffer of one [`Liveness`].
#[derive(Clone, Copy, Debug)]
pub struct LiveBuffer(usize);

#[derive(Debug)]
struct LiveRange {
    bytes: u64,
    first: usize,
    last: usize,
}

impl Liveness {
    /// Adds a buffer that is written at `step`.
    pub fn define(&mut self, step: usize, bytes: u64) -> LiveBuffer {
        self.ranges.push(LiveRange { bytes, first: step, last: step });
        LiveBuffer(self.ranges.len() - 1)
    }

    /// Keeps `buffer` alive until `step` at least.
    pub fn use_at(&mut self, step: usize, buffer: LiveBuffer) {
        let range = &mut self.ranges[buffer.0];
        range.last = range.last.max(step);
    }

    /// For each step up to the last at which a buffer is alive. Saturates at `u64::MAX`.
    pub fn live_bytes(&self) -> Vec<u64> {
        let steps = self.ranges.iter().map(|range| range.last + 1).max().unwrap_or(0);
        let mut changes = vec![0i128; steps + 1];
        for range in &self.ranges {
            changes[range.first] += i128::from(range.bytes);
            changes[range.last + 1] -= i128::from(range.bytes);
        }
        let mut live = 0;
        let mut live_bytes = Vec::with_capacity(steps);
        for change in &changes[..steps] {
            live += change;
            live_bytes.push(u64::try_from(live).unwrap_or(u64::MAX));
        }
        live_bytes
    }

    pub fn peak_bytes(&self) -> u64 {
        self.live_bytes().into_iter().max().unwrap_or(0)
    }
}

#[cfg(test)]
mod tests {
    use super::Liveness;

    #[test]
    fn a_buffer_is_alive_from_its_writer_to_its_last_reader() {
        let mut liveness = Liveness::default();
        let input = liveness.define(0, 100);
        liveness.define(1, 20);
        liveness.use_at(2, input);
        liveness.use_at(1, input);
        liveness.define(4, 3);
        assert_eq!(liveness.live_bytes(), [100, 120, 100, 0, 3]);
        assert_eq!(liveness.peak_bytes(), 120);
    }

    #[test]
    fn an_overflow_does_not_spoil_later_steps() {
        let mut liveness = Liveness::default();
        liveness.define(0, u64::MAX);
        let buffer = liveness.define(0, 5);
        liveness.use_at(1, buffer);
        assert_eq!(liveness.live_bytes(), [u64::MAX, 5]);
    }
}
