//! Estimates how long a kernel takes, in SM cycles.
//!
//! Blocks work through their tiles in waves, one step of K at a time, while DRAM delivers the operands. Launching
//! comes before that, and the last epilogue and any adding of slices after it.

use super::Planner;
use super::family::{DEPTH_BYTES, Member};
use super::rates::*;
use crate::{DType, KernelConfig, Mainloop, Role};

/// The results that the rates of an epilogue are for.
const RESULT_BYTES: f64 = 2.0;

/// One kernel on a problem of some number of rows.
pub(super) struct Schedule<'a> {
    planner: &'a Planner<'a>,
    config: KernelConfig,
    per_sm: f64,
    /// M and N, and the tile's M, N and K, as the kernel sees them.
    extents: [f64; 2],
    tile: [f64; 3],
    waves: f64,
    /// The blocks of a wave, and the SMs that they can be placed on.
    blocks: f64,
    sms: f64,
}

impl<'a> Schedule<'a> {
    pub(super) fn new(planner: &'a Planner<'a>, Member { config, per_sm }: Member, rows: usize) -> Self {
        let (sms, in_cluster) = (planner.usable_sms(&config), config.cluster_blocks());
        let turns = planner.clusters(&config, rows) as f64 * f64::from(config.splits);
        let waves = (turns / (sms * usize::from(per_sm) / in_cluster) as f64).ceil();
        Self {
            planner,
            config,
            per_sm: per_sm.into(),
            extents: planner.extents(&config, rows).map(|extent| extent as f64),
            tile: config.tile.map(f64::from),
            waves,
            blocks: (turns / waves).ceil() * in_cluster as f64,
            sms: sms as f64,
        }
    }

    pub(super) fn cycles(&self) -> f64 {
        let (computing, reading) = (self.computing(), self.reading());
        let bulk = at_once([computing, reading]) + EXPOSED_SHARE * computing.min(reading);
        let last_epilogue = self.stores() + self.fusion() + self.result_bytes() / self.waves * LAST_BYTE;
        self.launch() + bulk + last_epilogue + self.workspace_sum()
    }

    /// The tiles of K to ask into L2 before the kernel before has ended.
    ///
    /// DRAM idles for about a microsecond between two kernels, and for twice that if slices are added in between.
    /// Asking for more only delays the first loads, and a kernel that is not bound by DRAM needs just those.
    pub(super) fn prefetch(&self) -> u16 {
        const IDLE_BYTES: f64 = 4e6;
        let bytes_in_step = self.operand_bytes() / self.steps().max(1.0) / self.waves;
        let idle_bytes =
            IDLE_BYTES / self.slowness_of_dram() * if self.config.splits > 1 { 2.0 } else { 1.0 };
        let is_worth_it = self.operand_bytes() < idle_bytes
            || self.config.splits > 1
            || 2.0 * self.reading() > self.computing();
        if is_worth_it { (idle_bytes / bytes_in_step).round().clamp(2.0, 16.0) as u16 } else { 2 }
    }

    fn launch(&self) -> f64 {
        let [cluster_m, cluster_n, _] = self.config.cluster;
        LAUNCH - cost_if(self.leaves_room(), OVERLAPPED_LAUNCH)
            + cost_if(cluster_m * cluster_n > 1, MULTICAST)
            + cost_if(self.config.ping_pong, PING_PONG)
    }

    fn leaves_room(&self) -> bool {
        2.0 * self.blocks <= f64::from(self.planner.facts.sm_count) * self.per_sm
    }

    /// The blocks on the busiest SM.
    fn sharing(&self) -> f64 {
        (self.blocks / self.sms).ceil()
    }

    fn is_alone_on_its_tile(&self) -> bool {
        self.config.ping_pong || self.config.warps == [4, 1]
    }

    fn steps(&self) -> f64 {
        ((self.planner.shape.k as f64 / self.tile[2]).ceil() / self.config.slices() as f64).ceil()
    }

    /// The rows of 128 bytes that a step advances by.
    fn depth(&self) -> f64 {
        self.tile[2] * self.planner.shape.math.types[0].bytes() as f64 / DEPTH_BYTES as f64
    }

    /// From a block's first MMA to its last.
    fn computing(&self) -> f64 {
        let (mainloop, stores, fusion) = (self.steps() * self.step(), self.stores(), self.fusion());
        let turn = if self.config.cluster[2] > 1 {
            mainloop + stores + fusion + RELAUNCH
        } else if self.config.ping_pong || self.sharing() > 1.0 {
            at_once([mainloop, (stores + fusion) * self.sharing() / 2.0])
                + EXPOSED_BESIDE_MMAS * (stores + fusion)
        } else if self.config.defers {
            at_once([mainloop, stores]) + EXPOSED_IF_DEFERRED * stores + fusion
        } else {
            mainloop + stores + fusion
        };
        let is_crowded =
            self.per_sm > self.sharing() && 2.0 * self.blocks > f64::from(self.planner.facts.sm_count);
        let crowding = if self.config.cluster_blocks() > 1 { CLUSTER_CROWDING } else { CROWDING };
        ((self.waves - 1.0) * turn + mainloop) * (1.0 + cost_if(is_crowded, crowding))
    }

    /// One step of K, in each of the blocks of an SM.
    fn step(&self) -> f64 {
        let (mut fetching, mut from_l2) = (0.0, 0.0);
        for side in 0..2 {
            let straddling = usize::from(self.planner.straddling[side ^ usize::from(self.config.swapped)]);
            let rows = self.tile[side].min(self.extents[side]);
            let absent = cost_if(self.config.mainloop == Mainloop::Wgmma, self.tile[side] - rows);
            fetching += rows * FETCHED_ROW[straddling] + absent * ABSENT_ROW;
            from_l2 += rows / f64::from(self.config.cluster[1 - side]) * L2_ROW[straddling];
        }
        let [multiplying, loading] = self.multiplying_and_loading();
        let throughput =
            self.sharing() * self.depth() * (at_once([multiplying, loading, fetching]) + from_l2);
        at_once([throughput, STEP + STEP_ROW * self.depth(), LATENCY / f64::from(self.config.stages - 1)])
    }

    /// What a row of K costs the arithmetic units, and shared memory.
    fn multiplying_and_loading(&self) -> [f64; 2] {
        let ([m, n, _], math) = (self.tile, self.planner.shape.math);
        if self.config.mainloop == Mainloop::Wgmma {
            let promotion = if self.is_alone_on_its_tile() { LONE_PROMOTION } else { PROMOTION };
            // Each 64 rows read their own A and all of B.
            return [
                m * n / WGMMA_ELEMENTS * (1.0 + cost_if(math.promotes, promotion)),
                SHARED_ROW * (m + n * m / 64.0),
            ];
        }
        let [warps_m, warps_n] = self.config.warps.map(f64::from);
        let loading = SHARED_ROW * (m * (warps_n + 1.0) + n * (warps_m + 1.0));
        let elements = match math.types[0] {
            DType::F32 => F32_ELEMENTS,
            DType::F64 => F64_ELEMENTS,
            _ => MMA_SYNC_ELEMENTS,
        };
        [m * n / elements + EXPOSED_LOADS * loading, loading]
    }

    /// Reading A and B once, and writing all but the last wave's results.
    fn reading(&self) -> f64 {
        let idle_share = 1.0 - self.blocks.min(self.sms) / f64::from(self.planner.facts.sm_count);
        let bulk = self.depth() * self.tile[0].max(self.tile[1]) / 256.0;
        let waste = self.rereading() + IDLE_SMS * idle_share + BULKY_LOADS * bulk;
        let writing = self.result_bytes() * (1.0 - 1.0 / self.waves) * WRITTEN_BYTE;
        (self.operand_bytes() * READ_BYTE * (1.0 + waste) + writing) * self.slowness_of_dram()
    }

    /// The blocks that read the same rows of the larger operand had best be neighbours in the grid.
    fn rereading(&self) -> f64 {
        let (smaller, [cluster_m, cluster_n, cluster_k]) =
            (usize::from(self.extents[1] <= self.extents[0]), self.config.cluster);
        let readers =
            (self.extents[smaller] / self.tile[smaller]).ceil() / f64::from(self.config.cluster[smaller]);
        let are_near = match smaller {
            0 => cluster_n * cluster_k == 1,
            _ => cluster_n > 1 || self.config.band == 1 && cluster_m * cluster_k == 1,
        };
        cost_if(readers > 1.0, if are_near { NEAR_READERS } else { FAR_READERS })
    }

    fn slowness_of_dram(&self) -> f64 {
        FITTED_BANDWIDTH / self.planner.facts.memory_bytes_per_second.max(1) as f64
    }

    fn operand_bytes(&self) -> f64 {
        let shape = self.planner.shape;
        (self.extents[0] + self.extents[1])
            * shape.k as f64
            * shape.batch as f64
            * shape.math.types[0].bytes() as f64
    }

    fn results(&self) -> f64 {
        self.extents[0] * self.extents[1] * self.planner.shape.batch as f64
    }

    fn result_type(&self) -> DType {
        self.planner.spec(&self.config).format(Role::D).dtype
    }

    fn result_bytes(&self) -> f64 {
        self.results() * self.result_type().bytes() as f64
    }

    /// Getting one tile's sums on their way to memory.
    fn stores(&self) -> f64 {
        let (config, elements) = (&self.config, self.tile[0] * self.tile[1]);
        if config.cluster[2] > 1 {
            return CLUSTER_SUM
                + cost_if(config.cluster[2] > 2, LARGER_CLUSTER_SUM)
                + elements * CLUSTER_SUM_ELEMENT;
        }
        let dtype = if config.splits > 1 { self.planner.shape.math.types[2] } else { self.result_type() };
        let is_narrow = !config.swapped && usize::from(config.tile[1]) * dtype.bytes() % 64 != 0;
        let slowness = (1.0 + cost_if(is_narrow, NARROW_STORES))
            * (1.0 + cost_if(self.is_alone_on_its_tile(), LONE_STORES));
        EPILOGUE + elements * STORED_ELEMENT * (dtype.bytes() as f64 / RESULT_BYTES).sqrt() * slowness
    }

    /// Running the fused epilogue on one tile.
    fn fusion(&self) -> f64 {
        let elements =
            cost_if(self.config.splits == 1, self.tile[0] * self.tile[1] / f64::from(self.config.cluster[2]));
        elements * self.planner.fused_instructions * FUSED_INSTRUCTION
    }

    fn workspace_sum(&self) -> f64 {
        let bytes =
            self.results() * f64::from(self.config.splits) * self.planner.shape.math.types[2].bytes() as f64;
        cost_if(self.config.splits > 1, WORKSPACE_SUM + bytes * WORKSPACE_BYTE)
    }
}

fn cost_if(applies: bool, cost: f64) -> f64 {
    if applies { cost } else { 0.0 }
}

/// The time of things that happen at once: the longest, and a little more if another is nearly as long.
fn at_once<const N: usize>(times: [f64; N]) -> f64 {
    times.into_iter().map(|time| time.powi(8)).sum::<f64>().sqrt().sqrt().sqrt()
}
