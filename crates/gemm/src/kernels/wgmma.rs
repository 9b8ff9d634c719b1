//! The Hopper mainloop: a persistent kernel in which one thread loads with TMA and warpgroups multiply.

use cute_ptx::prelude::*;

use super::accumulator::Accumulator;
use super::finish::Finisher;
use super::params::{Declare, Params};
use super::producer::{Factor, produce};
use super::scheduler::{cluster_layout, for_each_tile};
use super::spec::GemmSpec;
use super::staging::{ROWS, Staging, StagingBuffers};
use super::{Generated, atoms};
use crate::Role;

/// With two consumers, an even share of the register file would be 168 a thread.
const PRODUCER_REGISTERS: i64 = 40;
const CONSUMER_REGISTERS: i64 = 232;
/// The largest cluster that every GPU with clusters can place.
const MAX_CLUSTER_BLOCKS: i64 = 8;

pub(super) fn check(spec: &GemmSpec) -> Result<(), String> {
    let consumers = spec.mma_threads() / WARPGROUP;
    if !matches!(spec.config.warps, [4 | 8, 1]) {
        Err("its warps must be 4x1 or 8x1: one or two warpgroups".to_owned())
    } else if spec.tile()[0] % (consumers * ROWS) != 0 {
        Err(format!("the tile's M must be a multiple of {ROWS} for each warpgroup"))
    } else if spec.config.stages < 2 {
        Err("it needs at least 2 stages".to_owned())
    } else if spec.config.cluster.into_iter().map(i64::from).product::<i64>() > MAX_CLUSTER_BLOCKS {
        Err(format!("a cluster has at most {MAX_CLUSTER_BLOCKS} blocks"))
    } else {
        Ok(())
    }
}

pub(super) fn generate(spec: &GemmSpec) -> Result<Generated> {
    let consumers = spec.mma_threads() / WARPGROUP;
    // Registers change hands by whole warpgroups; a lone consumer has enough as it is.
    let (trades_registers, mut arguments) = (consumers > 1, Vec::new());
    let threads = spec.mma_threads() + if trades_registers { WARPGROUP } else { WARP };

    let kernel = Kernel::build(&spec.name("wgmma"), spec.arch, threads as u32, |k| {
        k.blocks_per_sm(1);
        if spec.config.cluster != [1, 1] {
            k.cluster([cluster_layout(spec)?.size() as u32, 1, 1]);
        }
        let declare = &mut Declare { builder: k, arguments: &mut arguments };
        let params = Params::declare(declare, spec)?;
        let factors = [Factor::declare(declare, spec, Role::A)?, Factor::declare(declare, spec, Role::B)?];
        let staging = Staging::of(spec).map(|staging| staging.declare(declare)).transpose()?;

        let (warp, is_producer) =
            (warp_uniform(thread_idx(0) / WARP), |warp: Int| warp.equals(spec.mma_threads() / WARP));
        when(is_producer(warp), || {
            let maps =
                factors.iter().map(|factor| &factor.map).chain(staging.iter().map(|staging| &staging.map));
            when(elect_one(), || maps.for_each(TensorMap::prefetch))
        })?;
        let ring = Ring::new(declare.builder, spec.config.stages.into(), spec.mma_threads() / WARP)?;
        wait_for_earlier_kernels();

        let consumer = || {
            if trades_registers {
                raise_registers_to(CONSUMER_REGISTERS);
            }
            consume(spec, &params, &factors, staging.as_ref(), ring.consumer(), warp / (WARPGROUP / WARP))
        };
        let producer = || {
            if trades_registers {
                lower_registers_to(PRODUCER_REGISTERS);
            }
            when(is_producer(warp), || {
                when(elect_one(), || produce(spec, &params, &factors, ring.producer()))
            })
        };
        if_else(warp.lt(spec.mma_threads() / WARP), consumer, producer)
    })?;
    Ok(Generated { kernel, arguments })
}

fn consume(
    spec: &GemmSpec,
    params: &Params,
    [a, b]: &[Factor; 2],
    staging: Option<&StagingBuffers>,
    ring: RingConsumer,
    warpgroup: Int,
) -> Result {
    comment("Consumer");
    let ([tile_m, tile_n, depth], consumers) = (spec.tile(), spec.mma_threads() / WARPGROUP);
    let warpgroup = warpgroup.assume_within(0..=consumers - 1);
    let own_a = a.stages.local_tile([tile_m / consumers, depth], (warpgroup, 0))?; // (rows, depth, stages)
    let thread = atoms::warpgroup_mma(spec, tile_n)?.thread(thread_idx(0) % WARPGROUP);

    let staged = staging.map(|staging| staging.of_warpgroup(warpgroup));
    let chunk = staged.as_ref().map_or([ROWS, num_integer::gcd(tile_n, 32)], |staged| staged.chunk());
    // A narrow instruction spreads its sums over the threads as a wide one does.
    let owner = atoms::warpgroup_mma(spec, num_integer::gcd(chunk[1], 16))?.thread(thread.index());
    let finisher = Finisher { spec, params, owner, chunk, staged: staged.as_ref() };

    for_each_tile(spec, params, |work| {
        let work = work.part(consumers, warpgroup);
        let accumulator = Accumulator::new(spec, &thread, work)?;
        for_range(work.k_tiles, |k_tile| {
            let scales = accumulator.load_scales(params, work, k_tile)?;
            let stage = ring.wait();
            // The first instruction of a sum overwrites, which saves clearing the registers.
            let continues_sum = k_tile.gt(0) & Pred::from(!spec.math.promotes);
            wgmma_fence();
            wgmma(
                &thread,
                &own_a.slice((.., .., stage))?,
                &b.stages.slice((.., .., stage))?,
                &accumulator.sums,
                continues_sum,
            )?;
            wgmma_commit();
            if spec.math.promotes {
                wgmma_wait(0);
                ring.release();
                return accumulator.promote(scales);
            }
            // One batch stays in flight, so it is the stage before this one that is free.
            wgmma_wait(1);
            when(k_tile.gt(0), || ring.release())
        })?;
        if !spec.math.promotes {
            wgmma_wait(0);
            if_else(work.k_tiles.gt(0), || ring.release(), || accumulator.sums.fill(0))?;
        }
        finisher.finish(work, accumulator.result())
    })?;
    staged.iter().try_for_each(|staged| staged.drain(&thread))
}
