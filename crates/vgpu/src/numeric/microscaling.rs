//! FP4, and the two formats of block scales. They are too unlike IEEE's to be a [`Format`].

use super::Format;

const E2M1_MAGNITUDES: [f32; 8] = [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0];
const E2M1_SIGN: u32 = 8;
const UE8M0_NAN: u8 = 0xff;

/// The value of the low four bits.
pub(crate) fn decode_e2m1(bits: u32) -> f32 {
    let magnitude = E2M1_MAGNITUDES[bits as usize % 8];
    if bits & E2M1_SIGN == 0 { magnitude } else { -magnitude }
}

/// Rounds to nearest even, and saturates. There is no NaN, so that becomes the largest number.
pub(crate) fn encode_e2m1(value: f32) -> u32 {
    if value.is_nan() {
        return 7;
    }
    let is_passed = |&(lower, pair): &(usize, &[f32])| {
        let halfway = (pair[0] + pair[1]) / 2.0;
        value.abs() > halfway || (value.abs() == halfway && lower % 2 == 1)
    };
    let magnitude = E2M1_MAGNITUDES.windows(2).enumerate().filter(is_passed).count() as u32;
    magnitude | if value.is_sign_negative() { E2M1_SIGN } else { 0 }
}

/// The power of two at or below the magnitude of `value`, or with `rounds_up` at or above it.
pub(crate) fn encode_ue8m0(value: f32, rounds_up: bool, stays_finite: bool) -> u8 {
    if value.is_nan() {
        return UE8M0_NAN;
    }
    let below = (value.to_bits() >> 23) as u8;
    let bits =
        below.saturating_add((rounds_up && f64::from(value.abs()) > Scale::Ue8m0.decode(below)).into());
    if stays_finite { bits.min(UE8M0_NAN - 1) } else { bits }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scale {
    /// A power of two.
    Ue8m0,
    /// An e4m3 without its sign.
    Ue4m3,
}

impl Scale {
    pub(crate) fn decode(self, bits: u8) -> f64 {
        match self {
            Self::Ue8m0 if bits == UE8M0_NAN => f64::NAN,
            Self::Ue8m0 => f64::from_bits((u64::from(bits) + 1023 - 127) << 52),
            Self::Ue4m3 => Format::E4M3.decode((bits & 0x7f).into()),
        }
    }
}
