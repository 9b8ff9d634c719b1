//! Split-K within a cluster. Each block leaves its sums in its own shared memory, and then adds and finishes a
//! band of the tile's rows from all of them. That takes no workspace and no second launch, and the order is fixed.

use cute_ptx::prelude::*;
use cute_rs::value::{ThreadMma, Tiler};

use super::accumulator::add;
use super::atoms;
use super::finish::Finisher;
use super::params::Params;
use super::spec::GemmSpec;
use super::work::Work;
use crate::Role;

/// The neighbouring elements that a thread adds.
const RUN: i64 = 4;
/// The named barrier of the multiplying threads.
const BARRIER: i64 = 1;

pub(super) fn check(spec: &GemmSpec) -> Result<(), String> {
    let [m, n, k] = spec.config.cluster;
    let (needed, found) = (bytes(spec), spec.stage_bytes() * i64::from(spec.config.stages));
    if [m, n] != [1, 1] || spec.config.ping_pong {
        Err("a cluster along K cannot also lie along M or N, or play ping-pong".to_owned())
    } else if !k.is_power_of_two() {
        Err("a cluster has 2, 4 or 8 blocks along K".to_owned())
    } else if needed > found {
        Err(format!("the sums of a slice take {needed} bytes, and its stages have only {found}"))
    } else {
        Ok(())
    }
}

/// The sums lie as D does, so that threads which read neighbours also store neighbours. Pairs of columns must
/// stay with one thread, though.
fn major(spec: &GemmSpec) -> Major {
    spec.format(Role::D).major().filter(|_| !spec.pairs_columns).unwrap_or(Major::K)
}

/// The padding keeps what a warp writes in different banks.
fn strides(spec: &GemmSpec) -> [i64; 2] {
    let [m, n, _] = spec.tile();
    if major(spec) == Major::K { [n | 8, 1] } else { [1, m + 4] }
}

/// The shared memory that a block's sums take.
fn bytes(spec: &GemmSpec) -> i64 {
    let across = 1 - major(spec).mode();
    spec.tile()[across] * strides(spec)[across] * spec.math.types[2].bytes() as i64
}

/// A block's sums in shared memory.
pub(super) struct ClusterSum(Tensor<Shared>);

impl ClusterSum {
    /// Lies over the stages, which start at `stages` and are free by then.
    pub(super) fn over(stages: SharedMark, builder: &mut Builder, spec: &GemmSpec) -> Result<Self> {
        let [m, n, _] = spec.tile();
        let layout = Layout::new([m, n], strides(spec))?;
        builder.reuse_shared(stages);
        Ok(Self(builder.shared(SharedLayout {
            dtype: spec.math.types[2],
            swizzle: Swizzle::NONE,
            layout,
        })?))
    }

    /// Publishes the `sums` that `thread` holds of the rows of `warpgroup`.
    pub(super) fn publish(
        &self,
        spec: &GemmSpec,
        thread: &ThreadMma<Int>,
        warpgroup: Int,
        sums: &Tensor<Registers>,
    ) -> Result {
        comment("Sum over the cluster");
        let rows = self.0.local_tile(Tiler::extents(sums.layout().extents()), (warpgroup, 0))?;
        // Another warp's last MMA may still be reading the stages.
        sync_threads(BARRIER, spec.mma_threads());
        copy_vectorized(&thread.partition(Operand::C, sums)?, &thread.partition(Operand::C, &rows)?, None)?;
        sync_cluster();
        Ok(())
    }

    /// Adds and finishes this block's band of `work`.
    pub(super) fn finish(&self, spec: &GemmSpec, params: &Params, work: Work) -> Result {
        let blocks = i64::from(spec.config.cluster[2]);
        let work = work.part(blocks, cluster_rank());
        let (mut chunk, along) = (work.shape, major(spec).mode());
        let lanes = num_integer::gcd(chunk[along] / RUN, WARP);
        (chunk[along], chunk[1 - along]) =
            (lanes * RUN, num_integer::gcd(chunk[1 - along], spec.mma_threads() / lanes));
        let threads = lanes * chunk[1 - along];
        let owner = atoms::runs(chunk, RUN, major(spec))?.thread(thread_idx(0) % threads);
        let takes_part = thread_idx(0).lt(threads);

        let layout = owner.tiled().register_layout(Operand::C, work.shape)?;
        let registers = |_| Registers::tensor(spec.math.types[2], layout.clone());
        let slices: Vec<_> = (0..blocks).map(registers).collect::<Result<_>>()?;
        when(takes_part, || {
            // Each block starts with its own sums, which it has at hand, so no two ask the same block at once.
            for (ahead, slice) in (0..).zip(&slices) {
                let memory = *self.0.engine();
                let sums = self.0.with_engine(if ahead == 0 {
                    memory
                } else {
                    memory.in_block((cluster_rank() + ahead) % blocks)
                });
                let band = owner.partition(Operand::C, &sums.local_tile(work.shape, (cluster_rank(), 0))?)?;
                copy_vectorized(&band, &owner.partition(Operand::C, slice)?, None)?;
            }
            let total = owner.partition(Operand::C, &slices[0])?;
            slices[1..].iter().try_for_each(|slice| add(&total, &owner.partition(Operand::C, slice)?))
        })?;

        // No block may end while another still reads its memory.
        arrive_in_cluster();
        let finisher = Finisher { spec, params, owner, chunk, staged: None };
        when(takes_part, || finisher.finish(work, &slices[0], None))?;
        wait_for_cluster();
        Ok(())
    }
}
