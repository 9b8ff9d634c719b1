//! Compiling PTX with the driver, and asking about the result.

use std::{
    cell::Cell,
    ffi::{CStr, CString, c_void},
    ptr,
    sync::{Arc, OnceLock},
    time::SystemTime,
};

use smallvec::SmallVec;

use super::{
    Context, Handle,
    driver::{Driver, RawLaunch, Status},
};
use crate::{Error, LaunchConfig, Result, Version, arg::Args, backend::Compiled};

const LOG_BYTES: usize = 64 * 1024;

// Values of `CUjit_option`.
const INFO_LOG: u32 = 3;
const INFO_LOG_BYTES: u32 = 4;
const ERROR_LOG: u32 = 5;
const ERROR_LOG_BYTES: u32 = 6;
const VERBOSE_LOG: u32 = 12;
const LINE_INFO: u32 = 13;

// Values of `CUfunction_attribute`.
const MAX_THREADS: u32 = 0;
const STATIC_SHARED_BYTES: u32 = 1;
const LOCAL_BYTES: u32 = 3;
const REGISTERS: u32 = 4;
const MAX_DYNAMIC_SHARED_BYTES: u32 = 8;
const NON_PORTABLE_CLUSTER_SIZE_ALLOWED: u32 = 14;

pub(crate) struct Code {
    context: Arc<Context>,
    module: Handle,
    /// The library that owns the module, if it is one's.
    library: Option<Handle>,
    ptx: CString,
    log: OnceLock<String>,
}

/// What came of compiling PTX as a module of the bound context.
struct Compilation {
    status: Status,
    module: Handle,
    notes: String,
    errors: String,
}

fn compile_module(driver: &Driver, ptx: &CStr) -> Compilation {
    let (mut notes, mut errors) = (vec![0_u8; LOG_BYTES], vec![0_u8; LOG_BYTES]);
    let number = ptr::without_provenance_mut::<c_void>;
    let options = [
        (INFO_LOG, notes.as_mut_ptr().cast()),
        (INFO_LOG_BYTES, number(LOG_BYTES)),
        (ERROR_LOG, errors.as_mut_ptr().cast()),
        (ERROR_LOG_BYTES, number(LOG_BYTES)),
        (VERBOSE_LOG, number(1)),
        (LINE_INFO, number(1)),
    ];
    let (mut keys, mut values) = (options.map(|(key, _)| key), options.map(|(_, value)| value));
    let mut module = Handle::default();
    // SAFETY: the text ends in NUL, there is a value for each key, and the logs have their stated size.
    let status = unsafe {
        driver.cuModuleLoadDataEx(
            &mut module,
            ptx.as_ptr(),
            keys.len() as u32,
            keys.as_mut_ptr(),
            values.as_mut_ptr(),
        )
    };
    Compilation { status, module, notes: text_of(&notes), errors: text_of(&errors) }
}

/// Compiles PTX as a library, and returns that with its module in the bound context.
///
/// The driver compiles one module at a time, but any number of libraries at once. Their logs are not asked for, since those of
/// concurrent compilations end up on the terminal. Returns `None` if the driver refuses the text, or if it does not load
/// lazily and so would compile it for every context.
fn compile_library(driver: &Driver, ptx: &CStr) -> Option<(Handle, Handle)> {
    const LAZY_LOADING: u32 = 2;
    // The driver may read a library's options for as long as that is loaded. It writes only to those that return something.
    static KEYS: [u32; 1] = [LINE_INFO];
    static VALUES: [usize; 1] = [1];

    let (keys, values) = (KEYS.as_ptr().cast_mut(), VALUES.as_ptr().cast_mut().cast());
    let (mut mode, mut library, mut module) = (0, Handle::default(), Handle::default());
    // SAFETY: the text ends in NUL, and the one option has its value. Only a library that has been loaded is used or unloaded.
    unsafe {
        if driver.cuModuleGetLoadingMode(&mut mode) != Status::SUCCESS
            || mode != LAZY_LOADING
            || driver.cuLibraryLoadData(
                &mut library,
                ptx.as_ptr(),
                keys,
                values,
                1,
                ptr::null_mut(),
                ptr::null_mut(),
                0,
            ) != Status::SUCCESS
        {
            return None;
        }
        if driver.cuLibraryGetModule(&mut module, library) != Status::SUCCESS {
            let _ = driver.cuLibraryUnload(library);
            return None;
        }
    }
    Some((library, module))
}

pub(crate) struct Kernel {
    context: Arc<Context>,
    function: Handle,
    compiled: Compiled,
    static_shared_bytes: u32,
}

/// The first CUDA version whose driver reads this version of PTX.
fn cuda_version_for(ptx: Version) -> Version {
    match ptx {
        // CUDA 12.6 brought no new PTX.
        Version(8, minor @ 6..) => Version(12, minor.saturating_add(1)),
        Version(major, minor) => Version(major.saturating_add(4), minor),
    }
}

fn text_of(log: &[u8]) -> String {
    let end = log.iter().position(|&byte| byte == 0).unwrap_or(log.len());
    String::from_utf8_lossy(&log[..end]).trim_end().to_owned()
}

fn c_string(text: &str) -> Result<CString> {
    CString::new(text).map_err(|error| Error::Jit { log: format!("byte {} is NUL", error.nul_position()) })
}

impl Code {
    pub(crate) fn load(context: &Arc<Context>, ptx: &str, ptx_version: Option<Version>) -> Result<Self> {
        let no_version = || Error::Jit { log: "the text has no `.version` directive".to_owned() };
        let (found, needed) = (context.driver.version, cuda_version_for(ptx_version.ok_or_else(no_version)?));
        if found < needed {
            return Err(Error::DriverTooOld { found, needed });
        }
        let ptx = c_string(ptx)?;
        let (library, module) = context.beside_captures(|| {
            if let Some((library, module)) = compile_library(context.driver, &ptx) {
                return Ok((Some(library), module));
            }
            let Compilation { status, module, errors, .. } = compile_module(context.driver, &ptx);
            match status {
                Status::INVALID_PTX
                | Status::INVALID_IMAGE
                | Status::NO_BINARY_FOR_GPU
                | Status::UNSUPPORTED_PTX_VERSION => {
                    Err(Error::Jit { log: if errors.is_empty() { status.message() } else { errors } })
                }
                _ => status.during("load a module").map(|()| (None, module)),
            }
        })?;
        Ok(Self { context: Arc::clone(context), module, library, ptx, log: OnceLock::new() })
    }

    /// Compiles the text once more, to hear what the compiler says.
    pub(crate) fn log(&self) -> &str {
        let compile = || {
            // The driver says nothing of a text that it finds in its disk cache.
            let ptx = c_string(&format!("{}\n// {:?}\n", self.ptx.to_string_lossy(), SystemTime::now()))?;
            let Compilation { status, module, notes, .. } = compile_module(self.context.driver, &ptx);
            status.during("load a module")?;
            // SAFETY: the module has just been loaded, and nothing else knows of it.
            unsafe { self.context.driver.cuModuleUnload(module) }.during("unload a module")?;
            Ok(notes)
        };
        self.log
            .get_or_init(|| self.context.beside_captures(compile).unwrap_or_else(|error| error.to_string()))
    }

    pub(crate) fn variable(&self, name: &str) -> Result<Option<(u64, usize)>> {
        let (name, mut address, mut bytes) = (c_string(name)?, 0, 0);
        self.context.beside_captures(|| {
            // SAFETY: the module is loaded, and the name ends in NUL.
            match unsafe {
                self.context.driver.cuModuleGetGlobal_v2(&mut address, &mut bytes, self.module, name.as_ptr())
            } {
                Status::NOT_FOUND => Ok(None),
                status => status.during("find a variable").map(|()| Some((address, bytes))),
            }
        })
    }

    pub(crate) fn kernel(&self, name: &str) -> Result<Kernel> {
        let (name, facts) = (c_string(name)?, self.context.facts());
        self.context.beside_captures(|| {
            let mut function = Handle::default();
            // SAFETY: the module is loaded, and the name ends in NUL.
            unsafe { self.context.driver.cuModuleGetFunction(&mut function, self.module, name.as_ptr()) }
                .during("find a kernel")?;
            let read = |attribute| {
                let mut value = 0;
                // SAFETY: the function is valid, and the call writes one integer.
                unsafe { self.context.driver.cuFuncGetAttribute(&mut value, attribute, function) }
                    .during("describe a kernel")?;
                Ok::<_, Error>(value)
            };
            let compiled = Compiled {
                registers: read(REGISTERS)?,
                local_bytes: read(LOCAL_BYTES)?,
                max_threads: read(MAX_THREADS)?,
            };
            let static_shared_bytes = read(STATIC_SHARED_BYTES)?;

            // Lifting the portable limits once here keeps it out of each launch.
            let write = |attribute, value| {
                // SAFETY: the function is valid, and the driver checks the attribute and its value.
                unsafe { self.context.driver.cuFuncSetAttribute(function, attribute, value) }
                    .during("configure a kernel")
            };
            write(
                MAX_DYNAMIC_SHARED_BYTES,
                facts.shared_bytes_per_block.saturating_sub(static_shared_bytes),
            )?;
            if facts.is_hopper_or_newer() {
                write(NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1)?;
            }
            Ok(Kernel { context: Arc::clone(&self.context), function, compiled, static_shared_bytes })
        })
    }
}

impl Drop for Code {
    fn drop(&mut self) {
        // SAFETY: every function and graph that uses the module holds a share of this value, and the driver
        // waits for running kernels.
        self.context.clean_up(|| unsafe {
            match self.library {
                Some(library) => self.context.driver.cuLibraryUnload(library),
                None => self.context.driver.cuModuleUnload(self.module),
            }
        });
    }
}

impl Kernel {
    pub(crate) fn compiled(&self) -> Compiled {
        self.compiled
    }

    pub(crate) fn static_shared_bytes(&self) -> u32 {
        self.static_shared_bytes
    }

    pub(crate) fn resident_blocks_per_sm(&self, config: &LaunchConfig) -> Result<u32> {
        self.context.bind()?;
        let (threads, shared_bytes) = (config.block.count() as u32, config.shared_bytes as usize);
        let mut blocks = 0;
        // SAFETY: the function is valid, and the call writes one integer.
        unsafe {
            self.context.driver.cuOccupancyMaxActiveBlocksPerMultiprocessor(
                &mut blocks,
                self.function,
                threads,
                shared_bytes,
            )
        }
        .during("compute occupancy")?;
        Ok(blocks)
    }

    pub(crate) fn resident_clusters(&self, config: &LaunchConfig) -> Result<u32> {
        self.context.bind()?;
        let mut clusters = 0;
        // SAFETY: the function and the launch are valid, and the call writes one integer.
        RawLaunch::with(config, Handle::default(), |launch| unsafe {
            self.context.driver.cuOccupancyMaxActiveClusters(&mut clusters, self.function, launch)
        })
        .during("compute occupancy")?;
        Ok(clusters)
    }

    /// # Safety
    ///
    /// As for [`Queue::submit`](crate::backend::Queue::submit), on a live stream of the bound context.
    pub(super) unsafe fn launch(
        &self,
        stream: Handle,
        config: &LaunchConfig,
        args: Args<'_>,
        is_captured: bool,
    ) -> Result<()> {
        thread_local! {
            /// The capture and the node of this thread's last launch that was asked to be dependent.
            static LAST_DEPENDENT: Cell<Option<(u64, Handle)>> = const { Cell::new(None) };
        }
        // SAFETY: the caller vouches for the stream.
        let tail = || unsafe { tail_of_capture(self.context.driver, stream) };
        let before = if config.dependent && is_captured { tail() } else { None };
        let is_futile = config.adaptive && before.is_some() && before != LAST_DEPENDENT.get();
        let config = &config.dependent(config.dependent && !is_futile);

        let mut pointers = SmallVec::<[*const u8; 64]>::new();
        args.for_each(|bytes| pointers.push(bytes.as_ptr()));
        // SAFETY: there is a pointer for each parameter, to as many bytes as it has, and the driver copies
        // them before it returns. The caller vouches for the rest.
        RawLaunch::with(config, stream, |launch| unsafe {
            self.context.driver.cuLaunchKernelEx(launch, self.function, pointers.as_ptr(), ptr::null())
        })
        .during("launch a kernel")?;
        if before.is_some() {
            LAST_DEPENDENT.set(tail());
        }
        Ok(())
    }
}

/// If `stream` is being captured: the capture's id, and the node that its next will follow, or null unless there is just one.
///
/// # Safety
///
/// The stream must be live.
unsafe fn tail_of_capture(driver: &Driver, stream: Handle) -> Option<(u64, Handle)> {
    const CAPTURING: u32 = 1;
    let (mut state, mut id, mut graph, mut nodes, mut count) = (0, 0, Handle::default(), ptr::null(), 0);
    // SAFETY: the call only writes its outputs. Its list has `count` nodes, and lasts until the stream's next work.
    unsafe {
        let status =
            driver.cuStreamGetCaptureInfo_v2(stream, &mut state, &mut id, &mut graph, &mut nodes, &mut count);
        (status == Status::SUCCESS && state == CAPTURING)
            .then(|| (id, if count == 1 { *nodes } else { Handle::default() }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_ptx_version_names_the_first_cuda_that_reads_it() {
        for (ptx, cuda) in
            [((7, 0), (11, 0)), ((8, 5), (12, 5)), ((8, 7), (12, 8)), ((8, 8), (12, 9)), ((9, 0), (13, 0))]
        {
            assert_eq!(cuda_version_for(Version(ptx.0, ptx.1)), Version(cuda.0, cuda.1));
        }
    }
}
