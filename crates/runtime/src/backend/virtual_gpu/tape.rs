//! Graphs of the virtual GPU: the captured calls of each stream, made again in their order.

use std::{
    collections::HashMap,
    iter,
    sync::{Arc, Mutex},
};

use cute_vgpu as vgpu;

use super::Machine;
use crate::{
    LaunchConfig, Result,
    backend::{Command, Kernel, MIXED_DEVICES},
    lock,
};

/// The number of the branch that began the capture.
const TRUNK: usize = 0;

/// A [`Command`] that owns its operands.
pub(super) enum Work {
    Launch { kernel: vgpu::Kernel, config: LaunchConfig, args: Vec<Vec<u8>> },
    Fill { to: u64, bytes: u64, pattern: Vec<u8> },
    Copy { to: u64, from: u64, bytes: u64 },
}

impl Work {
    pub(super) fn new(command: Command<'_>) -> Self {
        match command {
            Command::Launch { kernel, config, args, .. } => {
                let Kernel::Virtual(kernel) = kernel else { unreachable!("{MIXED_DEVICES}") };
                let mut copies = Vec::new();
                args.for_each(|bytes| copies.push(bytes.to_vec()));
                Self::Launch { kernel: kernel.kernel.clone(), config: *config, args: copies }
            }
            Command::Fill { to, pattern } => {
                Self::Fill { to: to.address, bytes: to.bytes as u64, pattern: pattern.to_vec() }
            }
            Command::Copy { to, from } => {
                Self::Copy { to: to.address, from: from.address, bytes: to.bytes as u64 }
            }
        }
    }

    pub(super) fn run(&self, machine: &Machine, stream: vgpu::Stream) -> Result<()> {
        match self {
            Self::Launch { kernel, config, args } => {
                machine.launch(stream, kernel, config, &args.iter().map(Vec::as_slice).collect::<Vec<_>>())
            }
            Self::Fill { to, bytes, pattern } => Ok(machine.device.fill(stream, *to, *bytes, pattern)?),
            Self::Copy { to, from, bytes } => Ok(machine.device.copy(stream, *to, *from, *bytes)?),
        }
    }
}

enum Step {
    Work(Work),
    Record,
    /// Waits for the `Record` at this index.
    Wait(usize),
}

/// For each branch, how much of its work comes before some point.
type Clock = HashMap<usize, usize>;

struct Tape {
    /// Each step with its branch.
    steps: Vec<(usize, Step)>,
    /// The end of each branch.
    clocks: Vec<Clock>,
}

/// One stream's part of a capture. The tape is `None` once the capture has ended.
#[derive(Clone)]
pub(super) struct Branch {
    tape: Arc<Mutex<Option<Tape>>>,
    number: usize,
}

/// An event within a capture.
pub(crate) struct Mark {
    branch: Branch,
    step: usize,
    clock: Clock,
}

impl Branch {
    pub(super) fn trunk() -> Self {
        let tape = Tape { steps: Vec::new(), clocks: vec![Clock::new()] };
        Self { tape: Arc::new(Mutex::new(Some(tape))), number: TRUNK }
    }

    pub(super) fn is_open(&self) -> bool {
        lock(&self.tape).is_some()
    }

    fn edit<T: Default>(&self, edit: impl FnOnce(&mut Tape) -> T) -> T {
        lock(&self.tape).as_mut().map(edit).unwrap_or_default()
    }

    pub(super) fn append(&self, work: Work) {
        self.edit(|tape| {
            *tape.clocks[self.number].entry(self.number).or_default() += 1;
            tape.steps.push((self.number, Step::Work(work)));
        });
    }

    pub(super) fn mark(&self) -> Mark {
        let (step, clock) = self.edit(|tape| {
            tape.steps.push((self.number, Step::Record));
            (tape.steps.len() - 1, tape.clocks[self.number].clone())
        });
        Mark { branch: self.clone(), step, clock }
    }

    pub(super) fn wait(&self, mark: &Mark) {
        self.edit(|tape| {
            for (&branch, &count) in &mark.clock {
                let known = tape.clocks[self.number].entry(branch).or_default();
                *known = count.max(*known);
            }
            tape.steps.push((self.number, Step::Wait(mark.step)));
        });
    }

    /// Ends the capture; `None` if the trunk does not come after all work.
    pub(super) fn finish(self) -> Option<Recording> {
        let Tape { steps, clocks } = lock(&self.tape).take()?;
        let joined =
            clocks.iter().enumerate().all(|(branch, clock)| clock.get(&branch) == clocks[TRUNK].get(&branch));
        joined.then(|| Recording { steps, branches: clocks.len(), last_replay: Mutex::default() })
    }
}

impl Mark {
    pub(super) fn new_branch(&self) -> Branch {
        let number = self.branch.edit(|tape| {
            tape.clocks.push(Clock::new());
            tape.clocks.len() - 1
        });
        Branch { number, ..self.branch.clone() }
    }
}

pub(crate) struct Recording {
    steps: Vec<(usize, Step)>,
    branches: usize,
    /// The end of the previous replay, after which CUDA orders the next.
    last_replay: Mutex<Option<vgpu::Event>>,
}

impl Recording {
    pub(super) fn replay(&self, machine: &Machine, trunk: vgpu::Stream) -> Result<()> {
        let device = &machine.device;
        let mut last_replay = lock(&self.last_replay);
        if let Some(end) = &*last_replay {
            device.wait_event(trunk, end);
        }
        let streams: Vec<_> =
            iter::once(trunk).chain((1..self.branches).map(|_| device.create_stream())).collect();
        let mut events = HashMap::new();
        for (index, (branch, step)) in self.steps.iter().enumerate() {
            let stream = streams[*branch];
            match step {
                Step::Work(work) => work.run(machine, stream)?,
                Step::Record => _ = events.insert(index, device.record_event(stream)),
                Step::Wait(record) => device.wait_event(stream, &events[record]),
            }
        }
        *last_replay = Some(device.record_event(trunk));
        Ok(())
    }
}
