//! Streams, and the transfers that they order.

use std::{
    fmt,
    sync::{Arc, Mutex, MutexGuard},
};

use bytemuck::Pod;

use crate::{
    CaptureError, Device, Error, Result, Slice, SliceMut,
    backend::{Command, Queue},
    graph::Capture,
    lock,
    scratch::Pool,
    slice::{Origin, Region},
};

/// A queue of work that a device does in order. Clones are the same stream.
#[derive(Clone)]
pub struct Stream {
    pub(crate) device: Device,
    pub(crate) state: Arc<StreamState>,
}

pub(crate) struct StreamState {
    pub(crate) queue: Queue,
    pub(crate) pool: Arc<Pool>,
    /// Scratch for graphs that another library captures, whose end we never learn.
    pub(crate) foreign_graph_pool: Arc<Pool>,
    /// Locked while work is queued, so that no capture starts between a check and its command.
    pub(crate) capturing: Mutex<Option<Capturing>>,
}

/// A stream's part in a capture.
pub(crate) struct Capturing {
    pub(crate) capture: Arc<Capture>,
    /// A graph may be replayed beside the stream that captured it, so it has scratch of its own.
    pub(crate) pool: Arc<Pool>,
}

impl StreamState {
    pub(crate) fn new(queue: Queue) -> Arc<Self> {
        Arc::new(Self {
            queue,
            pool: Arc::default(),
            foreign_graph_pool: Arc::default(),
            capturing: Mutex::default(),
        })
    }
}

impl Device {
    /// Creates a stream, which is not ordered with any other.
    pub fn new_stream(&self) -> Result<Stream> {
        Ok(self.stream_on(self.0.backend.new_queue()?))
    }

    /// The stream that already drives this queue, or else a new one.
    pub(crate) fn stream_on(&self, queue: Queue) -> Stream {
        let mut known = lock(&self.0.cudarc_streams);
        known.retain(|state| state.strong_count() > 0);
        let Some(wanted) = queue.cudarc().cloned() else {
            return Stream { device: self.clone(), state: StreamState::new(queue) };
        };
        let existing =
            known.iter().filter_map(|state| state.upgrade()).find(|s| s.queue.cudarc() == Some(&wanted));
        let state = existing.unwrap_or_else(|| {
            let state = StreamState::new(queue);
            known.push(Arc::downgrade(&state));
            state
        });
        Stream { device: self.clone(), state }
    }
}

impl Stream {
    /// The device that does the work.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Waits for the work queued so far.
    pub fn synchronize(&self) -> Result<()> {
        drop(self.not_capturing("synchronize")?);
        self.state.queue.synchronize()
    }

    /// Copies host data to the device after the work queued so far, and waits for the copy.
    pub fn upload<'a, T: Pod>(&self, to: impl Into<SliceMut<'a, T>>, from: &[T]) -> Result<()> {
        let to = to.into().into_slice();
        same_length(from.len(), to.len())?;
        self.check(to.region)?;
        let _exclusive = self.not_capturing("upload")?;
        self.state.queue.upload(to.region, bytemuck::cast_slice(from))
    }

    /// Waits for the work queued so far, and returns a copy of the elements.
    pub fn download<'a, T: Pod>(&self, from: impl Into<Slice<'a, T>>) -> Result<Vec<T>> {
        let from = from.into();
        let mut host = vec![T::zeroed(); from.len()];
        self.download_into(&mut host, from)?;
        Ok(host)
    }

    /// Waits for the work queued so far, and copies the elements to host memory.
    pub fn download_into<'a, T: Pod>(&self, to: &mut [T], from: impl Into<Slice<'a, T>>) -> Result<()> {
        let from = from.into();
        same_length(from.len(), to.len())?;
        self.check(from.region)?;
        let _exclusive = self.not_capturing("download")?;
        self.state.queue.download(bytemuck::cast_slice_mut(to), from.region)
    }

    /// Queues setting every element to `value`.
    pub fn fill<'a, T: Pod>(&self, to: impl Into<SliceMut<'a, T>>, value: T) -> Result<()> {
        let to = to.into().into_slice().region;
        let _exclusive = self.admit([to])?;
        if to.bytes == 0 {
            return Ok(());
        }
        // SAFETY: `admit` found the region on this device, and it is borrowed for writing.
        unsafe { self.state.queue.submit(Command::Fill { to, pattern: bytemuck::bytes_of(&value) }) }
    }

    /// Queues a copy within the device.
    pub fn copy<'a, 'b, T: Pod>(
        &self,
        to: impl Into<SliceMut<'a, T>>,
        from: impl Into<Slice<'b, T>>,
    ) -> Result<()> {
        let (to, from) = (to.into().into_slice(), from.into());
        same_length(from.len(), to.len())?;
        let _exclusive = self.admit([to.region, from.region])?;
        if to.is_empty() {
            return Ok(());
        }
        // SAFETY: `admit` found both regions on this device. They are equally long, and `to` is borrowed
        // for writing.
        unsafe { self.state.queue.submit(Command::Copy { to: to.region, from: from.region }) }
    }

    /// Checks that this stream may use a region.
    fn check(&self, region: Region<'_>) -> Result<()> {
        self.device.id().expect_owns("buffer", region.device)?;
        match region.origin {
            Origin::Loan(stream) if self.state.queue.cudarc().is_none_or(|own| **own != *stream) => {
                Err(Error::WrongStream)
            }
            _ => Ok(()),
        }
    }

    /// Checks a command's regions, and gives a graph that is being captured a share of them. The
    /// command must be submitted while the returned guard lives.
    pub(crate) fn admit<'a>(
        &self,
        regions: impl IntoIterator<Item = Region<'a>>,
    ) -> Result<MutexGuard<'_, Option<Capturing>>> {
        let capturing = lock(&self.state.capturing);
        for region in regions {
            self.check(region)?;
            match (&*capturing, region.origin) {
                (Some(Capturing { capture, .. }), Origin::Buffer(allocation)) => capture.keep(allocation),
                (Some(_), Origin::Loan(_)) => return Err(CaptureError::BorrowedMemory.into()),
                (None, _) | (_, Origin::Raw) => {}
            }
        }
        Ok(capturing)
    }

    /// Refuses an operation that a graph cannot hold. No capture starts while the guard lives.
    pub(crate) fn not_capturing(&self, operation: &'static str) -> Result<MutexGuard<'_, Option<Capturing>>> {
        let capturing = lock(&self.state.capturing);
        if capturing.is_some() {
            Err(CaptureError::NotCapturable { operation }.into())
        } else {
            Ok(capturing)
        }
    }
}

fn same_length(from: usize, to: usize) -> Result<()> {
    if from == to { Ok(()) } else { Err(Error::LengthMismatch { from, to }) }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stream").field("device", &self.device).finish_non_exhaustive()
    }
}
