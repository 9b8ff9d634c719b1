//! Global memory as a running cluster sees it: the heap as it was at the launch, under a layer of its own writes.
//!
//! Nothing reaches the heap until the whole launch has succeeded. So clusters can run on several cores without
//! sharing anything, and a launch can start again when it turns out to need closer tracking.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::Launch;
use crate::{
    check::{LINE_BYTES, Line, Publications, Shadow},
    host::heap::{Buffer, Footprint, Heap},
};

/// A set of the bytes of a line.
pub(super) type ByteMask = u128;

#[inline]
pub(super) fn byte_mask(bytes: &Range<usize>) -> ByteMask {
    ByteMask::MAX >> (LINE_BYTES - bytes.len()) << bytes.start
}

/// The runs of set bits.
fn runs(mut mask: ByteMask) -> impl Iterator<Item = Range<usize>> {
    std::iter::from_fn(move || {
        let start = (mask != 0).then(|| mask.trailing_zeros() as usize)?;
        let run = start..start + (mask >> start).trailing_ones() as usize;
        mask &= !byte_mask(&run);
        Some(run)
    })
}

/// Splits `bytes` bytes from `address` at line boundaries, into each line's address and the bytes within it.
#[inline]
pub(super) fn split_into_lines(address: u64, bytes: usize) -> impl Iterator<Item = (u64, Range<usize>)> {
    let (mut next, end) = (address, address + bytes as u64);
    std::iter::from_fn(move || {
        let line = (next < end).then_some(next & !(LINE_BYTES as u64 - 1))?;
        let start = std::mem::replace(&mut next, end.min(line + LINE_BYTES as u64));
        Some((line, (start - line) as usize..(next - line) as usize))
    })
}

#[derive(Default)]
pub(super) struct TouchedLine {
    pub address: u64,
    pub read: ByteMask,
    pub written: ByteMask,
    /// An index into `Effects::data`, once some byte is written.
    data: u32,
}

/// What has been read and written.
#[derive(Default)]
pub(crate) struct Effects {
    index: FxHashMap<u64, u32>,
    pub(super) lines: Vec<TouchedLine>,
    /// One for each of `lines`.
    pub(super) shadow_lines: Vec<Line>,
    data: Vec<[u8; LINE_BYTES]>,
    /// The line found last, which the next lane most likely wants too.
    latest: usize,
}

impl Effects {
    #[inline]
    pub(super) fn find(&mut self, address: u64) -> Option<usize> {
        if self.lines.get(self.latest).is_none_or(|line| line.address != address) {
            self.latest = *self.index.get(&address)? as usize;
        }
        Some(self.latest)
    }

    #[inline]
    pub(super) fn touch(&mut self, address: u64) -> usize {
        self.find(address).unwrap_or_else(|| {
            self.latest = self.lines.len();
            self.index.insert(address, self.latest as u32);
            self.lines.push(TouchedLine { address, ..TouchedLine::default() });
            self.shadow_lines.push(Line::default());
            self.latest
        })
    }

    /// The whole of a line, if any of it has been written.
    #[inline]
    pub(super) fn contents(&self, line: usize) -> Option<&[u8; LINE_BYTES]> {
        let line = &self.lines[line];
        (line.written != 0).then(|| &self.data[line.data as usize])
    }

    /// Marks bytes of the line at `address` as written, and returns its index and its contents for the caller to write them.
    /// Returns `None` if the line has had reads that were not shadowed.
    #[inline]
    pub(super) fn prepare_write(
        &mut self,
        mapped: Mapped<'_>,
        address: u64,
        written: ByteMask,
    ) -> Option<(usize, &mut [u8; LINE_BYTES])> {
        let line = self.touch(address);
        let is_tracked = mapped.is_watched || self.lines[line].written != 0 || self.lines[line].read == 0;
        is_tracked.then(|| {
            (
                line,
                self.contents_mut(
                    line,
                    written,
                    &mapped.buffer.data[(address - mapped.buffer.base) as usize..],
                ),
            )
        })
    }

    /// `original` is what the line held at the launch.
    #[inline]
    fn contents_mut(&mut self, line: usize, written: ByteMask, original: &[u8]) -> &mut [u8; LINE_BYTES] {
        let line = &mut self.lines[line];
        if line.written == 0 {
            let (mut data, length) = ([0; LINE_BYTES], original.len().min(LINE_BYTES));
            data[..length].copy_from_slice(&original[..length]);
            line.data = self.data.len() as u32;
            self.data.push(data);
        }
        line.written |= written;
        &mut self.data[line.data as usize]
    }

    /// Adds the effects of a cluster that ran on its own. Returns false if it was not independent after all.
    pub(super) fn merge(&mut self, other: &Self) -> bool {
        other.lines.iter().enumerate().all(|(index, theirs)| {
            let line = self.touch(theirs.address);
            let ours = &mut self.lines[line];
            let is_independent =
                theirs.written & (ours.read | ours.written) == 0 && theirs.read & ours.written == 0;
            ours.read |= theirs.read;
            if let Some(data) = other.contents(index) {
                let merged = self.contents_mut(line, theirs.written, data);
                runs(theirs.written).for_each(|run| merged[run.clone()].copy_from_slice(&data[run]));
            }
            is_independent
        })
    }

    /// Writes to the heap, and returns the footprint in each buffer by its address.
    pub(crate) fn commit(mut self, heap: &mut Heap) -> Vec<(u64, Footprint)> {
        self.lines.sort_unstable_by_key(|line| line.address);
        let (mut footprints, mut rest) = (Vec::new(), &self.lines[..]);
        while let Some(base) =
            rest.first().and_then(|line| heap.find(line.address, 0)).map(|buffer| buffer.base)
        {
            let (buffer, mut footprint) = (heap.buffer_mut(base), Footprint::default());
            let inside;
            (inside, rest) = rest.split_at(rest.partition_point(|line| buffer.holds(line.address, 0)));
            for line in inside {
                let start = line.address - base;
                let offsets = |run: &Range<usize>| start + run.start as u64..start + run.end as u64;
                runs(line.read).for_each(|run| footprint.read.push(offsets(&run)));
                for run in runs(line.written) {
                    footprint.written.push(offsets(&run));
                    buffer.data[start as usize..][run.clone()]
                        .copy_from_slice(&self.data[line.data as usize][run]);
                }
            }
            buffer.initialised.add(&footprint.written);
            footprints.push((base, footprint));
        }
        footprints
    }
}

/// A buffer, with what an access needs to know about it.
#[derive(Clone, Copy)]
pub(super) struct Mapped<'a> {
    pub buffer: &'a Buffer,
    pub is_fully_initialised: bool,
    /// Whether an earlier operation that touched it may still be running when the launch starts.
    pub is_contended: bool,
    /// Whether its reads are shadowed. They need not be while the launch writes none of the lines that it has read.
    pub is_watched: bool,
}

pub(super) struct GlobalView<'a> {
    buffers: Vec<Mapped<'a>>,
    pub effects: Effects,
    pub shadow: Shadow,
    pub publications: Publications,
}

impl<'a> GlobalView<'a> {
    pub(super) fn new() -> Self {
        Self {
            buffers: Vec::new(),
            effects: Effects::default(),
            shadow: Shadow::global(),
            publications: Publications::default(),
        }
    }

    /// Hands over the effects and starts afresh, keeping the shadow's storage.
    pub(super) fn take_effects(&mut self) -> Effects {
        self.shadow.clear();
        self.publications = Publications::default();
        std::mem::take(&mut self.effects)
    }

    /// The buffer that holds all of these bytes.
    #[inline]
    pub(super) fn map(&mut self, launch: &Launch<'a>, address: u64, bytes: u64) -> Option<Mapped<'a>> {
        match self.buffers.first() {
            Some(latest) if latest.buffer.holds(address, bytes) => Some(*latest),
            _ => self.map_another(launch, address, bytes),
        }
    }

    #[inline(never)]
    fn map_another(&mut self, launch: &Launch<'a>, address: u64, bytes: u64) -> Option<Mapped<'a>> {
        let index = match self.buffers.iter().position(|mapped| mapped.buffer.holds(address, bytes)) {
            Some(index) => index,
            None => {
                let buffer = launch.heap.find(address, bytes)?;
                self.buffers.push(Mapped {
                    buffer,
                    is_fully_initialised: buffer
                        .initialised
                        .first_missing(0..buffer.data.len() as u64)
                        .is_none(),
                    is_contended: buffer.has_unordered_use(launch.start),
                    is_watched: launch.watched.contains(&buffer.base),
                });
                self.buffers.len() - 1
            }
        };
        self.buffers.swap(0, index);
        Some(self.buffers[0])
    }
}

/// The first of these bytes of a line that neither the launch nor anything before it wrote.
pub(super) fn first_unwritten(buffer: &Buffer, line: &TouchedLine, bytes: ByteMask) -> Option<u64> {
    let start = line.address - buffer.base;
    let mut unwritten_here = runs(bytes & !line.written);
    unwritten_here
        .find_map(|run| buffer.initialised.first_missing(start + run.start as u64..start + run.end as u64))
        .map(|offset| buffer.base + offset)
}
