//! Which operands a kernel cannot read where they lie, and how they lie once they are repacked.

use cute_rs::value::Major;

use super::format::{Format, runs_forward};
use super::problem::ValidProblem;
use crate::api::mat_layout::FULL_ALIGNMENT;
use crate::api::role::insert;
use crate::{DType, KernelConfig, Mainloop, MatLayout, Role};

/// Each part of the workspace, and each of its rows that is this long, starts at a multiple of this many bytes.
pub(crate) const WORKSPACE_ALIGNMENT: usize = 128;
/// The M and N from which `f32` operands are made M- and N-major first.
const TRANSPOSING_PAYS: usize = 1024;

/// Row-major matrices with aligned rows, as the workspace holds them.
pub(crate) fn packed_layout(dtype: DType, [rows, columns, matrices]: [usize; 3]) -> MatLayout {
    // Padding short rows as far as long ones would make a tall, thin matrix many times its size.
    let alignment = (columns * dtype.bytes()).next_power_of_two().clamp(FULL_ALIGNMENT, WORKSPACE_ALIGNMENT);
    let pitch = columns.next_multiple_of(alignment / dtype.bytes()) as i64;
    MatLayout::strided(dtype, [rows, columns], [pitch, 1])
        .batched(matrices, pitch.saturating_mul(rows as i64))
}

impl ValidProblem {
    /// Gives A and B the layouts in which the kernel of `config` reads them. Returns those that must be copied for that,
    /// each as the source of a copy that makes its second mode contiguous.
    pub(crate) fn repack_for(&mut self, config: &KernelConfig) -> Vec<(Role, MatLayout)> {
        let mut sources = Vec::new();
        for role in [Role::A, Role::B].into_iter().take(if self.weights.is_some() { 1 } else { 2 }) {
            let layout = self.layout(role).expect("a problem without A or B is refused");
            let Some(major) = self.major_to_repack_to(role, &layout, config) else { continue };
            let turned = |layout: MatLayout| if major == Major::MN { layout.transposed() } else { layout };
            let mut source = turned(layout);
            source.extents[2] = if source.strides[2] == 0 { 1 } else { source.extents[2] };
            insert(
                &mut self.operands,
                role,
                turned(packed_layout(layout.dtype, source.extents)).normalized(),
            );
            sources.push((role, source));
        }
        sources
    }

    /// `None` if the kernel reads the operand as it is.
    fn major_to_repack_to(&self, role: Role, layout: &MatLayout, config: &KernelConfig) -> Option<Major> {
        let (format, dtype, mainloop) = (Format::of(role, layout), layout.dtype, config.mainloop);
        // The pass that reorders A's columns reads any layout.
        let is_reordered = self.weights.is_some_and(|weights| weights.is_reordered) && self.m > 0;
        if !mainloop.has_stages() || config.narrow || is_reordered || layout.is_empty() || self.is_empty() {
            return None;
        }
        // The tensor cores and `ldmatrix` transpose only 16-bit elements. Plain loads from shared memory take wider ones.
        let transposes = match dtype {
            DType::F32 | DType::F64 => mainloop.has_fragments(),
            DType::TF32 => {
                mainloop == Mainloop::MmaSync || config.a_in_registers && (role == Role::B) == config.swapped
            }
            _ => dtype.bits() == 16,
        };
        // A group starts at any row.
        let needs_rows = role == Role::A && (self.grouped || self.gathers() || self.weights.is_some());
        let may_be_mn = transposes && !needs_rows;
        // Vectors along K put a multiply-add's two operands in one register bank, which costs a large product more
        // than transposing does.
        let is_large_f32 = dtype == DType::F32 && self.m.min(self.n) >= TRANSPOSING_PAYS;
        let needs_mn = may_be_mn && is_large_f32 || self.grouped_along_k;
        let reads = |major: &Major| if *major == Major::K { !needs_mn } else { may_be_mn };
        // compute-sanitizer takes a `cp.async` of part of a vector for a read of all of it, past the buffer's end.
        let ends_well = |major: &Major| {
            mainloop.loads_by_tma() && !(self.grouped_along_k || role == Role::A && self.gathers())
                || (layout.extents[major.mode()] * dtype.bytes()).is_multiple_of(FULL_ALIGNMENT)
        };
        if format.vector_major().filter(reads).filter(ends_well).is_some() && runs_forward(layout) {
            return None;
        }
        // Not transposing is quicker, where the mainloop allows it.
        let stays_mn = format.major().filter(reads) == Some(Major::MN) && layout.extents[0] >= 64;
        Some(if needs_mn || stays_mn { Major::MN } else { Major::K })
    }
}
