//! The GPUs that can be modelled, and their limits.

use std::{fmt, str::FromStr};

use crate::{
    Error, PtxErrorKind,
    syntax::{self, ast::ModuleTarget},
};

/// A GPU generation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Target {
    /// Ampere, data centre (A100).
    Sm80,
    /// Ampere, consumer (RTX 3090).
    Sm86,
    /// Ada (RTX 4090).
    Sm89,
    /// Hopper (H100).
    Sm90a,
    /// Blackwell, data centre (B200).
    Sm100a,
    /// Blackwell Ultra (B300).
    Sm103a,
    /// Blackwell, consumer (RTX 5090).
    Sm120a,
}

/// What one SM and one block can hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// Threads in a block.
    pub threads_per_block: u32,
    /// Resident threads on an SM.
    pub threads_per_sm: u32,
    /// Resident blocks on an SM.
    pub blocks_per_sm: u32,
    /// 32-bit registers on an SM.
    pub registers_per_sm: u32,
    /// Static and dynamic shared memory of a block, in bytes.
    pub shared_bytes_per_block: u32,
    /// Shared memory of an SM, in bytes. Each resident block takes 1 KiB more than it asks for.
    pub shared_bytes_per_sm: u32,
    /// Blocks in a cluster; 1 before Hopper.
    pub blocks_per_cluster: u32,
}

impl Target {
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
        (self.sm() / 10, self.sm() % 10)
    }

    /// The SM count of the GPU named beside each variant.
    pub const fn typical_sm_count(self) -> u32 {
        match self {
            Self::Sm80 => 108,
            Self::Sm86 => 82,
            Self::Sm89 => 128,
            Self::Sm90a => 132,
            Self::Sm100a | Self::Sm103a => 148,
            Self::Sm120a => 170,
        }
    }

    /// The limits of this generation.
    pub const fn limits(self) -> Limits {
        let (threads_per_sm, blocks_per_sm, shared_kib, blocks_per_cluster) = match self {
            Self::Sm80 => (2048, 32, 164, 1),
            Self::Sm86 => (1536, 16, 100, 1),
            Self::Sm89 => (1536, 24, 100, 1),
            Self::Sm90a | Self::Sm100a | Self::Sm103a => (2048, 32, 228, 16),
            Self::Sm120a => (1536, 24, 100, 8),
        };
        Limits {
            threads_per_block: 1024,
            threads_per_sm,
            blocks_per_sm,
            registers_per_sm: 65536,
            shared_bytes_per_block: (shared_kib - 1) * 1024,
            shared_bytes_per_sm: shared_kib * 1024,
            blocks_per_cluster,
        }
    }

    /// The oldest target that runs a module, judged by its `.target` directive.
    pub fn for_ptx(ptx: &str) -> Result<Self, Error> {
        let wanted = syntax::parse_target(ptx)?;
        let found = Self::ALL.iter().copied().find(|target| target.runs(wanted));
        found.ok_or_else(|| {
            PtxErrorKind::WrongTarget.at(wanted.line, format!("no modelled GPU runs {wanted}")).into()
        })
    }

    /// Whether this GPU runs code for a module's target.
    pub(crate) fn runs(self, module: ModuleTarget) -> bool {
        match module.suffix {
            Some('a') => module.sm == self.sm(),
            Some(_) => module.sm <= self.sm() && module.sm / 10 == self.sm() / 10,
            None => module.sm <= self.sm(),
        }
    }

    /// The number in the target's name.
    pub(crate) const fn sm(self) -> u32 {
        match self {
            Self::Sm80 => 80,
            Self::Sm86 => 86,
            Self::Sm89 => 89,
            Self::Sm90a => 90,
            Self::Sm100a => 100,
            Self::Sm103a => 103,
            Self::Sm120a => 120,
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Target {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let found = Self::ALL.iter().find(|target| target.name().eq_ignore_ascii_case(name));
        found.copied().ok_or_else(|| Error::UnknownTarget(name.to_owned()))
    }
}
