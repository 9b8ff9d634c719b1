//! Runs a function of `cute-nn` on tensors, in PyTorch's current stream and with temporaries from its allocator.

use std::sync::{Arc, Mutex, PoisonError};

use cute_gemm::{Slice, SliceMut, Stream, Workspace};
use cute_nn::{ArrayMut, ArrayRef, StridedMut, StridedRef};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::error::Failure;
use crate::tensor::{Object, Place, Tensor, Torch};
use crate::{device, virtual_gpu};

/// The tensors of one call, by name.
pub(crate) struct Arrays<'a> {
    pub(crate) stream: &'a Stream,
    tensors: Vec<(&'static str, Tensor)>,
}

impl<'a> Arrays<'a> {
    fn find(&self, name: &str) -> Result<&Tensor, Failure> {
        let found = self.tensors.iter().find(|own| own.0 == name);
        Ok(&found.ok_or_else(|| PyValueError::new_err(format!("{name} is missing")))?.1)
    }

    /// From the tensor's first element to its last.
    fn memory(&self, tensor: &Tensor) -> SliceMut<'a, u8> {
        let span = tensor.span().unwrap_or(0..0);
        // SAFETY: `run`'s caller holds the tensor. Once it drops it, PyTorch reuses the memory only for work that follows on this
        // stream. The package's Python writes only tensors that it has just made, and flags.
        unsafe {
            SliceMut::from_raw_parts(self.stream.device(), span.start, (span.end - span.start) as usize)
        }
    }

    fn dense<const N: usize>(&self, name: &str) -> Result<(SliceMut<'a, u8>, &Tensor, [usize; N]), Failure> {
        let tensor = self.find(name)?;
        let mut modes = tensor.shape.iter().zip(&tensor.strides).rev().filter(|&(&extent, _)| extent > 1);
        let is_dense = modes
            .try_fold(1, |size, (&extent, &stride)| (stride == size).then(|| size * extent as i64))
            .is_some();
        let shape = tensor.shape[..].try_into().ok().filter(|_| is_dense || tensor.span().is_none());
        let refusal = || {
            PyValueError::new_err(format!(
                "{name} is {:?}, but must be contiguous, with {N} dimensions",
                tensor.shape
            ))
        };
        Ok((self.memory(tensor), tensor, shape.ok_or_else(refusal)?))
    }

    /// The memory of a tensor of four dimensions, its shape and its strides.
    fn strided(&self, name: &str) -> Result<(ArrayMut<'a, 1>, [[usize; 4]; 2]), Failure> {
        let tensor = self.find(name)?;
        let refusal =
            |_| PyValueError::new_err(format!("{name} is {:?}, but must have 4 dimensions", tensor.shape));
        let (shape, memory) = (tensor.shape[..].try_into().map_err(refusal)?, self.memory(tensor));
        let count = memory.len() / tensor.dtype.bytes();
        Ok((
            ArrayMut::from_bytes(memory, tensor.dtype, [count])?,
            [shape, std::array::from_fn(|axis| tensor.strides[axis] as usize)],
        ))
    }

    pub(crate) fn strided_input(&self, name: &str) -> Result<StridedRef<'a>, Failure> {
        let (memory, [shape, strides]) = self.strided(name)?;
        let (dtype, count) = (memory.view().dtype(), memory.shape());
        Ok(StridedRef::new(
            ArrayRef::from_bytes(memory.into_bytes().into_slice(), dtype, count)?,
            shape,
            strides,
        )?)
    }

    pub(crate) fn strided_output(&self, name: &str) -> Result<StridedMut<'a>, Failure> {
        let (memory, [shape, strides]) = self.strided(name)?;
        Ok(StridedMut::new(memory, shape, strides)?)
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.find(name).is_ok()
    }

    pub(crate) fn bytes(&self, name: &str) -> Result<Slice<'a, u8>, Failure> {
        Ok(self.dense::<1>(name)?.0.into_slice())
    }

    pub(crate) fn input<const N: usize>(&self, name: &str) -> Result<ArrayRef<'a, N>, Failure> {
        let (memory, tensor, shape) = self.dense(name)?;
        Ok(ArrayRef::from_bytes(memory.into_slice(), tensor.dtype, shape)?)
    }

    pub(crate) fn output<const N: usize>(&self, name: &str) -> Result<ArrayMut<'a, N>, Failure> {
        let (memory, tensor, shape) = self.dense(name)?;
        Ok(ArrayMut::from_bytes(memory, tensor.dtype, shape)?)
    }

    pub(crate) fn optional_input<const N: usize>(
        &self,
        name: &str,
    ) -> Result<Option<ArrayRef<'a, N>>, Failure> {
        self.has(name).then(|| self.input(name)).transpose()
    }

    pub(crate) fn optional_output<const N: usize>(
        &self,
        name: &str,
    ) -> Result<Option<ArrayMut<'a, N>>, Failure> {
        self.has(name).then(|| self.output(name)).transpose()
    }
}

pub(crate) type Named<'a, 'py> = (&'static str, Option<&'a Object<'py>>);

/// Calls `work` with those of `outputs` and `inputs` that are there. The first output is.
pub(crate) fn run<'py>(
    outputs: &[Named<'_, 'py>],
    inputs: &[Named<'_, 'py>],
    work: impl FnOnce(&Arrays<'_>) -> Result<(), Failure> + Send,
) -> Result<(), Failure> {
    let like = outputs[0].1.expect("a function's first output is required");
    let (py, mut tensors) = (like.py(), Vec::<(&str, Tensor)>::new());
    for (name, object) in outputs.iter().chain(inputs).filter_map(|&(name, object)| Some((name, object?))) {
        let tensor = Tensor::read(Torch::get(py)?, object)
            .filter(|own| tensors.iter().all(|other| other.1.place == own.place));
        tensors.push((
            name,
            tensor.ok_or_else(|| {
                PyValueError::new_err(format!("{name} must be a plain tensor, on the GPU of the others"))
            })?,
        ));
    }
    let place @ Place::Cuda(ordinal) = tensors[0].1.place else {
        let is_written = |name| outputs.iter().any(|output| output.0 == name);
        let spans: Vec<_> = tensors.iter().map(|(name, tensor)| (tensor.span(), is_written(*name))).collect();
        return virtual_gpu::with_copies(&spans, |stream, addresses| {
            tensors.iter_mut().zip(addresses).for_each(|((_, tensor), &address)| tensor.address = address);
            work(&Arrays { stream, tensors })
        });
    };
    device::with_current(py, place, || {
        let stream = device::current_stream(py, ordinal)?;
        let exhaustion = Arc::new(Mutex::new(None));
        let noted = Arc::clone(&exhaustion);
        let allocate = move |bytes: usize| {
            let allocated = Python::attach(|py| {
                let (tensor, address) = Torch::get(py)?.empty(py, place, cute_gemm::DType::U8, &[bytes])?;
                Ok::<_, PyErr>((address, Box::new(tensor.unbind()) as Box<dyn Send + Sync>))
            });
            allocated
                .map_err(|error| *noted.lock().unwrap_or_else(PoisonError::into_inner) = Some(error))
                .ok()
        };
        // SAFETY: PyTorch's blocks are aligned to 512 bytes, and it reuses them in this stream's order, or keeps them for a graph.
        let stream =
            stream.with_workspace(unsafe { Workspace::from_allocator(stream.device(), allocate) })?;
        // A launch blocks while the driver's queue is full.
        let outcome = py.detach(|| work(&Arrays { stream: &stream, tensors }));
        let exhaustion = exhaustion.lock().unwrap_or_else(PoisonError::into_inner).take();
        exhaustion.map_or(outcome, |error| Err(error.into()))
    })?
}
