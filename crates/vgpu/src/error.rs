//! Why a request was refused.

use crate::{Fault, Target};

/// Any failure of the virtual GPU.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A kernel or a copy did something wrong. Memory is as it was before the call.
    #[error(transparent)]
    Fault(#[from] Box<Fault>),
    /// A module was refused.
    #[error(transparent)]
    Ptx(#[from] PtxError),
    /// The name is not one of [`Target::ALL`].
    #[error("unknown target `{0}`; the targets are {all}", all = Target::ALL.iter().map(|t| t.name()).collect::<Vec<_>>().join(" "))]
    UnknownTarget(String),
    /// The module has no such kernel.
    #[error("the module has no kernel `{name}`; it has: {}", available.join(", "))]
    UnknownKernel {
        /// The name asked for.
        name: String,
        /// The module's kernels.
        available: Vec<String>,
    },
    /// The shape, resources or arguments of a launch do not suit the kernel or the device.
    #[error("cannot launch `{kernel}`: {reason}")]
    InvalidLaunch {
        /// The kernel's name.
        kernel: String,
        /// The rule that is broken, with its numbers.
        reason: String,
    },
    /// A tensor map breaks one of the driver's rules.
    #[error("invalid tensor map: {0}")]
    InvalidTensorMap(String),
    /// The device, or the host behind it, has too little memory.
    #[error("out of memory: {requested} bytes requested, {available} of the device's free")]
    OutOfMemory {
        /// The size asked for.
        requested: u64,
        /// What the device has left.
        available: u64,
    },
    /// The address is not the start of a live allocation of this device.
    #[error("{0:#x} is not the start of a live allocation of this device")]
    NotAllocated(u64),
}

/// A refused module: where, and why.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("PTX line {line}: {message}")]
#[non_exhaustive]
pub struct PtxError {
    /// The class of the problem.
    pub kind: PtxErrorKind,
    /// The line, counted from 1.
    pub line: u32,
    /// What is wrong.
    pub message: String,
}

/// The classes of [`PtxError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PtxErrorKind {
    /// The text is not valid PTX.
    Malformed,
    /// The instruction or directive is not modelled.
    Unsupported,
    /// The module's target lacks the instruction, or the device cannot run that target.
    WrongTarget,
    /// The module is past a limit of size, nesting or memory.
    TooLarge,
}

impl PtxErrorKind {
    pub(crate) fn at(self, line: u32, message: impl Into<String>) -> PtxError {
        PtxError { kind: self, line, message: message.into() }
    }
}
