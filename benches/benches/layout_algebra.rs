//! Times the value form of the layout algebra. `peers/pycute_algebra.py` times pycute on the same cases.

use std::hint::black_box;

use criterion::{Criterion, criterion_group, criterion_main};
use cute_rs::value::{Layout, Result, Tiler};

/// One case a line: the operation, a name, the layout and the tiler.
const CASES: &str = include_str!("layout_algebra.txt");

fn algebra(criterion: &mut Criterion) {
    for case in CASES.lines() {
        let [operation, name, layout, tiler] = case.split_whitespace().collect::<Vec<_>>()[..] else {
            panic!("`{case}` does not have four columns");
        };
        let run: fn(&Layout, Tiler) -> Result<Layout> = match operation {
            "composition" => Layout::composition,
            "logical_divide" => Layout::logical_divide,
            "zipped_divide" => Layout::zipped_divide,
            _ => panic!("`{operation}` is not benchmarked"),
        };
        let (layout, tiler): (Layout, Tiler) = (layout.parse().unwrap(), tiler.parse().unwrap());
        criterion.bench_function(&format!("{operation}/{name}"), |bencher| {
            // A caller that keeps its tiler pays for the copy, and every caller for dropping the result.
            bencher.iter(|| run(black_box(&layout), black_box(&tiler).clone()).unwrap());
        });
    }
}

criterion_group!(benches, algebra);
criterion_main!(benches);
