//! Loaders, which copy K tiles of a tensor into stages of shared memory.
//!
//! A loader belongs to A or to B: its tensor has that operand's rows. It need not be the operand itself. A tensor of
//! scales gets its own loader, element type and depth, and arrives in the same stages.

mod cp_async;
mod gather;
mod loader;
mod microscales;
mod panels;
mod scales;
mod stages;
mod tma;

pub use cp_async::CpAsyncLoader;
pub use gather::GatherLoader;
pub use loader::{Loader, Tiles};
pub use microscales::{microscale_coords, microscale_stages, microscales_in};
pub use panels::{PanelLoader, PanelTiles};
pub use scales::{ScaleLoader, ScaleTiles};
pub use stages::{coalesced_copy, swizzled_stages};
pub(crate) use stages::{major_of, stage_shape};
pub use tma::{Multicast, TmaLoader, TmaTiles};
