//! Host tensors.

use cute_rs::atom::KMajorAtom;
use cute_rs::element::F16;
use cute_rs::tensor::{self, TensorError};
use cute_rs::{Tensor, layout, shape, value};

fn counting(len: i64) -> Vec<i64> {
    (0..len).collect()
}

#[test]
fn tiles_and_shares_agree_with_the_value_form() {
    let (data, pitch) = (counting(400), 13);
    let typed = Tensor::new(&data, layout!((12,8,2):(pitch,1,200))).unwrap();
    let as_value: value::Layout = (*typed.layout()).into();
    let over_value = Tensor::new(&data, as_value.clone()).unwrap();
    let symbolic = value::Tensor::new((), as_value);
    let offsets = |part: value::Tensor<()>| {
        (0..part.layout().size()).map(|index| part.locate(index).unwrap().linear()).collect::<Vec<_>>()
    };
    for row in 0..3 {
        let expected = offsets(symbolic.local_tile([4, 2], (row, ..)).unwrap());
        assert!(typed.local_tile(shape!((4, 2)), (row, ..)).unwrap().iter().eq(&expected));
        assert!(over_value.view().local_tile([4, 2], (row, ..)).unwrap().iter().eq(&expected));
        let expected = offsets(symbolic.slice((row, .., 1)).unwrap());
        assert!(typed.slice((row, .., 1)).iter().eq(&expected));
        assert!(over_value.view().slice((row, .., 1)).iter().eq(&expected));
    }
    let threads = layout!((3,4):(4,1));
    for thread in 0..12 {
        let expected = offsets(symbolic.local_partition(&threads.into(), thread).unwrap());
        assert!(typed.local_partition(threads, thread).unwrap().iter().eq(&expected));
        assert!(over_value.view().local_partition(threads, thread).unwrap().iter().eq(&expected));
    }
    assert_eq!([over_value.get((11, 7, 1)), over_value.get((12, 0, 0))], [Some(&350), None]);
}

#[test]
fn a_tiled_gemm_with_masked_edges_equals_the_plain_one() {
    let (m, n, k) = (7, 5, 6);
    let a = Tensor::new(counting(m * k), layout!((m,k):(k,1))).unwrap();
    let b = Tensor::new(counting(n * k), layout!((n,k):(1,n))).unwrap();
    let mut c = Tensor::new(vec![1_i64; 35], layout!((m,n):(n,1))).unwrap();
    let rows = Tensor::of_offsets(layout!((m,n):(1,0)));

    for block in 0..2 {
        let mut a_tile = Tensor::new([0_i64; 24], layout!((4,6):(1,4))).unwrap();
        let mut c_tile = Tensor::new([0_i64; 20], layout!((4,5):(1,4))).unwrap();
        let from = a.view().local_tile(shape!((4, 6)), (block, 0)).unwrap();
        tensor::copy_if(|index| 4 * block + index % 4 < m, &from, &mut a_tile).unwrap();
        tensor::gemm(&a_tile, &b, &mut c_tile).unwrap();
        let rows = rows.local_tile(shape!((4, 5)), (block, 0)).unwrap();
        let mut to = c.view_mut().local_tile(shape!((4, 5)), (block, 0)).unwrap();
        tensor::copy_if(|index| rows.offset_of(index) < m, &c_tile, &mut to).unwrap();
    }
    for (i, j) in (0..m).flat_map(|i| (0..n).map(move |j| (i, j))) {
        assert_eq!(c[(i, j)], (0..k).map(|l| (i * k + l) * (j + l * n)).sum::<i64>());
    }
}

#[test]
fn a_copy_through_a_swizzled_tile_loses_nothing() {
    let source = Tensor::new(counting(1024), layout!((16,64):(64,1))).unwrap();
    let layout = KMajorAtom::<F16, 128>::default().tile_to_shape(shape!((16, 64)));
    let mut staged = Tensor::new(vec![-1; 1024], layout).unwrap();
    tensor::copy(&source, &mut staged).unwrap();
    assert!(
        staged
            .view()
            .local_tile(shape!((4, 8)), (3, 5))
            .iter()
            .eq(source.view().local_tile(shape!((4, 8)), (3, 5)).iter())
    );
    assert_eq!(staged.into_data()[64..73], [72, 73, 74, 75, 76, 77, 78, 79, 64]);
}

#[test]
fn a_refused_operation_writes_nothing() {
    let source = Tensor::new([7; 4], layout!(4:1)).unwrap();
    let mut target = Tensor::new([0; 6], layout!(6:1)).unwrap();
    let mut overhanging = target.view_mut().local_tile(shape!(4), 1);
    assert_eq!(
        tensor::copy(&source, &mut overhanging),
        Err(TensorError::OutsideBuffer { lowest: 4, highest: 7, len: 6 })
    );
    assert!(tensor::copy_if(|index| index != 2, &source, &mut overhanging).is_err());
    assert_eq!(overhanging.get_mut(2), None);
    assert!(matches!(
        tensor::copy(&source, &mut target),
        Err(TensorError::SizeMismatch { left: 4, right: 6, .. })
    ));

    let square = Tensor::new([1; 4], layout!((2,2):(1,2))).unwrap();
    let mut wide = target.view_mut().map_layout(|flat| flat.with_shape(shape!((2, 3))));
    assert_eq!(
        tensor::gemm(&square, &square, &mut wide),
        Err(TensorError::SizeMismatch { what: "N", left: 2, right: 3 })
    );
    assert_eq!(tensor::gemm(&source, &square, &mut wide), Err(TensorError::NotAMatrix { operand: 'A' }));
    assert_eq!(target.into_data(), [0; 6]);
}

#[test]
#[should_panic(expected = "out of bounds: offsets 6 to 6 do not lie in a buffer of 6 elements")]
fn indexing_past_the_buffer_panics() {
    let _ = Tensor::new([0; 6], layout!(6:1)).unwrap().local_tile(shape!(4), 1)[2];
}

#[test]
fn an_empty_tensor_fits_any_buffer() {
    let none = 0;
    let empty = Tensor::new([0; 0], layout!((none,4):(1,100))).unwrap();
    assert_eq!((empty.iter().count(), empty.get(0), empty.to_string().as_str()), (0, None, ""));
}

#[test]
fn a_tensor_prints_as_a_table() {
    let edge = Tensor::new(counting(15), layout!((3,5):(5,1))).unwrap().local_tile(shape!((2, 2)), (1, 0));
    assert_eq!(format!("{edge:3}"), " 10  11\n  -   -\n");
}
