//! The operations. Each file holds some of [`Layout`](super::Layout)'s methods, the rules that they can break, and
//! the type-level program behind them, written in the language of [`meta`](super::meta).
//!
//! A method that can fail whatever its argument returns a parameter `R`, and not the alias of its result. Method
//! lookup evaluates a return type, and would report a failure there without the rule's message.

pub(super) mod coalesce;
pub(super) mod complement;
pub(super) mod composition;
pub(super) mod divide;
pub(super) mod inverse;
pub(super) mod modes;
pub(super) mod order;
pub(super) mod product;
pub(super) mod recast;
pub(super) mod slice;
pub(super) mod unzip;
