//! Times plans as graphs of repeated calls on a [`Stage`].

use std::time::Duration;

use cute_runtime::Graph;

use super::stage::Stage;
use crate::{Buffer, Gemm, Plan, Result, Stream};

/// Capturing takes the host some 10 µs a call, so a lap of tiny calls is cut short.
const MOST_CALLS: usize = 512;

pub(super) struct Track<'a, 'call> {
    stream: &'a Stream,
    stage: Stage<'a, 'call>,
    /// As large as any plan so far needs.
    workspace: Buffer<u8>,
}

impl<'a, 'call> Track<'a, 'call> {
    pub(super) fn new(stream: &'a Stream, call: &'a Gemm<'call>) -> Result<Self> {
        Ok(Self { stream, stage: Stage::new(stream, call)?, workspace: stream.device().alloc(0)? })
    }

    /// Runs a plan once and waits for it, so that a failure is known to be its own.
    pub(super) fn warm_up(&mut self, plan: &Plan) -> Result {
        if plan.workspace_bytes() > self.workspace.len() {
            self.workspace = self.stream.device().alloc(plan.workspace_bytes())?;
        }
        self.run(plan)?;
        Ok(self.stream.synchronize()?)
    }

    /// Each plan's seconds a call in each round. The laps last about `lap` for the first plan, and all have
    /// as many calls.
    pub(super) fn race(&mut self, plans: &[&Plan], lap: Duration, rounds: usize) -> Result<Vec<Vec<f64>>> {
        const SAMPLE_CALLS: usize = 2;
        let sample = self.capture(plans[0], SAMPLE_CALLS)?;
        let seconds = self.time(&[sample], 1)?[0][0] / SAMPLE_CALLS as f64;
        let calls = ((lap.as_secs_f64() / seconds).ceil() as usize).clamp(1, MOST_CALLS);

        let graphs = plans.iter().map(|plan| self.capture(plan, calls)).collect::<Result<Vec<_>>>()?;
        let mut seconds = self.time(&graphs, rounds)?;
        seconds.iter_mut().flatten().for_each(|seconds| *seconds /= calls as f64);
        Ok(seconds)
    }

    fn run(&mut self, plan: &Plan) -> Result {
        plan.run(self.stream, self.stage.next_call()?, Some(self.workspace.as_slice_mut()))
    }

    fn capture(&mut self, plan: &Plan, calls: usize) -> Result<Graph> {
        self.stream.capture(|| (0..calls).try_for_each(|_| self.run(plan)))
    }

    /// Each graph's seconds in each round. The rounds keep the order of capture, in which the graphs follow
    /// each other through the stage's copies, so that none finds another's data in the cache.
    fn time(&self, graphs: &[Graph], rounds: usize) -> Result<Vec<Vec<f64>>> {
        // A first replay uploads the graph. Nothing waits until all is queued, so the GPU then never idles.
        graphs.iter().try_for_each(|graph| self.stream.replay(graph))?;
        let mut events = vec![self.stream.record()?];
        for graph in graphs.iter().cycle().take(rounds * graphs.len()) {
            self.stream.replay(graph)?;
            events.push(self.stream.record()?);
        }
        let mut seconds = vec![Vec::new(); graphs.len()];
        for (turn, [start, end]) in events.array_windows().enumerate() {
            seconds[turn % graphs.len()].push(end.elapsed_since(start)?.as_secs_f64());
        }
        Ok(seconds)
    }
}
