//! The few operations in which the devices differ.
//!
//! Validation, lifetimes, scratch and caching live above this module, so both devices refuse the same
//! calls with the same errors.

// With one back end, its matches have one arm, and only the virtual GPU names allocations.
#![cfg_attr(not(feature = "vgpu"), allow(irrefutable_let_patterns, unreachable_patterns, unused_variables))]

pub(crate) mod cuda;
#[cfg(feature = "vgpu")]
pub(crate) mod virtual_gpu;

use std::{fmt, sync::Arc, time::Duration};

use crate::{
    DeviceFacts, DeviceId, Error, LaunchConfig, MemoryUse, Result, TensorMapSpec, Version, arg::Args,
    slice::Region, tensor_map::Descriptor,
};

const MIXED_DEVICES: &str = "the owner of each operand was checked";

/// Evaluates one expression for whichever back end a value belongs to.
macro_rules! either {
    ($value:expr, $inner:ident => $body:expr) => {
        match $value {
            Self::Cuda($inner) => $body,
            #[cfg(feature = "vgpu")]
            Self::Virtual($inner) => $body,
        }
    };
}

/// Work that a stream does without the host, and that a graph can therefore hold.
#[derive(Clone, Copy)]
pub(crate) enum Command<'a> {
    Launch { kernel: &'a Kernel, config: &'a LaunchConfig, args: Args<'a>, is_captured: bool },
    Fill { to: Region<'a>, pattern: &'a [u8] },
    Copy { to: Region<'a>, from: Region<'a> },
}

/// Whether an event can be timed. One that cannot is cheaper.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Timing {
    On,
    Off,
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
    #[cfg(feature = "vgpu")]
    Virtual(Arc<virtual_gpu::Machine>),
}

pub(crate) enum Queue {
    Cuda(cuda::Queue),
    #[cfg(feature = "vgpu")]
    Virtual(virtual_gpu::Queue),
}

pub(crate) enum Marker {
    Cuda(cuda::Marker),
    #[cfg(feature = "vgpu")]
    Virtual(virtual_gpu::Marker),
}

pub(crate) enum Recording {
    Cuda(cuda::Recording),
    #[cfg(feature = "vgpu")]
    Virtual(virtual_gpu::Recording),
}

pub(crate) enum Code {
    Cuda(cuda::Code),
    #[cfg(feature = "vgpu")]
    Virtual(virtual_gpu::Code),
}

pub(crate) enum Kernel {
    Cuda(cuda::Kernel),
    #[cfg(feature = "vgpu")]
    Virtual(virtual_gpu::Kernel),
}

impl Backend {
    pub(crate) fn cuda(&self) -> Option<&Arc<cuda::Context>> {
        match self {
            Self::Cuda(context) => Some(context),
            #[cfg(feature = "vgpu")]
            Self::Virtual(_) => None,
        }
    }

    #[cfg(feature = "vgpu")]
    pub(crate) fn take_reports(&self) -> Vec<crate::KernelReport> {
        match self {
            Self::Cuda(_) => Vec::new(),
            #[cfg(feature = "vgpu")]
            Self::Virtual(machine) => machine.take_reports(),
        }
    }

    #[cfg(feature = "vgpu")]
    pub(crate) fn last_busy_period(&self) -> Option<std::ops::Range<std::time::Instant>> {
        match self {
            Self::Cuda(_) => None,
            #[cfg(feature = "vgpu")]
            Self::Virtual(machine) => machine.last_busy_period(),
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

    pub(crate) fn allocate(&self, bytes: usize, name: &dyn fmt::Display) -> Result<u64> {
        match self {
            Self::Cuda(context) => context.allocate(bytes),
            #[cfg(feature = "vgpu")]
            Self::Virtual(machine) => machine.allocate(bytes, name),
        }
    }

    /// Allocates from the stream-ordered pool, ready for every stream; `None` if the device has no pool.
    pub(crate) fn allocate_pooled(&self, bytes: usize, name: &dyn fmt::Display) -> Result<Option<u64>> {
        match self {
            Self::Cuda(context) => context.allocate_pooled(bytes),
            #[cfg(feature = "vgpu")]
            Self::Virtual(machine) => machine.allocate(bytes, name).map(Some),
        }
    }

    /// Frees a plain allocation once the device is idle, or a pooled one at once.
    ///
    /// # Safety
    ///
    /// The memory must be this device's and not be used again. Work on pooled memory must have finished.
    pub(crate) unsafe fn free(&self, address: u64) {
        match self {
            // SAFETY: the caller's promise is the same.
            Self::Cuda(context) => unsafe { context.free(address) },
            #[cfg(feature = "vgpu")]
            Self::Virtual(machine) => machine.free(address),
        }
    }

    /// Returns the pool's unused memory to the system.
    pub(crate) fn trim_pool(&self) {
        if let Self::Cuda(context) = self {
            context.trim_pool();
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
            #[cfg(feature = "vgpu")]
            Self::Virtual(machine) => Ok(Queue::Virtual(virtual_gpu::Queue::new(machine))),
        }
    }

    pub(crate) fn load(&self, ptx: &str, ptx_version: Option<Version>) -> Result<Code> {
        match self {
            Self::Cuda(context) => cuda::Code::load(context, ptx, ptx_version).map(Code::Cuda),
            #[cfg(feature = "vgpu")]
            Self::Virtual(machine) => machine.load(ptx).map(Code::Virtual),
        }
    }
}

impl Queue {
    pub(crate) fn handle(&self) -> Option<cuda::Handle> {
        match self {
            Self::Cuda(queue) => Some(queue.handle()),
            #[cfg(feature = "vgpu")]
            Self::Virtual(_) => None,
        }
    }

    /// The thread whose per-thread stream this is.
    pub(crate) fn thread(&self) -> Option<std::thread::ThreadId> {
        match self {
            Self::Cuda(queue) => queue.thread(),
            #[cfg(feature = "vgpu")]
            Self::Virtual(_) => None,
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
            #[cfg(feature = "vgpu")]
            Self::Virtual(queue) => queue.submit(command),
        }
    }

    /// Allocates from the pool at this point of the stream; `None` if the device has no pool.
    ///
    /// # Safety
    ///
    /// The stream must not be in a capture.
    pub(crate) unsafe fn allocate(&self, bytes: usize, name: &dyn fmt::Display) -> Result<Option<u64>> {
        match self {
            // SAFETY: the caller's promise is the same.
            Self::Cuda(queue) => unsafe { queue.allocate(bytes) },
            #[cfg(feature = "vgpu")]
            Self::Virtual(queue) => queue.machine().allocate(bytes, name).map(Some),
        }
    }

    /// Frees pooled memory at this point of the stream.
    ///
    /// # Safety
    ///
    /// The memory must be this device's and not be used again. The stream must follow all work on it, and not be in a
    /// capture.
    pub(crate) unsafe fn free(&self, address: u64) -> Result<()> {
        match self {
            // SAFETY: the caller's promise is the same.
            Self::Cuda(queue) => unsafe { queue.free(address) },
            #[cfg(feature = "vgpu")]
            Self::Virtual(queue) => queue.free(address),
        }
    }

    pub(crate) fn record(&self, timing: Timing) -> Result<Marker> {
        match self {
            Self::Cuda(queue) => queue.record(timing).map(Marker::Cuda),
            #[cfg(feature = "vgpu")]
            Self::Virtual(queue) => Ok(Marker::Virtual(queue.record())),
        }
    }

    /// Moves one of this stream's markers to its end.
    pub(crate) fn record_again(&self, marker: &mut Marker) -> Result<()> {
        match (self, marker) {
            (Self::Cuda(queue), Marker::Cuda(marker)) => queue.record_again(marker),
            (_, marker) => self.record(Timing::Off).map(|new| *marker = new),
        }
    }

    pub(crate) fn wait(&self, marker: &Marker) -> Result<()> {
        match (self, marker) {
            (Self::Cuda(queue), Marker::Cuda(marker)) => queue.wait(marker),
            #[cfg(feature = "vgpu")]
            (Self::Virtual(queue), Marker::Virtual(marker)) => queue.wait(marker),
            #[cfg(feature = "vgpu")]
            _ => unreachable!("{MIXED_DEVICES}"),
        }
    }

    /// The driver's id of the capture that the stream is in. Only this crate can capture a virtual stream.
    pub(crate) fn capture_id(&self) -> Result<Option<u64>> {
        match self {
            Self::Cuda(queue) => queue.capture_id(),
            #[cfg(feature = "vgpu")]
            Self::Virtual(_) => Ok(None),
        }
    }

    /// Keeps `value` for as long as the graph of [that capture](Self::capture_id) can run.
    pub(crate) fn give_to_graph(&self, value: Box<dyn Send>) -> Result<()> {
        match self {
            Self::Cuda(queue) => queue.give_to_graph(value),
            #[cfg(feature = "vgpu")]
            Self::Virtual(_) => unreachable!("no other library captures a virtual stream"),
        }
    }

    pub(crate) fn begin_capture(&self) -> Result<()> {
        either!(self, queue => queue.begin_capture())
    }

    pub(crate) fn end_capture(&self) -> Result<Recording> {
        match self {
            Self::Cuda(queue) => queue.end_capture().map(Recording::Cuda),
            #[cfg(feature = "vgpu")]
            Self::Virtual(queue) => queue.end_capture().map(Recording::Virtual),
        }
    }

    /// # Safety
    ///
    /// The recording must be this device's, and all that its commands use must still be alive.
    pub(crate) unsafe fn replay(&self, recording: &Recording) -> Result<()> {
        match (self, recording) {
            // SAFETY: the caller's promise is the same.
            (Self::Cuda(queue), Recording::Cuda(recording)) => unsafe { queue.replay(recording) },
            #[cfg(feature = "vgpu")]
            (Self::Virtual(queue), Recording::Virtual(recording)) => queue.replay(recording),
            #[cfg(feature = "vgpu")]
            _ => unreachable!("{MIXED_DEVICES}"),
        }
    }
}

impl Marker {
    pub(crate) fn synchronize(&self) -> Result<()> {
        either!(self, marker => marker.synchronize())
    }

    pub(crate) fn has_happened(&self) -> bool {
        match self {
            Self::Cuda(marker) => marker.has_happened(),
            // Its work has run, and asking is as good as waiting.
            #[cfg(feature = "vgpu")]
            Self::Virtual(marker) => marker.synchronize().is_ok(),
        }
    }

    pub(crate) fn elapsed_since(&self, start: &Self) -> Result<Duration> {
        match (self, start) {
            (Self::Cuda(end), Self::Cuda(start)) => end.elapsed_since(start),
            _ => Err(Error::Unsupported("the virtual GPU has no clock, so it cannot time anything")),
        }
    }
}

impl Code {
    pub(crate) fn log(&self) -> &str {
        either!(self, code => code.log())
    }

    pub(crate) fn variable(&self, name: &str) -> Result<Option<(u64, usize)>> {
        either!(self, code => code.variable(name))
    }

    /// The kernel is valid for as long as this code lives.
    pub(crate) fn kernel(&self, name: &str) -> Result<Kernel> {
        match self {
            Self::Cuda(code) => code.kernel(name).map(Kernel::Cuda),
            #[cfg(feature = "vgpu")]
            Self::Virtual(code) => code.kernel(name).map(Kernel::Virtual),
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
            #[cfg(feature = "vgpu")]
            Self::Virtual(_) => None,
        }
    }

    pub(crate) fn resident_blocks_per_sm(&self, config: &LaunchConfig) -> Result<u32> {
        either!(self, kernel => kernel.resident_blocks_per_sm(config))
    }

    pub(crate) fn resident_clusters(&self, config: &LaunchConfig) -> Result<u32> {
        either!(self, kernel => kernel.resident_clusters(config))
    }
}
