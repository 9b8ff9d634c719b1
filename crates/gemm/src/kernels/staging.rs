//! Stores D through shared memory and TMA, so that a warpgroup can go on while its results leave.

use cute_ptx::prelude::*;
use cute_rs::value::ThreadMma;

use super::finish::each_column_twice;
use super::params::Declare;
use super::spec::GemmSpec;
use super::{VECTOR_BYTES, shared_tiles};
use crate::{Mainloop, Role};

/// A warpgroup writes one buffer while TMA reads the other.
const BUFFERS: i64 = 2;
/// The rows of a `wgmma`.
pub(super) const ROWS: i64 = 64;

/// The shape of the buffers.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Staging {
    dtype: DType,
    major: Major,
    /// The columns of D in one buffer.
    columns: i64,
    /// The columns of the product that make one of D.
    width: i64,
    warpgroups: i64,
}

impl Staging {
    /// `None` if TMA cannot store this D.
    pub(super) fn of(spec: &GemmSpec) -> Option<Self> {
        let (format, width) = (spec.format(Role::D), if spec.pairs_columns { 2 } else { 1 });
        let (major, element) = (format.vector_major()?, format.dtype.bytes() as i64);
        // TMA knows no group's end, and is only sure to stop at the end of a whole vector.
        let contiguous_divisor = if major == Major::K { spec.divisors[1] / width } else { spec.divisors[0] };
        if spec.grouped || !spec.tma_reaches_d || contiguous_divisor * element % VECTOR_BYTES != 0 {
            return None;
        }
        // More than 64 columns of the product at a time would take too many registers.
        let columns =
            num_integer::gcd(spec.tile()[1] / width, (SwizzleWidth::B128.bytes() / element).min(64 / width));
        let fits = columns % 8 == 0 && columns * element % VECTOR_BYTES == 0;
        fits.then_some(Self {
            dtype: format.dtype,
            major,
            columns,
            width,
            warpgroups: spec.mma_threads() / WARPGROUP,
        })
    }

    /// The shared memory that the kernel for `spec` needs for staging, at most.
    pub(crate) fn bytes_for(spec: &GemmSpec) -> i64 {
        let row_bytes = match spec.config.mainloop {
            Mainloop::MmaSync => 0,
            // The slices are not the D that `spec` describes.
            Mainloop::Wgmma if spec.config.splits > 1 => SwizzleWidth::B128.bytes(),
            Mainloop::Wgmma => {
                Self::of(spec).map_or(0, |staging| staging.columns * staging.dtype.bytes() as i64)
            }
        };
        spec.mma_threads() / WARPGROUP * BUFFERS * ROWS * row_bytes
    }

    /// The part of the product that fills a buffer.
    pub(super) fn chunk(&self) -> [i64; 2] {
        [ROWS, self.columns * self.width]
    }

    pub(super) fn declare(self, declare: &mut Declare<'_>) -> Result<StagingBuffers> {
        let tiles =
            |count| shared_tiles(self.dtype, self.major, SwizzleWidth::B128, [ROWS, self.columns, count]);
        let one = tiles(1)?;
        let map =
            declare.tensor_map(Role::D, &SharedLayout { layout: one.layout.select(&[0, 1])?, ..one })?;
        Ok(StagingBuffers {
            staging: self,
            map,
            buffers: declare.builder.shared(tiles(self.warpgroups * BUFFERS)?)?,
        })
    }
}

/// The buffers of a block.
pub(super) struct StagingBuffers {
    staging: Staging,
    pub(super) map: TensorMap,
    buffers: Tensor<Shared>,
}

impl StagingBuffers {
    pub(super) fn of_warpgroup(&self, warpgroup: Int) -> StagedStore {
        let (staging, map, buffers) = (self.staging, self.map.clone(), self.buffers.clone());
        StagedStore { staging, map, buffers, warpgroup, next: Var::int(0, 0..=BUFFERS - 1) }
    }
}

/// One warpgroup's way to D.
pub(super) struct StagedStore {
    staging: Staging,
    map: TensorMap,
    buffers: Tensor<Shared>,
    warpgroup: Int,
    next: Var<Int>,
}

impl StagedStore {
    pub(super) fn chunk(&self) -> [i64; 2] {
        self.staging.chunk()
    }

    /// Stores a chunk, of which this thread holds `values`, to the tile of D at `coords`.
    pub(super) fn store<T: Scalar>(&self, owner: &ThreadMma<Int>, values: Vec<T>, coords: &Coords) -> Result {
        let turn = self.next.get();
        self.next.set((turn + 1) % BUFFERS);
        let buffer = self.buffers.slice((.., .., self.warpgroup * BUFFERS + turn))?;
        self.write(owner, values, &buffer)?;
        fence_async_proxy();

        // One barrier says both that this buffer is written and that the next is free again.
        let is_leader = owner.index().equals(0);
        when(is_leader, || tma_store_wait_read(BUFFERS as u32 - 2))?;
        sync_threads(1 + self.warpgroup, WARPGROUP);
        when(is_leader, || self.map.store(&buffer, coords).map(|()| tma_store_commit()))
    }

    fn write<T: Scalar>(&self, owner: &ThreadMma<Int>, values: Vec<T>, buffer: &Tensor<Shared>) -> Result {
        let (Staging { dtype, major, width, .. }, tiled) = (self.staging, owner.tiled());
        if dtype.bits() == 16 && width == 1 {
            let held = Registers::tensor(dtype, tiled.register_layout(Operand::C, self.chunk())?)?;
            owner.partition(Operand::C, &held)?.assign(values)?;
            let atom = CopyAtom::stmatrix(dtype, tiled.atom().values(Operand::C) / 2, major == Major::MN)?;
            return copy(TiledCopy::for_mma(atom, tiled, Operand::C)?.thread(owner.index()), &held, buffer);
        }
        let buffer = if width == 2 { each_column_twice(buffer)? } else { buffer.clone() };
        let own = owner.partition(Operand::C, &buffer)?;
        let held = Registers::like(&own)?;
        held.assign(values)?;
        copy_vectorized(&held, &own, None)
    }

    /// Keeps the block's shared memory alive until TMA has read it.
    pub(super) fn drain(&self, owner: &ThreadMma<Int>) -> Result {
        when(owner.index().equals(0), || tma_store_wait_read(0))
    }
}
