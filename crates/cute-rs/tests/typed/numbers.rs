//! The type-level arithmetic against Rust's own.

use cute_rs::typed::meta::{
    AtMost, Equal, Less, Max, Minus, Nat, Plus, Quotient, QuotientUp, Remainder, Scale,
};
use cute_rs::typenum::{Bit, U0, U1, U2, U3, U6, U7, U8, U21, U255, U1000, Unsigned};

fn check<A: Nat, B: Nat>() {
    let (a, b) = (A::U64, B::U64);
    assert_eq!(
        [Plus::<A, B>::U64, Scale::<A, B>::U64, Max::<A, B>::U64],
        [a + b, a * b, a.max(b)],
        "{a} and {b}"
    );
    assert_eq!(
        [Equal::<A, B>::BOOL, Less::<A, B>::BOOL, AtMost::<A, B>::BOOL],
        [a == b, a < b, a <= b],
        "{a} and {b}"
    );
    // Equality is by structure, so it also shows that no result has a leading zero.
    assert!(Equal::<Minus<Plus<A, B>, B>, A>::to_bool(), "{a} and {b}");
    assert!(Equal::<Plus<Scale<Quotient<A, B>, B>, Remainder<A, B>>, A>::to_bool(), "{a} and {b}");
    if let Some(quotient) = a.checked_div(b) {
        assert_eq!(
            [Quotient::<A, B>::U64, QuotientUp::<A, B>::U64],
            [quotient, a.div_ceil(b)],
            "{a} and {b}"
        );
    }
}

macro_rules! all_pairs {
    ($($a:ident)*) => { all_pairs!(@rows [$($a)*] $($a)*) };
    (@rows $all:tt $($a:ident)*) => { $(all_pairs!(@row $a $all);)* };
    (@row $a:ident [$($b:ident)*]) => { $(check::<$a, $b>();)* };
}

#[test]
fn arithmetic_agrees_on_all_pairs() {
    all_pairs!(U0 U1 U2 U3 U6 U7 U8 U21 U255 U1000);
}
