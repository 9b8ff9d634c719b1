//! What a kernel declares: its parameters, its shared memory and how it is launched.

use std::marker::PhantomData;
use std::ops::RangeInclusive;

use cute_rs::value::SharedLayout;

use crate::error::{ensure, invalid};
use crate::int::{Facts, class_of};
use crate::ir::{Arg, Class, Reg, args};
use crate::kernel::is_identifier;
use crate::print::{SHARED_ALIGNMENT, SHARED_SYMBOL, param_symbol};
use crate::trace::{self, Feature, compute, locate};
use crate::{Arch, DType, Float, Global, Int, Param, ParamKind, Result, Shared, Tensor, TensorMap, TmaBox};

/// Declares the parameters and resources of the kernel being recorded.
///
/// Parameters are passed at launch in the order of their declaration.
#[derive(Debug)]
pub struct Builder {
    _bound_to_its_thread: PhantomData<*const ()>,
}

/// A point in the allocation of shared memory, from which later allocations may start again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SharedMark(i64);

impl Builder {
    pub(crate) fn new() -> Self {
        Self { _bound_to_its_thread: PhantomData }
    }

    /// The target.
    pub fn arch(&self) -> Arch {
        trace::arch()
    }

    /// Launches the kernel in clusters of this many blocks along x, y and z. Declare it before anything that
    /// depends on it, such as [`cluster_rank`](crate::cluster_rank) or a [`Ring`](crate::Ring).
    #[doc(alias = "__cluster_dims__")]
    #[track_caller]
    pub fn cluster(&mut self, shape: [u32; 3]) {
        locate();
        Feature::since_hopper("clusters").require();
        if !(1..=8).contains(&shape.iter().fold(1_u32, |blocks, &extent| blocks.saturating_mul(extent))) {
            trace::fail(invalid!("a cluster has 1 to 8 blocks, so it cannot have the shape {shape:?}"));
        }
        if trace::with(|trace| trace.cluster_is_settled) {
            trace::fail(invalid!("the cluster must be declared before its size or a block's rank is used"));
        }
        trace::with(|trace| trace.signature.cluster = Some(shape));
    }

    /// Caps the registers of a thread so that an SM has enough for this many blocks.
    #[doc(alias = "__launch_bounds__")]
    pub fn blocks_per_sm(&mut self, blocks: u32) {
        trace::with(|trace| trace.signature.blocks_per_sm = Some(blocks.max(1)));
    }

    /// An integer within `range`. The tighter the range, the more arithmetic on it stays in 32 bits.
    #[track_caller]
    pub fn int_param(&mut self, name: &str, range: RangeInclusive<i64>) -> Int {
        self.int_param_multiple_of(name, range, 1)
    }

    /// An integer within `range` that `divisor` divides, such as the pitch of a matrix with aligned rows.
    #[track_caller]
    pub fn int_param_multiple_of(&mut self, name: &str, range: RangeInclusive<i64>, divisor: i64) -> Int {
        locate();
        if range.is_empty() || divisor < 1 {
            trace::fail(invalid!("no `{name}` lies in {range:?} and is a multiple of {divisor}"));
            return Int::from(0);
        }
        let class = class_of(&range);
        let dtype = if class == Class::B32 { DType::I32 } else { DType::I64 };
        let position = declare(name, ParamKind::Int { dtype, range: range.clone(), divisor });
        Int::atom(load_param(name, class), Facts { range, divisor, param: Some(position) })
    }

    /// An `f32`.
    #[track_caller]
    pub fn f32_param(&mut self, name: &str) -> Float {
        locate();
        declare(name, ParamKind::Float(DType::F32));
        Float::of(load_param(name, Class::F32))
    }

    /// An `f64`.
    #[track_caller]
    pub fn f64_param(&mut self, name: &str) -> Float {
        locate();
        declare(name, ParamKind::Float(DType::F64));
        Float::of(load_param(name, Class::F64))
    }

    /// Global memory that holds `dtype` elements and starts at a multiple of `alignment` bytes.
    #[track_caller]
    pub fn pointer_param(&mut self, name: &str, dtype: DType, alignment: i64) -> Global {
        locate();
        let alignment = alignment.max(dtype.bytes() as i64);
        let position = declare(name, ParamKind::Pointer { dtype, alignment });
        let address = compute(Class::B64, "cvta.to.global.u64", args![load_param(name, Class::B64)]);
        Global::new(Int::atom(address, Facts::new(0..=1 << 60, alignment)), dtype, vec![position])
    }

    /// A tensor map that moves `tma_box` at a time.
    #[track_caller]
    pub fn tensor_map_param(&mut self, name: &str, tma_box: TmaBox) -> TensorMap {
        locate();
        Feature::since_hopper("TMA").require();
        TensorMap::of_param(declare(name, ParamKind::TensorMap(tma_box.clone())), name, tma_box)
    }

    /// Allocates a tensor in shared memory, aligned for its swizzle and for TMA. Its contents are undefined.
    ///
    /// An access outside it is an error, when the kernel is built or else on the virtual GPU.
    #[doc(alias = "__shared__", alias = "make_smem_ptr")]
    #[track_caller]
    pub fn shared(&mut self, layout: impl Into<SharedLayout>) -> Result<Tensor<Shared>> {
        locate();
        shared_tensor(layout.into())
    }

    /// Remembers how much shared memory is allocated.
    pub fn shared_mark(&self) -> SharedMark {
        SharedMark(trace::with(|trace| trace.shared_top))
    }

    /// Lays the next allocations over those made since `mark`. The kernel must keep their uses apart.
    pub fn reuse_shared(&mut self, mark: SharedMark) {
        trace::with(|trace| trace.shared_top = mark.0);
    }
}

/// Returns the parameter's position.
pub(crate) fn declare(name: &str, kind: ParamKind) -> usize {
    if !is_identifier(name) {
        trace::fail(invalid!("the parameter name `{name}` is not an identifier"));
    } else if trace::with(|trace| trace.signature.params.iter().any(|param| param.name == name)) {
        trace::fail(invalid!("two parameters are named `{name}`"));
    }
    trace::with(|trace| {
        trace.signature.params.push(Param { name: name.to_owned(), kind, is_written: false });
        trace.signature.params.len() - 1
    })
}

pub(crate) fn shared_tensor(SharedLayout { dtype, swizzle, layout }: SharedLayout) -> Result<Tensor<Shared>> {
    ensure!(layout.leaves().iter().all(|mode| mode.stride.scale() >= 0), "{layout} has a negative stride");
    ensure!(swizzle.period() <= SHARED_ALIGNMENT, "{swizzle} repeats only every {} bytes", swizzle.period());
    // A swizzle can move the last element as far as the end of its period.
    let bytes =
        round_up(round_up(layout.cosize()?.saturating_mul(dtype.bits() as i64), 8) / 8, swizzle.period());
    let address = allocate_shared(bytes, swizzle.period().max(if bytes >= 128 { 128 } else { 16 }));
    Ok(Tensor::new(Shared::new(address, dtype, swizzle, bytes), layout.lift()).bounded())
}

/// As [`shared_tensor`], past all memory that [`Builder::reuse_shared`] has given a second use.
pub(crate) fn shared_scratch(layout: SharedLayout) -> Result<Tensor<Shared>> {
    trace::with(|trace| trace.shared_top = trace.signature.shared_bytes as i64);
    shared_tensor(layout)
}

pub(crate) fn allocate_shared(bytes: i64, alignment: i64) -> Int {
    shared_address(reserve_shared(bytes, alignment))
}

/// Returns the offset in the block's shared memory.
pub(crate) fn reserve_shared(bytes: i64, alignment: i64) -> i64 {
    trace::with(|trace| {
        let start = round_up(trace.shared_top, alignment);
        trace.shared_top = start.saturating_add(bytes);
        trace.signature.shared_bytes = trace.signature.shared_bytes.max(trace.shared_top as u64);
        start
    })
}

pub(crate) fn shared_address(start: i64) -> Int {
    // Within a cluster, the bits from 24 up number the block.
    let base = compute(Class::B32, "mov.u32", args![SHARED_SYMBOL]);
    Int::atom(base, Facts::new(0..=1 << 28, SHARED_ALIGNMENT)) + start
}

fn load_param(name: &str, class: Class) -> Reg {
    compute(class, format!("ld.param.{}", class.name()), args![Arg::address(param_symbol(name), 0)])
}

fn round_up(value: i64, multiple: i64) -> i64 {
    value.saturating_add(multiple - 1) / multiple * multiple
}
