//! Floating-point arithmetic in every format and rounding mode of PTX, independent of the host's modes.

pub(crate) mod arithmetic;
mod format;
pub(crate) mod microscaling;

pub(crate) use format::{Format, Rounding};
