//! A tile's rows of the scores: which columns they see, and what happens to a score before the softmax.

use std::collections::hash_map::{Entry, HashMap};
use std::ops::Range;

use cute_ptx::prelude::*;

use super::problem::{Argument, Problem, Sequence, Side};
use super::scores::{Scores, Source};
use crate::recipe::MAX_EXTENT;

/// Consecutive rows of one sequence's scores. If they are keys, the scores are transposed, and the columns are queries.
#[derive(Clone, Copy)]
pub(super) struct Rows<'a> {
    pub(super) problem: &'a Problem<'a>,
    pub(super) sequence: Sequence,
    pub(super) side: Side,
    /// The queries' head, or the first of them.
    pub(super) head: Int,
    /// The neighbouring rows that are one position of as many heads. It is 1 except in decoding.
    pub(super) heads: i64,
    /// They are the `index`-th tile of `count` rows.
    pub(super) index: Int,
    pub(super) count: i64,
}

impl Rows<'_> {
    /// Part `index` of them, cut into `parts`: a warpgroup's.
    pub(super) fn part(self, parts: i64, index: Int) -> Self {
        Self { index: self.index * parts + index, count: self.count / parts, ..self }
    }

    /// The head of the keys and the values.
    pub(super) fn key_head(self) -> Int {
        self.head / self.problem.group
    }

    /// The length of the other side.
    pub(super) fn columns(self) -> Int {
        self.sequence.lengths[self.side.other() as usize]
    }

    /// How many of them lie within the sequence.
    pub(super) fn inside(self) -> Int {
        (self.sequence.lengths[self.side as usize] - self.index * self.count).max(0).min(self.count)
    }

    /// The position of `row` in its sequence. Rows past the end repeat the last.
    fn position(self, row: impl Into<Int>) -> Int {
        let last = self.sequence.lengths[self.side as usize] - 1;
        ((self.index * self.count + row.into()) / self.heads).min(last).max(0)
    }

    /// The column that has the same position as `row`. It may lie outside the scores.
    fn diagonal(self, row: impl Into<Int>) -> Int {
        let (own, other) = (self.sequence.lengths[self.side as usize], self.columns());
        (self.position(row) + self.problem.is_aligned_at_end.select(other - own, 0))
            .assume_within(-MAX_EXTENT..=MAX_EXTENT)
    }

    /// The columns that `row` sees, unless a closure hides them.
    pub(super) fn visible(self, row: impl Into<Int>) -> Range<Int> {
        let (diagonal, columns) = (self.diagonal(row), self.columns());
        let [before, after] = [self.side, self.side.other()].map(|side| self.problem.reach[side as usize]);
        let within = |column: Int| column.max(0).min(columns);
        before.map_or(0.into(), |before| within(diagonal - before))
            ..after.map_or(columns, |after| within(diagonal + after + 1))
    }

    /// The tiles of `width` columns that any row sees anything of, and at least one.
    pub(super) fn tiles(self, width: i64) -> Range<Int> {
        let first = self.visible(0).start / width;
        first..self.visible(self.count - 1).end.div_ceil(width).max(first + 1)
    }

    /// Calls `body` with each of `tiles`, and whether it needs a mask. Those that all rows see all of do not.
    pub(super) fn for_each_tile(
        self,
        tiles: Range<Int>,
        width: i64,
        body: impl Fn(Int, bool) -> Result,
    ) -> Result {
        let unmasked = self.unmasked(tiles.clone(), width);
        if self.is_limited_before() {
            for_step_fn(tiles.start..unmasked.start, 1, |tile| body(tile, true))?;
        }
        for_step_fn(unmasked.clone(), 1, |tile| body(tile, false))?;
        for_step_fn(unmasked.end..tiles.end, 1, |tile| body(tile, true))
    }

    /// As [`for_each_tile`](Self::for_each_tile), for all [`tiles`](Self::tiles) from the last to the first. Where `masks_all`
    /// holds, each needs a mask.
    pub(super) fn for_each_tile_in_reverse(
        self,
        width: i64,
        masks_all: Pred,
        body: impl Fn(Int, bool) -> Result,
    ) -> Result {
        let tiles = self.tiles(width);
        let Range { start, end } = self.unmasked(tiles.clone(), width);
        let end = masks_all.select(start, end);
        in_reverse(end..tiles.end, |tile| body(tile, true))?;
        in_reverse(start..end, |tile| body(tile, false))?;
        if self.is_limited_before() {
            in_reverse(tiles.start..start, |tile| body(tile, true))?;
        }
        Ok(())
    }

    /// Masks the first of `tiles` if it needs that, behind a branch. Returns whether it is left to [`adjust`](Self::adjust) instead.
    pub(super) fn mask_first(self, scores: &RegisterTile, tiles: Range<Int>) -> Result<bool> {
        if self.problem.spec.scores.is_some() {
            return Ok(true);
        }
        let unmasked = self.unmasked(tiles.clone(), scores.shape()[1]);
        let needs_mask = unmasked.start.gt(tiles.start) | unmasked.end.le(tiles.start);
        when(needs_mask, || self.adjust(scores, tiles.start, true).map(drop)).map(|()| false)
    }

    fn is_limited_before(self) -> bool {
        self.problem.reach[self.side as usize].is_some()
    }

    /// Those of `tiles` that all rows see all of.
    fn unmasked(self, tiles: Range<Int>, width: i64) -> Range<Int> {
        let start = match self.is_limited_before() {
            true => self.visible(self.count - 1).start.div_ceil(width).min(tiles.end).max(tiles.start),
            false => tiles.start,
        };
        start..(self.visible(0).end / width).min(tiles.end).max(start)
    }

    /// Applies the closure and the mask to the `tile`-th tile of `scores`, in place. Returns the closure's derivatives.
    pub(super) fn adjust(
        self,
        scores: &RegisterTile,
        tile: Int,
        needs_mask: bool,
    ) -> Result<Option<RegisterTile>> {
        let first = (tile * scores.shape()[1]).assume_within(0..=MAX_EXTENT);
        let closure = self.problem.spec.scores.as_ref();
        let slopes = closure.map(|closure| self.apply(closure, scores, first, needs_mask)).transpose()?;
        if needs_mask {
            let sees = |row, column: Int| {
                let Range { start, end } = self.visible(row);
                column.ge(start - first) & column.lt(end - first)
            };
            scores.assign(&scores.mask(sees, Float::from(f64::NEG_INFINITY))?)?;
        }
        Ok(slopes)
    }

    fn apply(
        self,
        closure: &Scores,
        scores: &RegisterTile,
        first: Int,
        may_overhang: bool,
    ) -> Result<RegisterTile> {
        let Self { problem, sequence, side, .. } = self;
        let (mut loaded, mut results) = (HashMap::new(), Vec::new());
        for (score, at) in scores.fragment()?.values::<Float>()?.into_iter().zip(scores.coordinates()?) {
            let (row, column) = (at[0], first + at[1]);
            let exists = Pred::from(!may_overhang) | column.lt(self.columns());
            let head = self.head + (self.index * self.count + row) % self.heads;
            let (query, key, distance) = match side {
                Side::Queries => (self.position(row), column, self.diagonal(row) - column),
                Side::Keys => (column, self.position(row), column - self.diagonal(row)),
            };
            let mut arguments = vec![(score * problem.scale).into()];
            for (index, argument) in problem.arguments.iter().enumerate() {
                arguments.push(match argument {
                    Argument::Place(Source::Sequence) => sequence.number.into(),
                    Argument::Place(Source::Head) => head.into(),
                    Argument::Place(Source::Query) => query.into(),
                    Argument::Place(Source::Key) => key.into(),
                    Argument::Place(_) => distance.assume_within(i32::MIN.into()..=i32::MAX.into()).into(),
                    Argument::Scalar(value) => (*value).into(),
                    Argument::Input(tensor) => {
                        // Scores that share an element, through a stride of 0, share its load.
                        let coord =
                            (sequence.number, head, sequence.first[0] + query, sequence.first[1] + key);
                        let along_row = tensor.layout().leaves()[2 + side.other() as usize].stride.scale();
                        let value = match loaded.entry((index, tensor.locate(coord)?.linear())) {
                            Entry::Occupied(known) => *known.get(),
                            Entry::Vacant(place) => *place.insert(
                                tensor.get_if::<Float>(exists | Pred::from(along_row == 0.into()), coord)?,
                            ),
                        };
                        value.to_f32().into()
                    }
                });
            }
            results.push(closure.call_where(exists, &arguments)?);
        }
        let slopes = scores.like(DType::F32)?;
        scores.fragment()?.assign(results.iter().map(|result| result[0]))?;
        slopes.fragment()?.assign(results.iter().map(|result| result[1])).map(|()| slopes)
    }
}

/// Calls `body` with each of `tiles`, from the last to the first.
pub(super) fn in_reverse(tiles: Range<Int>, body: impl Fn(Int) -> Result) -> Result {
    let last = *tiles.end.range().end();
    for_step_fn(0.into()..tiles.end - tiles.start, 1, |done| {
        body((tiles.end - 1 - done).assume_within(0..=last))
    })
}
