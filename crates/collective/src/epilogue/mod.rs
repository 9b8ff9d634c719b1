//! Epilogues, which take a tile of accumulators to memory.
//!
//! An [`Epilogue`] cuts the tile into chunks, so that few registers are needed, and passes each through a chain of
//! [`Visitor`]s. One may change the values ([`Map`]), reduce them ([`Reduce`]) or store them ([`DirectStore`],
//! [`StagedStore`], [`DeferredStore`]).

mod block_split_k;
mod chunk;
mod deferred;
mod layout;
mod prefetch;
mod quantize;
mod reduce;
mod split_k;
mod staged;
mod staging;
mod store;
mod stream_k;
mod values;
mod visitor;

pub use block_split_k::{BlockReducer, BlockSplitK};
pub use chunk::Chunk;
pub use deferred::DeferredStore;
pub use layout::ChunkLayout;
pub use prefetch::prefetch_tile;
pub use quantize::{Quantize, fp8_scale};
pub use reduce::{FinalReduction, Partials, Per, Reduce, ReduceOp};
pub use split_k::{ClusterSplitK, sum_slices};
pub use staged::StagedStore;
pub use staging::{Staging, StagingExit};
pub use store::DirectStore;
pub use stream_k::StreamKFixup;
pub use values::Values;
pub use visitor::{Epilogue, Map, Visitor};
