//! Sets of byte offsets.

use std::ops::Range;

/// A set of offsets, as sorted ranges that neither overlap nor touch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct RangeSet(Vec<Range<u64>>);

impl RangeSet {
    pub(crate) fn of(range: Range<u64>) -> Self {
        let mut set = Self::default();
        set.push(range);
        set
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds a range that starts at or after the start of every range so far.
    pub(crate) fn push(&mut self, range: Range<u64>) {
        match self.0.last_mut() {
            _ if range.is_empty() => {}
            Some(last) if range.start <= last.end => last.end = last.end.max(range.end),
            _ => self.0.push(range),
        }
    }

    /// The parts of `range` that are in the set.
    pub(crate) fn within(&self, range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let first = self.0.partition_point(|held| held.end <= range.start);
        let clipped =
            self.0[first..].iter().map(move |held| held.start.max(range.start)..held.end.min(range.end));
        clipped.take_while(|part| !part.is_empty())
    }

    /// The first offset of `range` that is not in the set.
    pub(crate) fn first_missing(&self, range: Range<u64>) -> Option<u64> {
        let covered_to = match self.within(range.clone()).next() {
            Some(part) if part.start == range.start => part.end,
            _ => range.start,
        };
        (covered_to < range.end).then_some(covered_to)
    }

    pub(crate) fn add(&mut self, other: &Self) {
        let mut ranges = std::mem::take(&mut self.0);
        ranges.extend(other.0.iter().cloned());
        ranges.sort_by_key(|range| range.start);
        ranges.into_iter().for_each(|range| self.push(range));
    }

    pub(crate) fn remove(&mut self, other: &Self) {
        for range in std::mem::take(&mut self.0) {
            let mut start = range.start;
            for hole in other.within(range.clone()) {
                self.push(start..hole.start);
                start = hole.end;
            }
            self.push(start..range.end);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn agrees_with_a_set_of_offsets(edits in prop::collection::vec((any::<bool>(), 0..60u64, 0..20u64), 0..20)) {
            let (mut set, mut model) = (RangeSet::default(), BTreeSet::new());
            for (is_added, start, length) in edits {
                let range = start..start + length;
                prop_assert_eq!(set.first_missing(range.clone()), range.clone().find(|offset| !model.contains(offset)));
                if is_added {
                    set.add(&RangeSet::of(range.clone()));
                    model.extend(range);
                } else {
                    set.remove(&RangeSet::of(range.clone()));
                    model.retain(|offset| !range.contains(offset));
                }
                prop_assert_eq!(&set.within(0..100).flatten().collect::<BTreeSet<_>>(), &model);
            }
        }
    }
}
