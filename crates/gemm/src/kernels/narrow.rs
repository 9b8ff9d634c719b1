//! How the `mma` mainloop accesses operands that allow no vectors.

use cute_collective::prelude::*;
use cute_rs::value::Major;
use num_integer::Integer;

use super::spec::{GemmSpec, ProblemSpec, contiguous_dimension};
use crate::validate::{Step, ValidProblem};
use crate::{DType, Mainloop, Role};

/// The least that `cp.async` moves.
const WORD_BYTES: i64 = 4;
/// The shared memory that an epilogue may take even if the stages have less: enough for 128×128 accumulators, on every target.
const EPILOGUE_BYTES: i64 = 68 << 10;

impl ProblemSpec {
    /// Records which of A and B consist of whole, aligned words. Only narrow kernels are specialised on that.
    pub(super) fn note_words(&mut self, problem: &ValidProblem) {
        for (role, format) in &mut self.formats {
            let (Role::A | Role::B, Some(major), Some(layout)) =
                (*role, format.major(), problem.layout(*role))
            else {
                continue;
            };
            let in_word = (WORD_BYTES / format.dtype.bytes() as i64).max(1);
            let keeps_alignment =
                |mode: usize| format.steps[mode] != Step::Runtime || layout.strides[mode] % in_word == 0;
            let is_whole = layout.extents[major.mode()] as i64 % in_word == 0;
            if layout.alignment as i64 >= WORD_BYTES && is_whole && (0..3).all(keeps_alignment) {
                format.alignment = format.alignment.max(WORD_BYTES);
                let divisor = &mut self.divisors[contiguous_dimension(*role, major)];
                *divisor = divisor.lcm(&in_word);
            }
        }
    }
}

impl GemmSpec {
    /// Whether the `mma` mainloop loads A or B in less than vectors.
    pub(crate) fn loads_elements(&self, role: Role) -> bool {
        let in_vectors = self.problem.format_in_whole_vectors(role).vector_major();
        self.config.narrow && (self.may_straddle(role) || in_vectors != Some(self.staged_major(role)))
    }

    /// Whether each such load is a word of several elements.
    pub(crate) fn loads_words(&self, role: Role) -> bool {
        let (format, major) = (self.problem.format(role), self.staged_major(role));
        let element = format.dtype.bytes() as i64;
        element < WORD_BYTES
            && !self.may_straddle(role)
            && format.major() == Some(major)
            && format.alignment >= WORD_BYTES
            && self.problem.divisors[contiguous_dimension(role, major)] * element % WORD_BYTES == 0
    }

    /// Whether they are too narrow for `cp.async`, and so pass through registers.
    pub(crate) fn holds_loads(&self, role: Role) -> bool {
        (self.problem.math.types[0].bytes() as i64) < WORD_BYTES
            && self.loads_elements(role)
            && !self.loads_words(role)
    }

    /// A group may start at any row.
    fn may_straddle(&self, role: Role) -> bool {
        self.problem.grouped && role == Role::A && self.problem.format(role).major() == Some(Major::MN)
    }

    /// The contiguous mode of A or B in shared memory. Narrow loads transpose where that helps: plain multiply-adds are
    /// fastest on vectors along M and N, and `ldmatrix` cannot transpose bytes.
    pub(crate) fn staged_major(&self, role: Role) -> Major {
        match self.problem.math.types[0] {
            DType::F32 if self.config.narrow => Major::MN,
            dtype if self.config.narrow && dtype.bytes() == 1 => Major::K,
            _ => self.problem.major(role),
        }
    }

    /// If `mma`'s results pass through shared memory: to add the slices of warps along K, or because D allows no vectors. A warp then
    /// stores neighbours, and so whole sectors.
    pub(crate) fn epilogue_in_shared(&self) -> Option<BlockSplitK> {
        if self.config.mainloop == Mainloop::MmaSync && self.config.warps_along_k > 1 {
            return Some(self.block_split_k());
        }
        let (config, d) = (&self.config, self.problem.format(Role::D));
        let stores_elements = config.mainloop == Mainloop::MmaSync
            && self.problem.math.weights.is_none()
            && d.major().is_some()
            && d.vector_major().is_none();
        let is_whole = config.cluster[2] == 1 && config.stream_k.is_none() && !self.needs_second_kernel();
        // The block takes a single tile.
        let is_last = !self.problem.grouped && !self.problem.grouped_along_k;
        let room = EPILOGUE_BYTES.max(self.stage_bytes() * i64::from(config.stages));
        (stores_elements && is_whole && is_last)
            .then(|| self.block_split_k())
            .filter(|epilogue| epilogue.bytes() <= room)
    }
}
