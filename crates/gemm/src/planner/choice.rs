//! Weighs the kernels that suit a problem, and picks one.

use super::counts::Counts;
use super::inputs::Planner;
use super::route::Route;
use crate::kernels::{self, GemmSpec};
use crate::{Arch, DType, KernelConfig, Mainloop, Result};

/// Estimates within this factor count as equal.
const TIE: f32 = 1.005;
/// Kernels without stages cannot win unless M, N or K is at most this.
const MOST_WITHOUT_STAGES: usize = 256;
/// Elements that are narrower than `cp.async` pass through registers. Past this M and N, repacking them once is cheaper.
const MOST_NARROW: usize = 2048;
/// Up to this many rows or columns, a product is as good as a GEMV: its time is that of reading the large operand.
const GEMV_WIDTH: usize = 4;

/// Which kernels are weighed.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Breadth {
    /// The few that the planner chooses among, so that problems share them.
    Catalog,
    /// Those and thousands more, for the tuner.
    Family,
}

impl Planner<'_> {
    /// The kernel of the catalog that the cost model likes best.
    pub(crate) fn choose(&self) -> Result<KernelConfig> {
        self.problem.check_driver(self.facts, self.arch, self.main_mainloop())?;
        // Some checks build layouts, which is too slow to do for more than the winner.
        let best = self.ranked(Breadth::Catalog).into_iter().find(|config| self.check(config).is_ok());
        Ok(best.ok_or(cute_runtime::Error::Unsupported(
            "the device has too little shared memory for any kernel",
        ))?)
    }

    /// The catalog's kernels that suit the problem, the best by estimate first.
    pub(crate) fn rank_catalog(&self) -> Vec<KernelConfig> {
        self.ranked(Breadth::Catalog).into_iter().filter(|config| self.check(config).is_ok()).collect()
    }

    /// The same for the whole family.
    pub(crate) fn rank_family(&self) -> Vec<KernelConfig> {
        self.ranked(Breadth::Family).into_iter().filter(|config| self.check(config).is_ok()).collect()
    }

    /// Checks that `config` suits the problem, once the operands have been repacked for it.
    pub(crate) fn check(&self, config: &KernelConfig) -> Result {
        let mut repacked = self.problem.clone();
        repacked.repack_for(config);
        kernels::check_config(
            &GemmSpec::new(self.arch, *config, &repacked.seen_by(config), &self.epilogue)?,
            &repacked,
        )
    }

    /// What the cost model needs to know of any kernel that suits the problem.
    pub(crate) fn count(&self, config: &KernelConfig) -> Result<Counts> {
        self.check(config)?;
        let route = Route::new(self, *config)?;
        Ok(Counts::of(&route, &GemmSpec { config: *config, ..route.spec(config).clone() }))
    }

    fn ranked(&self, breadth: Breadth) -> Vec<KernelConfig> {
        let mut weighed = Vec::new();
        for route in self.routes() {
            let mut specs = route.specs.clone();
            let mut weigh = |template: KernelConfig, per_sm: u16| {
                let spec = &mut specs[usize::from(template.swapped)];
                route.settle(spec, template, per_sm, |spec| {
                    weighed.push((Counts::of(&route, spec).nanoseconds(&self.rates), spec.config));
                });
            };
            route.each_in_catalog(&mut weigh);
            if breadth == Breadth::Family {
                route.each_in_family(&mut weigh);
            }
        }
        // Of the kernels that the model cannot tell from its best, the catalog's first is taken. So problems share kernels.
        let tie = TIE * weighed.iter().map(|&(time, _)| time).fold(f32::INFINITY, f32::min);
        weighed.sort_by(|x, y| x.0.max(tie).total_cmp(&y.0.max(tie)));
        let mut ranked: Vec<_> = weighed.into_iter().map(|(_, config)| config).collect();
        if breadth == Breadth::Family {
            let mut seen = std::collections::HashSet::new();
            ranked.retain(|&config| seen.insert(config));
        }
        ranked
    }

    /// The mainloops that are weighed, each with the operands as it reads them.
    fn routes(&self) -> Vec<Route<'_>> {
        let (main, problem) = (self.main_mainloop(), &self.problem);
        // Mainloops round differently, so a batch-invariant GEMM keeps to one whatever its M.
        let shortest = problem.m.min(problem.n).min(problem.k);
        let has_choice = !problem.batch_invariant && shortest > 0;
        let others = [
            (Mainloop::MmaSync, false),
            (Mainloop::MmaSync, true),
            (Mainloop::Direct, false),
            (Mainloop::Gemv, false),
        ];
        let exists = move |&(mainloop, narrow): &(Mainloop, bool)| {
            has_choice
                && (mainloop != main || narrow)
                && !(narrow && problem.needs_special_loads())
                && (!narrow || problem.math.types[0].bytes() >= 4 || problem.m.min(problem.n) <= MOST_NARROW)
                && (mainloop.has_stages() || !problem.grouped && shortest <= MOST_WITHOUT_STAGES)
                && kernels::check_mainloop(mainloop, problem, self.arch).is_ok()
                && problem.check_driver(self.facts, self.arch, mainloop).is_ok()
        };
        let all = [(main, false)].into_iter().chain(others.into_iter().filter(exists));
        let any_tile = |mainloop| KernelConfig::new(mainloop, [1; 3], 1, [1; 2]);
        let all = all.map(|(mainloop, narrow)| KernelConfig { narrow, ..any_tile(mainloop) });
        let may_transpose =
            has_choice && main == Mainloop::Wgmma && problem.math.types[0] == DType::TF32 && problem.k > 8;
        let through_registers = [false, true].into_iter().filter(|_| may_transpose);
        let all = all.chain(through_registers.map(|swapped| KernelConfig {
            a_in_registers: true,
            swapped,
            ..any_tile(main)
        }));
        let mut routes: Vec<_> = all.filter_map(|config| Route::new(self, config).ok()).collect();
        // Beside TMA, `cp.async` is of use only where it saves a repack, and so is A in registers.
        let repacked = routes.first().map_or(0.0, |route| route.repacked_bytes);
        routes.retain(|route| {
            let KernelConfig { mainloop, narrow, a_in_registers, .. } = route.specs[0].config;
            if a_in_registers {
                return route.repacked_bytes < repacked;
            }
            mainloop == main
                || mainloop != Mainloop::MmaSync
                || route.repacked_bytes < repacked && (narrow || route.repacked_bytes == 0.0)
        });
        if problem.m.min(problem.n) <= GEMV_WIDTH
            && routes.iter().any(|route| route.specs[0].config.mainloop == Mainloop::Gemv)
        {
            let large_bytes =
                problem.m.max(problem.n) as f32 * (problem.k * problem.math.types[0].bytes()) as f32;
            routes.retain(|route| route.repacked_bytes < large_bytes);
        }
        routes
    }

    /// The fastest family of instructions for a large problem of this kind.
    fn main_mainloop(&self) -> Mainloop {
        let problem = &self.problem;
        let by_tma = match self.arch {
            Arch::Sm90a => &[Mainloop::Wgmma][..],
            _ => &[Mainloop::Tcgen05, Mainloop::TmaMma],
        };
        // A tensor map cannot be empty, and the wide types are too slow to need TMA.
        let gains = problem.m.min(problem.n).min(problem.k) > 0
            && !matches!(problem.math.types[0], DType::F32 | DType::F64);
        let exists =
            |mainloop: &Mainloop| gains && kernels::check_mainloop(*mainloop, problem, self.arch).is_ok();
        by_tma.iter().copied().find(exists).unwrap_or(Mainloop::MmaSync)
    }
}
