//! Atoms, tiled copies and MMAs, shared memory and advice, as expressions call them.

use super::arguments::Arguments;
use super::operation::operation;
use super::{Operation, Value};
use crate::DType;
use crate::advice::Access;
use crate::value::{
    Coord, CopyAtom, Error, Layout, Major, MmaAtom, Result, SharedLayout, SwizzleWidth, TiledCopy, TiledMma,
    Tiler, Tuple,
};

pub(super) const OPERATIONS: &[Operation] = &[
    operation("vector_copy", "type, elements", "one thread's load or store", |args| {
        CopyAtom::vector(args.next()?, args.next()?).map(Value::CopyAtom)
    }),
    operation("cp_async", "type, elements", "one thread's cp.async", |args| {
        CopyAtom::cp_async(args.next()?, args.next()?).map(Value::CopyAtom)
    }),
    operation("ldmatrix", "type, matrices", "a warp's ldmatrix", |args| {
        CopyAtom::ldmatrix(args.next()?, args.next()?, false).map(Value::CopyAtom)
    }),
    operation("ldmatrix_trans", "type, matrices", "the same, transposing", |args| {
        CopyAtom::ldmatrix(args.next()?, args.next()?, true).map(Value::CopyAtom)
    }),
    operation("stmatrix", "type, matrices", "a warp's stmatrix", |args| {
        CopyAtom::stmatrix(args.next()?, args.next()?, false).map(Value::CopyAtom)
    }),
    operation("stmatrix_trans", "type, matrices", "the same, transposing", |args| {
        CopyAtom::stmatrix(args.next()?, args.next()?, true).map(Value::CopyAtom)
    }),
    operation("fma", "type", "one thread's multiply-add", |args| {
        MmaAtom::fma(args.next()?).map(Value::MmaAtom)
    }),
    operation("mma_sync", "(m,n,k), a_type, b_type, c_type", "a warp's mma.sync", |args| {
        let term = args.term()?;
        let shape = term.get::<Tuple>()?.leaves().try_into().map_err(|_| term.mismatch("(m,n,k)"))?;
        MmaAtom::warp(shape, dtypes(args)?).map(Value::MmaAtom)
    }),
    operation("wgmma", "n, a_type, b_type, c_type", "a warpgroup's wgmma", |args| {
        MmaAtom::warpgroup(args.next()?, dtypes(args)?).map(Value::MmaAtom)
    }),
    operation("wgmma_register_a", "n, a_type, b_type, c_type", "the same, with A in registers", |args| {
        MmaAtom::warpgroup_register_a(args.next()?, dtypes(args)?).map(Value::MmaAtom)
    }),
    operation("tiled_copy", "atom, threads, values", "a copy atom repeated over a tile", |args| {
        let copy = TiledCopy::new(args.next::<CopyAtom>()?, args.next::<Layout>()?, args.next::<Layout>()?)?;
        Ok(Value::TiledCopy(copy.into()))
    }),
    operation("tiled_copy_for", "atom, mma, A|B|C", "the copy that feeds an operand of an MMA", |args| {
        Ok(Value::TiledCopy(
            TiledCopy::for_mma(args.next::<CopyAtom>()?, &args.next()?, args.next()?)?.into(),
        ))
    }),
    operation("tiled_mma", "atom, atoms, [permutation]", "an MMA atom repeated over (M,N,K)", |args| {
        let mma = TiledMma::new(args.next::<MmaAtom>()?, args.next::<Layout>()?)?;
        let permutation: Option<Tiler> = args.optional()?;
        Ok(Value::TiledMma(permutation.into_iter().try_fold(mma, TiledMma::permuted)?.into()))
    }),
    operation(
        "thread_value",
        "layout, tile",
        "a layout read as (thread, value) to a place in a tile",
        |args| Ok(Value::ThreadValue { layout_tv: args.next()?, tile: args.next::<Layout>()?.extents() }),
    ),
    operation("layout_tv", "copy | mma, A|B|C", "the thread/value layout of one step", layout_tv),
    operation("shared", "type, layout", "a tile in shared memory, its swizzle restated on bytes", |args| {
        let (dtype, term) = (args.next()?, args.term()?);
        match term.value {
            Value::Swizzled(elements) => SharedLayout::from_elements(dtype, elements).map(Value::Shared),
            _ => Ok(Value::Shared(SharedLayout::plain(dtype, term.get::<Layout>()?))),
        }
    }),
    operation(
        "swizzle_bytes",
        "swizzle, type, layout",
        "a tile whose swizzle acts on byte addresses",
        |args| {
            Ok(Value::Shared(SharedLayout {
                swizzle: args.next()?,
                dtype: args.next()?,
                layout: args.next()?,
            }))
        },
    ),
    operation("k_major_atom", "type, row_bytes", "eight swizzled rows along K, for TMA and wgmma", |args| {
        shared_atom(args, Major::K)
    }),
    operation("mn_major_atom", "type, row_bytes", "the same along M or N", |args| {
        shared_atom(args, Major::MN)
    }),
    operation("in_elements", "tile", "the same tile, its swizzle restated on elements", |args| {
        args.next::<SharedLayout>()?.in_elements().map(Value::Swizzled)
    }),
    operation("byte_offset", "tile, coordinate", "the address of an element", |args| {
        Ok(args.next::<SharedLayout>()?.byte_offset(args.next::<Coord>()?)?.into())
    }),
    operation("access", "tile, layout_tv, [vector]", "advice on threads that access a tile", |args| {
        let access = Access::new(&args.next()?, &args.next()?)?;
        args.optional()?.into_iter().try_fold(access, Access::with_vector).map(Value::Access)
    }),
    operation("reads", "copy, tile", "advice on a tiled copy out of a tile", |args| {
        Access::reading(&args.next()?, &args.next()?).map(Value::Access)
    }),
    operation("writes", "copy, tile", "advice on a tiled copy into a tile", |args| {
        Access::writing(&args.next()?, &args.next()?).map(Value::Access)
    }),
    operation("bank_conflicts", "access", "the passes through shared memory", |args| {
        Ok(Value::BankConflicts(args.next::<Access>()?.bank_conflicts()))
    }),
    operation("widest_vector", "access", "the most elements that one instruction could move", |args| {
        Ok(args.next::<Access>()?.widest_vector().into())
    }),
    operation("find_swizzle", "access", "the tile under a swizzle that removes the conflicts", |args| {
        let access: Access = args.next()?;
        let none = || Error::Swizzle(format!("none removes these {}", access.bank_conflicts()));
        access.find_swizzle().map(Value::Shared).ok_or_else(none)
    }),
];

fn dtypes(args: &mut Arguments) -> Result<[DType; 3]> {
    Ok([args.next()?, args.next()?, args.next()?])
}

fn layout_tv(args: &mut Arguments) -> Result<Value> {
    let term = args.term()?;
    if let Value::TiledCopy(copy) = term.value {
        return Ok(Value::ThreadValue {
            layout_tv: copy.layout_tv().clone(),
            tile: copy.tile_shape().to_vec(),
        });
    }
    let (mma, operand): (TiledMma, _) = (term.get()?, args.next()?);
    Ok(Value::ThreadValue { layout_tv: mma.layout_tv(operand)?, tile: mma.tile_of(operand).to_vec() })
}

fn shared_atom(args: &mut Arguments, major: Major) -> Result<Value> {
    let (dtype, term) = (args.next()?, args.term()?);
    let bytes: i64 = term.get()?;
    let width = SwizzleWidth::ALL.into_iter().find(|width| width.bytes() == bytes);
    Ok(Value::Shared(SharedLayout::atom(
        dtype,
        major,
        width.ok_or_else(|| term.mismatch("16, 32, 64 or 128"))?,
    )))
}
