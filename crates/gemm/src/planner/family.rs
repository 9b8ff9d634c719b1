//! Every kernel that is worth weighing for a problem.

use cute_rs::Major;

use super::Planner;
use crate::{DType, KernelConfig, Mainloop, Role};

impl Planner<'_> {
    /// The kernels of the problem's mainloop, before they are [fitted](Self::fit) to it.
    pub(super) fn family(&self) -> Vec<KernelConfig> {
        if self.mainloop() == Mainloop::MmaSync {
            return self.mma_family();
        }
        let mut family = Vec::new();
        for swapped in [false, true] {
            // The rows, the warps and whether they play ping-pong.
            let blocks = [
                (64, 4, false),
                (128, 8, false),
                (192, 12, false),
                (256, 8, false),
                (64, 8, true),
                (128, 8, true),
            ];
            for (m, warps, ping_pong) in blocks {
                for n in [8].into_iter().chain((16..=256).step_by(16)) {
                    let plain = KernelConfig::new(Mainloop::Wgmma, [m, n, self.depth()], 0, [warps, 1]);
                    self.add_variants(KernelConfig { ping_pong, swapped, ..plain }, &mut family);
                }
            }
        }
        family
    }

    fn add_variants(&self, plain: KernelConfig, family: &mut Vec<KernelConfig>) {
        let [m, n, depth] = plain.tile;
        let is_small = m <= 128 && m * n <= 128 * 128;
        let multicast: &[[u16; 3]] = if m + n >= 192 { &[[2, 1, 1], [1, 2, 1]] } else { &[] };
        let along_k: &[[u16; 3]] =
            if is_small && !plain.ping_pong { &[[1, 1, 2], [1, 1, 4], [1, 1, 8]] } else { &[] };
        let mut depths = vec![depth];
        if m + n <= 128 {
            depths.extend([2 * depth]);
        }
        if self.shape.k <= usize::from(depth / 2) && !self.shape.math.promotes {
            depths = vec![depth / 2];
        }
        for &cluster in [[1; 3]].iter().chain(multicast).chain(along_k) {
            for &depth in &depths {
                let config = KernelConfig { cluster, tile: [m, n, depth], ..plain };
                family.push(KernelConfig { stages: 1, ..config });
                if is_small && !plain.ping_pong {
                    family.push(KernelConfig { stages: 2, ..config });
                }
                if m + n <= 128 && !plain.ping_pong {
                    family.push(KernelConfig { stages: 4, ..config });
                }
            }
        }
    }

    fn mma_family(&self) -> Vec<KernelConfig> {
        let tiles = [
            ([128, 256], [2, 4]),
            ([256, 128], [4, 2]),
            ([128, 128], [2, 4]),
            ([128, 128], [4, 2]),
            ([128, 128], [2, 2]),
            ([128, 64], [2, 2]),
            ([64, 128], [2, 2]),
            ([64, 64], [2, 2]),
            ([32, 64], [2, 2]),
        ];
        let mut family = Vec::new();
        for ([m, n], warps) in tiles {
            for depth in [self.depth(), self.depth() / 2] {
                family.extend(
                    [1, 2].map(|stages| KernelConfig::new(Mainloop::MmaSync, [m, n, depth], stages, warps)),
                );
            }
        }
        family
    }

    /// Whether the instructions can take tiles of this width from B.
    pub(super) fn suits_width(&self, config: &KernelConfig) -> bool {
        let (spec, n) = (self.spec(config.swapped), config.tile[1]);
        if config.mainloop == Mainloop::MmaSync {
            return true;
        }
        // An N-major tile of B is made of strips as wide as its swizzle.
        let step = if spec.major(Role::B) == Major::MN { 64 } else { 8 * config.cluster[0] };
        let in_scale_blocks = spec.math.scaling[1].blocks_across;
        n % step == 0
            && (!in_scale_blocks || 128 % n == 0)
            && (spec.math.types[0] != DType::I8 || n % 16 == 0)
    }
}
