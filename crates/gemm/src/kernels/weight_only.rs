//! The GEMM with quantised weights, for every target.
//!
//! The weights are the MMA's A, and are dequantised in registers, so the mainloop computes the transpose of the product. On
//! Hopper one thread loads with TMA and warpgroups multiply with `wgmma`. Elsewhere all warps copy and multiply with `mma.sync`.

use cute_collective::prelude::*;
use cute_ptx::prelude::*;
use cute_rs::value::ThreadMma;

use super::atoms;
use super::copier::Copier;
use super::declare::{Argument, Declare, Generated};
use super::fused::Fusion;
use super::operands::{Source, allocate_stages, cp_async_loader};
use super::output::{cluster_split_k, direct_store};
use super::params::Params;
use super::spec::GemmSpec;
use crate::api::weights::Section;
use crate::{Mainloop, Role};

/// The activations are the problem's A, and the MMA's B.
const ACTIVATIONS: (Role, Operand) = (Role::A, Operand::B);

pub(super) fn generate(spec: &GemmSpec, format: PanelFormat) -> Result<Generated> {
    let is_wgmma = spec.config.mainloop == Mainloop::Wgmma;
    let threads = if is_wgmma { spec.roles().threads() } else { spec.mma_threads() as u32 };
    Generated::build(&spec.name(), spec.arch, threads, |declare| {
        let block = Block::set_up(declare, spec, format)?;
        if is_wgmma { block.run_wgmma(declare) } else { block.run_mma_sync(declare) }
    })
}

/// What the warps of a block share.
struct Block<'a> {
    spec: &'a GemmSpec,
    params: Params<'a>,
    format: PanelFormat,
    stages_start: SharedMark,
    activations: Tensor<Shared>,
    weights: PanelLoader,
    /// `(N, M, L)`, with the same factor for all of M.
    row_scales: Tensor<Global>,
}

impl<'a> Block<'a> {
    fn set_up(declare: &mut Declare<'_>, spec: &'a GemmSpec, format: PanelFormat) -> Result<Self> {
        declare.builder.blocks_per_sm(1);
        declare.cluster(spec);
        let params = Params::of_gemm(declare, spec)?;
        let ProblemShape { m, n, batch, .. } = params.shape;
        let stages_start = declare.builder.shared_mark();
        let activations = allocate_stages(declare.builder, spec, Role::A)?;
        let stages = declare.builder.shared(format.stages(spec.tile()[1], spec.config.stages.into())?)?;

        let down = n.div_ceil(PanelFormat::ROWS);
        let across = declare.extent(Argument::Extent(Role::B, 1), 1).div_ceil(PanelFormat::DEPTH);
        let (step, bytes) = (declare.int(Argument::BatchStep(Role::B), 0..=1, 1), Int::from(format.bytes()));
        let strip = across * bytes;
        let matrix = (strip * down * step).assume_within(0..=1 << 44);
        let panels = Layout::new([bytes, down, across, batch], [1.into(), strip, bytes, matrix])?;
        let panels = Tensor::new(declare.pointer(Argument::Weights(Section::Panels), DType::U8), panels);
        let row_scales = Layout::new([n, m, batch], [1.into(), 0.into(), down * PanelFormat::ROWS * step])?;
        let row_scales =
            Tensor::new(declare.pointer(Argument::Weights(Section::RowScales), DType::F32), row_scales);
        let weights = PanelLoader::new(&panels, &stages, spec.mma_threads())?;
        Ok(Self { spec, params, format, stages_start, activations, weights, row_scales })
    }

    fn run_mma_sync(&self, declare: &mut Declare<'_>) -> Result {
        let Self { spec, params, .. } = self;
        let activations = cp_async_loader(declare, (spec, params), ACTIVATIONS, &self.activations)?;
        let loaders = [self.weights.clone().into(), activations(thread_idx(0), spec.mma_threads())?];
        let split_k = cluster_split_k(declare.builder, spec, self.stages_start)?;

        let thread = atoms::weight_only_mma(spec)?.thread(thread_idx(0));
        let dequantizer = Dequantizer::new(self.format, &thread, self.weights.stages())?;
        let a = Fragments::new(&thread, Operand::A, dequantizer.codes())?
            .with_hook(|stage, step| dequantizer.step(stage, step));
        let mainloop =
            MultistageMainloop::new(loaders, [a, Fragments::new(&thread, Operand::B, &self.activations)?])?;
        let mainloop = mainloop.peels_interior(false);
        self.for_each_tile(&thread, split_k, |work| mainloop.run(work))
    }

    fn run_wgmma(&self, declare: &mut Declare<'_>) -> Result {
        let Self { spec, params, .. } = self;
        let by_tma = (!spec.problem.gathers())
            .then(|| Source::declare(declare, spec, ACTIVATIONS, &self.activations, Multicast::None));
        let by_tma = by_tma.transpose()?;
        let copier =
            Copier::declare(declare, (spec, params), &[(ACTIVATIONS.1, &self.activations)], Vec::new())?;
        let role = spec.roles().thread(declare.builder)?;
        role.in_producer(|| {
            by_tma.iter().flat_map(|source| source.loader.maps()).for_each(TensorMap::prefetch)
        })?;
        let shape = RingShape::new(spec.config.stages.into(), spec.mma_threads() / WARP);
        let ring = Ring::of(
            declare.builder,
            RingShape { spans_cluster: false, copy_warps: spec.copy_warps(), ..shape },
        )?;
        let split_k = cluster_split_k(declare.builder, spec, self.stages_start)?;

        let producer = || {
            let producer = TmaProducer::new(ring.producer()).dependent(0.into());
            params.for_each_tile(|work| {
                let (work, mut tiles) = (work.transposed(), Vec::new());
                tiles.push(self.weights.bulk_tiles(work)?.into());
                tiles
                    .extend(by_tma.as_ref().map(|source| source.loader.tiles(source.own(work))).transpose()?);
                producer.load(work, &tiles)
            })?;
            producer.finish()
        };
        let consumer = |_| {
            comment("Consumer");
            let thread =
                atoms::weight_only_mma(spec)?.thread(thread_idx(0).assume_within(0..=spec.mma_threads() - 1));
            let dequantizer = Dequantizer::new(self.format, &thread, self.weights.stages())?;
            let hook = |stage, step| dequantizer.step(stage, step);
            let mainloop = WgmmaMainloop::with_hook(ring.consumer(), &thread, hook, &self.activations);
            let mainloop = mainloop.follows_cp_async(spec.copies_operands());
            self.for_each_tile(&thread, split_k, |work| mainloop.run(work))
        };
        let copy = |thread| copier.produce(params, ring, thread, WorkTile::transposed);
        role.run_with_copier(producer, copy, consumer)
    }

    /// Runs `mainloop` on the transpose of each work tile, and the epilogue on the tile itself.
    fn for_each_tile(
        &self,
        thread: &ThreadMma<Int>,
        split_k: Option<(ClusterSplitK, Tensor<Shared>)>,
        mainloop: impl Fn(WorkTile) -> Result<Tensor<Registers>>,
    ) -> Result {
        let Self { spec, params, .. } = self;
        let epilogue = Epilogue::new(atoms::weight_only_chunks(spec)?, thread.index());
        let (fusion, store) = (Fusion::of_gemm(spec, params), direct_store(params));
        params.for_each_tile(|work| {
            params.wait_for_operands();
            let scales = self.load_row_scales(thread, work.transposed())?;
            let accumulators = RegisterTile::new(&mainloop(work.transposed())?, thread.index())?;
            // A tile without K is padded with a panel that must have no effect, even if it holds a NaN.
            let is_padding = (work.first_k_tile * work.depth).ge(params.shape.k);
            let scaled = accumulators
                .zip(&scales, |sum: Float, scale: Float| is_padding.select(0.0.into(), sum * scale))?;
            let accumulators = epilogue.transposed(&scaled)?;
            let (team, tile) = ((epilogue.owner(), 0.into()), (work, &*accumulators));
            match &split_k {
                Some((split_k, buffer)) => split_k.reduce(buffer, team, tile, |epilogue, work, total| {
                    fusion.run(epilogue, work, total, &store)
                }),
                None => params.complete(team, tile, || fusion.run(&epilogue, work, &accumulators, &store)),
            }
        })
    }

    /// The factors of this thread's rows of the transposed `work`.
    fn load_row_scales(&self, thread: &ThreadMma<Int>, work: WorkTile) -> Result<RegisterTile> {
        let scales = RegisterTile::for_mma(thread, Operand::C, work.shape)?.per_row(DType::F32)?;
        let (shape, at) = ([work.shape[0], 1], (work.position[0], 0, work.batch));
        let coords = Coords::identity(&[work.extents[0], 1.into(), work.batch + 1])?.local_tile(shape, at)?;
        scales.load(&self.row_scales.local_tile(shape, at)?, Some(&coords)).map(|()| scales)
    }
}
