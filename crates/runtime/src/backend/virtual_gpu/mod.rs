//! The virtual GPU. Its operations have run by the time they return, so only graphs need a queue.

mod machine;
mod queue;
mod tape;

pub(crate) use machine::{Code, Kernel, Machine};
pub(crate) use queue::{Marker, Queue};
pub(crate) use tape::Recording;

use crate::Error;

impl From<cute_vgpu::Error> for Error {
    fn from(error: cute_vgpu::Error) -> Self {
        use cute_vgpu::Error as Virtual;
        match error {
            Virtual::Fault(fault) => Self::Fault(fault),
            Virtual::Ptx(error) => Self::Jit { log: error.to_string() },
            Virtual::OutOfMemory { requested, .. } => Self::OutOfMemory { bytes: Some(requested.into()) },
            other => Self::Virtual(other),
        }
    }
}
