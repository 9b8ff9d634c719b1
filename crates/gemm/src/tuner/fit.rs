//! Fits the planner's rates to timed kernels.

use crate::planner::Counts;
use crate::{DeviceFacts, KernelConfig, Options, Problem, Rates, Result};

/// How sharply the fit's stand-in for the planner prefers the lowest estimate: one that is this share higher is `e` times less
/// likely to be chosen. A real choice would give the search no slope to follow.
const SOFTNESS: f64 = 0.015;
/// The weight of the estimates' errors, beside the time that wrong choices lose.
const ERROR_WEIGHT: f64 = 1.5;
/// The pull towards the first rates, which holds those that the trials say nothing about.
const PRIOR_WEIGHT: f64 = 2e-4;
/// The search's first and last steps, as logarithms, and its most passes over the rates.
const FIRST_STEP: f32 = 0.2;
const LAST_STEP: f32 = 0.002;
const MOST_PASSES: usize = 60;

/// Trials, and the rates that explain them.
///
/// ```
/// use cute_gemm::tuner::Fit;
/// use cute_gemm::{Arch, DType, DeviceFacts, MatLayout, Options, Problem, Rates};
///
/// let (facts, square) = (DeviceFacts::typical(Arch::Sm80), MatLayout::row_major(DType::F16, 512, 512));
/// let (problem, mut fit) = (Problem::new(square, square, square), Fit::default());
/// let kernels = Fit::worth_timing(&facts, &problem, Options::default(), 8)?;
/// # let seconds_of = |_| 1e-5;
/// fit.add(&facts, &problem, Options::default(), kernels.into_iter().map(|kernel| (kernel, seconds_of(kernel))))?;
/// let options = Options::default().rates(fit.rates(Rates::of(Arch::Sm80)));
/// # Ok::<(), cute_gemm::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Fit {
    /// For each problem, each trial with its nanoseconds. The fastest is first.
    problems: Vec<Vec<(Counts, f64)>>,
    /// How many problems each counts as.
    weights: Vec<f64>,
}

/// How well some rates explain the trials.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Quality {
    /// The geometric mean, over the problems, of the time of the trial with the lowest estimate over that of the fastest.
    pub regret: f64,
    /// The largest of those ratios.
    pub worst_regret: f64,
    /// The root mean square of the logarithms of estimate over time, with the slow trials weighted down.
    pub error: f64,
}

impl Fit {
    /// Up to `count` kernels of the planner's catalog whose times teach most: its best estimates, the best of each kind of
    /// kernel, and ever sparser samples of the rest.
    pub fn worth_timing(
        facts: &DeviceFacts,
        problem: &Problem,
        options: Options,
        count: usize,
    ) -> Result<Vec<KernelConfig>> {
        let ranked = options.planner(facts, problem)?.rank_catalog();
        let kind = |config: &KernelConfig| {
            (
                config.mainloop,
                config.narrow || config.a_in_registers,
                config.warps_along_k > 1,
                config.cluster[0] * config.cluster[1],
                config.stream_k.is_some(),
                config.splits > 1,
                config.cluster[2] > 1,
            )
        };
        // A kernel's place counts for less the fewer of its kind and of its tile come before it.
        let priority = |&(rank, config): &(usize, KernelConfig)| {
            let before = |same: &dyn Fn(&KernelConfig) -> bool| {
                ranked[..rank].iter().filter(|other| same(other)).count()
            };
            let of_kind = before(&|other| kind(other) == kind(&config));
            let of_tile = before(&|other| (other.mainloop, other.tile) == (config.mainloop, config.tile));
            (rank + 2) * (of_kind + 1) * (of_tile + 1)
        };
        let mut chosen: Vec<_> = ranked.iter().copied().enumerate().collect();
        chosen.sort_by_cached_key(priority);
        Ok(chosen.into_iter().take(count).map(|(_, config)| config).collect())
    }

    /// Adds one problem's kernels, each with its seconds a call. `facts` are those of the GPU that they were timed on.
    ///
    /// Returns how many it has added. It leaves out those that do not suit the problem, as an older release's may not.
    pub fn add(
        &mut self,
        facts: &DeviceFacts,
        problem: &Problem,
        options: Options,
        trials: impl IntoIterator<Item = (KernelConfig, f64)>,
    ) -> Result<usize> {
        let planner = options.planner(facts, problem)?;
        let timed = trials.into_iter().filter(|&(_, seconds)| seconds.is_normal() && seconds > 0.0);
        let mut trials: Vec<_> = timed
            .filter_map(|(kernel, seconds)| Some((planner.count(&kernel).ok()?, 1e9 * seconds)))
            .collect();
        let added = trials.len();
        trials.sort_by(|x, y| x.1.total_cmp(&y.1));
        if added > 0 {
            self.problems.push(trials);
            self.weights.push(1.0);
        }
        Ok(added)
    }

    /// Adds the problems of `other`, each of which counts `weight` times as much when [rates](Self::rates) are fitted.
    pub fn merge(&mut self, other: Self, weight: u8) {
        self.problems.extend(other.problems);
        self.weights.extend(other.weights.into_iter().map(|own| own * f64::from(weight)));
    }

    /// The rates near `first` under which the planner loses least time, and its estimates are closest.
    ///
    /// The search changes one rate at a time, by a factor that grows while it helps and shrinks when it does not.
    pub fn rates(&self, first: Rates) -> Rates {
        let loss = |mut rates: Rates| {
            let mut first = first;
            let drift = rates
                .each_mut()
                .into_iter()
                .zip(first.each_mut())
                .map(|(now, before)| f64::from(*now / *before).ln().powi(2));
            PRIOR_WEIGHT * drift.sum::<f64>() + self.loss(&rates)
        };
        let (mut best, mut least) = (first, loss(first));
        let mut steps = vec![FIRST_STEP; best.each_mut().len()];
        for _ in 0..MOST_PASSES {
            for (index, step) in steps.iter_mut().enumerate().filter(|(_, step)| step.abs() >= LAST_STEP) {
                let better = [*step, -*step].into_iter().find_map(|step| {
                    let mut rates = best;
                    *rates.each_mut()[index] *= step.exp();
                    Some((step, rates, loss(rates))).filter(|tried| tried.2 < least)
                });
                match better {
                    Some((helped, rates, loss)) => {
                        (*step, best, least) = ((1.5 * helped).clamp(-1.0, 1.0), rates, loss)
                    }
                    None => *step *= 0.75,
                }
            }
        }
        // Three digits are more than the trials resolve.
        best.each_mut().into_iter().for_each(|rate| *rate = format!("{rate:.2e}").parse().unwrap_or(*rate));
        best
    }

    /// How well `rates` explain the trials.
    pub fn quality(&self, rates: &Rates) -> Quality {
        let (mut regrets, mut errors) = (Vec::new(), 0.0);
        for trials in &self.problems {
            let estimates = estimates(trials, rates);
            let chosen =
                (0..trials.len()).min_by(|&x, &y| estimates[x].total_cmp(&estimates[y])).unwrap_or(0);
            regrets.push(trials[chosen].1 / trials[0].1);
            errors += squared_error(trials, &estimates);
        }
        let count = self.problems.len().max(1) as f64;
        Quality {
            regret: (regrets.iter().map(|regret| regret.ln()).sum::<f64>() / count).exp(),
            worst_regret: regrets.into_iter().fold(1.0, f64::max),
            error: (errors / count).sqrt(),
        }
    }

    fn loss(&self, rates: &Rates) -> f64 {
        let of_problem = |trials: &Vec<(Counts, f64)>| {
            let estimates = estimates(trials, rates);
            let least = estimates.iter().copied().fold(f64::INFINITY, f64::min);
            let (mut lost, mut all) = (0.0, 0.0);
            for (estimate, &(_, time)) in estimates.iter().zip(trials) {
                // A loss counts with its square too, so that no problem is left far behind.
                let (chance, excess) =
                    (((1.0 - estimate / least) / SOFTNESS).exp(), (time / trials[0].1).ln());
                (lost, all) = (lost + chance * (excess + 4.0 * excess * excess), all + chance);
            }
            lost / all + ERROR_WEIGHT * squared_error(trials, &estimates)
        };
        let weighted =
            self.problems.iter().zip(&self.weights).map(|(trials, weight)| weight * of_problem(trials));
        weighted.sum::<f64>() / self.weights.iter().sum::<f64>().max(1.0)
    }
}

fn estimates(trials: &[(Counts, f64)], rates: &Rates) -> Vec<f64> {
    trials.iter().map(|(counts, _)| counts.nanoseconds(rates).into()).collect()
}

/// The mean over one problem's trials. A trial matters as far as it is fast, or is thought to be.
fn squared_error(trials: &[(Counts, f64)], estimates: &[f64]) -> f64 {
    let (mut sum, mut weights) = (0.0, 0.0);
    for (&estimate, &(_, time)) in estimates.iter().zip(trials) {
        let weight = (trials[0].1 / time).powi(2);
        (sum, weights) = (
            sum + weight.max((trials[0].1 / estimate).min(1.0).powi(2)) * (estimate / time).ln().powi(2),
            weights + weight,
        );
    }
    sum / weights
}
