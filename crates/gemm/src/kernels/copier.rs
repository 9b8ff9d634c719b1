//! The copy warps of the Hopper kernels, which bring into each stage what TMA cannot: the block scales of FP8 operands, gathered
//! rows, and the last K tile of a group along K.

use cute_collective::prelude::*;
use cute_ptx::prelude::*;

use super::declare::Declare;
use super::operands::cp_async_loader;
use super::params::Params;
use super::spec::GemmSpec;
use crate::Role;

type NewLoader = Box<dyn Fn(Int, i64) -> Result<Box<dyn Loader>>>;

pub(super) struct Copier {
    /// One for each operand whose scales differ along K.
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
    ) -> Result<Self> {
        let ([m, n, _], mut operands) = (spec.tile(), Vec::<NewLoader>::new());
        let copied = if spec.problem.grouped_along_k { 2 } else { spec.problem.gathers().into() };
        for (role, &(operand, stages)) in [Role::A, Role::B].into_iter().zip(stages).take(copied) {
            operands.push(Box::new(cp_async_loader(declare, (spec, params), (role, operand), stages)?));
        }
        let scales = params.block_scales.iter().map(|scales| {
            let operand = if scales.role == Role::ScaleA { Operand::A } else { Operand::B };
            ScaleLoader::new(declare.builder, operand, &scales.tensor, [m, n], spec.config.stages.into())
        });
        Ok(Self { scales: scales.collect::<Result<_>>()?, operands, threads: spec.copy_warps() * WARP })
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
        let warp = ring.copy_warp()?;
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

    /// How the warpgroup that has this `part` of the tile's rows adds up its K tiles.
    pub(super) fn accumulation(
        &self,
        spec: &GemmSpec,
        params: &Params<'_>,
        part: Int,
    ) -> Result<Accumulation> {
        if self.scales.is_empty() {
            return Ok(params.accumulation(spec));
        }
        let [m, n, _] = spec.tile();
        let own =
            |loader: &ScaleLoader| Ok(loader.stages()?.local_tile([m / spec.row_parts(), n], (part, 0))?);
        Ok(Accumulation::PromotedFromStages { scales: self.scales.iter().map(own).collect::<Result<_>>()? })
    }
}
