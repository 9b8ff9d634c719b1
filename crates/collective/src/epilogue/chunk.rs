//! One chunk of a tile, as one thread sees it.

use cute_ptx::prelude::*;
use cute_rs::value::{ThreadMma, Tiler};

use super::values::Values;
use crate::scheduler::WorkTile;

/// The part of a work tile that a [`Visitor`](super::Visitor) is at.
///
/// A thread's elements are numbered from 0, and an even column is followed by the next.
#[derive(Clone, Debug)]
pub struct Chunk<'a> {
    owner: &'a ThreadMma<Int>,
    work: WorkTile,
    shape: [i64; 2],
    position: [i64; 2],
    /// The coordinates, in the product, of this thread's elements.
    coords: Coords,
    is_paired: bool,
}

impl<'a> Chunk<'a> {
    /// `coords` are those of all of `work`.
    pub(super) fn new(
        owner: &'a ThreadMma<Int>,
        (work, coords): (WorkTile, &Coords),
        shape: [i64; 2],
        position @ [row, column]: [i64; 2],
    ) -> Result<Self> {
        let coords = own_elements(owner, &coords.local_tile(shape, (row, column))?)?;
        Ok(Self { owner, work, shape, position, coords, is_paired: false })
    }

    /// The tile, whose `batch` is the matrix of the result.
    pub fn work(&self) -> WorkTile {
        self.work
    }

    /// The threads that hold it.
    pub fn owner(&self) -> &'a ThreadMma<Int> {
        self.owner
    }

    /// Its rows and columns.
    pub fn shape(&self) -> [i64; 2] {
        self.shape
    }

    /// Its row and column among the tile's chunks.
    pub fn position(&self) -> [i64; 2] {
        self.position
    }

    /// The chunk that an epilogue visits `count` chunks later, if the tile has one.
    pub fn later(&self, count: i64) -> Result<Option<Self>> {
        let [rows, columns] = [0, 1].map(|mode| self.work.shape[mode] / self.shape[mode]);
        let index = self.position[0] * columns + self.position[1] + count;
        let at = |coords| {
            Self::new(self.owner, (self.work, &coords), self.shape, [index / columns, index % columns])
        };
        (index < rows * columns).then(|| self.work.coords().and_then(at)).transpose()
    }

    /// The row, column and matrix of one of this thread's elements.
    pub fn coordinate(&self, element: usize) -> Result<[Int; 3]> {
        let at = self.coords.coordinate(element as i64)?;
        Ok([at[0], at[1], at[2]])
    }

    /// Whether an element lies in the result, and not where its tile overhangs.
    pub fn is_inside(&self, element: usize) -> Result<Pred> {
        self.coords.is_within(element as i64)
    }

    /// Whether an element's row (0) or column (1) lies in the result. Many elements share the answer.
    pub(super) fn is_inside_along(&self, element: usize, mode: usize) -> Result<Pred> {
        Ok(self.coordinate(element)?[mode].lt(self.coords.engine().extents()[mode]))
    }

    /// The same chunk, for tensors that have one column for each pair of the product's if `is_paired`, as a gated
    /// activation's result does. Both elements of a pair then stand for that column.
    #[must_use]
    pub fn paired(&self, is_paired: bool) -> Self {
        Self { is_paired, ..self.clone() }
    }

    pub(super) fn is_paired(&self) -> bool {
        self.is_paired
    }

    /// This thread's elements of an `(M,N)` or `(M,N,L)` tensor.
    pub fn partition<E: Clone>(&self, tensor: &Tensor<E>) -> Result<Tensor<E>> {
        let tile = if self.is_paired {
            each_column_twice(&self.work.paired().tile(tensor)?)?
        } else {
            self.work.tile(tensor)?
        };
        own_elements(self.owner, &tile.local_tile(self.shape, (self.position[0], self.position[1]))?)
    }

    /// Loads those elements, in the widest vectors. They are 0 outside the result, and all are unless `is_read`.
    pub fn load(&self, tensor: &Tensor<Global>, is_read: Pred) -> Result<Values> {
        Values::of(&self.start_load(tensor, is_read)?)
    }

    /// As [`load`](Self::load), into registers. The thread waits for them only at their first use.
    pub fn start_load(&self, tensor: &Tensor<Global>, is_read: Pred) -> Result<Tensor<Registers>> {
        let stored = self.partition(tensor)?;
        let held = Registers::like(&stored)?;
        if_else(is_read, || copy_vectorized(&stored, &held, Some(&self.coords)), || held.fill(0.0))?;
        Ok(held)
    }

    /// Stores those that lie in the result, in the widest vectors.
    pub fn store(&self, tensor: &Tensor<Global>, values: &Values) -> Result {
        let stored = self.partition(tensor)?;
        let held = Registers::like(&stored)?;
        values.assign_to(&held)?;
        copy_vectorized(&held, &stored, Some(&self.coords))
    }

    /// Stores each value where its condition holds: in vectors if all do, and else an element at a time.
    pub fn store_if(&self, tensor: &Tensor<Global>, writes: &[(Pred, Float)]) -> Result {
        let all = writes.iter().fold(Pred::TRUE, |all, &(condition, _)| all & condition);
        let one_by_one = || {
            let stored = self.partition(tensor)?;
            let mut distinct = writes.iter().enumerate().step_by(if self.is_paired { 2 } else { 1 });
            distinct.try_for_each(|(element, &(condition, value))| {
                stored.set_if(condition & self.is_inside(element)?, element as i64, value)
            })
        };
        if_else(
            all,
            || self.store(tensor, &Values::Float(writes.iter().map(|write| write.1).collect())),
            one_by_one,
        )
    }
}

/// A thread's elements of a chunk, in the order in which visitors have them.
pub(super) fn own_elements<E: Clone>(owner: &ThreadMma<Int>, chunk: &Tensor<E>) -> Result<Tensor<E>> {
    let own = owner.partition(Operand::C, chunk)?; // (values, M, N)
    // An atom of one value holds no pair of columns, so N must come before M.
    Ok(own.with_layout(own.layout().select(&[0, 2, 1])?))
}

/// Views `(rows, columns)` as `(rows, 2 * columns)`, with each column standing for a pair.
pub(super) fn each_column_twice<E: Clone>(tile: &Tensor<E>) -> Result<Tensor<E>> {
    let twice = Layout::new([2.into(), tile.layout().extents()[1]], [0.into(), Int::from(1)])?;
    Ok(tile.compose(Tiler::ByMode(vec![Tiler::Keep, twice.into()]))?)
}
