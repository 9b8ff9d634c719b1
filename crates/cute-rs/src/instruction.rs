//! The words in which both forms of layout describe instructions and their operands.

/// One of the three matrices of `C += A * B`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operand {
    /// `M x K`.
    A,
    /// `N x K`.
    B,
    /// `M x N`.
    C,
}

impl Operand {
    /// Which two of M, N and K (0, 1 and 2) this operand spans.
    pub fn dimensions(self) -> [usize; 2] {
        match self {
            Self::A => [0, 2],
            Self::B => [1, 2],
            Self::C => [0, 1],
        }
    }
}

/// The instruction family of an MMA atom.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MmaKind {
    /// One thread's fused multiply-add.
    Fma,
    /// A warp's `mma.sync`, on registers.
    Warp,
    /// A warpgroup's `wgmma`, with A and B in shared memory.
    Warpgroup,
    /// A warpgroup's `wgmma`, with A in registers and B in shared memory.
    WarpgroupRegisterA,
    /// `tcgen05.mma`, which one thread issues for one block or two, with A and B in shared memory and C in tensor memory.
    TensorMemory,
}

/// The instruction family of a copy atom.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CopyKind {
    /// One thread's plain load or store of contiguous elements.
    Vector,
    /// One thread's `cp.async` of contiguous elements from global to shared memory.
    Async,
    /// A warp's `ldmatrix`.
    LoadMatrix {
        /// Whether each matrix of 8x8 16-bit elements is transposed on the way.
        transpose: bool,
    },
    /// A warp's `stmatrix`.
    StoreMatrix {
        /// Whether each matrix of 8x8 16-bit elements is transposed on the way.
        transpose: bool,
    },
}

/// Which mode of an `(MN, K)` operand is contiguous.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Major {
    /// The first mode: M for A, N for B.
    MN,
    /// The second mode.
    K,
}

impl Major {
    /// The position of the contiguous mode.
    pub fn mode(self) -> usize {
        usize::from(self == Self::K)
    }
}

/// The swizzles that TMA and the tensor cores know, by the width of the rows that they permute.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum SwizzleWidth {
    /// Rows of 16 bytes, not permuted.
    None,
    /// Rows of 32 bytes.
    B32,
    /// Rows of 64 bytes.
    B64,
    /// Rows of 128 bytes.
    B128,
}
