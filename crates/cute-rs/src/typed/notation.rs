//! The macros that read CuTe's notation.

use super::{Congruent, Layout, Static};
use typenum::UInt;

/// A [`Layout`] in CuTe's notation, as a value or as a type.
///
/// | A leaf written as | Is |
/// |---|---|
/// | `4`, `-4`, or `_4` as C++ prints it | a static integer, of any size |
/// | `m`, `2 * m`, or `{ any expression }` | a run-time integer: an `i64` or a kernel's integer |
/// | `[i64]`, `[N]` | that type |
///
/// With static integers alone, the macro is both a type and a constant. With an expression it is a value, made by
/// [`Layout::new`]. With types and no expression it is a type. `(4)` is a tuple of one mode.
///
/// ```
/// use cute_rs::layout;
///
/// const TILE: layout!((64,256):(1792,1)) = layout!((64,256):(1792,1));
/// assert_eq!(TILE.at((1, 2)), 1794);
///
/// let (m, lda) = (100, 128);
/// let matrix: layout!(([i64],64):([i64],1)) = layout!((m,64):(lda,1));
/// assert_eq!(matrix.to_string(), "(100,64):(128,1)");
/// ```
#[macro_export]
macro_rules! layout {
    ($($notation:tt)*) => { $crate::typed::__private::layout!($crate $($notation)*) };
}

/// An integer or a nested tuple, with leaves as in [`layout!`].
///
/// It is a value, or a type if it has types in brackets and no expression.
///
/// ```
/// use cute_rs::shape;
/// use cute_rs::typenum::{U2, U128};
///
/// let k = 70;
/// let extents: (U128, (U2, i64)) = shape!((128,(2,k)));
/// ```
#[macro_export]
macro_rules! shape {
    ($($notation:tt)*) => { $crate::typed::__private::shape!($crate $($notation)*) };
}

/// A [`Tiler`](super::Tiler) value: a layout, an integer, `_`, or `<…>` with one tiler for each mode.
///
/// ```
/// use cute_rs::{layout, shape, tiler};
///
/// assert_eq!(tiler!(<3:4, 8, _>), (layout!(3:4), shape!(8), ..));
/// ```
#[macro_export]
macro_rules! tiler {
    ($($notation:tt)*) => { $crate::typed::__private::tiler!($crate $($notation)*) };
}

/// The [`Swizzle`](super::Swizzle) `Sw<BITS,BASE,SHIFT>`, as a value or as a type.
///
/// ```
/// use cute_rs::swizzle;
///
/// const ROWS_OF_64: swizzle!(3,3,3) = swizzle!(3,3,3);
/// assert_eq!(ROWS_OF_64.to_string(), "Sw<3,3,3>");
/// ```
#[macro_export]
macro_rules! swizzle {
    ($($notation:tt)*) => { $crate::typed::__private::swizzle!($crate $($notation)*) };
}

/// The number whose bits are those of `High` and then these eight.
pub type WithByte<High, A, B, C, D, E, F, G, H> =
    UInt<UInt<UInt<UInt<UInt<UInt<UInt<UInt<High, A>, B>, C>, D>, E>, F>, G>, H>;

/// A type with one value.
///
/// A macro cannot tell whether it stands for a type or a value. Types and constants have separate namespaces, so
/// `<T as Literal>::It` is right in both places.
#[expect(non_upper_case_globals, reason = "the constant must share the type's name")]
pub trait Literal {
    /// The type.
    type It;
    /// Its value.
    const It: Self::It;
}

impl<S: Static + Congruent<D>, D: Static> Literal for Layout<S, D> {
    type It = Self;
    const It: Self = Self::STATIC;
}
