//! On Hopper, scales that differ along K arrive in the pipeline's stages.

use cute_gemm::DType::{BF16, E4M3, F32};
use cute_gemm::{Arch, Device, F8E4M3, Gemm, MatMut, MatRef, Options, Plan, Role, gemm};
use cute_runtime::test_on_devices;
use cute_runtime::testing::strict_with;

use crate::support::{Case, Operand, Outcome, check_all, test_each};

test_on_devices! {
    strict_with(Arch::Sm90a, |options| options.sm_count(4)) => a_tile_may_straddle_blocks, scales_may_have_any_granularity_and_strides,
        aligned_scales_come_by_tma, promotion_overlaps_for_any_number_of_k_tiles, the_kernel_before_may_write_the_scales;
}

const EXTENTS: [usize; 3] = [270, 400, 600];

fn scaled(of_a: Operand, of_b: Operand) -> Case {
    Case::new(E4M3, BF16, EXTENTS).with(Role::ScaleA, of_a).with(Role::ScaleB, of_b)
}

fn a_tile_may_straddle_blocks(device: &Device) {
    let case = scaled(Operand::col_major(F32, [270, 5]), Operand::col_major(F32, [5, 4]));
    let kernels = [
        "128x192x128 stages=3 warps=8x1",
        "128x176x128 stages=2 warps=8x1 cluster=2x1",
        "256x128x128 stages=3 warps=8x1 cluster=1x2",
        "256x112x128 stages=2 warps=8x1 swap",
        "192x48x128 stages=4 warps=12x1 swap",
        "64x80x128 stages=3 warps=8x1 pingpong",
        "64x48x128 stages=3 warps=4x1 cluster=1x1x2",
    ];
    check_all(device, kernels.map(|kernel| case.clone().kernel(&format!("wgmma tile={kernel}"))));
}

fn scales_may_have_any_granularity_and_strides(device: &Device) {
    let backward = Operand::strided(F32, [270, 5], [-11, 2]).starting_at(1);
    let cases = [
        scaled(backward, Operand::row_major(F32, [5, 400])),
        scaled(Operand::row_major(F32, [3, 5]), Operand::row_major(F32, [1, 400])),
        scaled(Operand::row_major(F32, [1, 1]), Operand::row_major(F32, [5, 1])),
        scaled(Operand::row_major(F32, [270, 5]), Operand::row_major(F32, [5, 4]).batched(3))
            .grouped(&[131, 0, 139]),
        Case { alpha: 0.0, ..scaled(backward, Operand::row_major(F32, [5, 4])) },
    ];
    check_all(device, cases.map(|case| case.kernel("wgmma tile=128x96x128 stages=3 warps=8x1")));
}

fn aligned_scales_come_by_tma(device: &Device) {
    // The last tile of A ends within a vector of its scales.
    let (of_rows, of_columns) =
        (Operand::strided(F32, [270, 5], [1, 272]), Operand::row_major(F32, [5, 400]));
    let blocks = Operand::col_major(F32, [5, 4]);
    let cases = [
        (scaled(of_rows, blocks), "128x128x128 stages=5 warps=8x1"),
        (scaled(of_rows, blocks), "128x176x128 stages=2 warps=8x1 cluster=2x1 trim"),
        (scaled(of_rows, blocks), "64x24x128 stages=4 warps=4x1 swap cluster=1x1x2"),
        (scaled(of_rows, blocks).batched(2), "64x80x128 stages=4 warps=8x1 pingpong"),
        (scaled(of_rows, of_columns), "64x48x128 stages=4 warps=4x1 splits=4"),
        (Case { alpha: 0.0, ..scaled(of_rows, of_columns) }, "128x96x128 stages=3 warps=8x1"),
    ];
    test_each(cases, |(case, kernel)| {
        let ptx = case.clone().kernel(&format!("wgmma tile={kernel}")).check(device)?.blueprint().ptx()?;
        // A stage is full once its copies have landed, and not a few fills later.
        assert!(!ptx.contains("cp.async.wait_group"), "{kernel}");
        Ok(())
    });
}

fn promotion_overlaps_for_any_number_of_k_tiles(device: &Device) {
    let cases = [1, 3, 4, 5, 8, 11].into_iter().flat_map(|tiles| {
        let plain = Case::new(E4M3, BF16, [300, 72, 128 * tiles - 16]);
        let scales = [Operand::col_major(F32, [300, tiles]), Operand::row_major(F32, [300, tiles])];
        scales.map(|scales| plain.clone().with(Role::ScaleA, scales)).into_iter().chain([plain])
    });
    check_all(device, cases.map(|case| case.kernel("wgmma tile=64x48x128 stages=4 warps=4x1")));
}

fn the_kernel_before_may_write_the_scales(device: &Device) -> Outcome {
    let (stream, ones, threes) = (
        device.new_stream()?,
        device.upload(&[F8E4M3::from_f32(1.0); 64 * 256])?,
        device.upload(&[3.0_f32; 64])?,
    );
    let (mut scales, mut d) = (device.zeros::<f32>(64 * 2)?, device.alloc::<f32>(64 * 64)?);
    gemm(
        &stream,
        MatMut::row_major(&mut scales, 64, 2)?,
        MatRef::row_major(&threes, 64, 1)?,
        MatRef::row_major(&threes, 1, 2)?,
    )?;
    let a = MatRef::row_major(&ones, 64, 256)?;
    let call = Gemm::new(MatMut::row_major(&mut d, 64, 64)?, a, a.transposed())
        .scale_a(MatRef::row_major(&scales, 64, 2)?);
    let options = Options::default().kernel("wgmma tile=64x64x128 stages=3 warps=4x1".parse()?);
    Plan::with_options(device, call.problem(), options)?.run(&stream, call, None)?;
    assert_eq!(stream.download(&d)?, [9.0 * 256.0; 64 * 64]);
    Ok(())
}
