//! The trials that the planner's rates are fitted to, and their file: a line of JSON for the GPU, and one for each shape.

use std::collections::HashMap;
use std::fmt;

use cute_gemm::tuner::Fit;
use cute_gemm::{KernelConfig, Options, Problem};
use cute_runtime::{Arch, DeviceFacts};
use cute_workload::{Formula, KernelChoice, Shape, Task};
use serde::{Deserialize, Serialize};

/// What the planner knows of the GPU.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Gpu {
    gpu: String,
    arch: String,
    sm_count: u32,
    l2_bytes: u64,
    memory_bytes_per_second: u64,
}

/// The times of some kernels on one shape.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ShapeTrials {
    /// The shape.
    #[serde(flatten)]
    pub shape: Shape,
    /// The target of the kernels, if it is older than the GPU's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
    /// The microseconds of cuBLASLt's first heuristic, which the fit does not use.
    pub cublas_us: Option<f64>,
    /// Each kernel's configuration, and its microseconds.
    pub trials: Vec<(String, f64)>,
}

impl ShapeTrials {
    fn problem(&self) -> crate::Result<(Problem, Options)> {
        let options = KernelChoice::new(None, self.target.as_deref().unwrap_or_default())?.options();
        Ok((Task::new(&self.shape, Formula::default())?.problem(), options))
    }

    /// Each kernel, and its seconds.
    fn timed(&self) -> cute_gemm::Result<Vec<(KernelConfig, f64)>> {
        self.trials.iter().map(|(kernel, time)| Ok((kernel.parse()?, time / 1e6))).collect()
    }

    /// Reads a line, and refuses what a fit could not use.
    fn parse(text: &str) -> Result<Self, Box<dyn std::error::Error>> {
        let parsed: Self = serde_json::from_str(text)?;
        let _ = parsed.problem()?;
        parsed.timed()?;
        match parsed.trials.iter().find(|(_, time)| *time <= 0.0) {
            Some((kernel, time)) => {
                Err(format!("the time of `{kernel}` must be positive, not {time}").into())
            }
            None => Ok(parsed),
        }
    }
}

/// The trials of one GPU. They print as their file.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Trials {
    /// The GPU.
    pub facts: DeviceFacts,
    /// Its times.
    pub shapes: Vec<ShapeTrials>,
}

/// Why a text is not a file of trials.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {problem}")]
#[non_exhaustive]
pub struct TrialsError {
    /// The line, counted from 1.
    pub line: usize,
    /// What is wrong with it.
    pub problem: String,
}

impl Trials {
    /// None yet, for this GPU.
    pub fn new(facts: DeviceFacts) -> Self {
        Self { facts, shapes: Vec::new() }
    }

    /// Reads a file. Several files of one GPU may have been joined.
    pub fn parse(text: &str) -> Result<Self, TrialsError> {
        // A lone CR ends a line too, and CRLF counts once.
        let mut lines = (1..)
            .zip(text.lines().flat_map(|line| line.split('\r')))
            .filter(|(_, text)| !text.trim().is_empty());
        let (line, first) = lines.next().unwrap_or((1, ""));
        let refuse = |line, problem: &dyn fmt::Display| TrialsError { line, problem: problem.to_string() };
        let gpu: Gpu = serde_json::from_str(first).map_err(|error| {
            refuse(
                line,
                &format!("the first line must describe the GPU, as `cute fit --save` writes it: {error}"),
            )
        })?;
        if gpu.sm_count == 0 || gpu.memory_bytes_per_second == 0 {
            return Err(refuse(line, &"`sm_count` and `memory_bytes_per_second` must be positive"));
        }
        let mut facts = DeviceFacts::typical(gpu.arch.parse::<Arch>().map_err(|error| refuse(line, &error))?);
        (facts.name, facts.sm_count) = (gpu.gpu.clone(), gpu.sm_count);
        (facts.l2_bytes, facts.memory_bytes_per_second) = (gpu.l2_bytes, gpu.memory_bytes_per_second);
        let mut trials = Self::new(facts);
        for (line, text) in lines {
            match serde_json::from_str::<Gpu>(text) {
                Ok(other) if other == gpu => {}
                Ok(other) => {
                    return Err(refuse(
                        line,
                        &format!("the trials of {} follow those of {}; fit each apart", other.gpu, gpu.gpu),
                    ));
                }
                Err(_) => trials.shapes.push(ShapeTrials::parse(text).map_err(|error| refuse(line, &error))?),
            }
        }
        Ok(trials)
    }

    /// How many different shapes there are.
    pub fn distinct_shapes(&self) -> usize {
        self.indexed().map(|(index, _)| index + 1).max().unwrap_or(0)
    }

    /// A shape that was timed again keeps its first index.
    fn indexed(&self) -> impl Iterator<Item = (usize, &ShapeTrials)> {
        let mut indices = HashMap::new();
        self.shapes.iter().map(move |timed| {
            let (name, next) =
                (Shape { class: String::new(), ..timed.shape.clone() }.to_string(), indices.len());
            (*indices.entry(name).or_insert(next), timed)
        })
    }

    /// The shapes that `keep` picks by their index, ready to be fitted, and how many of their trials that has.
    /// Those of a sweep, whose class is a type, count less than those that programs are known to have.
    pub fn fit(&self, keep: impl Fn(usize) -> bool) -> crate::Result<(Fit, usize)> {
        const KNOWN_WEIGHT: u8 = 4;
        let (mut random, mut known, mut added) = (Fit::default(), Fit::default(), 0);
        for (_, trials) in self.indexed().filter(|&(index, _)| keep(index)) {
            let is_random = trials.shape.class.parse::<cute_runtime::DType>().is_ok();
            let (fit, (problem, options)) =
                (if is_random { &mut random } else { &mut known }, trials.problem()?);
            added += fit.add(&self.facts, &problem, options, trials.timed()?)?;
        }
        random.merge(known, KNOWN_WEIGHT);
        Ok((random, added))
    }
}

impl fmt::Display for Trials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let DeviceFacts { ref name, arch, sm_count, l2_bytes, memory_bytes_per_second, .. } = self.facts;
        let gpu =
            Gpu { gpu: name.clone(), arch: arch.to_string(), sm_count, l2_bytes, memory_bytes_per_second };
        let lines =
            [serde_json::to_string(&gpu)].into_iter().chain(self.shapes.iter().map(serde_json::to_string));
        lines.into_iter().try_for_each(|line| writeln!(f, "{}", line.map_err(|_| fmt::Error)?))
    }
}
