//! The form in which the algebra sees a layout: a tree whose leaves are modes.
//!
//! `(4,(2,3)):(1,(4,8))` is the list of `Mode<4, 1>` and the list of `Mode<2, 4>` and `Mode<3, 8>`. Lists are
//! linked, so that one `impl` serves every rank.

use super::{
    Abs, And, Bare, Bit, Done, False, IfList, IfNumber, IfTree, IsZero, Joined, KnownLess, KnownOne, Minus,
    Nat, Number, Outcome, Plus, Scale, Tilings, Times, True,
};
use crate::Leaf;
use crate::typed::Read;
use core::marker::PhantomData;
use typenum::{U0, U1};

/// A leaf: the layout `Extent:Stride`.
#[derive(Debug)]
pub struct Mode<Extent, Stride>(PhantomData<(Extent, Stride)>);
/// The empty list.
#[derive(Debug)]
pub struct Nil;
/// The list of `Head` and then the items of `Tail`.
#[derive(Debug)]
pub struct Cons<Head, Tail>(PhantomData<(Head, Tail)>);

/// The layout `1:0`.
pub type Unit = Mode<U1, U0>;
/// The list of one item.
pub type Single<A> = Cons<A, Nil>;
/// The list of two items.
pub type Pair<A, B> = Cons<A, Cons<B, Nil>>;

/// A [`Mode`], or a [`List`] of trees.
pub trait Tree {
    /// Whether this is a [`Mode`].
    type IsLeaf: Bit;
    /// The product of the extents.
    type Size: Number;
    /// The stride of the first leaf.
    type Stride: Number;
    /// The distance from the lowest offset to the highest, where all is static.
    type Span: Nat;
    /// Whether every extent is static.
    type HasStaticShape: Bit;
    /// Whether every stride is static.
    type HasStaticStride: Bit;
    /// The top-level modes. A leaf is its own only mode.
    type Modes: List;
    /// The leaves, and then the items of `Rest`.
    type LeavesBefore<Rest: List>: List;
    /// The same shape with column-major strides, the first being `First`.
    type ColumnMajor<First: Number>: Tree;
    /// The same shape with row-major strides, the last being `Last`.
    type RowMajor<Last: Number>: Tree;
    /// The tree with `F` applied to each leaf.
    type MapLeaves<F: Map>: Outcome;

    /// The offset of the `index`-th coordinate, which must exist.
    fn offset<L: Leaf>(index: L, inputs: &impl Read<L>) -> L;

    /// Reports the tree from left to right, without the [`Step::Open`] and [`Step::Close`] of a list itself.
    fn walk_inside<L: Leaf>(inputs: &impl Read<L>, visit: &mut impl FnMut(Step<L>));

    /// Reports the tree from left to right.
    #[inline]
    fn walk<L: Leaf>(inputs: &impl Read<L>, visit: &mut impl FnMut(Step<L>)) {
        let is_list = !<Self::IsLeaf as typenum::Bit>::BOOL;
        if is_list {
            visit(Step::Open);
        }
        Self::walk_inside(inputs, visit);
        if is_list {
            visit(Step::Close);
        }
    }
}

/// What [`Tree::walk`] comes across.
#[derive(Clone, Copy, Debug)]
pub enum Step<L> {
    /// The start of a list.
    Open,
    /// A leaf's extent and stride.
    Mode(L, L),
    /// The end of a list.
    Close,
}

/// The value of an extent, a stride or a size of a layout that already exists.
#[inline]
pub(in crate::typed) fn known<N: Number, L: Leaf>(inputs: &impl Read<L>) -> L {
    N::value(inputs).expect("a layout is checked for overflow when it is made")
}

/// [`Nil`] or a [`Cons`].
pub trait List: Tree {
    /// Whether this is [`Nil`].
    type IsEmpty: Bit;
    /// The number of items.
    type Len: Nat;
    /// The first item. A list counts as padded with [`Unit`], which adds nothing to a layout.
    type Head: Tree;
    /// All items but the first.
    type Tail: List;
    /// See [`Last`].
    type Last: Tree;
    /// See [`AllButLast`].
    type AllButLast: List;
    /// See [`Unwrap`].
    type Unwrapped: Tree;
    /// Item `I`.
    type At<I: Nat>: Tree;
    /// The first `N` items, or all if there are fewer.
    type Take<N: Nat>: List;
    /// The items from position `N` on.
    type Skip<N: Nat>: List;
    /// These items, and then those of `Other`.
    type Concat<Other: List>: List;
    /// The by-mode tiler of the items' sizes.
    type Sizes: Tilings;
    /// The items by increasing stride. It is an exchange sort, so that ties fall as they do in CuTe.
    type SortedByStride: List;
    /// What is in hand after a pass that starts with `Held`, and swaps it for each item of smaller stride.
    type Least<Held: Tree>: Tree;
    /// The items after that pass.
    type Swapped<Held: Tree>: List;
    /// Runs the loop `State` over the items.
    type Scan<State: Scan>: Outcome;
    /// The list of `F` applied to each item and the item of `Other` in the same place.
    type Zip<Other: List, F: Zip>: Outcome;
}

/// A function of one tree.
pub trait Map {
    /// The result for `T`.
    type Apply<T: Tree>: Outcome;
}

/// A function of two trees.
pub trait Zip {
    /// The result for `A` and `B`.
    type Apply<A: Tree, B: Tree>: Outcome;
}

/// A loop over a list. The parameters of the implementing type are the loop's variables.
pub trait Scan {
    /// The variables after the body has run on `Item`.
    type Next<Item: Tree>: Scan;
    /// The result once the items have run out.
    type Finish: Outcome;
}

/// The size of `T`, which for a leaf is its extent.
pub type Size<T> = <T as Tree>::Size;
/// The stride of the first leaf of `T`.
pub type Stride<T> = <T as Tree>::Stride;
/// Whether the size of `T` is known to be 1.
pub type IsUnit<T> = KnownOne<Size<T>>;
/// Whether every extent and stride of `T` is static.
pub type IsStaticTree<T> = And<<T as Tree>::HasStaticShape, <T as Tree>::HasStaticStride>;
/// The top-level modes of `T`.
pub type Modes<T> = <T as Tree>::Modes;
/// The number of top-level modes of `T`.
pub type Rank<T> = <Modes<T> as List>::Len;
/// Top-level mode `I` of `T`.
pub type At<T, I> = <Modes<T> as List>::At<I>;
/// The first top-level mode of `T`.
pub type First<T> = <Modes<T> as List>::Head;
/// The second top-level mode of `T`.
pub type Second<T> = At<T, U1>;
/// The leaves of `T`, as a list.
pub type Leaves<T> = <T as Tree>::LeavesBefore<Nil>;
/// Whether the list `L` is empty.
pub type IsEmpty<L> = <L as List>::IsEmpty;
/// The items of `A` and then those of `B`.
pub type Concat<A, B> = <A as List>::Concat<B>;
/// The list `L` with `Item` at its end.
pub type Push<L, Item> = Concat<L, Single<Item>>;
/// All items of `L` but the last.
pub type AllButLast<L> = <L as List>::AllButLast;
/// The last item of `L`.
pub type Last<L> = <L as List>::Last;
/// The list `L`, except that a lone item stands bare and no item becomes [`Unit`].
pub type Unwrap<L> = <L as List>::Unwrapped;
/// The shape of `T` with column-major strides.
pub type Compact<T> = <T as Tree>::ColumnMajor<U1>;
/// The count of offsets from the lowest of `T` to its highest, where all is static.
pub type Cosize<T> = <<T as Tree>::Span as Nat>::Next;
/// The outcome of `F` on each leaf of `T`.
pub type MapLeaves<T, F> = <T as Tree>::MapLeaves<F>;
/// The outcome of `F` on each mode of `A` and the mode of `B` in the same place.
pub type ZipModes<A, B, F> = <Modes<A> as List>::Zip<Modes<B>, F>;
/// The outcome of running the loop `State` over the list `L`.
pub type Scanned<L, State> = <L as List>::Scan<State>;

type Precedes<A, B> = KnownLess<Stride<A>, Stride<B>>;

impl<E: Number, S: Number> Tree for Mode<E, S> {
    type IsLeaf = True;
    type Size = E;
    type Stride = S;
    type Span = Scale<Minus<Abs<E>, U1>, Abs<S>>;
    type HasStaticShape = E::IsStatic;
    type HasStaticStride = S::IsStatic;
    type Modes = Single<Self>;
    type LeavesBefore<Rest: List> = Cons<Self, Rest>;
    type ColumnMajor<First: Number> = Mode<E, IfNumber<KnownOne<E>, U0, First>>;
    type RowMajor<Last: Number> = Self::ColumnMajor<Last>;
    type MapLeaves<F: Map> = F::Apply<Self>;

    #[inline]
    fn offset<L: Leaf>(index: L, inputs: &impl Read<L>) -> L {
        known::<S, L>(inputs) * index
    }

    #[inline]
    fn walk_inside<L: Leaf>(inputs: &impl Read<L>, visit: &mut impl FnMut(Step<L>)) {
        visit(Step::Mode(known::<E, L>(inputs), known::<S, L>(inputs)));
    }
}

impl Tree for Nil {
    type IsLeaf = False;
    type Size = U1;
    type Stride = U0;
    type Span = U0;
    type HasStaticShape = True;
    type HasStaticStride = True;
    type Modes = Nil;
    type LeavesBefore<Rest: List> = Rest;
    type ColumnMajor<First: Number> = Nil;
    type RowMajor<Last: Number> = Nil;
    type MapLeaves<F: Map> = Done<Nil>;

    #[inline]
    fn offset<L: Leaf>(_: L, _: &impl Read<L>) -> L {
        L::from(0)
    }

    #[inline]
    fn walk_inside<L: Leaf>(_: &impl Read<L>, _: &mut impl FnMut(Step<L>)) {}
}

impl<H: Tree, T: List> Tree for Cons<H, T> {
    type IsLeaf = False;
    type Size = Times<H::Size, T::Size>;
    type Stride = H::Stride;
    type Span = Plus<H::Span, T::Span>;
    type HasStaticShape = And<H::HasStaticShape, T::HasStaticShape>;
    type HasStaticStride = And<H::HasStaticStride, T::HasStaticStride>;
    type Modes = Self;
    type LeavesBefore<Rest: List> = H::LeavesBefore<T::LeavesBefore<Rest>>;
    type ColumnMajor<First: Number> =
        Cons<H::ColumnMajor<First>, Modes<T::ColumnMajor<Times<First, H::Size>>>>;
    type RowMajor<Last: Number> = Cons<H::RowMajor<Times<Last, T::Size>>, Modes<T::RowMajor<Last>>>;
    type MapLeaves<F: Map> = Joined<H::MapLeaves<F>, T::MapLeaves<F>>;

    #[inline]
    fn offset<L: Leaf>(index: L, inputs: &impl Read<L>) -> L {
        if <T::IsEmpty as typenum::Bit>::BOOL {
            return H::offset(index, inputs);
        }
        let size = known::<H::Size, L>(inputs);
        H::offset(index % size, inputs) + T::offset(index / size, inputs)
    }

    #[inline]
    fn walk_inside<L: Leaf>(inputs: &impl Read<L>, visit: &mut impl FnMut(Step<L>)) {
        H::walk(inputs, visit);
        T::walk_inside(inputs, visit);
    }
}

impl List for Nil {
    type IsEmpty = True;
    type Len = U0;
    type Head = Unit;
    type Tail = Nil;
    type Last = Unit;
    type AllButLast = Nil;
    type Unwrapped = Unit;
    type At<I: Nat> = Unit;
    type Take<N: Nat> = Nil;
    type Skip<N: Nat> = Nil;
    type Concat<Other: List> = Other;
    type Sizes = Nil;
    type SortedByStride = Nil;
    type Least<Held: Tree> = Held;
    type Swapped<Held: Tree> = Nil;
    type Scan<State: Scan> = State::Finish;
    type Zip<Other: List, F: Zip> = Done<Nil>;
}

impl<H: Tree, T: List> List for Cons<H, T> {
    type IsEmpty = False;
    type Len = <T::Len as Nat>::Next;
    type Head = H;
    type Tail = T;
    type Last = IfTree<T::IsEmpty, H, T::Last>;
    type AllButLast = IfList<T::IsEmpty, Nil, Cons<H, T::AllButLast>>;
    type Unwrapped = IfTree<T::IsEmpty, H, Self>;
    type At<I: Nat> = IfTree<IsZero<I>, H, T::At<I::Previous>>;
    type Take<N: Nat> = IfList<IsZero<N>, Nil, Cons<H, T::Take<N::Previous>>>;
    type Skip<N: Nat> = IfList<IsZero<N>, Self, T::Skip<N::Previous>>;
    type Concat<Other: List> = Cons<H, T::Concat<Other>>;
    type Sizes = Cons<Bare<H::Size>, T::Sizes>;
    type SortedByStride = Cons<T::Least<H>, <T::Swapped<H> as List>::SortedByStride>;
    type Least<Held: Tree> = T::Least<IfTree<Precedes<H, Held>, H, Held>>;
    type Swapped<Held: Tree> =
        Cons<IfTree<Precedes<H, Held>, Held, H>, T::Swapped<IfTree<Precedes<H, Held>, H, Held>>>;
    type Scan<State: Scan> = T::Scan<State::Next<H>>;
    type Zip<Other: List, F: Zip> = Joined<F::Apply<H, Other::Head>, T::Zip<Other::Tail, F>>;
}
