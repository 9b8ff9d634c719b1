//! One thread's access to a run of bytes, in any space: its bounds, its checks, and the data.

use std::ops::Range;

use super::{
    Result, Stop,
    cluster::Visit,
    global::{Mapped, byte_mask, first_unwritten, split_into_lines},
    step::Step,
};
use crate::{
    Space,
    check::{Agent, Class, LINE_BYTES, Probe, Stamp, Time},
    program::{
        address::{Address, AddressSpace, RANK_SHIFT, SHARED_OFFSET_MASK},
        op::Scope,
        registers::{Lanes, Mask, first_lane},
    },
};

/// Bytes that are known to lie within bounds.
#[derive(Clone, Copy)]
pub(super) enum Place<'a> {
    Global { address: u64, mapped: Mapped<'a> },
    Shared { rank: usize, offset: u32 },
    Local(usize),
    Parameter(usize),
}

/// Who makes an access.
#[derive(Clone, Copy)]
pub(super) struct Actor {
    pub stamp: Stamp,
    /// The lanes on whose behalf it acts, and whose knowledge therefore counts.
    pub lanes: Mask,
}

impl Actor {
    pub(super) fn lane(&self) -> usize {
        first_lane(self.lanes)
    }
}

impl<'a> Step<'_, 'a> {
    /// A lane itself.
    #[inline]
    pub(super) fn actor(&self, lane: usize, scope: Option<Scope>) -> Actor {
        let (knowledge, lanes, class) = (&self.warp.knowledge, 1 << lane, Class::Ordinary);
        let (agent, cluster, thread) = (knowledge.first_agent, knowledge.cluster, self.warp.thread(0));
        Actor {
            stamp: Stamp { time: knowledge.time, agent, cluster, lanes, pc: self.pc, thread, class, scope },
            lanes,
        }
    }

    /// Another agent, acting for a lane.
    #[inline]
    pub(super) fn proxy_actor(&self, lane: usize, class: Class, agent: Agent, time: Time) -> Actor {
        let (cluster, thread) = (self.cluster.id, self.warp.thread(lane));
        Actor {
            stamp: Stamp { time, agent, cluster, lanes: 1, pc: self.pc, thread, class, scope: None },
            lanes: 1 << lane,
        }
    }

    pub(super) fn addresses(&self, address: Address) -> Lanes<u64> {
        let mut addresses = self.warp.registers.values(address.base);
        addresses.iter_mut().for_each(|base| *base = base.wrapping_add_signed(address.offset));
        addresses
    }

    /// Resolves a lane's memory operand.
    pub(super) fn locate_operand(
        &mut self,
        address: Address,
        bytes: usize,
        alignment: usize,
        lane: usize,
    ) -> Result<Place<'a>> {
        let value = self.warp.registers.value(address.base, lane).wrapping_add_signed(address.offset);
        self.locate(address.space, value, bytes, alignment, lane)
    }

    /// Resolves a lane's operand that has to be in shared memory, to a block's rank and an offset.
    pub(super) fn locate_shared_operand(
        &mut self,
        address: Address,
        bytes: usize,
        alignment: usize,
        lane: usize,
    ) -> Result<(usize, u32)> {
        match self.locate_operand(address, bytes, alignment, lane)? {
            Place::Shared { rank, offset } => Ok((rank, offset)),
            _ => Err(self.illegal(lane, "an address that must be in shared memory is not").into()),
        }
    }

    /// Checks bounds and alignment.
    #[inline]
    pub(super) fn locate(
        &mut self,
        space: AddressSpace,
        address: u64,
        bytes: usize,
        alignment: usize,
        lane: usize,
    ) -> Result<Place<'a>> {
        match self.try_locate(space, address, bytes) {
            Some(place) if address & (alignment as u64 - 1) == 0 => Ok(place),
            Some(_) => Err(self.misaligned(space.resolve(address), address, alignment, lane).into()),
            None => Err(self.out_of_bounds(space.resolve(address), address, bytes, lane).into()),
        }
    }

    /// The place of these bytes, if one buffer or variable holds them all.
    #[inline]
    pub(super) fn try_locate(
        &mut self,
        space: AddressSpace,
        address: u64,
        bytes: usize,
    ) -> Option<Place<'a>> {
        // Only global memory has 64-bit addresses, and the windows of the rest are aligned to 32 bits.
        let narrow = address as u32;
        let fits = |size: usize| (narrow as usize).saturating_add(bytes) <= size;
        match space.resolve(address) {
            AddressSpace::Generic | AddressSpace::Global => self
                .worker
                .global
                .map(self.launch, address, bytes as u64)
                .map(|mapped| Place::Global { address, mapped }),
            space @ (AddressSpace::Shared | AddressSpace::SharedCluster) => {
                self.locate_in_cluster(space, narrow, bytes)
            }
            AddressSpace::Local => {
                fits(self.launch.program.local_bytes as usize).then_some(Place::Local(narrow as usize))
            }
            AddressSpace::Parameter => {
                fits(self.launch.parameters.len()).then_some(Place::Parameter(narrow as usize))
            }
        }
    }

    #[inline]
    fn locate_in_cluster(&self, space: AddressSpace, address: u32, bytes: usize) -> Option<Place<'a>> {
        let (named_rank, offset) = ((address >> RANK_SHIFT) as usize, address & SHARED_OFFSET_MASK);
        let rank = match space {
            // A block's own memory may be addressed with or without its rank.
            AddressSpace::Shared => {
                (named_rank == 0 || named_rank == self.warp.rank).then_some(self.warp.rank)?
            }
            _ => named_rank,
        };
        let (layout, end) = (&self.launch.program.shared, (offset as usize).saturating_add(bytes));
        let is_dynamic = offset >= layout.dynamic_start && end <= self.cluster.blocks.get(rank)?.shared.len();
        let is_static = || {
            layout
                .variables
                .iter()
                .any(|variable| variable.range.start <= offset && end <= variable.range.end as usize)
        };
        (is_dynamic || (is_static() && rank < self.cluster.blocks.len()))
            .then_some(Place::Shared { rank, offset })
    }

    #[inline]
    pub(super) fn read(&mut self, place: Place<'a>, data: &mut [u8], actor: &Actor) -> Result {
        match place {
            Place::Global { address, mapped } => return self.read_global(address, mapped, data, actor),
            Place::Shared { rank, offset } => {
                self.check_shared(rank, offset, data.len(), actor, None)?;
                data.copy_from_slice(&self.cluster.blocks[rank].shared[offset as usize..][..data.len()]);
            }
            Place::Local(offset) => {
                let bytes = self.local_bytes(offset, data.len(), actor);
                if self.launch.is_checked && self.warp.local_written[bytes.clone()].contains(&false) {
                    self.unwritten_local(offset as u32, actor)?;
                }
                data.copy_from_slice(&self.warp.local[bytes]);
            }
            Place::Parameter(offset) => data.copy_from_slice(&self.launch.parameters[offset..][..data.len()]),
        }
        Ok(())
    }

    #[inline]
    pub(super) fn write(&mut self, place: Place<'a>, data: &[u8], actor: &Actor) -> Result {
        let target = match place {
            Place::Global { address, mapped } => return self.write_global(address, mapped, data, actor),
            Place::Shared { rank, offset } => {
                let bytes = offset as usize..offset as usize + data.len();
                let changes_nothing = self.cluster.blocks[rank].shared[bytes.clone()] == *data;
                self.check_shared(rank, offset, data.len(), actor, Some(changes_nothing))?;
                self.worker.has_progressed |= !changes_nothing;
                &mut self.cluster.blocks[rank].shared[bytes]
            }
            Place::Local(offset) => {
                let bytes = self.local_bytes(offset, data.len(), actor);
                self.warp.local_written[bytes.clone()].fill(true);
                self.worker.has_progressed |= self.warp.local[bytes.clone()] != *data;
                &mut self.warp.local[bytes]
            }
            Place::Parameter(_) => {
                return Err(self.illegal(actor.lane(), "a kernel's parameters are read-only").into());
            }
        };
        target.copy_from_slice(data);
        Ok(())
    }

    fn local_bytes(&self, offset: usize, bytes: usize, actor: &Actor) -> Range<usize> {
        let start = actor.lane() * self.launch.program.local_bytes as usize + offset;
        start..start + bytes
    }

    /// `write` is `None` for a read, and for a write whether it leaves the bytes as they are.
    #[inline]
    pub(super) fn check_shared(
        &mut self,
        rank: usize,
        offset: u32,
        bytes: usize,
        actor: &Actor,
        write: Option<bool>,
    ) -> Result {
        if !self.launch.is_checked {
            return Ok(());
        }
        if rank != self.warp.rank && actor.stamp.class == Class::Ordinary {
            let cluster_phase = Some(self.warp.cluster_arrivals);
            self.visit(rank, Visit { stamp: actor.stamp, offset, cluster_phase }, actor.lane())?;
        }
        for (line, within) in split_into_lines(offset.into(), bytes) {
            let observer = self.warp.knowledge.observer(actor.lanes);
            let probe = Probe {
                stamp: actor.stamp,
                observer,
                is_write: write.is_some(),
                changes_nothing: write == Some(true),
            };
            let shadow_line = &mut self.cluster.blocks[rank].lines[line as usize / LINE_BYTES];
            if let Some(conflict) = self.cluster.shadow.access(shadow_line, within, &probe) {
                self.conflict(conflict, Space::Shared, line, actor, write.is_some())?;
            }
        }
        Ok(())
    }

    fn read_global(
        &mut self,
        address: u64,
        mapped: Mapped<'a>,
        mut data: &mut [u8],
        actor: &Actor,
    ) -> Result {
        self.check_order_of_launches(address, mapped, data.len(), actor, false)?;
        for (line_address, within) in split_into_lines(address, data.len()) {
            let effects = &mut self.worker.global.effects;
            let line = if self.launch.is_checked {
                Some(effects.touch(line_address))
            } else {
                effects.find(line_address)
            };
            let original = &mapped.buffer.data[(line_address - mapped.buffer.base) as usize..];
            let contents = line.and_then(|line| effects.contents(line)).map_or(original, |contents| contents);
            let part;
            (part, data) = data.split_at_mut(within.len());
            part.copy_from_slice(&contents[within.clone()]);
            let Some(index) = line.filter(|_| self.launch.is_checked) else { continue };
            let line = &mut effects.lines[index];
            line.read |= byte_mask(&within);
            let unwritten = if mapped.is_fully_initialised {
                None
            } else {
                first_unwritten(mapped.buffer, line, byte_mask(&within))
            };
            if mapped.is_watched || line.written != 0 {
                self.check_global(index, within, actor, None)?;
            }
            if let Some(address) = unwritten {
                self.suspect_unwritten(|_| mapped.buffer.locate(address), actor);
            }
        }
        Ok(())
    }

    fn write_global(&mut self, address: u64, mapped: Mapped<'a>, mut data: &[u8], actor: &Actor) -> Result {
        if mapped.buffer.space == Space::Constant {
            return Err(self
                .illegal(actor.lane(), "constant memory is read-only")
                .at(mapped.buffer.locate(address))
                .into());
        }
        self.check_order_of_launches(address, mapped, data.len(), actor, true)?;
        for (line_address, within) in split_into_lines(address, data.len()) {
            let effects = &mut self.worker.global.effects;
            let (index, contents) = effects
                .prepare_write(mapped, line_address, byte_mask(&within))
                .ok_or(Stop::Watch(mapped.buffer.base))?;
            let target = &mut contents[within.clone()];
            let part;
            (part, data) = data.split_at(within.len());
            let changes_nothing = target == part;
            target.copy_from_slice(part);
            self.worker.has_progressed |= !changes_nothing;
            if self.launch.is_checked {
                self.check_global(index, within, actor, Some(changes_nothing))?;
            }
        }
        Ok(())
    }

    #[inline]
    fn check_global(
        &mut self,
        line: usize,
        within: Range<usize>,
        actor: &Actor,
        write: Option<bool>,
    ) -> Result {
        let observer = self.warp.knowledge.observer(actor.lanes);
        let probe = Probe {
            stamp: actor.stamp,
            observer,
            is_write: write.is_some(),
            changes_nothing: write == Some(true),
        };
        let global = &mut self.worker.global;
        let Some(conflict) = global.shadow.access(&mut global.effects.shadow_lines[line], within, &probe)
        else {
            return Ok(());
        };
        let address = global.effects.lines[line].address;
        self.conflict(conflict, Space::Global, address, actor, write.is_some())
    }

    /// Checks what concerns other clusters and other launches.
    #[inline]
    fn check_order_of_launches(
        &self,
        address: u64,
        mapped: Mapped<'a>,
        bytes: usize,
        actor: &Actor,
        is_write: bool,
    ) -> Result {
        if actor.stamp.scope.is_some() && !self.worker.runs_together {
            return Err(Stop::RunTogether);
        }
        if !(mapped.is_contended && self.launch.is_checked) {
            return Ok(());
        }
        let has_waited = self.warp.knowledge.observer(actor.lanes).clock.follows_prerequisites;
        let now = if has_waited { self.launch.prerequisites } else { self.launch.start };
        let offset = address - mapped.buffer.base;
        match mapped.buffer.collision(now, offset..offset + bytes as u64, is_write) {
            Some(collision) => Err(self.collision(&collision, mapped.buffer, actor, is_write).into()),
            None => Ok(()),
        }
    }
}
