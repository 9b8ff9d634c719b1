//! Quantised weights as an MMA's A: how they are packed, and the hook that dequantises them in registers.
//!
//! `mma.sync` and `wgmma` spread A over threads alike, and only A can reach `wgmma` through registers. So the weights are A, and
//! a kernel computes the transpose of the product. A few tokens then fill the instruction's narrow side.

use cute_ptx::prelude::*;
use cute_rs::value::{ThreadMma, Tiler, Tuple};

use crate::error::ensure;
use crate::load::stage_shape;

/// The K of a 16-bit MMA, and the rows of one warp's.
const STEP: i64 = 16;
const VECTOR_BITS: i64 = 128;

/// How one panel of quantised weights lies in memory: [`ROWS`](Self::ROWS) rows by [`DEPTH`](Self::DEPTH) of K.
///
/// The codes come first, each thread's in whole vectors. Then come a scale for each row and group, and likewise any zero points.
/// A weight is `(code - zero) * scale * unit`, where [`unit`](Self::unit) is 1 for most formats.
#[doc(alias = "prepack", alias = "marlin", alias = "machete")]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PanelFormat {
    /// A 4-bit or 8-bit type.
    pub codes: DType,
    /// The type of the MMA's operands, of the scales and of the zero points: `f16` or `bf16`.
    pub dtype: DType,
    /// The weights of a row that share a scale: 16, 32, 64 or 128. Without it, the panel has no scales.
    pub group: Option<i64>,
    /// Whether each group has a zero point.
    pub has_zeros: bool,
}

impl PanelFormat {
    /// The rows of a panel, which are those of a warpgroup's MMA.
    pub const ROWS: i64 = 64;
    /// Its elements along K.
    pub const DEPTH: i64 = 128;

    /// What a code of 1 stands for, before its scale.
    ///
    /// Symmetric int4 codes are [read as `bf16` subnormals](Fragment::subnormal_pairs), which takes 9 instructions for 8 weights instead
    /// of 15. Their scales then belong in the top of that type's range.
    pub fn unit(&self) -> f64 {
        if self.has_subnormal_codes() { 2_f64.powi(-133) } else { 1.0 }
    }

    fn has_subnormal_codes(&self) -> bool {
        (self.codes, self.dtype) == (DType::I4, DType::BF16) && self.group.is_some() && !self.has_zeros
    }

    /// The bytes of a panel.
    pub fn bytes(&self) -> i64 {
        self.start_of_scales() + self.bytes_of_scales() * (1 + i64::from(self.has_zeros))
    }

    /// The bytes before the scales.
    pub fn start_of_scales(&self) -> i64 {
        Self::ROWS * Self::DEPTH * self.codes.bits() as i64 / 8
    }

    /// The bytes of the scales, and of the zero points after them.
    pub fn bytes_of_scales(&self) -> i64 {
        self.group.map_or(0, |group| Self::ROWS * Self::DEPTH / group * self.dtype.bytes() as i64)
    }

    /// The MMA for such panels, with `atoms` copies of `atom` along the weights and the tokens.
    ///
    /// The two rows that a thread holds of an atom are made neighbours. They share a load of their scales and a store of their
    /// results, and an epilogue can pair them.
    pub fn mma(atom: MmaAtom, [down, across]: [i64; 2], tokens_in_step: i64) -> Result<TiledMma> {
        let warps = atom.shape()[0] * down / STEP;
        let rows = Tiler::Layout(Layout::new([STEP / 2, 2, warps], [2, 1, STEP])?);
        let step = Tiler::ByMode(vec![rows, Tiler::Extent(tokens_in_step), Tiler::Extent(STEP)]);
        Ok(TiledMma::new(atom, Layout::col_major([down, across, 1])?)?.permuted(step)?)
    }

    /// The place of each `(row, k)` among the codes.
    pub fn code_layout(&self) -> Result<Layout> {
        let atom = MmaAtom::warp([STEP, 8, STEP], [self.dtype, self.dtype, DType::F32])?;
        let mma = Self::mma(atom, [Self::ROWS / STEP, 1], 8)?;
        let (in_word, in_vector) = (32 / self.codes.bits() as i64, self.steps_in_vector());
        let (values, vector) = (mma.atom().values(Operand::A), VECTOR_BITS / self.codes.bits() as i64);
        // The two values of an operand register lie 16 bits apart in a word, where one instruction widens both.
        let of_values = Layout::new([2, in_word / 2, values / in_word], [in_word / 2, 1, in_word])?;
        let of_steps =
            Layout::new([in_vector, Self::DEPTH / STEP / in_vector], [values, vector * mma.threads()])?;
        let stored = Layout::from_modes([Layout::new(mma.threads(), vector)?, of_values, of_steps])?;
        let steps = Layout::new(Self::DEPTH / STEP, Self::ROWS * STEP)?;
        let held = Layout::from_modes([mma.layout_tv(Operand::A)?, steps])?;
        Ok(stored
            .composition(held.right_inverse()?.composition(Layout::col_major([Self::ROWS, Self::DEPTH])?)?)?)
    }

    /// The place of each `(row, k)` among the scales, or the zero points.
    pub fn scale_layout(&self) -> Result<Layout> {
        let group = self.group.unwrap_or(Self::DEPTH);
        let along_k = Layout::new([group, Self::DEPTH / group], [0, Self::ROWS])?;
        Ok(Layout::from_modes([Layout::new(Self::ROWS, 1)?, along_k])?)
    }

    /// Shared memory for `stages` stages of `rows` rows, as a [`PanelLoader`](crate::load::PanelLoader) fills it.
    pub fn stages(&self, rows: i64, stages: i64) -> Result<SharedLayout> {
        ensure!(
            rows > 0 && rows % Self::ROWS == 0,
            "{rows} rows are no whole number of panels of {}",
            Self::ROWS
        );
        Ok(SharedLayout::plain(DType::U8, Layout::col_major([self.bytes(), rows / Self::ROWS, stages])?))
    }

    fn steps_in_vector(&self) -> i64 {
        VECTOR_BITS / (self.codes.bits() as i64 * STEP * STEP / WARP)
    }
}

/// A mainloop's hook for weights in panels. Make it outside the loop over work tiles.
#[derive(Debug)]
pub struct Dequantizer {
    format: PanelFormat,
    thread: ThreadMma<Int>,
    codes: Held,
    /// The scales, and then any zero points.
    factors: Vec<Held>,
}

/// A part of the panels, and the registers that keep this thread's share of it for several steps.
#[derive(Debug)]
struct Held {
    /// `(rows, K, stages)`.
    stages: Tensor<Shared>,
    /// `(values, rows, steps)`.
    registers: Tensor<Registers>,
    steps: i64,
}

impl Dequantizer {
    /// For a thread of [the format's MMA](PanelFormat::mma), and [its stages](PanelFormat::stages).
    #[track_caller]
    pub fn new(
        format: PanelFormat,
        thread: impl Into<ThreadMma<Int>>,
        stages: &Tensor<Shared>,
    ) -> Result<Self> {
        let (thread, [bytes, panels, count]) = (thread.into(), stage_shape(stages)?);
        ensure!(bytes == format.bytes(), "the stages hold panels of {bytes} bytes, not {}", format.bytes());
        let held = |start: i64, dtype: DType, panel: Layout, steps: i64| {
            let pitch = bytes * 8 / dtype.bits() as i64;
            let rows = Layout::from_modes([panel.mode(0)?, Layout::new(panels, pitch)?])?;
            let layout = Layout::from_modes([rows, panel.mode(1)?, Layout::new(count, pitch * panels)?])?;
            let stages = stages.starting_at(start)?.recast(dtype)?.with_layout(layout.lift());
            Held::new(&thread, stages, steps)
        };
        // Two vectors at a time, so that the second's latency is hidden.
        let codes = held(0, format.codes, format.code_layout()?, 2 * format.steps_in_vector())?;
        let mut factors = Vec::new();
        for index in 0..format.group.map_or(0, |_| 1 + i64::from(format.has_zeros)) {
            let (start, group) =
                (format.start_of_scales() + index * format.bytes_of_scales(), format.group.unwrap_or(STEP));
            factors.push(held(start, format.dtype, format.scale_layout()?, group / STEP)?);
        }
        Ok(Self { format, thread, codes, factors })
    }

    /// The codes as `(rows, K, stages)`, for [`Fragments::new`](super::Fragments::new).
    pub fn codes(&self) -> &Tensor<Shared> {
        &self.codes.stages
    }

    /// The weights of one step along K. The steps of a stage must be taken in order.
    pub fn step(&self, stage: Int, step: i64) -> Result<RegisterTile> {
        let [rows, ..] = stage_shape(self.codes())?;
        let tile = RegisterTile::for_mma(&self.thread, Operand::A, [rows, STEP])?;
        let own = self.thread.partition(Operand::A, &tile)?;
        let codes = self.codes.at(&self.thread, stage, step)?;
        if self.format.has_subnormal_codes() {
            let scales = self.factors[0].at(&self.thread, stage, step)?.pairs()?;
            own.assign_pairs(codes.subnormal_pairs()?.into_iter().zip(scales).map(scale_subnormals))?;
            return Ok(tile);
        }
        own.convert_from(&codes)?;
        for (index, factor) in self.factors.iter().enumerate().rev() {
            let pairs = own.pairs()?.into_iter().zip(factor.at(&self.thread, stage, step)?.pairs()?);
            own.assign_pairs(
                pairs.map(|(weight, factor)| if index == 0 { weight * factor } else { weight - factor }),
            )?;
        }
        Ok(tile)
    }
}

/// The bias is a power of two, so its product with the scale is exact, and each weight is rounded once.
fn scale_subnormals(((codes, shift), scale): ((Half2, u32), Half2)) -> Half2 {
    let constant = |bits: i64| Half2::from_bits(DType::BF16, bits * 0x0001_0001);
    let (minus_bias, unshift) = (constant(0x8000 | 8), constant((127 - i64::from(shift)) << 7));
    codes.mul_add(if shift == 0 { scale } else { scale * unshift }, scale * minus_bias)
}

impl Held {
    fn new(thread: &ThreadMma<Int>, stages: Tensor<Shared>, steps: i64) -> Result<Self> {
        let stored = Self::share(thread, &stages, steps, (0, 0.into()))?.layout().to_const()?;
        // The registers have the order of memory, so a vector lands as it is.
        let (extents, strides): (Vec<i64>, Vec<i64>) =
            stored.leaves().iter().map(|leaf| (leaf.extent, leaf.stride.scale())).unzip();
        let compact = |stride: i64| {
            let below = extents.iter().zip(&strides).filter(|&(_, other)| (1..stride).contains(other));
            below.map(|(extent, _)| extent).product::<i64>() * i64::from(stride > 0)
        };
        let flat = Layout::new(
            Tuple::flat(extents.clone()),
            Tuple::flat(strides.iter().map(|&stride| compact(stride))),
        )?;
        let registers = Registers::tensor(
            stages.engine().dtype(),
            flat.composition(Layout::col_major(stored.shape())?)?,
        )?;
        Ok(Self { stages, registers, steps })
    }

    fn share(
        thread: &ThreadMma<Int>,
        stages: &Tensor<Shared>,
        steps: i64,
        (part, stage): (i64, Int),
    ) -> Result<Tensor<Shared>> {
        let [rows, ..] = stage_shape(stages)?;
        Ok(thread.partition(Operand::A, &stages.local_tile([rows, steps * STEP], (0, part, stage))?)?)
    }

    /// This thread's values for `step`, which are loaded at the first step that needs them.
    fn at(&self, thread: &ThreadMma<Int>, stage: Int, step: i64) -> Result<Tensor<Registers>> {
        if step % self.steps == 0 {
            let stored = Self::share(thread, &self.stages, self.steps, (step / self.steps, stage))?;
            copy_vectorized(&stored, &self.registers, None)?;
        }
        Ok(self.registers.slice((.., .., step % self.steps))?)
    }
}
