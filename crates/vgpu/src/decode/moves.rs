//! Moves, special registers and address conversions.

use super::{
    Result, Statement,
    lanewise::{compute, predicates, values, words},
};
use crate::{
    program::{
        Special,
        address::{AddressSpace, RANK_SHIFT, SHARED_OFFSET_MASK},
        op::Op,
        registers::{WARP_SIZE, mask_where},
    },
    syntax::{Type, ast::Operand},
};

pub(super) fn special_register(operand: &Operand<'_>) -> Option<Special> {
    let lane_mask = |below, own, above| Special::LaneMask { below, own, above };
    Some(match *operand {
        Operand::Component(name, axis) => {
            let axis = ["x", "y", "z"].iter().position(|&known| known == axis)?;
            match name {
                "%tid" => Special::Thread(axis),
                "%ntid" => Special::BlockExtent(axis),
                "%ctaid" => Special::Block(axis),
                "%nctaid" => Special::GridExtent(axis),
                "%clusterid" => Special::Cluster(axis),
                "%nclusterid" => Special::ClusterCount(axis),
                "%cluster_ctaid" => Special::BlockInCluster(axis),
                "%cluster_nctaid" => Special::ClusterExtent(axis),
                _ => return None,
            }
        }
        Operand::Name("%cluster_ctarank") => Special::Rank,
        Operand::Name("%cluster_nctarank") => Special::ClusterBlocks,
        Operand::Name("%laneid") => Special::Lane,
        Operand::Name("%warpid") => Special::Warp,
        Operand::Name("%nwarpid") => Special::WarpsPerSm,
        Operand::Name("%smid") => Special::Sm,
        Operand::Name("%nsmid") => Special::SmCount,
        Operand::Name("%lanemask_lt") => lane_mask(true, false, false),
        Operand::Name("%lanemask_le") => lane_mask(true, true, false),
        Operand::Name("%lanemask_eq") => lane_mask(false, true, false),
        Operand::Name("%lanemask_ge") => lane_mask(false, true, true),
        Operand::Name("%lanemask_gt") => lane_mask(false, false, true),
        Operand::Name("%dynamic_smem_size") => Special::DynamicSharedBytes,
        Operand::Name("%total_smem_size") => Special::TotalSharedBytes,
        _ => return None,
    })
}

pub(super) fn mov(s: &mut Statement<'_, '_>) -> Result<Op> {
    let ty = s.ty(|ty| ty == Type::Pred || ty.bits() >= 8)?;
    if ty == Type::Pred {
        return Ok(predicates(s.result_pred()?, [s.condition()?], |[a]| a));
    }
    let (to, from) = (s.next()?, s.next()?);
    let parts =
        |operand: &Operand<'_>| if let Operand::Vector(items) = operand { items.len() as u32 } else { 1 };
    let (to_parts, from_parts) = (parts(to), parts(from));
    if !matches!((to_parts, from_parts), (1, 1 | 2 | 4) | (2 | 4, 1))
        || ty.bits() < 8 * to_parts.max(from_parts)
    {
        return Err(s.malformed("cannot split its type into that many parts"));
    }
    let (to_bits, from_bits) = (ty.bits() / to_parts, ty.bits() / from_parts);
    let results = s.vector_of(to, Type::B(to_bits), to_parts as usize, true)?;
    if let Operand::Name("%clock" | "%clock64" | "%globaltimer" | "%globaltimer_lo") = from {
        return Ok(Op::ReadClock(results[0]));
    }
    let sources =
        s.vector_of(from, if from_parts == 1 { ty } else { Type::B(from_bits) }, from_parts as usize, false)?;
    let low_bits = u64::MAX >> (64 - from_bits.min(64));
    Ok(match (&results[..], &sources[..]) {
        (&[to], &[from]) if ty.bits() <= 32 => Op::Move { to, from },
        // Whole words only change rows.
        _ if to_bits.min(from_bits) >= 32 => {
            let row = |parts: &[_], bits: u32, word: u32| {
                crate::program::registers::Reg::word(parts[(word * 32 / bits) as usize], word % (bits / 32))
            };
            let moves: Vec<_> = (0..ty.bits() / 32)
                .map(|word| (row(&results, to_bits, word), row(&sources, from_bits, word)))
                .collect();
            compute(move |registers, mask| {
                moves
                    .iter()
                    .for_each(|&(to, from)| registers.set_words(to, mask, &{ *registers.words(from) }))
            })
        }
        (&[d], &[low, high]) => {
            words(d, [low, high], move |[low, high]| high << from_bits | low & low_bits as u32)
        }
        (&[d], &[a, b, c, e]) => values(d, [a, b, c, e], move |parts| {
            parts.iter().rev().fold(0, |all, part| all << from_bits | part & low_bits)
        }),
        _ => compute(move |registers, mask| {
            let whole = registers.values(sources[0]);
            for (index, &part) in (0..).zip(&results) {
                registers.set_words(part, mask, &whole.map(|value| (value >> (index * to_bits)) as u32));
            }
        }),
    })
}

pub(super) fn active_mask(s: &mut Statement<'_, '_>) -> Result<Op> {
    let ty = s.ty(|ty| ty == Type::B(32))?;
    let d = s.result(ty)?;
    Ok(compute(move |registers, mask| registers.set_words(d, mask, &[mask; WARP_SIZE])))
}

pub(super) fn address(s: &mut Statement<'_, '_>) -> Result<Op> {
    let window = s.space()?.window();
    // Constants have global addresses.
    let constants = if s.opcode() == "isspacep" && window == 0 {
        s.builder.context.variables.constants.clone()
    } else {
        Vec::new()
    };
    let wants_constant = s.mnemonic() == "isspacep.const";
    if s.opcode() == "isspacep" {
        let (d, a, own) = (s.result_pred()?, s.source(Type::U(64))?, s.builder.special(Special::Rank, false));
        let is_own_block_only =
            s.mnemonic() != "isspacep.shared::cluster" && window == AddressSpace::Shared.window();
        return Ok(compute(move |registers, mask| {
            let (addresses, rank) = (registers.values(a), registers.words(own)[0]);
            let is_constant = |address: u64| constants.iter().any(|range| range.contains(&address));
            let is_in_space = |address: u64| {
                AddressSpace::of_generic(address).window() == window && is_constant(address) == wants_constant
            };
            let is_in_block = |address: u64| !is_own_block_only || address as u32 >> RANK_SHIFT == rank;
            registers.set_pred(
                d,
                mask,
                mask_where(|lane| is_in_space(addresses[lane]) && is_in_block(addresses[lane])),
            );
        }));
    }
    let ty = s.ty(|ty| matches!(ty, Type::U(32 | 64)))?;
    if s.opcode() == "cvta" {
        let shift = if s.has("to") { window.wrapping_neg() } else { window };
        return Ok(values(s.result(ty)?, s.sources(ty)?, move |[a]| a.wrapping_add(shift)));
    }
    s.require_sm(90)?;
    if s.opcode() == "getctarank" {
        return Ok(words(s.result(Type::U(32))?, s.sources(ty)?, |[a]| a >> RANK_SHIFT));
    }
    let rank_bits = u64::from(!SHARED_OFFSET_MASK);
    let (d, sources) = (s.result(ty)?, [s.source(ty)?, s.source(Type::U(32))?]);
    Ok(values(d, sources, move |[a, rank]| a & !rank_bits | rank.min(0xff) << RANK_SHIFT))
}
