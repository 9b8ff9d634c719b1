//! Composition, on which the divides, the products and all partitioning stand.
//!
//! `A` reads an index as digits, one for each of its modes. A leaf `s:d` of `B` counts `0, d, 2d, …`, and composes
//! with `A` if that count fills one digit after another. The leaves of `B` are then added up, which is right only
//! if no digit carries. CuTe makes the first check in part, and not the second.

use super::coalesce::Coalesced;
use crate::typed::meta::*;
use crate::typed::{Apply, Composition, IntTuple, Layout, Tiler, op};
use core::marker::PhantomData;
use typenum::{U0, U1, U2};

rules! {
    pub struct StrideDivisibility:
        "stride divisibility: in a composition, stride {A} is neither a divisor nor a multiple of extent {B}",
        "no layout has the values that this would need";
    pub struct ShapeDivisibility:
        "shape divisibility: in a composition, extent {A} is no multiple of the {B} steps that fit in the mode it crosses",
        "no layout has the values that this would need";
    pub struct NoCarry:
        "no carry: in a composition, the right operand's modes together reach index {A} of a mode of extent {B}",
        "each mode composes alone, but their sum spills into the next mode";
    pub struct ForwardSteps:
        "forward steps: a composition cannot take stride -{A} through a layout of {B} modes",
        "a negative index has a meaning only in a layout that coalesces to one mode";
}

impl<S: IntTuple, D: IntTuple> Layout<S, D> {
    /// The layout that looks up `tiler` first, and then `self`.
    ///
    /// **Law:** `result(c) == self(tiler(c))` for every coordinate of `tiler`. The last mode of `self` counts as
    /// unbounded. A tuple of tilers acts mode by mode, and drops the modes that it does not reach.
    ///
    /// ```
    /// # use cute_rs::{layout, tiler};
    /// let c: layout!(((2,2),3):((24,2),8)) = layout!((6,2):(8,2)).composition(layout!((4,3):(3,1)));
    /// let corner: layout!((3,8):(256,1)) = layout!((12,64):(64,1)).composition(tiler!(<3:4, 8>));
    /// ```
    ///
    /// Where no layout obeys the law, the call does not compile:
    ///
    /// ```compile_fail,E0277
    /// # use cute_rs::layout;
    /// layout!((6,2):(1,7)).composition(layout!((3,2):(2,3)));
    /// ```
    pub fn composition<T: Tiler>(self, tiler: T) -> Composition<Self, T>
    where
        Self: Apply<op::Composition, T>,
    {
        self.apply(tiler)
    }
}

impl Operation for op::Composition {
    type Run<A: Tree, B: Tiling> = Over<B, A, Self>;
}

impl ByMode for op::Composition {
    type Tile<A: Tree, T: Tree> = Composed<A, T>;
    type Bare<A: Tree, N: Number> = Given<IsShape<Mode<N, U1>>, Composed<A, Mode<N, U1>>>;
    type Keep<A: Tree> = Done<A>;
    type KeepsSurplus = False;
    type IsCoordinate = False;
}

/// The composition of the trees `A` and `B`.
pub(in crate::typed) type Composed<A, B> = Applied<After<B>, A>;

/// Composes a tree with `B`.
#[derive(Debug)]
pub struct After<B>(PhantomData<B>);

impl<B: Tree> Map for After<B> {
    type Apply<A: Tree> = Composing<Digits<A>, B, A::HasStaticStride>;
}

/// The modes of `A`, coalesced. A last mode of extent 1 is kept, since an index beyond the end runs along it.
type Digits<A> = Modes<Coalesced<Push<AllButLast<Leaves<A>>, Widened<Last<Leaves<A>>>>>>;
type Widened<M> = IfTree<IsUnit<M>, Mode<U2, Stride<M>>, M>;

/// The digits `Ds` composed with `B`.
#[derive(Debug)]
pub struct Composing<Ds, B, HasStaticStride>(PhantomData<(Ds, B, HasStaticStride)>);

impl<Ds: List, B: Tree, HasStaticStride: Bit> Outcome for Composing<Ds, B, HasStaticStride> {
    type Tree = TreeOf<B::MapLeaves<Through<Ds>>>;
    // A single unbounded mode only scales, whatever the integers are.
    type Verdict = Both<
        DecidedIf<
            Or<IsEmpty<Ds::AllButLast>, And<<Ds::AllButLast as Tree>::HasStaticShape, IsStaticTree<B>>>,
        >,
        Retried<HasStaticStride, VerdictOf<Scanned<Ds::AllButLast, EachDigit<Leaves<B>, Ds::Len, Lawful>>>>,
    >;
}

/// A refusal is not final if run-time strides may yet let the modes of `A` merge.
type Retried<HasStaticStride, V> = IfVerdict<Or<<V as Verdict>::IsLawful, HasStaticStride>, V, Undecided>;

/// What one digit of `A` does to one leaf of `B`.
pub trait Cut {
    /// The mode that the result gains. Its extent is 1 if the leaf steps over this digit.
    type Taken: Tree;
    /// The leaf that goes on to the next digit.
    type Rest: Tree;
    /// The highest value that the leaf gives this digit.
    type Reach: Nat;
    /// Whether the leaf counts evenly here.
    type Verdict: Verdict;
}

/// The leaf `S:D` meets the digit `E:T`, in which `N` of its steps fit.
#[derive(Debug)]
pub struct Meeting<S, D, E, T, N>(PhantomData<(S, D, E, T, N)>);

type Meet<Leaf, Digit> = Meets<Abs<Size<Leaf>>, Abs<Stride<Leaf>>, Abs<Size<Digit>>, Stride<Digit>>;
type Meets<S, D, E, T> = Meeting<S, D, E, T, Min<QuotientUp<E, D>, S>>;
type Taken<Leaf, Digit> = <Meet<Leaf, Digit> as Cut>::Taken;
type Rest<Leaf, Digit> = <Meet<Leaf, Digit> as Cut>::Rest;

impl<S: Nat, D: Nat, E: Nat, T: Number, N: Nat> Cut for Meeting<S, D, E, T, N> {
    type Taken = Mode<N, Times<D, T>>;
    type Rest = Mode<Quotient<S, N>, QuotientUp<D, E>>;
    type Reach = Plus<
        Scale<N::Previous, D>,
        IfNat<MayDrift<N, T>, Scale<Minus<Quotient<S, N>, U1>, Remainder<Scale<N, D>, E>>, U0>,
    >;
    type Verdict = IfVerdict<
        Equal<N, S>,
        Lawful,
        Both<
            Require<Or<Or<IsMultiple<D, E>, IsMultiple<E, D>>, MayDrift<N, T>>, StrideDivisibility, D, E>,
            Require<IsMultiple<S, N>, ShapeDivisibility, S, N>,
        >,
    >;
}

/// If `D` does not divide `E`, each lap of the digit starts a little further in. With stride 0 that does not show.
type MayDrift<N, T> = And<KnownZero<T>, Not<IsOne<N>>>;

/// Takes each leaf of `B` through the digits `Ds`.
#[derive(Debug)]
pub struct Through<Ds>(PhantomData<Ds>);

impl<Ds: List> Map for Through<Ds> {
    type Apply<Leaf: Tree> = Scanned<AllButLast<Ds>, Walking<Nil, Leaf, Stride<Last<Ds>>>>;
}

/// The loop over the bounded digits for one leaf. What is left of it at the end runs along the last mode.
#[derive(Debug)]
pub struct Walking<Found, Leaf, LastStride>(PhantomData<(Found, Leaf, LastStride)>);

impl<Found: List, Leaf: Tree, LastStride: Number> Scan for Walking<Found, Leaf, LastStride> {
    type Next<Digit: Tree> = Walking<
        IfList<IsUnit<Taken<Leaf, Digit>>, Found, Push<Found, Taken<Leaf, Digit>>>,
        Rest<Leaf, Digit>,
        LastStride,
    >;
    type Finish = Done<
        Unwrap<
            IfList<
                And<IsUnit<Leaf>, Not<Found::IsEmpty>>,
                Found,
                Push<Found, Mode<Leaf::Size, Times<Leaf::Stride, LastStride>>>,
            >,
        >,
    >;
}

/// The loop over the bounded digits, of `Count` in all, that checks all the leaves `Bs` together.
#[derive(Debug)]
pub struct EachDigit<Bs, Count, V>(PhantomData<(Bs, Count, V)>);

impl<Bs: List, Count: Nat, V: Verdict> Scan for EachDigit<Bs, Count, V> {
    type Next<Digit: Tree> = EachDigit<
        Modes<TreeOf<Shared<Bs, Digit, Count>>>,
        Count,
        Both<V, VerdictOf<Shared<Bs, Digit, Count>>>,
    >;
    type Finish = Checked<Nil, V>;
}

type Shared<Bs, Digit, Count> = Scanned<Bs, Sharing<Digit, Count, Nil, U0, Lawful>>;

/// The loop over the leaves that share `Digit`. It collects what is left of them, and adds up how far they reach.
#[derive(Debug)]
pub struct Sharing<Digit, Count, Rests, Reach, V>(PhantomData<(Digit, Count, Rests, Reach, V)>);

impl<Digit: Tree, Count: Nat, Rests: List, Reach: Nat, V: Verdict> Scan
    for Sharing<Digit, Count, Rests, Reach, V>
{
    type Next<Leaf: Tree> = Sharing<
        Digit,
        Count,
        Push<Rests, Rest<Leaf, Digit>>,
        Plus<Reach, <Meet<Leaf, Digit> as Cut>::Reach>,
        Both<V, Both<StepsForward<Leaf, Count>, <Meet<Leaf, Digit> as Cut>::Verdict>>,
    >;
    type Finish =
        Checked<Rests, Both<V, Require<Less<Reach, Abs<Digit::Size>>, NoCarry, Reach, Abs<Digit::Size>>>>;
}

type StepsForward<Leaf, Count> =
    Require<Or<IsUnit<Leaf>, Not<IsNegative<Stride<Leaf>>>>, ForwardSteps, Abs<Stride<Leaf>>, Count>;
