//! The Hopper mainloop: a warpgroup takes stages from a TMA producer, and multiplies with `wgmma`.

use cute_ptx::prelude::*;
use cute_rs::value::{MmaKind, ThreadMma};

use super::accumulator::{Accumulation, Accumulator, BlockScales};
use super::hook::OperandHook;
use crate::error::ensure;
use crate::load::stage_shape;
use crate::roles::OrderedTurn;
use crate::scheduler::WorkTile;

/// The instructions with A in registers that a warpgroup issues as one batch. Each holds four registers of a thread.
const MOST_IN_BATCH: i64 = 4;

/// A consumer warpgroup's mainloop. One batch of MMAs stays in flight while it waits for the next stage.
#[doc(alias = "MainloopSm90TmaGmmaWarpSpecialized", alias = "MainloopSm90TmaGmmaRmemAWarpSpecialized")]
#[derive(Debug)]
pub struct WgmmaMainloop<'a> {
    ring: RingConsumer,
    thread: ThreadMma<Int>,
    a: SourceOfA<'a>,
    b: Tensor<Shared>,
    accumulation: Accumulation,
    turn: Option<OrderedTurn>,
    follows_cp_async: bool,
    overlaps_promotion: bool,
}

#[derive(Debug)]
enum SourceOfA<'a> {
    Stages(Box<Tensor<Shared>>),
    Hook(OperandHook<'a>),
}

impl<'a> WgmmaMainloop<'a> {
    /// The K tiles in one turn of the loop that [overlaps promotion](Self::overlaps_promotion). No MMA stays in flight from one
    /// turn to the next, since ptxas would then serialise them all (C7514).
    pub const OVERLAPPED_TILES: i64 = 4;

    /// `a` is this warpgroup's rows of A's stages, and `b` all of B's. Make it outside the loop over work tiles.
    pub fn new(
        ring: RingConsumer,
        thread: impl Into<ThreadMma<Int>>,
        a: &Tensor<Shared>,
        b: &Tensor<Shared>,
    ) -> Self {
        Self::with_source(ring, thread.into(), SourceOfA::Stages(a.clone().into()), b)
    }

    /// As [`new`](Self::new), for an atom that takes A from registers. The hook `a` gives those, as
    /// [that of `Fragments`](super::Fragments::with_hook) does. Only A can pass through registers, so an operand that
    /// needs converting is made the kernel's A.
    ///
    /// The hook overlaps the MMAs from CUDA 12.1 on. The compiler of a 12.0 driver runs them one at a time (C7513).
    pub fn with_hook<T: Into<RegisterTile>>(
        ring: RingConsumer,
        thread: impl Into<ThreadMma<Int>>,
        a: impl Fn(Int, i64) -> Result<T> + 'a,
        b: &Tensor<Shared>,
    ) -> Self {
        Self::with_source(ring, thread.into(), SourceOfA::Hook(OperandHook::of(a)), b)
    }

    fn with_source(ring: RingConsumer, thread: ThreadMma<Int>, a: SourceOfA<'a>, b: &Tensor<Shared>) -> Self {
        Self {
            ring,
            thread,
            a,
            b: b.clone(),
            accumulation: Accumulation::Direct,
            turn: None,
            follows_cp_async: false,
            overlaps_promotion: false,
        }
    }

    /// Sets how K tiles are added up.
    #[must_use]
    pub fn accumulation(self, accumulation: Accumulation) -> Self {
        Self { accumulation, ..self }
    }

    /// Promotes each K tile while the next is multiplied, in a second set of partial accumulators. That pays where no other
    /// warpgroup keeps the tensor cores busy meanwhile. The warpgroup's tile must have one instruction's rows, and A must be in
    /// shared memory.
    #[must_use]
    pub fn overlaps_promotion(self, overlaps_promotion: bool) -> Self {
        Self { overlaps_promotion, ..self }
    }

    /// Says that `cp.async` fills some stages of A or B, so that each needs a proxy fence before `wgmma` reads it.
    #[must_use]
    pub fn follows_cp_async(self, follows_cp_async: bool) -> Self {
        Self { follows_cp_async, ..self }
    }

    /// Plays ping-pong: the warpgroups take whole tiles in turn, so that one's epilogue hides behind the other's MMAs.
    /// Each tile must then go through [`if_own`](Self::if_own), and the ring counts one warpgroup's warps.
    #[doc(alias = "KernelTmaWarpSpecializedPingpong")]
    #[must_use]
    pub fn ping_pong(self, turn: impl Into<Option<OrderedTurn>>) -> Self {
        Self { turn: turn.into(), ..self }
    }

    /// Runs `body`, unless `work` is another warpgroup's under ping-pong. Then it passes over that tile's stages.
    pub fn if_own(&self, work: WorkTile, body: impl FnOnce() -> Result) -> Result {
        match &self.turn {
            Some(turn) => turn.take_or_skip(body, || self.ring.skip(work.k_tiles)),
            None => body(),
        }
    }

    /// Accumulates `work`, which is [this warpgroup's part](WorkTile::part), and returns its tile of the MMA's C.
    #[track_caller]
    pub fn run(&self, work: WorkTile) -> Result<Tensor<Registers>> {
        self.run_overlapped(work, || Ok(()))
    }

    /// As [`run`](Self::run), and calls `meanwhile` once for each K tile while its MMAs are in flight.
    #[track_caller]
    pub fn run_overlapped(
        &self,
        work: WorkTile,
        meanwhile: impl Fn() -> Result,
    ) -> Result<Tensor<Registers>> {
        let (Self { ring, turn, .. }, is_promoted) = (self, self.accumulation.is_promoted());
        work.require_depth(stage_shape(&self.b)?[1])?;
        // The first MMA overwrites the accumulators. Clearing them on a path of their own instead would make ptxas
        // serialise every `wgmma` (C7515).
        ensure!(
            is_promoted || *work.k_tiles.range().start() > 0,
            "this work tile may have no K tile, and wgmma needs one; set the scheduler's `pads_empty_k`"
        );
        // Promotion waits for its MMAs anyway, so each instruction's rows can use the same partial accumulators.
        let is_banded = is_promoted && matches!(self.a, SourceOfA::Stages(_));
        let bands = if is_banded { work.shape[0] / self.thread.tiled().tile_shape()[0] } else { 1 };
        let accumulator = Accumulator::in_bands(&self.accumulation, &self.thread, work, bands)?;
        // Branching around the whole loop instead would make ptxas serialise the instructions.
        let multiply = |stage, band, accumulates| {
            branch_on(work.width, &|width| {
                self.issue((stage, band), [work.shape[0] / bands, width], &accumulator.partial, accumulates)
            })
        };
        if let Some(turn) = turn {
            turn.wait();
        }
        let overlapped = if is_promoted && self.overlaps_promotion {
            ensure!(
                is_banded && bands == 1,
                "to overlap promotion, A must be one instruction's rows in shared memory"
            );
            self.run_in_two_sets(work, &accumulator, &meanwhile)?
        } else {
            0.into()
        };
        for_step_fn(overlapped..work.k_tiles, 1, |k_tile| {
            let stage = self.next_stage();
            if !is_promoted {
                multiply(stage, 0, k_tile.gt(0))?;
                // One batch stays in flight, so it is the stage before this one that is free.
                wgmma_wait(1);
                when(k_tile.gt(0), || ring.release())?;
                return meanwhile();
            }
            (0..bands).try_for_each(|band| {
                multiply(stage, band, Pred::FALSE)?;
                let scales = self.await_band(&accumulator, (k_tile, stage), [band, bands], 0, &meanwhile)?;
                accumulator.promote(scales)
            })
        })?;
        if let Some(turn) = turn {
            turn.arrive();
        }
        if !is_promoted {
            wgmma_wait(0);
            if work.may_have_successor || ring.is_shared_in_cluster() {
                ring.release();
            }
        }
        Ok(accumulator.into_result())
    }

    fn next_stage(&self) -> Int {
        let stage = self.ring.wait();
        if self.follows_cp_async {
            fence_async_proxy();
        }
        stage
    }

    /// Loads the scales of one band of a K tile, and waits for its MMAs, which `in_flight` later batches follow. After the last
    /// band it releases the stage.
    fn await_band(
        &self,
        accumulator: &Accumulator<'_>,
        (k_tile, stage): (Int, Int),
        [band, bands]: [i64; 2],
        in_flight: u32,
        meanwhile: &impl Fn() -> Result,
    ) -> Result<BlockScales> {
        let has_staged_scales = matches!(self.accumulation, Accumulation::PromotedFromStages { .. });
        // ptxas would move the scales' loads and products between the MMAs, where their latency idles the tensor cores.
        if has_staged_scales {
            sync_warp();
        }
        let scales = accumulator.load_scales(k_tile, Some(stage), band)?;
        if band == 0 {
            meanwhile()?;
        }
        let is_last = band + 1 == bands;
        if is_last && matches!(self.accumulation, Accumulation::PromotedFromStages { by_tma: true, .. }) {
            fence_async_proxy();
        }
        wgmma_wait(in_flight);
        if is_last {
            if has_staged_scales {
                sync_warp();
            }
            self.ring.release();
        }
        Ok(scales)
    }

    /// Multiplies and promotes the first K tiles, with two sets of partial accumulators taking turns. Returns how many it took.
    fn run_in_two_sets(
        &self,
        work: WorkTile,
        accumulator: &Accumulator<'_>,
        meanwhile: &impl Fn() -> Result,
    ) -> Result<Int> {
        let sets = [accumulator.partial.clone(), accumulator.new_partial()?];
        let count = work.k_tiles / Self::OVERLAPPED_TILES * Self::OVERLAPPED_TILES;
        for_step_fn(0.into()..count, Self::OVERLAPPED_TILES, |first| {
            let set = |index: i64| &sets[index as usize % 2];
            let start = |index| {
                let stage = self.next_stage();
                self.issue((stage, 0), work.shape, set(index), Pred::FALSE).map(|()| stage)
            };
            let mut stage = start(0)?;
            for index in 0..Self::OVERLAPPED_TILES {
                let next = (index + 1 < Self::OVERLAPPED_TILES).then(|| start(index + 1)).transpose()?;
                let scales = self.await_band(
                    accumulator,
                    (first + index, stage),
                    [0, 1],
                    next.is_some().into(),
                    meanwhile,
                )?;
                accumulator.promote_from(set(index), scales)?;
                stage = next.unwrap_or(stage);
            }
            Ok(())
        })?;
        Ok(count)
    }

    /// Starts the MMAs of one stage and one band of A's rows, on the first `width` columns of `c`.
    fn issue(
        &self,
        (stage, band): (Int, i64),
        [rows, width]: [i64; 2],
        c: &Tensor<Registers>,
        accumulates: Pred,
    ) -> Result {
        let [widest, depth, _] = stage_shape(&self.b)?;
        let thread = if width == widest { self.thread.clone() } else { narrowed(&self.thread, width)? };
        let (b, c) = (self.b.slice((.., .., stage))?.compose([width, depth])?, c.compose([rows, width])?);
        let hook = match &self.a {
            SourceOfA::Hook(hook) => hook,
            SourceOfA::Stages(a) => {
                let a = a.local_tile([rows, depth], (band, 0, stage))?;
                wgmma_fence();
                return wgmma(&thread, &a, &b, &c, accumulates).map(|()| wgmma_commit());
            }
        };
        let step_depth = thread.tiled().tile_shape()[2];
        ensure!(
            depth >= 2 * step_depth,
            "with A in registers, the tile's K must be at least {}",
            2 * step_depth
        );
        // Each batch has its own registers, which are filled while the batch before is in flight. A narrow instruction is
        // shorter than its latency, so several share a wait.
        let (steps, rows_in_step) = (depth / step_depth, thread.tiled().tile_shape()[0]);
        let in_batch = num_integer::gcd(
            if steps % 2 == 0 { steps / 2 } else { 1 },
            (MOST_IN_BATCH * rows_in_step / rows).max(1),
        );
        for first in (0..steps).step_by(in_batch as usize) {
            if first > 0 {
                wgmma_wait(1);
            }
            let fill = |step| {
                let a = RegisterTile::for_mma(&thread, Operand::A, [rows, step_depth])?;
                a.assign(&hook.0(stage, step)?).map(|()| (step, a))
            };
            let batch = (first..first + in_batch).map(fill).collect::<Result<Vec<_>>>()?;
            wgmma_fence();
            for (step, a) in batch {
                let b = b.local_tile([width, step_depth], (0, step))?;
                wgmma(&thread, &a, &b, &c, accumulates | Pred::from(step > 0))?;
            }
            wgmma_commit();
        }
        // The ring's next copy must not overtake the hook's loads.
        fence_async_proxy();
        sync_warp();
        Ok(())
    }
}

/// The same warpgroup with an instruction of `width` columns.
fn narrowed(thread: &ThreadMma<Int>, width: i64) -> Result<ThreadMma<Int>> {
    let atom = thread.tiled().atom();
    let dtypes = [Operand::A, Operand::B, Operand::C].map(|operand| atom.dtype(operand));
    let narrow = match atom.kind() {
        MmaKind::WarpgroupRegisterA => MmaAtom::warpgroup_register_a(width, dtypes)?,
        _ => MmaAtom::warpgroup(width, dtypes)?,
    };
    Ok(TiledMma::new(narrow, Layout::col_major([1, 1, 1])?)?.thread(thread.index()))
}

/// Records `body` for each value that the range and the divisor of `width` allow, and runs the one that it has.
fn branch_on(width: Int, body: &impl Fn(i64) -> Result) -> Result {
    fn bisect(widths: &[i64], width: Int, body: &impl Fn(i64) -> Result) -> Result {
        if let [only] = widths {
            return body(*only);
        }
        let (narrow, wide) = widths.split_at(widths.len() / 2);
        if_else(width.lt(wide[0]), || bisect(narrow, width, body), || bisect(wide, width, body))
    }
    let (range, step) = (width.range(), cute_rs::Leaf::divisor(width));
    let widths: Vec<i64> = (1..=256).filter(|width| range.contains(width) && width % step == 0).collect();
    ensure!(
        *range.start() > 0 && (range.start() == range.end() || *range.end() <= 256 && !widths.is_empty()),
        "a tile's width must be known to lie in 1..=256, not in {range:?}"
    );
    if range.start() == range.end() { body(*range.start()) } else { bisect(&widths, width, body) }
}
