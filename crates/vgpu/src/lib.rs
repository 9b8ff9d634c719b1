//! A virtual NVIDIA GPU: it runs PTX text on the CPU, says what is wrong with a kernel, and counts
//! the events that decide its speed. It models behaviour, not cycles.

#![forbid(unsafe_code)]

mod check;
mod counters;
mod decode;
mod device;
mod error;
mod fault;
mod host;
mod launch;
mod machine;
mod module;
mod numeric;
mod options;
mod program;
mod syntax;
mod target;
mod tensor_map;
mod trace;

pub use counters::{Counters, LineCounters, Profile};
pub use device::Device;
pub use error::{Error, PtxError, PtxErrorKind};
pub use fault::{Fault, FaultKind, MemoryLocation, Site, SourceLine, Space, ThreadId};
pub use host::streams::{Event, Stream};
pub use launch::{LaunchConfig, LaunchReport, Occupancy};
pub use module::{Kernel, Module, Parameter};
pub use options::{Checks, Options};
pub use target::{Limits, Target};
pub use tensor_map::{ElementType, OutOfRangeFill, Swizzle, TensorMap};
pub use trace::Trace;
