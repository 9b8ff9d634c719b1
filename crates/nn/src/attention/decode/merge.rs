//! Weighs each split's result by its share of the row's sum. A block takes one query of one head.

use std::f32::consts::LOG2_E;

use cute_collective::load::coalesced_copy;
use cute_ptx::prelude::*;

use super::across_lanes;
use super::partials::Partials;
use crate::attention::problem::{Problem, Side, Spec};
use crate::recipe::Recipe;

const VECTOR: i64 = 4;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Merge {
    spec: Spec,
    threads: i64,
    /// The splits whose results it loads at a time, and those whose statistics each lane does.
    in_flight: [i64; 2],
}

impl Merge {
    /// Many splits mean few rows, and so a time that is all latency. Few mean many blocks, whose instructions then count.
    pub(super) fn new(spec: Spec, splits: usize) -> Self {
        let (threads, in_flight) = match splits {
            ..=4 => (WARP, [4, 1]),
            5..=32 => (spec.width / 2, [16, 1]),
            _ => (256, [8192 / spec.width, 8]),
        };
        Self { spec, threads, in_flight }
    }
}

impl Recipe for Merge {
    fn name(&self) -> &'static str {
        "attention_merge"
    }

    fn threads(&self) -> i64 {
        self.threads
    }

    fn record(&self, builder: &mut Builder) -> Result {
        let Self { ref spec, threads, in_flight: [step, in_flight] } = *self;
        let (problem, width) = (Problem::declare(builder, spec)?, spec.width);
        let Partials { splits, rows, results, statistics } = Partials::declare(builder, &problem)?;
        let output = problem.tensor(builder, "output", Side::Queries)?;
        let place = Coords::identity(&[rows, problem.extents[1][1], problem.extents[0][2]])?
            .coordinate(block_idx(0))?;
        let own = |tensor: &Tensor<Global>| {
            let own = tensor.slice((.., .., place[0], place[1], place[2]))?;
            Ok::<_, Error>(own.with_layout(own.layout().select(&[1, 0])?))
        };
        let (results, statistics) = (own(&results)?, own(&statistics)?);

        // Every warp finds the largest score, the splits up to the last that has a result, and the sum.
        let (largest, used) = (Var::float(f32::MIN), Var::int(0, 0..=*splits.range().end()));
        // Calls `body` with each of a lane's splits and its statistics, of which several are loaded at a time.
        let for_each_split = |body: &dyn Fn(Int, [Float; 2])| {
            for_step_fn(lane()..splits, in_flight * WARP, |first| {
                let load = |ahead: i64| {
                    let split = first + ahead * WARP;
                    let get = |number: i64| {
                        Ok::<_, Error>(split.lt(splits).select(
                            statistics.get_if::<Float>(split.lt(splits), (split, number))?,
                            f64::NEG_INFINITY,
                        ))
                    };
                    Ok((split.min(splits - 1), [get(0)?, get(1)?]))
                };
                let loaded = (0..in_flight).map(load).collect::<Result<Vec<_>>>()?;
                loaded.into_iter().for_each(|(split, numbers)| body(split, numbers));
                Ok(())
            })
        };
        for_each_split(&|split, [half_largest, log_sum]| {
            largest.set(largest.get().max(half_largest));
            used.set(log_sum.gt(f64::NEG_INFINITY).select(split + 1, used.get()));
        })?;
        let (largest, used) = (across_lanes(largest.get(), Float::max), across_lanes(used.get(), Int::max));
        let scale = problem.softmax_scale() * LOG2_E * 2.0;
        let weight =
            |half_largest: Float, log_sum: Float| (half_largest - largest).mul_add(scale, log_sum).exp2();
        let total = Var::float(0.0);
        for_each_split(&|_, [half_largest, log_sum]| total.set(total.get() + weight(half_largest, log_sum)))?;
        let total = across_lanes(total.get(), |a, b| a + b);

        let shape = [step, width];
        let copy = coalesced_copy(CopyAtom::vector(DType::F32, VECTOR)?, Major::K, shape, threads)?
            .thread(thread_idx(0));
        let sums = RegisterTile::for_copy(&copy, shape)?;
        sums.fill(0.0)?;
        for_step_fn(0.into()..used.div_ceil(step), 1, |index| {
            let load = |tile: RegisterTile, tensor: &Tensor<Global>, column: i64| {
                let (shape, coords) =
                    ([step, tile.shape()[1]], Coords::identity(&[used, tensor.layout().extents()[1]])?);
                tile.load(
                    &tensor.local_tile(shape, (index, column))?,
                    Some(&coords.local_tile(shape, (index, column))?),
                )
                .map(|()| tile)
            };
            let values = load(sums.like(DType::F32)?, &results, 0)?;
            let statistic = |column| load(sums.per_row(DType::F32)?, &statistics, column);
            let shares = statistic(0)?
                .zip(&statistic(1)?, |half_largest, log_sum| weight(half_largest, log_sum) * total.recip())?;
            let shares = shares.mask(|row, _| (index * step + row).lt(used), Float::from(0.0))?;
            // A split whose keys a query does not see may have left anything.
            let terms = values
                .zip(&shares, |value: Float, share: Float| share.equals(0.0).select(share, value * share))?;
            sums.assign(&sums.zip(&terms, |sum: Float, term: Float| sum + term)?)
        })?;

        let merged =
            sums.reduce_columns(|a: Float, b| a + b)?.map(|sum: Float| total.is_nan().select(total, sum))?;
        let (query, head) = (place[0] / problem.group, place[1] * problem.group + place[0] % problem.group);
        let to = output
            .cut(&|whole| Ok(whole.slice((.., .., head, place[2]))?.local_tile([1, width], (query, 0))?))?;
        merged.convert(spec.dtype)?.store(&to, Some(to.coords()))
    }
}
