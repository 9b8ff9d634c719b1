//! Temporary memory that a stream reuses from call to call.

use std::{
    any::TypeId,
    fmt, mem,
    sync::{Arc, Mutex},
};

use crate::{Result, Slice, SliceMut, Stream, buffer::Allocation, lock, slice::Region};

/// The idle blocks of one stream. Stream order lets a block be handed out again at once.
#[derive(Default)]
pub(crate) struct Pool(Mutex<Vec<Block>>);

#[derive(Clone)]
struct Block {
    allocation: Arc<Allocation>,
    tag: Option<TypeId>,
}

impl Pool {
    /// Takes the smallest block that is large enough. Failing that, it frees the largest, so that the
    /// pool never holds more blocks than were in use at once.
    fn take(&self, bytes: usize, tag: Option<TypeId>) -> Option<Block> {
        let mut blocks = lock(&self.0);
        blocks.sort_unstable_by_key(|block| block.allocation.bytes());
        let fitting = blocks.iter().position(|block| block.tag == tag && block.allocation.bytes() >= bytes);
        let index = fitting.or_else(|| blocks.iter().rposition(|block| block.tag == tag))?;
        Some(blocks.remove(index)).filter(|_| fitting.is_some())
    }
}

/// Bytes on loan from a stream, aligned to 256. Dropping it returns them without waiting, so only
/// that stream's work may use them.
pub struct Scratch {
    block: Block,
    bytes: usize,
    pool: Arc<Pool>,
}

impl Stream {
    /// Borrows temporary memory, with unspecified contents, for work on this stream.
    ///
    /// Nothing is allocated once the stream has lent this much before. Borrowers that overlap in time
    /// get different blocks, and so does each graph.
    #[track_caller]
    pub fn scratch(&self, bytes: usize) -> Result<Scratch> {
        self.lend_block(bytes, None)
    }

    /// Borrows temporary memory that is zero at first, and afterwards holds what the last borrower
    /// with the same `Tag` left in it.
    ///
    /// With a private tag and kernels that reset what they set, flags and counters need no fill.
    #[track_caller]
    pub fn tagged_scratch<Tag: 'static>(&self, bytes: usize) -> Result<Scratch> {
        self.lend_block(bytes, Some(TypeId::of::<Tag>()))
    }

    #[track_caller]
    fn lend_block(&self, bytes: usize, tag: Option<TypeId>) -> Result<Scratch> {
        let own_graph_pool =
            lock(&self.state.capturing).as_ref().map(|capturing| Arc::clone(&capturing.pool));
        let in_foreign_graph = own_graph_pool.is_none() && self.state.queue.is_capturing()?;
        let pool = own_graph_pool.unwrap_or_else(|| {
            Arc::clone(if in_foreign_graph { &self.state.foreign_graph_pool } else { &self.state.pool })
        });
        if let Some(block) = pool.take(bytes, tag) {
            return Ok(Scratch { block, bytes, pool });
        }
        let capacity = with_headroom(bytes);
        let buffer =
            if tag.is_some() { self.device.zeros::<u8>(capacity) } else { self.device.alloc(capacity) };
        let allocation = buffer?.into_allocation();
        if in_foreign_graph {
            // That graph can be replayed for as long as the process lives.
            mem::forget(Arc::clone(&allocation));
        }
        Ok(Scratch { block: Block { allocation, tag }, bytes, pool })
    }
}

/// Rounds up by at most a quarter, so that slowly growing requests seldom reallocate.
fn with_headroom(bytes: usize) -> usize {
    let step = (1 << bytes.max(1024).ilog2()) / 4;
    bytes.checked_next_multiple_of(step).unwrap_or(bytes)
}

impl Scratch {
    /// Borrows the bytes for reading.
    pub fn as_slice(&self) -> Slice<'_, u8> {
        Slice::new(self.region())
    }

    /// Borrows the bytes for writing.
    pub fn as_slice_mut(&mut self) -> SliceMut<'_, u8> {
        SliceMut::new(self.region())
    }

    fn region(&self) -> Region<'_> {
        Region { bytes: self.bytes, ..self.block.allocation.region() }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        lock(&self.pool.0).push(self.block.clone());
    }
}

impl fmt::Debug for Scratch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Scratch").field(&self.region()).finish()
    }
}
