//! The warps of an `mma` block each take a slice of every K tile.

use cute_gemm::DType::{BF16, E4M3, F32};
use cute_gemm::{Arch, Device, Role};
use cute_runtime::test_on_devices;
use cute_runtime::testing::strict;

use crate::support::{Case, Fusion, LAYOUTS, Operand, TYPES, check_all};

test_on_devices! {
    strict(Arch::Sm90a) => each_type_and_layout_is_added_up, blocks_and_clusters_split_k_as_well, epilogues_see_the_sum;
}

fn each_type_and_layout_is_added_up(device: &Device) {
    let cases = TYPES.into_iter().flat_map(|dtype| {
        let kernel =
            move |rest| format!("mma tile=32x32x{} stages=3 warps=1x2x2 {rest}", 128 / dtype.bytes());
        LAYOUTS.into_iter().flat_map(move |layouts| {
            [([48, 80, 304], ""), ([37, 67, 261], "narrow")]
                .map(|(extents, rest)| Case::of_type(dtype, extents, layouts).kernel(&kernel(rest)))
        })
    });
    check_all(device, cases);
}

fn blocks_and_clusters_split_k_as_well(device: &Device) {
    let kernels = [
        "64x16x32 stages=4 warps=1x1x4 cluster=1x1x4",
        // The slices take more shared memory than the stages.
        "64x48x32 stages=2 warps=1x1x4 cluster=1x1x2",
        "32x128x16 stages=4 warps=1x2x2 splits=3 swap",
        "32x32x32 stages=2 warps=1x1x4 cluster=1x1x2 splits=2",
    ];
    let cases = [[70, 52, 500], [3, 130, 5]].into_iter().flat_map(|extents| {
        kernels.map(|kernel| {
            Case::new(F32, F32, extents).batched(2).kernel(&format!("mma tile={kernel} narrow"))
        })
    });
    check_all(device, cases);
}

fn epilogues_see_the_sum(device: &Device) {
    let plain = Case::new(BF16, BF16, [40, 72, 400]);
    let cases = [
        plain.clone().plus(0.5),
        plain.clone().fused(Fusion::Swiglu),
        Case { alpha: 0.0, ..plain.plus(1.0) },
        Case::new(E4M3, BF16, [40, 72, 400]).with(Role::ScaleA, Operand::col_major(F32, [40, 4])),
    ];
    check_all(device, cases.map(|case| case.kernel("mma tile=32x32x128 stages=2 warps=1x2x2")));
}
