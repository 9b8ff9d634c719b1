//! Host tensors: a layout over a slice, with every access checked.

mod algorithms;
mod mapping;
mod tiling;

pub use algorithms::{copy, copy_if, gemm};
pub use mapping::{Mapping, Storage, StorageMut};

use super::layout::or_panic;
use super::{IntTuple, Locate};
use core::fmt;
use core::ops::{Index, IndexMut, RangeInclusive};

/// Why a tensor cannot be made, or an operation on tensors cannot run. Nothing has been written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TensorError {
    /// Some element lies outside the buffer.
    #[error("out of bounds: offsets {lowest} to {highest} do not lie in a buffer of {len} elements")]
    OutsideBuffer {
        /// The lowest offset, counted from the start of the buffer.
        lowest: i64,
        /// The highest.
        highest: i64,
        /// The length of the buffer.
        len: usize,
    },
    /// Two tensors disagree on an extent that they share.
    #[error("size: {what} is {left} in one tensor and {right} in another")]
    SizeMismatch {
        /// Which extent, such as `K`.
        what: &'static str,
        /// Its value in the one tensor.
        left: i64,
        /// Its value in the other.
        right: i64,
    },
    /// An operand of [`gemm`] does not have two modes.
    #[error("rank: {operand} is not a matrix, which has two modes")]
    NotAMatrix {
        /// `A`, `B` or `C`.
        operand: char,
    },
    /// A value layout has basis strides.
    #[error("basis: the layout yields coordinates, not offsets")]
    NotOffsets,
}

/// The elements of `Data`, arranged by the layout `L`.
///
/// `Data` is a slice, an array or a `Vec`, or a reference to one. `L` is a type-level, swizzled or value layout.
/// Slicing and tiling consume a tensor and give another over the same data. A tensor over `&[T]` with a type-level
/// layout is `Copy`; borrow any other with [`view`](Self::view) or [`view_mut`](Self::view_mut) to keep it.
///
/// ```
/// use cute_rs::{Tensor, layout, shape};
///
/// let mut data = [0; 24];
/// let mut matrix = Tensor::new(&mut data, layout!((4,6):(6,1)))?;
/// matrix.view_mut().local_tile(shape!((2,3)), (1, 0)).fill(7);
/// assert_eq!([matrix[(2, 2)], matrix[(2, 3)]], [7, 0]);
/// # Ok::<(), cute_rs::tensor::TensorError>(())
/// ```
///
/// A tile of an uneven divide overhangs its tensor. What lies outside the buffer is never touched, but an
/// overhanging coordinate may well name some other element of it. Mask such coordinates, as with [`copy_if`].
#[derive(Clone, Copy)]
pub struct Tensor<Data, L> {
    data: Data,
    origin: i64,
    layout: L,
}

impl<L> Tensor<(), L> {
    /// A tensor with no data. Tile and partition it as another is, and [`offset_of`](Self::offset_of) tells where
    /// each element came from. With strides `(1,0)` that is its row, and with `(0,1)` its column.
    ///
    /// ```
    /// # use cute_rs::{Tensor, layout, shape};
    /// let rows = Tensor::of_offsets(layout!((10,6):(1,0))).local_tile(shape!((4,6)), (2, 0));
    /// assert_eq!(rows.offset_of((3, 5)), 11);
    /// ```
    pub fn of_offsets(layout: L) -> Self {
        Self { data: (), origin: 0, layout }
    }
}

impl<Data, L> Tensor<Data, L> {
    /// Where the elements lie, counted from the origin.
    pub fn layout(&self) -> &L {
        &self.layout
    }

    /// The offset in the data from which the layout counts.
    pub fn origin(&self) -> i64 {
        self.origin
    }

    /// The data, all of it.
    pub fn into_data(self) -> Data {
        self.data
    }

    /// Where in the data the element at `coord` lies.
    ///
    /// # Panics
    ///
    /// If `coord` is outside the shape.
    #[inline]
    #[track_caller]
    pub fn offset_of<C: IntTuple>(&self, coord: C) -> i64
    where
        L: Locate<C, Offset = i64>,
    {
        // A sum that wraps is negative, and so outside every buffer.
        self.origin.wrapping_add(or_panic(self.layout.locate(coord)))
    }
}

impl<Data: Storage, L: Mapping> Tensor<Data, L> {
    /// `layout` over `data`, if each of its offsets lies in `data`.
    pub fn new(data: Data, layout: L) -> Result<Self, TensorError> {
        Self::with_origin(data, 0, layout)
    }

    /// As [`new`](Self::new), counting offsets from element `origin`. Negative strides need that.
    ///
    /// ```
    /// # use cute_rs::{Tensor, layout};
    /// let reversed = Tensor::with_origin([1, 2, 3], 2, layout!(3:-1))?;
    /// assert!(reversed.iter().eq(&[3, 2, 1]));
    /// # Ok::<(), cute_rs::tensor::TensorError>(())
    /// ```
    pub fn with_origin(data: Data, origin: usize, layout: L) -> Result<Self, TensorError> {
        let tensor = Self { data, origin: origin.try_into().unwrap_or(i64::MAX), layout };
        tensor.check_bounds().map(|()| tensor)
    }

    /// Checks that each element lies in the buffer. A tile that overhangs may not.
    pub fn check_bounds(&self) -> Result<(), TensorError> {
        let check = |range: Option<_>| range.map_or(Ok(()), |range| self.check_range(range));
        check(self.layout.offset_bounds()?).or_else(|_| check(self.layout.offset_range()?))
    }

    fn check_range(&self, range: RangeInclusive<i64>) -> Result<(), TensorError> {
        let [lowest, highest] = [range.start(), range.end()].map(|end| end.saturating_add(self.origin));
        let len = self.data.elements().len();
        match lowest >= 0 && usize::try_from(highest).is_ok_and(|highest| highest < len) {
            true => Ok(()),
            false => Err(TensorError::OutsideBuffer { lowest, highest, len }),
        }
    }

    /// The number of elements.
    pub fn size(&self) -> i64 {
        self.layout.count()
    }

    /// The same tensor, borrowed.
    pub fn view(&self) -> Tensor<&[Data::Element], L> {
        Tensor { data: self.data.elements(), origin: self.origin, layout: self.layout.clone() }
    }

    /// The element at `coord`, or `None` if that is outside the shape or the buffer.
    ///
    /// ```
    /// # use cute_rs::{Tensor, layout, shape};
    /// let last_tile = Tensor::new([1, 2, 3, 4, 5], layout!(5:1))?.local_tile(shape!(4), 1);
    /// assert_eq!([last_tile.get(0), last_tile.get(1)], [Some(&5), None]);
    /// # Ok::<(), cute_rs::tensor::TensorError>(())
    /// ```
    #[inline]
    pub fn get<C: IntTuple>(&self, coord: C) -> Option<&Data::Element>
    where
        L: Locate<C, Offset = i64>,
    {
        self.data.elements().get(self.position(self.layout.locate(coord).ok()?).ok()?)
    }

    /// The elements in the order of their indices, the first mode fastest.
    ///
    /// # Panics
    ///
    /// On reaching an element outside the buffer, in a tile that overhangs.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Data::Element> {
        (0..self.size()).map(|index| &self.data.elements()[or_panic(self.position_at(index))])
    }

    /// Where in the buffer the layout's `offset` lies.
    #[inline]
    fn position(&self, offset: i64) -> Result<usize, TensorError> {
        let (offset, len) = (self.origin.wrapping_add(offset), self.data.elements().len());
        // One unsigned comparison tests both ends.
        match (offset as u64) < len as u64 {
            true => Ok(offset as usize),
            false => Err(TensorError::OutsideBuffer { lowest: offset, highest: offset, len }),
        }
    }

    #[inline]
    fn position_at(&self, index: i64) -> Result<usize, TensorError> {
        self.position(self.layout.offset_at(index))
    }
}

impl<Data: StorageMut, L: Mapping> Tensor<Data, L> {
    /// The same tensor, borrowed for writing.
    pub fn view_mut(&mut self) -> Tensor<&mut [Data::Element], L> {
        Tensor { data: self.data.elements_mut(), origin: self.origin, layout: self.layout.clone() }
    }

    /// As [`get`](Self::get), for writing.
    #[inline]
    pub fn get_mut<C: IntTuple>(&mut self, coord: C) -> Option<&mut Data::Element>
    where
        L: Locate<C, Offset = i64>,
    {
        let position = self.position(self.layout.locate(coord).ok()?).ok()?;
        self.data.elements_mut().get_mut(position)
    }

    /// Visits each index and its element. There is no `iter_mut`, since two indices may share an element.
    ///
    /// # Panics
    ///
    /// Before any visit, if some element is outside the buffer.
    ///
    /// ```
    /// # use cute_rs::{Tensor, layout};
    /// let mut matrix = Tensor::new([0; 6], layout!((2,3):(3,1)))?;
    /// matrix.for_each_mut(|index, element| *element = index);
    /// assert_eq!(matrix.into_data(), [0, 2, 4, 1, 3, 5]);
    /// # Ok::<(), cute_rs::tensor::TensorError>(())
    /// ```
    #[track_caller]
    pub fn for_each_mut(&mut self, mut visit: impl FnMut(i64, &mut Data::Element)) {
        or_panic(self.check_bounds());
        for index in 0..self.size() {
            let position = or_panic(self.position_at(index));
            visit(index, &mut self.data.elements_mut()[position]);
        }
    }

    /// Sets each element to `value`. It panics as [`for_each_mut`](Self::for_each_mut) does.
    #[track_caller]
    pub fn fill(&mut self, value: Data::Element)
    where
        Data::Element: Clone,
    {
        self.for_each_mut(|_, element| element.clone_from(&value));
    }
}

/// Panics if the coordinate is outside the shape or the buffer.
impl<Data: Storage, L: Mapping + Locate<C, Offset = i64>, C: IntTuple> Index<C> for Tensor<Data, L> {
    type Output = Data::Element;

    #[inline]
    #[track_caller]
    fn index(&self, coord: C) -> &Data::Element {
        &self.data.elements()[or_panic(self.position(or_panic(self.layout.locate(coord))))]
    }
}

impl<Data: StorageMut, L: Mapping + Locate<C, Offset = i64>, C: IntTuple> IndexMut<C> for Tensor<Data, L> {
    #[inline]
    #[track_caller]
    fn index_mut(&mut self, coord: C) -> &mut Data::Element {
        let position = or_panic(self.position(or_panic(self.layout.locate(coord))));
        &mut self.data.elements_mut()[position]
    }
}

impl<Data, L: fmt::Display> fmt::Debug for Tensor<Data, L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tensor({} + {})", self.origin, self.layout)
    }
}

/// Prints a row for each index of the first mode. An element outside the buffer shows as `-`.
impl<Data: Storage<Element: fmt::Display>, L: Mapping> fmt::Display for Tensor<Data, L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = self.layout.extent(0).unwrap_or(1);
        for row in 0..rows {
            for column in 0..self.size() / rows {
                f.write_str(if column == 0 { "" } else { " " })?;
                match self.position_at(row + column * rows) {
                    Ok(position) => self.data.elements()[position].fmt(f)?,
                    Err(_) => write!(f, "{:>1$}", "-", f.width().unwrap_or(0))?,
                }
            }
            f.write_str("\n")?;
        }
        Ok(())
    }
}
