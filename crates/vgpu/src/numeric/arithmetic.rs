//! Correctly rounded operations. Each computes in integers and rounds once.

use super::{Format, Rounding, format::Exact};

/// Encodes the result of an operation whose operands or result are zero, infinite or NaN, where the host is exact.
/// The first NaN of `operands` passes on, so they come in the hardware's order of preference.
fn special(format: Format, result: f64, operands: &[f64]) -> u64 {
    match operands.iter().find(|operand| operand.is_nan()) {
        Some(&nan) => format.encode(nan, Rounding::Zero),
        None if result.is_nan() => format.nan(),
        None => format.encode(result, Rounding::Zero),
    }
}

fn is_ordinary(value: f64) -> bool {
    value.is_finite() && value != 0.0
}

/// Keeps only the sign of an ordinary number, so that the host cannot overflow or underflow with it.
fn class_of(value: f64) -> f64 {
    if is_ordinary(value) { value.signum() } else { value }
}

fn product(a: f64, b: f64) -> Exact {
    let (a, b) = (Exact::of(a), Exact::of(b));
    Exact {
        is_negative: a.is_negative != b.is_negative,
        mantissa: a.mantissa * b.mantissa,
        exponent: a.exponent + b.exponent,
    }
}

fn sum(a: Exact, b: Exact, rounding: Rounding) -> Exact {
    let (large, small) = match (a.mantissa, b.mantissa) {
        (0, 0) if a.is_negative != b.is_negative => {
            return Exact { is_negative: rounding == Rounding::Down, ..a };
        }
        (_, 0) => return a,
        (0, _) => return b,
        _ => {
            let (a, b) = (a.normalised(125), b.normalised(125));
            if (a.exponent, a.mantissa) >= (b.exponent, b.mantissa) { (a, b) } else { (b, a) }
        }
    };
    let shift = (large.exponent - small.exponent).min(127);
    let shifted = small.mantissa >> shift;
    let addend = shifted | u128::from(shifted << shift != small.mantissa);
    let mantissa = if large.is_negative == small.is_negative {
        large.mantissa + addend
    } else {
        large.mantissa - addend
    };
    let is_negative = if mantissa == 0 { rounding == Rounding::Down } else { large.is_negative };
    Exact { is_negative, mantissa, exponent: large.exponent }
}

pub(crate) fn fused_multiply_add(format: Format, rounding: Rounding, [a, b, c]: [f64; 3]) -> u64 {
    if !(a.is_finite() && b.is_finite() && c.is_finite()) {
        return special(format, class_of(a) * class_of(b) + c, &[b, c, a]);
    }
    format.round(sum(product(a, b), Exact::of(c), rounding), rounding)
}

pub(crate) fn add(format: Format, rounding: Rounding, [a, b]: [f64; 2]) -> u64 {
    fused_multiply_add(format, rounding, [a, 1.0, b])
}

pub(crate) fn subtract(format: Format, rounding: Rounding, [a, b]: [f64; 2]) -> u64 {
    add(format, rounding, [a, if b.is_nan() { b } else { -b }])
}

pub(crate) fn multiply(format: Format, rounding: Rounding, [a, b]: [f64; 2]) -> u64 {
    if a.is_finite() && b.is_finite() {
        format.round(product(a, b), rounding)
    } else {
        special(format, a * b, &[b, a])
    }
}

pub(crate) fn divide(format: Format, rounding: Rounding, [a, b]: [f64; 2]) -> u64 {
    if !(is_ordinary(a) && is_ordinary(b)) {
        return special(format, a / b, &[a, b]);
    }
    let (a, b) = (Exact::of(a).normalised(125), Exact::of(b));
    let mantissa = (a.mantissa / b.mantissa) | u128::from(a.mantissa % b.mantissa != 0);
    format.round(
        Exact { is_negative: a.is_negative != b.is_negative, mantissa, exponent: a.exponent - b.exponent },
        rounding,
    )
}

pub(crate) fn reciprocal(format: Format, rounding: Rounding, [a]: [f64; 1]) -> u64 {
    divide(format, rounding, [1.0, a])
}

pub(crate) fn square_root(format: Format, rounding: Rounding, [a]: [f64; 1]) -> u64 {
    if !is_ordinary(a) || a < 0.0 {
        return special(format, a.sqrt(), &[a]);
    }
    let mut a = Exact::of(a).normalised(124);
    if a.exponent % 2 != 0 {
        a = a.normalised(125);
    }
    let root = a.mantissa.isqrt();
    format.round(
        Exact { mantissa: root | u128::from(root * root != a.mantissa), exponent: a.exponent / 2, ..a },
        rounding,
    )
}

/// The lesser number, with -0 below +0. A NaN loses to a number.
pub(crate) fn minimum([a, b]: [f64; 2]) -> f64 {
    if b.is_nan() && !a.is_nan() || a < b || (a == b && a.is_sign_negative()) { a } else { b }
}

/// The greater number, with +0 above -0. A NaN loses to a number.
pub(crate) fn maximum([a, b]: [f64; 2]) -> f64 {
    if b.is_nan() && !a.is_nan() || a > b || (a == b && a.is_sign_positive()) { a } else { b }
}

pub(crate) fn from_integer(format: Format, rounding: Rounding, value: i128) -> u64 {
    format.round(Exact { is_negative: value < 0, mantissa: value.unsigned_abs(), exponent: 0 }, rounding)
}

/// The integer that `rounding` picks.
pub(crate) fn integral(value: f64, rounding: Rounding) -> f64 {
    match rounding {
        Rounding::NearestEven => value.round_ties_even(),
        Rounding::NearestAway => value.round(),
        Rounding::Zero => value.trunc(),
        Rounding::Down => value.floor(),
        Rounding::Up => value.ceil(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Any number, or one near 1, so that sums cancel and carry too.
    fn number() -> impl Strategy<Value = f64> {
        prop_oneof![any::<f64>(), -2.0..2.0, Just(f64::INFINITY)]
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(20_000))]

        #[test]
        fn nearest_results_match_the_host(a in number(), b in number(), c in number()) {
            let (format, nearest) = (Format::F64, Rounding::NearestEven);
            let host = |value: f64| if value.is_nan() { format.nan() } else { value.to_bits() };
            prop_assert_eq!(add(format, nearest, [a, b]), host(a + b));
            prop_assert_eq!(multiply(format, nearest, [a, b]), host(a * b));
            prop_assert_eq!(fused_multiply_add(format, nearest, [a, b, c]), host(a.mul_add(b, c)));
            prop_assert_eq!(fused_multiply_add(format, nearest, [a, b, -(a * b)]) << 1 >> 53, host(a.mul_add(b, -(a * b))) << 1 >> 53);
            prop_assert_eq!(divide(format, nearest, [a, b]), host(a / b));
            prop_assert_eq!(square_root(format, nearest, [a]), host(a.sqrt()));
        }
    }

    #[test]
    fn a_tiny_addend_moves_only_a_directed_sum() {
        let sum = |rounding| f64::from_bits(add(Format::F64, rounding, [1.0, -1e-300]));
        assert_eq!([sum(Rounding::NearestEven), sum(Rounding::Up)], [1.0; 2]);
        assert_eq!([sum(Rounding::Zero), sum(Rounding::Down)], [1f64.next_down(); 2]);
        assert_eq!(add(Format::F32, Rounding::Down, [1.0, -1.0]), 0x8000_0000);
    }
}
