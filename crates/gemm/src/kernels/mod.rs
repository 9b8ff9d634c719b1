//! The kernels, each assembled from the parts of `cute-collective`.
//!
//! Tensors have the modes `(M,K,L)` for A, `(N,K,L)` for B and `(M,N,L)` for the rest, where L counts the matrices of a
//! batch.

mod atoms;
mod check;
mod copier;
mod counters;
mod declare;
mod direct;
mod fused;
mod lanes;
mod narrow;
mod operands;
mod output;
mod params;
mod reduction;
mod registers;
mod reorder;
mod repack;
mod sm100;
mod sm120;
mod sm80;
mod sm90;
mod spec;
mod split_k;
mod staged_scales;
mod weight_only;
mod widths;

pub(crate) use check::{check_config, check_mainloop, for_deferred_stores};
pub(crate) use declare::{Argument, Generated};
pub(crate) use reduction::ReductionSpec;
pub(crate) use registers::REGISTER_FILE;
pub(crate) use reorder::ReorderSpec;
pub(crate) use repack::RepackSpec;
pub(crate) use spec::{GemmSpec, ProblemSpec, tiling};
pub(crate) use split_k::SplitKSpec;
pub(crate) use widths::widths;

use crate::{Arch, Mainloop};

/// Everything that decides the text of a kernel, and so the key of its cache.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum KernelSpec {
    Repack(RepackSpec),
    Reorder(ReorderSpec),
    /// Zeroes the counters of stream-K.
    Counters(Arch),
    Gemm(GemmSpec),
    SplitK(SplitKSpec),
    Reduction(ReductionSpec),
}

impl KernelSpec {
    pub(crate) fn generate(&self) -> crate::Result<Generated> {
        Ok(match self {
            Self::Repack(spec) => spec.generate()?,
            Self::Counters(arch) => counters::generate(*arch)?,
            Self::Reorder(spec) => spec.generate()?,
            Self::Gemm(spec) if let Some(format) = spec.problem.math.weights => {
                weight_only::generate(spec, format)?
            }
            Self::Gemm(spec) => match spec.config.mainloop {
                Mainloop::Direct | Mainloop::Gemv => direct::generate(spec)?,
                Mainloop::MmaSync => sm80::generate(spec)?,
                Mainloop::Wgmma => sm90::generate(spec)?,
                Mainloop::Tcgen05 => sm100::generate(spec)?,
                Mainloop::TmaMma => sm120::generate(spec)?,
            },
            Self::SplitK(spec) => spec.generate()?,
            Self::Reduction(spec) => spec.generate()?,
        })
    }
}
