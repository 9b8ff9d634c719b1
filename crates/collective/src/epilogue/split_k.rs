//! Adds the slices of a split K in a fixed order: within a cluster, or from global memory.

use std::ops::Add;

use cute_ptx::prelude::*;
use cute_rs::value::{ThreadMma, Tiler};

use super::layout::ChunkLayout;
use super::visitor::Epilogue;
use crate::error::ensure;
use crate::scheduler::WorkTile;

/// The neighbouring elements that a thread of a cluster adds.
const RUN: i64 = 4;
/// The named barrier of the consumers.
const BARRIER: i64 = 1;

/// Split-K within a cluster. Each block leaves its accumulators in its own shared memory, and then adds a part of the
/// tile's rows from all blocks, through distributed shared memory. That takes no workspace and no second launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ClusterSplitK {
    /// A block's tile of accumulators.
    pub tile: [i64; 2],
    /// Their type.
    pub dtype: DType,
    /// The mode along which a thread's elements are neighbours: best the result's contiguous one.
    pub major: Major,
    /// The blocks of the cluster.
    pub blocks: i64,
    /// The consumer threads of a block, which are its first.
    pub threads: i64,
    /// Whether to use [`arrive_in_cluster_with_shared`], which needs a driver for CUDA 12.7.
    pub restricts_fences: bool,
}

impl ClusterSplitK {
    /// The accumulators in shared memory. The padding keeps what a warp writes in different banks.
    pub fn shared_layout(&self) -> Result<SharedLayout> {
        Ok(SharedLayout::plain(self.dtype, Layout::new(self.tile, self.strides())?))
    }

    /// The bytes of that.
    pub fn bytes(&self) -> i64 {
        let across = 1 - self.major.mode();
        self.tile[across] * self.strides()[across] * self.dtype.bytes() as i64
    }

    fn strides(&self) -> [i64; 2] {
        if self.major == Major::K { [self.tile[1] | 8, 1] } else { [1, self.tile[0] + 4] }
    }

    /// The part of the tile that one block finishes.
    pub fn part(&self) -> [i64; 2] {
        [self.tile[0] / self.blocks, self.tile[1]]
    }

    /// The chunks of that part's epilogue.
    pub fn chunks(&self) -> Result<ChunkLayout> {
        ChunkLayout::covering(self.part(), RUN, self.major, self.threads)
    }

    /// Adds the cluster's `accumulators`, which are the rows of `warpgroup` in `work`, and calls `finish` with this
    /// block's part. `buffer` has the [`shared_layout`](Self::shared_layout), and may lie over the stages.
    #[track_caller]
    pub fn reduce(
        &self,
        buffer: &Tensor<Shared>,
        (thread, warpgroup): (&ThreadMma<Int>, Int),
        (work, accumulators): (WorkTile, &Tensor<Registers>),
        finish: impl FnOnce(&Epilogue, WorkTile, &Tensor<Registers>) -> Result,
    ) -> Result {
        ensure!(
            !work.may_have_successor,
            "a cluster that splits K takes one tile, so it cannot be persistent"
        );
        comment("Split-K within the cluster");
        let rows = buffer.local_tile(Tiler::extents(accumulators.layout().extents()), (warpgroup, 0))?;
        // Another warp's last MMA may still be reading the stages.
        named_barrier_sync(BARRIER, self.threads);
        copy_vectorized(
            &thread.partition(Operand::C, accumulators)?,
            &thread.partition(Operand::C, &rows)?,
            None,
        )?;
        let arrive = if self.restricts_fences { arrive_in_cluster_with_shared } else { arrive_in_cluster };
        arrive();
        wait_for_cluster();

        let (epilogue, work, takes_part) =
            among_first_threads(self.chunks()?, work.part(self.blocks, cluster_rank()));
        let (owner, held) =
            (epilogue.owner(), epilogue.owner().tiled().register_layout(Operand::C, work.shape)?);
        let slices: Vec<_> =
            (0..self.blocks).map(|_| Registers::tensor(self.dtype, held.clone())).collect::<Result<_>>()?;
        when(takes_part, || {
            // Each block starts with its own slice, so no two ask the same block at once.
            for (ahead, slice) in (0..).zip(&slices) {
                let own = *buffer.engine();
                let memory =
                    if ahead == 0 { own } else { own.in_block((cluster_rank() + ahead) % self.blocks) };
                let part = buffer.with_engine(memory).local_tile(work.shape, (cluster_rank(), 0))?;
                copy_vectorized(
                    &owner.partition(Operand::C, &part)?,
                    &owner.partition(Operand::C, slice)?,
                    None,
                )?;
            }
            let total = owner.partition(Operand::C, &slices[0])?;
            slices[1..].iter().try_for_each(|slice| add(&total, &owner.partition(Operand::C, slice)?))
        })?;
        // No block may end while another still reads its memory. A fence of any scope waits for those reads.
        if self.restricts_fences {
            fence(MemoryOrder::AcqRel, Scope::Block);
            arrive_in_cluster_relaxed();
        } else {
            arrive_in_cluster();
        }
        when(takes_part, || finish(&epilogue, work, &slices[0]))?;
        wait_for_cluster();
        Ok(())
    }
}

/// The epilogue of the block's first threads, as many as `layout` has, and whether this thread takes part.
///
/// Visitors may shuffle, so whole warps take part. A lane that has no elements gets a tile without rows.
pub(super) fn among_first_threads(layout: ChunkLayout, mut work: WorkTile) -> (Epilogue, WorkTile, Pred) {
    let threads = layout.owner.threads();
    if threads % WARP != 0 {
        work.end_row = thread_idx(0).lt(threads).select(work.end_row, 0);
    }
    let takes_part = thread_idx(0).lt(num_integer::div_ceil(threads, WARP) * WARP);
    (Epilogue::new(layout, thread_idx(0) % threads), work, takes_part)
}

/// The second half of split-K through global memory: `work`'s tile of `count` matrices of `slices`, from `first` on,
/// added in order as `dtype`. Each thread of `epilogue` has `in_flight` loads at a time.
pub fn sum_slices(
    epilogue: &Epilogue,
    work: WorkTile,
    (slices, first, count): (&Tensor<Global>, Int, Int),
    dtype: DType,
    in_flight: i64,
) -> Result<Tensor<Registers>> {
    let owner = epilogue.owner();
    let total = Registers::tensor(dtype, owner.tiled().register_layout(Operand::C, work.shape)?)?;
    let own_total = owner.partition(Operand::C, &total)?;
    own_total.fill(0)?;
    // Past the last slice, the coordinates are out of bounds and loads give zeros.
    let bounds = Coords::identity(&[work.end_row, work.extents[1], first + count])?;
    for_step_fn(0.into()..count, in_flight, |done| {
        let load = |ahead| {
            let slice = work.in_matrix(first + done + ahead);
            let stored = owner.partition(Operand::C, &slice.tile(slices)?)?;
            let held = Registers::like(&stored)?;
            copy_vectorized(&stored, &held, Some(&owner.partition(Operand::C, &slice.tile(&bounds)?)?))
                .map(|()| held)
        };
        let loaded: Vec<_> = (0..in_flight).map(load).collect::<Result<_>>()?;
        loaded.iter().try_for_each(|slice| add(&own_total, slice))
    })?;
    Ok(total)
}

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
