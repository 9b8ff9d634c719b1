//! CUDA streams, events and graphs.

use std::{
    ffi::c_void,
    ptr,
    sync::{Arc, Mutex},
    thread::{self, ThreadId},
    time::Duration,
};

use super::{
    Context, Handle,
    context::RELAXED_CAPTURE,
    driver::{Driver, Status},
};
use crate::{
    CaptureError, Error, Result,
    backend::{Command, Kernel, MIXED_DEVICES, Timing},
    lock,
    slice::Region,
};

/// The handle `CU_STREAM_PER_THREAD`.
const PER_THREAD_STREAM: usize = 2;
const EVENT_DISABLE_TIMING: u32 = 2;

// Values of `CUstreamCaptureStatus`.
const NOT_CAPTURING: u32 = 0;
const CAPTURING: u32 = 1;

pub(crate) struct Queue {
    context: Arc<Context>,
    handle: Handle,
    is_owned: bool,
    /// For the per-thread stream, whose handle means another stream in each thread: the thread that it is of.
    thread: Option<ThreadId>,
}

pub(crate) struct Marker {
    context: Arc<Context>,
    event: Handle,
}

pub(crate) struct Recording {
    context: Arc<Context>,
    executable: Mutex<Handle>,
}

impl Queue {
    pub(crate) fn new(context: &Arc<Context>) -> Result<Self> {
        Ok(Self {
            context: Arc::clone(context),
            handle: context.create_stream()?,
            is_owned: true,
            thread: None,
        })
    }

    /// # Safety
    ///
    /// `handle` must be a stream of the context whenever the queue is used.
    pub(crate) unsafe fn borrow(context: &Arc<Context>, handle: Handle) -> Self {
        Self { context: Arc::clone(context), handle, is_owned: false, thread: Self::thread_of(handle) }
    }

    /// The calling thread, if `handle` is the per-thread stream's.
    pub(crate) fn thread_of(handle: Handle) -> Option<ThreadId> {
        (handle.0.addr() == PER_THREAD_STREAM).then(|| thread::current().id())
    }

    pub(crate) fn thread(&self) -> Option<ThreadId> {
        self.thread
    }

    /// Refuses a thread for which the handle means another stream.
    fn check_thread(&self) -> Result<()> {
        if self.thread.is_some_and(|own| own != thread::current().id()) {
            Err(Error::OtherThreadsStream)
        } else {
            Ok(())
        }
    }

    pub(crate) fn handle(&self) -> Handle {
        self.handle
    }

    /// The driver, with the stream's context bound to this thread.
    fn driver(&self) -> Result<&'static Driver> {
        self.check_thread()?;
        self.context.bind().map(|()| self.context.driver)
    }

    pub(crate) fn synchronize(&self) -> Result<()> {
        self.wait_after("wait for a stream", |_| Status::SUCCESS)
    }

    pub(crate) fn upload(&self, to: Region<'_>, from: &[u8]) -> Result<()> {
        let from = &from[..to.bytes];
        // SAFETY: both sides hold this many bytes, and the copy is waited for while `from` is borrowed.
        self.wait_after("upload", |driver| unsafe {
            driver.cuMemcpyHtoDAsync_v2(to.address, from.as_ptr(), from.len(), self.handle)
        })
    }

    pub(crate) fn download(&self, to: &mut [u8], from: Region<'_>) -> Result<()> {
        let to = &mut to[..from.bytes];
        // SAFETY: both sides hold this many bytes, and the copy is waited for while `to` is borrowed.
        self.wait_after("download", |driver| unsafe {
            driver.cuMemcpyDtoHAsync_v2(to.as_mut_ptr(), from.address, to.len(), self.handle)
        })
    }

    fn wait_after(&self, action: &'static str, queue: impl FnOnce(&Driver) -> Status) -> Result<()> {
        self.context.beside_captures(|| {
            queue(self.context.driver).during(action)?;
            // SAFETY: the stream is live.
            unsafe { self.context.driver.cuStreamSynchronize(self.handle) }.during(action)
        })
    }

    /// # Safety
    ///
    /// As for [`Queue::submit`](crate::backend::Queue::submit).
    pub(crate) unsafe fn submit(&self, command: Command<'_>) -> Result<()> {
        let (driver, stream) = (self.driver()?, self.handle);
        // SAFETY: the stream is live and bound, and the caller vouches for the command.
        unsafe {
            match command {
                Command::Launch { kernel: Kernel::Cuda(kernel), config, args, is_captured } => {
                    kernel.launch(stream, config, args, is_captured)
                }
                Command::Launch { .. } => unreachable!("{MIXED_DEVICES}"),
                Command::Fill { to, pattern } => fill(driver, stream, to, pattern),
                Command::Copy { to, from } => {
                    driver.cuMemcpyDtoDAsync_v2(to.address, from.address, to.bytes, stream).during("copy")
                }
            }
        }
    }

    /// # Safety
    ///
    /// The stream must not be in a capture.
    pub(crate) unsafe fn allocate(&self, bytes: usize) -> Result<Option<u64>> {
        // SAFETY: the stream is live, and the caller vouches for the rest.
        unsafe { self.context.allocate_on(self.handle, bytes) }
    }

    /// # Safety
    ///
    /// As for [`Queue::free`](crate::backend::Queue::free).
    pub(crate) unsafe fn free(&self, address: u64) -> Result<()> {
        // SAFETY: the stream is live, and the caller vouches for the rest.
        self.context.beside_captures(|| unsafe {
            self.context.driver.cuMemFreeAsync(address, self.handle).during("free memory")
        })
    }

    pub(crate) fn record(&self, timing: Timing) -> Result<Marker> {
        let (flags, mut event) =
            (if timing == Timing::On { 0 } else { EVENT_DISABLE_TIMING }, Handle::default());
        // SAFETY: the context is bound.
        unsafe { self.driver()?.cuEventCreate(&mut event, flags) }.during("create an event")?;
        let mut marker = Marker { context: Arc::clone(&self.context), event };
        self.record_again(&mut marker).map(|()| marker)
    }

    pub(crate) fn record_again(&self, marker: &mut Marker) -> Result<()> {
        // SAFETY: the event and the stream are live, and of one context.
        unsafe { self.driver()?.cuEventRecord(marker.event, self.handle) }.during("record an event")
    }

    pub(crate) fn wait(&self, marker: &Marker) -> Result<()> {
        // SAFETY: the event and the stream are live.
        unsafe { self.driver()?.cuStreamWaitEvent(self.handle, marker.event, 0) }.during("wait for an event")
    }

    /// The id and the graph of the capture that the stream is in.
    fn capture(&self) -> Result<Option<(u64, Handle)>> {
        let (mut status, mut id, mut graph) = (NOT_CAPTURING, 0, Handle::default());
        let (no_nodes, no_count) = (ptr::null_mut(), ptr::null_mut());
        // SAFETY: the stream is live, and the last two outputs are optional.
        unsafe {
            self.driver()?.cuStreamGetCaptureInfo_v2(
                self.handle,
                &mut status,
                &mut id,
                &mut graph,
                no_nodes,
                no_count,
            )
        }
        .during("query a stream")?;
        match status {
            NOT_CAPTURING => Ok(None),
            CAPTURING => Ok(Some((id, graph))),
            _ => Err(CaptureError::Invalidated.into()),
        }
    }

    pub(crate) fn capture_id(&self) -> Result<Option<u64>> {
        Ok(self.capture()?.map(|(id, _)| id))
    }

    /// Gives `value` to the graph that the stream is being captured into, as a CUDA user object. It is dropped once
    /// that graph, its clones and its executable forms are destroyed and their replays have finished.
    pub(crate) fn give_to_graph(&self, value: Box<dyn Send>) -> Result<()> {
        const NO_DESTRUCTOR_SYNC: u32 = 1;

        unsafe extern "system" fn destroy(value: *mut c_void) {
            // SAFETY: this is the box from below, and the driver calls a destructor once.
            let value = unsafe { Box::from_raw(value.cast::<Box<dyn Send>>()) };
            // A destructor may not call the driver, so another thread drops the value. If none starts, it leaks.
            let value = std::mem::ManuallyDrop::new(value);
            let _ = thread::Builder::new().spawn(move || drop(std::mem::ManuallyDrop::into_inner(value)));
        }

        let (_, graph) = self.capture()?.ok_or(CaptureError::Invalidated)?;
        let (driver, mut object) = (self.context.driver, Handle::default());
        let value = Box::into_raw(Box::new(value)).cast();
        // SAFETY: the graph is live while it is being captured. The object starts with one reference, ours.
        unsafe {
            driver
                .cuUserObjectCreate(&mut object, value, destroy, 1, NO_DESTRUCTOR_SYNC)
                .during("extend a graph")?;
            let retained = driver.cuGraphRetainUserObject(graph, object, 1, 0);
            let _ = driver.cuUserObjectRelease(object, 1);
            retained.during("extend a graph")
        }
    }

    pub(crate) fn begin_capture(&self) -> Result<()> {
        let mut open_captures = lock(&self.context.open_captures);
        // SAFETY: the stream is live. The relaxed mode leaves this and other threads free to allocate.
        unsafe { self.driver()?.cuStreamBeginCapture_v2(self.handle, RELAXED_CAPTURE) }
            .during("begin a capture")?;
        *open_captures += 1;
        Ok(())
    }

    pub(crate) fn end_capture(&self) -> Result<Recording> {
        let (mut graph, mut executable) = (Handle::default(), Handle::default());
        let end = |driver: &Driver| {
            // SAFETY: the stream is live.
            unsafe { driver.cuStreamEndCapture(self.handle, &mut graph) }.during("end a capture")
        };
        let ended = self.driver().and_then(end);
        *lock(&self.context.open_captures) -= 1;
        ended?;
        // SAFETY: the graph is new and ours alone. Its executable form does not refer to it.
        self.context.beside_captures(|| unsafe {
            let instantiated = self.context.driver.cuGraphInstantiateWithFlags(&mut executable, graph, 0);
            let _ = self.context.driver.cuGraphDestroy(graph);
            instantiated.during("instantiate a graph")
        })?;
        Ok(Recording { context: Arc::clone(&self.context), executable: Mutex::new(executable) })
    }

    /// # Safety
    ///
    /// As for [`Queue::replay`](crate::backend::Queue::replay).
    pub(crate) unsafe fn replay(&self, recording: &Recording) -> Result<()> {
        let executable = lock(&recording.executable);
        // SAFETY: both handles are live, the lock excludes other threads, and the caller vouches for the work.
        unsafe { self.driver()?.cuGraphLaunch(*executable, self.handle) }.during("replay a graph")
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        if self.is_owned {
            // SAFETY: the stream is this value's own. The driver lets its work finish first.
            self.context.clean_up(|| unsafe { self.context.driver.cuStreamDestroy_v2(self.handle) });
        }
    }
}

/// # Safety
///
/// `to` must be a whole, non-zero number of patterns, writable by this live stream of the bound context.
unsafe fn fill(driver: &Driver, stream: Handle, to: Region<'_>, pattern: &[u8]) -> Result<()> {
    let Region { address, bytes, .. } = to;
    let aligned = address.is_multiple_of(pattern.len() as u64);
    // SAFETY: every range below lies within `to`.
    unsafe {
        match *pattern {
            [first, ..] if pattern.iter().all(|&byte| byte == first) => {
                driver.cuMemsetD8Async(address, first, bytes, stream)
            }
            [a, b] if aligned => {
                driver.cuMemsetD16Async(address, u16::from_ne_bytes([a, b]), bytes / 2, stream)
            }
            [a, b, c, d] if aligned => {
                driver.cuMemsetD32Async(address, u32::from_ne_bytes([a, b, c, d]), bytes / 4, stream)
            }
            _ => {
                // The driver has no wider fill: write one element, then double what is written.
                for (at, &byte) in (address..).zip(pattern) {
                    driver.cuMemsetD8Async(at, byte, 1, stream).during("fill")?;
                }
                let mut done = pattern.len();
                while done < bytes {
                    let step = done.min(bytes - done);
                    driver
                        .cuMemcpyDtoDAsync_v2(address + done as u64, address, step, stream)
                        .during("fill")?;
                    done += step;
                }
                return Ok(());
            }
        }
    }
    .during("fill")
}

impl Marker {
    pub(crate) fn synchronize(&self) -> Result<()> {
        self.context.beside_captures(|| {
            // SAFETY: the event is live.
            unsafe { self.context.driver.cuEventSynchronize(self.event) }.during("wait for an event")
        })
    }

    pub(crate) fn has_happened(&self) -> bool {
        // SAFETY: the event is live.
        self.context
            .beside_captures(|| Ok(unsafe { self.context.driver.cuEventQuery(self.event) }))
            .is_ok_and(|status| status == Status::SUCCESS)
    }

    pub(crate) fn elapsed_since(&self, start: &Self) -> Result<Duration> {
        let mut milliseconds = 0.0;
        // SAFETY: both events are live.
        self.context.beside_captures(|| unsafe {
            self.context
                .driver
                .cuEventElapsedTime(&mut milliseconds, start.event, self.event)
                .during("time two events")
        })?;
        Ok(Duration::try_from_secs_f64(f64::from(milliseconds) / 1e3).unwrap_or_default())
    }
}

impl Drop for Marker {
    fn drop(&mut self) {
        // SAFETY: the event is this value's own. Waits that are already queued stay valid.
        self.context.clean_up(|| unsafe { self.context.driver.cuEventDestroy_v2(self.event) });
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        // SAFETY: the handle is this value's own. The driver lets a running replay finish first.
        self.context.clean_up(|| unsafe { self.context.driver.cuGraphExecDestroy(*lock(&self.executable)) });
    }
}
