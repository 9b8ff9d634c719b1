//! The descriptors through which `wgmma` and `tcgen05` find a matrix in shared memory.

use super::{Result, access::Actor, batch::Batch, step::Step};
use crate::{
    Swizzle,
    program::{
        address::{AddressSpace, RANK_SHIFT},
        registers::WARP_SIZE,
    },
};

const CHUNK_BYTES: u32 = 16;
pub(super) const CHUNK_WORDS: usize = 4;
/// An MMA takes 32 bytes of each row of an operand.
pub(super) const ROW_WORDS: usize = 8;

/// The start, the two strides and the base offset, which both kinds have in the same places.
const COMMON_BITS: u64 = 0x000e_3fff_3fff_3fff;

/// A matrix in shared memory.
pub(super) struct Descriptor {
    pub start: u32,
    leading_bytes: u32,
    stride_bytes: u32,
    /// How many 128-byte rows into its pattern the swizzle is at an aligned address.
    base_offset: u32,
    swizzle: Swizzle,
}

/// How the part of a matrix that is read lies in memory.
#[derive(Clone, Copy)]
pub(super) enum Storage {
    /// Rows from `first` on, each with this many chunks along k.
    KMajor { first: usize, chunks: usize },
    /// This many rows of k, each from this chunk along M or N on.
    MnMajor { depth: usize, first_chunk: usize },
}

impl Storage {
    /// An MMA's operand from row `first` of M or N on, whose elements have `bits`.
    pub(super) fn of_operand(is_mn_major: bool, first: usize, bits: u32) -> Self {
        match is_mn_major {
            true => Self::MnMajor { depth: 256 / bits as usize, first_chunk: first * bits as usize / 128 },
            false => Self::KMajor { first, chunks: ROW_WORDS / CHUNK_WORDS },
        }
    }
}

impl Descriptor {
    fn new(bits: u64, swizzle: Swizzle) -> Self {
        let bytes = |shift: u32| (bits >> shift) as u32 % (1 << 14) * CHUNK_BYTES;
        Self {
            start: bytes(0),
            leading_bytes: bytes(16),
            stride_bytes: bytes(32),
            base_offset: (bits >> 49) as u32 % 8,
            swizzle,
        }
    }

    pub(super) fn of_wgmma(bits: u64) -> Result<Self, &'static str> {
        let swizzle =
            [Swizzle::None, Swizzle::Bytes128, Swizzle::Bytes64, Swizzle::Bytes32][(bits >> 62) as usize];
        if bits & !(COMMON_BITS | 3 << 62) != 0 {
            Err("sets reserved bits")
        } else {
            Ok(Self::new(bits, swizzle))
        }
    }

    /// It is `wgmma`'s, with a version, and two modes that are not modelled.
    pub(super) fn of_tcgen05(bits: u64) -> Result<Self, &'static str> {
        const VERSION: u64 = 1 << 46;
        if bits & VERSION == 0 {
            Err("lacks the 1 in bit 46")
        } else if bits >> 61 == 1 {
            Err("asks for a swizzle of 32-byte atoms, which is not modelled")
        } else if bits & 1 << 52 != 0 {
            Err("gives an absolute leading address, which is not modelled")
        } else {
            Self::of_wgmma(bits ^ VERSION)
        }
    }

    /// The address of the `chunk`-th 16 bytes of a row. Rows run along k if K-major, and along M or N otherwise.
    #[inline]
    fn address(&self, row: u32, chunk: u32, is_mn_major: bool) -> u32 {
        let width = self.swizzle.row_bytes();
        let is_exchanged = is_mn_major && self.swizzle == Swizzle::None;
        let (next_8_rows, next_atom) = if is_exchanged {
            (self.leading_bytes, self.stride_bytes)
        } else {
            (self.stride_bytes, self.leading_bytes)
        };
        let (atom, within) = ((chunk * CHUNK_BYTES) >> width.ilog2(), (chunk * CHUNK_BYTES) & (width - 1));
        let plain = self.start + row / 8 * next_8_rows + row % 8 * width + atom * next_atom + within;
        let shift = self.base_offset * 128;
        self.swizzle.apply(plain.wrapping_sub(shift)).wrapping_add(shift)
    }
}

impl Step<'_, '_> {
    /// Fills `words` from the shared memory of the block `rank`, in the order in which they are stored.
    pub(super) fn read_matrix(
        &mut self,
        (descriptor, rank): (&Descriptor, usize),
        storage: Storage,
        words: &mut [u32],
        actor: &Actor,
    ) -> Result {
        let (first_row, first_chunk, per_row) = match storage {
            Storage::KMajor { first, chunks } => (first as u32, 0, chunks as u32),
            Storage::MnMajor { depth, first_chunk } => {
                (0, first_chunk as u32, (words.len() / CHUNK_WORDS / depth) as u32)
            }
        };
        let is_mn_major = matches!(storage, Storage::MnMajor { .. });
        for (part, start) in words.chunks_mut(CHUNK_WORDS * WARP_SIZE).zip((0..).step_by(WARP_SIZE)) {
            let address = |slot: u32| {
                let (row, chunk) = ((start + slot) / per_row, (start + slot) % per_row);
                (rank as u32) << RANK_SHIFT
                    | descriptor.address(first_row + row, first_chunk + chunk, is_mn_major)
            };
            let mut chunks = [[0; CHUNK_BYTES as usize]; WARP_SIZE];
            let batch = Batch::tile(AddressSpace::SharedCluster, part.len() / CHUNK_WORDS, *actor, address);
            self.read_batch(&batch, &mut chunks)?;
            part.iter_mut()
                .zip(chunks.as_flattened().as_chunks().0)
                .for_each(|(word, &bytes)| *word = u32::from_le_bytes(bytes));
        }
        Ok(())
    }
}
