//! Hopper's kernels.

use cute_rs::value::Major;

use super::{SPLIT, SPLIT_OR_STREAM, Splitting, THROUGH_WORKSPACE, WHOLE, Weigh};
use crate::planner::route::{Route, has_lean_epilogue};
use crate::{DType, KernelConfig, Mainloop, Role};

/// Takes a template, the blocks that are to share an SM, and how it may be split.
type Add<'a> = dyn FnMut(KernelConfig, u16, Splitting) + 'a;

impl Route<'_> {
    pub(super) fn each_usual_wgmma(&self, weigh: &mut impl Weigh) {
        for swapped in [false, true] {
            let add: &mut Add<'_> = &mut |config, per_sm, splitting| {
                let config = KernelConfig { swapped, ..config };
                if self.suits_width(&config) && !self.is_oversized(&config, [64, 32]) {
                    self.each_split(config, per_sm, splitting, weigh);
                }
            };
            self.each_small_block(swapped, add);
            if self.problem.math.promotes {
                self.each_promoting_block(swapped, add);
            } else {
                self.each_large_block(swapped, add);
            }
        }
    }

    fn block(&self, [m, n]: [u16; 2], warps: u16) -> KernelConfig {
        KernelConfig::new(Mainloop::Wgmma, [m, n, self.wgmma_depth()], 16, [warps, 1])
    }

    /// Tiles of 64 rows, for problems with few rows or few tiles. Swapped, their N is the problem's M.
    fn each_small_block(&self, swapped: bool, add: &mut Add<'_>) {
        let (depth, promotes) = (self.wgmma_depth(), self.problem.math.promotes);
        // A step of a small tile is so short that its barriers count, so it takes twice the K.
        let deep = if promotes || self.problem.k <= usize::from(depth) { depth } else { 2 * depth };
        for n in [16, 32, 64].into_iter().filter(|&n| n < 64 || !swapped) {
            let shallow = self.block([64, n], 4);
            // Where wider tiles and more slices of K fill the SMs as well, they serve.
            let through_workspace = n == 64 || self.extents(&KernelConfig { swapped, ..shallow })[1] <= 128;
            for per_sm in [1, 2] {
                add(
                    KernelConfig { tile: [64, n, deep], ..shallow },
                    per_sm,
                    Splitting { through_workspace, ..SPLIT },
                );
            }
            add(shallow, 4, WHOLE);
        }
        add(self.block([64, 48], 4), 1, WHOLE);
        add(self.block([64, 96], 4), 1, SPLIT);
        if !swapped {
            add(self.block([64, 128], 4), 1, WHOLE);
            add(KernelConfig { ping_pong: true, ..self.block([64, 128], 8) }, 1, WHOLE);
        }
        // The others have a kernel with room for such widths.
        if promotes || !self.may_swap() {
            [192, 224].into_iter().for_each(|n| add(self.block([64, n], 4), 1, WHOLE));
        }
    }

    /// Blocks of two or three warpgroups, in enough widths that one of them fills its last wave.
    fn each_large_block(&self, swapped: bool, add: &mut Add<'_>) {
        let ping_pong = |n| KernelConfig { ping_pong: true, ..self.block([128, n], 8) };
        let deferring = |tile, warps| KernelConfig { defers: true, ..self.block(tile, warps) };
        let split_if_swapped = Splitting { through_workspace: swapped, ..WHOLE };
        if !swapped {
            add(self.block([128, 96], 8), 1, WHOLE);
            add(self.block([128, 128], 8), 1, SPLIT_OR_STREAM);
            add(ping_pong(128), 1, WHOLE);
        }
        // M varies more than N, so the odd widths go to the swapped kernels, whose width runs along it.
        let widths: &[u16] = match (swapped, self.may_swap()) {
            (true, _) => &[160, 168, 176, 192, 208],
            (false, true) => &[176, 192],
            (false, false) => &[176, 192, 208],
        };
        widths.iter().for_each(|&n| add(ping_pong(n), 1, WHOLE));
        // Wide ping-pong tiles are better, but have the registers only for a lean epilogue.
        let only_split = has_lean_epilogue(&self.specs[usize::from(swapped)]);
        if !only_split && !swapped {
            // Nor has such an epilogue the registers to defer the widest tile's stores.
            add(KernelConfig { cluster: [2, 1, 1], ..self.block([128, 256], 8) }, 1, WHOLE);
            add(KernelConfig { cluster: [2, 1, 1], ..ping_pong(128) }, 1, WHOLE);
        }
        add(self.block([128, 192], 8), 1, Splitting { only_split, ..split_if_swapped });
        add(deferring([128, 224], 8), 1, WHOLE);
        add(deferring([128, 256], 8), 1, split_if_swapped);
        if swapped {
            for (m, room, warps) in [(64, 192, 4), (128, 144, 8)] {
                add(KernelConfig { room: Some(room), ..self.block([m, room], warps) }, 1, WHOLE);
            }
        } else {
            add(deferring([192, 192], 12), 1, WHOLE);
            // Multicast pays where L2, TMA or power is the limit.
            add(KernelConfig { cluster: [1, 2, 1], ..self.block([192, 96], 12) }, 1, WHOLE);
            add(KernelConfig { cluster: [2, 1, 1], ..ping_pong(192) }, 1, WHOLE);
        }
    }

    /// The same for FP8 that is promoted, whose second set of accumulators rules out wide tiles.
    fn each_promoting_block(&self, swapped: bool, add: &mut Add<'_>) {
        add(self.block([128, 96], 8), 1, WHOLE);
        add(self.block([128, 128], 8), 1, SPLIT_OR_STREAM);
        [144, 160, 176].into_iter().for_each(|n| add(self.block([128, n], 8), 1, WHOLE));
        add(self.block([128, 192], 8), 1, THROUGH_WORKSPACE);
        add(self.block([256, 128], 8), 1, Splitting { stream_k: true, ..WHOLE });
        if !swapped {
            add(KernelConfig { cluster: [2, 1, 1], ..self.block([256, 128], 8) }, 1, WHOLE);
            add(KernelConfig { cluster: [1, 2, 1], ..self.block([128, 192], 8) }, 1, WHOLE);
            add(self.block([192, 128], 12), 1, WHOLE);
        }
    }

    /// The tile's K: a row of 128 bytes, or a half or a quarter of that if it holds all of K. TMA is slow to fill with zeros.
    pub(in crate::planner) fn wgmma_depth(&self) -> u16 {
        let depths = [4, 2].map(|parts| self.depth() / parts);
        depths.into_iter().find(|&depth| self.problem.k <= depth.into()).unwrap_or(self.depth())
    }

    /// Whether `wgmma` can take tiles of this width from B.
    pub(in crate::planner) fn suits_width(&self, config: &KernelConfig) -> bool {
        let spec = self.spec(config);
        let step = match (spec.problem.major(Role::B), spec.problem.math.types[0]) {
            // An N-major tile is made of strips as wide as its swizzle, and 64 bytes are still two sectors.
            (Major::MN, _) => 32,
            (_, DType::I8) => 16,
            _ => 8 * config.cluster[0],
        };
        config.tile[1].is_multiple_of(step)
    }
}
