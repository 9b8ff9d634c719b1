//! Chooses a kernel for a problem. It is a pure function of the problem and the device's facts.

mod cost;
mod family;
mod menu;

use family::Member;

use crate::kernels::GemmSpec;
use crate::shape::Shape;
use crate::{Arch, DType, DeviceFacts, Epilogue, KernelConfig, Mainloop, Result, Role};

/// The most slices of K that go through the workspace: as many as a thread that adds them has in flight.
const MOST_SPLITS: usize = 32;
/// The fewest tiles of K that are worth a slice.
const SHORTEST_SLICE: usize = 4;

/// The best family of instructions for a problem.
pub(crate) fn mainloop(shape: &Shape, arch: Arch) -> Mainloop {
    let has_wgmma = arch == Arch::Sm90a && !matches!(shape.math.types[0], DType::F32 | DType::F64);
    // A tensor map cannot be empty.
    if has_wgmma && shape.m.min(shape.n).min(shape.k) > 0 { Mainloop::Wgmma } else { Mainloop::MmaSync }
}

/// One problem on one kind of device.
pub(crate) struct Planner<'a> {
    shape: &'a Shape,
    facts: &'a DeviceFacts,
    /// For the problem as it is, and for its transpose.
    specs: [GemmSpec; 2],
    /// For A and B: 0 if their rows start at cache lines, 1 if only at sectors, and else 2.
    straddling: [u8; 2],
}

impl<'a> Planner<'a> {
    /// The operands of `shape` have been repacked for `mainloop`.
    pub(crate) fn new(
        facts: &'a DeviceFacts,
        arch: Arch,
        mainloop: Mainloop,
        shape: &'a Shape,
        epilogue: &Epilogue,
    ) -> Result<Self> {
        let spec =
            |shape| GemmSpec::new(arch, KernelConfig::new(mainloop, [1; 3], 1, [1; 2]), shape, epilogue);
        let straddling = [Role::A, Role::B].map(|role| {
            let strides = shape.layout(role).map_or([0; 3], |layout| layout.strides);
            // A lone row has no pitch, but is to get the kernels of the many rows that it could have been.
            let pitch = if strides[0] == 0 { shape.k as i64 } else { strides[0].max(strides[1]) };
            let bytes = pitch * shape.math.types[0].bytes() as i64;
            u8::from(bytes % 128 != 0) + u8::from(bytes % 32 != 0)
        });
        Ok(Self { shape, facts, specs: [spec(shape)?, spec(&shape.swapped())?], straddling })
    }

    /// `None` if the device has too little shared memory for any kernel.
    pub(crate) fn choose(&self) -> Option<KernelConfig> {
        self.best(&self.menu(), self.rows()).map(|(_, config)| config)
    }

    /// The whole family, the kernel that the cost model likes best first.
    pub(crate) fn rank(&self) -> Vec<KernelConfig> {
        let mut ranked: Vec<_> =
            self.family().iter().filter_map(|member| self.weigh(member, self.rows())).collect();
        ranked.sort_by(|x, y| x.0.total_cmp(&y.0));
        ranked.dedup();
        ranked.into_iter().map(|(_, config)| config).collect()
    }

    fn best(&self, members: &[Member], rows: usize) -> Option<(Member, KernelConfig)> {
        let weighed = members.iter().filter_map(|member| Some((*member, self.weigh(member, rows)?)));
        weighed.min_by(|x, y| x.1.0.total_cmp(&y.1.0)).map(|(member, (_, config))| (member, config))
    }

    /// The member's time for a problem of `rows` rows, and its settings for that. `None` if it would split K
    /// where there is no need.
    fn weigh(&self, member: &Member, rows: usize) -> Option<(f64, KernelConfig)> {
        let mut config = member.config;
        let blocks = self.clusters(&config, rows).saturating_mul(config.cluster_blocks());
        if config.splits > 1 {
            let slice = usize::from(config.tile[2]) * usize::from(config.cluster[2]) * SHORTEST_SLICE;
            let to_fill = self.usable_sms(&config) / blocks.max(1);
            config.splits = to_fill.min(self.shape.k / slice).min(MOST_SPLITS) as u16;
            if config.splits < 2 {
                return None;
            }
        }
        config.band = 16;
        if config.mainloop == Mainloop::Wgmma {
            config.prefetch = 4;
        }
        Some((self.cycles(&Member { config, ..*member }, rows), config))
    }

    /// The rows of a matrix, or of an average group.
    fn rows(&self) -> usize {
        if self.shape.grouped { self.shape.m.div_ceil(self.shape.batch.max(1)) } else { self.shape.m }
    }

    fn spec(&self, config: &KernelConfig) -> &GemmSpec {
        &self.specs[usize::from(config.swapped)]
    }
}
