//! Binary floating-point formats, and rounding into them.

use crate::syntax::Type;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rounding {
    NearestEven,
    NearestAway,
    Zero,
    Down,
    Up,
}

/// `±mantissa × 2^exponent`. An operation that drops bits sets the lowest one, far below where rounding looks.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Exact {
    pub is_negative: bool,
    pub mantissa: u128,
    pub exponent: i32,
}

impl Exact {
    /// The value of a finite number.
    pub(crate) fn of(value: f64) -> Self {
        let (field, fraction) = ((value.to_bits() >> 52 & 0x7ff) as i32, value.to_bits() & ((1 << 52) - 1));
        let mantissa = if field == 0 { fraction } else { fraction | 1 << 52 };
        Self {
            is_negative: value.is_sign_negative(),
            mantissa: mantissa.into(),
            exponent: field.max(1) - 1075,
        }
    }

    /// The same value, with the mantissa's leading one moved up to bit `top`.
    pub(crate) fn normalised(self, top: u32) -> Self {
        let shift = top - self.mantissa.ilog2();
        Self { mantissa: self.mantissa << shift, exponent: self.exponent - shift as i32, ..self }
    }
}

/// A format whose values are held in the low bits of a `u64`. Each converts to `f64` exactly.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Format {
    exponent_bits: u32,
    fraction_bits: u32,
    /// Without infinities, the top exponent holds ordinary numbers and only all ones is NaN.
    has_infinity: bool,
    has_subnormals: bool,
}

impl Format {
    pub(crate) const F64: Self = Self::ieee(11, 52);
    pub(crate) const F32: Self = Self::ieee(8, 23);
    /// The 19 significant bits, which a register holds at its top.
    pub(crate) const TF32: Self = Self::ieee(8, 10);
    pub(crate) const F16: Self = Self::ieee(5, 10);
    pub(crate) const BF16: Self = Self::ieee(8, 7);
    pub(crate) const E5M2: Self = Self::ieee(5, 2);
    pub(crate) const E4M3: Self = Self { has_infinity: false, ..Self::ieee(4, 3) };

    const fn ieee(exponent_bits: u32, fraction_bits: u32) -> Self {
        Self { exponent_bits, fraction_bits, has_infinity: true, has_subnormals: true }
    }

    /// What `.ftz` rounds into: a result that is still tiny at full precision becomes zero, even if rounding to
    /// a subnormal's fewer bits would have lifted it to the least normal number.
    pub(crate) const fn without_subnormals(self) -> Self {
        Self { has_subnormals: false, ..self }
    }

    /// The format of a floating type's elements, and how many of them it packs.
    pub(crate) const fn of(ty: Type) -> Option<(Self, u32)> {
        Some(match ty {
            Type::F64 => (Self::F64, 1),
            Type::F32 => (Self::F32, 1),
            Type::F32x2 => (Self::F32, 2),
            Type::F16 => (Self::F16, 1),
            Type::F16x2 => (Self::F16, 2),
            Type::Bf16 => (Self::BF16, 1),
            Type::Bf16x2 => (Self::BF16, 2),
            Type::E4m3x2 => (Self::E4M3, 2),
            Type::E5m2x2 => (Self::E5M2, 2),
            _ => return None,
        })
    }

    pub(crate) const fn bits(self) -> u32 {
        1 + self.exponent_bits + self.fraction_bits
    }

    pub(crate) const fn sign_bit(self) -> u64 {
        1 << (self.bits() - 1)
    }

    /// The NaN that the GPU makes.
    pub(crate) const fn nan(self) -> u64 {
        if self.bits() == 64 { 0xfff8 << 48 } else { self.sign_bit() - 1 }
    }

    /// The quiet NaN with the sign and the leading payload bits of `nan`, which is in the format `from`.
    pub(crate) const fn nan_from(self, from: Self, nan: u64) -> u64 {
        let payload = nan << (64 - from.fraction_bits) >> (64 - self.fraction_bits);
        let sign = if nan & from.sign_bit() == 0 { 0 } else { self.sign_bit() };
        sign | (self.largest() + 1) | 1 << (self.fraction_bits - 1) | payload
    }

    const fn bias(self) -> i32 {
        (1 << (self.exponent_bits - 1)) - 1
    }

    const fn largest(self) -> u64 {
        if self.has_infinity { self.sign_bit() - (1 << self.fraction_bits) - 1 } else { self.sign_bit() - 2 }
    }

    /// Replaces a subnormal by a zero of its sign.
    pub(crate) const fn flush(self, bits: u64) -> u64 {
        if (bits & (self.sign_bit() - 1)) >> self.fraction_bits == 0 { bits & self.sign_bit() } else { bits }
    }

    /// Replaces the result of an overflow by the largest finite number of its sign.
    pub(crate) const fn clamp_finite(self, bits: u64) -> u64 {
        if bits & (self.sign_bit() - 1) > self.largest() {
            bits & self.sign_bit() | self.largest()
        } else {
            bits
        }
    }

    /// The value of the low bits. Higher ones are ignored.
    #[inline]
    pub(crate) fn decode(self, bits: u64) -> f64 {
        if self.bits() == 64 {
            return f64::from_bits(bits);
        }
        let magnitude = bits & (self.sign_bit() - 1);
        let value = if magnitude > self.largest() {
            if self.has_infinity && magnitude == self.largest() + 1 { f64::INFINITY } else { f64::NAN }
        } else {
            // Read with f64's bias, normal and subnormal numbers alike are off by one constant factor.
            let rebias = f64::from_bits(((2046 - self.bias()) as u64) << 52);
            f64::from_bits(magnitude << (52 - self.fraction_bits)) * rebias
        };
        if bits & self.sign_bit() == 0 { value } else { -value }
    }

    #[inline]
    pub(crate) fn encode(self, value: f64, rounding: Rounding) -> u64 {
        if value.is_nan() {
            // Only f64 keeps a payload.
            if self.bits() == 64 { value.to_bits() | 1 << 51 } else { self.nan() }
        } else if value.is_infinite() {
            (self.largest() + 1) | if value < 0.0 { self.sign_bit() } else { 0 }
        } else if rounding == Rounding::NearestEven
            && let Some(bits) = self.nearest_normal(value)
        {
            bits
        } else {
            self.round(Exact::of(value), rounding)
        }
    }

    /// The usual case of [`Self::encode`], in a few operations on the bits. `None` unless the result is a normal number.
    #[inline]
    fn nearest_normal(self, value: f64) -> Option<u64> {
        let dropped = 52 - self.fraction_bits;
        let rebiased = value
            .abs()
            .to_bits()
            .checked_sub(((1023 - self.bias()) as u64) << 52)
            .filter(|&bits| bits >> 52 != 0)?;
        let just_under_half = (1u64 << dropped >> 1).checked_sub(1)?;
        let magnitude = (rebiased + just_under_half + (rebiased >> dropped & 1)) >> dropped;
        (magnitude <= self.largest()).then_some(magnitude | if value < 0.0 { self.sign_bit() } else { 0 })
    }

    pub(crate) fn round(self, Exact { is_negative, mantissa, exponent }: Exact, rounding: Rounding) -> u64 {
        let sign = if is_negative { self.sign_bit() } else { 0 };
        if mantissa == 0 {
            return sign;
        }
        let field = (exponent + mantissa.ilog2() as i32 + self.bias()).max(self.has_subnormals.into());
        let dropped = field - self.bias() - self.fraction_bits as i32 - exponent;
        // What is dropped, as a fraction of the last place kept.
        let (kept, rest) = match dropped {
            ..=0 => (mantissa << -dropped, 0),
            1..=127 => (mantissa >> dropped, mantissa << (128 - dropped)),
            128 => (0, mantissa),
            _ => (0, 1),
        };
        const HALF: u128 = 1 << 127;
        let moves_away = |rest: u128| match rounding {
            Rounding::NearestEven => rest > HALF || (rest == HALF && kept & 1 == 1),
            Rounding::NearestAway => rest >= HALF,
            Rounding::Zero => false,
            Rounding::Down => is_negative && rest != 0,
            Rounding::Up => !is_negative && rest != 0,
        };
        // The leading one of `kept` adds 1 to the exponent field, and so does a carry out of it.
        let rounded = kept + u128::from(moves_away(rest));
        if field == 0 {
            return sign | if rounded >> self.fraction_bits == 2 { 1 << self.fraction_bits } else { 0 };
        }
        let magnitude = (((field - 1) as u128) << self.fraction_bits) + rounded;
        let limit = self.largest() + u64::from(moves_away(u128::MAX));
        sign | magnitude.min(limit.into()) as u64
    }
}

#[cfg(test)]
mod tests {
    use half::{bf16, f16};
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn every_16_bit_value_decodes_as_the_half_crate_has_it() {
        for bits in 0..=u16::MAX {
            for (format, expected) in
                [(Format::F16, f16::from_bits(bits).to_f64()), (Format::BF16, bf16::from_bits(bits).to_f64())]
            {
                let value = format.decode(bits.into());
                assert!(
                    value.to_bits() == expected.to_bits() || (value.is_nan() && expected.is_nan()),
                    "{bits:#x}"
                );
                assert!(value.is_nan() || format.encode(value, Rounding::Up) == u64::from(bits), "{bits:#x}");
            }
        }
    }

    #[test]
    fn e4m3_uses_its_top_exponent_for_numbers() {
        assert_eq!(Format::E4M3.decode(0x7e), 448.0);
        assert_eq!(Format::E4M3.decode(0x01), 1.0 / 512.0);
        assert!(Format::E4M3.decode(0xff).is_nan());
        assert_eq!(Format::E4M3.clamp_finite(Format::E4M3.encode(-1e9, Rounding::NearestEven)), 0xfe);
    }

    #[test]
    fn a_flushed_result_is_judged_at_full_precision() {
        let least = f64::from(f32::MIN_POSITIVE);
        let round =
            |format: Format, below| format.encode(least * (1.0 - 0.5_f64.powi(below)), Rounding::NearestEven);
        assert_eq!([24, 26].map(|below| round(Format::F32, below)), [0x80_0000; 2]);
        assert_eq!([24, 26].map(|below| round(Format::F32.without_subnormals(), below)), [0, 0x80_0000]);
    }

    #[test]
    fn a_nan_keeps_its_sign_and_leading_payload() {
        assert_eq!(Format::F64.nan_from(Format::F16, 0x7c01), 0x7ff8_0400_0000_0000);
        assert_eq!(Format::F32.nan_from(Format::F64, 0xfff0_0000_0000_0001), 0xffc0_0000);
    }

    proptest! {
        #[test]
        fn nearest_rounding_matches_the_host(value in any::<f64>(), single in any::<f32>()) {
            prop_assert_eq!(Format::F32.encode(value, Rounding::NearestEven), u64::from((value as f32).to_bits()));
            prop_assert_eq!(Format::F16.encode(single.into(), Rounding::NearestEven), u64::from(f16::from_f32(single).to_bits()));
            prop_assert_eq!(Format::BF16.encode(single.into(), Rounding::NearestEven), u64::from(bf16::from_f32(single).to_bits()));
        }

        #[test]
        fn directed_rounding_brackets_the_value_tightly(value in any::<f64>()) {
            let rounded = |rounding| f32::from_bits(Format::F32.encode(value, rounding) as u32);
            let (down, up) = (rounded(Rounding::Down), rounded(Rounding::Up));
            prop_assert!(f64::from(down) <= value && value <= f64::from(up));
            prop_assert_eq!(up, if f64::from(down) == value { down } else { down.next_up() });
            prop_assert_eq!(rounded(Rounding::Zero), if value < 0.0 { up } else { down });
        }
    }
}
