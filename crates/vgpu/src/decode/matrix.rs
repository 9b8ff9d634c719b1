//! Tensor-core instructions and the transfers that feed them.

use super::{Result, Statement, copies, tcgen};
use crate::{
    numeric::microscaling::Scale,
    program::{
        op::{
            Collective, CollectiveKind, Exchange, ExchangeKind, MatrixShape, MatrixTransfer, Mma, MmaScales,
            Op, Regs, Wgmma, WgmmaA,
        },
        registers::{Pred, WARP_SIZE},
    },
    syntax::{Type, ast::Operand},
};

/// An instruction that the whole warp executes at one place.
pub(super) fn aligned(s: &mut Statement<'_, '_>, kind: CollectiveKind) -> Result<Op> {
    if !(s.has("sync") && s.has("aligned")) {
        return Err(s.malformed("needs `.sync.aligned`"));
    }
    Ok(Op::Collective(Box::new(Collective { members: None, class: None, kind })))
}

pub(super) fn transfer(s: &mut Statement<'_, '_>) -> Result<Op> {
    const WORD: Type = Type::B(32);
    s.expect(&["m8n8"])?;
    s.expect(&["b16"])?;
    let transposes = s.has("trans");
    if s.opcode() == "movmatrix" {
        let (result, sources) = (s.result(WORD)?, [s.source(WORD)?; 3]);
        let exchange = Exchange {
            kind: ExchangeKind::Transpose,
            sources,
            condition: Pred::FALSE,
            result,
            flag: Pred::SINK,
        };
        return aligned(s, CollectiveKind::Exchange(exchange));
    }
    let (count, space) = (usize::from(s.expect(&["x1", "x2", "x4"])?.as_bytes()[1] - b'0'), s.space()?);
    let kind = if s.opcode() == "ldmatrix" {
        CollectiveKind::LoadMatrix(MatrixTransfer {
            registers: s.vector(WORD, count, true)?,
            address: s.address(space)?,
            transposes,
        })
    } else {
        s.require_sm(90)?;
        CollectiveKind::StoreMatrix(MatrixTransfer {
            address: s.address(space)?,
            registers: s.vector(WORD, count, false)?,
            transposes,
        })
    };
    aligned(s, kind)
}

pub(super) fn extents(name: &str) -> Option<[usize; 3]> {
    let (m, rest) = name.strip_prefix('m')?.split_once('n')?;
    let (n, k) = rest.split_once('k')?;
    Some([m.parse::<u16>().ok()?, n.parse().ok()?, k.parse().ok()?].map(usize::from))
}

/// Whether tensor cores multiply these operand types into this accumulator.
pub(super) fn types_agree(a: Type, b: Type, accumulator: Type) -> bool {
    use Type::*;
    match (a, b) {
        (F16, F16) | (E4m3 | E5m2, E4m3 | E5m2) => matches!(accumulator, F16 | F32),
        (Bf16, Bf16) | (Tf32, Tf32) | (E2m1, E2m1) => accumulator == F32,
        (F64, F64) => accumulator == F64,
        (S(8) | U(8), S(8) | U(8)) | (S(4) | U(4), S(4) | U(4)) => accumulator == S(32),
        _ => false,
    }
}

/// One thread's share of `elements` values that a warp holds.
fn fragment(s: &mut Statement<'_, '_>, ty: Type, elements: usize, is_write: bool) -> Result<Regs> {
    let register = if ty.bits() < 32 { Type::B(32) } else { ty };
    s.vector(register, elements / WARP_SIZE * ty.bits() as usize / register.bits() as usize, is_write)
}

pub(super) fn mma(s: &mut Statement<'_, '_>) -> Result<Op> {
    let [m, n, k] = s.take(extents).ok_or_else(|| s.unsupported())?;
    let [d, a, b, c] = [s.ty(|_| true)?, s.ty(|_| true)?, s.ty(|_| true)?, s.ty(|_| true)?];
    let shape = MatrixShape { m, n, k, a, b, c, d, saturates: s.has("satfinite") };
    let is_known_shape = match (a, m, k * a.bits() as usize) {
        (Type::F64, 8, 256) | (Type::S(_) | Type::U(_), 8, 128) => true,
        (Type::F64, 16, row_bits) => s.require_sm(90).map(|()| matches!(row_bits, 256 | 512 | 1024))?,
        (_, 16, row_bits) => matches!(row_bits, 128 | 256),
        _ => false,
    };
    let kind = s.take(|name| name.strip_prefix("kind::"));
    // These kinds also take narrower types that are padded to bytes, which are not modelled.
    let suits_kind = match kind {
        None => a != Type::E2m1,
        Some("f8f6f4" | "mxf8f6f4") => matches!((a, k), (Type::E4m3 | Type::E5m2, 32)),
        Some(_) => (a, k) == (Type::E2m1, 64),
    };
    kind.map_or(Ok(()), |_| s.require_family(120))?;
    let is_plain = s.mnemonic().contains(".row.col") && !s.mnemonic().contains(".sp") && suits_kind;
    if !(is_known_shape && is_plain && n == 8 && types_agree(a, b, c) && types_agree(a, b, d)) {
        return Err(s.unsupported());
    }
    if matches!(a, Type::E4m3 | Type::E5m2) {
        s.require_sm(89)?;
    }
    s.ignore(|name| matches!(name, "row" | "col" | "rn"));
    let (d, a) = (fragment(s, d, m * n, true)?, fragment(s, a, m * k, false)?);
    let (b, c) = (fragment(s, b, n * k, false)?, fragment(s, c, m * n, false)?);
    let scales = kind.filter(|&kind| kind != "f8f6f4").map(|kind| scales(s, kind)).transpose()?;
    aligned(s, CollectiveKind::Mma(Mma { shape, a, b, c, d, scales }))
}

fn scales(s: &mut Statement<'_, '_>, kind: &str) -> Result<MmaScales> {
    let count = tcgen::scale_count(s, kind)?;
    let format = match s.expect(&["ue8m0", "ue4m3"])? {
        "ue8m0" => Scale::Ue8m0,
        _ if count == 4 => Scale::Ue4m3,
        _ => return Err(s.malformed("has ue4m3 scales for blocks of 32, which take ue8m0")),
    };
    let mut operand = || -> Result<_> {
        let (word, selectors) = (s.source(Type::B(32))?, s.vector(Type::U(16), 2, false)?);
        Ok([word, selectors[0], selectors[1]])
    };
    Ok(MmaScales { format, count, operands: [operand()?, operand()?] })
}

pub(super) fn wgmma(s: &mut Statement<'_, '_>) -> Result<Op> {
    s.require_architecture(Some(90))?;
    let kind = match s.expect(&["fence", "commit_group", "wait_group", "mma_async"])? {
        "fence" => CollectiveKind::WgmmaFence,
        "commit_group" => CollectiveKind::WgmmaCommit,
        "wait_group" => CollectiveKind::WgmmaWait { pending: copies::pending_groups(s)? },
        _ => CollectiveKind::Wgmma(multiply_async(s)?),
    };
    aligned(s, kind)
}

fn multiply_async(s: &mut Statement<'_, '_>) -> Result<Wgmma> {
    let [m, n, k] = s.take(extents).ok_or_else(|| s.unsupported())?;
    let [d, a, b] = [s.ty(|_| true)?, s.ty(|_| true)?, s.ty(|_| true)?];
    let is_integer = d == Type::S(32);
    let n_step = if is_integer && n > 32 { 16 } else { 8 };
    let is_known_shape = m == 64 && (8..=256).contains(&n) && n % n_step == 0 && k * a.bits() as usize == 256;
    if !(is_known_shape && types_agree(a, b, d) && matches!(a.bits(), 8 | 16 | 32)) || s.has("sp") {
        return Err(s.unsupported());
    }
    let shape = MatrixShape { m, n, k, a, b, c: d, d, saturates: s.has("satfinite") };
    // Each warp of the warpgroup holds 16 rows.
    let d = fragment(s, d, 16 * n, true)?;
    let a = match s.peek() {
        Some(Operand::Vector(_)) => WgmmaA::Registers(fragment(s, a, 16 * k, false)?),
        _ => WgmmaA::Descriptor(s.source(Type::B(64))?),
    };
    let (b, accumulates) = (s.source(Type::B(64))?, s.condition()?);
    let mut flag = |is_present: bool, [off, on]: [i64; 2]| match if is_present { s.immediate()? } else { off }
    {
        value if value == off || value == on => Ok(value == on),
        _ => Err(s.malformed(&format!("has a scale or transpose flag that is neither {off} nor {on}"))),
    };
    let negates = flag(!is_integer, [1, -1])? != flag(!is_integer, [1, -1])?;
    let can_transpose = shape.a.bits() == 16;
    let a_is_mn_major = flag(can_transpose && matches!(a, WgmmaA::Descriptor(_)), [0, 1])?;
    Ok(Wgmma {
        shape,
        a,
        b,
        d,
        accumulates,
        negates,
        a_is_mn_major,
        b_is_mn_major: flag(can_transpose, [0, 1])?,
    })
}
