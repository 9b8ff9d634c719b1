//! Finds the driver without panicking, and turns its status codes into errors.
//!
//! cudarc panics if the library or a symbol is absent, and which recent calls it declares depends on
//! the toolkit that the build machine happens to have. So nothing calls cudarc before [`Driver::get`]
//! has succeeded, and the calls newer than CUDA 11.4 are declared here.

use std::{
    ffi::{CStr, c_char, c_int, c_void},
    ptr,
    sync::LazyLock,
};

use cudarc::driver::{
    DriverError,
    sys::{CUevent, CUfunction, CUresult, CUstream},
};
use libloading::Library;

use crate::{CaptureError, Error, LaunchConfig, Result, Version, tensor_map::Descriptor};

/// The first version with tensor maps.
const OLDEST_DRIVER: Version = Version(12, 0);

/// The names that cudarc tries too, in its order.
const LIBRARY_NAMES: &[&str] = if cfg!(windows) { &["nvcuda.dll"] } else { &["libcuda.so", "libcuda.so.1"] };

/// A `CUresult` as a plain number, since a new driver may return one that the bindings lack.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub(super) struct Status(u32);

type EncodeTiled = unsafe extern "C" fn(
    map: *mut Descriptor,
    data_type: u32,
    rank: u32,
    address: u64,
    extents: *const u64,
    strides: *const u64,
    box_extents: *const u32,
    element_strides: *const u32,
    interleave: u32,
    swizzle: u32,
    l2_promotion: u32,
    out_of_bounds_fill: u32,
) -> Status;

pub(super) struct Driver {
    pub(super) version: Version,
    pub(super) launch:
        unsafe extern "C" fn(*const RawLaunch, CUfunction, *const *const u8, *const c_void) -> Status,
    pub(super) resident_clusters: unsafe extern "C" fn(*mut c_int, CUfunction, *const RawLaunch) -> Status,
    pub(super) set_attribute: unsafe extern "C" fn(CUfunction, u32, u32) -> Status,
    pub(super) elapsed_ms: unsafe extern "C" fn(*mut f32, CUevent, CUevent) -> Status,
    pub(super) encode_tiled: EncodeTiled,
    describe: unsafe extern "C" fn(Status, *mut *const c_char) -> Status,
    _library: Library,
}

static DRIVER: LazyLock<Result<Driver>> = LazyLock::new(Driver::load);

impl Driver {
    pub(super) fn get() -> Result<&'static Self> {
        DRIVER.as_ref().map_err(Error::clone)
    }

    fn load() -> Result<Self> {
        // SAFETY: the driver's initialisers have no preconditions.
        let library = LIBRARY_NAMES.iter().find_map(|&name| unsafe { Library::new(name) }.ok());
        let reason = format!("{} cannot be loaded", LIBRARY_NAMES[LIBRARY_NAMES.len() - 1]);
        let library = library.ok_or(Error::NoDriver { reason })?;

        // SAFETY: each symbol gets the signature that `cuda.h` declares for it, and the pointers are kept
        // beside their library. `cuDriverGetVersion` writes one integer.
        unsafe {
            let get_version: unsafe extern "C" fn(*mut u32) -> Status =
                symbol(&library, "cuDriverGetVersion")?;
            let mut encoded = 0;
            if get_version(&mut encoded) != Status(0) {
                return Err(Error::NoDriver { reason: "the library is the toolkit's stub".to_owned() });
            }
            let version = Version(encoded / 1000, encoded % 1000 / 10);
            if version < OLDEST_DRIVER {
                return Err(Error::DriverTooOld { found: version, needed: OLDEST_DRIVER });
            }
            Ok(Self {
                version,
                launch: symbol(&library, "cuLaunchKernelEx")?,
                resident_clusters: symbol(&library, "cuOccupancyMaxActiveClusters")?,
                set_attribute: symbol(&library, "cuFuncSetAttribute")?,
                elapsed_ms: symbol(&library, "cuEventElapsedTime")?,
                encode_tiled: symbol(&library, "cuTensorMapEncodeTiled")?,
                describe: symbol(&library, "cuGetErrorString")?,
                _library: library,
            })
        }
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
    pub(super) fn message(self) -> String {
        let mut text = ptr::null();
        if let Ok(driver) = Driver::get() {
            // SAFETY: the call writes one pointer, which is null for an unknown code.
            unsafe { (driver.describe)(self, &mut text) };
        }
        if text.is_null() {
            return format!("error {}", self.0);
        }
        // SAFETY: the driver's descriptions are static C strings.
        format!("{} (error {})", unsafe { CStr::from_ptr(text) }.to_string_lossy(), self.0)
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

impl From<CUresult> for Status {
    fn from(result: CUresult) -> Self {
        Self(result as u32)
    }
}

/// The ways in which the driver and cudarc report an outcome.
pub(super) trait Outcome<T> {
    /// `action` completes the sentence "the driver failed to".
    fn during(self, action: &'static str) -> Result<T>;
}

impl Outcome<()> for Status {
    fn during(self, action: &'static str) -> Result<()> {
        if self.0 == 0 { Ok(()) } else { Err(self.error(action)) }
    }
}

impl Outcome<()> for CUresult {
    fn during(self, action: &'static str) -> Result<()> {
        Status::from(self).during(action)
    }
}

impl<T> Outcome<T> for Result<T, DriverError> {
    fn during(self, action: &'static str) -> Result<T> {
        self.map_err(|error| Status::from(error.0).error(action))
    }
}

/// `CUlaunchConfig`.
#[repr(C)]
pub(super) struct RawLaunch {
    grid: [u32; 3],
    block: [u32; 3],
    shared_bytes: u32,
    stream: CUstream,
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
    pub(super) fn with<T>(config: &LaunchConfig, stream: CUstream, call: impl FnOnce(&Self) -> T) -> T {
        let mut attributes = smallvec::SmallVec::<[Attribute; 2]>::new();
        if let Some(cluster) = config.cluster {
            attributes.push(Attribute::new(Attribute::CLUSTER_DIMENSION, &<[u32; 3]>::from(cluster)));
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
