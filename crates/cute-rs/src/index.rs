//! The integers that layouts are evaluated on.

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
