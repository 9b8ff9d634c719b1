//! Integer arithmetic.

use super::{
    Result, Statement,
    lanewise::{compute, scalar, values, words},
};
use crate::{
    program::{
        op::Op,
        registers::{Pred, Reg, lanes},
    },
    syntax::Type,
};

pub(super) fn add(s: &mut Statement<'_, '_>) -> Result<Op> {
    let (subtracts, carry_in) = (s.opcode().starts_with("sub"), s.opcode().ends_with('c'));
    let (ty, carry_out) = (s.ty(Type::is_integer)?, s.has("cc"));
    let (d, sources) = (s.result(ty)?, s.sources::<2>(ty)?);
    let sign = if subtracts { -1 } else { 1 };
    if carry_in || carry_out {
        let unsigned = Type::U(ty.bits());
        // Hardware subtracts by adding the complement, so the flag means "no borrow". The manual says otherwise,
        // which shows only where `addc` follows `sub.cc`, as in nvcc's 128-bit division.
        let (complement, one) = if subtracts { (u64::MAX, i128::from(!carry_in)) } else { (0, 0) };
        let sum =
            move |[a, b]: [u64; 2], carry| unsigned.value(a) + unsigned.value(b ^ complement) + carry + one;
        return Ok(with_carry(d, sources, ty, [carry_in, carry_out], sum));
    }
    Ok(match (s.has("sat"), subtracts, ty.bits()) {
        (true, ..) => scalar(d, sources, move |[a, b]| ty.saturate(ty.value(a) + sign * ty.value(b)) as u64),
        (_, false, 64) => values(d, sources, |[a, b]| a.wrapping_add(b)),
        (_, true, 64) => values(d, sources, |[a, b]| a.wrapping_sub(b)),
        (_, false, _) => words(d, sources, |[a, b]| a.wrapping_add(b)),
        (_, true, _) => words(d, sources, |[a, b]| a.wrapping_sub(b)),
    })
}

/// An extended-precision step. `f` takes the carry, and returns a result whose overflow is the next carry.
fn with_carry<const N: usize>(
    d: Reg,
    sources: [Reg; N],
    ty: Type,
    [carry_in, carry_out]: [bool; 2],
    f: impl Fn([u64; N], i128) -> i128 + Send + Sync + 'static,
) -> Op {
    let (input, output) =
        (if carry_in { Pred::CARRY } else { Pred::FALSE }, if carry_out { Pred::CARRY } else { Pred::SINK });
    compute(move |registers, mask| {
        for lane in lanes(mask) {
            let result =
                f(sources.map(|reg| registers.value(reg, lane)), (registers.test(input) >> lane & 1).into());
            registers.set_value(d, lane, result as u64);
            registers.set_pred(output, 1 << lane, u32::from(result >> ty.bits() != 0) << lane);
        }
    })
}

pub(super) fn multiply(s: &mut Statement<'_, '_>) -> Result<Op> {
    let (half, ty) = (s.expect(&["lo", "hi", "wide"])?, s.ty(Type::is_integer)?);
    let (is_24_bit, carries) = (s.opcode().ends_with("24"), [s.opcode() == "madc", s.has("cc")]);
    let result_type = match (half, ty) {
        ("wide", _) if ty.bits() == 64 => return Err(s.unsupported()),
        ("wide", _) => Type::B(2 * ty.bits()),
        _ => ty,
    };
    let (d, [a, b]) = (s.result(result_type)?, s.sources(ty)?);
    let c = if s.opcode().starts_with("mad") { s.source(result_type)? } else { s.constant(0) };
    let factor = match (is_24_bit, ty) {
        (true, Type::S(_)) => Type::S(24),
        (true, _) => Type::U(24),
        _ => ty,
    };
    let shift = match (half, is_24_bit) {
        ("hi", true) => 16,
        ("hi", false) => ty.bits(),
        _ => 0,
    };
    let product = move |a, b| factor.value(a).wrapping_mul(factor.value(b)) >> shift;
    if carries.contains(&true) {
        let unsigned = Type::U(ty.bits());
        let sum = move |[a, b, c]: [u64; 3], carry| {
            unsigned.value(product(a, b) as u64) + unsigned.value(c) + carry
        };
        return Ok(with_carry(d, [a, b, c], ty, carries, sum));
    }
    let sources = [a, b, c];
    Ok(match (half, factor) {
        _ if s.has("sat") => scalar(d, sources, move |[a, b, c]| {
            ty.saturate(ty.value(product(a, b) as u64) + ty.value(c)) as u64
        }),
        ("lo", _) if ty.bits() == 64 => values(d, sources, |[a, b, c]| a.wrapping_mul(b).wrapping_add(c)),
        ("lo", _) if !is_24_bit => words(d, sources, |[a, b, c]| a.wrapping_mul(b).wrapping_add(c)),
        ("hi", Type::U(32)) => {
            words(d, sources, |[a, b, c]| (((u64::from(a) * u64::from(b)) >> 32) as u32).wrapping_add(c))
        }
        ("wide", Type::U(32)) => {
            values(d, sources, |[a, b, c]| (u64::from(a as u32) * u64::from(b as u32)).wrapping_add(c))
        }
        ("wide", Type::S(32)) => {
            values(d, sources, |[a, b, c]| c.wrapping_add_signed(i64::from(a as i32) * i64::from(b as i32)))
        }
        _ => scalar(d, sources, move |[a, b, c]| (product(a, b) as u64).wrapping_add(c)),
    })
}

pub(super) fn other(s: &mut Statement<'_, '_>) -> Result<Op> {
    let ty = s.ty(Type::is_integer)?;
    let d = s.result(ty)?;
    let floor = if matches!(s.opcode(), "min" | "max") && s.has("relu") { 0 } else { i128::MIN };
    Ok(match (s.opcode(), ty) {
        ("neg", _) => values(d, s.sources(ty)?, |[a]| a.wrapping_neg()),
        ("abs", _) => scalar(d, s.sources(ty)?, move |[a]| ty.value(a).unsigned_abs() as u64),
        ("min", Type::U(32)) => words(d, s.sources(ty)?, |[a, b]| a.min(b)),
        ("max", Type::U(32)) => words(d, s.sources(ty)?, |[a, b]| a.max(b)),
        ("min", _) => scalar(d, s.sources(ty)?, move |[a, b]| ty.value(a).min(ty.value(b)).max(floor) as u64),
        ("max", _) => scalar(d, s.sources(ty)?, move |[a, b]| ty.value(a).max(ty.value(b)).max(floor) as u64),
        // The manual leaves division by zero to the machine, which gives all ones.
        ("div", Type::U(32)) => words(d, s.sources(ty)?, |[a, b]| a.checked_div(b).unwrap_or(u32::MAX)),
        ("rem", Type::U(32)) => words(d, s.sources(ty)?, |[a, b]| a.checked_rem(b).unwrap_or(u32::MAX)),
        ("div", _) => {
            scalar(d, s.sources(ty)?, move |[a, b]| ty.value(a).checked_div(ty.value(b)).unwrap_or(-1) as u64)
        }
        ("rem", _) => {
            scalar(d, s.sources(ty)?, move |[a, b]| ty.value(a).checked_rem(ty.value(b)).unwrap_or(-1) as u64)
        }
        _ => scalar(d, s.sources(ty)?, move |[a, b, c]| {
            c.wrapping_add(ty.value(a).abs_diff(ty.value(b)) as u64)
        }),
    })
}

pub(super) fn dot_product(s: &mut Statement<'_, '_>) -> Result<Op> {
    let (count, first) = match s.opcode() {
        "dp4a" => (4, 0),
        _ => (2, if s.expect(&["lo", "hi"])? == "hi" { 2 } else { 0 }),
    };
    let mut element = |bits| {
        s.ty(|ty| ty.is_integer() && ty.bits() == 32)
            .map(|ty| if ty.is_signed() { Type::S(bits) } else { Type::U(bits) })
    };
    let (a_type, b_type) = (element(32 / count)?, element(8)?);
    Ok(scalar(s.result(Type::B(32))?, s.sources(Type::B(32))?, move |[a, b, c]| {
        let term =
            |index| a_type.value(a >> (index * a_type.bits())) * b_type.value(b >> (8 * (first + index)));
        c.wrapping_add((0..count).map(term).sum::<i128>() as u64)
    }))
}
