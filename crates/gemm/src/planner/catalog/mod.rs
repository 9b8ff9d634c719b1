//! The kernels that the planner chooses among.
//!
//! A kernel takes a tenth of a second to compile, and a server sees thousands of shapes. So the list depends on the operands'
//! types and layouts, and extents only rule entries out: nearby M, N and K get the same kernels.

mod direct;
mod mma;
mod weight_only;
mod wgmma;

use cute_rs::value::Major;

use super::registers::is_scattered;
use super::route::Route;
use crate::{Arch, KernelConfig, Mainloop, Role};

/// Takes a template of [`Route::settle`], and the blocks that are to share an SM.
pub(super) trait Weigh: FnMut(KernelConfig, u16) {}

impl<F: FnMut(KernelConfig, u16)> Weigh for F {}

/// The ways in which a block's tile may be split along K.
#[derive(Clone, Copy)]
struct Splitting {
    /// The sizes of its clusters along K.
    clusters: &'static [u16],
    through_workspace: bool,
    stream_k: bool,
    /// Another kernel is better for whole tiles.
    only_split: bool,
}

const WHOLE: Splitting =
    Splitting { clusters: &[], through_workspace: false, stream_k: false, only_split: false };
const THROUGH_WORKSPACE: Splitting = Splitting { through_workspace: true, ..WHOLE };
/// For tiles whose K can be long while they are few.
const SPLIT: Splitting = Splitting { clusters: &[2, 4], ..THROUGH_WORKSPACE };
const SPLIT_OR_STREAM: Splitting = Splitting { clusters: &[2], stream_k: true, ..THROUGH_WORKSPACE };
/// For tiles so small that any number of slices is cheap to add.
const SPLIT_FAR: Splitting = Splitting { clusters: &[2, 4, 8], ..THROUGH_WORKSPACE };

impl Route<'_> {
    pub(super) fn each_in_catalog(&self, weigh: &mut impl Weigh) {
        match self.specs[0].config.mainloop {
            _ if self.problem.weights.is_some() => self.each_weight_only(weigh),
            Mainloop::MmaSync => self.each_mma(weigh),
            Mainloop::Wgmma => self.each_usual_wgmma(weigh),
            Mainloop::TmaMma => self.each_tma_mma(weigh),
            Mainloop::Tcgen05 => {
                let mut with_splits =
                    |config, per_sm| self.each_split(config, per_sm, THROUGH_WORKSPACE, weigh);
                self.each_tcgen05([8, 16, 32, 64, 96, 128, 192, 256], &mut with_splits);
            }
            Mainloop::Direct => self.each_direct(weigh),
            Mainloop::Gemv => self.each_gemv(weigh),
        }
    }

    fn each_split(&self, config: KernelConfig, per_sm: u16, splitting: Splitting, weigh: &mut impl Weigh) {
        if !splitting.only_split {
            weigh(config, per_sm);
        }
        let config = KernelConfig { defers: false, ..config };
        let clusters = if self.planner.arch >= Arch::Sm90a { splitting.clusters } else { &[] };
        clusters.iter().for_each(|&blocks| weigh(KernelConfig { cluster: [1, 1, blocks], ..config }, per_sm));
        if splitting.through_workspace || self.problem.may_overflow() && config.room.is_none() {
            weigh(KernelConfig { splits: 2, ..config }, per_sm);
        }
        if let [.., 8] = clusters {
            weigh(KernelConfig { cluster: [1, 1, 8], splits: 2, ..config }, per_sm);
        }
        if splitting.stream_k {
            weigh(KernelConfig { stream_k: Some(1), ..config }, per_sm);
        }
    }

    /// Whether a side of the tile is more than twice what the problem needs, although `least` would be possible.
    fn is_oversized(&self, config: &KernelConfig, least: [u16; 2]) -> bool {
        let extents = self.extents(config);
        (0..2).any(|side| {
            config.tile[side] > least[side] && usize::from(config.tile[side]) >= 4 * extents[side].max(1)
        })
    }

    fn each_tma_mma(&self, weigh: &mut impl Weigh) {
        let blocks = [
            ([128, 256], [2, 4]),
            ([128, 128], [2, 4]),
            ([64, 128], [2, 2]),
            ([64, 64], [2, 2]),
            ([32, 64], [2, 2]),
        ];
        for ([m, n], warps) in blocks {
            // The largest tiles have three stages in sm_120a's shared memory only if they are shallow.
            let depth = self.depth() / if m + n > 256 && self.planner.arch == Arch::Sm120a { 2 } else { 1 };
            let splitting = Splitting { stream_k: [m, n] == [128, 128], ..THROUGH_WORKSPACE };
            self.each_split(
                KernelConfig::new(Mainloop::TmaMma, [m, n, depth], 8, warps),
                1,
                splitting,
                weigh,
            );
        }
    }

    pub(super) fn each_tcgen05(&self, widths: impl IntoIterator<Item = u16> + Clone, weigh: &mut impl Weigh) {
        for (swapped, blocks) in [(false, 1), (false, 2), (true, 1), (true, 2)] {
            for n in widths.clone().into_iter().filter(|&n| n % 16 == 0 || swapped && n == 8) {
                let plain = KernelConfig::new(Mainloop::Tcgen05, [128, n, self.depth()], 16, [4, 1]);
                let config = KernelConfig { cluster: [blocks, 1, 1], swapped, ..plain };
                let spec = self.spec(&config);
                let has_registers = n <= 128 || !is_scattered(spec);
                if has_registers && (spec.problem.major(Role::B) == Major::K || n % (32 * blocks) == 0) {
                    weigh(config, 1);
                }
            }
        }
    }
}
