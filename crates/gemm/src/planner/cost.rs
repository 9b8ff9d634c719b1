//! Estimates how long a kernel takes, in SM cycles. The rates are an H100's; only their ratios matter.

use super::{DEPTH_BYTES, Planner};
use crate::{KernelConfig, Mainloop};

impl Planner<'_> {
    /// The M of an average matrix or group and the N, as the kernel of `config` sees them.
    fn extents(&self, config: &KernelConfig) -> [usize; 2] {
        let shape = self.shape;
        let rows = if shape.grouped { shape.m.div_ceil(shape.batch.max(1)) } else { shape.m };
        if config.swapped { [shape.n, rows] } else { [rows, shape.n] }
    }

    /// The tiles that the result is cut into, counting those that only fill up a cluster.
    pub(super) fn tiles(&self, config: &KernelConfig) -> f64 {
        let extents = self.extents(config);
        let along = |side: usize| {
            extents[side].div_ceil(config.tile[side].into()).next_multiple_of(config.cluster[side].into())
                as f64
        };
        (along(0) * along(1) * self.shape.batch as f64).max(1.0)
    }

    pub(super) fn cycles(&self, config: &KernelConfig) -> f64 {
        let shape = self.shape;
        let ([m, n], [k, batch]) =
            (self.extents(config).map(|x| x as f64), [shape.k, shape.batch].map(|x| x as f64));
        let ([tm, tn, depth], slices) = (config.tile.map(f64::from), config.slices() as f64);
        let blocks = self.tiles(config) * slices;
        let waves = (blocks / f64::from(self.facts.sm_count.max(1))).ceil();
        let element = shape.math.types[0].bytes() as f64;
        let scale = depth * element / DEPTH_BYTES as f64;
        let [cm, cn, ck] = config.cluster.map(f64::from);
        let tensor = tm * tn / if config.mainloop == Mainloop::Wgmma { 32.0 } else { 20.0 };
        let shared = tm + tn * tm / 64.0;
        let l2 = (tm.min(m) / cn + tn.min(n) / cm) * 128.0 / 50.0;
        let step =
            (20.0 + scale * overlapped([tensor, shared, l2])).max(1000.0 / f64::from(config.stages - 1));
        let steps = waves * (k / depth / slices).ceil() * step;
        let dram = ((m + n) * k * element + 2.0 * m * n) * batch / 1650.0;
        let is_shared = f64::from(config.stages) * (tm + tn) * depth * element < 113e3;
        let one = 300.0 + tm * tn / 20.0;
        let epilogues =
            if config.ping_pong || is_shared { one + 0.2 * one * (waves - 1.0) } else { waves * one };
        let traffic = 2.0 * m * n * batch * f64::from(config.splits) * 4.0 / 3600.0;
        let reduction =
            if config.splits > 1 { 2500.0 + traffic } else { 0.0 } + if ck > 1.0 { 1000.0 } else { 0.0 };
        2500.0 + overlapped([steps, dram]) + epilogues + reduction + if cm * cn > 1.0 { 400.0 } else { 0.0 }
    }
}

/// The time of things that happen at once.
fn overlapped<const N: usize>(times: [f64; N]) -> f64 {
    let longest = times.into_iter().fold(0.0, f64::max);
    longest + 0.1 * (times.into_iter().sum::<f64>() - longest)
}
