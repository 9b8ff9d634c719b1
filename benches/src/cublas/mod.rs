//! The baseline: cuBLASLt, with its descriptors and heuristics prepared outside the timing.

mod api;
mod baseline;
mod gate;

use std::{
    ffi::{c_int, c_void},
    ptr,
};

use api::{Algorithm, Api, Destroy, Handle, Heuristic, SetAttribute, Status};
pub(crate) use baseline::Baseline;
use cute_runtime::{Buffer, DType, Stream};

use crate::{Error, Result};
use cute_workload::{Fusion, Order, Shape};

/// Twice what NVIDIA recommends for Hopper, so that no split-K algorithm is ruled out for want of room.
const WORKSPACE_BYTES: usize = 64 << 20;

/// How many of the heuristic's algorithms compete for "best".
const ALGORITHMS: usize = 8;

/// Why there is no baseline.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CublasError {
    /// The library is not installed.
    #[error(
        "cannot load cuBLASLt, the baseline ({cause}); install it (`pip install nvidia-cublas` has it) and \
         put its folder in LD_LIBRARY_PATH, or its file in CUTE_CUBLASLT"
    )]
    NotFound {
        /// The loader's message.
        cause: String,
    },
    /// A call failed.
    #[error("cuBLASLt could not {action}: {status}")]
    Failed {
        /// What was tried.
        action: &'static str,
        /// The status's name.
        status: String,
    },
    /// The library has nothing for these types, layouts and extents.
    #[error("cuBLASLt has no algorithm for this GEMM")]
    NoAlgorithm,
}

/// A cuBLASLt object that is destroyed on drop.
struct Object {
    api: &'static Api,
    handle: Handle,
    destroy: Destroy,
}

impl Object {
    fn new(api: &'static Api, destroy: Destroy, create: impl FnOnce(&mut Handle) -> Status) -> Result<Self> {
        let mut handle = ptr::null_mut();
        api.check("create a handle or descriptor", create(&mut handle))?;
        Ok(Self { api, handle, destroy })
    }

    /// # Safety
    ///
    /// `set` must be the setter for this kind of object.
    unsafe fn set<T>(&self, set: SetAttribute, attribute: c_int, value: T) -> Result<()> {
        // SAFETY: the handle is live and of the right kind, and the library checks the value's size.
        let status = unsafe { set(self.handle, attribute, ptr::from_ref(&value).cast(), size_of::<T>()) };
        Ok(self.api.check("set an attribute", status)?)
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        // SAFETY: the handle came from the matching `create`, and is not used again.
        unsafe { (self.destroy)(self.handle) };
    }
}

/// The library, ready to queue work on one stream.
pub(crate) struct Cublas {
    library: Object,
    raw_stream: Handle,
    workspace: Buffer<u8>,
    stream: Stream,
}

impl Cublas {
    pub(crate) fn new(stream: &Stream) -> Result<Self> {
        let no_gpu = || Error::NeedsGpu { why: stream.device().why_no_gpu().cloned() };
        let raw_stream = stream.as_raw().ok_or_else(no_gpu)?;
        let api = Api::get()?;
        // Allocating also makes the device's context current, which the library needs.
        let workspace = stream.device().zeros(WORKSPACE_BYTES)?;
        // SAFETY: the function only writes the handle.
        let library = Object::new(api, api.destroy, |handle| unsafe { (api.create)(handle) })?;
        Ok(Self { library, raw_stream, workspace, stream: stream.clone() })
    }

    pub(crate) fn version(&self) -> String {
        // SAFETY: the function has no preconditions.
        let version = unsafe { (self.library.api.version)() };
        format!("{}.{}.{}", version / 10000, version / 100 % 100, version % 100)
    }

    /// A GEMM whose A, B and D start this many bytes after an aligned address, with the shape's bias or scales.
    fn prepare_at(&self, shape: &Shape, starts: [u64; 3], extras: Extras) -> Result<Matmul<'_>> {
        let api = self.library.api;
        let (compute, scale, one) = match shape.dtype {
            DType::F64 => (api::COMPUTE_64F, api::R_64F, Scale { double: 1.0 }),
            DType::I8 if shape.out_dtype == DType::I32 => {
                (api::COMPUTE_32I, api::R_32I, Scale { integer: 1 })
            }
            DType::TF32 => (api::COMPUTE_32F_FAST_TF32, api::R_32F, Scale { single: 1.0 }),
            _ => (api::COMPUTE_32F, api::R_32F, Scale { single: 1.0 }),
        };
        let [first, second, output] = column_major_operands(shape);
        // SAFETY: the function only writes the handle.
        let operation = Object::new(api, api.operation_destroy, |handle| unsafe {
            (api.operation_create)(handle, compute, scale)
        })?;
        // SAFETY: this is an operation's setter.
        unsafe {
            operation.set(api.operation_set, api::DESC_TRANSA, i32::from(first.transposed))?;
            operation.set(api.operation_set, api::DESC_TRANSB, i32::from(second.transposed))?;
            if shape.fusion == Some(Fusion::BiasGelu) {
                operation.set(api.operation_set, api::DESC_EPILOGUE, api::EPILOGUE_GELU_BIAS)?;
                operation.set(api.operation_set, api::DESC_BIAS_POINTER, extras.bias)?;
            }
            // The library's A is our B.
            let modes: &[_] = match shape.fusion {
                Some(Fusion::TensorScaled) => &[None; 2],
                Some(Fusion::RowScaled) => &[Some(api::SCALE_OUTER_VEC_32F); 2],
                Some(Fusion::BlockScaled) => &[Some(api::SCALE_BLK128X128_32F), Some(api::SCALE_VEC128_32F)],
                _ => &[],
            };
            for (side, mode) in modes.iter().enumerate() {
                operation.set(api.operation_set, api::DESC_SCALE_POINTER[side], extras.scales[1 - side])?;
                mode.iter().try_for_each(|&mode| {
                    operation.set(api.operation_set, api::DESC_SCALE_MODE[side], mode)
                })?;
            }
        }
        let layouts = [
            self.layout(first, shape.dtype, shape.batch)?,
            self.layout(second, shape.dtype, shape.batch)?,
            self.layout(output, shape.out_dtype, shape.batch)?,
        ];
        let algorithms = self.algorithms(&operation, &layouts, starts)?;
        Ok(Matmul { cublas: self, operation, layouts, one, c: extras.c, algorithms })
    }

    fn layout(&self, matrix: ColumnMajor, dtype: DType, batch: usize) -> Result<Object> {
        let (api, element) = (self.library.api, data_type(dtype)?);
        let (rows, cols) = (matrix.rows as u64, matrix.cols as u64);
        // SAFETY: the function only writes the handle.
        let layout = Object::new(api, api.layout_destroy, |handle| unsafe {
            (api.layout_create)(handle, element, rows, cols, rows as i64)
        })?;
        if batch > 1 {
            let count = i32::try_from(batch).map_err(|_| CublasError::NoAlgorithm)?;
            // SAFETY: this is a layout's setter.
            unsafe {
                layout.set(api.layout_set, api::LAYOUT_BATCH_COUNT, count)?;
                layout.set(api.layout_set, api::LAYOUT_STRIDED_BATCH_OFFSET, (rows * cols) as i64)?;
            }
        }
        Ok(layout)
    }

    fn algorithms(
        &self,
        operation: &Object,
        layouts: &[Object; 3],
        starts: [u64; 3],
    ) -> Result<Vec<Algorithm>> {
        let api = self.library.api;
        // SAFETY: the function only writes the handle.
        let preference =
            Object::new(api, api.preference_destroy, |handle| unsafe { (api.preference_create)(handle) })?;
        // SAFETY: this is a preference's setter.
        unsafe { preference.set(api.preference_set, api::PREF_MAX_WORKSPACE_BYTES, WORKSPACE_BYTES as u64)? };
        let [a, b, d] = starts.map(|start| 1_u32 << (start | 256).trailing_zeros());
        for (attribute, alignment) in api::PREF_MIN_ALIGNMENT_BYTES.into_iter().zip([b, a, d, d]) {
            // SAFETY: as above.
            unsafe { preference.set(api.preference_set, attribute, alignment)? };
        }

        let (mut results, mut found) = ([Heuristic::default(); ALGORITHMS], 0);
        let [a, b, d] = layouts.each_ref().map(|layout| layout.handle);
        let (library, wanted) = (self.library.handle, ALGORITHMS as c_int);
        // SAFETY: every handle is live, and there is room for the results that are asked for.
        let status = unsafe {
            (api.heuristics)(
                library,
                operation.handle,
                a,
                b,
                d,
                d,
                preference.handle,
                wanted,
                results.as_mut_ptr(),
                &mut found,
            )
        };
        api.check("choose an algorithm", status)?;
        let usable = results.iter().take(found as usize).filter(|result| result.status == 0);
        let algorithms: Vec<Algorithm> = usable.map(|result| result.algorithm).collect();
        if algorithms.is_empty() { Err(CublasError::NoAlgorithm.into()) } else { Ok(algorithms) }
    }
}

/// The addresses of the bias, of any C, and of the scales of A and of B.
#[derive(Clone, Copy)]
struct Extras {
    bias: u64,
    c: Option<u64>,
    scales: [u64; 2],
}

/// Alpha or beta, in whichever type the operation takes.
#[repr(C)]
union Scale {
    single: f32,
    double: f64,
    integer: i32,
}

/// `D = A·B`, plus any C, for one shape, with the heuristic's algorithms in its order of preference.
struct Matmul<'a> {
    cublas: &'a Cublas,
    operation: Object,
    layouts: [Object; 3],
    one: Scale,
    c: Option<u64>,
    algorithms: Vec<Algorithm>,
}

impl Matmul<'_> {
    /// Queues the GEMM on the library's stream.
    ///
    /// # Safety
    ///
    /// The addresses must be those of operands of the prepared shape and alignment. They and the library must
    /// outlive the work, and each replay of a graph that captures it.
    unsafe fn run(&self, algorithm: usize, [a, b, d]: [u64; 3]) -> Result<()> {
        let Cublas { library, raw_stream, workspace, .. } = self.cublas;
        let [first, second, output] = self.layouts.each_ref().map(|layout| layout.handle);
        // All bits clear is zero in each of the types.
        let zero = Scale { double: 0.0 };
        let beta = if self.c.is_some() { &self.one } else { &zero };
        let [alpha, beta] = [&self.one, beta].map(|scale| ptr::from_ref(scale).cast::<c_void>());
        // SAFETY: the handles are live, and the caller vouches for the operands.
        #[rustfmt::skip]
        let status = unsafe {
            (library.api.matmul)(
                library.handle, self.operation.handle,
                alpha, b, first, a, second,
                beta, self.c.unwrap_or(d), output, d, output,
                &self.algorithms[algorithm], workspace.address(), workspace.len(), *raw_stream,
            )
        };
        Ok(library.api.check("run the GEMM", status)?)
    }
}

/// A dense column-major matrix, and whether the product uses its transpose.
#[derive(Clone, Copy)]
struct ColumnMajor {
    rows: usize,
    cols: usize,
    transposed: bool,
}

/// B, A and D as cuBLAS sees them. It is column-major, so a row-major D is computed as `Dᵀ = Bᵀ·Aᵀ`.
fn column_major_operands(shape: &Shape) -> [ColumnMajor; 3] {
    let transpose_of = |rows, cols, order| match order {
        Order::Row => ColumnMajor { rows: cols, cols: rows, transposed: false },
        Order::Col => ColumnMajor { rows, cols, transposed: true },
    };
    let Shape { m, n, k, a_layout, b_layout, .. } = *shape;
    [transpose_of(k, n, b_layout), transpose_of(m, k, a_layout), transpose_of(m, n, Order::Row)]
}

fn data_type(dtype: DType) -> Result<c_int, CublasError> {
    Ok(match dtype {
        DType::F16 => api::R_16F,
        DType::BF16 => api::R_16BF,
        DType::TF32 | DType::F32 => api::R_32F,
        DType::F64 => api::R_64F,
        DType::E4M3 => api::R_8F_E4M3,
        DType::E5M2 => api::R_8F_E5M2,
        DType::I8 => api::R_8I,
        DType::I32 => api::R_32I,
        _ => return Err(CublasError::NoAlgorithm),
    })
}

#[cfg(test)]
mod tests {
    use cute_check::{Geometry, Scalar, View, multiply};

    use super::*;
    use cute_workload::{Formula, Inputs, Task};

    #[test]
    fn the_column_major_call_computes_a_row_major_product() {
        for (a_layout, b_layout) in
            [Order::Row, Order::Col].map(|a| [(a, Order::Row), (a, Order::Col)]).concat()
        {
            let shape = Shape { a_layout, b_layout, ..Shape::new(2, 3, 5, DType::I8) };
            let inputs = Inputs::random(&Task::new(&shape, Formula::default()).unwrap(), 0).unwrap();
            let [first, second, output] = column_major_operands(&shape);
            let view = |bytes, ColumnMajor { rows, cols, transposed }| {
                let geometry = if transposed {
                    Geometry::row_major(cols, rows)
                } else {
                    Geometry::col_major(rows, cols)
                };
                View::new(bytes, Scalar::I8, geometry).unwrap()
            };
            let product =
                multiply(view(inputs.operands()[1], first), view(inputs.operands()[0], second)).unwrap();
            let stored =
                (0..output.cols).flat_map(|col| (0..output.rows).map(move |row| row * output.cols + col));
            inputs.checker().verify(&Scalar::I32.encode(stored.map(|index| product[index].sum))).unwrap();
        }
    }
}
