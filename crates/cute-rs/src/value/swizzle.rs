//! Swizzles, and the shared-memory layouts that use them.

use std::fmt;

use super::{Error, IntoCoord, Layout, Result, Tuple};
use crate::{DType, Index, Major, SwizzleWidth};

/// `Sw<B,M,S>`: XORs the `B` bits that start at bit `M + S` into the `B` bits that start at bit `M`.
///
/// With a negative `S` the lower bits are XORed into the higher. A swizzle is its own inverse. This type
/// is the bare function; [`SwizzledLayout`] applies it to elements and [`SharedLayout`] to bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Swizzle {
    bits: u32,
    base: u32,
    shift: i32,
}

impl Swizzle {
    /// The swizzle that changes nothing.
    pub const NONE: Self = Self { bits: 0, base: 4, shift: 3 };

    /// `Sw<bits,base,shift>`. The two bit fields must not overlap.
    pub fn new(bits: u32, base: u32, shift: i32) -> Result<Self> {
        let swizzle = Self { bits, base, shift };
        if shift.unsigned_abs() < bits {
            return Err(Error::Swizzle(format!(
                "{swizzle} moves {bits} bits by only {shift}, so its fields overlap"
            )));
        }
        if u64::from(bits) + u64::from(base) + u64::from(shift.unsigned_abs()) > 62 {
            return Err(Error::Overflow(format!("{swizzle} reaches past bit 62")));
        }
        Ok(swizzle)
    }

    /// The swizzled `offset`.
    pub fn apply<I: Index>(self, offset: I) -> I {
        let (field, distance) = (((1_i64 << self.bits) - 1) << self.base, self.shift.unsigned_abs());
        match self.shift {
            _ if self.bits == 0 => offset,
            0.. => offset ^ ((offset >> distance) & I::from(field)),
            _ => offset ^ ((offset & I::from(field)) << distance),
        }
    }

    /// The distance at which the pattern repeats: `apply(x + period) = apply(x) + period`.
    pub fn period(self) -> i64 {
        if self.bits == 0 { 1 } else { 1 << (self.bits + self.base + self.shift.unsigned_abs()) }
    }

    /// The length of the aligned runs that stay contiguous; `None` if everything does.
    pub fn run_length(self) -> Option<i64> {
        (self.bits != 0).then(|| 1 << self.base)
    }
}

impl fmt::Display for Swizzle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Sw<{},{},{}>", self.bits, self.base, self.shift)
    }
}

/// `swizzle o offset o layout`, with the swizzle acting on element offsets.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SwizzledLayout {
    /// Applied last, to a count of elements.
    pub swizzle: Swizzle,
    /// Added before the swizzle.
    pub offset: i64,
    /// Applied first.
    pub layout: Layout,
}

impl SwizzledLayout {
    /// The element offset of `coord`.
    pub fn eval(&self, coord: impl IntoCoord<i64>) -> Result<i64> {
        Ok(self.swizzle.apply(self.layout.locate_from(self.offset.into(), &coord.into_coord())?.linear()))
    }
}

impl fmt::Display for SwizzledLayout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} o {} o {}", self.swizzle, self.offset, self.layout)
    }
}

impl SwizzleWidth {
    /// Every width, narrowest first.
    pub const ALL: [Self; 4] = [Self::None, Self::B32, Self::B64, Self::B128];

    /// The bytes in a row.
    pub fn bytes(self) -> i64 {
        16 << self as u32
    }

    /// The swizzle, as it acts on byte addresses.
    pub fn on_bytes(self) -> Swizzle {
        Swizzle { bits: self as u32, ..Swizzle::NONE }
    }

    /// The widest swizzle whose rows divide a run of `bytes`.
    pub fn widest_dividing(bytes: i64) -> Option<Self> {
        Self::ALL.into_iter().rev().find(|width| bytes % width.bytes() == 0)
    }
}

/// A layout of elements in shared memory, with a swizzle that acts on their byte addresses.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SharedLayout {
    /// The type of the elements.
    pub dtype: DType,
    /// Applied last, to a count of bytes.
    pub swizzle: Swizzle,
    /// Counts elements.
    pub layout: Layout,
}

impl SharedLayout {
    /// `layout` with no swizzle.
    pub fn plain(dtype: DType, layout: impl Into<Layout>) -> Self {
        Self { dtype, swizzle: Swizzle::NONE, layout: layout.into() }
    }

    /// The `(MN, K)` block of eight swizzled rows that tiles for TMA and the tensor cores are made of:
    /// CuTe's `Layout_K_SW128_Atom` and its siblings.
    pub fn atom(dtype: DType, major: Major, width: SwizzleWidth) -> Self {
        let row = width.bytes() / dtype.bytes() as i64;
        let layout = match major {
            Major::MN => Layout::new([row, 8], [1, row]),
            Major::K => Layout::new([8, row], [row, 1]),
        };
        Self { dtype, swizzle: width.on_bytes(), layout: layout.expect("an atom is small and flat") }
    }

    /// Repeats this layout as [`Layout::tile_to_shape`] does.
    pub fn tile_to_shape(&self, shape: impl Into<Tuple>, order: Option<&[i64]>) -> Result<Self> {
        Ok(Self { layout: self.layout.tile_to_shape(shape, order)?, ..*self })
    }

    /// The byte offset of `coord` in a buffer aligned to the swizzle's period.
    pub fn byte_offset(&self, coord: impl IntoCoord<i64>) -> Result<i64> {
        Ok(self.swizzle.apply(super::leaf::checked_mul(self.layout.eval(coord)?, self.dtype.bytes() as i64)?))
    }
}
