//! Two warpgroups that take whole tiles in turn. While one finishes its tile, the other has the tensor cores.

use cute_ptx::prelude::*;

use super::work::Work;

/// Says whose turn it is at the ring. Each warpgroup has a barrier, at which the other hands over.
#[derive(Clone, Copy)]
pub(super) struct Baton(Barriers);

impl Baton {
    /// The block must synchronise before the baton is used.
    pub(super) fn new(builder: &mut Builder) -> Result<Self> {
        let barriers = Barriers::new(builder, 2);
        when(thread_idx(0).equals(0), || (0..2).for_each(|owner| barriers.at(owner).init(WARPGROUP / WARP)))?;
        Ok(Self(barriers))
    }

    pub(super) fn for_warpgroup(self, warpgroup: Int) -> Player {
        // Parity 1 passes on a new barrier, so the first warpgroup starts at once.
        let (parity, waits_for) = (Var::int(1 - warpgroup, 0..=1), Var::int(warpgroup, 0..=1));
        Player { own: self.0.at(warpgroup), other: self.0.at(1 - warpgroup), parity, waits_for }
    }
}

/// One of the two warpgroups.
pub(super) struct Player {
    own: Barrier,
    other: Barrier,
    parity: Var<Int>,
    /// The tiles before this warpgroup's next.
    waits_for: Var<Int>,
}

impl Player {
    /// Runs `play` if `work` is this warpgroup's, and otherwise passes over its stages.
    pub(super) fn take_or_skip(
        &self,
        work: Work,
        ring: &RingConsumer,
        play: impl FnOnce() -> Result,
    ) -> Result {
        let waits_for = self.waits_for.get();
        self.waits_for.set(1 - waits_for);
        if_else(waits_for.equals(0), play, || ring.skip(work.k_tiles))
    }

    /// Waits until the other warpgroup has started its tile's last MMA.
    pub(super) fn wait_for_turn(&self) {
        let parity = self.parity.get();
        self.own.wait(parity);
        self.parity.set(1 - parity);
    }

    pub(super) fn hand_over(&self) {
        self.other.arrive(lane().equals(0));
    }
}
