//! Chooses a kernel for a problem. It is a pure function of the problem, the device's facts and the rates.

mod catalog;
mod choice;
mod cost;
mod counts;
mod coverage;
mod family;
mod inputs;
mod rates;
mod registers;
mod route;
mod traffic;
mod trim;

pub(crate) use counts::Counts;
pub(crate) use inputs::Planner;
pub use rates::{Rates, RatesError};
