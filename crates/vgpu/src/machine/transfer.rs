//! Loads, stores and atomics, and `ldmatrix` and `stmatrix`.

use std::array;

use smallvec::SmallVec;

use super::{
    Result,
    access::Place,
    step::Step,
    traffic::{Direction, Request},
};
use crate::{
    check::Class,
    program::{
        address::{AddressSpace, RANK_SHIFT},
        op::{Atomic, MatrixTransfer, Ordering, Transfer},
        registers::{ALL_LANES, Lanes, Mask, Reg, WARP_SIZE, first_lane, lanes},
    },
    syntax::Type,
};

/// The bytes of one lane's access, with room to read 8 from any offset in it.
pub(super) type Payload = [u8; 40];
const EMPTY: Payload = [0; 40];
const MATRIX_ROWS: usize = 8;
const MATRIX_ROW_BYTES: usize = 16;

/// The element that starts at `offset`, under whatever follows it.
pub(super) fn element_at(payload: &Payload, offset: usize) -> u64 {
    u64::from_le_bytes(array::from_fn(|index| payload[offset + index]))
}

/// The locations of a strong access, as global and shared memory's publications know them.
#[derive(Default)]
struct Locations {
    global: SmallVec<[u64; 2]>,
    shared: SmallVec<[u64; 2]>,
}

impl Locations {
    fn add(&mut self, place: Place<'_>) {
        let (list, key) = match place {
            Place::Global { address, .. } => (&mut self.global, address),
            Place::Shared { rank, offset } => {
                (&mut self.shared, (rank as u64) << RANK_SHIFT | u64::from(offset))
            }
            Place::Local(_) | Place::Parameter(_) => return,
        };
        if list.last() != Some(&key) {
            list.push(key);
        }
    }
}

impl Step<'_, '_> {
    /// A lane's registers as the bytes of a vector.
    pub(super) fn pack(&self, registers: &[Reg], element: Type, lane: usize) -> Payload {
        let mut payload = EMPTY;
        for (index, &reg) in registers.iter().enumerate() {
            payload[index * element.bytes() as usize..][..8]
                .copy_from_slice(&self.warp.registers.value(reg, lane).to_le_bytes());
        }
        payload
    }

    fn unpack(&mut self, registers: &[Reg], element: Type, payloads: &Lanes<Payload>, mask: Mask) {
        for (index, &reg) in registers.iter().enumerate() {
            let offset = index * element.bytes() as usize;
            if element.bits() == 32 && !reg.is_wide {
                self.warp.registers.set_words(
                    reg,
                    mask,
                    &array::from_fn(|lane| element_at(&payloads[lane], offset) as u32),
                );
            } else {
                self.warp.registers.set_values(
                    reg,
                    mask,
                    &array::from_fn(|lane| element.value(element_at(&payloads[lane], offset)) as u64),
                );
            }
        }
    }

    pub(super) fn load(&mut self, transfer: &Transfer, active: Mask) -> Result {
        // With the size a constant, each lane's copy is a move or two.
        match transfer.element.bytes() as usize * transfer.registers.len() {
            1 => self.load_sized::<1>(transfer, active),
            2 => self.load_sized::<2>(transfer, active),
            4 => self.load_sized::<4>(transfer, active),
            8 => self.load_sized::<8>(transfer, active),
            16 => self.load_sized::<16>(transfer, active),
            _ => self.load_sized::<32>(transfer, active),
        }
    }

    fn load_sized<const BYTES: usize>(&mut self, transfer: &Transfer, active: Mask) -> Result {
        let Transfer { address, element, ref registers, ordering } = *transfer;
        let (addresses, mut payloads) = (self.addresses(address), [EMPTY; WARP_SIZE]);
        let (mut request, mut locations) = (Request::default(), Locations::default());
        let first = first_lane(active);
        let is_uniform_parameter = address.space == AddressSpace::Parameter
            && addresses.iter().all(|&other| other == addresses[first]);
        for lane in lanes(if is_uniform_parameter { 1 << first } else { active }) {
            let place = self.locate(address.space, addresses[lane], BYTES, BYTES, lane)?;
            self.read(
                place,
                &mut payloads[lane][..BYTES],
                &self.actor(lane, ordering.map(|ordering| ordering.scope)),
            )?;
            request.add(lane, place);
            if ordering.is_some() {
                locations.add(place);
            }
        }
        if is_uniform_parameter {
            payloads = [payloads[first]; WARP_SIZE];
        }
        if let Some(ordering) = ordering {
            self.warp.has_polled = true;
            self.synchronise_read(&locations, ordering, active);
        }
        self.unpack(registers, element, &payloads, active);
        self.count(&request, BYTES, Direction::Load);
        Ok(())
    }

    pub(super) fn store(&mut self, transfer: &Transfer, active: Mask) -> Result {
        match transfer.element.bytes() as usize * transfer.registers.len() {
            1 => self.store_sized::<1>(transfer, active),
            2 => self.store_sized::<2>(transfer, active),
            4 => self.store_sized::<4>(transfer, active),
            8 => self.store_sized::<8>(transfer, active),
            16 => self.store_sized::<16>(transfer, active),
            _ => self.store_sized::<32>(transfer, active),
        }
    }

    fn store_sized<const BYTES: usize>(&mut self, transfer: &Transfer, active: Mask) -> Result {
        let Transfer { address, element, ref registers, ordering } = *transfer;
        let (addresses, mut request, mut locations) =
            (self.addresses(address), Request::default(), Locations::default());
        for lane in lanes(active) {
            let place = self.locate(address.space, addresses[lane], BYTES, BYTES, lane)?;
            let payload = self.pack(registers, element, lane);
            self.write(place, &payload[..BYTES], &self.actor(lane, ordering.map(|ordering| ordering.scope)))?;
            request.add(lane, place);
            if ordering.is_some() {
                locations.add(place);
            }
        }
        if let Some(ordering) = ordering {
            self.synchronise_write(&locations, ordering, false, active);
        }
        self.count(&request, BYTES, Direction::Store);
        Ok(())
    }

    pub(super) fn atomic(&mut self, atomic: &Atomic, active: Mask) -> Result {
        let Atomic { address, element, ordering, .. } = *atomic;
        let size = element.bytes() as usize;
        let bytes = size * atomic.operands.len();
        let (addresses, mut olds, mut locations) =
            (self.addresses(address), [EMPTY; WARP_SIZE], Locations::default());
        for lane in lanes(active) {
            let (place, actor) = (
                self.locate(address.space, addresses[lane], bytes, bytes, lane)?,
                self.actor(lane, Some(ordering.scope)),
            );
            self.read(place, &mut olds[lane][..bytes], &actor)?;
            let (mut new, second) = (EMPTY, self.warp.registers.value(atomic.second_operand, lane));
            for (offset, &operand) in (0..).step_by(size).zip(&atomic.operands) {
                let value = (atomic.update)(
                    element_at(&olds[lane], offset),
                    self.warp.registers.value(operand, lane),
                    second,
                );
                new[offset..][..8].copy_from_slice(&value.to_le_bytes());
            }
            self.write(place, &new[..bytes], &actor)?;
            locations.add(place);
        }
        // A reduction returns nothing, and so neither polls nor acquires.
        if !atomic.results.is_empty() {
            self.warp.has_polled = true;
            self.synchronise_read(&locations, ordering, active);
        }
        self.synchronise_write(&locations, ordering, true, active);
        self.unpack(&atomic.results, element, &olds, active);
        self.counters().atomics += u64::from(active.count_ones());
        Ok(())
    }

    fn synchronise_read(&mut self, locations: &Locations, ordering: Ordering, mask: Mask) {
        let knowledge = &mut self.warp.knowledge;
        knowledge.read(mask, locations.global.iter().copied(), ordering, &self.worker.global.publications);
        knowledge.read(mask, locations.shared.iter().copied(), ordering, &self.cluster.publications);
    }

    fn synchronise_write(&mut self, locations: &Locations, ordering: Ordering, also_reads: bool, mask: Mask) {
        let spaces = [
            (&locations.global, &mut self.worker.global.publications),
            (&locations.shared, &mut self.cluster.publications),
        ];
        for (addresses, publications) in spaces.into_iter().filter(|(addresses, _)| !addresses.is_empty()) {
            self.warp.knowledge.write(mask, addresses.iter().copied(), ordering, also_reads, publications);
        }
    }

    /// Lane `8 * m + r` gives the address of row `r` of matrix `m`. In a register, each lane holds two neighbours of a row.
    pub(super) fn load_matrix(&mut self, transfer: &MatrixTransfer) -> Result {
        let (addresses, mut request) = (self.addresses(transfer.address), Request::default());
        // No lane goes on until all have their data, so the read belongs to the warp as a whole.
        let (agent, time) = (self.warp.knowledge.first_agent + WARP_SIZE as u32, self.warp.knowledge.time);
        for (matrix, &reg) in transfer.registers.iter().enumerate() {
            let mut bytes = [0; MATRIX_ROWS * MATRIX_ROW_BYTES];
            for (row, lane) in
                bytes.as_chunks_mut::<MATRIX_ROW_BYTES>().0.iter_mut().zip(matrix * MATRIX_ROWS..)
            {
                let place = self.locate_matrix_row(transfer, addresses[lane], lane)?;
                self.read(place, row, &self.proxy_actor(lane, Class::Ordinary, agent, time))?;
                request.add(lane, place);
            }
            let words = array::from_fn(|lane| u32::from_le_bytes(bytes.as_chunks().0[lane]));
            self.warp.registers.set_words(
                reg,
                ALL_LANES,
                &if transfer.transposes { transpose(&words) } else { words },
            );
        }
        self.count(&request, MATRIX_ROW_BYTES, Direction::MatrixLoad);
        Ok(())
    }

    pub(super) fn store_matrix(&mut self, transfer: &MatrixTransfer) -> Result {
        let (addresses, mut request) = (self.addresses(transfer.address), Request::default());
        for (matrix, &reg) in transfer.registers.iter().enumerate() {
            let words = self.warp.registers.words(reg);
            let bytes = if transfer.transposes { transpose(words) } else { *words }.map(u32::to_le_bytes);
            for (row, lane) in
                bytes.as_flattened().as_chunks::<MATRIX_ROW_BYTES>().0.iter().zip(matrix * MATRIX_ROWS..)
            {
                let place = self.locate_matrix_row(transfer, addresses[lane], lane)?;
                self.write(place, row, &self.actor(lane, None))?;
                request.add(lane, place);
            }
        }
        self.count(&request, MATRIX_ROW_BYTES, Direction::Store);
        Ok(())
    }
}

impl<'a> Step<'_, 'a> {
    #[inline]
    fn locate_matrix_row(
        &mut self,
        transfer: &MatrixTransfer,
        address: u64,
        lane: usize,
    ) -> Result<Place<'a>> {
        match self.locate(transfer.address.space, address, MATRIX_ROW_BYTES, MATRIX_ROW_BYTES, lane)? {
            place @ Place::Shared { rank, .. } if rank == self.warp.rank => Ok(place),
            _ => Err(self.illegal(lane, "a matrix row must lie in the block's own shared memory").into()),
        }
    }
}

/// Transposes an 8×8 matrix of 16-bit elements that a warp holds in one register.
pub(super) fn transpose(words: &Lanes<u32>) -> Lanes<u32> {
    let element = |row: usize, column: usize| words[4 * row + column / 2] >> (16 * (column % 2)) & 0xffff;
    array::from_fn(|lane| element(2 * (lane % 4), lane / 4) | element(2 * (lane % 4) + 1, lane / 4) << 16)
}
