//! What is read from PyTorch and its tensors.

use std::ops::Range;

use cute_gemm::{DType, MatLayout};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyTuple;
use smallvec::SmallVec;

use crate::dlpack::Exchange;
use crate::product::Matrix;
use crate::shapes::contiguous;
use crate::virtual_gpu::has_virtual_gpu;

pub(crate) type Object<'py> = Bound<'py, PyAny>;
pub(crate) type Shape = SmallVec<[usize; 6]>;
pub(crate) type Strides = SmallVec<[i64; 6]>;

/// Older releases of PyTorch lack the last two.
const DTYPES: [(&str, DType); 12] = [
    ("bfloat16", DType::BF16),
    ("float16", DType::F16),
    ("float32", DType::F32),
    ("float64", DType::F64),
    ("float8_e4m3fn", DType::E4M3),
    ("float8_e5m2", DType::E5M2),
    ("int32", DType::I32),
    ("int64", DType::I64),
    ("int8", DType::I8),
    ("uint8", DType::U8),
    ("float8_e8m0fnu", DType::UE8M0),
    ("float4_e2m1fn_x2", DType::E2M1x2),
];

/// The objects that every call needs, looked up once.
pub(crate) struct Torch {
    /// `Tensor` and `Parameter`. A subclass may mean anything.
    plain_types: [Py<PyAny>; 2],
    dtypes: Vec<(Py<PyAny>, DType)>,
    exchange: Option<Exchange>,
    /// `cute_rs._cuda`, whose functions stand for the parts of PyTorch that differ between its builds.
    cuda: Py<PyAny>,
}

impl Torch {
    pub(crate) fn get(py: Python<'_>) -> PyResult<&'static Self> {
        static TORCH: PyOnceLock<Torch> = PyOnceLock::new();
        TORCH.get_or_try_init(py, || {
            let torch = py.import("torch")?;
            let dtype = |&(name, dtype): &(&str, DType)| Some((torch.getattr(name).ok()?.unbind(), dtype));
            Ok(Self {
                plain_types: [
                    torch.getattr("Tensor")?.unbind(),
                    torch.getattr("nn")?.getattr("Parameter")?.unbind(),
                ],
                dtypes: DTYPES.iter().filter_map(dtype).collect(),
                exchange: Exchange::of(&torch.getattr("Tensor")?),
                cuda: py.import("cute_rs._cuda")?.into_any().unbind(),
            })
        })
    }

    pub(crate) fn dtype(&self, dtype: &Object<'_>) -> Option<DType> {
        self.dtypes.iter().find(|known| dtype.is(&known.0)).map(|known| known.1)
    }

    pub(crate) fn cuda<'a, 'py>(&'a self, py: Python<'py>) -> &'a Object<'py> {
        self.cuda.bind(py)
    }

    /// Whether a product of `dtype` is to be multiplied as tf32.
    pub(crate) fn uses_tf32(&self, py: Python<'_>, dtype: DType) -> PyResult<bool> {
        Ok(dtype == DType::F32 && self.cuda(py).call_method0(intern!(py, "allows_tf32"))?.extract()?)
    }

    /// A contiguous tensor from PyTorch's allocator, and its address. A GPU must be [the current one](crate::device::with_current).
    pub(crate) fn empty<'py>(
        &self,
        py: Python<'py>,
        place: Place,
        dtype: DType,
        shape: &[usize],
    ) -> PyResult<(Object<'py>, u64)> {
        let name =
            if place == Place::Host { intern!(py, "empty_on_host") } else { intern!(py, "empty_on_gpu") };
        let dtype = self.dtypes.iter().find(|known| known.1 == dtype).map(|known| &known.0);
        let arguments = (PyTuple::new(py, shape)?, PyTuple::new(py, contiguous(shape))?, dtype);
        let tensor = self.cuda(py).call_method1(name, arguments)?;
        let address = tensor.call_method0(intern!(py, "data_ptr"))?.extract()?;
        Ok((tensor, address))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Place {
    Cuda(usize),
    /// On the host, which only the virtual GPU reaches.
    Host,
}

pub(crate) struct Tensor {
    pub(crate) address: u64,
    pub(crate) dtype: DType,
    pub(crate) shape: Shape,
    pub(crate) strides: Strides,
    pub(crate) place: Place,
}

impl Tensor {
    /// `None` unless `object` is a plain tensor whose memory holds its values, where a kernel can reach them.
    pub(crate) fn read(torch: &Torch, object: &Object<'_>) -> Option<Self> {
        let (py, class) = (object.py(), object.get_type());
        if !torch.plain_types.iter().any(|plain| class.is(plain))
            || object.call_method0(intern!(py, "is_neg")).ok()?.is_truthy().ok()?
        {
            return None;
        }
        // SAFETY: both plain types are `Tensor`s.
        let exchanged = torch.exchange.as_ref().and_then(|exchange| unsafe { exchange.read(object) });
        let tensor = exchanged.or_else(|| Self::from_attributes(torch, object))?;
        // PyTorch has tensors of zeros with no memory.
        let has_memory = tensor.address != 0 || tensor.shape.contains(&0);
        (has_memory && (tensor.place != Place::Host || has_virtual_gpu())).then_some(tensor)
    }

    fn from_attributes(torch: &Torch, object: &Object<'_>) -> Option<Self> {
        let py = object.py();
        let is = |name| object.getattr(name).and_then(|flag| flag.is_truthy()).unwrap_or(false);
        let call = |name| object.call_method0(name).ok();
        let place = match is(intern!(py, "is_cuda")) {
            true => Place::Cuda(call(intern!(py, "get_device"))?.extract().ok()?),
            false if is(intern!(py, "is_cpu")) => Place::Host,
            false => return None,
        };
        // A sparse, nested or wrapped tensor raises for one of these.
        Some(Self {
            address: call(intern!(py, "data_ptr"))?.extract().ok()?,
            dtype: torch.dtype(&object.getattr(intern!(py, "dtype")).ok()?)?,
            shape: numbers(&object.getattr(intern!(py, "shape")).ok()?)?
                .map(|extent| extent as usize)
                .collect(),
            strides: numbers(&call(intern!(py, "stride"))?)?.collect(),
            place,
        })
    }

    /// The addresses from its first element to its last; `None` if it has none. PyTorch has no negative strides.
    pub(crate) fn span(&self) -> Option<Range<u64>> {
        span(self.address, self.dtype, self.shape.iter().copied().zip(self.strides.iter().copied()))
    }

    /// With its dimensions in the opposite order.
    pub(crate) fn transposed(mut self) -> Self {
        self.shape.reverse();
        self.strides.reverse();
        self
    }

    /// A matrix, or a batch of them along the first of three dimensions.
    pub(crate) fn as_matrices(&self) -> Option<Matrix> {
        let layout = match (&self.shape[..], &self.strides[..]) {
            (&[rows, columns], &[down, across]) => {
                MatLayout::strided(self.dtype, [rows, columns], [down, across])
            }
            (&[batch, rows, columns], &[apart, down, across]) => {
                MatLayout::strided(self.dtype, [rows, columns], [down, across]).batched(batch, apart)
            }
            _ => return None,
        };
        Some(Matrix { address: self.address, layout: layout.aligned_to(self.address as usize) })
    }
}

pub(crate) fn span(
    address: u64,
    dtype: DType,
    modes: impl Iterator<Item = (usize, i64)>,
) -> Option<Range<u64>> {
    let steps: Option<u64> =
        modes.map(|(extent, stride)| Some(extent.checked_sub(1)? as u64 * stride as u64)).sum();
    Some(address..address + (steps? + 1) * dtype.bytes() as u64)
}

fn numbers(tuple: &Object<'_>) -> Option<impl Iterator<Item = i64> + use<>> {
    let numbers = tuple.cast::<PyTuple>().ok()?.iter_borrowed().map(|number| number.extract().ok());
    Some(numbers.collect::<Option<Strides>>()?.into_iter())
}
