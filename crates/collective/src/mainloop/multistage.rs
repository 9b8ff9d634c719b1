//! The Ampere mainloop: every warp copies with `cp.async` and multiplies with `mma.sync`.

use cute_ptx::prelude::*;

use super::accumulator::{Accumulation, Accumulator};
use super::fragments::{FragmentPair, Fragments};
use crate::error::ensure;
use crate::load::{Loader, stage_shape};
use crate::scheduler::WorkTile;

/// The parts that a K tile's copies are issued in, at most.
const MOST_SHARES: i64 = 4;

/// A mainloop that is pipelined twice. K tiles go from global to shared memory several stages ahead, and steps of a
/// tile go from there to registers one step ahead. The whole block runs it.
#[doc(alias = "MainloopSm80CpAsync", alias = "MmaMultistage", alias = "CollectiveMma")]
#[derive(Debug)]
pub struct MultistageMainloop<'a> {
    loaders: Vec<Box<dyn Loader + 'a>>,
    fragments: FragmentPair<'a>,
    accumulation: Accumulation,
    peels_interior: bool,
    skips_empty_tiles: bool,
}

impl<'a> MultistageMainloop<'a> {
    /// `loaders` fill the stages of A and B, and of anything else that the hooks of the `fragments` read.
    #[track_caller]
    pub fn new(
        loaders: impl IntoIterator<Item: Into<Box<dyn Loader + 'a>>>,
        fragments: [Fragments<'a>; 2],
    ) -> Result<Self> {
        let loaders: Vec<_> = loaders.into_iter().map(Into::into).collect();
        let fragments = FragmentPair::new(fragments)?;
        fragments.both.iter().try_for_each(|fragments| fragments.require_loader(&loaders))?;
        for loader in &loaders {
            let [.., stages] = stage_shape(loader.stages())?;
            ensure!(
                stages == fragments.stages,
                "one loader has {stages} stages, and A has {}",
                fragments.stages
            );
        }
        Ok(Self {
            loaders,
            fragments,
            accumulation: Accumulation::Direct,
            peels_interior: true,
            skips_empty_tiles: false,
        })
    }

    /// Sets how K tiles are added up.
    #[must_use]
    pub fn accumulation(self, accumulation: Accumulation) -> Self {
        Self { accumulation, ..self }
    }

    /// Whether the K tiles that need no predicates get a loop of their own, as they do by default. That runs 3% faster
    /// on tensor cores, and doubles the code.
    #[must_use]
    pub fn peels_interior(self, peels_interior: bool) -> Self {
        Self { peels_interior, ..self }
    }

    /// Whether to branch around the fetches past the end of K. By default they run, and their predicates make them read nothing.
    /// The branch pays where a fetch is many instructions and K is short.
    #[must_use]
    pub fn skips_empty_tiles(self, skips_empty_tiles: bool) -> Self {
        Self { skips_empty_tiles, ..self }
    }

    /// Accumulates `work`, and returns its tile of the MMA's C.
    #[track_caller]
    pub fn run(&self, work: WorkTile) -> Result<Tensor<Registers>> {
        self.fragments.require_tile(work)?;
        let Self { fragments, .. } = self;
        let (thread, steps, ahead) = (fragments.thread(), fragments.steps, fragments.stages - 1);
        let accumulator = Accumulator::new(&self.accumulation, thread, work)?;
        let mut tiles = Vec::new();
        for loader in &self.loaders {
            tiles.push(loader.tiles(work)?);
        }
        // The first tile is read even if K is empty.
        let is_fetched = |k_tile: Int| Pred::from(!self.skips_empty_tiles) | k_tile.lt(work.k_tiles.max(1));
        let fetch = |k_tile: Int, is_predicated: bool, stage: Int, share: [i64; 2]| {
            when(is_fetched(k_tile), || {
                tiles.iter().try_for_each(|tiles| tiles.load(k_tile, is_predicated, stage, share))
            })
        };

        let pipeline = AsyncStages::new(fragments.stages)?;
        for k_tile in 0..ahead {
            fetch(k_tile.into(), true, pipeline.acquire(), [0, 1])?;
            pipeline.commit();
        }
        accumulator.partial.fill(0)?;
        let reading = Var::int(pipeline.next_full(), 0..=ahead);
        fragments.load(reading.get(), 0)?;

        let advance = |k_tile: Int, is_predicated: bool| {
            let scales = accumulator.load_scales(k_tile, None, 0)?;
            let writing = pipeline.acquire();
            for step in 0..steps {
                let is_last = step == steps - 1;
                if is_last {
                    pipeline.commit();
                    reading.set(is_fetched(k_tile + 1).select(pipeline.next_full(), reading.get()));
                }
                fragments.load(reading.get(), (step + 1) % steps)?;
                // Spread over the steps, the copies hide behind the MMAs. Each share has an overhead, though.
                let shares = if self.skips_empty_tiles { 1 } else { (steps - 1).min(MOST_SHARES) };
                let apart = (steps - 1) / shares;
                if step % apart == 0 && step / apart < shares {
                    fetch(k_tile + ahead, is_predicated, writing, [step / apart, shares])?;
                }
                // Unlike TMA, `cp.async` does not round.
                fragments.both.iter().try_for_each(|fragments| fragments.round(step))?;
                let [a, b] = fragments.registers(step)?;
                mma(thread, &a, &b, &accumulator.partial)?;
            }
            accumulator.promote_and_clear(scales)
        };
        let interior =
            tiles.iter().map(|tiles| tiles.interior()).reduce(Int::min).filter(|_| self.peels_interior);
        let unpredicated = interior.map_or(0.into(), |interior| (interior - ahead).max(0));
        for_step_fn(0.into()..unpredicated, 1, |k_tile| advance(k_tile, false))?;
        for_step_fn(unpredicated..work.k_tiles, 1, |k_tile| advance(k_tile, true))?;

        // Zeros may still be on their way to shared memory, which the next tile or the next block will use.
        if !self.skips_empty_tiles {
            cp_async_wait(0);
        }
        if work.may_have_successor {
            sync_block();
        }
        Ok(accumulator.into_result())
    }
}
