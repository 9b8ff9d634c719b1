//! Coalescing: the same function with as few modes as possible.

use crate::typed::meta::*;
use crate::typed::{Apply, Coalesce, Filter, IntTuple, Layout, op};
use core::marker::PhantomData;

impl<S: IntTuple, D: IntTuple> Layout<S, D> {
    /// Drops the modes of extent 1, and merges each mode into the one before if it continues it.
    ///
    /// **Law:** `result(i) == self(i)` for every index, the result is flat, and nothing is left to merge.
    ///
    /// ```
    /// # use cute_rs::layout;
    /// let merged: layout!(12:1) = layout!((2,(1,6)):(1,(6,2))).coalesce();
    /// ```
    pub fn coalesce<R>(self) -> R
    where
        Self: Apply<op::Coalesce, (), Output = R>,
    {
        self.apply(())
    }

    /// Coalesces each part that a leaf of `profile` stands over. Only the profile's nesting counts.
    ///
    /// **Law:** each such part obeys the law of [`coalesce`](Self::coalesce).
    ///
    /// ```
    /// # use cute_rs::{layout, shape};
    /// let by_mode: layout!((2,6):(1,2)) = layout!((2,(1,6)):(1,(6,2))).coalesce_by(shape!((1,1)));
    /// ```
    pub fn coalesce_by<P: IntTuple>(self, profile: P) -> Coalesce<Self, P>
    where
        Self: Apply<op::Coalesce, P>,
    {
        self.apply(profile)
    }

    /// Drops the modes of stride 0, and coalesces.
    ///
    /// **Law:** the result takes the same values, without the repeats that stride 0 causes.
    ///
    /// ```
    /// # use cute_rs::layout;
    /// let distinct: layout!(8:1) = layout!((4,3,2):(1,0,4)).filter();
    /// ```
    pub fn filter<R>(self) -> R
    where
        Self: Apply<op::Filter, (), Output = R>,
    {
        self.apply(())
    }

    /// Filters each part that a leaf of `profile` stands over.
    ///
    /// **Law:** each such part obeys the law of [`filter`](Self::filter).
    ///
    /// ```
    /// # use cute_rs::{layout, shape};
    /// let by_mode: layout!((4,1):(1,0)) = layout!(((4,3),2):((1,0),0)).filter_by(shape!((1,1)));
    /// ```
    pub fn filter_by<P: IntTuple>(self, profile: P) -> Filter<Self, P>
    where
        Self: Apply<op::Filter, P>,
    {
        self.apply(profile)
    }
}

impl Operation for op::Coalesce {
    type Run<A: Tree, Profile: Tiling> = Over<Profile, A, EachPart<False>>;
}

impl Operation for op::Filter {
    type Run<A: Tree, Profile: Tiling> = Over<Profile, A, EachPart<True>>;
}

/// Coalesces, or filters, under each leaf of a profile.
#[derive(Debug)]
pub struct EachPart<Filters>(PhantomData<Filters>);

impl<Filters: Bit> ByMode for EachPart<Filters> {
    type Tile<A: Tree, T: Tree> = Self::Keep<A>;
    type Bare<A: Tree, N: Number> = Self::Keep<A>;
    type Keep<A: Tree> = Minimal<IfTree<Filters, Filtered<A>, Coalesced<A>>>;
    type KeepsSurplus = True;
    type IsCoordinate = False;
}

/// Run-time integers may hide a merge, unless only one mode is left.
type Minimal<T> = Checked<T, DecidedIf<Or<IsStaticTree<T>, <T as Tree>::IsLeaf>>>;

/// `T` with every merge made that the static integers allow. It is the same function as `T` in any case.
pub(in crate::typed) type Coalesced<T> = TreeOf<Scanned<Leaves<T>, Merging<Nil, Unit>>>;

/// `T` coalesced, without its modes of stride 0.
pub(in crate::typed) type Filtered<T> = Coalesced<TreeOf<MapLeaves<T, DropRepeats>>>;

/// The loop that coalesces. `Open` is the latest mode, which may still grow, and `Closed` those before it.
#[derive(Debug)]
pub struct Merging<Closed, Open>(PhantomData<(Closed, Open)>);

impl<Closed: List, Open: Tree> Scan for Merging<Closed, Open> {
    type Next<M: Tree> = Merging<
        IfList<Or<Or<IsUnit<M>, IsUnit<Open>>, Continues<M, Open>>, Closed, Push<Closed, Open>>,
        IfTree<
            IsUnit<M>,
            Open,
            IfTree<Continues<M, Open>, Mode<Times<Open::Size, M::Size>, Open::Stride>, M>,
        >,
    >;
    type Finish = Done<Unwrap<Push<Closed, Open>>>;
}

/// Whether the first step of mode `M` lands just where mode `Before` ends.
type Continues<M, Before> = KnownEqual<Times<Size<Before>, Stride<Before>>, Stride<M>>;

/// Replaces a mode of stride 0 by `1:0`.
#[derive(Debug)]
pub struct DropRepeats;

impl Map for DropRepeats {
    type Apply<M: Tree> = Done<IfTree<KnownZero<M::Stride>, Unit, M>>;
}
