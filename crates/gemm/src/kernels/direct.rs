//! The GEMM for small and thin problems, GEMV and dot products among them, on every target.
//!
//! Threads load their operands straight into registers, so the large operand is read once wherever it lies, and the first MMA
//! is one memory latency away. A tile is too small to keep a block busy, so its warps split K, and so may a cluster's blocks.

use cute_collective::prelude::*;
use cute_ptx::prelude::*;

use super::atoms;
use super::declare::Generated;
use super::fused::Fusion;
use super::output::direct_store;
use super::params::Params;
use super::spec::GemmSpec;
use crate::Role;

pub(super) fn generate(spec: &GemmSpec) -> Result<Generated> {
    let split_k = spec.block_split_k();
    Generated::build(&spec.name(), spec.arch, split_k.threads as u32, |declare| {
        // Set-up.
        declare.builder.blocks_per_sm(1);
        declare.cluster(spec);
        let reducer = split_k.allocate(declare.builder)?;
        let params = Params::of_gemm(declare, spec)?;
        let ProblemShape { m, n, k, batch, .. } = params.shape;
        let a = declare.tensor(Role::A, spec.problem.format_in_whole_vectors(Role::A), [m, k, batch])?;
        let b = declare.tensor(Role::B, spec.problem.format_in_whole_vectors(Role::B), [n, k, batch])?;

        let thread = atoms::direct_mma(spec)?.thread(thread_idx(0) % spec.mma_threads());
        let slice = thread_idx(0) / spec.mma_threads();
        let mainloop = DirectMainloop::new(&thread, &a, &b)
            .accumulation(params.accumulation(spec))
            .interleaved(slice, split_k.slices);
        let (fusion, store) = (Fusion::of_gemm(spec, &params), direct_store(&params));

        params.for_each_tile(|work| {
            fusion.prefetch_inputs(work, split_k.threads)?;
            params.wait_for_operands();
            let accumulators = mainloop.run(work)?;
            if spec.arch >= Arch::Sm90a {
                let_later_kernels_start();
            }
            reducer.reduce((&thread, slice), (work, &accumulators), |epilogue, work, total| {
                fusion.run(epilogue, work, total, &store)
            })
        })
    })
}
