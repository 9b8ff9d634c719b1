//! `cvt` to and from pairs of FP4 numbers and of power-of-two scales.

use super::{Result, Statement, lanewise::scalar};
use crate::{
    numeric::{
        Format, Rounding,
        microscaling::{Scale, decode_e2m1, encode_e2m1, encode_ue8m0},
    },
    program::op::Op,
    syntax::Type,
};

const PAIRS: [&str; 2] = ["e2m1x2", "ue8m0x2"];

pub(super) fn converts(s: &Statement<'_, '_>) -> bool {
    PAIRS.iter().any(|pair| s.mnemonic().contains(pair))
}

pub(super) fn convert(s: &mut Statement<'_, '_>) -> Result<Op> {
    s.require_sm(100)?;
    s.require_architecture(None)?;
    let is_type = |name| (PAIRS.contains(&name) || Type::parse(name).is_some()).then_some(name);
    let (to, from) = (s.take(is_type), s.take(is_type));
    let (rounding, stays_finite, is_relu) = (s.rounding(), s.has("satfinite"), s.has("relu"));
    let clamp =
        move |value: f32| if is_relu && value.is_sign_negative() && !value.is_nan() { 0.0 } else { value };
    let single = |bits: u64| f32::from_bits(bits as u32);
    let scale = move |value| u64::from(encode_ue8m0(value, rounding == Some(Rounding::Up), stays_finite));
    let is_directed = matches!(rounding, Some(Rounding::Zero | Rounding::Up)) && !is_relu;
    let is_nearest = rounding == Some(Rounding::NearestEven);

    Ok(match to.zip(from).ok_or_else(|| s.unsupported())? {
        ("e2m1x2", "f32") if is_nearest && stays_finite => {
            let narrow = move |bits| u64::from(encode_e2m1(clamp(single(bits))));
            scalar(s.result(Type::B(8))?, s.sources(Type::F32)?, move |[high, low]| {
                narrow(high) << 4 | narrow(low)
            })
        }
        ("f16x2", "e2m1x2") if is_nearest => {
            let widen =
                move |bits| Format::F16.encode(clamp(decode_e2m1(bits as u32)).into(), Rounding::NearestEven);
            scalar(s.result(Type::F16x2)?, s.sources(Type::B(8))?, move |[pair]| {
                widen(pair >> 4) << 16 | widen(pair)
            })
        }
        ("ue8m0x2", "f32") if is_directed => {
            let (result, sources) = (s.result(Type::B(16))?, s.sources(Type::F32)?);
            scalar(result, sources, move |[high, low]| scale(single(high)) << 8 | scale(single(low)))
        }
        ("ue8m0x2", "bf16x2") if is_directed => {
            let (result, sources) = (s.result(Type::B(16))?, s.sources(Type::Bf16x2)?);
            scalar(result, sources, move |[pair]| {
                scale(single(pair & 0xffff_0000)) << 8 | scale(single(pair << 16))
            })
        }
        ("bf16x2", "ue8m0x2") if is_nearest => {
            let widen = |bits| Format::BF16.encode(Scale::Ue8m0.decode(bits as u8), Rounding::NearestEven);
            scalar(s.result(Type::Bf16x2)?, s.sources(Type::B(16))?, move |[pair]| {
                widen(pair >> 8) << 16 | widen(pair)
            })
        }
        _ => return Err(s.unsupported()),
    })
}
