//! The instructions that the mainloops use, and how they are spread over a block's threads.

use cute_ptx::prelude::*;
use cute_rs::atom::{Fma, LdMatrix, MmaSync};
use cute_rs::element::{BF16, E2M1x2, E4M3, E5M2, F16, F32, F64, I8, I32, TF32};
use cute_rs::value::Tiler;

use super::VECTOR_BYTES;
use super::spec::GemmSpec;
use crate::Role;

/// The widest multiply that a warp has for these types.
fn warp_atom(spec: &GemmSpec) -> MmaAtom {
    match spec.math.types {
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
        [DType::F64, ..] => MmaSync::<16, 8, 4, F64, F64, F64>::default().into(),
        _ => Fma::<F32>::default().into(),
    }
}

/// The warps of the `mma` and `tma` mainloops, and the step that they take together.
pub(super) fn warp_mma(spec: &GemmSpec) -> Result<TiledMma> {
    let (atom, [rows, columns]) = (warp_atom(spec), spec.config.warps.map(i64::from));
    if atom.threads() == 1 {
        // A warp is 8x4 threads. Each has runs of neighbouring rows and columns, and loads vectors along whichever
        // mode is contiguous.
        let along = [Layout::new([8, rows], [4, WARP])?, Layout::new([4, columns], [1, WARP * rows])?];
        let (vector, is_k_major) =
            (VECTOR_BYTES / DType::F32.bytes() as i64, |role| spec.major(role) == Major::K);
        let runs = |role, threads: i64| {
            let has_room = spec.tile_of(role)[0] % (threads * vector) == 0;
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
    let down = match spec.math.microscaling {
        Some(_) => Tiler::Layout(Layout::new([8, 2, 4, (rows / 4).max(1)], [1, 32, 8, 64])?),
        None => Tiler::Extent(m * rows),
    };
    let step = Tiler::ByMode(vec![down, Tiler::Extent(2 * n * columns), Tiler::Extent(k)]);
    Ok(TiledMma::new(atom, Layout::col_major([rows, columns, 1])?)?.permuted(step)?)
}

/// The `ldmatrix` that feeds [`warp_mma`] from a tile of this type, if there is one.
pub(super) fn matrix_load(dtype: DType, major: Major) -> Option<CopyAtom> {
    Some(match (dtype, major) {
        (DType::F16, Major::K) => LdMatrix::<F16, 4>::default().into(),
        (DType::F16, Major::MN) => LdMatrix::<F16, 4, true>::default().into(),
        (DType::BF16, Major::K) => LdMatrix::<BF16, 4>::default().into(),
        (DType::BF16, Major::MN) => LdMatrix::<BF16, 4, true>::default().into(),
        (DType::TF32, Major::K) => LdMatrix::<TF32, 4>::default().into(),
        (DType::I8, Major::K) => LdMatrix::<I8, 4>::default().into(),
        (DType::E4M3, Major::K) => LdMatrix::<E4M3, 4>::default().into(),
        (DType::E5M2, Major::K) => LdMatrix::<E5M2, 4>::default().into(),
        (DType::E2M1x2, Major::K) => LdMatrix::<E2M1x2, 4>::default().into(),
        _ => return None,
    })
}

/// One warpgroup's `wgmma` of `n` columns. The planner picks `n`, so the atom's type is looked up.
pub(super) fn warpgroup_mma(spec: &GemmSpec, n: i64) -> Result<TiledMma> {
    Ok(TiledMma::new(MmaAtom::warpgroup(n, spec.math.types)?, Layout::col_major([1, 1, 1])?)?)
}

/// The warpgroup that reads 128 rows of sums from tensor memory, each warp those in its own 32 lanes.
pub(super) fn tensor_memory_readers(spec: &GemmSpec) -> Result<TiledMma> {
    let in_lanes = Tiler::Layout(Layout::new([16, 4, 2], [1, WARP, 16])?);
    let step = Tiler::ByMode(vec![in_lanes, Tiler::Keep, Tiler::Keep]);
    Ok(TiledMma::new(warp_atom(spec), Layout::col_major([4, 1, 1])?)?.permuted(step)?)
}

/// Threads that each hold `run` neighbours along the contiguous mode of a `tile`, for work that needs no multiply.
pub(super) fn runs(mut tile: [i64; 2], run: i64, major: Major) -> Result<TiledMma> {
    let along = major.mode();
    tile[along] /= run;
    let mut step = vec![Tiler::Keep; 3];
    step[along] = Tiler::Layout(Layout::new([tile[along], run], [run, 1])?);
    let threads = if major == Major::K { Layout::row_major(tile)? } else { Layout::col_major(tile)? };
    Ok(TiledMma::new(Fma::<F32>::default(), threads)?.permuted(Tiler::ByMode(step))?)
}
