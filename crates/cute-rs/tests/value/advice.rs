//! Bank conflicts, vector widths and the search for a swizzle.

use std::collections::HashSet;

use cute_rs::DType::{self, F16, F32, F64, U8};
use cute_rs::advice::Access;
use cute_rs::value::{
    CopyAtom, Error, Layout, Major, MmaAtom, Operand, SharedLayout, Swizzle, SwizzleWidth, TiledCopy,
    TiledMma,
};
use proptest::sample::select;

use crate::layout;
use crate::random::{for_all, layouts};

/// The pattern whose `(thread, value)` layout gives element offsets directly.
fn access(dtype: DType, pattern: &Layout) -> Access {
    let tile = SharedLayout::plain(dtype, pattern);
    Access::new(&tile, &Layout::col_major(pattern.shape()).unwrap()).unwrap()
}

fn cost(access: &Access) -> (usize, usize, usize) {
    let conflicts = access.bank_conflicts();
    (conflicts.ways, conflicts.wavefronts, conflicts.ideal_wavefronts)
}

fn ldmatrix(matrices: i64, operand: Operand) -> TiledCopy {
    let mma = TiledMma::new(MmaAtom::warp([16, 8, 16], [F16, F16, F32]).unwrap(), layout("1:0")).unwrap();
    TiledCopy::for_mma(CopyAtom::ldmatrix(F16, matrices, false).unwrap(), &mma, operand).unwrap()
}

#[test]
fn strided_words_conflict_by_their_common_factor_with_32() {
    for (stride, ways) in [(0, 1), (1, 1), (2, 2), (3, 1), (8, 8), (12, 4), (32, 32), (33, 1), (-2, 2)] {
        assert_eq!(
            cost(&access(F32, &Layout::new([32, 1], [stride, 0]).unwrap())),
            (ways, ways, 1),
            "stride {stride}"
        );
    }
}

#[test]
fn wide_accesses_are_served_in_phases_and_narrow_ones_share_words() {
    assert_eq!(cost(&access(F64, &layout("(32,1):(1,0)"))), (1, 2, 2));
    assert_eq!(cost(&access(F32, &layout("(64,4):(4,1)"))), (1, 8, 8));
    assert_eq!(cost(&access(F32, &layout("(32,4):(8,1)"))), (2, 8, 4));
    assert_eq!(cost(&access(U8, &layout("(32,1):(1,0)"))), (1, 1, 1));
    assert_eq!(cost(&access(F32, &layout("(35,1):(32,0)"))), (32, 35, 2));
}

#[test]
fn a_vector_is_contiguous_aligned_and_at_most_16_bytes() {
    for (pattern, widest) in [
        ("(32,16):(16,1)", 8),
        ("(32,8):(12,1)", 4),
        ("(32,6):(8,1)", 2),
        ("(32,8):(9,1)", 1),
        ("(32,8):(1,32)", 1),
        ("(32,8):(8,-1)", 1),
    ] {
        assert_eq!(access(F16, &layout(pattern)).widest_vector(), widest, "{pattern}");
    }
    let tile =
        SharedLayout { dtype: F16, swizzle: Swizzle::new(2, 3, 4).unwrap(), layout: layout("(32,8):(8,1)") };
    assert_eq!(Access::new(&tile, &layout("(32,8):(1,32)")).unwrap().widest_vector(), 4);
}

#[test]
fn ldmatrix_needs_the_swizzle_that_matches_the_row() {
    for (width, ways) in SwizzleWidth::ALL.into_iter().skip(1).zip([2, 4, 8]) {
        let swizzled = SharedLayout::atom(F16, Major::K, width).tile_to_shape([32, 64], None).unwrap();
        let plain =
            Access::reading(&ldmatrix(4, Operand::A), &SharedLayout::plain(F16, &swizzled.layout)).unwrap();
        assert_eq!(cost(&plain), (ways, 32 * ways, 32));
        assert_eq!(cost(&Access::reading(&ldmatrix(4, Operand::A), &swizzled).unwrap()), (1, 32, 32));
        assert_eq!(plain.find_swizzle(), Some(swizzled));
    }
    let padded = SharedLayout::plain(F16, layout("(8,16):(24,1)"));
    assert_eq!(cost(&Access::reading(&ldmatrix(2, Operand::B), &padded).unwrap()), (1, 2, 2));
}

#[test]
fn a_copy_that_does_not_fit_its_tile_is_refused() {
    let reading =
        |dtype, tile| Access::reading(&ldmatrix(4, Operand::A), &SharedLayout::plain(dtype, layout(tile)));
    assert!(matches!(reading(F16, "(16,16):(1,16)"), Err(Error::NotContiguous(_))));
    assert!(matches!(reading(F16, "(16,16):(20,1)"), Err(Error::NotContiguous(_))));
    assert!(matches!(
        reading(F16, "(24,16):(16,1)"),
        Err(Error::Divisibility { value: Some(24), divisor: 16, .. })
    ));
    assert!(matches!(reading(F32, "(16,16):(16,1)"), Err(Error::Atom(_))));
    assert!(matches!(reading(F16, "(4096,4096):(4096,1)"), Err(Error::TooLarge { .. })));
    let outside = Access::new(&SharedLayout::plain(F16, layout("8:1")), &layout("(4,4):(1,4)"));
    assert!(matches!(outside, Err(Error::OutOfBounds { index: 15, size: 8, .. })));
}

#[test]
fn some_conflicts_no_swizzle_removes() {
    // The five address bits that tell the lanes apart span more than the five that one swizzle can read.
    assert_eq!(access(F32, &layout("((2,2,2,2,2),1):((32,128,512,2048,8192),0)")).find_swizzle(), None);
}

#[test]
fn a_found_swizzle_gives_each_phase_distinct_banks_and_keeps_the_vectors() {
    for_all(
        (layouts(4), select(&[1, 2, 4][..]), select(&[1, 2, 4, 8, 16][..])),
        |(threads, vector, spread)| {
            let threads = Layout::new(1, vector * spread).unwrap().composition(threads).unwrap();
            let pattern = Layout::from_modes([threads, Layout::new(vector, 1).unwrap()]).unwrap();
            let plain = access(F32, &pattern);
            let Some(tile) = plain.find_swizzle() else { return false };
            let address = |thread, value| tile.byte_offset((thread, value)).unwrap();
            for phase in (0..pattern.extents()[0]).collect::<Vec<_>>().chunks(32 / vector as usize) {
                let words: HashSet<_> = phase
                    .iter()
                    .flat_map(|&thread| (0..vector).map(move |value| address(thread, value) / 4))
                    .collect();
                assert_eq!(
                    words.iter().map(|word| word.rem_euclid(32)).collect::<HashSet<_>>().len(),
                    words.len()
                );
                assert!(
                    phase
                        .iter()
                        .all(|&thread| address(thread, vector - 1) == address(thread, 0) + 4 * (vector - 1))
                );
            }
            assert_eq!(tile.swizzle == Swizzle::NONE, plain.bank_conflicts().ways == 1);
            true
        },
    );
}
