//! The second kernel of split-K: adds the slices in order, and runs the epilogue once. There may be only one slice.

use cute_collective::prelude::*;
use cute_ptx::prelude::*;

use super::declare::{Argument, Generated};
use super::fused::Fusion;
use super::output::direct_store;
use super::params::Params;
use super::spec::ProblemSpec;
use crate::Role;
use crate::validate::{Format, ValidProblem};

const THREADS: i64 = 128;

/// Everything that decides the text of the kernel.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct SplitKSpec {
    arch: Arch,
    problem: ProblemSpec,
    /// It is small, so that even a small result occupies many SMs.
    pub(crate) tile: [i64; 2],
    /// The slices that a thread loads at a time.
    in_flight: i64,
}

impl SplitKSpec {
    /// For `splits` slices in the operand [`Role::Workspace`].
    pub(crate) fn new(arch: Arch, problem: ProblemSpec, splits: u16) -> Self {
        let (rows, in_flight) = if splits <= 8 { (8, 8) } else { (4, 32) };
        // To quantise D, each warp takes a block of one row.
        let tile = problem.quantized_block().map_or([rows, 64], |block| [THREADS / WARP, block]);
        let in_flight = if tile[1] > 64 { 4 } else { in_flight };
        Self { arch, problem, tile, in_flight }
    }

    fn scheduler(&self) -> TileScheduler {
        TileScheduler::new([self.tile[0], self.tile[1], 1])
    }

    pub(crate) fn grid(&self, problem: &ValidProblem) -> Grid {
        self.problem.grid(self.scheduler(), &problem.extents())
    }

    pub(crate) fn chunks(&self) -> Result<ChunkLayout> {
        ChunkLayout::in_runs(self.tile, self.tile[0] * self.tile[1] / THREADS, Major::K)
    }

    pub(super) fn generate(&self) -> Result<Generated> {
        let dtype = self.problem.math.types[2];
        Generated::build(&format!("reduce_{dtype}"), self.arch, THREADS as u32, |declare| {
            let params = Params::new(declare, &self.problem, self.scheduler())?;
            let (ProblemShape { m, n, batch, .. }, splits) =
                (params.shape, declare.extent(Argument::Splits, 1));
            let format = Format::packed(self.problem.format(Role::Workspace).dtype);
            let slices = declare.tensor(Role::Workspace, format, [m, n, batch * splits])?;
            let epilogue = Epilogue::new(self.chunks()?, thread_idx(0));
            let fusion = Fusion { params: &params, is_swapped: false, is_skipped: false, spare_registers: 0 };
            if self.arch >= Arch::Sm90a {
                let_later_kernels_start();
            }
            params.for_each_tile(|work| {
                params.wait_for_operands();
                // Groups share the matrix of each slice.
                let first = if self.problem.grouped { 0.into() } else { work.batch * splits };
                let total = sum_slices(&epilogue, work, (&slices, first, splits), dtype, self.in_flight)?;
                fusion.run(&epilogue, work, &total, &direct_store(&params))
            })
        })
    }
}
