//! Simplifying a layout without changing its values.

use super::leaf::is;
use super::tuple::too_many_modes;
use super::{Layout, Leaf, Mode, Result, Tuple};

impl<L: Leaf> Layout<L> {
    /// The flat layout with the fewest modes and the same values.
    ///
    /// Law: the result has the same size, and the same offset at every index.
    pub fn coalesce(&self) -> Self {
        Self::from_leaves(merged(self.leaves()))
    }

    /// Coalesces within each mode of `profile`, whose leaves are placeholders.
    pub fn coalesce_by<T>(&self, profile: &Tuple<T>) -> Result<Self> {
        self.by_profile(profile, &Self::coalesce)
    }

    /// Coalesces without the modes of stride 0, which only repeat offsets.
    pub fn filter(&self) -> Self {
        Self::from_leaves(merged(self.leaves().into_iter().filter(|mode| !is(mode.stride.scale(), 0))))
    }

    /// Filters within each mode of `profile`, whose leaves are placeholders.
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
pub(super) fn merged<L: Leaf>(leaves: impl IntoIterator<Item = Mode<L>>) -> Vec<Mode<L>> {
    let mut modes: Vec<Mode<L>> = Vec::new();
    for mode in leaves.into_iter().filter(|mode| !is(mode.extent, 1)) {
        match modes.last_mut() {
            // A run-time extent stays apart, or it would hide the constant extent beside it.
            Some(last) if mode.extent.as_const().is_some() && continues(*last, mode) => {
                last.extent = last.extent * mode.extent;
            }
            _ => modes.push(mode),
        }
    }
    modes
}

/// Whether `next` steps by exactly the span of `first`.
pub(super) fn continues<L: Leaf>(first: Mode<L>, next: Mode<L>) -> bool {
    first.extent.as_const().is_some() && first.stride.times(first.extent) == Ok(next.stride)
}
