//! A tile's accumulators in registers, and their promotion.

use cute_ptx::prelude::*;
use cute_rs::value::ThreadMma;

use crate::error::ensure;
use crate::scheduler::WorkTile;

/// How a mainloop adds up its K tiles.
#[derive(Clone, Debug, Default)]
pub enum Accumulation {
    /// The MMAs add all of them in place.
    #[default]
    Direct,
    /// Each is accumulated apart, multiplied by its scales and added to an `f32` total. That takes up to twice the
    /// registers. FP8 needs it, since its tensor cores add with about 14 significant bits.
    Promoted {
        /// `(M,N,L,K tiles)` views, with stride 0 wherever elements share a scale. There may be none.
        scales: Vec<Tensor<Global>>,
    },
    /// The same, with scales that a [`ScaleLoader`](crate::load::ScaleLoader) puts in the ring's stages. No MMA then waits
    /// for global memory.
    #[doc(alias = "MainloopSm90TmaGmmaWarpSpecializedBlockScalingFP8")]
    PromotedFromStages {
        /// `(rows, columns, stages)` views for the work tile.
        scales: Vec<Tensor<Shared>>,
        /// Whether [TMA loads](crate::load::ScaleLoader::by_tma) any of them. A proxy fence must then follow their reads.
        by_tma: bool,
    },
}

impl Accumulation {
    pub(super) fn is_promoted(&self) -> bool {
        !matches!(self, Self::Direct)
    }
}

pub(super) struct Accumulator<'a> {
    accumulation: &'a Accumulation,
    thread: &'a ThreadMma<Int>,
    work: WorkTile,
    /// Where the MMAs add: one band of the tile's rows. It starts undefined.
    pub(super) partial: Tensor<Registers>,
    band_shape: [i64; 2],
    total: Option<Tensor<Registers>>,
}

/// The scales of one K tile and one band, for each of a thread's accumulators.
pub(super) struct BlockScales {
    band: i64,
    factors: Vec<Tensor<Registers>>,
}

impl<'a> Accumulator<'a> {
    /// With all rows in one band.
    pub(super) fn new(
        accumulation: &'a Accumulation,
        thread: &'a ThreadMma<Int>,
        work: WorkTile,
    ) -> Result<Self> {
        Self::in_bands(accumulation, thread, work, 1)
    }

    /// A promoted tile's `bands` take turns in the same partial accumulators, which saves registers.
    pub(super) fn in_bands(
        accumulation: &'a Accumulation,
        thread: &'a ThreadMma<Int>,
        work: WorkTile,
        bands: i64,
    ) -> Result<Self> {
        let registers = |shape: [i64; 2]| Registers::for_mma(thread.tiled(), Operand::C, shape);
        let total = accumulation.is_promoted().then(|| registers(work.shape)).transpose()?;
        total.iter().try_for_each(|total| total.fill(0.0))?;
        let band_shape = [work.shape[0] / bands, work.shape[1]];
        Ok(Self { accumulation, thread, work, partial: registers(band_shape)?, band_shape, total })
    }

    /// This thread's elements of one band of `tile`.
    fn own<E: Clone>(&self, tile: &Tensor<E>, band: i64) -> Result<Tensor<E>> {
        Ok(self.thread.partition(Operand::C, &tile.local_tile(self.band_shape, (band, 0))?)?)
    }

    /// Starts loading the scales of `k_tile`, early enough that they arrive while it is multiplied. `stage` is the
    /// ring's stage that holds that tile.
    #[track_caller]
    pub(super) fn load_scales(&self, k_tile: Int, stage: Option<Int>, band: i64) -> Result<BlockScales> {
        fn load<E: Space>(stored: &Tensor<E>, coords: Option<&Coords>) -> Result<Tensor<Registers>> {
            let held = Registers::like(stored)?;
            copy_vectorized(stored, &held, coords).map(|()| held)
        }
        let work = self.work;
        let factors = match (self.accumulation, stage) {
            (Accumulation::Promoted { scales }, _) => {
                let from_memory = |scales| {
                    let of_k_tile = work.tile(scales)?.slice((.., .., work.first_k_tile + k_tile))?;
                    load(&self.own(&of_k_tile, band)?, Some(&self.own(&work.coords()?, band)?))
                };
                scales.iter().map(from_memory).collect::<Result<_>>()?
            }
            (Accumulation::PromotedFromStages { scales, .. }, Some(stage)) => {
                let from_stage =
                    |scales: &Tensor<Shared>| load(&self.own(&scales.slice((.., .., stage))?, band)?, None);
                scales.iter().map(from_stage).collect::<Result<_>>()?
            }
            (accumulation, _) => {
                ensure!(!accumulation.is_promoted(), "only `WgmmaMainloop` takes scales from its stages");
                Vec::new()
            }
        };
        Ok(BlockScales { band, factors })
    }

    /// Adds the scaled partial accumulators to the total, if there is one.
    pub(super) fn promote(&self, scales: BlockScales) -> Result {
        self.promote_from(&self.partial, scales)
    }

    /// A second set of partial accumulators.
    pub(super) fn new_partial(&self) -> Result<Tensor<Registers>> {
        Registers::for_mma(self.thread.tiled(), Operand::C, self.band_shape)
    }

    /// As [`promote`](Self::promote), from either set.
    pub(super) fn promote_from(
        &self,
        partial: &Tensor<Registers>,
        BlockScales { band, factors }: BlockScales,
    ) -> Result {
        let Some(total) = &self.total else { return Ok(()) };
        let total = self.own(total, band)?;
        let partials = self.thread.partition(Operand::C, partial)?.values::<Float>()?;
        let totals = total.values::<Float>()?;
        let factors = factors.iter().map(Fragment::values::<Float>).collect::<Result<Vec<_>>>()?;
        total.assign(partials.into_iter().zip(totals).enumerate().map(|(element, (partial, total))| {
            let scale = factors.iter().map(|scales| scales[element]).reduce(|a, b| a * b);
            scale.map_or_else(|| partial + total, |scale| partial.mul_add(scale, total))
        }))
    }

    /// As [`promote`](Self::promote), for MMAs that cannot overwrite their accumulators.
    pub(super) fn promote_and_clear(&self, scales: BlockScales) -> Result {
        self.promote(scales)?;
        if self.total.is_some() { self.partial.fill(0) } else { Ok(()) }
    }

    pub(super) fn into_result(self) -> Tensor<Registers> {
        self.total.unwrap_or(self.partial)
    }
}
