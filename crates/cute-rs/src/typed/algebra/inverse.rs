//! The inverses, which lead from an offset back to an index.

use super::coalesce::Coalesced;
use super::complement::Follows;
use crate::typed::meta::*;
use crate::typed::{Apply, IntTuple, Layout, op};
use core::marker::PhantomData;
use typenum::{U0, U1};

rules! {
    pub struct NestedStrides: "nested strides: in a left inverse, stride {A} is no multiple of the smaller stride {B}",
        "each stride must divide the next larger one";
}

impl<S: IntTuple, D: IntTuple> Layout<S, D> {
    /// The indices at which `self` takes the offsets 0, 1, 2 and so on, for as long as its modes provide them.
    ///
    /// **Law:** `self(result(i)) == i` for every index of the result.
    ///
    /// ```
    /// # use cute_rs::layout;
    /// let inverse: layout!((8,4):(4,1)) = layout!((4,8):(8,1)).right_inverse();
    /// ```
    pub fn right_inverse<R>(self) -> R
    where
        Self: Apply<op::RightInverse, (), Output = R>,
    {
        self.apply(())
    }

    /// A layout that takes each offset of `self` back to an index that gives it.
    ///
    /// **Law:** `self(result(self(i))) == self(i)`, and `result(self(i)) == i` if no offset repeats.
    ///
    /// ```
    /// # use cute_rs::layout;
    /// let inverse: layout!((8,6):(6,1)) = layout!((6,4):(8,1)).left_inverse();
    /// ```
    pub fn left_inverse<R>(self) -> R
    where
        Self: Apply<op::LeftInverse, (), Output = R>,
    {
        self.apply(())
    }

    /// The indices at which both layouts take the offsets 0, 1, 2 and so on. Its size is CuTe's
    /// `max_common_vector`: the widest vector in which one can be copied to the other.
    ///
    /// **Law:** `self(result(i)) == i` and `other(result(i)) == i` for every index of the result.
    ///
    /// ```
    /// # use cute_rs::layout;
    /// let rows: layout!(8:4) = layout!((4,8):(8,1)).max_common_layout(layout!((4,8):(16,1)));
    /// ```
    pub fn max_common_layout<S2: IntTuple, D2: IntTuple, R>(self, other: Layout<S2, D2>) -> R
    where
        Self: Apply<op::MaxCommonLayout, Layout<S2, D2>, Output = R>,
    {
        self.apply(other)
    }
}

impl Operation for op::RightInverse {
    type Run<A: Tree, None: Tiling> =
        Given<DecidedIf<IsStaticTree<A>>, Scanned<Entries<A>, Chaining<Nil, U1>>>;
}

impl Operation for op::LeftInverse {
    type Run<A: Tree, None: Tiling> = Given<
        DecidedIf<IsStaticTree<A>>,
        Scanned<Entries<A>, Unwinding<Nil, Pair<Mode<U1, U1>, Unit>, Lawful>>,
    >;
}

impl Operation for op::MaxCommonLayout {
    type Run<A: Tree, B: Tiling> = Given<
        DecidedIf<And<IsStaticTree<A>, IsStaticTree<B::Tree>>>,
        Scanned<Modes<RightInverted<A>>, Agreeing<Modes<RightInverted<B::Tree>>, Nil>>,
    >;
}

/// The modes of `A`, coalesced and sorted by stride. Each entry is a pair: the mode, and the mode that steps
/// through the same coordinates in indices, not offsets.
type Entries<A> =
    <Modes<TreeOf<ZipModes<Coalesced<A>, Compact<Coalesced<A>>, MakePair>>> as List>::SortedByStride;

/// Pairs two trees.
#[derive(Debug)]
pub struct MakePair;

impl Zip for MakePair {
    type Apply<A: Tree, B: Tree> = Done<Pair<A, B>>;
}

/// The right inverse of a static tree.
pub(in crate::typed) type RightInverted<A> = TreeOf<Run<op::RightInverse, A, Nil>>;

/// The loop that picks each mode whose stride is `End`, the first offset that `Found` does not give.
#[derive(Debug)]
pub struct Chaining<Found, End>(PhantomData<(Found, End)>);

impl<Found: List, End: Number> Scan for Chaining<Found, End> {
    type Next<Entry: Tree> = Chaining<
        IfList<KnownEqual<Entry::Stride, End>, Push<Found, Second<Entry>>, Found>,
        IfNumber<KnownEqual<Entry::Stride, End>, Times<End, Size<First<Entry>>>, End>,
    >;
    type Finish = Done<Coalesced<Found>>;
}

/// The loop of the left inverse. The digit of the `Previous` entry runs up to the next stride.
#[derive(Debug)]
pub struct Unwinding<Found, Previous, V>(PhantomData<(Found, Previous, V)>);

impl<Found: List, Previous: Tree, V: Verdict> Scan for Unwinding<Found, Previous, V> {
    type Next<Entry: Tree> = Unwinding<
        IfList<
            KnownZero<Entry::Stride>,
            Found,
            Push<Found, Mode<Quotient<Abs<Entry::Stride>, Abs<Previous::Stride>>, Stride<Second<Previous>>>>,
        >,
        IfTree<KnownZero<Entry::Stride>, Pair<Mode<U1, U1>, Mode<Size<First<Entry>>, U0>>, Entry>,
        Both<V, IfVerdict<KnownZero<Entry::Stride>, Lawful, Nests<First<Entry>, First<Previous>>>>,
    >;
    type Finish = Checked<Coalesced<Push<Found, Second<Previous>>>, V>;
}

type Nests<M, Before> = Both<
    Follows<M, Abs<Stride<M>>, Abs<Times<Size<Before>, Stride<Before>>>>,
    Require<
        IsMultiple<Abs<Stride<M>>, Abs<Stride<Before>>>,
        NestedStrides,
        Abs<Stride<M>>,
        Abs<Stride<Before>>,
    >,
>;

/// The loop that finds how far two right inverses agree. `Others` is what remains of the second, and is emptied
/// at the first difference.
#[derive(Debug)]
pub struct Agreeing<Others, Common>(PhantomData<(Others, Common)>);

impl<Others: List, Common: List> Scan for Agreeing<Others, Common> {
    type Next<M: Tree> = Agreeing<
        IfList<And<SameStride<M, Others::Head>, KnownEqual<M::Size, Size<Others::Head>>>, Others::Tail, Nil>,
        IfList<
            SameStride<M, Others::Head>,
            Push<Common, Mode<Min<Abs<M::Size>, Abs<Size<Others::Head>>>, M::Stride>>,
            Common,
        >,
    >;
    type Finish = Done<Coalesced<Common>>;
}

type SameStride<A, B> = KnownEqual<Stride<A>, Stride<B>>;
