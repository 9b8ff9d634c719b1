//! Seeded random layouts, with odd extents, extent 1, and zero and negative strides.

use std::cell::Cell;
use std::fmt::Debug;

use cute_rs::value::{Layout, Tiler, Tuple};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};

const CASES: u32 = 1500;

/// Runs `check` on seeded inputs. It returns whether the operation had an answer, and at least a fifth must,
/// so that no law holds merely because everything is refused.
#[track_caller]
pub(crate) fn for_all<T: Debug>(inputs: impl Strategy<Value = T>, check: impl Fn(T) -> bool) {
    let config =
        Config { cases: CASES, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let answered = Cell::new(0);
    let outcome = TestRunner::new(config).run(&inputs, |input| {
        answered.set(answered.get() + u32::from(check(input)));
        Ok(())
    });
    if let Err(failure) = outcome {
        panic!("{failure}");
    }
    assert!(answered.get() >= CASES / 5, "only {} of {CASES} inputs had an answer", answered.get());
}

/// Whether there is an answer, which must then pass `law`.
pub(crate) fn if_answered<T, E>(result: Result<T, E>, law: impl FnOnce(&T)) -> bool {
    result.inspect(law).is_ok()
}

/// How a leaf's stride follows from the span of the leaves that lie before it in memory.
#[derive(Clone, Copy, Debug)]
enum Spacing {
    Times(i64),
    Plus(i64),
    Exactly(i64),
}

fn spacing() -> impl Strategy<Value = Spacing> {
    prop_oneof![
        12 => Just(Spacing::Times(1)),
        4 => select(&[2, 3, 0, -1][..]).prop_map(Spacing::Times),
        1 => (1..4_i64).prop_map(Spacing::Plus),
        2 => (-6..13_i64).prop_map(Spacing::Exactly),
    ]
}

/// Layouts of up to `leaves` leaves. Most are nearly compact, since most others compose with nothing.
pub(crate) fn layouts(leaves: usize) -> impl Strategy<Value = Layout> {
    let extent = select(&[1, 1, 2, 2, 2, 2, 3, 3, 4, 4, 5, 6][..]);
    (vec((extent, spacing(), 0..4_u8), 1..=leaves), 0..6_usize, 0..5_usize).prop_map(
        |(leaves, begin, length)| {
            let mut order: Vec<_> = (0..leaves.len()).collect();
            order.sort_by_key(|&leaf| leaves[leaf].2);
            let (mut strides, mut span) = (vec![0; leaves.len()], 1);
            for leaf in order {
                let (extent, spacing, _) = leaves[leaf];
                strides[leaf] = match spacing {
                    Spacing::Times(factor) => span * factor,
                    Spacing::Plus(padding) => span + padding,
                    Spacing::Exactly(stride) => stride,
                };
                span = span.max(strides[leaf].abs() * extent);
            }
            let flat =
                Layout::new(Tuple::flat(leaves.iter().map(|leaf| leaf.0)), Tuple::flat(strides)).unwrap();
            match length {
                0 if flat.rank() == 1 => flat.mode(0).unwrap(),
                0 => flat,
                _ => flat.group(begin / 2..begin / 2 + length).unwrap_or(flat),
            }
        },
    )
}

pub(crate) fn tilers() -> impl Strategy<Value = Tiler> {
    let single = || prop_oneof![(1..9_i64).prop_map(Tiler::Extent), layouts(2).prop_map(Tiler::Layout)];
    let entry = prop_oneof![6 => single(), 1 => Just(Tiler::Keep)];
    prop_oneof![single(), layouts(3).prop_map(Tiler::Layout), vec(entry, 1..3).prop_map(Tiler::ByMode)]
}
