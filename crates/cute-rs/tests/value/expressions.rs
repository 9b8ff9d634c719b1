//! The expression language: its operations, what it accepts, and how it points at mistakes.

use cute_rs::expr::{evaluate, evaluate_lines, operations};
use cute_rs::value::{Error, MAX_TEXT_DEPTH, MAX_TEXT_LENGTH};

use crate::answer;

/// At least one call of every operation, with its value.
pub(crate) const CALLS: &[(&str, &str)] = &[
    ("size((4,(2,3)):(1,(4,8)))", "24"),
    ("cosize((4,8):(9,1))", "35"),
    ("cosize(Sw<2,0,2> o 1 o (3,2):(4,1))", "11"),
    ("offset_range(local_tile(10:1, 4, 2))", "(8,11)"),
    ("eval((4,(2,3)):(6,(3,1)), (1,5))", "11"),
    ("eval(identity((4,8)), 9)", "(1,2)"),
    ("idx2crd(21, (4,(2,3)))", "(1,(1,2))"),
    ("crd2idx((1,5), (4,(2,3)))", "21"),
    ("crd2idx(16, (3,(2,3)), (3,(12,1)))", "17"),
    ("crd2idx((2,None), (4,8), (8,1))", "16"),
    ("idx2crd(17, (4,(2,3)), (3,(12,1)))", "(1,(1,2))"),
    ("shape_div((3,6,2,8), 72)", "(1,1,1,4)"),
    ("shape_div((6,(2,4)), (3,4))", "(2,(1,2))"),
    ("shape_mod((1,2,2,8), 16)", "(1,2,2,4)"),
    ("product((3,(2,4)))", "24"),
    ("ceil_div((10,(3,7),5), (4,6))", "(3,(1,4),5)"),
    ("round_up((10,(3,8),5), (4,(2,8)))", "(12,(4,8),5)"),
    ("crd2crd((5,1), ((2,3),4))", "((1,2),1)"),
    ("crd2crd(((1,2),1), (6,4), ((2,3),4))", "(5,1)"),
    ("elem_scale((2,-3), (4,(5,6)))", "(8,-90)"),
    ("inner_product((2,(3,4)), (1,(2,-6)))", "-16"),
    ("tuple_max((2,(9,4)))", "9"),
    ("has_none((2,(None,4)))", "true"),
    ("compact_row_major((2,(4,3)))", "(12,(3,1))"),
    ("prefix_product((3,(2,4)))", "(1,(3,6))"),
    ("prefix_product((2,1,3))", "(1,2,2)"),
    ("compact_col_major((2,1,3))", "(1,0,2)"),
    ("make_identity_layout(((2,3),4))", "((2,3),4):((1@0@0,1@1@0),1@1)"),
    ("eval(make_identity_layout(((2,3),4)), ((1,2),3))", "((1,2),3)"),
    ("slice((2,_), (4,8):(8,1))", "(8):(1)"),
    ("slice((None,(1,None)), (4,(2,3)))", "(4,3)"),
    ("coalesce((2,(3,4)):(1,(2,6)), (1,1))", "(2,12):(1,2)"),
    ("filter((4,3,2):(1,0,4))", "8:1"),
    ("composition((6,2):(8,2), (4,3):(3,1))", "((2,2),3):((24,2),8)"),
    ("composition((8,(4,2)):(1,(8,64)), <4:2,<2,_>>)", "(4,(2,2)):(2,(8,64))"),
    ("composition(Sw<2,0,2>, (4,4):(4,1))", "Sw<2,0,2> o 0 o (4,4):(4,1)"),
    ("with_shape((4,8):(8,1), (8,4))", "((4,2),4):((8,1),2)"),
    ("complement((2,2):(1,6), 24)", "(3,2):(2,12)"),
    ("complement((2,2):(1,6))", "3:2"),
    ("right_inverse((4,8):(8,1))", "(8,4):(4,1)"),
    ("left_inverse((4,8):(9,1))", "(9,4):(4,1)"),
    ("logical_divide((4,2,3):(2,1,8), 4:2)", "((2,2),(2,3)):((4,1),(2,8))"),
    ("zipped_divide((8,12):(12,1), <4,4>)", "((4,4),(2,3)):((12,1),(48,4))"),
    ("tiled_divide((8,12):(12,1), (4,4))", "((4,4),2,3):((12,1),48,4)"),
    ("flat_divide((8,12):(12,1), (4:1,4:1))", "(4,4,2,3):(12,1,48,4)"),
    ("logical_product((2,2):(4,1), 6:1)", "((2,2),(2,3)):((4,1),(2,8))"),
    ("zipped_product((2,3):(1,8), <4,5>)", "((2,3),(4,5)):((1,8),(2,1))"),
    ("tiled_product((2,3):(1,2), (4,5):(5,1))", "((2,3),4,5):((1,2),30,6)"),
    ("flat_product((2,3):(1,2), (4,5):(5,1))", "(2,3,4,5):(1,2,30,6)"),
    ("blocked_product((2,2):(1,2), (3,4):(4,1))", "((2,3),(2,4)):((1,16),(2,4))"),
    ("raked_product((2,2):(1,2), (3,4):(4,1))", "((3,2),(4,2)):((16,1),(4,2))"),
    ("tile_to_shape(Sw<1,0,2> o (2,4):(4,1), (4,8), (1,0))", "Sw<1,0,2> o 0 o ((2,2),(4,2)):((4,16),(1,8))"),
    ("upcast((4,64):(64,1), 8)", "(4,8):(8,1)"),
    ("downcast((4,8):(8,1), 2)", "(4,16):(16,1)"),
    ("recast((4,6):(6,1), 16, 24)", "(4,4):(4,1)"),
    ("max_common_vector((4,8):(8,1), (4,8):(9,1))", "8"),
    ("max_common_layout((4,8):(8,1), (4,8):(9,1))", "8:4"),
    ("slice_and_offset((4,8):(8,1), (2,_))", "(8):(1) + 16"),
    ("slice_and_offset(Sw<2,0,2> o 0 o (4,4):(4,1), (2,_))", "Sw<2,0,2> o 8 o (4):(1)"),
    ("local_tile(identity((10,6)), <4,4>, (2,1))", "(4,4):(1@0,1@1) + (8,4)"),
    ("local_partition(local_tile((8,8):(8,1), <4,4>, (1,0)), (2,2):(2,1), 3)", "(2,2):(16,2) + 41"),
    ("swizzle(Sw<3,3,3>, 64)", "72"),
    ("swizzle_eval(Sw<3,3,3> o 0 o (8,64):(64,1), (1,0))", "72"),
    ("make_layout((4,8), (8,1))", "(4,8):(8,1)"),
    ("make_layout(4:2, complement(4:2, 16))", "(4,(2,2)):(2,(1,8))"),
    ("col_major((4,8))", "(4,8):(1,4)"),
    ("row_major((4,size((2,4))))", "(4,8):(8,1)"),
    ("make_ordered_layout(((2,3),4), (1,0))", "((2,3),4):((4,8),1)"),
    ("identity((4,8))", "(4,8):(1@0,1@1)"),
    ("shape((4,8):(8,1))", "(4,8)"),
    ("stride((4,8):(8,1))", "(8,1)"),
    ("rank((4,(2,3)))", "2"),
    ("depth((4,(2,3)))", "2"),
    ("congruent((4,(2,3)), (4,6))", "false"),
    ("compatible((4,6), (4,(2,3)))", "true"),
    ("get((4,(2,3)):(1,(4,8)), 1, 1)", "3:8"),
    ("select((2,3,5), 2, 0)", "(5,2)"),
    ("take((2,3,5):(1,2,6), 1, 3)", "(3,5):(2,6)"),
    ("group((2,3,5):(1,2,6), 0, 2)", "((2,3),5):((1,2),6)"),
    ("flatten(((2,3),(5)))", "(2,3,5)"),
    ("append(4:1, 3:8)", "(4,3):(1,8)"),
    ("prepend((4,2), 3)", "(3,4,2)"),
    ("replace((4,8):(8,1), 0, 4:9)", "(4,8):(9,1)"),
    ("zip((2,4):(1,2), (3,5):(8,24))", "((2,3),(4,5)):((1,8),(2,24))"),
    ("vector_copy(f16, 8)", "copy atom: source (1,8):(0,1), destination (1,8):(0,1)"),
    ("cp_async(f32, 4)", "copy atom: source (1,4):(0,1), destination (1,4):(0,1)"),
    ("ldmatrix(f16, 1)", "copy atom: source ((8,4),8):((8,0),1), destination (32,2):(2,1)"),
    ("stmatrix(f16, 1)", "copy atom: source (32,2):(2,1), destination ((8,4),8):((8,0),1)"),
    ("size(layout_tv(tiled_copy(ldmatrix_trans(f16, 1), 32, 2)))", "64"),
    ("size(layout_tv(tiled_copy(stmatrix_trans(f16, 1), 32, 2)))", "64"),
    ("tiled_mma(fma(f32), (4,8))", "tiled MMA (4,8,1): threads (1,4,8,1):(0,1,4,0)"),
    (
        "tiled_mma(mma_sync((16,8,16), f16, f16, f32), (2,1,1), <32,8,16>)",
        "tiled MMA (32,8,16): threads (32,2,1,1):(1,32,0,0)",
    ),
    ("coalesce(layout_tv(wgmma(8, bf16, bf16, f32), B))", "(128,128):(0,1)"),
    ("size(layout_tv(wgmma_register_a(8, e4m3, e4m3, f32), A))", "2048"),
    ("layout_tv(tiled_copy(vector_copy(f32, 2), (4,2):(2,1), (1,2)))", "((2,4),2):((8,1),4)"),
    ("thread_value((4,2):(2,1), (2,4))", "(4,2):(2,1)"),
    ("shared(f16, Sw<3,3,3> o (8,64):(64,1))", "Sw<3,4,3> o smem_ptr[16b](unset) o (8,64):(64,1)"),
    ("eval(swizzle_bytes(Sw<3,4,3>, f32, 64:1), 32)", "36"),
    ("in_elements(k_major_atom(f16, 64))", "Sw<2,3,3> o 0 o (8,32):(32,1)"),
    ("byte_offset(mn_major_atom(f16, 128), (0,1))", "144"),
    (
        "access(shared(f32, (32,4):(4,1)), (32,4):(1,32), 2)",
        "vectors of 2 (8 bytes); vectors of 4 would fit; 2-way bank conflicts: 8 wavefronts where 4 would do; Sw<1,3,4> on bytes removes them",
    ),
    (
        "bank_conflicts(reads(tiled_copy_for(ldmatrix(f16, 4), mma_sync((16,8,16), f16, f16, f32), A), shared(f16, (16,16):(16,1))))",
        "2-way bank conflicts: 8 wavefronts where 4 would do",
    ),
    (
        "widest_vector(writes(tiled_copy(cp_async(f32, 1), (4,2):(2,1), (1,2)), shared(f32, (4,4):(4,1))))",
        "2",
    ),
    (
        "find_swizzle(access(shared(f32, (32,2):(32,1)), (32,1):(1,0)))",
        "Sw<5,2,5> o smem_ptr[32b](unset) o (32,2):(32,1)",
    ),
];

#[test]
fn every_operation_gives_its_value() {
    for (call, expected) in CALLS {
        assert_eq!(answer(call), *expected, "{call}");
    }
    for operation in operations() {
        let is_called = |(call, _): &(&str, _)| call.split(['(', ' ']).any(|word| word == operation.name());
        assert!(CALLS.iter().any(is_called), "{operation} is not tested");
    }
}

#[test]
fn output_pasted_from_cpp_and_python_is_accepted() {
    for (pasted, expected) in [
        ("(_4,(_2,3)):(_1,(_-4,8))", "(4,(2,3)):(1,(-4,8))"),
        ("\u{feff}\t( 4, 8 ) : ( 8,\u{a0}\u{2212}1 )\r\n", "(4,8):(8,-1)"),
        ("(4,):(1,)", "(4):(1)"),
        ("(_4,_8):(_1@0,_1@1)", "(4,8):(1@0,1@1)"),
        ("(_3:_4,_,_8)", "<3:4,_,8>"),
        ("Swizzle<3, 3, 3>", "Sw<3,3,3>"),
        ("cute::Swizzle<3,3,3>{}", "Sw<3,3,3>"),
        ("Sw<3,3,3> o _0 o (_8,_64):(_64,_1)", "Sw<3,3,3> o 0 o (8,64):(64,1)"),
        ("S<3,3,3> o 0 o (8,64):(64,1)", "Sw<3,3,3> o 0 o (8,64):(64,1)"),
        ("eval(Sw<3,4,3> o smem_ptr[32b](unset) o _64:_1, _32)", "36"),
        ("eval(Sw<3,4,3>_smem_ptr[32b](0x7f0400) o _64:_1, 32)", "36"),
        ("size(gmem_ptr[16b](0x7f5e3a000000) o (128,_64):(_64,_1))", "8192"),
        ("upcast(gmem_ptr[16b](0x7f5e3a000000) o (128,_64):(_64,_1), 8)", "(128,8):(8,1)"),
    ] {
        assert_eq!(answer(pasted), expected, "{pasted}");
    }
}

#[test]
fn a_mistake_is_named_with_its_column() {
    for (expression, expected) in [
        ("", "column 1: expected an integer, a tuple or a call, found the end"),
        ("(4,8):(8,1", "column 11: expected `,` or `)`, found the end"),
        ("(4,8):(8,1))", "column 12: expected the end, found `)`"),
        ("(4 8)", "column 4: expected `,` or `)`, found `8`"),
        ("(4,,8)", "column 4: expected an integer, a tuple or a call, found `,`"),
        ("(\u{2212}4,8.5)", "column 6: expected `,` or `)`, found `.`"),
        ("4:99999999999999999999", "column 3: 99999999999999999999 is out of range"),
        ("Sw<-1,0,1>", "column 4: -1 is out of range"),
        ("inverse(4:1)", "column 1: unknown name `inverse`; did you mean `right_inverse` or `left_inverse`?"),
        ("size(compostion(4:1, 2))", "column 6: unknown name `compostion`; did you mean `composition`?"),
        ("(M,K):(K,1)", "column 2: unknown name `M`"),
        ("size(upcast(4:1))", "column 6: expected upcast(layout, factor), found 1 argument"),
        ("size(4:1, 2)", "column 1: expected size(layout), found 2 arguments"),
        ("upcast(4:1, (2,2))", "column 13: expected an integer, found (2,2)"),
        ("(4,_):(1,4)", "column 1: expected an integer or a tuple of integers, found (4,_)"),
        ("complement(Sw<1,0,1> o 4:1)", "column 12: expected a plain layout, found Sw<1,0,1> o 0 o 4:1"),
    ] {
        let error = evaluate(expression).unwrap_err();
        assert_eq!((error.to_string().as_str(), error.is_refusal()), (expected, false));
    }
}

#[test]
fn a_refusal_points_at_the_innermost_call() {
    let expression = "size(coalesce(upcast(3:3, 2)))";
    let error = evaluate(expression).unwrap_err();
    assert!(
        error.is_refusal() && matches!(error.cause(), Error::Divisibility { value: Some(3), divisor: 2, .. })
    );
    assert_eq!(error.pointer(expression), format!("{expression}\n              ^"));
    assert_eq!(
        answer("size((4,8):(1))"),
        "error: column 6: rank: shape (4,8) and stride (1) do not nest alike"
    );
}

#[test]
fn the_limits_hold_exactly() {
    let nested = |depth| format!("{}4{}", "(".repeat(depth), ")".repeat(depth));
    assert_eq!(answer(&nested(MAX_TEXT_DEPTH)), nested(MAX_TEXT_DEPTH));
    assert_eq!(
        answer(&nested(MAX_TEXT_DEPTH + 1)),
        "error: column 34: brackets nest deeper than the limit of 32"
    );
    assert!(answer(&"size(".repeat(500)).ends_with("deeper than the limit of 32"));
    assert_eq!(answer(&format!("{:>MAX_TEXT_LENGTH$}", 4)), "4");
    assert_eq!(
        answer(&format!(" {:>MAX_TEXT_LENGTH$}", 4)),
        "error: column 4097: the text is longer than the limit of 4096 characters"
    );
    let doubling =
        (0..10).fold("1:0".to_owned(), |inner, _| format!("select(make_layout({inner}), 0, 0, 0, 0)"));
    assert!(matches!(evaluate(&doubling).unwrap_err().cause(), Error::TooLarge { limit: 4096, .. }));
}

#[test]
fn a_stream_gives_one_line_for_each_line() {
    let long = "4".repeat(100_000);
    let input =
        [b"\xef\xbb\xbfsize(4:1)\r\n\r\n# note\nupcast(3:3,2)\n(4,\xff)\n", long.as_bytes(), b"\n2:1 # last"]
            .concat();
    let mut output = Vec::new();
    let tally = evaluate_lines(&input[..], &mut output).unwrap();
    assert_eq!((tally.answered, tally.refused, tally.malformed), (2, 1, 2));
    assert_eq!(
        String::from_utf8(output).unwrap().lines().collect::<Vec<_>>(),
        [
            "4",
            "",
            "",
            "error: divisibility: stride 3 of 3:3 is not a multiple of the factor 2",
            "error: column 4: byte 0xff is not UTF-8",
            "error: column 4097: the text is longer than the limit of 4096 characters",
            "2:1",
        ]
    );
}

#[test]
fn lines_that_end_with_cr_alone_are_not_taken_for_one() {
    let mut output = Vec::new();
    assert_eq!(evaluate_lines(&b"# sizes\rsize(4:1)\r"[..], &mut output).unwrap().malformed, 1);
    assert_eq!(output, b"error: column 8: a line ends with CR alone; end lines with LF or CRLF\n");
}

#[test]
fn what_cute_and_pycute_print_and_call_is_taken_as_it_is() {
    for (expression, expected) in [
        ("ArithTuple(0,0) o (4,5):(_1@0,_1@1):", "(4,5):(1@0,1@1) + (0,0)"),
        ("eval(ArithTuple(10,_0,7) o (4,5):(_1@1,_1@0), (2,3))", "(13,2,7)"),
        ("eval(counting_iter(42) o (4,5):(_1,4), (1,2))", "51"),
        ("eval((8):(1) + 16, 3)", "19"),
        ("(2,3,4):(1@0@0,2@1@0,5@1)", "(2,3,4):(1@0@0,2@1@0,5@1)"),
        ("eval((2,3,4):(1@0@0,2@1@0,5@1), (1,2,3))", "((1,4),15)"),
        ("eval(4:1@1@1, 3)", "(0,(0,3))"),
        ("coalesce((2,3,4):(1@0@0,2@0@0,6@1@0))", "(6,4):(1@0@0,6@1@0)"),
        ("slice((1,_,3), ArithTuple((5,6),7) o (2,3,4):(1@0@0,2@1@0,5@1))", "(3):(2@1@0) + ((6,6),22)"),
        ("local_tile((8,6):(1@1@0,1@0@0), (4,2), (1,2))", "(4,2):(1@1@0,1@0@0) + ((4,4))"),
        ("composition(((2,3),4):((1,10),100), (3,4):(1@1@0,1@1))", "(3,4):(10,100)"),
        ("make_layout(make_shape(4, 5), make_stride(E<0,1>{}, E<1>{}))", "(4,5):(1@1@0,1@1)"),
        ("select<1,3>(Layout<Shape<_2,_3,_5,_7>>{});", "(3,7):(2,30)"),
        ("cute::take<1,3>((2,3,5,7):(1,2,6,30))", "(3,5):(2,6)"),
        ("group<0,2>((2,3,5):(1,2,6))", "((2,3),5):((1,2),6)"),
        ("layout<1,0>((4,(3,6)):(1,(4,12)))", "3:4"),
        ("size<1>((4,(3,6)):(1,(4,12)))", "18"),
        ("replace<2>((3,4,3):(1,3,1), 4:3)", "(3,4,4):(1,3,3)"),
        ("append<3>(3:1, 1:0)", "(3,1,1):(1,0,0)"),
        ("upcast<8>((4,64):(64,1))", "(4,8):(8,1)"),
        ("crd2idx(make_coord(_1{}, Int<5>{}), Shape<_3,Shape<_2,_3>>{}, Stride<_3,Stride<_12,_1>>{})", "17"),
        ("logical_divide(Layout((8,6),(1,8)), make_tile(4:1, _))", "((4,2),6):((1,4),8)"),
        ("zipped_divide(Layout((8, 6), (1, 8)), (4, None))", "((4,1),(2,6)):((1,0),(4,8))"),
        ("slice_and_offset((2, None), Layout((4,8),(8,1)))", "(8):(1) + 16"),
        ("slice_((None, 1), (4, 8))", "(4)"),
        ("slice_((3, 1), (4, 8))", "()"),
        ("make_layout(make_shape(2, make_shape(2,2)), LayoutLeft{})", "(2,(2,2)):(1,(2,4))"),
        ("make_layout(make_shape(Int<2>{},4), LayoutRight{})", "(2,4):(4,1)"),
        ("Layout((4,8),(8,1))(2,3)", "19"),
        ("Layout<Shape<_4,_8>,Stride<_8,_1>>{}(make_coord(2,3))", "19"),
        ("Layout((4,8),(8,1))(5)", "9"),
        ("Layout((4,(2,4)))[1][0]", "2:4"),
        ("Swizzle(3,3,3)(72)", "64"),
        ("Swizzle<3,3,3>{}(64)", "72"),
        ("Layout((4,8),(8,1))(2,None)", "(8):(1)"),
        ("SW_3_3_3 o 0 o (8, 64):(64, 1)", "Sw<3,3,3> o 0 o (8,64):(64,1)"),
        ("ComposedLayout(Swizzle(3,3,3),0,Layout((8, 64),(64, 1)))", "Sw<3,3,3> o 0 o (8,64):(64,1)"),
    ] {
        assert_eq!(
            evaluate(expression).map(|value| value.to_string()).as_deref(),
            Ok(expected),
            "{expression}"
        );
    }
    let table = evaluate("(2,2):(1@1@0,1@1)").unwrap().picture().unwrap().table().to_string();
    assert!(table.contains("((0,1),1)"), "{table}");
}

#[test]
fn tuple_arithmetic_without_an_answer_is_refused() {
    for expression in [
        "shape_div((6,2), 4)",
        "shape_div(6, 0)",
        "ceil_div(6, 0)",
        "crd2crd((1,2), 6)",
        "inner_product((1,2), (1,(2,3)))",
        "elem_scale(4611686018427387904, 2)",
        "shape_mod((6,2), (1,2,3))",
        "idx2crd(1, (4,2), (2,8))",
        "eval((2,2):(1@0,1@0@0), 1)",
        "ArithTuple(0,0) o (4,5):(1,4)",
        "counting_iter(3) o 4:1@1@0",
        "append<1>((2,3), 4)",
    ] {
        assert!(evaluate(expression).is_err_and(|error| error.is_refusal()), "{expression}");
    }
}
