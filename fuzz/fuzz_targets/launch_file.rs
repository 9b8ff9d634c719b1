//! Feeds arbitrary bytes to the launch-file parser, which must accept them or blame one of their lines.

#![no_main]

use cute_runtime::files::LaunchFile;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    match LaunchFile::parse(bytes) {
        Ok(file) => assert!(file.config().grid.count() > 0 && file.config().block.count() > 0),
        Err(error) => assert!((1..=bytes.split(|&byte| byte == b'\n').count()).contains(&error.line)),
    }
});
