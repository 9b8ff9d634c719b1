//! The end of a ring for a warp that fills stages with `cp.async`, beside the thread that does with TMA.

use super::{Cursor, Ring, RingProducer};
use crate::error::ensure;
use crate::trace::locate;
use crate::{Int, Result, Var, cp_async_commit, cp_async_wait, for_range, lane, sync_warp, when};

/// The most fills that are in flight behind the newest. More would only delay the first stage.
const MOST_PENDING: i64 = 7;

/// One of a ring's [`copy_warps`](super::RingShape::copy_warps). The whole warp makes each call.
///
/// It arrives at a stage's barrier a few fills later, in one lane. With `cp.async.mbarrier.arrive` each lane would arrive by
/// itself, and those arrivals take shared memory's time from the MMAs.
#[derive(Clone, Copy, Debug)]
pub struct CopyWarp {
    producer: RingProducer,
    /// The fills that have not been announced, and the stage of the oldest.
    pending: Var<Int>,
    oldest: Cursor,
    most_pending: i64,
    /// If set, only so many lanes copy, and the barrier tracks their copies.
    lanes: Option<i64>,
}

impl Ring {
    /// The end for one of its copy warps. Make it outside the loops that use it.
    #[track_caller]
    pub fn copy_warp(self) -> Result<CopyWarp> {
        ensure!(self.copy_warps > 0, "this ring counts no `copy_warps`");
        // A consumer may hold one stage while it waits for the next, and a further one leaves it some slack.
        let most_pending = (self.stages - 3).clamp(1, MOST_PENDING).min(self.stages - 2).max(0);
        let pending = Var::int(0, 0..=most_pending);
        Ok(CopyWarp { producer: self.producer(), pending, oldest: self.start(0), most_pending, lanes: None })
    }
}

impl CopyWarp {
    /// For a warp in which only the first `lanes` lanes copy. Their few arrivals cost little, so a stage is full as soon as its
    /// copies have landed.
    #[must_use]
    pub fn in_first_lanes(self, lanes: i64) -> Self {
        Self { lanes: Some(lanes), most_pending: 0, ..self }
    }

    /// Waits until the next stage is empty, and lets `load` start this thread's `cp.async` copies into it.
    #[track_caller]
    pub fn fill(&self, load: impl FnOnce(Int) -> Result) -> Result {
        let stage = self.producer.wait_empty();
        load(stage)?;
        locate();
        if let Some(lanes) = self.lanes {
            let full = self.producer.ring.full.at(stage);
            full.track_cp_async(lane().lt(lanes));
            if lanes > 1 {
                sync_warp();
            }
            full.arrive(lane().equals(0));
            return Ok(());
        }
        cp_async_commit();
        let pending = self.pending.get();
        self.pending.set((pending + 1).min(self.most_pending));
        when(pending.equals(self.most_pending), || {
            cp_async_wait(self.most_pending as u32);
            sync_warp();
            self.announce_oldest();
        })
    }

    /// Announces the last fills.
    #[track_caller]
    pub fn finish(self) -> Result {
        locate();
        if self.most_pending == 0 {
            return Ok(());
        }
        cp_async_wait(0);
        sync_warp();
        for_range(self.pending.get(), |_| self.announce_oldest())
    }

    fn announce_oldest(&self) {
        self.producer.ring.full.at(self.oldest.take().0).arrive(lane().equals(0));
    }
}
