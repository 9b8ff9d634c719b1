//! At the end of M or N, TMA loads only the rows that exist.

use cute_gemm::DType::{BF16, E4M3, F32, I8, I32};
use cute_gemm::{Arch, Blueprint, Device, DeviceFacts, Role};
use cute_runtime::test_on_devices;
use cute_runtime::testing::strict;

use crate::support::{Case, LAYOUTS, Outcome, Trial, check_all, test_each};

test_on_devices! {
    strict(Arch::Sm90a) => trimming_changes_no_bit;
}

/// Each with an edge along M and N. In the clusters, that falls in the first slice, in the second, between them, and before a tile.
pub(crate) fn cases() -> Vec<(Case, &'static str)> {
    let bf16 = |extents| Case::new(BF16, BF16, extents);
    vec![
        (bf16([82, 136, 520]), "tile=64x64x128 warps=4x1"),
        (bf16([1, 72, 328]).batched(2), "tile=128x64x64 warps=8x1 swap"),
        (bf16([130, 200, 320]), "tile=64x96x64 warps=8x1 pingpong"),
        (bf16([136, 264, 320]), "tile=128x256x64 warps=8x1 defer"),
        (bf16([70, 40, 320]), "tile=64x64x64 warps=4x1 cluster=2x2"),
        // Only one block's A is worth trimming, and the B that they share is not.
        (bf16([70, 56, 320]), "tile=64x64x64 warps=4x1 cluster=2x1"),
        (bf16([56, 70, 320]), "tile=64x64x64 warps=4x1 cluster=1x2"),
        (bf16([160, 136, 320]), "tile=64x64x64 warps=4x1 cluster=2x2"),
        (bf16([82, 72, 1000]), "tile=64x64x64 warps=4x1 cluster=1x1x2"),
        (bf16([82, 72, 1000]), "tile=64x64x64 warps=4x1 splits=2"),
        (bf16([82, 72, 1000]), "tile=64x64x64 warps=4x1 streamk=3"),
        (bf16([150, 72, 320]), "tile=64x120x64 warps=4x1 room=128 swap"),
        (Case::of_type(BF16, [82, 72, 320], LAYOUTS[1]), "tile=64x64x64 warps=4x1"),
        (Case::new(E4M3, F32, [82, 72, 640]), "tile=64x64x128 warps=4x1"),
        (Case::new(I8, I32, [82, 72, 640]), "tile=64x64x128 warps=4x1"),
    ]
}

fn trimming_changes_no_bit(device: &Device) {
    test_each(cases(), |(case, kernel)| {
        let result = |flag: &str| -> Outcome<_> {
            let case = case.clone().kernel(&format!("wgmma {kernel} stages=3 {flag}"));
            let mut trial = Trial::new(device, &case)?;
            trial.run(&case.plan(device)?)?;
            trial.verify()?;
            Ok(trial.download(Role::D)?)
        };
        assert_eq!(result("trim")?, result("")?);
        Ok(())
    });
}

/// The blocks of a cluster each decide what to trim, and a disagreement about a shared tile would deadlock.
#[test]
fn any_two_edges_may_meet_in_a_cluster() {
    let extents = [40, 56, 64, 72, 112, 120];
    let case = |[m, n]: [usize; 2]| {
        Case::new(BF16, BF16, [m, n, 192]).kernel("wgmma tile=64x64x64 stages=2 warps=4x1 cluster=2x2 trim")
    };
    check_all(&strict(Arch::Sm90a), extents.into_iter().flat_map(|m| extents.map(|n| case([m, n]))));
}

/// With whole boxes in the place of the edge's, more bytes land than a stage expects.
#[test]
fn only_the_first_tile_of_each_stage_is_filled_with_zeros() -> Outcome {
    let device = strict(Arch::Sm90a);
    let whole = |line: &str| {
        if line.contains("mov.b64") { line.replace("_edge_map", "_map") } else { line.to_owned() }
    };
    for (k_tiles, is_trimmed) in [(3, false), (4, true)] {
        let case = Case::new(BF16, BF16, [10, 64, 64 * k_tiles])
            .kernel("wgmma tile=64x64x64 stages=3 warps=4x1 trim");
        let plan = case
            .plan(&device)?
            .mutated(&device, |ptx| ptx.lines().map(whole).collect::<Vec<_>>().join("\n"))?;
        assert_eq!(Trial::new(&device, &case)?.run(&plan).is_err(), is_trimmed);
    }
    Ok(())
}

#[test]
fn the_planner_trims_where_k_is_long() -> Outcome {
    let trims = |extents| -> Outcome<_> {
        let case = Case::new(BF16, BF16, extents);
        Ok(Blueprint::new(&DeviceFacts::typical(Arch::Sm90a), &case.problem(), case.options)?.kernel().trims)
    };
    assert!(trims([520, 1536, 8960])? && !trims([520, 1536, 128])?);
    // Neither side of a tile for decoding can have many rows of zeros.
    assert!(!trims([3, 4096, 4096])?);
    Ok(())
}
