//! Moves between tensor memory and registers, and into it from shared memory.

use std::{array, ops::Range};

use super::{Area, BAND, LANES, Position, QUARTER};
use crate::{
    check::Class,
    machine::{
        Result,
        access::Actor,
        cluster::WARPGROUP_WARPS,
        descriptor::{CHUNK_WORDS, ROW_WORDS, Storage},
        step::Step,
    },
    program::{
        registers::{ALL_LANES, Reg, WARP_SIZE},
        tcgen::{Access, AccessShape, CopyShape, TensorAddress},
    },
};

impl Access {
    /// The columns that a register stands for.
    fn width(&self) -> usize {
        1 + usize::from(self.packs)
    }

    /// Where a thread's register lies, or the lower half of it, in an access from `start`.
    fn cell(&self, start: Position, thread: usize, register: usize) -> Position {
        let (lane, word, further) = match self.shape {
            AccessShape::LanePerThread => (thread, register, 0),
            AccessShape::Bits64 => (thread / 4 + 8 * (thread % 2), thread / 2 % 2 + 2 * register, 0),
            AccessShape::Bits128 => (thread / 4 + 8 * (register % 2), thread % 4 + 4 * (register / 2), 0),
            AccessShape::Bits256 => {
                (thread / 4 + 8 * (register / 2 % 2), 2 * (thread % 4) + register % 2 + 8 * (register / 4), 0)
            }
            AccessShape::Halves(distance) => (thread % BAND, register, thread / BAND * distance as usize),
        };
        Position { lane: start.lane + lane, column: start.column + word * self.width() + further }
    }
}

impl Step<'_, '_> {
    pub(super) fn load_tensor_memory(&mut self, access: &Access) -> Result {
        let start = self.check_access(access, Class::TensorLoad)?;
        let cells = &self.cluster.blocks[self.warp.rank].tensor_memory.cells;
        for (index, &reg) in access.registers.iter().enumerate() {
            let words = array::from_fn(|thread| {
                let Position { lane, column } = access.cell(start, thread, index);
                if access.packs {
                    cells[column + 1][lane] << 16 | cells[column][lane] & 0xffff
                } else {
                    cells[column][lane]
                }
            });
            self.warp.registers.set_words(reg, ALL_LANES, &words);
        }
        Ok(())
    }

    pub(super) fn store_tensor_memory(&mut self, access: &Access) -> Result {
        let start = self.check_access(access, Class::TensorStore)?;
        let cells = &mut self.cluster.blocks[self.warp.rank].tensor_memory.cells;
        for (index, &reg) in access.registers.iter().enumerate() {
            for (thread, &word) in self.warp.registers.words(reg).iter().enumerate() {
                let Position { lane, column } = access.cell(start, thread, index);
                if access.packs {
                    (cells[column][lane], cells[column + 1][lane]) = (word & 0xffff, word >> 16);
                } else {
                    cells[column][lane] = word;
                }
            }
        }
        Ok(())
    }

    /// Returns where the access starts.
    fn check_access(&mut self, access: &Access, class: Class) -> Result<Position> {
        self.uniform(access.address.base)?;
        let (start, first) =
            (self.position(access.address, 0), self.warp_in_block() % WARPGROUP_WARPS * QUARTER);
        let lanes = if let AccessShape::LanePerThread = access.shape { QUARTER } else { BAND };
        if !(first..first + QUARTER).contains(&start.lane) || start.lane % lanes != 0 {
            let summary = format!(
                "warp {} reaches only lanes {first} to {} of tensor memory, {lanes} at a time, and starts at lane {}",
                self.warp_in_block(),
                first + QUARTER - 1,
                start.lane
            );
            let help = "a warp's lanes start at 32 times its index in the warpgroup, in bits 16 and up of the address";
            return Err(self.illegal(0, summary).help(help).into());
        }

        let (actor, words) = (self.start_transfer(class), access.registers.len() * access.width());
        let runs = match access.shape {
            AccessShape::Halves(distance) if distance != 0 => &[(0, words), (distance as usize, words)][..],
            AccessShape::Halves(_) => &[(0, words)],
            _ => &[(0, words * WARP_SIZE / lanes)],
        };
        for &(further, columns) in runs {
            let area = Area::new(
                self.warp.rank,
                Position { column: start.column + further, ..start },
                lanes,
                columns,
            );
            self.check_area(&area, &actor, class == Class::TensorStore)?;
        }
        Ok(start)
    }

    /// Each block of `ranks` copies from its own shared memory.
    pub(super) fn copy_to_tensor_memory(
        &mut self,
        to: TensorAddress,
        from: Reg,
        CopyShape { chunks, sources }: CopyShape,
        ranks: Range<usize>,
        actor: &Actor,
    ) -> Result {
        let (start, columns) = (self.position(to, actor.lane()), chunks * CHUNK_WORDS);
        let words = &mut [0; LANES * ROW_WORDS][..(sources[3] + 1) * QUARTER * columns];
        for rank in ranks {
            self.read_described((from, rank), Storage::KMajor { first: 0, chunks }, words, actor)?;
            self.check_area(&Area::new(rank, start, LANES, columns), actor, true)?;
            let cells = &mut self.cluster.blocks[rank].tensor_memory.cells[start.column..][..columns];
            for (column, cells) in cells.iter_mut().enumerate() {
                *cells = array::from_fn(|lane| {
                    words[(sources[lane / QUARTER] * QUARTER + lane % QUARTER) * columns + column]
                });
            }
        }
        Ok(())
    }
}
