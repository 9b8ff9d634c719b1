//! What a kernel is specialised on. Extents and strides are not: they are its arguments.

use cute_collective::prelude::*;
use cute_ptx::{WARP, WARPGROUP};
use cute_rs::value::Major;
use num_integer::Integer;
use smallvec::SmallVec;

use crate::api::role::{INLINE_OPERANDS, find};
use crate::validate::{Format, Math, SCALE_BLOCK, Step, VECTOR_BYTES, ValidProblem, runs_forward};
use crate::{Arch, Epilogue, KernelConfig, Mainloop, MatLayout, Role};

/// What a kernel knows of its problem.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ProblemSpec {
    pub(crate) math: Math,
    pub(crate) grouped: bool,
    pub(crate) masked: bool,
    pub(crate) grouped_along_k: bool,
    pub(crate) formats: SmallVec<[(Role, Format); INLINE_OPERANDS]>,
    /// What divides M, N and K: enough for whole vectors along them, or 1.
    pub(crate) divisors: [i64; 3],
    pub(crate) epilogue: Epilogue,
    pub(crate) pairs_columns: bool,
    pub(crate) tma_reaches_d: bool,
    /// For A and B: whether each row has its own scale in each K tile, and TMA can load those.
    pub(crate) tma_reaches_scales: [bool; 2],
}

impl ProblemSpec {
    pub(crate) fn new(problem: &ValidProblem, epilogue: &Epilogue) -> crate::Result<Self> {
        let pairs_columns = epilogue.traced()?.pairs_columns;
        let format = |&(role, layout): &(Role, MatLayout)| match role {
            // They have been repacked to be so, but the strides of a single element do not show it.
            Role::A | Role::B if problem.grouped_along_k => (
                role,
                Format { steps: [Step::One, Step::Runtime, Step::Runtime], ..Format::packed(layout.dtype) },
            ),
            _ => (role, Format::of(role, &layout)),
        };
        let formats: SmallVec<[_; INLINE_OPERANDS]> = problem.operands.iter().map(format).collect();
        let mut divisors = [1_i64, if pairs_columns { 2 } else { 1 }, 1];
        for &(role, format) in &formats {
            let dimensions = match role {
                Role::A => [0, 2],
                Role::B if problem.weights.is_none() => [1, 2],
                Role::C | Role::D | Role::Workspace | Role::Input(_) | Role::Output(_) => [0, 1],
                _ => continue,
            };
            let Some(dimension) = format.vector_major().map(|major| dimensions[major.mode()]) else {
                continue;
            };
            let halved = role == Role::D && pairs_columns && dimension == 1;
            let whole_vectors = VECTOR_BYTES / format.dtype.bytes() as i64 * if halved { 2 } else { 1 };
            if [problem.m, problem.n, problem.k][dimension] as i64 % whole_vectors == 0 {
                divisors[dimension] = divisors[dimension].lcm(&whole_vectors);
            }
        }
        let tma_reaches_scales = [0, 1].map(|side| {
            let (scaling, role) = (problem.math.scaling[side], [Role::ScaleA, Role::ScaleB][side]);
            let is_mapped =
                |scales| Format::of(role, &scales).vector_major() == Some(Major::MN) && runs_forward(&scales);
            // A box must start at a whole vector, and a group may start at any row.
            scaling.blocks_along_k
                && !scaling.blocks_across
                && !problem.has_groups()
                && problem.layout(role).is_some_and(is_mapped)
        });
        Ok(Self {
            tma_reaches_scales,
            math: problem.math,
            grouped: problem.grouped,
            masked: problem.masked,
            grouped_along_k: problem.grouped_along_k,
            formats,
            divisors,
            epilogue: epilogue.clone(),
            pairs_columns,
            tma_reaches_d: problem.layout(Role::D).is_some_and(|d| runs_forward(&d)),
        })
    }

    /// The format of an operand that the problem is known to have.
    pub(crate) fn format(&self, role: Role) -> Format {
        find(&self.formats, role).expect("a problem without A, B or D is refused")
    }

    /// The format of A or B, which counts as unaligned if its contiguous extent may end within a vector.
    pub(crate) fn format_in_whole_vectors(&self, role: Role) -> Format {
        let format = self.format(role);
        let dimension = contiguous_dimension(role, self.major(role));
        if self.divisors[dimension] * format.dtype.bytes() as i64 % VECTOR_BYTES == 0 {
            format
        } else {
            format.unaligned()
        }
    }

    /// The contiguous mode of A or B, or K if it has none.
    pub(crate) fn major(&self, role: Role) -> Major {
        self.format(role).major().unwrap_or(Major::K)
    }

    /// Whether A's rows are picked by index.
    pub(crate) fn gathers(&self) -> bool {
        find(&self.formats, Role::Indices).is_some()
    }

    /// If D is quantised: the columns of the product that share one of its scales.
    pub(crate) fn quantized_block(&self) -> Option<i64> {
        find(&self.formats, Role::ScaleD).map(|_| SCALE_BLOCK as i64 * if self.pairs_columns { 2 } else { 1 })
    }

    /// How many outputs the epilogue reduces into.
    pub(crate) fn reductions(&self) -> usize {
        self.epilogue.traced().map_or(0, |traced| traced.reductions().count())
    }

    /// The scheduler for groups, if the problem has any.
    pub(super) fn grouped_scheduler(&self, within_group: TileScheduler) -> Option<GroupedScheduler> {
        let row_block = self.math.microscaling.map(|_| cute_rs::value::Microscaling::TILE[0]);
        self.grouped.then_some(GroupedScheduler { within_group, row_block })
    }

    /// The grid that `scheduler` needs for these `extents`.
    pub(super) fn grid(&self, scheduler: TileScheduler, extents: &ProblemShape<i64>) -> Grid {
        if self.grouped_along_k {
            return KGroupedScheduler { within_group: scheduler }.grid(extents);
        }
        self.grouped_scheduler(scheduler)
            .map_or_else(|| scheduler.grid(extents), |grouped| grouped.grid(extents))
    }
}

/// Which of M, N and K is contiguous in A or B.
pub(super) fn contiguous_dimension(role: Role, major: Major) -> usize {
    if major == Major::MN { usize::from(role == Role::B) } else { 2 }
}

/// The tiles and clusters of `config`, in its own width.
pub(crate) fn tiling(config: &KernelConfig) -> TileScheduler {
    TileScheduler { cluster: config.cluster.map(i64::from), ..TileScheduler::new(config.tile.map(i64::from)) }
}

/// Everything that decides the text of a GEMM kernel.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct GemmSpec {
    pub(crate) arch: Arch,
    pub(crate) config: KernelConfig,
    /// The kernel accumulates slices of K.
    pub(crate) splits_k: bool,
    /// It stores its accumulators as they are, and a second kernel runs the epilogue.
    pub(crate) leaves_epilogue: bool,
    pub(crate) restricts_fences: bool,
    pub(crate) problem: ProblemSpec,
}

impl GemmSpec {
    pub(crate) fn new(
        arch: Arch,
        config: KernelConfig,
        problem: &ValidProblem,
        epilogue: &Epilogue,
    ) -> crate::Result<Self> {
        let splits_k = config.splits > 1;
        let mut known = ProblemSpec::new(problem, epilogue)?;
        if config.narrow {
            known.note_words(problem);
        }
        Ok(Self {
            arch,
            config,
            splits_k,
            leaves_epilogue: splits_k,
            restricts_fences: problem.restricts_fences,
            problem: known,
        })
    }

    /// Whether a second kernel must run the epilogue: to add the slices of split-K, or because no warp of this one holds a whole
    /// block of a quantised D.
    pub(crate) fn needs_second_kernel(&self) -> bool {
        let config = &self.config;
        let holds_rows = config.mainloop == Mainloop::Wgmma
            && !config.swapped
            && !self.splits_k_in_cluster()
            && self.problem.math.weights.is_none();
        config.splits > 1
            || self.problem.quantized_block().is_some_and(|block| !holds_rows || self.tile()[1] % block != 0)
    }

    /// Forgets the settings that are passed at launch, so that one kernel serves all their values.
    pub(crate) fn without_arguments(self) -> Self {
        let tile = self.tile().map(|side| side as u16);
        Self {
            config: KernelConfig {
                tile,
                splits: 1,
                stream_k: self.config.stream_k.and(Some(1)),
                ..self.config.without_pacing()
            },
            ..self
        }
    }

    /// The grid for `problem`.
    pub(crate) fn grid(&self, problem: &ValidProblem) -> Grid {
        let (splits, width) = (self.config.splits.into(), Some(self.config.tile[1].into()));
        let extents = ProblemShape { splits, width, ..problem.extents() };
        match self.config.stream_k {
            Some(clusters) => StreamKScheduler { tiles: self.scheduler() }.grid(&extents, clusters.into()),
            None => self.problem.grid(self.scheduler(), &extents),
        }
    }

    pub(super) fn scheduler(&self) -> TileScheduler {
        TileScheduler {
            tile: self.tile(),
            is_persistent: self.config.mainloop.loads_by_tma() && !self.splits_k_in_cluster(),
            pads_empty_k: self.config.mainloop == Mainloop::Wgmma && !self.problem.math.promotes,
            ..tiling(&self.config)
        }
    }

    /// The consumers and the producer of the `wgmma` and `tma` mainloops.
    pub(super) fn roles(&self) -> WarpRoles {
        WarpRoles::new(self.mma_threads() / WARP)
            .with_registers(self.register_split())
            .with_copy_warps(self.copy_warps())
    }

    /// Whether `wgmma` has threads that copy an operand with `cp.async`: gathered rows, or the last K tile of a group.
    pub(crate) fn copies_operands(&self) -> bool {
        self.config.mainloop == Mainloop::Wgmma && (self.problem.gathers() || self.problem.grouped_along_k)
    }

    pub(super) fn copy_warps(&self) -> i64 {
        let copies_scales =
            |side: usize| self.scales_in_stage(side) > 0 && !self.problem.tma_reaches_scales[side];
        if self.copies_operands() { 2 } else { (copies_scales(0) || copies_scales(1)).into() }
    }

    /// Whether a [trimming](KernelConfig::trims) kernel would trim the tiles of A or B.
    pub(crate) fn can_trim(&self, role: Role) -> bool {
        let problem = &self.problem;
        self.config.mainloop == Mainloop::Wgmma
            && !(problem.grouped || self.copies_operands())
            && (role == Role::A || problem.math.weights.is_none())
            && problem.major(role) == Major::K
    }

    /// Whether the blocks of a cluster each accumulate a slice of K for the same tile.
    pub(super) fn splits_k_in_cluster(&self) -> bool {
        self.config.cluster[2] > 1
    }

    /// Threads that add neighbours then also store neighbours. A pair of columns must stay with one thread, though.
    fn major_of_slices(&self) -> Major {
        self.problem.format(Role::D).major().filter(|_| !self.problem.pairs_columns).unwrap_or(Major::K)
    }

    /// How warps along K add their slices.
    pub(crate) fn block_split_k(&self) -> BlockSplitK {
        let ([m, n, _], d, slices) =
            (self.tile(), self.problem.format(Role::D), i64::from(self.config.warps_along_k));
        let (threads, pair) = (self.multiplying_threads(), 1 + i64::from(self.problem.pairs_columns));
        let vector =
            if d.vector_major().is_some() { (VECTOR_BYTES / d.dtype.bytes() as i64).min(8) } else { 1 };
        BlockSplitK {
            tile: [m, n],
            dtype: self.problem.math.types[2],
            major: self.major_of_slices(),
            run: vector.min(1 << (m * n / threads).max(1).ilog2()).max(pair),
            slices,
            blocks: self.config.cluster[2].into(),
            threads,
        }
    }

    /// How the other kernels do, if they have a cluster along K.
    pub(crate) fn cluster_split_k(&self) -> Option<ClusterSplitK> {
        (self.splits_k_in_cluster() && self.config.mainloop.has_stages() && self.config.warps_along_k == 1)
            .then(|| ClusterSplitK {
                tile: [self.tile()[0], self.tile()[1]],
                dtype: self.problem.math.types[2],
                major: self.major_of_slices(),
                blocks: self.config.cluster[2].into(),
                threads: self.mma_threads(),
                restricts_fences: self.restricts_fences,
            })
    }

    pub(crate) fn tensor_memory(&self) -> TensorMemoryPlan {
        TensorMemoryPlan { n: self.tile()[1], microscales: self.microscales_in_tile() }
    }

    /// The largest tile that the kernel takes.
    pub(crate) fn tile(&self) -> [i64; 3] {
        let [m, n, k] = self.config.tile;
        [m, self.config.room.unwrap_or(n), k].map(i64::from)
    }

    /// The `(rows, K, stages)` of A or B in one block's shared memory.
    pub(super) fn stages_of(&self, role: Role) -> [i64; 3] {
        let [m, n, k] = self.tile();
        [if role == Role::A { m } else { n / self.pair_blocks() }, k, self.config.stages.into()]
    }

    /// The blocks that each hold a part of B's tile, for the MMAs that they share.
    pub(super) fn pair_blocks(&self) -> i64 {
        if self.config.mainloop == Mainloop::Tcgen05 { self.config.cluster[0].into() } else { 1 }
    }

    /// The microscales that a row has in one K tile.
    pub(super) fn microscales_in_tile(&self) -> i64 {
        self.problem.math.microscaling.map_or(0, |format| self.tile()[2] / format.block_bytes())
    }

    /// The bytes of one stage: a tile of A, a block's part of a tile of B, and their scales.
    pub(crate) fn stage_bytes(&self) -> i64 {
        let ([m, n, k], [a, b, _]) = (self.tile(), self.problem.math.types.map(|dtype| dtype.bytes() as i64));
        let scales = |side: usize| ScaleLoader::stage_bytes(self.scales_in_stage(side));
        if let Some(format) = self.problem.math.weights {
            return m * a * k + n / PanelFormat::ROWS * format.bytes();
        }
        (m * a + n / self.pair_blocks() * b) * k
            + (m + n) * self.microscales_in_tile()
            + scales(0)
            + scales(1)
    }

    /// The threads that multiply, with all warps along K.
    pub(crate) fn multiplying_threads(&self) -> i64 {
        self.mma_threads() * i64::from(self.config.warps_along_k)
    }

    /// Those of one slice of K.
    pub(crate) fn mma_threads(&self) -> i64 {
        self.config.warps.into_iter().map(i64::from).product::<i64>() * WARP
    }

    /// The threads that work on one tile.
    pub(crate) fn tile_threads(&self) -> i64 {
        self.mma_threads() / if self.config.ping_pong { 2 } else { 1 }
    }

    /// The warpgroups that each take some of a tile's rows.
    pub(crate) fn row_parts(&self) -> i64 {
        let is_divided = self.config.mainloop == Mainloop::Wgmma && self.problem.math.weights.is_none();
        if is_divided { (self.tile_threads() / WARPGROUP).max(1) } else { 1 }
    }

    /// The name of the kernel, for profilers.
    pub(super) fn name(&self) -> String {
        let ([m, n, k], [a, ..]) = (self.tile(), self.problem.math.types);
        let codes = self.problem.math.weights.map_or(String::new(), |format| format!("_{}", format.codes));
        format!("gemm_{}_{a}{codes}_{m}x{n}x{k}", self.config.mainloop.name())
    }
}
