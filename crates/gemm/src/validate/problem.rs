//! Checks a problem's types and extents, and restates it as the kernels see it.

use std::borrow::Cow;

use cute_collective::scheduler::{MAX_EXTENT, ProblemShape};
use cute_runtime::Version;
use smallvec::SmallVec;

use super::combinations::check_combinations;
use super::math::{Math, Scaling, check_type, math_of};
use crate::api::epilogue::{Reduction, Use};
use crate::api::microscaling::arranged_extents;
use crate::api::overlap::overlaps_itself;
use crate::api::role::{INLINE_OPERANDS, find, insert};
use crate::api::weights::WeightLayout;
use crate::{
    Arch, DType, DeviceFacts, Error, Grouping, KernelConfig, Mainloop, MatLayout, Per, Problem, ReduceOp,
    Result, Role,
};

/// The rows and the depth of a block that shares one scale.
pub(crate) const SCALE_BLOCK: usize = 128;

/// The most products of two `i8`s whose sum always fits an `i32`.
const MOST_I8_PRODUCTS: usize = i32::MAX as usize / (128 * 128);

/// A GEMM problem whose extents, types and layouts have been validated.
#[derive(Clone, Debug)]
pub(crate) struct ValidProblem {
    pub(crate) m: usize,
    pub(crate) n: usize,
    pub(crate) k: usize,
    /// The matrices of a batch, or the groups.
    pub(crate) batch: usize,
    /// Whether rows fall into groups, and if so whether those have a fixed capacity.
    pub(crate) grouped: bool,
    pub(crate) masked: bool,
    /// Whether K falls into groups, one for each matrix of the batch.
    pub(crate) grouped_along_k: bool,
    /// If there are any, B is only the matrix that they stand for.
    pub(crate) weights: Option<WeightLayout>,
    pub(crate) batch_invariant: bool,
    /// Whether the driver has fences that order only shared memory.
    pub(crate) restricts_fences: bool,
    pub(crate) math: Math,
    /// B and its scale are transposed, to `(N,K)`. Whatever is broadcast has stride 0.
    pub(crate) operands: SmallVec<[(Role, MatLayout); INLINE_OPERANDS]>,
    /// The outputs that the epilogue reduces into, as the caller has them. No GEMM kernel sees those.
    pub(crate) reductions: Vec<(Role, MatLayout)>,
}

impl ValidProblem {
    pub(crate) fn of(problem: &Problem, arch: Arch, facts: &DeviceFacts) -> Result<Self> {
        problem.check_repeats()?;
        let (a, d) = (problem.require(Role::A)?, problem.require(Role::D)?);
        let b =
            problem.weights.map_or_else(|| problem.require(Role::B), |weights| Ok(weights.as_matrix()))?;
        let sizes = problem.layout(Role::GroupSizes);
        let mut valid = Self {
            m: problem.layout(Role::Indices).map_or(a.extents[0], |indices| indices.extents[1]),
            n: b.extents[1],
            k: a.extents[1],
            batch: sizes.map_or(d.extents[2], |sizes| sizes.extents[1]),
            grouped: sizes.is_some() && problem.grouping != Grouping::AlongK,
            masked: problem.grouping == Grouping::Masked,
            grouped_along_k: problem.grouping == Grouping::AlongK,
            weights: problem.weights,
            batch_invariant: problem.batch_invariant,
            restricts_fences: facts.driver_version.is_none_or(|found| found >= Version(12, 7)),
            math: math_of(problem, [a.dtype, b.dtype], arch)?,
            operands: SmallVec::new(),
            reductions: Vec::new(),
        };
        check_combinations(problem, &valid.math)?;
        let extents = [valid.m, valid.n, valid.k, valid.batch, a.extents[0]];
        for (what, extent) in ["M", "N", "K", "the batch", "the number of A's rows"].into_iter().zip(extents)
        {
            if extent > MAX_EXTENT as usize {
                return Err(Error::TooLarge { what, found: extent as u128, limit: MAX_EXTENT });
            }
        }
        for used in &problem.epilogue.traced()?.uses {
            if !matches!(used.role, Role::Scalar(_)) {
                _ = problem.require(used.role)?;
            }
        }
        problem.epilogue.check_factors_fit(valid.math.epilogue_type)?;
        if sizes.is_some() {
            _ = problem.require(Role::GroupOverrun)?;
        }
        if valid.masked && valid.batch > 0 && !valid.m.is_multiple_of(valid.batch) {
            let expected = format!("a multiple of the {} masked groups", valid.batch);
            return Err(Error::Extent { role: Role::D, what: "rows", found: valid.m, expected });
        }
        let mut operands = problem.operands.clone();
        insert(&mut operands, Role::B, b);
        for (role, layout) in operands {
            check_type(role, layout.dtype, arch)?;
            valid.check_extents(problem, role, layout)?;
            if role.is_written() && overlaps_itself(&layout) {
                return Err(Error::SelfOverlap { role, layout });
            }
            if let Some(Use { reduction: Some(Reduction { op, per }), .. }) =
                problem.epilogue.traced()?.use_of(role)
            {
                if valid.batch_invariant
                    && per == Per::Row
                    && matches!(op, ReduceOp::Sum | ReduceOp::LogSumExp)
                {
                    return Err(Error::NotBatchInvariant(role));
                }
                let dtype = if layout.dtype == DType::TF32 { DType::F32 } else { layout.dtype };
                valid.reductions.push((role, MatLayout { dtype, ..layout }.normalized()));
                continue;
            }
            let mut layout =
                if matches!(role, Role::B | Role::ScaleB) { layout.transposed() } else { layout };
            layout.dtype = match (role, layout.dtype) {
                (Role::A, _) => valid.math.types[0],
                (Role::B, _) => valid.math.types[1],
                (_, DType::TF32) => DType::F32,
                (_, dtype) => dtype,
            };
            valid.operands.push((role, layout.normalized()));
        }
        for (side, (role, extent)) in
            [(Role::ScaleA, valid.m), (Role::ScaleB, valid.n)].into_iter().enumerate()
        {
            let Some([across, along_k, _]) = valid.layout(role).map(|scale| scale.extents) else { continue };
            valid.math.scaling[side] =
                Scaling { blocks_across: across != 1 && across != extent, blocks_along_k: along_k > 1 };
            valid.math.promotes |= along_k > 1;
        }
        // One block's products need no promotion.
        valid.math.promotes &= valid.k > SCALE_BLOCK;
        if valid.math.microscaling.is_some() && valid.m.min(valid.n).min(valid.k) == 0 {
            valid.forget_microscaling();
        }
        // Empty weights have no panel to load, and their empty B will do.
        if b.is_empty() {
            (valid.weights, valid.math.weights) = (None, None);
        }
        Ok(valid)
    }

    /// With no products, the kernel for plain bytes will do, and only that one takes empty operands.
    fn forget_microscaling(&mut self) {
        self.math = Math { types: [DType::E4M3, DType::E4M3, DType::F32], microscaling: None, ..self.math };
        self.operands.retain(|(role, _)| !matches!(role, Role::MicroscaleA | Role::MicroscaleB));
        self.operands[..2].iter_mut().for_each(|(_, operand)| operand.dtype = DType::E4M3);
    }

    pub(crate) fn layout(&self, role: Role) -> Option<MatLayout> {
        find(&self.operands, role)
    }

    /// Whether A's rows are picked by index.
    pub(crate) fn gathers(&self) -> bool {
        self.layout(Role::Indices).is_some()
    }

    /// Whether the device decides which tiles there are, or how long each is. Then K is split only where it must be.
    pub(crate) fn has_groups(&self) -> bool {
        self.grouped || self.grouped_along_k
    }

    /// Whether only the `mma` and `wgmma` mainloops have the loaders for it, and only for A and B as they are.
    pub(crate) fn needs_special_loads(&self) -> bool {
        self.gathers() || self.grouped_along_k || self.weights.is_some()
    }

    /// The problem whose product is the transpose of this one's.
    pub(crate) fn swapped(&self) -> Self {
        let mut swapped = Self { m: self.n, n: self.m, ..self.clone() };
        swapped.math.types.swap(0, 1);
        swapped.math.scaling.swap(0, 1);
        for (role, layout) in &mut swapped.operands {
            // A, B and their scales all have K as their second mode already.
            (*role, *layout) =
                (role.swapped(), if role.swapped() == *role { layout.transposed() } else { *layout });
        }
        swapped.operands.sort_by_key(|&(role, _)| role);
        swapped
    }

    /// The problem as the kernel of `config` sees it.
    pub(crate) fn seen_by(&self, config: &KernelConfig) -> Cow<'_, Self> {
        if config.swapped { Cow::Owned(self.swapped()) } else { Cow::Borrowed(self) }
    }

    /// The extents that a scheduler counts tiles of.
    pub(crate) fn extents(&self) -> ProblemShape<i64> {
        ProblemShape {
            batch: self.batch as i64,
            ..ProblemShape::new([self.m, self.n, self.k].map(|extent| extent as i64))
        }
    }

    /// Whether there is no element to compute.
    pub(crate) fn is_empty(&self) -> bool {
        // Groups in no rows at all may still overrun them.
        self.batch == 0 || !self.has_groups() && (self.m == 0 || self.n == 0)
    }

    /// Whether a dot product may leave the range of the `i32` accumulators. K is then split into slices that cannot, and
    /// those are added as `i64`s.
    pub(crate) fn may_overflow(&self) -> bool {
        self.math.types[2] == DType::I32 && self.k > MOST_I8_PRODUCTS && self.m.min(self.n) > 0
    }

    /// The fewest splits with which no block or cluster of `config` overflows.
    pub(crate) fn fewest_splits(&self, config: &KernelConfig) -> u16 {
        if !self.may_overflow() {
            return 1;
        }
        // A cluster adds its blocks' slices as `i32`s, and each of those is a whole number of tiles.
        let step = (usize::from(config.tile[2]) * usize::from(config.cluster[2])).clamp(1, MOST_I8_PRODUCTS);
        self.k.div_ceil(MOST_I8_PRODUCTS / step * step) as u16
    }

    /// `config` with at least the [fewest splits](Self::fewest_splits).
    pub(crate) fn split_enough(&self, config: KernelConfig) -> KernelConfig {
        let splits = self.fewest_splits(&config);
        if config.splits >= splits {
            return config;
        }
        // `room` and `defer` are ways of storing D, which a split-K kernel does not do.
        KernelConfig { splits, room: None, defers: false, stream_k: None, ..config }
    }

    /// Checks for the FP8 instructions that came to PTX later than their target.
    pub(crate) fn check_driver(&self, facts: &DeviceFacts, arch: Arch, mainloop: Mainloop) -> Result {
        let Some(found) = facts.driver_version.filter(|_| !self.is_empty()) else { return Ok(()) };
        for &(role, MatLayout { dtype, .. }) in &self.operands {
            let needed = match (dtype, role) {
                (DType::E4M3 | DType::E5M2, Role::A | Role::B)
                    if mainloop.has_fragments() && mainloop != Mainloop::Gemv =>
                {
                    Version(12, 4)
                }
                (DType::E4M3 | DType::E5M2, _) if arch == Arch::Sm89 => Version(12, 1),
                _ => continue,
            };
            if found < needed {
                return Err(Error::TypeNotInDriver { role, dtype, arch, found, needed });
            }
        }
        Ok(())
    }

    fn check_extents(&self, problem: &Problem, role: Role, layout: MatLayout) -> Result {
        let Self { m, n, k, batch, grouped, .. } = *self;
        let epilogue = problem.epilogue.traced()?;
        if epilogue.pairs_columns && n % 2 != 0 {
            let expected = "an even number, since the epilogue pairs them".to_owned();
            return Err(Error::Extent { role: Role::B, what: "columns", found: n, expected });
        }
        let width = |paired: bool| if paired { n / 2 } else { n };
        let blocks = |extent: usize| extent.div_ceil(SCALE_BLOCK);
        // Groups share the rows of one matrix, and need not start at a block of them.
        let (stack, row_blocks) = if grouped { (1, m) } else { (batch, blocks(m)) };
        let is_plain_fp8 =
            matches!(self.math.types[0], DType::E4M3 | DType::E5M2) && self.math.microscaling.is_none();
        let k_blocks = if is_plain_fp8 { blocks(k) } else { 1 };
        let arranged = |rows, groups| {
            self.math.microscaling.map_or([0; 2], |format| arranged_extents(format, rows, k, groups))
        };
        let ([a_tiles, scale_bytes], [b_tiles, _]) =
            (arranged(m, if grouped { batch } else { 0 }), arranged(n, 0));
        let allowed: [&[usize]; 3] = match (role, epilogue.use_of(role)) {
            (Role::A, _) => [&[layout.extents[0]], &[k], &[if self.grouped_along_k { 1 } else { stack }, 1]],
            (Role::B, _) => [&[k], &[n], &[if self.grouped_along_k { 1 } else { batch }, 1]],
            (Role::Weights, _) if problem.weights.is_some() => return Ok(()),
            (Role::Indices, _) => [&[1], &[m], &[1]],
            (Role::ScaleD, _) => [&[m], &[blocks(width(epilogue.pairs_columns))], &[stack]],
            (Role::C, _) => [&[m, 1], &[n, 1], &[batch, 1]],
            (Role::D, _) => [&[m], &[width(epilogue.pairs_columns)], &[stack]],
            (Role::ScaleA, _) => [&[m, row_blocks, 1], &[k_blocks, 1], &[batch, 1]],
            (Role::ScaleB, _) => [&[k_blocks, 1], &[n, blocks(n), 1], &[batch, 1]],
            (Role::MicroscaleA, _) => [&[a_tiles], &[scale_bytes], &[stack, 1]],
            (Role::MicroscaleB, _) => [&[b_tiles], &[scale_bytes], &[batch, 1]],
            (Role::GroupSizes, _) => [&[1], &[batch], &[1]],
            (Role::GroupOverrun, _) if self.has_groups() => [&[1], &[1], &[1]],
            (Role::Input(_), Some(used)) => [&[m, 1], &[width(used.paired), 1], &[batch, 1]],
            (Role::Output(_), Some(Use { reduction: Some(reduction), paired, .. })) => match reduction.per {
                Per::Row => [&[m], &[1], &[stack]],
                Per::Column => [&[1], &[width(paired)], &[batch]],
                Per::Matrix => [&[1], &[1], &[batch]],
            },
            (Role::Output(_), Some(used)) => [&[m], &[width(used.paired)], &[stack]],
            _ => return Err(Error::Unused(role)),
        };
        for ((what, allowed), found) in
            ["rows", "columns", "matrices"].into_iter().zip(allowed).zip(layout.extents)
        {
            if !allowed.contains(&found) {
                let mut choices: Vec<String> = allowed.iter().map(usize::to_string).collect();
                choices.dedup();
                return Err(Error::Extent { role, what, found, expected: choices.join(" or ") });
            }
        }
        Ok(())
    }
}
