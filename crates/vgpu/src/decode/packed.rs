//! Integer instructions on the bytes or halves of a word.

use super::{Result, Statement, compare, lanewise::scalar};
use crate::{program::op::Op, syntax::Type};

const WORD: Type = Type::B(32);

/// The element type of `.u16x2` and `.s16x2`.
pub(super) fn pair_type(name: &str) -> Option<Type> {
    name.strip_suffix("x2").and_then(Type::parse).filter(|ty| matches!(ty, Type::U(16) | Type::S(16)))
}

fn pack(ty: Type, element: impl Fn(u32) -> i128) -> u64 {
    let unsigned = Type::U(ty.bits());
    (0..32)
        .step_by(ty.bits() as usize)
        .map(|shift| (unsigned.value(element(shift) as u64) as u64) << shift)
        .sum()
}

/// `add`, `min` and `max` on two halves.
pub(super) fn pairs(s: &mut Statement<'_, '_>, ty: Type) -> Result<Op> {
    s.require_sm(90)?;
    let combine: fn(i128, i128) -> i128 = match s.opcode() {
        "add" => |a, b| a + b,
        "min" => i128::min,
        "max" => i128::max,
        _ => return Err(s.unsupported()),
    };
    let floor = if s.has("relu") { 0 } else { i128::MIN };
    Ok(scalar(s.result(WORD)?, s.sources(WORD)?, move |[a, b]| {
        pack(ty, |shift| combine(ty.value(a >> shift), ty.value(b >> shift)).max(floor))
    }))
}

/// The SIMD video instructions, such as `vadd4`, without selectors or masks.
pub(super) fn video(s: &mut Statement<'_, '_>) -> Result<Op> {
    let (name, bits) = match (s.opcode().strip_suffix('2'), s.opcode().strip_suffix('4')) {
        (Some(name), _) => (name, 16),
        (_, Some(name)) => (name, 8),
        _ => return Err(s.unsupported()),
    };
    let combine: Box<dyn Fn(i128, i128) -> i128 + Send + Sync> = match name {
        "vadd" => Box::new(|a, b| a + b),
        "vsub" => Box::new(|a, b| a - b),
        "vabsdiff" => Box::new(|a, b| (a - b).abs()),
        "vmin" => Box::new(i128::min),
        "vmax" => Box::new(i128::max),
        // A half rounds away from zero.
        "vavrg" => Box::new(|a, b| (a + b + (a + b).signum()) / 2),
        "vset" => {
            let outcomes = s.take(compare::outcomes).ok_or_else(|| s.unsupported())?;
            Box::new(move |a, b| (outcomes & compare::outcome(a.partial_cmp(&b)) != 0).into())
        }
        _ => return Err(s.unsupported()),
    };
    let mut element = || {
        let ty = s.ty(|ty| matches!(ty, Type::U(32) | Type::S(32)))?;
        Ok(if ty.is_signed() { Type::S(bits) } else { Type::U(bits) })
    };
    let d_type = if name == "vset" { Type::U(bits) } else { element()? };
    let (a_type, b_type) = (element()?, element()?);
    let (saturates, sums) = (s.has("sat"), s.has("add"));
    Ok(scalar(s.result(WORD)?, s.sources(WORD)?, move |[a, b, c]| {
        let result = |shift| combine(a_type.value(a >> shift), b_type.value(b >> shift));
        match (sums, saturates) {
            (true, _) => c.wrapping_add((0..32).step_by(bits as usize).map(result).sum::<i128>() as u64),
            (_, true) => pack(d_type, |shift| d_type.saturate(result(shift))),
            _ => pack(d_type, result),
        }
    }))
}
