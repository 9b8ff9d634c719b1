//! The thread that feeds a warp-specialised mainloop with TMA.
//!
//! It runs ahead through a ring of stages, across the ends of tiles, so the next tile's operands arrive
//! during an epilogue. In a cluster each block loads a slice of what it shares and multicasts it. In a pair
//! each keeps its own half of B.

use cute_ptx::prelude::*;

use super::params::{Argument, Declare, Params};
use super::scheduler::{cluster_layout, for_each_tile, position_in_cluster};
use super::shared_tiles;
use super::spec::GemmSpec;
use super::work::Work;
use crate::Role;

/// `prefetch` is how many tiles of K to ask into L2 before the kernel before has finished.
pub(super) fn produce(
    spec: &GemmSpec,
    params: &Params,
    factors: &[Factor],
    prefetch: Int,
    ring: RingProducer,
) -> Result {
    comment("Producer");
    let ([_, room, depth], prefetch) = (spec.tile(), Var::int(prefetch, prefetch.range()));
    let stage_bytes = (params.width - room) * depth * spec.math.types[0].bytes() as i64 + spec.stage_bytes();
    for_each_tile(spec, params, |work| {
        let coords = factors.iter().map(|factor| factor.coords(work, params)); // (rows, depth, K tiles)
        let coords = coords.collect::<Result<Vec<_>>>()?;
        let each = || factors.iter().zip(&coords);
        // DRAM would otherwise idle from the last load of the kernel before until that kernel has ended.
        when(prefetch.get().gt(0), || {
            each().try_for_each(|(factor, coords)| {
                let (k_tiles, step) = work.share_of(factor.role, prefetch.get());
                for_step(k_tiles, step, |k_tile| factor.prefetch(&coords.slice((.., .., k_tile))?))
            })
        })?;
        prefetch.set(0);
        work.wait_for_operands();
        for_range(work.k_tiles, |k_tile| {
            let slot = ring.acquire(stage_bytes);
            each().try_for_each(|(factor, coords)| factor.load(&coords.slice((.., .., k_tile))?, slot))
        })
    })?;
    let_later_kernels_start();
    ring.finish();
    Ok(())
}

/// A, B or their microscales, on their way from global to shared memory.
pub(super) struct Factor {
    role: Role,
    pub(super) map: TensorMap,
    batch_step: Int,
    /// `(rows, depth, stages)`.
    pub(super) stages: Tensor<Shared>,
    /// The part of a tile that one block loads, and which part that is.
    slice_shape: [i64; 2],
    slice: Int,
    /// The ranks of the blocks that need the same tile, as bits.
    sharers: Option<Int>,
    /// The blocks of a pair that each hold their own part of its rows.
    parts: i64,
}

impl Factor {
    /// A and B, and then their microscales if they have any.
    pub(super) fn declare_all(declare: &mut Declare<'_>, spec: &GemmSpec) -> Result<Vec<Self>> {
        let mut all = vec![Self::declare(declare, spec, Role::A)?, Self::declare(declare, spec, Role::B)?];
        if spec.math.microscaling.is_some() {
            for (role, rows) in [Role::MicroscaleA, Role::MicroscaleB].into_iter().zip(spec.tile()) {
                all.push(Self::declare_microscales(declare, spec, role, rows)?);
            }
        }
        Ok(all)
    }

    pub(super) fn declare(declare: &mut Declare<'_>, spec: &GemmSpec, role: Role) -> Result<Self> {
        let parts = if role == Role::B { spec.pair_blocks() } else { 1 };
        let ([rows, depth], major) = (spec.tile_of(role), spec.major(role));
        let rows = rows / parts;
        let layout = shared_tiles(
            spec.format(role).dtype,
            major,
            spec.config.swizzle,
            [rows, depth, spec.config.stages.into()],
        )?;

        // Blocks in one row of the cluster share A, and those in one column share B.
        let (cluster, position) = (cluster_layout(spec)?.lift::<Int>(), position_in_cluster(spec)?);
        let (own, shared) = if role == Role::A { (0, 1) } else { (1, 0) };
        let (first, ranks) = (cluster.mode(own)?.eval(position[own])?, cluster.mode(shared)?.to_const()?);
        let ranks = if parts > 1 { Layout::col_major(1)? } else { ranks };
        let pattern =
            (0..ranks.size()).try_fold(0, |bits, sharer| ranks.eval(sharer).map(|rank| bits | 1 << rank))?;
        let sharers = (ranks.size() > 1).then(|| Int::from(pattern).shift_left(first));

        let mut slice_shape = [rows, depth];
        slice_shape[1 - major.mode()] /= ranks.size();
        let slice_layout = SharedLayout { layout: layout.layout.composition(slice_shape)?, ..layout };
        let tma_box = TmaBox::of(&slice_layout, 3)?;
        let is_flexible = role == Role::B && spec.config.room.is_some();
        Ok(Self {
            role,
            map: declare.tensor_map(role, if is_flexible { tma_box.shortenable(0)? } else { tma_box }),
            batch_step: declare.flag(Argument::BatchStep(role)),
            stages: declare.builder.shared(layout)?,
            slice_shape,
            slice: position[shared] / parts,
            sharers,
            parts,
        })
    }

    /// To TMA they are plain bytes: a row for each tile of rows, in which the tiles along K follow each other.
    fn declare_microscales(
        declare: &mut Declare<'_>,
        spec: &GemmSpec,
        role: Role,
        rows: i64,
    ) -> Result<Self> {
        let height = Microscaling::TILE[0];
        let shape @ [tiles, bytes] = [rows / height, height * spec.microscales_in_tile()];
        let layout = Layout::new([tiles, bytes, spec.config.stages.into()], [bytes, 1, tiles * bytes])?;
        let plain = |layout| SharedLayout::plain(spec.format(role).dtype, layout);
        Ok(Self {
            role,
            map: declare.tensor_map(role, TmaBox::of(plain(layout.select(&[0, 1])?), 3)?),
            batch_step: declare.flag(Argument::BatchStep(role)),
            stages: declare.builder.shared(plain(layout))?,
            slice_shape: shape,
            slice: 0.into(),
            sharers: None,
            parts: 1,
        })
    }

    /// The `(rows, blocks)` of microscales in a stage.
    pub(super) fn microscales(&self, stage: Int) -> Result<Tensor<Shared>> {
        let ([tiles, bytes], height) = (self.slice_shape, Microscaling::TILE[0]);
        let arranged = Microscaling::arrangement(tiles * height, bytes / height)?;
        Ok(self.stages.slice((.., .., stage))?.with_layout(arranged.lift()))
    }

    /// What this block holds of `work`.
    fn coords(&self, work: Work, params: &Params) -> Result<Coords> {
        let (work, held) =
            (work.in_matrix(work.batch * self.batch_step), self.stages.layout().to_const()?.extents());
        if matches!(self.role, Role::MicroscaleA | Role::MicroscaleB) {
            return work.microscale_coords(self.role, self.slice_shape);
        }
        let whole = work.factor_coords(self.role, params, held[1])?;
        Ok(whole.local_tile([held[0], held[1]], (cluster_rank() % self.parts, 0))?)
    }

    fn prefetch(&self, coords: &Coords) -> Result {
        self.map.prefetch_tile(&coords.local_tile(self.slice_shape, self.slice)?)
    }

    /// Starts loading this block's slice of the tile at `coords`, into every block that shares it.
    fn load(&self, coords: &Coords, slot: RingSlot) -> Result {
        let stage = self.stages.slice((.., .., slot.stage))?;
        let (from, to) = (
            coords.local_tile(self.slice_shape, self.slice)?,
            stage.local_tile(self.slice_shape, self.slice)?,
        );
        self.map.load_multicast(&from, &to, slot.full, self.sharers)
    }
}
