//! One mainloop's view of a problem, and the settings that follow from the problem's extents.

use cute_collective::scheduler::ProblemShape;
use cute_ptx::WARP;
use cute_rs::value::Major;

use super::inputs::Planner;
use super::registers::{has_registers, registers};
use super::trim::may_gain_from_trimming;
use crate::kernels::{GemmSpec, REGISTER_FILE, for_deferred_stores, tiling, widths};
use crate::validate::ValidProblem;
use crate::{KernelConfig, Mainloop, Result, Role};

/// The bytes of K in a tile: one row of the widest swizzle.
pub(super) const DEPTH_BYTES: usize = 128;
/// The most slices of K that go through the workspace: four rounds of what a thread that adds them has in flight.
const MOST_SPLITS: usize = 128;
/// The fewest K tiles that are worth a slice in a pipeline.
const SHORTEST_SLICE: usize = 4;
/// What one more wave costs besides its MMAs, in columns of a tile.
const TILE_OVERHEAD: u16 = 16;
/// The shared memory that the driver keeps for each block.
const RESERVED_BYTES: i64 = 1024;

/// A mainloop, and the problem as it is once its operands have been repacked for that.
pub(super) struct Route<'a> {
    pub(super) planner: &'a Planner<'a>,
    pub(super) problem: ValidProblem,
    /// For the problem as it is, and for its transpose.
    pub(super) specs: [GemmSpec; 2],
    pub(super) repacked_bytes: f32,
    /// For A and B: 0 if their rows start at cache lines, 1 if only at sectors, and else 2.
    pub(super) straddling: [u8; 2],
}

impl<'a> Route<'a> {
    /// The route of all kernels that read their operands as `config` does.
    pub(super) fn new(planner: &'a Planner<'a>, config: KernelConfig) -> Result<Self> {
        let mut problem = planner.problem.clone();
        let element = problem.math.types[0].bytes();
        let bytes_of = |extents: [usize; 3]| {
            extents.iter().map(|&extent| extent as f32).product::<f32>() * element as f32
        };
        let repacked_bytes =
            problem.repack_for(&config).iter().map(|(_, source)| bytes_of(source.extents)).sum();
        let straddling = [Role::A, Role::B].map(|role| {
            let [down, across, _] =
                problem.layout(role).map_or([0; 3], |layout| layout.strides.map(i64::unsigned_abs));
            // Short rows that follow each other share their lines.
            let pitch =
                Some(down.max(across) * element as u64).filter(|&pitch| down.min(across) > 0 && pitch > 128);
            pitch.map_or(0, |pitch| u8::from(pitch % 128 != 0) + u8::from(pitch % 32 != 0))
        });
        let spec = |problem| GemmSpec::new(planner.arch, config, problem, &planner.epilogue);
        let specs = [spec(&problem)?, spec(&problem.swapped())?];
        if problem.grouped_along_k {
            // Each matrix counts with the average K.
            problem.k = problem.k.div_ceil(problem.batch.max(1));
        }
        Ok(Self { planner, specs, problem, repacked_bytes, straddling })
    }

    pub(super) fn spec(&self, config: &KernelConfig) -> &GemmSpec {
        &self.specs[usize::from(config.swapped)]
    }

    /// Whether a kernel can compute the transposed product.
    pub(super) fn may_swap(&self) -> bool {
        !self.problem.grouped && !self.problem.needs_special_loads() && !self.specs[0].problem.pairs_columns
    }

    /// The elements of K in a row of 128 bytes.
    pub(super) fn depth(&self) -> u16 {
        (DEPTH_BYTES / self.problem.math.types[0].bytes()) as u16
    }

    /// M and N, as the kernel of `config` sees them. Groups count with their average rows.
    pub(super) fn extents(&self, config: &KernelConfig) -> [usize; 2] {
        let ValidProblem { m, n, batch, grouped, .. } = self.problem;
        let rows = if grouped { m.div_ceil(batch.max(1)) } else { m };
        if config.swapped { [n, rows] } else { [rows, n] }
    }

    /// The clusters that cover the result once.
    pub(super) fn clusters(&self, config: &KernelConfig) -> usize {
        let (problem, [m, n]) = (self.problem.extents(), self.extents(config).map(|extent| extent as i64));
        let shape = if self.problem.grouped && problem.batch > 1 {
            // A group leaves half of its last cluster's rows empty, on average.
            let rows = i64::from(config.tile[0] * config.cluster[0]);
            ProblemShape { m: (m + rows / 2).max(rows).saturating_mul(problem.batch), n, batch: 1, ..problem }
        } else {
            ProblemShape { m, n, ..problem }
        };
        tiling(config).grid(&shape).work_units().max(1) as usize
    }

    /// A cluster lies within one group of some 16 SMs, so clusters of four leave some over.
    pub(super) fn usable_sms(&self, config: &KernelConfig) -> usize {
        let sms = self.planner.facts.sm_count as usize;
        if config.cluster_blocks() > 2 { sms * 10 / 11 } else { sms }.max(config.cluster_blocks())
    }

    /// How many blocks of `spec` fit on an SM, by an estimate of their registers.
    pub(super) fn blocks_per_sm(&self, spec: &GemmSpec) -> usize {
        const MOST: i64 = 32;
        let facts = self.planner.facts;
        let (threads, bytes) = match spec.config.mainloop {
            Mainloop::Direct | Mainloop::Gemv => (spec.block_split_k().threads, spec.block_split_k().bytes()),
            Mainloop::MmaSync => {
                let stages = spec.stage_bytes() * i64::from(spec.config.stages);
                (
                    spec.multiplying_threads(),
                    spec.epilogue_in_shared().map_or(stages, |sum| sum.bytes_over(stages)),
                )
            }
            Mainloop::Wgmma
                if spec.mma_threads() == 4 * WARP
                    || self.problem.weights.is_some() && spec.accumulator_registers() <= 64 =>
            {
                (
                    spec.mma_threads() + WARP,
                    spec.stage_bytes() * i64::from(spec.config.stages) + spec.shared_bytes_besides_stages(),
                )
            }
            _ => return 1,
        };
        let by_registers = i64::from(facts.registers_per_sm) / (threads * registers(spec).min(255));
        let by_registers = if spec.config.mainloop == Mainloop::MmaSync {
            (REGISTER_FILE / (threads * 255)).max(spec.least_blocks_per_sm().into())
        } else {
            by_registers
        };
        let by_memory = i64::from(facts.shared_bytes_per_sm) / (bytes + RESERVED_BYTES);
        by_registers.min(by_memory).min(i64::from(facts.threads_per_sm) / threads).clamp(1, MOST) as usize
    }

    /// Completes `template` for this problem, in `spec`, and calls `weigh` for each way of doing so that may be of use.
    ///
    /// The template's stages are the most that it wants, in the shared memory of one of `per_sm` blocks. Its `splits` above 1
    /// and its `stream_k` stand for any number, and it `defers` only if it can.
    pub(super) fn settle(
        &self,
        spec: &mut GemmSpec,
        template: KernelConfig,
        per_sm: u16,
        mut weigh: impl FnMut(&GemmSpec),
    ) {
        let (problem, route) = (&self.problem, &self.specs[0].config);
        let template = KernelConfig {
            a_in_registers: route.a_in_registers,
            defers: template.defers && !route.a_in_registers,
            ..template
        };
        if route.a_in_registers && (template.swapped != route.swapped || template.room.is_some()) {
            return;
        }
        let chooses_split = template.cluster[2] > 1
            || template.stream_k.is_some()
            || template.splits > 1 && !problem.may_overflow();
        if chooses_split && (problem.has_groups() || problem.batch_invariant)
            || template.swapped && !self.may_swap()
            || template.cluster_blocks() > self.planner.facts.sm_count as usize
            || problem.may_overflow() && template.splits == 1
        {
            return;
        }
        let (units, sms) = (self.clusters(&template), self.usable_sms(&template));
        let blocks = units.saturating_mul(template.cluster_blocks());
        let shortest =
            if template.mainloop.has_stages() { SHORTEST_SLICE } else { template.warps_along_k.into() };
        let most_slices = problem.k / (usize::from(template.tile[2]) * shortest);
        let wants_slices = usize::from(template.cluster[2]) * usize::from(template.splits.min(2));
        if chooses_split
            && template.stream_k.is_none()
            && (wants_slices > most_slices.max(1) * 2 || blocks > 8 * sms)
        {
            return;
        }
        spec.config =
            KernelConfig { prefetch: self.prefetch(&template), band: self.band(spec, &template), ..template };
        spec.config.defers = template.defers && for_deferred_stores(spec).is_ok();
        if template.room.is_some() {
            let with = |width| KernelConfig { tile: [template.tile[0], width, template.tile[2]], ..template };
            let slots = sms / template.cluster_blocks();
            let time = |&width: &u16| {
                self.clusters(&with(width)).div_ceil(slots) * usize::from(width + TILE_OVERHEAD)
            };
            spec.config.tile[1] =
                widths(&template, problem.math.types[0]).min_by_key(time).unwrap_or(template.tile[1]);
        }
        if !self.fit_stages(spec, per_sm) || !has_registers(spec) {
            return;
        }
        spec.config.trims = may_gain_from_trimming(spec, [problem.n, problem.k]);
        spec.config.evicts_first = [0, 1].map(|side| self.is_streamed(&spec.config, side));
        if template.stream_k.is_some() {
            let resident = sms * self.blocks_per_sm(spec).min(per_sm.into()) / template.cluster_blocks();
            let clusters = resident.min(units.saturating_mul(most_slices));
            spec.config.stream_k = Some(clusters as u16);
            if clusters > 0 && units % clusters != 0 {
                weigh(spec);
            }
        } else if template.splits > 1 {
            let (most, mut earlier) = ((most_slices / usize::from(template.cluster[2])).min(MOST_SPLITS), 1);
            // Enough for one block on each SM, and enough to fill the SMs.
            for slots in [sms, sms * self.blocks_per_sm(spec)] {
                spec.config.splits = problem.fewest_splits(&template).max((slots / blocks).min(most) as u16);
                if std::mem::replace(&mut earlier, spec.config.splits) < spec.config.splits {
                    weigh(spec);
                }
            }
        } else {
            weigh(spec);
        }
    }

    /// Gives the configuration of `spec` as many of its stages as there is room for. Returns whether that is enough.
    fn fit_stages(&self, spec: &mut GemmSpec, per_sm: u16) -> bool {
        let facts = self.planner.facts;
        let per_block = i64::from(facts.shared_bytes_per_block.min(spec.arch.max_shared_bytes()));
        let bytes = per_block.min(i64::from(facts.shared_bytes_per_sm) / i64::from(per_sm) - RESERVED_BYTES);
        if !spec.config.mainloop.has_stages() {
            return spec.block_split_k().bytes() <= bytes;
        }
        // With microscales, or the long K tiles of quantised weights, only two stages fit in sm_120a's shared memory.
        let math = &spec.problem.math;
        let is_large = math.microscaling.is_some()
            || math.weights.is_some() && spec.config.mainloop == Mainloop::MmaSync;
        let fewest = if is_large { 2 } else { spec.config.stages.min(3) };
        let room = |bytes| (bytes - spec.shared_bytes_besides_stages()) / spec.stage_bytes();
        // `mma` is all that some targets have, and weights have few kernels. Where those need the memory, fewer blocks share an SM.
        let must_fit = spec.config.mainloop == Mainloop::MmaSync || math.weights.is_some();
        let least = if must_fit { room(per_block).min(fewest.into()) } else { 0 };
        spec.config.stages = room(bytes).max(least).clamp(0, spec.config.stages.into()) as u16;
        spec.config.stages >= fewest
    }

    /// Whether the kernel's A (0) or B (1) is read once, and is so large that it would push the other out of L2 between two rounds.
    fn is_streamed(&self, config: &KernelConfig, side: usize) -> bool {
        let (problem, extents) = (&self.problem, self.extents(config));
        let bytes = extents[side] as f64 * problem.k as f64 * problem.math.types[0].bytes() as f64;
        config.mainloop.loads_by_tma()
            && problem.batch == 1
            && !problem.needs_special_loads()
            && extents[1 - side] <= usize::from(config.tile[1 - side] * config.cluster[1 - side])
            && bytes > 2.0 * self.planner.facts.l2_bytes as f64
            && self.clusters(config) * config.cluster_blocks() > self.planner.facts.sm_count as usize
    }

    /// Where stores outweigh loads, neighbouring blocks had best write neighbouring memory: they then complete each other's
    /// cache lines and DRAM pages.
    fn band(&self, spec: &GemmSpec, config: &KernelConfig) -> u16 {
        const WHOLE_COLUMNS: u16 = 512;
        let (problem, d) = (&self.problem, spec.problem.format(Role::D));
        let loaded = (problem.m + problem.n) as f64 * problem.k as f64 * problem.math.types[0].bytes() as f64;
        let stored = problem.m as f64 * problem.n as f64 * d.dtype.bytes() as f64;
        match d.major().filter(|_| config.mainloop.has_stages() && stored > 8.0 * loaded) {
            Some(Major::K) => 1,
            Some(Major::MN) => WHOLE_COLUMNS,
            None => config.band,
        }
    }

    /// DRAM idles for about a microsecond between two dependent launches. That is enough for all of a small problem, or for
    /// the first two rows of K of a large one. Asking for more only delays the first loads, and in `gemv` any does.
    fn prefetch(&self, config: &KernelConfig) -> u16 {
        const SMALL_BYTES: usize = 3 << 20;
        let (problem, [m, n]) = (&self.problem, self.extents(config));
        let bytes = [problem.k, problem.batch, problem.math.types[0].bytes()]
            .into_iter()
            .fold(m + n, usize::saturating_mul);
        match config.mainloop.loads_by_tma() && problem.weights.is_none() {
            false => 0,
            true if bytes <= SMALL_BYTES => 8,
            true => (2 * self.depth()).div_ceil(config.tile[2]).min(2),
        }
    }
}
