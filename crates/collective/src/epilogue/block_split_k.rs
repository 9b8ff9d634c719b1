//! Adds the slices of a K that the lanes and warps of one block have split, and then those of a cluster.

use cute_ptx::prelude::*;
use cute_rs::value::ThreadMma;

use super::layout::ChunkLayout;
use super::split_k::{add, among_first_threads};
use super::visitor::Epilogue;
use crate::error::ensure;
use crate::scheduler::WorkTile;

/// The configuration of split-K within a block, for tiles that are too small to give each warp a part of their own.
///
/// Lanes along K add by shuffles, warps through shared memory, and the blocks of a cluster in the first one's. The order is
/// fixed. Passing through shared memory also makes the stores coalesce.
#[doc(alias = "sliced-K")]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BlockSplitK {
    /// A block's tile of accumulators.
    pub tile: [i64; 2],
    /// Their type.
    pub dtype: DType,
    /// The mode along which a thread's results are neighbours: best the result's contiguous one.
    pub major: Major,
    /// How many neighbours it has, at most.
    pub run: i64,
    /// The copies of the tiled MMA in a block, each of which accumulates a slice.
    pub slices: i64,
    /// The blocks of the cluster.
    pub blocks: i64,
    /// All threads of a block.
    pub threads: i64,
}

impl BlockSplitK {
    /// The chunks of the epilogue.
    pub fn chunks(&self) -> Result<ChunkLayout> {
        let run = num_integer::gcd(self.run, self.tile[self.major.mode()]);
        ChunkLayout::covering(self.tile, run, self.major, self.threads)
    }

    /// The shared memory that it takes.
    pub fn bytes(&self) -> i64 {
        self.bytes_over(0)
    }

    /// The same, with the `stage_bytes` that it is [laid over](Self::allocate_over).
    pub fn bytes_over(&self, stage_bytes: i64) -> i64 {
        let tile = self.strides()[2] * self.dtype.bytes() as i64;
        stage_bytes.max(self.slices * tile) + if self.blocks > 1 { self.blocks * tile } else { 0 }
    }

    /// The padding keeps what a warp writes in different banks.
    fn strides(&self) -> [i64; 3] {
        let (along, across) = (self.tile[self.major.mode()], self.tile[1 - self.major.mode()]);
        let pitch = along + if along % 16 == 0 { 4 } else { 0 };
        if self.major == Major::K { [pitch, 1, pitch * across] } else { [1, pitch, pitch * across] }
    }

    /// Allocates the shared memory. Every thread must call it, best at the start of the kernel.
    pub fn allocate(self, builder: &mut Builder) -> Result<BlockReducer> {
        self.allocate_over(builder, builder.shared_mark())
    }

    /// As [`allocate`](Self::allocate), with the block's slices over what has been allocated since `stages`. The block must
    /// synchronise between its last use of that and [`reduce`](BlockReducer::reduce).
    pub fn allocate_over(self, builder: &mut Builder, stages: SharedMark) -> Result<BlockReducer> {
        let tiles = |count| {
            let layout = Layout::new([self.tile[0], self.tile[1], count], self.strides());
            layout.map(|layout| SharedLayout::plain(self.dtype, layout))
        };
        let end = builder.shared_mark();
        builder.reuse_shared(stages);
        let of_slices = builder.shared(tiles(self.slices)?)?;
        // Another block may write its sum while this one still uses its stages.
        builder.reuse_shared(end.max(builder.shared_mark()));
        let of_blocks = (self.blocks > 1).then(|| builder.shared(tiles(self.blocks)?)).transpose()?;
        if of_blocks.is_some() {
            // Tells the other blocks that this one has started, so that they may write to its shared memory.
            arrive_in_cluster_relaxed();
        }
        Ok(BlockReducer { config: self, of_slices, of_blocks })
    }
}

/// The shared memory of a [`BlockSplitK`].
#[derive(Clone, Debug)]
pub struct BlockReducer {
    config: BlockSplitK,
    of_slices: Tensor<Shared>,
    of_blocks: Option<Tensor<Shared>>,
}

impl BlockReducer {
    /// Adds all threads' `accumulators`, of which this thread has a part of the slice `slice`, and calls `finish` with the
    /// total in the cluster's first block. Every thread must call it, once.
    #[track_caller]
    pub fn reduce(
        &self,
        (thread, slice): (&ThreadMma<Int>, Int),
        (work, accumulators): (WorkTile, &Tensor<Registers>),
        finish: impl FnOnce(&Epilogue, WorkTile, &Tensor<Registers>) -> Result,
    ) -> Result {
        ensure!(!work.may_have_successor, "a block that splits K takes one tile, so it cannot be persistent");
        comment("Split-K within the block");
        let own = thread.partition(Operand::C, accumulators)?;
        let is_writer = add_across_lanes(thread, &own)?;
        let stored = thread.partition(Operand::C, &self.of_slices.slice((.., .., slice))?)?;
        when(is_writer, || copy_vectorized(&own, &stored, None))?;
        sync_block();

        let (epilogue, work, mut takes_part) = among_first_threads(self.config.chunks()?, work);
        let owner = epilogue.owner();
        let total =
            Registers::tensor(self.config.dtype, owner.tiled().register_layout(Operand::C, work.shape)?)?;
        let own_total = owner.partition(Operand::C, &total)?;
        let sum = |tiles: &Tensor<Shared>, count: i64| {
            (0..count).try_for_each(|index| {
                let stored = owner.partition(Operand::C, &tiles.slice((.., .., index))?)?;
                if index == 0 {
                    return copy_vectorized(&stored, &own_total, None);
                }
                let part = Registers::like(&stored)?;
                copy_vectorized(&stored, &part, None)?;
                add(&own_total, &part)
            })
        };
        let (mut tiles, mut count) = (&self.of_slices, self.config.slices);
        if let Some(of_blocks) = &self.of_blocks {
            wait_for_cluster();
            when(thread_idx(0).lt(owner.tiled().threads()), || {
                sum(tiles, count)?;
                let remote =
                    of_blocks.with_engine(of_blocks.engine().in_block(0)).slice((.., .., cluster_rank()))?;
                copy_vectorized(&own_total, &owner.partition(Operand::C, &remote)?, None)
            })?;
            sync_cluster();
            (tiles, count, takes_part) =
                (of_blocks, self.config.blocks, takes_part & cluster_rank().equals(0));
        }
        when(takes_part, || sum(tiles, count).and_then(|()| finish(&epilogue, work, &total)))
    }
}

/// Adds `own` over the lanes that the MMA has along K. Returns whether this lane is the first of them.
#[track_caller]
fn add_across_lanes(thread: &ThreadMma<Int>, own: &Tensor<Registers>) -> Result<Pred> {
    fn butterfly<T: Scalar + std::ops::Add<Output = T>>(own: &Tensor<Registers>, masks: &[i64]) -> Result {
        let total = |value: T| masks.iter().fold(value, |sum, &mask| sum + shuffle_xor(sum, mask));
        own.assign(own.values::<T>()?.into_iter().map(total))
    }
    let along_k = thread.tiled().thread_layout().mode(3)?;
    let masks: Vec<i64> = along_k.offsets()?.filter(|offset| offset.count_ones() == 1).collect();
    ensure!(
        along_k.size() == 1 << masks.len() && masks.iter().all(|&mask| mask < WARP),
        "the MMA's threads along K must be lanes of one warp, unlike {along_k}"
    );
    if own.engine().dtype().is_float() {
        butterfly::<Float>(own, &masks)?
    } else {
        butterfly::<Int>(own, &masks)?
    }
    Ok((thread.index() & masks.iter().sum::<i64>()).equals(0))
}
