//! The fuzz target's checks, on seeded mutations of a call of every operation.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::expressions::CALLS;
use crate::fuzz_body::check_expression;
use crate::random::for_all;

const EDGE_INTEGERS: &[&str] = &[
    "0",
    "0",
    "1",
    "2",
    "3",
    "-1",
    "-2",
    "62",
    "4294967296",
    "4611686018427387904",
    "9223372036854775807",
    "-9223372036854775808",
];
const OTHER_LEAVES: &[&str] = &["()", "(1)", "_", "1@0", "-3@4", "(0,2)", "0:1", "<>"];
const FRAGMENTS: &[&[u8]] = &[
    b"",
    b"(",
    b")",
    b",",
    b":",
    b"<",
    b">",
    b"_",
    b"-",
    b"@",
    b" o ",
    b"\r\n",
    b"#",
    b"\xff",
    b"\0",
    "é".as_bytes(),
];

/// `call` with some of its integers replaced.
fn with_leaves(call: &str, replacements: Vec<(Index, &str)>) -> String {
    let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    let mut tokens: Vec<&[u8]> = call.as_bytes().chunk_by(|a, b| is_word(a) && is_word(b)).collect();
    let integers: Vec<_> = (0..tokens.len()).filter(|&token| tokens[token][0].is_ascii_digit()).collect();
    for (which, replacement) in replacements.into_iter().filter(|_| !integers.is_empty()) {
        tokens[*which.get(&integers)] = replacement.as_bytes();
    }
    String::from_utf8(tokens.concat()).unwrap()
}

#[test]
fn no_integer_makes_an_operation_panic() {
    let leaf = prop_oneof![5 => select(EDGE_INTEGERS), 1 => select(OTHER_LEAVES)];
    let call = (select(CALLS), vec((any::<Index>(), leaf), 1..5))
        .prop_map(|((call, _), leaves)| with_leaves(call, leaves));
    for_all(vec(call, 4), |calls| calls.iter().filter(|call| check_expression(call.as_bytes())).count() > 0);
}

#[test]
fn no_text_makes_the_parser_panic() {
    for_all(
        (select(CALLS), vec((any::<Index>(), 0..3_usize, select(FRAGMENTS)), 0..4)),
        |((call, _), edits)| {
            let mut bytes = call.as_bytes().to_vec();
            for (start, removed, fragment) in edits {
                let start = start.index(bytes.len() + 1);
                bytes.splice(start..bytes.len().min(start + removed), fragment.iter().copied());
            }
            check_expression(&bytes)
        },
    );
}
