//! The list of operations: for each, a marker for [`Apply`] and the name of its result type.

use super::meta::{False, True};
use super::{Apply, Class, Layout};
use typenum::{U0, U1};

macro_rules! operations {
    ($($(#[$doc:meta])* $name:ident<$($parameter:ident $(= $default:ty)?),*> of $a:ty, $b:ty, computes: $computes:ty;)*) => {
        /// The markers that name an operation in a bound on [`Apply`].
        pub mod op {
            $(
                #[doc = concat!("The operation whose result is [`", stringify!($name), "`](super::", stringify!($name), ").")]
                #[derive(Clone, Copy, Debug)]
                pub struct $name;
            )*
        }

        $(
            $(#[$doc])*
            pub type $name<$($parameter $(= $default)?),*> = <$a as Apply<op::$name, $b>>::Output;

            impl Class for op::$name {
                type Computes = $computes;
            }
        )*
    };
}

operations! {
    /// The result of [`Layout::coalesce`], or of [`Layout::coalesce_by`] with the profile `P`.
    Coalesce<A, P = ()> of A, P, computes: True;
    /// The result of [`Layout::filter`], or of [`Layout::filter_by`] with the profile `P`.
    Filter<A, P = ()> of A, P, computes: True;
    /// The result of [`Layout::composition`].
    Composition<A, T> of A, T, computes: True;
    /// The result of [`Layout::with_shape`].
    WithShape<A, S> of A, S, computes: True;
    /// The result of [`Layout::complement`].
    Complement<A, T> of A, T, computes: True;
    /// The result of [`Layout::right_inverse`].
    RightInverse<A> of A, (), computes: True;
    /// The result of [`Layout::left_inverse`].
    LeftInverse<A> of A, (), computes: True;
    /// The result of [`Layout::max_common_layout`].
    MaxCommonLayout<A, B> of A, B, computes: True;
    /// The result of [`Layout::logical_divide`].
    LogicalDivide<A, T> of A, T, computes: True;
    /// The result of [`Layout::zipped_divide`].
    ZippedDivide<A, T> of A, T, computes: True;
    /// The result of [`Layout::tiled_divide`].
    TiledDivide<A, T> of A, T, computes: True;
    /// The result of [`Layout::flat_divide`].
    FlatDivide<A, T> of A, T, computes: True;
    /// The result of [`Layout::logical_product`].
    LogicalProduct<A, T> of A, T, computes: True;
    /// The result of [`Layout::zipped_product`].
    ZippedProduct<A, T> of A, T, computes: True;
    /// The result of [`Layout::tiled_product`].
    TiledProduct<A, T> of A, T, computes: True;
    /// The result of [`Layout::flat_product`].
    FlatProduct<A, T> of A, T, computes: True;
    /// The result of [`Layout::blocked_product`].
    BlockedProduct<A, B> of A, B, computes: True;
    /// The result of [`Layout::raked_product`].
    RakedProduct<A, B> of A, B, computes: True;
    /// The result of [`Layout::tile_to_shape`], or of [`Layout::tile_to_shape_ordered`] with the order `O`.
    TileToShape<A, S, O = ()> of A, (S, O), computes: True;
    /// The result of [`Layout::upcast`].
    Upcast<A, N> of A, N, computes: True;
    /// The result of [`Layout::downcast`].
    Downcast<A, N> of A, N, computes: True;
    /// The result of [`col_major`](super::col_major).
    ColMajor<S> of Layout<U1, U0>, S, computes: True;
    /// The result of [`row_major`](super::row_major).
    RowMajor<S> of Layout<U1, U0>, S, computes: True;
    /// The result of [`ordered`](super::ordered).
    Ordered<S, O> of Layout<U1, U0>, (S, O), computes: True;
    /// The result of [`Layout::mode`].
    ModeAt<A, I> of A, I, computes: False;
    /// The result of [`Layout::select`].
    Select<A, P> of A, P, computes: True;
    /// The result of [`Layout::take`].
    Take<A, Start, End> of A, (Start, End), computes: False;
    /// The result of [`Layout::group`].
    Group<A, Start, End> of A, (Start, End), computes: False;
    /// The result of [`Layout::flatten`].
    Flatten<A> of A, (), computes: False;
    /// The result of [`Layout::beside`].
    Beside<A, B> of A, B, computes: True;
    /// The result of [`Layout::append`].
    Append<A, B> of A, B, computes: True;
    /// The result of [`Layout::prepend`].
    Prepend<A, B> of A, B, computes: True;
    /// The result of [`Layout::replace`].
    Replace<A, I, B> of A, (I, B), computes: True;
    /// The result of [`Layout::zip`].
    Zip<A> of A, (), computes: False;
    /// The layout that [`Layout::slice_and_offset`] gives.
    Slice<A, C> of A, C, computes: False;
    /// The tiles at `C` of the zipped divide `A`, as [`Tensor::local_tile`](crate::Tensor::local_tile) gives them.
    TileAt<A, C> of A, C, computes: False;
    /// One thread's share of `A`, a layout of the form `(thread, (modes…))`.
    Share<A, C> of A, C, computes: False;
    /// `A` dealt out among the threads `T`, as [`Tensor::local_partition`](crate::Tensor::local_partition) does.
    Deal<A, T> of A, T, computes: True;
}
