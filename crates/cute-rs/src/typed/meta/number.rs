//! Extents and strides: static integers, and formulas over the run-time ones.

use super::formula::{Exactly, Formula, MultipleOf, Product, RoundedUp};
use super::{
    And, Bit, Equal, False, IfBit, IfNumber, IsMultiple, IsZero, Less, Nat, Not, Or, QuotientUp, Scale, True,
};
use crate::Leaf;
use crate::typed::{Error, Read};
use core::marker::PhantomData;
use typenum::{B0, B1, NInt, NonZero, U0, U2, UInt, UTerm};

/// A static integer, or a [`Runtime`] formula.
pub trait Number {
    /// Whether the value is known at compile time.
    type IsStatic: Bit;
    /// Whether the value is known to be negative.
    type IsNegative: Bit;
    /// Whether the value is known to be 1.
    type IsOne: Bit;
    /// The absolute value. A run-time number claims 2, so that it is never taken for 0 or 1.
    type Abs: Nat;
    /// `-Self`.
    type Negated: Number;
    /// `Self * N`.
    type Times<N: Number>: Number;
    /// `Self * N`, for a static `N`.
    type TimesNat<N: Nat>: Number;

    /// The value, given the arguments of the operation that is running.
    fn value<L: Leaf>(inputs: &impl Read<L>) -> Result<L, Error>;
}

/// Whether `N` is known at compile time.
pub type IsStatic<N> = <N as Number>::IsStatic;
/// Whether `N` is known to be negative.
pub type IsNegative<N> = <N as Number>::IsNegative;
/// The absolute value of a static `N`.
pub type Abs<N> = <N as Number>::Abs;
/// `A * B`.
pub type Times<A, B> = <A as Number>::Times<B>;
/// Whether `N` is known to be 0.
pub type KnownZero<N> = IsZero<Abs<N>>;
/// Whether `N` is known to be 1.
pub type KnownOne<N> = <N as Number>::IsOne;
/// Whether `A` is known to equal `B`.
pub type KnownEqual<A, B> = And<
    And<BothStatic<A, B>, Equal<Abs<A>, Abs<B>>>,
    IfBit<IsNegative<A>, IsNegative<B>, Not<IsNegative<B>>>,
>;
/// `A < B`, where both are static.
pub type KnownLess<A, B> = IfBit<
    IsNegative<A>,
    Or<Not<IsNegative<B>>, Less<Abs<B>, Abs<A>>>,
    And<Not<IsNegative<B>>, Less<Abs<A>, Abs<B>>>,
>;
/// Whether both are known at compile time.
pub type BothStatic<A, B> = And<IsStatic<A>, IsStatic<B>>;
/// Whether `A` divides `B`, or is left to be checked at run time.
pub type MayDivide<A, B> = Or<Not<BothStatic<A, B>>, IsMultiple<Abs<B>, Abs<A>>>;
/// `A / B` rounded up, where neither is negative.
pub type CeilDiv<A, B> = Divided<A, B, Runtime<RoundedUp<A, B>>>;
/// `A / B`, where `B` divides `A`. That is checked at run time if either is not static.
pub type ExactDiv<A, B> = Divided<A, B, Runtime<Exactly<A, B>>>;

/// The stride `A`. If it is a run-time number, it is checked then to be a multiple of `Vector`.
pub type Aligned<A, Vector> = IfNumber<Or<IsStatic<A>, KnownOne<Vector>>, A, Runtime<MultipleOf<A, Vector>>>;

type Divided<A, B, Formula> =
    IfNumber<BothStatic<A, B>, QuotientUp<Abs<A>, Abs<B>>, IfNumber<KnownOne<B>, A, Formula>>;

impl Number for UTerm {
    type IsStatic = True;
    type IsNegative = False;
    type IsOne = False;
    type Abs = U0;
    type Negated = U0;
    type Times<N: Number> = U0;
    type TimesNat<N: Nat> = U0;

    #[inline]
    fn value<L: Leaf>(_: &impl Read<L>) -> Result<L, Error> {
        Ok(L::from(0))
    }
}

macro_rules! positive {
    ($low:ty) => {
        impl<H: Nat> Number for UInt<H, $low> {
            type IsStatic = True;
            type IsNegative = False;
            type IsOne = And<$low, H::IsZero>;
            type Abs = Self;
            type Negated = NInt<Self>;
            type Times<N: Number> = N::TimesNat<Self>;
            type TimesNat<N: Nat> = Scale<N, Self>;

            #[inline]
            fn value<L: Leaf>(_: &impl Read<L>) -> Result<L, Error> {
                Ok(L::from(const { magnitude::<Self>() }))
            }
        }
    };
}
positive!(B0);
positive!(B1);

impl<A: Nat + NonZero> Number for NInt<A> {
    type IsStatic = True;
    type IsNegative = True;
    type IsOne = False;
    type Abs = A;
    type Negated = A;
    type Times<N: Number> = <N::TimesNat<A> as Number>::Negated;
    type TimesNat<N: Nat> = <Scale<N, A> as Number>::Negated;

    #[inline]
    fn value<L: Leaf>(_: &impl Read<L>) -> Result<L, Error> {
        Ok(L::from(const { -magnitude::<A>() }))
    }
}

/// typenum's own `I64` wraps silently.
const fn magnitude<N: Nat>() -> i64 {
    assert!(N::U64 <= i64::MAX as u64, "overflow: a static integer does not fit 64 bits");
    N::I64
}

/// A number that the formula `F` gives once the program runs.
#[derive(Debug)]
pub struct Runtime<F>(PhantomData<F>);

impl<F: Formula> Number for Runtime<F> {
    type IsStatic = False;
    type IsNegative = False;
    type IsOne = False;
    type Abs = U2;
    type Negated = Runtime<Product<Self, typenum::N1>>;
    type Times<N: Number> =
        IfNumber<KnownZero<N>, U0, IfNumber<KnownOne<N>, Self, Runtime<Product<Self, N>>>>;
    type TimesNat<N: Nat> = Self::Times<N>;

    #[inline]
    fn value<L: Leaf>(inputs: &impl Read<L>) -> Result<L, Error> {
        F::value(inputs)
    }
}
