//! Streams and events. Every operation runs when it is submitted; these only record what is ordered before what.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

/// A sequence of operations, each ordered after the one before. Different streams are ordered only by events
/// and by synchronising with the host; there is no implicitly synchronising default stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Stream(u64);

impl Stream {
    /// Identities are unique in the process, so that an event of one device means something to another.
    pub(crate) fn unique() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

/// A point in a stream. The default event is before everything.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Event {
    /// How many operations of each stream precede this point.
    completed: BTreeMap<Stream, u64>,
}

impl Event {
    pub(crate) fn follows(&self, operation: &Operation) -> bool {
        self.completed.get(&operation.stream).is_some_and(|&count| count >= operation.number)
    }

    fn join(&mut self, other: &Self) {
        for (&stream, &count) in &other.completed {
            let own = self.completed.entry(stream).or_default();
            *own = count.max(*own);
        }
    }
}

/// A launch or a copy.
#[derive(Clone, Debug)]
pub(crate) struct Operation {
    pub stream: Stream,
    /// Its place in the stream, from 1.
    pub number: u64,
    pub name: Arc<str>,
}

impl Operation {
    pub(crate) fn describe(&self) -> String {
        format!("`{}`, operation {} of stream {},", self.name, self.number, self.stream.0)
    }
}

#[derive(Debug, Default)]
struct StreamState {
    /// What precedes the next operation.
    end: Event,
    /// What precedes a dependent launch, if the last operation was a kernel that it may overlap.
    dependent_start: Option<Event>,
}

/// The ordering edges of one device.
#[derive(Debug, Default)]
pub(crate) struct Order {
    streams: BTreeMap<Stream, StreamState>,
    /// What the host has waited for, which precedes everything that it submits.
    host: Event,
}

impl Order {
    pub(crate) fn host(&self) -> &Event {
        &self.host
    }

    /// Everything that is complete once the stream's operations so far are.
    pub(crate) fn end_of(&self, stream: Stream) -> Event {
        let mut end = self.host.clone();
        if let Some(state) = self.streams.get(&stream) {
            end.join(&state.end);
        }
        end
    }

    /// Everything that is complete when a dependent launch starts.
    pub(crate) fn dependent_start(&self, stream: Stream) -> Event {
        match self.streams.get(&stream).and_then(|state| state.dependent_start.clone()) {
            Some(mut start) => {
                start.join(&self.host);
                start
            }
            None => self.end_of(stream),
        }
    }

    /// Appends an operation. For a kernel, `dependent_start` is what is complete when it lets its dependent begin.
    pub(crate) fn append(
        &mut self,
        stream: Stream,
        name: Arc<str>,
        dependent_start: Option<Event>,
    ) -> Operation {
        let state = self.streams.entry(stream).or_default();
        let count = state.end.completed.entry(stream).or_default();
        *count += 1;
        state.dependent_start = dependent_start;
        Operation { stream, number: *count, name }
    }

    pub(crate) fn wait(&mut self, stream: Stream, event: &Event) {
        let state = self.streams.entry(stream).or_default();
        state.end.join(event);
        if let Some(start) = &mut state.dependent_start {
            start.join(event);
        }
    }

    pub(crate) fn synchronize(&mut self, event: &Event) {
        self.host.join(event);
    }

    pub(crate) fn synchronize_all(&mut self) {
        self.streams.values().for_each(|state| self.host.join(&state.end));
    }
}
