//! The GEMM for sm_80 and everything newer: every warp copies with `cp.async`, multiplies with `mma.sync` or FMAs, and
//! stores from its registers. The warps of a small tile may split its K, and from Hopper on so may the blocks of a cluster.

use cute_collective::prelude::*;
use cute_ptx::prelude::*;

use super::atoms;
use super::declare::Generated;
use super::fused::Fusion;
use super::operands::{allocate_stages, cp_async_loader};
use super::output::{cluster_split_k, direct_store};
use super::params::Params;
use super::spec::GemmSpec;
use crate::Role;

pub(super) fn generate(spec: &GemmSpec) -> Result<Generated> {
    Generated::build(&spec.name(), spec.arch, spec.multiplying_threads() as u32, |declare| {
        // Set-up.
        declare.builder.blocks_per_sm(spec.least_blocks_per_sm());
        declare.cluster(spec);
        let stages_start = declare.builder.shared_mark();
        let thread = atoms::warp_mma(spec)?.thread(thread_idx(0) % spec.mma_threads());
        let slice = thread_idx(0) / spec.mma_threads();
        let params = Params::of_gemm(declare, spec)?;
        let mut operand = |role, operand| {
            let stages = allocate_stages(declare.builder, spec, role)?;
            let loader = cp_async_loader(declare, (spec, &params), (role, operand), &stages)?;
            Ok::<_, Error>((
                loader(thread_idx(0), spec.multiplying_threads())?,
                Fragments::new(&thread, operand, &stages)?.sliced(slice, spec.config.warps_along_k.into())?,
            ))
        };
        let (load_a, a) = operand(Role::A, Operand::A)?;
        let (load_b, b) = operand(Role::B, Operand::B)?;
        let split_k = cluster_split_k(declare.builder, spec, stages_start)?;
        let in_block = spec
            .epilogue_in_shared()
            .map(|sum| sum.allocate_over(declare.builder, stages_start))
            .transpose()?;

        // A loop of FMAs or of narrow loads is too long to gain from dropping its predicates, or to compile twice.
        let mainloop = MultistageMainloop::new([load_a, load_b], [a, b])?
            .accumulation(params.accumulation(spec))
            .skips_empty_tiles(spec.config.narrow)
            .peels_interior(
                spec.problem.math.types[0] != DType::F32 && !spec.config.narrow && !spec.problem.gathers(),
            );
        let epilogue = Epilogue::new(spec.chunks()?, thread.index());
        let (fusion, store) = (Fusion::of_gemm(spec, &params), direct_store(&params));

        params.for_each_tile(|work| {
            fusion.prefetch_inputs(work, spec.multiplying_threads())?;
            params.wait_for_operands();
            let accumulators = mainloop.run(work)?;
            if spec.arch >= Arch::Sm90a && !work.may_have_successor {
                let_later_kernels_start();
            }
            let (team, tile) = ((&thread, slice), (work, &accumulators));
            let finish = |epilogue: &Epilogue, work, total: &_| fusion.run(epilogue, work, total, &store);
            match (&split_k, &in_block) {
                (Some((split_k, buffer)), _) => split_k.reduce(buffer, team, tile, finish),
                (_, Some(in_block)) => {
                    // Other warps may still be using the stages.
                    sync_block();
                    in_block.reduce(team, tile, finish)
                }
                _ => params.complete(team, tile, || finish(&epilogue, work, &accumulators)),
            }
        })
    })
}
