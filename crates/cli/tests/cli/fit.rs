//! `cute fit`, and the use of its rates.

use std::fs;

use tempfile::{TempDir, tempdir};

use crate::shell::{fails, succeeds};

const TRIALS: &str = include_str!("../../../../benches/trials/h200.jsonl");

/// With the GPU's line and the first shapes of the committed trials.
fn folder_with_trials() -> TempDir {
    let (folder, lines): (_, Vec<_>) = (tempdir().unwrap(), TRIALS.lines().take(11).collect());
    fs::write(folder.path().join("trials.jsonl"), lines.join("\r\n")).unwrap();
    folder
}

#[test]
fn saved_trials_give_rates_that_the_planner_takes() {
    let folder = folder_with_trials();
    succeeds(folder.path(), "fit --trials trials.jsonl --output rates.txt");
    let rates = fs::read_to_string(folder.path().join("rates.txt")).unwrap();
    assert!(rates.contains("on 10 shapes, on an NVIDIA H200") && rates.contains("\nlaunch = "), "{rates}");

    let plan = |rates| {
        succeeds(folder.path(), &format!("bench --device virtual --dry-run --only 256x256x256 {rates}"))
    };
    fs::write(folder.path().join("slow.txt"), "load = 1e6").unwrap();
    assert!(plan("--rates rates.txt").contains(" tile="));
    assert!(plan("").contains(" direct ") && plan("--rates slow.txt").contains(" wgmma "));
}

#[test]
fn bad_input_is_named() {
    let folder = folder_with_trials();
    fs::write(folder.path().join("cut.jsonl"), &TRIALS[..TRIALS.find('\n').unwrap() + 100]).unwrap();
    fs::write(folder.path().join("none.jsonl"), TRIALS.lines().next().unwrap()).unwrap();
    fs::write(folder.path().join("rates.txt"), "launch = 1\nlunch = 2").unwrap();
    let cases = [
        ("--trials cut.jsonl", "cut.jsonl: line 2: "),
        ("--trials none.jsonl", "there is no trial"),
        ("--trials rates.txt", "rates.txt: line 1: the first line must describe the GPU"),
        ("--trials trials.jsonl --rates rates.txt", "rates.txt: line 2: there is no rate `lunch`"),
        ("--trials trials.jsonl --output trials.jsonl", "trials.jsonl"),
        ("--device virtual", "timing needs an NVIDIA GPU"),
    ];
    for (flags, message) in cases {
        fails(folder.path(), &format!("fit {flags}"), 2, message);
    }
}

#[test]
fn a_bad_value_is_named_with_its_line() {
    let (folder, lines): (_, Vec<_>) = (tempdir().unwrap(), TRIALS.lines().take(2).collect());
    let cases = [
        ("\"sm_count\":132", "\"sm_count\":0", "line 1: `sm_count` and"),
        ("4814304000000", "0", "`memory_bytes_per_second` must be positive"),
        ("\",52.64]", "\",-52.64]", "line 2: the time of `wgmma tile=128x192x64"),
        ("\",52.64]", "\",0]", "must be positive, not 0"),
        ("pingpong", "pinpong", "line 2: "),
        ("\"cublas_us\"", "\"target\":\"sm_8\",\"cublas_us\"", "line 2: "),
    ];
    for (right, wrong, message) in cases {
        fs::write(folder.path().join("bad.jsonl"), lines.join("\n").replacen(right, wrong, 1)).unwrap();
        fails(folder.path(), "fit --trials bad.jsonl", 2, message);
    }
}

#[test]
fn the_committed_trials_cover_the_shapes_that_a_fit_times() {
    let trials = cute_bench::Trials::parse(TRIALS).unwrap();
    for shape in cute_bench::shapes_to_fit() {
        assert!(trials.shapes.iter().any(|timed| timed.shape == shape), "{shape}");
    }
}
