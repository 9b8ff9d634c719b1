//! The scales of FP8 operands that differ along K, which Hopper's kernel keeps in its stages.

use cute_collective::prelude::*;
use cute_ptx::prelude::*;
use num_integer::Integer;

use super::declare::Declare;
use super::operands::TmaOperands;
use super::params::Params;
use super::spec::GemmSpec;
use crate::validate::SCALE_BLOCK;
use crate::{Mainloop, Role};

impl GemmSpec {
    /// Whether scales that differ along K come through the stages.
    pub(crate) fn stages_scales(&self) -> bool {
        self.config.mainloop == Mainloop::Wgmma && self.problem.math.has_block_scales()
    }

    /// The `f32` scales that a stage holds for A (0) or B (1).
    pub(super) fn scales_in_stage(&self, side: usize) -> i64 {
        let rows = self.tile()[side];
        match self.problem.math.scaling[side] {
            scaling if !(scaling.blocks_along_k && self.stages_scales()) => 0,
            scaling if scaling.blocks_across => rows / rows.gcd(&(SCALE_BLOCK as i64)),
            _ => rows,
        }
    }

    /// Whether each of the kernel's columns has its own scale in each K tile.
    pub(crate) fn scales_columns(&self) -> bool {
        let scaling = self.problem.math.scaling[1];
        scaling.blocks_along_k && !scaling.blocks_across
    }
}

pub(super) struct StagedScales {
    all: Vec<ScaleLoader>,
    /// Those that TMA cannot load, and a copy warp must.
    pub(super) copied: Vec<ScaleLoader>,
}

impl StagedScales {
    /// Allocates the stages, and adds to `operands` the scales that TMA can load.
    pub(super) fn declare(
        declare: &mut Declare<'_>,
        (spec, params): (&GemmSpec, &Params<'_>),
        operands: &mut TmaOperands,
    ) -> Result<Self> {
        let ([m, n, _], mut staged) = (spec.tile(), Self { all: Vec::new(), copied: Vec::new() });
        for scales in &params.block_scales {
            let side = usize::from(scales.role == Role::ScaleB);
            let operand = [Operand::A, Operand::B][side];
            let loader = ScaleLoader::new(
                declare.builder,
                operand,
                &scales.tensor,
                [m, n],
                spec.config.stages.into(),
            )?;
            if spec.problem.tma_reaches_scales[side] {
                operands.add_scales(declare, (scales.role, operand), &loader)?;
            } else {
                staged.copied.push(loader.clone());
            }
            staged.all.push(loader);
        }
        Ok(staged)
    }

    /// How the warpgroup that has this `part` of the tile's rows adds up its K tiles.
    pub(super) fn accumulation(
        &self,
        spec: &GemmSpec,
        params: &Params<'_>,
        part: Int,
    ) -> Result<Accumulation> {
        if self.all.is_empty() {
            return Ok(params.accumulation(spec));
        }
        let [m, n, _] = spec.tile();
        let own =
            |loader: &ScaleLoader| Ok(loader.stages()?.local_tile([m / spec.row_parts(), n], (part, 0))?);
        Ok(Accumulation::PromotedFromStages {
            scales: self.all.iter().map(own).collect::<Result<_>>()?,
            by_tma: self.copied.len() < self.all.len(),
        })
    }
}
