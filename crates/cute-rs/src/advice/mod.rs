//! What a pattern of shared-memory accesses costs, and how to make it cheaper.
//!
//! ```
//! use cute_rs::DType;
//! use cute_rs::advice::Access;
//! use cute_rs::value::{Layout, SharedLayout};
//!
//! // Each of 32 threads reads the first 16 bytes of its own row.
//! let tile = SharedLayout::plain(DType::F16, Layout::row_major([32, 64])?);
//! let threads = Layout::new([32, 8], [1, 32])?;
//! let access = Access::new(&tile, &threads)?;
//! assert_eq!((access.widest_vector(), access.bank_conflicts().ways), (8, 8));
//!
//! let swizzled = access.find_swizzle().expect("a 128-byte swizzle spreads the rows");
//! assert_eq!(swizzled.swizzle.to_string(), "Sw<3,4,3>");
//! assert_eq!(Access::new(&swizzled, &threads)?.bank_conflicts().ways, 1);
//! # Ok::<(), cute_rs::value::Error>(())
//! ```

mod access;
mod banks;

pub use access::{Access, MAX_ACCESSES};
pub use banks::BankConflicts;
pub(crate) use banks::{BANKS, Wavefront};
