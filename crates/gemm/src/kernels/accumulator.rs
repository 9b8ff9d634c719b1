//! The sums of a tile, and their promotion for FP8.

use std::ops::Add;

use cute_ptx::prelude::*;
use cute_rs::value::ThreadMma;

use super::params::Params;
use super::spec::GemmSpec;
use super::work::Work;

/// The registers that a tile is summed in.
///
/// FP8 tensor cores add with about 14 significant bits. So unless the caller opts out, each tile of K is
/// summed apart and then added to an `f32` total, which is also when its block scales apply.
pub(super) struct Accumulator {
    thread: ThreadMma<Int>,
    /// Where the MMA instructions add.
    pub(super) sums: Tensor<Registers>,
    total: Option<Tensor<Registers>>,
}

/// The block scales of one tile of K, for each of a thread's sums.
pub(super) struct BlockScales(Vec<Tensor<Registers>>);

impl Accumulator {
    /// Registers for `work`. [`sums`](Self::sums) starts undefined.
    pub(super) fn new(spec: &GemmSpec, thread: &ThreadMma<Int>, work: Work) -> Result<Self> {
        let registers = || Registers::for_mma(thread.tiled(), Operand::C, work.shape);
        let total = spec.math.promotes.then(registers).transpose()?;
        total.iter().try_for_each(|total| total.fill(0.0))?;
        Ok(Self { thread: thread.clone(), sums: registers()?, total })
    }

    /// Starts to load the scales of `k_tile`, early enough that they arrive while it is multiplied.
    pub(super) fn load_scales(&self, params: &Params, work: Work, k_tile: Int) -> Result<BlockScales> {
        let coords = self.thread.partition(Operand::C, &work.coords(params.n)?)?;
        let load = |scales: &Tensor<Global>| {
            let stored = self
                .thread
                .partition(Operand::C, &work.tile(scales)?.slice((.., .., work.first_k_tile + k_tile))?)?;
            let held = Registers::like(&stored)?;
            copy_vectorized(&stored, &held, Some(&coords)).map(|()| held)
        };
        params.block_scales.iter().map(|scales| load(&scales.tensor)).collect::<Result<_>>().map(BlockScales)
    }

    /// Adds the scaled sums to the total, if there is one.
    pub(super) fn promote(&self, BlockScales(scales): BlockScales) -> Result {
        let Some(total) = &self.total else { return Ok(()) };
        let total = self.thread.partition(Operand::C, total)?;
        let (sums, totals) =
            (self.thread.partition(Operand::C, &self.sums)?.values::<Float>()?, total.values::<Float>()?);
        let scales = scales.iter().map(Fragment::values::<Float>).collect::<Result<Vec<_>>>()?;
        total.assign(sums.into_iter().zip(totals).enumerate().map(|(element, (sum, total))| {
            let scale = scales.iter().map(|scales| scales[element]).reduce(|a, b| a * b);
            scale.map_or_else(|| sum + total, |scale| sum.mul_add(scale, total))
        }))
    }

    /// The finished tile.
    pub(super) fn result(&self) -> &Tensor<Registers> {
        self.total.as_ref().unwrap_or(&self.sums)
    }
}

/// Adds the sums of one slice of K to those of the slices before it.
pub(super) fn add(total: &Tensor<Registers>, slice: &Tensor<Registers>) -> Result {
    fn add_as<T: Scalar + Add<Output = T>>(total: &Tensor<Registers>, slice: &Tensor<Registers>) -> Result {
        total.assign(
            total.values::<T>()?.into_iter().zip(slice.values::<T>()?).map(|(total, more)| total + more),
        )
    }
    if total.engine().dtype().is_float() {
        add_as::<Float>(total, slice)
    } else {
        add_as::<Int>(total, slice)
    }
}
