//! Tiled copies and tiled MMAs, against the value form built from the same arguments.

use cute_rs::atom::{CpAsync, Fma, KMajorAtom, LdMatrix, MmaSync, StMatrix, Vector, Wgmma, WgmmaRegisterA};
use cute_rs::element::{E4M3, F16, F32, F64, TF32};
use cute_rs::typed::Error;
use cute_rs::{Tensor, TiledCopy, TiledMma, layout, operand, shape, tensor, tiler, value};

/// The stride of a mode of extent 1 has no effect, and is left open.
fn canonical(layout: impl Into<value::Layout>) -> (value::Tuple, Vec<i64>) {
    let layout = layout.into();
    let strides = layout.leaves().into_iter().filter(|mode| mode.extent != 1).map(|mode| mode.stride.scale());
    (layout.shape(), strides.collect())
}

#[track_caller]
fn assert_same_share(
    (layout, offset): (impl Into<value::Layout>, i64),
    expected: value::Result<value::Tensor<()>>,
) {
    let expected = expected.unwrap();
    assert_eq!((canonical(layout), offset), (canonical(expected.layout()), expected.origin().linear()));
}

macro_rules! assert_same_copy {
    ($typed:expr, $as_value:expr, $tile:expr) => {{
        let (typed, as_value, tile) = ($typed, $as_value.unwrap(), $tile);
        let converted = value::TiledCopy::from(typed);
        assert_eq!((typed.threads(), converted.tile_shape()), (as_value.threads(), as_value.tile_shape()));
        assert_eq!(canonical(converted.layout_tv()), canonical(as_value.layout_tv()));
        assert_eq!(canonical(typed.src_layout_tv()), canonical(as_value.src_layout_tv()));
        assert_eq!(canonical(typed.dst_layout_tv()), canonical(as_value.dst_layout_tv()));
        for thread in 0..typed.threads() {
            let (ours, theirs, tensor) =
                (typed.thread(thread), as_value.thread(thread), value::Tensor::new((), tile));
            assert_same_share(ours.partition_src(tile), theirs.partition_src(&tensor));
            assert_same_share(ours.partition_dst(tile), theirs.partition_dst(&tensor));
        }
    }};
}

macro_rules! copies {
    ($($name:ident: $atom:ty, $threads:expr, $values:expr, $tile:expr;)*) => {$(
        #[test]
        fn $name() {
            let atom = <$atom>::default();
            assert_same_copy!(TiledCopy::new(atom, $threads, $values), value::TiledCopy::new(atom, $threads, $values), $tile);
        }
    )*};
}

copies! {
    rows_of_vectors: CpAsync<F16, 8>, layout!((16,8):(8,1)), layout!((1,8):(0,1)), layout!((128,64,3):(72,1,9216));
    columns_of_vectors: Vector<F32, 4>, layout!((32,8):(1,32)), layout!((4,1):(1,0)), layout!((128,16):(1,128));
    odd_blocks_of_scalars: Vector<F32, 1>, layout!((6,4):(4,1)), layout!((2,3):(1,2)), layout!((24,24):(1,25));
    nested_threads: Vector<F16, 2>, layout!(((2,4),4):((1,8),2)), layout!((2,4):(4,1)), layout!((16,32):(32,1));
}

macro_rules! mmas {
    ($($name:ident: $atom:ty, $atoms:expr, $permutation:expr;)*) => {$(
        #[test]
        fn $name() {
            let typed = TiledMma::new(<$atom>::default(), $atoms).permuted($permutation);
            let as_value = value::TiledMma::new(typed.atom(), $atoms).unwrap().permuted($permutation).unwrap();
            assert_eq!((typed.threads(), typed.tile_shape()), (as_value.threads(), as_value.tile_shape()));
            assert_eq!(canonical(typed.thread_layout()), canonical(as_value.thread_layout()));
            mmas!(@operands typed, as_value, A B C);
        }
    )*};
    (@operands $typed:ident, $as_value:ident, $($operand:ident)*) => {$(
        let expected = canonical($as_value.layout_tv(operand::$operand.into()).unwrap());
        assert_eq!(canonical($typed.layout_tv(operand::$operand)), expected);
        assert_eq!(canonical(value::TiledMma::from($typed).layout_tv(operand::$operand.into()).unwrap()), expected);
        let tile = layout!((128,64,2):(64,1,8192));
        for thread in 0..$typed.threads() {
            let expected = $as_value.thread(thread).partition(operand::$operand.into(), &value::Tensor::new((), tile));
            assert_same_share($typed.thread(thread).partition(operand::$operand, tile), expected);
        }
    )*};
}

type Half = MmaSync<16, 8, 16, F16, F16, F32>;

mmas! {
    scalar_fma: Fma<F32>, layout!((16,16):(16,1)), tiler!(<(16,4):(4,1), _, _>);
    warps_along_k: MmaSync<16, 8, 8, TF32, TF32, F32>, layout!((2,1,2):(1,0,2)), tiler!(<_, _, _>);
    permuted_columns: Half, layout!((2,2):(2,1)), tiler!(<32, (2,4,4):(1,8,2), 16>);
    interleaved_doubles: MmaSync<8, 8, 4, F64, F64, F64>, layout!((2,2):(1,2)), tiler!(<(16,2):(2,1), (16,2):(2,1), _>);
    two_warpgroups: WgmmaRegisterA<64, E4M3, E4M3, F32>, layout!(2:1), tiler!(<_, _, _>);
    warpgroups_side_by_side: Wgmma<8, F16, F16, F32>, layout!((1,2):(0,1)), tiler!(<_, _, _>);
}

macro_rules! copies_for_mma {
    ($($name:ident: $atom:ty, $operand:ident, $tile:expr;)*) => {$(
        #[test]
        fn $name() {
            let mma = TiledMma::new(Half::default(), layout!((2,2):(1,2))).permuted(tiler!(<32, 32, 16>));
            let as_value = value::TiledCopy::for_mma(<$atom>::default(), &mma.into(), operand::$operand.into());
            assert_same_copy!(TiledCopy::for_mma(<$atom>::default(), mma, operand::$operand), as_value, $tile);
        }
    )*};
}

copies_for_mma! {
    ldmatrix_for_a: LdMatrix<F16, 4>, A, layout!((64,32):(32,1));
    transposing_ldmatrix_for_b: LdMatrix<F16, 4, true>, B, layout!((64,32):(1,64));
    stmatrix_for_c: StMatrix<F16, 2>, C, layout!((64,32):(40,1));
}

#[test]
fn the_threads_of_a_tiled_copy_together_copy_the_tile() {
    let pitch = 72;
    let source = Tensor::new((0..32 * pitch).collect::<Vec<_>>(), layout!((32,64):(pitch,1))).unwrap();
    let staged_layout = KMajorAtom::<F16, 128>::default().tile_to_shape(shape!((32, 64)));
    let mut staged = Tensor::new([-1; 2048], staged_layout).unwrap();
    let copy = TiledCopy::new(CpAsync::<F16, 8>::default(), layout!((16,8):(8,1)), layout!((1,8):(0,1)));
    for thread in (0..copy.threads()).map(|index| copy.thread(index)) {
        tensor::copy(
            &thread.partition_src(source.view()).unwrap(),
            &mut thread.partition_dst(staged.view_mut()),
        )
        .unwrap();
    }
    assert!(staged.iter().eq(source.iter()));
}

#[test]
fn a_run_time_pitch_is_checked_for_alignment() {
    let pitch = 68;
    let copy = TiledCopy::new(Vector::<F16, 8>::default(), layout!((16,8):(8,1)), layout!((1,8):(0,1)));
    let refusal = copy.thread(0).partition_src(layout!((32,64):(pitch,1))).err();
    assert_eq!(refusal, Some(Error::Misaligned { stride: Some(68), vector: 8 }));
}
