//! A kernel builder that derives its addressing from layouts and prints PTX.
//!
//! A kernel is a Rust closure that records instructions. Rust's own loops and values exist while the
//! kernel is generated; [`Int`], [`Float`] and [`Pred`] stand for the registers that exist when it runs.
//!
//! ```
//! use cute_ptx::prelude::*;
//!
//! let kernel = Kernel::build("scale", Arch::Sm80, 256, |k| {
//!     let n = k.int_param("n", 0..=1 << 30);
//!     let x = Tensor::new(k.pointer_param("x", DType::BF16, 2), Layout::col_major(n)?);
//!     let i = block_idx(0) * 256 + thread_idx(0);
//!     when(i.lt(n), || x.set(i, x.get::<Float>(i)? * 2.0))
//! })?;
//! assert!(kernel.ptx().contains(".entry scale"));
//! # Ok::<(), cute_ptx::Error>(())
//! ```
//!
//! That is the value form, for tiles that a program picks as it runs. In [`typed`], tensors keep their element type,
//! shape and MMA in their type, and rustc checks them.
//!
//! # Errors and panics
//!
//! Operations on tensors return a [`Result`]. Operations on scalars cannot, so their first error is kept
//! and returned by [`Kernel::build`]. Recording an instruction outside any kernel, or with a register of
//! another kernel, panics.

#![forbid(unsafe_code)]

mod arch;
mod asm;
mod birth;
mod builder;
mod check;
mod control;
mod copy;
mod debug;
mod error;
mod float;
mod int;
mod ir;
mod kernel;
mod mbarrier;
mod memory;
mod pipeline;
mod pred;
mod predicated;
mod print;
mod pure;
mod retrace;
mod sync;
mod tensor_core;
mod tensor_memory;
mod tensor_param;
mod thread;
mod tile;
mod tma;
mod trace;
pub mod typed;
mod value;
mod var;

pub use arch::{Arch, UnknownArch};
pub use asm::{Asm, AsmOutput};
pub use builder::{Builder, SharedMark};
pub use control::{Outcome, comment, exit, for_range, for_step, for_step_fn, if_else, when, while_loop};
pub use copy::{axpby, bulk_load, bulk_reduce, bulk_store, copy, copy_atoms, copy_vectorized, copy_within};
pub use cute_rs::DType;
pub use debug::{assert_that, print};
pub use error::{Error, Result};
pub use float::{Float, Half2};
pub use int::{Int, lop3, prmt};
pub use kernel::{Kernel, Param, ParamKind};
pub use mbarrier::{Barrier, Barriers};
pub use memory::{
    AtomicOp, AtomicRef, CacheHint, Cached, Coords, Elements, Fragment, Global, MemoryOrder, Prefetch,
    Recast, Registers, Scope, Shared, Space, Tensor, Within, atomic, fence,
};
pub use pipeline::{
    AccumulatorReader, AsyncStages, CopyWarp, MmaIssuer, Ring, RingConsumer, RingProducer, RingShape,
    RingSlot, TensorPipeline, TensorStages,
};
pub use pred::Pred;
pub use predicated::PredicatedTensor;
pub use pure::{PureFn, Recorder};
pub use sync::*;
pub use tensor_core::{
    WgmmaA, copy_scales, gemm, mma, mma_scaled, tcgen05_mma, tcgen05_mma_scaled, wgmma, wgmma_commit,
    wgmma_fence, wgmma_wait,
};
pub use tensor_memory::{
    CtaGroup, TensorColumns, TensorMemory, tcgen05_commit, tcgen05_fence_after_sync,
    tcgen05_fence_before_sync, tcgen05_load, tcgen05_wait_loads,
};
pub use tensor_param::{DeclaredTensor, DerivedMap, Quantity, TensorParam};
pub use thread::*;
pub use tile::RegisterTile;
pub use tma::{TensorMap, TmaBox, tma_store_commit, tma_store_wait, tma_store_wait_read};
pub use value::{Scalar, Value};
pub use var::Var;

/// Everything that a kernel usually needs, with the value form of the layout algebra.
pub mod prelude {
    pub use cute_rs::value::{
        CopyAtom, Layout, Major, Microscaling, MmaAtom, Operand, SharedLayout, Swizzle, SwizzleWidth,
        TiledCopy, TiledMma,
    };

    pub use crate::*;
}

// Cargo's `readme` names the guide, so that it is found in a checkout and in a published archive alike.
#[cfg(any(doc, doctest))]
#[doc = include_str!(concat!("../", env!("CARGO_PKG_README")))]
pub mod guide {}
