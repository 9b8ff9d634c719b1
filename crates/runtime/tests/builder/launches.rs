//! A launch is refused unless its arguments are what the kernel assumed.

use cute_ptx::prelude::*;
use cute_rs::value::Leaf;
use cute_runtime::{Arg, LaunchError, TensorMapSpec, args};

use crate::rig::{Rig, Test, tensor};

fn refusal(rig: &Rig, kernel: &Kernel, args: &[Arg<'_>]) -> LaunchError {
    match rig.launch(kernel, 1, args) {
        Err(cute_runtime::Error::Launch { problem, .. }) => problem,
        other => panic!("the launch gave {other:?}"),
    }
}

fn ranges_divisors_and_alignments_are_checked(rig: &Rig) -> Test {
    let kernel = rig.build(1, |k| {
        let (narrow, wide) =
            (k.int_param_multiple_of("narrow", -8..=64, 4), k.int_param("wide", 0..=1 << 40));
        assert!(wide.require_multiple_of(3));
        let (single, double) = (k.f32_param("single"), k.f64_param("double"));
        tensor(k, "out", DType::F64, [1])?.set(0, (narrow + wide).to_f64() * single + double)
    })?;
    let out = rig.device.zeros::<f64>(2)?;
    let refused = |narrow: i32, wide: i64| refusal(rig, &kernel, args![narrow, wide, 0.5_f32, 0.25, &out]);
    assert_eq!(refused(-12, 0), LaunchError::OutOfRange { index: 0, value: -12, min: -8, max: 64 });
    assert_eq!(refused(6, 0), LaunchError::NotAMultiple { index: 0, value: 6, divisor: 4 });
    assert_eq!(
        refused(0, 3 << 40),
        LaunchError::OutOfRange { index: 1, value: 3 << 40, min: 0, max: 1 << 40 }
    );
    assert_eq!(refused(0, 4), LaunchError::NotAMultiple { index: 1, value: 4, divisor: 3 });
    let misaligned = refusal(rig, &kernel, args![0, 0_i64, 0.5_f32, 0.25, out.slice(1..)?]);
    assert!(matches!(misaligned, LaunchError::NotAMultiple { index: 4, divisor: 16, .. }), "{misaligned}");
    let too_narrow = refusal(rig, &kernel, args![0, 0, 0.5_f32, 0.25, &out]);
    assert_eq!(too_narrow, LaunchError::ArgumentSize { index: 1, expected: 8, found: 4 });
    assert_eq!(refusal(rig, &kernel, args![0]), LaunchError::ArgumentCount { expected: 5, found: 1 });
    assert_eq!(rig.read(&out)?, [0.0, 0.0]);

    rig.launch(&kernel, 1, args![-8, 3_i64 << 33, 0.5_f32, 0.25, &out])?;
    assert_eq!(rig.read(&out)?, [(3_i64 << 32) as f64 - 3.75, 0.0]);
    Ok(())
}

fn a_tensor_map_must_move_the_declared_box(rig: &Rig) -> Test {
    let box_of = |dtype, width, rows: i64| -> Result<TmaBox> {
        TmaBox::of(SharedLayout::atom(dtype, Major::K, width).tile_to_shape([rows, 64], Some(&[0, 1]))?, 2)
    };
    let declared = box_of(DType::F16, SwizzleWidth::B128, 16)?;
    let kernel = rig.build(1, |k| {
        k.tensor_map_param("map", declared.clone()).prefetch();
        Ok(())
    })?;
    let data = rig.device.zeros::<u16>(64 * 64)?;
    let map_of = |tma_box: &TmaBox| {
        rig.device.tensor_map(&data, &TensorMapSpec::for_box(tma_box, &[64, 64], &[64, 1])?)
    };
    let others = [
        box_of(DType::F16, SwizzleWidth::B128, 32)?,
        box_of(DType::BF16, SwizzleWidth::B128, 16)?,
        TmaBox::of(SharedLayout::plain(DType::F16, Layout::row_major([16, 64])?), 2)?,
    ];
    for other in others {
        assert_eq!(
            refusal(rig, &kernel, args![&map_of(&other)?]),
            LaunchError::WrongBox { index: 0 },
            "{other:?}"
        );
    }
    Ok(rig.launch(&kernel, 1, args![&map_of(&declared)?])?)
}

kernel_tests! {
    Sm80 => ranges_divisors_and_alignments_are_checked;
    Sm90a => a_tensor_map_must_move_the_declared_box;
}
