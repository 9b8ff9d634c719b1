//! The extension `cute_rs._native`. `cute_rs/_native.pyi` has its signatures.
//!
//! It reads tensors through DLPack or their Python attributes, so one wheel suits every build of PyTorch.

mod arrays;
mod attention;
mod device;
mod dlpack;
mod error;
mod gradients;
mod layers;
mod product;
mod quantized;
mod shapes;
mod tensor;
mod virtual_gpu;

use std::sync::atomic::Ordering;
use std::sync::{Mutex, PoisonError};

use cute_gemm::{DType, Grouping, MatLayout, Precompiled, Role, precompile};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use error::Failure;
use product::{Activation, Matrices, Product};
use tensor::{Object, Tensor, Torch};

/// `activation(a @ b + bias) + residual`, in `out` or a new tensor. `None` unless the tensors are plain ones that fit each
/// other, and that a kernel can take as they lie.
#[pyfunction]
#[pyo3(signature = (a, b, is_transposed, bias, activation, residual, out, /))]
fn gemm<'py>(
    a: &Object<'py>,
    b: &Object<'py>,
    is_transposed: bool,
    bias: Option<&Object<'py>>,
    activation: u8,
    residual: Option<&Object<'py>>,
    out: Option<&Object<'py>>,
) -> Result<Option<Object<'py>>, Failure> {
    let (torch, activation) = (Torch::get(a.py())?, Activation::numbered(activation)?);
    let Some(left) = Tensor::read(torch, a).filter(|left| left.dtype.is_float() && left.dtype.bytes() > 1)
    else {
        return Ok(None);
    };
    let like_a = |object| {
        Tensor::read(torch, object).filter(|other| (other.dtype, other.place) == (left.dtype, left.place))
    };
    let optional = |object: Option<_>| object.map_or(Some(None), |object| like_a(object).map(Some));
    let (Some(right), Some(bias), Some(residual), Some(given)) =
        (like_a(b), optional(bias), optional(residual), optional(out))
    else {
        return Ok(None);
    };
    let right = if is_transposed { right.transposed() } else { right };
    let Some((shape, matrices)) =
        shapes::arrange([&left, &right], [bias.as_ref(), residual.as_ref(), given.as_ref()], activation)
    else {
        return Ok(None);
    };
    let tf32 = torch.uses_tf32(a.py(), left.dtype)?;
    let mut product = Product::new(matrices, activation, tf32);
    match out {
        Some(out) => device::run(a.py(), left.place, &product).map(|()| Some(out.clone())),
        None => device::run_into_new(a.py(), left.place, &shape, &mut product).map(Some),
    }
}

/// A scaled or grouped product into `d`. Each tensor is a matrix or a batch of them, as `cute_gemm::Gemm` takes it.
#[pyfunction]
#[pyo3(signature = (d, a, b, *, bias=None, scales=None, result_scale=None, scales_of_d=None, groups=None, along_k=false, fast_accumulation=false))]
#[expect(clippy::too_many_arguments, reason = "most are keywords")]
fn gemm_into<'py>(
    d: Object<'py>,
    a: Object<'py>,
    b: Object<'py>,
    bias: Option<Object<'py>>,
    scales: Option<(Object<'py>, Object<'py>)>,
    result_scale: Option<Object<'py>>,
    scales_of_d: Option<Object<'py>>,
    groups: Option<(Object<'py>, Object<'py>)>,
    along_k: bool,
    fast_accumulation: bool,
) -> Result<(), Failure> {
    let (py, (scale_a, scale_b), (sizes, overrun)) = (d.py(), scales.unzip(), groups.unzip());
    let given = [
        (Role::D, Some(d.clone())),
        (Role::A, Some(a)),
        (Role::B, Some(b)),
        (product::BIAS, bias),
        (Role::ScaleA, scale_a),
        (Role::ScaleB, scale_b),
        (product::RESULT_SCALE, result_scale),
        (Role::ScaleD, scales_of_d),
        (Role::GroupSizes, sizes),
        (Role::GroupOverrun, overrun),
    ];
    let (torch, mut matrices, mut places) = (Torch::get(py)?, Matrices::new(), Vec::new());
    for (role, object) in given.into_iter().filter_map(|(role, object)| Some((role, object?))) {
        let tensor =
            Tensor::read(torch, &object).filter(|tensor| places.iter().all(|&place| place == tensor.place));
        let refusal =
            || PyValueError::new_err(format!("{role} must be a dense matrix, on the GPU of the others"));
        let mut tensor = tensor.ok_or_else(refusal)?;
        let role = match (role, tensor.dtype.bytes()) {
            (Role::ScaleA, 1) => Role::MicroscaleA,
            (Role::ScaleB, 1) => Role::MicroscaleB,
            _ => role,
        };
        // PyTorch has no unsigned type for NVFP4's scales.
        if matches!(role, Role::MicroscaleA | Role::MicroscaleB) && tensor.dtype == DType::E4M3 {
            tensor.dtype = DType::UE4M3;
        }
        matrices.push((role, tensor.as_matrices().ok_or_else(refusal)?));
        places.push(tensor.place);
    }
    let tf32 = torch.uses_tf32(py, matrices[1].1.layout.dtype())?;
    let grouping = if along_k { Grouping::AlongK } else { Grouping::Rows };
    device::run(
        py,
        places[0],
        &Product { grouping, fast_accumulation, ..Product::new(matrices, Activation::None, tf32) },
    )
}

/// Compiles, on all cores, what a layer needs for up to `max_rows` rows. Its `weight` is `(K, N)`, and stands for any of its
/// layout. Returns how many kernels that is.
#[pyfunction]
fn precompile_layer(
    weight: &Object<'_>,
    has_bias: bool,
    has_backward: bool,
    max_rows: usize,
) -> Result<usize, Failure> {
    /// A layer may be called at any time, so its kernels are never evicted.
    static KEPT: Mutex<Vec<Precompiled>> = Mutex::new(Vec::new());

    let (py, torch) = (weight.py(), Torch::get(weight.py())?);
    let read =
        Tensor::read(torch, weight).and_then(|tensor| Some((tensor.place, tensor.as_matrices()?.layout)));
    let (place, weight) =
        read.ok_or_else(|| PyValueError::new_err("the weight must be a dense matrix on a GPU"))?;
    let (dtype, [k, n, _], device) = (weight.dtype(), weight.extents(), device::at(py, place)?);
    let tf32 = torch.uses_tf32(py, dtype)?;
    let problems_of = |rows| {
        let [x, y] = [k, n].map(|columns| MatLayout::row_major(dtype, rows, columns));
        let bias = has_bias.then(|| MatLayout::row_major(dtype, 1, n));
        // A weight's gradient lies as the weight does.
        let [left, right] = if weight.strides()[1] == 1 { [x, y] } else { [y, x] };
        let gradient = MatLayout::row_major(dtype, left.extents()[1], right.extents()[1]);
        let products = [
            ([y, x, weight], bias),
            ([x, y, weight.transposed()], None),
            ([gradient, left.transposed(), right], None),
        ];
        let needed = products.into_iter().take(if has_backward { 3 } else { 1 });
        needed.map(move |(layouts, bias)| product::plain_problem(layouts, bias, tf32))
    };
    let kernels = device::with_current(py, place, || {
        py.detach(|| precompile(&device, (1..=max_rows).flat_map(problems_of)))
    })??;
    let count = kernels.kernels();
    KEPT.lock().unwrap_or_else(PoisonError::into_inner).push(kernels);
    Ok(count)
}

/// Sets whether rows get the same bits in any batch, and returns the setting before.
#[pyfunction]
fn set_batch_invariant(enabled: bool) -> bool {
    product::BATCH_INVARIANT.swap(enabled, Ordering::Relaxed)
}

/// Sets whether new problems are tuned, and returns the setting before.
#[pyfunction]
fn set_tuning(enabled: bool) -> bool {
    device::TUNING.swap(enabled, Ordering::Relaxed)
}

#[pymodule(name = "_native")]
mod native {
    #[pymodule_export]
    use super::{gemm, gemm_into, precompile_layer, set_batch_invariant, set_tuning};
    #[pymodule_export]
    use crate::attention::{attention, attention_backward, paged_attention};
    #[pymodule_export]
    use crate::device::kernels_compiled;
    #[pymodule_export]
    use crate::gradients::gradients;
    #[pymodule_export]
    use crate::layers::{linear_cross_entropy, mixture_of_experts, quantize_fp8, rescale_gradient};
    #[pymodule_export]
    use crate::quantized::{pack_layer, pack_rounded, quantized_gemm, weight_extents};
    #[pymodule_export]
    use crate::virtual_gpu::{has_virtual_gpu, set_virtual_gpu};
}
