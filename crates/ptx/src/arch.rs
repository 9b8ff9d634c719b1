//! The GPU architectures that kernels are generated for.

use std::{fmt, str::FromStr};

/// A PTX target.
///
/// Code for a plain target also runs on every later GPU. A target that ends in `a` has instructions
/// that only its own generation executes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Arch {
    /// Ampere, data centre (A100).
    Sm80,
    /// Ampere, consumer (RTX 30, A10).
    Sm86,
    /// Ada (RTX 40, L4).
    Sm89,
    /// Hopper (H100, H200).
    Sm90a,
    /// Blackwell, data centre (B200).
    Sm100a,
    /// Blackwell Ultra (B300).
    Sm103a,
    /// Blackwell, consumer (RTX 50).
    Sm120a,
}

impl Arch {
    /// Every target, oldest first.
    pub const ALL: &[Self] =
        &[Self::Sm80, Self::Sm86, Self::Sm89, Self::Sm90a, Self::Sm100a, Self::Sm103a, Self::Sm120a];

    /// The name in a `.target` directive, such as `sm_90a`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Sm80 => "sm_80",
            Self::Sm86 => "sm_86",
            Self::Sm89 => "sm_89",
            Self::Sm90a => "sm_90a",
            Self::Sm100a => "sm_100a",
            Self::Sm103a => "sm_103a",
            Self::Sm120a => "sm_120a",
        }
    }

    /// The compute capability, as (major, minor).
    pub const fn compute_capability(self) -> (u32, u32) {
        match self {
            Self::Sm80 => (8, 0),
            Self::Sm86 => (8, 6),
            Self::Sm89 => (8, 9),
            Self::Sm90a => (9, 0),
            Self::Sm100a => (10, 0),
            Self::Sm103a => (10, 3),
            Self::Sm120a => (12, 0),
        }
    }

    /// Whether a GPU of this compute capability runs code for this target.
    pub fn runs_on(self, compute_capability: (u32, u32)) -> bool {
        match self {
            Self::Sm80 | Self::Sm86 | Self::Sm89 => compute_capability >= self.compute_capability(),
            _ => compute_capability == self.compute_capability(),
        }
    }

    /// The newest target that a GPU of this compute capability runs; `None` before Ampere.
    pub fn newest_for(compute_capability: (u32, u32)) -> Option<Self> {
        Self::ALL.iter().rev().copied().find(|arch| arch.runs_on(compute_capability))
    }

    /// The most shared memory that a block can have on this target's own GPUs, in bytes.
    pub const fn max_shared_bytes(self) -> u32 {
        1024 * match self {
            Self::Sm80 => 163,
            Self::Sm86 | Self::Sm89 | Self::Sm120a => 99,
            Self::Sm90a | Self::Sm100a | Self::Sm103a => 227,
        }
    }

    /// The oldest PTX ISA version that knows this target.
    pub const fn first_ptx_version(self) -> (u32, u32) {
        match self {
            Self::Sm80 => (7, 0),
            Self::Sm86 => (7, 1),
            Self::Sm89 => (7, 8),
            Self::Sm90a => (8, 0),
            Self::Sm100a => (8, 6),
            Self::Sm103a => (8, 8),
            Self::Sm120a => (8, 7),
        }
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A name that is not one of [`Arch::ALL`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("unknown architecture `{0}`; the architectures are {all}", all = Arch::ALL.iter().map(|arch| arch.name()).collect::<Vec<_>>().join(" "))]
pub struct UnknownArch(String);

impl FromStr for Arch {
    type Err = UnknownArch;

    fn from_str(name: &str) -> Result<Self, UnknownArch> {
        let found = Self::ALL.iter().find(|arch| arch.name().eq_ignore_ascii_case(name));
        found.copied().ok_or_else(|| UnknownArch(name.to_owned()))
    }
}
