//! What a GEMM kernel is specialised on. Extents and strides are not: they are its arguments.

use cute_rs::value::Major;
use num_integer::Integer;
use smallvec::SmallVec;

use super::VECTOR_BYTES;
use crate::overlap::overlaps_itself;
use crate::problem::{INLINE_OPERANDS, find};
use crate::shape::{Math, Shape};
use crate::{Arch, DType, Epilogue, KernelConfig, Mainloop, MatLayout, Role};

/// What a kernel knows about one stride.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Step {
    Zero,
    One,
    /// It is a parameter, and keeps the operand's alignment.
    Runtime,
}

/// What a kernel knows about an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Format {
    pub(crate) dtype: DType,
    pub(crate) steps: [Step; 3],
    /// The bytes that divide the address and every run-time stride: those of a vector, or of an element.
    pub(crate) alignment: i64,
}

impl Format {
    /// `layout` is normalised: a stride that is never used is 0.
    pub(crate) fn of(role: Role, layout: &MatLayout) -> Self {
        let is_matrix = matches!(role, Role::A | Role::B) || role.is_written();
        let contiguous = [1, 0].into_iter().find(|&mode| layout.strides[mode] == 1);
        // A lone row or column is as contiguous as any.
        let contiguous = contiguous.or([1, 0]
            .into_iter()
            .find(|&mode| is_matrix && (layout.extents[mode] == 1 || layout.is_empty())));
        let steps = std::array::from_fn(|mode| match layout.strides[mode] {
            _ if contiguous == Some(mode) => Step::One,
            0 if !is_matrix && mode < 2 => Step::Zero,
            _ => Step::Runtime,
        });
        let element = layout.dtype.bytes() as i64;
        let keeps_alignment = |mode: usize| {
            steps[mode] != Step::Runtime || layout.strides[mode] % (VECTOR_BYTES / element) == 0
        };
        let aligned =
            (layout.alignment as i64 == VECTOR_BYTES || layout.is_empty()) && (0..3).all(keeps_alignment);
        Self { dtype: layout.dtype, steps, alignment: if aligned { VECTOR_BYTES } else { element } }
    }

    /// Contiguous, aligned rows.
    pub(crate) fn packed(dtype: DType) -> Self {
        Self { dtype, steps: [Step::Runtime, Step::One, Step::Runtime], alignment: VECTOR_BYTES }
    }

    /// The same, relying on no more alignment than an element has.
    pub(crate) fn unaligned(self) -> Self {
        Self { alignment: self.dtype.bytes() as i64, ..self }
    }

    pub(crate) fn major(&self) -> Option<Major> {
        [Major::K, Major::MN].into_iter().find(|major| self.steps[major.mode()] == Step::One)
    }

    /// The contiguous mode, if its runs start at aligned addresses.
    pub(crate) fn vector_major(&self) -> Option<Major> {
        self.major().filter(|_| self.alignment == VECTOR_BYTES)
    }
}

/// Everything that decides the text of a GEMM kernel.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct GemmSpec {
    pub(crate) arch: Arch,
    pub(crate) config: KernelConfig,
    pub(crate) math: Math,
    pub(crate) grouped: bool,
    /// The kernel sums slices of K, and stores those sums as they are.
    pub(crate) splits_k: bool,
    pub(crate) formats: SmallVec<[(Role, Format); INLINE_OPERANDS]>,
    /// What divides M, N and K: enough for whole vectors along them, or 1.
    pub(crate) divisors: [i64; 3],
    pub(crate) epilogue: Epilogue,
    pub(crate) pairs_columns: bool,
    pub(crate) tma_reaches_d: bool,
}

impl GemmSpec {
    pub(crate) fn new(
        arch: Arch,
        config: KernelConfig,
        shape: &Shape,
        epilogue: &Epilogue,
    ) -> crate::Result<Self> {
        let pairs_columns = epilogue.traced()?.pairs_columns;
        let formats: SmallVec<[_; INLINE_OPERANDS]> =
            shape.operands.iter().map(|(role, layout)| (*role, Format::of(*role, layout))).collect();
        let mut divisors = [1_i64, if pairs_columns { 2 } else { 1 }, 1];
        for &(role, format) in &formats {
            let dimensions = match role {
                Role::A => [0, 2],
                Role::B => [1, 2],
                Role::C | Role::D | Role::Workspace | Role::Input(_) | Role::Output(_) => [0, 1],
                _ => continue,
            };
            let Some(dimension) = format.vector_major().map(|major| dimensions[major.mode()]) else {
                continue;
            };
            let halved = role == Role::D && pairs_columns && dimension == 1;
            let whole_vectors = VECTOR_BYTES / format.dtype.bytes() as i64 * if halved { 2 } else { 1 };
            if [shape.m, shape.n, shape.k][dimension] as i64 % whole_vectors == 0 {
                divisors[dimension] = divisors[dimension].lcm(&whole_vectors);
            }
        }
        let (math, grouped, epilogue) = (shape.math, shape.grouped, epilogue.clone());
        let tma_reaches_d = shape.layout(Role::D).is_some_and(|d| runs_forward(&d));
        Ok(Self {
            arch,
            config,
            math,
            grouped,
            splits_k: config.splits > 1,
            formats,
            divisors,
            epilogue,
            pairs_columns,
            tma_reaches_d,
        })
    }

    /// Forgets the settings that are passed at launch, so that one kernel serves all their values.
    pub(crate) fn without_arguments(self) -> Self {
        Self {
            config: KernelConfig {
                tile: self.tile().map(|side| side as u16),
                splits: 1,
                ..self.config.without_pacing()
            },
            ..self
        }
    }

    /// The format of A, B or D, which every GEMM has.
    pub(crate) fn format(&self, role: Role) -> Format {
        find(&self.formats, role).expect("a problem without A, B or D is refused")
    }

    /// The contiguous mode of A or B, which is repacked if it has none.
    pub(crate) fn major(&self, role: Role) -> Major {
        self.format(role).major().unwrap_or(Major::K)
    }

    /// Blocks that each walk all the groups, or that fill a pipeline, stay for tile after tile.
    pub(crate) fn is_persistent(&self) -> bool {
        self.grouped || self.config.mainloop.loads_by_tma() && !self.adds_in_cluster()
    }

    /// Whether the blocks of a cluster each sum a slice of K for the same tile.
    pub(crate) fn adds_in_cluster(&self) -> bool {
        self.config.cluster[2] > 1
    }

    /// The largest tile that the kernel takes.
    pub(crate) fn tile(&self) -> [i64; 3] {
        let [m, n, k] = self.config.tile;
        [m, self.config.room.unwrap_or(n), k].map(i64::from)
    }

    /// The `(rows, K)` tile of A or B.
    pub(crate) fn tile_of(&self, role: Role) -> [i64; 2] {
        [self.tile()[usize::from(role == Role::B)], self.tile()[2]]
    }

    /// The blocks that each hold a part of B's tile, for the MMAs that they share.
    pub(crate) fn pair_blocks(&self) -> i64 {
        if self.config.mainloop == Mainloop::Tcgen05 { self.config.cluster[0].into() } else { 1 }
    }

    /// The microscales that a row has in one tile of K.
    pub(crate) fn microscales_in_tile(&self) -> i64 {
        self.math.microscaling.map_or(0, |format| self.tile()[2] / format.block_bytes())
    }

    /// The bytes of one stage: a tile of A, a block's part of a tile of B, and their microscales.
    pub(crate) fn stage_bytes(&self) -> i64 {
        let [m, n, k] = self.tile();
        (m + n / self.pair_blocks()) * k * self.math.types[0].bytes() as i64
            + (m + n) * self.microscales_in_tile()
    }

    /// The threads that multiply.
    pub(crate) fn mma_threads(&self) -> i64 {
        self.config.warps.into_iter().map(i64::from).product::<i64>() * cute_ptx::WARP
    }

    /// The threads that work on one tile.
    pub(crate) fn tile_threads(&self) -> i64 {
        self.mma_threads() / if self.config.ping_pong { 2 } else { 1 }
    }

    pub(crate) fn accumulator_registers(&self) -> i64 {
        if self.config.mainloop == Mainloop::Tcgen05 {
            return 0;
        }
        let [m, n, _] = self.tile();
        m * n / self.tile_threads()
            * (self.math.types[2].bytes() as i64 / 4)
            * if self.math.promotes { 2 } else { 1 }
    }

    /// The name of the kernel, for profilers.
    pub(crate) fn name(&self, mainloop: &str) -> String {
        let ([m, n, k], [a, ..]) = (self.tile(), self.math.types);
        format!("gemm_{mainloop}_{a}_{m}x{n}x{k}")
    }
}

/// Whether each row or column lies after the one before, as a tensor map's must.
pub(crate) fn runs_forward(layout: &MatLayout) -> bool {
    const STRIDE_LIMIT: i64 = 1 << 40;
    let plane = MatLayout { extents: [layout.extents[0], layout.extents[1], 1], ..*layout };
    let in_range = |stride: &i64| (0..STRIDE_LIMIT / layout.dtype.bytes() as i64).contains(stride);
    layout.strides.iter().all(in_range) && !overlaps_itself(&plane)
}
