//! Picking and regrouping the top-level modes of tuples and layouts.

use std::ops::Range;

use super::{Error, Layout, Leaf, Mode, Result, Tuple};

/// Each of these does to a tuple what the [`Layout`] method of the same name does to shape and stride.
impl<T: Clone> Tuple<T> {
    /// The top-level mode at `position`.
    ///
    /// ```
    /// # use cute_rs::value::Tuple;
    /// assert_eq!(Tuple::from([2, 3, 5]).mode(1)?.to_string(), "3");
    /// # Ok::<(), cute_rs::value::Error>(())
    /// ```
    pub fn mode(&self, position: usize) -> Result<Self> {
        let missing = || Error::Rank(format!("there is no mode {position} among {} modes", self.rank()));
        self.modes().get(position).cloned().ok_or_else(missing)
    }

    /// The modes at `positions`, in that order.
    ///
    /// ```
    /// # use cute_rs::value::Tuple;
    /// assert_eq!(Tuple::from([2, 3, 5]).select(&[2, 0])?.to_string(), "(5,2)");
    /// # Ok::<(), cute_rs::value::Error>(())
    /// ```
    pub fn select(&self, positions: &[usize]) -> Result<Self> {
        positions.iter().map(|&position| self.mode(position)).collect()
    }

    /// The modes in `range`.
    ///
    /// ```
    /// # use cute_rs::value::Tuple;
    /// assert_eq!(Tuple::from([2, 3, 5]).take(1..3)?.to_string(), "(3,5)");
    /// # Ok::<(), cute_rs::value::Error>(())
    /// ```
    pub fn take(&self, range: Range<usize>) -> Result<Self> {
        let missing = || Error::Rank(format!("there are no modes {range:?} among {} modes", self.rank()));
        Ok(Self::Nest(self.modes().get(range.clone()).ok_or_else(missing)?.to_vec()))
    }

    /// The tuple with the modes in `range` wrapped into one.
    ///
    /// ```
    /// # use cute_rs::value::Tuple;
    /// assert_eq!(Tuple::from([2, 3, 5]).group(0..2)?.to_string(), "((2,3),5)");
    /// # Ok::<(), cute_rs::value::Error>(())
    /// ```
    pub fn group(&self, range: Range<usize>) -> Result<Self> {
        let group = self.take(range.clone())?;
        Ok(self.spliced(range, group))
    }

    /// The tuple with `mode` in place of the one at `position`.
    ///
    /// ```
    /// # use cute_rs::value::Tuple;
    /// assert_eq!(Tuple::from([2, 3, 5]).replace(1, 7.into())?.to_string(), "(2,7,5)");
    /// # Ok::<(), cute_rs::value::Error>(())
    /// ```
    pub fn replace(&self, position: usize, mode: Self) -> Result<Self> {
        self.mode(position)?;
        Ok(self.spliced(position..position + 1, mode))
    }

    /// The tuple with `mode` added on the right.
    ///
    /// ```
    /// # use cute_rs::value::Tuple;
    /// assert_eq!(Tuple::from([2, 3, 5]).append(7.into()).to_string(), "(2,3,5,7)");
    /// # Ok::<(), cute_rs::value::Error>(())
    /// ```
    pub fn append(&self, mode: Self) -> Self {
        self.spliced(self.rank()..self.rank(), mode)
    }

    /// The tuple with `mode` added on the left.
    ///
    /// ```
    /// # use cute_rs::value::Tuple;
    /// assert_eq!(Tuple::from([2, 3, 5]).prepend(7.into()).to_string(), "(7,2,3,5)");
    /// # Ok::<(), cute_rs::value::Error>(())
    /// ```
    pub fn prepend(&self, mode: Self) -> Self {
        self.spliced(0..0, mode)
    }

    fn spliced(&self, range: Range<usize>, mode: Self) -> Self {
        let mut modes = self.modes().to_vec();
        modes.splice(range, [mode]);
        Self::Nest(modes)
    }

    /// The leaves as one tuple. A leaf stays a leaf.
    ///
    /// ```
    /// # use cute_rs::value::Tuple;
    /// assert_eq!("((2,3),5)".parse::<Tuple>()?.flatten().to_string(), "(2,3,5)");
    /// # Ok::<(), cute_rs::value::Error>(())
    /// ```
    pub fn flatten(&self) -> Self {
        let Self::Nest(_) = self else { return self.clone() };
        let mut leaves = Vec::new();
        self.for_each(&mut |leaf| leaves.push(leaf.clone()));
        Self::flat(leaves)
    }

    /// The transpose of the two outer levels: `((a,b),(x,y))` becomes `((a,x),(b,y))`.
    ///
    /// ```
    /// # use cute_rs::value::Tuple;
    /// assert_eq!("((2,3),(5,7))".parse::<Tuple>()?.zip()?.to_string(), "((2,5),(3,7))");
    /// # Ok::<(), cute_rs::value::Error>(())
    /// ```
    pub fn zip(&self) -> Result<Self> {
        let Self::Nest(modes) = self else { return Ok(self.clone()) };
        let rank = modes.first().map_or(0, Self::rank);
        if let Some(other) = modes.iter().find(|mode| mode.rank() != rank) {
            return Err(Error::Rank(format!("modes of rank {rank} and {} cannot be zipped", other.rank())));
        }
        (0..rank)
            .map(|position| modes.iter().map(|mode| mode.mode(position)).collect::<Result<Self>>())
            .collect()
    }
}

impl<L: Leaf> Layout<L> {
    /// The top-level modes.
    pub fn modes(&self) -> impl ExactSizeIterator<Item = Self> + DoubleEndedIterator {
        self.0.modes().iter().cloned().map(Self)
    }

    /// The top-level mode at `position`.
    ///
    /// Law: it gives the offsets of the coordinates that are 0 in every other mode.
    ///
    /// ```
    /// # use cute_rs::value::Layout;
    /// assert_eq!(Layout::row_major([4, 8])?.mode(0)?.to_string(), "4:8");
    /// # Ok::<(), cute_rs::value::Error>(())
    /// ```
    pub fn mode(&self, position: usize) -> Result<Self> {
        let mode = self.0.modes().get(position).cloned().map(Self);
        mode.ok_or_else(|| Error::Rank(format!("{self} has no mode {position}")))
    }

    /// The layout of the top-level modes at `positions`, in that order.
    ///
    /// Law: mode `i` of the result is mode `positions[i]` of `self`.
    ///
    /// ```
    /// # use cute_rs::value::Layout;
    /// assert_eq!(Layout::col_major([2, 3, 5])?.select(&[2, 0])?.to_string(), "(5,2):(6,1)");
    /// # Ok::<(), cute_rs::value::Error>(())
    /// ```
    pub fn select(&self, positions: &[usize]) -> Result<Self> {
        Self(self.0.select(positions)?).checked()
    }

    /// The layout of the top-level modes in `range`.
    ///
    /// Law: the same as [`select`](Self::select) with every position in the range.
    ///
    /// ```
    /// # use cute_rs::value::Layout;
    /// assert_eq!(Layout::col_major([2, 3, 5])?.take(1..3)?.to_string(), "(3,5):(2,6)");
    /// # Ok::<(), cute_rs::value::Error>(())
    /// ```
    pub fn take(&self, range: Range<usize>) -> Result<Self> {
        self.0.take(range).map(Self)
    }

    /// The layout with the modes in `range` wrapped into one.
    ///
    /// Law: every index keeps its offset.
    ///
    /// ```
    /// # use cute_rs::value::Layout;
    /// assert_eq!(Layout::col_major([2, 3, 5])?.group(0..2)?.to_string(), "((2,3),5):((1,2),6)");
    /// # Ok::<(), cute_rs::value::Error>(())
    /// ```
    pub fn group(&self, range: Range<usize>) -> Result<Self> {
        self.0.group(range).map(Self)
    }

    /// The layout without its inner parentheses.
    ///
    /// Law: every index keeps its offset.
    ///
    /// ```
    /// # use cute_rs::value::Layout;
    /// assert_eq!("((2,3),5):((1,2),6)".parse::<Layout>()?.flatten().to_string(), "(2,3,5):(1,2,6)");
    /// # Ok::<(), cute_rs::value::Error>(())
    /// ```
    pub fn flatten(&self) -> Self {
        Self(self.0.flatten())
    }

    /// The layout with `mode` in place of the one at `position`.
    ///
    /// Law: the other modes stay as they are.
    ///
    /// ```
    /// # use cute_rs::value::Layout;
    /// let padded_rows = Layout::row_major([4, 8])?.replace(0, Layout::new(4, 9)?)?;
    /// assert_eq!(padded_rows.to_string(), "(4,8):(9,1)");
    /// # Ok::<(), cute_rs::value::Error>(())
    /// ```
    pub fn replace(&self, position: usize, mode: impl Into<Self>) -> Result<Self> {
        Self(self.0.replace(position, mode.into().0)?).checked()
    }

    /// The layout with `mode` added on the right.
    ///
    /// Law: the offset of `(c..., j)` is `self(c) + mode(j)`.
    ///
    /// ```
    /// # use cute_rs::value::Layout;
    /// let three_stages = Layout::row_major([4, 8])?.append(Layout::new(3, 32)?)?;
    /// assert_eq!(three_stages.to_string(), "(4,8,3):(8,1,32)");
    /// # Ok::<(), cute_rs::value::Error>(())
    /// ```
    pub fn append(&self, mode: impl Into<Self>) -> Result<Self> {
        Self(self.0.append(mode.into().0)).checked()
    }

    /// The layout with `mode` added on the left.
    ///
    /// Law: the offset of `(j, c...)` is `mode(j) + self(c)`.
    ///
    /// ```
    /// # use cute_rs::value::Layout;
    /// assert_eq!(Layout::new(4, 1)?.prepend(Layout::new(3, 0)?)?.to_string(), "(3,4):(0,1)");
    /// # Ok::<(), cute_rs::value::Error>(())
    /// ```
    pub fn prepend(&self, mode: impl Into<Self>) -> Result<Self> {
        Self(self.0.prepend(mode.into().0)).checked()
    }

    /// The layout with its two outer levels transposed. All its modes must have the same rank.
    ///
    /// Law: the offset of `((a,x),(b,y))` is that of `((a,b),(x,y))` in `self`.
    ///
    /// ```
    /// # use cute_rs::value::Layout;
    /// let by_dimension: Layout = "((2,4),(3,5)):((1,2),(8,24))".parse()?;
    /// assert_eq!(by_dimension.zip()?.to_string(), "((2,3),(4,5)):((1,8),(2,24))");
    /// # Ok::<(), cute_rs::value::Error>(())
    /// ```
    pub fn zip(&self) -> Result<Self> {
        self.0.zip().map(Self)
    }

    /// This layout with `1:0` modes added until it has `rank` of them.
    pub(super) fn padded(&self, rank: usize) -> Self {
        if self.rank() >= rank {
            return self.clone();
        }
        let mut modes = self.0.modes().to_vec();
        modes.resize(rank, Tuple::Leaf(Mode::unit()));
        Self(Tuple::Nest(modes))
    }
}
