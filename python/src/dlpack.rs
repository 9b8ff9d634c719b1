//! Reads a tensor through DLPack's C exchange API, which PyTorch has from 2.10 on. That is several times quicker than its attributes.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;

use cute_gemm::DType;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::tensor::{Object, Place, Tensor};

/// `DLPackExchangeAPI` of major version 1, up to the function that is used.
#[repr(C)]
struct Table {
    version: [u32; 2],
    unused: [*const c_void; 4],
    borrow: Option<Borrow>,
}

/// `DLPackDLTensorFromPyObjectNoSync`.
type Borrow = unsafe extern "C" fn(*mut pyo3::ffi::PyObject, *mut DlTensor) -> c_int;

#[repr(C)]
struct DlTensor {
    data: *mut c_void,
    device_type: i32,
    device_id: i32,
    rank: i32,
    code: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
}

// Values of `DLDeviceType` and `DLDataTypeCode`.
const CPU: i32 = 1;
const CUDA: i32 = 2;
const FLOAT: u8 = 2;
const BFLOAT: u8 = 4;

pub(crate) struct Exchange(Borrow);

impl Exchange {
    pub(crate) fn of(class: &Object<'_>) -> Option<Self> {
        let capsule = class.getattr("__dlpack_c_exchange_api__").ok()?.cast_into::<PyCapsule>().ok()?;
        let table = capsule.pointer_checked(Some(c"dlpack_exchange_api")).ok()?.cast::<Table>().as_ptr();
        // SAFETY: the table is static, and every version of it starts with its number.
        unsafe { ((*table).version[0] == 1).then(|| (*table).borrow)?.map(Self) }
    }

    /// `None` unless it is a strided tensor of 16-bit or wider floats, on the host or a GPU.
    ///
    /// # Safety
    ///
    /// `object` must be an instance of the class that this came from.
    pub(crate) unsafe fn read(&self, object: &Object<'_>) -> Option<Tensor> {
        let mut found = MaybeUninit::uninit();
        // SAFETY: the caller vouches for the class, and holds the interpreter.
        if unsafe { self.0(object.as_ptr(), found.as_mut_ptr()) } != 0 {
            drop(PyErr::take(object.py()));
            return None;
        }
        // SAFETY: a call that succeeds fills it.
        let found = unsafe { found.assume_init() };
        let dtype = match (found.code, found.bits, found.lanes) {
            (BFLOAT, 16, 1) => DType::BF16,
            (FLOAT, 16, 1) => DType::F16,
            (FLOAT, 32, 1) => DType::F32,
            (FLOAT, 64, 1) => DType::F64,
            _ => return None,
        };
        let place = match found.device_type {
            CUDA => Place::Cuda(found.device_id as usize),
            CPU => Place::Host,
            _ => return None,
        };
        // SAFETY: both arrays have the tensor's rank, and are valid until Python runs again.
        let numbers = |first: *const i64| (0..found.rank as usize).map(move |at| unsafe { *first.add(at) });
        Some(Tensor {
            address: found.data as u64 + found.byte_offset,
            dtype,
            shape: numbers(found.shape).map(|extent| extent as usize).collect(),
            strides: numbers(found.strides).collect(),
            place,
        })
    }
}
