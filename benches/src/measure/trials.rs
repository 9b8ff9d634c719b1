//! Times many kernels on one shape, briefly, for a fit of the planner's rates.

use std::fmt;
use std::time::Duration;

use cute_gemm::tuner::Fit;
use cute_gemm::{KernelConfig, Plan};
use cute_runtime::tuning::compile_all;
use cute_runtime::{Device, Stream};
use cute_workload::{Formula, Inputs, Kernel, KernelChoice, Shape, Task};

use super::timer::{Lap, Spacing, Timer};
use crate::cublas::{Baseline, Cublas};
use crate::{Error, Result, ShapeTrials};

/// How long a kernel runs in a round, and the most calls that this may take.
const LAP: Duration = Duration::from_micros(400);
const MOST_CALLS: usize = 24;
const ROUNDS: usize = 3;

/// A GPU on which to time the kernels that are [worth it](Fit::worth_timing).
pub struct TrialRig {
    stream: Stream,
    /// It is timed too if it is installed, to show where the losses are.
    cublas: Option<Cublas>,
    choice: KernelChoice,
    candidates: usize,
}

impl TrialRig {
    /// For up to `candidates` of the kernels that `choice` leaves open, on each shape.
    pub fn new(device: &Device, choice: KernelChoice, candidates: usize) -> Result<Self> {
        if device.is_virtual() {
            return Err(Error::NeedsGpu { why: device.why_no_gpu().cloned() });
        }
        let stream = device.new_stream()?;
        Ok(Self { cublas: Cublas::new(&stream).ok(), stream, choice, candidates })
    }

    /// Compiles the kernels of all `shapes` at once, and returns each one's, without those that the driver refuses.
    pub fn compile(&self, shapes: &[Shape]) -> Result<Vec<Vec<Plan>>> {
        let (device, options, mut wanted) = (self.stream.device(), self.choice.options(), Vec::new());
        for (index, shape) in shapes.iter().enumerate() {
            let problem = Task::new(shape, Formula::default())?.problem();
            let kernels = Fit::worth_timing(device.facts(), &problem, options, self.candidates)?;
            wanted.extend(kernels.into_iter().map(|kernel| (index, problem.clone(), kernel)));
        }
        let compiled = compile_all(
            &wanted,
            |(_, problem, kernel)| Plan::with_options(device, problem, options.kernel(*kernel)),
            drop,
        );
        let mut plans = vec![Vec::new(); shapes.len()];
        wanted.iter().zip(compiled).for_each(|(&(index, ..), plan)| plans[index].extend(plan));
        Ok(plans)
    }

    /// Draws the operands of all `shapes` at once. Quantising weights takes far longer than timing them.
    pub fn inputs(shapes: &[Shape]) -> Vec<Result<Inputs>> {
        compile_all(shapes, |shape| Ok(Inputs::random(&Task::new(shape, Formula::default())?, 0)?), drop)
    }

    /// Times the `plans` of `shape` by the benchmark's method, with a kernel between products. It does not check their results.
    pub fn measure(&self, shape: &Shape, inputs: &Inputs, plans: &[Plan]) -> Result<ShapeTrials> {
        let configs: Vec<KernelConfig> = plans.iter().map(|plan| plan.blueprint().kernel()).collect();
        let (mut timer, mut calls, mut laps) = (Timer::new(&self.stream, inputs)?, None, Vec::new());
        let kernels =
            configs.iter().map(|&kernel| Kernel::new(&self.stream, inputs, &self.choice.forcing(kernel)));
        let mut kernels = kernels.collect::<Result<Vec<_>, _>>()?;
        for kernel in &mut kernels {
            let call = &mut |operands: cute_workload::DeviceOperands<'_>| Ok(kernel.run(operands)?);
            let count = match calls {
                Some(count) => count,
                None => {
                    let probe = timer.capture_calls(call, 1, Spacing::KernelBetween)?;
                    let seconds = timer.race(&[&probe], 0..1)?[0][0];
                    *calls.insert(timer.calls_for(LAP, seconds).min(MOST_CALLS))
                }
            };
            laps.push(timer.capture_calls(call, count, Spacing::KernelBetween)?);
        }
        let baseline = self.cublas.as_ref().and_then(|cublas| Baseline::new(cublas, inputs).ok());
        let theirs = baseline.as_ref().zip(calls).and_then(|(baseline, calls)| {
            // SAFETY: the timer's operands are the prepared shape's, and both outlive the last replay, below.
            timer
                .capture_calls(
                    &mut |operands| unsafe { baseline.run(0, &operands) },
                    calls,
                    Spacing::KernelBetween,
                )
                .ok()
        });
        let all: Vec<&Lap> = laps.iter().chain(&theirs).collect();
        let median_us = |mut seconds: Vec<f64>| {
            seconds.sort_by(f64::total_cmp);
            (1e8 * seconds[ROUNDS / 2]).round() / 100.0
        };
        let mut times = timer.race(&all, 0..ROUNDS)?.into_iter().map(median_us);
        let trials =
            configs.iter().zip(&mut times).map(|(kernel, time)| (kernel.to_string(), time)).collect();
        let target = self.choice.arch().map(|arch| arch.to_string());
        Ok(ShapeTrials { shape: shape.clone(), target, trials, cublas_us: times.next() })
    }
}

impl fmt::Debug for TrialRig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TrialRig").field("stream", &self.stream).finish_non_exhaustive()
    }
}
