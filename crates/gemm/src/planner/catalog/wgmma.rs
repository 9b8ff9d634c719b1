//! Hopper's kernels.

use cute_rs::value::Major;

use super::{SPLIT, SPLIT_OR_STREAM, Splitting, THROUGH_WORKSPACE, WHOLE, Weigh};
use crate::planner::registers::has_lean_epilogue;
use crate::planner::route::{DEPTH_BYTES, Route};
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
            if self.has_slow_loads() {
                self.each_multicast_block(swapped, add);
            }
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
            // Groups along K have large results, and are slower in such small tiles.
            if !self.problem.grouped_along_k {
                add(shallow, 4, WHOLE);
            }
        }
        add(self.block([64, 48], 4), 1, WHOLE);
        add(self.block([64, 96], 4), 1, SPLIT);
        if !swapped {
            add(self.block([64, 128], 4), 1, THROUGH_WORKSPACE);
            add(KernelConfig { ping_pong: true, ..self.block([64, 128], 8) }, 1, WHOLE);
        }
        // The others have a kernel with room for such widths.
        if promotes || !self.may_swap() {
            [192, 224].into_iter().for_each(|n| add(self.block([64, n], 4), 1, WHOLE));
        }
    }

    /// Whether TMA asks L2 for parts of cache lines. L2 then sets the pace, above all for an operand that every block reads.
    fn has_slow_loads(&self) -> bool {
        let problem = &self.problem;
        let is_short = |role, extent: usize| {
            self.specs[0].problem.major(role) == Major::MN
                && extent * problem.math.types[0].bytes() < DEPTH_BYTES
        };
        !problem.grouped
            && (self.straddling != [0; 2] || is_short(Role::A, problem.m) || is_short(Role::B, problem.n))
    }

    /// Clusters whose blocks share such loads.
    fn each_multicast_block(&self, swapped: bool, add: &mut Add<'_>) {
        let [rows, columns] = self.extents(&KernelConfig { swapped, ..self.block([1, 1], 4) });
        let mut add = |tile: [u16; 2], [down, across]: [u16; 2], splitting| {
            add(KernelConfig { cluster: [down, across, 1], ..self.block(tile, tile[0] / 16) }, 1, splitting);
        };
        let covering = |widths: &[u16], tiles: usize| {
            widths.iter().copied().find(|&n| tiles * usize::from(n) >= columns)
        };
        // One tile holds all of B.
        for (m, widths) in
            [(64, &[32, 64, 96, 128, 160][..]), (128, &[32, 64, 96, 112, 128, 160]), (192, &[64])]
        {
            if let Some(n) = covering(widths, 1).filter(|_| rows >= 16 * usize::from(m)) {
                add([m, n], [2, 1], THROUGH_WORKSPACE);
                add([m, n], [4, 1], WHOLE);
            }
        }
        // Two hold it, and share A. Swapped, each width is one more kernel for a weight.
        if let Some(n) = covering(if swapped { &[80] } else { &[80, 96, 112] }, 2).filter(|_| columns > 128) {
            add([128, n], [1, 2], THROUGH_WORKSPACE);
        }
        if rows <= 64 && columns >= 16 * 96 {
            add([64, 96], [1, 4], WHOLE);
        }
        if rows > 128 && columns > 128 {
            add([128, 144], [2, 1], THROUGH_WORKSPACE);
            add([128, 160], [2, 1], WHOLE);
            add([128, 192], [2, 1], Splitting { through_workspace: !swapped, ..WHOLE });
            add([192, 112], [1, 2], WHOLE);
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
            add(KernelConfig { ping_pong: true, ..self.block([128, 128], 8) }, 1, WHOLE);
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
