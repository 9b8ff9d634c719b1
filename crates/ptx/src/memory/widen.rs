//! Converts two 4-bit or 8-bit elements at a time to a 16-bit float type, exactly and without `cvt`.
//!
//! An integer's bits are placed in the fraction of a power of two, which is then subtracted. A float's are placed as
//! the lowest exponents of the wider type, and a multiplication moves them up. Each is cheapest where the two
//! elements lie 16 bits apart in one word.

use crate::ir::{Class, args};
use crate::trace::{Feature, arch, compute};
use crate::{Arch, DType, Half2, Int, lop3, prmt};

/// A word, and the number of an element in it.
pub(super) type Packed = (Int, usize);

const BOTH_HALVES: i64 = 0x0001_0001;

/// Whether [`widen`] takes these types.
pub(super) fn widens(from: DType, to: DType) -> bool {
    use DType::*;
    matches!(from, I4 | U4 | E2M1 | I8 | U8 | E4M3 | E5M2) && matches!(to, F16 | BF16)
}

pub(super) fn widen(from: DType, to: DType, elements: [Packed; 2]) -> Half2 {
    let constant = |value: f64| Half2::splat(to, value);
    let field = |word, mask: i64, bits: i64| {
        Half2::from_bits(
            to,
            lop3(word, mask * BOTH_HALVES, bits * BOTH_HALVES, |word, mask, bits| word & mask ^ bits),
        )
    };
    // The power of two whose last bit counts 1, and its bits.
    let (magic, magic_bits) = if to == DType::F16 { (1024.0, 0x6400) } else { (128.0, 0x4300) };
    // Flipping the sign bit of a signed integer adds this to it.
    let bias = if from.is_signed_integer() { 1 << (from.bits() - 1) } else { 0 };
    match (from, to) {
        (DType::I4 | DType::U4, DType::F16) if elements.iter().all(|&(_, lane)| lane % 2 == 1) => {
            // The upper half of a byte fits the fraction too, which saves a shift.
            let bytes = gather(8, elements.map(|(word, lane)| (word, lane / 2)));
            field(bytes, 0xf0, magic_bits | bias << 4)
                .mul_add(constant(1.0 / 16.0), constant(-64.0 - bias as f64))
        }
        (DType::I4 | DType::U4, _) | (DType::I8 | DType::U8, DType::F16) => {
            let mask = (1 << from.bits()) - 1;
            field(gather(from.bits(), elements), mask, magic_bits | bias) - constant(magic + bias as f64)
        }
        (DType::I8 | DType::U8, _) => {
            // A bf16 has 7 fraction bits. The eighth bit picks between subtracting 128 and 256.
            let bytes = gather(8, elements);
            let signed = field(bytes, 0x7f, magic_bits) - field(bytes, 0x80, magic_bits | (0x80 - bias));
            if from == DType::I8 { signed } else { signed + constant(128.0) }
        }
        (DType::E2M1, _) => {
            let (codes, (shift, exponent)) =
                (gather(4, elements), if to == DType::F16 { (9, 14) } else { (6, 126) });
            let magnitudes = (codes & (7 * BOTH_HALVES)) << shift;
            let bits =
                lop3(codes << 12, 0x8000 * BOTH_HALVES, magnitudes, |signs, mask, rest| signs & mask | rest);
            Half2::from_bits(to, bits) * constant(2_f64.powi(exponent))
        }
        (_, DType::BF16) => {
            let [low, high] = widen(from, DType::F16, elements).unpack();
            Half2::new(to, low, high)
        }
        _ => fp8_to_f16(from, elements),
    }
}

/// Two 4-bit integers as `bf16` subnormals, and the bits by which both are shifted left. A signed one is biased by 8.
///
/// The two lowest exponents have one spacing, so either half of a byte can stay where it is.
pub(super) fn as_subnormals(from: DType, elements: [Packed; 2]) -> (Half2, u32) {
    let (word, shift) = match elements.iter().all(|&(_, lane)| lane % 2 == 1) {
        true => (gather(8, elements.map(|(word, lane)| (word, lane / 2))), 4),
        false => (gather(4, elements), 0),
    };
    let [mask, bias] =
        [0xf, if from == DType::I4 { 8 } else { 0 }].map(|bits: i64| (bits << shift) * BOTH_HALVES);
    (Half2::from_bits(DType::BF16, lop3(word, mask, bias, |word, mask, bias| word & mask ^ bias)), shift)
}

fn fp8_to_f16(from: DType, elements @ [(low, first), (high, second)]: [Packed; 2]) -> Half2 {
    if from == DType::E4M3 && arch() >= Arch::Sm89 {
        if arch() == Arch::Sm89 {
            Feature::FP8.require();
        }
        let pair = prmt(low, high, (first | (4 + second) << 4) as i64);
        let pair = compute(Class::B16, "cvt.u16.u32", args![pair.reg(Class::B32)]);
        return Half2::of(DType::F16, compute(Class::B32, "cvt.rn.f16x2.e4m3x2", args![pair]));
    }
    let bytes = gather(8, elements);
    if from == DType::E5M2 {
        return Half2::from_bits(DType::F16, prmt(bytes, 0, 0x2404));
    }
    // A magnitude of all ones is a NaN. Only then does adding 1 carry, which sets the top bit of the exponent.
    let magnitudes = bytes & (0x7f * BOTH_HALVES);
    let with_nans = lop3(magnitudes + BOTH_HALVES, 0x80 * BOTH_HALVES, magnitudes, |carry, mask, rest| {
        carry & mask | rest
    });
    let bits =
        lop3(bytes << 8, 0x8000 * BOTH_HALVES, with_nans << 7, |signs, mask, rest| signs & mask | rest);
    Half2::from_bits(DType::F16, bits) * Half2::splat(DType::F16, 256.0)
}

/// A word with the two elements of `bits` bits at the bottom of its halves. Its other bits are unspecified.
fn gather(bits: usize, elements: [Packed; 2]) -> Int {
    let [(low, first), (high, second)] = elements.map(|(word, lane)| (word, lane * bits));
    if low == high && second == first + 16 {
        return if first == 0 { low } else { low >> first as u32 };
    }
    let to_byte = |word: Int, bit: usize| if bit.is_multiple_of(8) { word } else { word >> 4 };
    prmt(to_byte(low, first), to_byte(high, second), ((first / 8) | (4 + second / 8) << 8) as i64)
}
