//! What lets swizzled layouts and tensors share the algebra of plain layouts.

use super::layout::or_panic;
use super::meta::Nat;
use super::{Apply, IntTuple, Layout, Restrict, Swizzled, op};
use typenum::U1;

/// An operation that only rearranges a layout's elements, so that it may be applied under a swizzle or to a tensor.
#[diagnostic::on_unimplemented(message = "`{Self}` makes new offsets, so it applies to plain layouts only")]
pub trait Rearranges {
    /// The length of the runs of elements that must stay contiguous.
    type Vector: Nat;
}

macro_rules! rearranges {
    ($($name:ident)*) => {$(
        impl Rearranges for op::$name {
            type Vector = U1;
        }
    )*};
}
rearranges!(Coalesce Filter Composition WithShape LogicalDivide ZippedDivide TiledDivide FlatDivide);
rearranges!(ModeAt Select Take Group Flatten Zip Deal);

/// What an operation returns: a layout, bare or in a `Result`.
pub trait Delivered {
    /// The layout.
    type Layout;
    /// `T`, in a `Result` if the layout is in one.
    type With<T>;

    /// Replaces the layout.
    fn map_layout<T>(self, convert: impl FnOnce(Self::Layout) -> T) -> Self::With<T>;
}

impl<S: IntTuple, D: IntTuple> Delivered for Layout<S, D> {
    type Layout = Self;
    type With<T> = T;

    #[inline]
    fn map_layout<T>(self, convert: impl FnOnce(Self) -> T) -> T {
        convert(self)
    }
}

impl<L, E> Delivered for Result<L, E> {
    type Layout = L;
    type With<T> = Result<T, E>;

    #[inline]
    fn map_layout<T>(self, convert: impl FnOnce(L) -> T) -> Result<T, E> {
        self.map(convert)
    }
}

/// What an operation returns when it has left nothing to check at run time.
#[diagnostic::on_unimplemented(
    message = "static tile: a layout with run-time integers cannot be checked at compile time",
    note = "`partition_src` and `partition_dst` check its run-time strides when they run"
)]
pub trait Certain {}

impl<S: IntTuple, D: IntTuple> Certain for Layout<S, D> {}

impl<Sw, L, U, O> Certain for Swizzled<Sw, L, U, O> {}

/// A layout to which `Op` applies with `Arg`, after which the coordinate `C` restricts it in the way `How`.
///
/// Tiling and partitioning both go like this: rearrange, and then pick one part.
pub trait Pick<Op, Arg, How, C> {
    /// The layout of the part.
    type Part;
    /// `i64`, or a kernel's integer.
    type Offset;
    /// `T`, in a `Result` if the operation can fail.
    type With<T>;

    /// Hands the part and its offset to `finish`. Panics if `coord` is known to lie outside its modes.
    fn pick<T>(
        self,
        argument: Arg,
        coord: C,
        finish: impl FnOnce(Self::Part, Self::Offset) -> T,
    ) -> Self::With<T>;
}

impl<L, Op, Arg, How, C, Arranged> Pick<Op, Arg, How, C> for L
where
    L: Apply<Op, Arg, Output: Delivered<Layout = Arranged>>,
    Arranged: Restrict<How, C>,
{
    type Part = Arranged::Kept;
    type Offset = Arranged::Offset;
    type With<T> = <L::Output as Delivered>::With<T>;

    #[inline]
    fn pick<T>(
        self,
        argument: Arg,
        coord: C,
        finish: impl FnOnce(Self::Part, Self::Offset) -> T,
    ) -> Self::With<T> {
        self.apply(argument).map_layout(|arranged| {
            let (part, offset) = or_panic(arranged.restrict(coord));
            finish(part, offset)
        })
    }
}

/// A tile of which `Op` gives each thread a share.
///
/// The share of a tensor is a tensor. That of a layout is a layout and its offset. It comes in a `Result` if the
/// tile has run-time integers.
pub trait Partition<Op, Thread> {
    /// One thread's share.
    type Share;

    /// Panics if there is known to be no such thread.
    fn partition(self, thread: Thread) -> Self::Share;
}

impl<S: IntTuple, D: IntTuple, Op, Thread, Part, Offset> Partition<Op, Thread> for Layout<S, D>
where
    Self: Pick<Op, (), op::Share, Thread, Part = Part, Offset = Offset>,
{
    type Share = <Self as Pick<Op, (), op::Share, Thread>>::With<(Part, Offset)>;

    fn partition(self, thread: Thread) -> Self::Share {
        self.pick((), thread, |part, offset| (part, offset))
    }
}
