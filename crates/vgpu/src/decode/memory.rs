//! Loads, stores, atomics and cache hints.

use super::{Result, Statement, lanewise::values};
use crate::{
    program::{
        address::AddressSpace,
        op::{Atomic, Op, Ordering, Reduction, Regs, Scope, Transfer},
    },
    syntax::Type,
};

pub(super) fn scope(s: &mut Statement<'_, '_>) -> Result<Option<Scope>> {
    Ok(match s.one_of(&["cta", "cluster", "gpu", "gl", "sys"]) {
        Some("cta") => Some(Scope::Block),
        Some("cluster") => s.require_sm(90).map(|()| Some(Scope::Cluster))?,
        other => other.map(|_| Scope::Device),
    })
}

/// The semantics and scope, if the instruction states its semantics.
pub(super) fn ordering(s: &mut Statement<'_, '_>) -> Result<Option<Ordering>> {
    let Some(semantics) = s.one_of(&["relaxed", "volatile", "acquire", "release", "acq_rel", "sc"]) else {
        return Ok(None);
    };
    let (acquires, releases) = (
        matches!(semantics, "acquire" | "acq_rel" | "sc"),
        matches!(semantics, "release" | "acq_rel" | "sc"),
    );
    Ok(Some(Ordering { acquires, releases, scope: scope(s)?.unwrap_or(Scope::Device) }))
}

/// Takes the cache modifiers, and the policy operand that comes last with `.L2::cache_hint`.
pub(super) fn cache_hints(s: &mut Statement<'_, '_>) -> Result<()> {
    if s.has("L2::cache_hint") && s.peek().is_some() {
        s.source(Type::B(64))?;
    }
    s.ignore(|name| name.starts_with("L1::") || name.starts_with("L2::"));
    s.ignore(|name| matches!(name, "ca" | "cg" | "cs" | "lu" | "cv" | "wb" | "wt" | "weak" | "mmio"));
    Ok(())
}

/// The element type and the vector's length.
pub(super) fn vector_type(s: &mut Statement<'_, '_>) -> Result<(Type, usize)> {
    let count = s.one_of(&["v2", "v4", "v8"]).map_or(1, |name| usize::from(name.as_bytes()[1] - b'0'));
    let ty = s.ty(|ty| ty.bits() >= 8 && ty.bytes() as usize * count <= 32)?;
    if ty.bytes() as usize * count > 16 {
        s.require_sm(100)?;
    }
    Ok((ty, count))
}

fn transfer(s: &mut Statement<'_, '_>, is_load: bool) -> Result<Box<Transfer>> {
    s.allows_wider = true;
    let (ordering, space, (ty, count)) = (ordering(s)?, s.space()?, vector_type(s)?);
    let (registers, address) = if is_load {
        (s.vector(ty, count, true)?, s.address(space)?)
    } else {
        let address = s.address(space)?;
        (s.vector(ty, count, false)?, address)
    };
    let is_non_coherent = is_load && s.has("nc");
    cache_hints(s)?;
    let (element, registers) = match ty.bits() {
        128 => (Type::B(32), registers.iter().flat_map(|reg| (0..4).map(|word| reg.word(word))).collect()),
        _ => (ty, registers),
    };
    Ok(Box::new(Transfer { address, element, registers, ordering, is_non_coherent }))
}

pub(super) fn load(s: &mut Statement<'_, '_>) -> Result<Op> {
    transfer(s, true).map(Op::Load)
}

pub(super) fn store(s: &mut Statement<'_, '_>) -> Result<Op> {
    transfer(s, false).map(Op::Store)
}

pub(super) fn reduction(s: &mut Statement<'_, '_>) -> Result<Reduction> {
    s.has("noftz");
    let reduction = s.take(|name| match name {
        "add" => Some(Reduction::Add),
        "min" => Some(Reduction::Min),
        "max" => Some(Reduction::Max),
        "and" => Some(Reduction::And),
        "or" => Some(Reduction::Or),
        "xor" => Some(Reduction::Xor),
        "inc" => Some(Reduction::Increment),
        "dec" => Some(Reduction::Decrement),
        "exch" => Some(Reduction::Exchange),
        "cas" => Some(Reduction::CompareAndSwap),
        _ => None,
    });
    reduction.ok_or_else(|| s.unsupported())
}

pub(super) fn atomic(s: &mut Statement<'_, '_>) -> Result<Op> {
    let ordering = match ordering(s)? {
        Some(ordering) => ordering,
        None => Ordering { acquires: false, releases: false, scope: scope(s)?.unwrap_or(Scope::Device) },
    };
    let (space, reduction, (element, count)) = (s.space()?, reduction(s)?, vector_type(s)?);
    if count > 1 || matches!(element, Type::Bf16 | Type::Bf16x2) {
        s.require_sm(90)?;
    }
    let is_global = matches!(space, AddressSpace::Global | AddressSpace::Generic);
    let update = reduction.on(element, is_global).ok_or_else(|| s.unsupported())?;
    let results = if s.opcode() == "atom" { s.vector(element, count, true)? } else { Regs::new() };
    let (address, operands) = (s.address(space)?, s.vector(element, count, false)?);
    let second_operand =
        if reduction == Reduction::CompareAndSwap { s.source(element)? } else { operands[0] };
    cache_hints(s)?;
    Ok(Op::Atomic(Box::new(Atomic {
        address,
        element,
        results,
        operands,
        second_operand,
        reduction,
        update,
        ordering,
    })))
}

/// There are no caches, so these have nothing to do. A cache policy is opaque, and here always 0.
pub(super) fn hint(s: &mut Statement<'_, '_>) -> Result<Op> {
    if s.has("tensormap") {
        s.require_sm(90)?;
    }
    let op =
        if s.opcode() == "createpolicy" { values(s.result(Type::B(64))?, [], |[]| 0) } else { Op::Nothing };
    s.skip_rest();
    Ok(op)
}
