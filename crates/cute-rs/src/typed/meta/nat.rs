//! Arithmetic on typenum's unsigned integers.
//!
//! typenum's own operators are separate traits, so generic code must list a bound for every intermediate result.
//! Here each operation is an associated type of [`Nat`] and is itself a `Nat`, so that none is needed.
//!
//! A number is [`UTerm`] (zero), or [`UInt<Half, Low>`](UInt), which is `2 * Half + Low`.

use super::{And, Bit, False, IfNat, Not, Number, Or, True};
use crate::typed::Static;
use typenum::{B0, B1, U0, U1, UInt, UTerm, Unsigned};

/// A typenum unsigned integer. The aliases such as [`Plus`] and [`Quotient`] are the way to use it.
pub trait Nat: Unsigned + Number + Static {
    /// `Self == 0`.
    type IsZero: Bit;
    /// `Self / 2`.
    type Half: Nat;
    /// `Self % 2`.
    type Low: Bit;
    /// `2 * Self + Low`, with no leading zero.
    type Shifted<Low: Bit>: Nat;
    /// `Self + 1`.
    type Next: Nat;
    /// `Self - 1`, or 0 for 0.
    type Previous: Nat;
    /// `Self + N`.
    type Plus<N: Nat>: Nat;
    /// `N - Self`, where `N >= Self`.
    type TakenFrom<N: Nat>: Nat;
    /// `Self * N`.
    type Scale<N: Nat>: Nat;
    /// `2 ^ Self`.
    type PowerOfTwo: Nat;
    /// `Self == N`.
    type Equals<N: Nat>: Bit;
    /// `Self < N`, or `Tie` where they are equal.
    type Below<N: Nat, Tie: Bit>: Bit;
    /// `N / Self`. A divisor of 0 gives a quotient of 0 and leaves `N`.
    type Divides<N: Nat>: Division;
    /// `N / (2 * Self + 1)`.
    type OddDivides<N: Nat>: Division;
    /// `Self / N`, a bit at a time.
    type LongDivision<N: Nat>: Division;
}

/// A quotient and a remainder.
pub trait Division {
    /// The quotient, rounded down.
    type Quotient: Nat;
    /// What is left.
    type Remainder: Nat;
}

impl<Q: Nat, R: Nat> Division for (Q, R) {
    type Quotient = Q;
    type Remainder = R;
}

/// `A == 0`.
pub type IsZero<A> = <A as Nat>::IsZero;
/// `A == 1`.
pub type IsOne<A> = Equal<U1, A>;
/// `A == B`.
pub type Equal<A, B> = <A as Nat>::Equals<B>;
/// `A < B`.
pub type Less<A, B> = <A as Nat>::Below<B, False>;
/// `A <= B`.
pub type AtMost<A, B> = <A as Nat>::Below<B, True>;
/// The smaller of `A` and `B`.
pub type Min<A, B> = IfNat<Less<A, B>, A, B>;
/// The larger of `A` and `B`.
pub type Max<A, B> = IfNat<Less<A, B>, B, A>;
/// `A + B`.
pub type Plus<A, B> = <A as Nat>::Plus<B>;
/// `A - B`, where `A >= B`.
pub type Minus<A, B> = <B as Nat>::TakenFrom<A>;
/// `A * B`.
pub type Scale<A, B> = <A as Nat>::Scale<B>;
/// `A / B`, rounded down.
pub type Quotient<A, B> = <<B as Nat>::Divides<A> as Division>::Quotient;
/// `A % B`.
pub type Remainder<A, B> = <<B as Nat>::Divides<A> as Division>::Remainder;
/// `A / B`, rounded up.
pub type QuotientUp<A, B> = IfNat<IsMultiple<A, B>, Quotient<A, B>, <Quotient<A, B> as Nat>::Next>;
/// `A % B == 0`.
pub type IsMultiple<A, B> = IsZero<Remainder<A, B>>;

type Shifted<N, Low> = <N as Nat>::Shifted<Low>;
type Half<N> = <N as Nat>::Half;
type Low<N> = <N as Nat>::Low;

impl Nat for UTerm {
    type IsZero = True;
    type Half = U0;
    type Low = B0;
    type Shifted<Low: Bit> = IfNat<Low, U1, U0>;
    type Next = U1;
    type Previous = U0;
    type Plus<N: Nat> = N;
    type TakenFrom<N: Nat> = N;
    type Scale<N: Nat> = U0;
    type PowerOfTwo = U1;
    type Equals<N: Nat> = N::IsZero;
    type Below<N: Nat, Tie: Bit> = Or<Tie, Not<N::IsZero>>;
    type Divides<N: Nat> = (U0, N);
    type OddDivides<N: Nat> = (N, U0);
    type LongDivision<N: Nat> = (U0, U0);
}

impl<H: Nat> Nat for UInt<H, B0> {
    type IsZero = False;
    type Half = H;
    type Low = B0;
    type Shifted<Low: Bit> = IfNat<Low, UInt<Self, B1>, UInt<Self, B0>>;
    type Next = UInt<H, B1>;
    type Previous = UInt<H::Previous, B1>;
    type Plus<N: Nat> = Shifted<H::Plus<N::Half>, N::Low>;
    type TakenFrom<N: Nat> = Shifted<H::TakenFrom<N::Half>, N::Low>;
    type Scale<N: Nat> = Shifted<H::Scale<N>, B0>;
    type PowerOfTwo = Scale<H::PowerOfTwo, H::PowerOfTwo>;
    type Equals<N: Nat> = And<Not<N::Low>, H::Equals<N::Half>>;
    type Below<N: Nat, Tie: Bit> = H::Below<N::Half, Or<N::Low, Tie>>;
    // Most divisors are powers of two, and this step alone disposes of them.
    type Divides<N: Nat> = (Quotient<N::Half, H>, Shifted<Remainder<N::Half, H>, N::Low>);
    type OddDivides<N: Nat> = N::LongDivision<UInt<Self, B1>>;
    type LongDivision<N: Nat> = BringDown<H::LongDivision<N>, B0, N>;
}

impl<H: Nat> Nat for UInt<H, B1> {
    type IsZero = False;
    type Half = H;
    type Low = B1;
    type Shifted<Low: Bit> = IfNat<Low, UInt<Self, B1>, UInt<Self, B0>>;
    type Next = UInt<H::Next, B0>;
    type Previous = Shifted<H, B0>;
    type Plus<N: Nat> = Shifted<H::Plus<Half<N::Next>>, Low<N::Next>>;
    type TakenFrom<N: Nat> = Shifted<H::TakenFrom<Half<N::Previous>>, Low<N::Previous>>;
    type Scale<N: Nat> = Plus<Shifted<H::Scale<N>, B0>, N>;
    type PowerOfTwo = Shifted<Scale<H::PowerOfTwo, H::PowerOfTwo>, B0>;
    type Equals<N: Nat> = And<N::Low, H::Equals<N::Half>>;
    type Below<N: Nat, Tie: Bit> = H::Below<N::Half, And<N::Low, Tie>>;
    type Divides<N: Nat> = H::OddDivides<N>;
    type OddDivides<N: Nat> = N::LongDivision<UInt<Self, B1>>;
    type LongDivision<N: Nat> = BringDown<H::LongDivision<N>, B1, N>;
}

/// One step of long division: the next bit joins the remainder, and the divisor is taken out if it fits.
type BringDown<SoFar, Next, Divisor> =
    Reduce<<SoFar as Division>::Quotient, Shifted<<SoFar as Division>::Remainder, Next>, Divisor>;

type Reduce<Q, R, Divisor> =
    (Shifted<Q, AtMost<Divisor, R>>, Minus<R, IfNat<AtMost<Divisor, R>, Divisor, U0>>);
