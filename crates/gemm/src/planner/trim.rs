//! Where a kernel gets [`trims`](crate::KernelConfig::trims).

use cute_collective::load::TmaLoader;

use crate::Role;
use crate::kernels::GemmSpec;

/// Whether TMA may have to fill many rows with zeros, in many more K tiles than the first of each stage, which are never trimmed.
///
/// The answer is the same for every M, so that a weight needs no more kernels for it. A tile without such rows runs as fast.
pub(super) fn may_gain_from_trimming(spec: &GemmSpec, [n, k]: [usize; 2]) -> bool {
    let config = spec.config;
    let may_overhang = |(side, role): (usize, Role)| {
        let rows = usize::from(
            config.room.filter(|_| side == 1).unwrap_or(config.tile[side]) * config.cluster[side],
        );
        let is_along_m = (side == 1) == config.swapped;
        let most_absent = if is_along_m { rows - 1 } else { n.next_multiple_of(rows) - n };
        spec.can_trim(role) && most_absent as i64 >= TmaLoader::FEWEST_TRIMMED_ROWS
    };
    k >= 2 * usize::from(config.stages) * usize::from(config.tile[2])
        && [Role::A, Role::B].into_iter().enumerate().any(may_overhang)
}
