//! Feeds arbitrary text to the virtual GPU's PTX parser, and runs whatever loads.

#![no_main]

#[path = "../../crates/vgpu/tests/vgpu/fuzz_body.rs"]
mod fuzz_body;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    fuzz_body::load_and_run(&String::from_utf8_lossy(bytes));
});
