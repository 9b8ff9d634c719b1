//! Types, sizes, notation, evaluation and run-time integers.

use cute_rs::typed::{Composition, Error};
use cute_rs::typenum::{N6, U0, U1, U2, U3, U4, U8, U24};
use cute_rs::{Layout, col_major, layout, ordered, row_major, shape, swizzle, tiler, value};

#[test]
fn the_result_of_an_operation_is_in_its_type() {
    type Expected = Layout<((U2, U2), U3), ((U24, U2), U8)>;
    type ByAlias = Composition<layout!((6,2):(8,2)), layout!((4,3):(3,1))>;
    let by_alias: ByAlias = Expected::default();
    let by_call: Expected = layout!((6,2):(8,2)).composition(layout!((4,3):(3,1)));
    assert_eq!(by_alias, by_call);
}

#[test]
fn only_run_time_integers_take_space() {
    let (m, lda) = (100, 128);
    assert_eq!(size_of::<layout!(((4,8),(2,2,2)):((32,1),(16,8,128)))>(), 0);
    assert_eq!(size_of_val(&swizzle!(3, 3, 3).on_elements(layout!((8,64):(64,1)))), 0);
    assert_eq!(size_of_val(&layout!((m,64):(lda,1))), 16);
}

#[test]
fn the_macro_reads_what_people_write() {
    macro_rules! forwarded {
        ($extent:literal, $stride:expr) => { layout!(($extent,2):($stride,1)) };
    }
    let extents = [3, 5];
    let _: Layout<(U2, U4), (U0, N6)> = layout!((_2,_4):(_0,_-6));
    let _: Layout<(U4,), (U1,)> = layout!((4):(1));
    assert_eq!(layout!((1_000,):(4104,)).to_string(), "(1000):(4104)");
    assert_eq!(layout!((extents[0] + 1, {i64::MAX >> 62}):(-extents[1], 2)).to_string(), "(4,1):(-5,2)");
    assert_eq!(forwarded!(4, 2 * extents[0]).to_string(), "(4,2):(6,1)");
    assert_eq!(value::Tiler::<i64>::from(tiler!(<3:4, 8, _, <2, 2>>)).to_string(), "<3:4,8,_,<2,2>>");
}

#[test]
fn evaluation_agrees_with_the_value_form() {
    let pitch = -7;
    let typed = layout!((3,(1,(2,5)),4):(pitch,(9,(0,100)),1));
    let as_value = value::Layout::from(typed);
    assert_eq!((typed.size(), Ok(typed.cosize())), (as_value.size(), as_value.cosize()));
    for index in 0..120 {
        let (a, b, c) = (index % 3, index / 3 % 10, index / 30);
        let offsets = [typed.at(index), typed.at((a, b, c)), typed.at((a, (shape!(0), (b % 2, b / 2)), c))];
        assert_eq!(offsets, [as_value.eval(index).unwrap(); 3]);
        assert_eq!(typed.eval(3 * index).ok(), as_value.eval(3 * index).ok());
    }
    assert_eq!(typed.try_at((0, 10, 0)), Err(Error::OutsideShape { index: 10, size: 10 }));
    assert_eq!(typed.try_at(-1), Err(Error::OutsideShape { index: -1, size: 120 }));
    assert_eq!(layout!((2,2):(1,4)).eval(i64::MAX), Err(Error::Overflow));
}

#[test]
fn a_static_tile_of_a_run_time_matrix_is_static() {
    let (m, k, lda) = (1000, 70, 72);
    let tiles = layout!((m,k):(lda,1)).zipped_divide(shape!((128, 32))).unwrap();
    let tile: layout!((128,32):([i64],1)) = tiles.mode::<U0>();
    assert_eq!(tile, layout!((128,32):(lda,1)));
    assert_eq!(tiles.mode::<U1>().shape(), (8, 3));

    let shared_out: layout!(((4,32),8):((8,[i64]),1)) =
        tile.composition(layout!(((4,32),8):((1024,1),128))).unwrap();
    assert_eq!(shared_out.to_string(), "((4,32),8):((8,72),1)");
}

#[test]
fn run_time_structure_gives_a_checked_value_layout() {
    let compose =
        |pitch: i64| -> value::Result<value::Layout> { layout!((4,3):(1,pitch)).composition(layout!(6:1)) };
    assert_eq!(compose(4).unwrap().to_string(), "6:1");
    assert!(matches!(compose(5), Err(value::Error::Divisibility { .. })));
}

#[test]
fn bad_run_time_integers_are_errors() {
    let matrix = |m: i64| layout!((m,8):(1,m));
    assert_eq!(Layout::try_new(-3, 1), Err(Error::NegativeExtent { extent: -3 }));
    assert_eq!(matrix(6).logical_divide((0, 2)), Err(Error::EmptyTile));
    assert_eq!(matrix(6).logical_divide((-2, 2)), Err(Error::NegativeExtent { extent: -2 }));
    assert_eq!(matrix(6).composition((-2, 2)), Err(Error::NegativeExtent { extent: -2 }));
    assert_eq!(layout!(4:1).tile_to_shape(10), Err(Error::Indivisible { extent: Some(10), block: Some(4) }));
    assert_eq!(matrix(0).zipped_divide(shape!((4, 2))).unwrap().size(), 0);
}

#[test]
fn compact_layouts_agree_with_the_value_form() {
    let shape = shape!((4, (1, 3), 5));
    assert_eq!(Ok(col_major(shape).into()), value::Layout::<i64>::col_major(shape));
    assert_eq!(Ok(row_major(shape).into()), value::Layout::<i64>::row_major(shape));
    assert_eq!(
        Ok(ordered(shape, shape!((1, 1, 0))).into()),
        value::Layout::<i64>::ordered(shape, &[1, 1, 1, 0])
    );
    assert_eq!(ordered((4, 3, shape!(5)), shape!((2, 0, 1))).unwrap().to_string(), "(4,3,5):(15,1,3)");
}

#[test]
fn swizzles_agree_with_the_value_form() {
    macro_rules! check {
        ($(($($numbers:tt)*))*) => {$(
            let (typed, as_value) = (swizzle!($($numbers)*), value::Swizzle::new($($numbers)*).unwrap());
            assert_eq!((typed.to_string(), typed.into()), (as_value.to_string(), as_value));
            assert!((0..2048).all(|offset| typed.apply(offset) == as_value.apply(offset)), "{typed}");
        )*};
    }
    check!((3, 3, 3)(0, 1, -5)(2, 2, -4)(1, 0, 1)(4, 2, 4));

    let row = swizzle!(2, 3, 3).on_elements(layout!((8,32):(32,1))).slice((3, ..));
    let as_value = value::SwizzledLayout::from(row);
    assert_eq!(row.to_string(), as_value.to_string());
    assert!((0..32).map(|column| row.at(column)).eq(as_value.offsets().unwrap()));
}

/// A user's crate has the default recursion limit, as this one has.
#[test]
fn the_largest_layouts_stay_within_the_recursion_limit() {
    let wide = layout!((3,1537228672809129301):(1,3)).logical_divide(shape!(7));
    assert_eq!(wide, layout!((7,658812288346769701):(1,7)));
    let deep = layout!((2,2,2,2,2,2,2,2,2,2,2,3):(6144,3072,1536,768,384,192,96,48,24,12,6,1));
    assert_eq!(deep.composition(deep.left_inverse().composition(layout!(3:1))), layout!(3:1));
}
