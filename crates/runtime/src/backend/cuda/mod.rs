//! NVIDIA GPUs, through cudarc and the driver.

mod code;
mod context;
mod driver;
mod queue;

pub(crate) use code::{Code, Kernel};
pub(crate) use context::{Context, Garbage, id_of};
pub(crate) use queue::{Marker, Queue, Recording};

/// A driver handle that any thread may use.
#[derive(Clone, Copy)]
pub(crate) struct Handle<T>(T);

// SAFETY: a handle is an opaque token, and the driver's calls on it are thread-safe. The one exception,
// an executable graph, is kept behind a mutex.
unsafe impl<T> Send for Handle<*mut T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Handle<*mut T> {}
