//! The layout type: construction, measures, evaluation and printing.

use super::meta::{
    AsTree, CheckLayout, Child, Holds, Paired, Path, Rank, Root, Size, Step, Then, Tile, Tree, TreeOf,
    VerdictOf, known,
};
use super::tuple::Kind;
use super::{Error, Inputs, IntTuple, LeafOf, Locate, Read, Static, Tiler};
use crate::Leaf;
use core::fmt;
use typenum::{U0, U1, Unsigned};

/// A function from coordinates to offsets, written `shape:stride`, whose nesting is part of its type.
///
/// `Shape` and `Stride` are nested tuples of integers, each of them static or known only at run time. A static
/// layout takes no space, and a mistake in its algebra does not compile. [`layout!`](crate::layout) writes both
/// values and types.
///
/// ```
/// use cute_rs::typenum::{U1, U4, U8};
/// use cute_rs::{Layout, layout};
///
/// let rows: Layout<(U4, U8), (U8, U1)> = layout!((4,8):(8,1));
/// assert_eq!(rows.at((2, 3)), 19);
/// assert_eq!(size_of_val(&rows), 0);
///
/// let pitch = 10;
/// let padded: Layout<(U4, U8), (i64, U1)> = layout!((4,8):(pitch,1));
/// assert_eq!(padded.at((2, 3)), 23);
/// ```
///
/// # What the operations return
///
/// | The arguments hold | The result is |
/// |---|---|
/// | static integers only | a `Layout`, or a compile error |
/// | run-time integers, and the operation only regroups modes | a `Layout` |
/// | run-time integers | `Result<Layout, typed::Error>`, static wherever it can be |
/// | run-time integers that decide the result's nesting | `Result<value::Layout, value::Error>` |
pub struct Layout<Shape: IntTuple, Stride: IntTuple> {
    shape: Shape::Stored,
    stride: Stride::Stored,
}

/// The tiling of `T`, when it lies at the place `P` among the inputs.
pub(super) type TilingAt<T, P> = <T as Tiler>::Tiling<P>;
/// The layout or shape `T` as the algebra sees it.
pub type Lifted<T> = AsTree<TilingAt<T, Root>>;
/// The tiler `T` as the algebra sees it.
pub type LiftedTiler<T> = TilingAt<T, Root>;

type PairedAt<S, D, P> = Paired<AsTree<TilingAt<S, Child<P, 0>>>, AsTree<TilingAt<D, Child<P, 1>>>>;

/// A shape that nests as the stride `D` does, and whose static extents are positive.
pub trait Congruent<D: IntTuple>: IntTuple {}

impl<S: IntTuple, D: IntTuple> Congruent<D> for S where
    VerdictOf<Then<PairedAt<S, D, Root>, CheckLayout>>: Holds
{
}

/// A [`Layout`] with no run-time integer.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a static layout: it must be known at compile time")]
pub trait StaticLayout: Tiler {}

impl<S: Static, D: Static> StaticLayout for Layout<S, D> {}

impl Layout<U1, U0> {
    /// The layout `1:0`, which has one element.
    pub const UNIT: Self = Self::STATIC;
}

impl<S: Static, D: Static> Layout<S, D> {
    /// The only value of this type. It shadows [`Default::default`], whose failure would not name the broken rule.
    pub const fn default() -> Self
    where
        S: Congruent<D>,
    {
        Self::STATIC
    }

    /// The same, unchecked.
    pub(super) const STATIC: Self = Self { shape: S::STORED, stride: D::STORED };
}

impl<S: Static + Congruent<D>, D: Static> Default for Layout<S, D> {
    fn default() -> Self {
        Self::STATIC
    }
}

impl<S: IntTuple, D: IntTuple> Layout<S, D> {
    /// The number of top-level modes.
    pub const RANK: usize = <Rank<Lifted<Self>> as Unsigned>::USIZE;

    /// The extents.
    ///
    /// ```
    /// # use cute_rs::{layout, shape};
    /// assert_eq!(layout!((4,8):(8,1)).shape(), shape!((4,8)));
    /// ```
    #[inline]
    pub fn shape(self) -> S {
        S::restore(self.shape)
    }

    /// The strides.
    ///
    /// ```
    /// # use cute_rs::layout;
    /// let pitch = 10;
    /// assert_eq!(layout!((4,8):(pitch,1)).stride().0, 10);
    /// ```
    #[inline]
    pub fn stride(self) -> D {
        D::restore(self.stride)
    }

    /// The number of top-level modes.
    ///
    /// ```
    /// # use cute_rs::layout;
    /// assert_eq!(layout!((4,(2,3)):(1,(4,8))).rank(), 2);
    /// ```
    pub const fn rank(self) -> usize {
        Self::RANK
    }

    #[inline]
    pub(super) fn unchecked(shape: S, stride: D) -> Self {
        Self { shape: shape.store(), stride: stride.store() }
    }
}

impl<S: IntTuple, D: IntTuple> Layout<S, D>
where
    Self: Inputs,
{
    /// The layout `shape:stride`. [`layout!`](crate::layout) calls this if there are run-time integers.
    ///
    /// # Panics
    ///
    /// Where [`try_new`](Self::try_new) fails.
    ///
    /// ```
    /// # use cute_rs::{Layout, shape};
    /// assert_eq!(Layout::new((3, shape!(8)), (shape!(1), 4)).to_string(), "(3,8):(1,4)");
    /// ```
    #[track_caller]
    pub fn new(shape: S, stride: D) -> Self
    where
        S: Congruent<D>,
    {
        or_panic(Self::try_new(shape, stride))
    }

    /// The layout `shape:stride`, if no extent is negative and its size and offsets fit 64 bits.
    ///
    /// ```
    /// # use cute_rs::{Layout, typed::Error};
    /// assert_eq!(Layout::try_new((1 << 40, 1 << 40), (1, 1)), Err(Error::Overflow));
    /// ```
    pub fn try_new(shape: S, stride: D) -> Result<Self, Error>
    where
        S: Congruent<D>,
    {
        Self::unchecked(shape, stride).checked()
    }

    pub(super) fn checked(self) -> Result<Self, Error> {
        let mut extremes = Ok(Extremes { size: 1, span: 1 });
        self.for_each_mode(|extent, stride| {
            extremes = extremes.and_then(|so_far| so_far.with(extent.as_const(), stride.as_const()));
        });
        extremes.map(|_| self)
    }

    /// The number of coordinates.
    ///
    /// ```
    /// # use cute_rs::layout;
    /// assert_eq!(layout!((4,(2,3)):(1,(4,8))).size(), 24);
    /// ```
    #[inline]
    pub fn size(self) -> LeafOf<Self> {
        known::<Size<Lifted<Self>>, _>(&self)
    }

    /// The distance from the lowest offset to the highest, plus one. With a negative stride this is no bound on
    /// the offsets themselves. A stride in a register counts as positive.
    ///
    /// ```
    /// # use cute_rs::layout;
    /// assert_eq!(layout!((2,4):(1,-6)).cosize(), 20);
    /// ```
    pub fn cosize(self) -> LeafOf<Self> {
        let one = LeafOf::<Self>::from(1);
        if self.size().as_const() == Some(0) {
            return self.size();
        }
        let mut span = one;
        self.for_each_mode(|extent, stride| {
            span = span + (extent - one) * stride.as_const().map_or(stride, |step| step.abs().into());
        });
        span
    }

    /// Visits each extent with its stride, from the left.
    #[inline]
    pub(super) fn for_each_mode(self, mut visit: impl FnMut(LeafOf<Self>, LeafOf<Self>)) {
        Lifted::<Self>::walk(&self, &mut |step| {
            if let Step::Mode(extent, stride) = step {
                visit(extent, stride);
            }
        });
    }
}

impl<S: IntTuple, D: IntTuple> Layout<S, D> {
    /// The offset of the element at `coord`. If `coord` or the layout holds a kernel's registers, this emits the
    /// instructions that compute it.
    ///
    /// **Law:** the sum of each coordinate times its stride. An integer that stands for a nested mode counts
    /// through it from the left.
    ///
    /// # Panics
    ///
    /// If `coord` is known to lie outside the shape.
    ///
    /// ```
    /// # use cute_rs::layout;
    /// let tile = layout!((4,(2,3)):(2,(1,8)));
    /// assert_eq!([tile.at(13), tile.at((1, 3)), tile.at((1, (1, 1)))], [11; 3]);
    /// ```
    #[inline]
    #[track_caller]
    pub fn at<C: IntTuple>(self, coord: C) -> <Self as Locate<C>>::Offset
    where
        Self: Locate<C, Error = Error>,
    {
        or_panic(self.locate(coord))
    }

    /// As [`at`](Self::at), with an error for a coordinate outside the shape.
    ///
    /// ```
    /// # use cute_rs::{layout, typed::Error};
    /// assert_eq!(layout!((4,8):(8,1)).try_at((4, 0)), Err(Error::OutsideShape { index: 4, size: 4 }));
    /// ```
    #[inline]
    pub fn try_at<C: IntTuple>(self, coord: C) -> Result<<Self as Locate<C>>::Offset, Error>
    where
        Self: Locate<C, Error = Error>,
    {
        self.locate(coord)
    }

    /// The offset at `index` in any kind of integer, as the value form's `eval` gives it.
    ///
    /// **Law:** that of [`at`](Self::at), except that the last mode counts as unbounded.
    ///
    /// ```
    /// # use cute_rs::layout;
    /// assert_eq!(layout!((4,2):(2,100)).eval(9), Ok(202));
    /// ```
    pub fn eval<L: Leaf>(self, index: L) -> Result<L, Error>
    where
        Self: Read<L>,
    {
        // A mode is only known not to be the last once the next one arrives.
        let mut state = Ok((index, L::from(0)));
        let mut pending: Option<(L, L)> = None;
        Lifted::<Self>::walk(&self, &mut |step| {
            let Step::Mode(next_extent, next_stride) = step else { return };
            let Some((extent, stride)) = pending.replace((next_extent, next_stride)) else { return };
            state = state.and_then(|(rest, offset)| match (rest.as_const(), extent.as_const()) {
                (index, Some(0)) => Err(Error::OutsideShape { index: index.unwrap_or(0), size: 0 }),
                _ => Ok((rest / extent, offset + rest % extent * stride)),
            });
        });
        let ((rest, offset), (_, stride)) = (state?, pending.expect("a layout has a mode"));
        match (offset.as_const(), rest.as_const(), stride.as_const()) {
            (Some(offset), Some(rest), Some(stride)) => rest
                .checked_mul(stride)
                .and_then(|step| step.checked_add(offset))
                .map(L::from)
                .ok_or(Error::Overflow),
            _ => Ok(offset + rest * stride),
        }
    }
}

/// How large the size and the span of the modes so far can be.
#[derive(Clone, Copy)]
struct Extremes {
    size: i64,
    span: i64,
}

impl Extremes {
    /// Adds a mode. `None` stands for a register, whose range is the kernel builder's concern.
    fn with(self, extent: Option<i64>, stride: Option<i64>) -> Result<Self, Error> {
        let extent = match extent {
            Some(extent @ ..0) => return Err(Error::NegativeExtent { extent }),
            _ => extent.unwrap_or(1).max(1),
        };
        let span = || stride.unwrap_or(0).checked_abs()?.checked_mul(extent - 1)?.checked_add(self.span);
        self.size
            .checked_mul(extent)
            .zip(span())
            .map(|(size, span)| Self { size, span })
            .ok_or(Error::Overflow)
    }
}

#[inline]
#[track_caller]
pub(super) fn or_panic<T>(result: Result<T, impl fmt::Display>) -> T {
    #[cold]
    #[track_caller]
    fn fail(error: impl fmt::Display) -> ! {
        panic!("{error}")
    }
    match result {
        Ok(value) => value,
        Err(error) => fail(error),
    }
}

impl<S: IntTuple, D: IntTuple> Tiler for Layout<S, D> {
    type Tiling<P: Path> = Tile<TreeOf<PairedAt<S, D, P>>>;
    type Kind = <S::Kind as Kind>::With<D::Kind>;
}

impl<L, S: IntTuple + Read<L>, D: IntTuple + Read<L>> Read<L> for Layout<S, D> {
    #[inline(always)]
    fn read(&self, steps: u64) -> L {
        (self.shape(), self.stride()).read(steps)
    }
}

impl<S: IntTuple, D: IntTuple> Clone for Layout<S, D> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<S: IntTuple, D: IntTuple> Copy for Layout<S, D> {}

impl<S: IntTuple, D: IntTuple> PartialEq for Layout<S, D> {
    fn eq(&self, other: &Self) -> bool {
        self.shape == other.shape && self.stride == other.stride
    }
}

impl<S: IntTuple<Stored: Eq>, D: IntTuple<Stored: Eq>> Eq for Layout<S, D> {}

impl<S: IntTuple, D: IntTuple> fmt::Display for Layout<S, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.shape().write(f)?;
        f.write_str(":")?;
        self.stride().write(f)
    }
}

impl<S: IntTuple, D: IntTuple> fmt::Debug for Layout<S, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
