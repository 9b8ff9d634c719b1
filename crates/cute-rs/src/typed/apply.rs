//! Running an operation: from Rust values to trees, and from the outcome back to a value or a compile error.

use super::layout::TilingAt;
use super::meta::{
    And, AsTree, Bit, Broken, CheckLayout, Child, Cons, False, Holds, Lawful, Mode, Nat, Nil, Number,
    Operation, Outcome, Root, Run, Runtime, Then, Tiling, Tree, TreeOf, True, VerdictOf,
};
use super::tuple::{Kind, for_each_tuple, list};
use super::{Error, Inputs, IntTuple, Layout, LeafOf, Read, Tiler};
use crate::Leaf;
use core::marker::PhantomData;
use typenum::{NInt, NonZero, U0, U1, UInt, UTerm};

/// A layout to which the operation `Op` applies, with `Arg` as its second argument.
///
/// Each method of the algebra is this trait with one of the [`op`](super::op)s. Generic code names it in a bound:
///
/// ```
/// use cute_rs::typed::{Apply, Coalesce, op};
///
/// fn simplified<L: Apply<op::Coalesce, ()>>(layout: L) -> Coalesce<L> {
///     layout.apply(())
/// }
///
/// assert_eq!(simplified(cute_rs::layout!((2,3):(1,2))).to_string(), "6:1");
/// ```
pub trait Apply<Op, Arg> {
    /// The result: see [what the operations return](Layout#what-the-operations-return).
    type Output;

    /// Runs the operation.
    fn apply(self, argument: Arg) -> Self::Output;
}

/// How an operation treats run-time integers.
pub trait Class {
    /// Whether it makes new extents or strides, or a larger size. If so, it can fail when there are run-time integers.
    type Computes: Bit;
}

/// The outcome of `Op` when its inputs are the pair `(A, Arg)`.
pub(super) type Call<Op, A, Arg> =
    Run<Op, AsTree<TilingAt<A, Child<Root, 0>>>, TilingAt<Arg, Child<Root, 1>>>;
type Ruling<Op, A, Arg> = VerdictOf<Then<Call<Op, A, Arg>, CheckLayout>>;

impl<S: IntTuple, D: IntTuple, Op: Operation, Arg: Tiler> Apply<Op, Arg> for Layout<S, D>
where
    Ruling<Op, Self, Arg>: Deliver<Op, TreeOf<Call<Op, Self, Arg>>, Self, Arg>,
{
    type Output = <Ruling<Op, Self, Arg> as Deliver<Op, TreeOf<Call<Op, Self, Arg>>, Self, Arg>>::Output;

    #[inline]
    fn apply(self, argument: Arg) -> Self::Output {
        Ruling::<Op, Self, Arg>::deliver(self, argument)
    }
}

/// What a verdict makes of the tree `T` that `Op` computed from `A` and `Arg`.
#[diagnostic::on_unimplemented(
    message = "not constant: a run-time integer decides the structure of this result",
    note = "only the value form can hold such a result, and it needs the `std` feature"
)]
pub trait Deliver<Op, T, A, Arg> {
    type Output;

    fn deliver(layout: A, argument: Arg) -> Self::Output;
}

type MayFail<Op, In> = And<<Op as Class>::Computes, <<In as Tiler>::Kind as Kind>::IsRuntime>;

impl<Op: Class, T, A, Arg> Deliver<Op, T, A, Arg> for Lawful
where
    (A, Arg): Inputs,
    T: Lower<LeafOf<(A, Arg)>>,
    MayFail<Op, (A, Arg)>: Manner<Layout<T::Shape, T::Stride>>,
{
    type Output = <MayFail<Op, (A, Arg)> as Manner<Layout<T::Shape, T::Stride>>>::Output;

    #[inline]
    fn deliver(layout: A, argument: Arg) -> Self::Output {
        let parts = T::lower(&(layout, argument));
        MayFail::<Op, (A, Arg)>::finish(parts.map(|(shape, stride)| Layout::unchecked(shape, stride)))
    }
}

impl<Op, T, A, Arg, Rule, X, Y> Deliver<Op, T, A, Arg> for Broken<Rule, X, Y>
where
    Self: Holds,
{
    // A layout, so that the calls that follow a refused one add few errors of their own.
    type Output = Layout<U1, U0>;

    fn deliver(_: A, _: Arg) -> Self::Output {
        unreachable!("a broken rule never holds")
    }
}

/// Hands over the layout `L`: checked and in a `Result` for [`True`], and as it is for [`False`].
pub trait Manner<L> {
    type Output;

    fn finish(layout: Result<L, Error>) -> Self::Output;
}

impl<L> Manner<L> for False {
    type Output = L;

    #[inline]
    fn finish(layout: Result<L, Error>) -> L {
        layout.expect("nothing was computed at run time")
    }
}

impl<S: IntTuple, D: IntTuple> Manner<Layout<S, D>> for True
where
    Layout<S, D>: Inputs,
{
    type Output = Result<Layout<S, D>, Error>;

    fn finish(layout: Self::Output) -> Self::Output {
        layout?.checked()
    }
}

/// A tree that can be written as a shape and a stride, whose run-time integers are of type `L`.
#[diagnostic::on_unimplemented(message = "rank: a tuple in this result would have no modes, or more than 12")]
pub trait Lower<L> {
    type Shape: IntTuple;
    type Stride: IntTuple;

    fn lower(inputs: &impl Read<L>) -> Result<(Self::Shape, Self::Stride), Error>;
}

impl<L, E: LowerNumber<L>, S: LowerNumber<L>> Lower<L> for Mode<E, S> {
    type Shape = E::Integer;
    type Stride = S::Integer;

    #[inline]
    fn lower(inputs: &impl Read<L>) -> Result<(E::Integer, S::Integer), Error> {
        Ok((E::lower(inputs)?, S::lower(inputs)?))
    }
}

macro_rules! lower_list {
    ($($name:ident $field:tt)*) => {
        impl<L, $($name: Lower<L>),*> Lower<L> for list!($($name),*) {
            type Shape = ($($name::Shape,)*);
            type Stride = ($($name::Stride,)*);

            #[inline]
            fn lower(inputs: &impl Read<L>) -> Result<(Self::Shape, Self::Stride), Error> {
                let modes = ($($name::lower(inputs)?,)*);
                Ok((($(modes.$field.0,)*), ($(modes.$field.1,)*)))
            }
        }
    };
}
for_each_tuple!(lower_list);

/// A number as it stands in a shape or a stride: as itself if static, and otherwise as an `L`.
pub trait LowerNumber<L> {
    type Integer: IntTuple;

    fn lower(inputs: &impl Read<L>) -> Result<Self::Integer, Error>;
}

macro_rules! lower_static {
    ($([$($parameter:tt)*] $integer:ty;)*) => {$(
        impl<L, $($parameter)*> LowerNumber<L> for $integer {
            type Integer = Self;

            #[inline]
            fn lower(_: &impl Read<L>) -> Result<Self, Error> {
                Ok(Self::default())
            }
        }
    )*};
}

lower_static! {
    [] UTerm;
    [H: Nat, B: Bit] UInt<H, B>;
    [A: Nat + NonZero] NInt<A>;
}

impl<L: Leaf + IntTuple, F> LowerNumber<L> for Runtime<F>
where
    Self: Number,
{
    type Integer = L;

    #[inline]
    fn lower(inputs: &impl Read<L>) -> Result<L, Error> {
        Self::value(inputs)
    }
}

/// The operation that ignores its arguments and gives the outcome `O`.
#[derive(Debug)]
pub struct Constant<O>(PhantomData<O>);

impl<O: Outcome> Operation for Constant<O> {
    type Run<A: Tree, B: Tiling> = O;
}

impl<O> Class for Constant<O> {
    type Computes = False;
}

/// The static layout that the outcome `O` stands for.
pub(super) type Computed<O> = <Layout<U1, U0> as Apply<Constant<O>, ()>>::Output;
