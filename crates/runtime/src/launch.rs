//! Launching kernels: the shape of a launch, and the checks before it starts.

use std::fmt;

use crate::{Arg, DeviceFacts, Function, Result, Stream, arg::Args, backend::Command, outline::Entry};

const MAX_GRID: Dim3 = Dim3 { x: i32::MAX as u32, y: 65_535, z: 65_535 };
const MAX_BLOCK: Dim3 = Dim3 { x: 1024, y: 1024, z: 64 };
const MAX_THREADS: u64 = 1024;
const MAX_CLUSTER_BLOCKS: u64 = 16;

/// The extents of a grid, cluster or block. A number, a pair or an array converts into it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Dim3 {
    /// The fastest-varying extent.
    pub x: u32,
    /// The middle extent.
    pub y: u32,
    /// The slowest-varying extent.
    pub z: u32,
}

impl Dim3 {
    pub(crate) const ONE: Self = Self { x: 1, y: 1, z: 1 };

    /// The product of the extents, saturating.
    pub fn count(self) -> u64 {
        (u64::from(self.x) * u64::from(self.y)).saturating_mul(self.z.into())
    }

    fn all(self, other: Self, holds: impl Fn(u32, u32) -> bool) -> bool {
        holds(self.x, other.x) && holds(self.y, other.y) && holds(self.z, other.z)
    }
}

impl From<u32> for Dim3 {
    fn from(x: u32) -> Self {
        Self { x, ..Self::ONE }
    }
}

impl From<(u32, u32)> for Dim3 {
    fn from((x, y): (u32, u32)) -> Self {
        Self { x, y, z: 1 }
    }
}

impl From<[u32; 3]> for Dim3 {
    fn from([x, y, z]: [u32; 3]) -> Self {
        Self { x, y, z }
    }
}

impl From<Dim3> for [u32; 3] {
    fn from(Dim3 { x, y, z }: Dim3) -> Self {
        [x, y, z]
    }
}

impl fmt::Display for Dim3 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "({},{},{})", self.x, self.y, self.z)
    }
}

/// The shape of a launch.
///
/// ```
/// let config = cute_runtime::LaunchConfig::new(132, 384).shared_bytes(200 * 1024).cluster(2).dependent(true);
/// assert_eq!(config.grid.count(), 132);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[must_use]
pub struct LaunchConfig {
    /// The blocks of the grid. With none, the launch does nothing.
    pub grid: Dim3,
    /// The threads of a block.
    pub block: Dim3,
    /// The dynamic shared memory of a block.
    pub shared_bytes: u32,
    /// The blocks of a cluster; `None` leaves it to the kernel's `.reqnctapercluster`.
    pub cluster: Option<Dim3>,
    /// Whether the kernel may start before the stream's previous kernel has finished.
    pub dependent: bool,
    /// Whether all blocks are resident at once, so that the kernel may synchronise its grid.
    pub cooperative: bool,
    /// Whether a graph drops `dependent` behind a kernel that is not known to let it start early.
    pub adaptive: bool,
    /// Whether the kernel is ordered with other streams' work on the buffers among its arguments.
    pub ordered: bool,
}

/// Why a launch was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message shows what its fields mean")]
pub enum LaunchError {
    /// There are too many or too few arguments.
    #[error("it takes {expected} arguments, but got {found}")]
    ArgumentCount { expected: usize, found: usize },
    /// An argument's size is not its parameter's. The index counts from 0.
    #[error("its parameter {index} (from 0) has {expected} bytes, but the argument has {found}")]
    ArgumentSize { index: usize, expected: usize, found: usize },
    /// An integer lies outside the range that the kernel declared.
    #[error("its parameter {index} (from 0) must lie in {min}..={max}, but is {value}")]
    OutOfRange { index: usize, value: i64, min: i64, max: i64 },
    /// An integer or an address lacks the divisor that the kernel relies on.
    #[error("its parameter {index} (from 0) must be a multiple of {divisor}, but is {value}")]
    NotAMultiple { index: usize, value: i64, divisor: i64 },
    /// A tensor map does not move the box that a generated kernel declared.
    #[error(
        "its parameter {index} (from 0) is a tensor map of another type, box or swizzle; see `TensorMapSpec::for_box`"
    )]
    WrongBox { index: usize },
    /// A prepared launch was given memory as a constant, which it could not keep alive.
    #[error("its parameter {index} (from 0) is memory, which each launch must supply")]
    ConstantMemory { index: usize },
    /// The grid is larger than any GPU allows.
    #[error("the grid {grid} exceeds {MAX_GRID}")]
    GridTooLarge { grid: Dim3 },
    /// The block is empty, or larger than any GPU allows.
    #[error("the block {block} must have 1 to {MAX_THREADS} threads, within {MAX_BLOCK}")]
    InvalidBlock { block: Dim3 },
    /// The block is not the one in the kernel's `.reqntid`.
    #[error("it requires the block {required}, but got {block}")]
    WrongBlock { block: Dim3, required: Dim3 },
    /// The kernel's `.maxntid` or its registers allow fewer threads.
    #[error("it allows {limit} threads in a block, but got {threads}")]
    TooManyThreads { threads: u64, limit: u64 },
    /// Static and dynamic shared memory together exceed the device's limit.
    #[error("it needs {needed} bytes of shared memory, but the device allows {limit}")]
    TooMuchSharedMemory { needed: u64, limit: u32 },
    /// The device has no clusters.
    #[error("the cluster {cluster} needs compute capability 9.0 or newer")]
    NoClusters { cluster: Dim3 },
    /// The cluster is empty or too large, or does not divide the grid.
    #[error("the cluster {cluster} must have 1 to {MAX_CLUSTER_BLOCKS} blocks and divide the grid {grid}")]
    InvalidCluster { cluster: Dim3, grid: Dim3 },
    /// The cluster is not the one in the kernel's `.reqnctapercluster`.
    #[error("it requires the cluster {required}, but got {cluster}")]
    WrongCluster { cluster: Dim3, required: Dim3 },
}

impl LaunchConfig {
    /// A launch without dynamic shared memory.
    pub fn new(grid: impl Into<Dim3>, block: impl Into<Dim3>) -> Self {
        Self {
            grid: grid.into(),
            block: block.into(),
            shared_bytes: 0,
            cluster: None,
            dependent: false,
            cooperative: false,
            adaptive: false,
            ordered: false,
        }
    }

    /// Sets the dynamic shared memory of a block. More than 48 KiB needs no further step.
    pub fn shared_bytes(self, shared_bytes: u32) -> Self {
        Self { shared_bytes, ..self }
    }

    /// Groups the blocks into clusters of this shape.
    pub fn cluster(self, cluster: impl Into<Dim3>) -> Self {
        Self { cluster: Some(cluster.into()), ..self }
    }

    /// Lets the kernel start early (programmatic dependent launch). It must then execute
    /// `griddepcontrol.wait` before it touches memory that earlier kernels use. Devices before Hopper
    /// keep the ordinary order.
    pub fn dependent(self, dependent: bool) -> Self {
        Self { dependent, ..self }
    }

    /// Makes the launch cooperative, as `grid.sync()` needs. It is refused unless the device holds all its blocks at once.
    #[doc(alias = "cudaLaunchCooperativeKernel")]
    pub fn cooperative(self, cooperative: bool) -> Self {
        Self { cooperative, ..self }
    }

    /// In a graph, keeps the launch [dependent](Self::dependent) only if it follows another that this thread asked to be.
    /// Behind a kernel that lets nothing start early, a dependent launch takes a quarter of a microsecond longer.
    pub fn adaptive(self, adaptive: bool) -> Self {
        Self { adaptive, ..self }
    }

    /// Orders the kernel with other streams as every safe call is: it follows their writes to the buffers among its
    /// arguments, and their reads of those that are borrowed for writing. A safe wrapper of a kernel should set this.
    pub fn ordered(self, ordered: bool) -> Self {
        Self { ordered, ..self }
    }

    /// Checks the shape against the kernel and the device, and returns it as the back end needs it:
    /// with the kernel's own cluster, and without what the device lacks.
    pub(crate) fn resolve(&self, function: &Function) -> Result<Self, LaunchError> {
        let (entry, facts) = (function.entry(), function.facts());
        let Self { grid, block, .. } = *self;
        if !grid.all(MAX_GRID, |extent, max| extent <= max) {
            return Err(LaunchError::GridTooLarge { grid });
        }
        let threads = block.count();
        if !(1..=MAX_THREADS).contains(&threads) || !block.all(MAX_BLOCK, |extent, max| extent <= max) {
            return Err(LaunchError::InvalidBlock { block });
        }
        if let Some(required) = entry.required_block.filter(|&required| required != block) {
            return Err(LaunchError::WrongBlock { block, required });
        }
        if threads > function.max_threads() {
            return Err(LaunchError::TooManyThreads { threads, limit: function.max_threads() });
        }
        let needed = u64::from(self.shared_bytes) + u64::from(function.static_shared_bytes());
        if needed > facts.shared_bytes_per_block.into() {
            return Err(LaunchError::TooMuchSharedMemory { needed, limit: facts.shared_bytes_per_block });
        }
        let cluster = self.resolve_cluster(entry, facts)?;
        Ok(Self { cluster, dependent: self.dependent && facts.is_hopper_or_newer(), ..*self })
    }

    fn resolve_cluster(&self, entry: &Entry, facts: &DeviceFacts) -> Result<Option<Dim3>, LaunchError> {
        let cluster = match (self.cluster, entry.required_cluster) {
            (Some(cluster), Some(required)) if cluster != required => {
                return Err(LaunchError::WrongCluster { cluster, required });
            }
            (Some(Dim3::ONE) | None, None) => return Ok(None),
            (Some(cluster), _) | (_, Some(cluster)) => cluster,
        };
        if !facts.is_hopper_or_newer() {
            return Err(LaunchError::NoClusters { cluster });
        }
        if !(1..=MAX_CLUSTER_BLOCKS).contains(&cluster.count())
            || !self.grid.all(cluster, u32::is_multiple_of)
        {
            return Err(LaunchError::InvalidCluster { cluster, grid: self.grid });
        }
        Ok(Some(cluster))
    }
}

pub(crate) fn check_count(expected: usize, found: usize) -> Result<(), LaunchError> {
    if found == expected { Ok(()) } else { Err(LaunchError::ArgumentCount { expected, found }) }
}

pub(crate) fn check_size(index: usize, expected: usize, arg: &Arg<'_>) -> Result<(), LaunchError> {
    let found = arg.as_bytes().len();
    if found == expected { Ok(()) } else { Err(LaunchError::ArgumentSize { index, expected, found }) }
}

fn check_args(args: &[Arg<'_>], sizes: &[usize]) -> Result<(), LaunchError> {
    check_count(sizes.len(), args.len())?;
    args.iter().zip(sizes).enumerate().try_for_each(|(index, (arg, &size))| check_size(index, size, arg))
}

impl Stream {
    /// Queues a kernel. On a GPU this allocates nothing for up to 64 arguments.
    ///
    /// # Errors
    ///
    /// [`Error::Launch`](crate::Error::Launch) if the shape or the arguments do not fit the kernel or
    /// the device. A GPU reports a fault at a later call, usually the next that waits.
    ///
    /// # Safety
    ///
    /// The kernel must access only the memory that its arguments lend it, and must write only what was
    /// borrowed for writing. If the stream is being captured, that must hold at every replay. The
    /// virtual GPU checks each access itself, so nothing is required there. Unless the launch is
    /// [ordered](LaunchConfig::ordered), the caller must order it with other streams' work on the same buffers.
    pub unsafe fn launch(&self, function: &Function, config: &LaunchConfig, args: &[Arg<'_>]) -> Result<()> {
        check_args(args, function.parameter_sizes()).map_err(|problem| function.refusal(problem))?;
        let config = &config.resolve(function).map_err(|problem| function.refusal(problem))?;
        // SAFETY: both have just been checked, and the caller vouches for the rest.
        unsafe { self.launch_checked(function, config, Args { constants: &[], given: args }) }
    }

    /// # Safety
    ///
    /// As for [`launch`](Self::launch). `config` must be resolved, the arguments must have the parameters' sizes, and
    /// no constant may be memory.
    pub(crate) unsafe fn launch_checked(
        &self,
        function: &Function,
        config: &LaunchConfig,
        args: Args<'_>,
    ) -> Result<()> {
        self.device.id().expect_owns("kernel", function.device_id())?;
        let locked = self.state.lock()?;
        if let Some(branch) = &*locked.branch {
            branch.capture.keep(&function.0);
        }
        let is_captured = locked.branch.is_some();
        locked.submit(args.given.iter().filter_map(Arg::region), config.ordered, |queue| {
            if config.grid.count() == 0 {
                return Ok(());
            }
            // SAFETY: the kernel and the memory are this device's, the arguments match the parameters, and
            // the caller vouches for what the kernel does with them.
            unsafe { queue.submit(Command::Launch { kernel: &function.0.kernel, config, args, is_captured }) }
        })
    }
}
