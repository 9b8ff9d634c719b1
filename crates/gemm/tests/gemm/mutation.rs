//! Deletes each barrier, wait, commit, arrival and fence of the mainloops in turn. The strict virtual GPU must
//! report every such kernel, which shows both that it can and that the kernels synchronise no more than they must.

use std::sync::Mutex;

use cute_gemm::DType::{BF16, E2M1x2, E4M3, F32, TF32, UE4M3, UE8M0};
use cute_gemm::{Arch, DType, Device, Error, Role};
use cute_runtime::testing::mutation::{synchronizations, without};
use cute_runtime::testing::strict_with;

use crate::support::{Case, Operand, Outcome, Trial, test_each};

/// A mutant may run clean under this many schedules before it counts as unreported.
const SCHEDULES: u64 = 4;
/// It completes the loads from another block's shared memory before that block may end. The virtual GPU's loads take no time.
const FENCE_AFTER_REMOTE_LOADS: &str = "fence.acq_rel.cta;";

/// Each of `exempt` excuses one instruction, which stays for a reason that the caller gives.
fn assert_deletions_are_reported(arch: Arch, sms: u32, case: &Case, exempt: &[&str]) -> Outcome {
    let device = |seed| strict_with(arch, |options| options.sm_count(sms).seed(seed).step_limit(2_000_000));
    let (mut count, intact) = (0, device(0));
    case.check(&intact)?.mutated(&intact, |ptx| {
        count = synchronizations(ptx);
        ptx.to_owned()
    })?;
    let exempt = Mutex::new(exempt.to_vec());
    test_each(0..count, |&index| {
        let mut deleted = String::new();
        for seed in 0..SCHEDULES {
            if is_reported(&device(seed), case, index, &mut deleted)? {
                return Ok(());
            }
        }
        let mut exempt = exempt.lock().unwrap();
        let exemption = exempt.iter().position(|instruction| deleted.ends_with(instruction));
        exemption
            .map(|at| _ = exempt.remove(at))
            .ok_or(format!("nothing is reported without {deleted}").into())
    });
    Ok(())
}

fn is_reported(device: &Device, case: &Case, index: usize, deleted: &mut String) -> Outcome<bool> {
    let mutant = case.plan(device)?.mutated(device, |ptx| {
        let mutant;
        (mutant, *deleted) = without(ptx, index);
        mutant
    })?;
    // With an alpha of 0 nothing is loaded, so no barrier orders the stores after those of the call before.
    let mut without_loads = Trial::new(device, &Case { alpha: 0.0, ..case.clone() })?;
    let mut trial = Trial::new(device, case)?;
    match trial.run(&mutant).and_then(|()| without_loads.run_times(&mutant, 2)) {
        // A reducing barrier also carries a value, whose loss need not be a fault.
        Ok(()) => Ok(deleted.contains("bar.red") && trial.verify().is_err()),
        Err(Error::Runtime(error)) if error.is_kernel_fault() => Ok(true),
        Err(error) => Err(error.into()),
    }
}

/// Several tiles of several stages each, whose B is repacked, so that the kernel must wait for the one before.
fn after_a_repack(input: DType, [m, n]: [usize; 2]) -> Case {
    // Six tiles of K in three stages end by reading one stage and filling another that the next tile starts with.
    let k = 6 * 128 / input.bytes();
    Case::new(input, BF16, [m, n, k]).with(Role::B, Operand::col_major(input, [k, n]).starting_at(1))
}

fn with_block_scales(case: Case) -> Case {
    let [m, _, k] = case.extents();
    case.with(Role::ScaleA, Operand::row_major(F32, [m, k / 128]))
}

#[test]
fn mma() -> Outcome {
    let case = after_a_repack(BF16, [32, 32]).kernel("mma tile=32x32x64 stages=3 warps=2x2");
    // Shared memory is owned by an executing block (PTX ISA 5.1.7), and only a wait says that a copy into it is
    // complete. So the last wait stays, although no thread of this block would notice.
    assert_deletions_are_reported(Arch::Sm80, 1, &case, &["cp.async.wait_group 0;"])
}

#[test]
fn persistent_mma_with_promoted_fp8() -> Outcome {
    // An SM holds at most 32 blocks, so one takes a second tile.
    let case = with_block_scales(after_a_repack(E4M3, [33 * 32, 16])).grouped(&[32, 32 * 32]);
    assert_deletions_are_reported(Arch::Sm90a, 1, &case.kernel("mma tile=32x16x128 stages=3 warps=2x1"), &[])
}

/// Without a repack, it is the call before that the kernel must wait for.
#[test]
fn direct_in_a_cluster() -> Outcome {
    let case = Case::new(BF16, BF16, [32, 16, 512]).kernel("direct tile=32x16x32 warps=1x1x4 cluster=1x1x2");
    assert_deletions_are_reported(Arch::Sm90a, 2, &case, &[])
}

#[test]
fn gemv() -> Outcome {
    let case = Case::new(F32, F32, [8, 1, 512]).kernel("gemv tile=4x1x128 warps=1x1x4");
    assert_deletions_are_reported(Arch::Sm90a, 1, &case, &[])
}

#[test]
fn narrow_mma_with_a_cluster_along_k() -> Outcome {
    let case =
        after_a_repack(BF16, [32, 32]).kernel("mma tile=32x32x32 stages=3 warps=2x2 narrow cluster=1x1x2");
    assert_deletions_are_reported(Arch::Sm90a, 2, &case, &[FENCE_AFTER_REMOTE_LOADS])
}

#[test]
fn narrow_mma_with_an_unaligned_result() -> Outcome {
    let case = after_a_repack(BF16, [32, 31]).kernel("mma tile=32x32x32 stages=3 warps=2x2 narrow");
    assert_deletions_are_reported(Arch::Sm90a, 1, &case, &[])
}

#[test]
fn mma_with_warps_along_k() -> Outcome {
    let case =
        after_a_repack(BF16, [32, 32]).kernel("mma tile=32x32x64 stages=3 warps=2x1x2 narrow cluster=1x1x2");
    assert_deletions_are_reported(Arch::Sm90a, 2, &case, &[])
}

#[test]
fn wgmma_with_a_in_registers() -> Outcome {
    let case = after_a_repack(TF32, [3 * 128, 128]).with(Role::A, Operand::col_major(TF32, [3 * 128, 192]));
    assert_deletions_are_reported(
        Arch::Sm90a,
        1,
        &case.kernel("wgmma tile=128x128x32 stages=3 warps=8x1 rs"),
        &[],
    )
}

#[test]
fn wgmma_with_overlapped_promotion_and_scales_by_tma() -> Outcome {
    let case = after_a_repack(E4M3, [12 * 128, 32])
        .with(Role::ScaleA, Operand::col_major(F32, [12 * 128, 6]))
        .with(Role::ScaleB, Operand::row_major(F32, [6, 1]));
    // As in `wgmma_with_promoted_fp8`, for four overlapped K tiles and one that is left over. The fence before the first of the
    // four covers the second's registers too.
    let exempt =
        [&["griddepcontrol.wait;", "wgmma.fence.sync.aligned;"][..], &["bar.warp.sync 0xffffffff;"; 5]]
            .concat();
    assert_deletions_are_reported(
        Arch::Sm90a,
        1,
        &case.kernel("wgmma tile=128x32x128 stages=4 warps=8x1"),
        &exempt,
    )
}

#[test]
fn stream_k() {
    test_each(["mma tile=64x32x64 stages=3 warps=2x2", "wgmma tile=64x32x64 stages=3 warps=4x1"], |kernel| {
        let case =
            after_a_repack(BF16, [7 * 64, 32]).with(Role::D, Operand::strided(F32, [7 * 64, 32], [64, 2]));
        assert_deletions_are_reported(Arch::Sm90a, 2, &case.kernel(&format!("{kernel} streamk=4")), &[])
    });
}

#[test]
fn wgmma() -> Outcome {
    let case = after_a_repack(BF16, [3 * 128, 128]).kernel("wgmma tile=128x128x64 stages=3 warps=8x1");
    assert_deletions_are_reported(Arch::Sm90a, 1, &case, &[])
}

#[test]
fn wgmma_in_clusters() -> Outcome {
    let case =
        after_a_repack(BF16, [24 * 128, 32]).kernel("wgmma tile=128x32x64 stages=3 warps=8x1 cluster=2x1");
    assert_deletions_are_reported(Arch::Sm90a, 2, &case, &[])
}

#[test]
fn wgmma_with_promoted_fp8() -> Outcome {
    let case = with_block_scales(after_a_repack(E4M3, [12 * 128, 32]));
    assert_deletions_are_reported(
        Arch::Sm90a,
        1,
        &case.kernel("wgmma tile=128x32x128 stages=3 warps=8x1"),
        // No kernel writes these scales. One does in `block_scales`, which needs the wait of the warp that copies them.
        // The warp barrier after the MMAs only steers ptxas.
        &["griddepcontrol.wait;", "bar.warp.sync 0xffffffff;"],
    )
}

#[test]
fn wgmma_in_ping_pong() -> Outcome {
    let case =
        after_a_repack(BF16, [5 * 128, 128]).kernel("wgmma tile=128x128x64 stages=3 warps=8x1 pingpong");
    assert_deletions_are_reported(Arch::Sm90a, 1, &case, &[])
}

#[test]
fn wgmma_with_a_cluster_along_k() -> Outcome {
    let case =
        after_a_repack(BF16, [128, 32]).kernel("wgmma tile=128x32x32 stages=3 warps=8x1 cluster=1x1x2");
    assert_deletions_are_reported(Arch::Sm90a, 2, &case, &[FENCE_AFTER_REMOTE_LOADS])
}

#[test]
fn wgmma_with_an_unaligned_result() -> Outcome {
    let case = after_a_repack(BF16, [3 * 128, 128])
        .with(Role::D, Operand::row_major(BF16, [3 * 128, 128]).starting_at(1));
    assert_deletions_are_reported(
        Arch::Sm90a,
        1,
        &case.kernel("wgmma tile=128x128x64 stages=3 warps=8x1"),
        &[],
    )
}

#[test]
fn wgmma_with_deferred_stores() -> Outcome {
    let case = after_a_repack(BF16, [4 * 128, 192]).kernel("wgmma tile=128x192x64 stages=3 warps=8x1 defer");
    // Each store frees a buffer for the next. The same code ends the kernel, where there is no next.
    let exempt = ["cp.async.bulk.commit_group;", "cp.async.bulk.wait_group.read 0;"];
    assert_deletions_are_reported(Arch::Sm90a, 1, &case, &exempt)
}

#[test]
fn tcgen05() -> Outcome {
    let case = after_a_repack(BF16, [5 * 128, 128]).kernel("tcgen05 tile=128x128x64 stages=3 warps=4x1");
    // Tensor memory is freed behind a barrier of its own. Here those of the staged stores would do.
    assert_deletions_are_reported(Arch::Sm100a, 1, &case, &["bar.sync 0;"])
}

#[test]
fn tcgen05_in_pairs() -> Outcome {
    let case = after_a_repack(BF16, [10 * 128, 128])
        .kernel("tcgen05 tile=128x128x64 stages=3 warps=4x1 cluster=2x1");
    assert_deletions_are_reported(Arch::Sm103a, 2, &case, &[])
}

#[test]
fn tcgen05_with_microscales() -> Outcome {
    let case = after_a_repack(E4M3, [4 * 128, 128]).microscaled(UE8M0);
    // This D is stored without staging, so no barrier of that hides a missing one.
    let case = case.with(Role::D, Operand::strided(F32, [4 * 128, 128], [256, 2]));
    assert_deletions_are_reported(
        Arch::Sm100a,
        1,
        &case.kernel("tcgen05 tile=128x128x128 stages=3 warps=4x1"),
        &[],
    )
}

#[test]
fn tma() -> Outcome {
    let case = after_a_repack(BF16, [6 * 64, 64]).kernel("tma tile=64x64x64 stages=3 warps=2x2");
    assert_deletions_are_reported(Arch::Sm120a, 1, &case, &[])
}

#[test]
fn tma_with_microscales() -> Outcome {
    let case = after_a_repack(E2M1x2, [2 * 128, 128]).microscaled(UE4M3);
    assert_deletions_are_reported(
        Arch::Sm120a,
        1,
        &case.kernel("tma tile=128x128x128 stages=2 warps=2x4"),
        &[],
    )
}
