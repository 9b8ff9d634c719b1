//! The lowest and highest offset of a swizzled layout, found without visiting every coordinate.
//!
//! A swizzle maps each aligned block of `2^k` offsets into a block that is easy to bound. So the search
//! halves blocks, the most promising first, and skips those that the layout misses or that cannot beat the
//! best offset so far.

use std::cmp::Reverse;
use std::ops::RangeInclusive;

use super::leaf::checked_add;
use super::{Layout, Result, Swizzle};

/// The steps after which a search settles for a bound. Layouts that tile memory need a few hundred.
const BUDGET: u32 = 1 << 18;

/// The range of `swizzle(offset + layout(c))`.
pub(super) fn range(swizzle: Swizzle, offset: i64, layout: &Layout) -> Result<Option<RangeInclusive<i64>>> {
    let Some(plain) = layout.offset_range()? else { return Ok(None) };
    let (lowest, highest) = (checked_add(offset, *plain.start())?, checked_add(offset, *plain.end())?);
    if swizzle.period() == 1 {
        return Ok(Some(lowest..=highest));
    }
    // Counted from the lowest offset, every stride is positive.
    let mut modes: Vec<_> = layout
        .filtered_leaves()
        .iter()
        .map(|mode| (mode.extent.into(), mode.stride.scale().abs().into()))
        .collect();
    modes.sort_by_key(|&(_, stride)| Reverse(stride));
    let extreme = |flip| {
        let mut search =
            Search { swizzle, modes: &modes, lowest: lowest.into(), flip, budget: BUDGET, best: i64::MIN };
        search.visit_best_first([i64::MIN, 0], i64::MAX);
        search.best ^ flip
    };
    Ok(Some(extreme(!0)..=extreme(0)))
}

struct Search<'a> {
    swizzle: Swizzle,
    /// `(extent, stride)`, largest stride first.
    modes: &'a [(i128, i128)],
    lowest: i128,
    /// XORed into each offset: all ones reverse the order, and so turn the highest into the lowest.
    flip: i64,
    budget: u32,
    best: i64,
}

impl Search<'_> {
    /// Visits the two blocks of offsets `start | x`, where `x` is any part of the low bits `free`.
    fn visit_best_first(&mut self, starts: [i64; 2], free: i64) {
        let changed_bits = free | (self.swizzle.apply(free) ^ free);
        let mut blocks = starts.map(|start| ((self.swizzle.apply(start) ^ self.flip) | changed_bits, start));
        blocks.sort_by_key(|&(bound, _)| Reverse(bound));
        for (bound, start) in blocks {
            let first = i128::from(start) - self.lowest;
            if bound <= self.best || !self.may_reach(0, first, first + i128::from(free)) {
                continue;
            }
            if free == 0 || self.budget == 0 {
                self.best = bound;
            } else {
                self.visit_best_first([start, start | (free / 2 + 1)], free / 2);
            }
        }
    }

    /// Whether the modes from `position` on have an offset in `first..=last`; true once the budget is spent.
    fn may_reach(&mut self, position: usize, first: i128, last: i128) -> bool {
        if self.budget == 0 {
            return true;
        }
        self.budget -= 1;
        let Some((&(extent, stride), smaller)) = self.modes[position..].split_first() else {
            return (first..=last).contains(&0);
        };
        let smaller_span: i128 = smaller.iter().map(|(extent, stride)| (extent - 1) * stride).sum();
        let fewest = ((first - smaller_span).max(0) + stride - 1) / stride;
        let most = last.div_euclid(stride).min(extent - 1);
        (fewest..=most)
            .rev()
            .any(|steps| self.may_reach(position + 1, first - steps * stride, last - steps * stride))
    }
}
