//! Turns a broken rule into a compile error with its numbers in decimal.

use super::{Broken, Division, Lawful, Nat};
use core::marker::PhantomData;
use typenum::{B0, B1, U1000, UInt, UTerm};

#[doc(hidden)]
#[macro_export]
macro_rules! __rules {
    ($($rules:tt)*) => { $crate::typed::__private::rules! { $crate $($rules)* } };
}

/// The bound that makes a verdict count: [`Lawful`] satisfies it, and [`Broken`] fails with its rule's message.
#[diagnostic::on_unimplemented(message = "a run-time integer stands where the check needs a static one")]
pub trait Holds {}

impl Holds for Lawful {}

impl<Rule, A, B> Holds for Broken<Rule, A, B>
where
    A: Decimal<()>,
    B: Decimal<()>,
    Rule: Explain<A::Groups, B::Groups>,
{
}

/// Implemented by [`rules!`](super::rules) under a bound that never holds, and that carries the message.
#[doc(hidden)]
pub trait Explain<A, B> {}

/// Three decimal digits, both as one number and one by one.
#[doc(hidden)]
#[derive(Debug)]
pub struct Group<const ALL: u16, const HUNDREDS: u16, const TENS: u16, const ONES: u16>;

/// A number with more groups than a message has room for.
#[doc(hidden)]
#[derive(Debug)]
pub struct TooLong<Groups>(PhantomData<Groups>);

/// The digits of a number below 1000.
pub trait Digits {
    type Group;
}

cute_rs_macros::digit_table!();

/// The tuple of this number's groups of digits, followed by the groups in `Lower`.
pub trait Decimal<Lower> {
    type Groups;
}

impl<N: Nat, Lower> Decimal<Lower> for N
where
    Ones<N>: Digits,
    Lower: Prepend<LowGroup<N>>,
    Thousands<N>: Higher<Lower::Longer>,
{
    type Groups = <Thousands<N> as Higher<Lower::Longer>>::Groups;
}

type Thousands<N> = <<N as Nat>::LongDivision<U1000> as Division>::Quotient;
type Ones<N> = <<N as Nat>::LongDivision<U1000> as Division>::Remainder;
type LowGroup<N> = <Ones<N> as Digits>::Group;

/// As [`Decimal`], except that zero has no digits.
pub trait Higher<Lower> {
    type Groups;
}

impl<Lower> Higher<Lower> for UTerm {
    type Groups = Lower;
}

impl<H, Low, Lower> Higher<Lower> for UInt<H, Low>
where
    Self: Decimal<Lower>,
{
    type Groups = <Self as Decimal<Lower>>::Groups;
}

/// Puts the group `G` before these.
pub trait Prepend<G> {
    type Longer;
}

impl<G> Prepend<G> for () {
    type Longer = (G,);
}

impl<G, A> Prepend<G> for (A,) {
    type Longer = (G, A);
}

impl<G, A, B> Prepend<G> for (A, B) {
    type Longer = (G, A, B);
}

impl<G, A, B, C> Prepend<G> for (A, B, C) {
    type Longer = (G, A, B, C);
}

impl<G, A, B, C, D> Prepend<G> for (A, B, C, D) {
    type Longer = TooLong<(G, A, B, C, D)>;
}

impl<G, Groups> Prepend<G> for TooLong<Groups> {
    type Longer = TooLong<(G, Groups)>;
}
