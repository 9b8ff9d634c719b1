//! Chooses a kernel for a problem. It is a pure function of the problem and the device's facts.

mod cost;
mod family;

use crate::kernels::{self, GemmSpec};
use crate::shape::Shape;
use crate::{Arch, DType, DeviceFacts, Epilogue, KernelConfig, Mainloop, Result};

/// The bytes of K in a tile: one row of the widest swizzle.
const DEPTH_BYTES: usize = 128;
/// The shared memory that the driver keeps for each block.
const RESERVED_BYTES: i64 = 1024;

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
}

impl<'a> Planner<'a> {
    /// `base` names the mainloop, for which the operands of `shape` have been repacked.
    pub(crate) fn new(
        facts: &'a DeviceFacts,
        arch: Arch,
        base: KernelConfig,
        shape: &'a Shape,
        epilogue: &Epilogue,
    ) -> Result<Self> {
        let specs = [
            GemmSpec::new(arch, base, shape, epilogue)?,
            GemmSpec::new(arch, base, &shape.swapped(), epilogue)?,
        ];
        Ok(Self { shape, facts, specs })
    }

    pub(crate) fn choose(&self) -> Option<KernelConfig> {
        self.rank().first().copied()
    }

    /// The kernels that suit the problem, the one that the cost model likes best first.
    pub(crate) fn rank(&self) -> Vec<KernelConfig> {
        let fitted = self.family().into_iter().flat_map(|config| self.fit(config));
        let mut ranked: Vec<_> = fitted.flatten().map(|config| (self.cycles(&config), config)).collect();
        ranked.sort_by(|x, y| x.0.total_cmp(&y.0));
        ranked.dedup();
        ranked.into_iter().map(|(_, config)| config).collect()
    }

    /// `stages` says how many blocks share an SM.
    fn fit(&self, config: KernelConfig) -> [Option<KernelConfig>; 2] {
        if !self.suits_width(&config) {
            return [None; 2];
        }
        let sharing = i64::from(config.stages);
        let fill = self.splits_to_fill(&config);
        [Some(1), (fill > 1).then_some(fill)].map(|splits| {
            let mut spec = GemmSpec {
                config: KernelConfig { splits: splits?, ..config },
                ..self.spec(config.swapped).clone()
            };
            let per_block = i64::from(self.facts.shared_bytes_per_block.min(spec.arch.max_shared_bytes()));
            let share = i64::from(self.facts.shared_bytes_per_sm) / sharing - RESERVED_BYTES;
            let room = per_block.min(share) - kernels::shared_bytes_besides_stages(&spec);
            let is_wgmma = config.mainloop == Mainloop::Wgmma;
            spec.config.stages = (room.max(0) / spec.stage_bytes()).min(if is_wgmma { 16 } else { 4 }) as u16;
            if is_wgmma {
                spec.config.prefetch = if sharing > 1 { spec.config.stages } else { 2 };
            }
            spec.config.band = 16;
            let most_registers = if is_wgmma { 208 } else { 128 };
            let fits = spec.config.stages >= 3 && spec.accumulator_registers() <= most_registers;
            (fits && kernels::check_config(&spec, self.shape).is_ok()).then_some(spec.config)
        })
    }

    /// The slices of K that give each SM a block, as long as each slice can fill a pipeline.
    fn splits_to_fill(&self, config: &KernelConfig) -> u16 {
        let shape = self.shape;
        let slice = usize::from(config.tile[2]) * usize::from(config.cluster[2]) * 4;
        let most = if shape.grouped || shape.is_empty() { 1 } else { shape.k / slice };
        let blocks = self.tiles(config) * f64::from(config.cluster[2]);
        ((f64::from(self.facts.sm_count) / blocks) as usize).min(most).clamp(1, 128) as u16
    }

    fn spec(&self, swapped: bool) -> &GemmSpec {
        &self.specs[usize::from(swapped)]
    }

    fn mainloop(&self) -> Mainloop {
        self.specs[0].config.mainloop
    }

    /// The elements of K in a tile.
    fn depth(&self) -> u16 {
        (DEPTH_BYTES / self.shape.math.types[0].bytes()) as u16
    }
}
