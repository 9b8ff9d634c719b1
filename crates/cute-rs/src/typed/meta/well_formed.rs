//! What every layout must satisfy, and the pairing of a shape with its stride.

use super::{
    Abs, And, Applied, Both, Checked, Cosize, DecidedIf, Done, Equal, Given, IfOutcome, IsNegative,
    KnownZero, Less, Map, MapLeaves, Mode, Not, Outcome, Rank, Require, Size, Tree, TreeOf, Verdict,
    VerdictOf, Zip, ZipModes, rules,
};
use core::marker::PhantomData;
use typenum::{U2147483648, U9223372036854775808};

rules! {
    pub struct SameRank: "congruence: a shape with {A} modes is paired with a stride with {B}",
        "shape and stride must nest alike";
    pub struct StrideIsInteger: "congruence: an integer in the shape is paired with a tuple of {A} in the stride",
        "shape and stride must nest alike";
    pub struct StrideIsTuple: "congruence: a tuple of {A} in the shape is paired with an integer in the stride",
        "shape and stride must nest alike";
    pub struct NonZeroExtent: "positive extents: a static extent is 0", "only a run-time extent may be 0";
    pub struct NonNegativeExtent: "positive extents: an extent is -{A}", "only strides may be negative";
    pub struct FitsInteger: "overflow: the size or the offsets of a layout do not fit 64 bits", "split the layout";
}

/// The layout whose extents are those of the tree `Shape`, and whose strides are the extents of the tree `Strides`.
pub type Paired<Shape, Strides> = IfOutcome<
    <Shape as Tree>::IsLeaf,
    Checked<
        Mode<Size<Shape>, Size<Strides>>,
        Require<<Strides as Tree>::IsLeaf, StrideIsInteger, Rank<Strides>>,
    >,
    PairedModes<Shape, Strides>,
>;

/// [`Paired`], where the shape is a list.
#[derive(Debug)]
pub struct PairedModes<Shape, Strides>(PhantomData<(Shape, Strides)>);

impl<Shape: Tree, Strides: Tree> Outcome for PairedModes<Shape, Strides> {
    type Tree = TreeOf<ZipModes<Shape, Strides, PairEach>>;
    type Verdict = VerdictOf<
        Given<
            Both<
                Require<Not<Strides::IsLeaf>, StrideIsTuple, Rank<Shape>>,
                Require<Equal<Rank<Shape>, Rank<Strides>>, SameRank, Rank<Shape>, Rank<Strides>>,
            >,
            ZipModes<Shape, Strides, PairEach>,
        >,
    >;
}

/// [`Paired`] as a function.
#[derive(Debug)]
pub struct PairEach;

impl Zip for PairEach {
    type Apply<Shape: Tree, Strides: Tree> = Paired<Shape, Strides>;
}

/// The verdict on whether every static extent of `T` is positive.
pub type IsShape<T> = VerdictOf<MapLeaves<T, CheckExtent>>;

/// Checks one extent for [`IsShape`].
#[derive(Debug)]
pub struct CheckExtent;

impl Map for CheckExtent {
    type Apply<M: Tree> = Checked<
        M,
        Both<
            Require<Not<KnownZero<M::Size>>, NonZeroExtent>,
            Require<Not<IsNegative<M::Size>>, NonNegativeExtent, Abs<M::Size>>,
        >,
    >;
}

/// Checks that a tree may be a layout, as far as its static integers tell.
#[derive(Debug)]
pub struct CheckLayout;

impl Map for CheckLayout {
    // Small numbers cannot overflow, which spares most layouts the long multiplications of the exact check.
    type Apply<T: Tree> = Given<
        IsShape<T>,
        IfOutcome<And<IsSmall<T::Size>, HasSmallStrides<T>>, Done<T>, Applied<CheckOverflow, T>>,
    >;
}

type IsSmall<N> = Less<Abs<N>, U2147483648>;
type HasSmallStrides<T> = <VerdictOf<MapLeaves<T, CheckStride>> as Verdict>::IsLawful;

/// Checks that one stride is below 2^31.
#[derive(Debug)]
pub struct CheckStride;

impl Map for CheckStride {
    type Apply<M: Tree> = Checked<M, DecidedIf<IsSmall<M::Stride>>>;
}

/// Checks that a tree's size and offsets fit 64 bits.
#[derive(Debug)]
pub struct CheckOverflow;

impl Map for CheckOverflow {
    type Apply<T: Tree> = Checked<T, Require<And<Fits<Abs<T::Size>>, Fits<Cosize<T>>>, FitsInteger>>;
}

type Fits<N> = Less<N, U9223372036854775808>;
