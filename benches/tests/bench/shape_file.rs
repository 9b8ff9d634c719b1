use cute_bench::ShapeFile;
use cute_runtime::DType;
use cute_workload::{Order, Shape};

fn names(file: impl AsRef<[u8]>) -> Vec<String> {
    ShapeFile::parse(file.as_ref()).unwrap().shapes.iter().map(Shape::to_string).collect()
}

fn refusal(file: &str) -> String {
    ShapeFile::parse(file.as_bytes()).unwrap_err().to_string()
}

#[test]
fn the_suite_has_a_shape_for_each_line() {
    let suite = cute_bench::suite();
    assert_eq!(suite.len(), include_str!("../../shapes.csv").lines().count() - 1);
    let last = suite.last().unwrap();
    assert_eq!((last.dtype, last.out_dtype, last.b_layout), (DType::TF32, DType::F32, Order::Row));
}

#[test]
fn spreadsheets_dialects_read_alike() {
    let utf16: Vec<u8> =
        "\u{feff}m\tn\tk\r\n4096\t8\t16\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let files: [&[u8]; _] = [
        b"m,n,k\n4096,8,16",
        b"K, M, N\r\n16, 4096, 8\r\n\r\n",
        b"m,n,k\r4096,8,16\r",
        "\u{feff}m;n;k\n;;\n4096,00;8;16\n".as_bytes(),
        b"sep=;\nMy model, layer 3;;\n\nm;n;k;\n4 096;8;16;\n",
        b"\"m\",\"n\",\"k\",\"Batch size\"\n\"4,096\",8.0,16,\n",
        b"m,n,k\n# a comment\n\"4,096.00\",8,16\nm,n,k\n",
        b"m,n,k,Type,A Layout,b_layout\n4096,8,16,BFloat16,Row-major,COLUMN\n",
        b"Gr\xf6\xdfen\nm;n;k\n4096;8;16\n",
        b"class,m,n,k\n#old,8,8,8\n# 12,8,8,8\n,4096,8,16\n",
        b"m,n,k\n#8,8,8\n#TODO, later\n# k,n,m\n4096,8,16\n",
        b"# m,n,k\n4096,8,16\n",
        b",m,n,k\n0,4096,8,16\n",
        b"\"My\nmodel\"\nnote,m,n,k,more\n\"two\nlines\",4096,8,16,\"a \"\"b\"\", and\nc\"",
        b"m,n,k,note\n4096,8,16,a 5\" wafer\n",
        b"m,n,k\n4.096E+03,8e0,1.600e1",
        &utf16,
    ];
    for file in files {
        assert_eq!(names(file), ["shapes/4096x8x16/bf16/row-col"], "{}", String::from_utf8_lossy(file));
    }
}

#[test]
fn unknown_columns_are_reported() {
    let file = ShapeFile::parse(b"m,n,k,dtpye\n1,2,3,f32").unwrap();
    assert_eq!(file.ignored_columns, ["dtpye"]);
}

#[test]
fn what_is_wrong_or_ambiguous_is_refused_with_its_line() {
    let cases = [
        (
            "m;n;k\n\n\n1.024;2;3",
            "line 4: m is `1.024`, which could be 1024 or a decimal; write it without the mark",
        ),
        ("title\r\nm,n,k\r\n1,2,3\r\n1,,3", "line 4: n is empty"),
        ("m,n,k\n1,2,0", "line 2: k is `0`, but must be a whole number from 1 up, written in digits"),
        ("m,n,k\n1,-2,3", "line 2: n is `-2`, but must be a whole number from 1 up, written in digits"),
        ("m,n,k\n1.5,2,3", "line 2: m is `1.5`, but must be a whole number from 1 up, written in digits"),
        (
            "m,n,k\n1,2,6.55E+04",
            "line 2: k is `6.55E+04`, but must be a whole number from 1 up, written in digits",
        ),
        ("m,n,k\n1,2,99999999999999999999", "line 2: k is `99999999999999999999`, which is too large"),
        ("m,n,k\n4,096,2,3", "line 2: `3` lies beyond the header's 3 columns"),
        ("m,n,k,M\n1,2,3,4", "line 1: the columns `m` and `M` mean the same; remove one"),
        (
            "m,n,k,dtype\n1,2,3,fp8",
            "line 2: dtype is `fp8`, but that could be e4m3 or e5m2; write one of those",
        ),
        ("m,n,k,a_layout\n1,2,3,T", "line 2: a_layout is `T`, but a layout is `row` or `col`"),
        ("m,n,k\n#N/A,2,3", "line 2: m is `#N/A`, but must be a whole number from 1 up, written in digits"),
        (
            "class,m,n,k\nx,1,2,3\nTotal,1,2,3",
            "line 3: `Total` suggests a sum of the rows above; remove the row, or rename it",
        ),
        (
            "m,n,k,fusion\n1,2,3,relu",
            "line 2: fusion is `relu`, but the fusions are bias-gelu, swiglu, grouped, tensor-scaled, row-scaled, block-scaled, gathered, masked, grouped-k, \
             int4-weights, int8-weights, fp8-weights, mxfp4-weights, nvfp4-weights, mxfp8, mxfp4, nvfp4, plus-c",
        ),
        ("m,n,k,\n1,2,3,f16", "line 2: `f16` is in column 4, which has no heading; name it, or remove it"),
        (
            "m,,n,k\n1,,2,3\n1,5,2,3",
            "line 3: `5` is in column 2, which has no heading; name it, or remove it",
        ),
        (",m,n,k\n32,1,2,3", "line 2: `32` is in column 1, which has no heading; name it, or remove it"),
        ("m,n,k\n#NV,2,3", "line 2: m is `#NV`, but must be a whole number from 1 up, written in digits"),
        (
            "class,m,n,k\n#12,1,2,3",
            "line 2: `#12` could be a row's name or start a comment; write `# ` before a comment, or rename the row",
        ),
        ("1,2,3\nm,n,k\n4,5,6", "line 1: this row has extents, but the header is below it, on line 2"),
        ("m,n,k\n", "there are no rows below the header"),
    ];
    for (file, message) in cases {
        assert_eq!(refusal(file), message);
    }
    assert!(refusal("m,n\n1,2").starts_with("no line is a header"));
}

#[test]
fn a_stray_quote_never_hides_a_row() {
    for (file, line) in [
        ("m,n,k,class\n1,2,3,\"a\n4,5,6,b\n", 2),
        ("m,n,k,note\n1,2,3,\n\n1,2,3,\"a", 4),
        ("m;n;k;note\r\n1;2;3;\"a\r\n4;5;6;\"b\"\r\n7;8;9;c", 2),
        ("class,m,n,k\nx,1,2,3\n\",4,5,6\n\",7,8,9\n", 3),
        ("m,n,k,note\n# see,\"this\n1,2,3,\"x\"\n4,5,6,y", 2),
        ("\"Title\nm,n,k\n1,2,3", 1),
    ] {
        let expected = format!("line {line}: a quote opens a cell here and is not closed");
        assert!(refusal(file).starts_with(&expected), "{file}: {}", refusal(file));
    }
}

#[test]
fn a_cell_in_another_encoding_is_refused() {
    let error = ShapeFile::parse(b"class;m;n;k\nGr\xf6\xdfe;1;2;3").unwrap_err();
    assert_eq!(error.to_string(), "line 2: class is not UTF-8; save the file as \"CSV UTF-8\"");
}

#[test]
fn patterns_match_whole_parts_of_a_name() {
    let count = |pattern| cute_bench::suite().iter().filter(|shape| shape.matches(pattern)).count();
    assert_eq!(
        ["small", "f16", "decode/m=1", "large/4096x4096x4096/row-col", "4096"].map(count),
        [5, 1, 4, 2, 0]
    );
}
