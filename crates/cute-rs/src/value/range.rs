//! Which offsets a layout reaches.

use std::ops::RangeInclusive;

use super::leaf::{checked_add, checked_mul, negative_part};
use super::{Layout, Leaf, Mode, Result};

impl<L: Leaf> Layout<L> {
    /// The lowest and the highest offset; `None` for an empty layout. A bounds check needs both.
    ///
    /// Law: both ends are offsets of the layout, and every other lies between them. With run-time extents
    /// that holds provided none of them is 0.
    ///
    /// ```
    /// # use cute_rs::value::Layout;
    /// assert_eq!(Layout::new([2, 4], [1, -6])?.offset_range()?, Some(-18..=1));
    /// # Ok::<(), cute_rs::value::Error>(())
    /// ```
    pub fn offset_range(&self) -> Result<Option<RangeInclusive<L>>> {
        self.check_plain("range of offsets")?;
        if self.is_empty() {
            return Ok(None);
        }
        let (mut lowest, mut highest) = (L::from(0), L::from(0));
        for Mode { extent, stride } in self.0.few_leaves() {
            let (steps, backward) = (extent - L::from(1), negative_part(stride.scale()));
            lowest = checked_add(lowest, checked_mul(steps, backward)?)?;
            highest = checked_add(highest, checked_mul(steps, stride.scale() - backward)?)?;
        }
        Ok(Some(lowest..=highest))
    }

    /// The distance from the lowest offset to the highest, plus one; 0 for an empty layout.
    ///
    /// With a negative stride this is no bound on the offsets themselves: see
    /// [`offset_range`](Self::offset_range).
    ///
    /// ```
    /// # use cute_rs::value::Layout;
    /// assert_eq!(Layout::new([4, 8], [9, 1])?.cosize()?, 35);
    /// assert_eq!(Layout::new([2, 4], [1, -6])?.cosize()?, 20);
    /// # Ok::<(), cute_rs::value::Error>(())
    /// ```
    pub fn cosize(&self) -> Result<L> {
        Ok(self.offset_range()?.map_or(L::from(0), |range| *range.end() - *range.start() + L::from(1)))
    }
}

impl Layout {
    /// The offset of each index, in order.
    ///
    /// ```
    /// # use cute_rs::value::Layout;
    /// assert!(Layout::row_major([2, 3])?.offsets()?.eq([0, 3, 1, 4, 2, 5]));
    /// # Ok::<(), cute_rs::value::Error>(())
    /// ```
    pub fn offsets(&self) -> Result<impl Iterator<Item = i64> + use<>> {
        self.check_plain("offsets")?;
        let modes = self.coalesce().leaves();
        Ok((0..self.size()).map(move |mut index| {
            let mut offset = 0;
            for mode in &modes {
                offset += index % mode.extent * mode.stride.scale();
                index /= mode.extent;
            }
            offset
        }))
    }

    /// Whether the layout has coordinates, and numbers them from 0 with no gap and no repeat.
    ///
    /// ```
    /// # use cute_rs::value::Layout;
    /// assert!(Layout::new([4, 8], [8, 1])?.is_compact());
    /// assert!(!Layout::new([4, 8], [9, 1])?.is_compact());
    /// # Ok::<(), cute_rs::value::Error>(())
    /// ```
    pub fn is_compact(&self) -> bool {
        !self.is_empty() && self.right_inverse().is_ok_and(|inverse| inverse.size() == self.size())
    }
}
