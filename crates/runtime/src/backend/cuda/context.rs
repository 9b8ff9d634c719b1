//! A GPU's context: its facts, its memory, and freeing things safely.

use std::{
    ptr,
    sync::{Arc, Mutex, Weak},
};

use cudarc::driver::{
    CudaContext, DriverError, result,
    sys::{self, CUdevice_attribute as Attribute, CUresult},
};

use super::{
    Handle,
    driver::{Driver, Outcome, Status},
};
use crate::{
    Arch, CaptureError, DType, DeviceFacts, DeviceId, Error, L2Promotion, MemoryUse, Result, SwizzleWidth,
    TensorMapSpec, Version, device::Identity, lock, slice::Region, tensor_map::Descriptor,
};

pub(crate) struct Context {
    pub(super) driver: &'static Driver,
    cudarc: Arc<CudaContext>,
    facts: DeviceFacts,
    /// Fills new buffers. It is not cudarc's, which would start tracking events for the whole program.
    setup_stream: Handle<sys::CUstream>,
    captures: Arc<Mutex<Captures>>,
}

/// Waiting for the whole device would invalidate any capture, so garbage waits for the last to end.
#[derive(Default)]
struct Captures {
    open: usize,
    garbage: Vec<Garbage>,
}

/// Something that running kernels may still be using.
pub(crate) enum Garbage {
    Memory(u64),
    Module(Handle<sys::CUmodule>),
}

/// Every device on one driver context must know of the others' captures.
static CONTEXTS: Mutex<Vec<Weak<Context>>> = Mutex::new(Vec::new());

pub(crate) fn id_of(context: &CudaContext) -> DeviceId {
    DeviceId(Identity::Cuda { ordinal: context.ordinal(), context: context.cu_ctx().addr() })
}

fn gpu_count() -> Result<usize> {
    Driver::get()?;
    match CudaContext::device_count() {
        Ok(count) => Ok(count as usize),
        Err(DriverError(CUresult::CUDA_ERROR_NO_DEVICE)) => Ok(0),
        Err(DriverError(status)) => Err(Error::NoDriver { reason: Status::from(status).message() }),
    }
}

fn read_facts(ordinal: usize, driver: &Driver) -> Result<DeviceFacts> {
    let device = result::device::get(ordinal as i32).during("find the GPU")?;
    let read = |attribute| {
        // SAFETY: the driver has just returned this device.
        let value = unsafe { result::device::get_attribute(device, attribute) };
        value.map(|value| value as u32).during("describe the GPU")
    };
    let name = result::device::get_name(device).during("name the GPU")?;
    let major = read(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
    let minor = read(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
    let compute_capability = Version(major, minor);
    let Some(arch) = Arch::newest_for((major, minor)) else {
        return Err(Error::GpuTooOld { name, compute_capability });
    };
    // Memory moves data on both edges of its clock. A GPU that shares the host's memory may report none.
    let kilohertz = u64::from(read(Attribute::CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE).unwrap_or(0));
    let bus_bytes = u64::from(read(Attribute::CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH).unwrap_or(0)) / 8;
    let memory_bytes_per_second = match 2000 * kilohertz * bus_bytes {
        0 => DeviceFacts::typical(arch).memory_bytes_per_second,
        reported => reported,
    };
    Ok(DeviceFacts {
        name,
        arch,
        compute_capability,
        sm_count: read(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
        threads_per_sm: read(Attribute::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR)?,
        registers_per_sm: read(Attribute::CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR)?,
        shared_bytes_per_block: read(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?,
        shared_bytes_per_sm: read(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR)?,
        l2_bytes: read(Attribute::CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)?.into(),
        memory_bytes_per_second,
        driver_version: Some(driver.version),
    })
}

impl Context {
    pub(crate) fn open(ordinal: usize) -> Result<Arc<Self>> {
        let count = gpu_count()?;
        if ordinal >= count {
            return Err(Error::NoSuchGpu { ordinal, count });
        }
        // A context takes time and memory, so a GPU that is too old is refused first.
        read_facts(ordinal, Driver::get()?)?;
        Self::adopt(&CudaContext::new(ordinal).during("create a context")?)
    }

    /// The first GPU that opens, or else the first GPU's error.
    pub(crate) fn first_usable() -> Result<Arc<Self>> {
        Self::open(0)
            .or_else(|error| (1..gpu_count()?).find_map(|ordinal| Self::open(ordinal).ok()).ok_or(error))
    }

    pub(crate) fn adopt(cudarc: &Arc<CudaContext>) -> Result<Arc<Self>> {
        let driver = Driver::get()?;
        let mut contexts = lock(&CONTEXTS);
        contexts.retain(|context| context.strong_count() > 0);
        if let Some(known) =
            contexts.iter().filter_map(Weak::upgrade).find(|known| Arc::ptr_eq(&known.cudarc, cudarc))
        {
            return Ok(known);
        }
        let facts = read_facts(cudarc.ordinal(), driver)?;
        cudarc.bind_to_thread().during("select the context")?;
        let setup_stream =
            result::stream::create(result::stream::StreamKind::NonBlocking).during("create a stream")?;
        let sibling = contexts.iter().filter_map(Weak::upgrade).find(|known| known.id() == id_of(cudarc));
        let captures = sibling.map(|sibling| Arc::clone(&sibling.captures)).unwrap_or_default();
        let context = Arc::new(Self {
            driver,
            cudarc: Arc::clone(cudarc),
            facts,
            setup_stream: Handle(setup_stream),
            captures,
        });
        contexts.push(Arc::downgrade(&context));
        Ok(context)
    }

    pub(crate) fn cudarc(&self) -> &Arc<CudaContext> {
        &self.cudarc
    }

    pub(crate) fn id(&self) -> DeviceId {
        id_of(&self.cudarc)
    }

    pub(crate) fn facts(&self) -> &DeviceFacts {
        &self.facts
    }

    /// Makes this the calling thread's context, as nearly every driver call needs.
    pub(super) fn bind(&self) -> Result<()> {
        self.cudarc.bind_to_thread().during("select the context")
    }

    /// Binds the context, and lets `call` allocate or compile although a graph is being captured.
    pub(super) fn beside_captures<T>(&self, call: impl FnOnce() -> Result<T>) -> Result<T> {
        self.bind()?;
        let mut mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: the call swaps `mode` with the thread's own.
        let mut swap_mode =
            || unsafe { sys::cuThreadExchangeStreamCaptureMode(&mut mode) }.during("set the capture mode");
        swap_mode()?;
        let outcome = call();
        swap_mode()?;
        outcome
    }

    pub(crate) fn memory_use(&self) -> Result<MemoryUse> {
        let (free, total) = self.cudarc.mem_get_info().during("measure memory")?;
        Ok(MemoryUse { free_bytes: free as u64, total_bytes: total as u64 })
    }

    pub(crate) fn synchronize(&self) -> Result<()> {
        let captures = lock(&self.captures);
        if captures.open > 0 {
            return Err(CaptureError::NotCapturable { operation: "synchronize the device" }.into());
        }
        self.cudarc.synchronize().during("wait for the device")
    }

    pub(crate) fn allocate(&self, bytes: usize) -> Result<u64> {
        self.beside_captures(|| {
            let mut address = 0;
            // SAFETY: the call writes one address.
            match unsafe { sys::cuMemAlloc_v2(&mut address, bytes) } {
                // The driver calls a size near 2^64 invalid.
                CUresult::CUDA_ERROR_OUT_OF_MEMORY | CUresult::CUDA_ERROR_INVALID_VALUE => {
                    Err(Error::OutOfMemory { bytes: Some(bytes as u128) })
                }
                status => status.during("allocate memory").map(|()| address),
            }
        })
    }

    pub(crate) fn initialize(&self, region: Region<'_>, contents: Option<&[u8]>) -> Result<()> {
        let Region { address, bytes, .. } = region;
        let stream = self.setup_stream.0;
        // SAFETY: the region is live memory of this context. The copy reads no more than `contents` holds,
        // and has finished before that borrow ends.
        self.beside_captures(|| unsafe {
            let queued = match contents {
                Some(contents) => {
                    sys::cuMemcpyHtoDAsync_v2(address, contents[..bytes].as_ptr().cast(), bytes, stream)
                }
                None => sys::cuMemsetD8Async(address, 0, bytes, stream),
            };
            queued.during("fill a new buffer")?;
            sys::cuStreamSynchronize(stream).during("fill a new buffer")
        })
    }

    /// Destroys something after all queued work has finished.
    ///
    /// # Safety
    ///
    /// It must belong to this context, and must not be used again.
    pub(crate) unsafe fn release(&self, garbage: Garbage) {
        let mut captures = lock(&self.captures);
        captures.garbage.push(garbage);
        self.collect_garbage(&mut captures);
    }

    pub(super) fn capture_began(&self) {
        lock(&self.captures).open += 1;
    }

    pub(super) fn capture_ended(&self) {
        let mut captures = lock(&self.captures);
        captures.open -= 1;
        self.collect_garbage(&mut captures);
    }

    fn collect_garbage(&self, captures: &mut Captures) {
        // If the wait fails the garbage stays. A kernel's fault is sticky, so the next call reports it.
        if captures.open > 0 || captures.garbage.is_empty() || self.cudarc.synchronize().is_err() {
            return;
        }
        for garbage in captures.garbage.drain(..) {
            // SAFETY: its owner has released it, and the device is idle.
            let _ = unsafe {
                match garbage {
                    Garbage::Memory(address) => sys::cuMemFree_v2(address),
                    Garbage::Module(module) => sys::cuModuleUnload(module.0),
                }
            };
        }
    }

    pub(crate) fn encode_tensor_map(&self, address: u64, spec: &TensorMapSpec) -> Result<Descriptor> {
        // The type matters only to reductions; `TF32` is not passed on, since TMA would round the data.
        let data_type = match (spec.dtype, spec.dtype.bytes()) {
            (DType::I32, _) => 3,
            (DType::I64, _) => 5,
            (DType::F16, _) => 6,
            (DType::F32 | DType::TF32, _) => 7,
            (DType::F64, _) => 8,
            (DType::BF16, _) => 9,
            (_, 1) => 0,
            (_, 2) => 1,
            (_, 4) => 2,
            _ => 4,
        };
        let swizzle = match spec.swizzle {
            SwizzleWidth::None => 0,
            SwizzleWidth::B32 => 1,
            SwizzleWidth::B64 => 2,
            SwizzleWidth::B128 => 3,
        };
        let l2_promotion = match spec.l2_promotion {
            L2Promotion::None => 0,
            L2Promotion::B64 => 1,
            L2Promotion::B128 => 2,
            L2Promotion::B256 => 3,
        };
        let (every_element, no_interleave, zero_fill) = ([1; 5], 0, 0);
        self.bind()?;
        let mut descriptor = Descriptor([0; 128]);
        // SAFETY: the descriptor is aligned, and each array has at least as many entries as the rank needs.
        let status = unsafe {
            (self.driver.encode_tiled)(
                ptr::from_mut(&mut descriptor),
                data_type,
                spec.rank as u32,
                address,
                spec.extents.as_ptr(),
                spec.strides.as_ptr(),
                spec.box_extents.as_ptr(),
                every_element.as_ptr(),
                no_interleave,
                swizzle,
                l2_promotion,
                zero_fill,
            )
        };
        status.during("encode a tensor map").map(|()| descriptor)
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        if self.bind().is_ok() {
            // SAFETY: the stream is this value's own, and each use of it was waited for.
            let _ = unsafe { sys::cuStreamDestroy_v2(self.setup_stream.0) };
        }
    }
}
