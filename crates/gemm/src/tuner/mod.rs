//! Choosing a kernel by timing, where the planner chooses by estimate.
//!
//! A [`Tuner`] compiles the planner's best candidates, times each one briefly on scratch memory,
//! and times the fastest few again at length. A [`Cache`] keeps the winner for later processes.

mod fit;
mod key;
mod report;
mod rotation;
mod variants;

use std::fmt;

pub use cute_runtime::tuning::Cache;
use cute_runtime::tuning::{compile_all, time_candidates};
pub use fit::{Fit, Quality};
pub use report::{Progress, Trial, Tuning};
use rotation::Rotation;

use crate::{Blueprint, Error, Gemm, KernelConfig, Options, Plan, Result, Stream};

/// Finds the fastest kernel for a call by trying them.
///
/// Tuning takes some seconds, most of them in the driver's compiler, and blocks the calling thread.
///
/// ```
/// use cute_gemm::tuner::{Cache, Tuner};
/// use cute_gemm::{Device, DeviceSpec, Gemm, MatMut, MatRef, bf16};
///
/// # let folder = tempfile::tempdir()?;
/// let device = Device::open(DeviceSpec::Auto)?;
/// let stream = device.new_stream()?;
/// let (a, mut d) = (device.upload(&[bf16::ONE; 32 * 32])?, device.alloc::<f32>(32 * 32)?);
/// let a = MatRef::row_major(&a, 32, 32)?;
/// let call = Gemm::new(MatMut::row_major(&mut d, 32, 32)?, a, a);
///
/// let plan = Tuner::new().candidates(2).cache(Cache::in_folder(&folder)?).tune(&stream, &call)?.plan;
/// let mut workspace = device.alloc::<u8>(plan.workspace_bytes())?;
/// plan.run(&stream, call, Some(workspace.as_slice_mut()))?;
/// assert_eq!(stream.download(&d)?, [32.0; 32 * 32]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Tuner<'a> {
    options: Options,
    candidates: usize,
    cache: Option<Cache>,
    on_progress: &'a (dyn Fn(Progress) + 'a),
}

impl<'a> Tuner<'a> {
    /// A tuner that tries the planner's best 32 candidates, and keeps nothing on disk.
    pub fn new() -> Self {
        Self { options: Options::default(), candidates: 32, cache: None, on_progress: &|_| () }
    }

    /// Restricts the candidates as the planner would be.
    pub fn options(self, options: Options) -> Self {
        Self { options, ..self }
    }

    /// Tries up to this many of the planner's candidates, and at least its first.
    pub fn candidates(self, count: usize) -> Self {
        Self { candidates: count.max(1), ..self }
    }

    /// Looks for each answer in `cache` first, and adds new ones to it.
    pub fn cache(self, cache: Cache) -> Self {
        Self { cache: Some(cache), ..self }
    }

    /// Reports each step, on the calling thread.
    pub fn on_progress(self, on_progress: &'a (dyn Fn(Progress) + 'a)) -> Self {
        Self { on_progress, ..self }
    }

    /// Finds the fastest plan for `call`, without writing any of its outputs.
    ///
    /// The trials read the call's inputs, so those should hold realistic values: data changes a GPU's power
    /// draw and with it the clock. They write to scratch as large as the outputs, and operands smaller than
    /// the L2 cache are copied until they fill it four times.
    ///
    /// # Errors
    ///
    /// Those of planning and running the call, and a kernel's fault. A candidate that cannot be compiled or
    /// launched is only left out, unless all are.
    pub fn tune(&self, stream: &Stream, call: &Gemm<'_>) -> Result<Tuning> {
        let device = stream.device();
        // With a forced kernel there is no question to keep the answer to.
        let cache = self.cache.as_ref().filter(|_| self.options.kernel.is_none());
        let target = self.options.arch.unwrap_or(device.facts().arch);
        let entry = cache.map(|cache| cache.entry(device, key::lines(call.problem(), target)));
        // Planning checks the entry's kernel as it does a forced one, so no file can bring one that does not suit the problem.
        let known = entry.as_ref().and_then(|entry| entry.read()?.parse().ok());
        if let Some(plan) = known.and_then(|kernel| self.plan(stream, call, kernel).ok()) {
            return Ok(Tuning { plan, trials: Vec::new(), unsaved: None });
        }

        let candidates = Blueprint::candidates(device.facts(), call.problem(), self.options)?;
        let mut tuning = self.compare(stream, call, &candidates[..self.candidates.min(candidates.len())])?;
        let variants = variants::of(&tuning.trials);
        if !variants.is_empty() {
            let second = self.compare(stream, call, &[&candidates[..1], &variants].concat())?;
            tuning.plan = second.plan;
            tuning.trials.extend(second.trials);
        }
        let unsaved = entry.and_then(|entry| entry.write(tuning.plan.blueprint().kernel()).err());
        Ok(Tuning { unsaved, ..tuning })
    }

    fn plan(&self, stream: &Stream, call: &Gemm<'_>, kernel: KernelConfig) -> Result<Plan> {
        Plan::with_options(stream.device(), call.problem(), self.options.kernel(kernel))
    }

    /// As [`tune`](Self::tune), among `kernels` and without the cache. The first that runs wins a tie.
    pub fn compare(&self, stream: &Stream, call: &Gemm<'_>, kernels: &[KernelConfig]) -> Result<Tuning> {
        call.check_memory(stream, None)?;
        let (device, total, problem, options) =
            (stream.device(), kernels.len(), call.problem(), self.options);
        let compiled = compile_all(
            kernels,
            |&kernel| Plan::with_options(device, problem, options.kernel(kernel)),
            |done| (self.on_progress)(Progress::Compiling { done, total }),
        );

        // The trials are graphs, and the caller's stream may be one that cannot be captured.
        stream.synchronize()?;
        let stream = &device.new_stream()?;
        let mut rotation = Rotation::new(stream, call)?;
        let (mut trials, mut working) = (Vec::new(), Vec::new());
        for (done, (&kernel, plan)) in kernels.iter().zip(compiled).enumerate() {
            (self.on_progress)(Progress::Trying { kernel, done, total });
            let error = match plan.and_then(|plan| rotation.warm_up(&plan).map(|()| plan)) {
                Ok(plan) => {
                    working.push((done, plan));
                    None
                }
                Err(Error::Runtime(fault)) if fault.is_kernel_fault() => return Err(fault.into()),
                Err(error) => Some(error),
            };
            trials.push(Trial { kernel, heat_seconds: None, final_seconds: None, error });
        }
        (self.on_progress)(Progress::Timing);
        if working.is_empty() {
            let reason = "there is no candidate to tune".to_owned();
            let first_error = trials.into_iter().find_map(|trial| trial.error);
            return Err(first_error.unwrap_or(Error::Config { config: String::new(), reason }));
        }

        let mut winner = 0;
        if !device.is_virtual() && !working[0].1.is_empty() {
            let ranking = time_candidates(stream, working.len(), |index| rotation.run(&working[index].1))?;
            for (index, &(trial, _)) in working.iter().enumerate() {
                trials[trial].heat_seconds = Some(ranking.first_pass[index]);
                trials[trial].final_seconds = ranking.second_pass[index];
            }
            winner = ranking.fastest;
        }
        stream.synchronize()?;
        Ok(Tuning { plan: working.swap_remove(winner).1, trials, unsaved: None })
    }
}

impl Default for Tuner<'_> {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Tuner<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { options, candidates, cache, .. } = self;
        let mut fields = f.debug_struct("Tuner");
        fields
            .field("options", options)
            .field("candidates", candidates)
            .field("cache", cache)
            .finish_non_exhaustive()
    }
}
