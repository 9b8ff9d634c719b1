//! What outlives a launch: global memory, and the order of the operations that touch it.

pub(crate) mod heap;
pub(crate) mod range_set;
pub(crate) mod streams;
