//! The kernels that load with `cp.async`, and multiply with `mma.sync` or plain multiply-adds.

use cute_rs::value::Major;

use super::{SPLIT, SPLIT_FAR, SPLIT_OR_STREAM, THROUGH_WORKSPACE, Weigh};
use crate::planner::route::Route;
use crate::{DType, KernelConfig, Mainloop, Role};

impl Route<'_> {
    pub(super) fn each_mma(&self, weigh: &mut impl Weigh) {
        let (dtype, narrow, depth) = (self.problem.math.types[0], self.specs[0].config.narrow, self.depth());
        if narrow && !self.specs[0].loads_elements(Role::A) && !self.specs[0].loads_elements(Role::B) {
            return;
        }
        let shallow = if self.problem.math.promotes { depth } else { depth / 2 };
        // Each block's tile, its warps, and how many share an SM.
        let large: &[_] = match dtype {
            // Plain multiply-adds are fast only on operands that are contiguous along M and N.
            DType::F32 if !self.stages_transposed() => {
                &[([128, 128, depth], [2, 4], 1), ([64, 64, depth], [2, 2], 3)]
            }
            DType::F32 => &[
                ([128, 128, shallow], [2, 4], 1),
                ([128, 96, shallow], [2, 2], 2),
                ([96, 128, shallow], [1, 4], 2),
                ([128, 64, shallow], [2, 2], 2),
                ([64, 128, shallow], [1, 4], 2),
                ([64, 64, shallow], [1, 2], 4),
                ([64, 64, shallow], [2, 2], 3),
            ],
            DType::F64 if narrow => &[([128, 64, depth], [4, 2], 1), ([64, 64, depth], [2, 2], 3)],
            DType::F64 => &[
                ([128, 128, depth], [2, 4], 1),
                ([96, 128, depth], [2, 4], 1),
                ([128, 64, depth], [2, 2], 2),
                ([64, 64, depth], [2, 2], 3),
            ],
            _ if narrow => &[
                ([128, 128, shallow], [2, 4], 1),
                ([128, 64, shallow], [2, 2], 2),
                ([64, 64, shallow], [2, 2], 2),
            ],
            _ => &[
                ([128, 256, depth], [2, 4], 1),
                ([128, 128, depth], [2, 4], 1),
                ([128, 128, depth], [2, 2], 2),
                ([64, 128, depth], [2, 2], 2),
                ([64, 64, depth], [2, 2], 3),
            ],
        };
        // Elements narrower than `cp.async`'s wait in registers, which stand in for further stages.
        let holds_loads = self.specs[0].holds_loads(Role::A) || self.specs[0].holds_loads(Role::B);
        let stages = if holds_loads { 2 } else { 4 };
        let mut add = |tile, warps, per_sm, splitting| {
            let config = KernelConfig { narrow, ..KernelConfig::new(Mainloop::MmaSync, tile, stages, warps) };
            if !self.is_oversized(&config, [32, 32]) {
                self.each_split(config, per_sm, splitting, weigh);
            }
        };
        large.iter().for_each(|&(tile, warps, per_sm)| add(tile, warps, per_sm, SPLIT_OR_STREAM));
        if narrow && !holds_loads && dtype.bytes() < 4 {
            add([128, 128, depth], [2, 4], 1, SPLIT_OR_STREAM);
            add([64, 64, depth], [2, 2], 3, SPLIT_OR_STREAM);
        }
        // Small tiles that are loaded through registers lose to `direct`, unless they are thin.
        let small = [
            ([16, 64], [1, 4]),
            ([64, 16], [4, 1]),
            ([32, 64], [2, 2]),
            ([64, 32], [2, 2]),
            ([32, 32], [2, 2]),
        ];
        let depth = if narrow && dtype.bytes() == 1 { shallow } else { depth };
        for ([m, n], warps) in small.into_iter().take(if holds_loads { 2 } else { small.len() }) {
            add([m, n, depth], warps, 4, SPLIT_FAR);
        }
        self.each_sliced_mma(weigh);
    }

    /// Whether both operands are contiguous along M and N in shared memory.
    fn stages_transposed(&self) -> bool {
        [Role::A, Role::B].into_iter().all(|role| self.specs[0].staged_major(role) == Major::MN)
    }

    /// Small tiles whose warps split K, so that shared memory does not set their pace.
    fn each_sliced_mma(&self, weigh: &mut impl Weigh) {
        let (problem, narrow, depth) = (&self.problem, self.specs[0].config.narrow, self.depth());
        let is_long = !narrow && !problem.math.promotes && problem.k >= usize::from(8 * depth);
        // Each block's tile, its warps along M, N and K, how many share an SM, and how it may be split.
        let blocks: &[_] = match problem.math.types[0] {
            _ if problem.has_groups() || problem.batch_invariant => &[],
            DType::F32 if self.stages_transposed() => &[
                ([64, 16, depth], [1, 1, 4], 4, SPLIT),
                ([16, 64, depth], [1, 1, 4], 4, SPLIT),
                ([32, 32, depth], [1, 1, 4], 4, SPLIT),
                ([64, 48, depth], [1, 1, 4], 2, SPLIT),
                ([128, 32, depth / 2], [2, 1, 2], 3, SPLIT),
                ([32, 128, depth / 2], [1, 2, 2], 3, SPLIT),
            ],
            // A few rows against a large matrix: many blocks without a split, each with long runs of K in flight.
            dtype if dtype.bytes() <= 2 && is_long && problem.m <= 16 => &[
                ([16, 32, 4 * depth], [1, 1, 4], 2, THROUGH_WORKSPACE),
                ([16, 64, 2 * depth], [1, 2, 2], 2, THROUGH_WORKSPACE),
            ],
            dtype if dtype.bytes() <= 2 && is_long && problem.m <= 128 => {
                &[([64, 64, 2 * depth], [1, 2, 2], 1, THROUGH_WORKSPACE)]
            }
            _ => &[],
        };
        for &(tile, [down, across, warps_along_k], per_sm, splitting) in blocks {
            let config = KernelConfig {
                narrow,
                warps_along_k,
                ..KernelConfig::new(Mainloop::MmaSync, tile, 4, [down, across])
            };
            if !self.is_oversized(&config, [32, 32]) {
                self.each_split(config, per_sm, splitting, weigh);
            }
        }
    }
}
