//! Tests of the value form, and of the expressions, pictures and advice built on it.

#![cfg(feature = "std")]

mod advice;
mod conformance;
mod expressions;
mod fuzz;
mod fuzz_body;
mod hard_inputs;
mod laws;
mod pictures;
mod properties;
mod random;
mod run_time_leaves;
mod tiling;

use cute_rs::value::Layout;

#[track_caller]
fn layout(text: &str) -> Layout {
    text.parse().unwrap()
}

/// What `cute layout -` prints for one line.
fn answer(expression: &str) -> String {
    cute_rs::expr::evaluate(expression)
        .map_or_else(|error| format!("error: {error}"), |value| value.to_string())
}
