//! The kernels for quantised weights. A tile is tokens by outputs, and its warps lie along the outputs.

use cute_collective::mainloop::PanelFormat;

use super::{SPLIT, SPLIT_FAR, Splitting, THROUGH_WORKSPACE, WHOLE, Weigh};
use crate::planner::route::Route;
use crate::{KernelConfig, Mainloop};

const IN_CLUSTER: Splitting = Splitting { through_workspace: false, ..SPLIT };

/// Tokens, outputs, warps, the blocks that are to share an SM, and how K may be split.
type Block = (u16, u16, u16, u16, Splitting);

/// With few tokens the time goes into dequantising. Two panels for each warpgroup halve the other instructions, and several blocks
/// on an SM hide each other's latency.
const WGMMA: [Block; 16] = [
    (8, 64, 4, 8, IN_CLUSTER),
    (8, 128, 4, 4, SPLIT),
    (16, 64, 4, 6, IN_CLUSTER),
    (16, 128, 4, 4, SPLIT),
    (16, 128, 4, 2, WHOLE),
    (32, 64, 4, 4, IN_CLUSTER),
    (32, 128, 4, 3, SPLIT),
    (64, 64, 4, 2, IN_CLUSTER),
    (64, 128, 4, 2, IN_CLUSTER),
    (64, 128, 8, 2, SPLIT),
    (64, 256, 8, 1, WHOLE),
    (128, 64, 4, 1, IN_CLUSTER),
    (128, 128, 8, 1, SPLIT),
    (128, 256, 8, 1, THROUGH_WORKSPACE),
    (192, 128, 8, 1, WHOLE),
    (256, 128, 8, 1, WHOLE),
];

const MMA_SYNC: [Block; 9] = [
    (8, 64, 4, 3, SPLIT),
    (16, 64, 4, 3, SPLIT),
    (32, 64, 4, 2, SPLIT),
    (64, 64, 4, 2, SPLIT),
    (16, 128, 8, 1, SPLIT),
    (32, 128, 8, 1, SPLIT),
    (64, 128, 8, 1, SPLIT),
    (64, 256, 8, 1, THROUGH_WORKSPACE),
    (128, 128, 8, 1, THROUGH_WORKSPACE),
];

impl Route<'_> {
    pub(super) fn each_weight_only(&self, weigh: &mut impl Weigh) {
        self.weight_only_blocks()
            .for_each(|(config, per_sm, splitting)| self.each_split(config, per_sm, splitting, weigh));
    }

    /// For the tuner: the same blocks, with other numbers of stages and slices.
    pub(in crate::planner) fn each_further_weight_only(&self, weigh: &mut impl Weigh) {
        for (config, ..) in self.weight_only_blocks() {
            [1, 2, 4, 8].into_iter().for_each(|per_sm| self.each_split(config, per_sm, SPLIT_FAR, weigh));
        }
    }

    fn weight_only_blocks(&self) -> impl Iterator<Item = (KernelConfig, u16, Splitting)> {
        let mainloop = self.specs[0].config.mainloop;
        let blocks = if mainloop == Mainloop::Wgmma { &WGMMA[..] } else { &MMA_SYNC };
        // Each row that a thread gathers has an address of its own.
        let most_tokens = if mainloop == Mainloop::Wgmma && self.problem.gathers() { 64 } else { 256 };
        blocks.iter().filter_map(move |&(tokens, outputs, warps, per_sm, splitting)| {
            let config =
                KernelConfig::new(mainloop, [tokens, outputs, PanelFormat::DEPTH as u16], 8, [1, warps]);
            (tokens <= most_tokens && !self.is_oversized(&config, [8, 64]))
                .then_some((config, per_sm, splitting))
        })
    }
}
