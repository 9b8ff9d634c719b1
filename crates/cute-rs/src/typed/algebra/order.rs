//! Layouts with no gaps, made from a shape alone.

use crate::typed::meta::*;
use crate::typed::{Apply, ColMajor, IntTuple, Layout, Ordered, RowMajor, op};
use core::marker::PhantomData;
use typenum::{U0, U1};

rules! {
    pub struct StaticOrder: "static order: the order of a layout's modes must be a flat tuple of static integers, none negative",
        "the order decides the result's type";
}

/// The layout of `shape` whose first extent varies fastest.
///
/// **Law:** `result(i) == i`. As in CuTe, a mode of extent 1 gets stride 0.
///
/// ```
/// # use cute_rs::{col_major, layout, shape};
/// let matrix: layout!((4,(2,3)):(1,(4,8))) = col_major(shape!((4,(2,3))));
/// ```
pub fn col_major<S: IntTuple>(shape: S) -> ColMajor<S>
where
    Layout<U1, U0>: Apply<op::ColMajor, S>,
{
    Layout::UNIT.apply(shape)
}

/// The layout of `shape` whose last extent varies fastest.
///
/// **Law:** each stride is the product of the extents after it.
///
/// ```
/// # use cute_rs::{layout, row_major, shape};
/// let columns = 5;
/// let matrix: layout!((4,[i64]):([i64],1)) = row_major(shape!((4,columns)))?;
/// assert_eq!(matrix.at((2, 3)), 13);
/// # Ok::<(), cute_rs::typed::Error>(())
/// ```
pub fn row_major<S: IntTuple>(shape: S) -> RowMajor<S>
where
    Layout<U1, U0>: Apply<op::RowMajor, S>,
{
    Layout::UNIT.apply(shape)
}

/// The layout of `shape` in which the mode with the lowest number in `order` varies fastest.
///
/// **Law:** the result takes each offset below its size once. Modes with the same number keep their order.
///
/// ```
/// # use cute_rs::{layout, ordered, shape};
/// let tensor: layout!((2,3,4):(4,8,1)) = ordered(shape!((2,3,4)), shape!((1,2,0)));
/// ```
pub fn ordered<S: IntTuple, O: IntTuple>(shape: S, order: O) -> Ordered<S, O>
where
    Layout<U1, U0>: Apply<op::Ordered, (S, O)>,
{
    Layout::UNIT.apply((shape, order))
}

impl Operation for op::ColMajor {
    type Run<None: Tree, Shape: Tiling> = Done<Compact<Shape::Tree>>;
}

impl Operation for op::RowMajor {
    type Run<None: Tree, Shape: Tiling> = Done<<Shape::Tree as Tree>::RowMajor<U1>>;
}

impl Operation for op::Ordered {
    type Run<None: Tree, B: Tiling> = Applied<InOrder<Second<B::Tree>>, First<B::Tree>>;
}

/// Makes a shape compact, with its modes taken in `Order`. An empty order means from the left.
#[derive(Debug)]
pub struct InOrder<Order>(PhantomData<Order>);

impl<Order: Tree> Map for InOrder<Order> {
    type Apply<Shape: Tree> = Given<
        Require<Or<IsEmpty<Order::Modes>, Equal<Rank<Order>, Rank<Shape>>>, Ranks, Rank<Order>, Rank<Shape>>,
        Then<ZipModes<Shape, Order, Ranking>, Striding<Shape>>,
    >;
}

/// Gives `Shape` its strides, from the list that [`Ranking`] makes of its modes.
#[derive(Debug)]
pub struct Striding<Shape>(PhantomData<Shape>);

impl<Shape: Tree> Map for Striding<Shape> {
    type Apply<Ranked: Tree> = IfOutcome<
        Shape::IsLeaf,
        Done<Compact<Shape>>,
        Scanned<Shape::Modes, Placing<Nil, Ranked::Modes, Nil>>,
    >;
}

/// Sums up a mode as `size:number`, its number being its place in the order.
#[derive(Debug)]
pub struct Ranking;

impl Zip for Ranking {
    type Apply<M: Tree, Place: Tree> = Checked<
        Mode<M::Size, Place::Size>,
        Require<And<And<Place::IsLeaf, Place::HasStaticShape>, Not<IsNegative<Place::Size>>>, StaticOrder>,
    >;
}

/// The loop that gives each mode its strides. `Before` sums up the modes to its left, and `From` it and the others.
#[derive(Debug)]
pub struct Placing<Before, From, Placed>(PhantomData<(Before, From, Placed)>);

impl<Before: List, From: List, Placed: List> Scan for Placing<Before, From, Placed> {
    type Next<M: Tree> = Placing<
        Push<Before, From::Head>,
        From::Tail,
        Push<
            Placed,
            M::ColumnMajor<Times<Faster<Before, From::Head, True>, Faster<From::Tail, From::Head, False>>>,
        >,
    >;
    type Finish = Done<Placed>;
}

/// The joint size of those of `Others` that come before `M` in the order, a tie counting as `Tie`.
type Faster<Others, M, Tie> = Size<TreeOf<MapLeaves<Others, OnlyBelow<Abs<Stride<M>>, Tie>>>>;

/// Replaces by `1:0` each mode whose number is not below `Place`.
#[derive(Debug)]
pub struct OnlyBelow<Place, Tie>(PhantomData<(Place, Tie)>);

impl<Place: Nat, Tie: Bit> Map for OnlyBelow<Place, Tie> {
    type Apply<M: Tree> = Done<IfTree<<Abs<M::Stride> as Nat>::Below<Place, Tie>, M, Unit>>;
}
