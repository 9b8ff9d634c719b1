//! Tiles whose N is an argument. A wave of them can then fit any number of rows without a new compilation.
//!
//! The kernel has registers and shared memory for its widest tile, and an MMA instruction for each width. It
//! suits a swapped kernel, where N runs across D's rows, so that a narrower tile only stores fewer of them.

use cute_ptx::prelude::*;

use super::spec::GemmSpec;
use super::staging::Staging;
use crate::{KernelConfig, Role};

/// The registers of sums times the widths that ptxas gets through in a third of a second. Its time grows faster
/// than either.
const MOST_WORK: u32 = 768;

/// The step between the widths that `wgmma` has for a type.
pub(super) fn step(dtype: DType) -> u16 {
    if dtype == DType::I8 { 16 } else { 8 }
}

/// The widths that the kernel of `config` takes, narrowest first.
pub(crate) fn widths(config: &KernelConfig, dtype: DType) -> impl Iterator<Item = u16> + use<> {
    let Some(room) = config.room else { return (config.tile[1]..=config.tile[1]).step_by(1) };
    let warps = u32::from(config.warps[0]) / if config.ping_pong { 2 } else { 1 };
    let sums = u32::from(config.tile[0]) * u32::from(room) / (warps.max(1) * WARP as u32);
    let count = (MOST_WORK / sums.max(1)).clamp(1, (room / step(dtype)).max(1).into()) as u16;
    (room - (count - 1) * step(dtype)..=room).step_by(step(dtype).into())
}

pub(super) fn check(spec: &GemmSpec, room: u16) -> Result<(), String> {
    let (config, math) = (&spec.config, spec.math);
    let stores_rows =
        Staging::of(spec).is_some_and(|staging| staging.is_by_tma() && staging.major() == Major::MN);
    let widths = || widths(config, math.types[0]);
    if !room.is_multiple_of(step(math.types[0])) {
        Err(format!("its room must be a multiple of {}", step(math.types[0])))
    } else if !widths().any(|width| width == config.tile[1]) {
        Err(format!("with room for {room}, the tile's N must be one of {:?}", widths().collect::<Vec<_>>()))
    } else if config.cluster[0] > 1 || config.slices() > 1 || math.promotes || math.scaling[1].blocks_across {
        Err("room rules out clusters along M, split-K, promoted sums and blocks of scales along N".to_owned())
    } else if !stores_rows || spec.pairs_columns || spec.major(Role::B) != Major::K {
        Err("room needs the kernel's B to be K-major, and its D M-major and within TMA's reach".to_owned())
    } else {
        Ok(())
    }
}

/// Records `body` for each width that the kernel takes, and runs the one that is `width`.
pub(super) fn branch_on(spec: &GemmSpec, width: Int, body: &impl Fn(i64) -> Result) -> Result {
    fn bisect(widths: &[i64], width: Int, body: &impl Fn(i64) -> Result) -> Result {
        if let [only] = widths {
            return body(*only);
        }
        let (narrow, wide) = widths.split_at(widths.len() / 2);
        if_else(width.lt(wide[0]), || bisect(narrow, width, body), || bisect(wide, width, body))
    }
    bisect(&widths(&spec.config, spec.math.types[0]).map(i64::from).collect::<Vec<_>>(), width, body)
}
