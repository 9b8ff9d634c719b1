//! Times the build of a program that prints the result of each case in `compile-time-cases.json`.
//!
//! The file is read from the folder `cute-oracle` in `CUTE_CONFORMANCE_DIR`.

#[path = "../tests/typed/scratch_crate.rs"]
mod scratch_crate;

use std::path::Path;
use std::time::Instant;

use scratch_crate::ScratchCrate;
use serde_json::Value;

const ROUNDS: usize = 5;

fn text(value: &Value) -> &str {
    value.as_str().expect("a case is made of strings")
}

fn main() {
    let Some(folder) = std::env::var_os("CUTE_CONFORMANCE_DIR") else {
        eprintln!("compile_time: set CUTE_CONFORMANCE_DIR to the folder that holds cute-oracle");
        std::process::exit(2);
    };
    let file = std::fs::read(Path::new(&folder).join("cute-oracle/compile-time-cases.json"))
        .expect("the cases can be read");
    let cases: Vec<Value> = serde_json::from_slice(&file).expect("the cases are a JSON list");
    let print = |case: &Value| {
        let (layout, operation, tiler) = (text(&case["args"][0]), text(&case["op"]), text(&case["args"][1]));
        format!("    println!(\"{{}}\", cute_rs::layout!({layout}).{operation}(cute_rs::tiler!({tiler})));\n")
    };
    let program = format!("fn main() {{\n{}}}\n", cases.iter().map(print).collect::<String>());

    let scratch = ScratchCrate::new("compile-time", true);
    for profile in ["dev", "release"] {
        // The first build also builds the library, and its output is checked.
        let output = scratch.cargo(&["run", "--profile", profile], &program);
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let printed = String::from_utf8_lossy(&output.stdout);
        assert_eq!(
            printed.lines().collect::<Vec<_>>(),
            cases.iter().map(|case| text(&case["result"])).collect::<Vec<_>>()
        );

        let mut seconds: [f64; ROUNDS] = std::array::from_fn(|round| {
            let start = Instant::now();
            let edited = format!("{program}// Round {round}.\n");
            assert!(scratch.cargo(&["build", "--profile", profile], &edited).status.success());
            start.elapsed().as_secs_f64()
        });
        seconds.sort_by(f64::total_cmp);
        let (fastest, median, slowest) = (seconds[0], seconds[ROUNDS / 2], seconds[ROUNDS - 1]);
        println!(
            "{} cases, {profile}: median {median:.2} s, from {fastest:.2} to {slowest:.2} s",
            cases.len()
        );
    }
}
