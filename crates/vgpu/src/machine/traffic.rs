//! Counts the sectors and the bank conflicts of a warp's request.

use super::{access::Place, step::Step};
use crate::{
    counters::SECTOR_BYTES,
    program::registers::{Lanes, Mask, WARP_SIZE, lanes},
};

const BANKS: usize = 32;
const BANK_BYTES: usize = 4;

/// Where each lane of a request went.
#[derive(Default)]
pub(super) struct Request {
    addresses: Lanes<u64>,
    global: Mask,
    shared: Mask,
}

impl Request {
    #[inline]
    pub(super) fn global(addresses: &Lanes<u64>, global: Mask) -> Self {
        Self { addresses: *addresses, global, shared: 0 }
    }

    #[inline]
    pub(super) fn shared(offsets: &Lanes<usize>, shared: Mask) -> Self {
        Self { addresses: std::array::from_fn(|lane| offsets[lane] as u64), global: 0, shared }
    }

    #[inline]
    pub(super) fn add(&mut self, lane: usize, place: Place<'_>) {
        match place {
            Place::Global { mapped, .. } if mapped.buffer.space == crate::Space::Constant => {}
            Place::Global { address, .. } => {
                (self.addresses[lane], self.global) = (address, self.global | 1 << lane)
            }
            Place::Shared { offset, .. } => {
                (self.addresses[lane], self.shared) = (offset.into(), self.shared | 1 << lane)
            }
            Place::Local(_) | Place::Parameter(_) => {}
        }
    }

    /// The distinct sectors, and the distinct addresses.
    fn sectors(&self) -> (u64, u64) {
        let (mut sorted, count) = ([0; WARP_SIZE], self.global.count_ones() as usize);
        sorted.iter_mut().zip(lanes(self.global)).for_each(|(slot, lane)| *slot = self.addresses[lane]);
        let sorted = &mut sorted[..count];
        sorted.sort_unstable();
        let distinct =
            |unit: u64| 1 + sorted.windows(2).filter(|pair| pair[0] / unit != pair[1] / unit).count() as u64;
        (distinct(SECTOR_BYTES), distinct(1))
    }

    /// The passes beyond the fewest that accesses of this width could take.
    ///
    /// One pass serves 128 bytes: a whole warp of words, half a warp of 8-byte accesses or a quarter of 16-byte ones.
    /// With `merges_pairs`, twice as many lanes go in a pass when neighbours read the same address throughout.
    fn conflicts(&self, bytes: usize, merges_pairs: bool) -> u64 {
        let is_paired = |step: usize| {
            lanes(self.shared).all(|lane| {
                self.shared >> (lane ^ step) & 1 == 0 || self.addresses[lane] == self.addresses[lane ^ step]
            })
        };
        let unit = bytes.max(BANK_BYTES);
        let slots = BANKS * BANK_BYTES / unit;
        let group = if merges_pairs && slots < WARP_SIZE && (is_paired(1) || is_paired(2)) {
            2 * slots
        } else {
            slots
        };
        let groups = (0..WARP_SIZE)
            .step_by(group)
            .map(|first| self.shared & Mask::MAX >> (WARP_SIZE - group) << first);
        groups.map(|members| self.passes(members, unit.ilog2(), slots).saturating_sub(1)).sum()
    }

    /// The most distinct units that these lanes ask of one bank.
    fn passes(&self, members: Mask, unit_log2: u32, slots: usize) -> u64 {
        // Most requests have no conflict: each bank is asked for only what its last asker wants.
        let (mut wanted, unit) = ([0; BANKS], |lane: usize| self.addresses[lane] >> unit_log2);
        lanes(members).for_each(|lane| wanted[unit(lane) as usize & (slots - 1) & (BANKS - 1)] = unit(lane));
        if lanes(members).all(|lane| wanted[unit(lane) as usize & (slots - 1) & (BANKS - 1)] == unit(lane)) {
            return 1;
        }
        let (mut askers, mut most) = ([0 as Mask; BANKS], 0);
        for lane in lanes(members) {
            let unit = self.addresses[lane] >> unit_log2;
            let askers = &mut askers[unit as usize & (slots - 1)];
            if lanes(*askers).all(|other| self.addresses[other] >> unit_log2 != unit) {
                most = most.max(if *askers == 0 { 1 } else { askers.count_ones() + 1 });
                *askers |= 1 << lane;
            }
        }
        most.into()
    }
}

/// What a request does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Direction {
    Load,
    /// `ldmatrix`, which always takes a pass for each matrix.
    MatrixLoad,
    Store,
}

impl Step<'_, '_> {
    pub(super) fn count(&mut self, request: &Request, bytes: usize, direction: Direction) {
        let counters = self.counters();
        if request.global != 0 {
            let (sectors, addresses) = request.sectors();
            let totals = match direction {
                Direction::Store => [
                    &mut counters.global_store_requests,
                    &mut counters.global_store_sectors,
                    &mut counters.global_store_bytes,
                ],
                _ => [
                    &mut counters.global_load_requests,
                    &mut counters.global_load_sectors,
                    &mut counters.global_load_bytes,
                ],
            };
            totals
                .into_iter()
                .zip([1, sectors, addresses * bytes as u64])
                .for_each(|(total, count)| *total += count);
        }
        if request.shared != 0 {
            let (requests, conflicts) = match direction {
                Direction::Store => {
                    (&mut counters.shared_store_requests, &mut counters.shared_store_conflicts)
                }
                _ => (&mut counters.shared_load_requests, &mut counters.shared_load_conflicts),
            };
            *requests += 1;
            *conflicts += request.conflicts(bytes, direction == Direction::Load);
        }
    }
}
