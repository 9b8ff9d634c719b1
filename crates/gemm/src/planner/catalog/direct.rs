//! The kernels without stages.

use cute_rs::value::Major;

use super::{SPLIT_FAR, WHOLE, Weigh};
use crate::planner::route::Route;
use crate::validate::VECTOR_BYTES;
use crate::{DType, KernelConfig, Mainloop, Role};

impl Route<'_> {
    pub(super) fn each_direct(&self, weigh: &mut impl Weigh) {
        // The tile, the rows of 64 bytes in its K, the warps along M, N and K, and how it may be split.
        let blocks = [
            ([16, 8], 1, [1, 1, 1], WHOLE),
            ([16, 16], 1, [1, 1, 4], WHOLE),
            ([16, 8], 4, [1, 1, 8], SPLIT_FAR),
            ([16, 16], 2, [1, 1, 8], SPLIT_FAR),
            ([32, 16], 2, [1, 1, 4], WHOLE),
            ([64, 8], 1, [1, 1, 8], SPLIT_FAR),
            ([64, 8], 2, [4, 1, 1], WHOLE),
            ([32, 32], 1, [2, 2, 1], WHOLE),
            ([64, 64], 1, [2, 2, 1], WHOLE),
        ];
        let (dtype, promotes) = (self.problem.math.types[0], self.problem.math.promotes);
        for swapped in [false, true] {
            for ([m, n], rows, warps, splitting) in
                blocks.into_iter().filter(|([m, n], ..)| m != n || !swapped)
            {
                // A lane that multiplies by itself holds all of the tile's K, and not a quarter.
                let depth = if promotes {
                    self.depth()
                } else {
                    self.depth() * rows / if dtype == DType::F32 { 4 } else { 2 }
                };
                let config = without_stages(Mainloop::Direct, [m, n, depth], warps, swapped);
                if !self.is_oversized(&config, [16, 8]) {
                    self.each_split(self.with_fewer_loads(config), 1, splitting, weigh);
                }
            }
        }
    }

    pub(super) fn each_gemv(&self, weigh: &mut impl Weigh) {
        let vector = (VECTOR_BYTES as usize / self.problem.math.types[0].bytes()) as u16;
        for swapped in [false, true] {
            let plain = without_stages(Mainloop::Gemv, [1; 3], [1; 3], swapped);
            let [rows, columns] = self.extents(&plain);
            // Tensor cores are faster from a few columns on, and the narrower the type the sooner.
            let widths = [1, 4, 8].into_iter().take(if vector > 4 { 2 } else { 3 });
            let Some(n) = widths.into_iter().find(|&n| usize::from(n) >= columns).filter(|_| rows >= columns)
            else {
                continue;
            };
            // The tile's M and K, the warps along M and K, and how it may be split.
            let blocks: &[_] = match self.spec(&plain).problem.major(Role::A) {
                Major::K => &[
                    (1, 128 * vector, [1, 8], SPLIT_FAR),
                    (4, 32 * vector, [1, 1], WHOLE),
                    (4, 64 * vector, [1, 4], WHOLE),
                    (4, 32 * vector, [1, 8], SPLIT_FAR),
                    (8, 32 * vector, [1, 8], SPLIT_FAR),
                    (64, 8 * vector, [4, 1], WHOLE),
                    (128, 2 * vector, [4, 1], WHOLE),
                ],
                Major::MN => &[
                    (8, 64, [1, 8], SPLIT_FAR),
                    (4 * vector, 64, [1, 8], SPLIT_FAR),
                    (4 * vector, 64, [1, 12], WHOLE),
                    (2 * vector, 128, [1, 8], WHOLE),
                    (8 * vector, 32, [1, 8], SPLIT_FAR),
                    (32 * vector, 8, [1, 8], SPLIT_FAR),
                    (32, 8, [1, 4], WHOLE),
                    (128 * vector, 8, [4, 1], WHOLE),
                ],
            };
            for &(m, k, [down, along_k], splitting) in blocks {
                let config = without_stages(Mainloop::Gemv, [m, n, k], [down, 1, along_k], swapped);
                if !self.is_oversized(&config, [8, 8]) {
                    self.each_split(self.with_fewer_loads(config), 1, splitting, weigh);
                }
            }
        }
    }

    /// `config`, with half the K if its operands are loaded by elements and would take too many registers.
    fn with_fewer_loads(&self, config: KernelConfig) -> KernelConfig {
        const MOST_LOADS: i64 = 64;
        let spec = crate::kernels::GemmSpec { config, ..self.spec(&config).clone() };
        let loads: i64 = spec.loads().iter().map(|loads| loads.instructions).sum();
        let least = if spec.uses_tensor_cores() {
            self.depth() / if self.problem.math.promotes { 1 } else { 4 }
        } else {
            4
        };
        let [m, n, k] = config.tile;
        if loads > MOST_LOADS && k > least {
            self.with_fewer_loads(KernelConfig { tile: [m, n, k / 2], ..config })
        } else {
            config
        }
    }
}

fn without_stages(
    mainloop: Mainloop,
    tile: [u16; 3],
    [down, across, along_k]: [u16; 3],
    swapped: bool,
) -> KernelConfig {
    KernelConfig { warps_along_k: along_k, swapped, ..KernelConfig::new(mainloop, tile, 1, [down, across]) }
}
