//! How addresses are laid out.

use super::registers::Reg;

/// The state space that an instruction names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AddressSpace {
    /// Any of the others, told apart by their windows.
    Generic,
    /// Constants too: they are read-only buffers with global addresses.
    Global,
    /// The block's own shared memory.
    Shared,
    /// The shared memory of any block of the cluster.
    SharedCluster,
    Local,
    Parameter,
}

impl AddressSpace {
    /// The generic address of this space's address 0.
    pub(crate) const fn window(self) -> u64 {
        match self {
            Self::Generic | Self::Global => 0,
            Self::Shared | Self::SharedCluster => 1 << 40,
            Self::Local => 2 << 40,
            Self::Parameter => 3 << 40,
        }
    }

    /// The space that an address of this space lies in.
    #[inline]
    pub(crate) fn resolve(self, address: u64) -> Self {
        if self == Self::Generic { Self::of_generic(address) } else { self }
    }

    /// The space that a generic address lies in.
    pub(crate) fn of_generic(address: u64) -> Self {
        let windowed = [Self::SharedCluster, Self::Local, Self::Parameter];
        windowed.into_iter().find(|space| space.window() >> 32 == address >> 32).unwrap_or(Self::Global)
    }
}

/// As on hardware, a shared address holds its block's rank in the cluster from this bit up.
pub(crate) const RANK_SHIFT: u32 = 24;
pub(crate) const SHARED_OFFSET_MASK: u32 = (1 << RANK_SHIFT) - 1;
/// The system's part of each block's shared memory, which comes first.
pub(crate) const RESERVED_SHARED_BYTES: u32 = 1024;

/// What cooperative groups use of that part. They count on finding it readable.
pub(crate) const GROUP_SCRATCH: std::ops::Range<u32> = 256..RESERVED_SHARED_BYTES;

/// A memory operand.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Address {
    pub space: AddressSpace,
    pub base: Reg,
    pub offset: i64,
}
