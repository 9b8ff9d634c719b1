//! The copy warps of the Hopper kernels, which bring into each stage what TMA cannot: shared or strided scales of FP8 operands,
//! gathered rows, and the last K tile of a group along K.

use cute_collective::prelude::*;
use cute_ptx::prelude::*;

use super::declare::Declare;
use super::operands::cp_async_loader;
use super::params::Params;
use super::spec::GemmSpec;
use crate::Role;

/// Up to this many lanes may each report their own copies to a stage's barrier.
const FEW_LANES: i64 = 16;

type NewLoader = Box<dyn Fn(Int, i64) -> Result<Box<dyn Loader>>>;

pub(super) struct Copier {
    scales: Vec<ScaleLoader>,
    operands: Vec<NewLoader>,
    threads: i64,
}

impl Copier {
    /// `stages` are those of A, and of B unless that is quantised.
    pub(super) fn declare(
        declare: &mut Declare<'_>,
        (spec, params): (&GemmSpec, &Params<'_>),
        stages: &[(Operand, &Tensor<Shared>)],
        scales: Vec<ScaleLoader>,
    ) -> Result<Self> {
        let mut operands = Vec::<NewLoader>::new();
        let copied = if spec.problem.grouped_along_k { 2 } else { spec.problem.gathers().into() };
        for (role, &(operand, stages)) in [Role::A, Role::B].into_iter().zip(stages).take(copied) {
            operands.push(Box::new(cp_async_loader(declare, (spec, params), (role, operand), stages)?));
        }
        Ok(Self { scales, operands, threads: spec.copy_warps() * WARP })
    }

    /// The `thread`-th of the copy warps: does its part for every K tile of this block. `oriented` gives a work tile as the mainloop has it.
    pub(super) fn produce(
        &self,
        params: &Params<'_>,
        ring: Ring,
        thread: Int,
        oriented: fn(WorkTile) -> WorkTile,
    ) -> Result {
        comment("Copy warps");
        let mut warp = ring.copy_warp()?;
        let lanes = self.scales.iter().map(ScaleLoader::count).max();
        if let Some(lanes) = lanes.filter(|&lanes| lanes <= FEW_LANES && self.operands.is_empty()) {
            warp = warp.in_first_lanes(lanes);
        }
        let loaders =
            self.operands.iter().map(|new| new(thread, self.threads)).collect::<Result<Vec<_>>>()?;
        params.for_each_tile(|work| {
            params.wait_for_operands();
            let tiles =
                loaders.iter().map(|loader| loader.tiles(oriented(work))).collect::<Result<Vec<_>>>()?;
            let scales = self.scales.iter().map(|loader| loader.tiles(work)).collect::<Result<Vec<_>>>()?;
            for_step_fn(0.into()..work.k_tiles, 1, |k_tile| {
                warp.fill(|stage| {
                    let is_copied = work.whole_k_tiles().map_or(Pred::TRUE, |whole| k_tile.ge(whole));
                    when(is_copied, || {
                        tiles.iter().try_for_each(|tiles| tiles.load(k_tile, true, stage, [0, 1]))
                    })?;
                    when(thread.lt(WARP), || scales.iter().try_for_each(|scales| scales.load(k_tile, stage)))
                })
            })
        })?;
        warp.finish()
    }
}
