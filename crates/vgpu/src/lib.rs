//! A virtual NVIDIA GPU: it runs PTX text on the CPU, says what is wrong with a kernel, and counts
//! the events that decide its speed. It models behaviour, not cycles.
//!
//! It shares no code with the rest of cute-rs, and runs the output of nvcc and Triton too.
//! Most programs reach it through `cute-runtime`, which runs the same launch on hardware.
//!
//! ```
//! use cute_vgpu::{Device, Error, FaultKind, LaunchConfig, Options, Target};
//!
//! let ptx = "
//!     .version 8.0
//!     .target sm_80
//!     .address_size 64
//!     .entry iota(.param .u64 out) {
//!         .reg .b32 index; .reg .b64 address;
//!         mov.u32 index, %tid.x;
//!         ld.param.u64 address, [out];
//!         mad.wide.u32 address, index, 4, address;
//!         st.global.u32 [address], index;
//!     }";
//! let device = Device::new(Options::new(Target::Sm80));
//! let (stream, kernel) = (device.create_stream(), device.load(ptx)?.kernel("iota")?);
//! let out = device.allocate("out", 32 * 4)?;
//! let launch = |threads| device.launch(stream, &kernel, &LaunchConfig::new([1, 1, 1], [threads, 1, 1]), &[&out.to_le_bytes()]);
//!
//! assert_eq!(launch(32)?.profile.total.global_store_sectors, 4);
//!
//! let Err(Error::Fault(fault)) = launch(33) else { panic!("the overrun was missed") };
//! assert_eq!(fault.kind, FaultKind::OutOfBounds);
//! assert_eq!(fault.sites[0].thread.unwrap().thread, [32, 0, 0]);
//! # Ok::<(), Error>(())
//! ```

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
