//! Runs a product on its tensors' GPU, in PyTorch's current stream and with a workspace from its allocator.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use cute_gemm::tuner::{Cache, Tuner};
use cute_gemm::{DType, Device, DeviceSpec, Gemm, Plan, Problem, SliceMut, Stream};
use pyo3::intern;
use pyo3::prelude::*;

use crate::error::Failure;
use crate::product::Product;
use crate::tensor::{Object, Place, Torch};
use crate::virtual_gpu;

/// PyTorch has a pool of a few dozen streams, but a program may bring any number of its own.
const MOST_STREAMS: usize = 256;

pub(crate) static TUNING: AtomicBool = AtomicBool::new(false);

/// The key of a tuned plan in its device's cache.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Tuned(Problem);

/// The device of a place. A GPU stays open for the life of the process.
pub(crate) fn at(py: Python<'_>, place: Place) -> Result<Device, Failure> {
    static GPUS: Mutex<Vec<Device>> = Mutex::new(Vec::new());
    let Place::Cuda(ordinal) = place else { return virtual_gpu::device() };
    let find_or_open = || {
        let mut gpus = GPUS.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(gpu) = gpus.iter().find(|gpu| gpu.ordinal() == Some(ordinal)) {
            return Ok(gpu.clone());
        }
        Device::open(DeviceSpec::Cuda(ordinal)).inspect(|gpu| gpus.push(gpu.clone()))
    };
    Ok(with_current(py, place, find_or_open)??)
}

/// The library makes a GPU's context the thread's current one, which would change PyTorch's current device too.
pub(crate) fn with_current<T>(py: Python<'_>, place: Place, work: impl FnOnce() -> T) -> PyResult<T> {
    let Place::Cuda(ordinal) = place else { return Ok(work()) };
    let cuda = Torch::get(py)?.cuda(py);
    let before: usize = cuda.call_method1(intern!(py, "exchange_device"), (ordinal,))?.extract()?;
    let outcome = work();
    if before != ordinal {
        cuda.call_method1(intern!(py, "restore_device"), (before,))?;
    }
    Ok(outcome)
}

/// PyTorch's current stream of a GPU.
pub(crate) fn current_stream(py: Python<'_>, ordinal: usize) -> Result<Stream, Failure> {
    /// Each with its GPU, its handle and the thread that uses it, since one handle is another stream in each thread.
    type Known = Vec<((usize, usize, std::thread::ThreadId), Stream)>;
    static KNOWN: Mutex<Known> = Mutex::new(Vec::new());
    let handle: usize =
        Torch::get(py)?.cuda(py).call_method1(intern!(py, "current_stream"), (ordinal,))?.extract()?;
    let (key, known) = ((ordinal, handle, std::thread::current().id()), || {
        KNOWN.lock().unwrap_or_else(PoisonError::into_inner)
    });
    if let Some((_, stream)) = known().iter().find(|known| known.0 == key) {
        return Ok(stream.clone());
    }
    // SAFETY: a stream is used only within a call for which PyTorch has given its handle.
    let stream = unsafe { at(py, Place::Cuda(ordinal))?.stream_from_raw(handle as _) }?;
    let mut known = known();
    if known.len() == MOST_STREAMS {
        known.clear();
    }
    known.push((key, stream.clone()));
    Ok(stream)
}

/// Queues `product`, whose matrices lie at `place`.
pub(crate) fn run(py: Python<'_>, place: Place, product: &Product) -> Result<(), Failure> {
    with_current(py, place, || queue(py, place, product))?
}

/// As [`run`], into a new tensor of `shape`, which is the product's first matrix.
pub(crate) fn run_into_new<'py>(
    py: Python<'py>,
    place: Place,
    shape: &[usize],
    product: &mut Product,
) -> Result<Object<'py>, Failure> {
    with_current(py, place, || {
        let d = &mut product.matrices[0].1;
        let (result, address) = Torch::get(py)?.empty(py, place, d.layout.dtype(), shape)?;
        d.address = address;
        queue(py, place, product).map(|()| result)
    })?
}

fn queue(py: Python<'_>, place: Place, product: &Product) -> Result<(), Failure> {
    let Place::Cuda(ordinal) = place else { return virtual_gpu::run(product) };
    let stream = current_stream(py, ordinal)?;
    // SAFETY: the caller holds the tensors. Once it drops them, PyTorch's allocator reuses their memory only for work that
    // follows on this stream, as for its own kernels.
    let call = unsafe { product.call(stream.device()) }?;
    let plan = plan(py, &stream, &call)?;
    let bytes = plan.workspace_bytes();
    let workspace = (bytes > 0).then(|| Torch::get(py)?.empty(py, place, DType::U8, &[bytes])).transpose()?;
    // SAFETY: likewise. In a capture, the allocator keeps the memory for the graph.
    let slice = workspace
        .as_ref()
        .map(|&(_, address)| unsafe { SliceMut::from_raw_parts(stream.device(), address, bytes) });
    // A launch blocks while the driver's queue is full.
    Ok(py.detach(|| plan.run(&stream, call, slice))?)
}

fn plan(py: Python<'_>, stream: &Stream, call: &Gemm<'_>) -> Result<Arc<Plan>, Failure> {
    let device = stream.device();
    if !TUNING.load(Ordering::Relaxed) {
        return Ok(py.detach(|| Plan::cached(device, call.problem()))?);
    }
    let tune = || {
        Ok::<_, Failure>(Tuner::new().cache(Cache::for_user().map_err(PyErr::from)?).tune(stream, call)?.plan)
    };
    py.detach(|| device.cached(&Tuned(call.problem().clone()), tune))
}

/// How many kernels the device of `like` holds.
#[pyfunction]
pub(crate) fn kernels_compiled(like: &Object<'_>) -> Result<usize, Failure> {
    let tensor = crate::tensor::Tensor::read(Torch::get(like.py())?, like);
    tensor.map_or(Ok(0), |tensor| Ok(at(like.py(), tensor.place)?.loaded_ptx().len()))
}
