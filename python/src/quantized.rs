//! Packing quantised weights, and multiplying by them.

use std::collections::HashMap;

use cute_gemm::runtime::files::{HostTensor, TensorFile};
use cute_gemm::weights::{QuantizedWeights, Scheme, WeightLayout, pack};
use cute_gemm::{DType, MatLayout, Role};
use cute_nn::LayerFormat;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;

use crate::device;
use crate::error::Failure;
use crate::product::{Activation, Matrix, Product};
use crate::shapes;
use crate::tensor::{Object, Tensor, Torch};

/// A layout as text, and its bytes.
type Packed = (String, Vec<u8>);

fn packed(matrices: &[QuantizedWeights], dtype: DType) -> Result<Packed, Failure> {
    Ok(pack(matrices, dtype).map(|(layout, bytes)| (layout.to_string(), bytes))?)
}

fn known_type(name: &str, dtype: &Object<'_>) -> PyResult<DType> {
    Torch::get(dtype.py())?
        .dtype(dtype)
        .ok_or_else(|| PyTypeError::new_err(format!("{name} cannot be {dtype}")))
}

/// Rounds `values`, which are the bytes of `[matrices, N, K]` `f32`s, and packs them for activations of `dtype`.
#[pyfunction]
pub(crate) fn pack_rounded(
    values: &[u8],
    shape: [usize; 3],
    format: &str,
    group_size: Option<usize>,
    has_zeros: bool,
    dtype: &Object<'_>,
) -> Result<Packed, Failure> {
    let ([count, n, k], group_size) = (shape, group_size.unwrap_or(Scheme::PER_CHANNEL));
    let scheme = match format {
        "int4" => Scheme::int4(group_size),
        "int8" => Scheme::int8(group_size),
        "fp8" => Scheme::e4m3(group_size),
        "mxfp4" => Scheme::MXFP4,
        "nvfp4" => Scheme::NVFP4,
        _ => {
            return Err(PyValueError::new_err(format!(
                "format is {format:?}, but must be int4, int8, fp8, mxfp4 or nvfp4"
            ))
            .into());
        }
    };
    let (py, dtype) = (dtype.py(), known_type("dtype", dtype)?);
    py.detach(|| {
        let round = |matrix: usize| {
            let numbers = values
                .as_chunks()
                .0
                .iter()
                .skip(matrix * n * k)
                .take(n * k)
                .map(|&bytes| f32::from_le_bytes(bytes));
            QuantizedWeights::round(&numbers.collect::<Vec<_>>(), [n, k], scheme.zero_points(has_zeros))
        };
        packed(&(0..count).map(round).collect::<Result<Vec<_>, _>>()?, dtype)
    })
}

/// Packs the layer `prefix` of a checkpoint. Each of `tensors` is a type, a shape and bytes.
#[pyfunction]
pub(crate) fn pack_layer<'py>(
    format: &str,
    tensors: HashMap<String, (Object<'py>, Vec<usize>, Vec<u8>)>,
    prefix: &str,
    dtype: &Object<'py>,
) -> Result<Packed, Failure> {
    let format = match format {
        "gptq" => LayerFormat::Gptq,
        "gptq_v2" => LayerFormat::GptqV2,
        "awq" => LayerFormat::Awq,
        "compressed-tensors" => LayerFormat::CompressedTensors,
        _ => return Err(PyValueError::new_err(format!("there is no checkpoint format {format:?}")).into()),
    };
    let mut file = TensorFile::default();
    for (name, (dtype, shape, bytes)) in tensors {
        let tensor = HostTensor::new(known_type(&name, &dtype)?, shape, bytes);
        let tensor = tensor
            .ok_or_else(|| PyValueError::new_err(format!("the bytes of {name} do not fit its shape")))?;
        file.tensors.insert(name, tensor);
    }
    let (py, dtype) = (dtype.py(), known_type("dtype", dtype)?);
    py.detach(|| packed(&[format.read(&file, prefix)?], dtype))
}

/// The outputs, the inputs and the matrices of a layout, its bytes, and whether its activations are `bf16`.
#[pyfunction]
pub(crate) fn weight_extents(layout: &str) -> Result<([usize; 3], usize, bool), Failure> {
    let layout: WeightLayout = layout.parse()?;
    Ok((layout.extents(), layout.bytes(), layout.dtype() == DType::BF16))
}

/// As [`gemm`](crate::gemm), for one matrix of packed weights.
#[pyfunction]
pub(crate) fn quantized_gemm<'py>(
    a: &Object<'py>,
    packed: &Object<'py>,
    layout: &str,
    bias: Option<&Object<'py>>,
    activation: u8,
    residual: Option<&Object<'py>>,
) -> Result<Option<Object<'py>>, Failure> {
    let (torch, activation, weights) =
        (Torch::get(a.py())?, Activation::numbered(activation)?, layout.parse::<WeightLayout>()?);
    let Some(left) = Tensor::read(torch, a).filter(|left| left.dtype == weights.dtype()) else {
        return Ok(None);
    };
    let beside = |object, dtype| {
        Tensor::read(torch, object).filter(|other| (other.dtype, other.place) == (dtype, left.place))
    };
    let optional =
        |object: Option<_>| object.map_or(Some(None), |object| beside(object, left.dtype).map(Some));
    let bytes = beside(packed, DType::U8)
        .filter(|bytes| bytes.shape.len() == 1 && (bytes.strides[0] == 1 || bytes.shape[0] < 2));
    let (Some(bytes), Some(bias), Some(residual)) = (bytes, optional(bias), optional(residual)) else {
        return Ok(None);
    };

    // The shapes are those of a product with the dequantised weights.
    let [n, k, _] = weights.extents();
    let dense = Tensor { shape: [k, n][..].into(), strides: [1, k as i64][..].into(), ..left };
    let Some((shape, mut matrices)) =
        shapes::arrange([&left, &dense], [bias.as_ref(), residual.as_ref(), None], activation)
    else {
        return Ok(None);
    };
    matrices.retain(|(role, _)| *role != Role::B);
    matrices.push((
        Role::B,
        Matrix { address: bytes.address, layout: MatLayout::row_major(DType::U8, 1, bytes.shape[0]) },
    ));
    let mut product = Product { weights: Some(weights), ..Product::new(matrices, activation, false) };
    device::run_into_new(a.py(), left.place, &shape, &mut product).map(Some)
}
