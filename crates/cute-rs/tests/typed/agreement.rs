//! Generated cases in which the type-level form must give what the value form gives.

use std::marker::PhantomData;

use cute_rs::typed::meta::{Operation, Run, Verdict, VerdictOf};
use cute_rs::typed::{Apply, IntTuple, Lifted, LiftedTiler, Read, Tiler, op};
use cute_rs::{Layout, expr, layout, tiler, typenum::Bit, value};

/// The value form's answer to `expression`, in which braces mark the run-time integers.
fn expected(expression: &str) -> Result<value::Layout, String> {
    let answer =
        expr::evaluate(&expression.replace(['{', '}', ' ', '\n'], "")).map_err(|error| error.to_string())?;
    Ok(answer.to_string().parse().expect("the operation gives a layout"))
}

/// The stride of a mode of extent 1 has no effect, and is left open.
fn canonical(layout: &value::Layout) -> (value::Tuple, Vec<i64>) {
    let strides = layout.leaves().into_iter().filter(|mode| mode.extent != 1).map(|mode| mode.stride.scale());
    (layout.shape(), strides.collect())
}

/// With static integers, the result is a static layout and is the value form's.
fn same<Op, A: Apply<Op, B, Output = Layout<S, D>>, B, S: IntTuple + Read<i64>, D: IntTuple + Read<i64>>(
    _: PhantomData<Op>,
    layout: A,
    argument: B,
    expression: &str,
) {
    let result = layout.apply(argument);
    let converted = value::Layout::from(result);
    assert_eq!(size_of_val(&result), 0, "{expression}");
    assert_eq!(result.to_string(), converted.to_string(), "{expression}");
    assert_eq!(
        Ok(canonical(&converted)),
        expected(expression).map(|layout| canonical(&layout)),
        "{expression} gave {result}"
    );
}

/// With run-time integers fewer modes merge, so only the function must be the value form's.
fn alike<Op, A: Apply<Op, B, Output = Result<R, E>>, B, R: Into<value::Layout>, E: std::fmt::Debug>(
    _: PhantomData<Op>,
    layout: A,
    argument: B,
    expression: &str,
) {
    let result: value::Layout = layout.apply(argument).expect(expression).into();
    let expected = expected(expression).expect(expression);
    assert!(
        result.offsets().unwrap().eq(expected.offsets().unwrap()),
        "{expression} gave {result}, not {expected}"
    );
}

/// Where the value form refuses, the verdict is one that would not compile.
fn refused<Op: Operation, A: Tiler, B: Tiler>(_: PhantomData<Op>, _: A, _: B, expression: &str) {
    let is_lawful = <VerdictOf<Run<Op, Lifted<A>, LiftedTiler<B>>> as Verdict>::IsLawful::BOOL;
    assert!(!is_lawful, "{expression} compiles");
    assert!(expected(expression).is_err(), "{expression} has a value");
}

macro_rules! argument {
    () => { () };
    ([$($only:tt)*]) => { tiler!($($only)*) };
    ([$($first:tt)*] [$($second:tt)*]) => { (tiler!($($first)*), tiler!($($second)*)) };
}

macro_rules! cases {
    ($name:ident $op:ident: $($check:ident $layout:tt $(, $argument:tt)*;)*) => {
        #[test]
        fn $name() {
            $(cases!(@one $name $op $check $layout $($argument)*);)*
        }
    };
    (@one $name:ident $op:ident $check:ident [$($layout:tt)*] $([$($argument:tt)*])*) => {{
        // The compiler is quicker on many small functions than on one large one.
        fn case() {
            let expression = concat!(stringify!($name), "(", stringify!($($layout)*), $(",", stringify!($($argument)*),)* ")");
            $check(PhantomData::<op::$op>, layout!($($layout)*), argument!($([$($argument)*])*), expression);
        }
        case()
    }};
}

include!("generated_cases.rs");
