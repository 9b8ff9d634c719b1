//! How a kernel spends its registers.

use cute_collective::prelude::RegisterSplit;
use cute_ptx::WARPGROUP;
use cute_rs::value::Major;

use super::spec::GemmSpec;
use crate::{DType, Mainloop, Role};

/// The registers of an SM.
pub(crate) const REGISTER_FILE: i64 = 1 << 16;

impl GemmSpec {
    pub(crate) fn accumulator_registers(&self) -> i64 {
        if self.config.mainloop == Mainloop::Tcgen05 {
            return 0;
        }
        let ([m, n, _], math) = (self.tile(), self.problem.math);
        let total = m * n * (math.types[2].bytes() as i64 / 4) / self.tile_threads();
        match self.config.mainloop {
            // Each lane along K has a sum of its own.
            Mainloop::Gemv => {
                m * n * (math.types[2].bytes() as i64 / 4) * self.lanes().counts[2] / self.tile_threads()
            }
            _ if !math.promotes => total,
            Mainloop::Wgmma if self.overlaps_promotion() => 3 * total,
            // One instruction's partial accumulators serve all of a warpgroup's rows.
            Mainloop::Wgmma => total + n / 2,
            _ => 2 * total,
        }
    }

    /// Whether a warpgroup promotes one K tile while the next is multiplied, which takes a second set of partial accumulators.
    pub(crate) fn overlaps_promotion(&self) -> bool {
        let ([m, n, _], math) = (self.tile(), self.problem.math);
        self.config.mainloop == Mainloop::Wgmma
            && math.promotes
            && m == 64 * self.row_parts()
            && n <= if self.scales_columns() { 80 } else { 128 }
            && self.config.stages > 3
            && !self.copies_operands()
            && self.config.stream_k.is_none()
            && !self.config.defers
            && self.mma_threads() <= 2 * WARPGROUP
    }

    /// `None` if an even share of the register file is enough for the consumers.
    pub(super) fn register_split(&self) -> Option<RegisterSplit> {
        let (producer, consumer) = match self.mma_threads() / WARPGROUP {
            2 if self.copies_operands() => (72, 216),
            2 if self.accumulator_registers() > 192 && !self.problem.grouped && !self.stages_scales() => {
                (24, 240)
            }
            2 if self.accumulator_registers() > 64 || self.config.mainloop.has_fragments() => (40, 232),
            3 => (32, 160),
            _ => return None,
        };
        Some(RegisterSplit { producer, consumer })
    }

    /// The registers that an epilogue can fill with inputs ahead of their use. The barriers of a staged store keep ptxas from doing so.
    pub(super) fn spare_registers(&self) -> i64 {
        let has_room =
            self.register_split().is_none_or(|split| split.consumer >= self.accumulator_registers() + 96);
        if self.config.mainloop == Mainloop::Wgmma
            && self.staging().is_some()
            && !self.config.defers
            && has_room
        {
            32
        } else {
            0
        }
    }

    /// The registers of two steps of A and B in a loop of multiply-adds, where a vector along K makes a step four deep.
    fn fma_operand_registers(&self) -> i64 {
        let ([m, n, _], [down, across]) = (self.tile(), self.config.warps.map(i64::from));
        let has_k_major = [Role::A, Role::B].into_iter().any(|role| self.staged_major(role) == Major::K);
        let depth = if has_k_major { 4 } else { 1 };
        if self.problem.math.types[0] == DType::F32 { 2 * depth * (m / down / 8 + n / across / 4) } else { 0 }
    }

    /// The blocks of `mma` that an SM's registers must hold. Left to itself, ptxas takes so many for a small tile that too few
    /// warps remain to hide the latency of shared memory.
    pub(crate) fn least_blocks_per_sm(&self) -> u32 {
        let holds_loads = self.holds_loads(Role::A) || self.holds_loads(Role::B);
        let is_lean = self.problem.formats.len() == 3
            && self.problem.epilogue.is_identity()
            && self.config.stream_k.is_none();
        let wanted = match self.accumulator_registers() {
            _ if self.multiplying_threads() != WARPGROUP || holds_loads || !is_lean => 1,
            ..=16 => 4,
            17..=64 => 3,
            _ => 1,
        };
        let wanted = if self.accumulator_registers() + self.fma_operand_registers()
            > REGISTER_FILE / WARPGROUP / wanted
        {
            1
        } else {
            wanted
        };
        // A cap for more blocks than shared memory holds would only risk a spill.
        let stages = (self.stage_bytes() * i64::from(self.config.stages)).max(1);
        wanted.min(i64::from(self.arch.max_shared_bytes()) / stages).max(1) as u32
    }
}
