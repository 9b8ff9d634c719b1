//! What a planner needs to know about a device, as plain data.

use std::fmt;

use crate::Arch;

/// A `major.minor` number: a compute capability, or a version of CUDA or PTX.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Version(pub u32, pub u32);

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}

/// The size and limits of a device.
///
/// ```
/// use cute_runtime::{Arch, DeviceFacts};
///
/// let mut h100_pcie = DeviceFacts::typical(Arch::Sm90a);
/// h100_pcie.sm_count = 114;
/// assert_eq!(h100_pcie.shared_bytes_per_block, 227 * 1024);
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct DeviceFacts {
    /// The product's name.
    pub name: String,
    /// The newest target that the device runs.
    pub arch: Arch,
    /// The compute capability.
    pub compute_capability: Version,
    /// The number of streaming multiprocessors.
    pub sm_count: u32,
    /// The most threads resident on one SM.
    pub threads_per_sm: u32,
    /// The 32-bit registers of one SM.
    pub registers_per_sm: u32,
    /// The most shared memory that one block can use.
    pub shared_bytes_per_block: u32,
    /// The shared memory of one SM. Each resident block takes 1 KiB of it besides its own.
    pub shared_bytes_per_sm: u32,
    /// The size of the L2 cache.
    pub l2_bytes: u64,
    /// The peak bandwidth of the device's memory.
    pub memory_bytes_per_second: u64,
    /// The CUDA version that the driver implements; `None` without a driver.
    pub driver_version: Option<Version>,
}

impl DeviceFacts {
    /// The published figures of a target's best-known GPU. This needs no device.
    pub fn typical(arch: Arch) -> Self {
        let (name, sm_count, threads_per_sm, l2_mib, gigabytes_per_second) = match arch {
            Arch::Sm80 => ("A100", 108, 2048, 40, 2039),
            Arch::Sm86 => ("RTX 3090", 82, 1536, 6, 936),
            Arch::Sm89 => ("RTX 4090", 128, 1536, 72, 1008),
            Arch::Sm90a => ("H100 SXM", 132, 2048, 50, 3352),
            Arch::Sm103a => ("B300", 148, 2048, 126, 8000),
            Arch::Sm120a => ("RTX 5090", 170, 1536, 96, 1792),
            _ => ("B200", 148, 2048, 126, 8000),
        };
        let (major, minor) = arch.compute_capability();
        Self {
            name: name.to_owned(),
            arch,
            compute_capability: Version(major, minor),
            sm_count,
            threads_per_sm,
            registers_per_sm: 1 << 16,
            shared_bytes_per_block: arch.max_shared_bytes(),
            shared_bytes_per_sm: arch.max_shared_bytes() + 1024,
            l2_bytes: l2_mib << 20,
            memory_bytes_per_second: gigabytes_per_second * 1_000_000_000,
            driver_version: None,
        }
    }

    /// Whether the device runs code for this target.
    pub fn runs(&self, arch: Arch) -> bool {
        arch.runs_on((self.compute_capability.0, self.compute_capability.1))
    }

    /// Whether the device has what came with Hopper: clusters, TMA and dependent launch.
    pub(crate) fn is_hopper_or_newer(&self) -> bool {
        self.compute_capability >= Version(9, 0)
    }
}
