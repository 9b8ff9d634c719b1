//! What will run for a problem, worked out without a device.

use std::fmt;

use cute_ptx::Kernel;
use cute_rs::value::Major;
use smallvec::SmallVec;

use crate::kernels::{self, Format, GemmSpec, MAX_TILES, RepackSpec, runs_forward};
use crate::mat_layout::FULL_ALIGNMENT;
use crate::problem::insert;
use crate::shape::Shape;
use crate::{
    Arch, DType, DeviceFacts, Error, KernelConfig, Mainloop, MatLayout, Problem, Result, Role, planner,
};

/// Each part of the workspace, and each repacked row at least this long, starts at a multiple of this many bytes.
pub(crate) const WORKSPACE_ALIGNMENT: usize = 128;

/// Overrides the planner's choices.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Options {
    arch: Option<Arch>,
    kernel: Option<KernelConfig>,
}

impl Options {
    /// Generates code for `arch`, which may be older than the device.
    pub fn arch(self, arch: Arch) -> Self {
        Self { arch: Some(arch), ..self }
    }

    /// Uses this kernel. A problem that it does not suit is an error.
    pub fn kernel(self, kernel: KernelConfig) -> Self {
        Self { kernel: Some(kernel), ..self }
    }
}

/// A copy of A or B into the workspace.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Repack {
    pub(crate) role: Role,
    pub(crate) spec: RepackSpec,
    /// The two ends, with the mode that becomes contiguous second.
    pub(crate) source: MatLayout,
    pub(crate) destination: MatLayout,
    /// Where the copy starts in the workspace, in bytes.
    pub(crate) offset: usize,
    pub(crate) blocks: u32,
}

/// The kernels that a problem gets on a kind of device. It prints as a summary of them.
///
/// ```
/// use cute_gemm::{Arch, Blueprint, DType, DeviceFacts, MatLayout, Options, Problem};
///
/// let square = MatLayout::row_major(DType::BF16, 4096, 4096);
/// let problem = Problem::new(square, square, square.transposed());
/// let blueprint = Blueprint::new(&DeviceFacts::typical(Arch::Sm90a), &problem, Options::default())?;
/// assert!(blueprint.ptx()?.contains("wgmma.mma_async"));
/// # Ok::<(), cute_gemm::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Blueprint {
    /// The problem as the GEMM kernel sees it, after repacking.
    pub(crate) shape: Shape,
    pub(crate) spec: GemmSpec,
    pub(crate) repacks: SmallVec<[Repack; 2]>,
    workspace_bytes: usize,
    /// The tiles of a whole cluster; for groups, an upper bound.
    pub(crate) turns: u32,
}

impl Blueprint {
    /// Checks `problem` and chooses its kernels.
    pub fn new(facts: &DeviceFacts, problem: &Problem, options: Options) -> Result<Self> {
        let arch = options.arch.unwrap_or(facts.arch);
        if !facts.runs(arch) {
            return Err(Error::Arch { arch, device: facts.name.clone() });
        }
        let mut shape = Shape::of(problem, arch)?;
        let best = planner::mainloop(&shape, arch);
        // No kernel reads an empty A or B, so a forced one has nothing to say about it.
        let forced = options.kernel.filter(|_| shape.m.min(shape.n).min(shape.k) > 0);
        if let Some(config) =
            forced.filter(|config| config.mainloop == Mainloop::Wgmma && best != Mainloop::Wgmma)
        {
            return Err(
                config.refuse(format_args!("there is no wgmma for {} on {arch}", shape.math.types[0]))
            );
        }
        let config = forced.unwrap_or(KernelConfig::new(best, [32, 64, 128], 2, [2, 2]));

        let (mut repacks, mut workspace_bytes) = (SmallVec::new(), 0);
        for role in [Role::A, Role::B] {
            repacks.extend(repack(&mut shape, role, arch, config.mainloop, &mut workspace_bytes)?);
        }
        // The caller's workspace may start anywhere.
        workspace_bytes += if workspace_bytes > 0 { WORKSPACE_ALIGNMENT } else { 0 };

        let mut spec = GemmSpec::new(arch, config, &shape, &problem.epilogue)?;
        match forced {
            Some(_) => kernels::check_config(&spec)?,
            None => planner::configure(&mut spec, &shape, facts),
        }
        let turns = count_turns(&shape, &spec.config)?;
        Ok(Self { shape, spec, repacks, workspace_bytes, turns })
    }

    /// The target that the kernels are generated for.
    pub fn arch(&self) -> Arch {
        self.spec.arch
    }

    /// The configuration of the GEMM kernel.
    pub fn kernel(&self) -> KernelConfig {
        self.spec.config
    }

    /// The bytes of device memory that a run borrows. Only repacking needs any.
    pub fn workspace_bytes(&self) -> usize {
        self.workspace_bytes
    }

    /// Generates the kernels, as one module.
    pub fn ptx(&self) -> Result<String> {
        let mut kernels = Vec::new();
        for repack in &self.repacks {
            kernels.push(repack.spec.generate()?.kernel);
        }
        kernels.dedup_by(|a, b| a.name() == b.name());
        kernels.push(kernels::generate(&self.spec)?.kernel);
        Ok(Kernel::module(&kernels.iter().collect::<Vec<_>>()))
    }
}

impl fmt::Display for Blueprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.spec.arch, self.spec.config)?;
        self.repacks.iter().try_for_each(|repack| write!(f, ", {} repacked", repack.role))
    }
}

/// If the mainloop cannot read `role` where it lies, moves it to the end of the workspace.
fn repack(
    shape: &mut Shape,
    role: Role,
    arch: Arch,
    mainloop: Mainloop,
    workspace_bytes: &mut usize,
) -> Result<Option<Repack>> {
    let layout = shape.layout(role).ok_or(Error::Missing(role))?;
    let (format, dtype) = (Format::of(role, &layout), layout.dtype);
    // Only 16-bit elements can be transposed on the way to the tensor cores, and a group starts at any row.
    let transposes =
        dtype.bits() == 16 || mainloop == Mainloop::MmaSync && matches!(dtype, DType::F32 | DType::F64);
    let reads = |major: &Major| *major == Major::K || transposes && !(shape.grouped && role == Role::A);
    if layout.is_empty()
        || shape.is_empty()
        || format.vector_major().is_some_and(|major| reads(&major)) && runs_forward(&layout)
    {
        return Ok(None);
    }
    let keeps_mn = format.major().filter(reads) == Some(Major::MN) && layout.extents[0] >= 64;
    let turned = |layout: MatLayout| if keeps_mn { layout.transposed() } else { layout };

    let mut source = turned(layout);
    source.extents[2] = if source.strides[2] == 0 { 1 } else { source.extents[2] };
    let [rows, columns, matrices] = source.extents;
    // Padding short rows as far as long ones would make a tall, thin operand many times its size.
    let row_alignment =
        (columns * dtype.bytes()).next_power_of_two().clamp(FULL_ALIGNMENT, WORKSPACE_ALIGNMENT);
    let pitch = columns.next_multiple_of(row_alignment / dtype.bytes());
    let spec = RepackSpec {
        arch,
        source: Format::of(Role::A, &source).unaligned(),
        destination: Format::packed(dtype),
    };
    let blocks = [rows, pitch]
        .into_iter()
        .zip(spec.tile())
        .map(|(extent, side)| extent.div_ceil(side as usize) as u128);
    let blocks = within_limit("the number of tiles to repack", blocks.product::<u128>() * matrices as u128)?;

    let packed = |columns| {
        MatLayout::strided(dtype, [rows, columns], [pitch as i64, 1]).batched(matrices, (rows * pitch) as i64)
    };
    insert(&mut shape.operands, role, turned(packed(columns)).normalized());
    let offset = workspace_bytes.next_multiple_of(WORKSPACE_ALIGNMENT);
    *workspace_bytes = offset + rows * pitch * matrices * dtype.bytes();
    Ok(Some(Repack { role, spec, source, destination: packed(pitch), offset, blocks }))
}

fn count_turns(shape: &Shape, config: &KernelConfig) -> Result<u32> {
    let along = |extent: usize, side: usize| {
        extent.div_ceil(usize::from(config.tile[side]) * usize::from(config.cluster[side])) as u128
    };
    let (rows, columns, batch) = (along(shape.m, 0), along(shape.n, 1), shape.batch as u128);
    // Each group may end in a partly filled tile.
    let turns = if shape.grouped { ((rows + batch) * columns).max(1) } else { rows * columns * batch };
    let blocks = config.cluster.into_iter().map(u128::from).product::<u128>();
    Ok(within_limit("the number of tiles", turns * blocks)? / blocks as u32)
}

fn within_limit(what: &'static str, count: u128) -> Result<u32> {
    let limit = MAX_TILES - 1;
    if count > limit as u128 { Err(Error::TooLarge { what, found: count, limit }) } else { Ok(count as u32) }
}
