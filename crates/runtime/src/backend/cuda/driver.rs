//! The driver's functions, found at run time, and its status codes as errors.
//!
//! They are declared here from `cuda.h`, so that the build depends on no toolkit.

use std::{
    ffi::{CStr, c_char, c_void},
    ptr,
    sync::LazyLock,
};

use libloading::Library;

use crate::{CaptureError, Error, LaunchConfig, Result, Version, tensor_map::Descriptor};

/// The first version with tensor maps. It has every function below.
const OLDEST_DRIVER: Version = Version(12, 0);

const LIBRARY_NAMES: &[&str] = if cfg!(windows) { &["nvcuda.dll"] } else { &["libcuda.so.1", "libcuda.so"] };

/// A context, stream, event, graph, module, function or memory pool.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct Handle(pub(crate) *mut c_void);

// SAFETY: a handle is an opaque token, and the driver's calls on it are thread-safe. The one exception,
// an executable graph, is kept behind a mutex.
unsafe impl Send for Handle {}
// SAFETY: as above.
unsafe impl Sync for Handle {}

/// A `CUresult`.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
#[must_use]
pub(super) struct Status(u32);

/// Declares each function as a method of [`Driver`], whose caller must meet the conditions in `cuda.h`.
macro_rules! driver_functions {
    ($($name:ident($($argument:ident: $type:ty),*);)*) => {
        #[expect(non_snake_case, reason = "the names are the driver's")]
        pub(super) struct Driver {
            pub(super) version: Version,
            $($name: unsafe extern "system" fn($($type),*) -> Status,)*
            _library: Library,
        }

        #[expect(non_snake_case, clippy::too_many_arguments, reason = "the signatures are the driver's")]
        impl Driver {
            fn bind(library: Library, version: Version) -> Result<Self> {
                // SAFETY: each symbol gets its type in `cuda.h`, and is kept beside its library.
                unsafe { Ok(Self { version, $($name: symbol(&library, stringify!($name))?,)* _library: library }) }
            }

            $(pub(super) unsafe fn $name(&self, $($argument: $type),*) -> Status {
                // SAFETY: the caller's promise is the same.
                unsafe { (self.$name)($($argument),*) }
            })*
        }
    };
}

driver_functions! {
    cuInit(flags: u32);
    cuGetErrorString(status: Status, text: &mut *const c_char);

    cuDeviceGetCount(count: &mut i32);
    cuDeviceGet(device: &mut i32, ordinal: i32);
    cuDeviceGetName(name: *mut u8, capacity: i32, device: i32);
    cuDeviceGetAttribute(value: &mut u32, attribute: u32, device: i32);
    cuDevicePrimaryCtxRetain(context: &mut Handle, device: i32);
    cuDevicePrimaryCtxRelease_v2(device: i32);
    cuCtxGetCurrent(context: &mut Handle);
    cuCtxSetCurrent(context: Handle);
    cuCtxSynchronize();
    cuThreadExchangeStreamCaptureMode(mode: &mut u32);

    cuMemGetInfo_v2(free: &mut usize, total: &mut usize);
    cuMemAlloc_v2(address: &mut u64, bytes: usize);
    cuMemFree_v2(address: u64);
    cuPointerGetAttributes(count: u32, attributes: *mut u32, values: *mut *mut c_void, address: u64);
    cuMemPoolCreate(pool: &mut Handle, properties: &PoolProperties);
    cuMemPoolSetAttribute(pool: Handle, attribute: u32, value: *mut c_void);
    cuMemPoolTrimTo(pool: Handle, kept_bytes: usize);
    cuMemPoolDestroy(pool: Handle);
    cuMemAllocFromPoolAsync(address: &mut u64, bytes: usize, pool: Handle, stream: Handle);
    cuMemFreeAsync(address: u64, stream: Handle);
    cuMemcpyHtoDAsync_v2(to: u64, from: *const u8, bytes: usize, stream: Handle);
    cuMemcpyDtoHAsync_v2(to: *mut u8, from: u64, bytes: usize, stream: Handle);
    cuMemcpyDtoDAsync_v2(to: u64, from: u64, bytes: usize, stream: Handle);
    cuMemsetD8Async(to: u64, value: u8, count: usize, stream: Handle);
    cuMemsetD16Async(to: u64, value: u16, count: usize, stream: Handle);
    cuMemsetD32Async(to: u64, value: u32, count: usize, stream: Handle);

    cuStreamCreate(stream: &mut Handle, flags: u32);
    cuStreamDestroy_v2(stream: Handle);
    cuStreamSynchronize(stream: Handle);
    cuStreamWaitEvent(stream: Handle, event: Handle, flags: u32);
    cuEventCreate(event: &mut Handle, flags: u32);
    cuEventDestroy_v2(event: Handle);
    cuEventRecord(event: Handle, stream: Handle);
    cuEventQuery(event: Handle);
    cuEventSynchronize(event: Handle);
    cuEventElapsedTime(milliseconds: &mut f32, start: Handle, end: Handle);

    cuStreamBeginCapture_v2(stream: Handle, mode: u32);
    cuStreamEndCapture(stream: Handle, graph: &mut Handle);
    cuStreamGetCaptureInfo_v2(
        stream: Handle, status: &mut u32, id: &mut u64, graph: &mut Handle, nodes: *mut *const Handle, node_count: *mut usize
    );
    cuGraphInstantiateWithFlags(executable: &mut Handle, graph: Handle, flags: u64);
    cuGraphLaunch(executable: Handle, stream: Handle);
    cuGraphDestroy(graph: Handle);
    cuGraphExecDestroy(executable: Handle);
    cuUserObjectCreate(
        object: &mut Handle, value: *mut c_void, destroy: unsafe extern "system" fn(*mut c_void), count: u32, flags: u32
    );
    cuUserObjectRelease(object: Handle, count: u32);
    cuGraphRetainUserObject(graph: Handle, object: Handle, count: u32, flags: u32);

    cuModuleLoadDataEx(
        module: &mut Handle, image: *const c_char, count: u32, options: *mut u32, values: *mut *mut c_void
    );
    cuModuleUnload(module: Handle);
    cuModuleGetLoadingMode(mode: &mut u32);
    cuLibraryLoadData(
        library: &mut Handle, code: *const c_char, jit_options: *mut u32, jit_values: *mut *mut c_void, jit_count: u32,
        options: *mut u32, values: *mut *mut c_void, count: u32
    );
    cuLibraryGetModule(module: &mut Handle, library: Handle);
    cuLibraryUnload(library: Handle);
    cuModuleGetFunction(function: &mut Handle, module: Handle, name: *const c_char);
    cuModuleGetGlobal_v2(address: &mut u64, bytes: &mut usize, module: Handle, name: *const c_char);
    cuFuncGetAttribute(value: &mut u32, attribute: u32, function: Handle);
    cuFuncSetAttribute(function: Handle, attribute: u32, value: u32);
    cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks: &mut u32, function: Handle, threads: u32, shared_bytes: usize);
    cuOccupancyMaxActiveClusters(clusters: &mut u32, function: Handle, launch: &RawLaunch);
    cuLaunchKernelEx(launch: &RawLaunch, function: Handle, arguments: *const *const u8, extra: *const c_void);
    cuTensorMapReplaceAddress(map: &mut Descriptor, address: u64);
    cuTensorMapEncodeTiled(
        map: &mut Descriptor, data_type: u32, rank: u32, address: u64, extents: *const u64, strides: *const u64,
        box_extents: *const u32, element_strides: *const u32, interleave: u32, swizzle: u32, l2_promotion: u32,
        out_of_bounds_fill: u32
    );
}

static DRIVER: LazyLock<Result<Driver>> = LazyLock::new(Driver::load);

impl Driver {
    pub(super) fn get() -> Result<&'static Self> {
        DRIVER.as_ref().map_err(Error::clone)
    }

    fn load() -> Result<Self> {
        // SAFETY: the driver's initialisers have no preconditions.
        let library = LIBRARY_NAMES.iter().find_map(|name| unsafe { Library::new(*name) }.ok());
        let library = library
            .ok_or_else(|| Error::NoDriver { reason: format!("{} cannot be loaded", LIBRARY_NAMES[0]) })?;
        let mut encoded = 0;
        // SAFETY: this is the function's type in `cuda.h`, and it writes one integer.
        let status = unsafe {
            symbol::<unsafe extern "system" fn(&mut u32) -> Status>(&library, "cuDriverGetVersion")?(
                &mut encoded,
            )
        };
        if status != Status::SUCCESS {
            return Err(Error::NoDriver { reason: "the library is the toolkit's stub".to_owned() });
        }
        let version = Version(encoded / 1000, encoded % 1000 / 10);
        if version < OLDEST_DRIVER {
            return Err(Error::DriverTooOld { found: version, needed: OLDEST_DRIVER });
        }
        Self::bind(library, version)
    }
}

/// # Safety
///
/// `F` must be the symbol's type, and the result must not outlive the library.
unsafe fn symbol<F: Copy>(library: &Library, name: &str) -> Result<F> {
    // SAFETY: the caller vouches for the type.
    let found = unsafe { library.get::<F>(name.as_bytes()) };
    found.map(|symbol| *symbol).map_err(|_| Error::NoDriver { reason: format!("the library lacks {name}") })
}

impl Status {
    pub(super) const SUCCESS: Self = Self(0);
    pub(super) const INVALID_VALUE: Self = Self(1);
    pub(super) const OUT_OF_MEMORY: Self = Self(2);
    pub(super) const NO_DEVICE: Self = Self(100);
    pub(super) const INVALID_IMAGE: Self = Self(200);
    pub(super) const NO_BINARY_FOR_GPU: Self = Self(209);
    pub(super) const INVALID_PTX: Self = Self(218);
    pub(super) const UNSUPPORTED_PTX_VERSION: Self = Self(222);
    pub(super) const NOT_FOUND: Self = Self(500);

    pub(super) fn message(self) -> String {
        let mut text = ptr::null();
        if let Ok(driver) = Driver::get() {
            // SAFETY: the call writes one pointer, which is null for an unknown code.
            let _ = unsafe { driver.cuGetErrorString(self, &mut text) };
        }
        if text.is_null() {
            return format!("error {}", self.0);
        }
        // SAFETY: the driver's descriptions are static C strings.
        format!("{} (error {})", unsafe { CStr::from_ptr(text) }.to_string_lossy(), self.0)
    }

    /// `action` completes the sentence "the driver failed to".
    pub(super) fn during(self, action: &'static str) -> Result<()> {
        if self == Self::SUCCESS { Ok(()) } else { Err(self.error(action)) }
    }

    /// As [`during`](Self::during), for an allocation of `bytes`.
    pub(super) fn allocating(self, bytes: usize) -> Result<()> {
        match self {
            // The driver calls a size near 2^64 invalid.
            Self::OUT_OF_MEMORY | Self::INVALID_VALUE => {
                Err(Error::OutOfMemory { bytes: Some(bytes as u128) })
            }
            _ => self.during("allocate memory"),
        }
    }

    #[cold]
    fn error(self, action: &'static str) -> Error {
        let code = self.0;
        match code {
            2 => Error::OutOfMemory { bytes: None },
            // An illegal address, a time-out, an assertion, and a stack error to a failed launch.
            700 | 702 | 710 | 714..=719 => Error::GpuFault { code, message: self.message() },
            904 => CaptureError::UnjoinedBranch.into(),
            _ => Error::Driver { action, code, message: self.message() },
        }
    }
}

/// `CUmemPoolProps`. Its other fields are zero by default.
#[repr(C, align(8))]
pub(super) struct PoolProperties {
    allocation_type: u32,
    handle_types: u32,
    location_type: u32,
    ordinal: i32,
    rest: [u8; 72],
}

impl PoolProperties {
    /// Pinned memory on one device, which no other process can import.
    pub(super) fn on_device(ordinal: i32) -> Self {
        Self { allocation_type: 1, handle_types: 0, location_type: 1, ordinal, rest: [0; 72] }
    }
}

/// `CUlaunchConfig`.
#[repr(C)]
pub(super) struct RawLaunch {
    grid: [u32; 3],
    block: [u32; 3],
    shared_bytes: u32,
    stream: Handle,
    attributes: *const Attribute,
    attribute_count: u32,
}

/// `CUlaunchAttribute`, whose value is a union of 64 bytes.
#[derive(Clone, Copy, Default)]
#[repr(C, align(8))]
struct Attribute {
    id: u32,
    padding: u32,
    value: [u32; 16],
}

impl Attribute {
    const COOPERATIVE: u32 = 2;
    const CLUSTER_DIMENSION: u32 = 4;
    const PROGRAMMATIC_STREAM_SERIALIZATION: u32 = 6;

    fn new(id: u32, words: &[u32]) -> Self {
        let mut attribute = Self { id, ..Self::default() };
        attribute.value[..words.len()].copy_from_slice(words);
        attribute
    }
}

impl RawLaunch {
    /// Calls `call` with the driver's form of a launch, whose attributes live on this stack frame.
    pub(super) fn with<T>(config: &LaunchConfig, stream: Handle, call: impl FnOnce(&Self) -> T) -> T {
        let mut attributes = smallvec::SmallVec::<[Attribute; 3]>::new();
        if let Some(cluster) = config.cluster {
            attributes.push(Attribute::new(Attribute::CLUSTER_DIMENSION, &<[u32; 3]>::from(cluster)));
        }
        if config.cooperative {
            attributes.push(Attribute::new(Attribute::COOPERATIVE, &[1]));
        }
        if config.dependent {
            attributes.push(Attribute::new(Attribute::PROGRAMMATIC_STREAM_SERIALIZATION, &[1]));
        }
        call(&Self {
            grid: config.grid.into(),
            block: config.block.into(),
            shared_bytes: config.shared_bytes,
            stream,
            attributes: attributes.as_ptr(),
            attribute_count: attributes.len() as u32,
        })
    }
}
