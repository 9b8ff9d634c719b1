//! Picking, grouping and joining modes.

use super::composition::Composed;
use crate::typed::meta::*;
use crate::typed::{
    self, Append, Apply, Beside, Flatten, IntTuple, Layout, ModeAt, Prepend, Replace, Select, Static, Take,
    WithShape, op,
};
use core::marker::PhantomData;

rules! {
    pub struct ModeExists: "rank: there is no mode {A} in a layout of rank {B}", "modes count from 0";
    pub struct ModeCountsUp: "rank: there is no mode -{A}", "modes count from 0";
    pub struct ModeRange: "rank: the range of modes {A}..{B} is empty", "a range includes its start and not its end";
    pub struct ZipRanks: "rank: a mode of rank {A} cannot be zipped with one of rank {B}", "all the modes must have the same rank";
}

impl<S: IntTuple, D: IntTuple> Layout<S, D> {
    /// The top-level mode `I`.
    ///
    /// **Law:** `result(i)` is `self` at the coordinate with `i` in place `I`, and 0 elsewhere.
    ///
    /// ```
    /// # use cute_rs::{layout, typenum::U1};
    /// let columns: layout!((2,3):(4,8)) = layout!((4,(2,3)):(1,(4,8))).mode::<U1>();
    /// ```
    pub fn mode<I: Nat>(self) -> ModeAt<Self, I>
    where
        Self: Apply<op::ModeAt, I>,
    {
        self.apply(I::default())
    }

    /// The top-level modes at `positions`, nested as `positions` is.
    ///
    /// **Law:** each integer `i` of `positions` is replaced by mode `i`.
    ///
    /// ```
    /// # use cute_rs::{layout, shape};
    /// let transposed: layout!((8,4):(1,8)) = layout!((4,8):(8,1)).select(shape!((1,0)));
    /// ```
    pub fn select<P: Static>(self, positions: P) -> Select<Self, P>
    where
        Self: Apply<op::Select, P>,
    {
        self.apply(positions)
    }

    /// The top-level modes `Start..End`.
    ///
    /// **Law:** mode `i` of the result is mode `Start + i`.
    ///
    /// ```
    /// # use cute_rs::{layout, typenum::{U1, U3}};
    /// let inner: layout!((3,5):(2,6)) = layout!((2,3,5,7):(1,2,6,30)).take::<U1, U3>();
    /// ```
    pub fn take<Start: Nat, End: Nat>(self) -> Take<Self, Start, End>
    where
        Self: Apply<op::Take, (Start, End)>,
    {
        self.apply(Default::default())
    }

    /// Makes one mode of the top-level modes `Start..End`.
    ///
    /// **Law:** `result(i) == self(i)` for every index.
    ///
    /// ```
    /// # use cute_rs::{layout, typenum::{U1, U3}};
    /// let grouped: layout!((2,(3,5),7):(1,(2,6),30)) = layout!((2,3,5,7):(1,2,6,30)).group::<U1, U3>();
    /// ```
    pub fn group<Start: Nat, End: Nat>(self) -> typed::Group<Self, Start, End>
    where
        Self: Apply<op::Group, (Start, End)>,
    {
        self.apply(Default::default())
    }

    /// Removes all nesting.
    ///
    /// **Law:** `result(i) == self(i)` for every index.
    ///
    /// ```
    /// # use cute_rs::layout;
    /// let flat: layout!((4,2,3):(1,4,8)) = layout!((4,(2,3)):(1,(4,8))).flatten();
    /// ```
    pub fn flatten(self) -> Flatten<Self>
    where
        Self: Apply<op::Flatten, ()>,
    {
        self.apply(())
    }

    /// The same offsets in the same order, under another shape.
    ///
    /// **Law:** the composition with the column-major layout of `shape`, so `result(i) == self(i)`.
    ///
    /// ```
    /// # use cute_rs::{layout, shape};
    /// let matrix: layout!((4,6):(2,8)) = layout!(24:2).with_shape(shape!((4,6)));
    /// ```
    pub fn with_shape<T: IntTuple>(self, shape: T) -> WithShape<Self, T>
    where
        Self: Apply<op::WithShape, T>,
    {
        self.apply(shape)
    }

    /// The layout whose two modes are `self` and `other`: CuTe's `make_layout(self, other)`.
    ///
    /// **Law:** `result((i, j)) == self(i) + other(j)`.
    ///
    /// ```
    /// # use cute_rs::layout;
    /// let both: layout!(((2,3),4):((1,2),6)) = layout!((2,3):(1,2)).beside(layout!(4:6));
    /// ```
    pub fn beside<S2: IntTuple, D2: IntTuple>(self, other: Layout<S2, D2>) -> Beside<Self, Layout<S2, D2>>
    where
        Self: Apply<op::Beside, Layout<S2, D2>>,
    {
        self.apply(other)
    }

    /// Adds `mode` as the last top-level mode.
    ///
    /// **Law:** the same function of an index as [`self.beside(mode)`](Self::beside).
    ///
    /// ```
    /// # use cute_rs::layout;
    /// let staged: layout!((2,3,4):(1,2,6)) = layout!((2,3):(1,2)).append(layout!(4:6));
    /// ```
    pub fn append<S2: IntTuple, D2: IntTuple>(self, mode: Layout<S2, D2>) -> Append<Self, Layout<S2, D2>>
    where
        Self: Apply<op::Append, Layout<S2, D2>>,
    {
        self.apply(mode)
    }

    /// Adds `mode` as the first top-level mode.
    ///
    /// **Law:** the same function of an index as [`mode.beside(self)`](Self::beside).
    ///
    /// ```
    /// # use cute_rs::layout;
    /// let staged: layout!((4,2,3):(6,1,2)) = layout!((2,3):(1,2)).prepend(layout!(4:6));
    /// ```
    pub fn prepend<S2: IntTuple, D2: IntTuple>(self, mode: Layout<S2, D2>) -> Prepend<Self, Layout<S2, D2>>
    where
        Self: Apply<op::Prepend, Layout<S2, D2>>,
    {
        self.apply(mode)
    }

    /// Puts `mode` in the place of the top-level mode `position`.
    ///
    /// **Law:** that mode of the result is `mode`, and the others are unchanged.
    ///
    /// ```
    /// # use cute_rs::{layout, shape};
    /// let spread: layout!((2,3):(1,16)) = layout!((2,3):(1,2)).replace(shape!(1), layout!(3:16));
    /// ```
    pub fn replace<I: Nat, S2: IntTuple, D2: IntTuple>(
        self,
        position: I,
        mode: Layout<S2, D2>,
    ) -> Replace<Self, I, Layout<S2, D2>>
    where
        Self: Apply<op::Replace, (I, Layout<S2, D2>)>,
    {
        self.apply((position, mode))
    }

    /// Transposes the two outer levels. All the top-level modes must have the same rank.
    ///
    /// **Law:** the offset of `((a,x),(b,y))` is that of `((a,b),(x,y))` in `self`.
    ///
    /// ```
    /// # use cute_rs::layout;
    /// let zipped: layout!(((2,3),(4,5)):((1,8),(2,24))) = layout!(((2,4),(3,5)):((1,2),(8,24))).zip();
    /// ```
    pub fn zip<R>(self) -> R
    where
        Self: Apply<op::Zip, (), Output = R>,
    {
        self.apply(())
    }
}

impl Operation for op::ModeAt {
    type Run<A: Tree, I: Tiling> = MapLeaves<I::Tree, Picking<A>>;
}

impl Operation for op::Select {
    type Run<A: Tree, Positions: Tiling> = MapLeaves<Positions::Tree, Picking<A>>;
}

impl Operation for op::Take {
    type Run<A: Tree, Range: Tiling> = Checked<Within<A, Range>, IsRange<A, Range>>;
}

impl Operation for op::Group {
    type Run<A: Tree, Range: Tiling> = Checked<
        Concat<
            <A::Modes as List>::Take<Start<Range>>,
            Cons<Within<A, Range>, <A::Modes as List>::Skip<End<Range>>>,
        >,
        IsRange<A, Range>,
    >;
}

impl Operation for op::Flatten {
    type Run<A: Tree, None: Tiling> = Done<IfTree<A::IsLeaf, A, Leaves<A>>>;
}

impl Operation for op::WithShape {
    type Run<A: Tree, Shape: Tiling> = Given<IsShape<Shape::Tree>, Composed<A, Compact<Shape::Tree>>>;
}

impl Operation for op::Beside {
    type Run<A: Tree, B: Tiling> = Done<Pair<A, B::Tree>>;
}

impl Operation for op::Append {
    type Run<A: Tree, B: Tiling> = Done<Push<A::Modes, B::Tree>>;
}

impl Operation for op::Prepend {
    type Run<A: Tree, B: Tiling> = Done<Cons<B::Tree, A::Modes>>;
}

impl Operation for op::Replace {
    type Run<A: Tree, B: Tiling> = Checked<
        Concat<
            <A::Modes as List>::Take<Start<B>>,
            Cons<Second<B::Tree>, <A::Modes as List>::Skip<<Start<B> as Nat>::Next>>,
        >,
        Exists<A, Start<B>>,
    >;
}

impl Operation for op::Zip {
    type Run<A: Tree, None: Tiling> = IfOutcome<
        A::IsLeaf,
        Done<A>,
        Scanned<A::Modes, Transposing<Modes<TreeOf<ZipModes<First<A>, Nil, Emptying>>>, Lawful>>,
    >;
}

/// The loop that deals the modes of each row out to the `Columns`.
#[derive(Debug)]
pub struct Transposing<Columns, V>(PhantomData<(Columns, V)>);

impl<Columns: List, V: Verdict> Scan for Transposing<Columns, V> {
    type Next<Row: Tree> = Transposing<
        Modes<TreeOf<ZipModes<Columns, Row, Pushing>>>,
        Both<V, Require<Equal<Columns::Len, Rank<Row>>, ZipRanks, Columns::Len, Rank<Row>>>,
    >;
    type Finish = Checked<Columns, V>;
}

/// Starts a column.
#[derive(Debug)]
pub struct Emptying;

impl Zip for Emptying {
    type Apply<A: Tree, B: Tree> = Done<Nil>;
}

/// Adds a mode to a column.
#[derive(Debug)]
pub struct Pushing;

impl Zip for Pushing {
    type Apply<Column: Tree, M: Tree> = Done<Push<Column::Modes, M>>;
}

/// Replaces an integer by the mode of `A` in that place.
#[derive(Debug)]
pub struct Picking<A>(PhantomData<A>);

impl<A: Tree> Map for Picking<A> {
    type Apply<I: Tree> = Checked<
        At<A, Abs<I::Size>>,
        Both<Require<Not<IsNegative<I::Size>>, ModeCountsUp, Abs<I::Size>>, Exists<A, Abs<I::Size>>>,
    >;
}

type Exists<A, I> = Require<Less<I, Rank<A>>, ModeExists, I, Rank<A>>;

type Start<Range> = Abs<Size<First<AsTree<Range>>>>;
type End<Range> = Abs<Size<Second<AsTree<Range>>>>;
type Within<A, Range> = <<Modes<A> as List>::Take<End<Range>> as List>::Skip<Start<Range>>;
type IsRange<A, Range> = Both<
    Require<Less<Start<Range>, End<Range>>, ModeRange, Start<Range>, End<Range>>,
    Exists<A, <End<Range> as Nat>::Previous>,
>;
