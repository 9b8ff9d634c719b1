//! Slicing, tiling and partitioning tensors. Each changes the layout and the origin, and never the data.

use super::Tensor;
use crate::typed::layout::or_panic;
use crate::typed::{Apply, Coord, Delivered, Partition, Pick, Rearranges, Restrict, op};

/// The tensor that [`Pick`] gives, in a `Result` if the operation can fail.
type Picked<Data, L, Op, Arg, How, C> =
    <L as Pick<Op, Arg, How, C>>::With<Tensor<Data, <L as Pick<Op, Arg, How, C>>::Part>>;

impl<Data, L> Tensor<Data, L> {
    /// The modes that `coord` keeps with `..`, at the position that it fixes in the others.
    ///
    /// **Law:** `result[c]` is `self` at `coord` with `c` in place of the `..`s.
    ///
    /// # Panics
    ///
    /// If `coord` is outside the shape.
    ///
    /// ```
    /// # use cute_rs::{Tensor, layout};
    /// let column = Tensor::new([0, 1, 2, 3, 4, 5], layout!((2,3):(3,1)))?.slice((.., 1));
    /// assert!(column.iter().eq(&[1, 4]));
    /// # Ok::<(), cute_rs::tensor::TensorError>(())
    /// ```
    #[track_caller]
    pub fn slice<C: Coord>(self, coord: C) -> Tensor<Data, L::Kept>
    where
        L: Restrict<op::Slice, C, Offset = i64>,
    {
        let (layout, offset) = or_panic(self.layout.restrict(coord));
        Tensor { data: self.data, origin: self.origin.saturating_add(offset), layout }
    }

    /// The same data and origin under a layout that any operation makes from this one.
    ///
    /// ```
    /// # use cute_rs::{Tensor, layout, shape};
    /// let matrix = Tensor::new([0, 1, 2, 3, 4, 5], layout!((2,3):(3,1)))?;
    /// let transposed = matrix.map_layout(|layout| layout.select(shape!((1,0))));
    /// assert_eq!(transposed[(2, 1)], matrix[(1, 2)]);
    /// # Ok::<(), cute_rs::tensor::TensorError>(())
    /// ```
    pub fn map_layout<R: Delivered>(
        self,
        operation: impl FnOnce(L) -> R,
    ) -> R::With<Tensor<Data, R::Layout>> {
        operation(self.layout).map_layout(|layout| Tensor { data: self.data, origin: self.origin, layout })
    }

    /// The tensor whose layout is this one's composed with `tiler`.
    ///
    /// **Law:** `result[c] == self[tiler(c)]`.
    ///
    /// ```
    /// # use cute_rs::{Tensor, layout};
    /// let evens = Tensor::new([0, 1, 2, 3, 4, 5], layout!(6:1))?.compose(layout!(3:2));
    /// assert!(evens.iter().eq(&[0, 2, 4]));
    /// # Ok::<(), cute_rs::tensor::TensorError>(())
    /// ```
    pub fn compose<T, R: Delivered>(self, tiler: T) -> R::With<Tensor<Data, R::Layout>>
    where
        L: Apply<op::Composition, T, Output = R>,
    {
        self.map_layout(|layout| layout.apply(tiler))
    }

    /// Cuts the tensor into tiles and takes the one at `coord`.
    ///
    /// **Law:** a slice of the zipped divide. It has the tile's modes, then one for each `..` in `coord`, then those
    /// that `coord` does not reach. A tile at the edge may overhang.
    ///
    /// # Panics
    ///
    /// If there is no tile at `coord`.
    ///
    /// ```
    /// # use cute_rs::{Tensor, layout, shape};
    /// let row_of_tiles = Tensor::of_offsets(layout!((512,256):(256,1))).local_tile(shape!((128,64)), (2, ..));
    /// assert_eq!(*row_of_tiles.layout(), layout!((128,64,4):(256,1,64)));
    /// assert_eq!(row_of_tiles.origin(), 2 * 128 * 256);
    /// ```
    pub fn local_tile<T, C: Coord>(
        self,
        tiler: T,
        coord: C,
    ) -> Picked<Data, L, op::ZippedDivide, T, op::TileAt, C>
    where
        L: Pick<op::ZippedDivide, T, op::TileAt, C, Offset = i64>,
    {
        self.pick(tiler, coord)
    }

    /// The elements of `thread` when the tensor is dealt out in tiles of the shape of `threads`, a layout from a
    /// position in the tile to a thread.
    ///
    /// **Law:** each element belongs to one thread, which has the same position in every tile.
    ///
    /// # Panics
    ///
    /// If there is no such thread.
    ///
    /// ```
    /// # use cute_rs::{Tensor, layout};
    /// let share = Tensor::of_offsets(layout!((8,8):(8,1))).local_partition(layout!((2,4):(4,1)), 5);
    /// assert_eq!((share.origin(), *share.layout()), (9, layout!((4,2):(16,4))));
    /// ```
    pub fn local_partition<T>(self, threads: T, thread: i64) -> Picked<Data, L, op::Deal, T, op::Share, i64>
    where
        L: Pick<op::Deal, T, op::Share, i64, Offset = i64>,
    {
        self.pick(threads, thread)
    }

    fn pick<Op, Arg, How, C>(self, argument: Arg, coord: C) -> Picked<Data, L, Op, Arg, How, C>
    where
        L: Pick<Op, Arg, How, C, Offset = i64>,
    {
        let Self { data, origin, layout } = self;
        layout.pick(argument, coord, |layout, offset| Tensor {
            data,
            origin: origin.saturating_add(offset),
            layout,
        })
    }
}

impl<Data, L, Op: Rearranges, Thread> Partition<Op, Thread> for Tensor<Data, L>
where
    L: Pick<Op, (), op::Share, Thread, Offset = i64>,
{
    type Share = Picked<Data, L, Op, (), op::Share, Thread>;

    fn partition(self, thread: Thread) -> Self::Share {
        self.pick((), thread)
    }
}
