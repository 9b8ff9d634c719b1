//! Views tensors of any rank as a batch of matrices.

use cute_gemm::{MatLayout, Role};
use smallvec::smallvec;

use crate::product::{Activation, BIAS, Matrices, Matrix, RESIDUAL};
use crate::tensor::{Shape, Strides, Tensor};

/// The result's shape, and the matrices of `activation(a @ b + bias) + residual`. The result's come first, at address 0
/// unless `out` is given.
///
/// `b` is a matrix, which multiplies the last dimension of `a`, or else both are batches of matrices. `None` if the shapes do
/// not fit, or if the leading dimensions do not fall into at most two evenly spaced runs.
pub(crate) fn arrange(
    [a, b]: [&Tensor; 2],
    [bias, residual, out]: [Option<&Tensor>; 3],
    activation: Activation,
) -> Option<(Shape, Matrices)> {
    let ((&k, leading), right) = (a.shape.split_last()?, b.as_matrices()?);
    let ([depth, n, _], is_batched) = (right.layout.extents(), b.shape.len() == 3);
    let pairs_columns = activation == Activation::Swiglu;
    if depth != k
        || is_batched && (leading.len() != 2 || leading[0] != b.shape[0])
        || pairs_columns && n % 2 == 1
    {
        return None;
    }
    let width = if pairs_columns { n / 2 } else { n };
    let shape: Shape = leading.iter().copied().chain([width]).collect();
    if out.is_some_and(|out| out.shape != shape) {
        return None;
    }

    let result = out.map_or_else(|| (0, contiguous(&shape)), |out| (out.address, out.strides.clone()));
    let mut operands: smallvec::SmallVec<[_; 4]> =
        smallvec![(Role::D, width, result), (Role::A, k, (a.address, a.strides.clone()))];
    for (role, columns, tensor) in [(BIAS, n, bias), (RESIDUAL, width, residual)] {
        if let Some(tensor) = tensor {
            operands.push((role, columns, (tensor.address, broadcast(tensor, leading, columns)?)));
        }
    }

    let runs = |strides: &[i64], split: usize| {
        Some([run(&leading[split..], &strides[split..])?, run(&leading[..split], &strides[..split])?])
    };
    let mut splits = if is_batched { 1..2 } else { 0..leading.len().max(1) };
    let split =
        splits.find(|&split| operands.iter().all(|(.., (_, strides))| runs(strides, split).is_some()))?;
    let mut matrices = Matrices::new();
    for (role, columns, (address, strides)) in operands {
        let mut both = runs(&strides, split)?;
        // With one B for the whole batch, the longer run may as well be the rows.
        if !is_batched && both[1].0 > both[0].0 && both[0].0 > 0 {
            both.reverse();
        }
        let [(rows, down), (batch, apart)] = both;
        let layout = MatLayout::strided(a.dtype, [rows, columns], [down, strides[leading.len()]])
            .batched(batch, apart);
        matrices.push((role, Matrix { address, layout }));
    }
    matrices.push((Role::B, right));
    Some((shape, matrices))
}

/// With all dimensions but the last taken as one, if their elements are evenly spaced.
pub(crate) fn as_matrix(tensor: &Tensor) -> Option<Tensor> {
    let ((&columns, leading), (&across, strides)) =
        (tensor.shape.split_last()?, tensor.strides.split_last()?);
    let (rows, down) = run(leading, strides)?;
    Some(Tensor { shape: smallvec![rows, columns], strides: smallvec![down, across], ..*tensor })
}

pub(crate) fn contiguous(shape: &[usize]) -> Strides {
    (1..=shape.len()).map(|after| shape[after..].iter().product::<usize>() as i64).collect()
}

/// The strides of `tensor` once it is expanded to `(leading..., columns)`.
fn broadcast(tensor: &Tensor, leading: &[usize], columns: usize) -> Option<Strides> {
    let missing = (leading.len() + 1).checked_sub(tensor.shape.len())?;
    let stride = |(dimension, &extent): (usize, &usize)| match dimension.checked_sub(missing) {
        Some(own) if tensor.shape[own] != 1 => (tensor.shape[own] == extent).then(|| tensor.strides[own]),
        _ => Some(0),
    };
    leading.iter().chain([&columns]).enumerate().map(stride).collect()
}

/// The extent and the stride of these dimensions taken as one, if their elements are evenly spaced.
fn run(shape: &[usize], strides: &[i64]) -> Option<(usize, i64)> {
    if shape.contains(&0) {
        return Some((0, 0));
    }
    let mut dimensions = shape.iter().zip(strides).rev().filter(|&(&extent, _)| extent > 1);
    let first = dimensions.next().map_or((1, 0), |(&extent, &stride)| (extent, stride));
    dimensions.try_fold(first, |(count, step), (&extent, &stride)| {
        (stride == count as i64 * step).then_some((count * extent, step))
    })
}
