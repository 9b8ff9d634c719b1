//! The forward pass for Hopper: persistent blocks, in which one thread loads with TMA and each of two or three warpgroups
//! multiplies 64 queries with `wgmma`.
//!
//! The softmax overlaps the MMAs in two ways. A warpgroup computes one tile's while the tensor cores weigh the values of the tile
//! before. And the warpgroups issue their MMAs in ping-pong, so that one's run during the others' softmax.

use cute_collective::prelude::*;
use cute_ptx::typed::prelude::*;

use super::operands::{ForwardSpec, Operands};
use crate::attention::loads::{Feed, clear_overhang};
use crate::attention::online::{OnlineSoftmax, rescale};
use crate::attention::problem::{Problem, Side, work_in};
use crate::attention::schedule::Schedule;
use crate::recipe::{Recipe, array_param};

/// The queries of a warpgroup.
const ROWS: i64 = 64;

/// The kernel for one element type, one tile, and the stages of its queries and its keys. It is a macro because those are parts of its layouts' types.
macro_rules! kernel {
    ($Element:ident, [$queries:tt, $keys:tt, $width:tt], [$query_stages:tt, $stages:tt], $builder:expr, $kernel:expr) => {{
        let (builder, kernel): (&mut Builder, &WgmmaKernel) = ($builder, $kernel);
        let (spec, warpgroups) = (&kernel.forward.spec, $queries / ROWS);
        let problem = Problem::declare(builder, spec)?;
        let operands = Operands::declare(builder, &problem, kernel.forward.writes)?;
        let schedule = Schedule::declare(builder, &problem, Side::Queries, $queries);
        let counter = array_param(builder, "counter", DType::I32, 1, [Int::from(1)])?;

        let atom = KMajorAtom::<$Element, 128>::default();
        let queries = Tensor::shared(builder, atom.tile_to_shape(shape!(($queries, $width, $query_stages))))?;
        let keys = Tensor::shared(builder, atom.tile_to_shape(shape!(($keys, $width, $stages))))?;
        let values = Tensor::shared(builder, atom.tile_to_shape(shape!(($keys, $width, $stages))))?;
        let q = Feed::new(operands.q.clone(), Side::Queries, &queries);
        let k = Feed::new(operands.k.clone(), Side::Keys, &keys);
        let v = Feed::new(operands.v.clone(), Side::Keys, &values);
        let staging = problem.staging(ROWS);
        let buffers = staging.allocate(builder, warpgroups)?;

        let warps = warpgroups * WARPGROUP / WARP;
        let order = kernel.has_ping_pong().then(|| OrderedBarrier::new(builder, warpgroups as u32)).transpose()?;
        let queue = TileQueue::new(builder, schedule.tiles(), &counter, warps)?;
        let q_ring = Ring::new(builder, $query_stages, warps)?;
        let (k_ring, v_ring) = (Ring::new(builder, $stages, warps)?, Ring::new(builder, $stages, warps)?);

        let producer = || {
            let (q_ring, k_ring, v_ring) = (q_ring.producer(), k_ring.producer(), v_ring.producer());
            queue.produce(|number| schedule.with_tile(number, |rows| {
                let (tiles, key_head) = (rows.tiles($keys), (rows.sequence, rows.key_head()));
                // The first keys have room before the queries do. After that, keys are needed one tile ahead of values.
                k_ring.fill(|slot| k.load_by_tma(key_head, tiles.start, slot))?;
                q_ring.fill(|slot| q.load_by_tma((rows.sequence, rows.head), rows.index, slot))?;
                for_step_fn(tiles.clone(), 1, |tile| {
                    when((tile + 1).lt(tiles.end), || k_ring.fill(|slot| k.load_by_tma(key_head, tile + 1, slot)))?;
                    v_ring.fill(|slot| v.load_by_tma(key_head, tile, slot))
                })
            }))
        };

        let consumer = |warpgroup: Int| {
            let thread = thread_idx(0) % WARPGROUP;
            let qk = TiledMma::new(Wgmma::<$keys, $Element, $Element, F32>::default(), layout!(1:0)).thread(thread);
            let pv = TiledMma::new(WgmmaRegisterA::<$width, $Element, $Element, F32>::default(), layout!(1:0)).thread(thread);
            let (q_ring, k_ring, v_ring) = (q_ring.consumer(), k_ring.consumer(), v_ring.consumer());
            let turn = order.map(|order| order.for_warpgroup(warpgroup));
            let epilogue = Epilogue::new(ChunkLayout::for_wgmma(pv.tiled(), staging.chunk()[1])?, thread);
            let store = StagedStore::new(staging, &buffers, &epilogue, warpgroup, &operands.output)?;

            queue.consume(|number| schedule.with_tile(number, |all_rows| {
                let (tiles, rows) = (all_rows.tiles($keys), all_rows.part(warpgroups, warpgroup));
                let scores = RegisterTile::for_mma(qk, operand::C, shape!((64, $keys)))?;
                let weights = RegisterTile::for_mma(pv, operand::A, shape!((64, $keys)))?;
                let result = RegisterTile::for_mma(pv, operand::C, shape!((64, $width)))?.filled(0.0)?;
                let softmax = OnlineSoftmax::new(rows, operands.top_exponent, &scores)?;
                let queries = queries.local_tile(shape!((64, $width)), (warpgroup, 0, q_ring.wait()))?;
                let start_scores = |stage: Int| {
                    wgmma_fence();
                    wgmma(qk, &queries, &keys.slice((.., .., stage))?, &scores, false).map(|()| wgmma_commit())
                };
                let start_weighing = |stage: Int| {
                    wgmma_fence();
                    wgmma(pv, &weights, &values.slice((.., .., stage))?.transposed()?, &result, true).map(|()| wgmma_commit())
                };

                start_scores(k_ring.wait())?;
                wgmma_wait(0);
                k_ring.release();
                softmax.absorb(&scores, tiles.start, rows.mask_first(&scores, tiles.clone())?)?;
                weights.assign(&scores)?;

                rows.for_each_tile(tiles.start + 1..tiles.end, $keys, |tile, needs_mask| {
                    let stage = k_ring.wait();
                    turn.iter().for_each(OrderedTurn::wait);
                    start_scores(stage)?;
                    start_weighing(v_ring.wait())?;
                    turn.iter().for_each(OrderedTurn::arrive);
                    wgmma_wait(1);
                    k_ring.release();
                    let shrink = softmax.absorb(&scores, tile, needs_mask)?;
                    wgmma_wait(0);
                    v_ring.release();
                    weights.assign(&scores)?;
                    rescale(&result, &shrink)
                })?;
                q_ring.release();

                let stage = v_ring.wait();
                if spec.is_packed {
                    clear_overhang(&[&v], rows.sequence, [tiles.end - 1, stage], warps * WARP)?;
                }
                start_weighing(stage)?;
                let totals = softmax.finish()?;
                wgmma_wait(0);
                v_ring.release();

                let output = problem.staged_head(&operands.output, (rows.sequence, Side::Queries), rows.head)?;
                let work = work_in(&output, [ROWS, $width], rows.index);
                epilogue.run(work, &*totals.normalized(&result)?, &[&store.to(&output)])?;
                operands.store_totals(rows, &totals)
            }))?;
            store.drain()
        };
        kernel.roles().thread(builder)?.run(producer, consumer)
    }};
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct WgmmaKernel {
    forward: ForwardSpec,
    /// The queries and the keys of a tile.
    tile: [i64; 2],
}

impl WgmmaKernel {
    /// Chooses the tile for so many queries and keys.
    pub(super) fn new(forward: ForwardSpec, [queries, keys]: [usize; 2]) -> Self {
        let spec = &forward.spec;
        let pads_little = |length: usize, side: usize, percent: usize| {
            !spec.is_packed
                && length.next_multiple_of(side) * 100 <= length.next_multiple_of(128) * (100 + percent)
        };
        let tile = match spec.width {
            // A closure needs registers of its own.
            256 if spec.scores.is_some() => [128, 32],
            _ if spec.scores.is_some() => [128, 64],
            // The exponentials take as long as the MMAs here, and a third warpgroup hides more of them.
            64 if pads_little(queries, 192, 8) => [192, 128],
            // Under a mask, a tile that is not square wastes more along the diagonal.
            128 if !spec.is_masked() && pads_little(keys, 160, 2) => [128, 160],
            256 => [128, 64],
            _ => [128, 128],
        };
        Self { forward, tile }
    }

    pub(super) fn queries(&self) -> i64 {
        self.tile[0]
    }

    /// With the widest heads the MMAs dominate, and there is little softmax to hide.
    fn has_ping_pong(&self) -> bool {
        self.forward.spec.width <= 128
    }

    fn roles(&self) -> WarpRoles {
        let warpgroups = self.queries() / ROWS;
        let registers = if warpgroups == 3 {
            RegisterSplit { producer: 32, consumer: 160 }
        } else if self.forward.spec.width <= 128 && self.tile[1] <= 128 {
            // With two stages of queries, the producer would spill.
            RegisterSplit { producer: 40, consumer: 232 }
        } else {
            RegisterSplit { producer: 24, consumer: 240 }
        };
        WarpRoles::new(warpgroups * WARPGROUP / WARP).with_registers(registers)
    }
}

impl Recipe for WgmmaKernel {
    fn name(&self) -> &'static str {
        "attention_wgmma"
    }

    fn threads(&self) -> i64 {
        self.roles().threads().into()
    }

    fn record(&self, builder: &mut Builder) -> Result {
        // Where there is room, the next tile's queries load while this one's are in use.
        macro_rules! of_tile {
            ($Element:ident) => {
                match (self.tile, self.forward.spec.width) {
                    ([192, _], _) => kernel!($Element, [192, 128, 64], [2, 3], builder, self),
                    ([_, 128], 64) => kernel!($Element, [128, 128, 64], [2, 3], builder, self),
                    (_, 64) => kernel!($Element, [128, 64, 64], [2, 3], builder, self),
                    ([_, 160], _) => kernel!($Element, [128, 160, 128], [1, 2], builder, self),
                    ([_, 128], _) => kernel!($Element, [128, 128, 128], [2, 2], builder, self),
                    (_, 128) => kernel!($Element, [128, 64, 128], [2, 2], builder, self),
                    ([_, 32], _) => kernel!($Element, [128, 32, 256], [1, 2], builder, self),
                    _ => kernel!($Element, [128, 64, 256], [1, 2], builder, self),
                }
            };
        }
        if self.forward.spec.dtype == DType::F16 { of_tile!(F16) } else { of_tile!(BF16) }
    }
}
