//! CuTe's layout algebra in Rust.

#![cfg_attr(not(feature = "std"), no_std)]
#![forbid(unsafe_code)]

#[cfg(feature = "std")]
pub mod advice;
mod dtype;
#[cfg(feature = "std")]
pub mod expr;
mod index;
mod instruction;
#[cfg(feature = "std")]
pub mod picture;
#[cfg(feature = "std")]
pub mod value;

pub use dtype::{DType, UnknownDType};
pub use index::{Index, Leaf};
pub use instruction::{CopyKind, Major, MmaKind, Operand, SwizzleWidth};

/// Where this crate's sources were compiled from, so that a kernel builder can tell its author's
/// lines from the library's.
#[doc(hidden)]
pub const ROOT_SOURCE_FILE: &str = file!();
