//! What can go wrong with a type-level layout once the program runs.

use core::fmt;

/// A rule that a run-time integer breaks. Static integers that break a rule do not compile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An extent is below 0.
    #[error("range: extent {extent} is negative")]
    NegativeExtent {
        /// The extent.
        extent: i64,
    },
    /// A tile has no elements.
    #[error("range: a tile of extent 0 covers nothing")]
    EmptyTile,
    /// An extent or a stride of the result does not fit 64 bits.
    #[error("overflow: {a} * {b} does not fit 64 bits")]
    ProductOverflow {
        /// One factor.
        a: i64,
        /// The other.
        b: i64,
    },
    /// A layout's size, or one of its offsets, does not fit 64 bits.
    #[error("overflow: the size or the offsets of a layout do not fit 64 bits")]
    Overflow,
    /// An extent does not hold a whole number of blocks. `None` stands for a kernel's register.
    #[error("divisibility: extent {} is not known to be a multiple of {}", Known(*extent), Known(*block))]
    Indivisible {
        /// The extent to fill.
        extent: Option<i64>,
        /// The block's extent.
        block: Option<i64>,
    },
    /// A run-time stride would put some of a copy's vectors off their alignment.
    #[error("alignment: stride {} is not known to be a multiple of a vector of {vector}", Known(*stride))]
    Misaligned {
        /// The stride, or `None` for a kernel's register.
        stride: Option<i64>,
        /// The elements in a vector.
        vector: i64,
    },
    /// An integer of a coordinate is negative, or past the end of its mode.
    #[error("range: index {index} is outside a mode of size {size}")]
    OutsideShape {
        /// The integer.
        index: i64,
        /// The size of its mode.
        size: i64,
    },
}

struct Known(Option<i64>);

impl fmt::Display for Known {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(value) => value.fmt(f),
            None => f.write_str("(a register)"),
        }
    }
}
