//! `f32` scales that differ from one K tile to the next, as block-scaled FP8 has them.

use cute_ptx::prelude::*;
use cute_rs::Leaf;

use super::stages::element;
use super::tma::{Multicast, TmaLoader};
use crate::error::ensure;
use crate::scheduler::{WorkTile, side_of};

/// The scales in 128 bytes, to which TMA's destinations are aligned.
const LINE: i64 = 32;

/// Copies the scales of A or B into a ring's stages: with one warp's 4-byte `cp.async`s, which take any strides, or
/// [by TMA](Self::by_tma).
///
/// Where blocks of rows share a scale, a stage has one for each part of the tile that lies in one block. So the tile need
/// not be a multiple of the blocks, nor they of the tile.
#[derive(Clone, Debug)]
pub struct ScaleLoader {
    side: usize,
    scales: Tensor<Global>,
    tile: [i64; 2],
    /// The rows of the operand that share a scale of a stage.
    run: i64,
    /// `(scales, stages)`.
    stages: Tensor<Shared>,
}

impl ScaleLoader {
    /// Allocates the stages, for work tiles of the shape `tile`. `scales` is an `(M,N,L,K tiles)` view, with stride 0 wherever
    /// elements share a scale.
    #[track_caller]
    pub fn new(
        builder: &mut Builder,
        operand: impl Into<Operand>,
        scales: &Tensor<Global>,
        tile: [i64; 2],
        stages: i64,
    ) -> Result<Self> {
        let side = side_of(operand.into())?;
        let first = scales.layout().mode(side)?.leaves()[0];
        let run = match first.stride.scale().as_const() {
            Some(0) => {
                first.extent.as_const().map_or(tile[side], |block| num_integer::gcd(block, tile[side]))
            }
            _ => 1,
        };
        let count = tile[side] / run;
        let layout = SharedLayout::plain(DType::F32, Layout::new([count, stages], [1, Self::pitch(count)])?);
        Ok(Self { side, scales: scales.clone(), tile, run, stages: builder.shared(layout)? })
    }

    /// The scales in a stage.
    pub fn count(&self) -> i64 {
        self.tile[self.side] / self.run
    }

    /// The shared memory that so many take.
    pub fn stage_bytes(count: i64) -> i64 {
        Self::pitch(count) * DType::F32.bytes() as i64
    }

    /// A tile has at least eight rows, so fewer scales are shared ones, which TMA does not load.
    fn pitch(count: i64) -> i64 {
        if count % 8 == 0 { num_integer::div_ceil(count, LINE) * LINE } else { count }
    }

    /// A loader of the same stages for the TMA producer, if each row has its own scale. `declare` makes a map with the axes
    /// `(rows, K tiles, L)`, so the scales of a K tile must be contiguous and aligned.
    #[track_caller]
    pub fn by_tma(&self, declare: impl FnOnce(TmaBox) -> Result<TensorMap>) -> Result<TmaLoader> {
        ensure!(
            self.run == 1 && self.count() % 8 == 0,
            "TMA loads only a scale for each row, of a multiple of 8 rows"
        );
        let stored = self.stages.layout().to_const()?;
        let layout = Layout::from_modes([stored.mode(0)?, Layout::new(1, 0)?, stored.mode(1)?])?;
        let operand = [Operand::A, Operand::B][self.side];
        TmaLoader::with_map(operand, &self.stages.with_layout(layout.lift()), Multicast::None, declare)
    }

    /// The scale of each element of the tile, as `(rows, columns, stages)`, for
    /// [`Accumulation::PromotedFromStages`](crate::mainloop::Accumulation::PromotedFromStages).
    pub fn stages(&self) -> Result<Tensor<Shared>> {
        let (stored, other) = (self.stages.layout().to_const()?, 1 - self.side);
        let mut modes = vec![Layout::new(self.tile[other], 0)?; 2];
        modes[self.side] = Layout::from_modes([Layout::new(self.run, 0)?, stored.mode(0)?])?;
        modes.push(stored.mode(1)?);
        Ok(self.stages.with_layout(Layout::from_modes(modes)?.lift()))
    }

    /// The scales that `work` needs. Call it outside the loop over K tiles.
    pub fn tiles(&self, work: WorkTile) -> Result<ScaleTiles<'_>> {
        let first_row = work.first(self.side) + lane() * self.run;
        let of_matrix = self.scales.slice((.., .., work.batch, ..))?;
        let (along, along_k) = (of_matrix.layout().mode(self.side)?, of_matrix.layout().mode(2)?);
        // A variable, since ptxas has too few registers here to take these products out of the loop by itself.
        let origin =
            of_matrix.origin().linear() + along.eval(first_row)? + along_k.eval(work.first_k_tile)?;
        let origin = Var::int(origin, origin.range()).get();
        let from_first = of_matrix.with_origin(origin - along.eval(first_row)?);
        let scales = from_first.with_layout(Layout::from_modes([along, along_k])?);
        Ok(ScaleTiles { loader: self, scales, first_row, rows: Coords::identity(&[work.end(self.side)])? })
    }
}

/// The scales of one work tile's K tiles.
#[derive(Clone, Debug)]
pub struct ScaleTiles<'a> {
    loader: &'a ScaleLoader,
    /// `(rows, the work's K tiles)`.
    scales: Tensor<Global>,
    /// The calling lane's.
    first_row: Int,
    rows: Coords,
}

impl ScaleTiles<'_> {
    /// Starts the calling warp's copy of the scales of `k_tile`.
    pub fn load(&self, k_tile: Int, stage: Int) -> Result {
        let ScaleLoader { side, tile, run, ref stages, .. } = *self.loader;
        let (from, to) = (self.scales.slice((.., k_tile))?, stages.slice((.., stage))?);
        let (atom, count) = (CopyAtom::cp_async(DType::F32, 1)?, tile[side] / run);
        (0..count).step_by(WARP as usize).try_for_each(|first| {
            when((first + lane()).lt(count), || {
                let (row, index) =
                    (self.first_row + first * run, (first + lane()).assume_within(0..=count - 1));
                copy_atoms(
                    &atom,
                    &element(&from, row)?,
                    &element(&to, index)?,
                    Some(&element(&self.rows, row)?),
                )
            })
        })
    }
}
