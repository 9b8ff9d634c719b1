//! `f32` scales that differ from one K tile to the next, as block-scaled FP8 has them.

use cute_ptx::prelude::*;
use cute_rs::Leaf;

use super::stages::element;
use crate::scheduler::{WorkTile, side_of};

/// Copies the scales of A or B into a ring's stages, with one warp's 4-byte `cp.async`s. Unlike TMA, those take any strides.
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
        let layout = SharedLayout::plain(DType::F32, Layout::col_major([tile[side] / run, stages])?);
        Ok(Self { side, scales: scales.clone(), tile, run, stages: builder.shared(layout)? })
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
