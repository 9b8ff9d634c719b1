//! A block's tensor memory, and the columns of it that are allocated.

use std::ops::Range;

use super::{Area, BAND, COLUMNS, LANES, Position, order::History};
use crate::{
    Fault, FaultKind,
    check::{Class, Stamp},
    machine::{Result, access::Place, step::Step, warp::Wait},
    program::{address::Address, registers::Reg, tcgen::TensorAddress},
};

const FEWEST_COLUMNS: usize = 32;
/// What a cell holds before it is written: a NaN in every floating type, should checks be off.
const POISON: u32 = !0;

struct Allocation {
    columns: Range<usize>,
    made: Stamp,
}

#[derive(Default)]
pub(in crate::machine) struct TensorMemory {
    /// Column by column. Both are empty until something is allocated.
    pub(super) cells: Vec<[u32; LANES]>,
    pub(super) histories: Vec<[History; LANES / BAND]>,
    allocations: Vec<Allocation>,
    latest_size: Option<usize>,
    pub(super) has_relinquished: bool,
    /// How many allocations and releases it has joined as one of a pair.
    pub(in crate::machine) meetings: u32,
    /// When its tensor core is next free on the trace's timeline.
    pub(super) busy_until: u64,
}

impl TensorMemory {
    /// The first free run of `count` columns that is aligned to its size.
    pub(in crate::machine) fn room_for(&self, count: usize) -> Option<Range<usize>> {
        let is_free = |run: &Range<usize>| {
            self.allocations
                .iter()
                .all(|taken| taken.columns.end <= run.start || run.end <= taken.columns.start)
        };
        (0..COLUMNS).step_by(count).map(|start| start..start + count).find(is_free)
    }

    pub(in crate::machine) fn describe_use(&self) -> String {
        let taken: usize = self.allocations.iter().map(|allocation| allocation.columns.len()).sum();
        format!("{taken} of the {COLUMNS} are allocated")
    }

    /// The first place in `area` that is not allocated.
    pub(super) fn first_outside(&self, area: &Area) -> Option<Position> {
        if area.lanes.end > LANES {
            return Some(Position { lane: area.lanes.start.max(LANES), column: area.columns.start });
        }
        let is_allocated = |column| self.allocations.iter().any(|taken| taken.columns.contains(&column));
        let column = area.columns.clone().find(|&column| !is_allocated(column))?;
        Some(Position { lane: area.lanes.start, column })
    }
}

impl Step<'_, '_> {
    pub(super) fn allocate(&mut self, result: Address, columns: Reg, blocks: usize) -> Result<Option<Wait>> {
        self.cta_group(blocks, 0)?;
        let (count, mut actor) = (self.uniform(columns)? as usize, self.actor(0, None));
        actor.stamp.class = Class::Allocation;
        let memory = &self.cluster.blocks[self.warp.rank].tensor_memory;
        let complaint = if !(count.is_power_of_two() && (FEWEST_COLUMNS..=COLUMNS).contains(&count)) {
            Some(format!(
                "{count} columns of tensor memory are not a power of two from {FEWEST_COLUMNS} to {COLUMNS}"
            ))
        } else if memory.has_relinquished {
            Some("a block allocates tensor memory after it has relinquished its permit".to_owned())
        } else {
            let earlier = memory.latest_size.filter(|&earlier| earlier < count);
            earlier
                .map(|earlier| format!("an allocation of {count} columns follows a smaller one of {earlier}"))
        };
        if let Some(complaint) = complaint {
            return Err(self.illegal(0, complaint).into());
        }
        let Some(columns) = memory.room_for(count) else { return Ok(Some(Wait::Columns(count))) };

        let (rank, offset) = self.locate_shared_operand(result, 4, 4, 0)?;
        self.write(Place::Shared { rank, offset }, &(columns.start as u32).to_le_bytes(), &actor)?;
        // The warp does it as one, so each of its lanes may read the address at once.
        self.warp.knowledge.synchronise(!0);
        let memory = &mut self.block().tensor_memory;
        memory.cells.resize(COLUMNS, [POISON; LANES]);
        memory.histories.resize_with(COLUMNS, Default::default);
        memory.allocations.push(Allocation { columns, made: actor.stamp });
        memory.latest_size = Some(count);
        Ok(self.meet_peer(blocks))
    }

    pub(super) fn free(
        &mut self,
        address: TensorAddress,
        columns: Reg,
        blocks: usize,
    ) -> Result<Option<Wait>> {
        let (start, count) = (Position::of(self.uniform(address.base)?), self.uniform(columns)? as usize);
        let area = Area::new(self.warp.rank, start, LANES, count);
        let is_named = |allocation: &Allocation| start.lane == 0 && allocation.columns == area.columns;
        let Some(index) = self.block().tensor_memory.allocations.iter().position(is_named) else {
            let summary = format!("no allocation of {count} columns of tensor memory starts at {start}");
            return Err(self.illegal(0, summary).into());
        };
        self.warp.knowledge.pool();
        self.check_area(&area, &self.actor(0, None), true)?;
        let memory = &mut self.block().tensor_memory;
        memory.allocations.remove(index);
        memory.cells[area.columns.clone()].fill([POISON; LANES]);
        memory.histories[area.columns].fill_with(Default::default);
        self.worker.has_progressed = true;
        Ok(self.meet_peer(blocks))
    }

    /// Hardware may hold a warp until its peer has come as far, so the model always does.
    fn meet_peer(&mut self, blocks: usize) -> Option<Wait> {
        (blocks == 2).then(|| {
            self.block().tensor_memory.meetings += 1;
            Wait::Peer(self.block().tensor_memory.meetings)
        })
    }

    /// Call it when a block ends.
    pub(in crate::machine) fn check_for_leaks(&self, lane: usize) -> Result {
        let Some(leaked) = self.cluster.blocks[self.warp.rank].tensor_memory.allocations.first() else {
            return Ok(());
        };
        let summary =
            format!("a block exits with {} columns of tensor memory allocated", leaked.columns.len());
        let fault: Box<Fault> =
            self.fault(FaultKind::Leak, lane, summary, "is the last of its block to exit");
        let fault = fault.by(self.launch.stamp_site(&leaked.made, "allocated them"));
        Err(fault.help("execute `tcgen05.dealloc` once every access to them is complete").into())
    }
}
