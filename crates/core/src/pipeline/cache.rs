//! The recent results of one stage, by the inputs that they were computed from.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use crate::Error;

/// How long a result outlives the request that asked for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retention {
    /// Until newer results of its stage displace it.
    Recent,
    /// Only while some caller holds it.
    WhileInUse,
}

pub(super) struct Cache<Inputs, Output> {
    capacity: usize,
    retention: Retention,
    state: Mutex<State<Inputs, Output>>,
}

struct State<Inputs, Output> {
    /// The least recently used comes first.
    entries: VecDeque<Entry<Inputs, Output>>,
    times_computed: u64,
}

struct Entry<Inputs, Output> {
    inputs: Inputs,
    output: Weak<Output>,
    /// Keeps `output` alive under [`Retention::Recent`].
    _retained: Option<Arc<Output>>,
}

impl<Inputs: Clone + PartialEq, Output> Cache<Inputs, Output> {
    pub fn new(capacity: usize, retention: Retention) -> Self {
        let state = State { entries: VecDeque::new(), times_computed: 0 };
        Cache { capacity, retention, state: Mutex::new(state) }
    }

    /// The result for `inputs`, computed if it is not held. An error is not remembered.
    pub fn get(
        &self,
        inputs: &Inputs,
        compute: impl FnOnce() -> Result<Output, Error>,
    ) -> Result<Arc<Output>, Error> {
        if let Some(output) = self.find(inputs) {
            return Ok(output);
        }
        // Room is made first, so that the old result and the new are never both in memory.
        self.lock().keep_newest(self.capacity - 1);
        let output = Arc::new(compute()?);

        let mut state = self.lock();
        state.times_computed += 1;
        state.entries.push_back(Entry {
            inputs: inputs.clone(),
            output: Arc::downgrade(&output),
            _retained: (self.retention == Retention::Recent).then(|| output.clone()),
        });
        // Another thread may have added one meanwhile.
        state.keep_newest(self.capacity);
        Ok(output)
    }

    pub fn times_computed(&self) -> u64 {
        self.lock().times_computed
    }

    fn find(&self, inputs: &Inputs) -> Option<Arc<Output>> {
        let entries = &mut self.lock().entries;
        entries.retain(|entry| entry.output.strong_count() > 0);
        let position = entries.iter().position(|entry| entry.inputs == *inputs)?;
        let entry = entries.remove(position)?;
        let output = entry.output.upgrade();
        entries.push_back(entry);
        output
    }

    /// No stage runs under the lock, so a panic cannot leave the state half changed.
    fn lock(&self) -> MutexGuard<'_, State<Inputs, Output>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<Inputs, Output> State<Inputs, Output> {
    fn keep_newest(&mut self, count: usize) {
        let excess = self.entries.len().saturating_sub(count);
        self.entries.drain(..excess);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn doubled(cache: &Cache<u32, u32>, number: u32) -> Arc<u32> {
        cache.get(&number, || Ok(number * 2)).unwrap()
    }

    #[test]
    fn the_least_recently_used_result_is_freed() {
        let cache = Cache::new(2, Retention::Recent);
        let first = Arc::downgrade(&doubled(&cache, 1));
        let second = Arc::downgrade(&doubled(&cache, 2));
        assert_eq!(*doubled(&cache, 1), 2);
        assert_eq!(*doubled(&cache, 3), 6);
        assert_eq!(cache.times_computed(), 3);
        assert_eq!((first.strong_count(), second.strong_count()), (1, 0));
    }

    #[test]
    fn a_result_that_is_not_retained_is_shared_while_it_is_held() {
        let cache = Cache::new(1, Retention::WhileInUse);
        let held = doubled(&cache, 1);
        assert!(Arc::ptr_eq(&held, &doubled(&cache, 1)));
        drop(held);
        doubled(&cache, 1);
        assert_eq!(cache.times_computed(), 2);
    }

    #[test]
    fn an_error_is_not_remembered() {
        let cache = Cache::new(1, Retention::Recent);
        assert!(cache.get(&1, || Err(Error::NoRates("none".to_owned()))).is_err());
        assert_eq!(*doubled(&cache, 1), 2);
    }
}
