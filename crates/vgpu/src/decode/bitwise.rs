//! Logic, shifts and bit fields.

use super::{
    Result, Statement,
    lanewise::{predicates, scalar, values, words},
};
use crate::{
    program::{op::Op, registers::lanes},
    syntax::Type,
};

const WORD: Type = Type::B(32);

/// The lowest `count` bits.
fn low_bits(count: u64) -> u64 {
    if count >= 64 { u64::MAX } else { (1 << count) - 1 }
}

pub(super) fn logic(s: &mut Statement<'_, '_>) -> Result<Op> {
    let ty = s.ty(|ty| ty.is_integer() || ty == Type::Pred)?;
    if ty == Type::Pred {
        let (d, a) = (s.result_pred()?, s.condition()?);
        return Ok(match s.opcode() {
            "and" => predicates(d, [a, s.condition()?], |[a, b]| a & b),
            "or" => predicates(d, [a, s.condition()?], |[a, b]| a | b),
            "xor" => predicates(d, [a, s.condition()?], |[a, b]| a ^ b),
            "not" => predicates(d, [a], |[a]| !a),
            _ => return Err(s.unsupported()),
        });
    }
    let d = s.result(ty)?;
    Ok(match (s.opcode(), ty.bits()) {
        ("and", 64) => values(d, s.sources(ty)?, |[a, b]| a & b),
        ("or", 64) => values(d, s.sources(ty)?, |[a, b]| a | b),
        ("xor", 64) => values(d, s.sources(ty)?, |[a, b]| a ^ b),
        ("and", _) => words(d, s.sources(ty)?, |[a, b]| a & b),
        ("or", _) => words(d, s.sources(ty)?, |[a, b]| a | b),
        ("xor", _) => words(d, s.sources(ty)?, |[a, b]| a ^ b),
        ("not", _) => values(d, s.sources(ty)?, |[a]| !a),
        ("cnot", _) => scalar(d, s.sources(ty)?, move |[a]| (ty.value(a) == 0).into()),
        _ => {
            let (sources, table) = (s.sources(WORD)?, s.immediate()?);
            words(d, sources, move |[a, b, c]| {
                let literal = |word: u32, is_set: i64| if is_set == 0 { !word } else { word };
                let minterm =
                    |index: i64| literal(a, index & 4) & literal(b, index & 2) & literal(c, index & 1);
                (0..8).fold(0, |sum, index| sum | if table >> index & 1 == 0 { 0 } else { minterm(index) })
            })
        }
    })
}

pub(super) fn shift(s: &mut Statement<'_, '_>) -> Result<Op> {
    let ty = s.ty(Type::is_integer)?;
    let d = s.result(ty)?;
    if s.opcode() == "shf" {
        let (is_left, clamps) = (s.expect(&["l", "r"])? == "l", s.expect(&["clamp", "wrap"])? == "clamp");
        return Ok(scalar(d, s.sources(WORD)?, move |[low, high, count]| {
            let (both, count) = (high << 32 | low, if clamps { count.min(32) } else { count % 32 });
            if is_left { both << count >> 32 } else { both >> count }
        }));
    }
    let sources = [s.source(ty)?, s.source(WORD)?];
    Ok(match (s.opcode(), ty) {
        ("shl", _) if ty.bits() == 64 => values(d, sources, |[a, count]| a.unbounded_shl(count as u32)),
        ("shl", _) => words(d, sources, |[a, count]| a.unbounded_shl(count)),
        (_, Type::U(32) | Type::B(32)) => words(d, sources, |[a, count]| a.unbounded_shr(count)),
        (_, Type::S(32)) => words(d, sources, |[a, count]| (a as i32 >> count.min(31)) as u32),
        _ => scalar(d, sources, move |[a, count]| (ty.value(a) >> count.min(64)) as u64),
    })
}

pub(super) fn count(s: &mut Statement<'_, '_>) -> Result<Op> {
    let ty = s.ty(|ty| ty.is_integer() && ty.bits() >= 32)?;
    let (d, unused) = (s.result(if s.opcode() == "brev" { ty } else { WORD })?, 64 - ty.bits());
    Ok(match s.opcode() {
        "popc" => scalar(d, s.sources(ty)?, |[a]| a.count_ones().into()),
        "clz" => scalar(d, s.sources(ty)?, move |[a]| (a.leading_zeros() - unused).into()),
        "brev" => scalar(d, s.sources(ty)?, move |[a]| a.reverse_bits() >> unused),
        "bfind" => {
            let gives_shift = s.has("shiftamt");
            scalar(d, s.sources(ty)?, move |[a]| {
                let top = ty.value(a).max(!ty.value(a)).checked_ilog2();
                top.map_or(u32::MAX, |top| if gives_shift { ty.bits() - 1 - top } else { top }).into()
            })
        }
        _ => scalar(d, s.sources(WORD)?, |[mask, base, offset]| {
            nth_set_bit(mask as u32, base as usize, offset as i32)
        }),
    })
}

/// `fns`: the `offset`-th set bit upwards or downwards from `base`.
fn nth_set_bit(mask: u32, base: usize, offset: i32) -> u64 {
    let skipped = offset.unsigned_abs().saturating_sub(1) as usize;
    let found = match offset {
        0 => lanes(mask).find(|&bit| bit == base),
        1.. => lanes(mask).filter(|&bit| bit >= base).nth(skipped),
        _ => lanes(mask.reverse_bits()).map(|bit| 31 - bit).filter(|&bit| bit <= base).nth(skipped),
    };
    found.map_or(u64::MAX, |bit| bit as u64)
}

pub(super) fn field(s: &mut Statement<'_, '_>) -> Result<Op> {
    let ty = s.ty(|ty| ty.is_integer() && ty.bits() >= 32)?;
    let d = s.result(ty)?;
    let extend = move |field: u64, length: u64| match length {
        1..64 if ty.is_signed() => Type::S(length as u32).value(field) as u64,
        _ => field & low_bits(length),
    };
    if matches!(s.opcode(), "bmsk" | "szext") {
        let clamps = s.expect(&["clamp", "wrap"])? == "clamp";
        let limit = move |count: u64| if clamps { count.min(32) } else { count % 32 };
        return Ok(match s.opcode() {
            "bmsk" => {
                scalar(d, s.sources(WORD)?, move |[start, length]| low_bits(limit(length)) << limit(start))
            }
            _ => scalar(d, s.sources(WORD)?, move |[a, length]| extend(a, limit(length))),
        });
    }
    let a = s.source(ty)?;
    if s.opcode() == "bfe" {
        let sources = [a, s.source(WORD)?, s.source(WORD)?];
        return Ok(scalar(d, sources, move |[a, start, length]| {
            extend((ty.value(a) >> (start & 0xff).min(64)) as u64, length & 0xff)
        }));
    }
    Ok(scalar(d, [a, s.source(ty)?, s.source(WORD)?, s.source(WORD)?], |[field, base, start, length]| {
        let start = start as u32 & 0xff;
        let mask = low_bits(length & 0xff).unbounded_shl(start);
        base & !mask | field.unbounded_shl(start) & mask
    }))
}

pub(super) fn permute(s: &mut Statement<'_, '_>) -> Result<Op> {
    s.ty(|ty| ty == WORD)?;
    // Each special mode is four selectors of the generic one.
    let selectors: Option<[u32; 4]> = s.take(|mode| match mode {
        "f4e" => Some([0x3210, 0x4321, 0x5432, 0x6543]),
        "b4e" => Some([0x5670, 0x6701, 0x7012, 0x0123]),
        "rc8" => Some([0x0000, 0x1111, 0x2222, 0x3333]),
        "ecl" => Some([0x3210, 0x3211, 0x3222, 0x3333]),
        "ecr" => Some([0x0000, 0x1110, 0x2210, 0x3210]),
        "rc16" => Some([0x1010, 0x3232, 0x1010, 0x3232]),
        _ => None,
    });
    Ok(words(s.result(WORD)?, s.sources(WORD)?, move |[low, high, control]| {
        let bytes = (u64::from(high) << 32 | u64::from(low)).to_le_bytes();
        let control = selectors.map_or(control, |table| table[control as usize % 4]);
        u32::from_le_bytes([0, 4, 8, 12].map(|shift| {
            let byte = bytes[(control >> shift) as usize % 8];
            if control >> shift & 8 == 0 { byte } else { (byte as i8 >> 7) as u8 }
        }))
    }))
}
