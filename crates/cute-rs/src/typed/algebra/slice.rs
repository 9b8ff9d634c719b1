//! Fixing some modes of a layout at a coordinate, and keeping the others.

use super::inverse::RightInverted;
use crate::typed::apply::Call;
use crate::typed::layout::{TilingAt, or_panic};
use crate::typed::meta::*;
use crate::typed::{Apply, Coord, Error, Inputs, IntTuple, Layout, LeafOf, Tiler, op};
use core::fmt::Display;
use core::marker::PhantomData;
use core::ops::RangeFull;

rules! {
    pub struct KeepsAMode: "rank: a slice must keep a mode with `..`", "for one element, index or call `at`";
    pub struct NumbersEach: "numbering: a layout of {A} threads or values gives only the first {B} numbers without a gap",
        "it must take each of the numbers below its size once";
    pub struct StaticNumbering: "numbering: a layout of threads or values must be static", "it decides the result's type";
}

impl<S: IntTuple, D: IntTuple> Layout<S, D> {
    /// The modes that `coord` keeps with `..`, and the offset of the ones that it fixes.
    ///
    /// **Law:** `offset + result(c)` is `self` at `coord` with `c` in place of the `..`s.
    ///
    /// # Panics
    ///
    /// If `coord` is known to lie outside the shape.
    ///
    /// ```
    /// # use cute_rs::layout;
    /// let (row, offset): (layout!((8):(1)), i64) = layout!((4,8):(8,1)).slice_and_offset((2, ..));
    /// assert_eq!(offset, 16);
    /// ```
    #[track_caller]
    pub fn slice_and_offset<C: Coord>(
        self,
        coord: C,
    ) -> (<Self as Restrict<op::Slice, C>>::Kept, <Self as Restrict<op::Slice, C>>::Offset)
    where
        Self: Restrict<op::Slice, C>,
    {
        or_panic(self.restrict(coord))
    }
}

/// A layout in which `C` is a coordinate.
pub trait Locate<C> {
    /// `i64`, or a kernel's integer.
    type Offset;
    /// Why a coordinate has no offset.
    type Error: Display;

    /// The offset of `coord`, with `..` standing for 0.
    fn locate(&self, coord: C) -> Result<Self::Offset, Self::Error>;
}

impl<S: IntTuple, D: IntTuple, C: Coord> Locate<C> for Layout<S, D>
where
    (Self, C): Inputs,
    VerdictOf<Call<Slicing<False>, Self, C>>: Holds,
{
    type Offset = LeafOf<(Self, C)>;
    type Error = Error;

    #[inline]
    fn locate(&self, coord: C) -> Result<Self::Offset, Error> {
        offset_of(*self, coord)
    }
}

#[inline]
fn offset_of<A: Tiler, C: Tiler>(layout: A, coord: C) -> Result<LeafOf<(A, C)>, Error>
where
    (A, C): Inputs,
{
    TilingAt::<C, Child<Root, 1>>::locate::<AsTree<TilingAt<A, Child<Root, 0>>>, _>(&(layout, coord))
}

/// A layout that the coordinate `C` cuts down, in the way `How`: [`op::Slice`], [`op::TileAt`] or [`op::Share`].
pub trait Restrict<How, C> {
    /// The layout of the modes that remain.
    type Kept;
    /// `i64`, or a kernel's integer.
    type Offset;
    /// Why a coordinate does not fit.
    type Error: Display;

    /// The modes that remain, and the offset of their first element.
    fn restrict(&self, coord: C) -> Result<(Self::Kept, Self::Offset), Self::Error>;
}

impl<S: IntTuple, D: IntTuple, How: Placed<C>, C: Coord> Restrict<How, C> for Layout<S, D>
where
    Self: Apply<How, C>,
    (Self, How::Whole): Inputs,
{
    type Kept = <Self as Apply<How, C>>::Output;
    type Offset = LeafOf<(Self, How::Whole)>;
    type Error = Error;

    #[inline]
    fn restrict(&self, coord: C) -> Result<(Self::Kept, Self::Offset), Error> {
        Ok((self.apply(coord), offset_of(*self, How::whole(coord))?))
    }
}

/// Where in a layout the coordinate `C` of a restriction applies.
pub trait Placed<C> {
    /// The coordinate in the whole layout.
    type Whole: Coord;

    fn whole(coord: C) -> Self::Whole;
}

impl<C: Coord> Placed<C> for op::Slice {
    type Whole = C;

    fn whole(coord: C) -> C {
        coord
    }
}

impl<C: Coord> Placed<C> for op::TileAt {
    type Whole = (RangeFull, C);

    fn whole(coord: C) -> Self::Whole {
        (.., coord)
    }
}

impl<C: Coord> Placed<C> for op::Share {
    type Whole = (C, RangeFull);

    fn whole(coord: C) -> Self::Whole {
        (coord, ..)
    }
}

impl Operation for op::Slice {
    // A bare `..` gives the layout itself, where a tuple of them would wrap a leaf.
    type Run<A: Tree, C: Tiling> = Provided<
        IfOutcome<
            And<<C::Tree as Tree>::IsLeaf, KnownZero<Stride<C::Tree>>>,
            Done<A>,
            Over<C, A, Slicing<False>>,
        >,
        Require<Not<IsEmpty<Modes<TreeOf<Over<C, A, Slicing<False>>>>>>, KeepsAMode>,
    >;
}

impl Operation for op::TileAt {
    type Run<A: Tree, C: Tiling> = Checked<
        Concat<Modes<First<A>>, Modes<TreeOf<Over<C, Second<A>, Slicing<True>>>>>,
        VerdictOf<Over<C, Second<A>, Slicing<True>>>,
    >;
}

impl Operation for op::Share {
    type Run<A: Tree, Thread: Tiling> = Done<Modes<Second<A>>>;
}

/// Collects the modes under each `..`. If `MayBeShort`, a coordinate also keeps the modes that it does not reach.
#[derive(Debug)]
pub struct Slicing<MayBeShort>(PhantomData<MayBeShort>);

impl<MayBeShort: Bit> ByMode for Slicing<MayBeShort> {
    type Tile<A: Tree, T: Tree> = Done<Nil>;
    type Bare<A: Tree, N: Number> = Done<Nil>;
    type Keep<A: Tree> = Done<Single<A>>;
    type KeepsSurplus = MayBeShort;
    type IsCoordinate = True;
}

impl<MayBeShort: Bit> Operation for Slicing<MayBeShort> {
    type Run<A: Tree, C: Tiling> = Over<C, A, Self>;
}

impl Operation for op::Deal {
    type Run<A: Tree, Threads: Tiling> = Given<
        IsNumbering<Threads::Tree>,
        InFirstMode<Run<op::ZippedDivide, A, Extents<Modes<Threads::Tree>>>, RightInverted<Threads::Tree>>,
    >;
}

/// The verdict on whether `T` takes each number below its size once.
pub(in crate::typed) type IsNumbering<T> = VerdictOf<Applied<CheckNumbering, T>>;

/// See [`IsNumbering`].
#[derive(Debug)]
pub struct CheckNumbering;

impl Map for CheckNumbering {
    type Apply<T: Tree> = Checked<
        T,
        Both<Require<IsStaticTree<T>, StaticNumbering>, AllOf<Abs<T::Size>, Abs<Size<RightInverted<T>>>>>,
    >;
}

type AllOf<Count, Found> = Require<Equal<Count, Found>, NumbersEach, Count, Found>;

/// The pair `O`, with its first mode composed with `B`.
pub(in crate::typed) type InFirstMode<O, B> = Then<O, With<op::Composition, Pair<Tile<B>, Keep>>>;

/// The by-mode tiler of the sizes of the items of `L`.
pub(in crate::typed) type Extents<L> = <L as List>::Sizes;
