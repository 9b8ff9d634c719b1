//! Atoms: one instruction each, with the layouts that say which thread holds which element.
//!
//! A thread/value layout maps `(thread, value)` to a column-major position in the instruction's tile. The layouts
//! are written here once. The constructors of [`value::MmaAtom`](crate::value::MmaAtom),
//! [`value::CopyAtom`](crate::value::CopyAtom) and [`value::SharedLayout::atom`](crate::value::SharedLayout::atom)
//! look them up, for kernels whose atoms are chosen at run time.
//!
//! ```
//! use cute_rs::atom::{MmaAtom, MmaSync};
//! use cute_rs::element::{F16, F32};
//!
//! type Atom = MmaSync<16, 8, 16, F16, F16, F32>;
//! let accumulators = <Atom as MmaAtom>::LayoutC::default();
//! assert_eq!(accumulators.to_string(), "((4,8),(2,2)):((32,1),(16,8))");
//! ```

pub(crate) mod copy;
pub(crate) mod mma;
pub(crate) mod shared;
pub(crate) mod tcgen05;
pub(crate) mod wgmma;

pub use copy::{CopyAtom, CpAsync, LdMatrix, StMatrix, Vector};
pub use mma::{Fma, MmaAtom, MmaSync};
pub use shared::{KMajorAtom, MnMajorAtom};
pub use tcgen05::Tcgen05;
pub use wgmma::{Wgmma, WgmmaRegisterA};
