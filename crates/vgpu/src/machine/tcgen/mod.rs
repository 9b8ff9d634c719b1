//! `tcgen05`. Each operation takes effect when it is issued, and the checks say whether hardware would agree.
//!
//! A warp's loads are one agent and its stores another, which it learns of by waiting. A thread's MMAs and copies
//! are a third, which a commit passes on through an mbarrier.

mod allocation;
mod instruction;
mod multiply;
mod order;
mod transfer;

use std::{fmt, ops::Range};

use smallvec::SmallVec;

pub(super) use self::{allocation::TensorMemory, order::Queues};
use super::{
    Result,
    access::Actor,
    cluster::Visit,
    descriptor::{Descriptor, Storage},
    step::Step,
    warp::Wait,
};
use crate::{
    check::Class,
    program::{
        address::Address,
        registers::{Reg, lanes},
        tcgen::{Issue, TensorAddress, ThreadOperation, WarpOperation},
    },
};

const LANES: usize = 128;
const COLUMNS: usize = 512;
/// The lanes that one warp of a warpgroup can reach.
const QUARTER: usize = 32;
/// No operation takes fewer lanes at a time.
const BAND: usize = 16;

/// A place in tensor memory, which need not exist.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Position {
    lane: usize,
    column: usize,
}

impl Position {
    fn of(address: u32) -> Self {
        Self { lane: address as usize >> 16, column: address as usize & 0xffff }
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "lane {}, column {}", self.lane, self.column)
    }
}

/// A rectangle of one block's tensor memory, in whole bands of lanes.
struct Area {
    rank: usize,
    lanes: Range<usize>,
    columns: Range<usize>,
}

impl Area {
    fn new(rank: usize, Position { lane, column }: Position, lanes: usize, columns: usize) -> Self {
        Self { rank, lanes: lane..lane + lanes, columns: column..column + columns }
    }
}

impl Step<'_, '_> {
    /// Returns what the warp waits for next, if it cannot go on at once.
    pub(super) fn tensor_memory(&mut self, operation: &WarpOperation) -> Result<Option<Wait>> {
        match *operation {
            WarpOperation::Allocate { result, columns, blocks } => {
                return self.allocate(result, columns, blocks);
            }
            WarpOperation::Free { address, columns, blocks } => return self.free(address, columns, blocks),
            WarpOperation::Relinquish => self.block().tensor_memory.has_relinquished = true,
            WarpOperation::Load(ref access) => self.load_tensor_memory(access)?,
            WarpOperation::Store(ref access) => self.store_tensor_memory(access)?,
            WarpOperation::WaitForLoads => self.wait_for_transfers(Class::TensorLoad),
            WarpOperation::WaitForStores => self.wait_for_transfers(Class::TensorStore),
        }
        Ok(None)
    }

    pub(super) fn issue(&mut self, Issue { blocks, operation }: &Issue, lane: usize) -> Result {
        let (ranks, actor) = (self.cta_group(*blocks, lane)?, self.enqueue(lane));
        match *operation {
            ThreadOperation::Multiply(ref multiply) => {
                self.multiply_into_tensor_memory(multiply, ranks, &actor)
            }
            ThreadOperation::Copy { to, from, shape } => {
                self.copy_to_tensor_memory(to, from, shape, ranks, &actor)
            }
            ThreadOperation::Commit { mbarrier, multicast } => self.commit(mbarrier, multicast, &actor),
        }
    }

    /// The ranks of the warp's block, or of its pair.
    fn cta_group(&self, blocks: usize, lane: usize) -> Result<Range<usize>> {
        if !self.cluster.blocks.len().is_multiple_of(blocks) {
            return Err(self
                .illegal(lane, "`.cta_group::2` needs a cluster of an even number of blocks")
                .into());
        }
        let first = self.warp.rank - self.warp.rank % blocks;
        Ok(first..first + blocks)
    }

    fn commit(&mut self, mbarrier: Address, multicast: Option<Reg>, actor: &Actor) -> Result {
        let (rank, offset) = self.locate_mbarrier(mbarrier, actor.lane())?;
        let ranks: SmallVec<[usize; 4]> = lanes(self.destinations(rank, multicast, actor.lane())?).collect();
        let (completed, tick) = (self.completion_of(actor), self.block().tensor_memory.busy_until);
        ranks
            .into_iter()
            .try_for_each(|rank| self.arrive_later((rank, offset), completed.clone(), tick, actor))
    }

    fn position(&self, TensorAddress { base, offset }: TensorAddress, lane: usize) -> Position {
        Position::of(self.warp.registers.words(base)[lane].wrapping_add(offset as u32))
    }

    /// An operand that all lanes must agree on.
    fn uniform(&self, reg: Reg) -> Result<u32> {
        let words = self.warp.registers.words(reg);
        match words.iter().position(|&word| word != words[0]) {
            Some(lane) => Err(self.illegal(lane, "the lanes of a warp give different operands").into()),
            None => Ok(words[0]),
        }
    }

    /// Reads the matrix that a lane's descriptor names, in the block `rank`.
    fn read_described(
        &mut self,
        (descriptor, rank): (Reg, usize),
        storage: Storage,
        words: &mut [u32],
        actor: &Actor,
    ) -> Result {
        let (bits, lane) = (self.warp.registers.value(descriptor, actor.lane()), actor.lane());
        let descriptor = Descriptor::of_tcgen05(bits)
            .map_err(|flaw| self.illegal(lane, format!("the matrix descriptor {bits:#018x} {flaw}")))?;
        self.visit(rank, Visit { stamp: actor.stamp, offset: descriptor.start, cluster_phase: None }, lane)?;
        self.read_matrix((&descriptor, rank), storage, words, actor)
    }
}
