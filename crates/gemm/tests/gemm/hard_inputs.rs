//! Inputs that have broken other GEMM libraries. Each runs on both mainloops.
//!
//! Whatever a case must not read holds NaN, and its inputs end with their last element.

use cute_gemm::DType::{BF16, E4M3, F16, F32, I8, I32};
use cute_gemm::{Arch, Blueprint, DType, Device, DeviceFacts, Options, Role};
use cute_runtime::test_on_devices;
use cute_runtime::testing::{strict, strict_with};

use crate::support::{Case, Fusion, Operand, Outcome, Trial, check_all};

test_on_devices! {
    strict(Arch::Sm90a) => a_zero_factor_leaves_its_operands_unread, no_depth_gives_the_epilogue_of_c,
        no_rows_columns_or_matrices_do_nothing, every_count_of_k_tiles_is_exact, any_pitch_and_address_work,
        a_block_of_a_wider_matrix_is_used_in_place, unused_and_zero_strides_are_accepted,
        group_sizes_are_clamped_and_flagged, a_ragged_k_after_an_aligned_one_gets_its_own_kernel;
    strict_with(Arch::Sm90a, |options| options.sm_count(2)) => a_batch_may_have_65537_matrices;
}

/// Checks each case on Ada's mainloop, which is Ampere's with FP8, and on Hopper's, as far as the device runs them.
fn check_on_both(device: &Device, cases: impl IntoIterator<Item = Case>) {
    let arches = || [Arch::Sm89, Arch::Sm90a].into_iter();
    check_all(device, cases.into_iter().flat_map(|case| arches().map(move |arch| case.clone().arch(arch))));
}

fn a_zero_factor_leaves_its_operands_unread(device: &Device) {
    let ragged = Case::new(BF16, F32, [70, 44, 40]);
    let repacked = ragged.clone().with(Role::A, Operand::strided(BF16, [70, 40], [41, 1]));
    let scaled = Case::new(E4M3, F32, [70, 44, 200])
        .with(Role::ScaleA, Operand::row_major(F32, [70, 2]))
        .with(Role::ScaleB, Operand::row_major(F32, [1, 44]));
    let without_product =
        [ragged.clone(), repacked, scaled].map(|case| Case { alpha: 0.0, ..case.plus(2.0) });
    let without_c = [ragged.clone().plus(0.0), Case { in_place: true, ..ragged }];
    check_on_both(device, without_product.into_iter().chain(without_c));
}

fn no_depth_gives_the_epilogue_of_c(device: &Device) {
    let cases = [
        Case::new(F16, F16, [70, 40, 0]).plus(-2.0).fused(Fusion::BiasRelu),
        Case::new(I8, I32, [70, 40, 0]),
        Case::new(F16, F16, [70, 40, 0]).plus(1.0).grouped(&[30, 0, 40]),
        Case::new(F16, F16, [70, 40, 64]).plus(1.0).grouped(&[0, 0, 30, 0, 40, 0]),
    ];
    check_on_both(device, cases);
}

fn no_rows_columns_or_matrices_do_nothing(device: &Device) {
    let full = Case::new(F16, F16, [8, 8, 8]);
    let empty = [[0, 8, 8], [8, 0, 8], [0, 0, 0]].map(|shape| Case::new(F16, F16, shape));
    check_on_both(device, empty.into_iter().chain([full.clone().batched(0), full.grouped(&[])]));
    assert_eq!(device.take_reports().len(), 0, "a kernel was launched");
}

fn every_count_of_k_tiles_is_exact(device: &Device) {
    const STAGES: usize = 3;
    let kernels =
        [(BF16, "mma", "2x2"), (BF16, "wgmma", "4x1"), (E4M3, "mma", "2x2"), (E4M3, "wgmma", "4x1")];
    let mut cases = Vec::new();
    for (dtype, mainloop, warps) in kernels {
        let depth = 128 / dtype.bytes();
        let config = format!("{mainloop} tile=64x32x{depth} stages={STAGES} warps={warps}");
        let depths =
            (0..=2 * STAGES + 1).flat_map(|tiles| [tiles * depth, (tiles * depth).saturating_sub(5)]);
        cases.extend(depths.map(|k| Case::new(dtype, F32, [40, 24, k]).kernel(&config)));
    }
    check_all(device, cases);
}

fn any_pitch_and_address_work(device: &Device) {
    let at = |start| {
        let packed =
            |rows, columns| Operand::strided(F16, [rows, columns], [1, rows as i64]).starting_at(start);
        Case::of(packed(2, 4), packed(2, 3), packed(3, 4))
    };
    check_on_both(device, (0..8).map(at));
}

fn a_block_of_a_wider_matrix_is_used_in_place(device: &Device) -> Outcome {
    let block = Operand::strided(F16, [64, 256], [1792, 1]).starting_at(256);
    for arch in [Arch::Sm80, Arch::Sm90a] {
        let case = Case::of(block, block, Operand::col_major(F16, [256, 256])).arch(arch);
        assert_eq!(case.check(device)?.workspace_bytes(), 0);
    }
    Ok(())
}

fn unused_and_zero_strides_are_accepted(device: &Device) {
    let (plain, one_row) = (Case::new(F16, F16, [24, 40, 32]), Case::new(F16, F16, [1, 40, 32]));
    let cases = [
        one_row.clone().with(Role::A, Operand::strided(F16, [1, 32], [7, 1])),
        one_row.with(Role::D, Operand::strided(F16, [1, 40], [-3, 1])),
        Case::new(F16, F16, [24, 40, 1]).with(Role::B, Operand::strided(F16, [1, 40], [i64::MAX, 1])),
        plain.clone().with(Role::A, Operand::strided(F16, [24, 32], [0, 1])),
        plain.clone().with(Role::B, Operand::strided(F16, [32, 40], [0, 0])),
        plain.plus(1.0).with(Role::C, Operand::strided(F16, [24, 40], [1, 0])),
    ];
    check_on_both(device, cases);
}

fn group_sizes_are_clamped_and_flagged(device: &Device) {
    let sizes =
        [[30, 30, 10], [30, 10, 10], [30, 30, 11], [30, -1, 10], [i32::MAX, i32::MAX, 1], [i32::MIN, 70, 0]];
    let in_rows = |rows| Case::new(F16, F16, [rows, 40, 32]);
    let cases = sizes.iter().map(|sizes| in_rows(70).grouped(sizes));
    check_on_both(
        device,
        cases.chain([in_rows(0).grouped(&[0, 1]), Case::new(F16, F16, [8, 0, 8]).grouped(&[9])]),
    );
}

fn a_ragged_k_after_an_aligned_one_gets_its_own_kernel(device: &Device) -> Outcome {
    for k in [128, 126, 128] {
        let a = Operand::strided(F32, [32, k], [k as i64, 1]);
        let mut trial = Trial::new(device, &Case::of(Operand::row_major(F32, [32, 32]), a, a.transposed()))?;
        let stream = trial.stream.clone();
        trial.call()?.run(&stream)?;
        trial.verify()?;
    }
    Ok(())
}

fn a_batch_may_have_65537_matrices(device: &Device) {
    let case = Case::new(F16, F32, [1, 2, 8]).batched(65537);
    if device.is_virtual() {
        // The smallest kernel there is, since the virtual GPU runs every block.
        return check_all(device, [case.kernel("mma tile=16x16x32 stages=2 warps=1x1")]);
    }
    let repacked = case.clone().with(Role::A, Operand::strided(F16, [1, 8], [0, 3]).batched(65537));
    check_on_both(device, [case, repacked]);
}

#[test]
fn the_planner_stays_within_each_targets_shared_memory() {
    let types = [F16, DType::TF32, F32, DType::F64, I8];
    let cases = [Arch::Sm86, Arch::Sm120a].into_iter().flat_map(|arch| types.map(|dtype| (arch, dtype)));
    crate::support::test_each(cases, |&(arch, dtype)| {
        let problem = Case::new(dtype, F32, [8192; 3]).problem();
        Blueprint::new(&DeviceFacts::typical(arch), &problem, Options::default())?.ptx()?;
        Ok(())
    });
}

#[test]
fn a_forced_tile_that_is_too_large_reports_both_sizes() {
    let case = Case::new(F16, F16, [512; 3]).kernel("mma tile=64x96x64 stages=5 warps=2x2");
    let blueprint = Blueprint::new(&DeviceFacts::typical(Arch::Sm120a), &case.problem(), case.options);
    let message = blueprint.and_then(|blueprint| blueprint.ptx()).unwrap_err().to_string();
    assert!(message.contains("102400") && message.contains("101376"), "{message}");
}
