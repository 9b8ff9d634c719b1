//! The instructions that the mainloops use, and how they are spread over a block's threads.

use cute_collective::prelude::{ChunkLayout, PanelFormat};
use cute_ptx::prelude::*;
use cute_rs::atom::{Fma, MmaSync};
use cute_rs::element::{BF16, E2M1x2, E4M3, E5M2, F16, F32, F64, I8, I32, TF32};
use cute_rs::value::Tiler;

use super::lanes::Lanes;
use super::spec::GemmSpec;
use crate::validate::VECTOR_BYTES;
use crate::{Mainloop, Role};

/// The widest multiply that a warp has for these types.
fn warp_atom(spec: &GemmSpec) -> MmaAtom {
    match spec.problem.math.types {
        [DType::F16, ..] => MmaSync::<16, 8, 16, F16, F16, F32>::default().into(),
        [DType::BF16, ..] => MmaSync::<16, 8, 16, BF16, BF16, F32>::default().into(),
        [DType::TF32, ..] => MmaSync::<16, 8, 8, TF32, TF32, F32>::default().into(),
        [DType::I8, ..] => MmaSync::<16, 8, 32, I8, I8, I32>::default().into(),
        [DType::E4M3, DType::E4M3, _] => MmaSync::<16, 8, 32, E4M3, E4M3, F32>::default().into(),
        [DType::E4M3, ..] => MmaSync::<16, 8, 32, E4M3, E5M2, F32>::default().into(),
        [DType::E5M2, DType::E4M3, _] => MmaSync::<16, 8, 32, E5M2, E4M3, F32>::default().into(),
        [DType::E5M2, ..] => MmaSync::<16, 8, 32, E5M2, E5M2, F32>::default().into(),
        [DType::E2M1x2, ..] => MmaSync::<16, 8, 32, E2M1x2, E2M1x2, F32>::default().into(),
        [DType::F64, ..] if spec.arch < Arch::Sm90a => MmaSync::<8, 8, 4, F64, F64, F64>::default().into(),
        [DType::F64, ..] => match f64_depth(spec) {
            16 => MmaSync::<16, 8, 16, F64, F64, F64>::default().into(),
            8 => MmaSync::<16, 8, 8, F64, F64, F64>::default().into(),
            _ => MmaSync::<16, 8, 4, F64, F64, F64>::default().into(),
        },
        _ => Fma::<F32>::default().into(),
    }
}

/// The K of the deepest `f64` instruction of which a K tile has two, and whose operands fit the registers twice.
fn f64_depth(spec: &GemmSpec) -> i64 {
    const MOST_REGISTERS: i64 = 192;
    let ([m, n, k], [down, across]) = (spec.tile(), spec.config.warps.map(i64::from));
    let registers =
        |depth: i64| spec.accumulator_registers() + 2 * 2 * (m / down + n / across) * depth / WARP;
    let fits = |&depth: &i64| {
        k % (2 * depth * i64::from(spec.config.warps_along_k)) == 0 && registers(depth) <= MOST_REGISTERS
    };
    [16, 8].into_iter().filter(|_| spec.config.mainloop.has_stages()).find(fits).unwrap_or(4)
}

/// What the instructions of a `direct` or `gemv` kernel's warps cover side by side.
pub(super) fn direct_step(spec: &GemmSpec) -> [i64; 3] {
    let [m, n, k] = if spec.uses_tensor_cores() { warp_atom(spec).shape() } else { [1; 3] };
    [m * i64::from(spec.config.warps[0]), n * i64::from(spec.config.warps[1]), k]
}

/// The warps that share a K tile in the `direct` and `gemv` kernels. M, N and K are permuted so that what a lane holds is
/// contiguous in memory. A and B get the same permutation of K, so their product does not change.
pub(super) fn direct_mma(spec: &GemmSpec) -> Result<TiledMma> {
    let (Lanes { counts, runs }, [down, across]) = (spec.lanes(), spec.config.warps.map(i64::from));
    let warps = [down, across, 1];
    if !spec.uses_tensor_cores() {
        let lane_strides = match spec.problem.major(Role::A) {
            Major::K => [counts[1] * counts[2], counts[2], 1],
            Major::MN => [1, counts[0], counts[0] * counts[1]],
        };
        let threads = |mode: usize| {
            Layout::new([counts[mode], warps[mode]], [lane_strides[mode], WARP * [1, down, 1][mode]])
        };
        let order = |mode: usize| {
            Layout::new([counts[mode] * warps[mode], runs[mode]], [runs[mode], 1]).map(Tiler::Layout)
        };
        let atoms = Layout::from_modes([threads(0)?, threads(1)?, threads(2)?])?;
        let tiled = TiledMma::new(MmaAtom::fma(spec.problem.math.types[2])?, atoms)?;
        return Ok(tiled.permuted(Tiler::ByMode(vec![order(0)?, order(1)?, order(2)?]))?);
    }
    let atom = warp_atom(spec);
    let rows = |side: usize| {
        // A lane has one or two rows of an atom, a quad of lanes apart.
        let (lanes, run, in_atom) = (counts[side], runs[side], atom.shape()[side] / counts[side]);
        if run < in_atom {
            return Ok(Tiler::Keep);
        }
        Layout::new([lanes, in_atom, warps[side], run / in_atom], [run, 1, lanes * run, in_atom])
            .map(Tiler::Layout)
    };
    let in_word = (4 / spec.problem.math.types[0].bytes() as i64).max(1);
    let along_k = match runs[2] * counts[2] {
        step if step < atom.shape()[2] => Tiler::Keep,
        _ => Tiler::Layout(Layout::new([in_word, counts[2], runs[2] / in_word], [1, runs[2], in_word])?),
    };
    let order = Tiler::ByMode(vec![rows(0)?, rows(1)?, along_k]);
    Ok(TiledMma::new(atom, Layout::col_major(warps)?)?.permuted(order)?)
}

/// The warps of the `mma` and `tma` mainloops, and the step that they take together.
pub(super) fn warp_mma(spec: &GemmSpec) -> Result<TiledMma> {
    let (atom, [rows, columns]) = (warp_atom(spec), spec.config.warps.map(i64::from));
    if atom.threads() == 1 {
        // A warp is 8x4 threads. Each has runs of neighbouring rows and columns, and loads vectors along whichever
        // mode is contiguous.
        let along = [Layout::new([8, rows], [4, WARP])?, Layout::new([4, columns], [1, WARP * rows])?];
        let (vector, is_k_major) =
            (VECTOR_BYTES / DType::F32.bytes() as i64, |role| spec.staged_major(role) == Major::K);
        let runs = |role, threads: i64| {
            let has_room = spec.stages_of(role)[0] % (threads * vector) == 0;
            let run = if has_room && !is_k_major(role) { vector } else { 2 };
            Layout::new([threads, run], [run, 1]).map(Tiler::Layout)
        };
        let depth = Tiler::Extent(if is_k_major(Role::A) || is_k_major(Role::B) { vector } else { 1 });
        let step = Tiler::ByMode(vec![runs(Role::A, 8 * rows)?, runs(Role::B, 4 * columns)?, depth]);
        return Ok(TiledMma::new(atom, Layout::from_modes(along)?)?.permuted(step)?);
    }
    // Two atoms along N make B's share the four matrices of one `ldmatrix`.
    let [m, n, k] = atom.shape();
    // The scales of rows 8 apart share a bank, and those of rows 32 apart are neighbours. So those are an atom's halves.
    let down = match spec.problem.math.microscaling {
        Some(_) => Tiler::Layout(Layout::new([8, 2, 4, (rows / 4).max(1)], [1, 32, 8, 64])?),
        None => Tiler::Extent(m * rows),
    };
    let step = Tiler::ByMode(vec![down, Tiler::Extent(2 * n * columns), Tiler::Extent(k)]);
    Ok(TiledMma::new(atom, Layout::col_major([rows, columns, 1])?)?.permuted(step)?)
}

/// One warpgroup's `wgmma` over the tile's whole width.
pub(super) fn warpgroup_mma(spec: &GemmSpec) -> Result<TiledMma> {
    let atom = if spec.config.a_in_registers { MmaAtom::warpgroup_register_a } else { MmaAtom::warpgroup };
    Ok(TiledMma::new(atom(spec.tile()[1], spec.problem.math.types)?, Layout::col_major([1, 1, 1])?)?)
}

/// All of a block's warps, for the transposed product of quantised weights and activations.
pub(super) fn weight_only_mma(spec: &GemmSpec) -> Result<TiledMma> {
    let ([tokens, ..], [across, down]) = (spec.tile(), spec.config.warps.map(i64::from));
    if spec.config.mainloop == Mainloop::Wgmma {
        let atom = MmaAtom::warpgroup_register_a(tokens, spec.problem.math.types)?;
        return PanelFormat::mma(atom, [down * WARP / WARPGROUP, 1], tokens);
    }
    // Two atoms along the tokens make their share the four matrices of one `ldmatrix`.
    PanelFormat::mma(warp_atom(spec), [down, across], num_integer::gcd(tokens, 16 * across))
}

/// The chunks of that product's transpose. `wgmma` spreads its accumulators over threads as `mma.sync` does.
pub(super) fn weight_only_chunks(spec: &GemmSpec) -> Result<ChunkLayout> {
    let ([tokens, ..], [across, down]) = (spec.tile(), spec.config.warps.map(i64::from));
    ChunkLayout::for_mma(PanelFormat::mma(
        warp_atom(spec),
        [down, across],
        num_integer::gcd(tokens, 16 * across),
    )?)?
    .transposed()
}

/// The MMA of a block, or of a pair, into tensor memory.
pub(super) fn tensor_memory_mma(spec: &GemmSpec) -> Result<MmaAtom> {
    Ok(MmaAtom::tensor_memory(spec.pair_blocks(), spec.tile()[1], spec.problem.math.types)?)
}
