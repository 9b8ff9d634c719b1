//! The GEMM for sm_90a: a persistent, warp-specialised kernel in which one thread loads with TMA, and one to three
//! warpgroups multiply with `wgmma`.
//!
//! The consumers are cooperative, each with some rows of every tile, or play ping-pong, each with whole tiles. A
//! cluster along M or N multicasts the operand that its blocks share. One along K splits a tile's K among them.

use cute_collective::prelude::*;
use cute_ptx::prelude::*;

use super::atoms;
use super::copier::Copier;
use super::declare::{Declare, Generated};
use super::fused::Fusion;
use super::operands::TmaOperands;
use super::output::{Output, cluster_split_k};
use super::params::Params;
use super::spec::GemmSpec;
use super::staged_scales::StagedScales;

pub(super) fn generate(spec: &GemmSpec) -> Result<Generated> {
    Generated::build(&spec.name(), spec.arch, spec.roles().threads(), |declare| {
        let block = Block::set_up(declare, spec)?;
        block.role.run_with_copier(
            || block.operands.produce(&block.params, block.ring.producer()),
            |thread| block.copier.produce(&block.params, block.ring, thread, |work| work),
            |warpgroup| block.consume(warpgroup),
        )
    })
}

/// What the warps of a block share.
struct Block<'a> {
    spec: &'a GemmSpec,
    params: Params<'a>,
    role: ThreadRole,
    operands: TmaOperands,
    scales: StagedScales,
    copier: Copier,
    ring: Ring,
    output: Output,
    ordered_barrier: Option<OrderedBarrier>,
    split_k: Option<(ClusterSplitK, Tensor<Shared>)>,
}

impl<'a> Block<'a> {
    fn set_up(declare: &mut Declare<'_>, spec: &'a GemmSpec) -> Result<Self> {
        declare.cluster(spec);
        let params = Params::of_gemm(declare, spec)?;
        let stages_start = declare.builder.shared_mark();
        let mut operands = TmaOperands::declare(declare, spec)?;
        let output = Output::declare(declare, spec, &params)?;
        let scales = StagedScales::declare(declare, (spec, &params), &mut operands)?;

        let [a, b] = operands.stages();
        let copier = Copier::declare(
            declare,
            (spec, &params),
            &[(Operand::A, a), (Operand::B, b)],
            scales.copied.clone(),
        )?;

        let builder = &mut *declare.builder;
        let role = spec.roles().thread(builder)?;
        role.in_producer(|| operands.maps().chain(&output.map).for_each(TensorMap::prefetch))?;

        let ordered_barrier = spec.config.ping_pong.then(|| OrderedBarrier::new(builder, 2)).transpose()?;
        let shape = RingShape {
            // The blocks of a cluster along K share no load, so each has a ring of its own.
            spans_cluster: !spec.splits_k_in_cluster(),
            copy_warps: spec.copy_warps(),
            ..RingShape::new(spec.config.stages.into(), spec.tile_threads() / WARP)
        };
        let ring = Ring::of(builder, shape)?;
        let split_k = cluster_split_k(builder, spec, stages_start)?;
        Ok(Self { spec, params, role, operands, scales, copier, ring, output, ordered_barrier, split_k })
    }

    fn consume(&self, warpgroup: Int) -> Result {
        comment("Consumer");
        let Self { spec, params, output, .. } = self;
        let ([m, n, k], parts) = (spec.tile(), spec.row_parts());
        let part = warpgroup % parts;

        // The mainloop, on this warpgroup's rows of A.
        let thread = atoms::warpgroup_mma(spec)?.thread(thread_idx(0) % WARPGROUP);
        let [a, b] = self.operands.stages();
        let a = a.local_tile([m / parts, k], (part, 0))?;
        let fragment = |stage: Int, step: i64| {
            let shape = [m / parts, thread.tiled().tile_shape()[2]];
            let fragment = RegisterTile::for_mma(&thread, Operand::A, shape)?;
            fragment.load(&a.local_tile(shape, (0, step, stage))?, None).map(|()| fragment)
        };
        let mainloop = match spec.config.a_in_registers {
            true => WgmmaMainloop::with_hook(self.ring.consumer(), &thread, fragment, b),
            false => WgmmaMainloop::new(self.ring.consumer(), &thread, &a, b),
        };
        let mainloop = mainloop
            .accumulation(self.scales.accumulation(spec, params, part)?)
            .overlaps_promotion(spec.overlaps_promotion())
            .follows_cp_async(spec.copies_operands())
            .ping_pong(self.ordered_barrier.map(|barrier| barrier.for_warpgroup(warpgroup)));

        // The epilogue, and the store that ends it: deferred, staged in shared memory, or direct.
        let fusion = Fusion::of_gemm(spec, params);
        let epilogue = Epilogue::new(spec.chunks()?, thread.index());
        let staged = output.staged(&epilogue, warpgroup)?;
        let any_tile = WorkTile::new(&params.shape, [m / parts, n, k], [0.into(); 3]);
        let deferring = staged.as_ref().filter(|_| spec.config.defers);
        let deferred = deferring.map(|staged| DeferredStore::new(staged, &epilogue, any_tile)).transpose()?;
        let store: &dyn Visitor = match (&deferred, &staged) {
            (Some(deferred), _) => deferred,
            (None, Some(staged)) => staged,
            (None, None) => &output.direct,
        };

        params.for_each_tile(|work| {
            mainloop.if_own(work, || {
                let own = work.part(parts, part);
                // A promoted tile may have no stage, which would order this warp after the producer's wait.
                if spec.problem.math.promotes {
                    params.wait_for_operands();
                }
                fusion.prefetch_inputs(own, WARPGROUP)?;
                let accumulators = mainloop
                    .run_overlapped(own, || deferred.iter().try_for_each(DeferredStore::store_next))?;
                let Some((split_k, buffer)) = &self.split_k else {
                    let finish = || fusion.run(&epilogue, own, &accumulators, store);
                    return params.complete((&thread, part), (own, &accumulators), finish);
                };
                split_k.reduce(buffer, (&thread, part), (work, &accumulators), |epilogue, work, total| {
                    fusion.run(epilogue, work, total, store)
                })
            })
        })?;
        deferred.iter().try_for_each(DeferredStore::store_all)?;
        staged.iter().try_for_each(StagedStore::drain)
    }
}
