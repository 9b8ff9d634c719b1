//! What a host tensor needs of its layout and of its data.

use super::TensorError;
use crate::typed::meta::{Size, Step, Tree, known};
use crate::typed::tuple::Kind;
use crate::typed::{AnySwizzle, IntTuple, Layout, Lifted, Read, SwizzleUnit, Swizzled, Tiler};
use core::fmt::Display;
use core::ops::RangeInclusive;
use typenum::Unsigned;

/// A layout of host integers: type-level, swizzled, or in the value form.
pub trait Mapping: Clone + Display {
    /// The number of coordinates.
    fn count(&self) -> i64;

    /// The size of the top-level mode at `position`, if there is one.
    fn extent(&self, position: usize) -> Option<i64>;

    /// The offset of the `index`-th coordinate, which must exist.
    fn offset_at(&self, index: i64) -> i64;

    /// The lowest and the highest offset, or `None` if there are no coordinates.
    fn offset_range(&self) -> Result<Option<RangeInclusive<i64>>, TensorError>;

    /// A range that holds [`offset_range`](Self::offset_range), and may be quicker to find.
    fn offset_bounds(&self) -> Result<Option<RangeInclusive<i64>>, TensorError> {
        self.offset_range()
    }
}

impl<S: IntTuple, D: IntTuple> Mapping for Layout<S, D>
where
    Self: Read<i64> + Tiler<Kind: Kind<Leaf = i64>>,
{
    #[inline]
    fn count(&self) -> i64 {
        known::<Size<Lifted<Self>>, _>(self)
    }

    fn extent(&self, position: usize) -> Option<i64> {
        // A top-level mode ends wherever the walk is back at depth 0.
        let (mut depth, mut current, mut size) = (0, 0, 1);
        Lifted::<Self>::walk_inside(self, &mut |step| {
            match step {
                Step::Open => depth += 1,
                Step::Close => depth -= 1,
                Step::Mode(extent, _) if current == position => size *= extent,
                Step::Mode(..) => {}
            }
            current += usize::from(depth == 0);
        });
        (position < current).then_some(size)
    }

    #[inline]
    fn offset_at(&self, index: i64) -> i64 {
        Lifted::<Self>::offset(index, self)
    }

    fn offset_range(&self) -> Result<Option<RangeInclusive<i64>>, TensorError> {
        let (mut lowest, mut highest) = (0, 0);
        Lifted::<Self>::walk(self, &mut |step| {
            if let Step::Mode(extent @ 1.., stride) = step {
                *if stride < 0 { &mut lowest } else { &mut highest } += (extent - 1) * stride;
            }
        });
        Ok((self.count() > 0).then_some(lowest..=highest))
    }
}

impl<Sw: AnySwizzle, L: Mapping, U: SwizzleUnit, O: IntTuple + Read<i64>> Mapping for Swizzled<Sw, L, U, O> {
    fn count(&self) -> i64 {
        self.layout().count()
    }

    fn extent(&self, position: usize) -> Option<i64> {
        self.layout().extent(position)
    }

    #[inline]
    fn offset_at(&self, index: i64) -> i64 {
        Self::permute(self.host_offset() + self.layout().offset_at(index))
    }

    /// A swizzle may move the last element further on, and only looking at each tells.
    fn offset_range(&self) -> Result<Option<RangeInclusive<i64>>, TensorError> {
        self.layout().offset_range()?;
        let offsets = || (0..self.count()).map(|index| self.offset_at(index));
        Ok(offsets().min().zip(offsets().max()).map(|(lowest, highest)| lowest..=highest))
    }

    fn offset_bounds(&self) -> Result<Option<RangeInclusive<i64>>, TensorError> {
        let touched = (1 << (Sw::Bits::U32 + Sw::Base::U32 + Sw::SHIFT.unsigned_abs())) - 1;
        let shifted = |end: &i64| end.saturating_add(self.host_offset());
        Ok(self
            .layout()
            .offset_bounds()?
            .map(|range| shifted(range.start()) & !touched..=shifted(range.end()) | touched))
    }
}

/// The memory under a tensor: a slice, an array or a `Vec`, or a reference to one.
pub trait Storage {
    /// The type of the elements.
    type Element;

    /// All the elements.
    fn elements(&self) -> &[Self::Element];
}

/// [`Storage`] that can be written.
pub trait StorageMut: Storage {
    /// All the elements.
    fn elements_mut(&mut self) -> &mut [Self::Element];
}

macro_rules! storage {
    ($([$($parameter:tt)*] $owner:ty),*) => {$(
        impl<T, $($parameter)*> Storage for $owner {
            type Element = T;

            #[inline]
            fn elements(&self) -> &[T] {
                self
            }
        }

        impl<T, $($parameter)*> StorageMut for $owner {
            #[inline]
            fn elements_mut(&mut self) -> &mut [T] {
                self
            }
        }
    )*};
}
storage!([] [T], [const N: usize] [T; N]);
#[cfg(feature = "std")]
storage!([] Vec<T>);

impl<Data: Storage + ?Sized> Storage for &Data {
    type Element = Data::Element;

    #[inline]
    fn elements(&self) -> &[Self::Element] {
        Data::elements(self)
    }
}

impl<Data: Storage + ?Sized> Storage for &mut Data {
    type Element = Data::Element;

    #[inline]
    fn elements(&self) -> &[Self::Element] {
        Data::elements(self)
    }
}

impl<Data: StorageMut + ?Sized> StorageMut for &mut Data {
    #[inline]
    fn elements_mut(&mut self) -> &mut [Self::Element] {
        Data::elements_mut(self)
    }
}
