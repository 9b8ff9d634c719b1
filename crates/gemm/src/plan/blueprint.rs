//! What will run for a problem, worked out without a device.

use std::fmt;

use cute_ptx::Kernel;

use super::pass::Passes;
use crate::kernels::{self, KernelSpec};
use crate::planner::{Planner, Rates};
use crate::validate::{ValidProblem, WORKSPACE_ALIGNMENT};
use crate::{Arch, DeviceFacts, Error, KernelConfig, Problem, Result};

/// Overrides the planner's choices.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Options {
    pub(crate) arch: Option<Arch>,
    pub(crate) kernel: Option<KernelConfig>,
    rates: Option<Rates>,
}

impl Options {
    /// Generates code for `arch`, which may be older than the device.
    pub fn arch(self, arch: Arch) -> Self {
        Self { arch: Some(arch), ..self }
    }

    /// Uses this kernel. A problem that it does not suit is an error. Where `i8` accumulators could overflow, its `splits`
    /// are raised until they cannot.
    pub fn kernel(self, kernel: KernelConfig) -> Self {
        Self { kernel: Some(kernel), ..self }
    }

    /// Estimates with these rates, in place of [those of the device's architecture](Rates::of).
    pub fn rates(self, rates: Rates) -> Self {
        Self { rates: Some(rates), ..self }
    }

    /// The planner for `problem`, once that has passed its checks.
    pub(crate) fn planner<'a>(&self, facts: &'a DeviceFacts, problem: &Problem) -> Result<Planner<'a>> {
        let arch = self.arch.unwrap_or(facts.arch);
        if !facts.runs(arch) {
            return Err(Error::Arch { arch, device: facts.name.clone() });
        }
        let rates = self.rates.unwrap_or_else(|| Rates::of(facts.arch));
        Planner::new(facts, arch, rates, ValidProblem::of(problem, arch, facts)?, &problem.epilogue)
    }
}

/// The kernels that a problem gets on a kind of device. It prints as a summary of them.
///
/// ```
/// use cute_gemm::{Arch, Blueprint, DType, DeviceFacts, MatLayout, Options, Problem};
///
/// let square = MatLayout::row_major(DType::BF16, 4096, 4096);
/// let problem = Problem::new(square, square, square.transposed());
/// let blueprint = Blueprint::new(&DeviceFacts::typical(Arch::Sm90a), &problem, Options::default())?;
/// assert!(blueprint.ptx()?.contains("wgmma.mma_async"));
/// # Ok::<(), cute_gemm::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Blueprint {
    arch: Arch,
    config: KernelConfig,
    pub(super) problem: ValidProblem,
    pub(super) passes: Passes,
}

impl Blueprint {
    /// Checks `problem` and chooses its kernels.
    pub fn new(facts: &DeviceFacts, problem: &Problem, options: Options) -> Result<Self> {
        let planner = options.planner(facts, problem)?;
        let (arch, config) = (planner.arch, Self::choose(&planner, options.kernel)?);
        let (mut valid, mut passes) = (planner.problem, Passes::default());
        passes.repack(&mut valid, arch, &config)?;
        passes.reorder(&mut valid, arch)?;
        passes.multiply(&valid, arch, config, &problem.epilogue)?;
        Ok(Self { arch, config, problem: valid, passes })
    }

    /// The kernels that suit `problem`: the planner's choice, and then many more by their estimated time. Each
    /// can be given to [`Options::kernel`].
    pub fn candidates(facts: &DeviceFacts, problem: &Problem, options: Options) -> Result<Vec<KernelConfig>> {
        let planner = options.planner(facts, problem)?;
        let mut candidates = vec![Self::choose(&planner, options.kernel)?];
        if options.kernel.is_none() {
            let chosen = candidates[0];
            candidates.extend(planner.rank_family().into_iter().filter(|&other| other != chosen));
        }
        Ok(candidates)
    }

    fn choose(planner: &Planner<'_>, forced: Option<KernelConfig>) -> Result<KernelConfig> {
        let Planner { problem, facts, arch, .. } = planner;
        // No kernel reads an empty A or B, so a forced one has nothing to say about it.
        let Some(config) = forced.filter(|_| problem.m.min(problem.n).min(problem.k) > 0) else {
            return planner.choose();
        };
        let config = problem.split_enough(config);
        kernels::check_mainloop(config.mainloop, problem, *arch).map_err(|reason| config.refuse(reason))?;
        problem.check_driver(facts, *arch, config.mainloop)?;
        planner.check(&config).map(|()| config)
    }

    /// The target that the kernels are generated for.
    pub fn arch(&self) -> Arch {
        self.arch
    }

    /// The configuration of the GEMM kernel.
    pub fn kernel(&self) -> KernelConfig {
        self.config
    }

    /// The bytes of device memory that a run borrows. Only repacking, split-K, reductions and a quantised D need any.
    pub fn workspace_bytes(&self) -> usize {
        // The caller's workspace may start anywhere.
        if self.passes.workspace_bytes == 0 { 0 } else { self.passes.workspace_bytes + WORKSPACE_ALIGNMENT }
    }

    /// Generates the kernels, as one module. A problem with nothing to compute has none.
    pub fn ptx(&self) -> Result<String> {
        let kernels = self.passes.list.iter().map(|pass| Ok(pass.kernel.generate()?.kernel));
        let mut kernels = kernels.collect::<Result<Vec<_>>>()?;
        let mut names = std::collections::HashSet::new();
        kernels.retain(|kernel| names.insert(kernel.name().to_owned()));
        Ok(Kernel::module(&kernels.iter().collect::<Vec<_>>()))
    }
}

impl fmt::Display for Blueprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.arch, self.config)?;
        self.passes.repacked.iter().try_for_each(|(role, _)| write!(f, ", {role} repacked"))?;
        let has_second_kernel =
            self.passes.list.iter().any(|pass| matches!(pass.kernel, KernelSpec::SplitK(_)));
        if has_second_kernel && self.config.splits == 1 {
            f.write_str(", D quantised by a second kernel")
        } else {
            Ok(())
        }
    }
}
