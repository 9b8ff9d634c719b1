//! The few operations in which the devices differ.
//!
//! Validation, lifetimes, scratch and caching live above this module, so both devices refuse the same
//! calls with the same errors.

pub(crate) mod cuda;

use std::{sync::Arc, time::Duration};

use cudarc::driver::CudaStream;

use crate::{
    Arg, DeviceFacts, DeviceId, LaunchConfig, MemoryUse, Result, TensorMapSpec, Version, slice::Region,
    tensor_map::Descriptor,
};

/// Evaluates one expression for whichever back end a value belongs to.
macro_rules! either {
    ($value:expr, $inner:ident => $body:expr) => {
        match $value {
            Self::Cuda($inner) => $body,
        }
    };
}

/// Work that a stream does without the host, and that a graph can therefore hold.
#[derive(Clone, Copy)]
pub(crate) enum Command<'a> {
    Launch { kernel: &'a Kernel, config: &'a LaunchConfig, args: &'a [Arg<'a>] },
    Fill { to: Region<'a>, pattern: &'a [u8] },
    Copy { to: Region<'a>, from: Region<'a> },
}

/// What only a real compiler knows about a kernel.
#[derive(Clone, Copy)]
pub(crate) struct Compiled {
    pub(crate) registers: u32,
    pub(crate) local_bytes: u32,
    pub(crate) max_threads: u32,
}

#[derive(Clone)]
pub(crate) enum Backend {
    Cuda(Arc<cuda::Context>),
}

pub(crate) enum Queue {
    Cuda(cuda::Queue),
}

pub(crate) enum Marker {
    Cuda(cuda::Marker),
}

pub(crate) enum Recording {
    Cuda(cuda::Recording),
}

pub(crate) enum Code {
    Cuda(cuda::Code),
}

pub(crate) enum Kernel {
    Cuda(cuda::Kernel),
}

impl Backend {
    pub(crate) fn cuda(&self) -> Option<&Arc<cuda::Context>> {
        match self {
            Self::Cuda(context) => Some(context),
        }
    }

    pub(crate) fn id(&self) -> DeviceId {
        either!(self, device => device.id())
    }

    pub(crate) fn facts(&self) -> &DeviceFacts {
        either!(self, device => device.facts())
    }

    pub(crate) fn memory_use(&self) -> Result<MemoryUse> {
        either!(self, device => device.memory_use())
    }

    pub(crate) fn synchronize(&self) -> Result<()> {
        either!(self, device => device.synchronize())
    }

    pub(crate) fn allocate(&self, bytes: usize) -> Result<u64> {
        either!(self, device => device.allocate(bytes))
    }

    /// Frees memory once the device has finished with it.
    ///
    /// # Safety
    ///
    /// `address` must come from [`Self::allocate`], and must not be used again.
    pub(crate) unsafe fn free(&self, address: u64) {
        match self {
            // SAFETY: the caller's promise is the same.
            Self::Cuda(context) => unsafe { context.release(cuda::Garbage::Memory(address)) },
        }
    }

    /// Gives a new allocation its contents, or zeros, outside any stream.
    pub(crate) fn initialize(&self, region: Region<'_>, contents: Option<&[u8]>) -> Result<()> {
        if region.bytes == 0 {
            return Ok(());
        }
        either!(self, device => device.initialize(region, contents))
    }

    pub(crate) fn encode_tensor_map(&self, address: u64, spec: &TensorMapSpec) -> Result<Descriptor> {
        either!(self, device => device.encode_tensor_map(address, spec))
    }

    pub(crate) fn new_queue(&self) -> Result<Queue> {
        match self {
            Self::Cuda(context) => cuda::Queue::new(context).map(Queue::Cuda),
        }
    }

    pub(crate) fn load(&self, ptx: &str, ptx_version: Option<Version>) -> Result<Code> {
        match self {
            Self::Cuda(context) => cuda::Code::load(context, ptx, ptx_version).map(Code::Cuda),
        }
    }
}

impl Queue {
    pub(crate) fn cudarc(&self) -> Option<&Arc<CudaStream>> {
        match self {
            Self::Cuda(queue) => Some(queue.cudarc()),
        }
    }

    pub(crate) fn synchronize(&self) -> Result<()> {
        either!(self, queue => queue.synchronize())
    }

    pub(crate) fn upload(&self, to: Region<'_>, from: &[u8]) -> Result<()> {
        either!(self, queue => queue.upload(to, from))
    }

    pub(crate) fn download(&self, to: &mut [u8], from: Region<'_>) -> Result<()> {
        either!(self, queue => queue.download(to, from))
    }

    /// # Safety
    ///
    /// The command's kernel and regions must be this device's, the regions of a copy equally long, and
    /// a launch as [`Stream::launch`](crate::Stream::launch) requires and checks.
    pub(crate) unsafe fn submit(&self, command: Command<'_>) -> Result<()> {
        match self {
            // SAFETY: the caller's promise is the same.
            Self::Cuda(queue) => unsafe { queue.submit(command) },
        }
    }

    pub(crate) fn record(&self) -> Result<Marker> {
        match self {
            Self::Cuda(queue) => queue.record().map(Marker::Cuda),
        }
    }

    pub(crate) fn wait(&self, marker: &Marker) -> Result<()> {
        match (self, marker) {
            (Self::Cuda(queue), Marker::Cuda(marker)) => queue.wait(marker),
        }
    }

    /// Whether anyone, this crate or another library, is capturing the stream.
    pub(crate) fn is_capturing(&self) -> Result<bool> {
        either!(self, queue => queue.is_capturing())
    }

    pub(crate) fn begin_capture(&self) -> Result<()> {
        either!(self, queue => queue.begin_capture())
    }

    pub(crate) fn end_capture(&self) -> Result<Recording> {
        match self {
            Self::Cuda(queue) => queue.end_capture().map(Recording::Cuda),
        }
    }

    /// # Safety
    ///
    /// The recording must be this device's, and all that its commands use must still be alive.
    pub(crate) unsafe fn replay(&self, recording: &Recording) -> Result<()> {
        match (self, recording) {
            // SAFETY: the caller's promise is the same.
            (Self::Cuda(queue), Recording::Cuda(recording)) => unsafe { queue.replay(recording) },
        }
    }
}

impl Marker {
    pub(crate) fn synchronize(&self) -> Result<()> {
        either!(self, marker => marker.synchronize())
    }

    pub(crate) fn elapsed_since(&self, start: &Self) -> Result<Duration> {
        match (self, start) {
            (Self::Cuda(end), Self::Cuda(start)) => end.elapsed_since(start),
        }
    }
}

impl Code {
    pub(crate) fn log(&self) -> &str {
        either!(self, code => code.log())
    }

    /// The kernel is valid for as long as this code lives.
    pub(crate) fn kernel(&self, name: &str) -> Result<Kernel> {
        match self {
            Self::Cuda(code) => code.kernel(name).map(Kernel::Cuda),
        }
    }
}

impl Kernel {
    pub(crate) fn static_shared_bytes(&self) -> u32 {
        either!(self, kernel => kernel.static_shared_bytes())
    }

    pub(crate) fn compiled(&self) -> Option<Compiled> {
        match self {
            Self::Cuda(kernel) => Some(kernel.compiled()),
        }
    }

    pub(crate) fn resident_blocks_per_sm(&self, config: &LaunchConfig) -> Result<u32> {
        either!(self, kernel => kernel.resident_blocks_per_sm(config))
    }

    pub(crate) fn resident_clusters(&self, config: &LaunchConfig) -> Result<u32> {
        either!(self, kernel => kernel.resident_clusters(config))
    }
}
