//! The form in which the algebra sees its second argument, and the walk that applies an operation mode by mode.

use super::tree::known;
use super::{
    And, Applied, AtMost, Bit, Both, Concat, Cons, Done, Equal, Given, IfBit, IfList, IfOutcome, Joined,
    List, Map, Mode, Modes, Nil, Not, Number, Outcome, Rank, Require, Tree, Unit, rules,
};
use crate::Leaf;
use crate::typed::{Error, Read};
use core::marker::PhantomData;
use typenum::U1;

rules! {
    pub struct Ranks: "rank: an argument with {A} modes does not fit a layout or mode with {B}",
        "a tiler or profile may have no more modes than its layout, and a coordinate must have as many";
}

/// An integer in a tiler, a shape or a coordinate.
#[derive(Debug)]
pub struct Bare<N>(PhantomData<N>);
/// A whole layout in a tiler.
#[derive(Debug)]
pub struct Tile<T>(PhantomData<T>);
/// CuTe's `_`, which leaves a mode alone.
#[derive(Debug)]
pub struct Keep;

/// A [`Bare`] integer, a [`Tile`], [`Keep`], or a list of tilings.
pub trait Tiling {
    /// The same nesting as a tree, in which an integer `n` is the layout `n:1`.
    type Tree: Tree;
    /// The outcome of `F` on the parts of `A` that this tiling's leaves stand over.
    type Over<A: Tree, F: ByMode>: Outcome;

    /// The offset in `A` of this tiling as a coordinate, with `_` standing for 0.
    fn locate<A: Tree, L: Leaf>(inputs: &impl Read<L>) -> Result<L, Error>;
}

/// A list of tilings.
pub trait Tilings: Tiling {
    /// As [`Tiling::Over`], given the modes of the layout.
    type OverEach<As: List, F: ByMode>: Outcome;
}

/// What an operation does where each kind of leaf of a tiling meets a part `A` of a layout.
pub trait ByMode {
    /// The result under the layout `T`.
    type Tile<A: Tree, T: Tree>: Outcome;
    /// The result under the integer `N`.
    type Bare<A: Tree, N: Number>: Outcome;
    /// The result under `_`.
    type Keep<A: Tree>: Outcome;
    /// Whether the modes that a short tiling does not reach stay in the result.
    type KeepsSurplus: Bit;
    /// Whether the tiling is a coordinate. Its results are spliced together, and it may be short only if the surplus stays.
    type IsCoordinate: Bit;
}

/// The outcome of `F` on the tree `A` under the tiling `T`.
pub type Over<T, A, F> = <T as Tiling>::Over<A, F>;
/// The tiling `T` as a tree.
pub type AsTree<T> = <T as Tiling>::Tree;

impl<N: Number> Tiling for Bare<N> {
    type Tree = Mode<N, U1>;
    type Over<A: Tree, F: ByMode> = F::Bare<A, N>;

    #[inline]
    fn locate<A: Tree, L: Leaf>(inputs: &impl Read<L>) -> Result<L, Error> {
        let (index, size) = (N::value(inputs)?, known::<A::Size, L>(inputs));
        match (index.as_const(), size.as_const()) {
            // One unsigned comparison tests both ends.
            (Some(index), Some(size)) if index as u64 >= size as u64 => {
                Err(Error::OutsideShape { index, size })
            }
            _ => Ok(A::offset(index, inputs)),
        }
    }
}

impl<T: Tree> Tiling for Tile<T> {
    type Tree = T;
    type Over<A: Tree, F: ByMode> = F::Tile<A, T>;

    #[inline]
    fn locate<A: Tree, L: Leaf>(_: &impl Read<L>) -> Result<L, Error> {
        Ok(L::from(0))
    }
}

impl Tiling for Keep {
    type Tree = Unit;
    type Over<A: Tree, F: ByMode> = F::Keep<A>;

    #[inline]
    fn locate<A: Tree, L: Leaf>(_: &impl Read<L>) -> Result<L, Error> {
        Ok(L::from(0))
    }
}

impl Tiling for Nil {
    type Tree = Nil;
    type Over<A: Tree, F: ByMode> = F::Keep<A>;

    #[inline]
    fn locate<A: Tree, L: Leaf>(_: &impl Read<L>) -> Result<L, Error> {
        Ok(L::from(0))
    }
}

impl<H: Tiling, T: Tilings> Tiling for Cons<H, T> {
    type Tree = Cons<H::Tree, Modes<T::Tree>>;
    type Over<A: Tree, F: ByMode> = Given<
        RanksFit<Rank<Self::Tree>, Rank<A>, And<F::IsCoordinate, Not<F::KeepsSurplus>>>,
        <Self as Tilings>::OverEach<A::Modes, F>,
    >;

    #[inline]
    fn locate<A: Tree, L: Leaf>(inputs: &impl Read<L>) -> Result<L, Error> {
        Ok(H::locate::<<A::Modes as List>::Head, L>(inputs)?
            + T::locate::<<A::Modes as List>::Tail, L>(inputs)?)
    }
}

type RanksFit<Own, Layout, Exactly> =
    Require<IfBit<Exactly, Equal<Own, Layout>, AtMost<Own, Layout>>, Ranks, Own, Layout>;

impl Tilings for Nil {
    type OverEach<As: List, F: ByMode> = Done<IfList<F::KeepsSurplus, As, Nil>>;
}

impl<H: Tiling, T: Tilings> Tilings for Cons<H, T> {
    type OverEach<As: List, F: ByMode> = IfOutcome<
        F::IsCoordinate,
        Spliced<H::Over<As::Head, F>, T::OverEach<As::Tail, F>>,
        Joined<H::Over<As::Head, F>, T::OverEach<As::Tail, F>>,
    >;
}

/// The modes of two outcomes, in one list.
#[derive(Debug)]
pub struct Spliced<A, B>(PhantomData<(A, B)>);

impl<A: Outcome, B: Outcome> Outcome for Spliced<A, B> {
    type Tree = Concat<Modes<A::Tree>, Modes<B::Tree>>;
    type Verdict = Both<A::Verdict, B::Verdict>;
}

/// An operation of the algebra, as a function from types to an outcome.
pub trait Operation {
    /// The outcome for the layout `A` and the second argument `B`, which is [`Nil`] if there is none.
    type Run<A: Tree, B: Tiling>: Outcome;
}

/// The outcome of the operation `Op` on `A` and `B`.
pub type Run<Op, A, B> = Applied<With<Op, B>, A>;

/// The operation `Op` with its second argument `B`, as a function of the layout.
#[derive(Debug)]
pub struct With<Op, B>(PhantomData<(Op, B)>);

impl<Op: Operation, B: Tiling> Map for With<Op, B> {
    type Apply<A: Tree> = Op::Run<A, B>;
}
