//! Reading Nsight Compute's report: how busy the schedulers are, which stall matters, and what it costs.

/// Some lines of one kernel's report.
pub struct Profile {
    /// Compute (SM) Throughput, in percent.
    pub compute: f64,
    /// Active Warps Per Scheduler.
    pub warps: f64,
    /// Warp Cycles Per Issued Instruction.
    pub cycles: f64,
    /// The larger stall reasons, in no order, and how many of those cycles each takes.
    pub stalls: &'static [(&'static str, f64)],
}

/// The share of its cycles in which a scheduler issues an instruction.
pub fn issue_rate(profile: &Profile) -> f64 {
    // Solution: each warp issues once in `cycles`
    profile.warps / profile.cycles
    // End of solution.
}

/// The stall to look into first. `None` from 80% of compute throughput on, where stalls are no loss.
pub fn suspect(profile: &Profile) -> Option<&'static str> {
    // Solution: the largest, unless the kernel is at its limit
    let largest = profile.stalls.iter().max_by(|a, b| a.1.total_cmp(&b.1));
    largest.filter(|_| profile.compute < 80.0).map(|stall| stall.0)
    // End of solution.
}

/// The factor by which the kernel could speed up if these stalls vanished, with the same instructions and warps.
pub fn gain_without(profile: &Profile, reasons: &[&str]) -> f64 {
    // Solution: the warps issue more often, until the compute throughput reaches 100%
    let removed = profile.stalls.iter().filter(|stall| reasons.contains(&stall.0));
    let saved: f64 = removed.map(|stall| stall.1).sum();
    (profile.cycles / (profile.cycles - saved)).min(100.0 / profile.compute)
    // End of solution.
}
