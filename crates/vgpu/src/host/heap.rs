//! Global memory: buffers, which of their bytes are written, and who touched them last.

use std::{
    collections::{BTreeMap, VecDeque},
    ops::Range,
    sync::atomic::{AtomicU64, Ordering},
};

use super::{
    range_set::RangeSet,
    streams::{Event, Operation},
};
use crate::{Error, MemoryLocation, Site, Space};

/// The lowest global address. The windows of the other spaces lie below it.
pub(crate) const GLOBAL_BASE: u64 = 1 << 44;
/// The unmapped distance between buffers, so that an overrun lands in none.
const GUARD_BYTES: u64 = 1 << 24;
/// What `cudaMalloc` promises. Buffers get no more, so that code which assumes more is caught.
const ALIGNMENT: u64 = 256;
/// How many freed buffers are remembered, to name them in reports.
const REMEMBERED_FREES: usize = 256;

/// The bytes of one buffer that an operation touched.
#[derive(Clone, Debug, Default)]
pub(crate) struct Footprint {
    pub read: RangeSet,
    pub written: RangeSet,
}

/// An earlier operation, with the bytes for which it is still the latest reader or writer of its stream.
#[derive(Debug)]
pub(crate) struct Use {
    pub operation: Operation,
    footprint: Footprint,
}

/// Where an access collides with an earlier operation.
pub(crate) struct Collision<'a> {
    pub operation: &'a Operation,
    pub offset: u64,
    pub was_write: bool,
}

impl Collision<'_> {
    pub(crate) fn site(&self) -> Site {
        Site::outside(format!(
            "{} {} it",
            self.operation.describe(),
            if self.was_write { "wrote" } else { "read" }
        ))
    }
}

#[derive(Debug)]
pub(crate) struct Buffer {
    pub name: String,
    pub base: u64,
    /// Global or constant.
    pub space: Space,
    pub data: Vec<u8>,
    pub initialised: RangeSet,
    history: Vec<Use>,
}

impl Buffer {
    pub(crate) fn addresses(&self) -> Range<u64> {
        self.base..self.base + self.data.len() as u64
    }

    pub(crate) fn holds(&self, address: u64, bytes: u64) -> bool {
        let (offset, size) = (address.wrapping_sub(self.base), self.data.len() as u64);
        offset <= size && bytes <= size - offset
    }

    pub(crate) fn locate(&self, address: u64) -> MemoryLocation {
        MemoryLocation::near(self.space, address, &self.name, self.addresses())
    }

    /// An earlier operation that does not precede `now` and conflicts with this access.
    pub(crate) fn collision(
        &self,
        now: &Event,
        offsets: Range<u64>,
        is_write: bool,
    ) -> Option<Collision<'_>> {
        self.history.iter().filter(|past| !now.follows(&past.operation)).find_map(
            |Use { operation, footprint }| {
                let written = footprint.written.within(offsets.clone()).next().map(|part| (part.start, true));
                let read = || {
                    footprint
                        .read
                        .within(offsets.clone())
                        .next()
                        .filter(|_| is_write)
                        .map(|part| (part.start, false))
                };
                written.or_else(read).map(|(offset, was_write)| Collision { operation, offset, was_write })
            },
        )
    }

    /// Whether any remembered operation fails to precede `now`.
    pub(crate) fn has_unordered_use(&self, now: &Event) -> bool {
        self.history.iter().any(|past| !now.follows(&past.operation))
    }

    /// Remembers an operation, and forgets what it supersedes and what the host has waited for.
    pub(crate) fn record(&mut self, operation: &Operation, footprint: Footprint, host: &Event) {
        self.history.retain_mut(|past| {
            past.footprint.read.remove(&footprint.written);
            past.footprint.written.remove(&footprint.written);
            if past.operation.stream == operation.stream {
                past.footprint.read.remove(&footprint.read);
            }
            let is_superseded = past.footprint.read.is_empty() && past.footprint.written.is_empty();
            !is_superseded && !host.follows(&past.operation)
        });
        self.history.push(Use { operation: operation.clone(), footprint });
    }
}

#[derive(Debug)]
pub(crate) struct Heap {
    buffers: BTreeMap<u64, Buffer>,
    freed: VecDeque<(Range<u64>, String)>,
    next_address: u64,
    available: u64,
}

impl Heap {
    pub(crate) fn new(capacity: u64) -> Self {
        // Each device has its own addresses, so that another device's pointer is out of bounds.
        static DEVICES: AtomicU64 = AtomicU64::new(0);
        let next_address = GLOBAL_BASE + ((DEVICES.fetch_add(1, Ordering::Relaxed) % (1 << 14)) << 48);
        Self { buffers: BTreeMap::new(), freed: VecDeque::new(), next_address, available: capacity }
    }

    pub(crate) fn available(&self) -> u64 {
        self.available
    }

    pub(crate) fn allocate(
        &mut self,
        name: &str,
        space: Space,
        bytes: u64,
        alignment: u64,
    ) -> Result<&mut Buffer, Error> {
        // Reserving first turns the host's refusal into an error; `vec!` then gets lazily zeroed pages.
        let host_has = |&size: &usize| Vec::<u8>::new().try_reserve_exact(size).is_ok();
        let size = usize::try_from(bytes).ok().filter(|_| bytes <= self.available).filter(host_has);
        let size = size.ok_or(Error::OutOfMemory { requested: bytes, available: self.available })?;
        let base = self.next_address.next_multiple_of(GUARD_BYTES) + alignment.max(ALIGNMENT);
        self.next_address = base + bytes + GUARD_BYTES;
        self.available -= bytes;
        let (name, data) = (name.to_owned(), vec![0; size]);
        let buffer =
            Buffer { name, base, space, data, initialised: RangeSet::default(), history: Vec::new() };
        Ok(self.buffers.entry(base).or_insert(buffer))
    }

    pub(crate) fn free(&mut self, base: u64) {
        let Some(buffer) = self.buffers.remove(&base) else { return };
        self.available += buffer.data.len() as u64;
        if self.freed.len() == REMEMBERED_FREES {
            self.freed.pop_front();
        }
        self.freed.push_back((buffer.addresses(), format!("{} (freed)", buffer.name)));
    }

    /// The buffer that holds all of these bytes.
    pub(crate) fn find(&self, address: u64, bytes: u64) -> Option<&Buffer> {
        let (_, buffer) = self.buffers.range(..=address).next_back()?;
        buffer.holds(address, bytes).then_some(buffer)
    }

    /// The live buffer that starts at `base`, which the caller has found before.
    pub(crate) fn buffer_mut(&mut self, base: u64) -> &mut Buffer {
        self.buffers.get_mut(&base).expect("the buffer was found under the same lock")
    }

    /// Describes an address by the live or freed buffer nearest to it.
    pub(crate) fn locate(&self, address: u64) -> MemoryLocation {
        let live = self.buffers.values().map(|buffer| (buffer.addresses(), &buffer.name));
        let all = live.chain(self.freed.iter().map(|(range, name)| (range.clone(), name)));
        let distance =
            |range: &Range<u64>| range.start.saturating_sub(address).max(address.saturating_sub(range.end));
        match all.min_by_key(|(range, _)| distance(range)).filter(|(range, _)| distance(range) < 1 << 36) {
            Some((range, name)) => MemoryLocation::near(Space::Global, address, name, range),
            None => MemoryLocation::bare(Space::Global, address),
        }
    }
}
