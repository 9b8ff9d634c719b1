//! Estimates how long a kernel takes, in SM cycles.

use super::Planner;
use super::family::{DEPTH_BYTES, Member};
use crate::{DType, KernelConfig, Mainloop, Role};

impl Planner<'_> {
    /// M and N, as the kernel of `config` sees them.
    fn extents(&self, config: &KernelConfig, rows: usize) -> [usize; 2] {
        if config.swapped { [self.shape.n, rows] } else { [rows, self.shape.n] }
    }

    /// The clusters side by side along M and N.
    fn grid(&self, config: &KernelConfig, rows: usize) -> [usize; 2] {
        let extents = self.extents(config, rows);
        [0, 1]
            .map(|side| extents[side].div_ceil(usize::from(config.tile[side] * config.cluster[side])).max(1))
    }

    /// The clusters that cover the result once.
    pub(super) fn clusters(&self, config: &KernelConfig, rows: usize) -> usize {
        self.grid(config, rows).into_iter().fold(self.shape.batch.max(1), usize::saturating_mul)
    }

    /// A cluster lies within one group of some 16 SMs, so clusters of four leave some over.
    pub(super) fn usable_sms(&self, config: &KernelConfig) -> usize {
        let sms = self.facts.sm_count as usize;
        if config.cluster_blocks() > 2 { sms * 10 / 11 } else { sms }.max(config.cluster_blocks())
    }

    pub(super) fn cycles(&self, member: &Member, rows: usize) -> f64 {
        let (config, shape) = (&member.config, self.shape);
        let spec = self.spec(config);
        let [m, n] = self.extents(config, rows).map(|x| x as f64);
        let (k, batch) = (shape.k as f64, shape.batch as f64);
        let [tm, tn, tk] = config.tile.map(f64::from);
        let [cm, cn, ck] = config.cluster.map(f64::from);
        let [gm, gn] = self.grid(config, rows).map(|x| x as f64);
        let (e, splits, share) =
            (shape.math.types[0].bytes() as f64, f64::from(config.splits), f64::from(member.per_sm));
        let out = spec.format(Role::D).dtype.bytes() as f64;
        let o = if config.splits > 1 { 4.0 } else { out };
        let (cs, usable) = (cm * cn * ck, self.usable_sms(config) as f64);
        let turns = gm * gn * batch.max(1.0) * splits;
        let waves = (turns / (usable * share / cs).floor()).ceil();
        let grid = (turns / waves).ceil() * cs;
        let co = (grid / usable).ceil();
        let (ra, rb) = (tm.min(m), tn.min(n));
        let oob = tm - ra + tn - rb;
        let mut st = self.straddling.map(usize::from);
        if config.swapped {
            st.reverse()
        }
        let rowb = tk * e / DEPTH_BYTES as f64;
        let solo = config.warps[0] == 4 || config.ping_pong;
        let promo = if !shape.math.promotes {
            1.0
        } else if solo {
            1.66
        } else {
            1.04
        };
        let (tens, smem) = match (config.mainloop, shape.math.types[0]) {
            (Mainloop::Wgmma, _) => (tm * tn / 32.0 * promo, 1.0 * (tm + tn * tm / 64.0)),
            (_, dtype) => (
                tm * tn
                    / match dtype {
                        DType::F32 => 3.2,
                        DType::F64 => 7.0,
                        _ => 20.0,
                    },
                tm * f64::from(config.warps[1] + 1) + tn * f64::from(config.warps[0] + 1),
            ),
        };
        let fetch = 1.7 * (ra * [1.0, 1.05, 1.22][st[0]] + rb * [1.0, 1.05, 1.22][st[1]]) + 6.4 * oob;
        let l2 = ra / cn * [1.0, 1.55, 2.2][st[0]] + rb / cm * [1.0, 1.55, 2.2][st[1]];
        let thr = co * rowb * (norm([tens, smem, fetch, l2 * grid.min(usable) * 0.015]) + 0.024 * l2);
        let step = norm([thr, 43.0 + 160.0 * rowb, 1072.0 / f64::from(config.stages - 1)]);
        let fine = config.tile[1] % 32 != 0 && !config.swapped;
        let heavy = if spec.epilogue.is_identity() { 1.0 } else { 2.0 };
        let one = if ck > 1.0 {
            1300.0 + tm * tn * 0.25
        } else {
            400.0
                + heavy
                    * tm
                    * tn
                    * 0.0626
                    * (o / 2.0).sqrt()
                    * if fine { 1.3 } else { 1.0 }
                    * if solo { 1.08 } else { 1.0 }
        };
        let per = (k / tk / splits / ck).ceil() * step;
        let turn = if ck > 1.0 {
            per + one + 2400.0
        } else if config.ping_pong || co > 1.0 {
            norm([per, one * co / 2.0]) + 0.3 * one
        } else if config.defers {
            norm([per, one]) + one * (1.0 - 0.55 / heavy)
        } else {
            per + one
        };
        let work = ((waves - 1.0) * turn + per) * if share > co && 2.0 * grid > usable { 1.3 } else { 1.0 };
        let outb = m * n * batch * out;
        let dram = (m + n) * k * e * batch * 0.00042 + outb * 0.0004 * (1.0 - 1.0 / waves);
        let tail = one + outb * 0.0003 / waves + if config.defers { 50.0 } else { 0.0 };
        let red =
            if splits > 1.0 { 2600.0 + 30.0 * splits + m * n * batch * splits * 4.0 * 0.0006 } else { 0.0 };
        2550.0 - if 2.0 * grid <= usable * share { 500.0 } else { 0.0 }
            + norm([work, dram])
            + 0.2 * work.min(dram)
            + tail
            + red
            + if cm * cn > 1.0 { 150.0 } else { 0.0 }
            + if config.ping_pong { 80.0 } else { 0.0 }
    }
}

/// The time of things that happen at once: a little more than the longest.
fn norm<const N: usize>(times: [f64; N]) -> f64 {
    times.into_iter().map(|time| time.powi(8)).sum::<f64>().sqrt().sqrt().sqrt()
}
