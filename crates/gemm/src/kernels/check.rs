//! The rules that a kernel configuration must keep. Generating the kernel would explain them less well, or too late.

use cute_collective::prelude::*;
use cute_ptx::prelude::*;

use super::declare::MAX_SETTING;
use super::output::WGMMA_ROWS;
use super::spec::GemmSpec;
use super::{atoms, widths};
use crate::validate::{SCALE_BLOCK, ValidProblem};
use crate::{KernelConfig, Mainloop, Role};

/// The largest cluster that every GPU with clusters can place.
const MAX_CLUSTER_BLOCKS: usize = 8;
const MAX_ACCUMULATOR_REGISTERS: i64 = 208;
/// The registers of a thread in a block of two consumer warpgroups, without `setmaxnreg`.
const EVEN_SHARE: i64 = 168;
/// The registers that a consumer needs besides its accumulators and its deferred results.
const OTHER_REGISTERS: i64 = 32;

/// The elements of a K tile that a thread of `direct` or `gemv` loads.
const MAX_HELD_ELEMENTS: i64 = 512;

/// The reason for a refusal.
pub(crate) type Verdict = Result<(), String>;

macro_rules! require {
    ($condition:expr, $($reason:tt)*) => {
        if !$condition {
            return Err(format!($($reason)*));
        }
    };
}

/// Checks that a target has the instructions of a mainloop for this arithmetic, and the mainloop has the loaders.
pub(crate) fn check_mainloop(mainloop: Mainloop, problem: &ValidProblem, arch: Arch) -> Verdict {
    let math = &problem.math;
    let (dtype, is_microscaled) = (math.types[0], math.microscaling.is_some());
    let is_narrow = !matches!(dtype, DType::F32 | DType::F64);
    require!(mainloop != Mainloop::Tcgen05 || !math.promotes, "tcgen05 cannot apply `f32` scales along K");
    require!(mainloop != Mainloop::Gemv || !math.has_block_scales(), "gemv cannot apply scales along K");
    // Unlike TMA, `cp.async` does not round to tf32.
    let has_loaders = mainloop == Mainloop::MmaSync || mainloop == Mainloop::Wgmma && dtype != DType::TF32;
    require!(
        has_loaders || !problem.needs_special_loads(),
        "only mma, and wgmma on 8 or 16 bits, take quantised weights, a gather or groups along K"
    );
    let exists = match mainloop {
        Mainloop::MmaSync | Mainloop::Direct | Mainloop::Gemv => !is_microscaled,
        Mainloop::Wgmma => arch == Arch::Sm90a && is_narrow,
        Mainloop::TmaMma => arch >= Arch::Sm90a && (!is_microscaled || arch == Arch::Sm120a),
        Mainloop::Tcgen05 => {
            is_narrow && (arch == Arch::Sm100a || (arch == Arch::Sm103a && dtype != DType::I8))
        }
    };
    let adjective = if is_microscaled { "microscaled " } else { "" };
    require!(exists, "there is no {} for {adjective}{dtype} on {arch}", mainloop.name());
    Ok(())
}

/// Checks that the configuration of `spec` suits its mainloop and `problem`.
pub(crate) fn check_config(spec: &GemmSpec, problem: &ValidProblem) -> crate::Result {
    let verdict = for_any_mainloop(spec, problem).and_then(|()| match spec.config.mainloop {
        _ if problem.weights.is_some() => for_weight_only(spec),
        Mainloop::Direct | Mainloop::Gemv => for_direct(spec, problem),
        Mainloop::MmaSync => for_sm80(spec),
        Mainloop::Wgmma => for_sm90(spec),
        Mainloop::Tcgen05 => for_sm100(spec),
        Mainloop::TmaMma => for_sm120(spec),
    });
    verdict.map_err(|reason| spec.config.refuse(reason))
}

fn for_any_mainloop(spec: &GemmSpec, problem: &ValidProblem) -> Verdict {
    let (config, math) = (&spec.config, spec.problem.math);
    let KernelConfig { tile, stages, warps, cluster, band, splits, prefetch, room, .. } = *config;
    let chosen_splits = Some(splits).filter(|&splits| splits != problem.fewest_splits(config));
    // The lanes of `gemv` split each K tile, so that may be much deeper.
    let depth = if config.mainloop == Mainloop::Gemv { tile[2].div_ceil(8) } else { tile[2] };
    let numbers = [tile[0], tile[1], depth, config.warps_along_k]
        .into_iter()
        .chain(warps)
        .chain(cluster)
        .chain([stages, band, prefetch.max(1)]);
    require!(
        numbers.chain(chosen_splits).chain(room).all(|number| (1..=MAX_SETTING).contains(&number)),
        "each of its numbers must be from 1 to {MAX_SETTING}"
    );
    require!(
        !math.promotes || !spec.uses_tensor_cores() || usize::from(tile[2]) == SCALE_BLOCK,
        "FP8 accumulators are promoted every {SCALE_BLOCK} products, so that must be the tile's K"
    );
    require!(
        !straddles_scale_blocks(spec),
        "scales are shared by blocks of {SCALE_BLOCK}, so the parts of a tile must not straddle those"
    );
    // Integer dot products are exact however K is split, and those that may overflow must be split.
    let chooses_split = cluster[2] > 1 || config.stream_k.is_some() || splits > 1 && !problem.may_overflow();
    require!(!chooses_split || !problem.has_groups(), "groups cannot be split along K");
    require!(!chooses_split || !problem.batch_invariant, "a batch-invariant GEMM cannot be split along K");
    require!(
        !config.swapped || !(problem.grouped || spec.problem.pairs_columns),
        "A and B cannot be swapped for groups, or for an epilogue that pairs columns"
    );
    require!(
        !problem.needs_special_loads()
            || !(config.swapped || config.narrow || room.is_some() || cluster[..2] != [1, 1]),
        "quantised weights, a gather and groups along K rule out swap, narrow, room and multicast"
    );
    require!(room.is_none() || spec.problem.quantized_block().is_none(), "a quantised D rules out room");
    require!(
        spec.accumulator_registers() <= MAX_ACCUMULATOR_REGISTERS,
        "a thread would hold {} registers of accumulators, and {MAX_ACCUMULATOR_REGISTERS} is the most",
        spec.accumulator_registers()
    );
    if let Some(format) = math.microscaling {
        let [rows, blocks] = Microscaling::TILE;
        let step = [rows, rows, blocks * format.block_bytes()];
        require!(
            spec.tile().iter().zip(step).all(|(side, step)| side % step == 0),
            "microscales come in whole tiles, so the tile must be a multiple of {step:?}"
        );
    }
    require!(
        config.mainloop == Mainloop::Wgmma || !(config.ping_pong || config.defers || room.is_some()),
        "only wgmma has pingpong, defer and room"
    );
    require!(config.mainloop == Mainloop::MmaSync || !config.narrow, "only mma has narrow");
    require!(
        !config.a_in_registers || config.mainloop == Mainloop::Wgmma && math.types[0] == DType::TF32,
        "only wgmma on tf32 has rs"
    );
    require!(
        !config.trims || spec.can_trim(Role::A) || spec.can_trim(Role::B),
        "trim needs wgmma, an operand that is K-major, and neither groups nor a gather"
    );
    require!(config.mainloop.loads_by_tma() || prefetch == 0, "this mainloop has no prefetch");
    require!(
        config.evicts_first == [false; 2] || config.mainloop.loads_by_tma() && problem.weights.is_none(),
        "only TMA has evict, and not with quantised weights"
    );
    if config.mainloop.has_stages() {
        require!(stages >= 2, "it needs at least 2 stages");
        require!(
            config.warps_along_k == 1 || config.mainloop == Mainloop::MmaSync && problem.weights.is_none(),
            "only direct, gemv, and mma without quantised weights have warps along K"
        );
        require!(
            config.warps_along_k == 1
                || !(problem.has_groups() || problem.batch_invariant || config.stream_k.is_some()),
            "warps along K rule out groups, batch invariance and stream-K"
        );
    }
    config.stream_k.map_or(Ok(()), |clusters| for_stream_k(spec, problem, clusters))
}

fn for_stream_k(spec: &GemmSpec, problem: &ValidProblem, clusters: u16) -> Verdict {
    let config = &spec.config;
    require!(
        config.mainloop.has_stages() && config.mainloop != Mainloop::Tcgen05,
        "only mma, wgmma and tma have stream-K"
    );
    require!(
        config.slices() == 1 && !config.ping_pong && config.room.is_none(),
        "stream-K rules out split-K, pingpong and room"
    );
    let [most_clusters, most_tiles] = [StreamKScheduler::MAX_CLUSTERS, StreamKScheduler::MAX_K_TILES];
    require!(
        (1..=most_clusters).contains(&clusters.into()) && problem.k as i64 <= most_tiles * spec.tile()[2],
        "stream-K has at most {most_clusters} clusters, and {most_tiles} tiles along K"
    );
    Ok(())
}

/// Checks a cluster that can only lie along K.
fn for_cluster_along_k(spec: &GemmSpec) -> Verdict {
    let [m, n, k] = spec.config.cluster;
    require!([m, n] == [1, 1], "this mainloop has no clusters along M or N");
    require!(k == 1 || spec.arch >= Arch::Sm90a, "{} has no clusters", spec.arch);
    require!(matches!(k, 1 | 2 | 4 | 8), "a cluster has 2, 4 or 8 blocks along K");
    Ok(())
}

fn for_block_split_k(spec: &GemmSpec, stage_bytes: i64) -> Verdict {
    const MAX_WARPS: i64 = 32;
    let bytes = spec.block_split_k().bytes_over(stage_bytes);
    require!(spec.multiplying_threads() <= MAX_WARPS * WARP, "a block has at most {MAX_WARPS} warps");
    require!(
        bytes <= spec.arch.max_shared_bytes().into(),
        "its slices would take {bytes} bytes of shared memory"
    );
    Ok(())
}

fn for_direct(spec: &GemmSpec, problem: &ValidProblem) -> Verdict {
    let config = &spec.config;
    let usual = KernelConfig::new(config.mainloop, config.tile, 1, config.warps);
    require!(
        (config.stages, config.swizzle, config.band) == (usual.stages, usual.swizzle, usual.band),
        "this mainloop has no stages, swizzle or band"
    );
    require!(!problem.grouped, "this mainloop has no groups");
    require!(
        !problem.batch_invariant,
        "its order along K depends on the layouts, so it is not batch-invariant"
    );
    require!(
        !spec.problem.pairs_columns || config.tile[1].is_multiple_of(2),
        "pairs of columns need a tile with an even N"
    );
    for_block_split_k(spec, 0)?;
    for_cluster_along_k(spec)?;
    let lanes = spec.lanes().counts;
    let least = [lanes[0] * i64::from(config.warps[0]), lanes[1] * i64::from(config.warps[1]), lanes[2]];
    let divides = |step: [i64; 3]| {
        let is_whole = spec.tile().iter().zip(step).all(|(side, step)| side % step == 0);
        require!(
            is_whole,
            "the tile must be a multiple of {step:?}, which its lanes and warps cover at a time"
        );
        Ok(())
    };
    divides(least)?;
    divides(atoms::direct_step(spec))?;
    let held: i64 = spec.loads().iter().map(|loads| loads.elements).sum();
    require!(
        held <= MAX_HELD_ELEMENTS,
        "a thread would hold {held} elements of A and B, and {MAX_HELD_ELEMENTS} is the most"
    );
    Ok(())
}

/// Whether the rows or columns that an epilogue takes together may lie in parts of two blocks of scales.
fn straddles_scale_blocks(spec: &GemmSpec) -> bool {
    let ([m, n, _], block) = (spec.tile(), SCALE_BLOCK as i64);
    let in_cluster = spec.cluster_split_k().map_or(spec.row_parts(), |split_k| split_k.blocks);
    let straddles = |side: usize, part: i64| {
        let scaling = spec.problem.math.scaling[side];
        let is_staged = scaling.blocks_along_k && spec.stages_scales();
        scaling.blocks_across && !is_staged && block % part.max(1) != 0 && part % block != 0
    };
    straddles(0, m / spec.row_parts()) || straddles(0, m / in_cluster) || straddles(1, n)
}

/// A part's refusal, less the line of this crate that met it.
fn reason(error: Error) -> String {
    if let Error::Invalid { reason, .. } = error { reason } else { error.to_string() }
}

fn has_whole_steps(spec: &GemmSpec) -> Verdict {
    let (mma, depth) = (atoms::warp_mma(spec).map_err(reason)?, spec.tile()[2]);
    Fragments::steps(&mma, depth).map_err(reason)?;
    let ([m, n, _], [down, across, _]) = (spec.tile(), mma.tile_shape());
    require!(
        m % down == 0 && n % across == 0,
        "the tile must be a multiple of {down}x{across}, which its warps cover at a time"
    );
    let least = 2 * mma.tile_shape()[2] * i64::from(spec.config.warps_along_k);
    require!(
        depth % least == 0,
        "the tile's K must be a multiple of {least}: two steps for each warp along K"
    );
    Ok(())
}

fn for_sm80(spec: &GemmSpec) -> Verdict {
    for_cluster_along_k(spec)?;
    spec.cluster_split_k().map_or(Ok(()), |split_k| for_cluster_split_k(spec, split_k))?;
    has_whole_steps(spec)?;
    if spec.config.warps_along_k > 1 {
        for_block_split_k(spec, spec.stage_bytes() * i64::from(spec.config.stages))?;
    }
    for role in [Role::A, Role::B] {
        let ([rows, depth, _], dtype) = (spec.stages_of(role), spec.problem.format(role).dtype);
        let (major, tile, threads) = (spec.problem.major(role), [rows, depth], spec.multiplying_threads());
        let copy = match (spec.loads_elements(role), spec.loads_words(role)) {
            (false, _) => CpAsyncLoader::tiled_copy(dtype, major, tile, threads),
            (true, true) => CpAsyncLoader::word_copy(dtype, major, tile, threads),
            (true, false) => {
                CpAsyncLoader::element_copy(dtype, [major, spec.staged_major(role)], tile, threads)
            }
        };
        copy.map_err(|error| format!("for {role}, {}", reason(error)))?;
    }
    Ok(())
}

fn for_sm90(spec: &GemmSpec) -> Verdict {
    let config = &spec.config;
    require!(
        matches!(config.warps, [4 | 8 | 12, 1]),
        "its warps must be 4x1, 8x1 or 12x1: one to three warpgroups"
    );
    require!(
        !spec.copies_operands() || config.warps[0] < 12 && spec.accumulator_registers() <= 128,
        "beside the warps that copy, there are registers for two warpgroups with 128 accumulators a thread"
    );
    require!(!config.ping_pong || config.warps[0] == 8, "ping-pong takes two warpgroups");
    require!(
        spec.tile()[0] % (spec.row_parts() * WGMMA_ROWS) == 0,
        "the tile's M must be a multiple of {WGMMA_ROWS} for each warpgroup"
    );
    // An instruction must fit the 128 registers that a thread of so large a block starts with.
    require!(
        config.warps[0] < 12 || spec.accumulator_registers() <= 128 && spec.tile()[1] <= 192,
        "with three warpgroups, N is at most 192 and a thread holds at most 128 registers of accumulators"
    );
    require!(
        config.cluster_blocks() <= MAX_CLUSTER_BLOCKS,
        "a cluster has at most {MAX_CLUSTER_BLOCKS} blocks"
    );
    for_multicast(spec)?;
    if config.a_in_registers {
        require!(!config.defers && config.room.is_none(), "rs rules out defer and room");
        require!(config.tile[2].is_multiple_of(16), "with rs, the tile's K must be a multiple of 16");
    }
    if let Some(room) = config.room {
        for_room(spec, room)?;
    }
    if config.defers {
        for_deferred_stores(spec)?;
    }
    spec.cluster_split_k().map_or(Ok(()), |split_k| for_cluster_split_k(spec, split_k))
}

/// The blocks that share a tile each load a slice across its contiguous mode, which must be whole swizzle atoms.
fn for_multicast(spec: &GemmSpec) -> Verdict {
    const ATOM_ROWS: i64 = 8;
    for (role, sharers) in [(Role::A, spec.config.cluster[1]), (Role::B, spec.config.cluster[0])] {
        let (across, least) = (1 - spec.problem.major(role).mode(), ATOM_ROWS * i64::from(sharers));
        let side = [if role == Role::A { "M" } else { "N" }, "K"][across];
        require!(
            sharers == 1 || spec.stages_of(role)[across] % least == 0,
            "for {sharers} blocks to share its {role}, the tile's {side} must be a multiple of {least}"
        );
    }
    Ok(())
}

fn for_room(spec: &GemmSpec, room: u16) -> Verdict {
    let (config, math) = (&spec.config, spec.problem.math);
    let (step, widths) = (widths::step(math.types[0]), || widths::widths(config, math.types[0]));
    require!(room.is_multiple_of(step), "its room must be a multiple of {step}");
    require!(
        widths().any(|width| width == config.tile[1]),
        "with room for {room}, the tile's N must be one of {:?}",
        widths().collect::<Vec<_>>()
    );
    require!(
        config.cluster[0] == 1 && config.slices() == 1 && !math.promotes && !math.scaling[1].blocks_across,
        "room rules out clusters along M, split-K, promoted accumulators and blocks of scales along N"
    );
    let stores_columns = spec.stages_by_tma() && spec.problem.major(Role::D) == Major::MN;
    require!(
        stores_columns && !spec.problem.pairs_columns && spec.problem.major(Role::B) == Major::K,
        "room needs the kernel's B to be K-major, and its D M-major and within TMA's reach"
    );
    Ok(())
}

pub(crate) fn for_deferred_stores(spec: &GemmSpec) -> Verdict {
    let is_plain = !spec.config.ping_pong && !spec.needs_second_kernel();
    let Some(staging) = spec.staging().filter(|staging| staging.can_defer() && is_plain) else {
        return Err("only a cooperative, unsplit kernel that stores a 16-bit D with TMA can defer".to_owned());
    };
    let [m, n, _] = spec.tile();
    let held = (m * n / spec.row_parts() - staging.buffer_elements()) / WARPGROUP / 2;
    let needed = spec.accumulator_registers() + held + OTHER_REGISTERS;
    let registers = spec.register_split().map_or(EVEN_SHARE, |split| split.consumer);
    require!(held > 0, "its tile leaves at once, so there is nothing to defer");
    require!(needed <= registers, "deferring would take {needed} registers of {registers}");
    Ok(())
}

fn for_cluster_split_k(spec: &GemmSpec, split_k: ClusterSplitK) -> Verdict {
    let [m, n, k] = spec.config.cluster;
    require!(
        [m, n] == [1, 1] && !spec.config.ping_pong,
        "a cluster along K cannot also lie along M or N, or play ping-pong"
    );
    require!(k.is_power_of_two(), "a cluster has 2, 4 or 8 blocks along K");
    let rows = if spec.problem.math.weights.is_some() && split_k.major == Major::K { 1 } else { 4 };
    require!(
        spec.tile()[0] % (rows * i64::from(k)) == 0,
        "each block of the cluster must get a multiple of {rows} of the tile's rows"
    );
    let (needed, found) = (split_k.bytes(), spec.stage_bytes() * i64::from(spec.config.stages));
    require!(
        needed <= found,
        "the accumulators of a slice take {needed} bytes, and its stages have only {found}"
    );
    Ok(())
}

fn for_weight_only(spec: &GemmSpec) -> Verdict {
    let (config, [m, n, k]) = (&spec.config, spec.tile());
    let [across, down] = config.warps.map(i64::from);
    require!(k == PanelFormat::DEPTH, "with quantised weights, the tile's K is {}", PanelFormat::DEPTH);
    require!(
        matches!((config.mainloop, across, down), (_, 1, 4 | 8) | (Mainloop::MmaSync, 2, 4)),
        "with quantised weights, its warps must be 1x4, 1x8, or for mma 2x4"
    );
    require!(
        m % (8 * across) == 0 && m <= 256 && n % (16 * down) == 0,
        "its tile must be a multiple of {}x{}, with an M of up to 256",
        8 * across,
        16 * down
    );
    require!(
        !config.ping_pong && !config.defers && config.prefetch == 0,
        "quantised weights rule out pingpong, defer and prefetch"
    );
    for_cluster_along_k(spec)?;
    if config.mainloop == Mainloop::MmaSync || spec.problem.gathers() {
        let threads =
            if config.mainloop == Mainloop::MmaSync { spec.mma_threads() } else { spec.copy_warps() * WARP };
        CpAsyncLoader::tiled_copy(spec.problem.math.types[0], Major::K, [m, k], threads).map_err(reason)?;
    }
    spec.cluster_split_k().map_or(Ok(()), |split_k| for_cluster_split_k(spec, split_k))
}

fn for_sm100(spec: &GemmSpec) -> Verdict {
    require!(spec.config.warps == [4, 1], "its warps must be 4x1: one warpgroup");
    require!(spec.tile()[0] == TensorMemoryPlan::ROWS, "the tile's M must be {}", TensorMemoryPlan::ROWS);
    require!(matches!(spec.config.cluster, [1 | 2, 1, 1]), "its cluster must be 1x1, or 2x1 for a pair");
    atoms::tensor_memory_mma(spec).map(drop).map_err(reason)
}

fn for_sm120(spec: &GemmSpec) -> Verdict {
    require!(spec.config.cluster == [1; 3], "this mainloop has no clusters");
    require!(
        spec.mma_threads() <= WARPGROUP || spec.mma_threads() == 2 * WARPGROUP,
        "it has up to 4 warps, or 8"
    );
    has_whole_steps(spec)
}
