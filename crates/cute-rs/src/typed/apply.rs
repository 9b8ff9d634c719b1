//! Running an operation: from Rust values to trees, and from the outcome back to a value or a compile error.

use super::layout::TilingAt;
use super::meta::{
    AsTree, Bit, Broken, CheckLayout, Child, Cons, False, Holds, Lawful, Mode, Nat, Nil, Number, Operation,
    Outcome, Root, Run, Runtime, Then, Tiling, Tree, True,
};
use super::tuple::{Kind, for_each_tuple, list};
use super::{Error, Inputs, IntTuple, Layout, LeafOf, Read, Static, Tiler};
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

// With the tree and the verdict as parameters, the compiler runs the operation once for this `impl`, and not at each
// mention of them.
impl<S: IntTuple, D: IntTuple, Op: Operation, Arg: Tiler, T, V> Apply<Op, Arg> for Layout<S, D>
where
    Then<Call<Op, Self, Arg>, CheckLayout>: Outcome<Tree = T, Verdict = V>,
    V: Deliver<Op, T, Self, Arg>,
{
    type Output = V::Output;

    #[inline]
    fn apply(self, argument: Arg) -> V::Output {
        V::deliver(self, argument)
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

type IsRuntime<In> = <<In as Tiler>::Kind as Kind>::IsRuntime;

impl<Op: Class, T, A: Tiler, Arg: Tiler> Deliver<Op, T, A, Arg> for Lawful
where
    (IsRuntime<(A, Arg)>, Op::Computes): Manner<T, (A, Arg)>,
{
    type Output = <(IsRuntime<(A, Arg)>, Op::Computes) as Manner<T, (A, Arg)>>::Output;

    #[inline]
    fn deliver(layout: A, argument: Arg) -> Self::Output {
        <(IsRuntime<(A, Arg)>, Op::Computes)>::hand_over(&(layout, argument))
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

/// How the lawful tree `T` becomes a layout. `Self` is a pair of truth values: whether the inputs `In` hold run-time
/// integers, and whether the operation computes with them.
pub trait Manner<T, In> {
    type Output;

    fn hand_over(inputs: &In) -> Self::Output;
}

impl<T: Lower<i64, Shape: Static, Stride: Static>, In, Computes> Manner<T, In> for (False, Computes) {
    type Output = Layout<T::Shape, T::Stride>;

    #[inline]
    fn hand_over(_: &In) -> Self::Output {
        Layout::STATIC
    }
}

impl<T: Lower<LeafOf<In>>, In: Inputs> Manner<T, In> for (True, False) {
    type Output = Layout<T::Shape, T::Stride>;

    #[inline]
    fn hand_over(inputs: &In) -> Self::Output {
        let (shape, stride) = T::lower(inputs).expect("nothing is computed");
        Layout::unchecked(shape, stride)
    }
}

impl<T: Lower<LeafOf<In>>, In: Inputs> Manner<T, In> for (True, True)
where
    Layout<T::Shape, T::Stride>: Inputs,
{
    type Output = Result<Layout<T::Shape, T::Stride>, Error>;

    fn hand_over(inputs: &In) -> Self::Output {
        let (shape, stride) = T::lower(inputs)?;
        Layout::unchecked(shape, stride).checked()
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
