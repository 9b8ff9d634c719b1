//! Comparison and selection.

use std::{array, cmp::Ordering};

use super::{
    Result, Statement,
    lanewise::{compute, scalar},
};
use crate::{
    numeric::{Format, Rounding},
    program::{
        op::Op,
        registers::{LANE_BITS, Mask, Pred, Reg, Registers, lanes, mask_where},
    },
    syntax::Type,
};

/// The outcomes for which a comparison holds, as a set of these bits.
type Outcomes = u8;
const LESS: Outcomes = 1;
const EQUAL: Outcomes = 2;
const GREATER: Outcomes = 4;
const UNORDERED: Outcomes = 8;

pub(super) fn outcomes(name: &str) -> Option<Outcomes> {
    Some(match name {
        "eq" => EQUAL,
        "ne" => LESS | GREATER,
        "lt" | "lo" => LESS,
        "le" | "ls" => LESS | EQUAL,
        "gt" | "hi" => GREATER,
        "ge" | "hs" => GREATER | EQUAL,
        "num" => LESS | EQUAL | GREATER,
        "nan" => UNORDERED,
        "equ" | "neu" | "ltu" | "leu" | "gtu" | "geu" => outcomes(&name[..2])? | UNORDERED,
        _ => return None,
    })
}

pub(super) fn outcome(ordering: Option<Ordering>) -> Outcomes {
    match ordering {
        Some(Ordering::Less) => LESS,
        Some(Ordering::Equal) => EQUAL,
        Some(Ordering::Greater) => GREATER,
        None => UNORDERED,
    }
}

#[derive(Clone, Copy)]
struct Comparison {
    ty: Type,
    outcomes: Outcomes,
    flushes: bool,
    a: Reg,
    b: Reg,
}

impl Comparison {
    /// The lanes in which it holds for this element of a packed type.
    fn holds(self, registers: &Registers, element: u32) -> Mask {
        if let Some((format, _)) = Format::of(self.ty) {
            let number = |bits: u64| format.decode(if self.flushes { format.flush(bits) } else { bits });
            let [a, b] = [self.a, self.b]
                .map(|reg| registers.values(reg).map(|bits| number(bits >> (element * format.bits()))));
            return mask_where(|lane| self.outcomes & outcome(a[lane].partial_cmp(&b[lane])) != 0);
        }
        // Moved to the top of the word, and with the sign flipped, integers of any type compare as unsigned ones.
        let sign = u32::from(self.ty.is_signed());
        let (less, equal) = if self.ty.bits() == 64 {
            let (a, b, flip) = (registers.values(self.a), registers.values(self.b), u64::from(sign) << 63);
            (mask_where(|lane| a[lane] ^ flip < b[lane] ^ flip), mask_where(|lane| a[lane] == b[lane]))
        } else {
            let key = |word: u32| word << (32 - self.ty.bits()) ^ sign << 31;
            let (a, b) = (registers.words(self.a), registers.words(self.b));
            (mask_where(|lane| key(a[lane]) < key(b[lane])), mask_where(|lane| key(a[lane]) == key(b[lane])))
        };
        let classes = [(LESS, less), (EQUAL, equal), (GREATER, !(less | equal))];
        classes
            .into_iter()
            .fold(0, |holds, (outcome, mask)| if self.outcomes & outcome == 0 { holds } else { holds | mask })
    }
}

fn is_number(ty: Type) -> bool {
    ty.is_integer() || Format::of(ty).is_some_and(|(format, _)| format.bits() >= 16)
}

pub(super) fn set(s: &mut Statement<'_, '_>) -> Result<Op> {
    let outcomes = s.take(outcomes).ok_or_else(|| s.unsupported())?;
    let combiner = s.one_of(&["and", "or", "xor"]);
    let combine: fn(Mask, Mask) -> Mask = match combiner {
        Some("and") => |a, b| a & b,
        Some("or") => |a, b| a | b,
        _ => |a, b| a ^ b,
    };
    let result_type = if s.opcode() == "set" { Some(s.ty(is_number)?) } else { None };
    let (ty, (first, second)) = (s.ty(is_number)?, s.result_names()?);
    let comparison = Comparison { ty, outcomes, flushes: s.has("ftz"), a: s.source(ty)?, b: s.source(ty)? };
    let other = if combiner.is_some() { s.condition()? } else { Pred::FALSE };
    let count = Format::of(ty).map_or(1, |(_, count)| count);
    let Some(result_type) = result_type else {
        let (first, second) = (s.predicate(first)?, s.predicate(second)?);
        return Ok(compute(move |registers, mask| {
            let (holds, other) = (comparison.holds(registers, 0), registers.test(other));
            let second_holds = if count == 2 { comparison.holds(registers, 1) } else { !holds };
            registers.set_pred(first, mask, combine(holds, other));
            registers.set_pred(second, mask, combine(second_holds, other));
        }));
    };
    let (d, bits) = (s.register(first, result_type, true)?, result_type.bits() / count);
    let truth = Format::of(result_type)
        .map_or(u64::MAX >> (64 - bits), |(format, _)| format.encode(1.0, Rounding::Zero));
    Ok(compute(move |registers, mask| {
        let mut results = [0; 32];
        for element in 0..count {
            let holds = combine(comparison.holds(registers, element), registers.test(other));
            lanes(holds).for_each(|lane| results[lane] |= truth << (element * bits));
        }
        registers.set_values(d, mask, &results);
    }))
}

pub(super) fn select(s: &mut Statement<'_, '_>) -> Result<Op> {
    let ty = s.ty(is_number)?;
    let (d, [a, b]) = (s.result(ty)?, s.sources(ty)?);
    if s.opcode() == "slct" {
        let (selector, flushes) = (s.ty(|ty| matches!(ty, Type::S(32) | Type::F32))?, s.has("ftz"));
        return Ok(scalar(d, [a, b, s.source(selector)?], move |[a, b, c]| {
            let c = if flushes { Format::F32.flush(c) } else { c };
            if (selector == Type::F32 && Format::F32.decode(c) >= 0.0)
                || (selector != Type::F32 && c as i32 >= 0)
            {
                a
            } else {
                b
            }
        }));
    }
    let condition = s.condition()?;
    Ok(compute(move |registers, mask| {
        let takes_a = registers.test(condition);
        for word in 0..ty.bits().div_ceil(32) {
            let (a, b) = (registers.words(a.word(word)), registers.words(b.word(word)));
            let chosen =
                array::from_fn(|lane| if takes_a & LANE_BITS[lane] == 0 { b[lane] } else { a[lane] });
            registers.set_words(d.word(word), mask, &chosen);
        }
    }))
}

pub(super) fn classify(s: &mut Statement<'_, '_>) -> Result<Op> {
    let format =
        if s.ty(|ty| matches!(ty, Type::F32 | Type::F64))? == Type::F32 { Format::F32 } else { Format::F64 };
    let test: fn(f64, bool) -> bool =
        match s.expect(&["finite", "infinite", "number", "notanumber", "normal", "subnormal"])? {
            "finite" => |value, _| value.is_finite(),
            "infinite" => |value, _| value.is_infinite(),
            "number" => |value, _| !value.is_nan(),
            "notanumber" => |value, _| value.is_nan(),
            // PTX counts zero as normal.
            "normal" => |value, is_subnormal| value.is_finite() && !is_subnormal,
            _ => |_, is_subnormal| is_subnormal,
        };
    let (d, a) = (s.result_pred()?, s.source(Type::B(format.bits()))?);
    Ok(compute(move |registers, mask| {
        let bits = registers.values(a);
        registers.set_pred(
            d,
            mask,
            mask_where(|lane| test(format.decode(bits[lane]), format.flush(bits[lane]) != bits[lane])),
        );
    }))
}
