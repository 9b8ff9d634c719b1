//! CuTe's layout algebra in Rust.

#![cfg_attr(not(feature = "std"), no_std)]
#![forbid(unsafe_code)]

mod dtype;

pub use dtype::{DType, UnknownDType};
