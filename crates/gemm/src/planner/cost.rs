//! Estimates how long a kernel takes.
//!
//! Blocks work through their tiles in rounds, one K tile at a time, while DRAM delivers the operands. Launching and any repack
//! come before that, and the last epilogue and any addition of slices after it.

use super::counts::{Counts, Dram, Results};
use super::coverage::Coverage;
use super::rates::Rates;
use crate::{DType, Mainloop};

/// The bytes of the results that the rates of an epilogue are for.
const RESULT_BYTES: f32 = 2.0;
/// The warp schedulers of an SM, each with a quarter of its arithmetic units.
const SCHEDULERS: f32 = 4.0;
/// The slices that a thread adds for each trip to L2.
const SLICES_IN_FLIGHT: f32 = 32.0;

/// The rows that an SM has in flight, for which the rate of reading by `cp.async` is given.
const ROWS_IN_FLIGHT: f32 = 256.0;
/// The K tiles over which a pipeline fills. The more an SM has besides, the better its loads and MMAs overlap.
const FILLING_STEPS: f32 = 4.0;
/// A kernel that multiplies for this long runs at the power limit.
const THROTTLING_NANOSECONDS: f32 = 2e5;

impl Counts {
    pub(crate) fn nanoseconds(&self, rates: &Rates) -> f32 {
        let (Coverage { steps, rounds, .. }, dram) = (self.coverage, &self.dram);
        let storing = self.storing(rates);
        let epilogue = rates.epilogue + storing + cost_if(self.config.cluster[2] > 1, rates.cluster_sum);
        let (computing, reading) = (self.computing(rates, [storing, epilogue]), self.reading(rates));
        let exposed = rates.exposed * (FILLING_STEPS / (steps * rounds)).min(1.0).sqrt().sqrt();
        let mut bulk = at_once([computing, reading]) + exposed * computing.min(reading);
        if dram.unshared_bytes > 0.0 {
            // Only a part of the tiles is divided, so their reading does not hide behind the others' computing.
            let (unshared, undivided) = (dram.unshared_bytes * dram.byte_time, (1.0 - 1.5 / rounds).max(0.0));
            bulk = at_once([bulk, unshared * rates.read + computing * undivided]).min(bulk + unshared);
        }
        // The blocks of an SM finish together, and in ping-pong only one of the warpgroups does the last tile.
        let others = self.sharing() - 1.0 + cost_if(self.config.ping_pong, rates.exposed_epilogue);
        self.before(rates) + bulk + epilogue + others * storing + self.after(rates)
    }

    /// Until the first operands are there.
    fn before(&self, rates: &Rates) -> f32 {
        let (config, Dram { repacked_bytes, byte_time, .. }) = (&self.config, self.dram);
        rates.launch
            + self.coverage.occupied * rates.first_wave
            + self.instructions * rates.instruction
            + cost_if(config.mainloop.has_stages(), rates.latency)
            + cost_if(
                config.mainloop.loads_by_tma(),
                f32::from(config.warps[0] * config.warps[1]) * rates.tma_prologue,
            )
            + cost_if(config.mainloop == Mainloop::MmaSync, rates.cp_async_prologue)
            + cost_if(config.room.is_some(), rates.room)
            + cost_if(repacked_bytes > 0.0, rates.further_launch + repacked_bytes * byte_time * rates.repack)
    }

    /// Adding slices of K through global memory.
    fn after(&self, rates: &Rates) -> f32 {
        let trips = (f32::from(self.config.splits) / SLICES_IN_FLIGHT).ceil() - 1.0;
        let sum = trips * rates.latency + self.dram.slice_bytes * self.dram.byte_time * rates.slice;
        let fixup = self.results.elements * self.sharing() * rates.fixup_element;
        cost_if(self.dram.slice_bytes > 0.0, rates.further_launch + sum)
            + cost_if(
                self.config.stream_k.is_some(),
                rates.further_launch + self.coverage.contributors * fixup,
            )
    }

    /// The blocks that an SM runs at once, on average.
    fn sharing(&self) -> f32 {
        self.coverage.turns / self.coverage.rounds
    }

    /// From an SM's first load to its last MMA. Of the time of an `epilogue`, the SM is busy for `storing`.
    fn computing(&self, rates: &Rates, [storing, epilogue]: [f32; 2]) -> f32 {
        let (config, Coverage { steps, rounds, turns, .. }) = (&self.config, self.coverage);
        let (sharing, busy) = (self.sharing(), self.busy_in_step(rates));
        let mainloop = steps * at_once([sharing * busy, self.shortest_step(rates, busy)]);
        let is_persistent = config.mainloop.loads_by_tma() && config.cluster[2] == 1;
        // Blocks that share an SM hide each other's latencies.
        let round = if !is_persistent {
            let alone = mainloop + epilogue + cost_if(config.mainloop.has_stages(), rates.latency);
            at_once([alone, sharing * (steps * busy + storing)])
        } else if sharing > 1.0 {
            at_once([mainloop + epilogue, sharing * storing])
        } else if config.ping_pong {
            at_once([mainloop, epilogue / 2.0]) + rates.exposed_epilogue * epilogue
        } else if self.results.has_spare_accumulators {
            at_once([mainloop, epilogue])
        } else if config.defers {
            at_once([mainloop, epilogue]) + rates.exposed_deferred * epilogue
        } else {
            mainloop + epilogue
        };
        rounds * mainloop
            + (rounds.ceil() - 1.0) * (round - mainloop)
            + cost_if(!is_persistent, turns * rates.block)
            + cost_if(
                is_persistent && rounds > 1.0,
                self.coverage.spare_turns * steps * busy * rates.crowding,
            )
    }

    /// What a K tile takes even if its block has the SM to itself.
    fn shortest_step(&self, rates: &Rates, busy: f32) -> f32 {
        let config = &self.config;
        match config.mainloop {
            // A warp waits for its loads, and then multiplies.
            Mainloop::Direct | Mainloop::Gemv => rates.latency + busy,
            // Elements narrower than `cp.async`'s wait in registers, one tile at a time.
            Mainloop::MmaSync if self.holds_loads => rates.latency,
            mainloop => at_once([
                cost_if(mainloop.loads_by_tma(), rates.tma_step),
                self.traffic.edge_rows * rates.edge_row,
                rates.dequantize_alone * self.dequantizing(rates) * SCHEDULERS / f32::from(config.warps[1]),
                rates.latency / f32::from(config.stages.max(2) - 1),
            ]),
        }
    }

    /// For how long one block's K tile keeps the busiest unit of its SM, or L2, busy.
    fn busy_in_step(&self, rates: &Rates) -> f32 {
        let (config, traffic, occupied) = (&self.config, &self.traffic, self.coverage.occupied);
        let fetching = traffic.requests * rates.request
            + traffic.short_requests * occupied * rates.short_request
            + traffic.absent_rows * rates.absent_row
            + traffic.straddling_rows * rates.straddling_row
            + traffic.lines * rates.line;
        // Without stages, a small operand that every block reads comes mostly from L1.
        let missed = if config.mainloop.has_stages() || self.dram.reread > 0.0 { 1.0 } else { 0.5 };
        let unshared = cost_if(config.cluster[2] > 1 && self.dram.reread > 0.0, rates.unshared_row);
        let from_l2 = traffic.l2_rows * rates.l2_row * (1.0 + unshared)
            + traffic.straddling_rows * rates.straddling_l2_row;
        let contention = from_l2 * missed * occupied;
        let multicasts = config.cluster[0] * config.cluster[1] > 1;
        let shared = self.reading_shared(rates);
        let lockstep = cost_if(multicasts && config.mainloop != Mainloop::Tcgen05, rates.lockstep);
        let multiplying = self.multiplying(rates, shared);
        let throttled =
            (self.coverage.steps * self.coverage.rounds * multiplying / THROTTLING_NANOSECONDS).min(1.0);
        at_once([multiplying, shared, fetching + lockstep, contention])
            + contention * throttled * rates.throttled_l2
    }

    /// What a K tile costs the arithmetic units and the warp schedulers, if it costs shared memory `shared`.
    fn multiplying(&self, rates: &Rates, shared: f32) -> f32 {
        let (config, traffic) = (&self.config, &self.traffic);
        let elements =
            f32::from(config.tile[0]) * f32::from(config.tile[1]) * f32::from(config.k_tiles_at_once());
        let promotion = cost_if(
            self.promotes,
            elements * (rates.promotion + cost_if(self.scales_columns, rates.column_scale)),
        );
        let rate = match (self.dtype, self.uses_tensor_cores) {
            _ if !config.mainloop.has_fragments() => rates.async_mma,
            (DType::F64, true) => rates.mma_sync_f64,
            (DType::F64, false) => 2.0 * rates.mma_sync_f64,
            (DType::E4M3 | DType::E5M2, true) => rates.mma_sync_fp8,
            (_, true) => rates.mma_sync,
            (dtype, false) => rates.fma * 4.0 / dtype.bytes() as f32,
        };
        let products = elements * self.coverage.depth * rate;
        let products = at_once([products, self.dequantizing(rates)])
            + cost_if(
                self.dequantizing.is_some(),
                rates.exposed_dequantize * products.min(self.dequantizing(rates)),
            );
        if !config.mainloop.has_fragments() {
            // With a single warpgroup, no other multiplies while it promotes.
            let is_alone = config.ping_pong || config.warps == [4, 1];
            let waits = self.promotes && is_alone && !self.overlaps_promotion;
            let scales = cost_if(self.stages_scales, rates.block_scales);
            return products + scales + promotion + cost_if(waits, promotion + rates.promotion_wait);
        }
        let block_warps = f32::from(config.warps[0] * config.warps[1] * config.warps_along_k);
        let loading = traffic.loads * rates.load
            + traffic.copied_rows * rates.copied_row
            + rates.exposed_shared * shared
            + self.fma_loads() * rates.fma_load
            + cost_if(config.mainloop == Mainloop::MmaSync, block_warps * rates.barrier);
        let warps = block_warps * self.sharing();
        // Tensor cores work while the schedulers issue other instructions.
        let both = if self.uses_tensor_cores { at_once([products, loading]) } else { products + loading };
        (both + promotion) * (1.0 + rates.stalled / (warps / SCHEDULERS).max(1.0))
            / (warps / SCHEDULERS).min(1.0)
    }

    /// The vectors that all warps load from shared memory for a K tile of plain multiply-adds. A warp is 8×4 threads.
    fn fma_loads(&self) -> f32 {
        let ([m, n, k], [down, across]) = (self.config.tile.map(f32::from), self.config.warps.map(f32::from));
        cost_if(
            self.config.mainloop.has_stages() && !self.uses_tensor_cores,
            (m * across / 8.0 + n * down / 4.0) * k / 4.0,
        )
    }

    /// What a K tile of quantised weights costs the warp schedulers.
    fn dequantizing(&self, rates: &Rates) -> f32 {
        let others = f32::from(self.config.warps[1]) * rates.dequantize_step;
        self.dequantizing.map_or(0.0, |instructions| instructions * rates.dequantize + others)
    }

    /// What a K tile costs shared memory.
    fn reading_shared(&self, rates: &Rates) -> f32 {
        let ([m, n, _], [down, across]) = (self.config.tile.map(f32::from), self.config.warps.map(f32::from));
        let rows = match self.config.mainloop {
            Mainloop::Direct | Mainloop::Gemv => 0.0,
            // Packed weights are few bytes, and each warpgroup's or warp's MMAs read all the tokens.
            Mainloop::Wgmma if self.dequantizing.is_some() => m + m * n / 64.0,
            _ if self.dequantizing.is_some() => m * (across + 1.0),
            // The blocks of a pair each hold half of B.
            Mainloop::Tcgen05 => m + n / f32::from(self.config.cluster[0]),
            // TMA writes both tiles, and each 64 rows read their own A and all of B.
            Mainloop::Wgmma if self.config.a_in_registers => (m + n) + 2.0 * m + n * m / 64.0,
            Mainloop::Wgmma => (m + n) + m + n * m / 64.0,
            Mainloop::MmaSync | Mainloop::TmaMma => m * (across + 1.0) + n * (down + 1.0),
        };
        rows * self.coverage.depth * rates.shared_row
    }

    /// Reading A and B once, and writing all but the last round's results.
    fn reading(&self, rates: &Rates) -> f32 {
        let dram = &self.dram;
        let in_flight = self.traffic.l2_rows * f32::from(self.config.stages.max(2) - 1) * self.sharing();
        let waste = rates.short_run * 128.0 / dram.run_bytes.max(32.0)
            + dram.reread * rates.rereading
            + cost_if(self.config.mainloop == Mainloop::Direct, rates.direct_read)
            + cost_if(
                self.config.mainloop == Mainloop::MmaSync,
                rates.cp_async_read * (ROWS_IN_FLIGHT / in_flight).min(2.0),
            );
        let written = dram.result_bytes * (1.0 - 1.0 / self.coverage.rounds.max(1.0));
        let stall = self.traffic.absent_rows * rates.absent_stall
            + self.traffic.partial_requests * rates.partial_stall;
        let stalls = self.coverage.turns * self.coverage.steps * stall;
        (dram.operand_bytes * rates.read * (1.0 + waste) + written * rates.write) * dram.byte_time + stalls
    }

    /// For how long one tile's epilogue keeps its SM busy.
    fn storing(&self, rates: &Rates) -> f32 {
        let (config, Results { elements, element_bytes, is_unaligned, .. }) = (&self.config, self.results);
        let (size, [rows, columns]) = (element_bytes / RESULT_BYTES, self.coverage.rows);
        let present = rows * columns / (f32::from(config.tile[0]) * f32::from(config.tile[1]));
        let store = match (self.results.tma_bytes, config.mainloop) {
            (Some(bytes), _) => (rates.staged_element + rates.narrow_store * (128.0 / bytes - 1.0)) * size,
            // These pass their results through shared memory, so that a warp stores neighbours.
            (None, mainloop) if !mainloop.has_stages() || config.warps_along_k > 1 => {
                present * rates.block_sum_element / if is_unaligned { 1.0 } else { 3.0 }
            }
            (None, Mainloop::Wgmma | Mainloop::Tcgen05) => {
                present * rates.stored_element * (size.sqrt() + cost_if(is_unaligned, 0.5))
            }
            (None, _) => {
                let unaligned = if self.results.is_coalesced {
                    2.0 * rates.block_sum_element
                } else {
                    rates.unaligned_element
                };
                present * (rates.stored_element * size.sqrt() + cost_if(is_unaligned, unaligned))
            }
        };
        let (own, blocks) =
            (store + self.results.fused_instructions * rates.fused_instruction, f32::from(config.cluster[2]));
        if config.mainloop.has_stages() && config.warps_along_k == 1 {
            return elements * (own / blocks + cost_if(blocks > 1.0, rates.cluster_sum_element));
        }
        let words = if self.dtype == DType::F64 { 2.0 } else { 1.0 };
        elements * (own + (f32::from(config.warps_along_k) + blocks - 1.0) * words * rates.block_sum_element)
    }
}

fn cost_if(applies: bool, cost: f32) -> f32 {
    if applies { cost } else { 0.0 }
}

/// The time of things that happen at once: the longest, and a little more if another is nearly as long.
fn at_once<const N: usize>(times: [f32; N]) -> f32 {
    let square = |x: f64| x * x;
    times.into_iter().map(|time| square(square(square(time.into())))).sum::<f64>().sqrt().sqrt().sqrt() as f32
}
