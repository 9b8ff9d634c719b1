//! Loads by `cp.async`, in which all threads take part.

use std::ops::Range;

use cute_ptx::prelude::*;
use cute_rs::value::{CopyKind, Leaf, ThreadCopy, Tiler};

use super::loader::{Loader, Tiles, share_of};
use super::stages::{coalesced_copy, element, major_of, stage_shape};
use crate::error::ensure;
use crate::scheduler::{WorkTile, side_of};

/// The bits that one `cp.async` moves, at most.
const VECTOR_BITS: i64 = 128;
const SECTOR_BITS: i64 = 256;

/// Copies tiles with `cp.async`, in 16-byte vectors, [in words](Self::in_words) or [by elements](Self::by_elements).
/// Whatever lies outside the tensor becomes 0.
#[derive(Clone, Debug)]
pub struct CpAsyncLoader {
    operand: Operand,
    tensor: Tensor<Global>,
    stages: Tensor<Shared>,
    copy: ThreadCopy<Int>,
    /// False in the threads that a small tile has no vector for.
    takes_part: Pred,
}

impl CpAsyncLoader {
    /// The copy that `threads` threads make of a `tile`, which is contiguous along `major`.
    #[track_caller]
    pub fn tiled_copy(dtype: DType, major: Major, tile: [i64; 2], threads: i64) -> Result<TiledCopy> {
        Self::copy_of(CopyAtom::cp_async(dtype, VECTOR_BITS / dtype.bits() as i64)?, major, tile, threads)
    }

    #[track_caller]
    fn copy_of(vector: CopyAtom, major: Major, tile: [i64; 2], threads: i64) -> Result<TiledCopy> {
        let dtype = vector.dtype();
        let vectors = tile[0] * tile[1] / vector.values();
        let copy = coalesced_copy(vector, major, tile, threads.min(vectors).max(1))?;
        ensure!(
            tile.iter().zip(copy.tile_shape()).all(|(extent, step)| extent % step == 0),
            "the threads copy {:?} elements of {dtype} at a time, which does not divide {tile:?}",
            copy.tile_shape()
        );
        Ok(copy)
    }

    /// A loader for the first `threads` threads of the block. `tensor` and `stages` are contiguous along the same mode.
    #[track_caller]
    pub fn new(
        operand: impl Into<Operand>,
        tensor: &Tensor<Global>,
        stages: &Tensor<Shared>,
        threads: i64,
    ) -> Result<Self> {
        let ([rows, depth, _], major) = (stage_shape(stages)?, major_of(stages)?);
        let (dtype, length) = (tensor.engine().dtype(), tensor.layout().extents()[major.mode()]);
        ensure!(
            dtype.bits() >= 8 || length.require_multiple_of(2),
            "rows of {length} {dtype}s may end within a byte"
        );
        Ok(Self::with_copy(
            operand.into(),
            tensor,
            stages,
            Self::tiled_copy(dtype, major, [rows, depth], threads)?,
        ))
    }

    /// As [`new`](Self::new), 4 bytes at a time, for narrow elements whose rows start and end only at multiples of that.
    #[track_caller]
    pub fn in_words(
        operand: impl Into<Operand>,
        tensor: &Tensor<Global>,
        stages: &Tensor<Shared>,
        threads: i64,
    ) -> Result<Self> {
        let ([rows, depth, _], dtype) = (stage_shape(stages)?, tensor.engine().dtype());
        let copy = Self::word_copy(dtype, major_of(stages)?, [rows, depth], threads)?;
        Ok(Self::with_copy(operand.into(), tensor, stages, copy))
    }

    /// The copy of [`in_words`](Self::in_words).
    #[track_caller]
    pub fn word_copy(dtype: DType, major: Major, tile: [i64; 2], threads: i64) -> Result<TiledCopy> {
        Self::copy_of(CopyAtom::cp_async(dtype, 32 / dtype.bits() as i64)?, major, tile, threads)
    }

    /// As [`new`](Self::new), an element at a time. `tensor` may have any strides and alignment, and the copy may transpose.
    ///
    /// `cp.async` moves at least 4 bytes. Narrower elements pass through registers, which hold the next K tile.
    #[track_caller]
    pub fn by_elements(
        operand: impl Into<Operand>,
        tensor: &Tensor<Global>,
        stages: &Tensor<Shared>,
        threads: i64,
    ) -> Result<Self> {
        let ([rows, depth, _], dtype) = (stage_shape(stages)?, tensor.engine().dtype());
        let runs_along_rows = tensor.layout().mode(0)?.leaves()[0].stride.scale() == 1.into();
        let majors = [if runs_along_rows { Major::MN } else { Major::K }, major_of(stages)?];
        Ok(Self::with_copy(
            operand.into(),
            tensor,
            stages,
            Self::element_copy(dtype, majors, [rows, depth], threads)?,
        ))
    }

    /// The copy of [`by_elements`](Self::by_elements), from a tile that is contiguous along `major` to one that is along `staged`.
    #[track_caller]
    pub fn element_copy(
        dtype: DType,
        [major, staged]: [Major; 2],
        tile: [i64; 2],
        threads: i64,
    ) -> Result<TiledCopy> {
        let atom =
            if dtype.bits() < 32 { CopyAtom::vector(dtype, 1)? } else { CopyAtom::cp_async(dtype, 1)? };
        // If lanes cover only a sector of each row, a thread has few rows and so few addresses to keep, and a transposing
        // copy has no bank conflicts. Otherwise whole rows touch fewer sectors.
        let mut strip = tile;
        if dtype.bits() < 32 || major != staged {
            strip[major.mode()] = num_integer::gcd(strip[major.mode()], SECTOR_BITS / dtype.bits() as i64);
        }
        Self::copy_of(atom, major, strip, threads)
    }

    fn with_copy(
        operand: Operand,
        tensor: &Tensor<Global>,
        stages: &Tensor<Shared>,
        copy: TiledCopy,
    ) -> Self {
        Self {
            operand,
            tensor: tensor.clone(),
            stages: stages.clone(),
            takes_part: thread_idx(0).lt(copy.threads()),
            copy: copy.thread(thread_idx(0) % copy.threads()),
        }
    }

    /// For other threads than the block's first, of which the calling one is the `thread`-th.
    #[must_use]
    pub fn in_thread(self, thread: Int) -> Self {
        let tiled = self.copy.tiled();
        Self { takes_part: thread.lt(tiled.threads()), copy: tiled.thread(thread % tiled.threads()), ..self }
    }

    /// Starts part `share[0]` of `share[1]` of copying the tile `data` into `stage`. `coords` predicate it.
    pub fn load(
        &self,
        data: &Tensor<Global>,
        coords: Option<&Coords>,
        stage: Int,
        share: [i64; 2],
    ) -> Result {
        let stage = self.stages.slice((.., .., stage))?;
        let step = Tiler::extents(self.copy.tiled().tile_shape().iter().copied());
        let steps = stage.layout().zipped_divide(step.clone())?.mode(1)?.const_size()?;
        share_of(steps, share).try_for_each(|index| {
            let (from, to) = (data.local_tile(step.clone(), index)?, stage.local_tile(step.clone(), index)?);
            when(self.takes_part, || match coords {
                Some(coords) => copy_within(&self.copy, &from, &to, &coords.local_tile(step.clone(), index)?),
                None => copy(&self.copy, &from, &to),
            })
        })
    }
}

impl Loader for CpAsyncLoader {
    fn operand(&self) -> Operand {
        self.operand
    }

    fn stages(&self) -> &Tensor<Shared> {
        &self.stages
    }

    /// A loader that passes through registers starts to read the first tile.
    #[track_caller]
    fn tiles(&self, work: WorkTile) -> Result<Box<dyn Tiles + '_>> {
        let (side, [_, depth, _]) = (side_of(self.operand)?, stage_shape(&self.stages)?);
        work.require_extent(side, &self.tensor, 0)?;
        let length = self.tensor.layout().extents()[1];
        let whole_along_k =
            (work.whole_k_tiles().unwrap_or(length / depth) - work.first_k_tile).min(work.k_tiles);
        let mut tiles = CpAsyncTiles {
            loader: self,
            held: None,
            data: work.operand_tiles(self.operand, &self.tensor, depth)?,
            coords: work.operand_coords(self.operand, length, depth)?,
            interior: work.is_whole(side).select(whole_along_k, 0),
        };
        if self.copy.tiled().atom().kind() == CopyKind::Vector {
            tiles.hold_first()?;
        }
        Ok(Box::new(tiles))
    }
}

#[derive(Clone, Debug)]
struct CpAsyncTiles<'a> {
    loader: &'a CpAsyncLoader,
    /// `(rows, depth, K tiles)`.
    data: Tensor<Global>,
    coords: Coords,
    interior: Int,
    /// This thread's elements of the next tile, if they pass through registers.
    held: Option<Tensor<Registers>>,
}

impl Tiles for CpAsyncTiles<'_> {
    fn interior(&self) -> Int {
        self.interior
    }

    fn load(&self, k_tile: Int, is_predicated: bool, stage: Int, share: [i64; 2]) -> Result {
        let Some(held) = &self.held else {
            let coords = is_predicated.then(|| self.coords.slice((.., .., k_tile))).transpose()?;
            return self.loader.load(&self.data.slice((.., .., k_tile))?, coords.as_ref(), stage, share);
        };
        let CpAsyncLoader { copy, stages, takes_part, .. } = self.loader;
        let (count, to) = (held.layout().const_size()?, copy.partition_dst(&stages.slice((.., .., stage))?)?);
        let elements = share_of(count, share);
        when(*takes_part, || {
            elements.clone().try_for_each(|index| {
                copy_atoms(copy.tiled().atom(), &element(held, index)?, &element(&to, index)?, None)
            })
        })?;
        self.read(held, k_tile + 1, is_predicated, elements)
    }
}

impl CpAsyncTiles<'_> {
    fn hold_first(&mut self) -> Result {
        let (dtype, own) =
            (self.data.engine().dtype(), self.loader.copy.partition_src(&self.data.slice((.., .., 0))?)?);
        let count = own.layout().const_size()?;
        let held = Registers::unpacked(dtype, count)?;
        self.read(&held, 0.into(), true, 0..count)?;
        (self.held, self.interior) = (Some(held), self.interior - 1);
        Ok(())
    }

    fn read(
        &self,
        held: &Tensor<Registers>,
        k_tile: Int,
        is_predicated: bool,
        mut elements: Range<i64>,
    ) -> Result {
        let copy = &self.loader.copy;
        let from = copy.partition_src(&self.data.slice((.., .., k_tile))?)?;
        let coords = copy.partition_src(&self.coords.slice((.., .., k_tile))?)?;
        elements.try_for_each(|index| {
            let coords = is_predicated.then(|| element(&coords, index)).transpose()?;
            copy_atoms(copy.tiled().atom(), &element(&from, index)?, &element(held, index)?, coords.as_ref())
        })
    }
}
