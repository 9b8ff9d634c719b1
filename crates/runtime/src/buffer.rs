//! Owned device memory.

use std::{fmt, marker::PhantomData, ops::RangeBounds, panic::Location, sync::Arc};

use bytemuck::Pod;

use crate::{
    Device, DeviceId, Error, Result, Slice, SliceMut,
    backend::Backend,
    slice::{Origin, Region},
};

/// Device memory that is freed when the last buffer or graph that holds it is dropped.
pub(crate) struct Allocation {
    backend: Backend,
    address: u64,
    bytes: usize,
}

impl Allocation {
    fn new(backend: &Backend, bytes: usize, name: &dyn fmt::Display) -> Result<Arc<Self>> {
        let address = if bytes == 0 { 0 } else { backend.allocate(bytes, name)? };
        Ok(Arc::new(Self { backend: backend.clone(), address, bytes }))
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(crate) fn region(self: &Arc<Self>) -> Region<'_> {
        Region {
            device: self.backend.id(),
            origin: Origin::Buffer(self),
            address: self.address,
            bytes: self.bytes,
        }
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        if self.bytes > 0 {
            // SAFETY: the address came from `allocate`, and nothing can borrow it any more.
            unsafe { self.backend.free(self.address) };
        }
    }
}

/// An array in device memory, aligned to 256 bytes.
///
/// Dropping it waits for the device, since a kernel may still be using it. In a hot loop, keep the
/// buffer or use [`Stream::scratch`](crate::Stream::scratch).
pub struct Buffer<T> {
    allocation: Arc<Allocation>,
    element: PhantomData<T>,
}

/// The buffers are ready, for every stream, when these methods return.
impl Device {
    /// Allocates `len` elements with unspecified contents. The virtual GPU reports a kernel that reads
    /// them before they are written.
    ///
    /// # Errors
    ///
    /// [`Error::OutOfMemory`].
    #[track_caller]
    pub fn alloc<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        self.alloc_named(Location::caller(), len)
    }

    /// Like [`alloc`](Self::alloc), with a name for the virtual GPU's reports. They call other buffers
    /// after the line that allocated them.
    pub fn alloc_named<T: Pod>(&self, name: impl fmt::Display, len: usize) -> Result<Buffer<T>> {
        let too_large = Error::OutOfMemory { bytes: Some(len as u128 * size_of::<T>() as u128) };
        let bytes = len.checked_mul(size_of::<T>()).ok_or(too_large)?;
        Ok(Buffer { allocation: Allocation::new(&self.0.backend, bytes, &name)?, element: PhantomData })
    }

    /// Allocates `len` zeros.
    #[track_caller]
    pub fn zeros<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        let buffer = self.alloc(len)?;
        self.0.backend.initialize(buffer.allocation.region(), None)?;
        Ok(buffer)
    }

    /// Allocates a copy of host data.
    #[track_caller]
    pub fn upload<T: Pod>(&self, data: &[T]) -> Result<Buffer<T>> {
        let buffer = self.alloc(data.len())?;
        self.0.backend.initialize(buffer.allocation.region(), Some(bytemuck::cast_slice(data)))?;
        Ok(buffer)
    }
}

impl<T: Pod> Buffer<T> {
    /// The number of elements.
    pub fn len(&self) -> usize {
        self.as_slice().len()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The device address of the first element; 0 for an empty buffer.
    pub fn address(&self) -> u64 {
        self.allocation.address
    }

    /// The device that holds the memory.
    pub fn device_id(&self) -> DeviceId {
        self.allocation.backend.id()
    }

    /// Borrows all elements for reading.
    pub fn as_slice(&self) -> Slice<'_, T> {
        Slice::new(self.allocation.region())
    }

    /// Borrows all elements for writing.
    pub fn as_slice_mut(&mut self) -> SliceMut<'_, T> {
        SliceMut::new(self.allocation.region())
    }

    /// Borrows a range of elements for reading.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<Slice<'_, T>> {
        self.as_slice().slice(range)
    }

    /// Borrows a range of elements for writing.
    pub fn slice_mut(&mut self, range: impl RangeBounds<usize>) -> Result<SliceMut<'_, T>> {
        self.as_slice_mut().slice(range)
    }

    pub(crate) fn into_allocation(self) -> Arc<Allocation> {
        self.allocation
    }
}

impl<T: Pod> fmt::Debug for Buffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Buffer").field(&self.as_slice()).finish()
    }
}

impl<'a, T: Pod> From<&'a Buffer<T>> for Slice<'a, T> {
    fn from(buffer: &'a Buffer<T>) -> Self {
        buffer.as_slice()
    }
}

impl<'a, T: Pod> From<&'a mut Buffer<T>> for SliceMut<'a, T> {
    fn from(buffer: &'a mut Buffer<T>) -> Self {
        buffer.as_slice_mut()
    }
}
