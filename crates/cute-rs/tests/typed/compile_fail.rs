//! Mistakes must fail under `cargo check`, with a first line that names the rule and gives its numbers in decimal.

use crate::scratch_crate::ScratchCrate;
use serde_json::Value;

/// Each comment that starts with `//~` is the first line of the error that the line before it must give.
const MISTAKES: &str = include_str!("mistakes.rs");

/// The line of the program that an error points at, outside any macro.
fn line_of(span: &Value) -> usize {
    match &span["expansion"] {
        Value::Null => span["line_start"].as_u64().unwrap() as usize,
        expansion => line_of(&expansion["span"]),
    }
}

/// The mistakes are checked without `std`, which also shows that the type-level form builds with no allocator.
#[test]
fn each_mistake_gives_its_error_and_no_other() {
    let output = ScratchCrate::new("mistakes", false).cargo(&["check", "--message-format=json"], MISTAKES);
    let reports = output
        .stdout
        .split(|&byte| byte == b'\n')
        .filter_map(|line| serde_json::from_slice::<Value>(line).ok());
    let errors =
        reports.map(|report| report["message"].clone()).filter(|message| message["level"] == "error");
    let mut found: Vec<(usize, String)> = errors
        .filter_map(|error| {
            let span = error["spans"].as_array()?.iter().find(|span| span["is_primary"] == true)?;
            Some((line_of(span), error["message"].as_str()?.to_owned()))
        })
        .collect();
    found.sort();
    found.dedup();

    let marked = |(before, line): (usize, &str)| Some((before, line.trim().strip_prefix("//~ ")?.to_owned()));
    let wanted: Vec<_> = MISTAKES.lines().enumerate().filter_map(marked).collect();
    let missing: Vec<_> = wanted.iter().filter(|error| !found.contains(error)).collect();
    let unexpected: Vec<_> = found.iter().filter(|error| !wanted.contains(error)).collect();
    assert!(
        missing.is_empty() && unexpected.is_empty(),
        "missing: {missing:#?}\nunexpected: {unexpected:#?}\n{}",
        String::from_utf8_lossy(&output.stderr)
    );
}
