//! Chooses a kernel for a problem. It is a pure function of the problem and the device's facts.

mod cost;

use cute_rs::Major;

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

/// The configurations of `spec`'s mainloop that suit the problem, the one that the cost model likes best first.
pub(crate) fn rank(mut spec: GemmSpec, shape: &Shape, facts: &DeviceFacts) -> Vec<KernelConfig> {
    let shared_bytes = i64::from(facts.shared_bytes_per_block.min(spec.arch.max_shared_bytes()));
    let mut ranked = Vec::new();
    for candidate in candidates(&spec, shape) {
        for splits in [1, splits_to_fill(&candidate, shape, facts)] {
            spec.config = KernelConfig { splits, ..candidate };
            let room = shared_bytes - BARRIER_BYTES - Staging::bytes_for(&spec);
            spec.config.stages = (room / spec.stage_bytes()).min(candidate.stages.into()) as u16;
            if spec.config.stages >= 3 && spec.accumulator_registers() <= 128 {
                ranked.push((cost::cycles(&spec.config, shape, facts), spec.config));
            }
        }
    }
    ranked.dedup();
    ranked.sort_by(|x, y| x.0.total_cmp(&y.0));
    ranked.into_iter().map(|(_, config)| config).collect()
}

/// The slices of K that give each SM a block, as long as each slice can fill a pipeline.
fn splits_to_fill(config: &KernelConfig, shape: &Shape, facts: &DeviceFacts) -> u16 {
    let most = if shape.grouped || shape.is_empty() { 1 } else { shape.k / usize::from(config.tile[2]) / 4 };
    ((f64::from(facts.sm_count) / cost::tiles(config, shape)) as usize).min(most).clamp(1, 64) as u16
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
    let step = if spec.major(Role::B) == Major::MN { 64 } else { 32 };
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
