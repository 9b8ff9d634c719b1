//! Compiling PTX with the driver, and asking about the result.

use std::{
    ffi::{CString, c_void},
    ptr,
    sync::Arc,
};

use cudarc::driver::sys::{self, CUfunction_attribute as Attribute, CUjit_option as JitOption, CUresult};
use smallvec::SmallVec;

use super::{
    Context, Garbage, Handle,
    driver::{Outcome, RawLaunch, Status},
};
use crate::{Arg, Error, LaunchConfig, Result, Version, backend::Compiled};

const LOG_BYTES: usize = 64 * 1024;

// Values of `CUfunction_attribute`; old bindings lack the second.
const MAX_DYNAMIC_SHARED_BYTES: u32 = 8;
const NON_PORTABLE_CLUSTER_SIZE_ALLOWED: u32 = 14;

pub(crate) struct Code {
    context: Arc<Context>,
    module: Handle<sys::CUmodule>,
    log: String,
}

pub(crate) struct Kernel {
    context: Arc<Context>,
    function: Handle<sys::CUfunction>,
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
        let (mut notes, mut errors) = (vec![0_u8; LOG_BYTES], vec![0_u8; LOG_BYTES]);
        let number = ptr::without_provenance_mut::<c_void>;
        let options = [
            (JitOption::CU_JIT_INFO_LOG_BUFFER, notes.as_mut_ptr().cast()),
            (JitOption::CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES, number(LOG_BYTES)),
            (JitOption::CU_JIT_ERROR_LOG_BUFFER, errors.as_mut_ptr().cast()),
            (JitOption::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, number(LOG_BYTES)),
            (JitOption::CU_JIT_LOG_VERBOSE, number(1)),
            (JitOption::CU_JIT_GENERATE_LINE_INFO, number(1)),
        ];
        let (mut keys, mut values) = (options.map(|(key, _)| key), options.map(|(_, value)| value));
        let mut module = ptr::null_mut();
        // SAFETY: the text ends in NUL, there is a value for each key, and the logs have their stated size.
        let status = context.beside_captures(|| unsafe {
            let count = keys.len() as u32;
            Ok(sys::cuModuleLoadDataEx(
                &mut module,
                ptx.as_ptr().cast(),
                count,
                keys.as_mut_ptr(),
                values.as_mut_ptr(),
            ))
        })?;
        match status {
            CUresult::CUDA_ERROR_INVALID_PTX
            | CUresult::CUDA_ERROR_INVALID_IMAGE
            | CUresult::CUDA_ERROR_NO_BINARY_FOR_GPU
            | CUresult::CUDA_ERROR_UNSUPPORTED_PTX_VERSION => {
                let log = text_of(&errors);
                Err(Error::Jit { log: if log.is_empty() { Status::from(status).message() } else { log } })
            }
            _ => {
                status.during("load a module")?;
                Ok(Self { context: Arc::clone(context), module: Handle(module), log: text_of(&notes) })
            }
        }
    }

    pub(crate) fn log(&self) -> &str {
        &self.log
    }

    pub(crate) fn kernel(&self, name: &str) -> Result<Kernel> {
        let (name, facts) = (c_string(name)?, self.context.facts());
        self.context.beside_captures(|| {
            let mut function = ptr::null_mut();
            // SAFETY: the module is loaded, and the name ends in NUL.
            unsafe { sys::cuModuleGetFunction(&mut function, self.module.0, name.as_ptr()) }
                .during("find a kernel")?;
            let read = |attribute| {
                let mut value = 0;
                // SAFETY: the function is valid, and the call writes one integer.
                unsafe { sys::cuFuncGetAttribute(&mut value, attribute, function) }
                    .during("describe a kernel")?;
                Ok::<_, Error>(value as u32)
            };
            let compiled = Compiled {
                registers: read(Attribute::CU_FUNC_ATTRIBUTE_NUM_REGS)?,
                local_bytes: read(Attribute::CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES)?,
                max_threads: read(Attribute::CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?,
            };
            let static_shared_bytes = read(Attribute::CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)?;

            // Lifting the portable limits once here keeps it out of each launch.
            let write = |attribute, value| {
                // SAFETY: the function is valid, and the driver checks the attribute and its value.
                unsafe { (self.context.driver.set_attribute)(function, attribute, value) }
                    .during("configure a kernel")
            };
            write(
                MAX_DYNAMIC_SHARED_BYTES,
                facts.shared_bytes_per_block.saturating_sub(static_shared_bytes),
            )?;
            if facts.is_hopper_or_newer() {
                write(NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1)?;
            }
            Ok(Kernel {
                context: Arc::clone(&self.context),
                function: Handle(function),
                compiled,
                static_shared_bytes,
            })
        })
    }
}

impl Drop for Code {
    fn drop(&mut self) {
        // SAFETY: every function and graph that uses the module holds a share of this value.
        unsafe { self.context.release(Garbage::Module(self.module)) };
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
        let (threads, shared_bytes) = (config.block.count() as i32, config.shared_bytes as usize);
        let mut blocks = 0;
        // SAFETY: the function is valid, and the call writes one integer.
        unsafe {
            sys::cuOccupancyMaxActiveBlocksPerMultiprocessor(
                &mut blocks,
                self.function.0,
                threads,
                shared_bytes,
            )
        }
        .during("compute occupancy")?;
        Ok(blocks as u32)
    }

    pub(crate) fn resident_clusters(&self, config: &LaunchConfig) -> Result<u32> {
        self.context.bind()?;
        let mut clusters = 0;
        // SAFETY: the function and the launch are valid, and the call writes one integer.
        RawLaunch::with(config, ptr::null_mut(), |launch| unsafe {
            (self.context.driver.resident_clusters)(&mut clusters, self.function.0, launch)
        })
        .during("compute occupancy")?;
        Ok(clusters as u32)
    }

    /// # Safety
    ///
    /// As for [`Queue::submit`](crate::backend::Queue::submit), on a live stream of the bound context.
    pub(super) unsafe fn launch(
        &self,
        stream: sys::CUstream,
        config: &LaunchConfig,
        args: &[Arg<'_>],
    ) -> Result<()> {
        let pointers: SmallVec<[*const u8; 64]> = args.iter().map(|arg| arg.as_bytes().as_ptr()).collect();
        // SAFETY: there is a pointer for each parameter, to as many bytes as it has, and the driver copies
        // them before it returns. The caller vouches for the rest.
        RawLaunch::with(config, stream, |launch| unsafe {
            (self.context.driver.launch)(launch, self.function.0, pointers.as_ptr(), ptr::null())
        })
        .during("launch a kernel")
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
