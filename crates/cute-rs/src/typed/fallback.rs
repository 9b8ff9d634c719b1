//! The operations on value layouts, for results whose structure a run-time integer decides, and for host tensors.

use super::apply::Deliver;
use super::meta::Undecided;
use super::tensor::{Mapping, TensorError};
use super::{Apply, LeafOf, Locate, Restrict, Tiler, op};
use crate::Leaf;
use crate::value::{Coord, Error, IntoCoord, Layout, Result, Tiler as ValueTiler, Tuple};
use core::ops::RangeInclusive;

impl<Op, T, A: Tiler + Into<Layout<LeafOf<(A, Arg)>>>, Arg: Tiler> Deliver<Op, T, A, Arg> for Undecided
where
    Layout<LeafOf<(A, Arg)>>: Apply<Op, Arg>,
{
    type Output = <Layout<LeafOf<(A, Arg)>> as Apply<Op, Arg>>::Output;

    fn deliver(layout: A, argument: Arg) -> Self::Output {
        layout.into().apply(argument)
    }
}

/// A tuple that may be left out, by writing `()`.
pub trait Optional<L> {
    fn given(self) -> Option<Tuple<L>>;
}

impl<L> Optional<L> for () {
    fn given(self) -> Option<Tuple<L>> {
        None
    }
}

impl<L, T: super::IntTuple + Into<Tuple<L>>> Optional<L> for T {
    fn given(self) -> Option<Tuple<L>> {
        Some(self.into())
    }
}

macro_rules! on_values {
    ($($name:ident<$($parameter:ident: [$($bound:tt)*]),*> |$layout:ident, $argument:tt: $arg:ty| $body:expr;)*) => {$(
        impl<L: Leaf, $($parameter: $($bound)*),*> Apply<op::$name, $arg> for Layout<L> {
            type Output = Result<Self>;

            fn apply(self, $argument: $arg) -> Result<Self> {
                let $layout = self;
                $body
            }
        }
    )*};
}

on_values! {
    Coalesce<P: [Optional<L>]> |a, profile: P| profile.given().map_or_else(|| Ok(a.coalesce()), |by| a.coalesce_by(&by));
    Filter<P: [Optional<L>]> |a, profile: P| profile.given().map_or_else(|| Ok(a.filter()), |by| a.filter_by(&by));
    Composition<T: [Into<ValueTiler<L>>]> |a, tiler: T| a.composition(tiler);
    WithShape<S: [Into<Tuple<L>>]> |a, shape: S| a.with_shape(shape);
    Complement<S: [Into<Tuple<L>>]> |a, target: S| a.complement(target);
    RightInverse<> |a, (): ()| a.right_inverse();
    LeftInverse<> |a, (): ()| a.left_inverse();
    MaxCommonLayout<B: [Into<Self>]> |a, other: B| Ok(a.max_common_layout(&other.into())?.lift());
    LogicalDivide<T: [Into<ValueTiler<L>>]> |a, tiler: T| a.logical_divide(tiler);
    ZippedDivide<T: [Into<ValueTiler<L>>]> |a, tiler: T| a.zipped_divide(tiler);
    TiledDivide<T: [Into<ValueTiler<L>>]> |a, tiler: T| a.tiled_divide(tiler);
    FlatDivide<T: [Into<ValueTiler<L>>]> |a, tiler: T| a.flat_divide(tiler);
    LogicalProduct<T: [Into<ValueTiler<L>>]> |a, tiler: T| a.logical_product(tiler);
    ZippedProduct<T: [Into<ValueTiler<L>>]> |a, tiler: T| a.zipped_product(tiler);
    TiledProduct<T: [Into<ValueTiler<L>>]> |a, tiler: T| a.tiled_product(tiler);
    FlatProduct<T: [Into<ValueTiler<L>>]> |a, tiler: T| a.flat_product(tiler);
    BlockedProduct<B: [Into<Self>]> |a, copies: B| a.blocked_product(&copies.into());
    RakedProduct<B: [Into<Self>]> |a, copies: B| a.raked_product(&copies.into());
    TileToShape<S: [Into<Tuple<L>>], O: [Optional<i64>]> |a, (shape, order): (S, O)| {
        a.tile_to_shape(shape, order.given().map(|order| order.leaves()).as_deref())
    };
    Upcast<N: [typenum::Unsigned]> |a, _: N| a.upcast(N::I64);
    Downcast<N: [typenum::Unsigned]> |a, _: N| a.downcast(N::I64);
    Deal<T: [Into<Layout>]> |a, threads: T| deal(&a, &threads.into());
}

/// `layout` as `(thread, (tiles…))`.
fn deal<L: Leaf>(layout: &Layout<L>, threads: &Layout) -> Result<Layout<L>> {
    if !threads.is_compact() {
        return Err(Error::Atom(format!("{threads} does not number its threads from 0 without gaps")));
    }
    let tiled = layout.zipped_divide(ValueTiler::extents(threads.extents()))?;
    tiled.composition((threads.right_inverse()?.lift(), ..))
}

/// The offset of `coord`, which unlike in [`Layout::eval`] may not run past the end of a mode.
fn offset_inside(layout: &Layout, coord: &Coord) -> Result<i64> {
    let element = Coord(coord.0.map(&mut |leaf| leaf.or(Some(0))));
    let offset = layout.eval(element)?;
    check_inside(&layout.shape(), &coord.0).map(|()| offset)
}

fn check_inside(shape: &Tuple, coord: &Tuple<Option<i64>>) -> Result<()> {
    match (coord, shape.size()?) {
        (&Tuple::Leaf(Some(index)), size) if !(0..size).contains(&index) => {
            Err(Error::Range(format!("index {index} is outside a mode of size {size}")))
        }
        (Tuple::Leaf(_), _) => Ok(()),
        (Tuple::Nest(coords), _) => {
            shape.modes().iter().zip(coords).try_for_each(|(mode, at)| check_inside(mode, at))
        }
    }
}

impl<C: IntoCoord<i64>> Locate<C> for Layout {
    type Offset = i64;
    type Error = Error;

    fn locate(&self, coord: C) -> Result<i64> {
        offset_inside(self, &coord.into_coord())
    }
}

macro_rules! restrictions {
    ($($how:ident: $restrict:ident),*) => {$(
        impl<C: IntoCoord<i64>> Restrict<op::$how, C> for Layout {
            type Kept = Self;
            type Offset = i64;
            type Error = Error;

            fn restrict(&self, coord: C) -> Result<(Self, i64)> {
                $restrict(self, coord.into_coord())
            }
        }
    )*};
}
restrictions!(Slice: slice, TileAt: tile_at, Share: share);

fn slice(layout: &Layout, coord: Coord) -> Result<(Layout, i64)> {
    let offset = offset_inside(layout, &coord)?;
    Ok((layout.slice_and_offset(coord)?.0, offset))
}

fn tile_at(tiled: &Layout, mut coord: Coord) -> Result<(Layout, i64)> {
    let rest = tiled.mode(1)?;
    if let Tuple::Nest(modes) = &mut coord.0 {
        modes.resize(rest.rank().max(modes.len()), Tuple::Leaf(None));
    }
    let (kept, offset) = slice(&Layout::from_modes([rest])?, (coord,).into_coord())?;
    Ok((Layout::from_modes(tiled.mode(0)?.modes().chain(kept.modes()))?, offset))
}

fn share(dealt: &Layout, thread: Coord) -> Result<(Layout, i64)> {
    Ok((Layout::from_modes(dealt.mode(1)?.modes())?, offset_inside(&dealt.mode(0)?, &thread)?))
}

impl super::Delivered for Layout {
    type Layout = Self;
    type With<T> = T;

    fn map_layout<T>(self, convert: impl FnOnce(Self) -> T) -> T {
        convert(self)
    }
}

impl Mapping for Layout {
    fn count(&self) -> i64 {
        self.size()
    }

    fn extent(&self, position: usize) -> Option<i64> {
        self.extents().get(position).copied()
    }

    fn offset_at(&self, index: i64) -> i64 {
        self.eval(index).expect("a tensor's layout yields offsets, and the index is within it")
    }

    fn offset_range(&self) -> Result<Option<RangeInclusive<i64>>, TensorError> {
        Self::offset_range(self).map_err(|_| TensorError::NotOffsets)
    }
}
