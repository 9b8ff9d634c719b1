//! The small language in which the type-level algebra is written. Use it to add an operation or a check.
//!
//! | Run-time Rust | Here |
//! |---|---|
//! | a type, such as `bool` or `u64` | a trait, such as [`Bit`], [`Nat`], [`Tree`] or [`List`] |
//! | a value | a type that implements the trait |
//! | a method, and the arms of its `match` | a generic associated type, and its `impl`s |
//! | a function | a type alias, or a struct that implements [`Outcome`] |
//! | `if` | [`IfNat`], [`IfTree`] and their kin |
//! | a `for` loop | a struct that implements [`Scan`], whose parameters are the loop's variables |
//! | `Result` and `?` | an [`Outcome`], with [`Require`] and [`Both`] |
//!
//! Every function is total: it has a result for all arguments of the right kinds. So no step needs a `where` clause.
//!
//! This operation reverses a layout's modes, and refuses a layout of one mode:
//!
//! ```
//! use core::marker::PhantomData;
//! use cute_rs::typed::meta::*;
//! use cute_rs::typed::{Apply, Class};
//! use cute_rs::{layout, typenum::U1};
//!
//! rules! {
//!     pub struct SeveralModes: "reverse: a layout of rank {A} has nothing to reverse", "give it two modes or more";
//! }
//!
//! struct Reversing<Found>(PhantomData<Found>);
//!
//! impl<Found: List> Scan for Reversing<Found> {
//!     type Next<Item: Tree> = Reversing<Cons<Item, Found>>;
//!     type Finish = Done<Found>;
//! }
//!
//! struct Reverse;
//!
//! impl Operation for Reverse {
//!     type Run<A: Tree, None: Tiling> =
//!         Given<Require<Less<U1, Rank<A>>, SeveralModes, Rank<A>>, Scanned<A::Modes, Reversing<Nil>>>;
//! }
//!
//! impl Class for Reverse {
//!     type Computes = False;
//! }
//!
//! let reversed: layout!((4,3,2):(6,2,1)) = Apply::<Reverse, _>::apply(layout!((2,3,4):(1,2,6)), ());
//! ```

mod bit;
mod formula;
mod nat;
mod number;
mod outcome;
mod report;
mod tiling;
mod tree;
mod well_formed;

pub use bit::*;
pub use formula::Unbounded;
pub use nat::*;
pub use number::*;
pub use outcome::*;
pub use report::{Explain, Group, Holds, TooLong};
pub use tiling::*;
pub use tree::*;
pub use well_formed::*;

pub(super) use formula::{Child, Input, Path, Root};

/// Declares rules for [`Require`].
///
/// Each has a message, in which `{A}` and `{B}` stand for two numbers, and a line of advice. The message becomes
/// the first line of the compiler's error, and the rule's documentation.
///
/// ```compile_fail,E0277
/// use cute_rs::typed::meta::{Holds, IsMultiple, Nat, Require, rules};
/// use cute_rs::typenum::{U32, U48};
///
/// rules! {
///     pub struct WholeWarps: "whole warps: {A} threads are no multiple of {B}", "round the block up";
/// }
///
/// fn launch<Threads: Nat>()
/// where
///     Require<IsMultiple<Threads, U32>, WholeWarps, Threads, U32>: Holds,
/// {
/// }
///
/// launch::<U48>(); // error: whole warps: 48 threads are no multiple of 32
/// ```
#[doc(inline)]
pub use crate::__rules as rules;
