//! What a kernel may assume about an operand's strides and alignment.

use cute_rs::value::Major;

use crate::api::overlap::overlaps_itself;
use crate::{DType, MatLayout, Role};

/// The bytes that the widest load or store moves.
pub(crate) const VECTOR_BYTES: i64 = 16;

/// What a kernel knows about one stride.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Step {
    Zero,
    One,
    /// It is a parameter, and keeps the operand's alignment.
    Runtime,
}

/// What a kernel knows about an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Format {
    pub(crate) dtype: DType,
    pub(crate) steps: [Step; 3],
    /// The bytes that divide the address and every run-time stride: those of a vector, of an element, or for a narrow kernel of a word.
    pub(crate) alignment: i64,
}

impl Format {
    /// `layout` is normalised: a stride that is never used is 0.
    pub(crate) fn of(role: Role, layout: &MatLayout) -> Self {
        let is_matrix = matches!(role, Role::A | Role::B) || role.is_written();
        let contiguous = [1, 0].into_iter().find(|&mode| layout.strides[mode] == 1);
        // A lone row or column is as contiguous as any.
        let contiguous = contiguous.or([1, 0]
            .into_iter()
            .find(|&mode| is_matrix && (layout.extents[mode] == 1 || layout.is_empty())));
        let steps = std::array::from_fn(|mode| match layout.strides[mode] {
            _ if contiguous == Some(mode) => Step::One,
            0 if !is_matrix && mode < 2 => Step::Zero,
            _ => Step::Runtime,
        });
        let element = layout.dtype.bytes() as i64;
        let keeps_alignment = |mode: usize| {
            steps[mode] != Step::Runtime || layout.strides[mode] % (VECTOR_BYTES / element) == 0
        };
        let aligned =
            (layout.alignment as i64 == VECTOR_BYTES || layout.is_empty()) && (0..3).all(keeps_alignment);
        Self { dtype: layout.dtype, steps, alignment: if aligned { VECTOR_BYTES } else { element } }
    }

    /// Contiguous, aligned rows.
    pub(crate) fn packed(dtype: DType) -> Self {
        Self { dtype, steps: [Step::Runtime, Step::One, Step::Runtime], alignment: VECTOR_BYTES }
    }

    /// The same, relying on no more alignment than an element has.
    pub(crate) fn unaligned(self) -> Self {
        Self { alignment: self.dtype.bytes() as i64, ..self }
    }

    pub(crate) fn major(&self) -> Option<Major> {
        [Major::K, Major::MN].into_iter().find(|major| self.steps[major.mode()] == Step::One)
    }

    /// The contiguous mode, if its runs start at aligned addresses.
    pub(crate) fn vector_major(&self) -> Option<Major> {
        self.major().filter(|_| self.alignment == VECTOR_BYTES)
    }
}

/// Whether each row or column lies after the one before, as a tensor map's must.
pub(crate) fn runs_forward(layout: &MatLayout) -> bool {
    const STRIDE_LIMIT: i64 = 1 << 40;
    let plane = MatLayout { extents: [layout.extents[0], layout.extents[1], 1], ..*layout };
    let in_range = |stride: &i64| (0..STRIDE_LIMIT / layout.dtype.bytes() as i64).contains(stride);
    layout.strides.iter().all(in_range) && !overlaps_itself(&plane)
}
