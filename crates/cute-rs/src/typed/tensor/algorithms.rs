//! `copy` and `gemm` on host tensors. They are references to learn and test with, and make no attempt at speed.

use super::{Mapping, Storage, StorageMut, Tensor, TensorError};
use core::ops::{Add, Mul};

/// Copies `src` to `dst`, which must have the same size but may differ in shape.
///
/// **Law:** afterwards `dst[i] == src[i]` for every index, if no two indices of `dst` share an element.
///
/// ```
/// use cute_rs::{Tensor, layout, tensor};
///
/// let rows = Tensor::new([1, 2, 3, 4, 5, 6], layout!((2,3):(3,1)))?;
/// let mut columns = Tensor::new([0; 6], layout!((2,3):(1,2)))?;
/// tensor::copy(&rows, &mut columns)?;
/// assert_eq!(columns.into_data(), [1, 4, 2, 5, 3, 6]);
/// # Ok::<(), tensor::TensorError>(())
/// ```
pub fn copy<T: Clone>(
    src: &Tensor<impl Storage<Element = T>, impl Mapping>,
    dst: &mut Tensor<impl StorageMut<Element = T>, impl Mapping>,
) -> Result<(), TensorError> {
    same("the number of elements", src.size(), dst.size())?;
    src.check_bounds()?;
    dst.check_bounds()?;
    transfer(0..src.size(), src, dst)
}

/// As [`copy`], for the indices that `wanted` accepts. The others may lie outside their buffers.
///
/// ```
/// use cute_rs::{Tensor, layout, shape, tensor};
///
/// let edge = Tensor::new([1, 2, 3, 4, 5, 6], layout!(6:1))?.local_tile(shape!(4), 1);
/// let mut tile = Tensor::new([0; 4], layout!(4:1))?;
/// assert!(tensor::copy(&edge, &mut tile).is_err());
/// tensor::copy_if(|index| edge.offset_of(index) < 6, &edge, &mut tile)?;
/// assert_eq!(tile.into_data(), [5, 6, 0, 0]);
/// # Ok::<(), tensor::TensorError>(())
/// ```
pub fn copy_if<T: Clone>(
    wanted: impl Fn(i64) -> bool,
    src: &Tensor<impl Storage<Element = T>, impl Mapping>,
    dst: &mut Tensor<impl StorageMut<Element = T>, impl Mapping>,
) -> Result<(), TensorError> {
    same("the number of elements", src.size(), dst.size())?;
    let indices = (0..src.size()).filter(|&index| wanted(index));
    indices.clone().try_for_each(|index| src.position_at(index).and(dst.position_at(index)).map(drop))?;
    transfer(indices, src, dst)
}

fn transfer<T: Clone>(
    indices: impl Iterator<Item = i64>,
    src: &Tensor<impl Storage<Element = T>, impl Mapping>,
    dst: &mut Tensor<impl StorageMut<Element = T>, impl Mapping>,
) -> Result<(), TensorError> {
    for index in indices {
        let (from, to) = (src.position_at(index)?, dst.position_at(index)?);
        dst.data.elements_mut()[to].clone_from(&src.data.elements()[from]);
    }
    Ok(())
}

/// Adds the product of `a`, which is `(M, K)`, and `b`, which is `(N, K)`, to `c`, which is `(M, N)`.
///
/// **Law:** `c[(m, n)]` gains the sum over `k` of `a[(m, k)] * b[(n, k)]`, taken in order and in the type of `c`.
///
/// ```
/// use cute_rs::{Tensor, layout, tensor};
///
/// let a = Tensor::new([1_i8, 2, 3, 4], layout!((2,2):(2,1)))?;
/// let b = Tensor::new([100_i8, 1], layout!((1,2):(0,1)))?;
/// let mut c = Tensor::new([0_i32; 2], layout!((2,1):(1,0)))?;
/// tensor::gemm(&a, &b, &mut c)?;
/// assert_eq!(c.into_data(), [102, 304]);
/// # Ok::<(), tensor::TensorError>(())
/// ```
pub fn gemm<A: Copy, B: Copy, C: Copy + From<A> + From<B> + Add<Output = C> + Mul<Output = C>>(
    a: &Tensor<impl Storage<Element = A>, impl Mapping>,
    b: &Tensor<impl Storage<Element = B>, impl Mapping>,
    c: &mut Tensor<impl StorageMut<Element = C>, impl Mapping>,
) -> Result<(), TensorError> {
    let ([a_rows, a_depth], [b_rows, b_depth]) = (matrix(a, 'A')?, matrix(b, 'B')?);
    let [c_rows, c_columns] = matrix(c, 'C')?;
    let (rows, columns) = (same("M", a_rows, c_rows)?, same("N", b_rows, c_columns)?);
    let depth = same("K", a_depth, b_depth)?;
    for n in 0..columns {
        for m in 0..rows {
            let position = c.position_at(m + rows * n)?;
            let sum = &mut c.data.elements_mut()[position];
            for k in 0..depth {
                let left = a.data.elements()[a.position_at(m + rows * k)?];
                let right = b.data.elements()[b.position_at(n + columns * k)?];
                *sum = *sum + C::from(left) * C::from(right);
            }
        }
    }
    Ok(())
}

/// The two extents of a matrix that lies wholly in its buffer.
fn matrix(tensor: &Tensor<impl Storage, impl Mapping>, operand: char) -> Result<[i64; 2], TensorError> {
    match [0, 1, 2].map(|position| tensor.layout.extent(position)) {
        [Some(rows), Some(columns), None] => tensor.check_bounds().map(|()| [rows, columns]),
        _ => Err(TensorError::NotAMatrix { operand }),
    }
}

fn same(what: &'static str, left: i64, right: i64) -> Result<i64, TensorError> {
    if left == right { Ok(left) } else { Err(TensorError::SizeMismatch { what, left, right }) }
}
