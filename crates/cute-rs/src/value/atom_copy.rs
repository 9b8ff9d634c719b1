//! Copy atoms: which thread reads and which writes each element of one copy instruction.

use super::{Error, Layout, Result};
use crate::{CopyKind, DType};

/// One copy instruction, on elements of one type.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CopyAtom {
    kind: CopyKind,
    dtype: DType,
    src: Layout,
    dst: Layout,
}

impl CopyAtom {
    /// A plain load or store of `elements` contiguous elements: 1, 2, 4, 8 or 16 bytes.
    pub fn vector(dtype: DType, elements: i64) -> Result<Self> {
        Self::one_thread(CopyKind::Vector, dtype, elements, &[1, 2, 4, 8, 16])
    }

    /// A `cp.async` of `elements` contiguous elements: 4, 8 or 16 bytes.
    pub fn cp_async(dtype: DType, elements: i64) -> Result<Self> {
        Self::one_thread(CopyKind::Async, dtype, elements, &[4, 8, 16])
    }

    fn one_thread(kind: CopyKind, dtype: DType, elements: i64, widths: &[i64]) -> Result<Self> {
        let bytes = elements.saturating_mul(dtype.bytes() as i64);
        if !widths.contains(&bytes) {
            return Err(Error::Atom(format!(
                "{elements} {dtype} elements are {bytes} bytes, but this copy moves one of {widths:?}"
            )));
        }
        let layout = Layout::col_major([1, elements])?;
        Ok(Self { kind, dtype, src: layout.clone(), dst: layout })
    }

    /// An `ldmatrix` of 1, 2 or 4 matrices, each eight rows of 16 bytes.
    pub fn ldmatrix(dtype: DType, matrices: i64, transpose: bool) -> Result<Self> {
        let [rows, registers] = matrix_layouts(dtype, matrices, transpose)?;
        Ok(Self { kind: CopyKind::LoadMatrix { transpose }, dtype, src: rows, dst: registers })
    }

    /// An `stmatrix` of 1, 2 or 4 matrices, each eight rows of 16 bytes.
    pub fn stmatrix(dtype: DType, matrices: i64, transpose: bool) -> Result<Self> {
        let [rows, registers] = matrix_layouts(dtype, matrices, transpose)?;
        Ok(Self { kind: CopyKind::StoreMatrix { transpose }, dtype, src: registers, dst: rows })
    }

    /// The instruction family.
    pub fn kind(&self) -> CopyKind {
        self.kind
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// Maps `(thread, value)` to the element that is read there.
    pub fn src_layout(&self) -> &Layout {
        &self.src
    }

    /// Maps `(thread, value)` to the element that is written there.
    pub fn dst_layout(&self) -> &Layout {
        &self.dst
    }

    /// The side on which threads own their elements. A tiled copy's thread/value layout describes this side.
    pub fn ref_layout(&self) -> &Layout {
        if matches!(self.kind, CopyKind::StoreMatrix { .. }) { &self.src } else { &self.dst }
    }

    /// How many threads execute the instruction together.
    pub fn threads(&self) -> i64 {
        self.ref_layout().extents()[0]
    }

    /// How many elements each thread owns.
    pub fn values(&self) -> i64 {
        self.ref_layout().extents()[1]
    }
}

/// The layouts of the rows in shared memory and of the registers.
fn matrix_layouts(dtype: DType, matrices: i64, transpose: bool) -> Result<[Layout; 2]> {
    if !matches!(matrices, 1 | 2 | 4) {
        return Err(Error::Atom(format!("ldmatrix and stmatrix move 1, 2 or 4 matrices, not {matrices}")));
    }
    if dtype.bits() > 32 || transpose && dtype.bits() != 16 {
        let verb = if transpose { "transpose" } else { "move" };
        return Err(Error::Atom(format!("ldmatrix and stmatrix cannot {verb} {dtype} elements")));
    }
    // In bits. Lanes past the last row supply no address of their own.
    let rows = [Layout::new([8 * matrices, 4 / matrices], [128, 0])?, Layout::new(128, 1)?];
    let registers = if transpose {
        [Layout::new([4, 8], [256, 16])?, Layout::new([16, 2, matrices], [1, 128, 1024])?]
    } else {
        [Layout::new(32, 32)?, Layout::new([32, matrices], [1, 1024])?]
    };
    let in_elements = |modes: [Layout; 2]| {
        Layout::from_modes(modes.map(|mode| mode.coalesce()))?.upcast(dtype.bits() as i64)
    };
    Ok([in_elements(rows)?, in_elements(registers)?])
}
