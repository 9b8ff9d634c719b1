//! The mainloop of sm_100a and sm_103a: a persistent kernel with three parts that run side by side.
//!
//! One thread loads with TMA. Another multiplies into tensor memory, which holds two tiles of sums if it can. A
//! warpgroup finishes one of those while the other is being summed.

use cute_ptx::prelude::*;

use super::finish::Finisher;
use super::params::{Argument, Declare, Params};
use super::producer::{Factor, produce};
use super::scheduler::for_each_tile;
use super::spec::GemmSpec;
use super::staging::{Staging, StagingBuffers};
use super::{Generated, atoms};

/// A block's rows of an MMA: one for each lane of tensor memory.
pub(super) const ROWS: i64 = 128;
/// The warpgroup that finishes tiles comes first, since a warp's place in it decides which lanes it reaches.
const LOADER_WARP: i64 = WARPGROUP / WARP;
const ISSUER_WARP: i64 = LOADER_WARP + 1;

pub(super) fn check(spec: &GemmSpec) -> Result<(), String> {
    if spec.config.warps != [4, 1] {
        Err("its warps must be 4x1: one warpgroup".to_owned())
    } else if spec.tile()[0] != ROWS {
        Err(format!("the tile's M must be {ROWS}"))
    } else if !matches!(spec.config.cluster, [1 | 2, 1, 1]) {
        Err("its cluster must be 1x1, or 2x1 for a pair".to_owned())
    } else {
        atom(spec).map(drop).map_err(|error| error.to_string())
    }
}

fn atom(spec: &GemmSpec) -> Result<MmaAtom> {
    Ok(MmaAtom::tensor_memory(spec.pair_blocks(), spec.tile()[1], spec.math.types)?)
}

/// The microscales of A and of B in a tile of K.
fn microscale_shapes(spec: &GemmSpec) -> [[i64; 2]; 2] {
    [0, 1].map(|side| [spec.tile()[side], spec.microscales_in_tile()])
}

/// How many tiles of sums tensor memory holds, and the columns that those and the microscales take.
pub(crate) fn tensor_memory(spec: &GemmSpec) -> (i64, i64) {
    let (n, scales) =
        (spec.tile()[1], microscale_shapes(spec).map(TensorColumns::for_scales).iter().sum::<i64>());
    let tiles = if 2 * n + scales <= TensorColumns::MOST { 2 } else { 1 };
    (tiles, tiles * n + scales)
}

/// What the warps of a block share.
struct Block<'a> {
    spec: &'a GemmSpec,
    params: Params,
    factors: Vec<Factor>,
    staging: Option<StagingBuffers>,
    pipeline: TensorPipeline,
    /// `(rows, columns, tiles)`.
    sums: Tensor<TensorMemory>,
}

pub(super) fn generate(spec: &GemmSpec) -> Result<Generated> {
    let mut arguments = Vec::new();
    let kernel = Kernel::build(&spec.name("tcgen05"), spec.arch, ((ISSUER_WARP + 1) * WARP) as u32, |k| {
        k.blocks_per_sm(1);
        let group = CtaGroup::of(spec.pair_blocks())?;
        if group == CtaGroup::Pair {
            k.cluster([2, 1, 1]);
        }
        let declare = &mut Declare { builder: k, arguments: &mut arguments };
        let (params, prefetch) = (Params::declare(declare, spec)?, declare.setting(Argument::Prefetch));
        let factors = Factor::declare_all(declare, spec)?;
        let staging = Staging::of(spec).map(|staging| staging.declare(declare)).transpose()?;

        let ((tiles, columns), operands) = (tensor_memory(spec), spec.config.stages.into());
        let stages = TensorStages { operands, sums: tiles as u32, columns, reader_warps: LOADER_WARP };
        let pipeline = TensorPipeline::new(k, group, stages)?;
        let sums = pipeline.columns().sums(spec.math.types[2], 0, [spec.tile()[1], tiles])?;
        let block = Block { spec, params, factors, staging, pipeline, sums };

        let warp = warp_uniform(thread_idx(0) / WARP);
        when(warp.equals(LOADER_WARP), || {
            when(elect_one(), || produce(spec, &block.params, &block.factors, prefetch, pipeline.loader()))
        })?;
        when(warp.equals(ISSUER_WARP) & pipeline.issues(), || when(elect_one(), || block.multiply()))?;
        when(warp.lt(LOADER_WARP), || block.finish())?;
        pipeline.finish()
    })?;
    Ok(Generated { kernel, arguments })
}

impl Block<'_> {
    fn multiply(&self) -> Result {
        comment("MMA issuer");
        let (Self { spec, params, factors, .. }, issuer) = (self, self.pipeline.issuer());
        let (atom, microscales) = (atom(spec)?, self.microscales()?);
        for_each_tile(spec, params, |work| {
            let sums = self.sums.slice((.., .., issuer.acquire_sums()))?;
            for_range(work.k_tiles, |k_tile| {
                let stage = issuer.wait_for_operands();
                let (a, b) =
                    (factors[0].stages.slice((.., .., stage))?, factors[1].stages.slice((.., .., stage))?);
                if let Some([of_a, of_b]) = &microscales {
                    // Copies and MMAs run in order, so one place for each does for all stages.
                    copy_scales(&factors[2].microscales(stage)?, of_a)?;
                    copy_scales(&factors[3].microscales(stage)?, of_b)?;
                    tcgen05_mma_scaled(atom.clone(), &a, &b, &sums, [of_a, of_b], k_tile.gt(0))?;
                } else {
                    tcgen05_mma(atom.clone(), &a, &b, &sums, k_tile.gt(0))?;
                }
                issuer.release_operands();
                Ok(())
            })?;
            issuer.publish_sums();
            Ok(())
        })
    }

    /// Their place in tensor memory, after the sums.
    fn microscales(&self) -> Result<Option<[Tensor<TensorMemory>; 2]>> {
        let Some(format) = self.spec.math.microscaling else { return Ok(None) };
        let ([of_a, of_b], first) = (microscale_shapes(self.spec), self.sums.layout().const_size()? / ROWS);
        let at = |first, shape| self.pipeline.columns().scales(format.scale_type(), first, shape);
        Ok(Some([at(first, of_a)?, at(first + TensorColumns::for_scales(of_a), of_b)?]))
    }

    fn finish(&self) -> Result {
        let (Self { spec, params, .. }, reader) = (self, self.pipeline.reader());
        let owner = atoms::tensor_memory_readers(spec)?.thread(thread_idx(0) % WARPGROUP);
        let staged = self.staging.as_ref().map(|staging| staging.of_warpgroup(0.into()));
        let chunk =
            staged.as_ref().map_or([ROWS, num_integer::gcd(spec.tile()[1], 16)], |staged| staged.chunk());
        let finisher = Finisher { spec, params, owner: owner.clone(), chunk, staged: staged.as_ref() };

        for_each_tile(spec, params, |work| {
            work.wait_for_operands();
            finisher.prefetch_inputs(work, WARPGROUP)?;
            let (sums, last) =
                (self.sums.slice((.., .., reader.wait()))?, finisher.chunk_positions(work).last());
            finisher.finish_chunks(work, None, &|position| {
                let (from, held) = (
                    sums.local_tile(chunk, position)?,
                    Registers::for_mma(owner.tiled(), Operand::C, chunk)?,
                );
                if_else(work.k_tiles.gt(0), || tcgen05_load(&owner, &from, &held), || held.fill(0))?;
                if Some(position) == last {
                    reader.release();
                }
                Ok(held)
            })
        })?;
        staged.iter().try_for_each(|staged| staged.drain(&owner))
    }
}
