//! Chooses a kernel for a problem. It is a pure function of the problem and the device's facts.

use crate::kernels::{GemmSpec, Staging};
use crate::shape::Shape;
use crate::{Arch, DType, DeviceFacts, KernelConfig, Mainloop, Role};

/// The bytes of K in a tile: one row of the widest swizzle.
const DEPTH_BYTES: usize = 128;
/// Shared memory set aside for barriers.
const BARRIER_BYTES: i64 = 512;

/// The best family of instructions for a problem.
pub(crate) fn mainloop(shape: &Shape, arch: Arch) -> Mainloop {
    let has_wgmma = arch == Arch::Sm90a && !matches!(shape.math.types[0], DType::F32 | DType::F64);
    // A tensor map cannot be empty.
    if has_wgmma && shape.m.min(shape.n).min(shape.k) > 0 { Mainloop::Wgmma } else { Mainloop::MmaSync }
}

/// The candidate of `spec`'s mainloop that the cost model likes best.
pub(crate) fn choose(mut spec: GemmSpec, shape: &Shape, facts: &DeviceFacts) -> KernelConfig {
    let shared_bytes = i64::from(facts.shared_bytes_per_block.min(spec.arch.max_shared_bytes()));
    let mut best = (f64::INFINITY, spec.config);
    for candidate in candidates(&spec, shape) {
        for splits in [1, splits_to_fill(&candidate, shape, facts)] {
            spec.config = KernelConfig { splits, ..candidate };
            let room = shared_bytes - BARRIER_BYTES - Staging::bytes_for(&spec);
            spec.config.stages = (room / spec.stage_bytes()).min(candidate.stages.into()) as u16;
            let cycles = cycles(&spec, shape, facts);
            if spec.config.stages >= 3 && spec.accumulator_registers() <= 128 && cycles < best.0 {
                best = (cycles, spec.config);
            }
        }
    }
    best.1
}

/// The blocks that the result is cut into, counting those that only fill up a cluster.
fn tiles(config: &KernelConfig, shape: &Shape) -> f64 {
    let along = |extent: usize, side: usize| {
        extent.div_ceil(config.tile[side].into()).next_multiple_of(config.cluster[side].into()) as f64
    };
    (along(rows(shape), 0) * along(shape.n, 1) * shape.batch as f64).max(1.0)
}

/// The rows of a matrix, or of an average group.
fn rows(shape: &Shape) -> usize {
    if shape.grouped { shape.m.div_ceil(shape.batch.max(1)) } else { shape.m }
}

/// The slices of K that give each SM a block, as long as each slice can fill a pipeline.
fn splits_to_fill(config: &KernelConfig, shape: &Shape, facts: &DeviceFacts) -> u16 {
    let most = if shape.grouped || shape.is_empty() { 1 } else { shape.k / usize::from(config.tile[2]) / 4 };
    ((f64::from(facts.sm_count) / tiles(config, shape)) as usize).min(most).clamp(1, 64) as u16
}

/// Each candidate has the most stages that are of use to it.
fn candidates(spec: &GemmSpec, shape: &Shape) -> Vec<KernelConfig> {
    let input = shape.math.types[0];
    let depth = (DEPTH_BYTES / input.bytes()) as u16;
    if spec.config.mainloop == Mainloop::MmaSync {
        let tiles = [
            ([128, 256], [2, 4]),
            ([128, 128], [2, 4]),
            ([64, 128], [2, 2]),
            ([64, 64], [2, 2]),
            ([32, 64], [2, 2]),
        ];
        // Plain multiply-adds need the registers for their operands.
        let tiles = tiles.into_iter().skip(usize::from(input == DType::F32));
        return tiles
            .map(|([m, n], warps)| KernelConfig::new(Mainloop::MmaSync, [m, n, depth], 4, warps))
            .collect();
    }
    let in_scale_blocks = shape.math.scaling[1].blocks_across;
    // An N-major tile of B is made of strips as wide as its swizzle.
    let step = if spec.major(Role::B) == cute_rs::value::Major::MN { 64 } else { 32 };
    let widths = (step..=256).step_by(step.into()).filter(|n| !in_scale_blocks || 128 % n == 0);
    let mut candidates = Vec::new();
    for (m, n) in widths.flat_map(|n| [(128, n), (64, n)]) {
        let clusters: &[[u16; 2]] =
            if m == 128 && !shape.grouped { &[[1, 1], [2, 1], [1, 2]] } else { &[[1, 1]] };
        let plain = KernelConfig::new(Mainloop::Wgmma, [m, n, depth], 12, [m / 16, 1]);
        candidates.extend(clusters.iter().map(|&cluster| KernelConfig { cluster, ..plain }));
    }
    candidates
}

/// An estimate of the kernel's duration, in SM cycles.
///
/// Tiles run in waves. A step of K takes as long as the slowest of the tensor cores, shared memory and L2;
/// each tile then pays for its epilogue.
fn cycles(spec: &GemmSpec, shape: &Shape, facts: &DeviceFacts) -> f64 {
    let KernelConfig { tile, cluster, mainloop, .. } = spec.config;
    let ([m, n, _], [cluster_m, cluster_n]) = (tile.map(f64::from), cluster.map(f64::from));
    let (splits, rows) = (f64::from(spec.config.splits), rows(shape));
    let tiles = tiles(&spec.config, shape) * splits;
    let sms = f64::from(facts.sm_count.max(1));
    let waves = (tiles / sms).ceil();

    let bytes = DEPTH_BYTES as f64;
    let (tensor_cores, shared_memory) = match mainloop {
        // Each 64 rows read their own A and all of B.
        Mainloop::Wgmma => (m * n / 32.0, (m + n * m / 64.0) * bytes / 128.0),
        Mainloop::MmaSync => (
            m * n / 20.0,
            (m * f64::from(spec.config.warps[1]) + n * f64::from(spec.config.warps[0]) + m + n) * bytes
                / 128.0,
        ),
    };
    let l2_bytes_per_sm = (3600.0 / (tiles / waves)).min(56.0);
    let l2 = (m.min(rows as f64) / cluster_n + n / cluster_m) * bytes / l2_bytes_per_sm;
    // Even where it hides, traffic costs power, and so clock speed.
    let step = tensor_cores.max(shared_memory).max(l2) + 0.1 * (shared_memory + l2) + 40.0;
    let k_tiles = (shape.k.div_ceil(tile[2].into()) as f64 / splits).ceil();
    let reduction = if splits > 1.0 {
        4000.0 + 8.0 * (shape.m * shape.n) as f64 * shape.batch as f64 * splits / 2000.0
    } else {
        0.0
    };
    let launch = if cluster == [1, 1] { 0.0 } else { 1200.0 };
    waves * (k_tiles * step + m * n / 16.0 + 300.0) + launch + reduction
}
