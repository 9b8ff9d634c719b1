//! A GEMM that is chosen and compiled, and can be run any number of times.

use std::fmt;
use std::sync::Arc;

use cute_ptx::ParamKind;
use cute_runtime::{Arg, Function, LoadedKernel, TensorMap, TensorMapSpec};
use smallvec::SmallVec;

use crate::kernels::{Argument, Generated, KernelSpec};
use crate::pass::{Pass, Place, WORKSPACE_ALIGNMENT};
use crate::problem::find;
use crate::{
    Arch, Blueprint, DType, Device, Error, Gemm, MatLayout, MatRef, Options, Problem, Result, Role, Slice,
    SliceMut, Stream,
};

/// Enough for the most operands that a call holds without allocating, with four parameters each.
const INLINE_ARGUMENTS: usize = 96;

/// The kernels for one [`Problem`] on one device.
///
/// A plan owns no device memory, so any number of threads and streams can share it. Running it allocates
/// nothing and can be captured in a graph.
///
/// ```
/// use cute_gemm::{Device, DeviceSpec, Gemm, MatLayout, MatMut, MatRef, DType, Plan, Problem};
///
/// let device = Device::open(DeviceSpec::Auto)?;
/// let stream = device.new_stream()?;
/// let square = MatLayout::row_major(DType::F32, 30, 30);
/// let plan = Plan::new(&device, &Problem::new(square, square, square))?;
/// let mut workspace = device.alloc::<u8>(plan.workspace_bytes())?;
///
/// let (a, mut d) = (device.upload(&[2.0_f32; 900])?, device.alloc::<f32>(900)?);
/// let a = MatRef::row_major(&a, 30, 30)?;
/// for alpha in [1.0, 0.5] {
///     let call = Gemm::new(MatMut::row_major(&mut d, 30, 30)?, a, a).alpha(alpha);
///     plan.run(&stream, call, Some(workspace.as_slice_mut()))?;
/// }
/// assert_eq!(stream.download(&d)?, [60.0; 900]);
/// # Ok::<(), cute_gemm::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Plan {
    problem: Problem,
    blueprint: Blueprint,
    /// One for each pass; none if there is nothing to compute.
    kernels: Vec<Arc<Compiled>>,
}

/// A kernel on a device.
#[derive(Debug)]
struct Compiled {
    kernel: LoadedKernel,
    arguments: Vec<Argument>,
    /// How many of its clusters, or blocks, run at once.
    resident: u32,
    cluster_blocks: u32,
    dependent: bool,
}

impl Compiled {
    fn new(device: &Device, spec: &KernelSpec, edit: impl FnOnce(&str) -> String) -> Result<Self> {
        let Generated { kernel, arguments } = spec.generate()?;
        let loaded = device.load_edited(&kernel, &edit(kernel.ptx()))?;
        let resident = match kernel.cluster() {
            Some(_) => loaded.function().resident_clusters(&loaded.config(0))?,
            None => loaded.function().resident_blocks_per_sm(&loaded.config(0))? * device.facts().sm_count,
        };
        Ok(Self {
            kernel: loaded,
            arguments,
            resident: resident.max(1),
            cluster_blocks: kernel.cluster().map_or(1, |shape| shape.into_iter().product()),
            dependent: kernel.arch() >= Arch::Sm90a,
        })
    }
}

impl Plan {
    /// Chooses and compiles the kernels for `problem`, or finds them among those that `device` has compiled.
    pub fn new(device: &Device, problem: &Problem) -> Result<Self> {
        Self::with_options(device, problem, Options::default())
    }

    /// As [`new`](Self::new), with some choices made by the caller.
    pub fn with_options(device: &Device, problem: &Problem, options: Options) -> Result<Self> {
        let blueprint = Blueprint::new(device.facts(), problem, options)?;
        let passes = blueprint.passes.list.iter().filter(|_| !blueprint.shape.is_empty());
        let compile =
            |pass: &Pass| device.cached(&pass.kernel, || Compiled::new(device, &pass.kernel, str::to_owned));
        let kernels = passes.map(compile).collect::<Result<_>>()?;
        Ok(Self { problem: problem.clone(), blueprint, kernels })
    }

    /// The same plan with the GEMM kernel's PTX passed through `edit`, to test what the virtual GPU reports.
    #[doc(hidden)]
    pub fn mutated(&self, device: &Device, edit: impl FnOnce(&str) -> String) -> Result<Self> {
        if !device.is_virtual() {
            return Err(
                cute_runtime::Error::Unsupported("only the virtual GPU runs edited kernels safely").into()
            );
        }
        let mut mutant = self.clone();
        let mut passes = self.blueprint.passes.list.iter().zip(&mut mutant.kernels);
        if let Some((pass, compiled)) = passes.find(|(pass, _)| matches!(pass.kernel, KernelSpec::Gemm(_))) {
            *compiled = Arc::new(Compiled::new(device, &pass.kernel, edit)?);
        }
        Ok(mutant)
    }

    /// What was chosen, and its PTX.
    pub fn blueprint(&self) -> &Blueprint {
        &self.blueprint
    }

    /// The compiled kernels, in the order of launch. Plans that share a kernel give the same reference to it.
    pub fn functions(&self) -> impl Iterator<Item = &Function> {
        self.kernels.iter().map(|compiled| compiled.kernel.function())
    }

    /// Whether there is nothing to compute.
    pub(crate) fn is_empty(&self) -> bool {
        self.kernels.is_empty()
    }

    /// The bytes of device memory that [`run`](Self::run) borrows. They are often 0.
    pub fn workspace_bytes(&self) -> usize {
        self.blueprint.workspace_bytes()
    }

    /// Queues `call`, whose layouts and settings must be the plan's. Its addresses, `alpha`, `beta` and
    /// scalars may differ from run to run. Runs that overlap in time need a workspace each.
    pub fn run(&self, stream: &Stream, call: Gemm<'_>, workspace: Option<SliceMut<'_, u8>>) -> Result {
        self.problem.admit(&call.problem)?;
        let workspace = self.usable_part(workspace.map(SliceMut::into_slice))?;
        call.check_memory(stream, workspace)?;
        let passes = self.blueprint.passes.list.iter().zip(&self.kernels);
        passes.filter(|(pass, _)| call.alpha != 0.0 || !pass.is_preliminary).try_for_each(
            |(pass, compiled)| {
                Values { blueprint: &self.blueprint, call: &call, pass, workspace }.launch(stream, compiled)
            },
        )
    }

    /// The aligned part of `workspace` that the plan writes.
    fn usable_part<'a>(&self, workspace: Option<Slice<'a, u8>>) -> Result<Option<MatRef<'a>>> {
        let (needed, found) = (self.workspace_bytes(), workspace.map_or(0, |workspace| workspace.len()));
        if found < needed {
            return Err(Error::Workspace { needed, found });
        }
        let part = workspace.filter(|_| needed > 0).map(|workspace| {
            let padding = workspace.address().wrapping_neg() as usize % WORKSPACE_ALIGNMENT;
            MatRef::new(workspace, padding, MatLayout::row_major(DType::U8, 1, needed - WORKSPACE_ALIGNMENT))
        });
        part.transpose()
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.blueprint.fmt(f)
    }
}

/// What the [`Argument`]s of one launch stand for.
struct Values<'a, 'call> {
    blueprint: &'a Blueprint,
    call: &'a Gemm<'call>,
    pass: &'a Pass,
    workspace: Option<MatRef<'a>>,
}

impl<'a> Values<'a, '_> {
    fn launch(&self, stream: &Stream, compiled: &Compiled) -> Result {
        let params = || compiled.arguments.iter().copied().zip(compiled.kernel.params());
        let mut maps = SmallVec::<[(Role, TensorMap<'a>); 3]>::new();
        for (argument, param) in params() {
            if let (Argument::TensorMap(role), ParamKind::TensorMap(tma_box)) = (argument, &param.kind) {
                let MatLayout { mut extents, strides, .. } = self.layout(role)?;
                extents[2] = if strides[2] == 0 { 1 } else { extents[2] };
                let spec = TensorMapSpec::for_box(
                    tma_box,
                    &extents.map(|extent| extent as u64),
                    &strides.map(|stride| stride as u64),
                );
                maps.push((
                    role,
                    stream
                        .device()
                        .tensor_map(self.memory(role)?, &spec.map_err(cute_runtime::Error::from)?)?,
                ));
            }
        }
        let mut args = SmallVec::<[Arg<'_>; INLINE_ARGUMENTS]>::new();
        for (argument, param) in params() {
            args.push(self.arg(argument, &param.kind, &maps)?);
        }
        let Pass { turns, persistent, .. } = *self.pass;
        // The fewest clusters that need no more waves: the rest would only take power and cache from them.
        let clusters = match (persistent, self.blueprint.shape.grouped) {
            (true, false) => turns.div_ceil(turns.div_ceil(compiled.resident)),
            (true, true) => turns.min(compiled.resident),
            (false, _) => turns,
        };
        let config = compiled.kernel.config(clusters * compiled.cluster_blocks).dependent(compiled.dependent);
        // SAFETY: the kernel touches only the elements of its operands' layouts. Each view was checked against
        // its slice when it was made, the plan has admitted those layouts, and what is written is borrowed
        // mutably and overlaps nothing else. A dependent launch waits before its first access.
        Ok(unsafe { compiled.kernel.launch_with(stream, &config, &args) }?)
    }

    fn arg<'b>(
        &'b self,
        argument: Argument,
        kind: &ParamKind,
        maps: &'b [(Role, TensorMap<'a>)],
    ) -> Result<Arg<'b>> {
        let (shape, multiplies) = (&self.blueprint.shape, self.call.alpha != 0.0);
        let int = |value: i64| match kind {
            ParamKind::Int { dtype: DType::I32, .. } => Arg::from(value as i32),
            _ => Arg::from(value),
        };
        let float = |value: f64| {
            if *kind == ParamKind::Float(DType::F32) { Arg::from(value as f32) } else { Arg::from(value) }
        };
        Ok(match argument {
            Argument::M => int(self.pass.extents[0] as i64),
            Argument::N => int(self.pass.extents[1] as i64),
            Argument::K => int(if multiplies { shape.k as i64 } else { 0 }),
            Argument::Batch => int(shape.batch as i64),
            Argument::Splits => int(if multiplies { self.blueprint.kernel().splits.into() } else { 0 }),
            Argument::Band => int(self.blueprint.kernel().band.into()),
            Argument::Prefetch => int(self.blueprint.kernel().prefetch.into()),
            Argument::Eager => int(self.blueprint.kernel().eager.into()),
            Argument::Alpha => float(self.call.alpha),
            Argument::Beta => float(self.call.beta),
            Argument::Scalar(role) => float(find(&self.call.scalars, role).ok_or(Error::Missing(role))?),
            Argument::Address(role) if self.layout(role)?.is_empty() => Arg::from(0_u64),
            Argument::Address(role) => self.memory(role)?.into(),
            Argument::Extent(role, mode) => int(self.layout(role)?.extents[mode] as i64),
            Argument::Stride(role, mode) => int(self.layout(role)?.strides[mode]),
            Argument::BatchStep(role) => int((self.layout(role)?.strides[2] != 0).into()),
            Argument::TensorMap(role) => {
                maps.iter().find(|map| map.0 == role).map(|map| &map.1).ok_or(Error::Missing(role))?.into()
            }
        })
    }

    fn layout(&self, role: Role) -> Result<MatLayout> {
        Ok(find(&self.pass.operands, role).ok_or(Error::Missing(role))?.0)
    }

    fn memory(&self, role: Role) -> Result<Slice<'a, u8>> {
        match find(&self.pass.operands, role).ok_or(Error::Missing(role))?.1 {
            Place::Call(role) => find(&self.call.memory, role).ok_or(Error::Missing(role)),
            Place::Workspace(offset) => {
                Ok(self.workspace.ok_or(Error::Missing(Role::Workspace))?.from_first.slice(offset..)?)
            }
        }
    }
}
