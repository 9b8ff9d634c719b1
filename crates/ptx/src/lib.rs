//! A kernel builder that prints PTX.

mod arch;

pub use arch::{Arch, UnknownArch};
pub use cute_rs::DType;
