//! Feeds arbitrary bytes to the evaluator behind `cute layout`.

#![no_main]

#[path = "../../crates/cute-rs/tests/value/fuzz_body.rs"]
mod fuzz_body;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    fuzz_body::check_expression(bytes);
});
