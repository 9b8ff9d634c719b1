//! The many further kernels that the tuner weighs: every width of every block of `wgmma` and `tcgen05`.

use super::catalog::Weigh;
use super::route::Route;
use crate::{KernelConfig, Mainloop};

/// The rows and warps of the `wgmma` blocks, and whether they play ping-pong.
const WGMMA_BLOCKS: [(u16, u16, bool); 6] =
    [(64, 4, false), (128, 8, false), (192, 12, false), (256, 8, false), (64, 8, true), (128, 8, true)];

impl Route<'_> {
    pub(super) fn each_in_family(&self, weigh: &mut impl Weigh) {
        let mut with_splits = |config, per_sm| {
            [1, 2].into_iter().for_each(|splits| weigh(KernelConfig { splits, ..config }, per_sm))
        };
        match self.specs[0].config.mainloop {
            _ if self.problem.weights.is_some() => self.each_further_weight_only(weigh),
            Mainloop::Wgmma => self.each_wgmma(&mut with_splits),
            Mainloop::Tcgen05 => self.each_tcgen05((8..=256).step_by(8), &mut with_splits),
            _ => {}
        }
    }

    fn each_wgmma(&self, weigh: &mut impl Weigh) {
        let depth = self.wgmma_depth();
        for swapped in [false, true] {
            for (m, warps, ping_pong) in WGMMA_BLOCKS {
                let narrowest = if ping_pong { 96 } else { 0 };
                // Unless the kernel is swapped, N runs along D's rows, where stores of 16 bytes would be slow.
                let is_of_use = |&n: &u16| n >= narrowest && (n % 16 == 0 || swapped && (n == 8 || n > 96));
                for n in (8..=256).step_by(8).filter(is_of_use) {
                    let plain = KernelConfig::new(Mainloop::Wgmma, [m, n, depth], 16, [warps, 1]);
                    let plain = KernelConfig { ping_pong, swapped, ..plain };
                    self.each_schedule(plain, weigh);
                    if m + n <= 128 && self.problem.k > usize::from(depth) {
                        self.each_schedule(KernelConfig { tile: [m, n, 2 * depth], ..plain }, weigh);
                    }
                }
            }
        }
    }

    fn each_schedule(&self, plain: KernelConfig, weigh: &mut impl Weigh) {
        let [m, n, _] = plain.tile;
        let multicast: &[_] = if m + n >= 192 { &[[2, 1, 1], [1, 2, 1]] } else { &[] };
        let along_k: &[_] = if m <= 128 && m * n <= 128 * 128 { &[[1, 1, 2], [1, 1, 4]] } else { &[] };
        let configs =
            [[1; 3]].iter().chain(multicast).chain(along_k).map(|&cluster| KernelConfig { cluster, ..plain });
        for config in configs.filter(|config| self.suits_width(config)) {
            [false, true].into_iter().for_each(|defers| weigh(KernelConfig { defers, ..config }, 1));
            weigh(KernelConfig { stream_k: Some(1), ..config }, 1);
            // With one warpgroup, registers leave room for more blocks.
            let several =
                [(2, 192), (4, 128)].into_iter().filter(|&(_, most)| plain.warps[0] == 4 && m + n <= most);
            several.for_each(|(per_sm, _)| weigh(config, per_sm));
        }
    }
}
