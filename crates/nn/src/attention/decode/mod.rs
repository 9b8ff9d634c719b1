//! Decoding from a paged KV cache.
//!
//! It is memory-bound, so the aim is to keep enough loads in flight on every SM. Each sequence's keys are split among warps that
//! share nothing, and a second kernel merges their results in a fixed order.

mod merge;
mod partials;
mod split;

use cute_ptx::{Scalar, WARP, shuffle_xor};
use cute_runtime::{Arg, args};

use super::call::Call;
use super::online::top_exponent;
use super::problem::Side;
use crate::array::Temporary;
use crate::error::ensure;
use crate::recipe::{Recipe, extent};
use crate::{ArrayMut, ArrayRef, DType, Result, Stream, StridedMut};
use split::Split;

/// A sequence that is long beside the others of its batch may take this many splits, however many warps there are already.
const SPLITS_OF_LONGEST: usize = 32;
/// So many warps on each SM keep DRAM busy. Further ones gain less than their merge costs, unless each has `AMPLE_KEYS`.
const LEAST_WARPS: usize = 4;
const AMPLE_KEYS: usize = 256;

/// Where the keys and the values of each sequence lie.
#[doc(alias = "block_table", alias = "PagedAttention")]
#[derive(Debug)]
pub struct Pages<'a> {
    /// `[batch, most pages]` of `i32`: each sequence's pages, in order. Entries past its length are not read.
    pub table: ArrayRef<'a, 2>,
    /// The `i32` number of each sequence's keys, with those of the queries' own positions. What lies past them has no effect.
    pub lengths: ArrayRef<'a, 1>,
    /// One `i32`, which is set to 1 if a page is not in the cache, or a length is negative or exceeds the table. Such a page is
    /// not read. Flag or no flag, the queries that would have seen it, or that have such a length, give NaN.
    pub error: Option<ArrayMut<'a, 1>>,
}

impl Call<'_> {
    /// Queues the forward pass for one or a few queries of each sequence. The first axis of the keys and the values counts pages,
    /// and their positions are those in a page. Pages are quickest if their size is a multiple of 16.
    pub fn decode<'o>(self, stream: &Stream, output: impl Into<StridedMut<'o>>, pages: Pages<'_>) -> Result {
        let ([queries, _, heads, batch], [page_size, _, key_heads, pool]) =
            (self.modes(Side::Queries), self.modes(Side::Keys));
        let (output, Pages { table, lengths, error }) = (output.into(), pages);
        let capacity = table.shape()[1].saturating_mul(page_size);
        ensure!(self.packed.is_none(), "decoding takes a batch of sequences, and not packed ones");
        let spec = self.check(pool, capacity)?;
        self.check_array("the output", output.view(), self.q.shape)?;
        table.expect("the page table", &[DType::I32], [batch, table.shape()[1]])?;
        lengths.expect("the lengths", &[DType::I32], [batch])?;
        error.iter().try_for_each(|error| error.view().expect("the error flag", &[DType::I32], [1]))?;
        if self.q.is_empty() {
            return Ok(());
        }
        ensure!(!self.k.is_empty(), "the cache is empty: its shape is {:?}", self.k.shape);
        extent("the number of keys in a row of the page table", capacity)?;

        let rows = heads / key_heads * queries;
        extent("the number of queries that share a key head", rows)?;
        let kernel = Split::new(spec.clone(), [heads / key_heads, queries, page_size], error.is_some());
        let (facts, tiles) =
            (stream.device().facts(), rows.div_ceil(kernel.rows() as usize) * key_heads * batch);
        let resident = facts.sm_count as usize * (facts.shared_bytes_per_sm as usize / kernel.shared_bytes());
        let most_seen =
            self.settings.reach()[0].map_or(capacity, |before| capacity.min(before.saturating_add(queries)));
        let worthwhile =
            (tiles.saturating_mul(most_seen) / AMPLE_KEYS).max(LEAST_WARPS * facts.sm_count as usize);
        let fair = resident.min(worthwhile) as f32 / tiles as f32;
        let in_one_wave = (fair as usize).clamp(1, most_seen.div_ceil(split::LEAST_KEYS as usize).max(1));
        let splits = in_one_wave.max(most_seen.div_ceil(split::MANY_KEYS as usize).min(SPLITS_OF_LONGEST));

        let partial =
            |count: usize| Temporary::new(stream, DType::F32, [batch * key_heads, rows, splits, count]);
        let (mut results, mut statistics) = (partial(spec.width as usize)?, partial(2)?);
        let mut args = self.args(None);
        args.extend(args![splits as i32, results.view_mut(), statistics.view_mut()]);
        args.extend(args![
            fair,
            top_exponent(spec.dtype, capacity),
            most_seen as i32,
            table.shape()[1] as i32,
            table,
            lengths
        ]);
        self.push(&mut args, [self.q, self.k, self.v]);
        args.extend(error.map(Arg::from));
        // SAFETY: the shapes have been checked, and the kernel checks each length and each page.
        unsafe { kernel.launch(stream, tiles * splits, &args) }?;

        let mut args = self.args(None);
        args.extend(args![splits as i32, results.view(), statistics.view()]);
        args.extend(self.strides(output.view()));
        args.push(output.into());
        // SAFETY: likewise.
        unsafe { merge::Merge::new(spec, splits).launch(stream, batch * heads * queries, &args) }
    }
}

fn across_lanes<T: Scalar>(own: T, combine: impl Fn(T, T) -> T) -> T {
    (0..WARP.ilog2()).fold(own, |value, step| combine(value, shuffle_xor(value, 1 << step)))
}
