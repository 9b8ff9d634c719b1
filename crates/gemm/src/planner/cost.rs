//! Estimates how long a kernel takes, in SM cycles. The rates are an H100's; only their ratios matter.

use super::DEPTH_BYTES;
use crate::shape::Shape;
use crate::{DeviceFacts, KernelConfig, Mainloop};

/// Bytes a cycle: from shared memory, from L2 into one SM, from L2 into all of them, and from DRAM.
const SHARED_RATE: f64 = 128.0;
const SM_RATE: f64 = 56.0;
const L2_RATE: f64 = 3600.0;
const DRAM_RATE: f64 = 1650.0;
/// The elements of a tile that advance by a step of K in one cycle.
const WGMMA_RATE: f64 = 32.0;
const MMA_SYNC_RATE: f64 = 20.0;
/// The elements of a tile that the epilogue finishes in one cycle.
const EPILOGUE_RATE: f64 = 16.0;
/// Fixed cycles: of a step of K, of a tile, of launching clusters, and of the kernel that adds slices of K.
const STEP: f64 = 40.0;
const TILE: f64 = 300.0;
const CLUSTERS: f64 = 1200.0;
const REDUCTION: f64 = 4000.0;
/// Even where it hides behind something slower, work costs power, and so clock speed.
const HIDDEN_SHARE: f64 = 0.1;

/// The blocks that the result is cut into, counting those that only fill up a cluster.
pub(super) fn tiles(config: &KernelConfig, shape: &Shape) -> f64 {
    let along = |extent: usize, side: usize| {
        extent.div_ceil(config.tile[side].into()).next_multiple_of(config.cluster[side].into()) as f64
    };
    (along(rows(shape), 0) * along(shape.n, 1) * shape.batch as f64).max(1.0)
}

/// The rows of a matrix, or of an average group.
fn rows(shape: &Shape) -> usize {
    if shape.grouped { shape.m.div_ceil(shape.batch.max(1)) } else { shape.m }
}

/// Tiles run in waves, and the whole takes at least as long as reading A and B once.
pub(super) fn cycles(config: &KernelConfig, shape: &Shape, facts: &DeviceFacts) -> f64 {
    let ([m, n, k, batch], splits) =
        ([rows(shape), shape.n, shape.k, shape.batch].map(|extent| extent as f64), f64::from(config.splits));
    let [tile_m, tile_n, depth] = config.tile.map(f64::from);
    let blocks = tiles(config, shape) * splits;
    let waves = (blocks / f64::from(facts.sm_count.max(1))).ceil();

    let steps = waves * (k / depth / splits).ceil() * step(config, m, blocks / waves);
    let dram = (m + n) * k * batch * shape.math.types[0].bytes() as f64 / DRAM_RATE;
    let epilogues = waves * (TILE + tile_m * tile_n / EPILOGUE_RATE);
    let slices = 2.0 * m * n * batch * splits * shape.math.types[2].bytes() as f64 / L2_RATE;
    let reduction = if config.splits > 1 { REDUCTION + slices } else { 0.0 };
    overlapped([steps, dram]) + epilogues + reduction + if config.cluster == [1, 1] { 0.0 } else { CLUSTERS }
}

/// One step of K in a block, while `busy_sms` blocks share the L2 cache.
fn step(config: &KernelConfig, rows: f64, busy_sms: f64) -> f64 {
    let ([m, n, _], [cluster_m, cluster_n], [warps_m, warps_n]) =
        (config.tile.map(f64::from), config.cluster.map(f64::from), config.warps.map(f64::from));
    let (tensor_cores, shared_rows) = match config.mainloop {
        // Each 64 rows read their own A and all of B.
        Mainloop::Wgmma => (m * n / WGMMA_RATE, m + n * m / 64.0),
        Mainloop::MmaSync => (m * n / MMA_SYNC_RATE, m * (warps_n + 1.0) + n * (warps_m + 1.0)),
    };
    let l2_rows = m.min(rows) / cluster_n + n / cluster_m;
    let bytes = DEPTH_BYTES as f64;
    STEP + overlapped([
        tensor_cores,
        shared_rows * bytes / SHARED_RATE,
        l2_rows * bytes / SM_RATE.min(L2_RATE / busy_sms),
    ])
}

/// The time of things that happen at once.
fn overlapped<const N: usize>(times: [f64; N]) -> f64 {
    let longest = times.into_iter().fold(0.0, f64::max);
    longest + HIDDEN_SHARE * (times.into_iter().sum::<f64>() - longest)
}
