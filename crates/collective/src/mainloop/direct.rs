//! The mainloop for small and thin problems: each thread loads its fragments straight from global memory.

use cute_ptx::prelude::*;
use cute_rs::value::ThreadMma;

use super::accumulator::{Accumulation, Accumulator};
use crate::scheduler::{WorkTile, side_of};

/// A mainloop with no shared memory, barrier or tensor map, so its first MMA is one memory latency away. It reads any
/// strides, in the widest vectors that the MMA's permutation and the tensors' alignment allow, and converts the elements
/// to the MMA's types.
///
/// It has no pipeline: other warps hide a load's latency. So let several warps [split K](Self::interleaved).
#[doc(alias = "GEMV")]
#[derive(Debug)]
pub struct DirectMainloop {
    thread: ThreadMma<Int>,
    operands: [Tensor<Global>; 2],
    accumulation: Accumulation,
    /// The first K tile of these threads, and the step to their next.
    k_tiles: (Int, i64),
}

impl DirectMainloop {
    /// The MMA may have threads along K. Each of those then gets a partial sum, for a
    /// [`BlockSplitK`](crate::epilogue::BlockSplitK) to add.
    pub fn new(thread: impl Into<ThreadMma<Int>>, a: &Tensor<Global>, b: &Tensor<Global>) -> Self {
        let operands = [a.clone(), b.clone()];
        Self { thread: thread.into(), operands, accumulation: Accumulation::Direct, k_tiles: (0.into(), 1) }
    }

    /// Sets how K tiles are added up.
    pub fn accumulation(self, accumulation: Accumulation) -> Self {
        Self { accumulation, ..self }
    }

    /// Takes only every `slices`-th K tile, from the tile `slice` on.
    pub fn interleaved(self, slice: Int, slices: i64) -> Self {
        Self { k_tiles: (slice, slices), ..self }
    }

    /// Accumulates `work`, and returns its tile of the MMA's C.
    #[track_caller]
    pub fn run(&self, work: WorkTile) -> Result<Tensor<Registers>> {
        let (thread, (first, step)) = (&self.thread, self.k_tiles);
        let accumulator = Accumulator::new(&self.accumulation, thread, work)?;
        accumulator.partial.fill(0)?;
        for_step_fn(first..work.k_tiles, step, |k_tile| {
            let scales = accumulator.load_scales(k_tile, None, 0)?;
            let (a, b) = (self.load(work, Operand::A, k_tile)?, self.load(work, Operand::B, k_tile)?);
            mma(
                thread,
                &self.converted(work, Operand::A, &a)?,
                &self.converted(work, Operand::B, &b)?,
                &accumulator.partial,
            )?;
            accumulator.promote_and_clear(scales)
        })?;
        Ok(accumulator.into_result())
    }

    /// This thread's elements of a K tile, packed as they are in memory.
    #[track_caller]
    fn load(&self, work: WorkTile, operand: Operand, k_tile: Int) -> Result<Tensor<Registers>> {
        let side = side_of(operand)?;
        let tensor = &self.operands[side];
        work.require_extent(side, tensor, 0)?;
        let data = work.operand_tiles(operand, tensor, work.depth)?.slice((.., .., k_tile))?;
        let coords = work.operand_coords(operand, work.extents[2], work.depth)?.slice((.., .., k_tile))?;
        let stored = self.thread.partition(operand, &data)?;
        let held = Registers::like(&stored)?;
        copy_vectorized(&stored, &held, Some(&self.thread.partition(operand, &coords)?)).map(|()| held)
    }

    /// The same elements in the type and the order that the MMA takes.
    fn converted(
        &self,
        work: WorkTile,
        operand: Operand,
        held: &Tensor<Registers>,
    ) -> Result<Tensor<Registers>> {
        // Conversion to tf32 rounds, and so must the way to a wider type.
        if held.engine().dtype() == DType::TF32 && self.thread.tiled().atom().dtype(operand) != DType::TF32 {
            held.assign(held.values::<Float>()?)?;
        }
        let tile =
            Registers::for_mma(self.thread.tiled(), operand, [work.shape[side_of(operand)?], work.depth])?;
        self.thread.partition(operand, &tile)?.convert_from(held).map(|()| tile)
    }
}
