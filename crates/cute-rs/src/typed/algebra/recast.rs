//! Counting the same memory in wider or narrower elements.

use crate::typed::meta::*;
use crate::typed::{Apply, IntTuple, Layout, op};
use core::marker::PhantomData;
use typenum::{NonZero, U1, U2};

rules! {
    pub struct WholeGroups: "upcast divisibility: stride {A} is neither a divisor nor a multiple of the factor {B}",
        "the mode's steps would not be whole wide elements";
    pub struct WithinOneGroup: "no carry: in an upcast by {B}, the modes of smaller stride together reach offset {A}",
        "their sum spills into the next wide element";
    pub struct ForwardInGroup: "upcast divisibility: stride -{A} is no multiple of the factor {B}",
        "a mode that runs backwards within a wide element has no upcast";
    pub struct UnitStride: "unit stride: a downcast needs a mode of stride 1",
        "the parts of each element need a mode to run along";
}

impl<S: IntTuple, D: IntTuple> Layout<S, D> {
    /// The same memory in elements that are `factor` times as wide.
    ///
    /// **Law:** the result's offsets are those of `self`, divided by `factor`.
    ///
    /// ```
    /// # use cute_rs::{layout, shape};
    /// let vectors: layout!((4,8):(8,1)) = layout!((4,64):(64,1)).upcast(shape!(8));
    /// ```
    pub fn upcast<N: Nat + NonZero, R>(self, factor: N) -> R
    where
        Self: Apply<op::Upcast, N, Output = R>,
    {
        self.apply(factor)
    }

    /// The same memory in elements that are `factor` times as narrow.
    ///
    /// **Law:** each offset `x` of `self` becomes the `factor` offsets from `factor * x` on.
    ///
    /// ```
    /// # use cute_rs::{layout, shape};
    /// let halves: layout!((4,64):(64,1)) = layout!((4,8):(8,1)).downcast(shape!(8));
    /// ```
    pub fn downcast<N: Nat + NonZero, R>(self, factor: N) -> R
    where
        Self: Apply<op::Downcast, N, Output = R>,
    {
        self.apply(factor)
    }
}

impl Operation for op::Upcast {
    type Run<A: Tree, Factor: Tiling> = Upcasted<A, Abs<Size<Factor::Tree>>>;
}

impl Operation for op::Downcast {
    type Run<A: Tree, Factor: Tiling> = Given<
        Both<DecidedIf<A::HasStaticStride>, Require<Has<A, True>, UnitStride>>,
        Narrowed<A, Abs<Size<Factor::Tree>>, Not<Has<A, False>>, True>,
    >;
}

/// The tree `A` in elements `N` times as wide.
type Upcasted<A, N> = Given<
    DecidedIf<<A as Tree>::HasStaticStride>,
    Provided<MapLeaves<A, Widening<N>>, StaysInGroup<Spill<A, N>, N>>,
>;

/// Upcasts one mode by `N`.
#[derive(Debug)]
pub struct Widening<N>(PhantomData<N>);

/// How many steps of mode `M` fall into one group of `N`.
type PerGroup<M, N> = QuotientUp<N, Abs<Stride<M>>>;
type Signed<Sign, N> = IfNumber<IsNegative<Sign>, <N as Number>::Negated, N>;

impl<N: Nat> Map for Widening<N> {
    type Apply<M: Tree> = Checked<
        Mode<CeilDiv<M::Size, PerGroup<M, N>>, Signed<M::Stride, QuotientUp<Abs<M::Stride>, N>>>,
        IfVerdict<
            Or<IsUnit<M>, IsMultiple<Abs<M::Stride>, N>>,
            Lawful,
            Both<
                Require<Not<IsNegative<M::Stride>>, ForwardInGroup, Abs<M::Stride>, N>,
                Require<IsMultiple<N, Abs<M::Stride>>, WholeGroups, Abs<M::Stride>, N>,
            >,
        >,
    >;
}

/// The highest offset within a group of `N` that the modes of `A` reach together.
type Spill<A, N> = <TreeOf<MapLeaves<A, InGroup<N>>> as Tree>::Span;
type StaysInGroup<Reach, N> = Require<Less<Reach, N>, WithinOneGroup, Reach, N>;

/// Keeps the steps of a mode that stay in the first group of `N`.
#[derive(Debug)]
pub struct InGroup<N>(PhantomData<N>);

impl<N: Nat> Map for InGroup<N> {
    type Apply<M: Tree> =
        Done<Mode<IfNat<M::HasStaticShape, Min<Abs<M::Size>, PerGroup<M, N>>, PerGroup<M, N>>, M::Stride>>;
}

/// Whether `T` has a mode of stride 1 that could grow. One of extent 1 counts only if `AnyExtent`.
type Has<T, AnyExtent> = Not<IsZero<<TreeOf<MapLeaves<T, Marking<AnyExtent>>> as Tree>::Span>>;

/// Replaces a mode that could grow by `2:1`, and any other by `1:0`.
#[derive(Debug)]
pub struct Marking<AnyExtent>(PhantomData<AnyExtent>);

impl<AnyExtent: Bit> Map for Marking<AnyExtent> {
    type Apply<M: Tree> =
        Done<IfTree<And<KnownOne<M::Stride>, Or<AnyExtent, Not<IsUnit<M>>>>, Mode<U2, U1>, Unit>>;
}

/// The tree `T` downcast by `N`. If `Seeking`, its first mode that could grow does. All other strides are scaled.
type Narrowed<T, N, AnyExtent, Seeking> = IfOutcome<
    <T as Tree>::IsLeaf,
    Done<
        IfTree<
            And<Seeking, Has<T, AnyExtent>>,
            Mode<Times<Size<T>, N>, U1>,
            Mode<Size<T>, Times<Stride<T>, N>>,
        >,
    >,
    NarrowedModes<T, N, AnyExtent, Seeking>,
>;

/// [`Narrowed`], where the tree is a list.
#[derive(Debug)]
pub struct NarrowedModes<T, N, AnyExtent, Seeking>(PhantomData<(T, N, AnyExtent, Seeking)>);

impl<T: Tree, N: Nat, AnyExtent: Bit, Seeking: Bit> Outcome for NarrowedModes<T, N, AnyExtent, Seeking> {
    type Tree = TreeOf<Scanned<T::Modes, Narrowing<Nil, N, AnyExtent, Seeking>>>;
    type Verdict = Lawful;
}

/// The loop over the modes of a list.
#[derive(Debug)]
pub struct Narrowing<Found, N, AnyExtent, Seeking>(PhantomData<(Found, N, AnyExtent, Seeking)>);

impl<Found: List, N: Nat, AnyExtent: Bit, Seeking: Bit> Scan for Narrowing<Found, N, AnyExtent, Seeking> {
    type Next<M: Tree> = Narrowing<
        Push<Found, TreeOf<Narrowed<M, N, AnyExtent, Seeking>>>,
        N,
        AnyExtent,
        And<Seeking, Not<Has<M, AnyExtent>>>,
    >;
    type Finish = Done<Found>;
}
