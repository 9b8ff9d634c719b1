//! The registers through which `mma.sync` takes A or B from shared memory.

use cute_ptx::prelude::*;
use cute_rs::value::{ThreadCopy, ThreadMma, Tiler};

use super::hook::OperandHook;
use crate::error::ensure;
use crate::load::{Loader, major_of, stage_shape};
use crate::scheduler::{WorkTile, side_of};

/// One operand's path from its stages to the MMA. It is double-buffered: one step along K loads while the one before
/// it is multiplied.
#[derive(Debug)]
pub struct Fragments<'a> {
    operand: Operand,
    thread: ThreadMma<Int>,
    stages: Tensor<Shared>,
    path: Path<'a>,
    /// `(rows, one step, 2)`.
    buffers: Tensor<Registers>,
    /// The parts of a K tile, of which `stages` are one.
    slices: i64,
}

#[derive(Debug)]
enum Path<'a> {
    Matrices(Box<ThreadCopy<Int>>),
    Vectors,
    Hook(OperandHook<'a>),
}

impl<'a> Fragments<'a> {
    /// Loads `stages` as they are: by `ldmatrix` where the type and the layout allow it, and else in vectors.
    #[track_caller]
    pub fn new(
        thread: impl Into<ThreadMma<Int>>,
        operand: impl Into<Operand>,
        stages: &Tensor<Shared>,
    ) -> Result<Self> {
        let (thread, operand) = (thread.into(), operand.into());
        let (tiled, [rows, ..]) = (thread.tiled(), stage_shape(stages)?);
        let (dtype, transposes) = (stages.engine().dtype(), major_of(stages)? == Major::MN);
        // `ldmatrix` moves 32 bits for each thread, and transposes only 16-bit elements.
        let has_matrices = tiled.atom().threads() == WARP
            && dtype == tiled.atom().dtype(operand)
            && if transposes { dtype.bits() == 16 } else { dtype.bits() <= 32 };
        let matrices = [4, 2].into_iter().filter(|_| has_matrices).find_map(|count| {
            TiledCopy::for_mma(CopyAtom::ldmatrix(dtype, count, transposes).ok()?, tiled, operand).ok()
        });
        Ok(Self {
            path: matrices.map_or(Path::Vectors, |copy| Path::Matrices(copy.thread(thread.index()).into())),
            buffers: Registers::for_mma(tiled, operand, [rows, tiled.tile_shape()[2], 2])?,
            stages: stages.clone(),
            slices: 1,
            operand,
            thread,
        })
    }

    /// Takes only the `slice`-th of `slices` equal parts of each K tile, and leaves the others to other warps. A small tile
    /// then gives each warp more accumulators, and so needs fewer loads from shared memory. A
    /// [`BlockSplitK`](crate::epilogue::BlockSplitK) adds the slices.
    #[doc(alias = "sliced-K")]
    #[track_caller]
    pub fn sliced(self, slice: Int, slices: i64) -> Result<Self> {
        let [rows, depth, stages] = stage_shape(&self.stages)?;
        ensure!(slices > 0 && depth % slices == 0, "a K tile of {depth} has no {slices} equal slices");
        let stages = self.stages.local_tile([rows, depth / slices, stages], (0, slice, 0))?;
        Ok(Self { stages, slices: self.slices * slices, ..self })
    }

    /// Replaces the load by `hook`, which takes a stage and a step along K within it. It returns that step's
    /// `(rows, the MMA's K)` tile of this operand, in any type that converts to the MMA's.
    ///
    /// The hook may read that stage of any tensor that the mainloop's loaders fill.
    #[doc(alias = "TransformA", alias = "TransformB", alias = "dequantize")]
    #[must_use]
    pub fn with_hook<T: Into<RegisterTile>>(self, hook: impl Fn(Int, i64) -> Result<T> + 'a) -> Self {
        Self { path: Path::Hook(OperandHook::of(hook)), ..self }
    }

    /// The steps in a stage. They are even, so that each step always has the same registers.
    #[track_caller]
    pub fn steps(mma: &TiledMma, depth: i64) -> Result<i64> {
        let step = mma.tile_shape()[2];
        ensure!(
            depth > 0 && depth % (2 * step) == 0,
            "the tile's K must be a multiple of {}: two steps",
            2 * step
        );
        Ok(depth / step)
    }

    /// Loads the registers of `step` from `stage`.
    pub fn load(&self, stage: Int, step: i64) -> Result {
        let to = self.registers(step)?;
        let from = || self.stages.local_tile(Tiler::extents(to.layout().extents()), (0, step, stage));
        match &self.path {
            Path::Matrices(matrices) => copy(&**matrices, &from()?, &to),
            Path::Vectors => {
                let own = self.thread.partition(self.operand, &to)?;
                copy_vectorized(&self.thread.partition(self.operand, &from()?)?, &own, None)
            }
            Path::Hook(hook) => RegisterTile::new(&to, self.thread.index())?.assign(&hook.0(stage, step)?),
        }
    }

    /// The registers of `step`.
    pub fn registers(&self, step: i64) -> Result<Tensor<Registers>> {
        Ok(self.buffers.slice((.., .., step % 2))?)
    }

    /// Rounds the registers of `step` if they are tf32, whose low bits the tensor cores would drop.
    pub(super) fn round(&self, step: i64) -> Result {
        if self.buffers.engine().dtype() != DType::TF32 {
            return Ok(());
        }
        let own = self.thread.partition(self.operand, &self.registers(step)?)?;
        own.assign(own.values::<Float>()?)
    }

    /// Checks that one of `loaders` brings this operand to where it is read from.
    pub(super) fn require_loader(&self, loaders: &[Box<dyn Loader + '_>]) -> Result {
        let is_filled = loaders.iter().any(|loader| {
            loader.operand() == self.operand && loader.stages().engine() == self.stages.engine()
        });
        ensure!(
            is_filled || matches!(self.path, Path::Hook(_)),
            "no loader of {0:?} fills the stages that the fragments of {0:?} read",
            self.operand
        );
        Ok(())
    }

    /// Whether all of a warp's loads are one instruction.
    pub(super) fn loads_as_warp(&self) -> bool {
        matches!(self.path, Path::Matrices(_))
    }
}

/// The fragments of A and of B.
#[derive(Debug)]
pub(super) struct FragmentPair<'a> {
    pub(super) both: [Fragments<'a>; 2],
    pub(super) steps: i64,
    pub(super) stages: i64,
}

impl<'a> FragmentPair<'a> {
    #[track_caller]
    pub(super) fn new(both: [Fragments<'a>; 2]) -> Result<Self> {
        let [a, b] = &both;
        ensure!(
            [a.operand, b.operand] == [Operand::A, Operand::B],
            "a mainloop takes the fragments of A, and then of B"
        );
        let [_, depth, stages] = stage_shape(&a.stages)?;
        let [_, b_depth, b_stages] = stage_shape(&b.stages)?;
        ensure!(stages == b_stages, "A has {stages} stages, and B {b_stages}");
        // A hook may take its operand from stages that are packed in any way.
        let has_hook = matches!(b.path, Path::Hook(_));
        ensure!(depth == b_depth || has_hook, "the stages of A have K = {depth}, and those of B {b_depth}");
        Ok(Self { steps: Fragments::steps(a.thread.tiled(), depth)?, stages, both })
    }

    pub(super) fn thread(&self) -> &ThreadMma<Int> {
        &self.both[0].thread
    }

    /// Checks that the stages hold the rows of `work`.
    #[track_caller]
    pub(super) fn require_tile(&self, work: WorkTile) -> Result {
        for fragments in &self.both {
            let (rows, wanted) =
                (stage_shape(&fragments.stages)?[0], work.shape[side_of(fragments.operand)?]);
            ensure!(
                rows == wanted,
                "the stages of {:?} hold {rows} rows, but the work tile has {wanted}",
                fragments.operand
            );
        }
        work.require_depth(self.both[0].slices * self.steps * self.thread().tiled().tile_shape()[2])
    }

    pub(super) fn load(&self, stage: Int, step: i64) -> Result {
        self.both.iter().try_for_each(|fragments| fragments.load(stage, step))
    }

    pub(super) fn registers(&self, step: i64) -> Result<[Tensor<Registers>; 2]> {
        Ok([self.both[0].registers(step)?, self.both[1].registers(step)?])
    }
}
