//! A copy atom repeated over threads and values, and the share of each thread.

use super::{Coord, CopyAtom, Error, Layout, Leaf, Operand, Result, Tensor, TiledMma, Tiler, Tuple};

/// Copies of a copy atom that together cover a tile.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TiledCopy {
    atom: CopyAtom,
    tile: Vec<i64>,
    layout_tv: Layout,
    /// Map `(thread, (value in an atom, atom))` to a position in the tile.
    src: Layout,
    dst: Layout,
}

impl TiledCopy {
    /// The copy in which each thread moves one block of the shape of `values`, and the blocks lie as
    /// `threads` says. Both are compact layouts, from a coordinate to the number of a thread or value.
    ///
    /// ```
    /// use cute_rs::DType;
    /// use cute_rs::value::{CopyAtom, Layout, TiledCopy};
    ///
    /// let sixteen_bytes = CopyAtom::vector(DType::F16, 8)?;
    /// let copy = TiledCopy::new(sixteen_bytes, Layout::row_major([16, 8])?, Layout::row_major([1, 8])?)?;
    /// assert_eq!(copy.tile_shape(), [16, 64]);
    /// # Ok::<(), cute_rs::value::Error>(())
    /// ```
    pub fn new(
        atom: impl Into<CopyAtom>,
        threads: impl Into<Layout>,
        values: impl Into<Layout>,
    ) -> Result<Self> {
        let (threads, values) = (threads.into(), values.into());
        let owners = threads.raked_product(&values)?;
        let positions = owners.right_inverse()?;
        if positions.size() != owners.size() {
            return Err(Error::Atom(format!(
                "threads {threads} and values {values} must each count from 0 without gaps"
            )));
        }
        Self::from_layout_tv(atom, positions.with_shape([threads.size(), values.size()])?, owners.extents())
    }

    /// The copy that gives each thread the elements of `operand` that it holds in `mma`.
    pub fn for_mma(atom: impl Into<CopyAtom>, mma: &TiledMma, operand: Operand) -> Result<Self> {
        Self::from_layout_tv(atom, mma.layout_tv(operand)?, mma.tile_of(operand))
    }

    /// The copy whose `layout_tv` maps `(thread, value)` to a column-major position in a tile of shape `tile`.
    pub fn from_layout_tv(
        atom: impl Into<CopyAtom>,
        layout_tv: impl Into<Layout>,
        tile: impl Into<Vec<i64>>,
    ) -> Result<Self> {
        let (atom, layout_tv) = (atom.into(), layout_tv.into());
        let &[threads, values] = &layout_tv.extents()[..] else {
            return Err(Error::Rank(format!("{layout_tv} does not have the two modes (thread, value)")));
        };
        if threads % atom.threads() != 0 || values % atom.values() != 0 {
            return Err(Error::Atom(format!(
                "{threads} threads with {values} values each do not divide into atoms of {} threads with {} values",
                atom.threads(),
                atom.values()
            )));
        }
        let by_atom = layout_tv.zipped_divide([atom.threads(), atom.values()])?;
        let (in_atom, atoms) = (by_atom.mode(0)?, by_atom.mode(1)?);
        let side = |atom_side: &Layout| {
            let in_atom = in_atom.composition(atom.ref_layout().right_inverse()?.composition(atom_side)?)?;
            let zipped = |mode| Ok(Layout::nest([in_atom.mode(mode)?, atoms.mode(mode)?]));
            Layout::nest([zipped(0)?, zipped(1)?])
                .coalesce_by(&Tuple::Nest(vec![Tuple::Leaf(()), Tuple::flat([(); 2])]))
        };
        Ok(Self {
            src: side(atom.src_layout())?,
            dst: side(atom.dst_layout())?,
            atom,
            tile: tile.into(),
            layout_tv,
        })
    }

    /// The instruction.
    pub fn atom(&self) -> &CopyAtom {
        &self.atom
    }

    /// How many threads take part.
    pub fn threads(&self) -> i64 {
        self.layout_tv.extents()[0]
    }

    /// The extents that one step covers.
    pub fn tile_shape(&self) -> &[i64] {
        &self.tile
    }

    /// Maps `(thread, value)` to the column-major position in one step's tile that the thread owns.
    pub fn layout_tv(&self) -> &Layout {
        &self.layout_tv
    }

    /// As [`layout_tv`](Self::layout_tv), for the positions whose address the thread supplies to read.
    pub fn src_layout_tv(&self) -> &Layout {
        &self.src
    }

    /// As [`layout_tv`](Self::layout_tv), for the positions whose address the thread supplies to write.
    pub fn dst_layout_tv(&self) -> &Layout {
        &self.dst
    }

    /// The view of one thread.
    pub fn thread<L: Leaf>(&self, index: L) -> ThreadCopy<L> {
        ThreadCopy { tiled: self.clone(), index }
    }
}

/// One thread's part in a [`TiledCopy`].
#[derive(Clone, Debug)]
pub struct ThreadCopy<L = i64> {
    tiled: TiledCopy,
    index: L,
}

impl<L: Leaf> ThreadCopy<L> {
    /// The whole that this thread is part of.
    pub fn tiled(&self) -> &TiledCopy {
        &self.tiled
    }

    /// The elements of `tile` that this thread reads, as `((values of one atom, atoms), steps in each mode...)`.
    pub fn partition_src<E: Clone>(&self, tile: &Tensor<E, L>) -> Result<Tensor<E, L>> {
        self.partition(&self.tiled.src, tile)
    }

    /// The elements of `tile` that this thread writes, shaped as by [`partition_src`](Self::partition_src).
    pub fn partition_dst<E: Clone>(&self, tile: &Tensor<E, L>) -> Result<Tensor<E, L>> {
        self.partition(&self.tiled.dst, tile)
    }

    fn partition<E: Clone>(&self, side: &Layout, tile: &Tensor<E, L>) -> Result<Tensor<E, L>> {
        let steps = tile.layout().zipped_divide(Tiler::extents(self.tiled.tile.iter().copied()))?;
        let dealt =
            tile.with_layout(Layout::nest([steps.mode(0)?.composition(side.lift())?, steps.mode(1)?]));
        dealt.slice(((Coord::at(self.index), ..), dealt.keep_modes_of(1)?))
    }
}
