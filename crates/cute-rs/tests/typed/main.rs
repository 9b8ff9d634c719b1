//! Tests of the type-level form.
#![cfg(feature = "std")]

mod agreement;
mod atoms;
mod compile_fail;
mod generator;
mod hard_inputs;
mod layouts;
mod numbers;
mod scratch_crate;
mod tensors;
mod tiling;
