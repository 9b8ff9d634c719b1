//! The backward pass of a layer in one call, without the views that its transposes would take in Python.

use pyo3::prelude::*;

use crate::error::Failure;
use crate::product::{Activation, Product};
use crate::tensor::{Object, Tensor, Torch};
use crate::{device, shapes};

/// The gradients of `a` and of a row-major matrix `b`, from that of `a @ b` or of `a @ b.T`. Each is found if the other operand is given.
///
/// `None` unless the tensors are plain ones that a kernel can take as they lie.
#[pyfunction]
#[pyo3(signature = (gradient, a, b, is_transposed, /))]
pub(crate) fn gradients<'py>(
    gradient: &Object<'py>,
    a: Option<&Object<'py>>,
    b: Option<&Object<'py>>,
    is_transposed: bool,
) -> Result<Option<[Option<Object<'py>>; 2]>, Failure> {
    let (py, torch) = (gradient.py(), Torch::get(gradient.py())?);
    let Some(gradient) = Tensor::read(torch, gradient) else { return Ok(None) };
    let read = |object| {
        Tensor::read(torch, object)
            .filter(|other| (other.dtype, other.place) == (gradient.dtype, gradient.place))
    };
    let product = |operands: [&Tensor; 2]| shapes::arrange(operands, [None; 3], Activation::None);
    let of_a = b.map(|b| {
        let b = read(b)?;
        product([&gradient, &if is_transposed { b } else { b.transposed() }])
    });
    let of_b = a.map(|a| {
        let (a, gradient) = (shapes::as_matrix(&read(a)?)?, shapes::as_matrix(&gradient)?);
        let (left, right) = if is_transposed { (gradient, a) } else { (a, gradient) };
        product([&left.transposed(), &right])
    });
    if matches!(of_a, Some(None)) || matches!(of_b, Some(None)) {
        return Ok(None);
    }
    let tf32 = torch.uses_tf32(py, gradient.dtype)?;
    let run = |(shape, matrices): (crate::tensor::Shape, _)| {
        device::run_into_new(py, gradient.place, &shape, &mut Product::new(matrices, Activation::None, tf32))
    };
    Ok(Some([of_a.flatten().map(run).transpose()?, of_b.flatten().map(run).transpose()?]))
}
