//! The forward pass for every GPU: all warps copy with `cp.async`, and each multiplies 16 or 32 queries with `mma.sync`.

use cute_collective::prelude::*;
use cute_ptx::typed::prelude::*;

use super::operands::{ForwardSpec, Operands};
use crate::attention::loads::Feed;
use crate::attention::online::{OnlineSoftmax, rescale};
use crate::attention::problem::{Problem, Side, work_in};
use crate::attention::rows::Rows;
use crate::attention::schedule::Schedule;
use crate::recipe::Recipe;

/// The kernel for one element type and one tile. It is a macro because those are parts of its layouts' types.
macro_rules! kernel {
    ($Element:ident, [$queries:tt, $keys:tt, $width:tt], $warps:tt, $builder:expr, $operands:expr, $rows:expr) => {{
        let (builder, operands, rows): (&mut Builder, &Operands, Rows<'_>) = ($builder, $operands, $rows);

        // A stage holds a tile of keys and one of values. With one barrier for both, warps drift apart, and one's softmax
        // overlaps another's MMAs.
        let atom = KMajorAtom::<$Element, 128>::default();
        let queries = Tensor::shared(builder, atom.tile_to_shape(shape!(($queries, $width, 1))))?;
        let keys = Tensor::shared(builder, atom.tile_to_shape(shape!(($keys, $width, 2))))?;
        let values = Tensor::shared(builder, atom.tile_to_shape(shape!(($keys, $width, 2))))?;
        let ring = AsyncStages::new(2)?;

        let feeds = [Feed::new(operands.k.clone(), Side::Keys, &keys), Feed::new(operands.v.clone(), Side::Keys, &values)];
        let (tiles, key_head) = (rows.tiles($keys), (rows.sequence, rows.key_head()));
        // Past the end, the last tile is fetched again. A branch here would keep ptxas from interleaving the copies with MMAs.
        let fetch = |tile: Int| {
            let (tile, stage) = (tile.min(tiles.end - 1), ring.acquire());
            feeds.iter().try_for_each(|feed| feed.load_by_threads(key_head, tile, stage, $warps * WARP)).map(|()| ring.commit())
        };
        let q = Feed::new(operands.q.clone(), Side::Queries, &queries);
        q.load_by_threads((rows.sequence, rows.head), rows.index, 0.into(), $warps * WARP)?;
        ring.commit();
        fetch(tiles.start)?;

        let atom = MmaSync::<16, 8, 16, $Element, $Element, F32>::default();
        let warps = TiledMma::new(atom, layout!(($warps,1):(1,0))).thread(thread_idx(0));
        let scores = RegisterTile::for_mma(warps, operand::C, shape!(($queries, $keys)))?;
        let result = RegisterTile::for_mma(warps, operand::C, shape!(($queries, $width)))?.filled(0.0)?;
        let softmax = OnlineSoftmax::new(rows, operands.top_exponent, &scores)?;

        // The queries stay in registers, if the accumulators and any closure leave room.
        let load_queries = |step: i64| queries.local_tile(shape!(($queries, 16)), (0, step, 0))?.load_for(warps, operand::A);
        let mut held = Vec::new();
        if $width == 64 && rows.problem.spec.scores.is_none() {
            cp_async_wait(1);
            sync_block();
            held = (0..$width / 16).map(load_queries).collect::<Result<_>>()?;
        }

        // Only one MMA's depth of a tile of keys or values is in registers at a time.
        rows.for_each_tile(tiles.clone(), $keys, |tile, needs_mask| {
            let stage = ring.next_full();
            let (keys, values) = (keys.slice((.., .., stage))?, values.slice((.., .., stage))?.transposed()?);
            fetch(tile + 1)?;

            scores.fill(0.0)?;
            for step in 0..$width / 16 {
                let queries = held.get(step as usize).cloned().map_or_else(|| load_queries(step), Ok)?;
                let keys = keys.local_tile(shape!(($keys, 16)), (0, step))?.load_for(warps, operand::B)?;
                mma(warps, &queries, &keys, &scores)?;
            }
            rescale(&result, &softmax.absorb(&scores, tile, needs_mask)?)?;

            let weights = scores.to_operand(warps, operand::A)?;
            for step in 0..$keys / 16 {
                let values = values.local_tile(shape!(($width, 16)), (0, step))?.load_for(warps, operand::B)?;
                mma(warps, &weights.local_tile(shape!(($queries, 16)), (0, step))?, &values, &result)?;
            }
            Ok(())
        })?;
        cp_async_wait(0);

        let (totals, output) = (softmax.finish()?, rows.sequence.alone(&operands.output, Side::Queries, rows.head)?);
        let work = work_in(&output, [$queries, $width], rows.index);
        Epilogue::for_mma(warps)?.run(work, &*totals.normalized(&result)?, &[&DirectStore::new(&output)])?;
        operands.store_totals(rows, &totals)
    }};
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct MmaSyncKernel(pub(super) ForwardSpec);

impl MmaSyncKernel {
    /// The queries of a block. Each tile fits the 99 KiB of sm_86, sm_89 and sm_120a.
    pub(super) fn queries(&self) -> i64 {
        if self.0.spec.width == 256 { 64 } else { 128 }
    }

    /// 32 queries for each warp halve its loads of keys and values, but leave no registers for a closure.
    fn warps(&self) -> i64 {
        if self.0.spec.scores.is_some() { self.queries() / 16 } else { 4 }
    }
}

impl Recipe for MmaSyncKernel {
    fn name(&self) -> &'static str {
        "attention_mma"
    }

    fn threads(&self) -> i64 {
        self.warps() * WARP
    }

    fn record(&self, builder: &mut Builder) -> Result {
        let ForwardSpec { spec, writes } = &self.0;
        builder.blocks_per_sm(1);
        let problem = Problem::declare(builder, spec)?;
        let operands = Operands::declare(builder, &problem, *writes)?;
        let schedule = Schedule::declare(builder, &problem, Side::Queries, self.queries());
        schedule.with_tile(block_idx(0), |rows| {
            macro_rules! of_width {
                ($Element:ident) => {
                    match (spec.width, self.warps()) {
                        (64, 4) => kernel!($Element, [128, 64, 64], 4, builder, &operands, rows),
                        (64, _) => kernel!($Element, [128, 64, 64], 8, builder, &operands, rows),
                        (128, 4) => kernel!($Element, [128, 32, 128], 4, builder, &operands, rows),
                        (128, _) => kernel!($Element, [128, 64, 128], 8, builder, &operands, rows),
                        _ => kernel!($Element, [64, 32, 256], 4, builder, &operands, rows),
                    }
                };
            }
            if spec.dtype == DType::F16 { of_width!(F16) } else { of_width!(BF16) }
        })
    }
}
