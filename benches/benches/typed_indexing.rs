//! Times indexing through a static layout beside the same arithmetic written by hand.

use std::hint::black_box;

use criterion::{Criterion, criterion_group, criterion_main};
use cute_rs::{Tensor, layout, swizzle};

const ELEMENTS: usize = 4096;
type Data = [u32; ELEMENTS];

/// Times both ways of summing the same elements, once they are seen to agree.
fn compare(
    criterion: &mut Criterion,
    name: &str,
    by_layout: impl Fn(&[u32]) -> u32,
    by_hand: impl Fn(&[u32]) -> u32,
) {
    let data: Data = std::array::from_fn(|index| (index as u32).wrapping_mul(2_654_435_761));
    assert_eq!(by_layout(&data), by_hand(&data), "{name}");
    criterion.bench_function(&format!("{name}/layout"), |bencher| {
        bencher.iter(|| by_layout(black_box(&data[..])))
    });
    criterion
        .bench_function(&format!("{name}/by_hand"), |bencher| bencher.iter(|| by_hand(black_box(&data[..]))));
}

/// A sum that depends on the order of its terms, so that the wrong element or order shows. One step waits only for
/// an addition, which leaves the index arithmetic nothing to hide behind.
fn checksum(elements: impl Iterator<Item = u32>) -> u32 {
    elements.enumerate().fold(0, |sum, (position, element)| sum.wrapping_add(element ^ position as u32))
}

fn grid(rows: i64, columns: i64) -> impl Iterator<Item = (i64, i64)> {
    (0..columns).flat_map(move |column| (0..rows).map(move |row| (row, column)))
}

fn indexing(criterion: &mut Criterion) {
    let padded = layout!((60,60):(68,1));
    compare(
        criterion,
        "matrix",
        |data| checksum(grid(60, 60).map(|coord| data[padded.at(coord) as usize])),
        |data| checksum(grid(60, 60).map(|(row, column)| data[row as usize * 68 + column as usize])),
    );

    let accumulators = layout!(((4,8,4),(2,2,8)):((128,1,16),(64,8,512)));
    compare(
        criterion,
        "nested",
        |data| checksum(grid(128, 32).map(|coord| data[accumulators.at(coord) as usize])),
        |data| {
            checksum(grid(128, 32).map(|(thread, value)| {
                let (t, v) = (thread as usize, value as usize);
                data[t % 4 * 128 + t / 4 % 8 + t / 32 * 16 + v % 2 * 64 + v / 2 % 2 * 8 + v / 4 * 512]
            }))
        },
    );

    let odd = layout!((5,7,117):(819,117,1));
    compare(
        criterion,
        "odd_extents",
        |data| checksum((0..4095).map(|index| data[odd.at(index) as usize])),
        |data| checksum((0..4095).map(|i: usize| data[i % 5 * 819 + i / 5 % 7 * 117 + i / 35])),
    );

    let swizzled = swizzle!(3, 3, 3).on_elements(layout!((64,64):(64,1)));
    compare(
        criterion,
        "swizzled",
        |data| checksum(grid(64, 64).map(|coord| data[swizzled.at(coord) as usize])),
        |data| {
            checksum(grid(64, 64).map(|(row, column)| {
                let offset = row as usize * 64 + column as usize;
                data[offset ^ (offset >> 3 & 56)]
            }))
        },
    );

    compare(
        criterion,
        "tensor",
        |data| {
            let tensor = Tensor::new(data, padded).unwrap();
            checksum(grid(60, 60).map(|coord| tensor[coord]))
        },
        |data| checksum(grid(60, 60).map(|(row, column)| data[row as usize * 68 + column as usize])),
    );
}

criterion_group!(benches, indexing);
criterion_main!(benches);
