//! The integers that layouts are made of and evaluated on.

use core::fmt;
use core::ops::{Add, BitAnd, BitXor, Div, Mul, Rem, Shl, Shr, Sub};

/// An integer that a layout can be evaluated on.
///
/// With `i64` evaluation computes an offset. With a kernel builder's integer it emits the
/// instructions that compute the offset on the GPU.
pub trait Index:
    Copy
    + From<i64>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Rem<Output = Self>
    + BitAnd<Output = Self>
    + BitXor<Output = Self>
    + Shl<u32, Output = Self>
    + Shr<u32, Output = Self>
{
}

impl Index for i64 {}

/// An extent or a stride: a constant, or a run-time integer with a known divisor.
///
/// `i64` is always constant. A kernel builder's integer may live in a register, which lets a kernel tile
/// `(M,K):(lda,1)` and still know how its addresses are aligned. `==` means "provably equal".
pub trait Leaf: Index + PartialEq + fmt::Debug + fmt::Display {
    /// The value, if it is known now.
    fn as_const(self) -> Option<i64>;

    /// The largest number known to divide the value; 0 if the value is 0.
    fn divisor(self) -> i64;

    /// Whether the value is a multiple of `factor`. A run-time integer may also answer yes by arranging
    /// for that to be checked before it is used.
    fn require_multiple_of(self, factor: i64) -> bool {
        factor != 0 && self.divisor() % factor == 0
    }
}

impl Leaf for i64 {
    #[inline]
    fn as_const(self) -> Option<i64> {
        Some(self)
    }

    fn divisor(self) -> i64 {
        self.saturating_abs()
    }
}
