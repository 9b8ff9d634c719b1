//! One warp's attention to its split of a sequence's keys.
//!
//! The rows of its MMAs are the queries of all heads that share a key head, so each key is read once. It copies its keys
//! with `cp.async`, which can follow a page table where TMA would need a box for each page.

use std::ops::Range;

use cute_collective::prelude::*;
use cute_ptx::prelude::*;

use super::across_lanes;
use super::partials::Partials;
use crate::attention::loads::transposed;
use crate::attention::online::{OnlineSoftmax, rescale};
use crate::attention::problem::{Problem, Sequence, Side, Spec, VECTOR};
use crate::attention::rows::Rows;
use crate::attention::warps::{SourceOfA, multiply, warps_along_rows};
use crate::recipe::{Recipe, array_param, extent_param};

const KEYS: i64 = 32;
/// More warps hide latency better than more stages.
const STAGES: i64 = 2;
/// A split with fewer keys would write nearly as much as it reads.
pub(super) const LEAST_KEYS: i64 = 64;
/// The keys that share a look-up in the page table, if pages are whole multiples of them.
const RUN: i64 = 16;
/// The sequences whose mean length stands for the batch's.
const SAMPLED_SEQUENCES: i64 = 256;
/// Where the warps take several waves anyway, a split has about this many keys, so that the last wave is short.
pub(super) const MANY_KEYS: i64 = 1024;
/// The shared memory that the hardware takes for each block.
const RESERVED_BYTES: i64 = 1024;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Split {
    spec: Spec,
    group: i64,
    page_size: i64,
    rows: i64,
    has_flag: bool,
}

impl Split {
    pub(super) fn new(spec: Spec, [group, queries, page_size]: [usize; 3], has_flag: bool) -> Self {
        let rows = if group * queries > 16 && spec.width <= 128 && spec.scores.is_none() { 32 } else { 16 };
        Self { spec, group: group as i64, page_size: page_size as i64, rows, has_flag }
    }

    pub(super) fn rows(&self) -> i64 {
        self.rows
    }

    pub(super) fn shared_bytes(&self) -> usize {
        ((self.rows + 2 * STAGES * KEYS) * self.spec.width * 2 + RESERVED_BYTES) as usize
    }

    /// Starts copying the rows of `tile` with `cp.async`. `locate` gives each one's position, head and batch in `tensor`, and
    /// whether it exists. Those that do not become zeros.
    fn gather(
        &self,
        tensor: &Tensor<Global>,
        tile: &Tensor<Shared>,
        locate: &dyn Fn(Int) -> Result<([Int; 3], Pred)>,
    ) -> Result {
        let (atom, rows) =
            (CopyAtom::cp_async(self.spec.dtype, VECTOR)?, tile.layout().to_const()?.extents()[0]);
        let copy = coalesced_copy(atom.clone(), Major::K, [rows, 64], WARP)?.thread(thread_idx(0));
        // Both are (vector, rows, columns).
        let (to, own) =
            (copy.partition_dst(tile)?, copy.partition_src(&Coords::identity(&tile.layout().extents())?)?);
        let steps = own.layout().to_const()?.extents();
        for down in 0..steps[1] {
            let ([position, head, batch], exists) = locate(own.coordinate((0, down, 0))?[0])?;
            let (row, length) = (
                tensor.slice((position, .., head, batch))?,
                exists.select(tensor.layout().extents()[1] / VECTOR, 0) * VECTOR,
            );
            for across in 0..steps[2] {
                let vector = own.coordinate((0, down, across))?[1] / VECTOR;
                let coords = Coords::identity(&[length])?.local_tile([VECTOR], vector)?;
                copy_atoms(
                    &atom,
                    &row.local_tile([VECTOR], vector)?,
                    &to.slice((.., down, across))?,
                    Some(&coords),
                )?;
            }
        }
        Ok(())
    }
}

/// The tiles of keys that are the `split`-th share of `all`. The last of the `splits` may have none.
///
/// One wave has `fair` warps for each sequence. If that is at least 1, they are dealt out by `relative` length and rounded down,
/// so that no second wave is needed.
fn share_of(all: Range<Int>, [split, splits]: [Int; 2], [fair, relative]: [Float; 2]) -> Range<Int> {
    let count = (all.end - all.start).max(0);
    // The margin keeps equal lengths from losing a split to rounding.
    let in_one_wave = fair.mul_add(relative, 0.01).min(splits.to_f32()).floor().round_to_i32();
    let used = fair.ge(1.0).select(in_one_wave, count.div_ceil(MANY_KEYS / KEYS)).min(splits).max(1);
    let each = count.div_ceil(used).max(LEAST_KEYS / KEYS);
    let start = (all.start + split * each).min(all.end);
    start..(start + each).min(all.end)
}

/// The mean of the first sequences' lengths, each limited to `most`. The whole warp must call it.
fn mean_length(lengths: &Tensor<Global>, most: Int) -> Result<Float> {
    let (count, mut sum) = (lengths.layout().size().min(SAMPLED_SEQUENCES), Float::from(0.0));
    for first in (0..SAMPLED_SEQUENCES).step_by(WARP as usize) {
        sum = sum
            + lengths.get_if::<Int>((lane() + first).lt(count), lane() + first)?.max(0).min(most).to_f32();
    }
    Ok(across_lanes(sum, |a, b| a + b) / count.to_f32())
}

impl Recipe for Split {
    fn name(&self) -> &'static str {
        "attention_decode"
    }

    fn threads(&self) -> i64 {
        WARP
    }

    fn record(&self, builder: &mut Builder) -> Result {
        let Self { ref spec, group, page_size, rows: count, .. } = *self;
        let problem = Problem::declare(builder, spec)?;
        let ([queries, _, batch], [_, key_heads, pool]) = (problem.extents[0], problem.extents[1]);
        let partials = Partials::declare(builder, &problem)?;
        let (fair, top_exponent) = (builder.f32_param("fair_splits"), builder.f32_param("top_exponent"));
        let most_seen = extent_param(builder, "most_seen", 1);
        let most_pages = extent_param(builder, "most_pages", 1);
        let table = array_param(builder, "table", DType::I32, 1, [most_pages, batch])?;
        let lengths = array_param(builder, "lengths", DType::I32, 1, [batch])?;
        let q = problem.tensor(builder, "q", Side::Queries)?;
        let cache = [problem.tensor(builder, "k", Side::Keys)?, problem.tensor(builder, "v", Side::Keys)?];
        let flag = self
            .has_flag
            .then(|| array_param(builder, "error", DType::I32, 1, [Int::from(1)]))
            .transpose()?;

        let mut allocate = |rows, stages| {
            builder.shared(swizzled_stages(
                spec.dtype,
                Major::K,
                SwizzleWidth::B128,
                [rows, spec.width, stages],
            )?)
        };
        let (held_queries, stages) =
            (allocate(count, 1)?.slice((.., .., 0))?, [allocate(KEYS, STAGES)?, allocate(KEYS, STAGES)?]);

        // The merge is small, and its launch would otherwise be a good part of a short call.
        if builder.arch() >= Arch::Sm90a {
            let_later_kernels_start();
        }

        // Neighbouring blocks read the same pages. The later splits, which are often empty, start last.
        let place = Coords::identity(&[partials.rows.div_ceil(count), key_heads, batch, partials.splits])?
            .coordinate(block_idx(0))?;
        let (index, key_head, number, split) = (place[0], place[1], place[2], place[3]);
        let length: Int = lengths.get(number)?;
        let keys = length.max(0).min((most_pages * page_size).assume_within(0..=MAX_EXTENT));
        let sequence = Sequence { number, batch: number, first: [0.into(); 2], lengths: [queries, keys] };
        let head = (key_head * group).assume_within(0..=MAX_EXTENT);
        let rows =
            Rows { problem: &problem, sequence, side: Side::Queries, head, heads: group, index, count };
        let seen = rows.visible(0).start..rows.visible(count - 1).end;
        let relative = keys.min(most_seen).to_f32() / mean_length(&lengths, most_seen)?.max(1.0);
        let tiles =
            share_of(seen.start / KEYS..seen.end.div_ceil(KEYS), [split, partials.splits], [fair, relative]);

        let (ring, has_error) = (AsyncStages::new(STAGES)?, Var::pred(!keys.equals(length)));
        let first_key = |tile: Int, run: i64| {
            (tile * KEYS + run * RUN).assume_within(0..=MAX_EXTENT + (STAGES + 2) * KEYS)
        };
        // The page of `count` keys from `first` on, if any is needed, and else 0.
        let look_up = |tile: Int, first: Int, count: i64| {
            let is_needed = tile.lt(tiles.end) & first.gt(seen.start - count) & first.lt(seen.end);
            table.get_if::<Int>(is_needed, (first / page_size, number))
        };
        // Whole runs are looked up a tile ahead, so that no copy waits for the table.
        let mut next_pages = Vec::new();
        for run in (0..KEYS / RUN).filter(|_| page_size % RUN == 0) {
            let page = look_up(tiles.start, first_key(tiles.start, run), RUN)?;
            next_pages.push(Var::int(page, i32::MIN.into()..=i32::MAX.into()));
        }
        let fetch = |tile: Int| {
            let stage = ring.acquire();
            let checked = |page: Int| {
                let exists = page.ge(0) & page.lt(pool);
                has_error.set(has_error.get() | !exists);
                (page.max(0), exists)
            };
            for run in 0..KEYS / RUN {
                let (first, next) = (first_key(tile, run), next_pages.get(run as usize));
                let of_run = next.map(|page| checked(page.get()));
                if let Some(next) = next {
                    next.set(look_up(tile + 1, first_key(tile + 1, run), RUN)?);
                }
                let locate = |row: Int| {
                    let is_needed =
                        tile.lt(tiles.end) & row.ge(seen.start - first) & row.lt(seen.end - first);
                    let (page, exists) =
                        of_run.map_or_else(|| look_up(tile, first + row, 1).map(checked), Ok)?;
                    let position =
                        if next.is_some() { first % page_size + row } else { (first + row) % page_size };
                    Ok(([position, key_head, page], is_needed & exists))
                };
                for (tensor, stages) in cache.iter().zip(&stages) {
                    self.gather(tensor, &stages.local_tile([RUN, spec.width], (run, 0, stage))?, &locate)?;
                }
            }
            ring.commit();
            Ok::<_, Error>(())
        };

        let warp = warps_along_rows(spec.dtype, 1)?;
        let scores = RegisterTile::for_mma(&warp, Operand::C, [count, KEYS])?;
        let softmax = OnlineSoftmax::new(rows, top_exponent, &scores)?;
        // `(row, number)` of this split, from its `first` number on.
        let store = |tile: &RegisterTile, tensor: &Tensor<Global>, first: i64| {
            let own = tensor.slice((.., split, .., key_head, number))?;
            let own = PredicatedTensor::new(&own.with_layout(own.layout().select(&[1, 0])?))?;
            let to = own.cut(&|whole| Ok(whole.local_tile([count, tile.shape()[1]], (index, first))?))?;
            tile.store(&to, Some(to.coords()))
        };

        when(tiles.start.lt(tiles.end), || {
            self.gather(&q, &held_queries, &|row| {
                let row = index * count + row;
                Ok(([row / group, head + row % group, number], row.lt(partials.rows)))
            })?;
            (0..STAGES - 1).try_for_each(|ahead| fetch(tiles.start + ahead))?;
            let result = RegisterTile::for_mma(&warp, Operand::C, [count, spec.width])?;
            result.fill(0.0)?;
            for_step_fn(tiles.clone(), 1, |tile| {
                let stage = ring.next_full();
                fetch(tile + (STAGES - 1))?;
                scores.fill(0.0)?;
                multiply(
                    &warp,
                    SourceOfA::Shared(&held_queries),
                    &stages[0].slice((.., .., stage))?,
                    &scores,
                )?;
                rescale(&result, &softmax.absorb(&scores, tile, true)?)?;
                multiply(
                    &warp,
                    SourceOfA::Scores(&scores),
                    &transposed(&stages[1].slice((.., .., stage))?)?,
                    &result,
                )
            })?;
            cp_async_wait(0);
            store(&softmax.finish()?.normalized(&result)?, &partials.results, 0)
        })?;

        let (has_error, [half_largest, log_sum]) =
            (!ballot(has_error.get()).equals(0), softmax.finish()?.statistics()?);
        store(&half_largest, &partials.statistics, 0)?;
        store(
            &log_sum.map(|log_sum: Float| has_error.select(f64::NAN.into(), log_sum))?,
            &partials.statistics,
            1,
        )?;
        let raise =
            |flag: &Tensor<Global>| AtomicRef::new(flag, 0, Scope::Device)?.store(1, MemoryOrder::Relaxed);
        flag.iter().try_for_each(|flag| when(has_error & lane().equals(0), || raise(flag)))
    }
}
