//! Rings of shared-memory stages that are filled ahead of their use.

mod copy_warp;
mod tensor;

pub use copy_warp::CopyWarp;
pub use tensor::{AccumulatorReader, MmaIssuer, TensorPipeline, TensorStages};

use crate::error::{ensure, invalid};
use crate::ir::args;
use crate::thread::require_threads;
use crate::trace::{self, emit, fail, locate, loop_depth};
use crate::{
    Barrier, Barriers, Builder, CtaGroup, Int, Pred, Result, Var, WARP, cluster_rank, cluster_size,
    cp_async_commit, cp_async_wait, lane, sync_block, thread_rank, when,
};

/// A position that goes round a ring, with the parity of its laps.
#[derive(Clone, Copy, Debug)]
struct Cursor {
    stages: i64,
    stage: Var<Int>,
    parity: Var<Int>,
}

impl Cursor {
    fn new(stages: i64, parity: i64) -> Self {
        Self { stages, stage: Var::int(0, 0..=stages - 1), parity: Var::int(parity, 0..=1) }
    }

    /// Returns the stage and its parity, and moves on.
    fn take(self) -> (Int, Int) {
        let (stage, parity) = (self.stage.get(), self.parity.get());
        let wraps = stage.equals(self.stages - 1);
        self.stage.set_proved(wraps.select(Int::from(0), stage + 1));
        self.parity.set(wraps.select(parity ^ 1, parity));
        (stage, parity)
    }

    fn skip(self, count: Int) {
        let ahead = self.stage.get() + count;
        self.stage.set(ahead % self.stages);
        self.parity.set((self.parity.get() + ahead / self.stages) % 2);
    }
}

/// Stages that the whole block fills with `cp.async` and then reads.
///
/// Fill all but one stage first. Then alternate [`next_full`](Self::next_full) with one more fill, which
/// takes the stage that was read before it.
#[derive(Clone, Copy, Debug)]
pub struct AsyncStages {
    write: Cursor,
    read: Cursor,
}

impl AsyncStages {
    /// An empty ring of at least two stages.
    #[track_caller]
    pub fn new(stages: i64) -> Result<Self> {
        locate();
        ensure!(stages >= 2, "a cp.async pipeline needs at least 2 stages, not {stages}");
        Ok(Self { write: Cursor::new(stages, 0), read: Cursor::new(stages, 0) })
    }

    /// The stage to fill next.
    #[track_caller]
    pub fn acquire(&self) -> Int {
        locate();
        self.write.take().0
    }

    /// Ends the copies into the acquired stage. Call it even if there were none: waits count the groups.
    #[track_caller]
    pub fn commit(&self) {
        cp_async_commit();
    }

    /// Waits until every thread's copies into the oldest stage have landed, and returns it. Every thread has
    /// then also finished with the stage before.
    #[track_caller]
    pub fn next_full(&self) -> Int {
        cp_async_wait(self.read.stages as u32 - 2);
        sync_block();
        self.read.take().0
    }

    /// Waits until no copy is in flight and no thread reads a stage, so that the memory can be used again.
    #[track_caller]
    pub fn drain(&self) {
        cp_async_wait(0);
        sync_block();
    }
}

/// Stages that one thread fills with TMA and consumer warps read, each guarded by a full and an empty
/// `mbarrier`.
///
/// In a cluster, a producer may multicast into every block, so a stage is empty only once the consumers of
/// all blocks have released it.
#[doc(alias = "PipelineTmaAsync", alias = "pipeline")]
#[derive(Clone, Copy, Debug)]
pub struct Ring {
    stages: i64,
    /// How many blocks fill and release each other's stages.
    blocks: i64,
    /// The blocks whose loads the first one's full barriers count.
    group: CtaGroup,
    copy_warps: i64,
    full: Barriers,
    empty: Barriers,
    /// The loops that were open when the barriers were initialised.
    loop_depth: u32,
}

/// The settings of a [`Ring`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RingShape {
    /// How many stages it has.
    pub stages: u32,
    /// The warps of each block that read each stage.
    pub consumer_warps: i64,
    /// Whether the blocks of a cluster multicast into each other's stages.
    pub spans_cluster: bool,
    /// The warps that also [fill each stage with `cp.async`](Ring::copy_warp).
    pub copy_warps: i64,
}

impl RingShape {
    /// The ring of [`Ring::new`].
    pub fn new(stages: u32, consumer_warps: i64) -> Self {
        Self { stages, consumer_warps, spans_cluster: true, copy_warps: 0 }
    }
}

impl Ring {
    /// Allocates and initialises the barriers of a ring in which `consumer_warps` warps of each block read
    /// each stage. Every thread of the cluster must reach this call.
    #[track_caller]
    pub fn new(builder: &mut Builder, stages: u32, consumer_warps: i64) -> Result<Self> {
        Self::of(builder, RingShape::new(stages, consumer_warps))
    }

    /// As [`new`](Self::new), for a block that shares no load with the others of its cluster.
    #[track_caller]
    pub fn within_block(builder: &mut Builder, stages: u32, consumer_warps: i64) -> Result<Self> {
        Self::of(builder, RingShape { spans_cluster: false, ..RingShape::new(stages, consumer_warps) })
    }

    /// As [`new`](Self::new), with every setting.
    #[track_caller]
    pub fn of(builder: &mut Builder, shape: RingShape) -> Result<Self> {
        locate();
        let RingShape { stages, consumer_warps, spans_cluster, copy_warps } = shape;
        let blocks = if spans_cluster { cluster_size() } else { 1 };
        ensure!(stages > 0, "a ring needs at least one stage");
        require_threads("the ring", consumer_warps.saturating_mul(WARP))?;
        let ring = Self { copy_warps, ..Self::allocate(builder, stages, blocks, CtaGroup::One) };
        initialise(&[(ring, consumer_warps * blocks)], blocks > 1)?;
        if blocks == 1 {
            sync_block();
        }
        Ok(ring)
    }

    #[track_caller]
    fn allocate(builder: &mut Builder, stages: u32, blocks: i64, group: CtaGroup) -> Self {
        let (full, empty) =
            (Barriers::named(builder, "full", stages), Barriers::named(builder, "empty", stages));
        Self { stages: stages.into(), blocks, group, copy_warps: 0, full, empty, loop_depth: loop_depth() }
    }

    /// An end's place at stage 0 of the first lap.
    #[track_caller]
    fn start(self, parity: i64) -> Cursor {
        locate();
        if loop_depth() > self.loop_depth {
            fail(invalid!(
                "an end of a ring is made inside a loop, so it would start again at stage 0 in each turn; make it \
                 once, before the loop"
            ));
        }
        Cursor::new(self.stages, parity)
    }

    /// The producer's end, for one thread of each block. Make it outside the loops that use it.
    #[track_caller]
    pub fn producer(self) -> RingProducer {
        // Parity 1 passes on a new barrier, so the first lap finds every stage empty.
        RingProducer { ring: self, next: self.start(1) }
    }

    /// The consumers' end, for whole warps. Make it outside the loops that use it.
    #[track_caller]
    pub fn consumer(self) -> RingConsumer {
        RingConsumer { ring: self, next: self.start(0), oldest: self.start(0) }
    }
}

/// Initialises rings, each with the arrivals that empty a stage. With `in_cluster` it also publishes them there.
#[track_caller]
fn initialise(rings: &[(Ring, i64)], in_cluster: bool) -> Result {
    when(thread_rank().equals(0), || {
        for &(ring, releases) in rings {
            for stage in 0..ring.stages {
                ring.full.at(stage).init(1 + ring.copy_warps);
                ring.empty.at(stage).init(releases);
            }
        }
        if in_cluster {
            emit("fence.mbarrier_init.release.cluster", args![]);
        }
    })?;
    if in_cluster {
        // The fence has published the barriers, so the arrival need not flush all other writes too.
        crate::arrive_in_cluster_relaxed();
        crate::wait_for_cluster();
    }
    Ok(())
}

/// A stage that its producer may fill.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct RingSlot {
    /// Which stage it is.
    pub stage: Int,
    /// The barrier that the copies into it report to.
    pub full: Barrier,
}

/// The loads that [`RingProducer::fill`] has seen so far.
pub(crate) struct Filling {
    barrier: Barrier,
    scope: u32,
    /// `None` once a load's bytes are unknown.
    bytes: Option<Vec<Int>>,
}

/// Counts a load that reports to `barrier`.
pub(crate) fn note_load(barrier: Barrier, bytes: Option<Int>) {
    trace::with(|trace| {
        let scope = trace.scope();
        let Some(filling) = trace.filling.as_mut().filter(|filling| filling.barrier == barrier) else {
            return;
        };
        match (&mut filling.bytes, bytes.filter(|_| scope == filling.scope)) {
            (Some(all), Some(bytes)) => all.push(bytes),
            (all, _) => *all = None,
        }
    });
}

/// The end of a [`Ring`] that fills stages.
#[derive(Clone, Copy, Debug)]
pub struct RingProducer {
    ring: Ring,
    next: Cursor,
}

impl RingProducer {
    /// Waits until the next stage is empty, and lets `load` start its copies into it. The stage is full again once
    /// they have landed: its `expect_tx` bytes follow from their tiles.
    ///
    /// For a multicast, each block of the mask must load an equal part into all of them.
    #[doc(alias = "producer_acquire", alias = "expect_tx")]
    #[track_caller]
    pub fn fill(&self, load: impl FnOnce(RingSlot) -> Result) -> Result {
        let stage = self.wait_empty();
        let slot = self.slot(stage);
        let outer = trace::with(|trace| {
            trace.filling.replace(Filling {
                barrier: slot.full,
                scope: trace.scope(),
                bytes: Some(Vec::new()),
            })
        });
        let outcome = load(slot);
        let bytes = trace::with(|trace| std::mem::replace(&mut trace.filling, outer))
            .and_then(|filling| filling.bytes);
        outcome?;
        locate();
        let bytes = bytes.ok_or_else(|| {
            invalid!("the bytes of a load under a branch, in a loop or of a shortenable box are unknown; give them to `acquire`")
        })?;
        // The phase cannot complete before this arrival, even if the bytes land first.
        self.expect(stage, bytes.into_iter().fold(0.into(), |sum: Int, bytes| sum + bytes));
        Ok(())
    }

    /// Waits until the next stage is empty. It is full again once `bytes` have landed in this block.
    #[track_caller]
    pub fn acquire(&self, bytes: impl Into<Int>) -> RingSlot {
        let stage = self.wait_empty();
        self.expect(stage, bytes.into());
        self.slot(stage)
    }

    fn slot(&self, stage: Int) -> RingSlot {
        let (full, group) = (self.ring.full.at(stage), self.ring.group);
        RingSlot { stage, full: if group == CtaGroup::One { full } else { full.counted_in(group.leader()) } }
    }

    fn expect(&self, stage: Int, bytes: Int) {
        let group = self.ring.group;
        let counts = if group == CtaGroup::One { Pred::TRUE } else { cluster_rank().equals(group.leader()) };
        self.ring.full.at(stage).arrive_expecting_if(counts, bytes * group.blocks());
    }

    /// Keeps the block alive until the consumers of the other blocks have stopped signalling it.
    #[track_caller]
    pub fn finish(self) {
        if self.ring.blocks > 1 {
            for _ in 0..self.ring.stages {
                self.wait_empty();
            }
        }
    }

    #[track_caller]
    fn wait_empty(&self) -> Int {
        locate();
        let (stage, parity) = self.next.take();
        self.ring.empty.at(stage).wait(parity);
        stage
    }
}

/// The end of a [`Ring`] that reads stages. It may hold several, and releases them in order.
#[derive(Clone, Copy, Debug)]
pub struct RingConsumer {
    ring: Ring,
    next: Cursor,
    oldest: Cursor,
}

impl RingConsumer {
    /// Waits until the next stage is full, and returns it.
    #[doc(alias = "consumer_wait")]
    #[track_caller]
    pub fn wait(&self) -> Int {
        locate();
        let (stage, parity) = self.next.take();
        self.ring.full.at(stage).wait(parity);
        stage
    }

    /// Hands back the oldest stage held. One lane speaks for the warp, so all its lanes must be done with the
    /// stage. After `wgmma_wait` they are. After `ldmatrix`, call `fence_async_proxy` first, or the next copy may
    /// overtake the load; after ordinary loads, that and then `sync_warp`.
    #[doc(alias = "consumer_release")]
    #[track_caller]
    pub fn release(&self) {
        locate();
        let (empty, blocks) = (self.ring.empty.at(self.oldest.take().0), self.ring.blocks);
        let speaks = lane().lt(blocks);
        if blocks > 1 { empty.arrive_in_block(lane() % blocks, speaks) } else { empty.arrive(speaks) }
    }

    /// Whether other blocks of the cluster wait for its releases, even after their last load.
    pub fn is_shared_in_cluster(&self) -> bool {
        self.ring.blocks > 1
    }

    /// Passes over `count` stages that other warps read, while holding none.
    ///
    /// A barrier tells only two laps apart, so the next [`wait`](Self::wait) must come after those warps' last.
    #[track_caller]
    pub fn skip(&self, count: Int) {
        locate();
        self.next.skip(count);
        self.oldest.skip(count);
    }
}
