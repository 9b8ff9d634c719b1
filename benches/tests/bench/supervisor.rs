//! The supervisor, against shell scripts that play a worker.
#![cfg(unix)]

use std::{process::Command, time::Duration};

use cute_bench::{Environment, Method, Row, Supervisor};
use serde_json::json;

use crate::report::row;

/// A worker whose kernel `bad` does `mishap`, unless the job bars it with a reason that matches `barred_for`.
fn supervisor(mishap: &str, barred_for: &str, answer: &Row) -> Supervisor {
    let (ready, done) = (json!({"Ready": Environment::default()}), json!({"Done": answer}));
    let script = format!(
        r#"echo '{ready}'
        while read -r job; do
            case "$job" in
            *'"bad":"{barred_for}'*) echo '{done}' ;;
            *) echo '{{"Kernel":"bad"}}'; {mishap} ;;
            esac
        done"#
    );
    let mut command = Command::new("sh");
    command.args(["-c", &script]);
    let patience = if barred_for == "hung" { Duration::from_millis(50) } else { Duration::from_secs(60) };
    Supervisor::start(command, Method::default(), patience).unwrap()
}

#[test]
fn a_row_is_repeated_without_the_kernel_that_took_the_worker_down() {
    let answer = row(8, 1.0, 2.0);
    let mishaps = [
        (r#"echo '{"Dying":"illegal address"}'"#, "illegal address"),
        ("exit 3", "the worker"),
        ("read -r _", "hung"),
    ];
    for (mishap, reason) in mishaps {
        assert_eq!(supervisor(mishap, reason, &answer).measure(&answer.shape), answer, "{mishap}");
    }
}

#[test]
fn a_loss_with_no_kernel_to_blame_fails_only_its_row() {
    let answer = row(8, 1.0, 2.0);
    let mut supervisor = supervisor(r#"echo '{"Kernel":null}'; exit 3"#, "never", &answer);
    for _ in 0..2 {
        let row = supervisor.measure(&answer.shape);
        assert_eq!(row.ours.error.as_deref(), Some("the worker process ended (exit status: 3)"));
    }
}
