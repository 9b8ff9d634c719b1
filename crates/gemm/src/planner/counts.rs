//! What one kernel does on one problem, in the units that the cost model has rates for.

use cute_collective::mainloop::WgmmaMainloop;
use cute_ptx::WARP;
use cute_rs::value::Major;

use super::coverage::Coverage;
use super::route::Route;
use super::traffic::{Traffic, compression, strip_bytes};
use crate::kernels::GemmSpec;
use crate::validate::{Format, Step};
use crate::{DType, KernelConfig, Mainloop, Role};

/// The fused instructions that an access to a tensor besides D counts as.
const ACCESS_INSTRUCTIONS: f32 = 10.0;

/// None of it depends on the rates, so a fit counts each trial once.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Counts {
    pub(super) config: KernelConfig,
    pub(super) dtype: DType,
    pub(super) uses_tensor_cores: bool,
    pub(super) promotes: bool,
    pub(super) overlaps_promotion: bool,
    pub(super) stages_scales: bool,
    /// Whether an operand passes through registers on its way to shared memory.
    pub(super) holds_loads: bool,
    /// Whether each of the kernel's columns has its own scale in each K tile.
    pub(super) scales_columns: bool,
    /// With quantised weights, the instructions that dequantise a K tile, over all threads.
    pub(super) dequantizing: Option<f32>,
    /// The instructions that a thread executes at least once.
    pub(super) instructions: f32,
    pub(super) coverage: Coverage,
    pub(super) traffic: Traffic,
    pub(super) dram: Dram,
    pub(super) results: Results,
}

/// The bytes that pass through global memory.
#[derive(Clone, Copy, Debug)]
pub(super) struct Dram {
    /// The time of a byte at the peak bandwidth.
    pub(super) byte_time: f32,
    pub(super) operand_bytes: f32,
    /// The contiguous bytes of the larger operand that a block asks for at a time.
    pub(super) run_bytes: f32,
    /// The share of the requests for it that another block has made too.
    pub(super) reread: f32,
    /// Under stream-K blocks read different parts of K. These are the bytes that they then fail to share in L2.
    pub(super) unshared_bytes: f32,
    pub(super) repacked_bytes: f32,
    /// Those of D, and of the other whole matrices that the epilogue accesses.
    pub(super) result_bytes: f32,
    pub(super) slice_bytes: f32,
}

/// What the epilogue of one tile does.
#[derive(Clone, Copy, Debug)]
pub(super) struct Results {
    /// The accumulators that it goes through, and the bytes that it stores of each.
    pub(super) elements: f32,
    pub(super) element_bytes: f32,
    /// The width of TMA's stores, if the results leave that way.
    pub(super) tma_bytes: Option<f32>,
    /// Whether D's rows allow no vectors.
    pub(super) is_unaligned: bool,
    /// Whether they then pass through shared memory, so that a warp stores neighbours.
    pub(super) is_coalesced: bool,
    /// Whether tensor memory holds one tile for the epilogue while the next is multiplied.
    pub(super) has_spare_accumulators: bool,
    pub(super) fused_instructions: f32,
}

impl Counts {
    pub(super) fn of(route: &Route<'_>, spec: &GemmSpec) -> Self {
        let (config, math, uses_tensor_cores) = (spec.config, spec.problem.math, spec.uses_tensor_cores());
        let coverage = Coverage::of(route, spec);
        let (traffic, results) = (Traffic::of(route, spec, &coverage), Results::of(route, spec));

        let (threads, slices) =
            (spec.tile_threads() as f32, f32::from(config.warps_along_k / config.k_tiles_at_once()));
        let per_accumulator = match (config.mainloop.has_fragments(), uses_tensor_cores) {
            (false, _) => 0.0,
            (true, true) => coverage.depth,
            (true, false) => config.tile[2].into(),
        };
        let loads_and_stores =
            (traffic.loads * WARP as f32 + results.elements) / f32::from(config.warps_along_k);
        Self {
            config,
            dtype: math.types[0],
            uses_tensor_cores,
            promotes: math.promotes && uses_tensor_cores,
            holds_loads: spec.holds_loads(Role::A) || spec.holds_loads(Role::B),
            overlaps_promotion: spec.overlaps_promotion()
                && coverage.steps >= WgmmaMainloop::OVERLAPPED_TILES as f32,
            stages_scales: spec.stages_scales(),
            scales_columns: spec.scales_columns(),
            dequantizing: math.weights.map(|format| {
                let for_eight_weights = if format.unit() < 1.0 { 9.0 } else { 15.0 };
                f32::from(config.tile[1]) * f32::from(config.tile[2]) * for_eight_weights / 8.0
            }),
            instructions: (4.0 * loads_and_stores + results.elements * per_accumulator / slices) / threads,
            dram: Dram::of(route, spec, &coverage),
            coverage,
            traffic,
            results,
        }
    }
}

impl Dram {
    fn of(route: &Route<'_>, spec: &GemmSpec, coverage: &Coverage) -> Self {
        let (config, problem, facts) = (&spec.config, &route.problem, route.planner.facts);
        let Coverage { extents, rows, units, .. } = *coverage;
        let [element, _, accumulator] = problem.math.types.map(|dtype| dtype.bytes() as f32);
        let (k, batch) = (problem.k as f32, problem.batch as f32);

        let (larger, smaller) = if extents[1] > extents[0] { (1, 0) } else { (0, 1) };
        let (run, whole_row) = match spec.problem.major([Role::A, Role::B][larger]) {
            Major::K => (f32::from(config.tile[2]) * f32::from(config.k_tiles_at_once()), k),
            Major::MN => (rows[larger], extents[larger]),
        };
        let operand_bytes = (extents[0] + extents[1] * compression(spec)) * k * batch * element;
        let unshared = |clusters: u16| {
            let divided = units.min(units % f32::from(clusters) + f32::from(clusters));
            let missed = (1.0 - facts.l2_bytes as f32 / 4.0 / operand_bytes).max(0.0);
            divided * (rows[0] + rows[1]) * k * element * missed
        };
        let results = extents[0] * extents[1] * batch;
        let is_whole =
            |role: Role, format: Format| role.is_fused() && !format.steps[..2].contains(&Step::Zero);
        let in_epilogue =
            spec.problem.formats.iter().filter(|&&(role, format)| role == Role::D || is_whole(role, format));
        Self {
            byte_time: 1e9 / facts.memory_bytes_per_second.max(1) as f32,
            operand_bytes,
            run_bytes: if run >= whole_row || problem.weights.is_some() {
                f32::INFINITY
            } else {
                run * element
            },
            reread: 1.0
                - 1.0 / (extents[smaller] / f32::from(config.tile[smaller] * config.cluster[smaller])).ceil(),
            unshared_bytes: config.stream_k.map_or(0.0, unshared),
            repacked_bytes: route.repacked_bytes,
            result_bytes: results * in_epilogue.map(|(_, format)| format.dtype.bytes() as f32).sum::<f32>(),
            slice_bytes: if spec.needs_second_kernel() {
                results * f32::from(config.splits) * accumulator
            } else {
                0.0
            },
        }
    }
}

impl Results {
    fn of(route: &Route<'_>, spec: &GemmSpec) -> Self {
        let (config, problem) = (&spec.config, &spec.problem);
        let (d, is_split, [m, n, _]) = (problem.format(Role::D), spec.needs_second_kernel(), spec.tile());
        let element_bytes = if is_split { problem.math.types[2] } else { d.dtype }.bytes();
        let contiguous = if d.major() == Some(Major::MN) { m } else { n };
        let tensors =
            problem.formats.iter().filter(|(role, _)| role.is_fused()).count() + problem.reductions();
        let fused_instructions = route.planner.fused_instructions + ACCESS_INSTRUCTIONS * tensors as f32;
        Self {
            elements: (m * n) as f32,
            element_bytes: element_bytes as f32,
            tma_bytes: (!config.mainloop.has_fragments() && spec.stores_by_tma())
                .then(|| strip_bytes(contiguous as usize * element_bytes)),
            is_unaligned: !is_split && d.vector_major().is_none(),
            is_coalesced: spec.epilogue_in_shared().is_some(),
            has_spare_accumulators: config.mainloop == Mainloop::Tcgen05 && spec.tensor_memory().tiles() > 1,
            // The kernel that adds the slices runs the fused epilogue.
            fused_instructions: if is_split { 0.0 } else { fused_instructions },
        }
    }
}
