//! How a device is configured.

use crate::Target;

/// How closely a device watches its kernels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Checks {
    /// No tracking of races, fences or unwritten memory. Bounds, alignment and deadlock are still checked.
    Off,
    /// Every check. The few patterns that other compilers rely on are warnings.
    #[default]
    On,
    /// Every check, and those patterns are faults.
    Strict,
}

/// The configuration of a [`Device`](crate::Device).
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Options {
    pub(crate) target: Target,
    pub(crate) sm_count: u32,
    pub(crate) memory_bytes: u64,
    pub(crate) checks: Checks,
    pub(crate) seed: u64,
    pub(crate) step_limit: u64,
    pub(crate) trace: bool,
    pub(crate) host_threads: Option<usize>,
}

impl Options {
    /// A typical GPU of this generation, with all checks.
    pub fn new(target: Target) -> Self {
        Self {
            target,
            sm_count: target.typical_sm_count(),
            memory_bytes: 16 << 30,
            checks: Checks::On,
            seed: 0,
            step_limit: 500_000_000,
            trace: false,
            host_threads: None,
        }
    }

    /// Sets the number of SMs, at least 1, which bounds how many blocks are resident at once.
    pub fn sm_count(mut self, count: u32) -> Self {
        self.sm_count = count.max(1);
        self
    }

    /// Sets the size of global memory; 16 GiB by default. The host backs only what is touched.
    pub fn memory_bytes(mut self, bytes: u64) -> Self {
        self.memory_bytes = bytes;
        self
    }

    /// Sets how closely kernels are watched.
    pub fn checks(mut self, checks: Checks) -> Self {
        self.checks = checks;
        self
    }

    /// Picks a schedule. Seed 0, the default, takes warps in turn; any other shuffles them, repeatably.
    pub fn seed(mut self, seed: u64) -> Self {
        self.seed = seed;
        self
    }

    /// Sets how many warp instructions may run without any cluster finishing; 500 million by default.
    pub fn step_limit(mut self, steps: u64) -> Self {
        self.step_limit = steps;
        self
    }

    /// Records a [`Trace`](crate::Trace) of each launch.
    pub fn trace(mut self, enabled: bool) -> Self {
        self.trace = enabled;
        self
    }

    /// Caps the CPU threads of a launch; every core by default. Results do not depend on it.
    pub fn host_threads(mut self, count: usize) -> Self {
        self.host_threads = Some(count.max(1));
        self
    }
}
