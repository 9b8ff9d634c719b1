//! The atoms as types, against the value constructors that look them up.

use cute_rs::atom::{
    CpAsync, KMajorAtom, LdMatrix, MnMajorAtom, StMatrix, Tcgen05, Vector, Wgmma, WgmmaRegisterA,
};
use cute_rs::element::{BF16, E4M3, E5M2, F16, F32, F64, I8, I32, TF32};
use cute_rs::value::{CopyAtom, MmaAtom, SharedLayout};
use cute_rs::{DType, Major, Operand, SwizzleWidth};

#[test]
fn a_wgmma_with_run_time_columns_is_the_static_one() {
    macro_rules! check {
        ($($n:literal $a:ident $b:ident $c:ident),*) => {$(
            let dtypes = [DType::$a, DType::$b, DType::$c];
            assert_eq!(MmaAtom::warpgroup($n, dtypes), Ok(Wgmma::<$n, $a, $b, $c>::default().into()));
            assert_eq!(MmaAtom::warpgroup_register_a($n, dtypes), Ok(WgmmaRegisterA::<$n, $a, $b, $c>::default().into()));
        )*};
    }
    check!(8 F16 F16 F16, 256 BF16 BF16 F32, 72 TF32 TF32 F32, 24 I8 I8 I32, 48 I8 I8 I32, 136 E4M3 E5M2 F32);
    assert!([0, 40, 264].iter().all(|&n| MmaAtom::warpgroup(n, [DType::I8, DType::I8, DType::I32]).is_err()));
}

#[test]
fn a_tcgen05_with_run_time_extents_is_the_static_one() {
    macro_rules! check {
        ($($blocks:literal $n:literal $a:ident $c:ident),*) => {$(
            let found = MmaAtom::tensor_memory($blocks, $n, [DType::$a, DType::$a, DType::$c]);
            assert_eq!(found, Ok(Tcgen05::<$blocks, $n, $a, $a, $c>::default().into()));
        )*};
    }
    check!(1 8 F16 F32, 2 256 BF16 F32, 2 48 TF32 F32, 1 48 I8 I32, 1 136 E5M2 F32);
    let halves = [DType::F16, DType::F16, DType::F32];
    assert!(
        [(0, 16), (3, 24), (2, 8), (1, 264)]
            .iter()
            .all(|&(blocks, n)| MmaAtom::tensor_memory(blocks, n, halves).is_err())
    );
}

#[test]
fn each_mma_sync_gives_each_element_to_one_thread() {
    let mut found = 0;
    for shape in [[8, 8, 4], [8, 8, 16], [16, 8, 4], [16, 8, 8], [16, 8, 16], [16, 8, 32]] {
        let pairs = DType::ALL.iter().flat_map(|&a| DType::ALL.iter().map(move |&b| (a, b)));
        let triples = pairs.flat_map(|(a, b)| DType::ALL.iter().map(move |&c| [a, b, c]));
        for atom in triples.filter_map(|dtypes| MmaAtom::warp(shape, dtypes).ok()) {
            found += 1;
            for operand in [Operand::A, Operand::B, Operand::C] {
                let [rows, columns] = operand.dimensions().map(|dimension| shape[dimension]);
                assert!(
                    atom.layout(operand).is_compact() && atom.layout(operand).size() == rows * columns,
                    "{atom:?}"
                );
            }
        }
    }
    assert_eq!(found, 29);
}

#[test]
fn the_copy_atoms_are_the_same_in_both_forms() {
    assert_eq!(CopyAtom::vector(DType::F64, 1), Ok(Vector::<F64, 1>::default().into()));
    assert_eq!(CopyAtom::vector(DType::I8, 16), Ok(Vector::<I8, 16>::default().into()));
    assert_eq!(CopyAtom::cp_async(DType::F16, 4), Ok(CpAsync::<F16, 4>::default().into()));
    assert_eq!(CopyAtom::ldmatrix(DType::TF32, 1, false), Ok(LdMatrix::<TF32, 1>::default().into()));
    assert_eq!(CopyAtom::ldmatrix(DType::E4M3, 4, false), Ok(LdMatrix::<E4M3, 4>::default().into()));
    assert_eq!(CopyAtom::stmatrix(DType::BF16, 2, true), Ok(StMatrix::<BF16, 2, true>::default().into()));
}

#[test]
fn the_shared_memory_atoms_are_the_same_in_both_forms() {
    macro_rules! check {
        ($($atom:ident $major:ident $element:ident $bytes:literal $width:ident),*) => {$(
            let typed = $atom::<$element, $bytes>::default();
            let as_value = SharedLayout::atom(DType::$element, Major::$major, SwizzleWidth::$width);
            assert_eq!((typed.to_string(), &typed.into()), (as_value.to_string(), &as_value));
            let bytes = DType::$element.bytes() as i64;
            assert!((0..8 * $bytes / bytes).all(|index| Ok(typed.at(index) * bytes) == as_value.byte_offset(index)));
        )*};
    }
    check!(KMajorAtom K F16 128 B128, KMajorAtom K I8 32 B32, MnMajorAtom MN F32 64 B64, MnMajorAtom MN F64 16 None);
}
