//! A, B and their microscales on their way to shared memory by TMA, for the warp-specialised kernels.

use cute_collective::prelude::*;
use cute_ptx::prelude::*;
use cute_rs::value::Swizzle;

use super::declare::{Argument, Declare};
use super::params::Params;
use super::spec::GemmSpec;
use crate::Role;

/// The stages of A or B.
pub(super) fn allocate_stages(builder: &mut Builder, spec: &GemmSpec, role: Role) -> Result<Tensor<Shared>> {
    let (dtype, major) = (spec.problem.format(role).dtype, spec.staged_major(role));
    let mut layout = swizzled_stages(dtype, major, spec.config.swizzle, spec.stages_of(role))?;
    // Without `ldmatrix`, a warp reads 32 bytes from each of four rows. Swizzling such units keeps them in different banks.
    let lacks_ldmatrix = dtype == DType::F64 || dtype == DType::TF32 && major == Major::MN;
    if lacks_ldmatrix
        && !spec.config.mainloop.loads_by_tma()
        && layout.swizzle == SwizzleWidth::B128.on_bytes()
    {
        layout.swizzle = Swizzle::new(2, 5, 2)?;
    }
    builder.shared(layout)
}

/// Declares A or B, and returns what makes its loader from a thread's number and the number of threads that copy.
pub(super) fn cp_async_loader(
    declare: &mut Declare<'_>,
    (spec, params): (&GemmSpec, &Params<'_>),
    (role, operand): (Role, Operand),
    stages: &Tensor<Shared>,
) -> Result<impl Fn(Int, i64) -> Result<Box<dyn Loader>> + use<>> {
    let (ProblemShape { m, n, k, batch, .. }, gathers) =
        (params.shape, role == Role::A && spec.problem.gathers());
    let rows = match role {
        _ if gathers => declare.extent(Argument::Extent(role, 0), 1),
        Role::A => m,
        _ => n,
    };
    let tensor = declare.tensor(role, spec.problem.format(role), [rows, k, batch])?;
    let indices = gathers.then(|| declare.list(Role::Indices, m)).transpose()?;
    let new_loader = match (spec.loads_elements(role), spec.loads_words(role)) {
        (false, _) => CpAsyncLoader::new,
        (true, true) => CpAsyncLoader::in_words,
        (true, false) => CpAsyncLoader::by_elements,
    };
    let stages = stages.clone();
    Ok(move |thread, threads| {
        Ok(match &indices {
            Some(indices) => {
                GatherLoader::new(operand, (&tensor, indices), &stages, (thread, threads))?.into()
            }
            None => new_loader(operand, &tensor, &stages, threads)?.in_thread(thread).into(),
        })
    })
}

pub(super) struct Source {
    operand: Operand,
    pub(super) loader: TmaLoader,
    /// 0 if all matrices of the batch are one, else 1.
    batch_step: Int,
}

impl Source {
    pub(super) fn declare(
        declare: &mut Declare<'_>,
        spec: &GemmSpec,
        (role, operand): (Role, Operand),
        stages: &Tensor<Shared>,
        multicast: Multicast,
    ) -> Result<Self> {
        let mut loader = TmaLoader::with_map(operand, stages, multicast, |tma_box| {
            let has_variable_width = role == Role::B && spec.config.room.is_some();
            let tma_box = if has_variable_width { tma_box.shortenable(0)? } else { tma_box };
            let map = declare.tensor_map(Argument::TensorMap(role), tma_box);
            let evicts_first =
                matches!((role, spec.config.evicts_first), (Role::A, [true, _]) | (Role::B, [_, true]));
            Ok(if evicts_first { map.cached(CacheHint::EvictFirst) } else { map })
        })?;
        if spec.config.trims && spec.can_trim(role) {
            loader = loader.trimmed(|tma_box| Ok(declare.tensor_map(Argument::EdgeMap(role), tma_box)))?;
        }
        Ok(Self::new(declare, (role, operand), loader))
    }

    fn new(declare: &mut Declare<'_>, (role, operand): (Role, Operand), loader: TmaLoader) -> Self {
        Self { operand, loader, batch_step: declare.int(Argument::BatchStep(role), 0..=1, 1) }
    }

    /// `work`, in this operand's own matrix.
    pub(super) fn own(&self, work: WorkTile) -> WorkTile {
        work.in_matrix(work.batch * self.batch_step)
    }
}

pub(super) struct TmaOperands {
    stages: [Tensor<Shared>; 2],
    /// A and B, less an A that is gathered, and any `f32` scales.
    matrices: Vec<Source>,
    microscales: Option<[Source; 2]>,
    /// The K tiles to prefetch into L2 while the kernel before this one ends.
    prefetch: Int,
}

impl TmaOperands {
    pub(super) fn declare(declare: &mut Declare<'_>, spec: &GemmSpec) -> Result<Self> {
        let multicast = if spec.pair_blocks() > 1 {
            Multicast::Pair
        } else {
            Multicast::Cluster(spec.config.cluster.map(i64::from))
        };
        let stages = [
            allocate_stages(declare.builder, spec, Role::A)?,
            allocate_stages(declare.builder, spec, Role::B)?,
        ];
        let sides = [(Role::A, Operand::A), (Role::B, Operand::B)]
            .into_iter()
            .zip(&stages)
            .skip(spec.problem.gathers().into());
        let matrices = sides
            .map(|(side, stages)| Source::declare(declare, spec, side, stages, multicast))
            .collect::<Result<_>>()?;
        let mut scales = |format, role, operand, rows| {
            let shape = [rows, spec.microscales_in_tile(), spec.config.stages.into()];
            let stages = declare.builder.shared(microscale_stages(format, shape)?)?;
            Source::declare(declare, spec, (role, operand), &stages, Multicast::None)
        };
        let microscales = match (spec.problem.math.microscaling, spec.tile()) {
            (Some(format), [m, n, _]) => Some([
                scales(format, Role::MicroscaleA, Operand::A, m)?,
                scales(format, Role::MicroscaleB, Operand::B, n)?,
            ]),
            (None, _) => None,
        };
        Ok(Self { stages, matrices, microscales, prefetch: declare.setting(Argument::Prefetch) })
    }

    /// Also loads the `f32` scales of A or B.
    pub(super) fn add_scales(
        &mut self,
        declare: &mut Declare<'_>,
        side @ (role, _): (Role, Operand),
        scales: &ScaleLoader,
    ) -> Result {
        let loader = scales.by_tma(|tma_box| Ok(declare.tensor_map(Argument::TensorMap(role), tma_box)))?;
        self.matrices.push(Source::new(declare, side, loader));
        Ok(())
    }

    /// Those of A and of B.
    pub(super) fn stages(&self) -> [&Tensor<Shared>; 2] {
        self.stages.each_ref()
    }

    pub(super) fn microscale_stages(&self) -> Option<[Tensor<Shared>; 2]> {
        self.microscales.as_ref().map(|both| both.each_ref().map(|source| source.loader.stages().clone()))
    }

    pub(super) fn maps(&self) -> impl Iterator<Item = &TensorMap> {
        self.matrices.iter().flat_map(|source| source.loader.maps())
    }

    /// The producer thread: fills `ring` with the K tiles of every tile of this block.
    pub(super) fn produce(&self, params: &Params<'_>, ring: RingProducer) -> Result {
        let producer = TmaProducer::new(ring).dependent(self.prefetch);
        params.for_each_tile(|work| {
            let matrices = self.matrices.iter().map(|source| source.loader.tiles(source.own(work)));
            let microscales =
                self.microscales.iter().flatten().map(|source @ Source { operand, loader, .. }| {
                    loader.tiles_at(work, microscale_coords(source.own(work), *operand, loader.stages())?)
                });
            producer.load(work, &matrices.chain(microscales).collect::<Result<Vec<_>>>()?)
        })?;
        producer.finish()
    }
}
