//! Tiles and partitions of tensors, tiled copies and tiled MMAs.

use cute_rs::DType::{F16, F32};
use cute_rs::value::{CopyAtom, Error, Layout, MmaAtom, Operand, Tensor, TiledCopy, TiledMma, Tiler, Tuple};

use crate::laws::{at, sorted};
use crate::layout;
use crate::random::{for_all, if_answered, layouts};

fn offsets(tensor: &Tensor<()>) -> Vec<i64> {
    (0..tensor.layout().size()).map(|index| tensor.locate(index).unwrap().linear()).collect()
}

fn positions(extents: impl IntoIterator<Item = i64>) -> Tensor<()> {
    Tensor::new((), Layout::col_major(Tuple::flat(extents)).unwrap())
}

fn mma(atoms: &str, permutation: &str) -> TiledMma {
    let atom = MmaAtom::warp([16, 8, 16], [F16, F16, F32]).unwrap();
    TiledMma::new(atom, layout(atoms)).unwrap().permuted(permutation.parse::<Tiler>().unwrap()).unwrap()
}

fn mmas() -> [TiledMma; 5] {
    [
        mma("(1,1,1)", "<_,16,_>"),
        mma("(2,2,1)", "<32,32,16>"),
        mma("(3,2,1):(2,1,0)", "<96,32,32>"),
        mma("(2,1,2)", "<_,16,_>"),
        mma("(2,2,1)", "<32,(2,4,2,4):(1,2,32,8),16>"),
    ]
}

#[test]
fn a_tile_of_the_data_and_of_its_coordinates_line_up() {
    for_all(
        (layouts(2), layouts(2), [1..7_i64, 1..7], (0..3_i64, 0..3_i64)),
        |(rows, columns, tile, which)| {
            let matrix = Tensor::new((), Layout::from_modes([rows.clone(), columns.clone()]).unwrap());
            let coordinates =
                Tensor::identity(&matrix.layout().extents()).unwrap().local_tile(tile, which).unwrap();
            let tiles = [0, 1].map(|mode| (matrix.layout().extents()[mode] + tile[mode] - 1) / tile[mode]);
            let exists = which.0 < tiles[0] && which.1 < tiles[1];
            exists
                && if_answered(matrix.local_tile(tile, which), |data| {
                    for (index, offset) in (0..).zip(offsets(data)) {
                        let expected =
                            [which.0 * tile[0] + index % tile[0], which.1 * tile[1] + index / tile[0]];
                        assert_eq!(coordinates.coordinate(index).unwrap(), expected);
                        assert_eq!(offset, at(&rows, expected[0]) + at(&columns, expected[1]));
                    }
                })
        },
    );
}

#[test]
fn local_partition_deals_each_element_to_the_thread_at_its_position() {
    for_all(layouts(3), |threads| {
        let tensor = positions(threads.extents().into_iter().map(|extent| 2 * extent));
        assert_eq!(tensor.local_partition(&threads, 0).is_ok(), threads.is_compact());
        if !threads.is_compact() {
            return false;
        }
        let mut dealt = Vec::new();
        for thread in 0..threads.size() {
            for position in offsets(&tensor.local_partition(&threads, thread).unwrap()) {
                let coordinate = tensor.layout().shape().idx2crd(position).unwrap().leaves();
                let owner: i64 =
                    threads.modes().zip(coordinate).map(|(mode, index)| at(&mode, index % mode.size())).sum();
                assert_eq!(owner, thread);
                dealt.push(position);
            }
        }
        assert!(sorted(dealt).into_iter().eq(0..tensor.layout().size()));
        true
    });
}

#[test]
fn a_tiled_copy_gives_each_thread_one_block_a_step() {
    for_all((layouts(2), layouts(2)), |(threads, values)| {
        let copy = TiledCopy::new(CopyAtom::vector(F32, 1).unwrap(), &threads, &values);
        assert_eq!(copy.is_ok(), threads.is_compact() && values.is_compact());
        if_answered(copy, |copy| {
            let tile = positions(copy.tile_shape().iter().copied());
            let owners = threads.raked_product(&values).unwrap();
            for thread in 0..threads.size() {
                let share = offsets(&copy.thread(thread).partition_src(&tile).unwrap());
                let owned = share.into_iter().map(|position| at(&owners, position));
                assert!(owned.eq((0..values.size()).map(|value| thread + threads.size() * value)));
            }
        })
    });
}

#[test]
fn the_threads_of_an_mma_hold_each_element_and_number_their_registers_in_order() {
    for mma in mmas() {
        for (operand, sharing_mode) in [(Operand::A, 2), (Operand::B, 1), (Operand::C, 3)] {
            let extents = mma.tile_of(operand).map(|extent| 2 * extent);
            let registers = Tensor::new((), mma.register_layout(operand, extents).unwrap());
            let mut holders = vec![0; registers.layout().size() as usize];
            for thread in (0..mma.threads()).map(|thread| mma.thread(thread)) {
                let in_order = offsets(&thread.partition(operand, &registers).unwrap());
                assert!(in_order.iter().copied().eq(0..in_order.len() as i64));
                for position in offsets(&thread.partition(operand, &positions(extents)).unwrap()) {
                    holders[position as usize] += 1;
                }
            }
            assert!(holders.iter().all(|&count| count == mma.thread_layout().extents()[sharing_mode]));
        }
    }
}

#[test]
fn retile_puts_each_register_where_the_copy_has_its_element() {
    for mma in mmas() {
        for (operand, matrices) in [(Operand::A, 4), (Operand::B, 4), (Operand::B, 2), (Operand::C, 4)] {
            let tile = positions(mma.tile_of(operand).map(|extent| 2 * extent).into_iter().chain([3]));
            let copy =
                TiledCopy::for_mma(CopyAtom::ldmatrix(F16, matrices, false).unwrap(), &mma, operand).unwrap();
            for thread in [0, 13, mma.threads() - 1] {
                // Each register of this fragment holds the position of its element.
                let fragment = mma.thread(thread).partition(operand, &tile).unwrap();
                let retiled = copy.thread(thread).retile(&mma, operand, &fragment).unwrap();
                let written = copy.thread(thread).partition_dst(&tile).unwrap();
                assert_eq!(retiled.layout().extents(), written.layout().extents());
                assert_eq!(offsets(&retiled), offsets(&written));
            }
        }
    }
}

#[test]
fn retile_refuses_a_copy_made_for_other_threads_and_a_fragment_of_another_shape() {
    let (ours, other) = (mma("(2,2,1)", "<32,32,16>"), mma("(2,2,1):(2,1,0)", "<32,32,16>"));
    let copy =
        TiledCopy::for_mma(CopyAtom::ldmatrix(F16, 4, false).unwrap(), &ours, Operand::B).unwrap().thread(0);
    assert!(copy.retile(&ours, Operand::B, &positions([4, 2, 1])).is_ok());
    assert!(matches!(copy.retile(&other, Operand::B, &positions([4, 2, 1])), Err(Error::Atom(_))));
    assert!(matches!(copy.retile(&ours, Operand::B, &positions([8, 2, 1])), Err(Error::Rank(_))));
    let half_a_step = copy.retile(&ours, Operand::B, &positions([4, 1, 1]));
    assert!(matches!(half_a_step, Err(Error::Divisibility { value: Some(16), divisor: 32, .. })));
}

#[test]
fn a_thread_that_takes_no_part_is_refused() {
    let (mma, tile) = (mma("(2,2,1)", "<_,_,_>"), positions([32, 16]));
    let copy = TiledCopy::for_mma(CopyAtom::vector(F16, 1).unwrap(), &mma, Operand::C).unwrap();
    for thread in [-1, 128] {
        let refusals = [
            mma.thread(thread).partition(Operand::C, &tile),
            copy.thread(thread).partition_src(&tile),
            tile.local_partition(&layout("(16,8)"), thread),
        ];
        for refusal in refusals {
            assert!(matches!(refusal, Err(Error::OutOfBounds { index, size: 128, .. }) if index == thread));
        }
    }
}

#[test]
fn a_thread_value_layout_must_cover_its_tile_exactly() {
    let copy = |layout_tv, tile: [i64; 2]| {
        TiledCopy::from_layout_tv(CopyAtom::vector(F32, 1).unwrap(), layout(layout_tv), tile)
    };
    assert!(copy("(4,4):(4,1)", [4, 4]).is_ok());
    for (layout_tv, tile) in
        [("(4,4):(4,1)", [4, 2]), ("(4,4):(4,1)", [4, 8]), ("(2,4):(12,1)", [4, 4]), ("(0,4):(4,1)", [0, 4])]
    {
        assert!(matches!(copy(layout_tv, tile), Err(Error::Atom(_))), "{layout_tv} on {tile:?}");
    }
}
