//! Stores D through shared memory. TMA takes it from there, so that a warpgroup can go on while its results
//! leave. Where TMA cannot, the threads copy it along D's contiguous mode, which still coalesces.

use std::cell::RefCell;

use cute_ptx::prelude::*;
use cute_rs::value::ThreadMma;

use super::finish::{each_column_twice, own_elements};
use super::params::Declare;
use super::spec::GemmSpec;
use super::{VECTOR_BYTES, coalesced_copy, shared_tiles, width};
use crate::{Mainloop, Role};

/// A warpgroup writes one buffer while the other is being read.
const BUFFERS: i64 = 2;
/// The rows or columns that a thread copies to D in one round of a loop. Each takes registers for its address.
const UNROLLED: i64 = 8;
/// The rows of a `wgmma`.
pub(super) const ROWS: i64 = 64;

/// The rows that a warpgroup finishes at a time.
fn chunk_rows(spec: &GemmSpec) -> i64 {
    if spec.config.mainloop == Mainloop::Tcgen05 { super::tcgen05::ROWS } else { ROWS }
}

/// The shape of the buffers.
#[derive(Clone, Copy, Debug)]
pub(super) struct Staging {
    dtype: DType,
    major: Major,
    /// The rows and the columns of D in one chunk.
    rows: i64,
    columns: i64,
    /// The columns that TMA stores at a time: fewer than a chunk's if a tile may end within one.
    in_box: i64,
    /// The chunks in one buffer: several narrow ones share a barrier.
    chunks: i64,
    /// The columns of the product that make one of D.
    width: i64,
    warpgroups: i64,
    /// The elements that a thread copies at a time; `None` if TMA does the copying.
    vector: Option<i64>,
}

impl Staging {
    /// `None` if threads had better store to D straight from their registers.
    pub(super) fn of(spec: &GemmSpec) -> Option<Self> {
        let (format, width) = (spec.format(Role::D), if spec.pairs_columns { 2 } else { 1 });
        let (major, element) = (format.major()?, format.dtype.bytes() as i64);
        // More than 64 columns of the product at a time would take too many registers.
        let widest = (SwizzleWidth::B128.bytes() / element).min(64 / width);
        let columns = num_integer::gcd(spec.tile()[1] / width, widest);
        let in_box =
            spec.config.room.map_or(columns, |_| columns.min(width::step(spec.math.types[0]).into()));
        let rows = chunk_rows(spec);
        let chunks = widest.min(spec.tile()[1] / width) / columns;

        // TMA knows no group's end, and is only sure to stop at the end of a whole vector.
        let contiguous_divisor = if major == Major::K { spec.divisors[1] / width } else { spec.divisors[0] };
        let is_whole = format.vector_major().is_some() && contiguous_divisor * element % VECTOR_BYTES == 0;
        let by_tma = is_whole && spec.tma_reaches_d && !spec.grouped;
        // A group may start at any row.
        let vector =
            if is_whole && !(spec.grouped && major == Major::MN) { VECTOR_BYTES / element } else { 1 };
        let fits = columns % 8 == 0
            && columns * element % VECTOR_BYTES == 0
            && (by_tma || rows * columns % (vector * WARPGROUP) == 0);
        (fits && !spec.adds_in_cluster()).then_some(Self {
            dtype: format.dtype,
            major,
            rows,
            columns,
            in_box,
            chunks,
            width,
            warpgroups: spec.mma_threads() / WARPGROUP,
            vector: (!by_tma).then_some(vector),
        })
    }

    /// The shared memory that the kernel for `spec` needs for staging, at most.
    pub(super) fn bytes_for(spec: &GemmSpec) -> i64 {
        let row_bytes = match spec.config.mainloop {
            mainloop if mainloop.has_fragments() => 0,
            // The slices are not the D that `spec` describes.
            _ if spec.config.splits > 1 && !spec.adds_in_cluster() => SwizzleWidth::B128.bytes(),
            _ => Self::of(spec)
                .map_or(0, |staging| staging.chunks * staging.columns * staging.dtype.bytes() as i64),
        };
        spec.mma_threads() / WARPGROUP * BUFFERS * chunk_rows(spec) * row_bytes
    }

    pub(super) fn major(&self) -> Major {
        self.major
    }

    pub(super) fn is_by_tma(&self) -> bool {
        self.vector.is_none()
    }

    /// Whether a chunk goes from registers through `stmatrix` and TMA.
    pub(super) fn takes_halves_by_tma(&self) -> bool {
        self.is_by_tma() && self.takes_halves()
    }

    fn takes_halves(&self) -> bool {
        self.dtype.bits() == 16 && self.width == 1
    }

    pub(super) fn chunks_in_buffer(&self) -> i64 {
        self.chunks
    }

    /// The part of the product that is staged at a time.
    pub(super) fn chunk(&self) -> [i64; 2] {
        [self.rows, self.columns * self.width]
    }

    pub(super) fn declare(self, declare: &mut Declare<'_>) -> Result<StagingBuffers> {
        let tiles = |count| {
            shared_tiles(self.dtype, self.major, SwizzleWidth::B128, [self.rows, self.columns, count])
        };
        let one = tiles(1)?;
        let exit = match self.vector {
            None => {
                let tma_box = TmaBox::of(
                    &SharedLayout {
                        layout: one.layout.select(&[0, 1])?.composition([self.rows, self.in_box])?,
                        ..one
                    },
                    3,
                )?;
                Exit::Tma(declare.tensor_map(Role::D, tma_box))
            }
            Some(vector) => {
                let atom = CopyAtom::vector(self.dtype, vector)?;
                Exit::Threads(coalesced_copy(atom, self.major, [self.rows, self.columns], WARPGROUP)?)
            }
        };
        let slots = declare.builder.shared(tiles(self.warpgroups * BUFFERS * self.chunks)?)?;
        Ok(StagingBuffers { staging: self, exit, slots })
    }
}

/// Who takes a chunk from shared memory to D.
#[derive(Clone)]
enum Exit {
    Tma(TensorMap),
    Threads(TiledCopy),
}

/// The buffers of a block.
#[derive(Clone)]
pub(super) struct StagingBuffers {
    staging: Staging,
    exit: Exit,
    /// `(rows, columns, chunks of all the buffers)`.
    slots: Tensor<Shared>,
}

impl StagingBuffers {
    pub(super) fn map(&self) -> Option<&TensorMap> {
        if let Exit::Tma(map) = &self.exit { Some(map) } else { None }
    }

    pub(super) fn of_warpgroup(&self, warpgroup: Int) -> StagedStore {
        let turn = Var::int(0, 0..=BUFFERS - 1);
        StagedStore { buffers: self.clone(), warpgroup, turn, written: RefCell::default() }
    }
}

/// A chunk of D.
pub(super) struct Destination {
    pub(super) data: Tensor<Global>,
    pub(super) coords: Coords,
    /// The columns from the chunk's first to the tile's end, if that is known only when the kernel runs.
    pub(super) columns_left: Option<Int>,
}

/// One warpgroup's way to D.
pub(super) struct StagedStore {
    buffers: StagingBuffers,
    warpgroup: Int,
    /// The buffer that is being written, and the chunks that it holds so far.
    turn: Var<Int>,
    written: RefCell<Vec<(Tensor<Shared>, Destination)>>,
}

impl StagedStore {
    pub(super) fn chunk(&self) -> [i64; 2] {
        self.buffers.staging.chunk()
    }

    /// Stores a chunk, of which this thread holds `values`. The last of a tile needs a [`flush`](Self::flush).
    pub(super) fn store<T: Scalar>(&self, owner: &ThreadMma<Int>, values: Vec<T>, to: Destination) -> Result {
        let staging = self.buffers.staging;
        if staging.takes_halves() {
            let held =
                Registers::tensor(staging.dtype, owner.tiled().register_layout(Operand::C, self.chunk())?)?;
            own_elements(owner, &held)?.assign(values)?;
            return self.store_halves(owner, &held, to);
        }
        self.fill_slot(owner, to, |slot| {
            let slot = if staging.width == 2 { each_column_twice(slot)? } else { slot.clone() };
            let own = own_elements(owner, &slot)?;
            let held = Registers::like(&own)?;
            held.assign(values)?;
            copy_vectorized(&held, &own, None)
        })
    }

    /// As [`store`](Self::store), for a chunk that is already in D's 16-bit type.
    pub(super) fn store_halves(
        &self,
        owner: &ThreadMma<Int>,
        held: &Tensor<Registers>,
        to: Destination,
    ) -> Result {
        let (Staging { dtype, major, .. }, tiled) = (self.buffers.staging, owner.tiled());
        let pairs = tiled.tile_of(Operand::C).iter().product::<i64>() / tiled.threads() / 2;
        let atom = CopyAtom::stmatrix(dtype, pairs, major == Major::MN)?;
        let copier = TiledCopy::for_mma(atom, tiled, Operand::C)?.thread(owner.index());
        self.fill_slot(owner, to, |slot| copy(copier, held, slot))
    }

    fn fill_slot(
        &self,
        owner: &ThreadMma<Int>,
        to: Destination,
        write: impl FnOnce(&Tensor<Shared>) -> Result,
    ) -> Result {
        let (chunks, written) = (self.buffers.staging.chunks, self.written.borrow().len() as i64);
        let buffer = self.warpgroup * BUFFERS + self.turn.get();
        let slot = self.buffers.slots.slice((.., .., buffer * chunks + written))?;
        write(&slot)?;
        self.written.borrow_mut().push((slot, to));
        if written + 1 == chunks { self.flush(owner) } else { Ok(()) }
    }

    /// Sends off what has been written, and turns to the other buffer.
    pub(super) fn flush(&self, owner: &ThreadMma<Int>) -> Result {
        let written = self.written.take();
        if written.is_empty() {
            return Ok(());
        }
        self.turn.set((self.turn.get() + 1) % BUFFERS);
        // One barrier says both that this buffer is written and that the next is free again.
        let barrier = || sync_threads(1 + self.warpgroup, WARPGROUP);
        match &self.buffers.exit {
            Exit::Tma(map) => {
                let is_leader = owner.index().equals(0);
                fence_async_proxy();
                when(is_leader, || tma_store_wait_read(BUFFERS as u32 - 2))?;
                barrier();
                when(is_leader, || {
                    written
                        .iter()
                        .try_for_each(|(slot, to)| self.store_boxes(map, slot, to))
                        .map(|()| tma_store_commit())
                })
            }
            Exit::Threads(copier) => {
                barrier();
                let Staging { major, rows, columns, .. } = self.buffers.staging;
                let (mut band, across) = ([rows, columns], 1 - major.mode());
                let bands =
                    band[across] / num_integer::gcd(band[across], UNROLLED * copier.tile_shape()[across]);
                band[across] /= bands;
                let copier = copier.thread(owner.index());
                for_range(bands, |index| {
                    written.iter().try_for_each(|(slot, Destination { data, coords, .. })| {
                        let (from, to) = (slot.local_tile(band, index)?, data.local_tile(band, index)?);
                        copy_within(&copier, &from, &to, &coords.local_tile(band, index)?)
                    })
                })
            }
        }
    }

    fn store_boxes(&self, map: &TensorMap, slot: &Tensor<Shared>, to: &Destination) -> Result {
        let Some(columns_left) = to.columns_left else { return map.store(slot, &to.coords) };
        let Staging { rows, columns, in_box, .. } = self.buffers.staging;
        for_range(columns_left.min(columns).max(0) / in_box, |index| {
            let at = ([rows, in_box], (0, index));
            map.store(&slot.local_tile(at.0, at.1)?, &to.coords.local_tile(at.0, at.1)?)
        })
    }

    /// Keeps the block's shared memory alive until TMA has read it.
    pub(super) fn drain(&self, owner: &ThreadMma<Int>) -> Result {
        when(owner.index().equals(0) & Pred::from(self.buffers.map().is_some()), || tma_store_wait_read(0))
    }
}
