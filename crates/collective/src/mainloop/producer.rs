//! The thread that feeds a warp-specialised mainloop.

use std::ops::Range;

use cute_ptx::prelude::*;

use crate::load::TmaTiles;
use crate::scheduler::WorkTile;

/// Fills a ring of stages by TMA. It runs ahead across the ends of work tiles, so the next tile's operands arrive
/// during an epilogue.
#[doc(alias = "load_tail")]
#[derive(Clone, Copy, Debug)]
pub struct TmaProducer {
    ring: RingProducer,
    /// In a dependent launch, the K tiles that are still to be prefetched.
    prefetch: Option<Var<Int>>,
}

impl TmaProducer {
    /// Make it outside the loop over work tiles.
    pub fn new(ring: RingProducer) -> Self {
        comment("Producer");
        Self { ring, prefetch: None }
    }

    /// For a programmatic dependent launch (PDL): waits for the kernel before this one ahead of the first load, and lets
    /// the next kernel start after the last.
    ///
    /// DRAM would idle until the kernel before has ended, so `prefetch` K tiles are asked into L2 meanwhile.
    #[must_use]
    pub fn dependent(self, prefetch: Int) -> Self {
        Self { prefetch: Some(Var::int(prefetch, 0..=*prefetch.range().end())), ..self }
    }

    /// Loads the K tiles of `work`. Each stage gets one tile of each of `tensors`. A tile that is not
    /// [whole](WorkTile::whole_k_tiles) is left to the ring's copy warps.
    pub fn load(&self, work: WorkTile, tensors: &[TmaTiles<'_>]) -> Result {
        if let Some(prefetch) = self.prefetch {
            let count = prefetch.get();
            when(count.gt(0), || {
                tensors.iter().try_for_each(|tiles| tiles.prefetch(work.k_tiles.min(count)))
            })?;
            prefetch.set(0);
            wait_for_earlier_kernels();
        }
        let trimming = tensors.iter().filter_map(TmaTiles::trimming);
        let Some((pays, stages)) = trimming.reduce(|(any, stages), (pays, _)| (any | pays, stages)) else {
            return self.fill(work, tensors, 0.into()..work.k_tiles);
        };
        let untrimmed = pays.select(work.k_tiles.min(stages), work.k_tiles);
        self.fill(work, tensors, 0.into()..untrimmed)?;
        self.fill(work, &tensors.iter().map(TmaTiles::trimmed).collect::<Vec<_>>(), untrimmed..work.k_tiles)
    }

    fn fill(&self, work: WorkTile, tensors: &[TmaTiles<'_>], k_tiles: Range<Int>) -> Result {
        let bytes = tensors.iter().fold(Int::from(0), |bytes, tiles| bytes + tiles.bytes());
        for_step_fn(k_tiles, 1, |k_tile| {
            let is_whole = work.whole_k_tiles().map_or(Pred::TRUE, |whole| k_tile.lt(whole));
            let slot = self.ring.acquire(is_whole.select(bytes, 0));
            when(is_whole, || tensors.iter().try_for_each(|tiles| tiles.load(k_tile, slot)))
        })
    }

    /// Ends the producer, after its last work tile.
    pub fn finish(self) -> Result {
        if self.prefetch.is_some() {
            let_later_kernels_start();
        }
        self.ring.finish();
        Ok(())
    }
}
