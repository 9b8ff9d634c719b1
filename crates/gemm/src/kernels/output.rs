//! How a GEMM kernel's results reach D: the chunks of its epilogue, and any staging in shared memory.

use cute_collective::prelude::*;
use cute_ptx::prelude::*;

use super::declare::{Argument, Declare};
use super::params::Params;
use super::spec::GemmSpec;
use super::{atoms, widths};
use crate::validate::VECTOR_BYTES;
use crate::{Mainloop, Role};

/// The rows of a `wgmma`.
pub(super) const WGMMA_ROWS: i64 = 64;

impl GemmSpec {
    /// `None` if threads had better store to D straight from their registers.
    pub(super) fn staging(&self) -> Option<Staging> {
        let (problem, format) = (&self.problem, self.problem.format(Role::D));
        let has_rows = !self.config.mainloop.has_fragments() && problem.math.weights.is_none();
        let major = format.major().filter(|_| has_rows && !self.splits_k_in_cluster())?;
        // TMA knows no group's end, and writes whole vectors.
        let element = format.dtype.bytes() as i64;
        let columns_divisor = problem.divisors[1] / if problem.pairs_columns { 2 } else { 1 };
        let contiguous_divisor = if major == Major::K { columns_divisor } else { problem.divisors[0] };
        let is_whole = format.vector_major().is_some() && contiguous_divisor * element % VECTOR_BYTES == 0;
        let exit = if is_whole && problem.tma_reaches_d && !problem.grouped {
            StagingExit::Tma {
                width_step: self.config.room.map(|_| widths::step(problem.math.types[0]).into()),
            }
        } else {
            // A group may start at any row.
            let has_vectors = is_whole && !(problem.grouped && major == Major::MN);
            StagingExit::Threads { vector: if has_vectors { VECTOR_BYTES / element } else { 1 } }
        };
        let shape = [self.staged_rows(), self.tile()[1]];
        Some(Staging { dtype: format.dtype, major, shape, is_paired: problem.pairs_columns, exit })
            .filter(Staging::is_possible)
    }

    fn staged_rows(&self) -> i64 {
        if self.config.mainloop == Mainloop::Tcgen05 { TensorMemoryPlan::ROWS } else { WGMMA_ROWS }
    }

    pub(super) fn stages_by_tma(&self) -> bool {
        self.staging().is_some_and(|staging| matches!(staging.exit, StagingExit::Tma { .. }))
    }

    /// Whether results leave through TMA, which takes no registers for addresses.
    pub(crate) fn stores_by_tma(&self) -> bool {
        !self.problem.grouped && (self.needs_second_kernel() || self.stages_by_tma())
    }

    /// The shared memory that a block needs for its barriers and its staging, at most.
    pub(crate) fn shared_bytes_besides_stages(&self) -> i64 {
        const BARRIER_BYTES: i64 = 512;
        // The slices of split-K are not the D that this spec describes.
        let stores_slices = self.needs_second_kernel()
            && !self.splits_k_in_cluster()
            && !self.config.mainloop.has_fragments()
            && self.problem.math.weights.is_none();
        let widest = || Staging::new(DType::F32, [self.staged_rows(), WARP]);
        let staging = if stores_slices { Some(widest()) } else { self.staging() };
        BARRIER_BYTES + self.mma_threads() / WARPGROUP * staging.map_or(0, |staging| staging.bytes())
    }

    /// The chunks of the epilogue.
    pub(crate) fn chunks(&self) -> Result<ChunkLayout> {
        let columns = self.staging().map(|staging| staging.chunk()[1]);
        match (self.config.mainloop, self.cluster_split_k(), columns) {
            (Mainloop::Direct | Mainloop::Gemv, ..) => self.block_split_k().chunks(),
            _ if self.epilogue_in_shared().is_some() => self.block_split_k().chunks(),
            (_, Some(split_k), _) => split_k.chunks(),
            _ if self.problem.math.weights.is_some() => atoms::weight_only_chunks(self),
            (Mainloop::Wgmma, _, Some(columns)) => {
                ChunkLayout::for_wgmma(atoms::warpgroup_mma(self)?, columns)
            }
            (Mainloop::Wgmma, ..) => ChunkLayout::for_mma(atoms::warpgroup_mma(self)?),
            (Mainloop::Tcgen05, ..) => {
                let columns = columns.unwrap_or(num_integer::gcd(self.tile()[1], 16));
                ChunkLayout::for_tensor_memory(self.problem.math.types[2], columns)
            }
            (Mainloop::MmaSync | Mainloop::TmaMma, ..) => ChunkLayout::for_mma(atoms::warp_mma(self)?),
        }
    }

    /// The part of a tile that one run of the epilogue takes, in the configuration's own width.
    pub(crate) fn epilogue_tile(&self) -> [i64; 2] {
        let rows =
            self.cluster_split_k().map_or(self.tile()[0] / self.row_parts(), |split_k| split_k.part()[0]);
        [rows, self.config.tile[1].into()]
    }
}

/// What the stores of a block share.
pub(super) struct Output {
    pub(super) direct: DirectStore,
    d: PredicatedTensor,
    buffers: Option<(Staging, Tensor<Shared>)>,
    pub(super) map: Option<TensorMap>,
}

impl Output {
    pub(super) fn declare(declare: &mut Declare<'_>, spec: &GemmSpec, params: &Params<'_>) -> Result<Self> {
        let (mut buffers, mut map) = (None, None);
        if let Some(staging) = spec.staging() {
            map = spec
                .stages_by_tma()
                .then(|| staging.tma_box())
                .transpose()?
                .map(|tma_box| declare.tensor_map(Argument::TensorMap(Role::D), tma_box));
            buffers = Some((staging, staging.allocate(declare.builder, spec.mma_threads() / WARPGROUP)?));
        }
        Ok(Self { direct: direct_store(params), d: PredicatedTensor::new(&params.d().tensor)?, buffers, map })
    }

    /// One warpgroup's staged store, if D is staged.
    pub(super) fn staged(&self, epilogue: &Epilogue, warpgroup: Int) -> Result<Option<StagedStore>> {
        let Some((staging, buffers)) = &self.buffers else { return Ok(None) };
        Ok(Some(
            StagedStore::new(*staging, buffers, epilogue, warpgroup, &self.d)?.with_map(self.map.clone()),
        ))
    }
}

pub(super) fn direct_store(params: &Params<'_>) -> DirectStore {
    DirectStore::new(&params.d().tensor).paired(params.d().paired)
}

/// With a cluster along K: the shared memory in which its blocks exchange their accumulators. It lies over the stages, which
/// start at `stages` and are free by then, so it must be the kernel's last allocation.
pub(super) fn cluster_split_k(
    builder: &mut Builder,
    spec: &GemmSpec,
    stages: SharedMark,
) -> Result<Option<(ClusterSplitK, Tensor<Shared>)>> {
    let Some(split_k) = spec.cluster_split_k() else { return Ok(None) };
    builder.reuse_shared(stages);
    Ok(Some((split_k, builder.shared(split_k.shared_layout()?)?)))
}
