//! The checks of `stalls`. The profiles are those of the course's solutions, at 4096³ on an H200.

#[path = "../../exercises/week20/stalls.rs"]
mod exercise;

use cute_grader::*;
use exercise::*;

const NAIVE: Profile = Profile {
    compute: 31.9,
    warps: 15.94,
    cycles: 49.97,
    stalls: &[("LG Throttle", 16.41), ("Long Scoreboard", 29.35), ("Wait", 1.81)],
};
const GEMM: Profile = Profile {
    compute: 15.8,
    warps: 7.57,
    cycles: 69.31,
    stalls: &[
        ("Barrier", 6.24),
        ("Long Scoreboard", 10.95),
        ("MIO Throttle", 14.18),
        ("Short Scoreboard", 33.77),
    ],
};
const MULTISTAGE: Profile = Profile {
    compute: 47.9,
    warps: 3.89,
    cycles: 12.15,
    stalls: &[("Long Scoreboard", 0.79), ("Short Scoreboard", 5.86), ("Wait", 2.60)],
};
const CAPSTONE: Profile = Profile {
    compute: 89.5,
    warps: 2.24,
    cycles: 17.62,
    stalls: &[("Barrier", 7.55), ("Long Scoreboard", 2.77), ("MIO Throttle", 2.71), ("Wait", 2.10)],
};

#[test]
fn the_issue_rate_is_the_one_that_the_profiler_reports() {
    for (name, profile, rate) in [
        ("naive_matmul", NAIVE, "0.32"),
        ("gemm", GEMM, "0.11"),
        ("multistage", MULTISTAGE, "0.32"),
        ("capstone", CAPSTONE, "0.13"),
    ] {
        expect(format!("the issue rate of {name}"), format!("{:.2}", issue_rate(&profile)), rate.to_owned());
    }
}

#[test]
fn a_kernel_at_its_limit_has_no_suspect() {
    expect("the suspect in naive_matmul", suspect(&NAIVE), Some("Long Scoreboard"));
    expect("the suspect in gemm", suspect(&GEMM), Some("Short Scoreboard"));
    expect("the suspect in multistage", suspect(&MULTISTAGE), Some("Short Scoreboard"));
    expect("the suspect in capstone", suspect(&CAPSTONE), None);
}

#[test]
fn a_gain_ends_where_the_arithmetic_is_full() {
    for (name, profile, reasons, gain) in [
        ("gemm", GEMM, &["Short Scoreboard", "MIO Throttle"][..], "3.24"),
        ("gemm", GEMM, &[], "1.00"),
        ("multistage", MULTISTAGE, &["Long Scoreboard"], "1.07"),
        ("naive_matmul", NAIVE, &["Long Scoreboard", "LG Throttle"], "3.13"),
        ("capstone", CAPSTONE, &["Barrier"], "1.12"),
    ] {
        let call = format!("the gain of {name} without {reasons:?}");
        expect(call, format!("{:.2}", gain_without(&profile, reasons)), gain.to_owned());
    }
}
