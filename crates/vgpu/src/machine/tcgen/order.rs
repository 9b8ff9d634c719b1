//! What orders accesses to tensor memory, and the check that something does.

use smallvec::SmallVec;

use super::{Area, BAND, Position};
use crate::{
    Fault, FaultKind, MemoryLocation, Space,
    check::{Agent, Class, Clock, Observer, Proxy, Stamp, Time},
    machine::{
        Result,
        access::Actor,
        report::{action, remedy},
        step::Step,
    },
    program::registers::{ALL_LANES, Mask, WARP_SIZE, lanes},
};

/// A warp's agents, from its first: one for the completion of each lane's MMAs and copies, one for their issue,
/// and then its loads and its stores.
const ISSUES: Agent = WARP_SIZE as Agent;
const LOADS: Agent = 2 * ISSUES;
const STORES: Agent = LOADS + 1;

/// A warp's asynchronous operations on tensor memory.
#[derive(Default)]
pub(in crate::machine) struct Queues {
    first_agent: Option<Agent>,
    time: Time,
    /// What lay behind a `tcgen05.fence::before_thread_sync` or a commit when it last fenced after a thread sync.
    acquired: Clock,
}

/// The last write of a band of one column, and each agent's last read since.
#[derive(Default)]
pub(super) struct History {
    write: Option<Stamp>,
    reads: SmallVec<[Stamp; 1]>,
}

/// What is wrong with an access, from least to most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Flaw {
    NoFenceAfter,
    NoFenceBefore,
    Unordered,
}

impl Queues {
    /// `None` if the access `later` is properly ordered after `earlier`.
    fn flaw(&self, observer: &Observer<'_>, earlier: &Stamp, later: &Stamp) -> Option<Flaw> {
        let is_pipelined = earlier.class == Class::TensorCore && later.class == Class::TensorCore;
        if is_pipelined && earlier.agent == later.agent {
            return None;
        }
        let issue = is_pipelined.then_some(Stamp { agent: earlier.agent + ISSUES, ..*earlier });
        let known =
            [Some(*earlier), issue].into_iter().flatten().find(|stamp| observer.unordered(stamp) == 0);
        let Some(known) = known else { return Some(Flaw::Unordered) };

        let is_own_transfer =
            self.first_agent.is_some_and(|first| [first + LOADS, first + STORES].contains(&known.agent));
        // Freeing is not asynchronous.
        if is_own_transfer || later.class == Class::Ordinary || known.later_than(&self.acquired.known) == 0 {
            return None;
        }
        let is_released =
            observer.clock.fenced(Proxy::TensorMemory).is_some_and(|times| known.later_than(times) == 0);
        Some(if is_released { Flaw::NoFenceAfter } else { Flaw::NoFenceBefore })
    }
}

impl Step<'_, '_> {
    /// The actor of a new operation of the agent that is `index` past the warp's first.
    fn next_operation(&mut self, lane: usize, class: Class, index: Agent) -> Actor {
        let queues = &mut self.warp.tensor_queues;
        let first = *queues.first_agent.get_or_insert_with(|| self.cluster.new_agents(STORES as usize + 1));
        queues.time += 1;
        let time = queues.time;
        self.proxy_actor(lane, class, first + index, time)
    }

    /// The actor of a lane's next MMA, copy or commit.
    pub(super) fn enqueue(&mut self, lane: usize) -> Actor {
        self.next_operation(lane, Class::TensorCore, lane as Agent)
    }

    /// The actor of the warp's next load or store.
    pub(super) fn start_transfer(&mut self, class: Class) -> Actor {
        self.warp.knowledge.pool();
        let index = if class == Class::TensorLoad { LOADS } else { STORES };
        Actor { lanes: ALL_LANES, ..self.next_operation(0, class, index) }
    }

    pub(super) fn wait_for_transfers(&mut self, class: Class) {
        let Queues { first_agent: Some(first), time, .. } = self.warp.tensor_queues else { return };
        self.warp.knowledge.learn(
            ALL_LANES,
            first + if class == Class::TensorLoad { LOADS } else { STORES },
            time,
        );
    }

    /// What a commit tells those who wait for it. It is its own fence before a thread sync.
    pub(super) fn completion_of(&mut self, commit: &Actor) -> Clock {
        let mut clock = Clock::default();
        self.warp.knowledge.release(commit.lanes, &mut clock);
        clock.known.raise(self.cluster.id, commit.stamp.agent, commit.stamp.time);
        let known = clock.known.clone();
        clock.add_fenced(Proxy::TensorMemory, &known);
        clock
    }

    pub(in crate::machine) fn fence_before_thread_sync(&mut self, mask: Mask) {
        if let Queues { first_agent: Some(first), time, .. } = self.warp.tensor_queues {
            let issues = lanes(mask).map(|lane| first + ISSUES + lane as Agent);
            self.warp.knowledge.learn_all(mask, issues, time);
        }
        self.warp.knowledge.fence_proxy(mask, Proxy::TensorMemory);
    }

    pub(in crate::machine) fn fence_after_thread_sync(&mut self, mut mask: Mask) {
        while mask != 0 {
            let observer = self.warp.knowledge.observer(mask);
            if let Some(released) = observer.clock.fenced(Proxy::TensorMemory) {
                self.warp.tensor_queues.acquired.known.join(released);
            }
            mask &= !observer.peers;
        }
    }

    /// Checks an access to `area`, and records it.
    pub(super) fn check_area(&mut self, area: &Area, actor: &Actor, is_write: bool) -> Result {
        let memory = &mut self.cluster.blocks[area.rank].tensor_memory;
        if let Some(outside) = memory.first_outside(area) {
            let summary = format!("{outside} of tensor memory is not allocated");
            return Err(self.fault(FaultKind::OutOfBounds, actor.lane(), summary, "accesses it").into());
        }
        if !self.launch.is_checked {
            return Ok(());
        }
        let observer = self.warp.knowledge.observer(actor.lanes);
        let (mut worst, mut unwritten, mut judged) = (None::<(Flaw, Position, Stamp, bool)>, None, None);
        for column in area.columns.clone() {
            for band in area.lanes.start / BAND..area.lanes.end / BAND {
                let (history, at) =
                    (&mut memory.histories[column][band], Position { lane: band * BAND, column });
                let reads = if is_write { &history.reads[..] } else { &[] };
                for (earlier, was_write) in history
                    .write
                    .iter()
                    .map(|write| (write, true))
                    .chain(reads.iter().map(|read| (read, false)))
                {
                    // Neighbours were mostly touched by one operation.
                    if judged.replace(*earlier) != Some(*earlier)
                        && let flaw = self.warp.tensor_queues.flaw(&observer, earlier, &actor.stamp)
                        && flaw > worst.map(|(flaw, ..)| flaw)
                    {
                        worst = flaw.map(|flaw| (flaw, at, *earlier, was_write));
                    }
                }
                if is_write {
                    *history = History { write: Some(actor.stamp), reads: SmallVec::new() };
                } else {
                    unwritten = unwritten.or(history.write.is_none().then_some(at));
                    history.reads.retain(|read| read.agent != actor.stamp.agent);
                    history.reads.push(actor.stamp);
                }
            }
        }
        if let Some(at) = unwritten {
            self.suspect_unwritten(|_| locate(at), actor);
        }
        let Some((flaw, at, earlier, was_write)) = worst else { return Ok(()) };
        let describe =
            |this: &Self| this.describe_flaw(flaw, (&earlier, was_write), (actor, is_write)).at(locate(at));
        if flaw == Flaw::Unordered { Err(describe(self).into()) } else { self.tolerate(describe) }
    }

    fn describe_flaw(
        &self,
        flaw: Flaw,
        (earlier, was_write): (&Stamp, bool),
        (actor, is_write): (&Actor, bool),
    ) -> Box<Fault> {
        let noun = |is_write| if is_write { "write" } else { "read" };
        let frees = actor.stamp.class == Class::Ordinary;
        let (later, before) = (if frees { "release" } else { noun(is_write) }, noun(was_write));
        let unfenced =
            format!("no `tcgen05.fence` lies between a {before} of tensor memory and a later {later}");
        let (kind, summary, help) = match flaw {
            Flaw::Unordered => (
                FaultKind::Race,
                format!(
                    "nothing orders a {later} of tensor memory after the completion of an asynchronous {before}"
                ),
                remedy(earlier.class),
            ),
            Flaw::NoFenceBefore => (
                FaultKind::MissingFence,
                unfenced,
                "execute `tcgen05.fence::before_thread_sync` after the earlier access, and before its barrier",
            ),
            Flaw::NoFenceAfter => (
                FaultKind::MissingFence,
                unfenced,
                "execute `tcgen05.fence::after_thread_sync` after the barrier, and before the later access",
            ),
        };
        let deed = if frees { "frees it".to_owned() } else { action(actor.stamp.class, is_write, false) };
        let fault = self.fault(kind, actor.lane(), summary, &deed);
        fault.by(self.launch.stamp_site(earlier, action(earlier.class, was_write, true))).help(help)
    }
}

fn locate(Position { lane, column }: Position) -> MemoryLocation {
    MemoryLocation::bare(Space::Tensor, (lane << 16 | column) as u64)
}
