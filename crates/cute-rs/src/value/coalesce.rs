//! Simplifying a layout without changing its values.

use super::leaf::is;
use super::tuple::{Few, too_many_modes};
use super::{Layout, Leaf, Mode, Result, Tuple};

impl<L: Leaf> Layout<L> {
    /// The flat layout with the fewest modes and the same values.
    ///
    /// Law: the result has the same size, and the same offset at every index.
    ///
    /// ```
    /// # use cute_rs::value::Layout;
    /// let layout: Layout = "(2,(1,6),3):(1,(6,2),24)".parse()?;
    /// assert_eq!(layout.coalesce().to_string(), "(12,3):(1,24)");
    /// # Ok::<(), cute_rs::value::Error>(())
    /// ```
    pub fn coalesce(&self) -> Self {
        Self::from_leaves(merged(self.0.few_leaves()))
    }

    /// Coalesces within each mode of `profile`, whose leaves are placeholders.
    ///
    /// Law: every coordinate that nests as the profile does keeps its offset.
    ///
    /// ```
    /// # use cute_rs::value::Layout;
    /// # use cute_rs::value::Tuple;
    /// let layout: Layout = "(2,(3,4)):(1,(2,6))".parse()?;
    /// assert_eq!(layout.coalesce_by(&Tuple::from([1, 1]))?.to_string(), "(2,12):(1,2)");
    /// # Ok::<(), cute_rs::value::Error>(())
    /// ```
    pub fn coalesce_by<T>(&self, profile: &Tuple<T>) -> Result<Self> {
        self.by_profile(profile, &Self::coalesce)
    }

    /// Coalesces without the modes of stride 0, which only repeat offsets.
    ///
    /// Law: the result has the same set of offsets.
    ///
    /// ```
    /// # use cute_rs::value::Layout;
    /// assert_eq!(Layout::new([4, 3, 2], [1, 0, 4])?.filter().to_string(), "8:1");
    /// # Ok::<(), cute_rs::value::Error>(())
    /// ```
    pub fn filter(&self) -> Self {
        Self::from_leaves(self.filtered_leaves())
    }

    pub(super) fn filtered_leaves(&self) -> Few<Mode<L>> {
        merged(self.0.few_leaves().into_iter().filter(|mode| !mode.stride.is(0) || is(mode.extent, 0)))
    }

    /// Filters within each mode of `profile`, whose leaves are placeholders.
    ///
    /// Law: each of those modes keeps its set of offsets.
    ///
    /// ```
    /// # use cute_rs::value::Layout;
    /// # use cute_rs::value::Tuple;
    /// let layout: Layout = "(4,(3,2)):(1,(0,4))".parse()?;
    /// assert_eq!(layout.filter_by(&Tuple::from([1, 1]))?.to_string(), "(4,2):(1,4)");
    /// # Ok::<(), cute_rs::value::Error>(())
    /// ```
    pub fn filter_by<T>(&self, profile: &Tuple<T>) -> Result<Self> {
        self.by_profile(profile, &Self::filter)
    }

    fn by_profile<T>(&self, profile: &Tuple<T>, simplify: &impl Fn(&Self) -> Self) -> Result<Self> {
        let Tuple::Nest(profiles) = profile else { return Ok(simplify(self)) };
        if profiles.len() > self.rank() {
            return Err(too_many_modes("the profile", profiles.len(), self, self.rank()));
        }
        let simplified = |(position, mode): (usize, Self)| match profiles.get(position) {
            Some(profile) => mode.by_profile(profile, simplify),
            None => Ok(mode),
        };
        Ok(Self::nest(self.modes().enumerate().map(simplified).collect::<Result<Vec<_>>>()?))
    }
}

/// Drops the modes of extent 1, and joins each mode to its left neighbour if it continues it.
pub(super) fn merged<L: Leaf>(leaves: impl IntoIterator<Item = Mode<L>>) -> Few<Mode<L>> {
    let mut modes: Few<Mode<L>> = Few::new();
    for mode in leaves.into_iter().filter(|mode| !is(mode.extent, 1)) {
        // A run-time extent stays apart, or it would hide the constant extent beside it.
        if let Some(last) = modes.last_mut()
            && let (Some(first), Some(second)) = (last.extent.as_const(), mode.extent.as_const())
            && continues(*last, mode)
            && let Some(both) = first.checked_mul(second)
        {
            last.extent = L::from(both);
        } else {
            modes.push(mode);
        }
    }
    modes
}

/// Whether `next` is known to step by exactly the span of `first`.
pub(super) fn continues<L: Leaf>(first: Mode<L>, next: Mode<L>) -> bool {
    first.stride.times(first.extent).is_ok_and(|span| span == next.stride)
}
